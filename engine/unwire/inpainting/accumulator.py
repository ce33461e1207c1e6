"""Sparse storage for the fill of one hole."""

import copy

import numpy as np

from unwire.imaging.window import Floats, Mask, Patch, Pixels, Window
from unwire.kernels import compile_kernel


class FillAccumulator:
    """The weighted mean of the tiles added, for each pixel of `hole`. `y` and `x` are absolute, in raster order."""

    def __init__(self, hole: Patch, channels: int = 3) -> None:
        self.hole = hole
        y, x = np.divmod(np.flatnonzero(hole.pixels), hole.window.width)
        self.y, self.x = y + hole.y, x + hole.x
        self._row_starts = np.searchsorted(y, np.arange(hole.window.height + 1))
        self._sums = np.zeros((len(x), channels + 1))  # the last column is the weight

    def create_empty(self, channels: int = 3) -> FillAccumulator:
        """Return an empty accumulator for the same hole."""
        other = copy.copy(self)
        other._sums = np.zeros((len(self.x), channels + 1))
        return other

    def create_filled(self, values: Floats) -> FillAccumulator:
        """Return an accumulator for the same hole whose means are `values` [pixels, channels]."""
        other = copy.copy(self)
        other._sums = np.column_stack([values, np.ones(len(values))])
        return other

    def add(self, window: Window, mask: Mask, values: Floats, weights: Floats) -> None:
        """The arrays cover `window`, and `mask` lies inside the hole."""
        arrays = (np.ascontiguousarray(array, np.float32) for array in (values, weights))
        _add_weighted(self._sums, self._find_entries(window), np.ascontiguousarray(mask), *arrays)

    def copy_to(self, window: Window, pixels: Floats) -> Mask:
        """Write the pixels filled so far into `pixels`, which covers `window`, and return their mask."""
        return _copy_means(self._sums, self._find_entries(window), pixels)

    def compute_mean(self) -> Floats:
        return (self._sums[:, :-1] / np.maximum(self._sums[:, -1:], 1e-300)).astype(np.float32)

    def _find_entries(self, window: Window) -> Pixels:
        return _find_entries(self.x, self._row_starts, window.x, window.y - self.hole.y, window.width, window.height)


@compile_kernel
def _find_entries(columns: Pixels, row_starts: Pixels, x: int, y: int, width: int, height: int) -> Pixels:
    """Return [pixels, (index, row, column)] for the hole's pixels in a window."""
    top, bottom = (min(max(y, 0), len(row_starts) - 1), min(max(y + height, 0), len(row_starts) - 1))
    entries, count = np.empty((min(width * height, row_starts[bottom] - row_starts[top]), 3), np.int64), 0
    for row in range(top, bottom):
        for pixel_index in range(row_starts[row], row_starts[row + 1]):
            if x <= columns[pixel_index] < x + width:
                entries[count, 0], entries[count, 1], entries[count, 2] = pixel_index, row - y, columns[pixel_index] - x
                count += 1
    return entries[:count]


@compile_kernel
def _add_weighted(sums: Floats, entries: Pixels, mask: Mask, values: Floats, weights: Floats) -> None:
    for index in range(len(entries)):
        pixel_index, y, x = entries[index, 0], entries[index, 1], entries[index, 2]
        if mask[y, x]:
            for channel in range(values.shape[2]):
                sums[pixel_index, channel] += np.float64(weights[y, x]) * values[y, x, channel]
            sums[pixel_index, -1] += weights[y, x]


@compile_kernel
def _copy_means(sums: Floats, entries: Pixels, pixels: Floats) -> Mask:
    filled_mask = np.zeros(pixels.shape[:2], np.bool_)
    for index in range(len(entries)):
        pixel_index, y, x = entries[index, 0], entries[index, 1], entries[index, 2]
        if sums[pixel_index, -1] > 0:
            filled_mask[y, x] = True
            for channel in range(pixels.shape[2]):
                pixels[y, x, channel] = sums[pixel_index, channel] / sums[pixel_index, -1]
    return filled_mask
