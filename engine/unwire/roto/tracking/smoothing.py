"""Penalised B-splines, and moving averages."""

from functools import lru_cache

import cv2
import numpy as np

from unwire.roto.tracking.centreline import Values

SPAN_COUNT = 24
# From a taut wire (a parabola) to a slack one with several waves.
STIFFNESSES = (3e5, 1e4, 300.0, 10.0, 0.1)


def compute_basis(fractions: Values) -> Values:
    """Return the uniform cubic B-spline basis [fractions, coefficients] on 0 to 1."""
    distance = np.abs(fractions[:, None] * SPAN_COUNT - np.arange(-1, SPAN_COUNT + 2))
    outer, inner = np.maximum(2 - distance, 0), np.maximum(1 - distance, 0)
    return (outer * outer * outer - 4 * inner * inner * inner) / 6


@lru_cache
def build_penalty(order: int) -> Values:
    """Return the quadratic form of squared coefficient differences: `order` 2 is curvature, and 3 its derivative."""
    differences = np.diff(np.eye(SPAN_COUNT + 3), order, axis=0)
    return differences.T @ differences


def fit_smooth_curve(fractions: Values, points: Values, tolerance: float, output_fractions: Values) -> Values:
    """Return the stiffest curve within `tolerance` of all `points`, evaluated at `output_fractions`."""
    splines = compute_basis(fractions)
    for stiffness in (*STIFFNESSES, 1e-4):
        system = splines.T @ splines + stiffness * build_penalty(3) + 1e-3 * build_penalty(2)
        coefficients = np.linalg.solve(system, splines.T @ points)
        if np.hypot(*(splines @ coefficients - points).T).max() <= tolerance:
            break
    return compute_basis(output_fractions) @ coefficients


def smooth_values(values: Values, sigma: float) -> Values:
    """Return the Gaussian moving average of `values`, with `sigma` in samples."""
    return cv2.GaussianBlur(values.astype(np.float64)[None], (0, 1), sigma, borderType=cv2.BORDER_REFLECT)[0]
