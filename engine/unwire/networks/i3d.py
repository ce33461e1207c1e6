"""Carreira and Zisserman's Inflated 3D Inception, up to its last features. Layer widths come from the weights."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from unwire.errors import InputError
from unwire.networks.stored import read_weights

MIXED = (
    (((1, 3, 3), (1, 2, 2)), ("3b", "3c")),
    (((3, 3, 3), (2, 2, 2)), ("4b", "4c", "4d", "4e", "4f")),
    (((2, 2, 2), (2, 2, 2)), ("5b", "5c")),
)
"""The kernel and stride of a max pool, and the Inception blocks that follow it."""
UNIT_STRIDE = (1, 1, 1)


def _pad_same(x: Tensor, kernel: Sequence[int], stride: Sequence[int]) -> Tensor:
    """TensorFlow's "same" padding, under which the weights were trained: any odd pixel goes at the end."""
    padding = [max(0, k - (size % s or s)) for size, k, s in zip(x.shape[2:], kernel, stride, strict=True)]
    return F.pad(x, [side for total in reversed(padding) for side in (total // 2, total - total // 2)])


def _max_pool(x: Tensor, kernel: Sequence[int], stride: Sequence[int]) -> Tensor:
    return F.max_pool3d(_pad_same(x, kernel, stride), list(kernel), list(stride))


class VideoFeatures:
    """`path` is a state dict with names such as Conv3d_1a_7x7.conv3d.weight and Mixed_3b.b1a.bn.bias."""

    def __init__(self, path: Path) -> None:
        self._weights = read_weights(path)
        try:
            self(torch.zeros(2, 16, 16, 3).numpy())
        except KeyError as error:
            raise InputError(f"no tensor {error}; VFID needs I3D's RGB weights", path) from error
        except (RuntimeError, ValueError) as error:
            raise InputError("the tensors do not have the shapes of I3D's RGB weights", path) from error

    @torch.no_grad()
    def __call__(self, clip: NDArray[np.float32]) -> NDArray[np.float32]:
        """Frames [T, rows, columns, 3] from 0 to 1, to the mean of the last block's features."""
        x = self._conv_bn(torch.from_numpy(clip).permute(3, 0, 1, 2)[None], "Conv3d_1a_7x7", (2, 2, 2))
        x = self._conv_bn(self._conv_bn(_max_pool(x, (1, 3, 3), (1, 2, 2)), "Conv3d_2b_1x1"), "Conv3d_2c_3x3")
        for pool, blocks in MIXED:
            x = _max_pool(x, *pool)
            for block in blocks:
                x = self._apply_inception(x, f"Mixed_{block}")
        return x.mean((0, 2, 3, 4)).numpy()

    def _apply_inception(self, x: Tensor, name: str) -> Tensor:
        branches = [
            self._conv_bn(self._conv_bn(x, f"{name}.{branch}a"), f"{name}.{branch}b") for branch in ("b1", "b2")
        ]
        pooled = self._conv_bn(_max_pool(x, (3, 3, 3), UNIT_STRIDE), f"{name}.b3b")
        return torch.cat([self._conv_bn(x, f"{name}.b0"), *branches, pooled], 1)

    def _conv_bn(self, x: Tensor, name: str, stride: Sequence[int] = UNIT_STRIDE) -> Tensor:
        kernel = self._weights[f"{name}.conv3d.weight"]
        x = F.conv3d(_pad_same(x, kernel.shape[2:], stride), kernel, stride=list(stride))
        mean, variance, gain, bias = (
            self._weights[f"{name}.bn.{part}"] for part in ("running_mean", "running_var", "weight", "bias")
        )
        return F.batch_norm(x, mean, variance, gain, bias, eps=1e-3).relu_()
