"""A frame as inpainting input: its pixels, its invalid mask, and a pyramid for motion tracking."""

from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.resampling import downsample_image
from unwire.imaging.window import Floats, Mask, Patch, Pixels, Window
from unwire.kernels import compile_kernel
from unwire.plates.colour import Encoding
from unwire.plates.samples import MAX_LINEAR_VALUE, convert_half_to_float

CELL_SIZE = 4  # plate pixels per pixel of the finest pyramid level
_LEVEL_COUNT = 7
_MAX_HALF_FLOAT = 65504
_UNPACKED_BYTES = np.unpackbits(np.arange(256, dtype=np.uint8), bitorder="little").view(np.uint64)


class MaskedImage(NamedTuple):
    linear_rgb: Floats
    invalid_mask: Mask


class MaskedFrame:
    """Stores no full-size pixels: `load_colour` fetches them on demand, so that a cache can evict them.

    `pyramid[k]` is a Patch [rows, columns, (value, weight)] with CELL_SIZE << k plate pixels per pixel, on a
    grid anchored at the plate's origin. It excludes invalid and non-finite pixels.
    """

    is_reference = True
    """False for a frame that may contain an unmarked wire: motion is tracked through it, and nothing is copied."""

    def __init__(self, load_colour: Callable[[], Patch], encoding: Encoding, invalid_mask: Patch | None = None) -> None:
        self.load_colour = load_colour
        self.encoding = encoding
        colour = load_colour()
        self.window = colour.window
        mask = invalid_mask.extract_window(self.window) if invalid_mask else np.zeros(colour.pixels.shape[:2], bool)
        finest_level, self.mean_colour, self.non_finite_count = _build_finest_level(colour, mask, encoding)
        self.invalid_bits = np.packbits(mask, axis=1, bitorder="little")
        self.pyramid = [finest_level]
        while len(self.pyramid) < _LEVEL_COUNT:
            self.pyramid.append(_downsample_level(self.pyramid[-1]))

    def __getstate__(self) -> dict[str, object]:
        """Another process has its own `load_colour` and `encoding`."""
        return {name: value for name, value in vars(self).items() if name not in ("load_colour", "encoding")}

    def get_invalid_mask(self, window: Window) -> Mask:
        """True under wires and holdouts, at NaN and Inf, and beyond the data window."""
        return _unpack_mask(self.invalid_bits, self.window.width, *window.translate_by(-self.window.x, -self.window.y))

    def extract_region(self, window: Window) -> MaskedImage:
        """Return the scene-linear RGB in `window`, which is zero at invalid pixels."""
        return extract_valid_pixels(self.load_colour(), self.encoding, window, self.get_invalid_mask(window))

    def has_same_format(self, other: MaskedFrame) -> bool:
        """Return whether samples can be copied between the two frames without conversion."""
        first, second = self.load_colour().pixels, other.load_colour().pixels
        has_same_layout = first.dtype == second.dtype and first.shape[2] == second.shape[2]
        return has_same_layout and self.encoding.identity == other.encoding.identity


def extract_valid_pixels(colour: Patch, encoding: Encoding, window: Window, invalid_mask: Mask) -> MaskedImage:
    """Return the scene-linear RGB in `window`, zero where `invalid_mask` is set. Unusable values are added to it."""
    return convert_valid_pixels(colour.extract_window(window), encoding, invalid_mask)


def convert_valid_pixels(samples: Pixels, encoding: Encoding, invalid_mask: Mask) -> MaskedImage:
    """As `extract_valid_pixels`, for stored `samples`."""
    linear_rgb = encoding.to_linear(samples)
    if not _zero_invalid_pixels(linear_rgb, invalid_mask):
        hot_pixels = _find_hot_pixels(linear_rgb, invalid_mask)
        invalid_mask |= ~(np.abs(linear_rgb) < MAX_LINEAR_VALUE).all(axis=2) | hot_pixels
        _zero_invalid_pixels(linear_rgb, invalid_mask)
    return MaskedImage(linear_rgb, invalid_mask)


