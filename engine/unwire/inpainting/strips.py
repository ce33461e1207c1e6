"""Fitting a strip to the wire in a tile, and moving pixels between the two."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unwire.imaging.window import Floats, Mask, Pixels
from unwire.kernels import compile_kernel
from unwire.networks.config import TILE_SIZE
from unwire.networks.strips import SLOPE_STEP, compute_row_shifts

_SLOPES = np.arange(0, 1 + SLOPE_STEP, SLOPE_STEP)
_ROW_SHIFTS = compute_row_shifts(np.arange(TILE_SIZE), _SLOPES[:, None]).astype(np.int64)
_SLOPE_COST = 3
"""Columns of context that a slope of 1 must gain, so that a short hole is not sheared needlessly."""


@dataclass(frozen=True)
class Strip:
    """The default is the tile itself, at any scale. Otherwise the tile is transposed, then flipped, if so flagged.

    That makes `slope` from 0 to 1. `left` is the first column of the middle row.
    """

    width: int = TILE_SIZE
    left: int = 0
    slope: float = 0
    is_transposed: bool = False
    is_flipped: bool = False

    @functools.cached_property
    def row_starts(self) -> Pixels:
        """The first column of each row, in the oriented tile."""
        return self.left + _ROW_SHIFTS[round(self.slope / SLOPE_STEP)]

    def extract_pixels(self, tile: Pixels) -> Pixels:
        """Map [96, 96, ...] to [96, width, ...]. Beyond the tile, each row's last pixel is replicated."""
        return self._take_pixels(tile, self._mapping[0])

    def extract_mask(self, mask: Mask, *, outside: bool = False) -> Mask:
        """As `extract_pixels`, with `outside` beyond the tile."""
        if self.width == TILE_SIZE:
            return mask
        strip, is_inside = self.extract_pixels(mask), self._mapping[2]
        return strip | ~is_inside if outside else strip & is_inside

    def restore_pixels(self, strip: Pixels) -> Pixels:
        """Map [96, width, ...] to [96, 96, ...]. Beyond the strip, each row's last pixel is replicated."""
        return self._take_pixels(strip, self._mapping[1])

    def restore_flow(self, flow: Floats) -> Floats:
        """Map a network's `flow` [(x, y), 96, width] to the tile's pixels and axes, as [96, 96, (x, y)]."""
        components = [flow[0] + np.float32(self.slope) * flow[1], -flow[1] if self.is_flipped else flow[1]]
        return self.restore_pixels(np.stack(components[::-1] if self.is_transposed else components, 2))

    @functools.cached_property
    def _mapping(self) -> tuple[Pixels, Pixels, Mask]:
        return _map_pixels(self.row_starts, self.width, self.is_transposed, self.is_flipped)

    def _take_pixels(self, pixels: Pixels, indices: Pixels) -> Pixels:
        return pixels if self.width == TILE_SIZE else pixels.reshape(-1, *pixels.shape[2:]).take(indices, 0)


def fit_strip(mask: Mask, widths: Sequence[int], margin: int, relative_margin: float = 0) -> Strip:
    """Return the narrowest strip, of one of the ascending `widths`, with `margin` columns on each side of `mask`.

    The margin is also at least `relative_margin` times the mask's width. Return the tile if no strip is wide enough.
    """
    orientation, slope_index, first, last = _fit_line(np.ascontiguousarray(mask), _ROW_SHIFTS)
    mask_width = last - first + 1
    for width in widths:
        if mask_width + 2 * max(margin, relative_margin * mask_width) <= width:
            left = (first + last + 1 - width) // 2
            return Strip(width, left, slope_index * SLOPE_STEP, orientation >= 2, orientation % 2 == 1)
    return Strip()


@compile_kernel
def _map_pixels(row_starts: Pixels, width: int, is_transposed: bool, is_flipped: bool) -> tuple[Pixels, Pixels, Mask]:
    """Return flat indices into the tile for the strip's pixels, the reverse, and which pixels are in the tile."""
    tile_indices, strip_indices = np.empty((TILE_SIZE, width), np.intp), np.empty((TILE_SIZE, TILE_SIZE), np.intp)
    is_inside = np.empty((TILE_SIZE, width), np.bool_)
    row_step, column_step = (1, TILE_SIZE) if is_transposed else (TILE_SIZE, 1)
    flat_strip_indices = strip_indices.reshape(-1)
    for row in range(TILE_SIZE):
        origin = row_step * (TILE_SIZE - 1 - row if is_flipped else row)
        start = row_starts[row]
        for column in range(width):
            is_inside[row, column] = 0 <= start + column < TILE_SIZE
            tile_indices[row, column] = origin + column_step * min(max(start + column, 0), TILE_SIZE - 1)
        for column in range(TILE_SIZE):
            flat_strip_indices[origin + column_step * column] = row * width + min(max(column - start, 0), width - 1)
    return tile_indices, strip_indices, is_inside


@compile_kernel
def _fit_line(mask: Mask, row_shifts: Pixels) -> tuple[int, int, int, int]:
    """Return the orientation and slope index at which `mask` is narrowest, and its first and last column then.

    The orientation is 2 if transposed, plus 1 if flipped.
    """
    limit = 4 * TILE_SIZE
    firsts, lasts = np.empty((4, TILE_SIZE), np.int64), np.empty((4, TILE_SIZE), np.int64)
    firsts[:], lasts[:] = limit, -limit
    for y in range(TILE_SIZE):
        for x in range(TILE_SIZE):
            if mask[y, x]:
                firsts[0, y] = firsts[1, -1 - y] = min(firsts[0, y], x)
                firsts[2, x] = firsts[3, -1 - x] = min(firsts[2, x], y)
                lasts[0, y] = lasts[1, -1 - y] = x
                lasts[2, x] = lasts[3, -1 - x] = y
    lowest_cost, best_orientation, best_index, best_first, best_last = np.inf, 0, 0, 0, 0
    for orientation in range(4):
        for index in range(len(row_shifts)):
            first, last = limit, -limit
            for row in range(TILE_SIZE):
                first = min(first, firsts[orientation, row] - row_shifts[index, row])
                last = max(last, lasts[orientation, row] - row_shifts[index, row])
            cost = last - first + _SLOPE_COST * SLOPE_STEP * index
            if cost < lowest_cost:
                lowest_cost, best_orientation, best_index, best_first, best_last = cost, orientation, index, first, last
    return best_orientation, best_index, best_first, best_last
