"""Rasterises chords with a width, and the area that they sweep. Only pixels near a chord are visited."""

import math

import cv2
import numba
import numpy as np

from unwire.imaging.window import Floats, Window
from unwire.roto.chords import Doubles, compute_extent

_Corner = tuple[float, float, float, float]
_MAX_CAP_STAMPS = 4096
_FAR_CELLS = 16
_MAX_CELL = 32


def stroke_chords(
    pixels: Floats,
    window: Window,
    corners: Doubles,
    pixel_aspect: float,
    opacity: float = 1.0,
    square: tuple[bool, bool] = (False, False),
    is_rim: bool = False,
) -> None:
    """Set `pixels`, which cover `window`, to the maximum of their value and the coverage of `corners` (see `Chords`).

    `square` selects the caps of the first and last chord. `is_rim` marks the border of a filled area, whose coverage is
    not limited by its width.
    """
    corners = corners - [(window.x + 0.5) * pixel_aspect, window.y + 0.5, 0, 0]
    batches = [(corners, (False, False))]
    for end, chord in enumerate(corners[[0, -1]] if len(corners) else []):
        if square[end]:
            # A square cap extends outside the swept quadrilateral, so it is stamped at intermediate positions.
            count = min(math.ceil(2 * np.abs(chord[1] - chord[0]).max()) + 1, _MAX_CAP_STAMPS)
            stamps = np.linspace(chord[0], chord[1], count)[:, None].repeat(2, axis=1)
            batches.append((stamps, (end == 0, end == 1)))
    for chords, caps in batches:
        extents = compute_extent(chords, pixel_aspect, any(caps)).max(axis=(1, 2), initial=0)
        _draw_chords(pixels, np.ascontiguousarray(chords), extents, float(pixel_aspect), float(opacity), *caps, is_rim)


