"""Zhang et al.'s Learned Perceptual Image Patch Similarity, on AlexNet or VGG-16."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from numpy.typing import NDArray
from torch import Tensor

from unwire.errors import InputError
from unwire.networks.stored import read_weights

IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
MIN_SIZE = 32


class Backbone(NamedTuple):
    """Convolutions are identified by their index in torchvision's `features`."""

    stages: tuple[tuple[int, ...], ...]
    """Features are compared at the end of each stage."""
    pooled: tuple[int, ...]
    """The convolutions that are preceded by a max pool."""
    pool: int


ALEXNET = Backbone(((0,), (3,), (6,), (8,), (10,)), (3, 6), 3)
VGG16 = Backbone(((0, 2), (5, 7), (10, 12, 14), (17, 19, 21), (24, 26, 28)), (5, 10, 17, 24), 2)


class PerceptualDistance:
    """`paths` together hold the backbone (as torchvision or LPIPS names it) and LPIPS's five linear layers."""

    def __init__(self, paths: list[Path]) -> None:
        self._weights = {
            re.sub(r"^net\.slice\d", "features", name): value
            for path in paths
            for name, value in read_weights(path).items()
        }
        self._backbone = VGG16 if "features.28.weight" in self._weights else ALEXNET
        try:
            self(*[torch.zeros(MIN_SIZE, MIN_SIZE, 3).numpy()] * 2)
        except KeyError as error:
            cause = f"no tensor {error}; LPIPS needs AlexNet's or VGG-16's weights and the matching linear layers"
            raise InputError(cause, paths[-1]) from error
        except RuntimeError as error:
            raise InputError("LPIPS's linear layers do not fit this backbone", paths[-1]) from error

    @torch.no_grad()
    def __call__(self, actual: NDArray[np.float32], expected: NDArray[np.float32]) -> float:
        """Compare two images [rows, columns, 3] with values from 0 to 1."""
        if min(actual.shape[:2]) < MIN_SIZE:
            raise InputError(f"LPIPS needs images of at least {MIN_SIZE} pixels each way")
        x = torch.stack([torch.from_numpy(actual), torch.from_numpy(expected)])
        x = ((x - torch.tensor(IMAGENET_MEAN)) / torch.tensor(IMAGENET_DEVIATION)).permute(0, 3, 1, 2)
        total = 0.0
        for level, stage in enumerate(self._backbone.stages):
            for index in stage:
                x = self._apply_layer(x, index)
            unit = F.normalize(x, eps=1e-10)
            total += F.conv2d((unit[:1] - unit[1:]) ** 2, self._weights[f"lin{level}.model.1.weight"]).mean().item()
        return total

    def _apply_layer(self, x: Tensor, index: int) -> Tensor:
        weight, bias = (self._weights[f"features.{index}.{part}"] for part in ("weight", "bias"))
        x = F.max_pool2d(x, self._backbone.pool, 2) if index in self._backbone.pooled else x
        stride, padding = (4, 2) if weight.shape[-1] == 11 else (1, weight.shape[-1] // 2)
        return F.conv2d(x, weight, bias, stride, padding).relu_()
