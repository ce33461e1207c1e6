"""Fills closed outlines, including their feather."""

import numpy as np

from unwire.imaging.window import Floats, Window
from unwire.roto.chords import Doubles
from unwire.roto.stroking import compute_distance_field, stroke_chords

_SCANLINES = 16
_SUBPIXEL_STEPS = 256
"""Coverage is summed in integer subpixel steps, so that the inside is exactly 1 and the outside exactly 0."""


def fill_outline(window: Window, corners: Doubles, pixel_aspect: float) -> Floats:
    """Return the non-zero winding coverage of each pixel of `window`. `corners` are those of static `Chords`."""
    x = corners[:, 0, :, 0] / pixel_aspect - window.x
    y = (corners[:, 0, :, 1] - window.y) * _SCANLINES - 0.5
    ends = np.clip(np.ceil(y), 0, window.height * _SCANLINES).astype(np.int64)
    counts = np.abs(ends[:, 1] - ends[:, 0])
    chord = np.repeat(np.arange(len(counts)), counts)
    scanline = np.arange(len(chord)) + (ends.min(axis=1) - counts.cumsum() + counts)[chord]
    (x0, x1), (y0, y1) = x[chord].T, y[chord].T
    crossing = np.clip(x0 + (x1 - x0) * (scanline - y0) / (y1 - y0), 0, window.width)
    order = np.lexsort((crossing, scanline))
    # The winding number returns to zero on each scanline, so one cumulative sum covers all scanlines.
    transition = np.diff((np.sign(y1 - y0)[order].cumsum() != 0).astype(np.int64), prepend=0)
    column, remainder = np.divmod(np.rint(crossing[order] * _SUBPIXEL_STEPS).astype(np.int64), _SUBPIXEL_STEPS)
    row = scanline[order] // _SCANLINES
    deltas = np.zeros((window.height, window.width + 2), np.float32)
    np.add.at(deltas, (row, column), transition * (_SUBPIXEL_STEPS - remainder) / (_SUBPIXEL_STEPS * _SCANLINES))
    np.add.at(deltas, (row, column + 1), transition * remainder / (_SUBPIXEL_STEPS * _SCANLINES))
    return deltas[:, :-2].cumsum(axis=1)


def fill_feathered(window: Window, corners: Doubles, pixel_aspect: float) -> Floats:
    """Return the fill with its feather: outside the outline where positive, and inside where negative."""
    pixels = fill_outline(window, corners, pixel_aspect)
    feather = corners[..., 3]
    outward, inward = (feather > 0).any(axis=(1, 2)), (feather < 0).any(axis=(1, 2))
    if outward.any():
        pixels = _apply_feather(pixels, window, build_rim(corners[outward], feather[outward]), pixel_aspect)
    if inward.any():
        pixels = 1 - _apply_feather(1 - pixels, window, build_rim(corners[inward], -feather[inward]), pixel_aspect)
    return pixels


def _apply_feather(filled: Floats, window: Window, chords: Doubles, pixel_aspect: float) -> Floats:
    faded = (filled == 1).astype(np.float32)
    stroke_chords(faded, window, chords, pixel_aspect, is_rim=True)
    # The rim falls off on both sides of the outline. Mirror it for pixels whose centres are inside.
    inside = (filled > 0.5) & (filled < 1)
    faded[inside] = 1 - (1 - faded[inside]) * (1 / filled[inside] - 1)
    return np.maximum(faded, filled, out=faded)


def fill_between(
    window: Window, outline: Doubles, edge: Doubles, feather: float, max_distance: float, pixel_aspect: float
) -> Floats:
    """Return a fill that ramps from the inner to the outer of `outline` and `edge`.

    `max_distance` bounds their separation after `edge` is offset by `feather`.
    """
    fills = [fill_outline(window, corners, pixel_aspect) for corners in (outline, edge)]
    signed_distances = [
        np.copysign(compute_distance_field(window, corners, max_distance + 1, pixel_aspect), filled - 0.5)
        for corners, filled in zip((outline, edge), fills, strict=True)
    ]
    if feather:
        signed_distances[1] += feather
        fills[1] = np.clip(signed_distances[1] + 0.5, 0, 1)
    pixels, band = np.minimum(*fills), fills[0] != fills[1]
    first, second = signed_distances[0][band], signed_distances[1][band]
    ramp = (np.maximum(first, second) + 0.5) / (np.abs(first - second) + 1)
    pixels[band] = np.clip(ramp, pixels[band], np.maximum(fills[0][band], fills[1][band]))
    return pixels


def build_rim(corners: Doubles, feather: Doubles | float) -> Doubles:
    """Return a copy of `corners` with zero width and the given `feather`."""
    chords = corners.copy()
    chords[..., 2], chords[..., 3] = 0, np.maximum(feather, 0)
    return chords
