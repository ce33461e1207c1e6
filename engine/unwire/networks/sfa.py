"""Soft Feature Alignment: rebuilds a full token map from the windows that RAA kept."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unwire.networks.blocks import LEAKY_SLOPE, make_conv, make_soft_composite, make_soft_split
from unwire.networks.config import WINDOW_COUNT, RaformerConfig
from unwire.networks.filters import upsample_maps
from unwire.networks.windows import WINDOW_SIZE, merge_windows, partition_windows


def repack_windows(tokens: Tensor, kept: Tensor, alpha: float) -> Tensor:
    """Each frame's kept windows, in raster order, as half-size maps [B * T * maps, C, 6, 6] (equation 12)."""
    count = round(alpha * WINDOW_COUNT)
    priority = torch.arange(WINDOW_COUNT, 0, -1, device=kept.device)
    indices = (kept * priority).topk(count, -1).indices
    selection = (indices[..., None] == WINDOW_COUNT - priority).to(tokens.dtype)
    windows = selection @ partition_windows(tokens, WINDOW_SIZE, WINDOW_SIZE).flatten(3)
    if count < 4:
        windows = windows.repeat(1, 1, 4 // count, 1)
    shape = -1, 2 * WINDOW_SIZE, 2 * WINDOW_SIZE, tokens.shape[-1]
    return merge_windows(windows, WINDOW_SIZE, WINDOW_SIZE, shape).permute(0, 3, 1, 2)


def count_repacked_maps(alpha: float) -> int:
    return max(1, round(4 * alpha))


class SoftFeatureAlignment(nn.Module):
    """Equations 13 and 14. Maps that were left in place are full size already, and are not enlarged."""

    def __init__(self, config: RaformerConfig) -> None:
        super().__init__()
        self.repacked = config.placement == "repacked"
        channels = config.sfa_channels
        self.composite = make_soft_composite(config.width, channels)
        self.split = make_soft_split(channels, config.width)
        self.first = make_conv(channels * (count_repacked_maps(config.alpha) if self.repacked else 1), channels)
        self.second = make_conv(channels, channels)

    def forward(self, maps: Tensor) -> Tensor:
        x = self.composite(maps)
        if self.repacked:
            x = upsample_maps(x.reshape(-1, self.first.in_channels, *x.shape[2:]))
        return self.split(self.second(F.leaky_relu(self.first(x), LEAKY_SLOPE)))
