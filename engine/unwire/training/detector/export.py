"""MumPy export to ONNX, and loading."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from unwire.networks.mumpy.config import FRAME_COUNT, SWITCHES
from unwire.networks.mumpy.network import Mumpy
from unwire.runtime.devices import create_cpu_session
from unwire.runtime.pytorch.loading import load_mumpy
from unwire.training import model_file

KIND = "mumpy"
TOLERANCE = 2e-3
"""The maximum mean difference between ONNX Runtime's probabilities and PyTorch's."""


class _ProbabilityModule(nn.Module):
    def __init__(self, network: Mumpy) -> None:
        super().__init__()
        self.network = network

    def forward(self, frames: Tensor, switches: Tensor) -> Tensor:
        return self.network(frames, switches).sigmoid()


def export_mumpy(network: Mumpy, path: Path, metadata: dict[str, str] | None = None) -> float:
    """Write `network` to `path` with a batch size of 1. Return the mean difference from PyTorch's output."""
    module = _ProbabilityModule(model_file.copy_for_export(network))
    tile = network.config.tile
    grain = 1 + 0.05 * torch.randn(1, FRAME_COUNT, 3, tile, tile, generator=torch.Generator().manual_seed(0))
    grain[..., 40:52] = 1
    inputs = {"frames": grain, "switches": torch.ones(1, len(SWITCHES))}
    serialised = model_file.serialise_model(module, inputs, [], ["probability"], {"network": KIND, **(metadata or {})})
    session = create_cpu_session(serialised, path)
    differences = []
    # A black tile depends on small constants, which a graph optimiser may drop.
    for case in (inputs, inputs | {"frames": 0 * grain}):
        (probability,) = session.run(None, {name: value.numpy() for name, value in case.items()})
        differences.append(np.abs(probability - module(**case).numpy()).mean())
    model_file.write(path, serialised, difference := float(np.max(differences)), TOLERANCE)
    return difference


def load(path: Path) -> Mumpy:
    return load_mumpy(path)
