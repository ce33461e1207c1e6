"""Faint remains of a removed wire: a ghost with the wire's own cross-section, or thin streaks within its outline.

Each is compared with the same measurement beside the wire, which shows what the scene alone gives.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unwire.imaging.window import Floats, Mask
from unwire.qc.image_checks.frame_pair import GAMMA
from unwire.qc.wires.marked_wire import CONTROL_WIDTH, MarkedWire
from unwire.qc.wires.polylines import blur_rows, list_runs

_BLOCK_ROWS = 8
_MIN_BLOCKS = 4
_SECTION_LENGTHS = (5, 12, 24)  # blocks
_SECTION_LIMITS = (0.25, 0.1, 0.048), (7.0, 6.0, 4.5)
"""The least fraction, and significance, that are a ghost at each length. The last also apply to a longer wire."""
_MIN_GHOST_TONES = 0.6
_STREAK_ROWS = 5
_MIN_STREAK_TONES, _MIN_STREAK_FRACTION, _MIN_STREAK_RATIO = 2.5, 0.04, 1.5


class Remnant(NamedTuple):
    """`fraction` is of the wire's contrast. `strength` is 1 at the threshold. `row` and `column` index its peak."""

    strength: float
    fraction: float
    rows: slice
    row: int
    column: int


def measure_ghost(wire: MarkedWire, is_usable: Mask) -> Remnant | None:
    """Return the strongest ghost on the rows `is_usable`, even if it is below the threshold."""
    magnitude = wire.magnitude * is_usable
    count = len(magnitude) // _BLOCK_ROWS

    def average_blocks(values: Floats) -> Floats:
        return values[: count * _BLOCK_ROWS].reshape(count, _BLOCK_ROWS, -1).mean(axis=1)

    # Gradients whiten the background, most of whose power is at low frequencies.
    signal = _compute_gradient(average_blocks(_project_result(wire) * is_usable[:, None]))
    amplitude = average_blocks(magnitude * _compute_mixing_gain(wire))[:, 0]
    template = _compute_gradient(average_blocks(wire.profile * wire.footprint))[:, CONTROL_WIDTH:-CONTROL_WIDTH]
    energy = (template**2).sum(axis=1, keepdims=True) + 1e-9
    windows = sliding_window_view(signal, template.shape[1], axis=1)
    responses = (windows @ template[..., None])[..., 0] / energy
    shifts = np.abs(np.arange(-CONTROL_WIDTH, CONTROL_WIDTH + 1))
    own, controls = responses[:, CONTROL_WIDTH], responses[:, shifts > 2]
    products = windows[:, CONTROL_WIDTH] * template
    edges = np.stack([(products * side).sum(axis=1) for side in (template > 0, template < 0)], 1) * 2 / energy
    # The residual is the detail under the wire that a ghost would not explain.
    residual = (np.abs(template) * (windows[:, CONTROL_WIDTH] - own[:, None] * template) ** 2).sum(axis=1)
    residual_variance = residual / (np.abs(template).sum(axis=1) + 1e-9) / energy[:, 0]
    variance = 0.5 * (controls**2).mean(axis=1) + residual_variance + 0.1
    weights = amplitude / variance
    if len(blocks := np.flatnonzero(amplitude > 1)) < _MIN_BLOCKS:
        return None
    candidates = []
    for length in {min(length, len(blocks)) for length in (*_SECTION_LENGTHS, len(blocks))}:
        min_fraction, min_significance = (np.interp(length, _SECTION_LENGTHS, x) for x in _SECTION_LIMITS)
        sections = sliding_window_view(blocks, length)
        section_weights, amplitudes = weights[sections], amplitude[sections]
        # A block counts for at most its noise, so that one real line does not decide.
        fractions = np.zeros(len(sections))
        for _ in range(3):
            errors = (own[sections] - fractions[:, None] * amplitudes) ** 2 / variance[sections]
            robust_weights = section_weights / np.sqrt(1 + errors / 4)
            total = (robust_weights * amplitudes).sum(axis=1)
            fractions = (robust_weights * own[sections]).sum(axis=1) / total
        # A real edge along the wire matches only one side of the template.
        edge_fractions = (robust_weights[:, None] @ edges[sections])[:, 0] / total[:, None]
        fractions = np.minimum(fractions, 3 * edge_fractions.min(axis=1))
        control_fractions = (robust_weights[:, None] @ controls[sections])[:, 0] / total[:, None]
        expected_error = np.sqrt((robust_weights**2 * variance[sections]).sum(axis=1)) / total
        error = np.maximum(expected_error, 1.25 * np.abs(control_fractions).mean(axis=1))
        tones = fractions * total / robust_weights.sum(axis=1) / 3**0.5
        strengths = np.min(
            [fractions / min_fraction, fractions / error / min_significance, tones / _MIN_GHOST_TONES], 0
        )
        section = sections[best := int(strengths.argmax())]
        row = int(section[(blur_rows(weights * own, 2))[section].argmax()]) * _BLOCK_ROWS + _BLOCK_ROWS // 2
        rows = slice(int(section[0]) * _BLOCK_ROWS, int(section[-1] + 1) * _BLOCK_ROWS)
        candidates.append(Remnant(float(strengths[best]), float(fractions[best]), rows, row, wire.strip.radius))
    return max(candidates, key=lambda remnant: remnant.strength)


