"""Flattens curves to chords, subdividing only within the viewport.

Coordinates are in pixel heights from the top left of the display window, on the unsqueezed image.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from unwire.shot.bezier import Vertex

Doubles = NDArray[np.float64]

FLATNESS_TOLERANCE = 0.02
"""The maximum distance from a chord to its curve, in pixels."""
MAX_TWIST = 0.5
"""The maximum difference in motion between a chord's ends, so that it sweeps approximately a parallelogram."""
_MAX_TWIST_DEPTH = 12
_MAX_DEPTH = 24
SPLIT_MATRICES = (
    np.array(
        [
            [[8, 0, 0, 0], [4, 4, 0, 0], [2, 4, 2, 0], [1, 3, 3, 1]],
            [[1, 3, 3, 1], [0, 2, 4, 2], [0, 0, 4, 4], [0, 0, 0, 8]],
        ]
    )
    / 8
)


class Viewport(NamedTuple):
    """The region of the image to rasterise."""

    low: tuple[float, float]
    high: tuple[float, float]
    pixel_aspect: float


class Chords(NamedTuple):
    corners: Doubles
    """[chord, start or end of the move, start or end of the chord, (x, y, half width, feather)], in curve order."""
    visible: NDArray[np.bool_]
    """Whether each chord is near the viewport. The others are coarse, but preserve the winding number inside it."""


def flatten_curve(
    start: Sequence[Vertex], end: Sequence[Vertex], closed: bool, viewport: Viewport, margin: float = 0
) -> Chords:
    """Return the chords of a curve that moves from `start` to `end`. `margin` extends the visibility test."""
    segments = np.stack([_build_controls(curve, closed, viewport.pixel_aspect) for curve in (start, end)], axis=1)
    parameters = np.arange(len(segments), dtype=np.float64)
    results = []
    for depth in range(_MAX_DEPTH + 1):
        points = segments[..., :2]
        extent = compute_extent(segments, viewport.pixel_aspect).max(axis=(1, 2))[:, None] + margin
        low, high = points.min(axis=(1, 2)) - extent, points.max(axis=(1, 2)) + extent
        visible = ((high > viewport.low) & (low < viewport.high)).all(axis=1)
        motion = points[:, 1] - points[:, 0]
        deviation = np.linalg.norm(np.diff(points, 2, axis=2), axis=-1).max(axis=(1, 2)) * 0.75
        # Feather and motion blur mask a larger error. The motion term also bounds the work for very large moves.
        tolerance = 0.005 * np.abs(segments[..., 3]).min(axis=(1, 2)) + 1e-4 * np.abs(motion).max(axis=(1, 2))
        is_coarse = deviation > FLATNESS_TOLERANCE + tolerance
        if depth < _MAX_TWIST_DEPTH:
            is_coarse |= np.linalg.norm(motion[:, 3] - motion[:, 0], axis=-1) > MAX_TWIST + 4 * tolerance
        split = visible & is_coarse & (depth < _MAX_DEPTH)
        results.append((segments[~split][:, :, ::3], visible[~split], parameters[~split]))
        if not split.any():
            break
        segments = np.concatenate([half @ segments[split] for half in SPLIT_MATRICES])
        parameters = np.concatenate([parameters[split], parameters[split] + 0.5 ** (depth + 1)])
    corners, visible, parameters = (np.concatenate(column) for column in zip(*results, strict=True))
    order = np.argsort(parameters)
    return Chords(corners[order], visible[order])


def compute_extent(corners: Doubles, pixel_aspect: float, square: bool = True) -> Doubles:
    """Return the maximum distance from each corner to a covered pixel. `square` allows for a square cap."""
    return (corners[..., 2] + np.maximum(corners[..., 3], 0) + max(pixel_aspect, 1) / 2) * (1.42 if square else 1)


def _build_controls(curve: Sequence[Vertex], closed: bool, pixel_aspect: float) -> Doubles:
    """Return [segment, control point, (x, y, half width, feather)]."""
    table = np.array([*curve, *curve[:closed]]) * [pixel_aspect, 1, 0.5, 1, pixel_aspect, 1, pixel_aspect, 1]
    first, last = table[:-1], table[1:]
    controls = first[:, None, :4] + (last - first)[:, None, :4] * (np.arange(4) / 3)[:, None]
    controls[:, 1, :2] = first[:, :2] + first[:, 6:]
    controls[:, 2, :2] = last[:, :2] + last[:, 4:6]
    controls[:, 3] = last[:, :4]
    return controls
