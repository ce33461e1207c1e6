"""Sampling paint into one tile of another frame, and combining the paint of several frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.filters import blur_image, sum_channels
from unwire.imaging.flow.image import FlowImage, add_grid, create_flow_image, decode_values, encode_values
from unwire.imaging.flow.refinement import refine_flow
from unwire.imaging.gain import estimate_gain
from unwire.imaging.interpolation import blur_weighted, interpolate_membrane
from unwire.imaging.masks import compute_distance_map
from unwire.imaging.resampling import downsample_image
from unwire.imaging.window import Floats, Mask, Patch, Pixels, Window
from unwire.inpainting.masked_frame import MaskedImage
from unwire.inpainting.paint.blur import match_blur
from unwire.inpainting.paint.layer import PaintLayer
from unwire.inpainting.paint.motion import PaintMotion, convert_to_local, convert_to_plate, read_source_image

_SMOOTHNESS = 8.0
_FILL_WEIGHT = 0.3  # The fill continues edges into the hole, so it guides the motion there, weakly.
_FULL_COVERAGE_DISTANCE = 8  # from the paint, in pixels at the motion's scale
_ZERO_COVERAGE_DISTANCE = 20
_RING_WIDTH = 12  # of the surroundings on which blur is matched, in pixels at the tile's scale
_MIN_RANKING_ERROR = 1e-2  # below this squared error, only the distance in time ranks two paints


class PaintSource(NamedTuple):
    """A layer, the motion to it from the frame being repaired, and its `distance` from that frame, in frames."""

    layer: PaintLayer
    motion: PaintMotion
    distance: int

    def compute_coverage(self) -> Patch:
        """Return the paint's weight over the motion's window. It falls from 1 to 0 around the painted pixels."""
        window = self.motion.window
        distances = compute_distance_map(self.motion.find_painted_pixels(self.layer))
        coverage = (_ZERO_COVERAGE_DISTANCE - distances) / (_ZERO_COVERAGE_DISTANCE - _FULL_COVERAGE_DISTANCE)
        return Patch(cv2.resize(coverage.clip(0, 1), (window.width, window.height)), window.x, window.y)


class PaintTile(NamedTuple):
    """`target` is the frame in `window`, and `fill` is its linear RGB with `hole` filled.

    Motion and fit are estimated at 1 / `scale` of its resolution.
    """

    window: Window
    scale: int
    target: MaskedImage
    fill: Floats
    hole: Mask
    knee: float


@dataclass(frozen=True)
class AlignedPaint:
    """Arrays cover a tile. `values` are encoded, and `weights` are 0 where they are invalid.

    `instability` is the squared distance by which the last refinement deformed the motion, at the tile's scale.
    """

    values: Floats
    weights: Floats
    coverage: Floats
    instability: Floats


def align_paint(source: PaintSource, coverage: Patch, tile: PaintTile) -> AlignedPaint:
    """Return the paint, sampled once from its source, with the exposure and blur of the tile's frame."""
    layer = source.layer
    flow, instability = _refine_motion(source, tile)
    image, source_window = read_source_image(layer, tile.window, flow, 1)
    values, weights = image.warp_by_flow(convert_to_local(flow, tile.window, source_window, 1), cv2.INTER_CUBIC)
    linear_rgb = decode_values(values, layer.knee)
    linear_rgb *= estimate_gain(tile.target.linear_rgb, linear_rgb, tile.target.invalid_mask | (weights < 0.5))
    ring = weights * (~tile.target.invalid_mask & (compute_distance_map(tile.hole) < _RING_WIDTH * tile.scale))
    paint_values, target_values = (encode_values(item, tile.knee) for item in (linear_rgb, tile.target.linear_rgb))
    linear_rgb = match_blur(linear_rgb, paint_values, target_values, ring, tile.scale)
    usable = coverage.extract_window(tile.window) * weights
    return AlignedPaint(encode_values(linear_rgb, tile.knee), weights, usable, instability)


