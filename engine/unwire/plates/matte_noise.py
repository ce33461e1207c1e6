"""Removing lifted black, haze and compression noise from a matte. A matte with none of them is returned as it is."""

import cv2
import numpy as np

from unwire.imaging.masks import get_mask_bounds
from unwire.imaging.window import Floats, Mask, Patch, Pixels, Window
from unwire.kernels import compile_kernel
from unwire.plates.samples import threshold_samples, to_float

# Less than one 8-bit step, so that every painted pixel counts.
MIN_MATTE_VALUE = 0.001

# (black, white) of 8-bit and 10-bit legal range, and of Cineon log.
_STANDARD_RANGES = ((16 / 255, 235 / 255), (64 / 1023, 940 / 1023), (95 / 1023, 685 / 1023))
_SAMPLE_COUNT = 20_000
_MAX_HAZE = 0.01
_MAX_GRAIN_SIGMA = 0.03
_MAX_RINGING = 0.35  # relative to the highest value within _RINGING_RADIUS
_RINGING_RADIUS = 16  # one macroblock
_MAX_RESIDUE = 0.035  # of inter-frame prediction, which is left at any distance from an edge
_SPECK_RADIUS = 6
_MIN_SPECK_COUNT = 6
_DOT, _LINE = 1, 2  # kinds of speck


def clean_matte(matte: Patch, display: Window, *, has_ringing: bool = False) -> Patch:
    """`matte` itself if it is clean; otherwise a float32 copy whose black is 0 and whose white is 1.

    `matte` is zero wherever `display` exceeds its window. `has_ringing` says that ringing is expected.
    """
    samples, neighbours = sample_matte(matte, display)
    black, noise_floor = _measure_black(samples, neighbours)
    white = _measure_white(samples, black)
    if black or noise_floor or white < 1:
        values = (np.nan_to_num(to_float(matte.pixels), nan=1).clip(0, 1) - black) / (white - black)
        values[values > 1 - MIN_MATTE_VALUE] = 1
        values = np.maximum(values, 0, dtype=np.float32)
        denoised = _remove_noise(values, noise_floor / (white - black), has_ringing)
        return Patch(values if denoised is None else denoised, matte.x, matte.y)
    bounds = get_mask_bounds(threshold_samples(matte.pixels, MIN_MATTE_VALUE))
    if bounds.is_empty:
        return matte
    window = bounds.add_margin(_SPECK_RADIUS).translate_by(matte.x, matte.y).intersect_with(matte.window)
    region = window.get_slices_in(matte.window)
    if (denoised := _remove_noise(to_float(matte.pixels[region]), 0, has_ringing)) is None:
        return matte
    values = np.zeros(matte.pixels.shape, np.float32)
    values[region] = denoised
    return Patch(values, matte.x, matte.y)


def fill_solid_areas(matte: Patch) -> Patch:
    """`matte` itself, unless its solid areas have dips of compression noise: then a float32 copy without them."""
    bounds = get_mask_bounds(threshold_samples(matte.pixels, 0.5))
    if bounds.is_empty:
        return matte
    region = bounds.get_slices_in(Window(0, 0, matte.window.width, matte.window.height))
    depths = 1 - to_float(matte.pixels[region])
    peaks = depths[_find_specks(depths, MIN_MATTE_VALUE / 4)]
    # Float formats keep the overshoot, which is as large as the dips.
    peaks = np.concatenate([peaks[peaks <= _MAX_RESIDUE], -depths[(depths < -MIN_MATTE_VALUE / 2) & (depths > -0.1)]])
    if not (noise := _estimate_amplitude(peaks, _MIN_SPECK_COUNT, max_lower_quartile=0.015)):
        return matte
    values = to_float(matte.pixels)
    values[region][depths <= max(1.5 * noise, _MAX_HAZE)] = 1
    return Patch(values, matte.x, matte.y)


