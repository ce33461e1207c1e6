"""Redundancy-Aware Attention: scores each window of a stack, and keeps the top fraction."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from unwire.networks.config import TILE_SIZE, WINDOW_COUNT, WINDOWS_PER_SIDE, RaformerConfig
from unwire.networks.filters import Range, filter_columns, filter_rows

FADE_WIDTH = 6
"""Pixels over which a kept window's weight falls to 0 beyond its border, to avoid seams in the blend."""
BLEND_PENALTY = 10.0
"""Subtracted from a dropped window's blend logit."""


def select_top(scores: Tensor, fraction: float) -> Tensor:
    """Return 1 for the highest `fraction` of `scores` along the last axis, else 0. Ties favour the lower index."""
    order = torch.arange(scores.shape[-1], device=scores.device)
    own, others = scores[..., :, None], scores[..., None, :]
    outranked = (others > own) | ((others == own) & (order < order[:, None]))
    return (outranked.float().mean(-1) < fraction - 1e-4).float()


def compute_blend_bias(kept: Tensor, width: int = TILE_SIZE) -> Tensor:
    """Return the bias [B, T - 1, 1, 96, width] on the references' blend logits that excludes dropped windows.

    It is 0 at positions where every reference's window was dropped.
    """
    grid = kept.unflatten(2, (1, WINDOWS_PER_SIDE, WINDOWS_PER_SIDE))
    weights = filter_rows(filter_columns(grid, _build_fade, TILE_SIZE), _build_fade, width).clamp(max=1)
    return BLEND_PENALTY * (weights - weights.amax(1, keepdim=True))


def _build_fade(get_range: Range, window_count: int, size: int) -> Any:
    positions = get_range(size)
    side = (positions[-1:] + 1) / window_count
    distance = abs(positions[:, None] + 0.5 - side * (get_range(window_count) + 0.5)) - side / 2
    return (1 - distance / FADE_WIDTH).clip(0, 1)


class RedundancyAwareAttention(nn.Module):
    """A window's score is the attention that it receives (equations 7 to 11); the mean score is 1."""

    def __init__(self, config: RaformerConfig) -> None:
        super().__init__()
        self.config = config
        # With norms alone every window attends to itself, and all scores come out near 1.
        self.query, self.key = (
            nn.Sequential(nn.LayerNorm(config.width), nn.Linear(config.width, config.width)) for _ in range(2)
        )
        if config.placement == "in-place":
            # The initial ranking depends only on `coverage`.
            nn.init.normal_(self.query.get_parameter("1.weight"), std=1e-3)

    def forward(self, means: Tensor, coverage: Tensor) -> tuple[Tensor, Tensor]:
        """Return scores and kept flags [B, T, 16], from the windows' mean tokens `means` [B, T, 16, C].

        `coverage` [B, T, 16] is how much of the target's hole is valid in each window.
        """
        b, t, _, width = means.shape
        is_inplace = self.config.placement == "in-place"
        groups = b * t if self.config.raa == "frame" else b
        means = means.reshape(groups, -1, width)
        logits = (self.query(means) @ self.key(means).transpose(1, 2)).float() / math.sqrt(width)
        if is_inplace:
            logits = logits + torch.log(coverage + 1e-3).reshape(groups, 1, -1)
        scores = logits.softmax(-1).sum(1).reshape(b, t, WINDOW_COUNT)
        ranked = torch.rand_like(scores) if self.config.raa == "random" else scores.detach()
        if not is_inplace:
            return scores, select_top(ranked, self.config.alpha)
        # All reference frames are ranked together, so a redundant frame can lose all its windows.
        selected = select_top(ranked[:, 1:].flatten(1), self.config.alpha).reshape(b, -1, WINDOW_COUNT)
        return scores, torch.cat([torch.ones_like(scores[:, :1]), selected], 1)
