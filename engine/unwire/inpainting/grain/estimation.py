"""Measuring a plate's grain."""

from typing import NamedTuple

import numpy as np

from unwire.imaging.filters import BandDecomposition, erode_mask, extract_fine_band
from unwire.imaging.statistics import compute_median_magnitude, compute_robust_deviation
from unwire.imaging.window import Floats, Mask, Pixels
from unwire.inpainting.grain.synthesis import fit_blur_indices
from unwire.kernels import compile_kernel

_BIN_COUNT = 4
_MIN_PIXEL_COUNT = 400


class Grain(NamedTuple):
    """`strengths` [levels, 3] are the grain's deviation in the normalised fine band, at each brightness in `levels`.

    `totals` is the same for all fine detail, grain or not, at pixels whose activity is at most `max_activity`.
    `blur_indices` are for `synthesize_grain`, and `correlation` is between channels.
    """

    levels: Floats
    strengths: Floats
    totals: Floats
    blur_indices: Pixels
    correlation: Floats
    max_activity: float


@compile_kernel
def interpolate_curve(levels: Floats, values: Floats, brightness: Floats) -> Floats:
    """Interpolate a Grain's `strengths` or `totals` at each `brightness`."""
    result = np.empty((len(brightness), 3), np.float32)
    for index, level in enumerate(brightness):
        upper = 1
        while upper < len(levels) - 1 and levels[upper] < level:
            upper += 1
        fraction = min(max((level - levels[upper - 1]) / (levels[upper] - levels[upper - 1] + 1e-30), 0), 1)
        for channel in range(3):
            result[index, channel] = (1 - fraction) * values[upper - 1, channel] + fraction * values[upper, channel]
    return result


@compile_kernel
def select_flat(activity: Floats, pixels: Pixels, threshold: float) -> Pixels:
    """Return the half of the flat indices `pixels` with the lowest `activity`, and any others up to `threshold`."""
    values = activity.reshape(-1)[pixels]
    flat_pixels, count = np.empty_like(pixels), 0
    limit = max(compute_median_magnitude(values), threshold)
    for index in range(len(pixels)):
        flat_pixels[count] = pixels[index]
        count += values[index] <= limit
    return flat_pixels[:count]


@compile_kernel
def gather_pixels(image: Floats, pixels: Pixels) -> Floats:
    """Return [pixels, 3], by flat index."""
    values = image.reshape(-1, 3)
    result = np.empty((len(pixels), 3), np.float32)
    for index, pixel in enumerate(pixels):
        for channel in range(3):
            result[index, channel] = values[pixel, channel]
    return result


def measure_grain(linear_rgb: Floats, valid_mask: Mask, warped_references: list[tuple[Floats, Mask]]) -> Grain | None:
    """Measure grain at the pixels of `valid_mask`. Return None if there are too few.

    Grain is at most the fine detail of the flattest areas, and at most the difference from a warped reference.
    """
    pixels = np.flatnonzero(erode_mask(valid_mask, 2))
    if len(pixels) < _MIN_PIXEL_COUNT:
        return None
    image = BandDecomposition(linear_rgb)
    pixels = pixels[np.argsort(image.brightness.ravel()[pixels])]
    sample, activity = image.bands[0], image.compute_activity()
    flat_pixels, ends, levels, totals, mean_activity = _bin_flat_pixels(sample, image.brightness, activity, pixels)
    candidates = []
    for reference, reference_mask in warped_references:
        difference = _compute_temporal_difference(sample, extract_fine_band(reference), image.sqrt_rgb)
        overlap, result = _measure_difference(difference, erode_mask(reference_mask, 2), flat_pixels, ends, totals)
        if len(overlap) > _MIN_PIXEL_COUNT / 2:
            candidates.append((float(result.sum()), result, difference, overlap))
    strengths = totals
    if candidates:
        # Use the second best, since one neighbour may be a duplicate of this frame.
        total, result, difference, overlap = sorted(candidates, key=lambda candidate: candidate[0])[:2][-1]
        strengths = np.minimum(totals, 1.1 * result)
        if total < 0.9 * totals.sum():
            sample, flat_pixels = difference, overlap
    x_correlation, y_correlation, correlation = _measure_correlations(sample, flat_pixels)
    blur_indices = fit_blur_indices(x_correlation, y_correlation)
    return Grain(levels, strengths, totals, blur_indices, correlation, 1.2 * mean_activity)


