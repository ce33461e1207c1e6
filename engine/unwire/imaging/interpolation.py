"""Smooth interpolation of an image across the pixels that have no value."""

import cv2
import numpy as np

from unwire.imaging.filters import blur_image
from unwire.imaging.window import Floats

_RELAXATION_COUNT = 4
_NEIGHBOUR_MEAN = np.array([[1, 2, 1], [2, 0, 2], [1, 2, 1]], np.float32) / 12


def _broadcast_weights(weights: Floats, values: Floats) -> Floats:
    return weights if values.ndim == 2 else cv2.merge([weights] * values.shape[2])


def blur_weighted(values: Floats, weights: Floats, sigma: float) -> Floats:
    """Return the local mean of `values` under `weights` [rows, columns]. It is 0 where no weight is near."""
    total = _broadcast_weights(blur_image(weights, sigma) + np.float32(1e-6), values)
    return blur_image(values * _broadcast_weights(weights, values), sigma) / total


def interpolate_membrane(values: Floats, weights: Floats) -> Floats:
    """Keep `values` where `weights` [rows, columns] is 1, and approximate a harmonic function where it is 0."""
    expanded = _broadcast_weights(weights, values)
    known = values * expanded
    height, width = weights.shape
    if weights.min() >= 1:
        return known
    if max(height, width) <= 2:
        mean = known.sum(axis=(0, 1)) / (weights.sum() + np.float32(1e-20))
        return known + (1 - expanded) * mean
    size = (width + 1) // 2, (height + 1) // 2
    coarse_known, coarse_weights = (cv2.resize(a, size, interpolation=cv2.INTER_AREA) for a in (known, weights))
    coarse_values = coarse_known / _broadcast_weights(coarse_weights + np.float32(1e-20), values)
    coarse = interpolate_membrane(coarse_values, np.minimum(2 * coarse_weights, 1))
    unknown = 1 - expanded
    result = known + unknown * cv2.resize(coarse, (width, height))
    for _ in range(_RELAXATION_COUNT):
        result = known + unknown * cv2.filter2D(result, -1, _NEIGHBOUR_MEAN)
    return result
