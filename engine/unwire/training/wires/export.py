"""The matte refiner and the wire segmenter as model files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.export import Dim

from unwire.networks.config import TILE_SIZE
from unwire.networks.refiner import Refiner
from unwire.networks.segmenter import STRIDE, Segmenter
from unwire.networks.strips import REFINER_STRIP_WIDTHS
from unwire.runtime.devices import create_cpu_session
from unwire.runtime.refiner import RefinedTile
from unwire.training import model_file
from unwire.training.export import TOLERANCE, add_strip_inputs, get_dynamic_shapes, make_test_batch


class _RefinerGraph(nn.Module):
    OUTPUTS = RefinedTile._fields

    def __init__(self, network: Refiner) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor, matte: Tensor, valid: Tensor, slope: Tensor | None = None) -> tuple[Tensor, ...]:
        output = self.network(image, matte, valid, slope)
        return output.hole_logit.sigmoid(), output.opacity_logit.sigmoid()


class _SegmenterGraph(nn.Module):
    OUTPUTS = ("wire", "centreline", "direction", "width")

    def __init__(self, network: Segmenter) -> None:
        super().__init__()
        self.network = network

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        output = self.network(image)
        return output.wire_logit.sigmoid(), output.centreline_logit.sigmoid(), output.direction, output.log_width.exp()


def export_refiner(network: Refiner, path: Path, notes: dict[str, str]) -> None:
    def build_inputs(batch_size: int, width: int) -> dict[str, Tensor]:
        frames, holes = make_test_batch(batch_size, 1)
        inputs = {
            "image": (frames * (1 - holes / 2))[:, 0],
            "matte": holes[:, 0],
            "valid": torch.ones_like(holes[:, 0]),
        }
        return add_strip_inputs(inputs, width) if network.config.strips else inputs

    graph = _RefinerGraph(model_file.copy_for_export(network))
    examples = [build_inputs(2, TILE_SIZE), build_inputs(3, REFINER_STRIP_WIDTHS[0])]
    _write_model(
        graph,
        examples,
        get_dynamic_shapes(examples[0], 2 ** len(network.config.widths)),
        path,
        notes | {"network": "refiner"},
    )


def export_segmenter(network: Segmenter, path: Path, notes: dict[str, str]) -> None:
    frames, holes = make_test_batch(2, 1)
    image = (frames * (1 - holes / 2))[:, 0]
    examples = [{"image": image.repeat(1, 1, 2, 3)}, {"image": image[:1, :, : 2 * STRIDE]}]
    shape = {0: Dim("batch"), 2: STRIDE * Dim("rows", max=1024), 3: STRIDE * Dim("columns", max=1024)}
    _write_model(
        _SegmenterGraph(model_file.copy_for_export(network)), examples, [shape], path, notes | {"network": "segmenter"}
    )


def _write_model(
    graph: _RefinerGraph | _SegmenterGraph,
    examples: Sequence[dict[str, Tensor]],
    shapes: Sequence[dict[int, Any]],
    path: Path,
    notes: dict[str, str],
) -> None:
    """Trace on the first of `examples`, and check the file against PyTorch on the second, which has another shape."""
    trace_inputs, check_inputs = examples
    stored = model_file.serialise_model(graph, trace_inputs, shapes, graph.OUTPUTS, notes)
    actual = create_cpu_session(stored).run(None, {name: tensor.numpy() for name, tensor in check_inputs.items()})
    expected = graph(**check_inputs)
    difference = max(np.abs(left - right.numpy()).mean() for left, right in zip(actual, expected, strict=True))
    model_file.write(path, stored, float(difference), TOLERANCE)
