"""One Raformer layer: a transformer block, then RAA and SFA (equations 1 to 5)."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unwire.networks.config import HEAD_CHANNELS, WINDOW_COUNT, RaformerConfig
from unwire.networks.filters import upsample_maps
from unwire.networks.raa import RedundancyAwareAttention
from unwire.networks.sfa import SoftFeatureAlignment, count_repacked_maps, repack_windows
from unwire.networks.windows import average_windows, expand_to_tokens, merge_windows, partition_windows

MASK_PENALTY = 30.0
"""Subtracted from a dropped key's logit. Larger values produce subnormal numbers, which are slow."""


class WindowAttention(nn.Module):
    """Each window attends to itself in every frame, and to pooled tokens of the whole stack."""

    def __init__(self, width: int, side: int) -> None:
        super().__init__()
        self.side = side
        self.q, self.kv, self.out = nn.Linear(width, width), nn.Linear(width, 2 * width), nn.Linear(width, width)

    def forward(self, x: Tensor, kept: Tensor | None) -> Tensor:
        """`x` is [B, T, 12, W, C]. A window that is 0 in `kept` [B, T, 16] contributes only its pooled token."""
        b, t, _, column_count, c = x.shape
        # A strip's windows are widened to divide it evenly.
        window_shape = self.side, column_count // (column_count // self.side)
        windows = partition_windows(x, *window_shape)
        n = windows.shape[2]
        heads = c // HEAD_CHANNELS
        pooled = self.kv(windows.mean(3)).reshape(b, 1, t * n, 2 * c).expand(-1, n, -1, -1)
        local = windows.transpose(1, 2).reshape(b, n, -1, c)
        k, v = torch.cat([self.kv(local), pooled], 2).chunk(2, -1)
        q, k, v = (y.reshape(b * n, -1, heads, HEAD_CHANNELS).transpose(1, 2) for y in (self.q(local), k, v))
        logits = (q * HEAD_CHANNELS**-0.5) @ k.transpose(2, 3)
        if kept is not None:
            bias = expand_to_tokens(MASK_PENALTY * (kept - 1), column_count)
            bias = partition_windows(bias, *window_shape).transpose(1, 2)
            logits = logits + F.pad(bias.reshape(b * n, 1, 1, -1), (0, t * n)).to(logits.dtype)
        y = (logits.softmax(-1) @ v).transpose(1, 2)
        y = self.out(y.reshape(b, n, t, -1, c)).transpose(1, 2)
        return merge_windows(y, *window_shape, x.shape)


class RaformerLayer(nn.Module):
    def __init__(self, config: RaformerConfig, side: int) -> None:
        super().__init__()
        self.config = config
        width = config.width
        self.norm1, self.norm2 = nn.LayerNorm(width), nn.LayerNorm(width)
        self.attention = WindowAttention(width, side)
        self.ffn = nn.Sequential(nn.Linear(width, 3 * width), nn.GELU(), nn.Linear(3 * width, width))
        if config.raa != "off":
            self.raa = RedundancyAwareAttention(config)
            self.beta, self.gamma = nn.Parameter(torch.tensor(0.1)), nn.Parameter(torch.tensor(1.0))
            if config.sfa:
                self.sfa = SoftFeatureAlignment(config)

    def forward(self, x: Tensor, kept: Tensor | None, coverage: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the new tokens, RAA's scores and its kept flags. `kept` is from the previous layer."""
        is_inplace = self.config.placement == "in-place"
        x = x + self.attention(self.norm1(x), kept if is_inplace else None)
        x = x + self.ffn(self.norm2(x))
        if self.config.raa == "off":
            ones = x.new_ones((*x.shape[:2], WINDOW_COUNT))
            return x, ones, ones
        scores, selected = self.raa(average_windows(x), coverage)
        # Selection is not differentiable. Gating by the score lets the loss reach RAA's query and key.
        gated = x * expand_to_tokens(torch.tanh(scores) * selected, x.shape[3])
        maps = (
            gated.flatten(0, 1).permute(0, 3, 1, 2)
            if is_inplace
            else repack_windows(gated, selected, self.config.alpha)
        )
        if self.config.sfa:
            maps = self.sfa(maps)
        elif not is_inplace:
            maps = upsample_maps(maps.unflatten(0, (-1, count_repacked_maps(self.config.alpha))).mean(1))
        return self.beta * maps.permute(0, 2, 3, 1).reshape(x.shape) + self.gamma * x, scores, selected
