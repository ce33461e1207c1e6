"""Discontinuities at the repair's boundary: a positional slip, a colour step or a visible edge."""

import numpy as np

from unwire.imaging.filters import erode_mask
from unwire.imaging.window import Floats, Pixels
from unwire.qc.image_checks.frame_pair import compute_tone_slope
from unwire.qc.image_checks.tile_sample import TileSample

_MAX_SHIFT = 3
_HALF_SHIFTS = [(x, y) for y in range(_MAX_SHIFT + 1) for x in range(-_MAX_SHIFT, _MAX_SHIFT + 1) if (y, x) > (0, 0)]
SHIFTS = np.array(_HALF_SHIFTS + [(-x, -y) for x, y in _HALF_SHIFTS])
"""(x, y) offsets. The second half negates the first."""

_IS_UNIT_SHIFT = np.abs(SHIFTS).sum(axis=1) == 1
_MIN_PAIRS = 15
_WEIGHTS = np.tile([1, 0.85, 0.85, 0.85], 2)  # a single channel is noisier
_EPSILON = 0.3  # in square roots of a tone


def measure_seam(tile: TileSample) -> dict[str, Floats]:
    """Measure the slip for each of SHIFTS, and the visibility of the edge.

    Pixel differences in a natural image are symmetric in direction, but not across the edge of a shifted patch. Each
    difference across the edge is compared with the next one outwards, which lies entirely in the plate.
    """
    edge = np.flatnonzero(tile.inside & ~erode_mask(tile.hole, _MAX_SHIFT))
    strides = (SHIFTS[:, 1] * tile.window.width + SHIFTS[:, 0])[:, None]
    luma, outside = tile.luma.ravel(), tile.outside.ravel()
    near, far = edge + strides, edge + 2 * strides
    crossing = outside[near] & outside[far]
    pair_counts = crossing.sum(axis=1)
    beyond = luma[near]
    across, along = ((np.sqrt(np.abs(luma[indices] - beyond)) * crossing).sum(axis=1) for indices in (edge, far))
    valid_counts = np.where(pair_counts >= _MIN_PAIRS, pair_counts, np.nan)
    across, along = np.log(across / valid_counts + _EPSILON), np.log(along / valid_counts + _EPSILON)
    excess = across - along
    # A real edge beside the repair is also asymmetric, but no shift then fits better than its smoother side.
    fit = np.minimum(along, np.roll(along, len(_HALF_SHIFTS))) - across
    adjacent = excess[_IS_UNIT_SHIFT & np.isfinite(excess)]
    return {
        "slip": np.minimum(np.roll(excess, len(_HALF_SHIFTS)) - excess, 2.5 * fit),
        "edge": np.array([adjacent.min() if len(adjacent) else np.nan]),
    }


def measure_colour_step(tile: TileSample) -> dict[str, Floats]:
    """Return lower bounds of the relative step: brighter, then darker, each for all channels, red, green and blue."""
    # A feathered step is measurable only over a longer distance, where real shading can resemble it.
    hard, raw = _measure_step(tile, tile.inside, 1)
    soft, _ = _measure_step(tile, tile.core, _MAX_SHIFT)
    return {"step": hard * _WEIGHTS, "shade": soft * _WEIGHTS, "gain": np.array([raw, -raw])}


def _measure_step(tile: TileSample, region: Pixels, distance: int) -> tuple[Floats, float]:
    """Return the steps minus their uncertainty, and the raw step over all channels."""
    tones = tile.tones.reshape(-1, 3)
    outside, inside = tile.outside.ravel(), np.flatnonzero(region)

    def compute_ratios(pixels: Pixels, offset: int) -> Floats:
        first, second = tones[pixels], tones[pixels + offset]
        # Relative to the brightest channel, because a large relative change in a near-black channel is invisible.
        level = compute_tone_slope((first + second) / 2)
        delta = first - second
        return np.column_stack([delta.sum(axis=1) / level.sum(axis=1), delta / level.max(axis=1)[:, None]])

    # Opposite edges have equal weight, so that a gradient across the wire cancels.
    edges = []
    for axis in (distance, distance * tile.window.width):
        edges.append([(inside[outside[inside + step] & outside[inside + 2 * step]], step) for step in (axis, -axis)])
    edge_pair = max(edges, key=lambda pair: min(len(pixels) for pixels, _ in pair))
    if (count := min(len(pixels) for pixels, _ in edge_pair)) < _MIN_PAIRS:
        return np.full(8, np.nan), np.nan
    # The same difference, one `distance` further out, is the image's own gradient. It is extrapolated inwards in
    # proportion to the correlation of the two: fully in a smooth image, and not at all in grain.
    across, along = ([compute_ratios(pixels + k * stride, stride) for pixels, stride in edge_pair] for k in (0, 1))
    first, second = (np.concatenate([x[:, 0] - _compute_median(x[:, 0]) for x in ratios]) for ratios in (across, along))
    correlation = max(0, np.sin(np.pi / 2 * np.mean(np.sign(first * second))))
    residuals = [gain - correlation * slope for gain, slope in zip(across, along, strict=True)]
    steps = [_compute_median(gain) for gain in residuals]
    slopes = [(1 - correlation) * _compute_median(slope) for slope in along]
    scatter = _compute_median(np.abs(np.vstack([gain - step for gain, step in zip(residuals, steps, strict=True)])))
    # A real edge along the repair affects one side only.
    asymmetry = np.abs(steps[0] - slopes[0] - steps[1] + slopes[1])
    uncertainty = np.maximum(distance * scatter / np.sqrt(count), 0.4 * asymmetry)
    step = (steps[0] + steps[1]) / 2
    curvature = (slopes[0] + slopes[1]) / 2
    return np.concatenate([sign * step - uncertainty - 0.5 * (sign * curvature).clip(0) for sign in (1, -1)]), step[0]


def _compute_median(samples: Floats) -> Floats:
    return np.sort(samples, axis=0)[len(samples) // 2]
