"""Inpainting one hole with the Raformer, from coarse to fine where it is too wide for one tile."""

from dataclasses import dataclass

import cv2
import numpy as np

from unwire.imaging.masks import compute_distance_map, crop_mask
from unwire.imaging.window import Mask, Patch, Window
from unwire.inpainting.accumulator import FillAccumulator
from unwire.inpainting.clean_plate import AlignedCleanPlate
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.multiscale import MAX_HOLE_DEPTH, MAX_SCALE, MAX_TILE_DEPTH, check_depth, find_parent_trajectory
from unwire.inpainting.raformer.tile_stack import TileStack
from unwire.inpainting.references import NeighbourLoader, find_references, get_trajectory, select_references
from unwire.inpainting.strips import Strip, fit_strip
from unwire.inpainting.tiles import TILE_SIZE, get_feather_weights, layout_tiles
from unwire.inpainting.types import FilledTile, MapFunction, QualityPreset
from unwire.networks.strips import RAFORMER_STRIP_WIDTHS
from unwire.runtime.raformer import Network

_BORDER_WIDTH = 10  # pixels of a wide hole, at a tile's scale, that the finer scale fills to join it to the plate
_UNSHEARED_LOSS = 0.2  # from the narrower context alone, relative to the loss from a slope of 1
_MAX_ERROR = 0.3  # stands for the expected error of a tile with no reference
_MIN_VALID_FRACTION = 0.25  # of a strip, which can lie mostly in a holdout
_GPU_CHUNK_SIZE = 64  # tiles


@dataclass(frozen=True)
class RaformerInpainter:
    network: Network
    preset: QualityPreset
    masked_frame: MaskedFrame
    load_neighbour: NeighbourLoader
    clean_plates: list[AlignedCleanPlate]
    map_function: MapFunction = map
    readable: Patch | None = None
    """The part of the hole where the network may read the plate."""

    def fill_hole(self, accumulator: FillAccumulator) -> list[FilledTile]:
        filled_tiles: list[FilledTile] = []
        for scale, region in reversed(_split_hole_by_scale(self.masked_frame, accumulator.hole)):
            # Tiles are accumulated only when their scale is complete, so none depends on another of the same scale.
            new_tiles = self._fill_region(accumulator, region, scale, filled_tiles)
            for tile in new_tiles:
                accumulator.add(tile.window, tile.target_mask, tile.linear_rgb, get_feather_weights(tile.window))
            filled_tiles += new_tiles
        return filled_tiles

    def _fill_region(
        self, accumulator: FillAccumulator, region: Patch, scale: int, coarser_tiles: list[FilledTile]
    ) -> list[FilledTile]:
        filled = accumulator if coarser_tiles else None
        # A wide hole and its border need entire tiles of context.
        uses_strips = self.network.takes_strips and scale == 1 and not filled

        def build_stack(tile: Window) -> TileStack:
            target_mask = region.extract_window(tile)
            parent = find_parent_trajectory(tile, coarser_tiles)
            limits = self.preset.near_frame_count, self.preset.max_frame_offset
            references = find_references(self.masked_frame, self.load_neighbour, tile, target_mask, parent, *limits)
            trajectory = get_trajectory(tile, references)
            references += filter(None, (plate.make_reference(tile, target_mask) for plate in self.clean_plates))
            references, error = select_references(
                references, self.preset.max_references, self.preset.cost_per_reference
            )
            strip = self._choose_strip(tile, target_mask, error) if uses_strips else Strip()
            return TileStack(self.masked_frame, filled, tile, strip, target_mask, references, trajectory, self.readable)

        def fill_tile(tile: Window) -> FilledTile:
            stack = build_stack(tile)
            return stack.decode_output(self.network.fill_stacks([stack.inputs])[0])

        tiles = layout_tiles(region, scale, self.preset.grid_step, self.preset.max_merged_size)
        if self.network.batch_size == 1:
            return list(self.map_function(fill_tile, tiles))
        # A GPU takes stacks in batches. Preprocessing and postprocessing stay parallel on the CPU.
        filled_tiles: list[FilledTile] = []
        for start in range(0, len(tiles), _GPU_CHUNK_SIZE):
            stacks = list(self.map_function(build_stack, tiles[start : start + _GPU_CHUNK_SIZE]))
            pairs = list(zip(stacks, self.network.fill_stacks([stack.inputs for stack in stacks]), strict=True))
            filled_tiles += self.map_function(lambda pair: TileStack.decode_output(*pair), pairs)
        return filled_tiles

    def _choose_strip(self, tile: Window, target_mask: Mask, expected_error: float) -> Strip:
        """Return the strip along the hole, or the entire tile where a strip would lose too much.

        The loss grows with the shear, with the hole's width, and with the error of the references.
        """
        strip = fit_strip(target_mask, RAFORMER_STRIP_WIDTHS, *self.preset.strip_margins)
        loss = (strip.slope + _UNSHEARED_LOSS) * min(expected_error, _MAX_ERROR) * strip.width / TILE_SIZE
        valid_mask = strip.extract_mask(~self.masked_frame.get_invalid_mask(tile))
        has_context = np.count_nonzero(valid_mask) >= _MIN_VALID_FRACTION * valid_mask.size
        return strip if has_context and loss <= self.preset.max_strip_loss else Strip()


def _split_hole_by_scale(masked_frame: MaskedFrame, hole: Patch) -> list[tuple[int, Patch]]:
    """Return each scale with the part of `hole` that it fills, finest first."""
    # Fast path for thin holes: erode by the largest square inside a disc of radius MAX_TILE_DEPTH.
    side = int(MAX_TILE_DEPTH * 2**0.5)
    window = hole.window.add_margin(side)
    eroded = cv2.erode(masked_frame.get_invalid_mask(window).view(np.uint8), np.ones((side, side), np.uint8))
    if not (eroded[hole.window.get_slices_in(window)].view(bool) & hole.pixels).any():
        return [(1, hole)]
    window = hole.window.add_margin(MAX_HOLE_DEPTH).intersect_with(masked_frame.window)
    depth = compute_distance_map(~masked_frame.get_invalid_mask(window))[hole.window.get_slices_in(window)]
    check_depth(depth[hole.pixels].max())
    masks: dict[int, Mask] = {1: hole.pixels}
    scale = 1
    while scale < MAX_SCALE and (deep := masks[scale] & (depth > MAX_TILE_DEPTH * scale)).any():
        inner = masks[scale] & (depth > _BORDER_WIDTH * scale) & (compute_distance_map(deep) <= MAX_TILE_DEPTH * scale)
        masks[scale], masks[2 * scale] = masks[scale] & ~inner, inner
        scale *= 2
    return [(scale, region) for scale, mask in masks.items() if (region := crop_mask(Patch(mask, hole.x, hole.y)))]
