"""Finds the best path through a corridor: of any shape by dynamic programming, or a parabola by exhaustive search."""

from collections.abc import Sequence

import cv2
import numpy as np

from unwire.imaging.window import Floats
from unwire.kernels import compile_kernel
from unwire.roto.tracking.centreline import Values
from unwire.roto.tracking.corridor import Corridor

_MAX_SEGMENTS = 28
_MAX_SLOPE = 0.35
# The cost, in rows of full evidence, of the square of a change of slope, in columns per segment.
_STIFFNESS = 2.0
_MAX_SLOPE_COST = 0.35
# The cost of each column by which a parabola departs from the corridor's curvature.
_SAG_COST = 0.04
# The cost of departing from the wire's usual curvature by _SAG_RANGE columns or more.
_MAX_PRIOR_SAG_COST, _SAG_RANGE = 16.0, 25.0


def find_best_path(corridor: Corridor, gains: Floats, slope_tolerance: float) -> Values:
    """Return each row's offset on the path that maximises `gains` [rows, columns], less a cost for slope and bends.

    The costs keep the path straight across a crossing wire. A slope of `slope_tolerance` costs 0.1 per row.
    """
    row_count = len(corridor.arc)
    joints = np.linspace(0, row_count, int(np.clip(row_count // 12, 1, _MAX_SEGMENTS)) + 1).round().astype(np.int64)
    slope_step = corridor.pitch / (joints[1] * corridor.row_step)
    max_rise = int(np.clip(_MAX_SLOPE / slope_step, 2, 16))
    slope_costs = np.minimum(
        0.1 * slope_step * np.abs(np.arange(-max_rise, max_rise + 1)) / slope_tolerance, _MAX_SLOPE_COST
    )
    columns = _search_path(np.ascontiguousarray(gains, np.float32), joints, slope_costs.astype(np.float32))
    return corridor.offsets[0] + np.interp(np.arange(row_count) + 0.5, joints, columns) * corridor.pitch


@compile_kernel
def _search_path(gains: Floats, joints: Floats, slope_costs: Floats) -> Values:
    """Return the column of the best path at each joint."""
    column_count, segment_count, slope_count = gains.shape[1], len(joints) - 1, len(slope_costs)
    max_rise = slope_count // 2
    # Indexed by a segment's end joint, slope and end column.
    best = np.full((segment_count + 1, slope_count, column_count), -1e9, np.float32)
    best[0] = 0
    for segment in range(segment_count):
        first, count = joints[segment], joints[segment + 1] - joints[segment]
        for slope in range(slope_count):
            rise = slope - max_rise
            start, size = max(0, -rise), max(0, column_count - abs(rise))
            totals = best[segment + 1, slope, start + rise : start + rise + size]
            for previous in range(max(0, slope - 5), min(slope_count, slope + 6)):
                cost = np.float32(_STIFFNESS * (slope - previous) ** 2 + count * slope_costs[slope])
                origins = best[segment, previous, start:]
                for index in range(size):
                    totals[index] = max(totals[index], origins[index] - cost)
            for row in range(count):
                values = gains[first + row, int(start + 0.5 + rise * (row + 0.5) / count) :]
                for index in range(size):
                    totals[index] += values[index]
    path = np.empty(segment_count + 1)
    slope, column = divmod(int(np.argmax(best[segment_count])), column_count)
    for joint in range(segment_count, 0, -1):
        path[joint] = column
        column -= slope - max_rise
        slope = int(np.argmax(best[joint - 1, :, column] - _STIFFNESS * (np.arange(slope_count) - slope) ** 2))
    path[0] = column
    return path


def find_taut_path(
    corridor: Corridor, gains: Floats, anchors: Sequence[tuple[int, float]], max_slope: float, curvature: float | None
) -> Values:
    """Return each row's offset on the parabola that maximises `gains`, among those near one of `anchors`.

    An anchor is a row and an offset. With only two free parameters, faint evidence adds up over the whole length.
    `curvature` is the usual one of the wire, if known. It stops a mostly hidden wire from bending onto a seam.
    """
    line, arc, pitch = corridor.line, corridor.arc, corridor.pitch
    # These offsets undo whatever bends the corridor's own line has beyond a parabola.
    unrolled = np.interp(arc, line.arc, line.unroll_curvature())
    parabola = np.polynomial.Polynomial.fit(arc, unrolled, 2)
    base = (parabola(arc) - unrolled) / pitch
    curvature_change = 0.0 if curvature is None else curvature - parabola.deriv(2).coef[0]
    stride = 1 + len(arc) // 160
    pooled = cv2.blur(np.ascontiguousarray(gains, np.float32), (1, stride))[::stride]
    best_total, best = -np.inf, base
    for row, offset in anchors:
        distances = (np.arange(len(arc)) - row) / max(row, len(arc) - 1 - row)
        columns = base - base[row] + (offset - corridor.offsets[0]) / pitch
        half_length = max(arc[row], line.length - arc[row])
        max_shift = min(1.5 * gains.shape[1], max_slope * half_length / pitch)
        prior_sag = curvature_change * half_length**2 / (2 * pitch)
        max_cost = 0.0 if curvature is None else _MAX_PRIOR_SAG_COST / stride
        total, shift, slope, sag = _search_parabola(
            pooled, columns[::stride].copy(), distances[::stride].copy(), max_shift, prior_sag, max_cost
        )
        if total > best_total:
            best_total, best = total, columns + shift + (slope + sag * distances) * distances
    return corridor.offsets[0] + best * pitch


@compile_kernel
def _search_parabola(
    gains: Floats, columns: Values, distances: Values, max_shift: float, prior_sag: float, max_cost: float
) -> Values:
    """Return the best total of `gains` at `columns` plus a quadratic in `distances`, and its three coefficients."""
    best = np.array([-np.inf, 0.0, 0.0, 0.0])
    radius, step, shift_count = max_shift, max(1.0, max_shift / 24), 0
    for _ in range(3):
        centre, count = best.copy(), int(radius / step + 0.5)
        for shift in centre[1] + 0.7 * np.arange(-shift_count, shift_count + 1):
            for slope in centre[2] + step * np.arange(-count, count + 1):
                for sag in centre[3] + step * np.arange(-count, count + 1):
                    total = -_SAG_COST * abs(sag) - max_cost * min(abs(sag - prior_sag) / _SAG_RANGE, 1.0)
                    for row in range(len(columns)):
                        column = int(columns[row] + shift + (slope + sag * distances[row]) * distances[row] + 1.5) - 1
                        total += gains[row, min(max(column, 0), gains.shape[1] - 1)] * (0 <= column < gains.shape[1])
                    if total > best[0]:
                        best[0], best[1], best[2], best[3] = total, shift, slope, sag
        radius, step, shift_count = 2 * step, step / 2, 1
    return best
