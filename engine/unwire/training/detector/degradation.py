"""What happens to frames after a repair: added noise, JPEG compression and 8-bit rounding, on the training device."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from unwire.networks.mumpy.front import make_dct_matrix
from unwire.plates.colour import SRGB, find_encoding

JPEG_PROBABILITY, NOISE_PROBABILITY, ROUNDING_PROBABILITY = 0.5, 0.12, 0.15
_BLOCK_SIZE = 8
_GREY_RAMP = np.arange(256, dtype=np.uint8).repeat(3).reshape(1, 256, 3)
_YCBCR = torch.tensor([[0.299, 0.587, 0.114], [-0.168736, -0.331264, 0.5], [0.5, -0.418688, -0.081312]])
_RGB = _YCBCR.inverse()
# The quantisation tables of ITU-T T.81, Annex K.
_LUMA_STEPS = torch.tensor(
    [
        [16.0, 11, 10, 16, 24, 40, 51, 61],
        [12, 12, 14, 19, 26, 58, 60, 55],
        [14, 13, 16, 24, 40, 57, 69, 56],
        [14, 17, 22, 29, 51, 87, 80, 62],
        [18, 22, 37, 56, 68, 109, 103, 77],
        [24, 35, 55, 64, 81, 104, 113, 92],
        [49, 64, 78, 87, 103, 121, 120, 101],
        [72, 92, 95, 98, 112, 100, 103, 99],
    ]
)
_CHROMA_STEPS = F.pad(
    torch.tensor([[17.0, 18, 24, 47], [18, 21, 26, 66], [24, 26, 56, 99], [47, 66, 99, 99]]), (0, 4, 0, 4), value=99
)


def degrade_frames(linear_rgb: Tensor, rng: np.random.Generator) -> Tensor:
    """Degrade random examples of `linear_rgb` [B, T, 3, S, S] in place, in sRGB. S must be a multiple of 16."""
    choices = rng.random((3, len(linear_rgb))) < [[NOISE_PROBABILITY], [JPEG_PROBABILITY], [ROUNDING_PROBABILITY]]
    is_degraded = choices.any(axis=0)
    degraded, noisy, compressed = (
        torch.from_numpy(np.flatnonzero(flags)).to(linear_rgb.device)
        for flags in (is_degraded, *choices[:2, is_degraded])
    )

    def draw_uniform(low: float, high: float, count: int) -> Tensor:
        return torch.from_numpy(rng.uniform(low, high, (count, 1, 1, 1, 1))).to(linear_rgb)

    # On a CPU, exp and log are several times faster than pow.
    clipped = linear_rgb[degraded].clamp(1e-9, 1)
    codes = torch.minimum(12.92 * clipped, (1.055 * (clipped.log() / 2.4).exp() - 0.055).clamp(min=0.04045))
    generator = torch.Generator(codes.device).manual_seed(int(rng.integers(2**62)))
    noise = torch.randn(codes[noisy].shape, generator=generator, device=codes.device)
    rms = codes[noisy].square().mean((1, 2, 3, 4), keepdim=True).sqrt()
    codes[noisy] += noise * rms * 10 ** (-draw_uniform(24, 42, len(noisy)) / 20)
    if len(compressed):
        codes[compressed] = compress_jpeg(codes[compressed], draw_uniform(70, 98, len(compressed)))
    decoding_table = torch.from_numpy(find_encoding(SRGB).to_linear(_GREY_RAMP)[0, :, 0]).to(codes)
    linear_rgb[degraded] = decoding_table[_round_codes(255 * codes).int()]
    return linear_rgb


def compress_jpeg(codes: Tensor, quality: Tensor) -> Tensor:
    """Return sRGB `codes` [B, T, 3, S, S] as libjpeg's 4:2:0 decodes them. `quality` [B, 1, 1, 1, 1] is 50 to 100."""
    batch_size, frame_count, _, size, _ = codes.shape
    scale = (2 - quality / 50).view(-1, 1, 1, 1)
    planes = (_YCBCR.to(codes) @ _round_codes(255 * codes).flatten(3)).round().view(codes.shape)
    luma = 128 + _quantise_blocks(planes[:, :, 0] - 128, _LUMA_STEPS.to(codes) * scale)
    chroma = _quantise_blocks(F.avg_pool2d(planes[:, :, 1:].flatten(1, 2), 2), _CHROMA_STEPS.to(codes) * scale)
    chroma = F.interpolate(chroma, scale_factor=2, mode="bilinear").round().view(batch_size, frame_count, 2, size, size)
    planes = torch.cat([luma[:, :, None], chroma], 2)
    return _round_codes(_RGB.to(codes) @ planes.flatten(3)).view(codes.shape) / 255


def _quantise_blocks(planes: Tensor, steps: Tensor) -> Tensor:
    """Quantise the block DCT of `planes` [B, N, S, S] by `steps` [B, 1, 8, 8]."""
    block_count = planes.shape[-1] // _BLOCK_SIZE
    basis = torch.block_diag(*[make_dct_matrix(_BLOCK_SIZE)] * block_count).to(planes)
    steps = steps.round().clamp(min=1).repeat(1, 1, block_count, block_count)
    return (basis.T @ ((basis @ planes @ basis.T / steps).round() * steps) @ basis).round()


def _round_codes(codes: Tensor) -> Tensor:
    return codes.round().clamp(0, 255)
