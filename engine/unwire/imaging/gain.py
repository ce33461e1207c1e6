"""Estimating and applying the exposure difference between two images."""

import numpy as np

from unwire.imaging.statistics import compute_median_magnitude
from unwire.imaging.window import Floats, Mask
from unwire.kernels import compile_kernel

_BLOCK_SIZE = 8
_NARROW_WIDTH = 64
"""An image up to this wide has few valid blocks beside its holes, so they are half the size."""


@compile_kernel
def estimate_gain(target: Floats, reference: Floats, invalid_mask: Mask) -> Floats:
    """Return each channel's gain from a roughly aligned `reference` to `target`; 1 unless they clearly differ."""
    log_ratios = _compute_log_ratios(target, reference, invalid_mask)
    gain = np.ones(3, np.float32)
    if log_ratios.shape[1] < 8:
        return gain
    # Medians ignore content that is in one image only, such as the actor.
    magnitude = deviation = 0.0
    for channel in range(3):
        gain[channel] = median = compute_median_magnitude(log_ratios[channel] + np.float32(64)) - 64
        magnitude += abs(median)
        deviation += compute_median_magnitude(log_ratios[channel] - gain[channel])
    confidence = max(1 - (deviation / (magnitude + 1e-9)) ** 2, 0)
    for channel in range(3):
        gain[channel] = 2 ** (min(max(gain[channel], -4), 4) * confidence)
    return gain


@compile_kernel
def _compute_log_ratios(target: Floats, reference: Floats, invalid_mask: Mask) -> Floats:
    """Return log2(`target` / `reference`) as [3, blocks], for each block that has no invalid pixel."""
    height, width = invalid_mask.shape
    side = _BLOCK_SIZE if width > _NARROW_WIDTH else _BLOCK_SIZE // 2
    log_ratios, count = np.empty((3, invalid_mask.size // side**2), np.float32), 0
    target_sums, reference_sums = np.empty(3 * width, np.float32), np.empty(3 * width, np.float32)
    invalid_columns = np.empty(width, np.bool_)
    for top in range(0, height - side + 1, side):
        target_sums[:], reference_sums[:], invalid_columns[:] = 0, 0, False
        for y in range(top, top + side):
            target_row, reference_row = target[y].reshape(-1), reference[y].reshape(-1)
            for index in range(3 * width):
                target_sums[index] += target_row[index]
                reference_sums[index] += reference_row[index]
            for x in range(width):
                invalid_columns[x] |= invalid_mask[y, x]
        for left in range(0, width - side + 1, side):
            is_valid = True
            for channel in range(3):
                target_sum = reference_sum = np.float32(0)
                for x in range(left, left + side):
                    target_sum += target_sums[3 * x + channel]
                    reference_sum += reference_sums[3 * x + channel]
                    is_valid = is_valid and not invalid_columns[x]
                is_valid = bool(is_valid and target_sum > 0 and reference_sum > 0)
                log_ratios[channel, count] = min(max(np.log2(target_sum / reference_sum), -32), 32) if is_valid else 0
            count += is_valid
    return log_ratios[:, :count]


@compile_kernel
def apply_gain(linear_rgb: Floats, gain: Floats) -> None:
    values = linear_rgb.reshape(-1)
    for index in range(len(values) // 3):
        for channel in range(3):
            values[3 * index + channel] *= gain[channel]
