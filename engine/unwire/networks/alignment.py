"""Optical flow from the target to its reference frames. It has no weights, and replaces ProPainter's flow networks."""

import torch
from torch import Tensor

from unwire.networks.filters import compute_gradients, downsample_maps, smooth_maps, upsample_maps
from unwire.networks.resample import flow_to_positions, warp_maps

PYRAMID = ((8, 3), (4, 2), (2, 2))
"""The downsampling factor and iteration count of each level."""
NEAR_RADIUS, WIDE_RADIUS = 2, 6
"""Radii of the two pooling windows. The wide one propagates flow across a hole."""
SMOOTHNESS = 4e-3
"""Weight of the regulariser towards the neighbours' flow, which dominates in textureless regions."""
DAMPING = 2e-4
"""Weight of the regulariser towards zero flow. Tile tracking has already aligned the crops coarsely."""
OUTLIER_PENALTY = 12
"""Coefficient of the squared error in the Cauchy weight, which suppresses mismatched pixels."""
MAX_FLOW = 32


def pool_windows(x: Tensor) -> Tensor:
    return smooth_maps(x, NEAR_RADIUS) + smooth_maps(x, WIDE_RADIUS)


def estimate_flow(luma: Tensor, valid_mask: Tensor) -> Tensor:
    """Pyramidal Lucas-Kanade from frame 0 of [B, T, 1, H, W] to the others: [B, T - 1, 2, H, W].

    Holes carry no weight, so the flow around a wire spans it.
    """
    pairs = torch.cat([luma, valid_mask], 2)
    flow = None
    for factor, iteration_count in PYRAMID:
        level = downsample_maps(pairs, factor)
        target, target_valid, references = level[:, :1, :1], level[:, :1, 1:], level[:, 1:]
        for _ in range(iteration_count):
            if flow is None:
                flow = torch.zeros_like(references)
                warped, valid = references.split(1, 2)
            else:
                warped, valid = warp_maps(references, flow_to_positions(flow)).split(1, 2)
            flow = _refine_flow(flow, compute_gradients((target + warped) / 2), warped - target, target_valid * valid)
        assert flow is not None
        flow = upsample_maps(2 * flow)
    assert flow is not None
    return flow.clamp(-MAX_FLOW, MAX_FLOW)


def _refine_flow(flow: Tensor, gradient: Tensor, error: Tensor, overlap: Tensor) -> Tensor:
    """Run one weighted least-squares iteration. `overlap` is each pixel's validity in both frames, from 0 to 1."""
    overlap = overlap * overlap
    weighted = gradient * (overlap * overlap / (1 + OUTLIER_PENALTY * error * error))
    gx, gy = gradient.split(1, 2)
    u, v = flow.split(1, 2)
    right_side = weighted * (gx * u + gy * v - error) + SMOOTHNESS / 2 * flow
    xx, xy, yy, bx, by = pool_windows(torch.cat([weighted * gx, weighted[:, :, 1:] * gy, right_side], 2)).split(1, 2)
    xx, yy = xx + (SMOOTHNESS + DAMPING), yy + (SMOOTHNESS + DAMPING)
    return torch.cat([yy * bx - xy * by, xx * by - xy * bx], 2) / (xx * yy - xy * xy).clamp(min=SMOOTHNESS**2)
