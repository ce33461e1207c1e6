"""Interpolation of marks between keys, and their motion during the shutter interval.

A frame depends only on its two adjacent keys, so an edit changes no frame beyond them.
"""

from __future__ import annotations

from operator import attrgetter
from typing import NamedTuple, Sequence

from unwire.shot import bezier
from unwire.shot.bezier import Vertex
from unwire.shot.marks import Key, Mark, Point, Shape, Spline, Stroke, TrackedKey


class Pose(NamedTuple):
    """The geometry and opacity of a mark at one instant."""

    outline: tuple[Vertex, ...]
    edge: tuple[Vertex, ...] = ()
    opacity: float = 1.0


def is_lost(mark: Mark, frame: int) -> bool:
    """Return whether a tracked curve has no known position on `frame`, and so must not be drawn.

    A keyed frame is never lost. Any other is lost if it is in `mark.lost`, or if the curve has tracked keys and the
    frame's two adjacent keys are not both artist keys.
    """
    if isinstance(mark, Stroke):
        return False
    before, after = _find_adjacent_keys(mark, frame)
    if before is not None and before.frame == frame:
        return False
    if any(frame in lost_range for lost_range in mark.lost):
        return True
    return bool(mark.tracked) and not (isinstance(before, Key) and isinstance(after, Key))


def is_held(mark: Mark, frame: int) -> bool:
    """Return whether `mark` is constant from `frame` until the next frame, where it may change discontinuously."""
    return isinstance(mark, Stroke) or _is_hold_key(_find_adjacent_keys(mark, frame)[0])


def pose(mark: Mark, frame: int) -> Pose:
    """Return `mark` on `frame`. Outside the keyed range, return the nearest key; check `is_lost` before using it."""
    if isinstance(mark, Stroke):
        return Pose(bezier.resolve_vertices(get_brush_points(mark)), opacity=mark.opacity)
    closed = isinstance(mark, Shape)
    before, after = _find_adjacent_keys(mark, frame)
    if before is None or after is None or before.frame == frame or _is_hold_key(before):
        nearest = before or after
        assert nearest is not None
        return get_key_pose(nearest, closed)
    start, end = get_key_pose(before, closed), get_key_pose(after, closed)
    if start == end:
        return start
    start, end = pair_poses([start, end], closed)
    return interpolate_poses(start, end, (frame - before.frame) / (after.frame - before.frame))


def get_shutter_sweep(mark: Mark, frame: int, shutter: float) -> list[tuple[Pose, Pose]]:
    """Return the linear motions from the pose on `frame` to the poses at shutter open and shutter close.

    The two poses of a motion have equal vertex counts. A static mark gives one motion of zero length.
    """
    current = pose(mark, frame)
    motions = []
    if shutter:
        neighbours = [n for n in (frame - 1, frame + 1) if not (is_lost(mark, n) or is_held(mark, min(frame, n)))]
        fractions = [shutter / 2]
        if len(neighbours) == 1 and is_lost(mark, 2 * frame - neighbours[0]):
            # Extrapolate at the end of a track, because the wire keeps moving there.
            fractions.append(-shutter / 2)
        for neighbour in neighbours:
            adjacent = pose(mark, neighbour)._replace(opacity=current.opacity)
            if adjacent != current:
                start, end = pair_poses([current, adjacent], isinstance(mark, Shape))
                motions += [(start, interpolate_poses(start, end, fraction)) for fraction in fractions]
    return motions or [(current, current)]


def pair_poses(poses: Sequence[Pose], closed: bool) -> list[Pose]:
    """Return `poses` with their vertices in one-to-one correspondence."""
    outlines = [original.outline for original in poses]
    if not closed:
        # A key may be drawn from the opposite end. Interpolating it unreversed would fold the wire.
        for i in range(1, len(outlines)):
            if bezier.is_opposite_direction(outlines[i - 1], outlines[i]):
                outlines[i] = bezier.reverse_curve(outlines[i])
    edges = [original.edge for original in poses]
    if any(edges):
        edges = bezier.match_vertices([original.edge or original.outline for original in poses], closed)
    outlines = bezier.match_vertices(outlines, closed)
    return [Pose(outline, edge, original.opacity) for outline, edge, original in zip(outlines, edges, poses)]


def get_brush_points(stroke: Stroke) -> list[Point]:
    """Return the points of a spline with the same coverage as `stroke`."""
    width = stroke.size * stroke.hardness
    feather = stroke.size * (1 - stroke.hardness) / 2
    points = [Point(dab.x, dab.y, width * dab.pressure, feather * dab.pressure) for dab in stroke.dabs]
    return points * 2 if len(points) == 1 else points


def interpolate_poses(start: Pose, end: Pose, fraction: float) -> Pose:
    """Interpolate linearly between two paired poses. `fraction` is 0 at `start` and 1 at `end`."""
    return Pose(
        bezier.interpolate_curves(start.outline, end.outline, fraction),
        bezier.interpolate_curves(start.edge, end.edge, fraction),
        start.opacity + (end.opacity - start.opacity) * fraction,
    )


def get_key_pose(key: Key | TrackedKey, closed: bool) -> Pose:
    return Pose(
        bezier.resolve_vertices(key.points, closed),
        bezier.resolve_vertices(key.edge, closed) if key.edge else (),
        key.opacity,
    )


def _is_hold_key(key: Key | TrackedKey | None) -> bool:
    return isinstance(key, Key) and key.interpolation == "hold"


def _find_adjacent_keys(mark: Spline | Shape, frame: int) -> tuple[Key | TrackedKey | None, Key | TrackedKey | None]:
    """Return the last key at or before `frame` and the first key after it. Artist keys override tracked keys."""
    before: list[Key | TrackedKey] = []
    after: list[Key | TrackedKey] = []
    key_lists: list[Sequence[Key | TrackedKey]] = [mark.keys, mark.tracked]
    for keys in key_lists:
        # `bisect` takes a key function only from Python 3.10.
        low, high = 0, len(keys)
        while low < high:
            middle = (low + high) // 2
            low, high = (middle + 1, high) if keys[middle].frame <= frame else (low, middle)
        before += keys[max(low - 1, 0) : low]
        after += keys[low : low + 1]
    return max(before, key=attrgetter("frame"), default=None), min(after, key=attrgetter("frame"), default=None)
