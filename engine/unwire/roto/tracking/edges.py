"""Measures where a wire's edges are, from its cross-section averaged along its length."""

from typing import NamedTuple

import numpy as np

from unwire.roto.tracking.centreline import Values
from unwire.roto.tracking.corridor import Corridor
from unwire.roto.tracking.smoothing import smooth_values

_KNOTS = np.linspace(0, 1, 4)
# An edge is where the contrast falls to this fraction of its peak.
_EDGE_LEVEL = 0.2
_FLANK_COLUMNS = 3


class Edges(NamedTuple):
    distances: Values
    """[2 sides, rows]: from the path to each edge, in pixels."""
    asymmetry: float
    """From 0 to 1: how much the two sides differ. A line that separates two surfaces is not in front of them."""


def measure_edges(corridor: Corridor, offsets: Values, widths: Values, weights: Values) -> Edges:
    """Measure the wire on the path `offsets`.

    `widths` are the segmenter's, which are used where the cross-section is unclear. `weights` select the rows.
    """
    fallback = np.array([widths, widths]) / 2
    rows = np.flatnonzero(weights > 0.02)
    if len(rows) < 6:
        return Edges(fallback, 0.0)
    width = float(np.average(widths, weights=weights))
    # The segmenter may have measured only the highlight on a cable.
    half_count = int((1.3 * width + 5) / corridor.pitch) + _FLANK_COLUMNS
    across = corridor.pitch * np.arange(-half_count, half_count + 1)
    samples = offsets[:, None] + across
    is_valid = corridor.sample_path(corridor.valid.astype(np.float32), samples).min(1) > 0.99
    levels = np.sqrt(corridor.sample_path(corridor.linear_rgb, samples))
    left, right = levels[:, :_FLANK_COLUMNS].mean(1, keepdims=True), levels[:, -_FLANK_COLUMNS:].mean(1, keepdims=True)
    # A level between those of the two sides may be an edge in the background.
    contrast = levels - 0.15 * (left + right) - 0.7 * levels.clip(np.minimum(left, right), np.maximum(left, right))
    core = contrast[:, np.abs(across) <= 0.3 * width + 0.5].mean(1)
    core = np.column_stack([smooth_values(channel, 5) for channel in core.T])
    sections = (contrast * core[:, None]).sum(2)
    clutter = smooth_values(np.square(contrast[:, np.abs(across) > 0.8 * width + 1]).mean((1, 2)), 2) + 1e-4
    steps = np.sqrt(sum(smooth_values(channel, 5 + len(rows) / 6) ** 2 for channel in (left - right)[:, 0].T))
    asymmetry = float(np.median((steps / (steps + np.sqrt(np.square(core).sum(1)) + 1e-9))[rows]))
    weights = weights * is_valid / (clutter + 0.1 * np.square(core).sum(1))
    fractions = ((np.arange(len(offsets)) - rows[0]) / (rows[-1] - rows[0])).clip(0, 1)
    knot_weights = np.maximum(0, 1 - np.abs(fractions - _KNOTS[:, None]) / _KNOTS[1])
    knot_weights = (knot_weights + 0.02) * weights
    profiles = np.abs(knot_weights @ sections)
    # The factor on the variance allows for the correlation of adjacent rows.
    errors = np.sqrt(2 * knot_weights**2 @ np.square(sections[:, np.abs(across) > 0.8 * width + 1]).mean(1))
    core_radius = round(0.3 * width / corridor.pitch)
    found = [_find_edges(profile, error, core_radius) for profile, error in zip(profiles, errors, strict=True)]
    indices = [index for index, distances in enumerate(found) if distances is not None]
    if not indices:
        return Edges(fallback, asymmetry)
    edges = corridor.pitch * np.array([found[index] for index in indices])
    # Texture widens a faint cross-section, so such a knot moves towards the clearest one.
    ratios = (profiles[:, half_count] / (errors + 1e-12))[indices]
    clearest = edges[ratios.argmax()]
    edges = np.minimum(edges, clearest + (edges - clearest) * ((ratios[:, None] - 6) / 14).clip(0, 1))
    distances = np.array([np.interp(fractions, _KNOTS[indices], side) for side in edges.T])
    return Edges(distances.clip(0.3 * fallback), asymmetry)


def _find_edges(profile: Values, error: float, core_radius: int) -> Values | None:
    """Return the distances in columns from the centre of `profile` to its two edges, or None without a clear lobe."""
    centre = len(profile) // 2
    peak = float(profile[centre - core_radius : centre + core_radius + 1].max())
    if peak <= 4 * error:
        return None
    level = max(_EDGE_LEVEL * peak, 1.5 * error)
    distances = []
    for side in (profile[centre::-1], profile[centre:]):
        # The contrast passes through 0 between a highlight and the dark body of a cable, for less than 3 columns.
        is_below = np.convolve(side < level, np.ones(3), "valid") == 3
        index = int(is_below.argmax())
        if not 0 < index < len(side) - _FLANK_COLUMNS - 1:
            return None
        distances.append(index - (level - side[index]) / (side[index - 1] - side[index]))
    return np.array(distances)
