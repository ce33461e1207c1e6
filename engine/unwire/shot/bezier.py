"""Cubic Bezier curves: automatic tangents, interpolation, and vertex matching between curves."""

from __future__ import annotations

import bisect
import itertools
import math
from typing import NamedTuple, Sequence

from unwire.shot.marks import Point

_CHORDS = 8
"""Chords for each segment when measuring arc length. The error only affects which positions are paired."""


class Vertex(NamedTuple):
    """A point with both tangents resolved, flattened to floats for interpolation."""

    x: float
    y: float
    width: float
    feather: float
    in_x: float
    in_y: float
    out_x: float
    out_y: float

    def to_point(self) -> Point:
        return Point(self.x, self.y, self.width, self.feather, (self.in_x, self.in_y), (self.out_x, self.out_y))


def resolve_vertices(points: Sequence[Point], closed: bool = False) -> tuple[Vertex, ...]:
    """Return `points` as vertices, computing any missing tangents.

    A tangent follows the parabola through its point and two neighbours, parameterised by chord length. A few unevenly
    spaced points on a sagging wire therefore give its whole arc, without loops.
    """
    positions = [complex(point.x, point.y) for point in points]
    chords = [end - start for start, end in zip(positions, positions[1:] + positions[:closed])]
    lengths = [abs(chord) for chord in chords]
    directions = [chord / length if length else 0j for chord, length in zip(chords, lengths)]
    if not closed:
        lengths.append(0.0)
        directions.append(directions[-1])
    slopes = [
        (directions[i - 1] * lengths[i] + directions[i] * lengths[i - 1]) / (lengths[i - 1] + lengths[i] or 1.0)
        for i in range(len(positions))
    ]
    if not closed:
        second, penultimate = (slopes[1], slopes[-2]) if len(positions) > 2 else (directions[0], directions[0])
        slopes[0], slopes[-1] = 2 * directions[0] - second, 2 * directions[-1] - penultimate
    vertices = []
    for i, (point, slope) in enumerate(zip(points, slopes)):
        incoming, outgoing = -slope * lengths[i - 1] / 3, slope * lengths[i] / 3
        tangents = (
            *(point.incoming or (incoming.real, incoming.imag)),
            *(point.outgoing or (outgoing.real, outgoing.imag)),
        )
        vertices.append(Vertex(point.x, point.y, point.width, point.feather, *tangents))
    return tuple(vertices)


def interpolate_curves(start: Sequence[Vertex], end: Sequence[Vertex], fraction: float) -> tuple[Vertex, ...]:
    """Interpolate linearly by `fraction` from `start` to `end`, which must have equal vertex counts."""
    return tuple(Vertex(*[a + (b - a) * fraction for a, b in zip(v0, v1)]) for v0, v1 in zip(start, end))


def reverse_curve(curve: Sequence[Vertex]) -> tuple[Vertex, ...]:
    return tuple(Vertex(*vertex[:4], *vertex[6:], *vertex[4:6]) for vertex in reversed(curve))


def is_opposite_direction(curve: Sequence[Vertex], other: Sequence[Vertex]) -> bool:
    """Return whether two open curves were drawn from opposite ends."""
    span, other_span = ((path[-1].x - path[0].x, path[-1].y - path[0].y) for path in (curve, other))
    if span[0] * other_span[0] + span[1] * other_span[1] >= 0:
        return False
    # The endpoints of a slack loop can cross, so compare the complete curves.
    return _compute_distance(curve, reverse_curve(other)) < _compute_distance(curve, other)


def _compute_distance(curve: Sequence[Vertex], other: Sequence[Vertex]) -> float:
    squared_distances = [(a.x - b.x) ** 2 + (a.y - b.y) ** 2 for a, b in zip(*match_vertices([curve, other]))]
    return sum(squared_distances) / len(squared_distances)


