"""The network's output for a tile's strip, mapped to the tile when it is read."""

import functools
from dataclasses import dataclass

import numpy as np

from unwire.imaging.window import Floats, Mask, Pixels
from unwire.inpainting.strips import Strip
from unwire.networks.config import TILE_SIZE, WINDOW_COUNT, WINDOWS_PER_SIDE
from unwire.runtime.raformer import NetworkOutput


@dataclass(frozen=True)
class TileOutput:
    """`hole` [96, 96] is the part that the tile fills. Frame 0 is the target."""

    output: NetworkOutput
    strip: Strip
    hole: Mask

    @property
    def scores(self) -> Floats:
        """[layers, frames, 16]."""
        return self.output.scores[..., self._strip_windows]

    @property
    def kept(self) -> Floats:
        """[layers, frames, 16]."""
        return self.output.kept[..., self._strip_windows]

    def compute_weights(self) -> Floats:
        """Return each frame's weight in the blend, as [96, 96, frames]."""
        return self.strip.restore_pixels(np.moveaxis(self.output.weights[:, 0], 0, 2))

    def compute_mean_weights(self) -> Floats:
        """Return each frame's mean weight in the hole."""
        hole = self.strip.extract_mask(self.hole).ravel()
        return self.output.weights.reshape(-1, hole.size)[:, hole].mean(axis=1)

    def compute_flow(self, frame_index: int) -> Floats:
        """Return [96, 96, (x, y)], from a target pixel to where the frame was sampled."""
        return self.strip.restore_flow(replace_non_finite(self.output.flow[frame_index]))

    @functools.cached_property
    def _strip_windows(self) -> Pixels:
        """For each RAA window of the tile, the strip's window that holds most of its hole, or else the nearest."""
        pairs = WINDOW_COUNT * _label_windows(TILE_SIZE) + self.strip.restore_pixels(_label_windows(self.strip.width))
        votes = np.bincount(pairs.ravel(), 1 + self.hole.size * self.hole.ravel(), WINDOW_COUNT**2)
        return votes.reshape(WINDOW_COUNT, WINDOW_COUNT).argmax(axis=1)


def replace_non_finite(values: Floats) -> Floats:
    return values if np.isfinite(values).all() else np.nan_to_num(values)


@functools.cache
def _label_windows(width: int) -> Pixels:
    rows, columns = (np.arange(size) * WINDOWS_PER_SIDE // size for size in (TILE_SIZE, width))
    return WINDOWS_PER_SIDE * rows[:, None] + columns
