"""The stages that repair one hole of one frame: inpaint, regrain and composite."""

import operator
from dataclasses import dataclass, replace

import numpy as np

from unwire.imaging.masks import dilate_mask
from unwire.imaging.window import Floats, Patch, Pixels
from unwire.inpainting.accumulator import FillAccumulator
from unwire.inpainting.grain.regrain import compute_regrain
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.types import CachedCall, CopiedSamples, FilledTile, Inpainter, MapFunction
from unwire.plates.colour import Encoding
from unwire.plates.matte import MIN_MATTE_VALUE
from unwire.plates.samples import from_float


@dataclass(frozen=True)
class Repair:
    """`linear_rgb` [pixels, 3] for the plate's pixels at `y`, `x`, and the tiles that produced it.

    `copied` holds the stored samples of pixels that were only moved: the round trip through linear RGB can be lossy.
    """

    hole: Patch
    y: Pixels
    x: Pixels
    linear_rgb: Floats
    tiles: list[FilledTile]
    accumulator: FillAccumulator
    copied: CopiedSamples | None = None
    paint_weight: Floats | None = None
    """For each pixel, the fraction from 0 to 1 that is an artist's paint. None if no paint was considered."""


def inpaint_hole(inpainter: Inpainter, hole: Patch) -> Repair:
    """Fill `hole`, without added grain. Raise InputError if there are too few valid pixels around it."""
    accumulator = FillAccumulator(hole)
    tiles = inpainter.fill_hole(accumulator)
    y, x = accumulator.y, accumulator.x
    return Repair(hole, y, x, accumulator.compute_mean(), tiles, accumulator, _gather_copied_samples(tiles, y, x))


def regrain_repair(
    repair: Repair,
    masked_frame: MaskedFrame,
    frame: int,
    *,
    draft_mode: bool = False,
    with_texture: bool = True,
    map_function: MapFunction = map,
    cached_call: CachedCall = operator.call,
) -> Repair:
    """Return the result of `inpaint_hole` with its missing grain and texture added. `frame` seeds the grain."""
    detail = compute_regrain(
        masked_frame, repair.accumulator, repair.tiles, frame, map_function, cached_call, draft_mode, with_texture
    )
    return replace(repair, linear_rgb=repair.linear_rgb + detail, copied=None)


def _gather_copied_samples(tiles: list[FilledTile], y: Pixels, x: Pixels) -> CopiedSamples | None:
    """Return the tiles' copied samples for the pixels at `y`, `x`, which are in raster order."""
    keys = (y << 32) + x
    result = None
    for tile in tiles:
        if tile.copied:
            samples, exact_mask = tile.copied
            if result is None:
                result = CopiedSamples(np.zeros((len(y), samples.shape[2]), samples.dtype), np.zeros(len(y), bool))
            rows, columns = np.nonzero(exact_mask)
            indices = np.searchsorted(keys, ((rows + tile.window.y) << 32) + columns + tile.window.x)
            result.samples[indices] = samples[exact_mask]
            result.exact_mask[indices] = True
    return result


def paste_clean_plate(repair: Repair, clean_plate: MaskedFrame, masked_frame: MaskedFrame) -> Repair:
    """Replace `repair` with the pixels of a `clean_plate` that was painted on this frame.

    Return `repair` unchanged if the two differ around the hole, as after a grade or a regrain.
    """
    window = repair.hole.window.add_margin(16)
    clean, plate = clean_plate.extract_region(window), masked_frame.extract_region(window)
    border = dilate_mask(repair.hole.extract_window(window), 16) & ~plate.invalid_mask & ~clean.invalid_mask
    if not border.any() or np.isclose(clean.linear_rgb[border], plate.linear_rgb[border], 2e-3, atol=0).mean() < 0.3:
        return repair
    indices = repair.y - window.y, repair.x - window.x
    unpainted = clean.invalid_mask[indices]
    copied = repair.copied
    if copied and clean_plate.has_same_format(masked_frame):
        samples = clean_plate.load_colour().extract_window(window)[indices]
        copied = CopiedSamples(np.where(unpainted[:, None], copied.samples, samples), copied.exact_mask | ~unpainted)
    elif copied:
        copied = CopiedSamples(copied.samples, copied.exact_mask & unpainted)
    linear_rgb = np.where(unpainted[:, None], repair.linear_rgb, clean.linear_rgb[indices])
    paint_weight = np.maximum(np.float32(0) if repair.paint_weight is None else repair.paint_weight, ~unpainted)
    return replace(repair, linear_rgb=linear_rgb, copied=copied, paint_weight=paint_weight)


def composite_repair(colour: Patch, repair: Repair, holdout: Patch | None, encoding: Encoding, bits: int) -> None:
    """Write `repair` into `colour`, in its type and encoding. The plate is blended back in by a soft `holdout`."""
    indices = repair.y - colour.y, repair.x - colour.x
    linear_rgb = repair.linear_rgb
    original = colour.pixels[indices]
    plate = encoding.to_linear(original)
    is_uncovered = np.ones(len(linear_rgb), bool)
    if holdout is not None:
        opacity = holdout.extract_window(colour.window)[indices][:, None]
        linear_rgb = linear_rgb + opacity * np.where(np.isfinite(plate) & (opacity > 0), plate - linear_rgb, 0)
        is_uncovered = opacity[:, 0] <= MIN_MATTE_VALUE
    encoded = np.nan_to_num(encoding.from_linear(linear_rgb, colour.pixels.shape[2]))
    samples = from_float(encoded, colour.pixels.dtype, bits)
    # The round trip through linear RGB can be lossy.
    np.copyto(samples, original, where=(linear_rgb == plate).all(axis=1, keepdims=True))
    if repair.copied:
        exact_mask = repair.copied.exact_mask & is_uncovered
        samples[exact_mask] = repair.copied.samples[exact_mask]
    colour.pixels[indices] = samples
