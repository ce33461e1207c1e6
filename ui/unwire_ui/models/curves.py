"""Edit the points of a spline or shape on one frame. Each function returns a copy."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from unwire.errors import InputError
from unwire.shot import Key, Point, Shape, Spline, pose
from unwire.shot.bezier import Vertex, resolve_vertices

Curve = Spline | Shape
_SAMPLES_PER_SEGMENT = 16
_DECIMALS = 3


def get_key_at(curve: Curve, frame: int, displayed: Curve | None = None) -> Key:
    """Return the user's key on `frame`, or a new key that preserves the curve's pose there.

    `displayed` gives the pose of an attached shape, whose own keys do not include its wire's motion.
    """
    if key := next((key for key in curve.keys if key.frame == frame), None):
        return key
    if tracked_key := next((key for key in curve.tracked if key.frame == frame), None):
        return Key(frame, tracked_key.points, tracked_key.opacity, edge=tracked_key.edge)
    current_pose = pose(displayed or curve, frame)
    points = tuple(vertex.to_point() for vertex in current_pose.outline)
    # A curve without explicit tangents keeps automatic ones, so that it stays smooth when points move.
    if not any(point.incoming or point.outgoing for key in curve.keys for point in key.points):
        points = tuple(map(smooth_point, points))
    return Key(frame, points, current_pose.opacity, edge=tuple(vertex.to_point() for vertex in current_pose.edge))


def without_key(curve: Curve, frame: int) -> Curve:
    keys = tuple(key for key in curve.keys if key.frame != frame)
    if not keys:
        raise InputError("the only key cannot be removed; delete the wire instead", frame=frame)
    return replace(curve, keys=keys)


def transform_points(key: Key, indices: Collection[int], transform: Callable[[Point], Point]) -> Key:
    """Apply `transform` to the points at `indices`, in both the outline and a shape's feather curve."""

    def transform_selected(points: Sequence[Point]) -> tuple[Point, ...]:
        return tuple(transform(point) if index in indices else point for index, point in enumerate(points))

    return replace(key, points=transform_selected(key.points), edge=transform_selected(key.edge))


def translate_point(point: Point, delta: complex) -> Point:
    return replace(point, x=round_pixels(point.x + delta.real), y=round_pixels(point.y + delta.imag))


def smooth_point(point: Point) -> Point:
    return replace(point, incoming=None, outgoing=None)


def cusp_point(point: Point) -> Point:
    return replace(point, incoming=(0, 0), outgoing=(0, 0))


def round_pixels(pixels: float) -> float:
    """Limit mouse coordinates to _DECIMALS digits, because shot files store numbers exactly."""
    return round(pixels, _DECIMALS)


def without_points(key: Key, indices: Collection[int]) -> Key:
    points, edge = (
        tuple(point for index, point in enumerate(point_list) if index not in indices)
        for point_list in (key.points, key.edge)
    )
    return replace(key, points=points, edge=edge)


def with_point(key: Key, closed: bool, position: complex) -> tuple[Key, int]:
    """Insert a point on the curve nearest to `position`. Return the new key and the point's index."""
    samples = list(sample_curve(resolve_vertices(key.points, closed), closed))
    nearest = min(range(1, len(samples) - 1), key=lambda index: abs(samples[index][0] - position))
    segment = nearest // _SAMPLES_PER_SEGMENT
    fraction = (nearest % _SAMPLES_PER_SEGMENT or 0.5) / _SAMPLES_PER_SEGMENT
    points, edge = (
        _subdivide_segment(point_list, closed, segment, fraction) if point_list else ()
        for point_list in (key.points, key.edge)
    )
    return replace(key, points=points, edge=edge), segment + 1


def sample_curve(outline: Sequence[Vertex], closed: bool) -> Iterator[tuple[complex, float, float]]:
    """Yield (position, width, feather) at regular parameter steps along the curve."""
    path_vertices = [*outline, *outline[:closed]]
    for start, end in pairwise(path_vertices):
        for step in range(_SAMPLES_PER_SEGMENT):
            fraction = step / _SAMPLES_PER_SEGMENT
            yield (
                _split_segment(start, end, fraction)[2],
                _interpolate_linear(start.width, end.width, fraction),
                _interpolate_linear(start.feather, end.feather, fraction),
            )
    yield complex(path_vertices[-1].x, path_vertices[-1].y), path_vertices[-1].width, path_vertices[-1].feather


def _interpolate_linear(start: float, end: float, fraction: float) -> float:
    return start + (end - start) * fraction


def _split_segment(start: Vertex, end: Vertex, fraction: float) -> tuple[complex, complex, complex]:
    """Split a segment at `fraction` by de Casteljau's algorithm.

    Return both adjacent control points and the split point.
    """
    a, d = complex(start.x, start.y), complex(end.x, end.y)
    b, c = a + complex(start.out_x, start.out_y), d + complex(end.in_x, end.in_y)
    a, b, c = a + (b - a) * fraction, b + (c - b) * fraction, c + (d - c) * fraction
    a, b = a + (b - a) * fraction, b + (c - b) * fraction
    return a, b, a + (b - a) * fraction


def _subdivide_segment(points: Sequence[Point], closed: bool, segment: int, fraction: float) -> tuple[Point, ...]:
    next_index = (segment + 1) % len(points)
    outline = resolve_vertices(points, closed)
    subdivided = list(points)
    start, end = outline[segment], outline[next_index]
    control_before, control_after, position = _split_segment(start, end, fraction)
    width, feather = (
        _interpolate_linear(start.width, end.width, fraction),
        _interpolate_linear(start.feather, end.feather, fraction),
    )
    point = translate_point(Point(0, 0, round_pixels(width), round_pixels(feather)), position)
    if points[segment].outgoing or points[next_index].incoming:
        point = replace(
            point, incoming=round_tangent(control_before - position), outgoing=round_tangent(control_after - position)
        )
        subdivided[segment] = replace(
            points[segment], outgoing=round_tangent(complex(start.out_x, start.out_y) * fraction)
        )
        subdivided[next_index] = replace(
            points[next_index], incoming=round_tangent(complex(end.in_x, end.in_y) * (1 - fraction))
        )
    subdivided.insert(segment + 1, point)
    return tuple(subdivided)


def round_tangent(tangent: complex) -> tuple[float, float]:
    return round_pixels(tangent.real), round_pixels(tangent.imag)
