"""The multilateral temporal-view encoder, and the global encoder that merges its views."""

import functools
from collections.abc import Iterator

import torch
from torch import Tensor, nn

from unwire.networks.mumpy.config import FRAME_COUNT, PATCH_SIZE, TUBELETS, MumpyConfig
from unwire.networks.mumpy.dwti import Dwti
from unwire.networks.mumpy.swin import Block, Merge, SelfAttention, WindowAttention


class Stage(nn.Module):
    """One view's blocks at one scale. Time slots are stacked along the batch."""

    def __init__(self, config: MumpyConfig, view: int, level: int) -> None:
        super().__init__()
        width = config.widths[view] << level
        grid = config.tile // PATCH_SIZE >> level
        depths = config.depths[view]
        self.merge = Merge(width // 2) if level else nn.Identity()
        self.blocks = nn.ModuleList(
            Block(
                WindowAttention(width, width // config.head, grid, config.window, shifted=index % 2 == 1),
                width,
                config.mlp_ratio,
                config.drop_path * (sum(depths[:level]) + index) / max(1, sum(depths) - 1),
            )
            for index in range(depths[level])
        )
        source_width = FRAME_COUNT // TUBELETS[view - 1] * config.widths[view - 1] << level
        self.dwti = Dwti(width, source_width, config) if view else None

    def forward(self, x: Tensor, source: Tensor | None, gate: Tensor) -> Tensor:
        """`source` is the previous view with its time slots concatenated, and `gate` is its weight."""
        x = self.merge(x)
        for index, block in enumerate(self.blocks):
            x = block(x, functools.partial(self._apply_dwti, source, gate) if index == 0 else None)
        return x

    def _apply_dwti(self, source: Tensor | None, gate: Tensor, x: Tensor) -> Tensor:
        return x + gate.to(x.dtype) * self.dwti(x, source) if self.dwti else x


class Tubelets(nn.Module):
    """A 3D convolution whose stride is its kernel. It is written in 2D, which CPUs run much faster."""

    def __init__(self, length: int, channels: int, width: int) -> None:
        super().__init__()
        self._length = length
        self.embed = nn.Conv2d(length * channels, width, PATCH_SIZE, PATCH_SIZE)
        self.norm = nn.LayerNorm(width)

    def forward(self, frames: Tensor) -> Tensor:
        """[B, 3, C, size, size] to [B * slots, rows, columns, width]. Frames that fill no tubelet are left out."""
        used = frames[:, : FRAME_COUNT // self._length * self._length]
        return self.norm(self.embed(used.reshape(-1, self.embed.in_channels, *frames.shape[3:])).permute(0, 2, 3, 1))


class Encoder(nn.Module):
    def __init__(self, config: MumpyConfig, channels: int) -> None:
        super().__init__()
        self._stages = config.stages
        self.tubelets = nn.ModuleList(
            Tubelets(length, channels, width) for length, width in zip(TUBELETS, config.widths, strict=True)
        )
        self.stages = nn.ModuleList(
            Stage(config, view, level) for level in range(config.stages) for view in range(len(TUBELETS))
        )

    def forward(self, frames: Tensor, switches: Tensor) -> list[list[Tensor]]:
        """For each stage and view, [B, rows, columns, slots, C]. A view that is switched off gives zeros."""
        tokens = [tubelets(frames) for tubelets in self.tubelets]
        *enabled, dwti_enabled = switches[..., None, None, None].unbind(1)
        stages: Iterator[nn.Module] = iter(self.stages)
        levels = []
        for _ in range(self._stages):
            views: list[Tensor] = []
            for view, length in enumerate(TUBELETS):
                source = views[-1].flatten(3) if views else None
                x = tokens[view] = next(stages)(tokens[view], source, dwti_enabled * enabled[view - 1])
                slots = x.reshape(-1, FRAME_COUNT // length, *x.shape[1:]).permute(0, 2, 3, 1, 4)
                views.append(slots * enabled[view][..., None].to(x.dtype))
            levels.append(views)
        return levels


def concatenate_views(views: list[Tensor]) -> Tensor:
    """Repeat each view to three time slots and concatenate channels: [B, rows, columns, 3, total channels]."""
    return torch.cat([view.expand(-1, -1, -1, FRAME_COUNT, -1) for view in views], -1)


class GlobalEncoder(nn.Module):
    """A ViT over the three time slots at each position of the last stage."""

    def __init__(self, config: MumpyConfig) -> None:
        super().__init__()
        width = config.global_width
        in_channels = sum(config.widths) << config.stages - 1
        self.project = nn.Sequential(nn.LayerNorm(in_channels), nn.Linear(in_channels, width))
        self.time = nn.Parameter(0.02 * torch.randn(FRAME_COUNT, width))
        blocks = (
            Block(SelfAttention(width, config.global_heads), width, config.mlp_ratio)
            for _ in range(config.global_depth)
        )
        self.blocks = nn.Sequential(*blocks, nn.LayerNorm(width))

    def forward(self, views: list[Tensor]) -> Tensor:
        """[B, 3 * width, rows, columns]."""
        x = self.project(concatenate_views(views))
        _, rows, columns, slots, width = x.shape
        x = self.blocks(x.reshape(-1, slots, width) + self.time.to(x.dtype))
        return x.reshape(-1, rows, columns, slots * width).permute(0, 3, 1, 2)
