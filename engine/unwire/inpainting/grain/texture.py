"""Transferring missing fine texture to a fill, from the pixels next to the hole.

Where no frame shows the background, the network's prediction is smooth, and is visible as a streak. The
detail added here comes from the plate, so unlike grain it is static when the image is.
"""

from typing import NamedTuple

import numpy as np

from unwire.imaging.filters import BandDecomposition, blur_image
from unwire.imaging.window import Floats, Mask, Pixels, Window
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.kernels import compile_kernel

MAP_STEP = 4  # downsampling factor of the strength maps
# Widely spaced, so that a jittering matte keeps the same source from frame to frame.
_DISTANCES = (10, 14, 20, 28, 40, 56, 80, 120, 180, 270, 400)
_DIRECTIONS = ((1, 0), (-1, 0), (0, 1), (0, -1))
# For the fine and the middle band: the compensation for filter loss, and the maximum added per unit of estimated error.
_BOOSTS, _LIMITS = (1.0, 1.3), (0.8, 0.7)
_GAUSSIAN_KERNEL = np.exp(-0.5 * (np.arange(-10, 11) / 2.5) ** 2).astype(np.float32) / np.float32(
    2.5 * (2 * np.pi) ** 0.5
)


class TextureSource(NamedTuple):
    """The pixels and the weight of one window from `find_texture_windows`."""

    linear_rgb: Floats
    valid_mask: Mask
    weight: float


class _Candidate(NamedTuple):
    """`suitability` is 0 to 1 for each pixel of the hole. `weights` and each band's `strengths` are downsampled."""

    image: BandDecomposition
    suitability: Floats
    weights: Floats
    strengths: Floats


def compute_missing_texture(
    target: BandDecomposition, hole: Mask, estimated_error: Floats, sources: list[TextureSource]
) -> Floats:
    """Return the detail to add to `target` inside `hole`. `estimated_error` is the fill's relative error."""
    positions = np.argwhere(hole).copy()
    level = float(target.sqrt_sum.mean())
    candidates = [_make_candidate(source, target, positions, level) for source in sources]
    # Missing texture is part of the fill's error, so nothing is added where the network is confident.
    max_amounts = _compute_local_mean((estimated_error * target.sqrt_sum)[hole], positions, *hole.shape)
    weights = np.stack([candidate.weights for candidate in candidates])
    strengths = np.stack([candidate.strengths for candidate in candidates])
    gains = _compute_gains(weights, strengths, _measure_strengths(target.magnitudes, positions, level), max_amounts)
    detail = np.zeros_like(target.sqrt_rgb)
    for candidate, gain in zip(candidates, gains, strict=True):
        image = candidate.image
        _add_texture(detail, positions, image.bands, image.magnitudes, candidate.suitability, candidate.strengths, gain)
    return detail * target.sqrt_rgb


def _make_candidate(source: TextureSource, target: BandDecomposition, positions: Pixels, level: float) -> _Candidate:
    image = BandDecomposition(source.linear_rgb)
    is_valid = source.valid_mask[positions[:, 0], positions[:, 1]]
    strengths = _measure_strengths(image.magnitudes, positions[is_valid], level)
    colours = image.low_band, image.sqrt_rgb, target.low_band, target.sqrt_rgb
    similarity = _compute_colour_similarity(positions, source.valid_mask, *colours, strengths[1], level)
    weights = source.weight * (_compute_local_mean(similarity, positions, *source.valid_mask.shape) + 1e-3) ** 3
    isotropy = _compute_isotropy(blur_image(_compute_gradient_products(image.sqrt_sum, level), 2.5), positions)
    return _Candidate(image, similarity * isotropy, weights, strengths)


def find_texture_windows(masked_frame: MaskedFrame, hole: Mask, window: Window) -> dict[Window, float]:
    """Return the nearest shifted `window` in each direction that avoids `hole`, with its weight. Omit distant ones."""
    result: dict[Window, float] = {}
    directions = list(_DIRECTIONS)
    nearest = None
    max_overlap = 0.2 * np.count_nonzero(hole)
    for distance in _DISTANCES:
        if not directions or (nearest and distance > 1.5 * nearest):
            break
        for x, y in list(directions):
            shifted = window.translate_by(x * distance, y * distance)
            if np.count_nonzero(masked_frame.get_invalid_mask(shifted) & hole) < max_overlap:
                nearest = nearest or distance
                result[shifted] = (nearest / distance) ** 2
                directions.remove((x, y))
    return result