def match_vertices(curves: Sequence[Sequence[Vertex]], closed: bool = False) -> list[tuple[Vertex, ...]]:
    """Subdivide `curves` to equal vertex counts, with corresponding vertices at equal fractions of arc length."""
    if len({len(curve) for curve in curves}) == 1:
        return [tuple(curve) for curve in curves]
    paths = [[*curve, *curve[:closed]] for curve in curves]
    arcs = [_measure_arc(path) for path in paths]
    fractions = sorted({fraction for arc in arcs for fraction in arc[::_CHORDS]})
    parameter_lists = [[_find_parameter(arc, fraction) for fraction in fractions] for arc in arcs]
    return [_subdivide_path(path, parameters, closed) for path, parameters in zip(paths, parameter_lists)]


def resample_curve(curve: Sequence[Vertex], count: int, closed: bool = False) -> tuple[Vertex, ...]:
    """Subdivide `curve`, which has at most `count` segments, into `count` segments of similar length."""
    path = [*curve, *curve[:closed]]
    arc = _measure_arc(path)
    segment_count = len(path) - 1
    parameters = [0.0]
    for segment in range(segment_count):
        start, end = arc[segment * _CHORDS], arc[(segment + 1) * _CHORDS]
        emitted = len(parameters) - 1
        part_count = min(max(round(end * count), emitted + 1), count - (segment_count - 1 - segment)) - emitted
        parameters += [_find_parameter(arc, start + (end - start) * i / part_count) for i in range(1, part_count)]
        parameters.append(segment + 1)
    return _subdivide_path(path, parameters, closed)


def _evaluate_segment(path: Sequence[Vertex], segment: int, u: float) -> tuple[complex, complex]:
    """Return the position and derivative of `segment` at parameter `u`, from 0 to 1."""
    start, end = path[segment], path[segment + 1]
    a, d = complex(start.x, start.y), complex(end.x, end.y)
    b, c = a + complex(start.out_x, start.out_y), d + complex(end.in_x, end.in_y)
    v = 1 - u
    position = v**3 * a + 3 * v * u * (v * b + u * c) + u**3 * d
    return position, 3 * (v * v * (b - a) + 2 * v * u * (c - b) + u * u * (d - c))


def _measure_arc(path: Sequence[Vertex]) -> list[float]:
    """Return the fraction of arc length at each chord. It increases strictly, even where points coincide."""
    positions = [_evaluate_segment(path, 0, 0)[0]]
    positions += [
        _evaluate_segment(path, i, (step + 1) / _CHORDS)[0] for i in range(len(path) - 1) for step in range(_CHORDS)
    ]
    cumulative = [0.0, *itertools.accumulate(abs(end - start) + 1e-3 for start, end in zip(positions, positions[1:]))]
    return [length / cumulative[-1] for length in cumulative]


def _find_parameter(arc: Sequence[float], fraction: float) -> float:
    step = min(bisect.bisect_right(arc, fraction), len(arc) - 1) - 1
    return (step + (fraction - arc[step]) / (arc[step + 1] - arc[step] or 1.0)) / _CHORDS


def _subdivide_path(path: Sequence[Vertex], parameters: Sequence[float], closed: bool) -> tuple[Vertex, ...]:
    """Return `path` with a vertex at each of `parameters`, which must include those of its existing vertices."""
    vertices = []
    last = len(path) - 2
    for i, t in enumerate(parameters):
        before, after = max(math.ceil(t) - 1, 0), min(math.floor(t), last)
        position, velocity = _evaluate_segment(path, after, t - after)
        incoming = _evaluate_segment(path, before, t - before)[1] * (parameters[max(i - 1, 0)] - t) / 3
        outgoing = velocity * (parameters[min(i + 1, len(parameters) - 1)] - t) / 3
        sizes = interpolate_curves([path[after]], [path[after + 1]], t - after)[0][2:4]
        vertices.append(
            Vertex(position.real, position.imag, *sizes, incoming.real, incoming.imag, outgoing.real, outgoing.imag)
        )
    if closed:
        end = vertices.pop()
        vertices[0] = vertices[0]._replace(in_x=end.in_x, in_y=end.in_y)
    return tuple(vertices)
