"""Compressing highlights for the network's input, and clamping its output to a plausible range."""

import cv2
import numpy as np

from unwire.imaging.masks import compute_distance_map
from unwire.imaging.statistics import compute_median_magnitude
from unwire.imaging.window import Floats, Mask, Pixels
from unwire.inpainting.strips import Strip
from unwire.inpainting.tiles import TILE_SIZE
from unwire.kernels import compile_kernel

_KNEE_RATIO = 16  # to the tile's median value
_MAX_VALUE = 1e30


@compile_kernel
def compute_knee(linear_rgb: Floats, invalid_mask: Mask) -> float:
    """Return the value above which highlights are compressed, so that one glint does not dominate the tile."""
    samples = np.empty(linear_rgb.size, np.float32)
    count, total = 0, 0.0
    for y in range(0, invalid_mask.shape[0], 3):
        for x in range(0, invalid_mask.shape[1], 3):
            for channel in range(0 if invalid_mask[y, x] else 3):
                samples[count] = linear_rgb[y, x, channel]
                count, total = count + 1, total + abs(linear_rgb[y, x, channel])
    knee = max(_KNEE_RATIO * compute_median_magnitude(samples[:count]), total / max(count, 1) / _KNEE_RATIO)
    return knee if knee > 0 else _MAX_VALUE


@compile_kernel
def compress_highlights(linear_rgb: Floats, knee: float, planes: Floats) -> None:
    """Write `linear_rgb` [rows, columns, 3] to `planes` [3, rows, columns], with a square-root curve above `knee`."""
    values, flat_planes = linear_rgb.reshape(-1), planes.reshape(3, -1)
    limit = np.float32(knee)
    for index in range(flat_planes.shape[1]):
        for channel in range(3):
            flat_planes[channel, index] = values[3 * index + channel]
    compressed = planes.reshape(-1)
    highlight_count = 0
    for index in range(len(compressed)):
        highlight_count += abs(compressed[index]) > limit
    for index in range(len(compressed) if highlight_count else 0):
        if abs(compressed[index]) > limit:
            compressed[index] = np.copysign(2 * np.sqrt(abs(compressed[index]) * knee) - knee, compressed[index])


@compile_kernel
def expand_highlights(planes: Floats, knee: float) -> Floats:
    """Invert `compress_highlights`. NaN becomes 0."""
    linear_rgb = np.empty((*planes.shape[1:], 3), np.float32)
    for y in range(linear_rgb.shape[0]):
        for x in range(linear_rgb.shape[1]):
            for channel in range(3):
                value = planes[channel, y, x]
                if abs(value) > knee:
                    value = np.copysign(min((abs(value) + knee) ** 2 / (4 * knee), _MAX_VALUE), value)
                linear_rgb[y, x, channel] = 0 if np.isnan(value) else value
    return linear_rgb


class ValueRange:
    """For each pixel of a tile's hole, the range of the valid pixels near it and of the reference pixels behind it.

    The network's error scales with the tile's brightest value, and would be visible in a flat shadow next to a lamp.
    """

    def __init__(self, linear_rgb: Floats, invalid_mask: Mask, strip: Strip, hole: Mask) -> None:
        """The arrays cover `strip`. `hole` is the part of `invalid_mask` to fill."""
        self._strip = strip
        self._hole = hole
        self._has_context = not invalid_mask.all()
        interior = slice(TILE_SIZE // 8, -TILE_SIZE // 8), slice(strip.width // 8, -strip.width // 8)
        depth = compute_distance_map(~invalid_mask)[interior][hole[interior]].max(initial=0)
        kernel = np.ones((2 * int(min(depth, TILE_SIZE)) + 9,) * 2, np.uint8)
        self._low = cv2.erode(_replace_invalid(linear_rgb, invalid_mask, _MAX_VALUE), kernel)
        self._high = cv2.dilate(_replace_invalid(linear_rgb, invalid_mask, -_MAX_VALUE), kernel)

    def include_reference(self, linear_rgb: Floats, invalid_mask: Mask, flow: Floats) -> Mask:
        """Extend the range by the pixels that `flow` [2, rows, columns] points to. Return where those are valid."""
        geometry = self._hole, self._strip.row_starts, float(self._strip.slope)
        return _extend_range(self._low, self._high, *geometry, linear_rgb, invalid_mask, flow)

    def clamp_fill(self, fill: Floats) -> None:
        if self._has_context:
            _clamp_to_range(fill, self._low, self._high, self._hole)


@compile_kernel
def _replace_invalid(linear_rgb: Floats, invalid_mask: Mask, value: float) -> Floats:
    result = linear_rgb.copy()
    for y in range(invalid_mask.shape[0]):
        for x in range(invalid_mask.shape[1]):
            if invalid_mask[y, x]:
                result[y, x, 0] = result[y, x, 1] = result[y, x, 2] = value
    return result


@compile_kernel
def _extend_range(
    low: Floats,
    high: Floats,
    hole: Mask,
    row_starts: Pixels,
    slope: float,
    linear_rgb: Floats,
    invalid: Mask,
    flow: Floats,
) -> Mask:
    height, width = hole.shape
    valid_mask = np.ones(hole.shape, np.bool_)
    for y in range(height):
        for x in range(width):
            if not hole[y, x]:
                continue
            valid_mask[y, x] = False
            tile_x, source_y = row_starts[y] + x + flow[0, y, x] + slope * flow[1, y, x], y + flow[1, y, x]
            if not 0 <= source_y + 0.5 < height:
                continue
            top = int(max(source_y, 0))
            bottom = min(top + 1, height - 1)
            top_x, bottom_x = tile_x - row_starts[top], tile_x - row_starts[bottom]
            if not (bottom_x >= -0.5 and top_x + 0.5 < width):
                continue
            top_left, bottom_left = int(max(top_x, 0)), int(max(bottom_x, 0))
            top_right, bottom_right = min(top_left + 1, width - 1), min(bottom_left + 1, width - 1)
            is_top_invalid = invalid[top, top_left] | invalid[top, top_right]
            if is_top_invalid | invalid[bottom, bottom_left] | invalid[bottom, bottom_right]:
                continue
            valid_mask[y, x] = True
            for channel in range(3):
                a, b = linear_rgb[top, top_left, channel], linear_rgb[top, top_right, channel]
                c, d = linear_rgb[bottom, bottom_left, channel], linear_rgb[bottom, bottom_right, channel]
                low[y, x, channel] = min(low[y, x, channel], a, b, c, d)
                high[y, x, channel] = max(high[y, x, channel], a, b, c, d)
    return valid_mask


@compile_kernel
def _clamp_to_range(fill: Floats, lows: Floats, highs: Floats, hole: Mask) -> None:
    for y in range(hole.shape[0]):
        for x in range(hole.shape[1]):
            for channel in range(3 if hole[y, x] else 0):
                low, high = lows[y, x, channel], highs[y, x, channel]
                if low <= high:
                    margin = (high - low) / 2
                    # The margin alone would let a dark pixel next to a bright one reach zero.
                    minimum = max(low - margin, low / 4) if low >= 0 else low - margin
                    fill[y, x, channel] = min(max(fill[y, x, channel], minimum), high + margin)
