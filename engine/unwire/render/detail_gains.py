"""Adding grain and texture to a fill, each scaled by the overrides that cover a pixel."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unwire.inpainting.repair import Repair
from unwire.render.override_regions import DrawnOverride, sample_matte

_MIN_FRACTION = 0.05
"""Amplified detail leaves at least this fraction of a positive value, as regraining itself does."""


def add_detail(
    fill: Repair, adds_grain: bool, overrides: list[DrawnOverride], regrain: Callable[[Repair, bool], Repair]
) -> Repair:
    """Return `fill` with its grain and texture. `regrain(fill, with_texture)` adds them at a gain of 1.

    Pixels outside the overrides are bit-identical to those of a repair without overrides.
    """
    overrides = [drawn for drawn in overrides if (drawn.override.grain, drawn.override.texture) != (None, None)]
    if not overrides:
        return regrain(fill, True) if adds_grain else fill
    gains = np.full((2, len(fill.y)), adds_grain, np.float32)
    for override, matte in overrides:
        opacity = sample_matte(matte, fill.y, fill.x)
        for gain, value in zip(gains, (override.grain, override.texture), strict=True):
            if value is not None:
                gain[:] = np.where(opacity == 1, value, gain + opacity * (value - gain))
    if not gains.any():
        return fill
    grain_gain, texture_gain = gains[..., None]
    matched = regrain(fill, True).linear_rgb
    grained = matched if np.array_equal(grain_gain, texture_gain) else regrain(fill, False).linear_rgb
    scaled = fill.linear_rgb + grain_gain * (grained - fill.linear_rgb) + texture_gain * (matched - grained)
    floor = np.minimum(_MIN_FRACTION * fill.linear_rgb, matched)
    scaled = np.where(floor >= 0, np.maximum(scaled, floor), scaled)
    linear_rgb = np.where((grain_gain == 1) & (texture_gain == 1), matched, scaled)
    copied = fill.copied and fill.copied._replace(exact_mask=fill.copied.exact_mask & ~gains.any(axis=0))
    return replace(fill, linear_rgb=linear_rgb, copied=copied)