def find_streaks(wire: MarkedWire, is_usable: Mask, min_strength: float) -> list[Remnant]:
    """Return the thin lines of the wire's colour that lie within its outline, strongest first."""
    projected = _project_result(wire)
    ridges = _measure_ridges(projected) * wire.valid
    is_near = cv2.dilate(wire.footprint.view(np.uint8), np.ones((1, 5), np.uint8)).view(bool)
    is_control = ~cv2.dilate(is_near.view(np.uint8), np.ones((1, 5), np.uint8)).view(bool)
    # The control is not selective for direction, so that it includes the rest of a real line that crosses the wire.
    smooth, kernel = cv2.blur(projected, (1, 3)), np.ones((1, 5), np.uint8)
    detail = np.maximum(*(cv2.morphologyEx(smooth, kind, kernel) for kind in (cv2.MORPH_TOPHAT, cv2.MORPH_BLACKHAT)))
    is_control &= cv2.dilate(is_near.view(np.uint8), np.ones((1, 21), np.uint8)).view(bool) & wire.valid
    control_rows = (detail * is_control).max(axis=1, keepdims=True)
    control = cv2.dilate(control_rows, np.ones((33, 1), np.uint8))[:, 0]
    columns = (ridges * is_near).argmax(axis=1)
    heights = (ridges * is_near).max(axis=1) * is_usable
    magnitude = wire.magnitude
    fractions = heights / magnitude
    limits = np.maximum(
        np.maximum(_MIN_STREAK_RATIO * control, _MIN_STREAK_FRACTION * magnitude), _MIN_STREAK_TONES * 3**0.5
    )
    # What a wire leaves is no stronger than the wire, whose contrast a narrow matte can halve.
    strengths = heights / limits * (fractions < 2.5)
    streaks = []
    for rows in list_runs(strengths >= min_strength, max_gap=_STREAK_ROWS):
        row = rows.start + int(strengths[rows].argmax())
        extent = slice(max(0, rows.start - _STREAK_ROWS), rows.stop + _STREAK_ROWS)
        streaks.append(Remnant(float(strengths[row]), float(fractions[row]), extent, row, int(columns[row])))
    return sorted(streaks, key=lambda streak: -streak.strength)


def _project_result(wire: MarkedWire) -> Floats:
    """Return the result's component in the direction of the wire's contrast, less its mean on each row."""
    direction = wire.contrast / wire.magnitude[:, None]
    projected = (wire.result @ direction[..., None])[..., 0]
    return projected - projected.mean(axis=1, keepdims=True)


def _compute_mixing_gain(wire: MarkedWire) -> Floats:
    """Return the tones that a faint ghost in linear light has, relative to one of the same fraction in tones.

    It is below 1 for a dark wire. It is capped at 1, so that a ghost is measured in the space where it is larger.
    """
    background = wire.measure_flanks(wire.plate).mean(axis=(0, 2))
    ratio = (1 + wire.contrast.mean(axis=1) / np.maximum(background, 1)).clip(0, 0.99)
    return (1 - ratio**GAMMA) / (GAMMA * (1 - ratio))


def _compute_gradient(profiles: Floats) -> Floats:
    kernel = np.array([[-1, -2, 0, 2, 1]], np.float32) / 8
    return cv2.filter2D(profiles.astype(np.float32), -1, kernel, borderType=cv2.BORDER_REPLICATE)


def _measure_ridges(image: Floats) -> Floats:
    """Return the height above both sides of each thin, bright line that persists for 3 * _STREAK_ROWS rows."""
    smooth = cv2.blur(image, (1, 3))
    heights = cv2.morphologyEx(smooth, cv2.MORPH_TOPHAT, np.ones((1, 5), np.uint8))
    # The rim of an object is a ridge too, but has a different surface on each side.
    steps = np.abs(np.roll(smooth, 4, axis=1) - np.roll(smooth, -4, axis=1))
    heights = (heights - 0.5 * (steps - heights).clip(0)).clip(0)
    return cv2.blur(cv2.erode(heights, np.ones((_STREAK_ROWS + 4, 1), np.uint8)), (1, _STREAK_ROWS))