def sample_matte(matte: Patch, display: Window) -> tuple[Floats, Floats]:
    """Values at fixed pseudo-random positions in `display`, and the values 2 pixels diagonally from each."""
    random = np.random.default_rng(0)
    rows = random.integers(display.height, size=_SAMPLE_COUNT) + display.y - matte.y
    columns = random.integers(display.width, size=_SAMPLE_COUNT) + display.x - matte.x
    height, width = matte.pixels.shape
    is_inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    samples = np.zeros((2, _SAMPLE_COUNT), np.float32)
    for values, offset in zip(samples, (0, 2), strict=True):
        positions = (rows[is_inside] + offset).clip(max=height - 1), (columns[is_inside] + offset).clip(max=width - 1)
        values[is_inside] = np.nan_to_num(to_float(matte.pixels[positions]), nan=1).clip(-1, 2)
    return samples[0], samples[1]


def _measure_black(samples: Floats, neighbours: Floats) -> tuple[float, float]:
    """The level of the background, and how far above that level its haze or grain reaches."""
    is_dark = samples < 0.5
    dark = samples[is_dark]
    if len(dark) < 0.02 * len(samples) or np.mean(dark > MIN_MATTE_VALUE) < 0.2:
        return 0, 0
    lowest, lower, median, upper = (float(value) for value in np.quantile(dark, (0.02, 0.25, 0.5, 0.75)))
    differences = np.abs(dark - neighbours[is_dark])
    # For Gaussian noise the median difference is 0.95 sigma. A smooth ramp has almost none.
    sigma = float(np.median(differences)) / 0.95
    is_faint = (dark > MIN_MATTE_VALUE) & (dark <= _MAX_HAZE)
    if median <= MIN_MATTE_VALUE:
        # Noise that was clipped at zero: a pixel's neighbour is as often black as any other pixel.
        is_uncorrelated = np.mean(neighbours[is_dark][dark > MIN_MATTE_VALUE] <= MIN_MATTE_VALUE) > 0.6 * np.mean(
            dark <= MIN_MATTE_VALUE
        )
        sigma = max(sigma, float(np.quantile(dark, 0.9)) / 1.28)
        if is_uncorrelated and sigma <= _MAX_GRAIN_SIGMA:
            return 0, 6 * sigma
    elif sigma <= _MAX_GRAIN_SIGMA and upper - lower <= min(median, _MAX_HAZE / 2) + 2 * sigma:
        # A true black below the plateau, or nothing above it, marks a semi-transparent object instead.
        is_lowest = median <= 2 * _MAX_HAZE or lowest >= median - 4 * sigma - 0.06
        is_lowest &= median <= 2 * _MAX_HAZE + 3 * sigma or lowest > MIN_MATTE_VALUE
        if is_lowest and (median <= 0.25 or samples.max() > median + 0.25):
            return median, max(6 * sigma, 3 * (upper - lower))
    # Haze over part of the frame. The faint margin of a soft edge is narrower than the rest of that edge.
    if int(is_faint.sum()) > max(len(samples) // 4, 5 * int(np.count_nonzero(dark > _MAX_HAZE))):
        return 0, 1.25 * float(np.quantile(dark[is_faint], 0.98))
    return 0, 0


def _measure_white(samples: Floats, black: float) -> float:
    """The level of solid areas: a standard one that `black` implies, or a plateau just below 1."""
    bright = samples[samples > (1 + black) / 2]
    lower, median, upper = np.quantile(bright, (0.4, 0.6, 0.8)).tolist() if len(bright) >= 20 else (0, 0, 0)
    for standard_black, standard_white in _STANDARD_RANGES:
        if abs(black - standard_black) < 0.0001 and median < standard_white + 0.02:
            return standard_white
    is_plateau = upper - lower < (0.02 if black else 1e-4) and (black or bright.max(initial=0) == median)
    return (
        float(median) if is_plateau and (0.85 if black > 2 * _MAX_HAZE else 0.99) <= median < 1 - MIN_MATTE_VALUE else 1
    )


def _remove_noise(values: Floats, noise_floor: float, has_ringing: bool) -> Floats | None:
    """None if `values` has neither a `noise_floor` nor specks."""
    specks = _find_specks(values, max(MIN_MATTE_VALUE, noise_floor))
    if not (noise_floor or has_ringing) and len(specks[0]) < _MIN_SPECK_COUNT:
        return None
    values = np.nan_to_num(values, nan=1).clip(0, 1)
    ringing_limit = _MAX_RINGING * cv2.dilate(values, np.ones((2 * _RINGING_RADIUS + 1,) * 2, np.uint8))
    peaks = values[specks]
    is_ringing = peaks < ringing_limit[specks]
    ringing = _estimate_amplitude(peaks[is_ringing], 1 if has_ringing else _MIN_SPECK_COUNT, max_lower_quartile=0.1)
    ringing = max(ringing, 2 * _MAX_HAZE * has_ringing)
    residue_peaks = peaks[~is_ringing & (peaks <= _MAX_RESIDUE)]
    residue = _estimate_amplitude(residue_peaks, 2 * _MIN_SPECK_COUNT, max_lower_quartile=0.015)
    noise_floor = max(noise_floor, residue, min(ringing, 1.25 * _MAX_HAZE))
    if not noise_floor:
        return None
    threshold = np.maximum(np.minimum(ringing_limit, ringing), noise_floor, dtype=np.float32)
    is_signal = values > threshold
    # Noise averages out over a few pixels, and a faint, wide wire does not.
    average = cv2.blur(np.where(values > max(ringing, 2 * noise_floor), np.float32(0), values), (7, 7))
    is_faint_signal = average > np.maximum(0.18 * threshold, 1.25 * _MAX_HAZE)
    is_faint_signal = cv2.morphologyEx(is_faint_signal.view(np.uint8), cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))
    denoised = np.where(is_signal, values, average * is_faint_signal)
    denoised[values >= 1 - max(ringing, noise_floor)] = 1
    return _harden_edges(denoised) if ringing else denoised


