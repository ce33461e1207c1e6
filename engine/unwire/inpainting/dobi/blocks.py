"""Choosing, cell by cell, the source of each pixel of a hole. This module reads only the smoothed images."""

import numpy as np

from unwire.imaging.window import Floats, Mask, Pixels
from unwire.inpainting.dobi.priority import CELL_SIZE, compute_priority, update_moments
from unwire.inpainting.dobi.search import (
    BLOCK_SIZE,
    FULL_REGION,
    NO_MATCH,
    SEARCH_RADIUS,
    Block,
    compute_search_region,
    find_initial_match,
    search_coarse_grid,
    search_region,
)
from unwire.kernels import compile_kernel

MARGIN = BLOCK_SIZE // 2 + SEARCH_RADIUS + 2  # context that the images must have around the pixels to fill
FILLED_WEIGHT = 0.8  # weight of a filled pixel, relative to its block's confidence

_NEIGHBOUR_COUNT = 3
_MAX_SPREAD = 3.0  # maximum that the neighbours' spread adds to a search region
_ACCEPTABLE_COST = 0.001  # below this, the coarse search is skipped
_COARSE_INTERVAL = 4  # blocks between coarse searches of an uncompetitive source
_MAX_COST_RATIO = 1.5  # to the lowest cost, above which a source is uncompetitive
_SIGMA = 6.0  # of the Gaussian that weights a block's pixels
_OUTLIER_WEIGHT = 2.5  # cost of differing from the other sources inside the hole, relative to differing around it


@compile_kernel
def fill_blocks(
    target: Floats, pending: Mask, sources: Floats, biases: Floats, penalties: Floats, adaptive: bool
) -> tuple[Pixels, Floats, int]:
    """Return each `pending` pixel's (source, dx, dy) and match cost, and the number of displacements evaluated.

    `sources` are images like `target`, whose sides are multiples of CELL_SIZE. `biases` multiply their costs.
    Filled pixels are written to `target` and cleared from `pending`. Those with no valid source in range stay pending.
    """
    count, _, height, width = sources.shape
    moments, priorities = _initialize_priorities(target, pending)
    origins, costs = np.zeros((height, width, 3), np.int32), np.zeros((height, width), np.float32)
    corners, matches = np.empty((pending.sum(), 2), np.int64), np.empty((pending.sum(), count, 3))
    block_count = evaluation_count = 0
    total = 0.0
    flat_sources, flat_target = sources.reshape(count, 4, -1), target.reshape(4, -1)
    while priorities.max() >= 0:
        row, column = divmod(priorities.argmax(), priorities.shape[1])
        priorities[row, column] = -1
        cell = compute_priority(moments, row, column)
        block = _extract_block(target, pending, row, column, cell.direction, cell.coherence)
        corners[block_count, 0], corners[block_count, 1] = divmod(block.corner, width)
        result = matches[block_count]
        nearest = _find_nearest_blocks(corners, block_count, _NEIGHBOUR_COUNT)
        mean_cost = total / max(block_count, 1)
        evaluation_count += _search_sources(
            block, sources, biases, penalties, matches, nearest, adaptive, block_count, mean_cost, result
        )
        k = _choose_source(flat_sources, width, block.fill_indices, result, biases)
        if k < 0:
            continue
        dx, dy = int(result[k, 1]), int(result[k, 2])
        for index in block.fill_indices:
            y, x = divmod(index, width)
            if not flat_sources[k, 3, index + dy * width + dx]:
                priorities[row, column] = 0  # another match must complete the cell
                continue
            for channel in range(3):
                flat_target[channel, index] = flat_sources[k, channel, index + dy * width + dx]
            flat_target[3, index] = max(FILLED_WEIGHT * cell.confidence, flat_target[3, index] + 1e-3)
            origins[y, x, 0], origins[y, x, 1], origins[y, x, 2] = k, dx, dy
            pending[y, x] = False
            costs[y, x] = result[k, 0]
        block_count += 1
        total += result[k, 0] * biases[k]
        update_moments(target, moments, row, column)
        for i in range(row - 1, row + 2):
            for j in range(column - 1, column + 2):
                if priorities[i, j] >= 0:
                    priorities[i, j] = compute_priority(moments, i, j).priority
    return origins, costs, evaluation_count


@compile_kernel
def _search_sources(
    block: Block,
    sources: Floats,
    biases: Floats,
    penalties: Floats,
    matches: Floats,
    nearest: Pixels,
    adaptive: bool,
    block_index: int,
    mean_cost: float,
    result: Floats,
) -> int:
    """Set `result` to the block's match in each source, and return the number of displacements evaluated.

    `block_index` is the number of earlier blocks, and `mean_cost` is their mean cost.
    """
    visited = np.zeros((len(sources), 2 * SEARCH_RADIUS + 1, 2 * SEARCH_RADIUS + 1), np.bool_)
    min_cost = NO_MATCH
    for k in range(len(sources)):
        guess = find_initial_match(block, sources[k], penalties[k], _get_matches(matches, nearest, k), visited[k])
        result[k, 0], result[k, 1], result[k, 2] = guess
        min_cost = min(min_cost, result[k, 0] * biases[k])
    for k in range(len(sources)):
        guess = result[k, 0], int(result[k, 1]), int(result[k, 2])
        neighbours = _get_matches(matches, nearest, k)
        region = FULL_REGION
        if adaptive:
            is_competitive = guess[0] * biases[k] <= _MAX_COST_RATIO * min_cost
            is_due = min_cost > mean_cost or is_competitive or (block_index - k) % _COARSE_INTERVAL == 0
            if not len(nearest) or (min_cost > _ACCEPTABLE_COST and is_due):
                guess = search_coarse_grid(block, sources[k], penalties[k], visited[k], guess, block_index + k)
            if guess[0] < NO_MATCH:
                region = compute_search_region(block, guess, neighbours, _MAX_SPREAD if is_competitive else 0.0)
            elif min_cost < NO_MATCH:
                continue
        best = search_region(block, sources[k], penalties[k], region, visited[k], guess)
        result[k, 0], result[k, 1], result[k, 2] = best
    return int(visited.view(np.uint8).sum())