@compile_kernel
def _unpack_mask(bits: Pixels, columns: int, x: int, y: int, width: int, height: int) -> Mask:
    mask = np.ones((height, width), np.bool_)
    left, right = max(0, x), min(columns, x + width)
    unpacked = np.empty(width // 8 + 2, np.uint64)
    flags = unpacked.view(np.bool_)[left % 8 :]
    for row in range(max(0, -y), min(height, len(bits) - y) if left < right else 0):
        packed, line = bits[y + row, left // 8 : (right + 7) // 8], mask[row, left - x :]
        for index in range(len(packed)):
            unpacked[index] = _UNPACKED_BYTES[packed[index]]
        for column in range(right - left):
            line[column] = flags[column]
    return mask


@compile_kernel
def _zero_invalid_pixels(linear_rgb: Floats, invalid_mask: Mask) -> bool:
    """Zero the invalid pixels. Return whether all other values are below the half-float maximum."""
    values, mask = linear_rgb.reshape(-1), invalid_mask.reshape(-1)
    out_of_range_count = 0
    for index in range(len(mask)):
        if mask[index]:
            values[3 * index] = values[3 * index + 1] = values[3 * index + 2] = 0
    for index in range(len(values)):
        out_of_range_count += not abs(values[index]) < np.float32(_MAX_HALF_FLOAT)
    return out_of_range_count == 0


def _find_hot_pixels(linear_rgb: Floats, invalid_mask: Mask) -> Mask:
    """Find isolated pixels at the half-float maximum: artefacts of lossy compression, unlike a clipped sun."""
    saturated = ((np.abs(linear_rgb) == _MAX_HALF_FLOAT).any(axis=2) & ~invalid_mask).view(np.uint8)
    return saturated > cv2.morphologyEx(saturated, cv2.MORPH_OPEN, np.ones((3, 3), np.uint8))


def _build_finest_level(colour: Patch, invalid_mask: Mask, encoding: Encoding) -> tuple[Patch, Floats, int]:
    """Return the finest level, the mean colour, and the count of non-finite pixels, which it adds to `invalid_mask`."""
    pixels = np.ascontiguousarray(colour.pixels)
    is_half = pixels.dtype == np.float16
    scale = float(np.iinfo(pixels.dtype).max) if pixels.dtype.kind == "u" else 1.0
    left, top = colour.x % CELL_SIZE, colour.y % CELL_SIZE
    samples = pixels.view(np.uint16) if is_half else pixels
    means, counts, non_finite_count = _compute_cell_means(samples, is_half, scale, invalid_mask, left, top)
    level, mean = _compute_level(encoding.to_linear(means), counts)
    return Patch(level, colour.x // CELL_SIZE, colour.y // CELL_SIZE), mean, non_finite_count


@compile_kernel
def _compute_level(linear_rgb: Floats, counts: Floats) -> tuple[Floats, Floats]:
    level = np.empty((*counts.shape, 2), np.float32)
    total, cell_count = np.zeros(3), 0
    for y in range(counts.shape[0]):
        for x in range(counts.shape[1]):
            luma = np.float32(0)
            fraction = counts[y, x] * np.float32(1 / CELL_SIZE**2)
            for channel in range(3):
                if fraction > 0 and abs(linear_rgb[y, x, channel]) < MAX_LINEAR_VALUE:
                    luma += linear_rgb[y, x, channel]
                    total[channel] += linear_rgb[y, x, channel]
            cell_count += fraction > 0
            level[y, x, 0] = np.copysign(np.sqrt(abs(luma) * np.float32(1 / 3)), luma)
            # A partly masked cell has a shifted centroid, so its weight falls steeply.
            level[y, x, 1] = fraction * fraction * fraction * fraction
    return level, (total / max(cell_count, 1)).astype(np.float32)


@compile_kernel
def _compute_cell_means(
    pixels: Pixels, is_half: bool, scale: float, invalid_mask: Mask, left: int, top: int
) -> tuple[Floats, Floats, int]:
    height, width, channels = pixels.shape
    rows, columns = (top + height + CELL_SIZE - 1) // CELL_SIZE, (left + width + CELL_SIZE - 1) // CELL_SIZE
    means, counts = np.empty((rows, columns, channels), np.float32), np.zeros((rows, columns), np.float32)
    line, sums = np.empty(width * channels, np.float32), np.empty(columns * CELL_SIZE * channels, np.float32)
    valid_counts = np.empty(columns * CELL_SIZE, np.uint8)
    non_finite_count = 0
    for row in range(rows):
        sums[:], valid_counts[:] = 0, 0
        for y in range(max(0, row * CELL_SIZE - top), min(height, (row + 1) * CELL_SIZE - top)):
            stored = pixels[y].reshape(-1)
            if is_half:
                convert_half_to_float(stored.view(np.uint16), line)
            else:
                for index in range(len(line)):
                    line[index] = stored[index]
            non_finite_count += _add_line(line, invalid_mask[y], sums[left * channels :], valid_counts[left:])
        for column in range(columns):
            for x in range(CELL_SIZE):
                counts[row, column] += valid_counts[column * CELL_SIZE + x]
            fraction = np.float32(1 / (scale * max(counts[row, column], 1)))
            for channel in range(channels):
                total = np.float32(0)
                for x in range(CELL_SIZE):
                    total += sums[(column * CELL_SIZE + x) * channels + channel]
                means[row, column, channel] = total * fraction
    return means, counts, non_finite_count


@compile_kernel
def _add_line(line: Floats, invalid_mask: Mask, sums: Floats, valid_counts: Pixels) -> int:
    """Add the valid pixels to `sums`. First add non-finite pixels to `invalid_mask`, and return their count."""
    channels = len(line) // len(invalid_mask)
    out_of_range_count = non_finite_count = 0
    for index in range(len(line)):
        out_of_range_count += not abs(line[index]) < np.float32(MAX_LINEAR_VALUE)
    for index in range(len(line) if out_of_range_count else 0):
        if not (abs(line[index]) < MAX_LINEAR_VALUE or invalid_mask[index // channels]):
            invalid_mask[index // channels] = True
            non_finite_count += 1
    for x in range(len(invalid_mask)):
        if invalid_mask[x]:
            for channel in range(channels):
                line[x * channels + channel] = 0
    for x in range(len(invalid_mask)):
        valid_counts[x] += not invalid_mask[x]
    for index in range(len(line)):
        sums[index] += line[index]
    return non_finite_count


def _downsample_level(level: Patch) -> Patch:
    even_window = level.window.align_to_grid(2)
    pixels = level.extract_window(even_window)
    pixels[..., 0] *= pixels[..., 1]
    pixels = downsample_image(pixels, 2)
    pixels[..., 0] /= np.maximum(pixels[..., 1], 1e-6)
    return Patch(pixels, even_window.x // 2, even_window.y // 2)
