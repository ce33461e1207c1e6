"""Separable filters of maps [..., height, width], as matrix products.

At these sizes two matrix products are faster than pooling and resizing kernels, in ONNX Runtime and in the backward
pass.
"""

import functools
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

type Range = Callable[[int], Any]
"""Returns the positions from 0 to a size, as floats."""
type MatrixBuilder = Callable[..., Any]
"""Maps a Range, the input size and any arguments to a matrix [output size, input size].

A builder uses only operators that NumPy and PyTorch share. NumPy evaluates it for a known size. PyTorch does for the
symbolic width of an exported model, which then builds the matrix itself.
"""

_traced_matrices = weakref.WeakKeyDictionary[object, dict[object, Tensor]]()
"""By each export's shape environment. The graph then builds each matrix once."""


def get_constant(values: NDArray[np.floating], like: Tensor) -> Tensor:
    """Return `values` as a cached tensor. A host-to-GPU copy synchronises, and cannot be captured in a graph."""
    make = _make_constant.__wrapped__ if torch.compiler.is_compiling() else _make_constant
    return make(values.astype(np.float64, copy=False).tobytes(), values.shape, like.dtype, like.device)


@functools.cache
def _make_constant(values: bytes, shape: tuple[int, ...], dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.tensor(np.frombuffer(values).reshape(shape), dtype=dtype, device=device)


def get_positions(size: int, like: Tensor) -> Tensor:
    """Return the positions from 0 to `size`, which may be symbolic."""
    if isinstance(size, int):
        return get_constant(np.arange(size, dtype=np.float64), like)
    return torch.arange(size, device=like.device).to(like.dtype)


def filter_rows(x: Tensor, build_matrix: MatrixBuilder, *arguments: int) -> Tensor:
    """Filter horizontally."""
    size = x.shape[-1]
    symbols: list[Any] = [value for value in (size, *arguments) if isinstance(value, torch.SymInt)]
    if not symbols:
        return x @ get_constant(_build_constant_matrix(build_matrix, size, *arguments).T, x)
    matrices = _traced_matrices.setdefault(symbols[0].node.shape_env, {})
    if (key := (build_matrix, str((size, *arguments)))) not in matrices:
        matrices[key] = build_matrix(functools.partial(get_positions, like=x), size, *arguments).T
    return x @ matrices[key]


def filter_columns(x: Tensor, build_matrix: MatrixBuilder, *arguments: int) -> Tensor:
    """Filter vertically."""
    return get_constant(_build_constant_matrix(build_matrix, int(x.shape[-2]), *arguments), x) @ x


def _build_constant_matrix(build_matrix: MatrixBuilder, size: int, *arguments: int) -> NDArray[np.float64]:
    return build_matrix(functools.partial(np.arange, dtype=np.float64), size, *arguments)


def downsample_maps(x: Tensor, factor: int) -> Tensor:
    """The mean of each `factor` by `factor` block. A partial block is padded with zeros."""
    return filter_columns(filter_rows(x, _build_block_mean, factor), _build_block_mean, factor)


def upsample_maps(x: Tensor, like: Tensor | None = None) -> Tensor:
    """Double the size bilinearly, with pixel centres aligned and edges replicated. Crop to the size of any `like`."""
    height, width = (2 * x.shape[-2], 2 * x.shape[-1]) if like is None else like.shape[-2:]
    return filter_rows(filter_columns(x, _build_doubling, height), _build_doubling, width)


def resize_cells(x: Tensor, height: int, width: int) -> Tensor:
    """Resize to a grid of `height` by `width` cells, each the mean of the area that it covers."""
    return filter_columns(filter_rows(x, build_area_mean, width), build_area_mean, height)


def smooth_maps(x: Tensor, radius: int) -> Tensor:
    """Apply a box filter of `radius` twice."""
    return filter_rows(filter_columns(x, _build_double_box, radius), _build_double_box, radius)


def compute_gradients(luma: Tensor) -> Tensor:
    """[..., 1, height, width] to [..., (x, y), height, width], by central differences."""
    return torch.cat([filter_rows(luma, _build_derivative), filter_columns(luma, _build_derivative)], -3)


def build_laplacian(get_range: Range, size: int) -> Any:
    """The negated second difference, with edges replicated."""
    return 2 * build_shift(get_range, size, 0) - build_shift(get_range, size, 1) - build_shift(get_range, size, -1)


def _build_derivative(get_range: Range, size: int) -> Any:
    return (build_shift(get_range, size, 1) - build_shift(get_range, size, -1)) / 2


def build_shift(get_range: Range, size: int, offset: int) -> Any:
    """Output n is input n + `offset`, with edges replicated."""
    return _build_interpolation(get_range(size) + offset, get_range(size))


def _build_doubling(get_range: Range, size: int, output_size: int) -> Any:
    return _build_interpolation(get_range(output_size) / 2 - 0.25, get_range(size))


def _build_interpolation(targets: Any, sources: Any) -> Any:
    return (1 - abs(targets.clip(sources[:1], sources[-1:])[:, None] - sources)).clip(min=0)


def _build_block_mean(get_range: Range, size: int, factor: int) -> Any:
    starts = factor * get_range((size + factor - 1) // factor)
    return _compute_overlap(starts, starts + factor, get_range(size)) / factor


def build_area_mean(get_range: Range, size: int, output_size: int) -> Any:
    sources, targets = get_range(size), get_range(output_size)
    scale = (sources[-1:] + 1) / (targets[-1:] + 1)
    return _compute_overlap(targets * scale, (targets + 1) * scale, sources) / scale


def _compute_overlap(starts: Any, stops: Any, pixels: Any) -> Any:
    return (stops[:, None] - pixels).clip(0, 1) - (starts[:, None] - pixels).clip(0, 1)


def _build_double_box(get_range: Range, size: int, radius: int) -> Any:
    positions = get_range(size)
    is_near = (radius + 1 - abs(positions[:, None] - positions)).clip(0, 1)
    box = is_near / is_near.sum(1)[:, None]
    return box @ box
