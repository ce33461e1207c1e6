"""Refining one tile: the refiner's estimate, corrected where the matte or the background is better evidence."""

from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.filters import erode_mask
from unwire.imaging.masks import dilate_mask
from unwire.imaging.window import Floats, Mask, Pixels
from unwire.inpainting.raformer.exposure import compress_highlights, compute_knee
from unwire.inpainting.refinement.halos import FRINGE_RADIUS, classify_background, has_overshoot
from unwire.inpainting.strips import fit_strip
from unwire.networks.config import MAX_GROWTH
from unwire.networks.strips import REFINER_STRIP_WIDTHS
from unwire.runtime.refiner import load_bundled_refiner

_HOLE_THRESHOLD = 0.6
"""Higher values keep more of the plate, and miss faint wires. Training weights a missed wire up to five times."""
_GROWTH_THRESHOLD = 0.7
"""Outside the matte, where the artist saw no wire."""
_GAP_THRESHOLD = 0.15
_MIN_GAP_OPACITY = 0.1
_MIN_EDGE_OPACITY = 0.04
_GAP_WINDOW = (41, 41)
_MIN_CORE_OPACITY = 0.3
_HALO_RADIUS = 8
_OVERSHOOT_RADIUS = 2
_AREA_WINDOW = (65, 65)
_MIN_STRAP_WIDTH = 15
_FILL_THRESHOLD = 0.3
_MIN_FILL = 0.85
"""The fraction of a matte that must exceed _FILL_THRESHOLD locally, for the rest to count as the same wire."""


class MarkedTile(NamedTuple):
    """`region` is where the hole may lie: `matte` and its surroundings."""

    linear_rgb: Floats
    invalid_mask: Mask
    matte: Mask
    region: Mask


def refine_tile(tile: MarkedTile) -> Pixels:
    """Return uint8 [rows, columns, 3]: the fields of RefinedMatte, with each mask as 0 or 1."""
    linear_rgb, invalid_mask, matte, region = tile
    probability, opacity = _run_refiner(tile)
    matte = matte & region
    # A marked pixel that is not finite is replaced, as is one for which the network gives NaN.
    is_clean = (probability < _HOLE_THRESHOLD) | (~matte & (probability < _GROWTH_THRESHOLD))
    hole = (region & ~is_clean) | (matte & invalid_mask)
    core = hole & (opacity > _MIN_CORE_OPACITY)
    is_flat, has_halo = classify_background(linear_rgb, hole, invalid_mask)
    hole, strap = _complete_hole(hole, core, matte, probability, opacity)
    if has_overshoot(linear_rgb, hole, core, invalid_mask):
        hole |= dilate_mask(hole & dilate_mask(core, FRINGE_RADIUS), _OVERSHOOT_RADIUS)
    flat = (hole & is_flat) | (~hole & has_halo)
    if flat.any():
        flat &= dilate_mask(core, _HALO_RADIUS)
    unreadable = flat | erode_mask(strap, FRINGE_RADIUS, outside=True)
    return cv2.merge([(hole | flat).view(np.uint8), unreadable.view(np.uint8), cv2.convertScaleAbs(opacity, alpha=255)])


def _complete_hole(hole: Mask, core: Mask, matte: Mask, probability: Floats, opacity: Floats) -> tuple[Mask, Mask]:
    """Return `hole` with its gaps and the rest of a close `matte` added, and the part of that which is a strap."""
    is_likely = matte & (hole | (probability > _FILL_THRESHOLD))
    matte_area, likely_area, core_area = map(_compute_local_area, (matte, is_likely, core))
    # A matte that the hole nearly fills was drawn closely, and is better evidence than the refiner.
    is_filled = matte & (likely_area > np.float32(_MIN_FILL) * matte_area)
    is_possible = matte & (probability > _GAP_THRESHOLD)
    is_near_core = cv2.dilate(core.view(np.uint8), np.ones(_GAP_WINDOW, np.uint8)).view(bool)
    is_continuation = is_possible & is_near_core & (opacity > _MIN_GAP_OPACITY)
    strap = _find_straps(is_filled & (2 * core_area > likely_area), matte, core)
    gaps = (is_possible | is_filled) & _find_gaps(is_continuation | is_filled, hole)
    return hole | gaps | strap | (is_filled & is_likely & (opacity > _MIN_EDGE_OPACITY)), strap


def _run_refiner(tile: MarkedTile) -> tuple[Floats, Floats]:
    """Return the hole's probability and the opacity. Only those in `tile.region` are meaningful."""
    refiner = load_bundled_refiner()
    strip = fit_strip(tile.matte, REFINER_STRIP_WIDTHS if refiner.takes_strips and tile.matte.any() else (), MAX_GROWTH)
    linear_rgb, valid_mask = strip.extract_pixels(tile.linear_rgb), strip.extract_mask(~tile.invalid_mask)
    matte = strip.extract_pixels(tile.matte) & valid_mask
    planes = np.empty((3, *matte.shape), np.float32)
    compress_highlights(linear_rgb, compute_knee(linear_rgb, matte | ~valid_mask), planes)
    probability, opacity = refiner.refine_tile(planes, matte, valid_mask, strip.slope)
    return strip.restore_pixels(probability), strip.restore_pixels(opacity)


def _find_gaps(candidates: Mask, hole: Mask) -> Mask:
    """Return the surroundings of the `candidates` that `hole` misses, as where a wire crosses its own colour.

    Those that merely border the hole are omitted, because a wider hole gives a worse repair.
    """
    return dilate_mask(candidates & ~dilate_mask(hole, 2), 3)


def _find_straps(candidates: Mask, matte: Mask, core: Mask) -> Mask:
    """Return the `candidates` in wide parts of `matte`, if `core` is wide too."""
    if not (candidates.any() and erode_mask(core, _MIN_STRAP_WIDTH // 3, outside=True).any()):
        return np.zeros_like(matte)
    return candidates & dilate_mask(erode_mask(matte, _MIN_STRAP_WIDTH // 2, outside=True), _MIN_STRAP_WIDTH)


def _compute_local_area(mask: Mask) -> Pixels:
    return cv2.boxFilter(mask.view(np.uint8), cv2.CV_16U, _AREA_WINDOW, normalize=False)