def _estimate_amplitude(peaks: Floats, min_count: int, max_lower_quartile: float) -> float:
    """A bound on the noise that has these `peaks`; 0 if they are too few, or too uniformly high, to be noise."""
    if len(peaks) < min_count or np.quantile(peaks, 0.25) > max_lower_quartile:
        return 0
    return min(1.5 * float(peaks.max()), 8 * float(np.quantile(peaks, 0.9)), _MAX_RINGING)


def _harden_edges(values: Floats) -> Floats:
    """Where a matte was binary before compression, the pixels on either side of its edges are 0 or 1 again."""
    is_solid, neighbourhood = (values > 0.5).view(np.uint8), np.ones((3, 3), np.uint8)
    is_edge = cv2.morphologyEx(is_solid, cv2.MORPH_GRADIENT, neighbourhood).view(bool)
    edge = values[is_edge]
    if len(edge) and np.mean(np.abs(edge - 0.5) < 0.25) < 0.05 and np.median(edge[edge > 0.5]) == 1:
        # A faint wire that crosses the edge stays connected to it.
        is_faint = (values > 0) & ~is_edge & (is_solid == 0)
        is_faint = cv2.morphologyEx(is_faint.view(np.uint8), cv2.MORPH_OPEN, neighbourhood)
        values[is_edge] = np.where(edge > 0.5, 1, edge * cv2.dilate(is_faint, neighbourhood)[is_edge])
    return values


def _find_specks(values: Floats, floor: float) -> tuple[Pixels, Pixels]:
    """Rows and columns of the peaks of noise. The dots into which a sub-pixel wire aliases are not among them."""
    kinds = np.zeros(values.shape, np.uint8)
    if not _mark_specks(values, floor, kinds):
        return np.empty(0, np.intp), np.empty(0, np.intp)
    rows, columns = np.nonzero(kinds)
    is_collinear = np.zeros(len(rows), bool)
    _mark_collinear(kinds, rows, columns, is_collinear)
    # If most are on dotted wires, the others are where those cross or end.
    is_noise = ~is_collinear & (is_collinear.mean() < 0.5)
    return rows[is_noise], columns[is_noise]


