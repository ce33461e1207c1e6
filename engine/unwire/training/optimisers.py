"""Optimiser factories. A parameter group's "pace" entry is its learning-rate multiplier."""

from typing import Any

import torch
from torch import Tensor, nn

_WEIGHT_DECAY = 0.02


class FlatMuon(torch.optim.Muon):
    """Muon on 2D views of convolution kernels, because PyTorch's implementation accepts only matrices."""

    def __init__(self, weights: list[Tensor]) -> None:
        self._pairs = [(weight, _to_channels_last(weight.detach()).view(len(weight), -1)) for weight in weights]
        groups: Any = [{"params": [matrix for _, matrix in self._pairs], "pace": 1}]
        super().__init__(groups, 0, _WEIGHT_DECAY, 0.9, adjust_lr_fn="match_rms_adamw")

    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for weight, matrix in self._pairs:
            matrix.grad = None if weight.grad is None else _to_channels_last(weight.grad).reshape(matrix.shape)
        super().step()


def _to_channels_last(weight: Tensor) -> Tensor:
    """Permute `weight` to its channels-last memory order."""
    return weight.movedim(1, -1)


def make_muon_optimisers(network: nn.Module) -> list[torch.optim.Optimizer]:
    """Return Muon for matrices and kernels, where it converges much faster than AdamW, and AdamW for the rest."""
    is_matrix = {weight: weight.dim() in (2, 4) and min(weight.shape[:2]) >= 8 for weight in network.parameters()}
    groups = [{"params": [weight for weight in is_matrix if not is_matrix[weight]], "pace": 1}]
    return [
        FlatMuon([weight for weight in is_matrix if is_matrix[weight]]),
        torch.optim.AdamW(groups, 0, (0.9, 0.99), weight_decay=0, fused=True),
    ]


def make_paper_optimisers(network: nn.Module) -> list[torch.optim.Optimizer]:
    """Return the MumPy paper's SGD, with ten times the learning rate for the decoder and DWTI."""
    scales = {
        weight: 10 if name.startswith("decoder.") or ".dwti." in name else 1
        for name, weight in network.named_parameters()
    }
    groups = [{"params": [weight for weight in scales if scales[weight] == scale], "pace": scale} for scale in (1, 10)]
    return [torch.optim.SGD(groups, 0, momentum=0.9, weight_decay=1e-4)]
