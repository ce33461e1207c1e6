"""Compares a line's motion with that of the picture around it."""

from typing import Any, NamedTuple

import cv2
import numpy as np

from unwire.imaging.window import Floats, Mask
from unwire.inpainting.masked_frame import CELL_SIZE
from unwire.roto.tracking.centreline import Values
from unwire.roto.tracking.observation import Observation
from unwire.roto.tracking.scan import Scan

_WINDOW_SIZE = 9  # in cells of the pyramid's finest level
_MIN_EIGENVALUE = 4e-4
_STATION_COUNT = 16


class RelativeMotion(NamedTuple):
    """In pixels at 1080p over one frame. A value is NaN where the picture has too little texture to measure it."""

    slip: float
    """The line's normal speed relative to the picture on both sides of it. Set dressing and costume have none."""
    end_pull: float
    """The speed of the picture at an end of the line, relative to the picture beside it: an actor on the wire."""


class BackgroundFlow:
    """Sparse optical flow between two consecutive frames, at a resolution where a thin wire has little effect."""

    def __init__(self, previous: Scan, scan: Scan) -> None:
        self._level = level = int(np.log2(scan.bounds.scale) + 0.5)
        first, second = (item.masked_frame.pyramid[level] for item in (previous, scan))
        self._origin = np.array([second.x, second.y])
        self._images = [
            (80 * np.log1p(1.5 * np.abs(pixels[..., 0]) / np.sqrt(item.exposure))).clip(0, 255).astype(np.uint8)
            for item, pixels in ((scan, second.pixels), (previous, first.extract_window(second.window)))
        ]

    def measure_motion(self, previous: Observation, observation: Observation) -> RelativeMotion:
        cell_size = CELL_SIZE << self._level
        scale = observation.bounds.scale
        clearance = observation.width / 2 + cell_size * (_WINDOW_SIZE // 2 + 2)
        arc = np.linspace(*observation.extent, _STATION_COUNT)
        curve = observation.curve
        tips = curve.sample_at(np.array(observation.extent) + np.array([-1, 1]) * clearance)
        points = np.vstack([curve.sample_at(arc, -clearance), curve.sample_at(arc, clearance), tips])
        flow = self._compute_flow(points, observation.bounds.contains_points(points, -2 * cell_size))
        sides = flow[:-2].reshape(2, _STATION_COUNT, 2)
        previous_arc, speeds = previous.curve.project_points(curve.sample_at(arc))
        speeds[(previous_arc < previous.extent[0] - 20) | (previous_arc > previous.extent[1] + 20)] = np.nan
        slips = speeds - (sides * curve.get_normals(arc)).sum(2)
        # The outline of an object moves with one of its sides, so the smaller slip counts.
        slips = np.fmin(*np.abs(slips))
        slips = slips[np.isfinite(slips)]
        beside = sides[np.isfinite(sides[..., 0])]
        if len(slips) < 3:
            return RelativeMotion(np.nan, np.nan)
        pulls = np.nan_to_num(np.hypot(*(flow[-2:] - np.median(beside, axis=0)).T))
        return RelativeMotion(float(np.quantile(slips, 0.35)) / scale, float(pulls.max()) / scale)

    def _compute_flow(self, points: Values, is_inside: Mask) -> Floats:
        """Return the displacement that brought the picture to `points`, or NaN where it is unknown."""
        cell_size = CELL_SIZE << self._level
        start = (points / cell_size - 0.5 - self._origin).astype(np.float32)
        options: dict[str, Any] = {"winSize": (_WINDOW_SIZE, _WINDOW_SIZE), "minEigThreshold": _MIN_EIGENVALUE}
        end, status, _ = cv2.calcOpticalFlowPyrLK(self._images[0], self._images[1], start, start.copy(), **options)
        back, back_status, _ = cv2.calcOpticalFlowPyrLK(self._images[1], self._images[0], end, end.copy(), **options)
        is_consistent = (status & back_status).ravel().astype(bool) & (np.hypot(*(back - start).T) < 0.25)
        return np.where((is_consistent & is_inside)[:, None], cell_size * (start - end), np.nan)
