"""The colour of one wire, which the segmenter does not know.

It tells neighbouring wires apart, and tells a wire that is absent from one that only matches its background.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.window import Floats
from unwire.roto.tracking.centreline import Values
from unwire.roto.tracking.corridor import Corridor

# Differences of square-root level below this are grain, compression or model error.
_NOISE_FLOOR = 0.006
_SUM_CHANNELS = np.ones(3, np.float32)


@dataclass(frozen=True)
class Appearance:
    """The linear RGB on a wire's centreline is `transmission` times the background, plus `emission`."""

    transmission: float
    emission: Values
    reliability: float
    """From 0 to 1: how much of the wire the model explained when it was fitted."""

    def blend_with(self, other: Appearance, fraction: float) -> Appearance:
        return Appearance(
            self.transmission + fraction * (other.transmission - self.transmission),
            self.emission + fraction * (other.emission - self.emission),
            self.reliability + fraction * (other.reliability - self.reliability),
        )


class Agreement(NamedTuple):
    """Maps [rows, columns] that compare a corridor with an appearance."""

    scores: Floats
    """From -1 where the wire would show and does not, to 1 where it shows."""
    camouflage: Floats
    """From 0 to 1: the degree to which the wire would match the background."""


class CrossSections(NamedTuple):
    """Square-root levels of a wire's core and of the background beside it. They make grain nearly uniform."""

    core: Floats  # [..., 3]
    background: Floats
    clutter: Floats  # the variance of `core - background` without a wire, summed over the channels

    def compare_with(self, appearance: Appearance) -> Agreement:
        emission = appearance.emission.astype(np.float32)
        expected = np.sqrt(np.float32(appearance.transmission) * self.background**2 + emission) - self.background
        energy = (expected * expected) @ _SUM_CHANNELS + np.float32(1e-9)
        projection = ((self.core - self.background) * expected) @ _SUM_CHANNELS
        # The log-likelihood ratio allows the contrast to change with motion blur.
        gain = (projection / energy).clip(0.6, 1.5)
        ratio = (2 * gain * projection - gain * gain * energy) / (2 * self.clutter + 0.12 * energy)
        return Agreement(np.tanh(ratio / 2) * np.float32(appearance.reliability), 1 / (1 + energy / self.clutter))

    def compute_ridge_scores(self) -> Floats:
        """Return the evidence, from 0 to about 1.4, for a line of any colour."""
        ratio = np.square(self.core - self.background) @ _SUM_CHANNELS / self.clutter
        return 1.4 * ratio / (ratio + 8)

    def select_path(self, corridor: Corridor, offsets: Values) -> CrossSections:
        core, background, clutter = (corridor.sample_path(plane, offsets).astype(np.float32) for plane in self)
        return CrossSections(core, background, clutter + np.float32(1e-9))

    def fit_appearance(self, weights: Values) -> Appearance:
        """Regress the core on the background, over the rows of one path."""
        core, background = self.core.astype(np.float64) ** 2, self.background.astype(np.float64) ** 2
        # The error of a linear value grows with its level.
        certainty = (weights + 1e-9) / (core.mean(1) + 0.3 * background.mean(1) + 0.05) / np.sqrt(self.clutter)
        robust = certainty
        for _ in range(3):
            robust = robust / robust.sum()
            mean_core, mean_background = robust @ core, robust @ background
            covariance = robust @ ((core - mean_core) * (background - mean_background)).mean(1)
            variance = robust @ ((background - mean_background) ** 2).mean(1)
            # A uniform background leaves the prior of 0.4. The emission cannot be negative.
            transmission = float(np.clip((covariance + 0.01 * 0.4) / (variance + 0.01), 0, 1))
            transmission = min(transmission, float((mean_core / (mean_background + 1e-9)).min()))
            emission = (mean_core - transmission * mean_background).clip(0)
            errors = ((np.sqrt(transmission * background + emission) - self.core) ** 2).sum(1)
            robust = certainty / (1 + errors / (robust @ errors + 1e-9))
        scores = self.compare_with(Appearance(transmission, emission, 1.0)).scores
        reliability = np.average(scores, weights=weights + 1e-9) / (
            np.average(abs(scores), weights=weights + 1e-9) + 0.1
        )
        return Appearance(transmission, emission, float(np.clip(reliability / 0.7, 0, 1)))


def measure_cross_sections(corridor: Corridor, width: float) -> CrossSections:
    """Return the cross-section of a wire of `width` pixels that is centred on each sample of `corridor`."""
    columns = width / corridor.pitch
    smooth = cv2.GaussianBlur(corridor.linear_rgb, (0, 7), max(0.5, 0.17 * columns), sigmaY=1.5)
    levels = np.sqrt(smooth)
    distance = round(0.65 * columns + 1.3)
    padded = cv2.copyMakeBorder(levels, 0, 0, distance, distance, cv2.BORDER_REPLICATE)
    left, right = padded[:, : -2 * distance], padded[:, 2 * distance :]
    # A line differs from both of its sides. A level between theirs is an edge.
    background = 0.15 * (left + right) + 0.7 * levels.clip(np.minimum(left, right), np.maximum(left, right))
    edge = ((left - right) ** 2) @ _SUM_CHANNELS
    # The mean square root of the contrast is little affected by the wire itself.
    contrast = np.sqrt(np.sqrt(((levels - background) ** 2) @ _SUM_CHANNELS))
    texture = cv2.blur(contrast, (8 * distance + 1, 7)) ** 4
    return CrossSections(levels, background, 0.08 * edge + texture + np.float32(3 * _NOISE_FLOOR**2))
