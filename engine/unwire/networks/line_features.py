"""Image features averaged along a matte's direction, in which a wire persists and texture cancels."""

import numpy as np
import torch
from torch import Tensor

from unwire.networks.exposure import compress_highlights
from unwire.networks.filters import compute_gradients, get_constant, smooth_maps
from unwire.networks.resample import clamp_positions, compute_bilinear_blur, flow_to_positions, sharpen_maps, warp_maps

LINE_FEATURE_COUNT = 8
_TAP_OFFSETS = np.array([-16.0, -11, -6, -2, 2, 6, 11, 16])
"""Pixels along the matte at which each mean is sampled."""


def compute_line_features(
    image: Tensor, residual: Tensor, matte: Tensor, valid: Tensor, slope: Tensor | None
) -> Tensor:
    """Return [B, 8, H, W]: the mean of four detail maps along `matte`, then each one's coherence from 0 to 1.

    `image` is normalised, and `residual` is its difference from a smooth fill of the matte.
    """
    luma = image.mean(1, keepdim=True)
    details = [
        residual.mean(1, keepdim=True),
        residual[:, :1] - residual[:, 2:],
        2 * (luma - smooth_maps(luma, 1)),
        luma - smooth_maps(luma, 3),
    ]
    maps = compress_highlights(4 * torch.cat(details, 1)) * valid
    taps = _sample_taps(maps, _compute_tap_positions(_compute_direction(matte, valid), slope))
    mean = taps.mean(1)
    coherence = mean.abs() / (taps.abs().mean(1) + 0.02)
    return torch.cat([2 * mean, 2 * coherence * coherence], 1)


def average_along_matte(maps: Tensor, matte: Tensor, valid: Tensor, slope: Tensor | None) -> Tensor:
    """Return the mean of `maps` [B, C, H, W] along `matte`, with almost no blur across it."""
    direction = _compute_direction(matte, valid)
    # Whole pixels along the major axis need interpolation in the minor one only.
    step = direction / direction.abs().amax(1, keepdim=True).clamp(min=0.5)
    positions = clamp_positions(_compute_tap_positions(step, slope))
    return sharpen_maps(_sample_taps(maps, positions).mean(1), compute_bilinear_blur(positions).mean(1))


def _compute_tap_positions(direction: Tensor, slope: Tensor | None) -> Tensor:
    return flow_to_positions(direction[:, None] * get_constant(_TAP_OFFSETS[:, None, None, None], direction), slope)


def _sample_taps(maps: Tensor, positions: Tensor) -> Tensor:
    return warp_maps(maps[:, None].expand(-1, len(_TAP_OFFSETS), -1, -1, -1), positions)


def _compute_direction(matte: Tensor, valid: Tensor) -> Tensor:
    """Return unit vectors [B, (x, y), H, W] along the nearest edges of `matte`, with an arbitrary sign."""
    gx, gy = (compute_gradients(smooth_maps(matte, 1)) * (smooth_maps(valid, 2) > 0.999)).split(1, 1)
    tensor = 100 * torch.cat([gx * gx - gy * gy, 2 * gx * gy], 1)
    cosine, sine = (smooth_maps(tensor, 6) + smooth_maps(tensor, 14)).split(1, 1)
    # These are the half-angle identities: the structure tensor holds twice the normal's angle.
    cosine = cosine / (cosine * cosine + sine * sine).sqrt().clamp(min=1e-6)
    normal_x = ((1 + cosine) / 2).clamp(min=0).sqrt()
    normal_y = ((1 - cosine) / 2).clamp(min=0).sqrt()
    return torch.cat([torch.where(sine > 0, -normal_y, normal_y), normal_x], 1)
