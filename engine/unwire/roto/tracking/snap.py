"""Finds a whole wire on one frame, from a ridge of the segmenter's output or from an artist's clicks."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from unwire.imaging.window import Floats
from unwire.imaging.wire_maps import RIDGE_STEP, Ridge, continue_ridge, trace_ridges
from unwire.roto.tracking.centreline import VERTEX_COUNT, Centreline, Values, compute_arc_lengths
from unwire.roto.tracking.corridor import (
    FULL_SUPPORT_PROBABILITY,
    MAX_WIDTH_IN_COLUMNS,
    Band,
    Corridor,
    FrameMaps,
    sample_corridor,
)
from unwire.roto.tracking.line_search import Expectation, LineSearch, extend_line
from unwire.roto.tracking.observation import Observation
from unwire.roto.tracking.scan import Scan
from unwire.roto.tracking.smoothing import fit_smooth_curve, smooth_values

# The expected maximum distance from a click to the wire, in pixels at 1080p. Twice this is accepted.
CLICK_TOLERANCE = 4.0
# A line of which a smaller fraction shows is not accepted as a wire.
MIN_VISIBLE_FRACTION = 0.3
# If the segmenter sees less of a clicked line than this, plain contrast is tried too.
_MIN_RECOGNISED_FRACTION = 0.88
# The part of a ridge that seeds a wire, in pixels at 1080p. A longer one may change wires where two cross.
_SEED_LENGTH = 200
_MAX_GROWTH_STEPS = 24


def list_ridges(scan: Scan, frame_maps: FrameMaps, threshold: float) -> list[Ridge]:
    """Return the ridges of `frame_maps` in display pixels, with the most evidence first."""
    corner, pitch = (scan.bounds.window.x, scan.bounds.window.y), frame_maps.pitch
    ridges = sorted(trace_ridges(frame_maps.maps, threshold), key=lambda ridge: -np.square(ridge.strengths).sum())
    return [Ridge(ridge.points * pitch + corner, ridge.widths * pitch, ridge.strengths) for ridge in ridges]


def grow_ridge(
    scan: Scan, frame_maps: FrameMaps, ridge: Ridge, centre: int, claims: Sequence[Band] = ()
) -> Observation | None:
    """Return the whole wire through the point of `ridge` at index `centre`."""
    # Shorten the seed until it is a shallow arc, because a ridge may turn onto a line that it meets.
    for count in (np.array([1, 0.6, 0.35, 0.2]) * _SEED_LENGTH * scan.bounds.scale / RIDGE_STEP).astype(int):
        start = int(np.clip(centre - count // 2, 0, max(0, len(ridge.points) - count)))
        points, widths, strengths = (values[start : start + count] for values in ridge)
        powers = np.vander(np.linspace(-1, 1, len(points)), 3)
        coefficients = np.linalg.lstsq(powers, points)[0]
        tolerance = frame_maps.pitch + 0.1 * np.median(widths)
        sag, half_length = np.hypot(*coefficients[:2].T)
        if np.hypot(*(powers @ coefficients - points).T).max() < 1.5 * tolerance and sag < 0.06 * half_length:
            break
    line = Centreline(np.vander(np.linspace(-1, 1, VERTEX_COUNT), 3) @ coefficients)
    width = float(np.average(widths, weights=strengths**2 + 1e-9))
    return _grow_line(scan, frame_maps, line, Expectation((0, 0), width), claims)


def snap_point(
    scan: Scan, frame_maps: FrameMaps, point: Values, width_hint: float | None, claims: Sequence[Band]
) -> Observation | None:
    """Return the wire under `point`, which may be on a part of it that does not show."""
    scale = scan.bounds.scale
    seeds = []
    for ridge in list_ridges(scan, frame_maps, 0.15):
        distances = np.hypot(*(ridge.points - point).T)
        nearest = int(distances.argmin())
        if distances[nearest] < 150 * scale:
            arc, offsets = Centreline(ridge.points[max(0, nearest - 20) : nearest + 21 : 3]).project_points(point[None])
            if abs(offsets[0]) < 2 * CLICK_TOLERANCE * scale + ridge.widths[nearest] / 2 + 0.15 * distances[nearest]:
                strength = np.square(ridge.strengths[max(0, nearest - 50) : nearest + 50]).sum()
                seeds.append((strength / (1 + distances[nearest] / (20 * scale)), ridge, nearest))
    seeds.sort(key=lambda seed: -seed[0])
    best_score, best = 0.0, None
    for _, ridge, nearest in seeds[:4]:
        observation = grow_ridge(scan, frame_maps, ridge, nearest, claims)
        if observation is None or not is_plausible_wire(observation):
            continue
        arc, offsets = observation.line.project_points(point[None])
        distance = np.hypot(offsets[0], max(0, -arc[0], arc[0] - observation.line.length))
        error = max(0, distance - 0.3 * observation.width) / (CLICK_TOLERANCE * scale)
        score = np.sqrt(observation.visible_length) * observation.visible_fraction / (1 + error**2) * (error <= 2)
        score *= (1 - 0.7 * observation.claimed_fraction) * _compare_widths(observation.measured_width, width_hint)
        if score > best_score:
            best_score, best = score, observation
    return best


def snap_line(
    scan: Scan,
    frame_maps: FrameMaps | None,
    clicks: Values,
    *,
    width_hint: float | None,
    extra_tolerance: float = 0,
    claims: Sequence[Band] = (),
) -> Observation | None:
    """Return the wire near `clicks` [n, 2], between the outer ones. `extra_tolerance` is in pixels."""
    bounds = scan.bounds
    tolerance = CLICK_TOLERANCE * bounds.scale + extra_tolerance
    initial = _fit_points(clicks, CLICK_TOLERANCE * bounds.scale)
    width = width_hint or 6.0 * (frame_maps.pitch if frame_maps else 1)
    if (extension := extend_line(initial, 48 * bounds.scale, bounds, width)) is None:
        return None
    line, extent = extension
    # With fewer clicks, the wire may sag farther between them.
    radius = 3 * tolerance + 0.12 * initial.length / (len(clicks) - 1) ** 2 + max(width, MAX_WIDTH_IN_COLUMNS)
    corridor = sample_corridor(scan, line, radius, width, frame_maps)
    costs = _compute_click_costs(corridor, clicks, tolerance + 0.2 * width)
    expected = Expectation(
        extent, width, slope_tolerance=0.3, shape_weight=0.1, width_tolerance=0.9 if width_hint else 3.0
    )

    def search_line(expected: Expectation) -> Observation | None:
        # The second search has the width and the colour that the first one measured.
        for _ in range(2):
            if (candidate := LineSearch(bounds, corridor, expected, claims).find_line(costs)) is None:
                return None
            observation = candidate.observation
            expected = expected._replace(
                width=observation.width, appearance=observation.appearance, width_tolerance=0.6
            )
        arc, offsets = observation.curve.project_points(clicks)
        first, last = (float(np.clip(end, 0, observation.curve.length)) for end in (arc[0], arc[-1]))
        if last - first < 4 or np.median(np.abs(offsets)) > 2 * tolerance + observation.width / 2:
            return None
        observation = replace(observation, extent=(first, last))
        return observation if is_plausible_wire(observation) else None

    observation = search_line(expected)
    is_rejected = observation is None or _compare_widths(observation.measured_width, width_hint) < 0.5
    if observation and not is_rejected and observation.visible_fraction > _MIN_RECOGNISED_FRACTION:
        return observation
    # The artist has pointed along the whole line, so plain contrast is enough.
    fallback = search_line(expected._replace(width=width + 1.5 * bool(width_hint), is_unrecognised=True))
    if observation and fallback and not is_rejected:
        return fallback if fallback.visible_fraction > observation.visible_fraction + 0.1 else observation
    return fallback or observation


def extend_observation(
    scan: Scan, frame_maps: FrameMaps, observation: Observation, claims: Sequence[Band]
) -> Observation:
    """Return `observation` extended to the wire's ends. It is never shortened."""
    expected = Expectation(
        (0, 0), observation.width, observation.appearance, is_unrecognised=observation.is_unrecognised
    )
    grown = _grow_line(scan, frame_maps, observation.line, expected, claims, may_shrink=False)
    return grown or observation


