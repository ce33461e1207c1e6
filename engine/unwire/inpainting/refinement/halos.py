"""Detecting the halo that sharpening or compression leaves beside a wire, which has no opacity."""

import cv2
import numpy as np

from unwire.imaging.filters import sum_channels
from unwire.imaging.masks import dilate_mask
from unwire.imaging.window import Floats, Mask

FRINGE_RADIUS = 4
_MAX_FLAT_DETAIL = 0.012
"""Relative to the scene-linear level: about one 8-bit code."""
_MIN_HALO_RATIO = 1.4
_MIN_HALO_DETAIL = 0.001
_DETAIL_WINDOW = (33, 33)
_BACKGROUND_WINDOW = (7, 7)
_CONTROL_DISTANCE = 3
_MIN_BORDER_PIXELS = 75
_OVERSHOOT_QUANTILE = 0.8
"""A halo of one pixel covers only part of the border."""
_MIN_OVERSHOOT_RATIO = 3
_MIN_OVERSHOOT = 0.02
"""A fraction of the wire's contrast."""


def classify_background(linear_rgb: Floats, hole: Mask, invalid_mask: Mask) -> tuple[Mask, Mask]:
    """Return where the background is flat, and where it also has a halo: more detail just outside `hole`."""
    is_valid = ~(hole | invalid_mask)
    is_near = dilate_mask(hole, FRINGE_RADIUS)

    brightness = sum_channels(np.abs(linear_rgb))
    level = _compute_local_mean(brightness, is_valid, (7, 7))
    detail = np.minimum(np.abs(brightness - level), level) / np.maximum(level, 1e-30)
    near, far = (_compute_local_mean(detail, is_valid & mask, _DETAIL_WINDOW) for mask in (is_near, ~is_near))
    is_flat = far < _MAX_FLAT_DETAIL
    return is_flat, is_flat & (near > _MIN_HALO_RATIO * far + _MIN_HALO_DETAIL)


def has_overshoot(linear_rgb: Floats, hole: Mask, core: Mask, invalid_mask: Mask) -> bool:
    """Return whether both borders of `hole` are brighter than the background if `core` is darker, or vice versa.

    The same measurement further out shows what texture alone gives, so the background need not be flat. An edge in
    the scene may run along one border, but not along both.
    """
    if not core.any():
        return False
    brightness = np.sqrt(sum_channels(np.abs(linear_rgb)))
    is_near_core = dilate_mask(core, 2 * FRINGE_RADIUS) & ~invalid_mask

    def find_border(mask: Mask) -> tuple[Mask, Floats]:
        """Return the border of `mask`, and the brightness of the background beside it."""
        dilated = dilate_mask(mask, 1)
        background = _compute_local_mean(brightness, ~(dilated | invalid_mask), _BACKGROUND_WINDOW)
        return is_near_core & dilated & dilate_mask(~mask, 1) & (background > 0), background

    def measure_overshoot(mask: Mask, reference: Floats) -> float:
        return _select_quantile(np.sign(contrast) * (reference[mask] - brightness[mask]), _OVERSHOOT_QUANTILE)

    border, background = find_border(hole)
    sides = _split_border(border, hole)
    if min(map(np.count_nonzero, sides)) < _MIN_BORDER_PIXELS:
        return False
    contrast = _select_quantile(brightness[core], 0.5) - _select_quantile(background[border], 0.5)
    excess = min(measure_overshoot(side, background) for side in sides) - _MIN_OVERSHOOT * abs(contrast)
    if not excess > 0:
        return False
    control, background = find_border(dilate_mask(hole, _CONTROL_DISTANCE))
    has_control = int(np.count_nonzero(control)) >= _MIN_BORDER_PIXELS
    return has_control and excess > _MIN_OVERSHOOT_RATIO * measure_overshoot(control, background)


def _select_quantile(values: Floats, fraction: float) -> float:
    """Unlike `np.quantile`, this does not interpolate, and has little overhead."""
    index = round(fraction * (len(values) - 1))
    return float(np.partition(values, index)[index])


def _split_border(border: Mask, hole: Mask) -> tuple[Mask, Mask]:
    """Return the parts of `border` on each side of the main direction of `hole`."""
    dx, dy = cv2.spatialGradient(hole.view(np.uint8))
    normals = dx[border] + 1j * dy[border]
    # Squaring gives opposite normals the same angle.
    alignment = np.zeros(border.shape, np.float32)
    alignment[border] = (normals * np.sqrt((normals**2).sum()).conjugate()).real
    return alignment > 0, alignment < 0


def _compute_local_mean(values: Floats, mask: Mask, size: tuple[int, int]) -> Floats:
    return cv2.blur(values * mask, size) / np.maximum(cv2.blur(mask.astype(np.float32), size), 1e-6)
