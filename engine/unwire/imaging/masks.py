"""Operations on boolean masks and on Patches of them."""

import functools
from collections.abc import Iterable

import cv2
import numpy as np

from unwire.imaging.window import Floats, Mask, Patch, Window

_BLOCK_HEIGHT = 128


def get_mask_bounds(mask: Mask) -> Window:
    return Window(*cv2.boundingRect(np.ascontiguousarray(mask).view(np.uint8)))


def crop_mask(mask: Patch) -> Patch | None:
    """Crop `mask` to its bounding box. Return None if it is empty."""
    window = get_mask_bounds(mask.pixels).translate_by(mask.x, mask.y) if mask.pixels.size else mask.window
    return None if window.is_empty else Patch(mask.extract_window(window), window.x, window.y)


def compute_distance_map(mask: Mask) -> Floats:
    """Return each pixel's Euclidean distance to the nearest set pixel."""
    return cv2.distanceTransform((~mask).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE)


@functools.lru_cache(32)
def make_disc(radius: int) -> Mask:
    return np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius + 0.3


def dilate_mask(mask: Mask, radius: int) -> Mask:
    """Dilate `mask` by a disc."""
    if not mask.any():
        return np.zeros_like(mask)
    if radius > 8:
        return compute_distance_map(mask) <= radius
    return cv2.dilate(np.ascontiguousarray(mask).view(np.uint8), make_disc(radius).view(np.uint8)).view(bool)


def _list_occupied_blocks(mask: Patch) -> list[Window]:
    """Return disjoint windows that hold every set pixel. For a diagonal wire, they are a fraction of its bounds."""
    blocks = []
    for top in range(0, len(mask.pixels), _BLOCK_HEIGHT):
        band = mask.pixels[top : top + _BLOCK_HEIGHT]
        columns = np.flatnonzero(band.any(axis=0))
        for run in np.split(columns, np.flatnonzero(np.diff(columns) > _BLOCK_HEIGHT) + 1) if len(columns) else ():
            blocks.append(Window(mask.x + int(run[0]), mask.y + top, int(run[-1] - run[0]) + 1, len(band)))
    return blocks


def _isolate_block(mask: Patch, block: Window, window: Window) -> Mask:
    return Patch(mask.extract_window(block), block.x, block.y).extract_window(window)


def grow_mask(mask: Patch, radius: int, limit: Window) -> Patch | None:
    """Dilate `mask` by `radius`, and clip it to `limit`. Return None if it is then empty."""
    window = mask.window.intersect_with(limit.add_margin(radius)).add_margin(radius)
    overlap = window.intersect_with(limit)
    if overlap.is_empty:
        return None
    source = Patch(mask.extract_window(window), window.x, window.y)
    dilated = np.zeros_like(source.pixels)
    for block in _list_occupied_blocks(source):
        inner = block.add_margin(radius).intersect_with(window)
        dilated[inner.get_slices_in(window)] |= dilate_mask(_isolate_block(source, block, inner), radius)
    return crop_mask(Patch(dilated[overlap.get_slices_in(window)], overlap.x, overlap.y))


def close_mask(mask: Patch) -> Patch:
    """Fill 1 px gaps in `mask`, such as where a repaired pixel equals the plate by chance."""
    padded = mask.extract_window(mask.window.add_margin(2)).view(np.uint8)
    closed = cv2.morphologyEx(padded, cv2.MORPH_CLOSE, np.ones((3, 3), np.uint8))
    return Patch(closed[2:-2, 2:-2].astype(bool), mask.x, mask.y)


def merge_masks(optional_masks: Iterable[Patch | None]) -> Patch | None:
    """Return the per-pixel maximum of mattes or masks of one type. None is an empty mask."""
    masks = list(filter(None, optional_masks))
    if len(masks) < 2:
        return masks[0] if masks else None
    window = masks[0].window
    for mask in masks:
        window = window.union_with(mask.window)
    pixels = np.zeros((window.height, window.width), masks[0].pixels.dtype)
    for mask in masks:
        region = pixels[mask.window.get_slices_in(window)]
        np.maximum(region, mask.pixels, out=region)
    return Patch(pixels, window.x, window.y)


def intersect_masks(mask: Patch | None, other: Patch | None) -> Patch | None:
    """Return the part of `mask` inside `other`, or None if it is empty."""
    return mask and other and crop_mask(Patch(mask.pixels & other.extract_window(mask.window), mask.x, mask.y))


def subtract_mask(mask: Patch | None, other: Patch | None) -> Patch | None:
    """Return the part of `mask` outside `other`, or None if it is empty."""
    if not mask or not other:
        return mask
    return crop_mask(Patch(mask.pixels & ~other.extract_window(mask.window), mask.x, mask.y))


def max_pool_mask(mask: Mask, factor: int) -> Mask:
    """Return True for each `factor` x `factor` block that has a set pixel."""
    if factor == 1:
        return mask
    kernel = np.ones((factor, factor), np.uint8)
    return cv2.dilate(mask.view(np.uint8), kernel, anchor=(0, 0))[::factor, ::factor].astype(bool)
