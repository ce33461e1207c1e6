"""Raformer inference on stacks of tiles."""

from pathlib import Path
from typing import NamedTuple, Protocol

import numpy as np

from unwire.imaging.window import Floats
from unwire.runtime.devices import Inputs
from unwire.runtime.model import WEIGHTS_DIRECTORY, Model
from unwire.runtime.test_pattern import make_test_stack

BUNDLED_MODEL_PATHS = {"final": WEIGHTS_DIRECTORY / "raformer.onnx", "draft": WEIGHTS_DIRECTORY / "raformer-draft.onnx"}


class Stack(NamedTuple):
    """W is 96 for a tile, or one of RAFORMER_STRIP_WIDTHS."""

    frames: Floats
    """[T, 3, 96, W]."""
    holes: Floats
    """[T, 1, 96, W]."""
    readable: Floats | None = None
    """[1, 96, W], for a see-through network."""
    slope: float = 0


class NetworkOutput(NamedTuple):
    """For one stack of T frames, the first being the target. See docs/network.md."""

    fill: Floats
    error: Floats
    scores: Floats
    kept: Floats
    flow: Floats
    weights: Floats


class Network(Protocol):
    """The Raformer interface that rendering uses. It may be a proxy for another process."""

    digest: str
    device: str
    layer_count: int
    batch_size: int

    @property
    def is_see_through(self) -> bool: ...

    @property
    def takes_strips(self) -> bool: ...

    def fill_stacks(self, stacks: list[Stack]) -> list[NetworkOutput]: ...


class Raformer(Model):
    """`fill_stacks` is thread-safe."""

    NAME = "Raformer"
    OUTPUTS = NetworkOutput._fields
    GPU_BATCH_SIZE = 16
    ALLOWS_REDUCED_PRECISION = True

    def __init__(self, path: Path | None = None, device: str = "auto", runtime: str | None = None) -> None:
        super().__init__(path or BUNDLED_MODEL_PATHS["final"], device, runtime)
        self.layer_count = int(next(x for x in self._session.get_outputs() if x.name == "scores").shape[1])

    def fill_stacks(self, stacks: list[Stack]) -> list[NetworkOutput]:
        """Results are independent of each other."""
        outputs = []
        for (frames, *_), row in zip(stacks, self._run([self._make_inputs(*stack) for stack in stacks]), strict=True):
            fill, error, scores, kept, flow, weights = row
            t = len(frames)
            outputs.append(NetworkOutput(fill, error, scores[:, :t], kept[:, :t], flow[:t], weights[:t]))
        return outputs

    def _make_test_inputs(self) -> Inputs:
        return self._make_inputs(*make_test_stack()[:2])

    @property
    def is_see_through(self) -> bool:
        return "readable" in self._input_names

    def _make_inputs(self, frames: Floats, holes: Floats, readable: Floats | None = None, slope: float = 0) -> Inputs:
        """The network needs a reference frame, so a stack without one gets a fully masked frame."""
        if len(frames) == 1:
            frames = np.concatenate([frames, np.zeros_like(frames)])
            holes = np.concatenate([holes, np.ones_like(holes)])
        inputs = {"frames": frames, "holes": holes}
        if self.is_see_through:
            inputs["readable"] = np.zeros_like(holes[0]) if readable is None else readable
        return inputs | self._make_slope_input(slope)