@compile_kernel
def _compute_colour_similarity(
    positions: Pixels,
    valid_mask: Mask,
    low_band: Floats,
    roots: Floats,
    target: Floats,
    target_roots: Floats,
    strength: Floats,
    level: float,
) -> Floats:
    """Return source-to-target colour similarity, from 0 to 1, at each of `positions`."""
    suitability = np.empty(len(positions), np.float32)
    for index in range(len(positions)):
        y, x = positions[index, 0], positions[index, 1]
        distance = 0.0
        for channel in range(3):
            difference = abs(low_band[y, x, channel] - target[y, x, channel])
            distance += difference / (roots[y, x, channel] + target_roots[y, x, channel])
        tolerance = 5 * min(_sample_map(strength, y, x), 0.05 * level) + 0.06 * level
        suitability[index] = valid_mask[y, x] / (1 + (distance / tolerance) ** 4)
    return suitability


@compile_kernel
def _compute_gradient_products(image: Floats, level: float) -> Floats:
    """Return the products xx, yy and xy of the Sobel gradient of `image`."""
    height, width = image.shape
    scale = np.float32(1 / level)
    products = np.zeros((height, width, 3), np.float32)
    for y in range(1, height - 1):
        above, centre, below = image[y - 1], image[y], image[y + 1]
        row = products[y].reshape(-1)[3:]
        for x in range(width - 2):
            rising, falling = above[x + 2] - below[x], below[x + 2] - above[x]
            dx = (falling + rising + np.float32(2) * (centre[x + 2] - centre[x])) * scale
            dy = (falling - rising + np.float32(2) * (below[x + 1] - above[x + 1])) * scale
            row[3 * x], row[3 * x + 1], row[3 * x + 2] = dx * dx, dy * dy, dx * dy
    return products


@compile_kernel
def _compute_isotropy(products: Floats, positions: Pixels) -> Floats:
    """Return nearly 1 for isotropic detail, and nearly 0 along a line or an edge, whose copy would be visible."""
    result = np.empty(len(positions), np.float32)
    for index in range(len(positions)):
        y, x = positions[index, 0], positions[index, 1]
        xx, yy, xy = np.float64(products[y, x, 0]), np.float64(products[y, x, 1]), np.float64(products[y, x, 2])
        coherence = np.sqrt((xx - yy) ** 2 + 4 * xy**2) / (xx + yy + 1e-12)
        result[index] = min(max((0.95 - coherence) / 0.25, 0), 1)
    return result


@compile_kernel
def _compute_gains(weights: Floats, strengths: Floats, target_strengths: Floats, max_amounts: Floats) -> Floats:
    """Return each source's gain in each band, shaped like `strengths` [sources, bands, rows, columns]."""
    gains = np.empty_like(strengths)
    for y in range(max_amounts.shape[0]):
        for x in range(max_amounts.shape[1]):
            total = squares = 1e-40
            for source in range(len(weights)):
                total += weights[source, y, x]
                squares += np.float64(weights[source, y, x]) ** 2
            for band in range(2):
                logarithm = 0.0
                for source in range(len(weights)):
                    logarithm += np.log(strengths[source, band, y, x]) * weights[source, y, x] / total
                expected = np.exp(logarithm)
                ratio = target_strengths[band, y, x] / expected
                # Two small samples of one texture differ by chance, so ignore a small deficit.
                deficit = expected * np.sqrt(max(1 - ratio**2, 0)) * min(max((0.95 - ratio) / 0.2, 0), 1)
                deficit = min(_BOOSTS[band] * deficit, _LIMITS[band] * max_amounts[y, x])
                for source in range(len(weights)):
                    # Uncorrelated textures add in quadrature.
                    mix = weights[source, y, x] / np.sqrt(squares)
                    gains[source, band, y, x] = min(deficit / strengths[source, band, y, x], 1.5) * mix
    return gains


