"""BDFgSegNet: one VGG-style encoder run at three scales, and a transposed-convolution decoder.

It is much narrower than VGG-16, because it is trained from scratch for each shot. See docs/segment.md.
"""

import itertools
import math
from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional

SCALE_COUNT = 3
STRIDE = 16
"""Input sizes must be multiples of this: the smallest scale is 1/4, and is pooled twice."""

_BLOCKS = (16, 16), (32, 32), (48, 48, 48), (48, 48, 48)  # layer widths of VGG-16's first four blocks
_DROPOUT = 0.1
_BINOMIAL_N = 16


def init_binomial_(weight: Tensor, fan_in: float) -> None:
    """Fill `weight` with centred Binomial(_BINOMIAL_N, 0.5) samples, scaled to He variance."""
    counts = torch.binomial(torch.full_like(weight, _BINOMIAL_N), torch.full_like(weight, 0.5))
    with torch.no_grad():
        weight.copy_((counts - _BINOMIAL_N / 2) * math.sqrt(2 / fan_in / (_BINOMIAL_N / 4)))


def _make_layer(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True))


def _make_encoders(channels: int) -> Iterator[nn.ModuleList]:
    """Yield one encoder for each scale. They share convolutions, but not batch normalisation."""
    widths = [channels, *itertools.chain(*_BLOCKS)]
    shared = [nn.Conv2d(*pair, kernel_size=3, padding=1, bias=False) for pair in itertools.pairwise(widths)]
    for _ in range(SCALE_COUNT):
        layers = map(_make_layer, shared)
        yield nn.ModuleList(nn.Sequential(*itertools.islice(layers, len(block))) for block in _BLOCKS)


def _make_upsampler(in_channels: int, out_channels: int) -> nn.Sequential:
    return _make_layer(nn.ConvTranspose2d(in_channels, out_channels, 4, 2, 1, bias=False))


class FgSegNet(nn.Module):
    """Maps [batch, channels, rows, columns] to one channel of foreground logits."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        fine, middle, _, deep = (block[-1] for block in _BLOCKS)
        self.encoders = nn.ModuleList(_make_encoders(channels))
        self.dropout = nn.Dropout2d(_DROPOUT)
        self.join = _make_layer(nn.Conv2d(SCALE_COUNT * deep, deep, 1, bias=False))
        self.to_half, self.to_full = _make_upsampler(deep, middle), _make_upsampler(middle, fine)
        self.last = nn.Conv2d(fine, 1, 3, padding=1)
        for layer in self.modules():
            if isinstance(layer, nn.Conv2d):
                init_binomial_(layer.weight, layer.in_channels * math.prod(layer.kernel_size))
            elif isinstance(layer, nn.ConvTranspose2d):
                init_binomial_(layer.weight, layer.in_channels * math.prod(layer.kernel_size) / math.prod(layer.stride))

    def forward(self, images: Tensor) -> Tensor:
        full, half, deep = self._encode_scale(images, 0)
        scales = [deep]
        for scale in range(1, SCALE_COUNT):
            images = functional.avg_pool2d(images, 2)
            scales.append(functional.interpolate(self._encode_scale(images, scale)[2], deep.shape[2:]))
        # The paper has no skip connections. They let a short run learn sharp outlines.
        return self.last(self.to_full(self.to_half(self.join(torch.cat(scales, 1))) + half) + full)

    def _encode_scale(self, images: Tensor, scale: int) -> tuple[Tensor, Tensor, Tensor]:
        """As in the paper, the third block is not pooled."""
        blocks = list(self.encoders[scale].children())
        full = blocks[0](images)
        half = blocks[1](functional.max_pool2d(full, 2))
        return full, half, self.dropout(blocks[3](blocks[2](functional.max_pool2d(half, 2))))
