"""Blending aligned paint into the fill of one hole, tile by tile."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from unwire.imaging.filters import blur_image, sum_channels
from unwire.imaging.flow.image import decode_values, encode_values
from unwire.imaging.interpolation import interpolate_membrane
from unwire.imaging.masks import compute_distance_map, crop_mask, max_pool_mask, merge_masks
from unwire.imaging.resampling import downsample_image
from unwire.imaging.window import Floats, Patch, Pixels, Window
from unwire.inpainting.accumulator import FillAccumulator
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.paint import fit
from unwire.inpainting.paint.alignment import (
    AlignedPaint,
    PaintSource,
    PaintTile,
    align_paint,
    combine_paints,
    copy_paint,
    rank_paints,
)
from unwire.inpainting.paint.motion import get_resolution_scale
from unwire.inpainting.repair import Repair
from unwire.inpainting.types import CopiedSamples, FilledTile, MapFunction

# These sizes are in pixels at a tile's scale.
_MAX_CORE_SIZE = 192
_OVERLAP = 8
_CONTEXT = 28
_MAX_DEPTH = 32
_MIN_CONTEXT_COUNT = 32  # valid pixels, without which the fit cannot be tested

_COPY_THRESHOLD = 0.6  # the weight above which a pixel is copied, where nothing may be blended
_VISIBLE_DIFFERENCE = 5e-3  # squared, between the encoded paint and fill
_REMAINING_ERROR = 0.25  # the fraction of a fill's estimated error that is left under paint


class PaintedRepair(NamedTuple):
    """`usage` is, for each source, the fraction of its visible change to the fill that was applied.

    It is None for a source whose paint lies outside the hole.
    """

    repair: Repair
    usage: list[float | None]


@dataclass(frozen=True)
class _TileResult:
    """`copied` is set only where nothing may be blended. `changes` is [sources, (applied, proposed)]."""

    linear_rgb: Floats
    weights: Floats
    changes: Floats
    copied: CopiedSamples | None = None


def blend_paint(
    repair: Repair,
    masked_frame: MaskedFrame,
    sources: Sequence[PaintSource],
    copy_only: bool = False,
    map_function: MapFunction = map,
) -> PaintedRepair:
    """Return `repair`, which has no grain yet, with paint where it fits.

    With `copy_only`, each pixel is either unchanged or an exact copy of a pixel of a clean plate.
    """
    hole = repair.hole
    coverages = [source.compute_coverage() for source in sources]
    region = merge_masks(
        crop_mask(replace(item, pixels=(item.pixels > 0) & hole.extract_window(item.window))) for item in coverages
    )
    if region is None:
        return PaintedRepair(repair, [None] * len(sources))
    scale, margin = _choose_scale(masked_frame, region)

    def blend_tile(core: Window) -> tuple[Window, _TileResult]:
        window = core.add_margin(margin).align_to_grid(scale)
        tile_hole = hole.extract_window(window)
        target = masked_frame.extract_region(window)
        fill = target.linear_rgb.copy()
        repair.accumulator.copy_to(window, fill)
        tile = PaintTile(window, scale, target, fill, tile_hole, sources[0].layer.knee)
        indices = [index for index, item in enumerate(coverages) if item.extract_window(window)[tile_hole].any()]
        selected = [(sources[index], coverages[index]) for index in indices]
        result = _copy_tile(tile, selected, masked_frame) if copy_only else _blend_tile(tile, selected)
        changes = np.zeros((len(sources), 2))
        changes[indices] = result.changes
        return window, replace(result, changes=changes)

    overlap = 0 if copy_only else _OVERLAP * scale
    cores = _layout_cores(region, _MAX_CORE_SIZE * scale)
    sums = repair.accumulator.create_empty(4)
    copied = repair.copied and CopiedSamples(*(array.copy() for array in repair.copied))
    changes = np.zeros((len(sources), 2))
    for core, (window, result) in zip(cores, map_function(blend_tile, cores), strict=True):
        feather = _compute_feather(core, window, overlap)
        mask = region.extract_window(window) & (feather > 0)
        sums.add(window, mask, np.dstack([result.linear_rgb, result.weights]), feather)
        changes += result.changes
        if copied and result.copied:
            _store_copied_samples(copied, repair, Patch(mask & (result.weights > 0), window.x, window.y), result.copied)
    means = sums.compute_mean()
    weights = means[:, 3]
    linear_rgb = np.where(weights[:, None] > 0, means[:, :3], repair.linear_rgb)
    weight_map = repair.accumulator.create_filled(weights[:, None])
    painted = replace(
        repair,
        linear_rgb=linear_rgb,
        tiles=[_update_tile(tile, weight_map) for tile in repair.tiles],
        accumulator=repair.accumulator.create_filled(linear_rgb),
        copied=copied,
        paint_weight=weights,
    )
    return PaintedRepair(painted, [float(applied / proposed) if proposed else None for applied, proposed in changes])


def _choose_scale(masked_frame: MaskedFrame, region: Patch) -> tuple[int, int]:
    """Return the tiles' scale, and a margin that reaches valid pixels from anywhere in `region`."""
    step = 4
    window = region.window.add_margin(2 * _CONTEXT).align_to_grid(step)
    distances = step * compute_distance_map(max_pool_mask(~masked_frame.get_invalid_mask(window), step))
    depth = min(float(distances[max_pool_mask(region.extract_window(window), step)].max()), window.width, window.height)
    scale = max(get_resolution_scale(masked_frame.window), math.ceil(depth / _MAX_DEPTH))
    return scale, _CONTEXT * scale + (int(depth) if depth > _CONTEXT * scale / 2 else 0)


