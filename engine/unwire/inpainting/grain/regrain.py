"""Adding the grain and the texture that a fill is missing."""

import operator

import numpy as np

from unwire.imaging.filters import BandDecomposition, erode_mask
from unwire.imaging.masks import get_mask_bounds, merge_masks
from unwire.imaging.resampling import warp_image
from unwire.imaging.statistics import compute_robust_deviation
from unwire.imaging.window import Floats, Mask, Patch, Pixels, Window
from unwire.inpainting.accumulator import FillAccumulator
from unwire.inpainting.grain.estimation import Grain, gather_pixels, interpolate_curve, measure_grain, select_flat
from unwire.inpainting.grain.synthesis import synthesize_grain
from unwire.inpainting.grain.texture import MAP_STEP, TextureSource, compute_missing_texture, find_texture_windows
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.tiles import FEATHER_WEIGHTS, TILE_SIZE, get_feather_weights, layout_tiles
from unwire.inpainting.types import AlignedReference, CachedCall, FilledTile, MapFunction
from unwire.kernels import compile_kernel

_NEIGHBOUR_RADIUS = 2.2 * TILE_SIZE
_MAX_DISTANCE = 6 * TILE_SIZE
_DRAFT_CELL_SIZE = 3 * TILE_SIZE  # draft mode measures one tile per cell of this size, on a grid anchored to the plate
_BORROWED_DISCOUNT = 0.4  # part of a borrowed pixel's error is misalignment, not missing texture
_SAMPLE_MARGIN = 16
_MAX_INVALID_FRACTION = 0.35
"""Grain is measured without a margin of the tile, unless more than this of the rest is invalid."""
_FILTER_MARGIN = 8  # filter support around the hole, in pixels


