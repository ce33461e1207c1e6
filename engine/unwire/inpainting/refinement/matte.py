"""Refining a whole matte: tiles are laid over it, refined independently, and blended."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unwire.imaging.masks import grow_mask, subtract_mask
from unwire.imaging.window import Mask, Patch, Pixels, Window
from unwire.inpainting.accumulator import FillAccumulator
from unwire.inpainting.masked_frame import extract_valid_pixels
from unwire.inpainting.refinement.tile import MarkedTile, refine_tile
from unwire.inpainting.tiles import FEATHER_WEIGHTS, TILE_SIZE, layout_tiles
from unwire.networks.config import MAX_GROWTH
from unwire.plates.colour import Encoding

_GRID_STEP = 80
_MAX_MERGED_SIZE = 84
_LAYOUT_GROWTH = MAX_GROWTH - (TILE_SIZE - _MAX_MERGED_SIZE) // 2
"""Tiles are laid over the matte grown by this much. Their margins cover the rest of MAX_GROWTH."""

type TileMapper = Callable[[Callable[[MarkedTile], Pixels], Iterable[MarkedTile]], Iterable[Pixels]]
"""The built-in map, or one that caches results or runs in parallel."""


class RefinedMatte(NamedTuple):
    """Each covers the matte, grown by MAX_GROWTH."""

    hole: Patch
    unreadable: Patch
    """The part of `hole` to replace whole: the inside of a strap or thick cable, whose texture is not background,
    and a wire on a flat background, where a remnant shows most, with its halo if it has one."""
    opacity: Patch
    """uint8, where 255 is opaque."""


def refine_matte(
    matte: Patch, colour: Patch, encoding: Encoding, skipped: Patch | None = None, map_tiles: TileMapper = map
) -> RefinedMatte | None:
    """Return the wires that the boolean `matte` marks in `colour`, outside `skipped`, or None if no pixel is left."""
    if (region := subtract_mask(grow_mask(matte, MAX_GROWTH, colour.window), skipped)) is None:
        return None
    covered = subtract_mask(grow_mask(matte, _LAYOUT_GROWTH, colour.window), skipped) or region
    windows = layout_tiles(covered, 1, _GRID_STEP, _MAX_MERGED_SIZE)
    tiles = (
        MarkedTile(
            *extract_valid_pixels(colour, encoding, window, _mask_outside(colour.window, window)),
            matte.extract_window(window),
            region.extract_window(window),
        )
        for window in windows
    )
    accumulator = FillAccumulator(region)
    for window, planes in zip(windows, map_tiles(refine_tile, tiles), strict=True):
        accumulator.add(window, region.extract_window(window), planes, FEATHER_WEIGHTS)
    hole, unreadable, opacity = accumulator.compute_mean().T

    def create_patch(values: Pixels) -> Patch:
        pixels = np.zeros(region.pixels.shape, values.dtype)
        pixels[accumulator.y - region.y, accumulator.x - region.x] = values
        return replace(region, pixels=pixels)

    return RefinedMatte(*map(create_patch, (hole > 0.5, unreadable > 0.5, np.rint(opacity).astype(np.uint8))))


def _mask_outside(image: Window, tile: Window) -> Mask:
    mask = np.ones((tile.height, tile.width), bool)
    mask[tile.intersect_with(image).get_slices_in(tile)] = False
    return mask
