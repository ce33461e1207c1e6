"""Metrics for one pair of images [rows, columns, 3], in which white is 1."""

import math

import cv2
import numpy as np

from unwire.imaging.window import Floats, Mask, Pixels

MAX_PSNR = 100.0
"""The PSNR of identical images, in dB."""


def compute_psnr(mse: float) -> float:
    return min(MAX_PSNR, -10 * math.log10(mse)) if mse > 0 else MAX_PSNR


def compute_rmse(mse: float) -> float:
    """Return the root of `mse` in 8-bit code values."""
    return 255 * math.sqrt(mse)


def compute_mse(error: Floats) -> float:
    return float(np.square(error).mean(dtype=np.float64))


def compute_boxed_psnr(error: Floats, hole: Mask) -> float | None:
    """Return the paper's PSNR*: the mean PSNR of each connected hole's bounding box, or None if `hole` is empty."""
    boxes = cv2.connectedComponentsWithStats(hole.astype(np.uint8))[2][1:, :4]
    values = [compute_psnr(compute_mse(error[y : y + height, x : x + width])) for x, y, width, height in boxes]
    return float(np.mean(values)) if values else None


def compute_ssim(actual: Floats, expected: Floats) -> float:
    """Return the SSIM of Wang et al., with an 11-pixel Gaussian window, averaged over channels."""
    border = 5 if min(actual.shape[:2]) > 10 else 0

    def compute_local_mean(x: Pixels) -> Pixels:
        return cv2.GaussianBlur(x, (11, 11), 1.5)[border : x.shape[0] - border, border : x.shape[1] - border]

    means = []
    for channel in range(actual.shape[2]):
        # In float32, a variance under a bright mean would be lost to rounding.
        a, b = actual[..., channel].astype(float), expected[..., channel].astype(float)
        mean_a, mean_b = compute_local_mean(a), compute_local_mean(b)
        product, squares = mean_a * mean_b, mean_a**2 + mean_b**2
        luminance = (2 * product + 0.01**2) / (squares + 0.01**2)
        structure = (2 * (compute_local_mean(a * b) - product) + 0.03**2) / (
            compute_local_mean(a * a + b * b) - squares + 0.03**2
        )
        means.append((luminance * structure).mean())
    return float(np.mean(means))


def compute_frechet_distance(actual: Floats, expected: Floats) -> float:
    """Return the distance between Gaussians fitted to two feature sets [samples, length] of 2 or more samples."""
    a, b = ((x.astype(float) - x.mean(0, dtype=float)) / math.sqrt(len(x) - 1) for x in (actual, expected))
    # The trace of the square root of the covariance product. Forming neither matrix keeps it exact for few samples.
    cross_trace = np.linalg.svd(a @ b.T, compute_uv=False).sum()
    mean_distance = np.square(actual.mean(0, dtype=float) - expected.mean(0, dtype=float)).sum()
    return max(0.0, float(mean_distance + np.square(a).sum() + np.square(b).sum() - 2 * cross_trace))