def compute_regrain(
    masked_frame: MaskedFrame,
    accumulator: FillAccumulator,
    tiles: list[FilledTile],
    frame: int,
    map_function: MapFunction = map,
    cached_call: CachedCall = operator.call,
    draft_mode: bool = False,
    with_texture: bool = True,
) -> Floats:
    """Return the detail to add to each pixel of the hole. `draft_mode` measures fewer tiles and adds no texture."""

    def extract_filled(window: Window) -> tuple[Floats, Mask]:
        linear_rgb, invalid_mask = masked_frame.extract_region(window)
        accumulator.copy_to(window, linear_rgb)
        return linear_rgb, ~invalid_mask

    def measure_tile(tile: FilledTile) -> Grain | None:
        window = tile.window.add_margin(-_SAMPLE_MARGIN)
        if masked_frame.get_invalid_mask(window).mean() > _MAX_INVALID_FRACTION:
            window = tile.window
        return cached_call(_measure_tile_grain, *extract_filled(window), tile.load_aligned_references(window))

    fine_tiles = [tile for tile in tiles if tile.window.width == TILE_SIZE]
    cells = {(tile.window.x // _DRAFT_CELL_SIZE, tile.window.y // _DRAFT_CELL_SIZE): tile for tile in fine_tiles}
    sampled = list(cells.values()) if draft_mode else fine_tiles
    measured = map_function(measure_tile, sampled)
    grains = _GrainMap({tile.window: grain for tile, grain in zip(sampled, measured, strict=True) if grain})
    # The interior of a wide hole has no grain to measure, and uses that of the nearest border tile.
    coarse_tiles = (tile for tile in tiles if tile.window.width > TILE_SIZE)
    interior = merge_masks([Patch(tile.target_mask, tile.window.x, tile.window.y) for tile in coarse_tiles])
    errors = accumulator.create_empty(1)
    for tile in tiles:
        error = tile.estimated_error * (1 - _BORROWED_DISCOUNT * tile.reference_fraction)
        errors.add(tile.window, tile.target_mask, error[..., None], get_feather_weights(tile.window))

    def compute_detail(tile: Window) -> tuple[Window, Mask, Floats, Floats]:
        bounds = get_mask_bounds(accumulator.hole.extract_window(tile)).add_margin(_FILTER_MARGIN)
        window = bounds.align_to_grid(MAP_STEP).translate_by(tile.x, tile.y).intersect_with(tile)
        error = np.zeros((window.height, window.width, 1), np.float32)
        hole = errors.copy_to(window, error)
        weights = find_texture_windows(masked_frame, hole, window) if with_texture and not draft_mode else {}
        sources = [TextureSource(*extract_filled(shifted), weight) for shifted, weight in weights.items()]
        linear_rgb, grain = extract_filled(window)[0], grains.get_nearest(tile)
        detail = cached_call(_compute_missing_detail, linear_rgb, hole, error[..., 0], grain, sources, window, frame)
        return window, hole, detail, FEATHER_WEIGHTS[window.get_slices_in(tile)]

    detail_sum = accumulator.create_empty()
    windows = [tile.window for tile in fine_tiles] + (layout_tiles(interior) if interior else [])
    for part in map_function(compute_detail, windows):
        detail_sum.add(*part)
    return detail_sum.compute_mean()


def _measure_tile_grain(linear_rgb: Floats, valid_mask: Mask, references: list[AlignedReference]) -> Grain | None:
    return measure_grain(linear_rgb, valid_mask, [warp_image(*reference) for reference in references])


class _GrainMap:
    """The grain measured around each tile."""

    def __init__(self, grains: dict[Window, Grain]) -> None:
        self._grains = list(grains.values())
        self._centres = np.array([window.centre for window in grains])

    def get_nearest(self, window: Window) -> Grain | None:
        if not self._grains or (distances := np.abs(self._centres - window.centre)).min() >= _MAX_DISTANCE:
            return None
        return self._limit_outlier(int(distances.argmin()))

    def _limit_outlier(self, index: int) -> Grain:
        """Limit a tile's grain by that of nearby tiles: where no reference aligns, texture is measured as grain."""
        own = self._grains[index]
        nearby = np.flatnonzero(np.abs(self._centres - self._centres[index]) < _NEIGHBOUR_RADIUS)
        grains = (self._grains[other] for other in nearby.tolist() if other != index)
        others = [_resample_strengths(grain.levels, grain.strengths, own.levels, own.strengths) for grain in grains]
        if not others:
            return own
        median = np.sort(others, axis=0)[(len(others) - 1) // 2]
        return own._replace(strengths=np.minimum(own.strengths, 1.5 * median))


@compile_kernel
def _resample_strengths(levels: Floats, strengths: Floats, own_levels: Floats, own_strengths: Floats) -> Floats:
    """Interpolate another tile's strengths at `own_levels`. Outside its brightness range, use `own_strengths`."""
    result = interpolate_curve(levels, strengths, own_levels)
    for index, level in enumerate(own_levels):
        for channel in range(0 if levels[0] / 1.5 < level < levels[-1] * 1.5 else 3):
            result[index, channel] = own_strengths[index, channel]
    return result


def _compute_missing_detail(
    rgb: Floats, hole: Mask, error: Floats, grain: Grain | None, sources: list[TextureSource], window: Window, seed: int
) -> Floats:
    detail = _compute_missing_grain(BandDecomposition(rgb), hole, grain, window, seed) if grain else np.zeros_like(rgb)
    if sources:
        detail += compute_missing_texture(BandDecomposition(rgb + detail), hole, error, sources)
    detail[error == 0] = 0  # These pixels are the plate's own.
    # A plate with no negative values must not gain any.
    return np.maximum(detail, -0.95 * rgb) if rgb.min() >= 0 else detail


def _compute_missing_grain(image: BandDecomposition, hole: Mask, grain: Grain, window: Window, frame: int) -> Floats:
    strength = np.zeros_like(image.sqrt_rgb)
    activity = image.compute_activity()
    covariance = grain.correlation
    # The network extends the plate's grain a pixel or two into the hole. Adding to that would outline the matte.
    core = erode_mask(hole, 2)
    for region in (hole & ~core, core):
        if len(pixels := np.flatnonzero(region)):
            flat_pixels = select_flat(activity, pixels, grain.max_activity)
            missing, is_reliable = _estimate_missing_covariance(
                image.bands[0], image.brightness, flat_pixels, grain.levels, grain.totals, grain.correlation
            )
            covariance = missing if is_reliable else covariance
            _set_strength(strength, image.brightness, pixels, grain.levels, grain.totals, grain.strengths, missing)
    noise = synthesize_grain(window, frame, grain.blur_indices, covariance)
    return strength * image.sqrt_rgb * noise.transpose(1, 2, 0)


@compile_kernel
def _estimate_missing_covariance(
    fine: Floats, brightness: Floats, flat_pixels: Pixels, levels: Floats, totals: Floats, correlation: Floats
) -> tuple[Floats, bool]:
    """Return the covariance of the missing grain, relative to the plate's, and whether that estimate is reliable."""
    ratios = gather_pixels(fine, flat_pixels)
    expected = interpolate_curve(levels, totals, brightness.reshape(-1)[flat_pixels])
    for index in range(len(ratios)):
        for channel in range(3):
            ratios[index, channel] = min(max(ratios[index, channel] / (expected[index, channel] + 1e-20), -10), 10)
    limits = compute_robust_deviation(ratios)
    missing = correlation.copy()
    for index in range(len(ratios)):
        for channel in range(3):
            ratios[index, channel] = min(max(ratios[index, channel], -3 * limits[channel]), 3 * limits[channel])
        for channel in range(3):
            for other in range(3):
                missing[channel, other] -= ratios[index, channel] * ratios[index, other] / len(ratios)
    # A small deficit is too uncertain to estimate per channel: that would add colour to monochrome grain.
    fraction = (missing[0, 0] + missing[1, 1] + missing[2, 2]) / 3
    min_correlation = min(correlation[0, 1], correlation[0, 2], correlation[1, 2])
    confidence = min(max(fraction / 0.5, 0), 1) ** 2 * (1 - min_correlation**4)
    for channel in range(3):
        for other in range(3):
            uniform = max(fraction, 0) * correlation[channel, other]
            missing[channel, other] = confidence * missing[channel, other] + (1 - confidence) * uniform
    return missing, len(ratios) > 100 and fraction > 0.05


@compile_kernel
def _set_strength(
    output: Floats, brightness: Floats, pixels: Pixels, levels: Floats, totals: Floats, limits: Floats, missing: Floats
) -> None:
    pixel_brightness = brightness.reshape(-1)[pixels]
    flat = output.reshape(-1, 3)
    expected = interpolate_curve(levels, totals, pixel_brightness)
    limit = interpolate_curve(levels, limits, pixel_brightness)
    for channel in range(3):
        fraction = np.sqrt(max(missing[channel, channel], 0))
        for index, pixel in enumerate(pixels):
            flat[pixel, channel] = min(expected[index, channel] * fraction, limit[index, channel])
