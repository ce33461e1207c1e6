"""Upsampling a coarse tile's fill to the plate's resolution, with high frequencies from the references."""

import cv2
import numpy as np

from unwire.imaging.filters import blur_image, sum_channels
from unwire.imaging.resampling import resize_square, warp_image
from unwire.imaging.window import Floats, Mask
from unwire.inpainting.masked_frame import MaskedImage
from unwire.inpainting.tiles import TILE_SIZE

_FLOW_TOLERANCE = 1.5  # pixels at the tile's scale
_WEIGHT_EPSILON = 1e-4
_AXIS = np.arange(TILE_SIZE, dtype=np.float32) / TILE_SIZE - 0.5
_HOMOGENEOUS_GRID = np.dstack([*np.meshgrid(_AXIS, _AXIS), np.ones((TILE_SIZE, TILE_SIZE), np.float32)])


def upsample_fill(
    fill: Floats, scaled_images: list[MaskedImage], full_images: list[MaskedImage], flows: Floats, weights: Floats
) -> Floats:
    """Both lists hold the target, then the references. `flows` and `weights` have one entry for each reference."""
    target = scaled_images[0]
    size = len(full_images[0].linear_rgb)
    detail_sum, detail_weight = np.zeros_like(full_images[0].linear_rgb), np.zeros((size, size), np.float32)
    rigid_sum = np.zeros_like(fill)
    rigid_weight, total_weight = np.zeros((2, TILE_SIZE, TILE_SIZE), np.float32)
    tolerance = blur_image(sum_channels(0.06 * np.abs(fill) + 0.8 * np.abs(fill - blur_image(fill, 2))), 1.5) + 1e-30
    for scaled, full, flow, weight in zip(scaled_images[1:], full_images[1:], flows, weights, strict=True):
        if weight[target.invalid_mask].max(initial=0) < 0.1:
            continue
        flow, rigidity = _regularize_flow(flow, target, scaled)
        # High frequencies cancel in an equal mix of references that are a pixel apart, so favour the best one.
        weight = blur_image(weight, 1) ** 3
        extrapolated = _extrapolate_valid_pixels(*scaled)
        warped, valid_mask = warp_image(extrapolated, scaled.invalid_mask, flow)
        # Content that the network rejected, such as a passing hand, contributes no detail.
        agreement = 1 / (1 + (blur_image(sum_channels(np.abs(warped - fill)), 1.5) / tolerance) ** 4)
        rigid_sum += warped * (weight * valid_mask * rigidity * agreement)[..., None]
        rigid_weight += weight * valid_mask * rigidity * agreement
        total_weight += weight * valid_mask
        high_band = full.linear_rgb - resize_square(extrapolated, size, cv2.INTER_CUBIC)
        warped, valid_mask = warp_image(high_band, full.invalid_mask, resize_square(flow, size) * (size / TILE_SIZE))
        weight = resize_square(weight, size) * valid_mask
        detail_sum += warped * (weight * resize_square(agreement, size))[..., None]
        detail_weight += weight
    # Where the references fit rigidly, keep their pixels and only the low frequencies of the network's correction.
    rigid_fraction = rigid_weight / (total_weight + _WEIGHT_EPSILON)
    correction = rigid_fraction[..., None] * fill - rigid_sum / (total_weight + _WEIGHT_EPSILON)[..., None]
    low_band = blur_image(correction, 3) * (rigid_fraction / (blur_image(rigid_fraction, 3) + 1e-3))[..., None]
    detail = detail_sum / (detail_weight + _WEIGHT_EPSILON)[..., None]
    return resize_square(fill - correction + low_band, size, cv2.INTER_CUBIC) + detail


def _extrapolate_valid_pixels(linear_rgb: Floats, invalid_mask: Mask) -> Floats:
    """Extend the image a few pixels into `invalid_mask`, so that upsampling leaves no dark edge."""
    weights = (~invalid_mask).astype(np.float32)
    local_mean = blur_image(linear_rgb * weights[..., None], 1.5) / (blur_image(weights, 1.5) + 1e-9)[..., None]
    return np.where(invalid_mask[..., None], local_mean, linear_rgb)


def _regularize_flow(flow: Floats, target: MaskedImage, reference: MaskedImage) -> tuple[Floats, Floats]:
    """Blend `flow` towards its affine fit where the two are close. Return the result and the blend factor.

    The network's flow has subpixel noise, which amounts to whole pixels at the plate's scale.
    """
    overlap = ~target.invalid_mask & warp_image(*reference, flow)[1]
    if overlap.sum() < TILE_SIZE:
        return flow, np.zeros((TILE_SIZE, TILE_SIZE), np.float32)
    positions, vectors = _HOMOGENEOUS_GRID[overlap], flow[overlap]
    affine = np.vstack([np.zeros((2, 2), np.float32), np.median(vectors, axis=0)])
    for _ in range(3):
        weighted = positions / (1 + (np.hypot(*(vectors - positions @ affine).T) / 0.3) ** 4)[:, None]
        normal_matrix = weighted.T @ positions + np.diag([3, 3, 1e-3])
        affine = np.linalg.solve(normal_matrix, weighted.T @ vectors).astype(np.float32)
    affine_flow = _HOMOGENEOUS_GRID @ _refine_affine(affine, target, reference)
    distance = cv2.GaussianBlur(np.hypot(*cv2.split(flow - affine_flow)), (0, 0), 3)
    rigidity = 1 / (1 + (distance / _FLOW_TOLERANCE) ** 4)
    return flow + rigidity[..., None] * (affine_flow - flow), rigidity


def _refine_affine(affine: Floats, target: MaskedImage, reference: MaskedImage) -> Floats:
    """Apply robust Lucas-Kanade steps to `affine`, on the pixels that are valid in both images."""
    luma = target.linear_rgb.sum(axis=2)
    target_valid = cv2.erode((~target.invalid_mask).view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    scale = np.float32(np.abs(luma[target_valid]).mean() + 1e-30 if target_valid.any() else 1)
    gradients = np.dstack([cv2.Sobel(luma / scale, -1, *axis, ksize=1) / 2 for axis in ((1, 0), (0, 1))])
    dilated_mask = cv2.dilate(reference.invalid_mask.view(np.uint8), np.ones((3, 3), np.uint8)) > 0
    for _ in range(2):
        warped, valid_mask = warp_image(reference.linear_rgb.sum(axis=2), dilated_mask, _HOMOGENEOUS_GRID @ affine)
        if (overlap := target_valid & valid_mask).sum() < TILE_SIZE:
            break
        residual = (luma - warped)[overlap] / scale
        residual -= np.median(residual)
        jacobian = (_HOMOGENEOUS_GRID[overlap][:, :, None] * gradients[overlap][:, None]).reshape(-1, 6)
        weighted = jacobian / (1 + (residual / (3 * np.median(np.abs(residual)) + 1e-4)) ** 2)[:, None]
        normal = weighted.T @ jacobian
        step = np.linalg.solve(normal + (1e-3 * np.trace(normal) + 1e-3) * np.eye(6), weighted.T @ residual)
        affine = affine + step.reshape(3, 2).clip(-0.5, 0.5).astype(np.float32)
    return affine
