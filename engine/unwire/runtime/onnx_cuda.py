"""A network on ONNX Runtime's CUDA provider."""

import contextlib
import functools
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from unwire.errors import MachineError
from unwire.imaging.window import Floats
from unwire.runtime import driver
from unwire.runtime.devices import Inputs, get_shapes, import_onnx_runtime

PROVIDER = "CUDAExecutionProvider"
_OPTIONS = {
    # An exhaustive search is timed, so it could select different algorithms, and pixels, in each process.
    "cudnn_conv_algo_search": "HEURISTIC",
    # By default, a convolution's workspace is unbounded.
    "cudnn_conv_use_max_workspace": "0",
}
_ARENA_SAME_AS_REQUESTED = 1
_NOT_LOADED = "CUDA Provider not available"
_CPU_FALLBACK_DISABLED = "fallback to CPU EP has been explicitly disabled"


def is_installed() -> bool:
    return PROVIDER in import_onnx_runtime().get_available_providers()


def extract_cuda_error(message: str) -> str:
    """Return the CUDA library's error in `message`, without ONNX Runtime's source paths and C++ signatures."""
    match = re.search(r"\b(?:CUDA|CUDNN|CUBLAS)\w* failure [^;]*", message)
    return match[0].strip() if match else message


@functools.cache
def _register_shared_arena() -> None:
    """Register one arena for the process. With one for each session, six stack depths need nearly 4x the memory."""
    runtime = import_onnx_runtime()
    memory = runtime.OrtMemoryInfo("Cuda", runtime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, runtime.OrtMemType.DEFAULT)
    arena = runtime.OrtArenaCfg({"arena_extend_strategy": _ARENA_SAME_AS_REQUESTED})
    runtime.create_and_register_allocator_v2(PROVIDER, memory, {}, arena)


class Runner:
    """Caches a session and its GPU buffers for each input shape. Not thread-safe."""

    def __init__(
        self,
        model: bytes,
        shapes: Mapping[str, Sequence[int | str]],
        outputs: Sequence[str],
        batch_size: int,
        tf32: bool,
    ) -> None:
        self._batch_size = batch_size
        self._runtime = import_onnx_runtime()
        self._model = model
        self._shapes = shapes
        self._outputs = outputs
        self._providers = [(PROVIDER, _OPTIONS | {"use_tf32": str(int(tf32))})]
        self._bindings: dict[object, tuple[Any, Any, dict[str, Any]]] = {}
        required = int(getattr(self._runtime, "cuda_version", "").partition(".")[0] or 0)
        driver_version = driver.find_driver().cuda
        if required > driver_version:
            raise MachineError(
                f"it is built for CUDA {required}, and the NVIDIA driver goes up to {driver_version}; update the driver"
            )
        # pip installs NVIDIA's libraries outside the loader's search path. Load failures are only printed.
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            self._runtime.preload_dlls()
        try:
            _register_shared_arena()
        except Exception as error:
            if _NOT_LOADED not in str(error):
                raise
            cause = printed.getvalue().partition("\n")[0] or "its CUDA libraries did not load"
            raise MachineError(f"{cause}; run `python install.py --device cuda`") from error

    def __call__(self, rows: Sequence[Inputs]) -> list[Floats]:
        inputs = {
            name: np.stack([rows[index % len(rows)][name] for index in range(self._batch_size)]) for name in rows[0]
        }
        if (key := get_shapes(rows[0])) not in self._bindings:
            self._bindings[key] = self._bind_buffers(inputs)
        session, binding, buffers = self._bindings[key]
        for name, array in inputs.items():
            buffers[name].update_inplace(np.ascontiguousarray(array, np.float32))
        binding.synchronize_inputs()
        session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return binding.copy_outputs_to_cpu()

    def _bind_buffers(self, inputs: dict[str, Floats]) -> tuple[Any, Any, dict[str, Any]]:
        session = self._create_session(inputs)
        allocate = self._runtime.OrtValue.ortvalue_from_shape_and_type
        binding = session.io_binding()
        buffers = {name: allocate(list(array.shape), np.float32, "cuda", 0) for name, array in inputs.items()}
        for name, buffer in buffers.items():
            binding.bind_ortvalue_input(name, buffer)
        for name in self._outputs:
            binding.bind_output(name, "cuda", 0)
        return session, binding, buffers

    def _create_session(self, inputs: dict[str, Floats]) -> Any:
        options = self._runtime.SessionOptions()
        options.use_deterministic_compute = True
        # A memory pattern allocates another block as large as the first run's total.
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        # Shape arithmetic would run on the CPU. With fixed sizes it is constant-folded.
        sizes = {
            axis: size for name, x in inputs.items() for axis, size in zip(self._shapes[name], x.shape, strict=True)
        }
        for axis, size in sizes.items():
            if isinstance(axis, str):
                options.add_free_dimension_override_by_name(axis, size)
        try:
            session = self._runtime.InferenceSession(self._model, options, self._providers, enable_fallback=False)
        except Exception as error:
            # Version 1.21 ignores `enable_fallback`, tries the CPU, and gives the first error as the cause.
            cause = error.__cause__ or error
            if _CPU_FALLBACK_DISABLED in str(cause):
                raise MachineError("the model has operators that it cannot run on CUDA") from error
            raise cause from None
        session.disable_fallback()
        return session
