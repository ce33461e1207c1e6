"""The centrelines of a matte's thin parts."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.filters import blur_image
from unwire.imaging.masks import compute_distance_map
from unwire.imaging.resampling import downsample_image
from unwire.imaging.window import Floats, Patch, Window
from unwire.imaging.wire_maps import WireMaps, trace_ridges
from unwire.qc.wires.joining import join_pieces, split_at_corners
from unwire.qc.wires.polylines import Points, fit_smooth_points, project_points, resample_points

MIN_LENGTH = 20
_MARGIN = 8
_MAX_GAP = 120
_MAX_LINE_COUNT = 48


class MatteLine(NamedTuple):
    """`points` are 1 px apart. `radius` is half of the matte's typical width."""

    points: Points
    radius: float


def trace_matte(matte: Patch) -> list[MatteLine]:
    """Return the centrelines of the boolean `matte`, longest first. A line continues straight through a crossing."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(np.ascontiguousarray(matte.pixels).view(np.uint8))
    boxes = [Window(*row) for row in statistics[:, :4].tolist()]
    pieces: list[MatteLine] = []
    for label, box in enumerate(boxes):
        if label and max(box.width, box.height) >= MIN_LENGTH * 0.7:
            component = Patch(Patch(labels).extract_window(box) == label, box.x + matte.x, box.y + matte.y)
            pieces += _trace_component(component)
    pieces = sorted(pieces, key=lambda piece: -len(piece.points))[: 4 * _MAX_LINE_COUNT]
    lines = [
        MatteLine(resample_points(points), pieces[indices[0]].radius)
        for indices, points in join_pieces([piece.points for piece in pieces], _MAX_GAP)
    ]
    distinct: list[MatteLine] = []
    for line in sorted(lines, key=lambda line: -len(line.points)):
        # A ragged outline gives short spurs inside a longer line's matte.
        samples = line.points[::4]
        is_apart = [np.abs(project_points(samples, other.points)[0]) > other.radius + 3 for other in distinct]
        if not distinct or np.all(is_apart, axis=0).sum() * 4 >= MIN_LENGTH:
            distinct.append(line)
    return distinct[:_MAX_LINE_COUNT]


def _trace_component(component: Patch) -> Iterator[MatteLine]:
    length = np.hypot(component.window.width, component.window.height)
    scale = int(np.clip(np.count_nonzero(component.pixels) / length / 4.5, 1, 8))
    window = component.window.add_margin(_MARGIN * scale).align_to_grid(scale)
    coverage = blur_image(downsample_image(component.extract_window(window).astype(np.float32), scale), 1)
    # The relative threshold keeps a matte that is 1 px wide.
    depth = compute_distance_map(coverage < np.maximum(0.5 * cv2.dilate(coverage, np.ones((5, 5), np.uint8)), 0.1))
    smooth = blur_image(depth, 1.5)
    centreline = (-cv2.Laplacian(smooth, -1)).clip(0) * (depth > 0)
    maps = WireMaps(Window(0, 0, *depth.shape[::-1]), coverage, centreline, _compute_direction(smooth), 2 * depth)
    for ridge in trace_ridges(maps, 0.15, MIN_LENGTH * 0.6 / scale):
        points = resample_points(complex(window.x, window.y) + scale * (ridge.points @ np.array([1, 1j])))
        radius = scale * float(np.median(ridge.widths)) / 2
        # At a crossing, a ridge may turn onto the other wire.
        for rows in split_at_corners(points, int(MIN_LENGTH * 0.6)):
            yield MatteLine(fit_smooth_points(points[rows], np.ones(rows.stop - rows.start), 16), radius)


def _compute_direction(depth: Floats) -> Floats:
    """Return `WireMaps.direction` from the structure tensor of `depth`."""
    dx, dy = cv2.Sobel(depth, -1, 1, 0), cv2.Sobel(depth, -1, 0, 1)
    return np.stack([cv2.blur(plane, (15, 15)) for plane in (dy * dy - dx * dx, -2 * dx * dy)])
