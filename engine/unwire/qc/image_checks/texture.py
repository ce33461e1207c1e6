"""Grain and fine detail inside the repair, relative to the pixels beside it."""

from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.window import Floats
from unwire.qc.image_checks.tile_sample import MIN_PIXEL_COUNT, TileSample, compute_typical_magnitude

BANDS = ("red", "green", "blue", "colour", "colour")

# Applied on both axes, this kernel passes grain and rejects edges. It fits inside a thin repair.
_HIGH_PASS_KERNEL = np.array([1, -2, 1], np.float32) / np.float32(6**0.5)
# Texture is correlated between channels and grain is not, so channel differences isolate grain.
_CHANNEL_DIFFERENCES = np.array([[1, -1, 0], [0, -1, 1]], np.float32) / np.float32(2**0.5)
_MIN_DETAIL = 0.02  # tones
_EPSILON = 0.6  # tones
_NEAREST_TILE_COUNT = 4


class FineDetail(NamedTuple):
    """The magnitude of the finest detail in each of BANDS: inside the repair, and the extremes of its two sides."""

    inside: Floats
    side_min: Floats
    side_max: Floats


def measure_fine_detail(tile: TileSample) -> FineDetail:
    high_pass = cv2.sepFilter2D(tile.tones, -1, _HIGH_PASS_KERNEL, _HIGH_PASS_KERNEL)
    planes = high_pass, cv2.transform(high_pass, _CHANNEL_DIFFERENCES)
    regions = tile.core, *tile.sides
    inside, *sides = (np.hstack([compute_typical_magnitude(plane, region) for plane in planes]) for region in regions)
    unknown = np.full(len(BANDS), np.nan)
    if np.count_nonzero(tile.core) < MIN_PIXEL_COUNT:
        inside = unknown
    return FineDetail(inside, np.min(sides or [unknown], axis=0), np.max(sides or [unknown], axis=0))


def compare_texture(tiles: list[FineDetail], centres: Floats) -> dict[str, Floats]:
    inside, side_min, side_max = (np.array(column) for column in zip(*tiles, strict=True))
    # Interior tiles of a wide repair have no unmodified sides, and use those of the nearest boundary tiles.
    boundary = np.flatnonzero(np.isfinite(side_min[:, 0]))
    for tile in np.flatnonzero(np.isnan(side_min[:, 0])) if len(boundary) else ():
        nearest = boundary[np.argsort(np.abs(centres[boundary] - centres[tile]))[:_NEAREST_TILE_COUNT]]
        side_min[tile], side_max[tile] = side_min[nearest].min(axis=0), side_max[nearest].max(axis=0)
    actual, expected = inside[:, :3].mean(axis=1, keepdims=True), side_min[:, :3].mean(axis=1, keepdims=True)
    return {
        "blur": np.where(expected > _MIN_DETAIL, 1 - actual / np.maximum(expected, _MIN_DETAIL), np.nan),
        "grain": (side_min - inside) / (side_min + _EPSILON),
        "noise": (inside - side_max) / (side_max + _EPSILON),
    }
