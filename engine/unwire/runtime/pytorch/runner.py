"""CUDA inference through PyTorch, with one captured graph for each input shape."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from unwire.errors import MachineError
from unwire.imaging.window import Floats
from unwire.runtime.devices import Inputs, get_shapes
from unwire.runtime.pytorch.loading import InferenceModule

_WARM_UP_RUNS = 1


class CudaBackend:
    """The operations that need a real GPU."""

    device = "cuda"

    def __init__(self) -> None:
        if not torch.cuda.is_available():
            version = torch.version.cuda
            raise MachineError(
                f"it is built for CUDA {version}, and finds no compatible GPU" if version else "it has no CUDA"
            )
        self.has_bfloat16 = torch.cuda.is_bf16_supported(including_emulation=False)
        # Graphs can share a memory pool, because each one's outputs are copied out before another runs.
        self._pool = torch.cuda.graph_pool_handle()
        self._stream = torch.cuda.Stream()

    def allocate_pinned(self, shape: Sequence[int]) -> Tensor:
        return torch.empty(shape, dtype=torch.float32, pin_memory=True)

    def capture_graph(self, function: Callable[[], list[Tensor]]) -> tuple[Callable[[], None], list[Tensor]]:
        """Capture `function`. Return a callable that replays it, and the tensors that receive its outputs."""
        graph = torch.cuda.CUDAGraph()
        self._stream.wait_stream(torch.cuda.current_stream())
        # Kernel selection and allocation happen on first use, and cannot be captured.
        with torch.cuda.stream(self._stream):
            for _ in range(_WARM_UP_RUNS):
                function()
        torch.cuda.current_stream().wait_stream(self._stream)
        # Other threads keep processing frames, and must not invalidate the capture.
        with torch.cuda.graph(graph, self._pool, self._stream, capture_error_mode="thread_local"):
            outputs = function()
        return graph.replay, outputs

    def wait(self) -> None:
        torch.cuda.current_stream().synchronize()


class _CapturedGraph:
    """The network for one input shape. A captured graph always reads and writes the same buffers."""

    def __init__(self, cuda: CudaBackend, function: Callable[..., list[Tensor]], row: Inputs, batch_size: int) -> None:
        self._cuda = cuda
        self._inputs = {
            name: torch.zeros((batch_size, *tensor.shape), device=cuda.device) for name, tensor in row.items()
        }
        self._replay, self._outputs = cuda.capture_graph(lambda: function(**self._inputs))
        self._host_inputs = {name: cuda.allocate_pinned(tensor.shape) for name, tensor in self._inputs.items()}

    def __call__(self, rows: Sequence[Inputs]) -> list[Floats]:
        """Transfer only `rows`. The rest of the batch keeps its previous contents."""
        count = len(rows)
        for name, host_input in self._host_inputs.items():
            np.stack([row[name] for row in rows], out=host_input.numpy()[:count])
            self._inputs[name][:count].copy_(host_input[:count], non_blocking=True)
        self._replay()
        # PyTorch keeps pinned memory for reuse.
        outputs = [self._cuda.allocate_pinned(x.shape)[:count].copy_(x[:count], True) for x in self._outputs]
        self._cuda.wait()
        return [output.numpy() for output in outputs]


class Runner:
    """Not thread-safe. With `allow_bfloat16`, the learned layers use bfloat16 if the GPU supports it."""

    def __init__(self, module: InferenceModule, batch_size: int, allow_bfloat16: bool) -> None:
        self._cuda = CudaBackend()
        self._batch_size = batch_size
        self._module = module.to(self._cuda.device)
        module.network.bfloat16_layers = allow_bfloat16 and self._cuda.has_bfloat16
        self._graphs: dict[object, _CapturedGraph] = {}

    def __call__(self, rows: Sequence[Inputs]) -> list[Floats]:
        if (key := get_shapes(rows[0])) not in self._graphs:
            self._graphs[key] = _CapturedGraph(self._cuda, self._forward, rows[0], self._batch_size)
        return self._graphs[key](rows)

    def _forward(self, **inputs: Tensor) -> list[Tensor]:
        # cuDNN's benchmark mode could select different algorithms, and pixels, in each process.
        deterministic = torch.backends.cudnn.flags(enabled=True, benchmark=False, deterministic=True, allow_tf32=False)
        with deterministic, torch.no_grad():
            return [tensor.float().contiguous() for tensor in self._module(**inputs)]
