"""A marked wire, straightened, with a model of how it looks in the plate.

The difference between the plate and the result locates the wire and gives its cross-section. Its colour is measured
on the plate alone, so that a ghost in the result does not bias it.
"""

from typing import NamedTuple

import numpy as np

from unwire.imaging.filters import sum_channels
from unwire.imaging.window import Floats, Mask, Patch
from unwire.networks.config import MAX_GROWTH
from unwire.qc.image_checks.frame_pair import FramePair
from unwire.qc.wires.matte_lines import MatteLine
from unwire.qc.wires.polylines import blur_rows, extend_points, fit_smooth_points, is_inside, resample_points
from unwire.qc.wires.strips import Strip

EXTENSION = 44
"""The number of rows beyond each end of the matte."""
CONTROL_WIDTH = 20
"""The number of columns on each side that no repair of this wire can reach."""
_MIN_CHANGE = 4.0  # tones
_MIN_REMOVED_ROWS, _MIN_REMOVED_FRACTION = 12, 0.15
_DEFAULT_TRANSMITTANCE = 0.3
_CORE_OPACITY, _FRINGE_OPACITY = 0.6, 0.1
_MODEL_SIGMA = 60
_MAX_ABSENT_PROBABILITY = 0.4
_ABSENT_WINDOW = np.ones(15, int)


class Appearance(NamedTuple):
    """The wire's core has the tones `colour` + `transmittance` * background. `width` is at half of its contrast."""

    colour: Floats
    transmittance: Floats
    width: float

    def predict_contrast(self, background: Floats) -> Floats:
        return self.colour + (self.transmittance - 1) * background


class MarkedWire:
    """Arrays have the rows and columns of `strip`, which extends beyond the matte at both ends.

    `probability` is the segmenter's wire map of the plate. If the result has removed no wire here, `appearance` is
    None, and `profile`, `contrast` and the flanks are meaningless.
    """

    def __init__(self, line: MatteLine, pair: FramePair, probability: Patch) -> None:
        self.matte_radius = line.radius
        self.reach = reach = round(line.radius) + MAX_GROWTH
        self.strip = strip = Strip(_centre_on_changes(line, pair, reach), reach + CONTROL_WIDTH)
        self.plate, self.result = (strip.sample_tones(colour, pair.encoding) for colour in (pair.plate, pair.result))
        self.valid = is_inside(strip.positions, pair.plate.window)
        self.is_in_image = self.valid[:, strip.radius]
        self.is_marked = self.is_in_image & strip.sample_mask(pair.marks)[:, np.abs(strip.columns) <= reach].any(axis=1)
        self.is_marked[:EXTENSION] = self.is_marked[-EXTENSION:] = False
        self.probabilities = strip.sample_plane(probability) * self.valid / 255
        self.probability = blur_rows(self.probabilities[:, np.abs(strip.columns) <= 2].max(axis=1), 3)
        self.difference = (self.plate - self.result) * (self.valid & (np.abs(strip.columns) <= reach))[..., None]
        self.profile, self.change, self.weights = self._fit_profile()
        """The wire's opacity relative to its peak, the change in its core, and the evidence that a wire was removed."""
        self.footprint = self.profile > _FRINGE_OPACITY
        self.is_unchanged = self._find_unchanged_rows()
        appearance = self._fit_appearance()
        self.contrast = appearance.predict_contrast(blur_rows(self.measure_flanks(self.plate).mean(axis=0), 1.5))
        self.magnitude = np.linalg.norm(self.contrast, axis=1) + 1e-6
        self.is_visible = self.magnitude > 3**0.5 * _MIN_CHANGE
        removed_fraction = blur_rows((self.change * self.contrast).sum(axis=1) / self.magnitude**2 * self.is_visible, 2)
        self.is_removed = self.is_visible & ~self.is_unchanged & (removed_fraction > _MIN_REMOVED_FRACTION)
        self.appearance = appearance if self.is_removed.sum() >= _MIN_REMOVED_ROWS else None
        self.is_absent = self._find_absent_rows()
        """The rows on which the plate clearly shows no wire, as where the wire passes behind an actor."""

    def measure_core(self, tones: Floats, shift: int = 0) -> Floats:
        """Return [rows, 3]: the mean of the wire's core, moved across by `shift` columns."""
        weights = np.roll(self.profile >= _CORE_OPACITY, shift, axis=1).astype(np.float32)
        return (weights[:, None] @ tones)[:, 0] / np.maximum(weights.sum(axis=1, keepdims=True), 1)

    def measure_flanks(self, tones: Floats, shift: int = 0) -> Floats:
        """Return [2, rows, 3]: the background on each side of the wire."""
        rows = np.arange(len(tones))
        last_column = tones.shape[1] - 1
        is_wire = self.profile > 2 * _FRINGE_OPACITY
        left, right = is_wire.argmax(axis=1) - 1, last_column - is_wire[:, ::-1].argmax(axis=1) + 1
        columns = (np.array([[left, left - 1], [right, right + 1]]) + shift).clip(0, last_column)
        return tones[rows, columns].mean(axis=1)

    def measure_line_heights(self, tones: Floats, shift: int = 0) -> Floats:
        """Return, for each row, how far the core stands out from both flanks in the direction of `contrast`."""
        steps = (self.measure_core(tones, shift) - self.measure_flanks(tones, shift)) * self.contrast
        return blur_rows(steps.sum(axis=2).T / self.magnitude[:, None], 1).min(axis=1)

    def _find_absent_rows(self) -> Mask:
        is_absent = self.probability < _MAX_ABSENT_PROBABILITY
        if self.appearance:
            # The wire's colour is known, and may differ from the plate's whether or not the wire would stand out.
            core = self.measure_core(self.plate)
            backgrounds = (self.measure_core(self.result), *self.measure_flanks(self.plate))
            errors = [np.linalg.norm(core - x - self.appearance.predict_contrast(x), axis=1) for x in backgrounds]
            is_absent &= blur_rows(np.min(errors, axis=0) - 0.6 * self.magnitude, 3) > _MIN_CHANGE
        return (
            np.convolve(np.convolve(is_absent, _ABSENT_WINDOW, "same") == len(_ABSENT_WINDOW), _ABSENT_WINDOW, "same")
            > 0
        )

    def _find_unchanged_rows(self) -> Mask:
        """A result that another program has encoded differs from the plate everywhere, which sets the tolerance."""
        noise = np.median(np.abs(self.plate - self.result)[::4, [0, 2, -3, -1]])
        return np.linalg.norm(blur_rows(self.change, 1), axis=1) <= 1 + 5 * noise

    def _fit_profile(self) -> tuple[Floats, Floats, Floats]:
        difference = self.difference
        energy = sum_channels(blur_rows(difference, 3) ** 2)
        peak = energy.max(axis=1)
        weights = _compute_evidence(peak) * (0.1 + 0.9 * self.probability)
        profile = _blur_weighted(energy / (peak[:, None] + 1e-6), weights)
        for _ in range(2):
            core = (profile / (profile.max(axis=1, keepdims=True) + 1e-9)).clip(0) ** 2
            change = (core[:, None] @ difference)[:, 0] / (core.sum(axis=1, keepdims=True) + 1e-9)
            power = (change**2).sum(axis=1)
            ratios = (difference @ change[..., None])[..., 0] / (power[:, None] + 1e-6)
            weights = _compute_evidence(blur_rows(power, 2)) * _compute_evidence(power) * (0.1 + 0.9 * self.probability)
            profile = _blur_weighted(ratios, weights)
        return profile / (profile.max(axis=1, keepdims=True) + 1e-9), change, weights

    def _fit_appearance(self) -> Appearance:
        core, flanks = self.measure_core(self.plate), self.measure_flanks(self.plate)
        background = flanks.mean(axis=0)
        # The background is unknown where the two flanks differ.
        weights = 1e-9 + self.weights / (1 + ((flanks[0] - flanks[1]) ** 2).mean(axis=1) / 20**2)
        mean_core, mean_background = (_blur_weighted(values, weights) for values in (core, background))
        deviation = background - mean_background
        prior = 8.0**2 * 3 * weights.sum()
        covariance = weights @ ((core - mean_core) * deviation).sum(axis=1) + prior * _DEFAULT_TRANSMITTANCE
        transmittance = np.clip(covariance / (weights @ (deviation**2).sum(axis=1) + prior), 0, 0.9)
        width = float(np.average((self.profile * self.footprint).sum(axis=1), weights=weights))
        return Appearance(mean_core - transmittance * mean_background, transmittance, width)