def compute_distance_field(window: Window, corners: Doubles, limit: float, pixel_aspect: float) -> Floats:
    """Return the distance from each pixel of `window` to the static chords `corners`, clamped to `limit`.

    The cost is quadratic in `limit`, so large distances, which vary smoothly, are interpolated from a coarse grid.
    """

    def sample_grid(area: Window, step: int, max_distance: float) -> Floats:
        ends = np.ascontiguousarray(corners[:, 0] - [area.x * pixel_aspect, area.y, 0, 0])
        field = np.full((area.height // step, area.width // step), max_distance, np.float32)
        _fill_distances(field, ends, float(max_distance), float(step * pixel_aspect), float(step))
        return field

    step = min(int(limit / _FAR_CELLS), _MAX_CELL)
    if step < 2:
        return sample_grid(window, 1, limit)
    padded = window.add_margin(2 * step)
    far = cv2.resize(sample_grid(padded, step, limit), None, fx=step, fy=step)[window.get_slices_in(padded)]
    near_limit = np.float32(2 * step * max(pixel_aspect, 1))
    near = sample_grid(window, 1, float(near_limit))
    return np.where(near < near_limit, near, np.maximum(far, near_limit)).astype(np.float32, copy=False)


@numba.njit(cache=True, nogil=True)
def _fill_distances(field: Floats, ends: Doubles, limit: float, step_x: float, step_y: float) -> None:
    for e in ends:
        a, b = (e[0, 0], e[0, 1], 0.0, 0.0), (e[1, 0], e[1, 1], 0.0, 0.0)
        dx, dy = b[0] - a[0], b[1] - a[1]
        scale = 1 / max(dx * dx + dy * dy, 1e-18)
        top, bottom = (min(a[1], b[1]) - limit) / step_y, (max(a[1], b[1]) + limit) / step_y
        for row in range(max(math.floor(top), 0), min(math.ceil(bottom), field.shape[0])):
            y = (row + 0.5) * step_y
            left, right = _compute_x_range(a, b, y - limit, y + limit)
            if left <= right:
                first, last = math.floor((left - limit) / step_x), math.ceil((right + limit) / step_x)
                for column in range(max(first, 0), min(last, field.shape[1])):
                    px, py = (column + 0.5) * step_x - a[0], y - a[1]
                    t = min(max((px * dx + py * dy) * scale, 0.0), 1.0)
                    distance = math.sqrt((px - t * dx) ** 2 + (py - t * dy) ** 2)
                    field[row, column] = min(field[row, column], distance)


@numba.njit(cache=True, nogil=True)
def _compute_coverage(
    x: float, y: float, a: _Corner, b: _Corner, aspect: float, square_a: bool, square_b: bool, is_rim: bool
) -> float:
    """Return the coverage of the pixel centred on (x, y) by the chord from `a` to `b`."""
    length = math.sqrt((b[0] - a[0]) ** 2 + (b[1] - a[1]) ** 2)
    unit_x, unit_y = ((b[0] - a[0]) / length, (b[1] - a[1]) / length) if length > 1e-9 else (1.0, 0.0)
    u = (x - a[0]) * unit_x + (y - a[1]) * unit_y
    v = (y - a[1]) * unit_x - (x - a[0]) * unit_y
    # On a tapered chord, the circle that covers the pixel best is offset from the nearest one towards the wide end.
    taper = b[2] + max(b[3], 0.0) - a[2] - max(a[3], 0.0)
    if abs(taper) < length - 1e-9:
        t = u + (abs(v) * taper / math.sqrt(length * length - taper * taper) if taper else 0.0)
        t = min(max(t / length, 0.0), 1.0)
    else:
        t = 1.0 if taper > 0 else 0.0
    u -= t * length
    if (square_a and u < 0 and t == 0) or (square_b and u > 0 and (t == 1 or length <= 1e-9)):
        u, v = (u, 0.0) if abs(u) > abs(v) else (0.0, v)
    distance = math.sqrt(u * u + v * v)
    pixel_size = 1.0
    if aspect != 1:
        normal_x = (u * unit_x - v * unit_y) / distance if distance > 1e-9 else unit_y
        pixel_size = math.sqrt(1 + (aspect * aspect - 1) * normal_x * normal_x)
    radius, feather = a[2] + (b[2] - a[2]) * t, a[3] + (b[3] - a[3]) * t
    coverage = (radius + max(feather, 0.0) + pixel_size / 2 - distance) / (abs(feather) + pixel_size)
    return coverage if is_rim else min(coverage, (2 * radius + max(feather, 0.0)) / pixel_size)


@numba.njit(cache=True, nogil=True)
def _compute_x_range(a: _Corner, b: _Corner, top: float, bottom: float) -> tuple[float, float]:
    """Return the minimum and maximum x of the segment from `a` to `b` between `top` and `bottom`."""
    if max(a[1], b[1]) < top or min(a[1], b[1]) > bottom:
        return math.inf, -math.inf
    top_x, bottom_x = a[0], b[0]
    if a[1] != b[1]:
        top_x = a[0] + (b[0] - a[0]) * min(max((top - a[1]) / (b[1] - a[1]), 0.0), 1.0)
        bottom_x = a[0] + (b[0] - a[0]) * min(max((bottom - a[1]) / (b[1] - a[1]), 0.0), 1.0)
    return min(top_x, bottom_x), max(top_x, bottom_x)


@numba.njit(cache=True, nogil=True)
def _draw_chords(
    pixels: Floats,
    chords: Doubles,
    extents: Doubles,
    aspect: float,
    opacity: float,
    square_start: bool,
    square_end: bool,
    is_rim: bool,
) -> None:
    height, width = pixels.shape
    maximum = np.float32(opacity)
    for index in range(len(chords)):
        c, extent = chords[index], extents[index]
        quad = (
            (c[0, 0, 0], c[0, 0, 1], c[0, 0, 2], c[0, 0, 3]),
            (c[0, 1, 0], c[0, 1, 1], c[0, 1, 2], c[0, 1, 3]),
            (c[1, 1, 0], c[1, 1, 1], c[1, 1, 2], c[1, 1, 3]),
            (c[1, 0, 0], c[1, 0, 1], c[1, 0, 2], c[1, 0, 3]),
        )
        side_count = 1 if quad[0] == quad[3] and quad[1] == quad[2] else 4
        solid = side_count == 4 and (is_rim or quad[0][2] + quad[1][2] + quad[2][2] + quad[3][2] > 0)
        top = min(quad[0][1], quad[1][1], quad[2][1], quad[3][1]) - extent
        bottom = max(quad[0][1], quad[1][1], quad[2][1], quad[3][1]) + extent
        for row in range(max(math.ceil(top), 0), min(math.floor(bottom) + 1, height)):
            y, left, right = float(row), math.inf, -math.inf
            for side in range(side_count):
                low, high = _compute_x_range(quad[side], quad[(side + 1) % 4], y - extent, y + extent)
                left, right = min(left, low), max(right, high)
            if left > right:
                continue
            first, last = math.ceil((left - extent) / aspect), math.floor((right + extent) / aspect)
            for column in range(max(first, 0), min(last + 1, width)):
                if pixels[row, column] >= maximum:
                    continue
                x, coverage, inside = column * aspect, 0.0, False
                for side in range(side_count):
                    a, b = quad[side], quad[(side + 1) % 4]
                    coverage = max(coverage, _compute_coverage(x, y, a, b, aspect, square_start, square_end, is_rim))
                    if solid and (a[1] > y) != (b[1] > y) and x < a[0] + (b[0] - a[0]) * (y - a[1]) / (b[1] - a[1]):
                        inside = not inside
                pixels[row, column] = (
                    maximum if inside or coverage >= 1 else max(pixels[row, column], coverage * opacity)
                )
