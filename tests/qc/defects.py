"""Typical repair defects, injected into the ground truth."""

from dataclasses import dataclass

import cv2
import numpy as np


@dataclass
class DefectFrame:
    """The images of one frame from which DEFECTS are made. `grainless_truth` is None if there is no grain."""

    plate: np.ndarray
    truth: np.ndarray
    hole: np.ndarray
    previous_truth: np.ndarray
    grainless_truth: np.ndarray | None = None
    shift_direction: tuple[int, int] = (2, 0)

    def inject_defect(self, defect, rows=slice(None)):
        mask = np.zeros_like(self.hole)
        mask[rows] = self.hole[rows]
        return np.where(mask[..., None], DEFECTS[defect](self), self.truth)


def _leave_sliver(frame):
    """Leave a 1 px strip along the centre of the wire."""
    depth = cv2.distanceTransform(frame.hole.astype(np.uint8), cv2.DIST_L2, 5)
    centre_line = (depth > np.roll(depth, 1, axis=1)) & (depth >= np.roll(depth, -1, axis=1))
    return np.where(centre_line[..., None], frame.plate, frame.truth)


def _leave_stub(frame):
    """Leave the wire's last 30 rows."""
    rows = np.arange(len(frame.hole))[:, None, None]
    return np.where(rows > np.flatnonzero(frame.hole.any(axis=1))[-1] - 30, frame.plate, frame.truth)


DEFECTS = {
    "blur": lambda frame: cv2.GaussianBlur(frame.truth, (0, 0), 1.5),
    "no grain": lambda frame: frame.grainless_truth,
    "frozen": lambda frame: frame.previous_truth,
    "slip": lambda frame: np.roll(frame.truth, frame.shift_direction, axis=(1, 0)),
    "step": lambda frame: frame.truth * 1.05,
    "sliver": _leave_sliver,
    "ghost": lambda frame: 0.9 * frame.truth + 0.1 * frame.plate,
    "stub": _leave_stub,
}
