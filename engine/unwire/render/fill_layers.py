"""Dividing a hole among fill methods where overrides set the engine or exclude references, and merging the fills."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unwire.imaging.masks import compute_distance_map, crop_mask, grow_mask
from unwire.imaging.window import Floats, Mask, Patch, Pixels
from unwire.inpainting.accumulator import FillAccumulator
from unwire.inpainting.repair import Repair
from unwire.inpainting.tiles import TILE_SIZE
from unwire.inpainting.types import CopiedSamples
from unwire.render.override_regions import DrawnOverride, sample_matte


class FillMethod(NamedTuple):
    engine: str
    excluded_references: frozenset[int] = frozenset()


class FillLayer(NamedTuple):
    """`method` fills `extent`, a part of the hole. `weights` are its fraction of each pixel of the whole hole.

    `weights` are in raster order, and sum to 1 over the layers. None means that this is the only layer.
    """

    method: FillMethod
    extent: Patch
    weights: Floats | None = None


def plan_layers(hole: Patch, engine: str, overrides: list[DrawnOverride]) -> list[FillLayer]:
    """Return the layers of `hole`. The first covers all of it, so that no pixel outside the overrides changes."""
    default_method = FillMethod(engine)
    overrides = [drawn for drawn in overrides if drawn.override.engine or drawn.override.excluded_references]
    if not overrides:
        return [FillLayer(default_method, hole)]
    y, x = _list_positions(hole)
    layers = [(default_method, hole, np.ones(len(y), np.float32))]
    # The pixels that have each method so far. Exclusions accumulate where regions overlap.
    partition: dict[FillMethod, Mask] = {default_method: np.ones(len(y), bool)}
    for override, matte in overrides:
        opacity = sample_matte(matte, y, x)
        selections: dict[FillMethod, Mask] = {}
        for method, members in partition.items():
            excluded = method.excluded_references.union(override.excluded_references)
            new_method = FillMethod(override.engine or method.engine, excluded)
            if (selected := members & (opacity > 0)).any() and not new_method == method == default_method:
                selections[new_method] = selections.get(new_method, False) | selected
                members &= ~selected
        for method, selected in selections.items():
            partition[method] = partition.get(method, False) | selected
            for _, _, weights in layers:
                weights *= 1 - opacity * selected
            layers.append((method, _add_context(hole, selected), opacity * selected))
    return [FillLayer(*layer) for layer in layers if layer[2].any()]


def merge_layers(hole: Patch, layers: list[FillLayer], repairs: list[Repair]) -> Repair:
    """Return the weighted sum of the `repairs` of `layers`. Each tile keeps only the pixels that it contributes to."""
    if len(layers) == 1 and layers[0].weights is None:
        return repairs[0]
    accumulator = FillAccumulator(hole)
    linear_rgb = np.zeros((len(accumulator.y), 3), np.float32)
    copied = paint_weight = None
    tiles = []
    for (_, extent, weights), repair in zip(layers, repairs, strict=True):
        assert weights is not None
        is_used = weights > 0
        used_mask = _scatter_mask(hole, is_used)
        used_rows = used_mask.extract_window(extent.window)[extent.pixels]
        linear_rgb[is_used] += weights[is_used, None] * repair.linear_rgb[used_rows]
        if repair.paint_weight is not None:
            paint_weight = np.zeros_like(weights) if paint_weight is None else paint_weight
            paint_weight[is_used] += weights[is_used] * repair.paint_weight[used_rows]
        if repair.copied:
            samples, exact_mask = (array[used_rows] for array in repair.copied)
            shape = len(weights), samples.shape[1]
            copied = copied or CopiedSamples(np.zeros(shape, samples.dtype), np.zeros(len(weights), bool))
            copied.samples[is_used], copied.exact_mask[is_used] = samples, exact_mask & (weights[is_used] == 1)
        for tile in repair.tiles:
            if (target_mask := tile.target_mask & used_mask.extract_window(tile.window)).any():
                tiles.append(replace(tile, target_mask=target_mask))
                accumulator.add(tile.window, target_mask, tile.linear_rgb, np.ones(target_mask.shape, np.float32))
    return Repair(hole, accumulator.y, accumulator.x, linear_rgb, tiles, accumulator, copied, paint_weight)


def select_engine_pixels(hole: Patch, layers: list[FillLayer], engine: str) -> Patch | None:
    """Return the part of `hole` to which only `engine` contributes."""
    if all(layer.method.engine == engine for layer in layers):
        return hole
    if all(layer.method.engine != engine for layer in layers):
        return None
    other_weights = [layer.weights for layer in layers if layer.method.engine != engine and layer.weights is not None]
    return _scatter_mask(hole, np.sum(other_weights, axis=0) == 0)


def _list_positions(mask: Patch) -> tuple[Pixels, Pixels]:
    y, x = np.nonzero(mask.pixels)
    return y + mask.y, x + mask.x


def _scatter_mask(hole: Patch, selected: Mask) -> Patch:
    pixels = np.zeros_like(hole.pixels)
    pixels[hole.pixels] = selected
    return replace(hole, pixels=pixels)


def _add_context(hole: Patch, selected: Mask) -> Patch:
    """Return the part of `hole` around its `selected` pixels. It includes the border, at which grain is measured."""
    selection = crop_mask(_scatter_mask(hole, selected))
    assert selection
    window = hole.window.add_margin(1)
    depth = compute_distance_map(~hole.extract_window(window))[selection.extract_window(window)].max()
    context = grow_mask(selection, TILE_SIZE + 2 * int(depth), hole.window)
    extent = context and crop_mask(replace(context, pixels=context.pixels & hole.extract_window(context.window)))
    assert extent
    return extent