@compile_kernel
def _mark_collinear(kinds: Pixels, rows: Pixels, columns: Pixels, is_collinear: Mask) -> None:
    """Marks each dot that lies within a pixel of one line with all the dots around it, of which there are several."""
    radius = 2 * _SPECK_RADIUS
    for index in range(len(rows)):
        y, x = rows[index], columns[index]
        count = xx = xy = yy = 0.0
        for row in range(max(y - radius, 0), min(y + radius + 1, kinds.shape[0])):
            for column in range(max(x - radius, 0), min(x + radius + 1, kinds.shape[1])):
                if kinds[row, column] == _DOT:
                    count += 1
                    xx, xy, yy = xx + (column - x) ** 2, xy + (column - x) * (row - y), yy + (row - y) ** 2
        minor_moment = (xx + yy - np.hypot(xx - yy, 2 * xy)) / 2
        is_collinear[index] = kinds[y, x] == _DOT and count >= 3 and minor_moment < 0.5 * count


@compile_kernel
def _mark_specks(values: Floats, floor: float, kinds: Pixels) -> int:
    """Marks and counts the peaks between `floor` and _MAX_RINGING that fall to 40% within _SPECK_RADIUS all round.

    A wire is never a speck, because it continues along its length. An axis-aligned edge rings in straight lines, and
    those are marked as several specks: one faint line, or two of any height, reach _MIN_SPECK_COUNT.
    """
    height, width = values.shape
    side = 2 * _SPECK_RADIUS + 1
    is_visited = np.zeros((side, side), np.bool_)
    stack = np.empty((side * side, 2), np.int64)
    speck_count = 0
    for y in range(height):
        for x in range(width):
            peak = values[y, x]
            if not floor < peak < _MAX_RINGING:
                continue
            # Of equal values only the first in raster order is a peak.
            if (x and values[y, x - 1] >= peak) or (y and values[y - 1, x] >= peak):
                continue
            if (x + 1 < width and values[y, x + 1] > peak) or (y + 1 < height and values[y + 1, x] > peak):
                continue
            line_weight = _MIN_SPECK_COUNT if peak <= _MAX_RESIDUE else _MIN_SPECK_COUNT // 2
            if _is_isolated(values, y, x, is_visited, stack):
                kinds[y, x] = _DOT
                speck_count += 1
            elif _is_ringing_line(values[y, :], values[:, x], x, y):
                kinds[y : y + line_weight, x] = _LINE
                speck_count += 1
            elif _is_ringing_line(values[:, x], values[y, :], y, x):
                kinds[y, x : x + line_weight] = _LINE
                speck_count += 1
    return speck_count


@compile_kernel
def _is_isolated(values: Floats, y: int, x: int, is_visited: Mask, stack: Pixels) -> bool:
    """Flood-fills from the peak at `y`, `x`. `is_visited` and `stack` are scratch arrays."""
    peak = values[y, x]
    is_visited[:] = False
    stack[0, 0], stack[0, 1], stack_size = y, x, 1
    is_visited[_SPECK_RADIUS, _SPECK_RADIUS] = True
    while stack_size:
        stack_size -= 1
        centre_y, centre_x = stack[stack_size, 0], stack[stack_size, 1]
        for row in range(max(centre_y - 1, 0), min(centre_y + 2, values.shape[0])):
            for column in range(max(centre_x - 1, 0), min(centre_x + 2, values.shape[1])):
                if values[row, column] < 0.4 * peak:
                    continue
                if values[row, column] > peak or max(abs(row - y), abs(column - x)) > _SPECK_RADIUS:
                    return False
                if not is_visited[row - y + _SPECK_RADIUS, column - x + _SPECK_RADIUS]:
                    is_visited[row - y + _SPECK_RADIUS, column - x + _SPECK_RADIUS] = True
                    stack[stack_size, 0], stack[stack_size, 1] = row, column
                    stack_size += 1
    return True


@compile_kernel
def _is_ringing_line(across: Floats, along: Floats, across_index: int, along_index: int) -> bool:
    """Whether the peak where the two profiles cross starts a narrow, constant line beside a solid area."""
    peak, profile = along[along_index], across[max(across_index - 7, 0) : across_index + 8]
    if along_index + 8 > len(along) or not (along[along_index : along_index + 8] == peak).all():
        return False
    before, after = across[max(across_index - 3, 0) : across_index + 1], across[across_index : across_index + 4]
    return bool(max(before.min(), after.min()) < 0.4 * peak and peak < _MAX_RINGING / 3 and profile.max() > 0.9)
