"""The Raformer's decoder, which corrects the blend and synthesises pixels that no frame shows."""

import torch
from torch import Tensor, nn

from unwire.networks.blocks import Residual, SlopeModulation, init_near_zero, make_conv, make_stage

INPUT_CHANNELS = 16


def make_upsampler(in_channels: int, out_channels: int) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(in_channels, 4 * out_channels, 1), nn.PixelShuffle(2)


class Decoder(nn.Module):
    """A U-Net on the target frame. Layer names give the downsampling factor: `in4` works at quarter size."""

    def __init__(self, context: int, takes_strips: bool) -> None:
        super().__init__()
        half = context
        quarter = 2 * context
        eighth = 8 * context // 3
        self.in1 = make_stage(INPUT_CHANNELS, 16)
        self.in2 = nn.Sequential(make_stage(16, half, 2), Residual(half))
        self.in4 = make_stage(half, quarter, 2)
        self.mix4 = nn.Sequential(nn.Conv2d(quarter + context, quarter, 1), Residual(quarter))
        self.at8 = nn.Sequential(
            make_stage(quarter, eighth, 2), Residual(eighth), Residual(eighth), *make_upsampler(eighth, quarter)
        )
        self.up4 = nn.Sequential(Residual(quarter), *make_upsampler(quarter, half))
        self.up2 = nn.Sequential(Residual(half), *make_upsampler(half, 16))
        self.out = nn.Sequential(make_stage(16, 16), init_near_zero(make_conv(16, 4)))
        self.shear1, self.shear2, self.shear4 = (SlopeModulation(width, takes_strips) for width in (16, half, quarter))

    def forward(self, inputs: Tensor, context: Tensor, slope: Tensor | None) -> Tensor:
        """Return a correction (3 channels) and a log error (1).

        `context` is the transformer's features at quarter size.
        """
        x1 = self.shear1(self.in1(inputs), slope)
        x2 = self.shear2(self.in2(x1), slope)
        x4 = self.mix4(torch.cat([self.shear4(self.in4(x2), slope), context], 1))
        return self.out(x1 + self.up2(x2 + self.up4(x4 + self.at8(x4))))
