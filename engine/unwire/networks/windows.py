"""Partitioning token maps into windows, and the inverse."""

from collections.abc import Sequence

from torch import Tensor

from unwire.networks.config import TILE_SIZE, WINDOWS_PER_SIDE
from unwire.networks.filters import build_area_mean, filter_rows, resize_cells

TOKENS_PER_SIDE = TILE_SIZE // 8
"""Tokens along a tile's side."""
WINDOW_SIZE = TOKENS_PER_SIDE // WINDOWS_PER_SIDE
"""Tokens along the side of one of RAA's windows."""


def partition_windows(x: Tensor, height: int, width: int) -> Tensor:
    """[B, T, H, W, C] to [B, T, windows, height * width, C], in raster order."""
    b, t, _, w, c = x.shape
    x = x.reshape(-1, height, w // width, width * c).transpose(1, 2)
    return x.reshape(b, t, -1, height * width, c)


def merge_windows(x: Tensor, height: int, width: int, shape: Sequence[int]) -> Tensor:
    """Invert `partition_windows`, for maps of `shape` [..., H, W, C]."""
    return x.reshape(-1, shape[-2] // width, height, width * shape[-1]).transpose(1, 2).reshape(shape)


def average_windows(tokens: Tensor) -> Tensor:
    """[B, T, H, W, C] to the mean of each of RAA's windows, [B, T, 16, C]. A strip's windows are narrower."""
    rows = tokens.unflatten(2, (WINDOWS_PER_SIDE, WINDOW_SIZE)).mean(3)
    return filter_rows(rows.mT, build_area_mean, WINDOWS_PER_SIDE).mT.flatten(2, 3)


def expand_to_tokens(values: Tensor, column_count: int = TOKENS_PER_SIDE) -> Tensor:
    """A value for each of RAA's windows [B, T, 16], repeated over its tokens: [B, T, 12, column_count, 1]."""
    grid = values.unflatten(2, (WINDOWS_PER_SIDE, WINDOWS_PER_SIDE))
    return resize_cells(grid, TOKENS_PER_SIDE, column_count)[..., None]
