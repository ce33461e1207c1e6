"""Wire-free stacks of frames: footage with random orientation, colour and motion, behind a synthetic foreground."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from unwire.inpainting.references import MAX_FRAME_OFFSET
from unwire.training.wires.footage_bank import FootageBank
from unwire.training.wires.random_table import RandomTable


class Backgrounds(NamedTuple):
    frames: Tensor
    """[B, T, 3, S, S], sRGB codes. Frame 0 is the target."""
    valid: Tensor
    """[B, T, 1, S, S]: 0 outside the source image, and on its real wires."""
    foreground_alpha: Tensor
    """[B, 1, S, S]: the target's foreground, behind which a wire may pass."""
    frame_offsets: Tensor
    """[B, T]."""


def sample_backgrounds(bank: FootageBank, batch_size: int, frame_count: int, size: int) -> Backgrounds:
    random = RandomTable(batch_size, bank.device)
    crop_size = size + size // 4
    crops = bank.sample_crops(_draw_frame_offsets(random, frame_count), crop_size)
    transform = _draw_orientation(random)
    has_motion = torch.maximum(crops.is_still, random.draw_flag(0.15))
    grid = _build_grid(random, transform, crops.frame_offsets, has_motion, random.draw_log_uniform(0.02, 0.5), size)
    background = _resample_frames(crops.pixels, grid)

    shape = F.interpolate(random.draw_normal(16).view(-1, 1, 4, 4), crop_size, mode="bicubic")
    shape = shape + F.interpolate(torch.randn_like(shape[..., ::8, ::8]), crop_size, mode="bilinear") * 0.05
    layer = torch.cat([crops.pixels[:, 0, :3].roll(1, 0), shape], 1)[:, None].expand(-1, frame_count, -1, -1, -1)
    speed = random.draw_log_uniform(0.2, 7)
    grid = _build_grid(random, transform, crops.frame_offsets, torch.ones_like(speed), speed, size)
    foreground = _resample_frames(layer, grid)
    has_foreground = random.draw_uniform(0, 1) < 0.2 + 0.2 * crops.is_still
    sharpness = random.draw_log_uniform(8, 80) * (size / 96)
    alpha = torch.sigmoid((foreground[:, :, 3:] - 0.3) * sharpness[:, None]) * has_foreground[:, None]

    frames = torch.lerp(background[:, :, :3], foreground[:, :, :3], alpha)
    permutation = F.one_hot(random.draw_uniform(0, 1, 3)[..., 0, 0].argsort(1), 3).float()
    mixing = torch.lerp(torch.eye(3, device=bank.device), permutation, random.draw_flag(0.3)[..., 0])
    frames = (mixing[:, None, :, :, None, None] * frames[:, :, None]).sum(3)
    valid = ((background[:, :, 3:] - 1).abs() < 0.01).float()
    return Backgrounds(frames.clamp(0, 4), valid, alpha[:, 0], crops.frame_offsets)


def _draw_frame_offsets(random: RandomTable, frame_count: int) -> Tensor:
    """Return [B, T]: 0, then offsets of increasing size, on alternate sides of the target or all on one side."""
    index = torch.arange(frame_count, device=random.device)
    is_one_sided = random.draw_flag(0.2)[..., 0, 0] > 0
    rank = torch.where(is_one_sided, index, (index + 1) // 2)
    first = torch.lerp(random.draw_log_uniform(1, 9), torch.ones((), device=random.device), random.draw_flag(0.7))
    distance = first[..., 0, 0] + (rank - 1) * random.draw_log_uniform(1, 6)[..., 0, 0].floor()
    sign = torch.where(is_one_sided, 1, 1 - 2 * (index % 2)) * (1 - 2 * random.draw_flag(0.5)[..., 0, 0])
    return (sign * distance.floor().clamp(max=MAX_FRAME_OFFSET) * (index > 0)).long()


def _draw_orientation(random: RandomTable) -> Tensor:
    """Return matrices [B, 2, 2]. Most are flips and quarter turns, which keep the source's pixels exactly."""
    is_resampled = random.draw_flag(0.3)
    angle = random.draw_uniform(0, 4)
    angle = torch.lerp(angle.floor(), angle, is_resampled) * (math.pi / 2)
    scale = random.draw_log_uniform(0.55, 1.05) ** is_resampled
    flip = 1 - 2 * random.draw_flag(0.5)
    return (scale * torch.cat([flip * angle.cos(), -angle.sin(), flip * angle.sin(), angle.cos()], 1)).view(-1, 2, 2)


def _build_grid(
    random: RandomTable, transform: Tensor, frame_offsets: Tensor, has_motion: Tensor, speed: Tensor, size: int
) -> Tensor:
    """Return source positions [B, T, 2, size, size], in pixels from the crop's centre, under a smooth motion."""
    axis = torch.arange(size, device=random.device) - (size - 1) / 2
    x, y = axis, axis[:, None]
    positions = transform[:, :, 0, None, None] * x + transform[:, :, 1, None, None] * y
    frame_count = frame_offsets.shape[1]
    if frame_count == 1:
        return positions[:, None]
    shear = (random.draw_normal(2) * x + random.draw_normal(2) * y) * random.draw_log_uniform(5e-4, 0.015)
    warp = F.interpolate(random.draw_normal(18).view(-1, 2, 3, 3), size, mode="bicubic")
    velocity = random.draw_normal(2) * speed + shear + warp * random.draw_log_uniform(0.01, 0.5)
    time = frame_offsets[..., None, None, None]
    jitter = random.draw_uniform(-1, 1, 2 * frame_count).view(-1, frame_count, 2, 1, 1) * (time != 0)
    return positions[:, None] + has_motion[:, None] * (velocity[:, None] * time + jitter)


def _resample_frames(frames: Tensor, positions: Tensor) -> Tensor:
    grid = positions.flatten(0, 1).movedim(1, -1) * (2 / frames.shape[-1])
    return F.grid_sample(frames.flatten(0, 1), grid, "bicubic", "reflection", False).unflatten(0, frames.shape[:2])
