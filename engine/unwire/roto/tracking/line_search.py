"""Extracts the lines that run along a corridor, with their ends, widths and visibility."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unwire.imaging.window import Floats
from unwire.roto.tracking.appearance import Agreement, Appearance, measure_cross_sections
from unwire.roto.tracking.centreline import Centreline, Values, compute_arc_lengths, measure_bend
from unwire.roto.tracking.corridor import Band, Corridor
from unwire.roto.tracking.edges import measure_edges
from unwire.roto.tracking.ends import choose_ends, compute_end_scores
from unwire.roto.tracking.fit import CurveFitter
from unwire.roto.tracking.observation import Extent, Observation
from unwire.roto.tracking.path_search import find_best_path, find_taut_path
from unwire.roto.tracking.scan import Bounds
from unwire.roto.tracking.smoothing import smooth_values

# The evidence below which a row counts against extending a wire over it.
_ROW_THRESHOLD = 0.3
# The factor on the evidence for a line that belongs to another wire.
_CLAIMED_FACTOR = 0.35
# The costs of a path that is not a parabola, and of each radian by which it is not, in rows of full evidence.
_SLACK_COST, _BEND_COST, _MAX_BEND_COST = 6.0, 60.0, 16.0
# A line needs this many rows of full evidence.
_MIN_EVIDENCE = 2.0


class Expectation(NamedTuple):
    """What is known about a wire before a search."""

    extent: Extent  # on the corridor's line
    width: float
    appearance: Appearance | None = None
    slope_tolerance: float = 0.1
    end_sigma: float = 8.0
    shape_weight: float = 1.0
    is_unrecognised: bool = False  # see Observation
    speeds: Values | None = None  # along the normal on each of the corridor's rows, in pixels per frame
    width_tolerance: float = 0.45  # the logarithm of a ratio
    curvature: float | None = None  # see Centreline.mean_curvature


class Candidate(NamedTuple):
    observation: Observation
    offsets: Values  # from the corridor's line, on each of its rows


def extend_line(line: Centreline, distance: float, bounds: Bounds, width: float) -> tuple[Centreline, Extent] | None:
    """Return `line` extended by `distance` at both ends and cropped near the frame, with its old extent on it.

    Returns None if it misses the frame.
    """
    arc = np.linspace(-distance, line.length + distance, 513)
    inside = np.flatnonzero(bounds.contains_points(line.sample_at(arc), width + 10 * bounds.scale))
    if len(inside) < 2 or arc[inside[-1]] - arc[inside[0]] < 16:
        return None
    start, end = arc[max(inside[0] - 1, 0)], arc[min(inside[-1] + 1, len(arc) - 1)]
    return line.resample_range(start, end), (float(-start), float(line.length - start))


class LineSearch:
    """Each call of `find_line` returns the best line that earlier calls have not returned."""

    def __init__(self, bounds: Bounds, corridor: Corridor, expected: Expectation, claims: Sequence[Band] = ()) -> None:
        self._sections = measure_cross_sections(corridor, expected.width)
        if expected.is_unrecognised:
            support = np.maximum(corridor.support, self._sections.compute_ridge_scores() * corridor.valid)
            corridor = replace(corridor, support=support, widths=np.full_like(support, expected.width))
        self._bounds, self._corridor, self._expected = bounds, corridor, expected
        self._agreement = Agreement(np.zeros_like(corridor.support), np.zeros_like(corridor.support))
        if expected.appearance is not None:
            scores, camouflage = self._sections.compare_with(expected.appearance)
            if expected.speeds is not None:
                # Motion blur makes a wire faint, so its absence there says little.
                sharpness = (1 / (1 + (0.6 * expected.speeds[:, None] / expected.width) ** 2)).astype(np.float32)
                scores, camouflage = np.maximum(scores, scores * sharpness), 1 - (1 - camouflage) * sharpness
            self._agreement = Agreement(scores * corridor.valid, camouflage)
        colour = self._agreement.scores
        # Glints and shadows change a wire's colour, so a line of another colour keeps part of its support.
        support = np.minimum(corridor.support, 0.8 + 0.2 * corridor.support)
        self._scores = support * (1 + 0.7 * np.minimum(colour, 0)) + 0.5 * np.maximum(colour, 0)
        # A line of a very different width is another object.
        width_errors = np.abs(np.log((corridor.widths + 2) / np.float32(expected.width + 2)))
        similarity = 1 - (2 * width_errors - 2 * expected.width_tolerance).clip(0, 0.7) * np.minimum(
            corridor.support, 1
        )
        self._scores *= similarity
        self._claimed = corridor.draw_bands(claims).astype(np.float32)
        self._remaining = self._scores * (1 - (1 - _CLAIMED_FACTOR) * self._claimed)
        self._fitter = CurveFitter(corridor, expected.shape_weight)
        first, last = expected.extent
        self.overshoot = np.maximum(first - corridor.arc, corridor.arc - last).clip(0)
        """Each row's distance beyond the expected ends."""

    def find_line(self, costs: Floats | float = 0.0, min_length: float = 0) -> Candidate | None:
        """Return the line that maximises its evidence minus `costs` [rows, columns], if `min_length` of it shows."""
        corridor, expected = self._corridor, self._expected
        # Rows beyond the expected ends have less weight, or clutter there would displace a short wire.
        row_weights = np.where(self.overshoot > 0, 0.6, 1.0)
        gains = np.minimum(self._remaining, 1.5) * row_weights[:, None].astype(np.float32) - costs
        path = find_best_path(corridor, gains, expected.slope_tolerance)
        evidence = corridor.sample_path(self._remaining, path)
        if (evidence - _ROW_THRESHOLD).clip(0).sum() < max(_MIN_EVIDENCE, 0.5 * min_length / corridor.row_step):
            return None
        taut_path = self._find_taut_path(gains, path, smooth_values(evidence, 4) * row_weights)
        is_taut = self._is_taut(taut_path, path)
        path = taut_path if is_taut else path
        anchor = int((smooth_values(corridor.sample_path(self._remaining, path), 6) * row_weights).argmax())
        _, (first, last) = self._locate_ends(path, anchor)
        rows = (corridor.arc > first) & (corridor.arc < last)
        curve, offsets = self._fitter.fit_curve(self._remaining, path, rows.astype(np.float64), is_taut)
        observation = self._observe_curve(curve, offsets, anchor)
        half_width = 0.35 * observation.widths + 2 * corridor.pitch
        for line in (path, offsets):
            self._remaining = self._remaining * (np.abs(corridor.offsets - line[:, None]) > half_width[:, None])
        is_visible = observation.visible_length >= max(min_length, _MIN_EVIDENCE * corridor.row_step)
        return Candidate(observation, offsets) if is_visible else None

    def _find_taut_path(self, gains: Floats, path: Values, strengths: Values) -> Values:
        """Return the best parabola through the strongest point of any third of `path`."""
        strong_rows = np.flatnonzero(strengths >= 0.6 * strengths.max())
        rows = [int(part[strengths[part].argmax()]) for part in np.array_split(strong_rows, 3) if part.size]
        max_slope = min(0.35, 0.08 + 1.5 * self._expected.slope_tolerance)
        return find_taut_path(
            self._corridor, gains, [(row, path[row]) for row in rows], max_slope, self._expected.curvature
        )

    def _is_taut(self, taut_path: Values, path: Values) -> bool:
        """Return whether the parabola `taut_path` is more likely than `path`, which may join different lines.

        Where the two part, a slack wire has much more evidence than the parabola. A fork has evidence on both.
        """
        corridor = self._corridor
        is_apart = np.abs(path - taut_path) > 1.5 * corridor.pitch + 0.1 * self._expected.width
        taut, free = (
            (smooth_values(corridor.sample_path(self._remaining, offsets), 2) - 0.15).clip(0) * is_apart
            for offsets in (taut_path, path)
        )
        rows = smooth_values(corridor.sample_path(self._remaining, path), 4) > _ROW_THRESHOLD
        if rows.sum() < 8:
            return True
        span = slice(rows.argmax(), len(rows) - rows[::-1].argmax())
        line_angles = corridor.line.get_angles(corridor.arc)
        angles = line_angles + np.arctan(smooth_values(np.gradient(path, corridor.arc), 6))
        known_bend = measure_bend(line_angles[span])
        bend_cost = min(_BEND_COST * max(0.0, measure_bend(angles[span]) - known_bend), _MAX_BEND_COST)
        # A wire that is already slack needs less evidence.
        return bool(
            free.sum() < taut.sum() + (1.5 * taut.sum() + _SLACK_COST + bend_cost) / (1 + (known_bend / 0.15) ** 2)
        )

    def _locate_ends(self, offsets: Values, anchor: int) -> tuple[Values, Extent]:
        """Return the end scores of the path `offsets`, and its best ends on the corridor's line."""
        corridor = self._corridor
        evidence, colour, camouflage, claimed = (
            corridor.sample_path(plane, offsets) for plane in (self._scores, *self._agreement, self._claimed)
        )
        evidence = evidence * (1 - (1 - _CLAIMED_FACTOR) * claimed * (self.overshoot > 0))
        # The threshold rises with the evidence that parallel paths get by chance.
        distances = 0.6 * self._expected.width + corridor.pitch * np.arange(2, 14, 2)
        beside = corridor.sample_path(self._scores, offsets[:, None] + np.append(-distances, distances)).mean(1)
        threshold = 0.25 * (1 - 0.85 * camouflage) + smooth_values(beside, 8)
        gains = np.minimum(evidence, 1.5) - threshold + 0.3 * np.minimum(colour, 0)
        inside = corridor.sample_path(corridor.valid.astype(np.float32), offsets) > 0.5
        in_frame = self._bounds.contains_points(corridor.line.sample_at(corridor.arc, offsets))
        scores = compute_end_scores(np.where(inside, gains, np.where(in_frame, -0.1, 0.0)), in_frame, anchor)
        return scores, choose_ends(scores, corridor.arc, self._expected.extent, self._expected.end_sigma)

    def _observe_curve(self, curve: Centreline, offsets: Values, anchor: int) -> Observation:
        corridor = self._corridor
        points = corridor.line.sample_at(corridor.arc, offsets)
        arc = compute_arc_lengths(points) + float(np.hypot(*(points[0] - curve.points[0])))
        end_scores, extent = self._locate_ends(offsets, anchor)
        inside = self._bounds.contains_points(points)
        rows = inside & (corridor.arc > extent[0]) & (corridor.arc < extent[1])
        support, evidence, colour, camouflage, widths, claimed = (
            corridor.sample_path(plane, offsets)
            for plane in (corridor.support, self._scores, *self._agreement, corridor.widths, self._claimed)
        )
        weights = rows * support**2 + 1e-9
        # The mean width has a small weight everywhere, so that hidden rows get one too.
        sigma = max(6.0, rows.sum() / 10)
        mean_width = np.average(widths, weights=weights) if weights.sum() > 1e-3 else self._expected.width
        widths = (smooth_values(weights * widths, sigma) + 0.02 * mean_width) / (smooth_values(weights, sigma) + 0.02)
        first, last = (end + float(np.interp(end, corridor.arc, arc - corridor.arc)) for end in extent)
        edges = measure_edges(corridor, offsets, widths, weights)
        return Observation(
            bounds=self._bounds,
            curve=curve,
            extent=(first, last),
            arc=arc,
            inside=inside,
            support=support,
            visibility=((smooth_values(evidence, 1.5) - 0.1) / 0.6).clip(0, 1),
            camouflage=camouflage,
            widths=widths,
            edges=edges.distances,
            asymmetry=edges.asymmetry,
            end_scores=end_scores,
            appearance=self._sections.select_path(corridor, offsets).fit_appearance(weights),
            is_unrecognised=self._expected.is_unrecognised,
            colour_mismatch=float(np.average((-colour).clip(0), weights=weights)),
            claimed_fraction=float(np.average(claimed, weights=weights)),
        )