@compile_kernel
def _initialize_priorities(target: Floats, pending: Mask) -> tuple[Floats, Floats]:
    """Return each cell's moments and priority. The priority is negative if the cell has nothing to fill."""
    rows, columns = pending.shape[0] // CELL_SIZE, pending.shape[1] // CELL_SIZE
    moments, priorities = np.zeros((rows, columns, 4)), np.full((rows, columns), -1.0)
    for row in range(rows):
        for column in range(columns):
            update_moments(target, moments, row, column)
    for y in range(pending.shape[0]):
        for x in range(pending.shape[1]):
            row, column = y // CELL_SIZE, x // CELL_SIZE
            if pending[y, x] and priorities[row, column] < 0:
                priorities[row, column] = compute_priority(moments, row, column).priority
    return moments, priorities


@compile_kernel
def _extract_block(
    target: Floats, pending: Mask, row: int, column: int, direction: tuple[float, float], coherence: float
) -> Block:
    """Return the block centred on the cell's pending pixels."""
    fill_indices = np.empty(CELL_SIZE * CELL_SIZE, np.int64)
    count = sum_y = sum_x = 0
    for y in range(row * CELL_SIZE, (row + 1) * CELL_SIZE):
        for x in range(column * CELL_SIZE, (column + 1) * CELL_SIZE):
            if pending[y, x]:
                fill_indices[count] = y * pending.shape[1] + x
                count, sum_y, sum_x = count + 1, sum_y + y, sum_x + x
    top, left = sum_y // count + 1 - BLOCK_SIZE // 2, sum_x // count + 1 - BLOCK_SIZE // 2
    gaussian = np.exp(-0.5 * ((np.arange(BLOCK_SIZE) - (BLOCK_SIZE - 1) / 2) / _SIGMA) ** 2)
    pixels = np.empty((BLOCK_SIZE, 4, BLOCK_SIZE), np.float32)
    total = 1e-20
    for i in range(BLOCK_SIZE):
        for j in range(BLOCK_SIZE):
            for channel in range(4):
                pixels[i, channel, j] = target[channel, top + i, left + j]
            pixels[i, 3, j] *= gaussian[i] * gaussian[j]
            total += pixels[i, 3, j]
    for i in range(BLOCK_SIZE):
        for j in range(BLOCK_SIZE):
            pixels[i, 3, j] /= total
    return Block(pixels.reshape(-1), top * pending.shape[1] + left, fill_indices[:count], direction, coherence)


@compile_kernel
def _find_nearest_blocks(corners: Pixels, index: int, max_count: int) -> Pixels:
    """Return the nearest of the blocks before `index`, up to `max_count`."""
    distances, nearest = np.empty(index), np.empty(min(max_count, index), np.int64)
    for other in range(index):
        distances[other] = (corners[other, 0] - corners[index, 0]) ** 2 + (corners[other, 1] - corners[index, 1]) ** 2
    for rank in range(len(nearest)):
        nearest[rank] = distances.argmin()
        distances[nearest[rank]] = np.inf
    return nearest


@compile_kernel
def _get_matches(matches: Floats, blocks: Pixels, source: int) -> Floats:
    """Return the successful matches of `blocks` in `source`."""
    result, count = np.empty((len(blocks), 3)), 0
    for block in blocks:
        if matches[block, source, 0] < NO_MATCH:
            for field in range(3):
                result[count, field] = matches[block, source, field]
            count += 1
    return result[:count]


@compile_kernel
def _choose_source(sources: Floats, width: int, fill_indices: Pixels, result: Floats, biases: Floats) -> int:
    """Return the index of the source to copy, or -1 if none has a match.

    A source can match around the hole but be occluded inside it. It then differs from the mean of the good matches.
    """
    count = len(result)
    min_cost = NO_MATCH
    for k in range(count):
        min_cost = min(min_cost, result[k, 0] * biases[k])
    means, errors, valid_counts = np.empty(4), np.zeros(count), np.zeros(count)
    for index in fill_indices:
        means[:] = 0
        for k in range(count):
            source_index = index + int(result[k, 2] * width + result[k, 1])
            weight = (min_cost / (result[k, 0] * biases[k])) ** 3 * sources[k, 3, source_index]
            for channel in range(4):
                means[channel] += weight * sources[k, channel, source_index]
        for k in range(count):
            source_index = index + int(result[k, 2] * width + result[k, 1])
            if sources[k, 3, source_index]:
                valid_counts[k] += 1
                for channel in range(3):
                    errors[k] += (sources[k, channel, source_index] - means[channel] / (means[3] + 1e-300)) ** 2
    chosen, best = -1, NO_MATCH
    for k in range(count):
        cost = result[k, 0] * biases[k] + _OUTLIER_WEIGHT * errors[k] / max(valid_counts[k], 1)
        if valid_counts[k] > 0 and cost < best:
            chosen, best = k, cost
    return chosen
