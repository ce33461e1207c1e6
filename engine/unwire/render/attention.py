"""The attention record: each tile's sources, RAA scores and confidence. See docs/attention.md."""

import json
from dataclasses import asdict
from pathlib import Path

import cv2
import numpy as np

from unwire.events import FrameAttention, TileAttention
from unwire.imaging.window import Floats, Geometry, Patch, Pixels, Window
from unwire.inpainting.accumulator import FillAccumulator
from unwire.inpainting.repair import Repair
from unwire.inpainting.tiles import get_feather_weights
from unwire.inpainting.types import FilledTile
from unwire.networks.config import WINDOWS_PER_SIDE
from unwire.plates.write import ATTRIBUTE_PREFIX, write_exr
from unwire.render.frame_repair import RepairedFrame

_HALF_CONFIDENCE_ERROR = 0.1  # the expected relative error at which confidence is 0.5


def _resize_to_tile(pixels: Floats, tile: FilledTile) -> Floats:
    return cv2.resize(pixels, (tile.window.width, tile.window.height), interpolation=cv2.INTER_NEAREST)


def _compute_confidence(tile: FilledTile) -> Floats:
    return _HALF_CONFIDENCE_ERROR / (_HALF_CONFIDENCE_ERROR + tile.estimated_error)


def _compute_source_fractions(tile: FilledTile) -> list[float]:
    if tile.output is None:
        return list(tile.source_fractions)
    return tile.output.compute_mean_weights().tolist()


def describe_tiles(repairs: list[Repair], frame: int) -> tuple[TileAttention, ...]:
    return tuple(_describe_tile(tile, frame) for repair in repairs for tile in repair.tiles)


def _describe_tile(tile: FilledTile, frame: int) -> TileAttention:
    weights = _compute_source_fractions(tile)
    scores: list[list[list[float]]] = [[] for _ in weights]
    kept: list[list[list[bool]]] = [[] for _ in weights]
    if tile.output:
        scores = tile.output.scores.swapaxes(0, 1).astype(float).round(3).tolist()
        kept = (tile.output.kept.swapaxes(0, 1) > 0.5).tolist()
    stack = tuple(
        FrameAttention(
            None if offset is None else frame + offset,
            window,
            round(float(weights[index]), 3),
            scores[index],
            kept[index],
        )
        for index, (offset, window) in enumerate([(0, tile.window), *tile.sources])
    )
    confidence = round(float(_compute_confidence(tile)[tile.target_mask].mean()), 3)
    borrowed = round(float(tile.reference_fraction[tile.target_mask].mean()), 3)
    return TileAttention(tile.window, confidence, borrowed, stack)


def build_overlays(geometry: Geometry, repairs: list[Repair], layer_count: int) -> tuple[Window, dict[str, Pixels]]:
    """Return the window that the tiles cover, and half-float maps of it by channel name.

    R is the generated fraction of each pixel, G the fraction from reference frames, B the confidence and A the hole.
    """
    tiles = [tile for repair in repairs for tile in repair.tiles]
    window = Window(geometry.data.x, geometry.data.y, 1, 1)
    for index, tile in enumerate(tiles):
        window = (window.union_with(tile.window) if index else tile.window).intersect_with(geometry.data)
    names = ["R", "G", "B", "A"] + [f"raa{n + 1}.{kind}" for n in range(layer_count) for kind in ("score", "kept")]
    planes = np.zeros((len(names), window.height, window.width), np.float16)
    max_weights = np.zeros(planes.shape[1:], np.float32)
    for tile in tiles:
        if tile.output is None:
            continue
        overlap = tile.window.intersect_with(window)
        tile_slices, output_slices = overlap.get_slices_in(tile.window), overlap.get_slices_in(window)
        # Where tiles overlap, show the one whose centre is nearest: averaging would blur the grids.
        is_nearest = get_feather_weights(tile.window)[tile_slices] > max_weights[output_slices]
        max_weights[output_slices][is_nearest] = get_feather_weights(tile.window)[tile_slices][is_nearest]
        references = slice(min(1, len(tile.sources)), None)
        grids = np.stack(
            [tile.output.scores[:, references].mean(axis=1), tile.output.kept[:, references].mean(axis=1)], 1
        )
        for plane, grid in zip(planes[4:], grids.reshape(-1, WINDOWS_PER_SIDE, WINDOWS_PER_SIDE), strict=True):
            plane[output_slices][is_nearest] = _resize_to_tile(grid, tile)[tile_slices][is_nearest]
    for repair in repairs:
        accumulator = FillAccumulator(repair.hole)
        for tile in repair.tiles:
            maps = np.dstack([1 - tile.reference_fraction, tile.reference_fraction, _compute_confidence(tile)])
            accumulator.add(tile.window, tile.target_mask, maps, get_feather_weights(tile.window))
        planes[:3, repair.y - window.y, repair.x - window.x] = accumulator.compute_mean().T.clip(0, 1)
        planes[3, repair.y - window.y, repair.x - window.x] = 1
    return window, dict(zip(names, planes, strict=True))


def write_attention(path: Path, frame: int, result: RepairedFrame, layer_count: int, metadata: dict[str, str]) -> None:
    """Write the overlays as channels, and the tile records as a JSON attribute."""
    geometry, repairs = result.image.geometry, result.repairs
    window, channels = build_overlays(geometry, repairs, layer_count)
    error_map = result.errors.to_patch() or Patch(np.zeros((0, 0), np.float32))
    channels["error.expected"] = error_map.extract_window(window).astype(np.float16)
    tiles = [asdict(tile) for tile in describe_tiles(repairs, frame)]
    report = json.dumps({"format": 1, "tiles": tiles}, separators=(",", ":"))
    area = Geometry(window, geometry.display, geometry.pixel_aspect)
    write_exr(path, channels, area, {**metadata, ATTRIBUTE_PREFIX + "attention": report})