@compile_kernel
def _add_texture(
    detail: Floats,
    positions: Pixels,
    bands: Floats,
    magnitudes: Floats,
    suitability: Floats,
    strengths: Floats,
    gains: Floats,
) -> None:
    for band in range(2):
        strength, gain = strengths[band], gains[band]
        for index in range(len(positions) if gain.max() > 0.02 else 0):
            y, x = positions[index, 0], positions[index, 1]
            # Suppress outliers: an edge next to the hole is not texture, and must not be repeated in it.
            ratio = magnitudes[band, y, x] / (5 * _sample_map(strength, y, x))
            amount = _sample_map(gain, y, x) * suitability[index] / np.sqrt(1 + ratio**4)
            for channel in range(3):
                detail[y, x, channel] += bands[band, y, x, channel] * amount


@compile_kernel
def _measure_strengths(magnitudes: Floats, positions: Pixels, level: float) -> Floats:
    """Return each band's local geometric mean over `positions`, which is robust to an isolated edge."""
    height, width = magnitudes.shape[1:]
    maps = np.empty((2, height // MAP_STEP, width // MAP_STEP), np.float32)
    logarithms = np.empty(len(positions), np.float32)
    for band in range(2):
        for index in range(len(positions)):
            y, x = positions[index, 0], positions[index, 1]
            logarithms[index] = np.log(np.float32(magnitudes[band, y, x] / level + 1e-4))
        means, flat = _compute_local_mean(logarithms, positions, height, width).reshape(-1), maps[band].reshape(-1)
        for index in range(len(flat)):
            flat[index] = level * np.exp(means[index])
    return maps


@compile_kernel
def _compute_local_mean(values: Floats, positions: Pixels, height: int, width: int) -> Floats:
    """Return the Gaussian-weighted local mean of the `values` at `positions`, downsampled by MAP_STEP."""
    rows, columns = height // MAP_STEP, width // MAP_STEP
    radius = len(_GAUSSIAN_KERNEL) // 2
    cells = np.zeros((rows, 2 * (columns + 2 * radius)), np.float32)
    row_sums = np.zeros((rows, 2 * columns), np.float32)
    mean, means = 0.0, np.empty((rows, columns), np.float32)
    for index in range(len(positions)):
        row, cell = positions[index, 0] // MAP_STEP, 2 * (positions[index, 1] // MAP_STEP + radius)
        cells[row, cell] += values[index] / MAP_STEP**2
        cells[row, cell + 1] += 1 / MAP_STEP**2
        mean += values[index] / len(positions)
    for row in range(rows):
        for tap in range(len(_GAUSSIAN_KERNEL)):
            _add_scaled(row_sums[row], cells[row, 2 * tap :], _GAUSSIAN_KERNEL[tap])
    for row in range(rows):
        sums = np.zeros(2 * columns, np.float32)
        for other in range(max(0, row - radius), min(rows, row + radius + 1)):
            _add_scaled(sums, row_sums[other], _GAUSSIAN_KERNEL[other - row + radius])
        for column in range(columns):
            means[row, column] = (sums[2 * column] + 1e-4 * mean) / (sums[2 * column + 1] + 1e-4)
    return means


@compile_kernel
def _add_scaled(sums: Floats, values: Floats, scale: float) -> None:
    for index in range(len(sums)):
        sums[index] += scale * values[index]


@compile_kernel
def _sample_map(values: Floats, y: int, x: int) -> float:
    """Sample a downsampled map bilinearly at the full-resolution pixel `y`, `x`."""
    rows, columns = values.shape
    row = min(max((y + 0.5) / MAP_STEP - 0.5, 0), rows - 1)
    column = min(max((x + 0.5) / MAP_STEP - 0.5, 0), columns - 1)
    top, left = int(row), int(column)
    bottom, right = min(top + 1, rows - 1), min(left + 1, columns - 1)
    upper = values[top, left] + (column - left) * (values[top, right] - values[top, left])
    lower = values[bottom, left] + (column - left) * (values[bottom, right] - values[bottom, left])
    return upper + (row - top) * (lower - upper)
