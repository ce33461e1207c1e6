"""Raformer export to ONNX, and loading."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import Dim

from unwire.errors import InputError
from unwire.networks.config import TILE_SIZE
from unwire.networks.raformer import Raformer
from unwire.networks.strips import RAFORMER_STRIP_WIDTHS
from unwire.networks.windows import TOKENS_PER_SIDE
from unwire.runtime.devices import create_cpu_session
from unwire.runtime.model_format import SEE_THROUGH_FORMAT
from unwire.runtime.pytorch.loading import load_raformer
from unwire.runtime.raformer import NetworkOutput
from unwire.training import model_file

TOLERANCE = 2e-3
"""The maximum mean difference between ONNX Runtime's fill and PyTorch's, on an image from 0 to 1."""


class _OutputModule(nn.Module):
    def __init__(self, network: Raformer) -> None:
        super().__init__()
        self.network = network

    def forward(
        self, frames: Tensor, holes: Tensor, readable: Tensor | None = None, slope: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        repair = self.network(frames, holes, readable, slope)
        return tuple(getattr(repair, name) for name in NetworkOutput._fields)


def export_raformer(network: Raformer, path: Path, metadata: dict[str, str] | None = None) -> float:
    """Write `network` and `metadata` to `path`.

    Return the mean difference from PyTorch's fill. Nothing is written if the difference exceeds TOLERANCE.
    """
    if network.config.raa == "random":
        raise InputError("a model with --raa random is not deterministic, so it is not exported")
    network = model_file.copy_for_export(network)
    inputs = _build_inputs(network, 2, 5)
    shapes = get_dynamic_shapes(inputs, TILE_SIZE // TOKENS_PER_SIDE)
    shapes[0][1] = shapes[1][1] = Dim.DYNAMIC
    metadata = (metadata or {}) | ({"format": SEE_THROUGH_FORMAT} if network.config.see_through else {})
    serialised = model_file.serialise_model(_OutputModule(network), inputs, shapes, NetworkOutput._fields, metadata)
    model_file.write(path, serialised, difference := measure_parity(network, serialised), TOLERANCE)
    return difference


def get_dynamic_shapes(inputs: dict[str, Tensor], stride: int) -> list[dict[int, Any]]:
    """Return the dynamic axes of each input: the batch, and the width of maps if there is a `slope`.

    A width is a multiple of `stride`.
    """
    batch, width = Dim("batch"), stride * Dim("columns", max=TILE_SIZE // stride)
    return [
        {0: batch} | ({tensor.dim() - 1: width} if "slope" in inputs and name != "slope" else {})
        for name, tensor in inputs.items()
    ]


def add_strip_inputs(inputs: dict[str, Tensor], width: int) -> dict[str, Tensor]:
    """Return the middle `width` columns of `inputs`, with a slope."""
    maps = {name: x.narrow(-1, (TILE_SIZE - width) // 2, width).contiguous() for name, x in inputs.items()}
    return maps | {"slope": torch.full([len(next(iter(inputs.values())))], 0.375)}


def load(path: Path) -> Raformer:
    return load_raformer(path)


def make_test_batch(batch_size: int, frame_count: int) -> tuple[Tensor, Tensor]:
    """Return frames and holes of a texture that translates behind a moving bar."""
    generator = torch.Generator().manual_seed(0)
    texture = nn.functional.interpolate(torch.rand(batch_size, 3, 16, 16, generator=generator), 128, mode="bilinear")
    stack = torch.stack([texture[..., t : t + TILE_SIZE, 2 * t : 2 * t + TILE_SIZE] for t in range(frame_count)], 1)
    holes = torch.zeros(batch_size, frame_count, 1, TILE_SIZE, TILE_SIZE)
    for t in range(frame_count):
        holes[:, t, ..., 40 + 7 * t : 52 + 7 * t] = 1
    return stack, holes


def _build_inputs(network: Raformer, batch_size: int, frame_count: int, width: int = TILE_SIZE) -> dict[str, Tensor]:
    frames, holes = make_test_batch(batch_size, frame_count)
    readable = {"readable": holes[:, 0].clone()} if network.config.see_through else {}
    inputs = {"frames": frames, "holes": holes, **readable}
    return add_strip_inputs(inputs, width) if network.config.strips else inputs


@torch.no_grad()
def measure_parity(network: Raformer, serialised: bytes) -> float:
    """Return the mean difference between the fills of the ONNX model `serialised` and of `network`."""
    session = create_cpu_session(serialised)
    differences = []
    # Every shape differs from the traced one, which exposes sizes that were exported as constants.
    strips = [_build_inputs(network, 1, 3, width) for width in RAFORMER_STRIP_WIDTHS if network.config.strips]
    for inputs in (_build_inputs(network, 1, 2), _build_inputs(network, 3, 4), *strips):
        inputs["frames"][2:] = 0  # Black tiles depend on small constants, which an optimiser may drop.
        (fill,) = session.run(["fill"], {name: tensor.numpy() for name, tensor in inputs.items()})
        differences.append(np.abs(fill - network(**inputs).fill.numpy()).mean())
    return float(np.max(differences))
