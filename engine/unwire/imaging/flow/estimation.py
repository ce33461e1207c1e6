"""Estimating motion with no initial guess: one translation for a region, then a flow for each pixel."""

import cv2
import numpy as np

from unwire.imaging.filters import sum_channels
from unwire.imaging.flow.image import FlowImage, sample_field
from unwire.imaging.flow.refinement import refine_flow
from unwire.imaging.interpolation import interpolate_membrane
from unwire.imaging.window import Floats, Window

_SMOOTHNESS = 3.0
_MIN_SEARCH_RADIUS = 32  # pixels
_MAX_TEMPLATE_SIZE = 48
_MIN_OVERLAP = 0.3
_DISTANCE_PENALTY = 0.3  # the relative cost of a displacement of one template size
_CONSISTENCY_TOLERANCE = 1.5  # pixels


def get_search_window(template: Window, frame: Window, radius: float) -> Window:
    """Return the window in which to find `template`. `radius` is a fraction of the width of `frame`."""
    limit = frame.add_margin(min(template.width, template.height) // 2).union_with(template)
    return template.add_margin(max(round(radius * frame.width), _MIN_SEARCH_RADIUS)).intersect_with(limit)


def find_translation(template: FlowImage, image: FlowImage, expected: complex) -> complex:
    """Return the position in `image`, as x + yj, of the top left corner of `template`, preferring one near `expected`.

    `image` must be at least as large as `template`.
    """
    scale = 1
    while max(template.weights.shape) > _MAX_TEMPLATE_SIZE and min(template.weights.shape) >= 16:
        template, image = (_crop_to_even(item).downsample_by_two() for item in (template, image))
        scale *= 2

    def correlate_terms(image_term: Floats, template_term: Floats) -> Floats:
        return cv2.matchTemplate(image_term, template_term, cv2.TM_CCORR)

    # The weighted squared difference, expanded into correlations, less most of the mean difference.
    mean = template.values.mean(axis=(0, 1))
    first, second = template.values - mean, image.values - mean
    first_weighted, second_weighted = first * template.weights[..., None], second * image.weights[..., None]
    overlap = correlate_terms(image.weights, template.weights)
    squares = correlate_terms(sum_channels(second * second_weighted), template.weights)
    squares += correlate_terms(image.weights, sum_channels(first * first_weighted))
    squares -= 2 * correlate_terms(second_weighted, first_weighted)
    offsets = correlate_terms(sum_channels(second_weighted), template.weights)
    offsets -= correlate_terms(image.weights, sum_channels(first_weighted))
    is_valid = overlap > _MIN_OVERLAP * template.weights.sum() + 1e-3
    if not is_valid.any():
        return expected
    overlap = np.maximum(overlap, 1e-3)
    costs = (squares / overlap - 0.3 * (offsets / overlap) ** 2).clip(0) + 1e-4
    rows, columns = np.indices(costs.shape)
    positions = (columns + 1j * rows) * scale
    costs *= 1 + _DISTANCE_PENALTY * np.abs(positions - expected) / (scale * max(template.weights.shape))
    return complex(positions.flat[np.where(is_valid, costs, np.inf).argmin()])


def _crop_to_even(image: FlowImage) -> FlowImage:
    height, width = image.weights.shape
    return FlowImage(*(array[: height // 2 * 2, : width // 2 * 2] for array in image))


def estimate_flow(first: FlowImage, second: FlowImage) -> Floats:
    """Return the flow between two roughly aligned images of one size, at least 32 pixels each way.

    It is measured where both are valid and the flows in the two directions agree, and interpolated elsewhere: under
    masks, and at pixels that the other image occludes.
    """
    first_grey, second_grey = _convert_to_bytes(first, second)
    solver = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_MEDIUM)
    solver.setFinestScale(0 if min(first_grey.shape) < 128 else 1)
    solver.setVariationalRefinementIterations(2)
    forward = solver.calc(first_grey, second_grey, None)  # type: ignore[call-overload]
    backward = solver.calc(second_grey, first_grey, None)  # type: ignore[call-overload]
    mismatch = np.square(forward + sample_field(backward, forward)).sum(axis=2) / _CONSISTENCY_TOLERANCE**2
    # A patch that overlaps a mask has seen interpolated values.
    weights = cv2.erode(first.weights * second.warp_by_flow(forward).weights, np.ones((5, 5), np.uint8))
    flow = interpolate_membrane(forward, weights * (mismatch < 1))
    return refine_flow(first, second, flow, _SMOOTHNESS, 2)


def _convert_to_bytes(*images: FlowImage) -> list[Floats]:
    greys = [sum_channels(image.values) for image in images]
    low, high = np.quantile([grey[::4, ::4] for grey in greys], (0.002, 0.998))
    return [((grey - low) * (255 / max(high - low, 1))).clip(0, 255).astype(np.uint8) for grey in greys]
