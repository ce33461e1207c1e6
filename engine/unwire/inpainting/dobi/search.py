"""A block's best match in one source: the minimum sum of squared differences, in an adaptive search region.

Images are [4, rows, columns]: three smoothed channels and a weight. A source's weights are 1 or 0.
"""

from typing import NamedTuple

import numpy as np

from unwire.imaging.window import Floats, Mask, Pixels
from unwire.kernels import compile_kernel

BLOCK_SIZE = 24  # side of the square that is compared
SEARCH_RADIUS = 16  # maximum displacement from a source's aligned position, along each axis
NO_MATCH = 1e30  # the cost where there is nothing to copy

_MIN_RADIUS = 1.5  # so that blocks whose neighbours agree still search
_ELONGATION = 0.5  # relative elongation of a region along a coherent edge
_GRID_STEP = 4  # spacing of the coarse search grid
_COARSE_TOLERANCE = 1.5  # a coarse grid point can cost more than the guess and still be next to a better match
_INVALID_PENALTY = 0.3  # relative cost added if nearly all pixels to fill are invalid in the source
_OVERLAP_EXPONENT = 1.6  # above 1, since a small overlap can match by chance
_MIN_COST = 1e-6  # breaks ties in favour of the smallest displacement
_EARLY_EXIT_RATIO = 1.6  # ratio of a partial cost to the best cost above which a comparison stops
_ROW_ORDER = np.array([11, 15, 7, 13, 9, 18, 4, 12, 10, 16, 6, 14, 8, 20, 2, 17, 5, 19, 3, 21, 1, 22, 0, 23], np.uint64)
_ROWS_PER_CHECK = 4  # rows summed between early exit checks

Match = tuple[float, int, int]
"""A cost, and a displacement in x and y."""

Region = tuple[int, int, float, float, float, float]
"""A rectangle of displacements: its centre, the unit vector of its long axis, its half length and its half width."""

FULL_REGION: Region = 0, 0, 1.0, 0.0, float(SEARCH_RADIUS), float(SEARCH_RADIUS)


class Block(NamedTuple):
    """`pixels` is [BLOCK_SIZE, 4, BLOCK_SIZE] flattened, with weights that sum to 1.

    `corner` and `fill_indices`, the pixels to fill, index a flattened plane. `direction` is the unit vector along
    the local structure, and `coherence` is that structure's anisotropy, from 0 to 1.
    """

    pixels: Floats
    corner: int
    fill_indices: Pixels
    direction: tuple[float, float]
    coherence: float


@compile_kernel
def find_initial_match(block: Block, source: Floats, penalty: float, neighbours: Floats, visited: Mask) -> Match:
    """Return the best of zero displacement and those of `neighbours`, the matches of nearby blocks.

    Each pixel of displacement raises the cost by the fraction `penalty`. `visited` marks evaluated displacements.
    """
    best = search_region(block, source, penalty, (0, 0, 1.0, 0.0, 0.0, 0.0), visited, (NO_MATCH, 0, 0))
    for index in range(len(neighbours)):
        point = int(neighbours[index, 1]), int(neighbours[index, 2]), 1.0, 0.0, 0.0, 0.0
        best = search_region(block, source, penalty, point, visited, best)
    return best


