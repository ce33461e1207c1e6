"""The fixed front end, which maps scene-linear RGB to the inputs of the views and the frequency pyramid."""

import math

import torch
from torch import Tensor, nn

from unwire.networks.exposure import MIN_LEVEL
from unwire.networks.mumpy.config import FRAME_COUNT, MumpyConfig

_TOE = 0.05
"""The tone curve is linear below this fraction of the tile's mean, to avoid amplifying shadow noise."""
_MIN_ENERGY = 2e-6
"""The floor of residual energy, about that of 8-bit quantisation."""
_OPPONENT = torch.tensor([[2, 2, 2], [3, 0, -3], [-1.5, 3, -1.5]]) / 6


def make_dct_matrix(size: int) -> Tensor:
    """The orthonormal DCT-II, as a matrix."""
    index = torch.arange(size, dtype=torch.float64)
    matrix = torch.cos(math.pi * index[:, None] * (index + 0.5) / size) * math.sqrt(2 / size)
    matrix[0] /= math.sqrt(2)
    return matrix.float()


def _make_high_pass_matrix(size: int) -> Tensor:
    """Return identity minus a [1, 2, 1] blur, as a symmetric matrix. Multiplying by it is faster than convolving."""
    steps = torch.eye(size).diff(dim=0)
    return steps.T @ steps / 4


class FrontEnd(nn.Module):
    """Has no weights. Exposure does not change its output."""

    opponent: Tensor
    high_pass: Tensor
    dct: Tensor
    band_masks: Tensor

    def __init__(self, config: MumpyConfig) -> None:
        super().__init__()
        self._residuals = config.residuals
        self.channels, self.frequency_channels = (8, 14) if config.residuals else (3, 9)
        index = torch.arange(config.tile)
        band = torch.bucketize((index[:, None] + index) / config.tile, torch.tensor(config.bands), right=True)
        band_masks = torch.stack([band == number for number in range(3)])[:, None].float()
        buffers = {
            "opponent": _OPPONENT,
            "high_pass": _make_high_pass_matrix(config.tile),
            "dct": make_dct_matrix(config.tile),
        }
        for name, value in (buffers | {"band_masks": band_masks}).items():
            self.register_buffer(name, value, persistent=False)

    def forward(self, frames: Tensor) -> tuple[Tensor, Tensor]:
        """Frames [B, 3, 3, size, size] as [B, 3, channels, size, size], and the middle one's frequency features."""
        size = frames.shape[-1]
        # The mean of square roots is robust to highlights.
        level = frames[:, 1:2].abs().sqrt().mean((2, 3, 4), keepdim=True).square().clamp(min=MIN_LEVEL)
        linear_rgb = (frames / level).clamp(-1e3, 1e3)
        tone = linear_rgb * (linear_rgb.abs() + _TOE).rsqrt()
        if not self._residuals:
            return tone - 1, self.split_bands(tone[:, 1] - 1).flatten(1, 2)
        tone = (self.opponent @ tone.flatten(3)).reshape(-1, FRAME_COUNT, 3, size, size)
        horizontal = tone @ self.high_pass
        # `fine` does not respond to horizontal or vertical edges. `coarse` is the residual of a 3x3 blur.
        fine = self.high_pass @ horizontal
        coarse = horizontal + self.high_pass @ tone - fine
        signed = coarse / (coarse.abs() + 2 * _geometric_mean(coarse.square()).sqrt())
        views = torch.cat(
            [(tone[:, :, :1] - 1).clamp(max=2), 3 * signed, _compute_energy(coarse), _compute_energy(4 * fine)], 2
        )
        bands = self.split_bands(tone[:, 1])
        low, middle, high = bands.split(1, 1)
        return views, torch.cat([views[:, 1:2], low[:, :, 1:], _compute_energy(middle), _compute_energy(high)], 2)[:, 0]

    def split_bands(self, image: Tensor) -> Tensor:
        """[B, C, size, size] as its low, middle and high bands [B, 3, C, size, size], which add up to it."""
        spectrum = self.dct @ image @ self.dct.T
        return self.dct.T @ (spectrum[:, None] * self.band_masks) @ self.dct


def _geometric_mean(energy: Tensor) -> Tensor:
    """Return each channel's geometric mean in [B, T, C, size, size]. It tracks grain and is robust to edges."""
    return (energy[..., ::2, ::2] + _MIN_ENERGY).log().mean((1, 3, 4), keepdim=True).exp()


def _compute_energy(residual: Tensor) -> Tensor:
    """Return log luma and chroma energy relative to the tile's mean: [B, T, 3, ...] to [B, T, 2, ...]."""
    brightness, red, green = residual.square().split(1, 2)
    energy = torch.cat([brightness, red + green], 2)
    return torch.log(1 + energy / _geometric_mean(energy)) - 1
