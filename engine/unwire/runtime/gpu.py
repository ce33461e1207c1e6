"""CUDA inference: runtime selection, validation against the CPU, and error reporting."""

import importlib.metadata
import itertools
import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from unwire.errors import InputError, MachineError, UnwireError
from unwire.imaging.window import Floats
from unwire.runtime import driver, onnx_cuda
from unwire.runtime.devices import Inputs, get_first_line, get_shapes

RUNTIME_VARIABLE = "UNWIRE_CUDA"
RUNTIMES = {"onnx": "ONNX Runtime", "torch": "PyTorch"}
"""In order of preference."""
TOLERANCE = 0.003
"""The maximum RMS difference between the GPU's first output and the CPU's. bfloat16 causes about a tenth of it."""

_MISSING_RUNTIME_MESSAGES = {
    "onnx": "this ONNX Runtime has no CUDA; run `python install.py --device cuda` where there is a GPU",
    "torch": "there is no PyTorch with CUDA; run `python install.py --train` where there is a GPU",
}
_OUT_OF_MEMORY = "out of memory", "failed to allocate", "alloc_failed"
# All GPU work runs on one thread: a runner's buffers hold one batch, both runtimes allocate GPU memory for each calling
# thread, and no other GPU work may run during PyTorch's graph capture.
_THREAD = ThreadPoolExecutor(1, "unwire-gpu")

Runner = Callable[[Sequence[Inputs]], list[Floats]]
"""Takes at most one batch of rows, and pads it to the full size, because kernel selection depends on the shape."""


class NoGpuError(MachineError):
    """`should_warn` is False on a machine with no GPU setup. `is_wrong_result` means that the GPU failed validation."""

    should_warn, is_wrong_result = True, False


@dataclass(frozen=True, kw_only=True)
class Graph:
    """A model file, and how to run it."""

    path: Path
    model: bytes
    shapes: dict[str, Sequence[int | str]]
    """Input shapes by name. A dynamic axis is a string."""
    outputs: Sequence[str]
    batch_size: int
    reduced_precision: bool
    """Whether the model has been validated with TF32 and bfloat16."""


class Gpu:
    """A thread-safe callable from any number of rows to their outputs. Raises MachineError."""

    def __init__(self, runtime: str, graph: Graph) -> None:
        self.runtime = runtime
        self._batch_size = graph.batch_size
        self._runner = _THREAD.submit(_create_runner, runtime, graph).result()

    def __call__(self, rows: list[Inputs]) -> list[list[Floats]]:
        try:
            return self.run(rows)
        except Exception as error:  # neither runtime has a narrower base exception
            advice = "run it again, or use --device cpu; finished frames are kept"
            raise MachineError(f"the GPU failed: {_describe_error(error)}; {advice}") from error

    def run(self, rows: list[Inputs]) -> list[list[Floats]]:
        # Rows of concurrent calls are never batched together, because timing could then change the low bits.
        indices_by_shape: dict[object, list[int]] = {}
        for index, row in enumerate(rows):
            indices_by_shape.setdefault(get_shapes(row), []).append(index)
        groups = indices_by_shape.values()
        batches = [batch for group in groups for batch in itertools.batched(group, self._batch_size, strict=False)]
        futures = [_THREAD.submit(self._runner, [rows[index] for index in batch]) for batch in batches]
        outputs = {}
        for batch, future in zip(batches, futures, strict=True):
            for position, index in enumerate(batch):
                # A view would keep its whole batch alive.
                outputs[index] = [output[position].copy() for output in future.result()]
        return [outputs[index] for index in range(len(rows))]


def list_installed_runtimes() -> list[str]:
    """Return the runtimes that were built with CUDA. This reads metadata, as importing PyTorch takes seconds."""
    try:
        has_torch = not importlib.metadata.version("torch").endswith("+cpu")
    except importlib.metadata.PackageNotFoundError:
        has_torch = False
    return ["onnx"] * onnx_cuda.is_installed() + ["torch"] * has_torch


def is_gpu_expected(device: str) -> bool:
    """Return whether `device` is likely to resolve to a GPU, without starting a runtime."""
    return device != "cpu" and not driver.find_driver().error_message and bool(list_installed_runtimes())


def open_gpu(graph: Graph, runtime: str | None, make_test_case: Callable[[], tuple[Inputs, Floats]]) -> Gpu:
    """Return the first runtime that matches the CPU, or raise NoGpuError.

    `make_test_case` returns inputs and their expected first output.
    """
    runtime = runtime or os.environ.get(RUNTIME_VARIABLE, "").strip().lower()
    if runtime and runtime not in RUNTIMES:
        raise InputError(f"{RUNTIME_VARIABLE} must be {' or '.join(RUNTIMES)}, not {runtime!r}")
    # Query the driver first: without one, loading ONNX Runtime 1.21's CUDA provider crashes the process.
    nvidia = driver.find_driver()
    requested = [runtime] if runtime else list(RUNTIMES)
    usable = [name for name in list_installed_runtimes() if name in requested]
    if nvidia.error_message or not usable:
        cause = f"CUDA did not start: {nvidia.error_message}" if usable else _MISSING_RUNTIME_MESSAGES[requested[0]]
        gpu_error = NoGpuError(cause)
        # PyPI's default PyTorch build has CUDA, so its presence does not imply that a GPU is expected.
        gpu_error.should_warn = nvidia.expected or "onnx" in usable or bool(runtime)
        raise gpu_error
    inputs, expected = make_test_case()
    failures: list[str] = []
    is_wrong_result = False
    for name in usable:
        try:
            gpu = Gpu(name, graph)
            rms_error = float(np.sqrt(np.mean(np.square(gpu.run([inputs])[0][0] - expected))))
        except Exception as error:
            failures.append(f"{RUNTIMES[name]}: {_describe_error(error)}")
            continue
        if rms_error <= TOLERANCE:
            return gpu
        failures.append(f"{RUNTIMES[name]}: its result for a test tile is {rms_error:.2g} from the CPU's")
        is_wrong_result = True
    gpu_error = NoGpuError(f"CUDA did not start: {'; '.join(failures)}")
    gpu_error.is_wrong_result = is_wrong_result
    raise gpu_error


def _create_runner(runtime: str, graph: Graph) -> Runner:
    if runtime == "onnx":
        return onnx_cuda.Runner(graph.model, graph.shapes, graph.outputs, graph.batch_size, graph.reduced_precision)
    from unwire.runtime.pytorch import loading, runner

    module = loading.load_inference_module(graph.path, graph.outputs)
    return runner.Runner(module, graph.batch_size, graph.reduced_precision)


def _describe_error(error: Exception) -> str:
    if isinstance(error, UnwireError):
        return error.cause
    if any(phrase in str(error).lower() for phrase in _OUT_OF_MEMORY):
        return "it is out of memory (nvidia-smi shows what else is using it)"
    return onnx_cuda.extract_cuda_error(get_first_line(error))[:300]
