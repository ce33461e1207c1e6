"""Locates a wire's ends: at a pick point, at an occluder, or outside the frame.

Scores and costs are in rows of full evidence.
"""

from collections.abc import Sequence

import numpy as np

from unwire.imaging.window import Mask
from unwire.kernels import compile_kernel
from unwire.roto.tracking.centreline import Values
from unwire.roto.tracking.observation import Extent, Observation

# The cost of an occluded interval, and of each row in it.
_GAP_COST, _GAP_ROW_COST = 12.0, 0.03
# The cost, on each frame, of an end that is behind an occluder.
_HIDDEN_END_COST = 3.5
# Most wires leave the frame at one end.
_BORDER_BONUS = 2.5
# The maximum cost of an end's distance from its predicted position.
_MAX_JUMP_COST = 12.0
# The matte covers the ends that score within this of the best, up to a fraction of the wire's length.
_SCORE_TOLERANCE, _MAX_EXTENSION = 2.0, 0.25
_MAX_STATE_COUNT = 200
# A longer movement of an end between frames, in pixels at 1080p, is the appearance of another part of the wire.
_MIN_JUMP = 60


def compute_end_scores(gains: Values, inside: Mask, anchor: int) -> Values:
    """Return the scores [2, rows] of each end, given the `gains` of including each row, and a row on the wire."""
    scores = np.full((2, len(gains)), -1e6)
    for side, rows in enumerate((np.arange(anchor, -1, -1), np.arange(anchor, len(gains)))):
        scores[side, rows] = _accumulate_gains(gains[rows])
        if not inside[rows[-1]]:
            scores[side, rows[-1]] += _BORDER_BONUS
    return scores


def choose_ends(scores: Values, arc: Values, predicted: Extent, sigma: float) -> Extent:
    """Return the visible ends on one frame, with a prior of `sigma` pixels around `predicted`."""
    # The limit excludes hidden ends, which only `solve_ends` has the evidence to accept.
    costs = np.minimum(np.abs(arc - np.array(predicted)[:, None]) / sigma, 0.8 * _HIDDEN_END_COST)
    first, last = arc[(scores - costs).argmax(1)]
    step = arc[1] - arc[0]
    return float(first - step / 2), float(last + step / 2)


def solve_ends(observations: Sequence[Observation], frames: Sequence[int]) -> list[Extent]:
    """Return the extent to cover on each of `frames`, from the evidence on all of them.

    An end keeps its position through frames on which it is occluded or matches the background.
    """
    first, last = (_solve_end(observations, np.abs(np.diff(frames)), side) for side in (0, 1))
    return list(zip(first, last, strict=True))


def _solve_end(observations: Sequence[Observation], intervals: Values, side: int) -> list[float]:
    """Compute the max-marginals of a chain whose states are rows, and return the farthest plausible arc lengths."""
    sign = 2 * side - 1
    arcs, points, unaries = [], [], []
    ends = np.array([item.line.points[-side] for item in observations])
    # An end that is often outside the frame goes to the rig, even when an occluder hides the last part.
    is_rigged = (~observations[0].bounds.contains_points(ends)).mean() > 0.3
    for observation in observations:
        scores = observation.end_scores[side, ::sign].copy()
        scores[-1] += _BORDER_BONUS * (is_rigged and not observation.inside[-side])
        rows = np.flatnonzero(scores > scores.max() - 4 * _MAX_JUMP_COST)
        rows = rows[:: -(len(rows) // _MAX_STATE_COUNT + 1)][::-1]
        arcs.append(observation.arc[::sign][rows])
        points.append(observation.curve.sample_at(arcs[-1]))
        unaries.append(scores[rows])
    normals = [item.curve.get_normals(np.array([item.extent[side]]))[0] for item in observations]
    tangents = np.array(normals)[:, ::-1] * (1, -1)
    speeds = np.pad((np.diff(ends, axis=0) * tangents[1:]).sum(1) / intervals, 2)
    median_speeds = [np.median(speeds[index : index + 5]) for index in range(len(intervals))]

    def compute_costs(index: int) -> Values:
        """Return the costs [states of `index`, states of the next frame], for an end at rest or at its median speed."""
        tangent, interval = tangents[index + 1], intervals[index]
        shifts = points[index + 1] @ tangent - (points[index] @ tangent)[:, None]
        rates, speed = (value / observations[index].bounds.scale for value in (shifts / interval, median_speeds[index]))
        # An end that recedes steadily may only be fading, so following it has a cost too.
        costs = np.minimum(np.abs(rates) / 3, np.abs(rates - speed) / 3 + min(abs(speed) / 8, 2.5))
        return np.minimum(costs, _MAX_JUMP_COST)

    forward = [unaries[0]]
    for index in range(len(intervals)):
        forward.append(unaries[index + 1] + (forward[-1][:, None] - compute_costs(index)).max(0))
    backward = np.zeros(len(unaries[-1]))
    result = []
    for index in reversed(range(len(observations))):
        marginals, arc = forward[index] + backward, arcs[index]
        best = int(marginals.argmax())
        is_plausible = marginals[best:] >= marginals[best] - _SCORE_TOLERANCE
        is_plausible &= np.abs(arc[best:] - arc[best]) <= _MAX_EXTENSION * observations[index].line.length
        result.append(float(arc[best + np.append(is_plausible, False).argmin() - 1]))
        result[-1] += sign * observations[index].row_step / 2
        if index:
            backward = (unaries[index] + backward - compute_costs(index - 1)).max(1)
    return _advance_jumps(observations, result[::-1], sign)


def _advance_jumps(observations: Sequence[Observation], ends: list[float], sign: int) -> list[float]:
    """Extend an end that jumps outward on an adjacent frame, because a part emerges before it can be recognised."""
    points = [item.curve.sample_at(np.array([end])) for item, end in zip(observations, ends, strict=True)]
    result = []
    for index, (observation, end) in enumerate(zip(observations, ends, strict=True)):
        adjacent = observation.curve.project_points(np.vstack(points[max(index - 1, 0) : index + 2]))[0]
        overshoot = (sign * (adjacent - end)).max()
        result.append(end + sign * overshoot if overshoot > _MIN_JUMP * observation.bounds.scale else end)
    return result


@compile_kernel
def _accumulate_gains(gains: Values) -> Values:
    """Return the maximum total of `gains` for a wire that ends at each row, allowing occluded intervals."""
    totals = np.empty(len(gains))
    visible = occluded = 0.0
    for row in range(len(gains)):
        visible = max(visible, occluded - _GAP_COST) + gains[row]
        occluded = max(occluded - _GAP_ROW_COST, visible)
        totals[row] = max(visible, occluded - _HIDDEN_END_COST)
    return totals
