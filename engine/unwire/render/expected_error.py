"""The expected error of a repair at each pixel, in 8-bit sRGB code values. docs/corrections.md defines it."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.window import Floats, Patch, Pixels
from unwire.inpainting.repair import Repair
from unwire.inpainting.tiles import get_feather_weights
from unwire.inpainting.types import FilledTile
from unwire.render.frame_masks import FrameMasks
from unwire.render.override_regions import sample_matte

_NETWORK_SCALE = math.sqrt(2)
"""The network is trained to give the scale of a Laplace distribution, whose RMS is this many times larger."""
_MATCH_SCALE = 1.0
"""The same for the block matching cost of an engine with no network, measured on the training footage."""
_LEVEL_FRACTION = 0.25
"""The network's error is that of log(1 + value / level), where level is this fraction of the tile's mean."""
_MAX_LINEAR = 1e15


class PixelErrors(NamedTuple):
    """The expected RMS error of the pixels at `y`, `x`. A position occurs once for each hole that contains it."""

    y: Pixels
    x: Pixels
    values: Floats

    def to_patch(self) -> Patch | None:
        """Return the errors as an image, which is 0 outside the repair, or None if there is no repair."""
        if not len(self.values):
            return None
        top, left = int(self.y.min()), int(self.x.min())
        pixels = np.zeros((self.y.max() + 1 - top, self.x.max() + 1 - left), np.float32)
        np.maximum.at(pixels, (self.y - top, self.x - left), self.values)
        return Patch(pixels, left, top)


NO_ERRORS = PixelErrors(np.zeros(0, int), np.zeros(0, int), np.zeros(0, np.float32))


def estimate_errors(repairs: Mapping[int, Repair], masks: FrameMasks) -> PixelErrors:
    """`repairs` are by group. The fraction of a pixel that is held out, restored or painted has no error."""
    parts = [NO_ERRORS]
    for group, repair in repairs.items():
        values = _estimate_fill_error(repair)
        for matte in filter(None, (masks.holdouts.get(group), masks.restore)):
            values *= 1 - sample_matte(matte, repair.y, repair.x)
        if repair.paint_weight is not None:
            values *= 1 - repair.paint_weight
        parts.append(PixelErrors(repair.y, repair.x, values))
    return PixelErrors(*map(np.concatenate, zip(*parts, strict=True)))


def encode_display(linear_rgb: Floats) -> Floats:
    """Return 8-bit sRGB code values. Above white the curve is logarithmic, so that highlights do not dominate."""
    curve = 1.055 * linear_rgb.clip(0, 1) ** (1 / 2.4) - 0.055 + 1.055 / 2.4 * np.log(linear_rgb.clip(min=1))
    return 255 * np.where(linear_rgb < 0.0031308, 12.92 * linear_rgb, curve)


def _estimate_fill_error(repair: Repair) -> Floats:
    accumulator = repair.accumulator.create_empty(2)
    for tile in repair.tiles:
        relative_error = tile.estimated_error * (_NETWORK_SCALE if tile.output else _MATCH_SCALE)
        terms = cv2.merge([relative_error, relative_error * _compute_level(tile)])
        accumulator.add(tile.window, tile.target_mask, terms, get_feather_weights(tile.window))
    gain, offset = accumulator.compute_mean().clip(max=_MAX_LINEAR).T[..., None]
    fill = np.abs(repair.accumulator.compute_mean()).clip(max=_MAX_LINEAR)
    linear_error = gain * fill + offset
    # The interval is not mirrored below black, where the curve is steepest.
    lower = np.maximum(fill - linear_error / 2, 0)
    display_error = encode_display(lower + linear_error) - encode_display(lower)
    return np.sqrt(np.square(display_error).mean(axis=1))


def _compute_level(tile: FilledTile) -> float:
    """A network also gives the pixels around the hole."""
    linear_rgb = tile.linear_rgb[::4, ::4] if tile.output else tile.linear_rgb[tile.target_mask]
    return _LEVEL_FRACTION * float(np.abs(linear_rgb).clip(max=_MAX_LINEAR).sum()) / max(linear_rgb.size, 1)
