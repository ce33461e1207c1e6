"""Detecting and repairing a wire in an image's alpha channel."""

from collections.abc import Mapping

import numpy as np

from unwire.imaging.window import Patch
from unwire.inpainting.alpha import AlphaRegion, estimate_alpha, find_alpha_wire, is_coverage
from unwire.plates.colour import Encoding
from unwire.plates.plate import PlateImage
from unwire.plates.samples import from_float, to_float
from unwire.render.frame_masks import FrameMasks

_MARGIN = 64  # pixels of context around a hole


def detect_alpha_wire(
    image: PlateImage, encoding: Encoding, hole: Patch, invalid_mask: Patch, repaired_rows: Patch | None = None
) -> tuple[Patch, AlphaRegion] | None:
    """Return the part of `hole` in which `image.alpha` contains a wire, and the region that was analysed.

    `repaired_rows` replace the image's colour. Returns None if alpha contains no wire, or is not coverage.
    """
    if image.alpha is None or (window := hole.window.add_margin(_MARGIN).intersect_with(image.alpha.window)).is_empty:
        return None
    alpha = to_float(image.alpha.extract_window(window))[..., 0]
    hole_mask = hole.extract_window(window)
    if not hole_mask.any() or alpha.min() == alpha.max():
        return None
    colour = image.colour.extract_window(window)
    if repaired_rows:
        overlap = window.intersect_with(repaired_rows.window)
        colour[overlap.get_slices_in(window)] = repaired_rows.extract_window(overlap)
    invalid = invalid_mask.extract_window(window) | hole_mask | ~np.isfinite(alpha)
    region = AlphaRegion(np.nan_to_num(alpha, posinf=0, neginf=0), encoding.to_linear(colour), hole_mask, invalid)
    wire = find_alpha_wire(region)
    if not wire.any() or not is_coverage(region):
        return None
    return Patch(wire, window.x, window.y), region


def repair_alpha(
    image: PlateImage,
    encoding: Encoding,
    repaired_rows: Patch,
    masks: FrameMasks,
    copy_only: Mapping[int, Patch | None],
) -> Patch | None:
    """Return the repaired alpha over the window of `repaired_rows`, or None if alpha contains no wire.

    `copy_only` has, for each group of `masks` in compositing order, the mask that an engine filled by copying.
    """
    if image.alpha is None:
        return None
    window = repaired_rows.window
    rows = None
    bits = image.header.parts[image.layer.part].bits
    for group, copied_mask in copy_only.items():
        hole = masks.holes[group]
        invalid_mask = masks.build_invalid_mask(group) or hole
        if not (detected := detect_alpha_wire(image, encoding, hole, invalid_mask, repaired_rows)):
            continue
        wire, region = detected
        rows = rows or Patch(image.alpha.extract_window(window), window.x, window.y)
        y, x = np.nonzero(wire.pixels)
        positions = y + wire.y - rows.y, x + wire.x - rows.x, 0
        previous = to_float(rows.pixels[positions])
        is_copied = copied_mask.extract_window(wire.window)[y, x] if copied_mask else np.zeros(len(y), bool)
        estimate = np.empty_like(previous)
        for is_copy_only in np.unique(is_copied).tolist():
            values = estimate_alpha(region, np.flatnonzero(wire.pixels), copy_only=is_copy_only)
            np.copyto(estimate, values, where=is_copied == is_copy_only)
        estimate = np.where(np.isnan(estimate), previous, estimate)
        if holdout := masks.holdouts.get(group):
            estimate += holdout.extract_window(wire.window)[y, x] * np.nan_to_num(previous - estimate)
        rows.pixels[positions] = from_float(estimate, rows.pixels.dtype, bits)
    return rows