def _compute_evidence(power: Floats) -> Floats:
    return power / (power + 3 * _MIN_CHANGE**2)


def _blur_weighted(values: Floats, weights: Floats) -> Floats:
    """Return the local weighted mean of `values` [rows, n], which tends to the overall mean far from any weight."""
    weighted = np.column_stack([values * weights[:, None], weights])
    sums = blur_rows(weighted, _MODEL_SIGMA) + 0.02 * weighted.mean(axis=0)
    return (sums[:, :-1] / (sums[:, -1:] + 1e-12)).astype(np.float32)


def _centre_on_changes(line: MatteLine, pair: FramePair, reach: int) -> Floats:
    """Return the line, moved onto the middle of what the repair removed, and extended."""
    strip = Strip(line.points, reach)
    difference = strip.sample_tones(pair.plate, pair.encoding) - strip.sample_tones(pair.result, pair.encoding)
    energy = sum_channels(blur_rows(difference, 3) ** 2)
    peak = energy.max(axis=1)
    mass = (np.sqrt(energy) - 0.3 * np.sqrt(peak[:, None])).clip(0)
    offsets = mass @ strip.columns / (mass.sum(axis=1) + 1e-9)
    evidence = _compute_evidence(peak) * _compute_evidence(0.1 * peak)
    # The matte's own centre decides only where nothing has changed for a long way.
    weights = evidence + 0.003
    targets = line.points + 1j * strip.tangents * offsets * evidence / weights
    points = fit_smooth_points(targets, weights, 20)
    points = fit_smooth_points(targets, weights / (1 + np.abs(targets - points) ** 2), 20)
    return extend_points(resample_points(points), EXTENSION)
