"""The fit test: how much of each frequency band of a fill the aligned paint should replace.

The paint's error is visible only around the hole. The paint replaces the fill where the two differ by far more than
that error, since the fill must then be the one that is wrong. Motion that had to be bent to fit is less trusted.
"""

import cv2
import numpy as np

from unwire.imaging.filters import blur_image, sum_channels
from unwire.imaging.interpolation import blur_weighted, interpolate_membrane
from unwire.imaging.window import Floats, Mask

# A logistic regression on the result of `compute_features`, with an intercept for each band, finest first.
# It was fitted to patches and wires over the training clips, with a penalty on each frame that became worse.
_COEFFICIENTS = np.array([-1.2, -1.65], np.float32)
_INTERCEPTS = np.array([-7.8, -7.1, -6.4], np.float32)
_SATURATION = 0.03  # weights this near 0 or 1 reach it, so that a rejected paint changes nothing
_BAND_SIGMAS = (1.2, 4)
_MIN_ENERGY = 3e-5  # of encoded values
_MIN_INSTABILITY = 0.02
_REGION_SIGMA = 16  # pixels


def split_bands(values: Floats, scale: int) -> tuple[Floats, Floats, Floats]:
    """Return three bands, finest first, whose sum is `values`."""
    middle, coarse = (blur_image(values, sigma * scale) for sigma in _BAND_SIGMAS)
    return values - middle, middle - coarse, coarse


def compute_features(residual: Floats, weights: Floats, difference: Floats, hole: Mask, instability: Floats) -> Floats:
    """Return [rows, columns, 2]: the logarithms of the paint's relative error and of its motion's instability.

    `residual` is the frame less the paint, and is known where `weights` is 1. `difference` is the paint less the fill,
    and is known in `hole`.
    """
    hole_weights = hole.astype(np.float32)
    error = interpolate_membrane(blur_weighted(sum_channels(residual**2), weights, 3), weights) + _MIN_ENERGY
    regional_error = blur_weighted(np.sqrt(error), hole_weights, _REGION_SIGMA) ** 2 + _MIN_ENERGY
    change = blur_weighted(sum_channels(difference**2), hole_weights, _REGION_SIGMA) + 2 * _MIN_ENERGY
    return np.log(np.dstack([regional_error / change, instability + _MIN_INSTABILITY]))


def compute_band_weights(features: Floats, width: int, height: int) -> Floats:
    """Return [`height`, `width`, bands] from 0 to 1."""
    logits = (features @ _COEFFICIENTS)[..., None] + _INTERCEPTS
    weights = (0.5 + (0.5 + _SATURATION) * np.tanh(logits / 2)).clip(0, 1)
    return cv2.resize(weights, (width, height))
