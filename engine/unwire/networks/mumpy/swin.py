"""Transformer blocks: Swin's, on token maps [N, rows, columns, C], and the global encoder's plain ones."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from unwire.networks.windows import merge_windows, partition_windows


def split_windows(x: Tensor, side: int) -> Tensor:
    """[N, rows, columns, C] to [N * windows, side * side, C]."""
    return partition_windows(x[:, None], side, side).reshape(-1, side * side, x.shape[-1])


def compute_attention(queries: Tensor, keys: Tensor, values: Tensor, heads: int, bias: Tensor | None = None) -> Tensor:
    """Within each of N groups [N, tokens, C]. `bias` [windows or 1, heads, tokens, tokens] repeats along N."""
    _, tokens, width = queries.shape
    q, k, v = (x.reshape(-1, tokens, heads, width // heads).transpose(1, 2) for x in (queries, keys, values))
    scores = (q * (width // heads) ** -0.5) @ k.transpose(2, 3)
    if bias is not None:
        scores = (scores.reshape(-1, *bias.shape) + bias.to(scores.dtype)).reshape(-1, heads, tokens, tokens)
    return (scores.softmax(-1) @ v).transpose(1, 2).reshape(-1, tokens, width)


class SelfAttention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)

    def forward(self, x: Tensor, bias: Tensor | None = None) -> Tensor:
        queries, keys, values = self.qkv(x).chunk(3, -1)
        return self.out(compute_attention(queries, keys, values, self.heads, bias))


class WindowAttention(nn.Module):
    """W-MSA on a square map of `grid` tokens, or SW-MSA if `shifted` and there is more than one window."""

    bias_indices: Tensor
    attention_mask: Tensor

    def __init__(self, width: int, heads: int, grid: int, side: int, *, shifted: bool) -> None:
        super().__init__()
        self._side = side
        self._shift = side // 2 if shifted and grid > side else 0
        self.attention = SelfAttention(width, heads)
        self.bias = nn.Parameter(0.02 * torch.randn(heads, (2 * side - 1) ** 2))
        cells = torch.cartesian_prod(torch.arange(side), torch.arange(side))
        rows, columns = (cells[:, None] - cells + side - 1).unbind(-1)
        self.register_buffer("bias_indices", rows * (2 * side - 1) + columns, persistent=False)
        # The cyclic shift puts opposite edges in one window. They must not attend to each other.
        wrapped = (torch.arange(grid) >= grid - self._shift).float()
        regions = split_windows((2 * wrapped[:, None] + wrapped)[None, ..., None], side)[: None if self._shift else 1]
        self.register_buffer("attention_mask", -1e4 * (regions != regions.transpose(1, 2))[:, None], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        if self._shift:
            x = x.roll((-self._shift, -self._shift), (1, 2))
        windows = self.attention(split_windows(x, self._side), self.bias[:, self.bias_indices] + self.attention_mask)
        x = merge_windows(windows, self._side, self._side, x.shape)
        return x.roll((self._shift, self._shift), (1, 2)) if self._shift else x


class Block(nn.Module):
    """Pre-norm attention and MLP. Each branch is dropped for a fraction `drop` of the training samples."""

    def __init__(self, attention: nn.Module, width: int, ratio: int, drop: float = 0.0) -> None:
        super().__init__()
        self._drop = drop
        self.attention = nn.Sequential(nn.LayerNorm(width), attention)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, ratio * width), nn.GELU(), nn.Linear(ratio * width, width)
        )

    def forward(self, x: Tensor, after_attention: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        x = x + self._drop_path(self.attention(x))
        if after_attention:
            x = after_attention(x)
        return x + self._drop_path(self.mlp(x))

    def _drop_path(self, x: Tensor) -> Tensor:
        if not (self.training and self._drop):
            return x
        return x * nn.functional.dropout(x.new_ones(len(x), *[1] * (x.dim() - 1)), self._drop)


class Merge(nn.Module):
    """Four tokens to one of twice the width."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.norm = nn.LayerNorm(4 * width)
        self.reduce = nn.Linear(4 * width, 2 * width, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        _, rows, columns, width = x.shape
        return self.reduce(self.norm(split_windows(x, 2).reshape(-1, rows // 2, columns // 2, 4 * width)))
