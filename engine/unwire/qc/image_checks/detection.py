"""The detector's response along the repair, minus its response to unmodified parts of the same frame."""

import numpy as np

from unwire.imaging.masks import dilate_mask
from unwire.imaging.window import Floats, Window
from unwire.inpainting.tiles import TILE_SIZE
from unwire.qc.image_checks.frame_pair import FramePair
from unwire.qc.image_checks.tile_sample import DIRECTIONS
from unwire.runtime.detector import Detector

_MAX_CONTROL_TILES = 3
_OVERSHOOT = 3  # pixels by which the detector's outline overshoots


class DetectorResponse:
    """`maps` [TILE_SIZE, TILE_SIZE] and `measurements` have one entry per window.

    `frames` are the previous, current and next frame.
    """

    def __init__(self, detector: Detector, frames: tuple[FramePair, ...], windows: list[Window]) -> None:
        self._detector = detector
        self._frames = frames
        baseline = self._measure_baseline(windows)
        self.maps: list[Floats] = []
        measurements = []
        for window in windows:
            hole = frames[1].extract_hole(window)
            probability = self._detect_window(window)
            outside = probability[~dilate_mask(hole, _OVERSHOOT)]
            level = max(baseline, float(outside.mean()) if len(outside) else 0)
            excess = ((probability - level) / max(1 - level, 0.5)).clip(0, 1)
            self.maps.append(excess.astype(np.float16))
            measurements.append(float(excess[hole].mean()))
        self.measurements = np.array(measurements)
        self.median = round(float(np.median(self.measurements)), 3)

    def _detect_window(self, window: Window) -> Floats:
        before, current, after = (pair.encoding.to_linear(pair.result.extract_window(window)) for pair in self._frames)
        return self._detector.detect(before, current, after)

    def _measure_baseline(self, windows: list[Window]) -> float:
        """Return the mean response within the repair mask, translated onto unmodified pixels."""
        pair = self._frames[1]
        levels = []
        for window in windows[:: -(-len(windows) // _MAX_CONTROL_TILES)]:
            shifted = (window.translate_by(x * TILE_SIZE, y * TILE_SIZE) for x, y in DIRECTIONS)
            inside = (x for x in shifted if x.intersect_with(pair.result.window) == x)
            if control := next((x for x in inside if not pair.extract_hole(x).any()), None):
                levels.append(float(self._detect_window(control)[pair.extract_hole(window)].mean()))
        return float(np.mean(levels)) if levels else 0.0
