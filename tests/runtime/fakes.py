"""Fake CUDA runtimes. They compute on the CPU, and reject the calls that the real runtimes would."""

import contextlib
import functools
import threading
from types import SimpleNamespace
from unittest import mock

import numpy as np
import onnxruntime
import pytest

from unwire.runtime import driver, gpu
from unwire.runtime.onnx_cuda import PROVIDER
from unwire.runtime.raformer import Raformer

# The provider options that both onnxruntime-gpu 1.21 and 1.32 accept.
OPTIONS = {
    "cudnn_conv_algo_search": {"EXHAUSTIVE", "HEURISTIC", "DEFAULT"},
    "cudnn_conv_use_max_workspace": {"0", "1"},
    "use_tf32": {"0", "1"},
}
NO_FALLBACK = "session.disable_cpu_ep_fallback"
OUT_OF_MEMORY = (
    "Error in execution: Non-zero status code returned while running Conv node. Status Message: bfc_arena.cc:376 "
    "Failed to allocate memory for requested buffer of size 66060288"
)


def install_fake_driver(monkeypatch, nvidia=None, torch_version="2.13.0+cpu"):
    """Report the driver `nvidia`, by default a working one, and reduce the batch size for the CPU."""
    version = gpu.importlib.metadata.version
    monkeypatch.delenv(gpu.RUNTIME_VARIABLE, raising=False)
    monkeypatch.setattr(driver, "find_driver", lambda: nvidia or driver.Driver(None, cuda=13))
    monkeypatch.setattr(gpu.importlib.metadata, "version", lambda x: torch_version if x == "torch" else version(x))
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    monkeypatch.setattr(Raformer, "GPU_BATCH_SIZE", 2)


def install_onnx_cuda(monkeypatch):
    """Return the recorded calls, and two controls: `loads`, and `modify_outputs`, which is called after each run."""
    state = SimpleNamespace(
        preloaded=False, loads=True, modify_outputs=lambda outputs: None, pools=0, shapes=[], threads=set()
    )
    session, allocate = onnxruntime.InferenceSession, onnxruntime.OrtValue.ortvalue_from_shape_and_type

    class Binding(onnxruntime.IOBinding):
        def bind_output(self, name, device_type, device_id):
            assert device_type == "cuda"
            super().bind_output(name)

        def copy_outputs_to_cpu(self):
            state.modify_outputs(outputs := [np.array(output) for output in super().copy_outputs_to_cpu()])
            return outputs

    class CudaSession(session):
        def io_binding(self):
            return Binding(self)

        def run_with_iobinding(self, binding):
            state.threads.add(threading.get_ident())
            state.shapes.append(self.get_inputs()[0].shape)
            super().run_with_iobinding(binding)

    def open_session(model, options=None, providers=None, **kwargs):
        if providers == ["CPUExecutionProvider"]:
            return session(model, options, ["CPUExecutionProvider"], **kwargs)
        ((name, settings),) = providers
        assert name == PROVIDER and all(value in OPTIONS[key] for key, value in settings.items())
        assert options.use_deterministic_compute and options.get_session_config_entry(NO_FALLBACK) == "1"
        options.add_session_config_entry(NO_FALLBACK, "0")
        cuda_session = CudaSession(model, options, ["CPUExecutionProvider"], **kwargs)
        assert state.pools == 1 and options.get_session_config_entry("session.use_env_allocators") == "1"
        if any(isinstance(x, str) for x in cuda_session.get_inputs()[0].shape):
            raise RuntimeError("nodes are assigned to the CPU EP, but fallback to CPU EP has been explicitly disabled")
        return cuda_session

    def preload_dlls():
        state.preloaded = True
        if not state.loads:
            print("Failed to load libcublasLt.so.13: cannot open shared object file")

    def register_allocator(provider, memory, options, pool):
        if not (state.preloaded and state.loads):
            raise RuntimeError("GetProviderInfo_CUDA() CUDA Provider not available, can't get interface for it")
        assert (provider, memory.name) == (PROVIDER, "Cuda")
        state.pools += 1

    def allocate_on_gpu(shape, kind, device_type, device_id):
        assert device_type == "cuda"
        return allocate(shape, kind)

    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [PROVIDER, "CPUExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "cuda_version", "13.0", raising=False)
    monkeypatch.setattr(onnxruntime, "preload_dlls", preload_dlls)
    monkeypatch.setattr(onnxruntime, "create_and_register_allocator_v2", register_allocator)
    monkeypatch.setattr(
        gpu.onnx_cuda, "_register_shared_arena", functools.cache(gpu.onnx_cuda._register_shared_arena.__wrapped__)
    )
    monkeypatch.setattr(onnxruntime, "InferenceSession", open_session)
    monkeypatch.setattr(onnxruntime.OrtValue, "ortvalue_from_shape_and_type", allocate_on_gpu)
    return state


def install_torch_cuda(monkeypatch, bfloat16=False):
    """Return the list of captured graphs. As in CUDA, they replay the captured kernels on the captured buffers."""
    torch = pytest.importorskip("torch")
    from torch.utils._python_dispatch import TorchDispatchMode
    from torch.utils._pytree import tree_leaves

    from unwire.runtime.pytorch.runner import CudaBackend

    graphs = []
    aten = torch.ops.aten
    # Host-to-device copies, and operations that synchronise with the GPU.
    uncapturable = aten.lift_fresh, aten._local_scalar_dense, aten.nonzero, aten.masked_select, aten.equal

    class Graph(TorchDispatchMode):
        def __init__(self):
            super().__init__()
            self.kernels = []
            graphs.append(self)

        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            if func.overloadpacket in uncapturable:
                raise RuntimeError(f"{func}: operation not permitted when stream is capturing")
            result = func(*args, **kwargs or {})
            if not func.is_view:
                self.kernels.append((func, args, kwargs or {}, result))
            return result

        def replay(self):
            for func, args, kwargs, result in self.kernels:
                for old, new in zip(tree_leaves(result), tree_leaves(func(*args, **kwargs)), strict=True):
                    old.copy_(new)

    fakes = {
        "is_available": lambda: True,
        "is_bf16_supported": lambda including_emulation: bfloat16,
        "graph_pool_handle": lambda: (0, 1),
        "current_stream": lambda: mock.create_autospec(stream, instance=True),
        "stream": lambda _: contextlib.nullcontext(),
        "graph": lambda graph, *_, **__: graph,
    }
    stream = torch.cuda.Stream
    for name, fake in fakes.items():
        # Autospec enforces the real signatures.
        monkeypatch.setattr(torch.cuda, name, mock.create_autospec(getattr(torch.cuda, name), side_effect=fake))
    monkeypatch.setattr(torch.cuda, "Stream", fakes["current_stream"])
    monkeypatch.setattr(torch.cuda, "CUDAGraph", Graph)
    monkeypatch.setattr(CudaBackend, "device", "cpu")
    monkeypatch.setattr(CudaBackend, "allocate_pinned", lambda _, shape: torch.empty(shape))
    return graphs
