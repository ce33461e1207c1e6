"""Blurs, and the decomposition of an image into frequency bands."""

import cv2
import numpy as np

from unwire.imaging.window import Floats, Mask
from unwire.kernels import compile_kernel


def blur_image(pixels: Floats, sigma: float) -> Floats:
    return cv2.GaussianBlur(pixels, (2 * round(2 * sigma) + 1,) * 2, sigma)


def extract_fine_band(pixels: Floats) -> Floats:
    """Return the highest frequency band, in which grain is measured and matched."""
    return pixels - blur_image(pixels, 1)


def erode_mask(mask: Mask, margin: int, *, outside: bool = False) -> Mask:
    """Erode by a square. `outside` is the value beyond the array."""
    kernel = np.ones((2 * margin + 1,) * 2, np.uint8)
    return cv2.erode(mask.view(np.uint8), kernel, borderValue=int(outside)).view(bool)


def sum_channels(pixels: Floats) -> Floats:
    """Equivalent to `pixels.sum(axis=2)`, which NumPy computes slowly along so short an axis."""
    return cv2.transform(pixels, np.ones((1, 3), np.float32))


class BandDecomposition:
    """`bands` [2, rows, columns, 3] holds the fine and the middle band, divided by `sqrt_rgb`.

    `magnitudes` [2, rows, columns] is the L1 norm of `bands` over the channels, and `sqrt_sum` that of `sqrt_rgb`.
    """

    def __init__(self, linear_rgb: Floats) -> None:
        self.low_band = blur_image(linear_rgb, 2.5)
        components = _decompose_image(linear_rgb, blur_image(linear_rgb, 1), self.low_band)
        self.brightness, self.sqrt_rgb, self.sqrt_sum, self.bands, self.magnitudes = components

    def compute_activity(self) -> Floats:
        """Return the local magnitude of the middle band, which measures image structure rather than grain."""
        return blur_image(self.magnitudes[1], 1.5)


@compile_kernel
def _decompose_image(image: Floats, blurred: Floats, low_band: Floats) -> tuple[Floats, Floats, Floats, Floats, Floats]:
    height, width = image.shape[:2]
    sqrt_rgb = np.empty(image.shape, np.float32)
    bands, magnitudes = np.empty((2, height, width, 3), np.float32), np.empty((2, height, width), np.float32)
    brightness, sqrt_sum = np.empty((height, width), np.float32), np.empty((height, width), np.float32)
    # Grain amplitude is roughly proportional to the square root of the value. The residual curve is measured.
    offset = np.float32(0.01 * _sum_magnitudes(blurred, brightness) / brightness.size + 1e-30)
    sharp, smooth, low, roots = image.reshape(-1), blurred.reshape(-1), low_band.reshape(-1), sqrt_rgb.reshape(-1)
    fine_band, middle_band = bands[0].reshape(-1), bands[1].reshape(-1)
    for index in range(len(roots)):
        roots[index] = np.sqrt(abs(smooth[index]) + offset)
    for index in range(len(roots)):
        fine_band[index] = (sharp[index] - smooth[index]) / roots[index]
    for index in range(len(roots)):
        middle_band[index] = (smooth[index] - low[index]) / roots[index]
    _sum_magnitudes(sqrt_rgb, sqrt_sum)
    _sum_magnitudes(bands[0], magnitudes[0])
    _sum_magnitudes(bands[1], magnitudes[1])
    return brightness, sqrt_rgb, sqrt_sum, bands, magnitudes


@compile_kernel
def _sum_magnitudes(pixels: Floats, output: Floats) -> float:
    """Write each pixel's L1 norm to `output`, and return their sum."""
    values, norms = pixels.reshape(-1), output.reshape(-1)
    total = np.float32(0)
    for index in range(len(norms)):
        norms[index] = abs(values[3 * index]) + abs(values[3 * index + 1]) + abs(values[3 * index + 2])
        total += norms[index]
    return float(total)
