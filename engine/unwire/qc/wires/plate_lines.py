"""The lines that the segmenter finds in the plate, and the parts of them that are still in the result."""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.resampling import downsample_image
from unwire.imaging.window import Floats, Mask, Patch
from unwire.imaging.wire_maps import Ridge, trace_ridges
from unwire.qc.image_checks.frame_pair import FramePair
from unwire.qc.wires.joining import join_pieces, split_at_corners
from unwire.qc.wires.polylines import Points, blur_rows, list_runs, resample_points, smooth_points
from unwire.qc.wires.strips import Strip
from unwire.runtime.segmenter import WireSegmenter

MIN_LENGTH = 24
_MAX_PIXEL_COUNT = 3_000_000
"""A larger frame is halved until it fits, so that the network's time stays below that of a render."""
_MAX_RIDGE_COUNT, _MAX_LINE_COUNT = 120, 24
_MAX_GAP = 200
_MIN_TONES = 2.0


class PlateSegmentation(NamedTuple):
    """Both are at the plate's resolution. `probability` is uint8, where 255 is a wire for certain."""

    probability: Patch
    ridges: list[Ridge]


@dataclass(frozen=True)
class VisibleLine:
    """A line in the result. `points` are 1 px apart, and the arrays have a row for each.

    `width` is at half of its contrast, `probability` is the segmenter's, and `core` and `background` are tones.
    """

    points: Points
    width: float
    probability: Floats
    core: Floats
    background: Floats
    is_kept: Mask
    """Whether the line is clear, and some of its width is unchanged."""
    is_ridge: Mask
    """Whether the core differs from both sides in the same direction. The band between two surfaces does not."""

    def select_rows(self, rows: slice) -> VisibleLine:
        arrays = self.probability, self.core, self.background, self.is_kept, self.is_ridge
        return VisibleLine(self.points[rows], self.width, *(array[rows] for array in arrays))


def segment_plate(segmenter: WireSegmenter, pair: FramePair) -> PlateSegmentation:
    plate = pair.plate
    scale = 1
    while plate.window.width * plate.window.height > _MAX_PIXEL_COUNT * scale**2 and min(plate.window[2:]) > 64 * scale:
        scale *= 2
    height, width = (size // scale * scale for size in plate.pixels.shape[:2])
    # Decoding in bands avoids a float copy of a large frame.
    bands = (plate.pixels[top : min(top + 256, height), :width] for top in range(0, height, 256))
    image = np.concatenate([downsample_image(pair.encoding.to_linear(band), scale) for band in bands])
    maps = segmenter.segment_window(Patch(image))
    probability = cv2.resize(np.rint(255 * maps.wire).astype(np.uint8), (width, height))
    ridges = [
        Ridge(ridge.points * scale + [plate.x, plate.y], ridge.widths * scale, ridge.strengths)
        for ridge in trace_ridges(maps)
    ]
    return PlateSegmentation(Patch(probability, plate.x, plate.y), ridges)


def find_visible_lines(segmentation: PlateSegmentation, pair: FramePair) -> list[VisibleLine]:
    """Return the sections of the plate's most wire-like lines that keep most of their contrast in the result."""
    pieces, widths, masses = [], [], []
    for ridge in sorted(segmentation.ridges, key=lambda ridge: -ridge.strengths.sum())[:_MAX_RIDGE_COUNT]:
        # A ridge often hooks sideways where it fades.
        points = resample_points((ridge.points[2:-2] if len(ridge.points) > 12 else ridge.points) @ np.array([1, 1j]))
        for rows in split_at_corners(points, MIN_LENGTH // 2):
            pieces.append(points[rows])
            widths.append(float(np.median(ridge.widths)))
            masses.append(float(ridge.strengths.mean()) * len(pieces[-1]))
    chains = sorted(join_pieces(pieces, _MAX_GAP), key=lambda chain: -sum(masses[index] for index in chain[0]))
    lines = []
    for indices, points in chains[:_MAX_LINE_COUNT]:
        if len(points := resample_points(points)) >= MIN_LENGTH:
            width = float(np.average(np.take(widths, indices), weights=np.take(masses, indices)))
            smooth = smooth_points(points, 8)
            lines += _select_visible(smooth, width, segmentation.probability, pair)
    return lines


def _select_visible(points: Points, width: float, probability: Patch, pair: FramePair) -> list[VisibleLine]:
    strip = Strip(points, round(width / 2) + 2)
    plate, result = (strip.sample_tones(colour, pair.encoding) for colour in (pair.plate, pair.result))
    detail = blur_rows(plate - plate[:, [0, 1, -2, -1]].mean(axis=1, keepdims=True), 2)
    is_core = np.abs(strip.columns) <= max(0.2 * width, 1)
    contrast = detail[:, is_core].mean(axis=1)
    power = (contrast**2).sum(axis=1)
    is_clear = power > 3 * _MIN_TONES**2
    profile = ((detail @ contrast[..., None])[..., 0] / (power[:, None] + 3 * 10**2)).sum(axis=0).clip(0)
    profile /= profile.max() + 1e-9
    is_line = profile >= min(0.6, profile.max())
    core = result[:, is_line].mean(axis=1)
    changes = np.linalg.norm(blur_rows((plate - result)[:, is_line], 2), axis=2)
    is_kept = (changes < 0.12 * np.sqrt(power)[:, None]).any(axis=1)
    probabilities = strip.sample_plane(probability)[:, is_core].max(axis=1) / 255
    left, right = result[:, :2].mean(axis=1), result[:, -2:].mean(axis=1)
    steps = [(blur_rows(core - side, 4) * contrast).sum(axis=1) for side in (left, right)]
    is_ridge = np.minimum(*steps) > 0.25 * np.maximum(*steps)
    line = VisibleLine(
        points, float(profile.sum()), probabilities, core, (left + right) / 2, is_kept & is_clear, is_ridge
    )
    # A row without contrast neither ends a section nor starts one.
    sections = [
        slice(section.start + run.start, section.start + run.stop)
        for section in list_runs(is_kept | ~is_clear, max_gap=MIN_LENGTH)
        for run in list_runs((is_kept & is_clear)[section], MIN_LENGTH, _MAX_GAP)
    ]
    return [line.select_rows(rows) for rows in sections]
