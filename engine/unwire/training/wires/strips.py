"""Cutting a batch of tiles into strips, as a render does, with shapes that do not depend on the data."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from unwire.networks.config import TILE_SIZE
from unwire.networks.strips import SLOPE_STEP, compute_row_shifts


class StripBatch(NamedTuple):
    """`fields` holds each map of the batch, cut to one width. `fraction` is this group's share of the batch."""

    fields: dict[str, Tensor]
    slope: Tensor
    fraction: float


def cut_strips(fields: Mapping[str, Tensor], mask: Tensor, fractions: Mapping[int, float]) -> Iterator[StripBatch]:
    """Sort the samples by the width of `mask` [B, 1, 96, 96], and yield each fraction of them at its width.

    `fractions` is by ascending width. Beyond the tile, "holes" is 1 and every other field 0.
    """
    orient, slope, centre, spread = _fit_lines(mask[:, 0])
    order = spread.argsort()
    rows = torch.arange(TILE_SIZE, device=mask.device)[:, None]
    start, total = 0, 0.0
    for width, fraction in fractions.items():
        total += fraction
        indices, start = order[start : round(total * len(mask))], round(total * len(mask))
        if not len(indices):
            continue
        # The widest group is left as tiles.
        is_strip = width < TILE_SIZE
        shifts = compute_row_shifts(rows, slope[indices]) + (centre[indices] + 0.5 - width / 2).round()
        columns = shifts.long() * is_strip + torch.arange(width, device=mask.device)
        clamped = columns.clamp(0, TILE_SIZE - 1)
        strips = {}
        for name, maps in fields.items():
            planes = orient(maps.flatten(1, -3), indices)
            pixels = planes.gather(3, clamped[:, None].expand(-1, planes.shape[1], -1, -1))
            pixels = torch.where((columns == clamped)[:, None], pixels, float(name == "holes"))
            strips[name] = pixels.unflatten(1, maps.shape[1:-2])
        yield StripBatch(strips, slope[indices, 0, 0] * is_strip, len(indices) / len(mask))


def _fit_lines(mask: Tensor) -> tuple[Any, Tensor, Tensor, Tensor]:
    """Fit a line to each `mask` [B, 96, 96], oriented so that its slope is from 0 to 1.

    Return a function that selects and orients samples, the slope and middle column [B, 1, 1], and the variance [B].
    """
    axis = torch.arange(TILE_SIZE, device=mask.device) - TILE_SIZE // 2
    weights = (mask + 1e-6) / (mask + 1e-6).sum((1, 2), keepdim=True)

    def compute_mean(values: Tensor) -> Tensor:
        return (weights * values).sum((1, 2), keepdim=True)

    mean_x, mean_y = compute_mean(axis), compute_mean(axis[:, None])
    x, y = axis - mean_x, axis[:, None] - mean_y
    xx, yy, xy = compute_mean(x * x), compute_mean(y * y), compute_mean(x * y)
    is_transposed, is_flipped = xx > yy, xy < 0
    mean_x, mean_y = torch.where(is_transposed, mean_y, mean_x), torch.where(is_transposed, mean_x, mean_y)
    mean_y = torch.where(is_flipped, -1 - mean_y, mean_y)
    slope = (xy.abs() / torch.maximum(xx, yy) / SLOPE_STEP).round() * SLOPE_STEP

    def orient_samples(planes: Tensor, indices: Tensor) -> Tensor:
        planes = planes[indices]
        planes = torch.where(is_transposed[indices, None], planes.mT, planes)
        return torch.where(is_flipped[indices, None], planes.flip(-2), planes)

    spread = torch.minimum(xx, yy) - slope * xy.abs()
    return orient_samples, slope, TILE_SIZE // 2 + mean_x - slope * mean_y, spread.flatten()
