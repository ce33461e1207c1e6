"""Advances a beam of hypotheses about one wire by a frame. The best is chosen only when the run ends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from unwire.roto.tracking.centreline import Centreline, measure_bend
from unwire.roto.tracking.corridor import Band, Corridor, FrameMaps, sample_corridor
from unwire.roto.tracking.line_search import Candidate, Expectation, LineSearch, extend_line
from unwire.roto.tracking.motion import Motion, Projection, measure_deformation, measure_residual
from unwire.roto.tracking.neighbours import MAX_HIDDEN_FRAMES, Assignment, Neighbour, compute_motion_cost
from unwire.roto.tracking.observation import Observation
from unwire.roto.tracking.scan import Scan

# Costs are negative log-likelihoods. This is the cost of one frame without an observation.
_HIDDEN_COST = 4.5
# The extra cost of a long wire vanishing at once, which is rarer than a jerk.
_VANISHING_COST = 3.5
# A match with this cost is as likely to be another line as the wire.
_DOUBTFUL_COST = 7.5
_BEAM_SIZE, _BEAM_COST_RANGE = 3, 9.0
_CANDIDATE_COUNT = 3
# The visible length, in pixels at 1080p, below which a wire needs `keeps_aspect` in `sample_corridor`.
_SHORT_LENGTH = 220
# The same for the bend above which it is slack, in radians.
_MIN_SLACK_BEND = 0.2
# The number of frames after which a choice between two lines is final.
_DECISION_LAG = 2
# The limits of the distance from the prediction at which a line may be the wire, in pixels at 1080p.
_MIN_GATE, _MAX_GATE = 34.0, 110.0


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A choice of one line, or of none, on each frame since the key."""

    parent: Hypothesis | None
    motion: Motion  # from the last observation
    reference_length: float  # the visible length to expect, which follows a decrease slowly
    reference_width: float
    reference_support: float
    cost: float = 0.0
    hidden_count: int = 0  # the number of frames since the last observation
    identity: float = 1.0  # the probability that no match since the key changed lines
    residual: float = 0.0  # the last observation's distance from its prediction, in pixels

    @cached_property
    def has_left(self) -> bool:
        """Whether the wire is missing because it has left the frame."""
        if self.hidden_count > 1 and self.parent is not None:
            return self.parent.has_left
        return self.hidden_count == 1 and self.motion.is_leaving()

    @property
    def prediction_interval(self) -> int:
        """The number of frames to extrapolate. A wire that has left sideways is expected where it was last seen."""
        return 0 if self.has_left and self.motion.is_moving_outside else self.hidden_count + 1

    @property
    def hiding_cost(self) -> float:
        """The cost of having no observation on the next frame."""
        last = self.motion.last
        length = 0.0 if self.hidden_count else min(1.0, last.visible_length / (150 * last.bounds.scale))
        return _HIDDEN_COST + _VANISHING_COST * length

    def get_sigma(self, extra_frames: int = 0) -> float:
        return self.motion.get_sigma(self.hidden_count + 1 + extra_frames)

    def get_gate(self, extra_frames: int = 0) -> float:
        scale = self.motion.last.bounds.scale
        return float(np.clip(4 * self.get_sigma(extra_frames), _MIN_GATE * scale, _MAX_GATE * scale))

    def predict_line(self) -> Centreline:
        return self.motion.predict_line(self.prediction_interval, moves_ends=not self.hidden_count)


