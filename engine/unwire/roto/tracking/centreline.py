"""The centreline of a wire, parametrised by arc length."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from unwire.kernels import compile_kernel

Values = NDArray[np.floating[Any]]

VERTEX_COUNT = 129


class Centreline:
    """An open curve in display pixels. Arc lengths below 0 or above `length` extrapolate it."""

    def __init__(self, points: Values) -> None:
        """`points` is a polyline [n, 2] of non-zero length."""
        arc_lengths = compute_arc_lengths(points)
        self.length = float(arc_lengths[-1])
        self.arc = np.linspace(0, self.length, VERTEX_COUNT)
        self.points = _interpolate_points(self.arc, arc_lengths, points)

    @cached_property
    def _angles(self) -> Values:
        dx, dy = np.gradient(self.points, axis=0, edge_order=2).T
        return np.unwrap(np.arctan2(dy, dx))

    @cached_property
    def _extended(self) -> tuple[Values, Values, Values]:
        """Arc lengths, points and tangent angles, including an extrapolation past each end."""
        span = VERTEX_COUNT // 8
        overshoots = np.geomspace(1, 20 * self.length + 1000, 96)
        # The end curvature decays exponentially, so that the extrapolation cannot form a circle.
        decay = 0.5 * self.length
        extensions = []
        for end, inner, sign in ((0, span, -1), (-1, -1 - span, 1)):
            curvature = (self._angles[end] - self._angles[inner]) / self.arc[span]
            angles = self._angles[end] + np.clip(curvature * decay, -0.6, 0.6) * (1 - np.exp(-overshoots / decay))
            mid_angles = (angles + np.append(self._angles[end], angles[:-1])) / 2
            steps = sign * np.diff(overshoots, prepend=0)[:, None] * _to_unit_vectors(mid_angles)
            extensions.append((self.arc[end] + sign * overshoots, self.points[end] + steps.cumsum(0), angles))
        parts = zip(extensions[0], (self.arc, self.points, self._angles), extensions[1], strict=True)
        arc, points, angles = (np.concatenate([a[::-1], b, c]) for a, b, c in parts)
        return arc, points, angles

    def sample_at(self, arc: Values, offsets: Values | float | None = None) -> Values:
        """Return the points at arc lengths `arc`, displaced along the normal by `offsets`."""
        known_arc, points, _ = self._extended
        centres = _interpolate_points(arc, known_arc, points)
        return centres if offsets is None else centres + np.reshape(offsets, (-1, 1)) * self.get_normals(arc)

    def get_angles(self, arc: Values) -> Values:
        known_arc, _, angles = self._extended
        return np.interp(arc, known_arc, angles)

    def get_normals(self, arc: Values) -> Values:
        return _to_unit_vectors(self.get_angles(arc) + np.pi / 2)

    @property
    def mean_curvature(self) -> float:
        """In radians per pixel."""
        return float(np.polyfit(self.arc, self._angles, 1)[0])

    def unroll_curvature(self) -> Values:
        """Return the curvature integrated twice, at each vertex. For a shallow curve it is the height above a chord."""
        angles = self._angles - self._angles.mean()
        return np.append(0, ((angles[1:] + angles[:-1]) / 2).cumsum()) * self.arc[1]

    def resample_range(self, start: float, end: float) -> Centreline:
        return Centreline(self.sample_at(np.linspace(start, end, VERTEX_COUNT)))

    def project_points(self, points: Values) -> tuple[Values, Values]:
        """Return the arc length and the normal offset of each of `points`."""
        known_arc, samples, angles = self._extended
        return _project_points(np.ascontiguousarray(points, np.float64), known_arc, samples, angles)


def compute_arc_lengths(points: Values) -> Values:
    """Return the cumulative length of the polyline `points` at each point."""
    return np.append(0, np.hypot(*np.diff(points, axis=0).T).cumsum())


def measure_bend(angles: Values) -> float:
    """Return the range of evenly spaced tangent `angles` around those of an arc, in radians."""
    positions = np.linspace(-1, 1, len(angles))
    return float(np.ptp(angles - positions * (positions @ angles) / (positions @ positions)))


@compile_kernel
def _project_points(points: Values, known_arc: Values, samples: Values, angles: Values) -> tuple[Values, Values]:
    """Start from the nearest of `samples`, and take two steps along the tangent."""
    arc, offsets = np.zeros(len(points)), np.zeros(len(points))
    for index in range(len(points)):
        min_distance = np.inf
        for sample in range(len(samples)):
            distance = (samples[sample, 0] - points[index, 0]) ** 2 + (samples[sample, 1] - points[index, 1]) ** 2
            if distance < min_distance:
                min_distance, arc[index] = distance, known_arc[sample]
    sample_x, sample_y = samples[:, 0].copy(), samples[:, 1].copy()
    for step in range(3):
        dx, dy = points[:, 0] - np.interp(arc, known_arc, sample_x), points[:, 1] - np.interp(arc, known_arc, sample_y)
        angle = np.interp(arc, known_arc, angles)
        offsets = dy * np.cos(angle) - dx * np.sin(angle)
        if step < 2:
            arc += dx * np.cos(angle) + dy * np.sin(angle)
    return arc, offsets


def _to_unit_vectors(angles: Values) -> Values:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _interpolate_points(arc: Values, known_arc: Values, points: Values) -> Values:
    return np.column_stack([np.interp(arc, known_arc, axis) for axis in points.T])
