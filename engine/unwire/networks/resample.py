"""Warping and smooth filling of maps [..., height, width]."""

import torch
import torch.nn.functional as F
from torch import Tensor

from unwire.networks.filters import (
    build_laplacian,
    build_shift,
    downsample_maps,
    filter_columns,
    filter_rows,
    get_positions,
    upsample_maps,
)
from unwire.networks.strips import compute_row_shifts

_SHARPENING_GAIN = 0.75


def push_pull(x: Tensor, valid_mask: Tensor, levels: int = 5) -> Tensor:
    """Interpolate `x` [..., C, height, width] where `valid_mask` is 0."""
    pyramid = [(x * valid_mask, valid_mask)]
    for _ in range(levels):
        pyramid.append((downsample_maps(pyramid[-1][0], 2), downsample_maps(pyramid[-1][1], 2)))
    sums, weights = pyramid[-1]
    fill = sums.mean((-2, -1), keepdim=True) / (weights.mean((-2, -1), keepdim=True) + 1e-6)
    for level in range(levels, -1, -1):
        sums, weights = pyramid[level]
        confidence = (2 * weights).clamp(max=1)
        fill = sums * (confidence / (weights + 1e-6)) + (1 - confidence) * fill
        fill = upsample_maps(fill, pyramid[level - 1][1]) if level else fill
    return fill


def flow_to_positions(flow: Tensor, slope: Tensor | None = None) -> Tensor:
    """Return the x and y, in pixels, that `flow` [B, T, 2, height, width] points to.

    In a strip with `slope` [B], `flow` ignores the rounding of the rows' shifts, so that it is smooth.
    """
    columns, rows = get_positions(flow.shape[-1], flow), get_positions(flow.shape[-2], flow)[:, None]
    flow_x, flow_y = flow.split(1, -3)
    x, y = flow_x + columns, flow_y + rows
    if slope is not None:
        slope = slope[:, None, None, None, None]
        top = y.detach().floor()
        shift = compute_row_shifts(top, slope) + (y - top) * _compute_row_step(top, slope)
        x = x + (compute_row_shifts(rows, slope) + slope * flow_y - shift)
    return torch.cat([x, y], -3)


def clamp_positions(positions: Tensor) -> Tensor:
    """Clamp `positions` [..., (x, y), height, width] to the pixels of a map of the same size."""
    return torch.minimum(positions.clamp(min=0), _get_size(positions) - 1)


def _get_size(maps: Tensor) -> Tensor:
    """Return (width, height) as [2, 1, 1]."""
    return torch.cat([get_positions(maps.shape[axis], maps)[-1:] + 1 for axis in (-1, -2)])[:, None, None]


def warp_maps(x: Tensor, positions: Tensor) -> Tensor:
    """Sample [B, T, C, height, width] bilinearly, with zeros beyond: ONNX Runtime is five times slower otherwise."""
    size = _get_size(x)
    grid = (positions * (2 / size) + (1 / size - 1)).flatten(0, 1).permute(0, 2, 3, 1)
    return F.grid_sample(x.flatten(0, 1), grid, "bilinear", "zeros", align_corners=False).reshape(x.shape)


def sample_references(references: Tensor, flow: Tensor, slope: Tensor | None) -> tuple[Tensor, Tensor]:
    """Return the colour and validity at `flow` in `references` [B, T, (r, g, b, valid), height, width].

    Edges are replicated.
    """
    positions = flow_to_positions(flow, slope)
    clamped = clamp_positions(positions)
    warped, valid = warp_maps(references, clamped).split([3, 1], 2)
    return warped, _fade_outside(valid, positions, clamped)


def sample_sharply(references: Tensor, flow: Tensor, slope: Tensor | None) -> tuple[Tensor, Tensor]:
    """As `sample_references`, compensating for the bilinear blur, which is as accurate as bicubic sampling."""
    positions = flow_to_positions(flow, slope)
    clamped = clamp_positions(positions)
    if slope is None:
        warped, valid = warp_maps(references, clamped).split([3, 1], 2)
        return sharpen_maps(warped, compute_bilinear_blur(clamped)), _fade_outside(valid, positions, clamped)
    # Interpolating down a strip's columns would blur diagonally in the plate, so each row is sampled separately.
    slope = slope[:, None, None, None, None]
    x, y = clamped.split(1, 2)
    top = y.detach().floor()
    step = _compute_row_step(top, slope)
    x = x + (y - top) * step
    upper, lower = (warp_maps(references, clamp_positions(torch.cat(xy, 2))) for xy in ([x, top], [x - step, top + 1]))
    warped, valid = (upper + (y - top) * (lower - upper)).split([3, 1], 2)
    gain_x, gain_y = (_SHARPENING_GAIN * compute_bilinear_blur(axis) for axis in (x, y))
    warped = warped + gain_x * filter_rows(warped, build_laplacian)
    rows = get_positions(warped.shape[-2], warped)[:, None]
    sharpened = warped * (1 + 2 * gain_y)
    for offset in (-1, 1):
        adjacent = filter_columns(warped, build_shift, offset)
        shifted_gain = gain_y * _compute_row_step(rows + min(offset, 0), slope)
        shifted = filter_rows(adjacent, build_shift, -offset)
        sharpened = sharpened - (gain_y - shifted_gain) * adjacent - shifted_gain * shifted
    return sharpened, _fade_outside(valid, positions, clamped)


def _compute_row_step(rows: Tensor, slope: Tensor) -> Tensor:
    """Return 1 where the next row is shifted by one more column, else 0."""
    return compute_row_shifts(rows + 1, slope) - compute_row_shifts(rows, slope)


def _fade_outside(valid: Tensor, positions: Tensor, clamped: Tensor) -> Tensor:
    inside_x, inside_y = (1 - (positions - clamped).abs()).clamp(min=0).split(1, 2)
    return (valid * inside_x * inside_y).detach()


def compute_bilinear_blur(positions: Tensor) -> Tensor:
    """Return the variance, in x and y, of the blur that bilinear sampling at `positions` causes."""
    fraction = positions - positions.floor()
    return fraction * (1 - fraction)


def sharpen_maps(x: Tensor, blur: Tensor) -> Tensor:
    """Approximately invert a small `blur` [..., (x, y), height, width], given as a variance."""
    gain_x, gain_y = (_SHARPENING_GAIN * blur).split(1, -3)
    x = x + gain_x * filter_rows(x, build_laplacian)
    return x + gain_y * filter_columns(x, build_laplacian)
