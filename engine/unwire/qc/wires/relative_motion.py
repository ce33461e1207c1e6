"""How fast a line moves against the scene behind it."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from unwire.imaging.filters import sum_channels
from unwire.imaging.window import Floats, Pixels
from unwire.plates.samples import MAX_LINEAR_VALUE
from unwire.qc.image_checks.frame_pair import FramePair
from unwire.qc.wires.polylines import Points, project_points
from unwire.qc.wires.strips import Strip

_MAX_IMAGE_SIZE = 1024
_FEATURE_COUNT, _MIN_FEATURE_COUNT, _NEAREST_FEATURE_COUNT = 400, 12, 8
_SECTION_LENGTH, _MAX_SECTION_COUNT = 48, 8
_SEARCH_FRACTION = 0.03  # of the image's longer side
_MIN_TONES = 4.0


class SceneMotion:
    """Corners of the result, tracked from `pair` to the adjacent frame `other`."""

    def __init__(self, pair: FramePair, other: FramePair) -> None:
        self._pair, self._other = pair, other
        self._step = step = -(-max(pair.result.window[2:]) // _MAX_IMAGE_SIZE)
        self._positions = self._motions = np.zeros(0, complex)
        first, second = (_convert_to_bytes(frame, step) for frame in (pair, other))
        corners = cv2.goodFeaturesToTrack(first, _FEATURE_COUNT, 0.002, max(first.shape) / 50)
        if corners is None or first.shape != second.shape:
            return
        ends = cv2.calcOpticalFlowPyrLK(first, second, corners, corners.copy(), winSize=(15, 15), maxLevel=4)[0]
        returns = cv2.calcOpticalFlowPyrLK(second, first, ends, corners.copy(), winSize=(15, 15), maxLevel=4)[0]
        starts, ends, returns = (step * (x.reshape(-1, 2) @ np.array([1, 1j])) for x in (corners, ends, returns))
        is_reliable = np.abs(returns - starts) < 0.5 * step
        self._positions = starts[is_reliable] + complex(pair.result.x, pair.result.y)
        self._motions = (ends - starts)[is_reliable]

    def measure_relative_speed(self, points: Points, width: float) -> float:
        """Return the line's speed across its length against the scene, in pixels per frame. NaN if it is unknown."""
        # A corner where the line crosses an edge moves with the line.
        is_apart = np.abs(project_points(self._positions, points)[0]) > width + 10 * self._step
        positions, motions = self._positions[is_apart], self._motions[is_apart]
        count = min(_MAX_SECTION_COUNT, len(points) // _SECTION_LENGTH)
        speeds = []
        for start in np.linspace(0, len(points) - _SECTION_LENGTH, count).astype(int).tolist():
            section = points[start : start + _SECTION_LENGTH]
            if len(positions) >= _MIN_FEATURE_COUNT:
                normal = 1j * (section[-1] - section[0]) / abs(section[-1] - section[0])
                nearest = np.argsort(np.abs(positions - section.mean()))[:_NEAREST_FEATURE_COUNT]
                scene_shifts = (motions[nearest] * normal.conjugate()).real
                if (shift := self._measure_shift(section, width)) is not None:
                    # The line belongs to the scene if any two corners near it move as it does.
                    speeds.append(np.sort(np.abs(scene_shifts - shift) - 0.1 * np.abs(scene_shifts))[1])
        return float(np.median(speeds)) if speeds else np.nan

    def _measure_shift(self, section: Points, width: float) -> float | None:
        """Return how far the line has moved across itself in the other plate, or None if it is not found."""
        search_radius = max(12, round(_SEARCH_FRACTION * max(self._pair.plate.window[2:])))
        radius = round(width) + 3
        template, profile = (
            np.diff(Strip(section, size).sample_tones(frame.plate, frame.encoding).mean(axis=0), axis=0)
            for frame, size in ((self._pair, radius), (self._other, radius + search_radius))
        )
        energy = float((template**2).sum())
        errors = ((sliding_window_view(profile, len(template), axis=0) - template.T) ** 2).sum(axis=(1, 2))
        if energy < _MIN_TONES**2 or errors.min() > 0.6 * energy:
            return None
        # Of two lines that match about equally, the nearer is this one.
        shifts = np.arange(-search_radius, search_radius + 1)
        index = 1 + int((errors + 0.2 * energy * np.abs(shifts) / search_radius)[1:-1].argmin())
        before, at, after = errors[index - 1 : index + 2]
        return float(shifts[index] + np.clip((before - after) / (2 * max(before + after - 2 * at, 1e-9)), -0.5, 0.5))


def _convert_to_bytes(pair: FramePair, step: int) -> Pixels:
    samples: Floats = pair.encoding.to_linear(np.ascontiguousarray(pair.result.pixels[::step, ::step]))
    luma = sum_channels(samples)
    luma = np.sqrt(np.where(np.abs(luma) < MAX_LINEAR_VALUE, luma, 0).clip(0))
    return (cv2.GaussianBlur(luma * np.float32(100 / (luma.mean() + 1e-9)), (3, 3), 0)).clip(0, 255).astype(np.uint8)
