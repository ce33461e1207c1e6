"""The motion of a shape that is attached to the end of a spline."""

from __future__ import annotations

import bisect
from dataclasses import replace
from typing import Iterable, NamedTuple, Sequence

from unwire.shot import bezier
from unwire.shot.animation import Pose, get_key_pose, interpolate_poses, is_lost, pair_poses, pose
from unwire.shot.bezier import Vertex
from unwire.shot.frames import runs
from unwire.shot.marks import Attachment, Element, Key, Shape, Spline, TrackedKey
from unwire.shot.model import Wire

_DIRECTION_LENGTH = 64.0
"""The length in pixels of the chord that gives an end's direction. The tangent of a tracked spline is too noisy."""
_DIRECTION_SEGMENT_COUNT = 16


class _Anchor(NamedTuple):
    """The position and unit direction of a spline's end, as x + yj."""

    position: complex
    direction: complex


def create_attachment(shape: Shape, frame: int, rotate: bool = True) -> Attachment:
    """Return an attachment whose only key is `shape` as it is on `frame`."""
    return Attachment(Shape((_create_key(pose(shape, frame), frame),), shape.inverted), rotate)


def list_attached_elements(wire: Wire, frames: Sequence[int]) -> list[Element]:
    """Return `resolve_attachment` of each attachment of `wire` that is within its own lifetime on any of `frames`."""
    return [
        Element(resolve_attachment(wire.source, attachment, frames), lifetime=attachment.lifetime)
        for attachment in wire.attachments
        if isinstance(wire.source, Spline) and any(frame in attachment.lifetime for frame in frames)
    ]


def resolve_attachment(spline: Spline, attachment: Attachment, frames: Iterable[int]) -> Shape:
    """Return the attached shape in image coordinates. It is valid on `frames`, including their shutter intervals.

    It is lost where `spline` is.
    """
    required = sorted({frame + offset for frame in frames for offset in (-1, 0, 1)})
    keys = tuple(_compute_key(spline, attachment, frame) for frame in required)
    lost = {frame for frame in required if is_lost(spline, frame)}
    # A shape needs one key, so an entirely lost one is keyed just outside `required`.
    kept = tuple(key for key in keys if key.frame not in lost) or (replace(keys[0], frame=required[0] - 1),)
    return Shape(kept, attachment.shape.inverted, lost=runs(lost))


def _compute_key(spline: Spline, attachment: Attachment, frame: int) -> Key:
    keys = attachment.shape.keys
    index = bisect.bisect_right([key.frame for key in keys], frame)
    before, after = keys[max(index - 1, 0)], keys[min(index, len(keys) - 1)]
    result = _move_key(spline, before, frame, attachment.rotate)
    if before.frame < frame < after.frame and before.interpolation != "hold":
        start, end = pair_poses([result, _move_key(spline, after, frame, attachment.rotate)], closed=True)
        result = interpolate_poses(start, end, (frame - before.frame) / (after.frame - before.frame))
    return _create_key(result, frame)


def _create_key(source: Pose, frame: int) -> Key:
    outline, edge = (tuple(vertex.to_point() for vertex in curve) for curve in (source.outline, source.edge))
    return Key(frame, outline, source.opacity, edge=edge)


def _move_key(spline: Spline, key: Key, frame: int, rotate: bool) -> Pose:
    """Return `key` on `frame`, moved with the end of `spline` that is nearest to it on its own frame."""
    original = get_key_pose(key, closed=True)
    centre = sum(complex(point.x, point.y) for point in key.points) / len(key.points)
    key_curve, curve = (_get_oriented_curve(spline, number) for number in (key.frame, frame))
    first, last = (abs(complex(vertex.x, vertex.y) - centre) for vertex in (key_curve[0], key_curve[-1]))
    if last < first:
        key_curve, curve = bezier.reverse_curve(key_curve), bezier.reverse_curve(curve)
    source, target = _compute_anchor(key_curve), _compute_anchor(curve)
    if source == target:
        return original
    rotation = target.direction / source.direction if rotate else 1

    def move_vertex(vertex: Vertex) -> Vertex:
        position = target.position + (complex(vertex.x, vertex.y) - source.position) * rotation
        incoming, outgoing = complex(*vertex[4:6]) * rotation, complex(*vertex[6:]) * rotation
        tangents = incoming.real, incoming.imag, outgoing.real, outgoing.imag
        return Vertex(position.real, position.imag, vertex.width, vertex.feather, *tangents)

    return Pose(tuple(map(move_vertex, original.outline)), tuple(map(move_vertex, original.edge)), original.opacity)


def _compute_anchor(curve: Sequence[Vertex]) -> _Anchor:
    """Return the anchor at the start of `curve`."""
    vertices = bezier.resample_curve(curve, max(len(curve) - 1, _DIRECTION_SEGMENT_COUNT))
    start, *points = (complex(vertex.x, vertex.y) for vertex in vertices)
    position, remaining = start, _DIRECTION_LENGTH
    for point in points:
        length = abs(point - position)
        if length >= remaining:
            position += (point - position) * remaining / length
            break
        position, remaining = point, remaining - length
    chord = position - start
    return _Anchor(start, chord / abs(chord) if chord else 1)


def _get_oriented_curve(spline: Spline, frame: int) -> tuple[Vertex, ...]:
    """Return the curve on `frame` in the direction of the first key, whichever end later keys were drawn from."""
    key_frames, reversals = _get_reversals(spline)
    outline = pose(spline, frame).outline
    is_reversed = reversals[max(bisect.bisect_right(key_frames, frame) - 1, 0)]
    return bezier.reverse_curve(outline) if is_reversed else outline


def _get_reversals(spline: Spline) -> tuple[list[int], list[bool]]:
    """Return the frame of each key and whether it is reversed. The result is cached on the immutable `spline`."""
    if "_reversals" not in vars(spline):
        keys: dict[int, Key | TrackedKey] = {key.frame: key for key in spline.tracked}
        keys.update({key.frame: key for key in spline.keys})
        key_frames = sorted(keys)
        curves = [bezier.resolve_vertices(keys[frame].points) for frame in key_frames]
        reversals = [False]
        for previous, curve in zip(curves, curves[1:]):
            reversals.append(reversals[-1] != bezier.is_opposite_direction(previous, curve))
        vars(spline)["_reversals"] = key_frames, reversals
    result: tuple[list[int], list[bool]] = vars(spline)["_reversals"]
    return result