@compile_kernel
def search_coarse_grid(block: Block, source: Floats, penalty: float, visited: Mask, guess: Match, phase: int) -> Match:
    """Return the better of `guess` and the refined best point of a coarse grid, which is offset by `phase`."""
    stride, plane = source.shape[2], source.shape[1] * source.shape[2]
    flat = source.reshape(-1)
    threshold = min(guess[0] * _COARSE_TOLERANCE, NO_MATCH)
    best = threshold, 0, 0
    for dy in range(-SEARCH_RADIUS + phase // _GRID_STEP % _GRID_STEP, SEARCH_RADIUS + 1, _GRID_STEP):
        for dx in range(-SEARCH_RADIUS + phase % _GRID_STEP, SEARCH_RADIUS + 1, _GRID_STEP):
            if not visited[dy + SEARCH_RADIUS, dx + SEARCH_RADIUS]:
                visited[dy + SEARCH_RADIUS, dx + SEARCH_RADIUS] = True
                cost = _compute_cost(block, flat, stride, plane, penalty, dx, dy, best[0])
                if cost < best[0]:
                    best = cost, dx, dy
    if best[0] == threshold:
        return guess
    region = best[1], best[2], 1.0, 0.0, _GRID_STEP / 2, _GRID_STEP / 2
    best = search_region(block, source, penalty, region, visited, best)
    return best if best[0] < guess[0] else guess


@compile_kernel
def _compute_cost(
    block: Block, flat: Floats, stride: int, plane: int, penalty: float, dx: int, dy: int, max_cost: float
) -> float:
    """Return the cost of a displacement, or NO_MATCH if it exceeds `max_cost` or has no valid pixel to copy."""
    shift = dy * stride + dx
    factor = 1 + penalty * np.sqrt(dx * dx + dy * dy)
    difference = _compute_difference(block.pixels, flat, block.corner + shift, stride, plane, max_cost / factor)
    if difference * factor >= max_cost:
        return NO_MATCH
    valid_count = np.float32(0)
    for index in range(len(block.fill_indices)):
        valid_count += flat[np.uint64(3 * plane + block.fill_indices[index] + shift)]
    invalid_fraction = 1 - valid_count / len(block.fill_indices)
    return difference * factor * (1 + _INVALID_PENALTY * invalid_fraction) if valid_count else NO_MATCH


@compile_kernel
def compute_search_region(block: Block, guess: Match, neighbours: Floats, max_spread: float) -> Region:
    """Size the region by the spread of `neighbours`, up to `max_spread`, and elongate it along an edge."""
    _, x, y = guess
    axis_x, axis_y = block.direction
    length = width = 0.0
    for index in range(len(neighbours)):
        dx, dy = neighbours[index, 1] - x, neighbours[index, 2] - y
        length = max(length, abs(dx * axis_x + dy * axis_y))
        width = max(width, abs(dy * axis_x - dx * axis_y))
    length, width = min(length, max_spread) + _MIN_RADIUS, min(width, max_spread) + _MIN_RADIUS
    return x, y, axis_x, axis_y, length * (1 + _ELONGATION * block.coherence), width


@compile_kernel
def search_region(block: Block, source: Floats, penalty: float, region: Region, visited: Mask, best: Match) -> Match:
    """Return the better of `best` and every unvisited displacement in `region`."""
    x, y, axis_x, axis_y, length, width = region
    stride, plane = source.shape[2], source.shape[1] * source.shape[2]
    flat = source.reshape(-1)
    extent_x = int(length * abs(axis_x) + width * abs(axis_y))
    extent_y = int(length * abs(axis_y) + width * abs(axis_x))
    for dy in range(max(y - extent_y, -SEARCH_RADIUS), min(y + extent_y, SEARCH_RADIUS) + 1):
        for dx in range(max(x - extent_x, -SEARCH_RADIUS), min(x + extent_x, SEARCH_RADIUS) + 1):
            u, v = (dx - x) * axis_x + (dy - y) * axis_y, (dy - y) * axis_x - (dx - x) * axis_y
            if abs(u) > length or abs(v) > width or visited[dy + SEARCH_RADIUS, dx + SEARCH_RADIUS]:
                continue
            visited[dy + SEARCH_RADIUS, dx + SEARCH_RADIUS] = True
            cost = _compute_cost(block, flat, stride, plane, penalty, dx, dy, best[0])
            if cost < best[0]:
                best = cost, dx, dy
    return best


@compile_kernel
def _compute_difference(block: Floats, source: Floats, start: int, stride: int, plane: int, max_cost: float) -> float:
    """Return the weighted mean squared difference, or NO_MATCH as soon as it is likely to exceed `max_cost`."""
    squares = overlap = np.float32(0)
    for group in range(BLOCK_SIZE // _ROWS_PER_CHECK):
        for step in range(_ROWS_PER_CHECK):
            # Unsigned indices need no wraparound check, which would prevent vectorisation.
            row = _ROW_ORDER[np.uint64(group * _ROWS_PER_CHECK + step)]
            block_start, source_start = row * np.uint64(4 * BLOCK_SIZE), np.uint64(start) + row * np.uint64(stride)
            for column in range(BLOCK_SIZE):
                i, j = block_start + np.uint64(column), source_start + np.uint64(column)
                red = block[i] - source[j]
                green = block[i + np.uint64(BLOCK_SIZE)] - source[j + np.uint64(plane)]
                blue = block[i + np.uint64(2 * BLOCK_SIZE)] - source[j + np.uint64(2 * plane)]
                weight = block[i + np.uint64(3 * BLOCK_SIZE)] * source[j + np.uint64(3 * plane)]
                squares += weight * (red * red + green * green + blue * blue)
                overlap += weight
        if squares > max_cost * min(1.0, _EARLY_EXIT_RATIO * (float(overlap) + 0.02)):
            return NO_MATCH
    return float((squares + _MIN_COST) / (overlap + 1e-3) ** _OVERLAP_EXPONENT)
