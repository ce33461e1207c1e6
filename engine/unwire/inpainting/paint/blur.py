"""Matching the paint's motion blur and focus to those of another frame."""

import functools

import cv2
import numpy as np

from unwire.imaging.filters import blur_image, sum_channels
from unwire.imaging.interpolation import blur_weighted
from unwire.imaging.window import Floats

_ANGLE_COUNT = 8
_LENGTHS = (3, 5, 8, 12, 18, 26)  # of a linear blur, in pixels
_SIGMAS = (0.6, 1.0, 1.6, 2.5)  # of a defocus
_MIN_IMPROVEMENT = 0.97  # the largest ratio of errors at which a stronger blur is accepted


@functools.cache
def _create_line_kernel(length: int, angle_index: int) -> Floats:
    radius = length // 2 + 1
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    rotated = (x + 1j * y) * np.exp(-1j * np.pi * angle_index / _ANGLE_COUNT)
    kernel = (1 - np.abs(rotated.imag)).clip(0) * (length / 2 + 0.5 - np.abs(rotated.real)).clip(0, 1)
    return np.asarray(kernel / kernel.sum(), np.float32)


def match_blur(paint_rgb: Floats, paint_values: Floats, target_values: Floats, weights: Floats, scale: int) -> Floats:
    """Return `paint_rgb` with the linear blur and defocus that best turn `paint_values` into `target_values`.

    `weights` select the pixels to compare. The candidate blurs are `scale` times their nominal size.
    """
    paint, target = sum_channels(paint_values), sum_channels(target_values)

    def measure_error(blurred: Floats) -> float:
        # Smoothing keeps grain from favouring a blur.
        difference = blur_weighted(blurred - target, weights, scale)
        return float(np.vdot(np.abs(difference - blur_weighted(difference, weights, 5 * scale)), weights))

    def blur_along_line(pixels: Floats, length: int, angle_index: int) -> Floats:
        return cv2.filter2D(pixels, -1, _create_line_kernel(length * scale, angle_index))

    best_error = measure_error(paint)
    angle = min(range(_ANGLE_COUNT), key=lambda index: measure_error(blur_along_line(paint, _LENGTHS[1], index)))
    best_length = 0
    for length in _LENGTHS:
        error = measure_error(blur_along_line(paint, length, angle))
        if error > best_error:
            break
        if error < _MIN_IMPROVEMENT * best_error:
            best_length, best_error = length, error
    if best_length:
        paint, paint_rgb = (blur_along_line(pixels, best_length, angle) for pixels in (paint, paint_rgb))
    best_sigma = 0.0
    for sigma in _SIGMAS:
        error = measure_error(blur_image(paint, sigma * scale))
        if error > best_error:
            break
        if error < _MIN_IMPROVEMENT * best_error:
            best_sigma, best_error = sigma, error
    return blur_image(paint_rgb, best_sigma * scale) if best_sigma else paint_rgb
