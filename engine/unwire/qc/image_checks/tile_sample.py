"""One tile of the repair, with the unmodified pixels on both sides of it."""

import cv2
import numpy as np

from unwire.imaging.filters import erode_mask, sum_channels
from unwire.imaging.masks import compute_distance_map
from unwire.imaging.window import Floats, Mask, Window
from unwire.qc.image_checks.frame_pair import FramePair

MIN_PIXEL_COUNT = 40
"""Smaller regions are not measured."""

DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1))

_SIDE_WIDTH = 10
_BORDER_WIDTH = 6


def compute_typical_magnitude(values: Floats, mask: Mask) -> Floats:
    """Return each channel's squared mean root magnitude in `mask`: robust to edges and, unlike a median, rarely 0."""
    roots = cv2.sqrt(np.abs(values))
    return np.array(cv2.mean(roots, mask.view(np.uint8))[: 1 if values.ndim == 2 else values.shape[2]]) ** 2


class TileSample:
    """`inside` masks the repair, and `sides` the strips along it. A real edge rarely affects both strips."""

    def __init__(self, pair: FramePair, window: Window) -> None:
        self.pair = pair
        self.window = window
        self.tones, valid = pair.extract_tones(window)
        self.valid = valid
        self.luma = sum_channels(self.tones) / 3
        self.hole = hole = pair.extract_hole(window)
        self.outside = valid & ~hole
        interior = np.zeros_like(hole)
        interior[_BORDER_WIDTH:-_BORDER_WIDTH, _BORDER_WIDTH:-_BORDER_WIDTH] = True
        self.inside = hole & valid & interior
        self.core = erode_mask(hole & valid, 1) & interior
        beside = erode_mask(self.outside, 1) & interior & (compute_distance_map(hole) <= _SIDE_WIDTH)
        self.centre, self.direction = _compute_principal_axis(hole)
        y, x = np.ogrid[: window.height, : window.width]
        left = (y - self.centre.imag) * self.direction.real > (x - self.centre.real) * self.direction.imag
        self.sides = [side for side in (beside & left, beside & ~left) if np.count_nonzero(side) >= MIN_PIXEL_COUNT]


def _compute_principal_axis(hole: Mask) -> tuple[complex, complex]:
    """Return the centroid of `hole` and the direction of its principal axis, as x + yj."""
    moments = cv2.moments(hole.view(np.uint8), True)
    angle = np.arctan2(2 * moments["mu11"], moments["mu20"] - moments["mu02"]) / 2
    return complex(moments["m10"], moments["m01"]) / max(moments["m00"], 1), complex(np.exp(1j * angle))
