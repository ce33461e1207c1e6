"""The wire segmenter's output, and its conversion to centreline polylines."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unwire.imaging.window import Floats, Mask, Window
from unwire.kernels import compile_kernel

RIDGE_STEP = 2.0
"""The approximate distance between a ridge's points, in pixels."""
_MAX_GAP_STEPS = 6
_MIN_DIRECTION_AGREEMENT = 0.85  # the cosine of the angle between a ridge and the direction map


@dataclass(frozen=True)
class WireMaps:
    """Float32 maps [rows, columns] that cover `window`."""

    window: Window
    wire: Floats
    """The probability that a wire covers the pixel."""
    centreline: Floats
    """From 0 to 1, with a peak on the middle of a wire."""
    direction: Floats
    """[2, rows, columns]: the cosine and sine of twice the wire's angle from the x axis, with y down."""
    width: Floats
    """The wire's visible width in pixels, blur included. Like `direction`, it is meaningful only on a centreline."""


class Ridge(NamedTuple):
    """One unbranched piece of centreline. A wire that is interrupted gives several."""

    points: Floats
    """[n, (x, y)], in the coordinates of `WireMaps.window`, with pixel centres at +0.5."""
    widths: Floats
    strengths: Floats
    """The centreline map at each point."""

    @property
    def length(self) -> float:
        return float(np.hypot(*np.diff(self.points, axis=0).T).sum())


def trace_ridges(maps: WireMaps, threshold: float = 0.25, min_length: float = 12) -> list[Ridge]:
    """Return the ridges of `maps.centreline` that reach `threshold`, in descending order of their peak.

    A ridge continues while it exceeds 0.4 times `threshold`, and straight through a crossing wire.
    """
    rows, columns = np.nonzero(maps.centreline >= threshold)
    order = np.argsort(-maps.centreline[rows, columns], kind="stable")
    planes = [np.ascontiguousarray(plane) for plane in (maps.centreline, maps.direction, maps.width)]
    centreline, direction, width = planes
    min_count = max(2, int(np.ceil(min_length / RIDGE_STEP)) + 1)
    tables = _trace_seeds(centreline, direction, width, rows[order], columns[order], 0.4 * threshold, min_count)
    origin = np.array([maps.window.x + 0.5, maps.window.y + 0.5])
    return [Ridge(table[:, :2] + origin, table[:, 2], table[:, 3]) for table in tables]


def continue_ridge(maps: WireMaps, point: Floats, angle: float, floor: float, max_length: float) -> Ridge:
    """Return the ridge from `point` in the direction `angle`, for as long as it exceeds `floor`. It may be empty."""
    origin = np.array([maps.window.x + 0.5, maps.window.y + 0.5])
    x, y = (point - origin).round().astype(np.int64)
    table = np.empty((int(max_length / RIDGE_STEP), 4))
    visited = np.zeros(maps.centreline.shape, np.bool_)
    count = _follow_ridge(maps.centreline, maps.direction, maps.width, visited, x, y, angle, floor, table)
    return Ridge(table[:count, :2] + origin, table[:count, 2], table[:count, 3])


@compile_kernel
def _trace_seeds(
    centreline: Floats, direction: Floats, width: Floats, rows: Floats, columns: Floats, floor: float, min_count: int
) -> list[Floats]:
    """Return a table [points, (x, y, width, strength)] for each ridge."""
    visited = np.zeros(centreline.shape, np.bool_)
    max_count = 2 * (centreline.shape[0] + centreline.shape[1])
    backward, forward = np.empty((max_count, 4)), np.empty((max_count, 4))
    tables = []
    for index in range(len(rows)):
        row, column = rows[index], columns[index]
        if visited[row, column]:
            continue
        angle = 0.5 * np.arctan2(direction[1, row, column], direction[0, row, column])
        first = _follow_ridge(centreline, direction, width, visited, column, row, angle + np.pi, floor, backward)
        second = _follow_ridge(centreline, direction, width, visited, column, row, angle, floor, forward)
        table = np.concatenate((backward[1 : max(first, 1)][::-1], forward[:second]))
        visited[row, column] = True
        for point in table:
            radius = 1.6 + 0.25 * min(point[2], 64.0)
            top, left = max(0, int(point[1] - radius + 1)), max(0, int(point[0] - radius + 1))
            visited[top : int(point[1] + radius) + 1, left : int(point[0] + radius) + 1] = True
        if len(table) >= min_count:
            tables.append(table)
    return tables


@compile_kernel
def _follow_ridge(
    centreline: Floats,
    direction: Floats,
    width: Floats,
    visited: Mask,
    start_x: int,
    start_y: int,
    angle: float,
    floor: float,
    table: Floats,
) -> int:
    """Fill `table` with the points from the start in the direction `angle`, and return their count."""
    x, y, dx, dy = float(start_x), float(start_y), np.cos(angle), np.sin(angle)
    count = accepted_count = 0
    while count < len(table) and count - accepted_count <= _MAX_GAP_STEPS:
        row, column = int(np.floor(y + 0.5)), int(np.floor(x + 0.5))
        if not (0 <= row < centreline.shape[0] and 0 <= column < centreline.shape[1]):
            break
        if count > 8 and np.hypot(x - start_x, y - start_y) < 1.5 * RIDGE_STEP:
            break  # a closed loop
        local_angle = 0.5 * np.arctan2(direction[1, row, column], direction[0, row, column])
        agreement = dx * np.cos(local_angle) + dy * np.sin(local_angle)
        spacing = 0.75 + 0.06 * min(width[row, column], 64.0)
        total = moment = peak = 0.0
        for tap in range(-2, 3):
            value = _sample_bilinear(centreline, x - dy * tap * spacing, y + dx * tap * spacing)
            total, moment, peak = total + value**3, moment + value**3 * tap * spacing, max(peak, value)
        if peak >= floor and abs(agreement) >= _MIN_DIRECTION_AGREEMENT and not visited[row, column]:
            offset = moment / total
            x, y = x - dy * offset, y + dx * offset
            turn = 0.4 * np.sign(agreement) * (dx * np.sin(local_angle) - dy * np.cos(local_angle))
            dx, dy = dx * np.cos(turn) - dy * np.sin(turn), dx * np.sin(turn) + dy * np.cos(turn)
            accepted_count = count + 1
        is_accepted = accepted_count > count or count == 0
        table[count, 0], table[count, 1], table[count, 3] = x, y, peak
        table[count, 2] = width[row, column] if is_accepted else table[count - 1, 2]
        count += 1
        x, y = x + RIDGE_STEP * dx, y + RIDGE_STEP * dy
    return accepted_count


@compile_kernel
def _sample_bilinear(plane: Floats, x: float, y: float) -> float:
    """Return `plane` at (`x`, `y`), with pixel centres at integers and the edge pixels repeated."""
    x, y = min(max(x, 0.0), plane.shape[1] - 1.0), min(max(y, 0.0), plane.shape[0] - 1.0)
    left, top = int(x), int(y)
    right, bottom = min(left + 1, plane.shape[1] - 1), min(top + 1, plane.shape[0] - 1)
    upper = plane[top, left] + (x - left) * (plane[top, right] - plane[top, left])
    lower = plane[bottom, left] + (x - left) * (plane[bottom, right] - plane[bottom, left])
    return float(upper + (y - top) * (lower - upper))
