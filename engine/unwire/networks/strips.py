"""The geometry of a strip: the sheared part of a tile that follows a wire. Does not import PyTorch.

A strip has a tile's rows and fewer columns. Each row is shifted by a whole number of pixels, so that no pixel is
resampled, and the wire runs down the middle.
"""

from typing import Any

from unwire.networks.config import TILE_SIZE

RAFORMER_STRIP_WIDTHS = (32, 40, 48, 64)
"""Multiples of a token's 8 pixels that both sizes of attention window can divide evenly."""
REFINER_STRIP_WIDTHS = (32, 48, 64)
"""Multiples of the U-Net's stride."""
SLOPE_STEP = 1 / 64
"""A slope is a multiple of this, so that its row shifts are exact in float32."""


def compute_row_shifts(rows: Any, slope: Any) -> Any:
    """Return the shift of each of `rows` from the middle row's, in columns. Takes arrays or tensors."""
    return (rows * slope + (0.5 - TILE_SIZE // 2 * slope)) // 1
