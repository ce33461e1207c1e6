"""A window of a frame in scene-linear RGB, at a size for viewing."""

import cv2
import numpy as np

from unwire.imaging.window import Floats, Geometry, Patch, Window
from unwire.plates.colour import Encoding

_MAX_VALUE = 65504


def fit_size(geometry: Geometry, max_size: tuple[int, int]) -> tuple[int, int]:
    """Return the largest (width, height) within `max_size` that shows the display window with square pixels."""
    width, height = geometry.display.width * geometry.pixel_aspect, geometry.display.height
    scale = min(max_size[0] / width, max_size[1] / height)
    return max(1, round(width * scale)), max(1, round(height * scale))


def resample_window(colour: Patch, encoding: Encoding, window: Window, size: tuple[int, int]) -> Floats:
    """Return `window` of `colour` at `size`, as finite values. From twice their size, pixels are repeated."""
    pixels = colour.extract_window(window)
    scale = min(size[0] / window.width, size[1] / window.height)
    interpolation = cv2.INTER_NEAREST_EXACT if scale >= 2 else cv2.INTER_LINEAR if scale >= 1 else cv2.INTER_AREA
    linear_rgb = np.nan_to_num(encoding.to_linear(pixels), copy=False, posinf=_MAX_VALUE, neginf=0)
    return cv2.resize(linear_rgb, size, interpolation=interpolation)
