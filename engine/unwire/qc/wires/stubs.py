"""Sections of a marked wire that remain at full strength, under its matte or just beyond an end."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unwire.imaging.window import Floats
from unwire.qc.wires.ghosts import Remnant
from unwire.qc.wires.marked_wire import MarkedWire
from unwire.qc.wires.polylines import list_runs

WINDOW_ROWS = 17
_MIN_FRACTION, _MAX_FRACTION = 0.45, 2.0
_MIN_TONES = 3.0
_MIN_CONTROL_RATIO = 1.6
_CONTROL_SHIFTS = (4, 7, 10, 13, 16)


def _compute_lower_quantile(values: Floats) -> Floats:
    """Return the value that 70% of the WINDOW_ROWS rows around each row exceed."""
    padded = np.pad(values, WINDOW_ROWS // 2, "reflect")
    return np.sort(sliding_window_view(padded, WINDOW_ROWS), axis=1)[:, int(0.3 * WINDOW_ROWS)]


def find_stubs(wire: MarkedWire, min_strength: float) -> list[Remnant]:
    """Return each section in which the result shows a line with the wire's width and colour."""
    is_unchanged = wire.is_unchanged & wire.is_in_image
    if not list_runs(is_unchanged, WINDOW_ROWS // 2):
        return []
    candidates = [wire.measure_line_heights(wire.result, shift) * is_unchanged for shift in (-1, 0, 1)]
    heights = np.max([_compute_lower_quantile(values) for values in candidates], axis=0)
    fractions = np.max([_compute_lower_quantile(values / wire.magnitude) for values in candidates], axis=0)
    shifts = [sign * shift for shift in _CONTROL_SHIFTS for sign in (1, -1)]
    controls = [_compute_lower_quantile(wire.measure_line_heights(wire.result, shift)) for shift in shifts]
    control = cv2.dilate(np.max(controls, axis=0)[:, None], np.ones((WINDOW_ROWS, 1), np.uint8))[:, 0]
    limits = np.maximum(_MIN_CONTROL_RATIO * control, _MIN_TONES * 3**0.5)
    strengths = np.minimum(fractions / _MIN_FRACTION, heights / limits) * (fractions < _MAX_FRACTION)
    # A short piece of removed wire is a poor model of the rest.
    strengths *= min(1, 0.3 + wire.is_removed.sum() / 80)
    stubs = []
    for rows in list_runs(strengths >= min_strength, max_gap=WINDOW_ROWS):
        row = rows.start + int(strengths[rows].argmax())
        extent = slice(max(0, rows.start - WINDOW_ROWS // 4), rows.stop + WINDOW_ROWS // 4)
        # Away from the removed wire, a fold or a highlight is as likely, so the segmenter must agree.
        is_adjacent = wire.is_removed[max(0, extent.start - WINDOW_ROWS // 2) : extent.stop + WINDOW_ROWS // 2].any()
        if not is_adjacent and (rows.stop - rows.start < WINDOW_ROWS or wire.probability[rows].mean() < 0.5):
            continue
        stubs.append(Remnant(float(strengths[row]), float(fractions[row]), extent, row, wire.strip.radius))
    return stubs
