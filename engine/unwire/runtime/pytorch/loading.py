"""Loads a PyTorch network from the weights in its ONNX file."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import onnx
import torch
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from torch import Tensor, nn

from unwire.errors import InputError
from unwire.networks.config import RaformerConfig, UNetConfig
from unwire.networks.mumpy.config import MumpyConfig
from unwire.networks.mumpy.network import Mumpy
from unwire.networks.raformer import Raformer
from unwire.networks.refiner import Refiner
from unwire.networks.segmenter import Segmenter
from unwire.runtime.model_format import KNOWN_FORMATS


class InferenceModule(nn.Module):
    """A network with the inputs and `outputs` of its model file's graph."""

    def __init__(self, network: Raformer | Mumpy, outputs: Sequence[str]) -> None:
        super().__init__()
        self.network = network.eval().requires_grad_(False)
        self._outputs = outputs

    def forward(self, **inputs: Tensor) -> list[Tensor]:
        output = self.network(**inputs)
        return [output.sigmoid()] if isinstance(output, Tensor) else [getattr(output, name) for name in self._outputs]


def load_raformer(path: Path) -> Raformer:
    return _load_network(path, "raformer", lambda config: Raformer(RaformerConfig(**config)))


def load_mumpy(path: Path) -> Mumpy:
    return _load_network(path, "mumpy", lambda config: Mumpy(MumpyConfig(**config)))


def load_refiner(path: Path) -> Refiner:
    return _load_network(path, "refiner", lambda config: Refiner(UNetConfig(**config)))


def load_segmenter(path: Path) -> Segmenter:
    return _load_network(path, "segmenter", lambda config: Segmenter(UNetConfig(**config)))


def load_inference_module(path: Path, outputs: Sequence[str]) -> InferenceModule:
    return InferenceModule(load_raformer(path) if "fill" in outputs else load_mumpy(path), outputs)


def _load_network[Network: nn.Module](path: Path, kind: str, build: Callable[[dict[str, Any]], Network]) -> Network:
    """Load a network of `kind`, which `build` constructs from its config. Only tensors and JSON are read."""
    try:
        model = onnx.load_model_from_string(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read the model: {error.strerror}", path) from error
    except DecodeError as error:
        raise InputError("not an ONNX model, or a damaged one", path) from error
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    if "unwire/format" not in metadata:
        raise InputError("not a model that `unwire train` wrote", path)
    if metadata["unwire/format"] not in KNOWN_FORMATS:
        raise InputError(f"model format {metadata['unwire/format']} needs another version of Unwire", path)
    if (actual_kind := metadata.get("unwire/network", "raformer")) != kind:
        raise InputError(f"this is a {actual_kind} model, and --network is {kind}", path)
    if any(onnx.external_data_helper.uses_external_data(tensor) for tensor in model.graph.initializer):
        raise InputError("the model refers to weights in other files", path)
    initializers = {tensor.name: tensor for tensor in model.graph.initializer}
    try:
        network = build(json.loads(metadata["unwire/config"]))
        network.load_state_dict(
            {name: torch.tensor(onnx.numpy_helper.to_array(initializers[name])) for name in network.state_dict()}
        )
    except (KeyError, TypeError, ValueError, ZeroDivisionError, RuntimeError, InputError) as error:
        raise InputError("the model's weights do not match its description", path) from error
    return network
