"""Kernel fusion and CUDA graphs for functions whose inputs have fixed shapes.

These networks are small, so an eager step on a GPU is limited by kernel launches and memory traffic.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.fx.experimental.proxy_tensor import make_fx

type TensorFunction = Callable[..., Sequence[Tensor]]

_WARM_UP_CALLS = 2


@dataclass(frozen=True)
class _GraphReplay:
    graph: torch.cuda.CUDAGraph
    output: Tensor
    function: Callable[[], Tensor]
    """Keeps alive the tensors in its closure, such as the footage, to which `graph` holds only raw pointers."""

    def __call__(self) -> Tensor:
        self.graph.replay()
        return self.output


def compile_function(function: TensorFunction, example_inputs: Sequence[Tensor]) -> TensorFunction:
    """Trace `function` by running it, any backward pass included, and compile the trace with Inductor.

    torch.compile's own tracer cannot follow the NumPy code that builds the networks' filter matrices.
    """
    from torch import _inductor

    function(*example_inputs)  # Fills the cache of constants with ordinary tensors.
    trace = make_fx(lambda *inputs: list(function(*inputs)))(*example_inputs)
    trace.graph.eliminate_dead_code()
    # Inductor retraces with other strides, under which a recorded view can be invalid.
    for node in trace.graph.nodes:
        if node.target in (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default):
            node.target = torch.ops.aten.reshape.default
    trace.recompile()
    with torch.no_grad():
        return _inductor.compile(trace, [tensor.detach() for tensor in example_inputs])


def capture_graph(function: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """Record `function` as a CUDA graph, after calling it a few times. Every replay returns the same tensor."""
    stream = torch.cuda.Stream()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(_WARM_UP_CALLS):
            function()
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=stream):
        output = function()

    return _GraphReplay(graph, output, function)
