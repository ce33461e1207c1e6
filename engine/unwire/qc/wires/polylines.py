"""Polylines. A point is x + yj in plate pixels, with pixel centres at +0.5."""

import cv2
import numpy as np

from unwire.imaging.window import Floats, Mask, Pixels, Window

type Points = Pixels

_TANGENT_RADIUS = 12
_SIMPLIFY_TOLERANCE = 0.6


def resample_points(points: Points, step: float = 1) -> Points:
    """Return points that are `step` pixels apart along the polyline."""
    distances = np.concatenate([[0], np.abs(np.diff(points)).cumsum()])
    return np.interp(np.arange(0, max(distances[-1], step) + 1e-6, step), distances, points)


def compute_tangents(points: Points) -> Points:
    indices = np.arange(len(points))
    chords = points[(indices + _TANGENT_RADIUS).clip(max=len(points) - 1)] - points[(indices - _TANGENT_RADIUS).clip(0)]
    return chords / np.maximum(np.abs(chords), 1e-9)


def blur_rows(values: Floats, sigma: float) -> Floats:
    """Blur along the first axis."""
    kernel = cv2.getGaussianKernel(2 * round(3 * sigma) + 1, sigma)
    planes = np.ascontiguousarray(values, np.float32).reshape(len(values), -1)
    return cv2.filter2D(planes, -1, kernel, borderType=cv2.BORDER_REFLECT).reshape(values.shape)


def smooth_points(points: Points, sigma: float) -> Points:
    """Blur along the polyline. It is mirrored about its end points, so that it keeps its length."""
    kernel = cv2.getGaussianKernel(2 * round(2.5 * sigma) + 1, sigma)[:, 0]
    return np.convolve(np.pad(points, len(kernel) // 2, "reflect", reflect_type="odd"), kernel, "valid")


def fit_smooth_points(points: Points, weights: Floats, sigma: float) -> Points:
    """Return a weighted local linear fit, which continues straight through points of zero weight."""
    indices = np.arange(len(points), dtype=float)
    knots = np.linspace(0, indices[-1], 2 + int(2 * len(points) / sigma))
    offsets = (indices - knots[:, None]) / sigma
    # The heavy tail spans gaps, and is negligible wherever there are near points.
    kernel = weights * (np.exp(-(offsets**2) / 2) + 0.02 / (1 + offsets**2) ** 2)
    total, first, second = ((kernel * offsets**power).sum(axis=1) for power in range(3))
    determinant = np.maximum(total * second - first**2, 1e-30)
    return np.interp(indices, knots, (second * (kernel @ points) - first * ((kernel * offsets) @ points)) / determinant)


def extend_points(points: Points, length: int) -> Points:
    """Add `length` points at each end, in the direction of that end."""
    steps = np.arange(1, length + 1)
    tangents = compute_tangents(points)
    return np.concatenate([points[0] - tangents[0] * steps[::-1], points, points[-1] + tangents[-1] * steps])


def project_points(points: Points, line: Points) -> tuple[Points, Pixels]:
    """Return each point's offset from the nearest point of `line`, as along + across j, and that point's index."""
    step = max(1, len(line) // 128)
    indices = step * np.abs(points[:, None] - line[::step]).argmin(axis=1)
    tangents = compute_tangents(line)
    along = ((points - line[indices]) * tangents[indices].conj()).real
    spacing = max(abs(line[1] - line[0]), 1e-9)
    indices = (indices + np.rint(along / spacing).astype(int)).clip(0, len(line) - 1)
    return (points - line[indices]) * tangents[indices].conj(), indices


def measure_waviness(points: Points) -> float:
    """Return the mean distance of `points` from the parabola that fits them."""
    chord = points[-1] - points[0]
    local = (points - points[0]) * np.exp(-1j * np.angle(chord))
    basis = np.vander(local.real / max(abs(chord), 1), 3)
    return float(np.abs(local.imag - basis @ np.linalg.lstsq(basis, local.imag)[0]).mean())


def list_runs(flags: Mask, min_length: int = 1, max_gap: int = 0) -> list[slice]:
    """Return the runs of set `flags`, joined over gaps of up to `max_gap`."""
    if not len(indices := np.flatnonzero(flags)):
        return []
    parts = np.split(indices, np.flatnonzero(np.diff(indices) > max_gap + 1) + 1)
    return [slice(int(part[0]), int(part[-1]) + 1) for part in parts if len(part) >= min_length]


def get_bounds(points: Points, margin: float) -> Window:
    left, top = int(np.floor(points.real.min() - margin)), int(np.floor(points.imag.min() - margin))
    right, bottom = int(np.ceil(points.real.max() + margin)), int(np.ceil(points.imag.max() + margin))
    return Window(left, top, right - left, bottom - top)


def is_inside(points: Points, window: Window) -> Mask:
    x, y = points.real, points.imag
    return (x >= window.x) & (x < window.right) & (y >= window.y) & (y < window.bottom)


def simplify_points(points: Points) -> tuple[tuple[float, float], ...]:
    """Return the corners of the polyline as (x, y), rounded for storage."""
    table = np.column_stack([points.real, points.imag]).astype(np.float32)
    corners = cv2.approxPolyDP(table, _SIMPLIFY_TOLERANCE, closed=False)[:, 0]
    return tuple((round(x, 1), round(y, 1)) for x, y in (corners if len(corners) > 1 else table[[0, -1]]).tolist())