def is_plausible_wire(observation: Observation) -> bool:
    """Return whether the segmenter supports enough of `observation`."""
    support = observation.support[observation.rows]
    is_long = np.square(support).sum() * observation.row_step >= 10
    return bool(
        is_long
        and support.mean() > (0.55 if observation.is_unrecognised else 0.2)
        and observation.visible_fraction > MIN_VISIBLE_FRACTION
    )


def _grow_line(
    scan: Scan,
    frame_maps: FrameMaps,
    line: Centreline,
    expected: Expectation,
    claims: Sequence[Band],
    may_shrink: bool = True,
) -> Observation | None:
    bounds, observation, bend_length = scan.bounds, None, 0.0
    original_ends = line.points[[0, -1]]
    for step in range(_MAX_GROWTH_STEPS):
        distance = float(np.clip(0.6 * line.length, 160 * bounds.scale, 400 * bounds.scale))
        # A seed's colour is measured before it grows, or it could grow along a line of another colour.
        distance = distance if expected.appearance else 16 * bounds.scale
        if (extension := extend_line(line, distance, bounds, expected.width)) is None:
            break
        extended, extent = extension
        corridor = sample_corridor(
            scan, extended, 12 + 1.3 * expected.width + 0.1 * distance, expected.width, frame_maps
        )
        search = LineSearch(bounds, corridor, expected._replace(extent=extent, end_sigma=40.0), claims)
        # Only the extensions may move far.
        tolerance = 2 * corridor.pitch + 0.15 * search.overshoot[:, None]
        if (candidate := search.find_line(np.minimum(0.2 * (corridor.offsets / tolerance) ** 2, 0.6))) is None:
            break
        observation = candidate.observation
        if not may_shrink:
            first, last = observation.curve.project_points(original_ends)[0].clip(0, observation.curve.length).tolist()
            observation = replace(
                observation, extent=(min(first, observation.extent[0]), max(last, observation.extent[1]))
            )
        growth, line = observation.line.length - line.length, observation.line
        expected = expected._replace(width=observation.width, appearance=observation.appearance)
        if step and growth < 3 * corridor.row_step:
            # A bend that an earlier step rejected is not tried again.
            if (
                observation.visible_length < bend_length + 10
                or (bent := _follow_bends(frame_maps, observation)) is None
            ):
                break
            line, bend_length = bent, observation.visible_length
    return observation


