"""Pool per-tile measurements along each wire. A single tile is unreliable, because any real edge affects it."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unwire.imaging.statistics import compute_robust_deviation
from unwire.imaging.window import Floats, Pixels
from unwire.inpainting.tiles import TILE_SIZE
from unwire.qc.image_checks.rules import Rule

_MAX_TILE_DISTANCE = 1.2 * TILE_SIZE


class Defect(NamedTuple):
    """`tiles` are the affected tile indices, strongest first. `strength` is `measurement` over its threshold."""

    strength: float
    is_blocking: bool
    measurement: float
    column: int
    tiles: Pixels


def group_connected_tiles(centres: Floats) -> Iterator[Pixels]:
    """Yield the tile indices of each wire, or of each group of wires that meet."""
    unvisited = np.ones(len(centres), bool)
    while unvisited.any():
        component = [int(unvisited.argmax())]
        unvisited[component[0]] = False
        for tile in component:
            near = np.flatnonzero(unvisited & (np.abs(centres - centres[tile]) < _MAX_TILE_DISTANCE))
            unvisited[near] = False
            component += near.tolist()
        yield np.array(component)


def find_worst_defect(rule: Rule, measurements: Floats, centres: Floats, component: Pixels) -> Defect | None:
    """Return the strongest defect in the tiles of `component`, even if it is below its threshold.

    `measurements` is [tiles, columns], with NaN where a tile has no measurement.
    """
    defects = []
    for column, values in enumerate(measurements[component].T):
        is_measured = np.isfinite(values)
        tiles, values = component[is_measured], values[is_measured]
        if len(tiles) >= rule.min_tiles and (median := _compute_lower_bound(values, rule.standard_errors)) > 0:
            # The median of a few tiles is barely more reliable than a segment, so its threshold is higher.
            limit = rule.median_limit + max(0, rule.warn_limit - rule.median_limit) * 4 / len(tiles) ** 2
            strongest = np.argsort(-values)[: np.count_nonzero(values >= min(median, limit))]
            defects.append(Defect(median / limit, median >= limit, median, column, tiles[strongest]))
        # A wire shorter than a segment counts as one, if all its tiles have a measurement.
        if rule.segment_tiles and len(tiles) >= min(rule.segment_tiles, len(component)) and values.max() > 0:
            segments = np.argsort(np.abs(centres[tiles, None] - centres[tiles]), axis=1)[:, : rule.segment_tiles]
            best = segments[values[segments].min(axis=1).argmax()]
            minimum = float(values[best].min())
            best = best[np.argsort(-values[best])]
            defects.append(Defect(minimum / rule.warn_limit, minimum >= rule.block_limit, minimum, column, tiles[best]))
    return max(defects, key=lambda defect: (defect.is_blocking, defect.strength), default=None)


def _compute_lower_bound(values: Floats, standard_errors: float) -> float:
    """Return the median of `values`, minus `standard_errors` times its standard error."""
    median = np.median(values)
    deviation = compute_robust_deviation((values - median)[:, None])[0]
    return float(median - standard_errors * 1.25 * deviation / np.sqrt(len(values)))