def _layout_cores(region: Patch, max_size: int) -> list[Window]:
    """Return disjoint windows, at most `max_size` each way, that cover `region`."""
    window = region.window
    columns, rows = (
        np.linspace(start, start + size, math.ceil(size / max_size) + 1).astype(int).tolist()
        for start, size in ((window.x, window.width), (window.y, window.height))
    )
    cells = (
        Window(left, top, right - left, bottom - top)
        for top, bottom in itertools.pairwise(rows)
        for left, right in itertools.pairwise(columns)
    )
    return [part.window for cell in cells if (part := crop_mask(Patch(region.extract_window(cell), cell.x, cell.y)))]


def _compute_feather(core: Window, window: Window, overlap: int) -> Floats:
    """Return weights over `window` that cross-fade within `overlap` pixels of the border of `core`."""

    def compute_ramp(start: int, size: int, core_start: int, core_size: int) -> Floats:
        inset = core_size / 2 - np.abs(np.arange(size) + 0.5 + start - core_start - core_size / 2)
        return ((inset + overlap) / (2 * overlap + 0.5)).clip(0, 1).astype(np.float32)

    rows = compute_ramp(window.y, window.height, core.y, core.height)
    return np.outer(rows, compute_ramp(window.x, window.width, core.x, core.width))


def _blend_tile(tile: PaintTile, sources: Sequence[tuple[PaintSource, Patch]]) -> _TileResult:
    paints = [align_paint(source, coverage, tile) for source, coverage in sources]
    paint = combine_paints(paints, rank_paints(paints, [source.distance for source, _ in sources], tile), tile.scale)
    fill_values = encode_values(tile.fill, tile.knee)
    weights = paint.weights * ~tile.target.invalid_mask
    # The membrane matches the light, and hides the seam.
    residual = interpolate_membrane(fill_values - paint.values, weights)
    difference = (paint.values + residual - fill_values) * (tile.hole * paint.weights)[..., None]
    if (compared := weights > 0.5).any():
        residual -= np.median(residual[compared], axis=0)
    band_weights = _test_fit(tile, paint, residual, difference)
    bands = fit.split_bands(difference, tile.scale)
    band_weights *= paint.coverage[..., None]
    for (source, _), aligned in zip(sources, paints, strict=True):
        # On the frame that it was made for, the paint is right by definition.
        if source.distance == 0 and source.motion.is_matched:
            band_weights = np.maximum(band_weights, aligned.coverage[..., None])
    change = np.sum([band * band_weights[..., index, None] for index, band in enumerate(bands)], axis=0)
    linear_rgb = decode_values(fill_values + change, tile.knee)
    if tile.fill.min() >= 0:
        # Resampling overshoots at a hard edge. A plate with no negative values must not gain any.
        linear_rgb = np.maximum(linear_rgb, 0)
    mean_weights = band_weights.mean(axis=2)
    return _TileResult(linear_rgb, mean_weights, _measure_changes(paints, difference, mean_weights, tile))