@compile_kernel
def _bin_flat_pixels(
    fine: Floats, brightness: Floats, activity: Floats, pixels: Pixels
) -> tuple[Pixels, Pixels, Floats, Floats, float]:
    """Bin `pixels`, which are sorted by brightness, and keep the flat ones.

    Return those, each bin's end index, level and deviation, and their mean activity.
    """
    flat_pixels, ends = np.empty_like(pixels), np.zeros(_BIN_COUNT + 1, np.int64)
    total = 0.0
    levels, totals = np.empty(_BIN_COUNT, np.float32), np.empty((_BIN_COUNT, 3), np.float32)
    flat_brightness, flat_activity = brightness.reshape(-1), activity.reshape(-1)
    for bin_index in range(_BIN_COUNT):
        start, stop = len(pixels) * bin_index // _BIN_COUNT, len(pixels) * (bin_index + 1) // _BIN_COUNT
        selected = select_flat(activity, pixels[start:stop], 0.0)
        level = 0.0
        for index, pixel in enumerate(selected):
            flat_pixels[ends[bin_index] + index] = pixel
            level += flat_brightness[pixel]
            total += flat_activity[pixel]
        ends[bin_index + 1] = ends[bin_index] + len(selected)
        levels[bin_index] = level / len(selected)
        for channel, value in enumerate(compute_robust_deviation(gather_pixels(fine, selected))):
            totals[bin_index, channel] = value
    return flat_pixels[: ends[-1]], ends, levels, totals, total / ends[-1]


@compile_kernel
def _compute_temporal_difference(fine: Floats, reference: Floats, sqrt_rgb: Floats) -> Floats:
    # A resampled reference retains about three quarters of its grain's power.
    scale = np.float32(1.75**-0.5)
    target, output, roots = fine.reshape(-1), reference.reshape(-1), sqrt_rgb.reshape(-1)
    for index in range(len(target)):
        output[index] = (target[index] - output[index] / roots[index]) * scale
    return reference


@compile_kernel
def _measure_difference(
    difference: Floats, valid_mask: Mask, flat_pixels: Pixels, ends: Pixels, totals: Floats
) -> tuple[Pixels, Floats]:
    """Return the `flat_pixels` in `valid_mask`, and each bin's deviation of `difference` there."""
    overlap, count = np.empty_like(flat_pixels), 0
    result = totals.copy()
    is_valid = valid_mask.reshape(-1)
    for bin_index in range(_BIN_COUNT):
        first = count
        for pixel in flat_pixels[ends[bin_index] : ends[bin_index + 1]]:
            overlap[count] = pixel
            count += is_valid[pixel]
        if count - first > 30:
            for channel, value in enumerate(compute_robust_deviation(gather_pixels(difference, overlap[first:count]))):
                result[bin_index, channel] = value
    return overlap[:count], result


@compile_kernel
def _measure_correlations(sample: Floats, flat_pixels: Pixels) -> tuple[Floats, Floats, Floats]:
    """Return each channel's horizontal and vertical lag-1 autocorrelation, and the correlation between channels."""
    values, width = sample.reshape(-1, 3), sample.shape[1]
    scales = compute_robust_deviation(gather_pixels(sample, flat_pixels))
    power, lagged = np.zeros((3, 3)), np.zeros((2, 3))
    clipped = np.empty((3, 3), np.float32)
    for channel in range(3):
        scales[channel] = 1 / (3 * scales[channel] + 1e-30)
        power[channel, channel] = 1e-9
    for pixel in flat_pixels:
        for channel in range(3):
            for slot, step in enumerate((0, 1, width)):
                scaled = values[pixel + step, channel] * scales[channel]
                clipped[slot, channel] = min(max(scaled, np.float32(-1)), np.float32(1))
        for channel in range(3):
            lagged[0, channel] += clipped[0, channel] * clipped[1, channel]
            lagged[1, channel] += clipped[0, channel] * clipped[2, channel]
            for other in range(3):
                power[channel, other] += clipped[0, channel] * clipped[0, other]
    correlation = np.empty((3, 3))
    for channel in range(3):
        lagged[0, channel] /= power[channel, channel]
        lagged[1, channel] /= power[channel, channel]
        for other in range(3):
            correlation[channel, other] = power[channel, other] / np.sqrt(power[channel, channel] * power[other, other])
    return lagged[0], lagged[1], correlation