def copy_paint(source: PaintSource, coverage: Patch, tile: PaintTile) -> tuple[AlignedPaint, Floats, Pixels]:
    """As `align_paint`, with unmodified pixels of the clean plate. Also return their linear RGB and stored samples."""
    flow, instability = _refine_motion(source, tile)
    source_window = read_source_image(source.layer, tile.window, flow, 1)[1]
    x, y = np.rint(add_grid(convert_to_local(flow, tile.window, source_window, 1))).astype(int).transpose(2, 0, 1)
    indices = y.clip(0, source_window.height - 1), x.clip(0, source_window.width - 1)
    is_inside = (indices[0] == y) & (indices[1] == x)
    clean_plate = source.layer.clean_plate
    linear_rgb, invalid_mask = source.layer.extract_region(source_window)
    weights = (is_inside & ~invalid_mask[indices]).astype(np.float32)
    usable = coverage.extract_window(tile.window) * weights * ~clean_plate.get_invalid_mask(source_window)[indices]
    paint = AlignedPaint(encode_values(linear_rgb[indices], tile.knee), weights, usable, instability)
    return paint, linear_rgb[indices], clean_plate.load_colour().extract_window(source_window)[indices]


def _refine_motion(source: PaintSource, tile: PaintTile) -> tuple[Floats, Floats]:
    """Return the flow at full resolution, without the chain's drift, and the `instability` of AlignedPaint."""
    layer, window, scale = source.layer, tile.window, tile.scale
    chained = source.motion.resample_flow(window, scale)
    image, source_window = read_source_image(layer, window, chained, scale)
    initial = convert_to_local(chained, window, source_window, scale)
    values, weights = create_flow_image(tile.fill, tile.target.invalid_mask & ~tile.hole, layer.knee, scale)
    weights *= 1 - (1 - _FILL_WEIGHT) * downsample_image(tile.hole.astype(np.float32), scale)
    refined = refine_flow(FlowImage(values, weights), image, initial, _SMOOTHNESS, 2)
    correction = refined - initial
    deformation = correction - blur_image(correction, 12)
    flow = convert_to_plate(refined, window, source_window, scale)
    return cv2.resize(flow, (window.width, window.height)), blur_image(np.square(deformation).sum(axis=2), 5)


def rank_paints(paints: Sequence[AlignedPaint], distances: Sequence[int], tile: PaintTile) -> Floats:
    """Return each paint's fraction [paints, rows, columns], which falls with its distance in time and its error."""
    if len(paints) == 1:
        return np.ones((1, *tile.hole.shape), np.float32)
    target = encode_values(tile.target.linear_rgb, tile.knee)
    scores = []
    for paint, distance in zip(paints, distances, strict=True):
        weights = paint.weights * ~tile.target.invalid_mask
        residual = blur_weighted(target - paint.values, weights, tile.scale)
        error = interpolate_membrane(blur_weighted(sum_channels(residual**2), weights, 8 * tile.scale), weights)
        coverage = paint.coverage + np.float32(1e-4) * paint.weights + np.float32(1e-8)
        scores.append(coverage / (max(distance, 0.01) * (error + _MIN_RANKING_ERROR) ** 2))
    return np.array(scores) / np.sum(scores, axis=0)


def combine_paints(paints: Sequence[AlignedPaint], fractions: Floats, scale: int) -> AlignedPaint:
    pairs = list(zip(paints, fractions, strict=True))
    return AlignedPaint(
        np.sum([paint.values * fraction[..., None] for paint, fraction in pairs], axis=0),
        np.sum([paint.weights * fraction for paint, fraction in pairs], axis=0),
        np.sum([paint.coverage * fraction for paint, fraction in pairs], axis=0),
        np.sum([paint.instability * downsample_image(fraction, scale) for paint, fraction in pairs], axis=0),
    )
