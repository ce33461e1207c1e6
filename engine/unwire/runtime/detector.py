"""MumPy inference: the probability that each pixel of a frame was repaired."""

import itertools
from collections.abc import Callable, Collection, Iterable
from pathlib import Path
from typing import Any

import numpy as np

from unwire.errors import InputError
from unwire.imaging.window import Floats
from unwire.networks.mumpy.config import SWITCHES
from unwire.plates.samples import MAX_LINEAR_VALUE
from unwire.runtime.devices import Inputs
from unwire.runtime.model import WEIGHTS_DIRECTORY, Model

BUNDLED_MODEL_PATH = WEIGHTS_DIRECTORY / "mumpy.onnx"
_OVERLAP = 16


class Detector(Model):
    """`detect` is thread-safe. `without` names the SWITCHES to disable."""

    NAME = "MumPy"
    OUTPUTS = ("probability",)

    def __init__(
        self, path: Path | None = None, device: str = "auto", without: Collection[str] = (), runtime: str | None = None
    ) -> None:
        if unknown := sorted(set(without) - set(SWITCHES)):
            raise InputError(f"--without must be one of {', '.join(SWITCHES)}, not {unknown[0]}")
        super().__init__(path or BUNDLED_MODEL_PATH, device, runtime)
        self.tile = int(self._session.get_inputs()[0].shape[-1])
        """The network's input size in pixels. An image of this size needs one inference."""
        self._switches = np.array([name not in without for name in SWITCHES], np.float32)
        ramp = np.minimum(np.arange(self.tile) + 0.5, _OVERLAP)
        self._feather = np.outer(*[np.minimum(ramp, ramp[::-1])] * 2).astype(np.float32)

    def detect(
        self, previous: Floats, current: Floats, following: Floats, run: Callable[..., Iterable[Any]] = map
    ) -> Floats:
        """The probability [rows, columns] that each pixel of `current` was repaired; 0 where it is NaN or Inf.

        Frames are scene-linear RGB of any one size. At the ends of a shot, repeat `current`.
        `run` may be the map of a thread pool.
        """
        height, width = current.shape[:2]
        corners = itertools.product(self._list_tile_offsets(height), self._list_tile_offsets(width))
        regions = [np.s_[y : y + self.tile, x : x + self.tile] for y, x in corners]
        frames = previous, current, following
        tiles = run(lambda region: self._detect_tile(np.stack([frame[region] for frame in frames])), regions)
        total, weight = np.zeros((2, height, width), np.float32)
        for region, probability in zip(regions, tiles, strict=True):
            feather = self._feather[:height, :width]
            total[region] += feather * probability
            weight[region] += feather
        return total / weight

    def _make_test_inputs(self) -> Inputs:
        shape = self._session.get_inputs()[0].shape[1:]
        frames = 1 + 0.05 * np.random.default_rng(0).standard_normal(shape, np.float32)
        frames[..., 40:52] = 1
        return {"frames": frames, "switches": np.ones(len(SWITCHES), np.float32)}

    def _list_tile_offsets(self, length: int) -> list[int]:
        last = max(0, length - self.tile)
        return [*range(0, last, self.tile - _OVERLAP), last]

    def _detect_tile(self, frames: Floats) -> Floats:
        """Run the network on `frames` [3, rows, columns, 3], which are no larger than a tile."""
        height, width = frames.shape[1:3]
        finite = np.abs(frames) < MAX_LINEAR_VALUE
        if has_invalid := not finite.all():
            # A constant patch would be detected as a repair, so copy valid pixels over the invalid ones.
            valid_mask = np.asarray(finite.all(axis=3))
            frames[~valid_mask] = np.resize(frames[valid_mask], ((~valid_mask).sum(), 3))
        if (height, width) != (self.tile, self.tile):
            frames = np.pad(frames, [(0, 0), (0, self.tile - height), (0, self.tile - width), (0, 0)], "symmetric")
        inputs = {"frames": np.ascontiguousarray(frames.transpose(0, 3, 1, 2), np.float32)}
        ((probability,),) = self._run([inputs | {"switches": self._switches}])
        probability = probability[0, :height, :width]
        return probability * valid_mask[1] if has_invalid else probability
