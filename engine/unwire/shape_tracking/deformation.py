"""A smooth deformation fitted to the flow inside a shape. Positions are x + yj."""

from typing import NamedTuple

import numpy as np

from unwire.imaging.window import Pixels

_MAX_SAMPLE_COUNT = 1500
_ITERATION_COUNT = 4
_OUTLIER_FRACTION = 0.03  # of the shape's radius: the residual at which a sample's weight falls to a quarter
_LOCAL_RADIUS = 0.6  # of the shape's radius
_STIFFNESS = 0.1  # the weight, as a fraction of all samples, that holds a point to the similarity transform


class Deformation(NamedTuple):
    """A similarity transform, `z * factor + offset`, plus a local mean of its `residuals` at `positions`."""

    factor: complex
    offset: complex
    positions: Pixels
    residuals: Pixels
    weights: Pixels
    radius: float

    def move_points(self, points: Pixels) -> Pixels:
        distances = np.abs(points[:, None] - self.positions) / (_LOCAL_RADIUS * self.radius)
        weights = np.exp(-(distances**2)) * self.weights
        local = weights @ self.residuals / (weights.sum(axis=1) + _STIFFNESS * self.weights.sum())
        return np.asarray(points * self.factor + self.offset + local)


def fit_deformation(positions: Pixels, motions: Pixels, weights: Pixels) -> Deformation:
    """Fit the dominant motion. Samples that move otherwise, such as background inside a loose shape, are ignored."""
    step = -(-len(positions) // _MAX_SAMPLE_COUNT)
    positions, motions, weights = positions[::step], motions[::step], weights[::step] + 1e-9
    radius = max(float(np.sqrt(2) * positions.std()), 2.0)
    tolerance = max(_OUTLIER_FRACTION * radius, 0.5)
    targets = positions + motions
    residuals = motions - complex(np.median(motions.real), np.median(motions.imag))
    for iteration in range(_ITERATION_COUNT):
        # The tolerance narrows, because the first residuals include any rotation.
        inliers = weights / (1 + (np.abs(residuals) / (tolerance * (_ITERATION_COUNT - iteration))) ** 2) ** 2
        centre, target_centre = (complex(np.average(item, weights=inliers)) for item in (positions, targets))
        arms = positions - centre
        prior = inliers.sum()  # keeps the factor at 1 for a shape of a few pixels
        factor = complex(
            (np.vdot(arms, inliers * (targets - target_centre)) + prior) / (np.vdot(arms, inliers * arms).real + prior)
        )
        residuals = targets - target_centre - factor * arms
    inliers = weights / (1 + (np.abs(residuals) / (3 * tolerance)) ** 2) ** 2
    return Deformation(factor, target_centre - factor * centre, positions, residuals, inliers, radius)
