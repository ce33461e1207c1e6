"""Weighted block matching on one pyramid level. Invalid pixels have zero weight. Positions are in its pixels."""

import numba
import numpy as np

from unwire.imaging.window import Floats, Patch
from unwire.kernels import compile_kernel

BLOCK_COUNT = 6  # blocks per side of a template's error map
_BLOCK_SIZE = 4  # pixels per side of such a block
NO_MATCH_COST = 1e9  # the cost of a position where the template has too little overlap


@numba.njit(cache=True, nogil=True)
def _extract_planes(level: Floats, x: int, y: int, size: int) -> Floats:
    planes = np.zeros((2, size, size), np.float32)
    for row in range(max(0, -y), min(size, level.shape[0] - y)):
        for column in range(max(0, -x), min(size, level.shape[1] - x)):
            planes[0, row, column] = level[y + row, x + column, 0]
            planes[1, row, column] = level[y + row, x + column, 1]
    return planes


def extract_template(level: Patch, x: int, y: int, size: int) -> Floats:
    """Return [(value, weight), size, size], with its top left corner at `x`, `y`."""
    return _extract_planes(level.pixels, x - level.x, y - level.y, size)


@numba.njit(cache=True, nogil=True, fastmath=True)
def _compute_cost(
    values: Floats, weights: Floats, others: Floats, other_weights: Floats, template_weight: float, scale: float
) -> float:
    """Return the mean absolute difference, with most of any brightness offset removed, or NO_MATCH_COST."""
    total = bias = deviation = np.float32(0)
    for i in range(len(values)):
        total += weights[i] * other_weights[i]
        bias += weights[i] * other_weights[i] * (values[i] - others[i])
    if total <= 0.15 * template_weight + 1e-3:
        return NO_MATCH_COST
    bias /= total
    for i in range(len(values)):
        deviation += weights[i] * other_weights[i] * abs(values[i] - others[i] - bias)
    # Penalise a small overlap, which can match by chance.
    return float(deviation / total + 0.1 * abs(bias)) / scale * max(1.0, float(0.5 * template_weight / total))


@numba.njit(cache=True, nogil=True)
def _measure_template(template: Floats) -> tuple[float, float]:
    """Return the template's total weight and its mean brightness, which makes costs independent of exposure."""
    total = brightness = 0.0
    for row in range(template.shape[1]):
        for column in range(template.shape[2]):
            total += template[1, row, column]
            brightness += template[1, row, column] * abs(template[0, row, column])
    return total, brightness / (total + 1e-12) + 1e-20


@numba.njit(cache=True, nogil=True)
def _fit_subpixel_offset(before: float, centre: float, after: float) -> float:
    peak = max(before, after)
    rise = peak - centre
    return 0.0 if peak >= NO_MATCH_COST or rise <= 1e-9 else min(0.5, max(-0.5, (before - after) / (2 * rise)))


@numba.njit(cache=True, nogil=True)
def _search_offsets(
    template: Floats, level: Floats, x: int, y: int, radius: int, penalty: float
) -> tuple[float, float, float]:
    size = template.shape[1]
    span = 2 * radius + 1
    stride = size + span - 1
    region = _extract_planes(level, x - radius, y - radius, stride).reshape(2, -1)
    # With the region's stride, every shift is one contiguous slice.
    padded = np.zeros((2, size * stride - span + 1), np.float32)
    for row in range(size):
        for column in range(size):
            padded[0, row * stride + column] = template[0, row, column]
            padded[1, row * stride + column] = template[1, row, column]
    total, brightness = _measure_template(template)
    costs = np.full((span + 2, span + 2), NO_MATCH_COST)
    best = NO_MATCH_COST
    i = j = radius + 1
    for row in range(span):
        for column in range(span):
            shifted = slice(row * stride + column, row * stride + column + padded.shape[1])
            cost = _compute_cost(padded[0], padded[1], region[0, shifted], region[1, shifted], total, brightness)
            costs[row + 1, column + 1] = cost
            cost += (cost + 0.002) * penalty * np.hypot(row - radius, column - radius)
            if cost < best:
                best, i, j = cost, row + 1, column + 1
    dx = j - 1 - radius + _fit_subpixel_offset(costs[i, j - 1], costs[i, j], costs[i, j + 1])
    dy = i - 1 - radius + _fit_subpixel_offset(costs[i - 1, j], costs[i, j], costs[i + 1, j])
    return dx, dy, costs[i, j]


