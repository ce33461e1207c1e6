"""The pixels and the segmenter's evidence in a band around a curve, resampled so that the curve is a column."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from unwire.concurrency import get_core_count, open_thread_pool
from unwire.imaging.window import Floats, Mask, Patch, Window
from unwire.imaging.wire_maps import WireMaps
from unwire.roto.tracking.centreline import Centreline, Values
from unwire.roto.tracking.scan import Scan
from unwire.runtime.segmenter import STRIDE, load_bundled_segmenter

# A wider wire is downsampled to this many columns, well within the range that the network was trained on.
MAX_WIDTH_IN_COLUMNS = 16
# The centreline probability that counts as full support.
FULL_SUPPORT_PROBABILITY = 0.6
_MAX_ROW_COUNT = 1600


class Band(NamedTuple):
    """The position of another wire on a frame."""

    points: Values  # [n, 2]
    width: float


@dataclass(frozen=True)
class FrameMaps:
    """The segmenter's output for a whole frame that was downsampled by `pitch`, with the frame's corner at 0, 0."""

    maps: WireMaps
    pitch: int


@dataclass(frozen=True)
class Corridor:
    """Arrays are [rows, columns]. Rows are at the arc lengths `arc` of `line`, and columns at normal `offsets`."""

    line: Centreline
    arc: Values
    offsets: Values
    linear_rgb: Floats  # [rows, columns, 3], in units of the scan's exposure; 0 where not valid
    valid: Mask  # inside the frame, and finite
    support: Floats  # the evidence for a wire's centreline that runs along the corridor; 1 or more is full support
    widths: Floats  # in pixels, where there is support

    @property
    def pitch(self) -> float:
        return float(self.offsets[1] - self.offsets[0])

    @property
    def row_step(self) -> float:
        return float(self.arc[1] - self.arc[0])

    def sample_path(self, plane: Floats, offsets: Values) -> Values:
        """Interpolate `plane` at `offsets` [rows] or [rows, n]. The result is 0 beyond the outer columns."""
        columns = ((offsets - self.offsets[0]) / self.pitch).reshape(len(offsets), -1).astype(np.float32)
        rows = np.repeat(np.arange(len(offsets), dtype=np.float32)[:, None], columns.shape[1], 1)
        values = cv2.remap(plane, columns, rows, cv2.INTER_LINEAR)
        return values.reshape(offsets.shape + plane.shape[2:]).astype(np.float64)

    def draw_bands(self, bands: Sequence[Band]) -> Mask:
        """Return the samples that `bands` cover."""
        mask = np.zeros(self.support.shape, np.uint8)
        for band in bands:
            arc, offsets = self.line.project_points(band.points)
            columns, rows = (offsets - self.offsets[0]) / self.pitch, (arc - self.arc[0]) / self.row_step
            vertices = np.column_stack([columns, rows]).clip(-3e4, 3e4).round().astype(np.int32)
            cv2.polylines(mask, [vertices], False, 1, int(np.clip(band.width / self.pitch / 2, 3, 64)))
        return mask > 0


def get_pitch(width: float) -> float:
    """Return the sample spacing, in pixels, for a wire of `width`."""
    return max(1.0, width / MAX_WIDTH_IN_COLUMNS)


def segment_frame(scan: Scan, pitch: int = 1, thread_count: int | None = None) -> FrameMaps:
    """Run the segmenter once over the whole of `scan`, downsampled by `pitch`."""
    pixels: Floats = scan.pixels
    if pitch > 1:
        padding = (0, -pixels.shape[0] % pitch), (0, -pixels.shape[1] % pitch), (0, 0)
        pixels = cv2.resize(np.pad(pixels, padding, "edge"), None, None, 1 / pitch, 1 / pitch, cv2.INTER_AREA)
    with open_thread_pool(get_core_count(thread_count)) as pool:
        return FrameMaps(load_bundled_segmenter().segment_window(Patch(pixels), executor=pool), pitch)


def sample_corridor(
    scan: Scan,
    line: Centreline,
    radius: float,
    width: float,
    frame_maps: FrameMaps | None = None,
    keeps_aspect: bool = False,
) -> Corridor:
    """Return at least `radius` pixels on each side of `line`, at a resolution that suits a wire of `width`.

    The evidence is resampled from `frame_maps` if given. Otherwise the segmenter runs on the corridor alone. It
    then sees the corridor compressed along its length, unless `keeps_aspect`: a short wire would look like a fold,
    and a slack one like a branch.
    """
    pitch = get_pitch(width)
    # Rows are twice as far apart as columns. That halves the cost, and averages the background but not the wire.
    step = max(2 * max(pitch, scan.bounds.scale), line.length / _MAX_ROW_COUNT)
    row_count = max(8, math.ceil(line.length / step))
    arc = (np.arange(row_count) + 0.5) * line.length / row_count
    column_count = math.ceil(2 * radius / pitch) + 1
    column_count += -column_count % (STRIDE if frame_maps is None else 1)
    offsets = (np.arange(column_count) - (column_count - 1) / 2) * pitch
    x, y = _locate_samples(scan, line, arc, offsets)
    if frame_maps is None:
        pixels, planes, slope_scale = _segment_corridor(scan, line, arc, offsets, 2 if keeps_aspect else 1)
        probability, widths, cosine, sine = planes
        alignment = -cosine / (np.hypot(cosine, sine) + 1e-6)
    else:
        maps, pixels = frame_maps.maps, _resample_pixels(scan, line, arc, offsets)
        columns, rows = ((axis + 0.5) / frame_maps.pitch - 0.5 for axis in (x, y))
        probability, widths, cosine, sine = (
            cv2.remap(plane, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
            for plane in (maps.centreline, maps.width, *maps.direction)
        )
        widths = widths * frame_maps.pitch
        angles = 2 * line.get_angles(arc)[:, None].astype(np.float32)
        alignment = (cosine * np.cos(angles) + sine * np.sin(angles)) / (np.hypot(cosine, sine) + 1e-6)
        slope_scale = 1.0
    window = scan.bounds.window
    valid = (x > -0.5) & (y > -0.5) & (x < window.width - 0.5) & (y < window.height - 0.5)
    valid &= np.isfinite(pixels @ np.ones(3, np.float32))
    # Support falls from 20 to 36 degrees between the wire and the corridor.
    squared_slope = float(slope_scale) ** 2 * (1 - alignment) / (1.001 + alignment)
    support = probability / FULL_SUPPORT_PROBABILITY * ((0.53 - squared_slope) / 0.4).clip(0, 1) * valid
    linear_rgb = np.nan_to_num(pixels / np.float32(scan.exposure), nan=0).clip(0, 1e4)
    return Corridor(line, arc, offsets, linear_rgb, valid, support.astype(np.float32), widths)


def _segment_corridor(
    scan: Scan, line: Centreline, arc: Values, offsets: Values, oversampling: int
) -> tuple[Floats, list[Floats], float]:
    """Run the segmenter on `oversampling` rows for each of `arc`.

    Returns the pixels, the maps of centreline, width and direction, and the factor from their slopes to true ones.
    """
    pitch, step, row_count = offsets[1] - offsets[0], (arc[1] - arc[0]) / oversampling, len(arc) * oversampling
    # The network needs a multiple of STRIDE rows, and context beyond both ends.
    padding = 8 + -(row_count + 8) % STRIDE
    window = Window(0, padding // 2, len(offsets), row_count)
    pixels = _resample_pixels(scan, line, (np.arange(row_count + padding) - window.y + 0.5) * step, offsets)
    maps = load_bundled_segmenter().segment_window(Patch(pixels), window)
    pixels, *planes = (
        cv2.resize(plane, (len(offsets), len(arc)), interpolation=cv2.INTER_AREA)
        for plane in (pixels[window.y : window.bottom], maps.centreline, maps.width * float(pitch), *maps.direction)
    )
    return pixels, list(planes), float(pitch / step)


def _locate_samples(scan: Scan, line: Centreline, arc: Values, offsets: Values) -> tuple[Floats, Floats]:
    """Return the column and row in `scan.pixels` of each arc length and offset."""
    window = scan.bounds.window
    centres = (line.sample_at(arc) - (window.x + 0.5, window.y + 0.5)).astype(np.float32)
    normals, offsets = line.get_normals(arc).astype(np.float32), offsets.astype(np.float32)
    return centres[:, :1] + normals[:, :1] * offsets, centres[:, 1:] + normals[:, 1:] * offsets


def _resample_pixels(scan: Scan, line: Centreline, arc: Values, offsets: Values) -> Floats:
    """Return the mean of the pixels around each sample. The frame is mirrored at its edges."""

    def subdivide_axis(axis: Values) -> Values:
        step = axis[1] - axis[0]
        count = int(np.clip(round(step), 1, 4))
        return (axis[:, None] + step * ((np.arange(count) + 0.5) / count - 0.5)).ravel()

    x, y = _locate_samples(scan, line, subdivide_axis(arc), subdivide_axis(offsets))
    samples = cv2.remap(scan.pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
    return cv2.resize(samples, (len(offsets), len(arc)), interpolation=cv2.INTER_AREA)
