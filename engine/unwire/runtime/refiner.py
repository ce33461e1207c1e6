"""Matte refiner inference on tiles."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unwire.imaging.window import Floats, Mask
from unwire.runtime.devices import Inputs
from unwire.runtime.model import WEIGHTS_DIRECTORY, Model, compute_model_digest
from unwire.runtime.test_pattern import make_test_stack

BUNDLED_REFINER_PATH = WEIGHTS_DIRECTORY / "refiner.onnx"


class RefinedTile(NamedTuple):
    """Each is [96, W], from 0 to 1."""

    hole: Floats
    """The probability that the pixel belongs to a marked wire, its fringe or a marked object."""
    opacity: Floats


class MatteRefiner(Model):
    """Runs on the CPU, so that the hole does not depend on the render's device. `refine_tile` is thread-safe."""

    NAME = "refiner"
    OUTPUTS = RefinedTile._fields

    def __init__(self, path: Path = BUNDLED_REFINER_PATH) -> None:
        super().__init__(path, "cpu")

    def refine_tile(self, planes: Floats, matte: Mask, valid_mask: Mask, slope: float = 0) -> RefinedTile:
        """`planes` [3, 96, W] is scene-linear, and is read where `valid_mask` is set."""
        inputs = {
            "image": planes,
            "matte": matte[None].astype(np.float32),
            "valid": valid_mask[None].astype(np.float32),
            **self._make_slope_input(slope),
        }
        return RefinedTile(*(output[0] for output in self._run([inputs])[0]))

    def _make_test_inputs(self) -> Inputs:
        frames, holes, _ = make_test_stack()
        return {"image": frames[0], "matte": holes[0], "valid": np.ones_like(holes[0]), **self._make_slope_input(0)}


@functools.cache
def get_bundled_refiner_digest() -> str:
    return compute_model_digest(BUNDLED_REFINER_PATH)


@functools.cache
def load_bundled_refiner() -> MatteRefiner:
    return MatteRefiner()