def match_template(
    template: Floats, level: Patch, position: complex, radius: int, penalty: float
) -> tuple[complex, float]:
    """Return the best position (x + yj) of the template's corner within `radius` of `position`, and its cost.

    Each pixel of distance raises the cost by the fraction `penalty`, which resolves flat and periodic areas.
    The cost is NO_MATCH_COST if no position has enough overlap.
    """
    x, y = round(position.real), round(position.imag)
    dx, dy, cost = _search_offsets(template, level.pixels, x - level.x, y - level.y, radius, penalty)
    return (complex(x + dx, y + dy), cost) if cost < NO_MATCH_COST else (position, NO_MATCH_COST)


@compile_kernel
def _compute_block_errors(template: Floats, level: Floats, x: int, y: int, radius: int) -> Floats:
    region = _extract_planes(level, x - radius, y - radius, template.shape[1] + 2 * radius)
    scale = np.float32(1 / _measure_template(template)[1])
    min_errors = np.full((BLOCK_COUNT, BLOCK_COUNT), NO_MATCH_COST, np.float32)
    sums = np.zeros((BLOCK_COUNT + 2, BLOCK_COUNT + 2, 3), np.float32)
    for dy in range(2 * radius + 1):
        for dx in range(2 * radius + 1):
            for i in range(BLOCK_COUNT):
                for j in range(BLOCK_COUNT):
                    total = first = second = np.float32(0)
                    # Unsigned indices and constant loop bounds let the compiler unroll a block.
                    for offset_y in range(_BLOCK_SIZE):
                        row = np.uint64(i * _BLOCK_SIZE + offset_y)
                        for offset_x in range(_BLOCK_SIZE):
                            column = np.uint64(j * _BLOCK_SIZE + offset_x)
                            shifted_row, shifted_column = row + np.uint64(dy), column + np.uint64(dx)
                            weight = template[1, row, column] * region[1, shifted_row, shifted_column]
                            residual = (template[0, row, column] - region[0, shifted_row, shifted_column]) * scale
                            total += weight
                            first += weight * residual
                            second += weight * residual * residual
                    sums[i + 1, j + 1, 0], sums[i + 1, j + 1, 1], sums[i + 1, j + 1, 2] = total, first, second
            shift_penalty = 1 + 0.15 * ((dx - radius) ** 2 + (dy - radius) ** 2)
            for i in range(BLOCK_COUNT):
                for j in range(BLOCK_COUNT):
                    count = mean = square = np.float32(0)
                    for tap_y in range(3):
                        for tap_x in range(3):
                            tap = np.float32((1 + (tap_y == 1)) * (1 + (tap_x == 1)))
                            count += tap * sums[i + tap_y, j + tap_x, 0]
                            mean += tap * sums[i + tap_y, j + tap_x, 1]
                            square += tap * sums[i + tap_y, j + tap_x, 2]
                    if count > 8:
                        error = square / count - 0.8 * (mean / count) ** 2
                        min_errors[i, j] = min(min_errors[i, j], shift_penalty * error)
    return min_errors


def compute_error_map(template: Floats, level: Patch, position: complex, radius: int = 2) -> Floats:
    """Return [BLOCK_COUNT, BLOCK_COUNT]: the relative squared error around each block after a shift within `radius`.

    The network's own alignment removes about that shift. A block with no overlap has NO_MATCH_COST.
    """
    x, y = round(position.real), round(position.imag)
    return _compute_block_errors(template, level.pixels, x - level.x, y - level.y, radius)
