"""Sampling the valid pixels around each pixel of a hole."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unwire.imaging.masks import compute_distance_map
from unwire.imaging.window import Floats, Mask, Pixels

_DIRECTIONS = np.exp(2j * np.pi * np.arange(16) / 16)
_RADIUS_FACTORS = (1.0, 1.5, 2.2, 3.2)


@dataclass(frozen=True)
class Ring:
    """One sample for each hole pixel: its flat `indices`, and its spatial `weights`, which are 0 if it is invalid."""

    indices: Pixels
    weights: Floats


def sample_surroundings(invalid_mask: Mask, indices: Pixels) -> Iterator[Ring]:
    """Samples in every direction around the flat `indices`, at radii that scale with their depth in `invalid_mask`."""
    height, width = invalid_mask.shape
    rows, columns = np.divmod(indices, width)
    depths = compute_distance_map(~invalid_mask).ravel()[indices].clip(max=height + width) + np.float32(1)
    for factor in _RADIUS_FACTORS:
        for direction in _DIRECTIONS * factor:
            y = (rows + np.rint(depths * np.float32(direction.imag)).astype(int)).clip(0, height - 1)
            x = (columns + np.rint(depths * np.float32(direction.real)).astype(int)).clip(0, width - 1)
            samples = y * width + x
            yield Ring(samples, ~invalid_mask.ravel()[samples] * np.float32(factor**-2))
