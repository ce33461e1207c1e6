"""Searching one frame, outside its marks, for a line like a wire that is marked on another frame."""

from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.filters import sum_channels
from unwire.imaging.window import Floats, Mask, Patch, Pixels
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.plates.samples import MAX_LINEAR_VALUE

_ROW_COUNT = 24
_WIDTHS = (2, 4, 8, 16, 32, 64, 128, 256)
_THIN_WIRE_RADIUS = 128  # pixels that are sampled first, which is enough for most masks
_MAX_SLOPE = 0.3  # of the line relative to the marked wire
_SLOPE_STEP = 2  # pixels between the ends of a segment
_MIN_CONTRAST = 0.02  # relative to the mean tone


class LineMatch(NamedTuple):
    """The contrast of the strongest unmarked line, as a fraction of the marked wire's.

    `background` is measured on the frame where the wire is marked, so it is what the scene itself gives. Each is a
    pair: for lines with both flanks unmarked, and for lines that may have one flank under another wire's mask.
    """

    contrast: Floats
    background: Floats


class _Strip(NamedTuple):
    """Samples [rows along the wire, columns across it]. `tones` are the square root of linear RGB."""

    tones: Floats
    is_finite: Mask
    is_unmarked: Mask


def match_lines(
    marked: MaskedFrame, other: MaskedFrame, segments: Iterable[tuple[complex, complex]], radius: int
) -> list[LineMatch | None]:
    """Search `other` within `radius` pixels of each segment of `marked`, given as a centre and a vector.

    A match is None where the marked wire has no contrast.
    """
    # Fetched once, since a small cache would decode the frames again for each segment.
    marked_colour, other_colour = marked.load_colour(), other.load_colour()

    def match_line(centre: complex, vector: complex) -> LineMatch | None:
        strip = _sample_strip(marked, marked_colour, centre, vector, _THIN_WIRE_RADIUS)
        if 3 * (_measure_mask_width(strip) + 2) > _THIN_WIRE_RADIUS:
            strip = _sample_strip(marked, marked_colour, centre, vector, 3 * _WIDTHS[-1])
        if (appearance := _measure_wire(strip)) is None:
            return None
        width, contrast, offset = appearance
        centre += offset * -1j * vector / abs(vector)
        images = (other, other_colour), (marked, marked_colour)
        strips = (_sample_strip(*image, centre, vector, radius + 2 * width) for image in images)
        return LineMatch(*(_find_strongest_line(strip, abs(vector), width, contrast) for strip in strips))

    return [match_line(centre, vector) for centre, vector in segments]


def _sample_strip(masked_frame: MaskedFrame, colour: Patch, centre: complex, vector: complex, radius: int) -> _Strip:
    rows, columns = np.linspace(-0.5, 0.5, _ROW_COUNT)[:, None], np.arange(-radius, radius + 1)
    points = centre + rows * vector + columns * -1j * vector / abs(vector)
    window = masked_frame.window
    x, y = np.rint(points.real).astype(int) - window.x, np.rint(points.imag).astype(int) - window.y
    is_inside = (x >= 0) & (x < window.width) & (y >= 0) & (y < window.height)
    x, y = x.clip(0, window.width - 1), y.clip(0, window.height - 1)
    linear_rgb = masked_frame.encoding.to_linear(
        colour.pixels.reshape(-1, colour.pixels.shape[2]).take(y * window.width + x, 0)
    )
    is_finite = is_inside & (sum_channels(np.abs(linear_rgb)) < MAX_LINEAR_VALUE)
    linear_rgb[~is_finite] = 0
    tones = np.sqrt(np.maximum(linear_rgb, 0))
    return _Strip(tones, is_finite, is_finite & ((masked_frame.invalid_bits[y, x // 8] >> (x % 8)) & 1 == 0))


def _measure_mask_width(strip: _Strip) -> int:
    """Return the width of the mask that starts at the centre column."""
    centre_column = strip.tones.shape[1] // 2
    is_marked = (strip.is_finite & ~strip.is_unmarked).mean(axis=0) > 0.3
    is_marked[centre_column - 2 : centre_column + 3] = True
    return int(np.argmin(np.append(is_marked[centre_column:], False)))


def _measure_wire(strip: _Strip) -> tuple[int, Floats, int] | None:
    """Return the width, RGB contrast and column offset of the line under the mask that starts at the centre column."""
    centre_column, mask_width = strip.tones.shape[1] // 2, _measure_mask_width(strip)
    best_score = 0.0
    best = None
    for width in (width for width in _WIDTHS if width <= mask_width + 2):
        left, right = (
            steps[0, centre_column - 1 : centre_column + mask_width] for steps in _compute_steps(strip, None, width)
        )
        # A line differs from both sides in the same direction. An edge does not.
        steps = np.nan_to_num(np.where(left * right > 0, np.where(np.abs(left) < np.abs(right), left, right), 0))
        scores = np.linalg.norm(steps, axis=1) * width**0.25
        if scores.max() > best_score:
            best_score = scores.max()
            best = width, steps[scores.argmax()], int(scores.argmax()) - 1
    if best is None or np.abs(best[1]).max() <= _MIN_CONTRAST * strip.tones[strip.is_finite].mean():
        return None
    return best


def _find_strongest_line(strip: _Strip, length: float, width: int, contrast: Floats) -> Floats:
    projected = strip._replace(tones=strip.tones @ contrast[:, None] / (contrast @ contrast))
    step = max(_SLOPE_STEP, width // 2)
    step_count = int(_MAX_SLOPE * length / step)
    shears = step * np.arange(-step_count, step_count + 1)
    left, right = _compute_steps(projected, shears, width)
    return np.nan_to_num([np.minimum(left, right), np.fmin(left, right)]).max(axis=(1, 2, 3))


def _compute_steps(strip: _Strip, shears: Pixels | None, width: int) -> tuple[Floats, Floats]:
    """Return [shears, columns, channels] twice: the mean of `width` columns less that of its left, and right, flank.

    With `shears`, only unmarked pixels are used. Without, the strip is averaged straight, marked pixels included.
    """
    weights = (strip.is_finite if shears is None else strip.is_unmarked)[..., None].astype(np.float32)
    samples = np.dstack([strip.tones * weights, weights])
    column_count = weights.shape[1]
    means: Floats
    if shears is None:
        means = samples.mean(axis=0)[None]
    else:
        shifts = np.rint(shears[:, None] * np.linspace(-0.5, 0.5, _ROW_COUNT)).astype(int)
        margin = int(shifts.max())
        rows = cv2.copyMakeBorder(samples, 0, 0, margin, margin, cv2.BORDER_REPLICATE).reshape(_ROW_COUNT, -1)
        shifted = np.lib.stride_tricks.sliding_window_view(rows, samples[0].size, axis=1)[:, :: samples.shape[2]]
        means = shifted[np.arange(_ROW_COUNT), shifts + margin].mean(axis=1).reshape(-1, *samples.shape[1:])
    means = cv2.blur(means, (width, 1), borderType=cv2.BORDER_CONSTANT)
    profiles = means[..., :-1] / np.where(means[..., -1:] > 0.5, means[..., -1:], np.nan)
    distance = width + 2
    padded = np.pad(profiles, ((0, 0), (distance, distance), (0, 0)), constant_values=np.nan)
    return profiles - padded[:, :column_count], profiles - padded[:, 2 * distance :]
