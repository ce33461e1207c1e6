"""Rectangles of pixels. Coordinates are OpenEXR's: absolute, x to the right, y down."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[Any]
Floats = NDArray[Any]  # float32, which the stubs of NumPy and OpenCV lose track of
Mask = NDArray[np.bool_]


class Window(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def right(self) -> int:
        """One past the last column."""
        return self.x + self.width

    @property
    def bottom(self) -> int:
        """One past the last row."""
        return self.y + self.height

    @property
    def centre(self) -> complex:
        """As x + yj."""
        return complex(self.x + self.width / 2, self.y + self.height / 2)

    @property
    def is_empty(self) -> bool:
        return self.width <= 0 or self.height <= 0

    def __str__(self) -> str:
        return f"{self.width}x{self.height}" + (f"{self.x:+d}{self.y:+d}" if self.x or self.y else "")

    def add_margin(self, margin: int) -> Window:
        return Window(self.x - margin, self.y - margin, self.width + 2 * margin, self.height + 2 * margin)

    def translate_by(self, x: int, y: int) -> Window:
        return Window(self.x + x, self.y + y, self.width, self.height)

    def align_to_grid(self, step: int) -> Window:
        """The smallest window around this one whose edges are multiples of `step`."""
        x, y = self.x // step * step, self.y // step * step
        return Window(x, y, -(-self.right // step) * step - x, -(-self.bottom // step) * step - y)

    def intersect_with(self, other: Window) -> Window:
        x, y = max(self.x, other.x), max(self.y, other.y)
        return Window(x, y, max(0, min(self.right, other.right) - x), max(0, min(self.bottom, other.bottom) - y))

    def union_with(self, other: Window) -> Window:
        x, y = min(self.x, other.x), min(self.y, other.y)
        return Window(x, y, max(self.right, other.right) - x, max(self.bottom, other.bottom) - y)

    def get_slices_in(self, outer: Window) -> tuple[slice, slice]:
        """Rows and columns of this window in an array that covers `outer`, which must contain it."""
        return slice(self.y - outer.y, self.bottom - outer.y), slice(self.x - outer.x, self.right - outer.x)


@dataclass(frozen=True)
class Geometry:
    """A frame's `data` window, which holds its pixels, and its `display` window, which is its format."""

    data: Window
    display: Window
    pixel_aspect: float = 1.0


@dataclass(frozen=True)
class Patch:
    """An array [rows, columns, ...] and the position of its top left pixel."""

    pixels: Pixels
    x: int = 0
    y: int = 0

    @property
    def window(self) -> Window:
        return Window(self.x, self.y, self.pixels.shape[1], self.pixels.shape[0])

    def extract_window(self, window: Window, outside: float = 0) -> Pixels:
        """A copy of the pixels in `window`, with `outside` wherever the patch has none."""
        left, top = window.x - self.x, window.y - self.y
        if min(left, top) >= 0:
            inside = self.pixels[top : top + window.height, left : left + window.width]
            if inside.shape[:2] == (window.height, window.width):
                return inside.copy()
        overlap = window.intersect_with(self.window)
        pixels = np.full((window.height, window.width, *self.pixels.shape[2:]), outside, self.pixels.dtype)
        if not overlap.is_empty:
            pixels[overlap.get_slices_in(window)] = self.pixels[overlap.get_slices_in(self.window)]
        return pixels
