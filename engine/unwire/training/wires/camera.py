"""Camera and codec effects, applied alike to a frame with wires and to the same frame without."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from unwire.networks.filters import smooth_maps
from unwire.training.wires.random_table import RandomTable


class Recording(NamedTuple):
    plate: Tensor
    """[B, 3, S, S], scene-linear: the target with its wires."""
    clean_frames: Tensor
    """[B, T, 3, S, S], scene-linear. Frame 0 has the same grain as `plate`."""
    wire_contrast: Tensor
    """[B, 1, S, S]: the largest change that the wires make to a channel, in display codes, before compression."""
    halo_radius: Tensor
    """[B, 1, 1, 1]: how many pixels the filters and the codec add to a wire's radius."""
    recorded_change: Tensor
    """[B, 1, S, S]: as `wire_contrast`, but after compression."""
    texture: Tensor
    """[B, 1, S, S]: the local amplitude of the clean target's detail and grain, in display codes."""


def record_frames(random: RandomTable, plate: Tensor, clean_frames: Tensor, codec_probability: float) -> Recording:
    """`plate` [B, 3, S, S] and `clean_frames` [B, T, 3, S, S] are sRGB codes."""
    frame_count = clean_frames.shape[1]
    flicker = random.draw_normal(frame_count) * random.draw_log_uniform(2e-4, 0.01)
    clean_frames = clean_frames * (1 + (flicker - flicker[:, :1]))[:, :, None]
    codes = torch.cat([plate[:, None], clean_frames], 1)
    codes = torch.minimum(codes, 4 - 3 * random.draw_flag(0.4)[:, None])

    # A log or flat grade that is read as sRGB, or an underexposed plate.
    is_flat = random.draw_flag(0.25)[:, None]
    codes = torch.lerp(codes, codes.mean(2, keepdim=True), is_flat * random.draw_uniform(0, 0.7)[:, None])
    codes = codes * (1 - is_flat * random.draw_uniform(0.2, 0.75)[:, None])
    codes = codes + is_flat * random.draw_uniform(0.03, 0.25)[:, None]

    is_filtered = random.draw_flag(0.5)
    blurred = _blur_image(codes)
    twice_blurred = _blur_image(blurred)
    # In-camera sharpening and chroma filters can leave a halo several pixels wide.
    is_wide = random.draw_flag(0.3)
    twice_blurred = torch.lerp(twice_blurred, smooth_maps(codes, 2), is_wide[:, None])
    low_pass = torch.lerp(blurred, twice_blurred, random.draw_uniform(0, 1)[:, None])
    codes = torch.lerp(codes, low_pass, (is_filtered * (random.draw_uniform(-1.2, 1) - 0.3 * is_wide))[:, None])
    is_subsampled = random.draw_flag(0.35)
    chroma_change = twice_blurred - codes
    codes = codes + is_subsampled[:, None] * (chroma_change - chroma_change.mean(2, keepdim=True))
    wire_contrast = (codes[:, 0] - codes[:, 1]).abs().amax(1, keepdim=True)

    codes = codes + _sample_grain(random, codes)
    is_compressed = random.draw_flag(codec_probability)
    codes = torch.where(is_compressed[:, None] > 0, _compress_blocks(random, codes), codes)

    recorded_change = (codes[:, 0] - codes[:, 1]).abs().amax(1, keepdim=True)
    texture = smooth_maps((codes[:, 1] - smooth_maps(codes[:, 1], 2)).abs().mean(1, keepdim=True), 3)

    magnitude = codes.abs() * (0.05 * random.draw_normal(3)).exp()[:, None]
    linear = torch.where(magnitude < 0.04045, magnitude / 12.92, ((magnitude + 0.055) / 1.055) ** 2.4)
    highlight_gain = random.draw_flag(0.15) * random.draw_log_uniform(0.5, 30)
    linear = codes.sign() * linear * (1 + highlight_gain[:, None] * linear.clamp(max=1) ** 3)
    halo_radius = torch.maximum(1.2 * is_filtered, 0.8 * is_subsampled) * (1 + 2 * is_wide)
    halo_radius = torch.maximum(halo_radius, random.draw_uniform(1, 4) * is_compressed)
    return Recording(linear[:, 0], linear[:, 1:], wire_contrast, halo_radius, recorded_change, texture)


def _blur_image(x: Tensor) -> Tensor:
    """Apply a 3x3 binomial filter to [B, T, C, S, S]."""
    padded = F.pad(x.flatten(0, 1), (1, 1, 1, 1), mode="replicate")
    return F.avg_pool2d(F.avg_pool2d(padded, 2, 1), 2, 1).view(x.shape)


def _sample_grain(random: RandomTable, codes: Tensor) -> Tensor:
    """Return grain for `codes` [B, T + 1, 3, S, S], the same in its first two frames."""
    noise = torch.randn_like(codes[:, 1:])
    noise = torch.lerp(noise, 2.5 * _blur_image(noise), random.draw_uniform(0, 1)[:, None])
    noise = torch.lerp(noise, noise[:, :, 1:2], random.draw_uniform(-0.5, 1).clamp(min=0)[:, None])
    strength = random.draw_flag(0.5) * random.draw_log_uniform(0.001, 0.022) * (0.15 * random.draw_normal(3)).exp()
    response = 1 + random.draw_uniform(-0.8, 1.2)[:, None] * (codes.clamp(0, 1) - 0.45)
    return torch.cat([noise[:, :1], noise], 1) * strength[:, None] * response


def _compress_blocks(random: RandomTable, codes: Tensor) -> Tensor:
    """Quantise the 8x8 DCT of luma and chroma, on a block grid with a random origin, then round to 8 bits."""
    size = codes.shape[-1]
    index = torch.arange(size, device=codes.device)
    frequency = (index % 8).float()

    def draw_basis() -> Tensor:
        position = (index + random.draw_uniform(0, 8).long()) % size
        cosines = torch.cos((position % 8 + 0.5) * frequency[:, None] * (math.pi / 8))
        gain = torch.where(frequency == 0, math.sqrt(1 / 8), 0.5)[:, None]
        return (cosines * gain * (position // 8 == index[:, None] // 8))[:, None]

    rows, columns = draw_basis(), draw_basis()
    red, green, blue = codes.split(1, 2)
    luma = 0.3 * red + 0.6 * green + 0.1 * blue
    planes = torch.cat([luma, (red - luma) / 2, (blue - luma) / 2], 2)
    step = random.draw_log_uniform(0.004, 0.04)[:, None] * (0.6 + 0.25 * (frequency + frequency[:, None]))
    planes = rows.mT @ ((rows @ planes @ columns.mT / step).round() * step) @ columns
    luma, red_difference, blue_difference = planes.split(1, 2)
    green = luma - red_difference - blue_difference / 3
    return (torch.cat([luma + 2 * red_difference, green, luma + 2 * blue_difference], 2) * 255).round() / 255
