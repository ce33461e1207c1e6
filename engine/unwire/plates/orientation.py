"""Converting between storage order and display order. An orientation is a TIFF/Exif code from 1 to 8."""

from unwire.imaging.window import Pixels

UPRIGHT = 1


def is_transposed(orientation: int) -> bool:
    """Whether stored rows are displayed as columns."""
    return orientation >= 5


def _flip_axes(pixels: Pixels, orientation: int) -> Pixels:
    row_step = -1 if orientation in (3, 4, 7, 8) else 1
    column_step = -1 if orientation in (2, 3, 6, 7) else 1
    return pixels[::row_step, ::column_step]


def to_display_order(stored: Pixels, orientation: int) -> Pixels:
    """A view of `stored` [rows, columns, ...] whose first pixel is the top left one on screen."""
    return _flip_axes(stored.swapaxes(0, 1) if is_transposed(orientation) else stored, orientation)


def to_storage_order(displayed: Pixels, orientation: int) -> Pixels:
    """The inverse of `to_display_order`."""
    flipped = _flip_axes(displayed, orientation)
    return flipped.swapaxes(0, 1) if is_transposed(orientation) else flipped
