"""Detecting a wire in a layer's alpha channel, and repairing it to agree with the repaired colour."""

from dataclasses import dataclass

import cv2
import numpy as np

from unwire.imaging.surroundings import sample_surroundings
from unwire.imaging.window import Floats, Mask, Pixels

_MIN_CONTRAST = 0.02  # alpha beyond the range of the surrounding alpha
_MIN_BLACK_CONTRAST = 0.1  # the same among black pixels, which include the faint end of a soft edge
_MIN_LENGTH = 16  # pixels of one unbroken ridge
_MIN_FRACTION = 0.2  # of a connected hole's length, for a short or broken ridge
_MAX_OUT_OF_RANGE = 0.1  # fraction of valid pixels whose alpha is beyond -0.5 to 1.5
_BLACK = 0.01  # fraction of the reference level
_COLOUR_TOLERANCE = 0.05  # fraction of the reference level


@dataclass(frozen=True)
class AlphaRegion:
    """Arrays over one window. `linear_rgb` holds the repaired colour in `hole`, which lies within `invalid_mask`."""

    alpha: Floats
    linear_rgb: Floats
    hole: Mask
    invalid_mask: Mask

    def normalize_colour(self) -> Floats:
        """[pixels, 3], divided by a bright valid level so that exposure has no effect."""
        colour = np.nan_to_num(self.linear_rgb, posinf=0, neginf=0).reshape(-1, 3)
        step = 1 + len(colour) // 50_000
        levels = np.abs(colour[::step][~self.invalid_mask.ravel()[::step]]).max(axis=1)
        levels = levels[levels > 0]
        return (colour / (np.percentile(levels, 90) if len(levels) else 1)).clip(-1e6, 1e6).astype(np.float32)


def find_alpha_wire(region: AlphaRegion) -> Mask:
    """The connected parts of `region.hole` in which alpha has a ridge or a valley that its surroundings lack.

    An edge or a strand that only crosses the hole stays within the range of the surrounding alpha.
    """
    alpha, indices = region.alpha.ravel(), np.flatnonzero(region.hole)
    is_black = np.abs(region.normalize_colour()).max(axis=1) < _BLACK
    # Row 0 is the range of all samples. Row 1 is that of the black ones, which reveals a wire beside an opaque edge.
    low, high = np.full((2, len(indices)), np.inf, np.float32), np.full((2, len(indices)), -np.inf, np.float32)
    for ring in sample_surroundings(region.invalid_mask, indices):
        valid = np.stack([ring.weights > 0, (ring.weights > 0) & is_black[ring.indices] & is_black[indices]])
        np.minimum(low, alpha[ring.indices], out=low, where=valid)
        np.maximum(high, alpha[ring.indices], out=high, where=valid)
    excess = np.where(low <= high, np.maximum(alpha[indices] - high, low - alpha[indices]), 0)
    excess -= 2 * _measure_noise(region)
    outliers = np.zeros_like(region.hole)
    outliers.flat[indices[(excess[0] > _MIN_CONTRAST) | (excess[1] > _MIN_BLACK_CONTRAST)]] = True
    if not outliers.any():
        return outliers
    (hole_labels, hole_sizes), (ridge_labels, ridge_sizes) = map(_label_components, (region.hole, outliers))
    holes, ridges = hole_labels[outliers], ridge_labels[outliers]
    # The distinct columns, or rows, along each hole's longer axis that have an outlier.
    rows, columns = np.nonzero(outliers)
    positions = np.where(hole_sizes[holes].argmax(axis=1) == 0, columns, rows)
    covered_lengths = np.bincount(np.unique([holes, positions], axis=1)[0], minlength=len(hole_sizes))
    has_wire = covered_lengths >= _MIN_FRACTION * hole_sizes.max(axis=1)
    has_wire[holes[ridge_sizes[ridges].max(axis=1) >= _MIN_LENGTH]] = True
    return has_wire[hole_labels] & region.hole


def _measure_noise(region: AlphaRegion) -> float:
    """The median difference in alpha between horizontally adjacent valid pixels."""
    valid = ~(region.invalid_mask[::4, 1:] | region.invalid_mask[::4, :-1])
    return float(np.median(np.abs(np.diff(region.alpha[::4]))[valid])) if valid.any() else 0.0


def _label_components(mask: Mask) -> tuple[Pixels, Pixels]:
    """The label of each pixel, and the width and height of each label's bounding box."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return labels, statistics[:, [cv2.CC_STAT_WIDTH, cv2.CC_STAT_HEIGHT]]


def is_coverage(region: AlphaRegion) -> bool:
    """False if alpha holds other data, such as depth, or is a matte of the wires alone over a complete image."""
    valid = ~region.invalid_mask
    if not valid.any() or (np.abs(region.alpha[valid] - 0.5) > 1).mean() > _MAX_OUT_OF_RANGE:
        return False
    if region.alpha[valid].max() > _MIN_CONTRAST:
        return True
    return bool((np.abs(region.normalize_colour()[valid.ravel()]).max(axis=1) < _BLACK).mean() >= 0.5)


def estimate_alpha(region: AlphaRegion, indices: Pixels, *, copy_only: bool) -> Floats:
    """Alpha at the flat `indices`, from valid pixels that are near and of similar colour. NaN where there are none.

    With `copy_only` it is the alpha of the best match. Otherwise it is a weighted regression on brightness, which is
    exact on an antialiased edge of a premultiplied element.
    """
    alpha, colour = region.alpha.ravel(), region.normalize_colour()
    target = colour[indices]
    moments, best_weights = np.zeros((5, len(indices))), np.zeros(len(indices))
    best, low, high = np.full((3, len(indices)), np.nan, np.float32)
    for ring in sample_surroundings(region.invalid_mask, indices):
        differences, valid = (colour[ring.indices] - target).astype(np.float64), ring.weights > 0
        weights = ring.weights / (_COLOUR_TOLERANCE**2 + np.square(differences).sum(axis=1)) ** 2
        x, y = differences.mean(axis=1), np.where(valid, alpha[ring.indices], 0)
        moments += weights * np.stack([np.ones_like(x), x, y, x * x, x * y])
        np.copyto(best, y, where=weights > best_weights)
        np.maximum(best_weights, weights, out=best_weights)
        np.fmin(low, y, out=low, where=valid)
        np.fmax(high, y, out=high, where=valid)
    if copy_only:
        return _fill_pinholes(region, indices, best)
    mean_x, mean_y, mean_xx, mean_xy = moments[1:] / np.maximum(moments[0], np.finfo(float).tiny)
    slope = (mean_xy - mean_x * mean_y) / (mean_xx - mean_x**2 + 1e-6)
    estimate = (mean_y - slope * mean_x).clip(low, high)
    # Transparent and opaque areas stay exactly so.
    estimate = np.where((low == 0) & (estimate < _MIN_CONTRAST), 0, estimate)
    return _fill_pinholes(region, indices, np.where((high == 1) & (estimate > 1 - 2 * _MIN_CONTRAST), 1, estimate))


def _fill_pinholes(region: AlphaRegion, indices: Pixels, estimate: Floats) -> Floats:
    """A dark pixel inside an element can match a soft edge pixel. Only raising values preserves thin strands."""
    alpha = region.alpha.copy()
    alpha.flat[indices] = np.nan_to_num(estimate)
    return np.maximum(estimate, cv2.medianBlur(alpha, 5).ravel()[indices]).astype(np.float32)