class FrameTracker:
    """`beam` is in ascending order of cost."""

    def __init__(self, scan: Scan, start: Observation, frame_maps: FrameMaps | None = None) -> None:
        self.beam = [
            Hypothesis(None, Motion.create_static(start), start.visible_length, start.width, start.peak_support + 1e-3)
        ]
        self._appearance = start.appearance
        self._max_length = start.line.length
        self._curvature = start.line.mean_curvature
        self._neighbours: list[Neighbour] = []
        self._searched_radius = 0.0  # of the last frame's corridor
        if found := self._search_lines(scan, (), frame_maps):
            corridor, candidates = found
            self._searched_radius = corridor.offsets[-1]
            projection = self.beam[0].motion.project_onto(corridor, 0)
            others = (item for item in candidates if measure_residual(item, projection) > start.width / 2 + 1)
            self._neighbours = [Neighbour(Motion.create_static(item.observation)) for item in others]

    def track_frame(self, scan: Scan, claims: Sequence[Band], frame_maps: FrameMaps | None = None) -> None:
        """Extend the hypotheses over `scan`, on which `claims` are the positions of other wires."""
        successors = [
            replace(item, parent=item, cost=item.cost + item.hiding_cost, hidden_count=item.hidden_count + 1)
            for item in self.beam
        ]
        successors = sorted(successors, key=lambda item: item.cost)[:2]
        if found := self._search_lines(scan, claims, frame_maps):
            corridor, candidates = found
            assignment = Assignment(self._neighbours, corridor, candidates)
            successors += self._match_candidates(corridor, candidates, assignment)
            self._neighbours = assignment.update_neighbours(self._searched_radius)
            self._searched_radius = corridor.offsets[-1]
        successors.sort(key=lambda item: item.cost)
        best = successors[0]
        successors = [item for item in successors if item.cost < best.cost + _BEAM_COST_RANGE]
        self.beam = [item for item in successors if not _has_diverged(item, best)][: _BEAM_SIZE + 1]
        if not best.hidden_count:
            observation = best.motion.last
            rate = (
                0.4 * min(1.0, observation.visible_length / best.reference_length) * (1 - observation.colour_mismatch)
            )
            self._appearance = self._appearance.blend_with(observation.appearance, rate)
            # Only a wire that shows along most of its length gives its curvature.
            visible_share = min(1.0, observation.visible_length / self._max_length)
            self._curvature += visible_share**4 * (observation.line.mean_curvature - self._curvature)
            self._max_length = max(0.99 * self._max_length, observation.line.length)

    def _search_lines(
        self, scan: Scan, claims: Sequence[Band], frame_maps: FrameMaps | None
    ) -> tuple[Corridor, list[Candidate]] | None:
        best, bounds = self.beam[0], scan.bounds
        predicted, width, sigma = best.predict_line(), best.motion.last.width, best.get_sigma()
        # The extension finds the parts of the wire that reappear beyond an occluder.
        distance = max(200 * bounds.scale, 0.25 * predicted.length, 1.2 * self._max_length - predicted.length)
        extensions = (extend_line(line, distance, bounds, width) for line in (predicted, best.motion.last.line))
        if (extension := next(filter(None, extensions), None)) is None:
            return None
        line, extent = extension
        # While the wire is hidden, the corridor grows ahead of the gate, so that other lines are known in time.
        radius = best.get_gate(2 * bool(best.hidden_count)) + width + 6
        is_short = best.motion.last.visible_length < _SHORT_LENGTH * bounds.scale
        is_slack = measure_bend(predicted.get_angles(predicted.arc)) > _MIN_SLACK_BEND
        corridor = sample_corridor(scan, line, radius, width, frame_maps, keeps_aspect=is_short or is_slack)
        slope_tolerance = 0.03 + 2 * sigma / max(predicted.length, 200)
        projection = best.motion.project_onto(corridor, 1)
        expected = Expectation(
            extent,
            width,
            self._appearance,
            slope_tolerance,
            end_sigma=2 * sigma,
            is_unrecognised=best.motion.last.is_unrecognised,
            speeds=np.abs(projection.predicted - projection.last),
            curvature=self._curvature,
        )
        search = LineSearch(bounds, corridor, expected, claims)
        # The first search prefers the predicted position. The others find what it may have overlooked.
        tolerance = 2 * sigma + 0.1 * search.overshoot[:, None]
        share = min(1.0, 2 * best.motion.last.visible_length / line.length)
        results = [search.find_line(0.12 * share * np.log1p((corridor.offsets / tolerance) ** 2))]
        for _ in range(_CANDIDATE_COUNT - 1 + bool(best.hidden_count)):
            results.append(search.find_line(min_length=0.2 * best.reference_length))
            if results[-1] is None:
                break
        return corridor, [candidate for candidate in results if candidate is not None]

    def _match_candidates(
        self, corridor: Corridor, candidates: Sequence[Candidate], assignment: Assignment
    ) -> list[Hypothesis]:
        matches: list[tuple[float, Hypothesis, Candidate, Projection]] = []
        for parent in self.beam:
            projection = parent.motion.project_onto(corridor, parent.prediction_interval)
            for index, candidate in enumerate(candidates):
                residual = measure_residual(candidate, projection)
                cost = _compute_match_cost(parent, candidate.observation, residual)
                # A wire keeps its shape better than its position. A line that it crosses has another shape.
                deformation_sigma = 0.3 * parent.get_sigma() + 2 * candidate.observation.bounds.scale
                cost += compute_motion_cost(measure_deformation(candidate, projection), deformation_sigma)
                cost += assignment.compute_conflict(index, parent.motion.last, residual, parent.hidden_count)
                # A line that was outside the last corridor may have been there all along.
                is_unverified = parent.hidden_count and residual > 0.75 * self._searched_radius
                if np.isfinite(cost) and not is_unverified:
                    matches.append((cost, parent, candidate, projection))
        matches.sort(key=lambda match: match[0] + match[1].cost)
        successors: dict[tuple[Observation, Observation], Hypothesis] = {}
        for match in matches:
            # Hypotheses that share their last two observations have the same future.
            key = match[1].motion.last, match[2].observation
            if key not in successors and len(successors) < _BEAM_SIZE:
                # A candidate that shares the visible part is the same line, and not an alternative to it.
                alternatives = (
                    other_cost
                    for other_cost, parent, other, _ in matches
                    if parent is match[1] and other is not match[2] and not other.observation.overlaps_line(key[1])
                )
                successors[key] = _extend_hypothesis(*match, min(alternatives, default=np.inf))
        return list(successors.values())


