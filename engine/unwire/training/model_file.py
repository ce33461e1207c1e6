"""The model file: one ONNX graph, from which PyTorch can also load the weights."""

import copy
import dataclasses
import json
import logging
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxscript.optimizer
import torch
from torch import Tensor, nn

from unwire.errors import MachineError
from unwire.files import replace_atomically
from unwire.runtime.model_format import MODEL_FORMAT, STRIP_FORMAT

OPSET = 18


def copy_for_export[Network: nn.Module](network: Network) -> Network:
    """Return a float32 CPU copy of `network`, with its weights rounded to half floats as they are stored."""
    result: Any = copy.deepcopy(network).cpu().half().float().eval().requires_grad_(False)
    result.to(memory_format=torch.contiguous_format).bfloat16_layers = False
    return result


def serialise_model(
    wrapper: nn.Module,
    inputs: dict[str, Tensor],
    shapes: Sequence[dict[int, Any]],
    outputs: Sequence[str],
    metadata: dict[str, str],
) -> bytes:
    """Return `wrapper` as an ONNX model with the weights of `wrapper.network`. `shapes` gives the dynamic axes."""
    network: Any = wrapper.network
    model = _trace_model(wrapper, list(network.state_dict()), inputs, shapes, outputs)
    _store_as_half(model.graph, set(network.state_dict()))
    metadata = {"format": MODEL_FORMAT, "config": json.dumps(dataclasses.asdict(network.config)), **metadata}
    if "slope" in inputs:
        metadata["format"] = STRIP_FORMAT
    onnx.helper.set_model_props(model, {f"unwire/{key}": text for key, text in metadata.items()})
    return model.SerializeToString()


def write(path: Path, serialised: bytes, difference: float, tolerance: float) -> None:
    """Write `serialised` to `path`, unless its `difference` from PyTorch's output exceeds `tolerance`."""
    if not difference <= tolerance:
        raise MachineError(f"not written: the exported model differs from PyTorch's by {difference:.2g}", path)
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(serialised)


def _trace_model(
    wrapper: nn.Module,
    weights: list[str],
    inputs: dict[str, Tensor],
    shapes: Sequence[dict[int, Any]],
    outputs: Sequence[str],
) -> onnx.ModelProto:
    for logger_name in ("torch.onnx", "onnx_ir", "onnxscript"):
        logging.getLogger(logger_name).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            wrapper.eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=outputs,
            opset_version=OPSET,
            dynamic_shapes=tuple(shapes) or None,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    graph = program.model.graph
    # Marking weights as inputs stops the optimiser from folding, merging or renaming them.
    for name in weights:
        value = graph.initializers[f"network.{name}"]
        value.name = name
        graph.inputs.append(value)
    onnxscript.optimizer.optimize(program.model)
    del graph.inputs[len(inputs) :]
    model = program.model_proto
    # The exporter attaches stack traces, with local paths, to every node.
    body = model.graph
    del body.value_info[:]
    for part in (body, *body.node, *body.input, *body.output, *body.initializer):
        del part.metadata_props[:]
        part.doc_string = ""
    return model


def _store_as_half(graph: onnx.GraphProto, names: set[str]) -> None:
    for node in graph.node:
        node.input[:] = [f"{name}.float" if name in names else name for name in node.input]
    for tensor in graph.initializer:
        if tensor.name in names:
            half = onnx.numpy_helper.to_array(tensor).astype(np.float16)
            tensor.CopyFrom(onnx.numpy_helper.from_array(half, tensor.name))
            cast = onnx.helper.make_node("Cast", [tensor.name], [f"{tensor.name}.float"], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, cast)