def _follow_bends(frame_maps: FrameMaps, observation: Observation) -> Centreline | None:
    """Return the line extended along ridges that turn too sharply for a corridor, or None if neither end has one."""
    support = observation.support * observation.rows
    level = float(np.quantile(observation.support[observation.rows], 0.6))
    rows = np.flatnonzero(smooth_values(support, 2) > 0.75 * level)
    if len(rows) < 16:
        return None
    window, pitch, scale = observation.bounds.window, frame_maps.pitch, observation.bounds.scale
    corner, arc = np.array([window.x, window.y]), observation.arc[rows[4] : rows[-4]]
    points, angles = observation.curve.sample_at(arc), observation.curve.get_angles(arc[[0, -1]])
    tails = []
    for start, angle in ((points[0], angles[0] + np.pi), (points[-1], angles[1])):
        floor = 0.6 * level * FULL_SUPPORT_PROBABILITY
        ridge = continue_ridge(frame_maps.maps, (start - corner) / pitch, float(angle), floor, 150 * scale)
        is_wire = ridge.length * pitch > 32 * scale and float(ridge.strengths.mean()) > 1.3 * floor
        is_wire = is_wire and abs(math.log(np.median(ridge.widths) * pitch / observation.width)) < 0.3
        tails.append(ridge.points[1 : None if is_wire else 1] * pitch + corner)
    if not len(tails[0]) + len(tails[1]):
        return None
    return _fit_points(np.vstack([tails[0][::-1], points, tails[1]]), 1.5 * pitch)


def _fit_points(points: Values, tolerance: float) -> Centreline:
    arc_lengths = compute_arc_lengths(points)
    fractions = np.linspace(0, 1, VERTEX_COUNT)
    return Centreline(fit_smooth_curve(arc_lengths / arc_lengths[-1], points, tolerance, fractions))


def _compare_widths(width: float, hint: float | None) -> float:
    """Return a similarity from 0 to 1. `width` includes about 2 pixels of blur, and `hint` does not."""
    return 1.0 if hint is None else 1 / (1 + (math.log((width + 1) / (hint + 3)) / 0.6) ** 4)


def _compute_click_costs(corridor: Corridor, clicks: Values, tolerance: float) -> Floats:
    arc, offsets = corridor.arc, corridor.offsets
    costs = np.zeros(corridor.support.shape) + 0.02 * np.abs(offsets) / offsets[-1]
    for click_arc, click_offset in zip(*corridor.line.project_points(clicks), strict=True):
        excess = np.maximum(np.abs(offsets - click_offset) / tolerance - 1, 0)
        costs[np.abs(arc - click_arc).argmin()] += 0.3 * len(arc) / len(clicks) * np.log1p(excess**2)
    return costs
