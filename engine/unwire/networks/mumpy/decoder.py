"""The multi-pyramid decoder: TFF, the frequency pyramid, MFF, and upsampling to the input size."""

import itertools

from torch import Tensor, nn

from unwire.networks.blocks import make_conv
from unwire.networks.mumpy.config import FRAME_COUNT, MumpyConfig
from unwire.networks.mumpy.encoder import concatenate_views

_INITIAL_LOGIT = -1.5
"""The initial output bias. Most pixels are not repaired."""


def _add_norm(layer: nn.Conv2d) -> nn.Sequential:
    return nn.Sequential(layer, nn.GroupNorm(max(1, layer.out_channels // 16), layer.out_channels))


def _upsample_bilinear(x: Tensor, factor: int = 2) -> Tensor:
    return nn.functional.interpolate(x, scale_factor=factor, mode="bilinear")


class Tff(nn.Module):
    """Temporal-view Feature Fusing. Its (3, 1, 1) convolution spans every time slot, so it is a linear layer."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.fuse = nn.Linear(FRAME_COUNT * in_channels, out_channels)
        self.norm = nn.GroupNorm(out_channels // 16, out_channels)

    def forward(self, views: list[Tensor]) -> Tensor:
        return self.norm(self.fuse(concatenate_views(views).flatten(3)).permute(0, 3, 1, 2)).relu()


class Mff(nn.Module):
    """Multi-source Feature Fusing: one stage, weighted by all the deeper ones and then by the frequency gate."""

    def __init__(self, config: MumpyConfig, deeper: int) -> None:
        super().__init__()
        fused, width, kernel = config.fused, config.decoder, config.large_kernel
        # One convolution over the concatenated stages, split so that each part runs at its own resolution.
        self.deeper = nn.ModuleList(make_conv(fused, fused) for _ in range(deeper))
        self.large = nn.ModuleList(
            nn.Sequential(
                nn.Conv2d(fused, width, size1, padding="same"), nn.Conv2d(width, width, size2, padding="same")
            )
            for size1, size2 in (((kernel, 1), (1, kernel)), ((1, kernel), (kernel, 1)))
        )

    def forward(self, x: Tensor, deeper: list[Tensor], gate: Tensor) -> Tensor:
        parts = [_upsample_bilinear(layer(deeper[step]), 2 << step) for step, layer in enumerate(self.deeper)]
        # The sum starts at 1, so that the product does not zero the stage at initialisation.
        x = x * sum(parts, 1) if parts else x
        return (self.large[0](x) + self.large[1](x)) * gate


class Decoder(nn.Module):
    def __init__(self, config: MumpyConfig, frequency_channels: int) -> None:
        super().__init__()
        width, stages = config.decoder, config.stages
        # Adding the frequency features, as well as gating by them, converges much faster.
        self._adds_bands = config.residuals
        self.tff = nn.ModuleList(Tff(sum(config.widths) << level, config.fused) for level in range(stages))
        self.mff = nn.ModuleList(Mff(config, stages - 1 - level) for level in range(stages))
        # Channels at half resolution are expensive, so the residual variant has fewer.
        finest = width // 2 if config.residuals else width
        self.frequency = nn.ModuleList(
            nn.Sequential(nn.AvgPool2d(2), _add_norm(make_conv(in_channels, out_channels)))
            for in_channels, out_channels in itertools.pairwise([frequency_channels, finest, *[width] * stages])
        )
        if config.residuals:
            # Pooling would cancel a residual, and lose the position of a matte's edge within 2x2 pixels.
            self.frequency[0] = _add_norm(nn.Conv2d(frequency_channels, finest, 4, 2, 1))
        self.guide = nn.Conv2d(FRAME_COUNT * config.global_width, width, 1)
        self.climb = nn.ModuleList(_add_norm(make_conv(width, width if level else finest)) for level in range(stages))
        self.out = nn.Sequential(make_conv(finest, finest), nn.ReLU(), nn.Conv2d(finest, 4, 1), nn.PixelShuffle(2))
        nn.init.constant_(self.out.get_parameter("2.bias"), _INITIAL_LOGIT)

    def forward(self, levels: list[list[Tensor]], guidance: Tensor, frequency: Tensor) -> Tensor:
        """Logits [B, 1, size, size]."""
        bands = []
        for layer in self.frequency:
            bands.append(layer(frequency))
            frequency = bands[-1].relu()
        fused = [tff(views) for tff, views in zip(self.tff, levels, strict=True)]
        x = self.guide(guidance)
        for level in reversed(range(len(levels))):
            x = x + self.mff[level](fused[level], fused[level + 1 :], bands[level + 1].sigmoid())
            x = _upsample_bilinear(self.climb[level](x + self._adds_bands * bands[level + 1]).relu())
        return self.out(x * bands[0].sigmoid() + self._adds_bands * bands[0])
