"""No node of a bundled model falls back from ONNX Runtime's CUDA provider to the CPU."""

from pathlib import Path

import onnxruntime
import pytest

from unwire.runtime.model import WEIGHTS_DIRECTORY

onnx = pytest.importorskip("onnx")

OPSET = 18
TYPE_CODES = dict(zip(["BOOL", "FLOAT", "FLOAT16", "INT8", "UINT8", "INT32", "INT64"], "bfhsuil", strict=True))
LINES = [line.split() for line in Path(__file__).with_name("cuda_kernels.txt").read_text().splitlines()]
KERNELS = {name: dict(entry.split("=") for entry in rest) for name, *rest in LINES if name != "#"}


def fold_graph(path, sizes, directory):
    """Return the graph that is partitioned among providers, with shapes fixed and constants folded."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(directory / "folded.onnx")
    for axis, size in zip(onnx.load(path).graph.input[0].type.tensor_type.shape.dim, sizes, strict=False):
        if axis.dim_param:
            options.add_free_dimension_override_by_name(axis.dim_param, size)
    onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
    return onnx.shape_inference.infer_shapes(onnx.load(options.optimized_model_filepath)).graph


def find_cpu_operators(graph):
    types = {x.name: x.type.tensor_type.elem_type for x in (*graph.input, *graph.value_info, *graph.output)}
    types |= {x.name: x.data_type for x in graph.initializer}

    def has_kernel(node):
        # A Shape has a kernel, but its result is on the CPU, and so is all arithmetic on that.
        if node.domain or node.op_type not in KERNELS or node.op_type in ("Shape", "Size"):
            return False
        schema = onnx.defs.get_schema(node.op_type, OPSET)
        allowed = KERNELS[node.op_type]
        values = [*zip(schema.inputs, node.input, strict=False), *zip(schema.outputs, node.output, strict=False)]
        return all(
            TYPE_CODES.get(onnx.TensorProto.DataType.Name(types[name]), "?") in allowed[formal.type_str]
            for formal, name in values
            if name and formal.type_str in allowed
        )

    return {node.op_type for node in graph.node if not has_kernel(node)}


@pytest.mark.parametrize("path", sorted(WEIGHTS_DIRECTORY.glob("*.onnx")), ids=lambda path: path.name)
@pytest.mark.parametrize("depth", [2, 7])
def test_every_node_has_a_cuda_kernel(path, depth, tmp_path):
    assert {entry.domain: entry.version for entry in onnx.load(path).opset_import} == {"": OPSET}
    assert not find_cpu_operators(fold_graph(path, (16, depth, 96, 32, 32), tmp_path))


@pytest.mark.parametrize(
    ("kind", "line", "expected"),
    [
        ("float", "Hardmax(x)", {"Hardmax"}),
        ("int8", "Relu(x)", {"Relu"}),
        ("float", "Relu(x)", set()),
    ],
)
def test_check_finds_a_missing_operator_or_type(kind, line, expected):
    assert find_cpu_operators(onnx.parser.parse_graph(f"g ({kind}[2] x) => ({kind}[2] y) {{ y = {line} }}")) == expected


def test_dynamic_shapes_leave_operators_on_the_cpu(tmp_path):
    assert "Shape" in find_cpu_operators(fold_graph(WEIGHTS_DIRECTORY / "raformer.onnx", (), tmp_path))
