"""Reducing the seams between blocks, and between blocks and the plate, without changing any pixel's value.

The Poisson blending correction is computed but not added. Where it is large enough to be visible, the copied
pixel is replaced by a nearby source pixel that is closer to the corrected value.
"""

import numpy as np

from unwire.imaging.window import Floats, Mask, Pixels
from unwire.kernels import compile_kernel

_MIN_BOUNDARY_WEIGHT = 0.3  # minimum weight of a boundary pixel; pixels from a coarser scale have less
_BOUNDARY_WEIGHT = 0.5  # weight of a boundary pixel in the correction, relative to that of a copied neighbour
_DECAY = 0.005  # makes the correction decay with distance from a seam
_ITERATION_COUNT = 24
_MASKING_RATIO = 0.1  # a seam is invisible if its square is below this fraction of the local detail's
_MIN_VISIBLE_ERROR = 5e-5
_SOURCE_RADIUS = 3  # search radius for a replacement in the block's source
_OWN_RADIUS = 7  # the same in the target's own frame
_ERROR_RATIO = 0.7  # a replacement must leave less than this fraction of the error


@compile_kernel
def reduce_seams(target: Floats, filled: Mask, sources: Floats, origins: Pixels, own_index: int) -> None:
    """Update `origins` for some pixels of `filled`. Source `own_index`, unless it is -1, is the unshifted target frame.

    The images are not smoothed, so the copy keeps its grain.
    """
    width = filled.shape[1]
    positions = np.flatnonzero(filled)
    images, flat_origins = sources.reshape(len(sources), 4, -1), origins.reshape(-1, 3)
    copied = np.empty((len(positions), 2), np.int64)
    for index, position in enumerate(positions):
        copied[index, 0] = flat_origins[position, 0]
        copied[index, 1] = position + flat_origins[position, 2] * width + flat_origins[position, 1]
    neighbours, steps, weights, detail = _measure_steps(target.reshape(4, -1), positions, width, images, copied)
    corrections = _solve_poisson(neighbours, steps, weights)
    goal = np.empty(3, np.float32)
    for index in range(len(positions)):
        position = positions[index]
        k, origin = copied[index, 0], copied[index, 1]
        error = 0.0
        for channel in range(3):
            goal[channel] = images[k, channel, origin] + corrections[index, channel]
            error += corrections[index, channel] ** 2
        if error > _MIN_VISIBLE_ERROR + _MASKING_RATIO * detail[index]:
            error, origin = _find_closest(images[k], width, origin, _SOURCE_RADIUS, goal, _ERROR_RATIO * error)
            if own_index >= 0:
                own_error, own_origin = _find_closest(images[own_index], width, position, _OWN_RADIUS, goal, error)
                k, origin = (own_index, own_origin) if own_error < error else (k, origin)
            flat_origins[position, 0] = k
            flat_origins[position, 1] = origin % width - position % width
            flat_origins[position, 2] = origin // width - position // width


@compile_kernel
def _measure_steps(
    target: Floats, positions: Pixels, width: int, images: Floats, copied: Pixels
) -> tuple[Pixels, Floats, Floats, Floats]:
    """For each pixel, return its four neighbours, its summed steps to them, their weight, and the source's detail.

    Neighbours are indices into `positions`, or `len(positions)` if absent. Detail is the mean squared gradient.
    """
    count = len(positions)
    slots, neighbours = np.full(target.shape[1], count), np.empty((count, 4), np.int64)
    steps = np.zeros((count, 3), np.float32)
    weights, detail = np.zeros(count, np.float32), np.zeros(count, np.float32)
    for index in range(count):
        slots[positions[index]] = index
    for index in range(count):
        k, origin = copied[index, 0], copied[index, 1]
        for side, offset in enumerate((-1, 1, -width, width)):
            neighbour = positions[index] + offset
            is_valid = images[k, 3, origin + offset]
            neighbours[index, side] = other = slots[neighbour]
            if other < count:
                j, other_origin = copied[other, 0], copied[other, 1]
                is_other_valid = images[j, 3, other_origin - offset]
                weight = 1.0
            else:
                j, other_origin = k, origin
                is_other_valid = 0.0
                weight = (target[3, neighbour] > _MIN_BOUNDARY_WEIGHT) * _BOUNDARY_WEIGHT
            weights[index] += weight
            for channel in range(3):
                value = images[k, channel, origin]
                next_value = images[j, channel, other_origin] if other < count else target[channel, neighbour]
                # A gradient that the sources also have is not a seam.
                gradient = is_valid * (images[k, channel, origin + offset] - value)
                detail[index] += gradient * gradient / 4
                gradient += is_other_valid * (next_value - images[j, channel, other_origin - offset])
                steps[index, channel] += weight * (next_value - value - gradient / max(is_valid + is_other_valid, 1))
    return neighbours, steps, weights, detail


@compile_kernel
def _solve_poisson(neighbours: Pixels, steps: Floats, weights: Floats) -> Floats:
    """Solve Poisson's equation for the smoothest correction that removes `steps`, by successive over-relaxation."""
    corrections = np.zeros((len(neighbours) + 1, 3), np.float32)
    for _ in range(_ITERATION_COUNT):
        for index in range(len(neighbours)):
            for channel in range(3):
                total = steps[index, channel]
                for side in range(4):
                    total += corrections[neighbours[index, side], channel]
                corrections[index, channel] += 1.6 * (total / (weights[index] + _DECAY) - corrections[index, channel])
    return corrections


@compile_kernel
def _find_closest(
    image: Floats, width: int, centre: int, radius: int, goal: Floats, min_error: float
) -> tuple[float, int]:
    """Return the squared error and index of the pixel closest to `goal`; `min_error` and `centre` if none beats it."""
    best = centre
    for row in range(-radius, radius + 1):
        for column in range(-radius, radius + 1):
            position = np.uint64(centre + row * width + column)
            red, green, blue = image[0, position] - goal[0], image[1, position] - goal[1], image[2, position] - goal[2]
            error = red * red + green * green + blue * blue
            if error < min_error and image[3, position]:
                min_error, best = float(error), centre + row * width + column
    return min_error, best
