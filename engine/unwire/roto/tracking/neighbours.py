"""The other lines near a tracked wire. Each is followed too, so that the wire cannot take its place."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unwire.roto.tracking.corridor import Corridor
from unwire.roto.tracking.line_search import Candidate
from unwire.roto.tracking.motion import Motion, measure_residual
from unwire.roto.tracking.observation import Observation

# The maximum number of consecutive frames on which a wire may be hidden inside the frame.
MAX_HIDDEN_FRAMES = 24
# A line is forgotten after this many frames without an observation.
_MAX_MISSED_COUNT = 2
# The cost of a line that has no match, in the units of `compute_motion_cost`.
_MISS_COST = 5.0


def compute_motion_cost(residual: float, sigma: float) -> float:
    """Return a negative log-likelihood with heavy tails, because a wire can be jerked."""
    return float(2 * np.log1p((residual / sigma) ** 2 / 2))


class Neighbour(NamedTuple):
    motion: Motion
    history: tuple[Observation, ...] = ()  # the recent observations before `motion.last`
    missed_count: int = 0
    has_emerged: bool = False  # it first showed in an area that had been searched, so it may be a hidden wire


class Assignment:
    """The costs of matching each line of the previous frames with each candidate of this one."""

    def __init__(self, neighbours: Sequence[Neighbour], corridor: Corridor, candidates: Sequence[Candidate]) -> None:
        self._neighbours, self._candidates = neighbours, candidates
        self._projections = [item.motion.project_onto(corridor, item.missed_count + 1) for item in neighbours]
        self._residuals = np.zeros((len(neighbours), len(candidates)))
        self._costs = np.zeros_like(self._residuals)
        for row, column in np.ndindex(self._costs.shape):
            motion, observation = neighbours[row].motion, candidates[column].observation
            self._residuals[row, column] = residual = measure_residual(candidates[column], self._projections[row])
            self._costs[row, column] = compute_motion_cost(residual, motion.get_sigma(neighbours[row].missed_count + 1))
            # A fragment cannot account for a long line.
            self._costs[row, column] += 1.5 * abs(np.log(observation.visible_length / motion.last.visible_length))

    def compute_conflict(self, index: int, previous: Observation, residual: float, hidden_count: int) -> float:
        """Return the cost to the other lines if the wire, last seen as `previous`, takes the candidate `index`.

        `residual` is the wire's own distance from it. The cost is infinite if the candidate is clearly another line.
        """
        conflict, is_hidden = 0.0, hidden_count > 0
        scale = previous.bounds.scale
        for neighbour, costs, residuals in zip(self._neighbours, self._costs, self._residuals, strict=True):
            last = neighbour.motion.last
            if last is previous or previous in neighbour.history or (not is_hidden and last.overlaps_line(previous)):
                continue
            # A line that has shown only once beside a visible wire may be a piece of it.
            if neighbour.has_emerged and not (neighbour.history or is_hidden):
                continue
            alternative = np.delete(costs, index).min(initial=_MISS_COST)
            # Only a wire that was visible on the last frame can displace a line to another candidate.
            is_taken = costs[index] < alternative if is_hidden else costs[index] < alternative == _MISS_COST
            is_closer = residual > 2 * residuals[index] + (3 if is_hidden else 8) * scale
            # A line that showed together with the wire is another one, wherever the hidden wire is predicted.
            may_be_wire = is_hidden and neighbour.has_emerged
            if is_taken and ((is_closer and not may_be_wire) or len(neighbour.history) >= hidden_count > 0):
                return np.inf
            conflict = max(conflict, alternative - costs[index])
        # Two lines that converge on one candidate overlap, and both may have it.
        return float(conflict * min(1.0, residual / (4 * scale)))

    def update_neighbours(self, searched_radius: float) -> list[Neighbour]:
        """Match lines and candidates greedily, and return the lines for the next frame.

        `searched_radius` is that of the previous frame's corridor.
        """
        updated = []
        for observation, offsets in self._candidates:
            has_emerged = float(np.abs(offsets[observation.rows]).mean()) < 0.75 * searched_radius
            updated.append(Neighbour(Motion.create_static(observation), has_emerged=has_emerged))
        unmatched = dict(enumerate(self._neighbours))
        costs = self._costs.copy()
        while costs.size and costs.min() < _MISS_COST:
            row, column = divmod(int(costs.argmin()), costs.shape[1])
            motion, history, missed_count, has_emerged = unmatched.pop(row)
            history = (*history[-MAX_HIDDEN_FRAMES:], motion.last)
            motion = motion.advance_to(self._candidates[column], self._projections[row], missed_count + 1)
            updated[column] = Neighbour(motion, history, has_emerged=has_emerged)
            costs[row] = costs[:, column] = np.inf
        remembered = (
            item for item in unmatched.values() if len(item.history) > 1 and item.missed_count < _MAX_MISSED_COUNT
        )
        return updated + [item._replace(missed_count=item.missed_count + 1) for item in remembered]
