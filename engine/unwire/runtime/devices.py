"""Device names, and ONNX Runtime sessions on the CPU."""

import os
from pathlib import Path
from typing import Any

from unwire.errors import InputError, MachineError
from unwire.imaging.window import Floats

DEVICES = ("auto", "cpu", "cuda")

Inputs = dict[str, Floats]
"""One sample's inputs by name, without the batch axis."""


def validate_device(device: str) -> None:
    if device not in DEVICES:
        raise InputError(f"no device {device!r}; choose auto, cpu or cuda")


def get_shapes(row: Inputs) -> tuple[tuple[int, ...], ...]:
    return tuple(array.shape for array in row.values())


def import_onnx_runtime() -> Any:
    # ONNX Runtime reads this at import. Without it, it sends telemetry to Microsoft.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    try:
        import onnxruntime
    except ImportError as error:
        raise MachineError(
            f"ONNX Runtime is not installed ({error}); run `python install.py`, or `pip install onnxruntime`"
        ) from error
    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(4)
    return onnxruntime


def create_cpu_session(model: bytes, path: Path | None = None) -> Any:
    runtime = import_onnx_runtime()
    options = runtime.SessionOptions()
    # One tile runs on each core. That is faster than splitting a tile, and independent of the core count.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    try:
        return runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's exceptions share no narrower base
        raise InputError(f"not a usable ONNX model: {get_first_line(error)[:200]}", path) from error


def get_first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__