def _has_diverged(hypothesis: Hypothesis, best: Hypothesis) -> bool:
    """Return whether the two chose different lines `_DECISION_LAG` frames ago.

    Without this limit, an early change of lines would win as soon as the wire was hidden for long enough.
    """
    for _ in range(_DECISION_LAG):
        if hypothesis.parent is None or best.parent is None:
            return False
        hypothesis, best = hypothesis.parent, best.parent
    return not (hypothesis.hidden_count or best.hidden_count or hypothesis.motion.last is best.motion.last)


def _compute_match_cost(parent: Hypothesis, observation: Observation, residual: float) -> float:
    """Return the cost of `observation` being the wire's next position, or infinity if it cannot be."""
    scale, sigma = observation.bounds.scale, parent.get_sigma()
    is_expired = parent.hidden_count > MAX_HIDDEN_FRAMES and not (parent.has_left and observation.border_end_count)
    # Motion blur widens a wire by up to the distance that it moves.
    blur = min(parent.motion.speed + residual, 0.5 * parent.reference_width + parent.motion.speed + 4 * scale)
    width_error = max(
        np.log((observation.width + 2) / (parent.reference_width + 2 + 0.5 * blur)),
        np.log((min(parent.reference_width, parent.motion.last.width) + 2) / (observation.width + 2 + 0.5 * blur)),
        0.0,
    )
    if residual > parent.get_gate() or is_expired or width_error > 0.8:
        return np.inf
    cost = compute_motion_cost(residual, sigma) + 0.6 * np.log(max(1.0, sigma / (3 * scale)))
    if parent.hidden_count:
        # A seam or a fold near a hidden wire is less distinct than the wire was, and has unequal sides.
        cost += residual / (20 * scale) + 6 * max(0.0, observation.asymmetry - 0.35)
        cost += 12 * max(0.0, 0.85 - observation.peak_support / parent.reference_support)
    cost += 3.5 * (1 - min(1.0, observation.visible_length / (0.7 * parent.reference_length))) ** 2
    cost += 2 * (1 - min(1.0, observation.visible_fraction / 0.6))
    cost += (width_error / 0.25) ** 2 / 2 + 6 * observation.colour_mismatch + 2.5 * observation.claimed_fraction**2
    return float(cost)


def _extend_hypothesis(
    cost: float, parent: Hypothesis, candidate: Candidate, projection: Projection, alternative_cost: float
) -> Hypothesis:
    observation = candidate.observation
    if parent.has_left:
        motion = Motion.create_static(observation)
    else:
        motion = parent.motion.advance_to(candidate, projection, parent.hidden_count + 1)
    return Hypothesis(
        parent,
        motion,
        reference_length=max(observation.visible_length, 0.8 * parent.reference_length),
        reference_width=parent.reference_width + 0.15 * (observation.width - parent.reference_width),
        reference_support=max(observation.peak_support, 0.97 * parent.reference_support),
        cost=parent.cost + cost,
        identity=min(parent.identity, float(1 / (1 + np.exp(1.5 * (cost - min(_DOUBTFUL_COST, alternative_cost)))))),
        residual=measure_residual(candidate, projection),
    )
