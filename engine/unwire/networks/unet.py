"""The U-Net that the matte refiner and the wire segmenter share."""

from itertools import pairwise

from torch import Tensor, nn

from unwire.networks.blocks import LEAKY_SLOPE, Residual, SlopeModulation, make_stage
from unwire.networks.config import UNetConfig
from unwire.networks.decoder import make_upsampler


class UNet(nn.Module):
    """Input sides must be multiples of 2 ** len(config.widths). No 3x3 convolution runs at full resolution."""

    def __init__(self, input_channels: int, output_channels: int, config: UNetConfig) -> None:
        super().__init__()
        first_width = config.widths[0]
        self.stem = nn.Sequential(
            nn.Conv2d(input_channels, first_width, 4, 2, 1), nn.LeakyReLU(LEAKY_SLOPE), Residual(first_width)
        )
        self.shear = SlopeModulation(first_width, config.strips)
        levels = list(pairwise(config.widths))
        self.down = nn.ModuleList(
            nn.Sequential(make_stage(fine, coarse, 2), Residual(coarse)) for fine, coarse in levels
        )
        self.up = nn.ModuleList(
            nn.Sequential(Residual(coarse), *make_upsampler(coarse, fine)) for fine, coarse in levels
        )
        self.head = nn.Sequential(Residual(first_width), *make_upsampler(first_width, output_channels))

    def forward(self, x: Tensor, slope: Tensor | None = None) -> Tensor:
        pyramid = [self.shear(self.stem(x), slope)]
        for layer in self.down:
            pyramid.append(layer(pyramid[-1]))
        x = pyramid.pop()
        for layer in reversed(self.up):
            x = layer(x) + pyramid.pop()
        return self.head(x)
