"""Block inpainting of one hole, guided by coarser scales where it is too wide for a block."""

import functools
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unwire.imaging.masks import compute_distance_map, crop_mask, max_pool_mask
from unwire.imaging.window import Patch, Window
from unwire.inpainting.accumulator import FillAccumulator
from unwire.inpainting.clean_plate import find_homography
from unwire.inpainting.dobi.blocks import fill_blocks
from unwire.inpainting.dobi.sources import Source, TranslatedCleanPlate, select_inherited_sources
from unwire.inpainting.dobi.tile import Matcher, Tile
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.multiscale import MAX_HOLE_DEPTH, MAX_SCALE, check_depth, find_parent_trajectory
from unwire.inpainting.references import NeighbourLoader, find_references, get_trajectory, select_references
from unwire.inpainting.tiles import GRID_STEP, TILE_SIZE, layout_tiles
from unwire.inpainting.types import FilledTile, MapFunction

_MAX_BLOCK_DEPTH = 12  # distance from a valid pixel, at a tile's scale, beyond which a coarser scale runs first
_DEPTH_STEP = 4  # downsampling factor of the depth map

adaptive_search = functools.partial(fill_blocks, adaptive=True)
fixed_search = functools.partial(fill_blocks, adaptive=False)
"""The exhaustive search, as a baseline for benchmarks."""


class _TileTask(NamedTuple):
    """A tile's `window`, and the part of the hole that only this tile fills."""

    window: Window
    target_mask: Patch


class _ScaleResult(NamedTuple):
    accumulator: FillAccumulator
    tiles: list[Tile]
    filled_tiles: list[FilledTile]


@dataclass(frozen=True)
class DobiInpainter:
    max_references: int
    masked_frame: MaskedFrame
    load_neighbour: NeighbourLoader
    clean_plates: list[MaskedFrame]
    map_function: MapFunction = map
    matcher: Matcher = adaptive_search

    def fill_hole(self, accumulator: FillAccumulator) -> list[FilledTile]:
        """Each pixel belongs to exactly one tile, so nothing is blended."""
        plates = [TranslatedCleanPlate(plate, find_homography(self.masked_frame, plate)) for plate in self.clean_plates]
        coarser = None
        for scale, region in _find_coarse_regions(self.masked_frame, accumulator.hole):
            coarser = self._fill_scale(FillAccumulator(region), scale, coarser, plates)
        return self._fill_scale(accumulator, 1, coarser, plates).filled_tiles

    def _fill_scale(
        self, accumulator: FillAccumulator, scale: int, coarser: _ScaleResult | None, plates: list[TranslatedCleanPlate]
    ) -> _ScaleResult:
        result = _ScaleResult(accumulator, [], [])
        fill_tile = functools.partial(self._fill_tile, accumulator, coarser, plates)
        tasks = _partition_hole(accumulator.hole, scale)
        for batch in _schedule_tasks(self.masked_frame, tasks) if scale > 1 or coarser else [tasks]:
            # Tiles are accumulated only when their batch is complete, so their order has no effect.
            for tile, filled in list(self.map_function(fill_tile, batch)):
                weights = np.ones(filled.target_mask.shape, np.float32)
                accumulator.add(filled.window, filled.target_mask, filled.linear_rgb, weights)
                result.tiles.append(tile)
                result.filled_tiles.append(filled)
        return result

    def _fill_tile(
        self, filled: FillAccumulator, coarser: _ScaleResult | None, plates: list[TranslatedCleanPlate], task: _TileTask
    ) -> tuple[Tile, FilledTile]:
        frame, window = self.masked_frame, task.window
        target_mask = task.target_mask.extract_window(window)
        usage = Counter[Source]()
        for parent in coarser.tiles if coarser else []:
            usage.update(parent.count_source_usage(task.target_mask.window))
        trajectory = find_parent_trajectory(window, coarser.filled_tiles) if coarser else None
        sources = []
        # A tile with no valid pixel cannot be tracked, and uses the sources of the coarser scale.
        if not (usage and frame.get_invalid_mask(window).all()):
            references = find_references(frame, self.load_neighbour, window, target_mask, trajectory)
            trajectory = get_trajectory(window, references)
            for reference in select_references(references, self.max_references).references:
                dx, dy = reference.window.x - window.x, reference.window.y - window.y
                sources.append(Source(reference.masked_frame, reference.frame_offset, dx, dy))
            sources.append(Source(frame, 0))
        sources += [plate.make_source(frame, window, target_mask) for plate in plates]
        scale = window.width // TILE_SIZE
        inherited = select_inherited_sources(usage, scale)
        sources += [source for source in inherited if not any(source.is_near(other, scale) for other in sources)]
        tile = Tile(frame, window, task.target_mask)
        tile.match_blocks(sources, filled, coarser.accumulator if coarser else None, self.matcher)
        return tile, tile.copy_pixels(trajectory or {})


def _partition_hole(hole: Patch, scale: int) -> list[_TileTask]:
    remaining = Patch(hole.pixels.copy(), hole.x, hole.y)
    tasks = []
    for window in layout_tiles(hole, scale):
        core = window.add_margin((GRID_STEP - TILE_SIZE) // 2 * scale).intersect_with(hole.window)
        if target_mask := crop_mask(Patch(remaining.extract_window(core), core.x, core.y)):
            tasks.append(_TileTask(window, target_mask))
            remaining.pixels[core.get_slices_in(hole.window)] = False
    return tasks


def _schedule_tasks(masked_frame: MaskedFrame, tasks: list[_TileTask]) -> list[list[_TileTask]]:
    """Batch a wide hole's tiles so that they join: border tiles before interior ones, each in checkerboard order."""
    batches: dict[tuple[bool, int], list[_TileTask]] = {}
    for task in tasks:
        centre = task.window.centre
        column, row = (int(x) * TILE_SIZE // (GRID_STEP * task.window.width) for x in (centre.real, centre.imag))
        is_interior = bool(masked_frame.get_invalid_mask(task.target_mask.window.add_margin(1)).mean() > 0.9)
        batches.setdefault((is_interior, (column + row) % 2), []).append(task)
    return [batches[key] for key in sorted(batches)]


def _find_coarse_regions(masked_frame: MaskedFrame, hole: Patch) -> list[tuple[int, Patch]]:
    """Return each scale above 1 that is needed, coarsest first, with the part of `hole` that it fills."""
    step = _DEPTH_STEP
    window = hole.window.add_margin(MAX_HOLE_DEPTH).intersect_with(masked_frame.window).align_to_grid(step)
    depth = step * compute_distance_map(max_pool_mask(~masked_frame.get_invalid_mask(window), step))
    depth *= max_pool_mask(hole.extract_window(window), step)
    check_depth(depth.max())
    regions = []
    scale = 2
    while scale <= MAX_SCALE and (deep := depth > _MAX_BLOCK_DEPTH * scale / 2).any():
        dilated = (step * compute_distance_map(deep) <= _MAX_BLOCK_DEPTH * scale).repeat(step, 0).repeat(step, 1)
        mask = Patch(dilated, window.x, window.y).extract_window(hole.window) & hole.pixels
        if region := crop_mask(Patch(mask, hole.x, hole.y)):
            regions.append((scale, region))
        scale *= 2
    return regions[::-1]
