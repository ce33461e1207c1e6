"""Fast robust statistics. Each tile needs dozens of medians."""

import numpy as np

from unwire.imaging.window import Floats
from unwire.kernels import compile_kernel

_MEDIAN_TO_DEVIATION = 1.4826
_MAX_LINEAR_SEARCH_COUNT = 24


@compile_kernel
def compute_median_magnitude(values: Floats) -> float:
    """Return the median of the absolute `values`: the upper one for an even count, and 0 for none."""
    if not len(values):
        return 0.0
    keys = np.empty(len(values), np.uint32)
    rank = len(values) // 2
    for index in range(len(values)):
        keys[index] = np.float32(values[index]).view(np.uint32) & 0x7FFFFFFF
    # Radix select: non-negative floats sort in the order of their bit patterns.
    for shift in range(23, -8, -8):
        if len(keys) <= _MAX_LINEAR_SEARCH_COUNT:
            break
        counts, low_bit = np.zeros(256, np.int32), max(shift, 0)
        for key in keys:
            counts[(key >> low_bit) & 255] += 1
        digit = count = 0
        while rank >= counts[digit]:
            rank -= counts[digit]
            digit += 1
        for key in keys:
            keys[count] = key
            count += (key >> low_bit) & 255 == digit
        keys = keys[:count]
    for key in keys:
        less_count = less_equal_count = 0
        for other in keys:
            less_count += int(other < key)
            less_equal_count += int(other <= key)
        if less_count <= rank < less_equal_count:
            break
    return float(np.uint32(key).view(np.float32))


@compile_kernel
def compute_robust_deviation(samples: Floats) -> Floats:
    """Return each column's standard deviation about zero, estimated from its median absolute value."""
    deviations, column = np.empty(samples.shape[1], np.float32), np.empty(len(samples), np.float32)
    for index in range(len(deviations)):
        for row in range(len(samples)):
            column[row] = samples[row, index]
        deviations[index] = _MEDIAN_TO_DEVIATION * compute_median_magnitude(column)
    return deviations
