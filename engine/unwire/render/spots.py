"""The worst spots of a repair: small regions, ranked by expected error, and their record in a frame's metadata."""

import json
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.window import Window
from unwire.plates.output_files import Metadata
from unwire.plates.write import ATTRIBUTE_PREFIX
from unwire.render.expected_error import PixelErrors

SPOTS_ATTRIBUTE = ATTRIBUTE_PREFIX + "spots"
MAX_FRAME_SPOTS = 8

_CELL_SIZE = 8
_SPOT_CELLS = 3
_SPACING_CELLS = 6
_MIN_AREA = 96
"""A spot with fewer repaired pixels is averaged over this many, so that a stray pixel does not outrank a smear."""
_MAX_FRAME_GAP = 2


class Spot(NamedTuple):
    """`error` is the RMS of the expected error over the repair around `window`'s centre."""

    frame: int
    window: Window
    error: float
    view: str | None = None


def find_worst_spots(errors: PixelErrors, frame: int, view: str | None = None) -> list[Spot]:
    """Return up to MAX_FRAME_SPOTS spots that do not overlap, the worst first."""
    if not len(errors.values):
        return []
    rows, columns = errors.y // _CELL_SIZE, errors.x // _CELL_SIZE
    top, left = int(rows.min()), int(columns.min())
    shape = int(rows.max()) + 1 - top, int(columns.max()) + 1 - left
    cells = (rows - top) * shape[1] + columns - left

    def sum_spots(weights: np.ndarray) -> np.ndarray:
        sums = np.bincount(cells, weights, shape[0] * shape[1]).reshape(shape)
        return cv2.filter2D(sums, -1, np.ones((_SPOT_CELLS, _SPOT_CELLS)), borderType=cv2.BORDER_CONSTANT)

    scores = np.sqrt(sum_spots(np.square(errors.values)) / np.maximum(sum_spots(errors.values > 0), _MIN_AREA))
    spots: list[Spot] = []
    while len(spots) < MAX_FRAME_SPOTS and (error := round(float(scores.max()), 1)) > 0:
        row, column = divmod(int(scores.argmax()), shape[1])
        cell = Window((left + column) * _CELL_SIZE, (top + row) * _CELL_SIZE, _CELL_SIZE, _CELL_SIZE)
        spots.append(Spot(frame, _centre_window(cell.add_margin(_SPOT_CELLS // 2 * _CELL_SIZE), errors), error, view))
        grid = Window(0, 0, shape[1], shape[0])
        scores[Window(column, row, 1, 1).add_margin(_SPACING_CELLS).intersect_with(grid).get_slices_in(grid)] = 0
    return spots


def _centre_window(window: Window, errors: PixelErrors) -> Window:
    """Move `window` on to the centroid of the squared error inside it."""
    y, x, values = errors
    is_inside = (y >= window.y) & (y < window.bottom) & (x >= window.x) & (x < window.right)
    centroid = np.average(x[is_inside] + 1j * y[is_inside], weights=np.square(values[is_inside]))
    offset = complex(centroid) + 0.5 + 0.5j - window.centre
    return window.translate_by(round(offset.real), round(offset.imag))


def rank_spots(spots: Iterable[Spot]) -> list[Spot]:
    """Sort the spots of several frames, the worst first. A fault that lasts is listed once, on its worst frame."""
    ranked = []
    worse_windows = defaultdict[tuple[int, str | None], list[Window]](list)
    for spot in sorted(spots, key=lambda spot: (-spot.error, spot.frame)):
        frames = range(spot.frame - _MAX_FRAME_GAP, spot.frame + _MAX_FRAME_GAP + 1)
        windows = (window for frame in frames for window in worse_windows[frame, spot.view])
        if all(spot.window.add_margin(_CELL_SIZE).intersect_with(window).is_empty for window in windows):
            ranked.append(spot)
        worse_windows[spot.frame, spot.view].append(spot.window)
    return ranked


def format_spots(spots: Iterable[Spot]) -> dict[str, str]:
    """Return the attribute that records the `spots` of one file."""
    rows = [[*spot.window, spot.error, spot.view] for spot in spots]
    return {SPOTS_ATTRIBUTE: json.dumps(rows, separators=(",", ":"))}


def parse_spots(metadata: Metadata, frame: int) -> list[Spot] | None:
    """Return None if `metadata` has no valid record."""
    try:
        rows = json.loads(metadata[SPOTS_ATTRIBUTE])
        return [
            Spot(frame, Window(*map(int, window)), float(error), view and str(view)) for *window, error, view in rows
        ]
    except KeyError, ValueError, TypeError, OverflowError:
        return None
