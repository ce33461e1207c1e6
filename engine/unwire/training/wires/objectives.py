"""The loss of each network that trains on rendered wires, with the `score` that held-out footage is judged by."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unwire.networks.config import TILE_SIZE
from unwire.networks.exposure import compress_highlights
from unwire.networks.filters import get_constant, smooth_maps
from unwire.networks.line_features import average_along_matte
from unwire.networks.raformer import Raformer, Repair
from unwire.networks.refiner import Refiner
from unwire.networks.segmenter import Segmenter
from unwire.training.losses import compute_ranking_loss, compute_tile_mean, tone_map
from unwire.training.wires.samples import RaformerBatch, RefinerBatch, SegmenterBatch
from unwire.training.wires.strips import cut_strips

_RAFORMER_STRIP_FRACTIONS = {32: 0.4, 48: 0.35, 96: 0.25}
_REFINER_STRIP_FRACTIONS = {32: 0.25, 48: 0.35, 64: 0.15, 96: 0.25}
"""The share of a batch at each width."""
_ERROR_EXPONENT = 0.4
"""Applied to a tile's mean squared error. Below 1/2, it raises the weight of flat tiles, where a ghost shows most."""

type Terms = dict[str, Tensor]
"""Scalars: `total`, which is minimised, `score`, and any others to plot."""


def compute_raformer_terms(network: Raformer, batch: RaformerBatch) -> Terms:
    """The score is the mean PSNR of the holes, in dB."""
    has_context = batch.holes[:, 0].mean((1, 2, 3), keepdim=True) < 0.9
    weights = _feather_mask(batch.target_mask) * has_context
    return _average_over_strips(_compute_repair_terms, network, batch, weights, _RAFORMER_STRIP_FRACTIONS)


def compute_refiner_terms(network: Refiner, batch: RefinerBatch) -> Terms:
    """The score is the intersection over union of the predicted and true holes."""
    weights = _feather_mask(batch.target_mask)
    return _average_over_strips(_compute_refinement_terms, network, batch, weights, _REFINER_STRIP_FRACTIONS)


def _average_over_strips(
    compute_terms: Callable[..., Terms], network: Any, batch: Any, weights: Tensor, fractions: dict[int, float]
) -> Terms:
    """Return the mean terms over the groups of `cut_strips`, or those of the batch if it is not to be cut."""
    if not network.config.strips or weights.shape[-1] != TILE_SIZE:
        return compute_terms(network, batch, weights, None)
    totals: Terms = {}
    for fields, slope, fraction in cut_strips(batch._asdict() | {"weights": weights}, batch.target_mask, fractions):
        strip_weights = fields.pop("weights")
        for name, term in compute_terms(network, type(batch)(**fields), strip_weights, slope).items():
            totals[name] = totals.get(name, 0) + fraction * term
    return totals


def _compute_repair_terms(network: Raformer, batch: RaformerBatch, weights: Tensor, slope: Tensor | None) -> Terms:
    repair = network(batch.frames, batch.holes, batch.readable, slope)
    fill_loss, psnr = _compute_fill_loss(repair, batch.truth, batch.target_mask, weights)
    # A ghost is the part of the error that persists along the wire.
    error = _compute_display_error(repair.fill, batch.truth, repair.level).mean(1, keepdim=True) * batch.target_mask
    ghost = average_along_matte(error, batch.target_mask, 1 - batch.holes[:, 0] + batch.target_mask, slope)
    fill_loss = fill_loss + 0.7 * ((compute_tile_mean(ghost**2, weights) + 3e-7) ** _ERROR_EXPONENT).mean()
    blend_loss = compute_tile_mean(
        _compute_display_error(repair.blend, batch.truth, repair.level).abs(), weights
    ).mean()
    return {"total": fill_loss + 0.15 * blend_loss + 0.004 * compute_ranking_loss(repair).mean(), "score": psnr}


def _compute_refinement_terms(network: Refiner, batch: RefinerBatch, weights: Tensor, slope: Tensor | None) -> Terms:
    refinement = network(batch.image, batch.matte, batch.valid, slope)
    hole_loss = compute_tile_mean(
        _compute_cross_entropy(refinement.hole_logit, batch.hole) * batch.hole_weight, weights
    )
    opacity_loss = compute_tile_mean(_compute_cross_entropy(refinement.opacity_logit, batch.opacity), weights)
    return {
        "total": hole_loss.mean() + 0.5 * opacity_loss.mean(),
        "score": _compute_iou(refinement.hole_logit, batch.hole, weights),
    }


def compute_segmenter_terms(network: Segmenter, batch: SegmenterBatch) -> Terms:
    """The score is the intersection over union of the predicted and true wires."""
    output = network(batch.image)
    wire_loss = _compute_cross_entropy(output.wire_logit, batch.wire) * (1 + batch.wire)
    centreline_loss = _compute_cross_entropy(output.centreline_logit, batch.centreline) * (1 + 2 * batch.wire)
    # Weighted by the centreline, so that a thin wire counts as much as a thick one.
    shape_weights = batch.centreline * batch.weight
    shape_error = (output.direction - batch.direction).abs().sum(1, keepdim=True)
    shape_error = shape_error + (output.log_width - batch.log_width).abs()
    shape_loss = (shape_error * shape_weights).sum() / (shape_weights.sum() + 1)
    return {
        "total": 8 * ((wire_loss + 2 * centreline_loss) * batch.weight).mean() + 0.1 * shape_loss,
        "score": _compute_iou(output.wire_logit, batch.wire, batch.weight),
    }


def _compute_fill_loss(output: Repair, truth: Tensor, mask: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Return the loss and the mean PSNR. Low frequencies count twice: a ghost is visible below the grain's level."""
    error = _compute_display_error(output.fill, truth, output.level) * mask
    squared = compute_tile_mean(error**2, weights)
    low_pass = compute_tile_mean(smooth_maps(error, 1) ** 2, weights)
    relative = (
        compress_highlights(output.fill.detach() / output.level) - compress_highlights(truth / output.level)
    ).abs()
    calibration = compute_tile_mean((relative + 1e-3) / output.error + output.error.log(), weights)
    loss = (squared + 2e-6) ** _ERROR_EXPONENT + (low_pass + 5e-7) ** _ERROR_EXPONENT + 0.003 * calibration
    has_hole = weights.sum((1, 2, 3)) > 50
    return loss.mean(), (-10 * torch.log10(squared + 1e-6) * has_hole).sum() / has_hole.sum().clamp(min=1)


def _compute_display_error(image: Tensor, truth: Tensor, level: Tensor) -> Tensor:
    """Return the error in display codes, with very dark and very bright tiles exposed towards mid grey."""
    brightness = tone_map(4 * level)
    return (tone_map(image) - tone_map(truth)) * (brightness.clamp(0.3, 0.8) / brightness.clamp(min=0.1))


def _feather_mask(mask: Tensor) -> Tensor:
    """Tiles overlap in a render, so their borders count for little."""
    window = np.hanning(mask.shape[-1] + 2)[1:-1] ** 0.7
    return mask * get_constant(np.outer(window, window), mask)


def _compute_cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return F.softplus(logits) - logits * labels


def _compute_iou(logits: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
    predicted = (logits > 0).float()
    return (predicted * labels * weights).sum() / ((torch.maximum(predicted, labels) * weights).sum() + 1)
