"""Deformable Window-based Temporal-view Interaction: a view with longer tubelets reads one with shorter."""

import torch
from torch import Tensor, nn

from unwire.networks.mumpy.config import MumpyConfig
from unwire.networks.mumpy.swin import compute_attention, split_windows
from unwire.networks.windows import merge_windows


class Dwti(nn.Module):
    """Queries predict offsets, within their window, to the positions where keys and values are sampled."""

    positions: Tensor

    def __init__(self, width: int, source_width: int, config: MumpyConfig) -> None:
        super().__init__()
        self._side = config.window
        self._groups = config.offset_groups
        self._heads = width // config.head
        channels = width // self._groups
        self.norm = nn.LayerNorm(width)
        self.match = nn.Sequential(nn.LayerNorm(source_width), nn.Linear(source_width, width))
        self.query, self.key_value = nn.Linear(width, width), nn.Linear(width, 2 * width)
        self.look = nn.Conv2d(channels, channels, 5, padding=2, groups=channels)
        self.offset = nn.Sequential(nn.LayerNorm(channels), nn.GELU(), nn.Linear(channels, 2, bias=False), nn.Tanh())
        self.out = nn.Linear(width, width)
        nn.init.zeros_(self.out.weight)
        nn.init.zeros_(self.out.bias)
        axis = (2 * torch.arange(self._side) + 1) / self._side - 1
        self.register_buffer("positions", torch.stack(torch.meshgrid(axis, axis, indexing="xy"), -1), persistent=False)

    def forward(self, x: Tensor, source: Tensor) -> Tensor:
        """Return the residual to add to `x`. `x` and `source` are [B, rows, columns, channels]."""
        side = self._side
        width = x.shape[-1]
        queries = self.query(split_windows(self.norm(x), side))
        # The maximum offset is one token.
        offsets = self.offset(self.look(self._split_groups(queries)).permute(0, 2, 3, 1)).float() * (2 / side)
        maps = self._split_groups(self.match(split_windows(source, side))).float()
        sampled = nn.functional.grid_sample(maps, self.positions + offsets, padding_mode="border", align_corners=False)
        keys, values = self.key_value(sampled.reshape(-1, width, side * side).transpose(1, 2)).chunk(2, -1)
        return merge_windows(self.out(compute_attention(queries, keys, values, self._heads)), side, side, x.shape)

    def _split_groups(self, windows: Tensor) -> Tensor:
        """[N, side * side, C] to [N * groups, C / groups, side, side]."""
        return windows.transpose(1, 2).reshape(-1, windows.shape[-1] // self._groups, self._side, self._side)
