"""Predicts a line's position from its recent motion. Speeds are in pixels per frame."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from unwire.roto.tracking.centreline import VERTEX_COUNT, Centreline, Values
from unwire.roto.tracking.corridor import Corridor
from unwire.roto.tracking.line_search import Candidate
from unwire.roto.tracking.observation import Observation
from unwire.roto.tracking.smoothing import build_penalty, compute_basis

_FRACTIONS = np.linspace(0, 1, 33)
# The uncertainty of a prediction without a known velocity, in pixels at 1080p.
_INITIAL_ERROR = 14.0
# The factor on the velocity for each further frame without an observation.
_DAMPING = 0.8


class Projection(NamedTuple):
    """A motion's offsets from a corridor's line, on each of its rows."""

    last: Values
    predicted: Values
    weights: Values  # 1 where the line showed, and less with the distance from there


@dataclass(frozen=True, eq=False)
class Motion:
    last: Observation
    velocity: Values  # along the normal, at evenly spaced points of `last.curve`
    error: float  # the recent prediction error, in pixels
    end_speeds: tuple[Values, ...] = ()  # along the curve, for both ends, on up to three recent frames

    @classmethod
    def create_static(cls, observation: Observation) -> Motion:
        return cls(observation, np.zeros(len(_FRACTIONS)), _INITIAL_ERROR * observation.bounds.scale)

    @property
    def speed(self) -> float:
        """The mean normal speed between the ends."""
        arc = np.linspace(*self.last.extent, 9) / self.last.curve.length
        return float(np.abs(np.interp(arc, _FRACTIONS, self.velocity)).mean())

    def get_sigma(self, frame_count: int) -> float:
        """Return the prediction's uncertainty in pixels, `frame_count` frames after the last observation."""
        sigma = 1.5 * self.last.bounds.scale + self.error + 0.05 * self.last.width
        return float(sigma * frame_count**0.8 + 0.2 * self.speed * (frame_count - 1) ** 0.8)

    def predict_line(self, frame_count: float, *, is_damped: bool = True, moves_ends: bool = True) -> Centreline:
        """Return the visible part of the line, `frame_count` frames after the last observation."""
        time = _damp_time(frame_count) if is_damped else frame_count
        last, (start, end) = self.last, self.last.extent
        if self.end_speeds and moves_ends:
            # The median ignores the jump of an end that is occluded.
            first_shift, last_shift = time * np.median([*self.end_speeds, np.zeros(2)][:3], axis=0)
            start, end = start + first_shift, end + last_shift
            # Keep a minimum length. The faster end, which is leaving the frame, displaces the other.
            min_length = 0.3 * last.line.length
            if abs(last_shift) > abs(first_shift):
                start = min(start, end - min_length)
            end = max(end, start + min_length)
        arc = np.linspace(start, end, VERTEX_COUNT)
        return Centreline(
            last.curve.sample_at(arc, time * np.interp(arc / last.curve.length, _FRACTIONS, self.velocity))
        )

    def project_onto(self, corridor: Corridor, frame_count: int) -> Projection:
        last = self.last
        arc = _FRACTIONS * last.curve.length
        points = last.curve.sample_at(arc)
        moved = points + _damp_time(frame_count) * self.velocity[:, None] * last.curve.get_normals(arc)
        rows, offsets = (values.reshape(2, -1) for values in corridor.line.project_points(np.vstack([points, moved])))
        rows = np.maximum.accumulate(rows, axis=1)
        source = np.interp(corridor.arc, rows[1], arc)
        overshoot = np.maximum(last.extent[0] - source, source - last.extent[1]).clip(0)
        weights = (0.3 + 0.7 * np.interp(source, last.arc, last.visibility)) / (1 + (overshoot / 40) ** 2)
        previous, predicted = (np.interp(corridor.arc, rows[index], offsets[index]) for index in (0, 1))
        return Projection(previous, predicted, weights)

    def advance_to(self, candidate: Candidate, projection: Projection, frame_count: int) -> Motion:
        """Return the motion after observing `candidate`, `frame_count` frames after the last observation."""
        observation = candidate.observation
        # Weight by visibility, or errors on occluded parts would grow from frame to frame.
        weights = projection.weights * observation.visibility * observation.rows + 1e-6
        splines = compute_basis(observation.arc / observation.curve.length)
        weighted = splines.T * weights
        system = weighted @ splines + 30 * build_penalty(2) + 2 * build_penalty(1)
        coefficients = np.linalg.solve(system, weighted @ (candidate.offsets - projection.last) / frame_count)
        error = measure_residual(candidate, projection) / frame_count
        # The first residual is the speed, and not an error of prediction.
        error = max(error, 0.75 * self.error) if self.end_speeds else 0.4 * error + 3 * observation.bounds.scale
        previous_ends = observation.curve.project_points(self.last.line.points[[0, -1]])[0]
        end_speeds = (*self.end_speeds[-2:], (observation.extent - previous_ends) / frame_count)
        return Motion(observation, compute_basis(_FRACTIONS) @ coefficients, error, end_speeds)

    @cached_property
    def is_moving_outside(self) -> bool:
        """Whether the normal velocity alone carries the line out of the frame."""
        line = self.predict_line(8, moves_ends=False)
        return not self.last.bounds.contains_points(line.points, -self.last.width).any()

    def is_leaving(self) -> bool:
        """Return whether the wire is about to leave the frame, which would explain its absence on the next one."""
        bounds, width = self.last.bounds, self.last.width
        if not self.last.border_end_count:
            return False
        following, later = (self.predict_line(count, is_damped=False) for count in (1, 4))
        length = bounds.contains_points(following.points, -width).mean() * following.length
        is_short = length < max(60 * bounds.scale + 4 * width, 0.25 * self.last.visible_length)
        return bool(is_short and not bounds.contains_points(later.points, -width).any())


def measure_residual(candidate: Candidate, projection: Projection) -> float:
    """Return the root mean square distance from `candidate` to a prediction, where both are known."""
    weights = projection.weights * candidate.observation.visibility * candidate.observation.rows + 1e-12
    return float(np.sqrt(np.average((candidate.offsets - projection.predicted) ** 2, weights=weights)))


def measure_deformation(candidate: Candidate, projection: Projection) -> float:
    """Return the part of `measure_residual` that a sideways shift does not explain."""
    weights = projection.weights * candidate.observation.visibility * candidate.observation.rows + 1e-12
    errors = candidate.offsets - projection.predicted
    return float(np.sqrt(np.average((errors - np.average(errors, weights=weights)) ** 2, weights=weights)))


def _damp_time(frame_count: float) -> float:
    return float((1 - _DAMPING**frame_count) / (1 - _DAMPING))
