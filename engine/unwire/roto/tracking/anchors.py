"""The start of a run: an artist's key and the wire observed under it."""

import math
from collections.abc import Sequence

import numpy as np

from unwire.errors import InputError
from unwire.roto.tracking.centreline import Values, compute_arc_lengths
from unwire.roto.tracking.corridor import Band, FrameMaps, get_pitch, segment_frame
from unwire.roto.tracking.observation import Observation
from unwire.roto.tracking.outline import EDGE_MARGIN, NO_MARGINS, WIDTH_FACTOR, Outline
from unwire.roto.tracking.request import Request
from unwire.roto.tracking.run import Anchor
from unwire.roto.tracking.scan import Bounds, Scan
from unwire.roto.tracking.snap import extend_observation, snap_line, snap_point
from unwire.shot import Point

MIN_LENGTH = 16
# The downsampling factor of the second attempt to snap, for a wire that is too wide or too soft at full resolution.
_COARSE_PITCH = 4


def create_key(
    scan: Scan, points: Sequence[tuple[float, float]], request: Request, pixel_aspect: float, claims: Sequence[Band]
) -> tuple[tuple[Point, ...], Anchor | None, FrameMaps]:
    """Return a key's points, its anchor and the frame's maps. Raises InputError if a wire is needed and not found."""
    clicks = _validate_points(points, scan.bounds)
    is_extended = request.extend and request.snap
    if len(clicks) == 1 and not is_extended:
        raise InputError(f"{'--no-extend' if request.snap else '--no-snap'} needs at least 2 points, not 1")
    hint = request.width_hint
    for pitch in [math.ceil(get_pitch(hint))] if hint else [1, _COARSE_PITCH]:
        frame_maps = segment_frame(scan, pitch)
        if len(clicks) == 1:
            observation = snap_point(scan, frame_maps, clicks[0], hint, claims)
        elif (observation := snap_line(scan, frame_maps, clicks, width_hint=hint, claims=claims)) and is_extended:
            observation = extend_observation(scan, frame_maps, observation, claims)
        if observation:
            break
    anchor = None
    if observation:
        anchor = Anchor(observation, NO_MARGINS, (False, False) if is_extended else _find_pinned_ends(observation))
    if request.width and not request.snap:
        return tuple(Point(x, y, request.width) for x, y in clicks.tolist()), anchor, frame_maps
    if anchor is None:
        raise InputError(
            "no wire found near the points",
            hint=" (y counts down from the top). Click closer or on a clearer frame, give more points or "
            "a --width-hint, or keep the points unchanged with --no-snap --width PX",
        )
    snapped = anchor.outline.to_key_points(pixel_aspect, request.width)
    if request.snap:
        return snapped, anchor, frame_maps
    max_width = max(point.width for point in snapped)
    return tuple(Point(x, y, max_width) for x, y in clicks.tolist()), anchor, frame_maps


def find_anchor(scan: Scan, points: Sequence[Point], pixel_aspect: float, width: float | None) -> Anchor | None:
    """Return the anchor under a key, or None if no wire is found. The key's excess width becomes the margins."""
    if np.hypot(*np.ptp([(point.x, point.y) for point in points], axis=0)) < MIN_LENGTH:
        return None
    key = Outline.from_key(points, pixel_aspect)
    # Ignore the part of the key that is far outside the frame.
    line = key.line
    inside = line.arc[scan.bounds.contains_points(line.points, 20 * scan.bounds.scale)]
    if not inside.size or inside[-1] - inside[0] < MIN_LENGTH:
        return None
    clicks = line.sample_at(np.linspace(inside[0], inside[-1], 13))
    key_width = float(key.widths.mean())
    # The wire may be much thinner than its key, or as wide.
    filled_width = (key_width - 2 * EDGE_MARGIN) / WIDTH_FACTOR
    hints = [width] if width or get_pitch(filled_width) < 1.5 else [filled_width, None]
    matches = (snap_line(scan, None, clicks, width_hint=hint, extra_tolerance=key_width / 4) for hint in hints)
    observation = max(filter(None, matches), key=_score_match, default=None)
    if observation is None:
        return None
    margins = Outline.from_observation(observation).measure_margins(key)
    return Anchor(observation, margins, _find_pinned_ends(observation))


def _score_match(match: Observation) -> float:
    """Plain contrast counts for less than the segmenter's evidence: under a wide key, it also finds soft shading."""
    return float(match.visible_length * match.measured_width**0.25 * (0.5 if match.is_unrecognised else 1))


def _find_pinned_ends(observation: Observation) -> tuple[bool, bool]:
    """Return for each end whether the wire clearly continues past it."""
    first, last = (
        observation.inside & (overshoot > 0) & (overshoot < 40 * observation.bounds.scale)
        for overshoot in (observation.extent[0] - observation.arc, observation.arc - observation.extent[1])
    )
    min_count = 26 * observation.bounds.scale / observation.row_step
    return bool(observation.visibility[first].sum() > min_count), bool(observation.visibility[last].sum() > min_count)


def _validate_points(points: Sequence[tuple[float, float]], bounds: Bounds) -> Values:
    """Return `points` without duplicates. Raises InputError unless they are one point or cross the frame."""
    if not points:
        raise InputError("--points is empty; give at least one point on the wire")
    clicks = np.array(points, np.float64)
    hint = f"the frame is {bounds.window}, in pixels from the top left"
    for (x, y), is_near in zip(clicks, bounds.contains_points(clicks, bounds.size), strict=True):
        if not is_near:
            raise InputError(f"the point {x:g},{y:g} is far outside the frame; {hint}")
    if len(clicks) == 1:
        return clicks
    arc_lengths = compute_arc_lengths(clicks)
    if np.hypot(*np.ptp(clicks, axis=0)) < MIN_LENGTH:
        raise InputError(
            f"the points span less than {MIN_LENGTH} pixels; give one, or spread them along the wire", hint=f" ({hint})"
        )
    sample_arc = np.linspace(0, arc_lengths[-1], 200)
    polyline = np.column_stack([np.interp(sample_arc, arc_lengths, axis) for axis in clicks.T])
    if not bounds.contains_points(polyline).any():
        raise InputError(f"the points do not cross the frame; {hint}")
    clicks = clicks[np.append(True, np.diff(arc_lengths) > 0.5)]
    steps = np.diff(clicks, axis=0)
    lengths = np.hypot(*steps.T)
    cosines = (steps[1:] * steps[:-1]).sum(1) / (lengths[1:] * lengths[:-1])
    if ((cosines < -0.98) & (np.minimum(lengths[1:], lengths[:-1]) > MIN_LENGTH)).any():
        # A reversal means that both ends were clicked before the middle, so sort along the principal axis.
        direction = np.linalg.svd(clicks - clicks.mean(0))[2][0]
        clicks = clicks[np.argsort(clicks @ direction * np.sign(steps[0] @ direction))]
    return clicks
