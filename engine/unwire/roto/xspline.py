"""Converts X-splines (Blanc and Schlick, 1995) to cubic Bezier segments.

Each point has a shape factor: -1 interpolates it smoothly, 0 makes a corner, and 1 approximates it like a B-spline.
"""

from collections.abc import Callable

import numpy as np

from unwire.roto.chords import Doubles

_TOLERANCE_PIXELS = 0.05
_SUBDIVISION_COUNTS = (1, 2, 4, 8, 16, 32)
# From a cubic's values at 0, 1/3, 2/3 and 1 to its Bezier control points, and to its values at 1/6, 1/2 and 5/6.
_SAMPLES_TO_BEZIER = np.array([[6, 0, 0, 0], [-5, 18, -9, 2], [2, -9, 18, -5], [0, 0, 0, 6]]) / 6
_SAMPLES_TO_MIDPOINTS = np.array([[5, 15, -5, 1], [-1, 9, 9, -1], [1, -5, 15, 5]]) / 16


def fit_bezier_segments(
    controls: Doubles, shape_factors: Doubles, closed: bool, check_segment_count: Callable[[int], None]
) -> Doubles:
    """Returns [time, curve, segment, Bezier control point, channel].

    `controls` is [time, curve, point, channel], with homogeneous pixel coordinates in the first three channels.
    `shape_factors` is [time, point]. `check_segment_count` is called before each allocation, and may raise.
    """
    indices = np.arange(controls.shape[2])
    indices = np.pad(indices, (1, 2), mode="wrap") if closed else np.pad(indices, 1, mode="edge")
    spans = np.lib.stride_tricks.sliding_window_view(indices, 4)
    if not closed:
        shape_factors = shape_factors.copy()
        shape_factors[:, [0, -1]] = 0
    for count in _SUBDIVISION_COUNTS:
        check_segment_count(len(spans) * count)
        parameters = (np.arange(count)[:, None] + np.linspace(0, 1, 7)).ravel() / count
        basis = _compute_basis(parameters, shape_factors[:, spans[:, 1], None], shape_factors[:, spans[:, 2], None])
        samples = (basis[:, None] @ controls[:, :, spans]).reshape(*controls.shape[:2], -1, 7, controls.shape[3])
        nodes, expected = samples[..., ::2, :], samples[..., 1::2, :]
        actual = _SAMPLES_TO_MIDPOINTS @ nodes
        error = np.abs(actual[..., :2] / actual[..., 2:3] - expected[..., :2] / expected[..., 2:3]).max()
        if error <= _TOLERANCE_PIXELS:
            break
    return _SAMPLES_TO_BEZIER @ nodes


def _compute_basis(parameters: Doubles, start_factors: Doubles, end_factors: Doubles) -> Doubles:
    """[time, span, parameter, point]: the normalised weights of the four points around each span."""
    previous, end = _compute_neighbour_weights(parameters, start_factors)
    following, start = _compute_neighbour_weights(1 - parameters, end_factors)
    weights = np.stack([previous, start, end, following], axis=-1)
    return weights / weights.sum(axis=-1, keepdims=True)


def _compute_neighbour_weights(distance: Doubles, factors: Doubles) -> tuple[Doubles, Doubles]:
    """The weights of the points behind and ahead of a point with shape factor `factors`, at `distance` past it."""
    overlap, slope = factors.clip(0), -factors.clip(None, 0) / 2
    exponent = 2 * (1 + overlap) ** 2

    def compute_blend(offset: Doubles) -> Doubles:
        u = offset.clip(0) / (1 + overlap)
        return u**3 * (10 - exponent + (2 * exponent - 15) * u + (6 - exponent) * u**2)

    # A negative factor adds lobes that set the tangent at the point. At -1 it is the Catmull-Rom tangent.
    behind_lobe = -distance + 2 * distance**2 - 2 * distance**4 + distance**5
    ahead_lobe = distance + 2 * distance**2 - 12 * distance**3 + 14 * distance**4 - 5 * distance**5
    behind = compute_blend(overlap - distance) + slope * behind_lobe
    return behind, compute_blend(overlap + distance) + slope * ahead_lobe
