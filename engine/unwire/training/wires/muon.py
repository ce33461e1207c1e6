"""Muon with a learning rate that is a tensor, so that a step can be part of a CUDA graph.

torch.optim.Muon takes a Python number, which a graph would freeze, and launches about 20 kernels for each weight.
"""

from collections import defaultdict

import torch
from torch import Tensor, nn

_MOMENTUM = 0.95
_WEIGHT_DECAY = 0.04
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
"""The coefficients of Muon's quintic iteration (Jordan and others, 2024)."""


def is_matrix(weight: Tensor) -> bool:
    return weight.dim() in (2, 4) and len(weight) >= 16 and weight[0].numel() >= 16


class BatchedMuon(nn.Module):
    """Orthogonalises all `weights` of one shape in a single batch. The buffers are the momenta."""

    def __init__(self, weights: list[Tensor], learning_rate: Tensor) -> None:
        super().__init__()
        groups = defaultdict(list)
        for weight in weights:
            groups[len(weight), weight[0].numel()].append(weight)
        self._groups = list(groups.values())
        self._learning_rate = learning_rate
        for (rows, columns), group in groups.items():
            self.register_buffer(f"momentum_{rows}x{columns}", group[0].new_zeros(len(group), rows, columns))

    @torch.no_grad()
    def step(self) -> None:
        for group, momentum in zip(self._groups, self.buffers(), strict=True):
            gradients = torch.stack([weight.grad.flatten(1) for weight in group])  # type: ignore[union-attr]
            momentum.lerp_(gradients, 1 - _MOMENTUM)
            # This scale gives an update the RMS of AdamW's, so that both can use one learning rate.
            scale = 0.2 * max(momentum.shape[1:]) ** 0.5
            updates = _orthogonalise_matrices(gradients.lerp(momentum, _MOMENTUM)) * scale
            for weight, update in zip(group, updates, strict=True):
                weight.addcmul_(
                    update.view(weight.shape).add(weight, alpha=_WEIGHT_DECAY), self._learning_rate, value=-1
                )


def _orthogonalise_matrices(matrices: Tensor) -> Tensor:
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise_matrices(matrices.mT).mT.contiguous()
    linear, cubic, quintic = _NEWTON_SCHULZ
    x = matrices / (torch.linalg.matrix_norm(matrices, keepdim=True) + 1e-12)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x
