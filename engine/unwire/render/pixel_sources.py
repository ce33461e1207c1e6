"""Which frames supplied each repaired pixel: in detail for one spot, and summarised along the hole's outline."""

from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.masks import dilate_mask
from unwire.imaging.window import Floats, Pixels, Window
from unwire.inpainting.accumulator import FillAccumulator
from unwire.inpainting.repair import Repair
from unwire.inpainting.tiles import TILE_SIZE, get_feather_weights
from unwire.inpainting.types import FilledTile
from unwire.networks.config import WINDOWS_PER_SIDE

SOURCE_KINDS = "earlier", "later", "both", "painted", "generated"
"""The main source of a pixel: earlier frames, later frames, both, a clean plate, or the network."""

_SPOT_RADIUS = 3  # pixels over which a spot's weights are averaged
_OUTLINE_MARGIN = 2
_OUTLINE_STEP = 3
_CELL_SIZE = 8  # an outline point summarises the 3 x 3 cells around it
_MIN_ONE_SIDED_FRACTION = 0.85


class SpotSources(NamedTuple):
    """`tile_index` counts through the tiles of all repairs, and `window_index` is the RAA window, in raster order.

    For each donor of that tile, `weights` has its fraction of the spot, and `samples` where it was sampled.
    `weights`, `generated` and `painted` sum to 1.
    """

    position: complex
    tile_index: int
    window_index: int
    weights: list[float]
    samples: list[complex]
    generated: float
    painted: float


def find_spot_sources(repairs: list[Repair], position: complex, radius: float) -> SpotSources | None:
    """Describe the repaired pixel nearest to `position`, if within `radius`, by the tile with the most weight there."""
    matches = []
    # Later repairs are composited over earlier ones.
    for repair in reversed(repairs):
        distances = np.abs(repair.x + 0.5 + (repair.y + 0.5) * 1j - position)
        if distances.size and distances.min() <= radius:
            matches.append((float(distances.min()), repair, int(distances.argmin())))
    if not matches:
        return None
    _, repair, index = min(matches, key=lambda match: match[0])
    pixel = Window(int(repair.x[index]), int(repair.y[index]), 1, 1)
    tile = max(repair.tiles, key=lambda tile: _get_blend_weight(tile, pixel))
    if not _get_blend_weight(tile, pixel):
        return None
    row, column = pixel.y - tile.window.y, pixel.x - tile.window.x
    area = pixel.add_margin(_SPOT_RADIUS).intersect_with(tile.window).get_slices_in(tile.window)
    painted = float(_get_paint_weights(repair)[index])
    weights = _compute_donor_weights(tile)[area][tile.target_mask[area]].mean(axis=0) * (1 - painted)
    tiles = [tile for repair in repairs for tile in repair.tiles]
    return SpotSources(
        pixel.centre,
        next(index for index, other in enumerate(tiles) if other is tile),
        row * WINDOWS_PER_SIDE // tile.window.height * WINDOWS_PER_SIDE
        + column * WINDOWS_PER_SIDE // tile.window.width,
        weights.tolist(),
        _locate_samples(tile, row, column),
        max(0.0, 1 - painted - float(weights.sum())),
        painted,
    )


def outline_sources(repair: Repair) -> list[Pixels]:
    """Return closed outlines just outside the hole, as [points, (x, y, index in SOURCE_KINDS)]."""
    window = repair.hole.window.add_margin(_OUTLINE_MARGIN + 1)
    cells = np.zeros((window.height // _CELL_SIZE + 1, window.width // _CELL_SIZE + 1, 4), np.float32)
    np.add.at(cells, ((repair.y - window.y) // _CELL_SIZE, (repair.x - window.x) // _CELL_SIZE), _sum_by_kind(repair))
    earlier, later, painted, generated = np.moveaxis(cv2.blur(cells, (3, 3)), 2, 0)
    copied = earlier + later
    kinds = np.select(
        [
            painted > np.maximum(copied, generated),
            generated > copied,
            earlier > _MIN_ONE_SIDED_FRACTION * copied,
            later > _MIN_ONE_SIDED_FRACTION * copied,
        ],
        [SOURCE_KINDS.index(kind) for kind in ("painted", "generated", "earlier", "later")],
        SOURCE_KINDS.index("both"),
    )
    mask = dilate_mask(repair.hole.extract_window(window), _OUTLINE_MARGIN)
    outlines = []
    for contour in cv2.findContours(mask.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_NONE)[0]:
        x, y = contour[::_OUTLINE_STEP, 0].T
        outlines.append(np.column_stack([x + window.x, y + window.y, kinds[y // _CELL_SIZE, x // _CELL_SIZE]]))
    return outlines


def _get_blend_weight(tile: FilledTile, pixel: Window) -> float:
    if pixel.intersect_with(tile.window).is_empty:
        return 0
    slices = pixel.get_slices_in(tile.window)
    return float((get_feather_weights(tile.window)[slices] * tile.target_mask[slices]).item())


def _get_paint_weights(repair: Repair) -> Floats:
    return np.zeros(len(repair.x), np.float32) if repair.paint_weight is None else repair.paint_weight


def _compute_donor_weights(tile: FilledTile) -> Floats:
    """Return [rows, columns, donors], which sums to `reference_fraction`. Without a network, a tile has one mix."""
    if tile.output is None:
        weights = np.array(tile.source_fractions[1:], np.float32)[None, None]
    else:
        scale = tile.window.width // TILE_SIZE
        weights = tile.output.compute_weights()[..., 1:].repeat(scale, 0).repeat(scale, 1)
    return (
        weights / np.maximum(weights.sum(axis=2, keepdims=True), 1e-9) * tile.reference_fraction[..., None].clip(0, 1)
    )


def _sum_by_kind(repair: Repair) -> Floats:
    """Return [pixels, (earlier, later, painted, generated)]."""
    accumulator = FillAccumulator(repair.hole)
    for tile in repair.tiles:
        columns = [2 if offset is None else int(offset > 0) for offset, _ in tile.sources]
        sums = _compute_donor_weights(tile) @ np.eye(3, dtype=np.float32)[np.array(columns, int)]
        accumulator.add(tile.window, tile.target_mask, sums, get_feather_weights(tile.window))
    copied = accumulator.compute_mean()
    painted = _get_paint_weights(repair)
    fractions = np.column_stack([copied, 1 - copied.sum(axis=1)]) * (1 - painted[:, None])
    fractions[:, 2] += painted
    return fractions


def _locate_samples(tile: FilledTile, row: int, column: int) -> list[complex]:
    samples = [complex(window.x + column + 0.5, window.y + row + 0.5) for _, window in tile.sources]
    if tile.output is None:
        return samples
    scale = tile.window.width // TILE_SIZE
    return [
        sample + scale * complex(*tile.output.compute_flow(index)[row // scale, column // scale])
        for index, sample in enumerate(samples, 1)
    ]
