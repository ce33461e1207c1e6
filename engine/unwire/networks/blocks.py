"""Small layers shared by the networks."""

import torch
from torch import Tensor, nn

LEAKY_SLOPE = 0.2


def make_conv(in_channels: int, out_channels: int, stride: int = 1) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, 3, stride, 1)


def make_stage(in_channels: int, out_channels: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(make_conv(in_channels, out_channels, stride), nn.LeakyReLU(LEAKY_SLOPE))


def make_soft_split(channels: int, width: int) -> nn.Conv2d:
    """Overlapping patches to tokens: unfold and a linear layer, as one convolution."""
    return nn.Conv2d(channels, width, 4, 2, 1)


def make_soft_composite(width: int, channels: int) -> nn.ConvTranspose2d:
    """Tokens to overlapping patches: a linear layer and fold, as one transposed convolution."""
    return nn.ConvTranspose2d(width, channels, 4, 2, 1)


def init_near_zero(layer: nn.Conv2d) -> nn.Conv2d:
    """Initialise a residual `layer` so that its output starts near zero."""
    assert layer.bias is not None
    nn.init.normal_(layer.weight, std=1e-3)
    nn.init.zeros_(layer.bias)
    return layer


class Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(make_stage(channels, channels), make_conv(channels, channels))

    def forward(self, x: Tensor) -> Tensor:
        return x + self.body(x)


class SlopeModulation(nn.Module):
    """Scales and offsets each channel by a strip's slope, since shear changes which pixels are nearest.

    It starts as the identity. Unless `is_enabled`, it stays so and has no weights.
    """

    def __init__(self, channels: int, is_enabled: bool) -> None:
        super().__init__()
        self.coefficients = nn.Parameter(torch.zeros(2 * channels, 1, 1)) if is_enabled else None

    def forward(self, x: Tensor, slope: Tensor | None) -> Tensor:
        """`x` is [B, C, H, W], and `slope` is [B]."""
        if self.coefficients is None or slope is None:
            return x
        gain, offset = (3 * slope[:, None, None, None] * self.coefficients).chunk(2, 1)
        return x * (1 + gain) + offset