def _copy_tile(tile: PaintTile, sources: Sequence[tuple[PaintSource, Patch]], masked_frame: MaskedFrame) -> _TileResult:
    paints, colours, samples = zip(*(copy_paint(source, coverage, tile) for source, coverage in sources), strict=True)
    best = rank_paints(paints, [source.distance for source, _ in sources], tile).argmax(axis=0)
    selections = np.arange(len(paints))[:, None, None] == best
    paint = combine_paints(paints, selections.astype(np.float32), tile.scale)
    difference = paint.values - encode_values(tile.fill, tile.knee)
    masked_difference = difference * (tile.hole * paint.weights)[..., None]
    weights = _test_fit(tile, paint, -difference, masked_difference).mean(axis=2) * paint.coverage
    weights = (weights > _COPY_THRESHOLD).astype(np.float32)
    linear_rgb = tile.fill.copy()
    copied = CopiedSamples(masked_frame.load_colour().extract_window(tile.window), np.zeros_like(tile.hole))
    for (source, _), selection, colour, stored in zip(sources, selections, colours, samples, strict=True):
        linear_rgb[selection] = colour[selection]
        if source.layer.clean_plate.has_same_format(masked_frame):
            copied.samples[selection], copied.exact_mask[selection] = stored[selection], True
    return _TileResult(linear_rgb, weights, _measure_changes(paints, masked_difference, weights, tile), copied)


def _test_fit(tile: PaintTile, paint: AlignedPaint, residual: Floats, difference: Floats) -> Floats:
    """Return the weight of each band of `difference`."""
    scale = tile.scale
    weights = downsample_image(paint.weights * ~tile.target.invalid_mask, scale) ** 4
    residual, difference = downsample_image(residual, scale), downsample_image(difference, scale)
    hole = max_pool_mask(tile.hole, scale)
    features = fit.compute_features(residual, weights, difference, hole, paint.instability)
    has_context = np.float32(weights.sum() >= _MIN_CONTEXT_COUNT)
    return fit.compute_band_weights(features, tile.window.width, tile.window.height) * has_context


def _measure_changes(paints: Sequence[AlignedPaint], difference: Floats, weights: Floats, tile: PaintTile) -> Floats:
    """Return the `changes` of a _TileResult. A difference that is too small to see counts as applied."""
    # The blur removes most of the grain.
    energy = sum_channels(blur_image(difference, 1.5 * tile.scale) ** 2)[tile.hole]
    applied = energy * weights[tile.hole] + _VISIBLE_DIFFERENCE
    cores = (paint.coverage[tile.hole] > 0.99 for paint in paints)
    return np.array([(applied[core].sum(), (energy[core] + _VISIBLE_DIFFERENCE).sum()) for core in cores])


def _store_copied_samples(copied: CopiedSamples, repair: Repair, mask: Patch, tile_samples: CopiedSamples) -> None:
    rows, columns = np.nonzero(mask.pixels)
    indices: Pixels = np.searchsorted((repair.y << 32) + repair.x, ((rows + mask.y) << 32) + columns + mask.x)
    copied.samples[indices], copied.exact_mask[indices] = (array[mask.pixels] for array in tile_samples)


def _update_tile(tile: FilledTile, weight_map: FillAccumulator) -> FilledTile:
    """Count paint as borrowed and as accurate, so that regraining adds no texture over it."""
    weights = np.zeros((*tile.target_mask.shape, 1), np.float32)
    weight_map.copy_to(tile.window, weights)
    weights = weights[..., 0]
    return replace(
        tile,
        reference_fraction=tile.reference_fraction + weights * (1 - tile.reference_fraction),
        estimated_error=tile.estimated_error * (1 - (1 - _REMAINING_ERROR) * weights),
    )
