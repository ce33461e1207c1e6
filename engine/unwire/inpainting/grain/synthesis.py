"""Synthesising grain of a given size and channel correlation."""

import functools
from statistics import NormalDist

import cv2
import numpy as np

from unwire.imaging.filters import extract_fine_band
from unwire.imaging.window import Floats, Pixels, Window
from unwire.kernels import compile_kernel

_SIGMAS = np.array([0.0, *np.arange(0.3, 1.0, 0.05), *np.arange(1.0, 2.01, 0.125)])
"""Standard deviations of the Gaussian blurs that set the grain size."""
_MARGIN = 6  # three times the largest sigma
_TABLE_SIZE = 2048


def synthesize_grain(window: Window, frame: int, blur_indices: Pixels, covariance: Floats) -> Floats:
    """Return noise [3, rows, columns] whose fine band has unit deviation. `blur_indices` are from `fit_blur_indices`.

    It is a window of one field for each `frame`, so overlapping tiles agree.
    """
    mixing = _compute_mixing_matrix(covariance)
    planes = _generate_white_noise(frame, *window.add_margin(_MARGIN), _get_normal_quantiles(), mixing)
    for plane, (x, y) in zip(planes, blur_indices.tolist(), strict=True):
        deviation = np.float32(_get_band_statistics()[0][x, y])
        plane[:] = cv2.sepFilter2D(plane, -1, _get_blur_kernel(x) / deviation, _get_blur_kernel(y))
    return np.ascontiguousarray(planes[:, _MARGIN:-_MARGIN, _MARGIN:-_MARGIN])


def fit_blur_indices(x_correlation: Floats, y_correlation: Floats) -> Pixels:
    """Return [3, (x, y)] indices of the blurs whose fine band best matches these lag-1 autocorrelations."""
    _, x_table, y_table = _get_band_statistics()
    errors = (x_table - x_correlation[:, None, None]) ** 2 + (y_table - y_correlation[:, None, None]) ** 2
    return np.column_stack(np.divmod(errors.reshape(3, -1).argmin(axis=1), len(_SIGMAS)))


def _compute_mixing_matrix(covariance: Floats) -> Floats:
    """Return the matrix that gives three white noise channels unit variance and the correlation of `covariance`."""
    # The symmetric square root is continuous in `covariance`, so neighbouring tiles produce the same grain.
    eigenvalues, eigenvectors = np.linalg.eigh(covariance)
    root = (eigenvectors * np.sqrt(np.maximum(eigenvalues, 1e-4))) @ eigenvectors.T
    return (root / np.sqrt((root * root).sum(axis=1, keepdims=True))).astype(np.float32)


@functools.cache
def _get_blur_kernel(index: int) -> Floats:
    return cv2.getGaussianKernel(2 * _MARGIN + 1, max(_SIGMAS[index], 1e-3), cv2.CV_32F)


@functools.cache
def _get_band_statistics() -> tuple[Floats, Floats, Floats]:
    """For white noise blurred by each pair of sigmas, return its fine band's deviation and x and y autocorrelation."""
    count = 32
    impulse = np.zeros((count, count), np.float32)
    impulse[count // 2, count // 2] = 1
    band = np.abs(np.fft.fft2(extract_fine_band(impulse))) ** 2
    blurs = np.stack([np.abs(np.fft.fft(_get_blur_kernel(index).ravel(), count)) ** 2 for index in range(len(_SIGMAS))])
    shifted = blurs * np.cos(2 * np.pi * np.arange(count) / count)
    power = blurs @ band @ blurs.T
    return np.sqrt(power) / count, shifted @ band @ blurs.T / power, blurs @ band @ shifted.T / power


@functools.cache
def _get_normal_quantiles() -> Floats:
    return np.array([NormalDist().inv_cdf((index + 0.5) / _TABLE_SIZE) for index in range(_TABLE_SIZE)], np.float32)


@compile_kernel
def _hash_bits(bits: np.uint64) -> np.uint64:
    """One step of SplitMix64."""
    bits += np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


@compile_kernel
def _generate_white_noise(
    frame: int, x: int, y: int, width: int, height: int, quantiles: Floats, mixing: Floats
) -> Floats:
    """Each pixel is a hash of its frame and position, so the cost is proportional to the window's area."""
    planes = np.empty((3, height, width), np.float32)
    count = np.uint64(_TABLE_SIZE)
    for row in range(height):
        seed = _hash_bits(_hash_bits(np.uint64(frame)) + np.uint64(y + row))
        for column in range(width):
            bits = _hash_bits(seed + np.uint64(x + column))
            a = quantiles[bits % count]
            b = quantiles[bits // count % count]
            c = quantiles[bits // count // count % count]
            for channel in range(3):
                planes[channel, row, column] = mixing[channel, 0] * a + mixing[channel, 1] * b + mixing[channel, 2] * c
    return planes
