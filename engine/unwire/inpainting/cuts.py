"""Detecting cuts, as distinct from fast motion."""

import cv2
import numpy as np

from unwire.imaging.window import Patch
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.matching import NO_MATCH_COST, extract_template, match_template

_MAX_IMAGE_SIZE = 240  # pixels of the pyramid level that is compared
_TEMPLATE_SIZE = 16
_MIN_CORRELATION = 0.55  # on the training clips, a take stays above 0.65 and unrelated images below 0.5
_MIN_CONTRAST = 0.005


def is_cut(before: MaskedFrame, after: MaskedFrame) -> bool:
    """Return whether no motion explains the change. A flash, a fade or an exposure change is not a cut."""
    level = next((k for k, image in enumerate(before.pyramid) if max(image.pixels.shape) <= _MAX_IMAGE_SIZE), -1)
    source, target = _extract_band_pass(before.pyramid[level]), _extract_band_pass(after.pyramid[level])
    window = source.window
    radius = min(12, 3 + max(source.pixels.shape) // 16)
    shifts = [0j] + [pan for pan in [_estimate_pan(source, target)] if abs(pan) > radius / 2]
    contrasts, correlations = [], []
    for y in np.linspace(window.y, window.bottom - _TEMPLATE_SIZE, 4).astype(int).tolist():
        for x in np.linspace(window.x, window.right - _TEMPLATE_SIZE, 6).astype(int).tolist():
            template = extract_template(source, x, y, _TEMPLATE_SIZE)
            results = (match_template(template, target, complex(x, y) + shift, radius, 0.0) for shift in shifts)
            position, cost = min(results, key=lambda result: result[1])
            if cost < NO_MATCH_COST:
                match = extract_template(target, round(position.real), round(position.imag), _TEMPLATE_SIZE)
                weight = template[1] * match[1]
                a, b = template[0] - 1, match[0] - 1
                ab, aa, bb = ((weight * product).sum() / weight.sum() for product in (a * b, a * a, b * b))
                contrasts.append(np.sqrt((aa + bb) / 2))
                correlations.append(ab / (np.sqrt(aa * bb) + 1e-12))
    if contrasts and np.mean(contrasts) > _MIN_CONTRAST:
        return bool(np.average(correlations, weights=contrasts) < _MIN_CORRELATION)
    # With no features to match, compare the mean colours.
    first, second = np.abs(before.mean_colour), np.abs(after.mean_colour)
    return bool((np.abs(first - second) > 0.25 * max(first.max(), second.max())).any())


def _estimate_pan(source: Patch, target: Patch) -> complex:
    """Return the translation of the whole image, of any magnitude, by phase correlation."""
    if min(source.pixels.shape[:2]) < 4:
        return 0j
    images = source.pixels, target.extract_window(source.window)
    first, second = ((pixels[..., 0] - 1) * pixels[..., 1] for pixels in images)
    shift = complex(*cv2.phaseCorrelate(first, second)[0])
    return shift if np.isfinite(shift) else 0j


def _extract_band_pass(image: Patch) -> Patch:
    """Return 1 plus the band-pass of the log brightness, with the weights."""
    value, weight = cv2.split(image.pixels)
    # Letterbox bars would match across any cut.
    bars = (np.abs(value).max(axis=1) < 1e-3 * np.abs(value).max())[:, None]
    bars = bars | (np.abs(value).max(axis=0) < 1e-3 * np.abs(value).max())
    weight[cv2.dilate(bars.view(np.uint8), np.ones((3, 3), np.uint8)) > 0] = 0
    value = np.log1p(np.abs(value) / (float((np.abs(value) * weight).sum() / (weight.sum() + 1e-9)) + 1e-20))
    fine, smooth = (
        cv2.GaussianBlur(value * weight, (0, 0), sigma) / (cv2.GaussianBlur(weight, (0, 0), sigma) + 1e-6)
        for sigma in (0.6, 2)
    )
    return Patch(cv2.merge([1 + fine - smooth, weight]), image.x, image.y)
