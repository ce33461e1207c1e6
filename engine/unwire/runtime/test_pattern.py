"""A synthetic stack of tiles with a known ground truth."""

import numpy as np

from unwire.imaging.window import Floats
from unwire.networks.config import TILE_SIZE

MAX_DEPTH = 7
_GRAIN = 0.004


def make_test_stack(depth: int = MAX_DEPTH) -> tuple[Floats, Floats, Floats]:
    """Return frames, holes and frame 0's ground truth: a noisy pattern that translates behind a moving bar."""
    y, x = np.mgrid[:TILE_SIZE, :TILE_SIZE]
    offsets = np.array([0, -1, 1, -2, 2, -3, 3][:depth])[:, None, None, None]
    grain = _GRAIN * np.random.default_rng(depth).standard_normal((depth, 3, TILE_SIZE, TILE_SIZE))
    linear_rgb = (0.3 + 0.2 * np.sin((x + 0.4 * offsets) / 3) * np.cos(y / 5) + grain).astype(np.float32)
    holes = (np.abs(x - TILE_SIZE / 2 + 14 * offsets) < 5).astype(np.float32)
    return linear_rgb * (1 - holes), holes, linear_rgb[0]
