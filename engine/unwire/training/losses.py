"""The Raformer's loss terms, including the paper's equations 15 to 18."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unwire.inpainting.tiles import FEATHER_WEIGHTS
from unwire.networks.exposure import compress_highlights
from unwire.networks.filters import get_constant
from unwire.networks.raformer import Repair
from unwire.training.samples import Batch

_TOE = 0.004
_TEACHER_WEIGHT = 0.75
"""The teacher's weight in the target. Unlike the ground truth, its fill has no unpredictable detail."""


def tone_map(linear_rgb: Tensor) -> Tensor:
    """Apply an approximate display curve, so that errors in shadows are weighted perceptually."""
    return linear_rgb.sign() * 1.1 * ((linear_rgb.abs() + _TOE) ** (1 / 2.4) - _TOE ** (1 / 2.4))


def compute_pixel_weights(batch: Batch) -> Tensor:
    """Return each pixel's loss weight. Tiles overlap in a render, so their borders have low weights."""
    return batch.scored * get_constant(FEATHER_WEIGHTS**0.5, batch.scored)


def compute_tile_mean(values: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted mean of each tile, [B]. Very small holes are down-weighted."""
    return (values.mean(1, keepdim=True) * weights).sum((1, 2, 3)) / (weights.sum((1, 2, 3)) + 50)


def compute_reconstruction_losses(repair: Repair, batch: Batch, teacher: Repair | None = None) -> dict[str, Tensor]:
    """Return each unweighted term as a mean over tiles. `teacher` is a teacher model's output for `batch`."""
    weights = compute_pixel_weights(batch)
    truth = tone_map(batch.truth)
    blend = truth if teacher is None else tone_map(teacher.blend)
    if teacher is not None:
        truth = torch.lerp(truth, tone_map(teacher.fill), _TEACHER_WEIGHT)
    # Otherwise a very bright tile would dominate the batch.
    scale = tone_map(4 * repair.level).clamp(min=1)
    error = (tone_map(repair.fill) - truth) / scale
    relative = (
        compress_highlights(repair.fill.detach() / repair.level) - compress_highlights(batch.truth / repair.level)
    ).abs()
    terms = {
        "hole": compute_tile_mean(error.abs(), weights),
        "valid": compute_tile_mean(error.abs(), 1 - batch.holes[:, 0]),
        "squared": (compute_tile_mean(error * error, weights) + 1e-6).sqrt(),
        "blend": compute_tile_mean((tone_map(repair.blend) - blend).abs() / scale, weights),
        "doubt": compute_tile_mean((relative + 1e-3) / repair.error + repair.error.log(), weights),
        "ranking": compute_ranking_loss(repair),
    }
    return {name: term.mean() for name, term in terms.items()}


def compute_ranking_loss(repair: Repair) -> Tensor:
    """Return the cross-entropy [B] between each layer's RAA scores and the blend's demand for reference windows."""
    demand = repair.demand[:, None, 1:].flatten(2)
    scores = repair.scores[:, :, 1:].flatten(2) + 1e-6
    demand = demand / (demand.sum(2, keepdim=True) + 1e-2)
    return -(demand * (scores / scores.sum(2, keepdim=True)).log()).sum(2).mean(1)


def make_discriminator_clips(fill: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
    """Return real and inpainted clips: the target between its two best references."""
    filled = batch.clean.clone()
    filled[:, 1] = torch.lerp(batch.truth, fill, batch.scored)
    real, fake = (2 * tone_map(clip).clamp(-1, 2) - 1 for clip in (batch.clean, filled))
    return real, fake


def discriminator_hinge(discriminator: nn.Module, real: Tensor, fake: Tensor) -> Tensor:
    """Equation 16, with its swapped real and generated terms corrected."""
    real_logits, fake_logits = discriminator(torch.cat([real, fake.detach()])).chunk(2)
    return (F.relu(1 - real_logits).mean() + F.relu(1 + fake_logits).mean()) / 2


def generator_hinge(discriminator: nn.Module, fake: Tensor) -> Tensor:
    return -discriminator(fake).mean()
