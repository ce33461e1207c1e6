"""The colour of rendered wires, and their composite over a background."""

import math

import torch
from torch import Tensor

from unwire.training.wires.geometry import WireGeometry
from unwire.training.wires.random_table import RandomTable


def composite_wires(random: RandomTable, background: Tensor, geometry: WireGeometry, opacity: Tensor) -> Tensor:
    """Return `background` [B, 3, S, S], in sRGB codes, behind wires with `opacity` [B, wire count, S, S]."""
    count = opacity.shape[1]
    # Most composites are in linear light. Codes stand for plates that were resized or blurred after encoding.
    gamma = 1 + random.draw_uniform(1.1, 1.4) * random.draw_flag(0.8)
    background_level = background.mean((1, 2, 3), keepdim=True) + 0.02
    style = random.draw_uniform(0, 1, count)
    brightness = torch.where(style < 0.3, random.draw_uniform(0.02, 0.25, count), random.draw_uniform(0.2, 1.05, count))
    brightness = torch.where(style > 0.65, background_level * random.draw_log_uniform(0.4, 3, count), brightness)
    glare = random.draw_flag(0.03, count) * random.draw_uniform(0, 3, count)
    log_colour = (brightness.clamp(max=1.3) + glare).log() + _sample_log_shading(random, geometry)
    tint_strength = 0.03 + 0.25 * random.draw_flag(0.2, count)
    texture = (background.roll(2, 0).flip(-1) + 0.03).log()
    texture = texture - texture.mean((1, 2, 3), keepdim=True)
    texture_strength = geometry.is_object + random.draw_flag(0.15, count) * random.draw_uniform(0, 0.4, count)
    image = background.clamp(min=1e-5) ** gamma
    for index in range(count):
        wire = slice(index, index + 1)
        tint = tint_strength[:, wire] * random.draw_normal(3) + texture_strength[:, wire] * texture
        image = torch.lerp(image, torch.exp(gamma * (log_colour[:, wire] + tint)), opacity[:, wire])
    return image.clamp(min=1e-12) ** (1 / gamma)


def _sample_log_shading(random: RandomTable, geometry: WireGeometry) -> Tensor:
    """Return the logarithm of each wire's relative brightness: side light, a highlight, twisted strands, glints."""
    count = geometry.along.shape[1]
    blurred_width = geometry.width + geometry.motion_blur + geometry.defocus
    sharpness = geometry.width / (blurred_width + geometry.defocus)
    position = (2 * geometry.across / blurred_width).clamp(-1.2, 1.2)
    highlight = torch.exp(-(((position - random.draw_uniform(-0.7, 0.7, count)) * 2.5) ** 2))
    cylinder = 0.45 * random.draw_normal(count) * position - random.draw_uniform(-0.2, 0.6, count) * position**2
    cylinder = cylinder + highlight * random.draw_uniform(0, 0.9, count) * random.draw_flag(0.3, count)

    period = 2.5 + geometry.width.mean((2, 3), keepdim=True) * random.draw_log_uniform(0.12, 3, count)
    strand_position = geometry.along + random.draw_uniform(-2.5, 2.5, count) * sharpness * geometry.across
    twist = torch.sin(math.tau * strand_position / period) * torch.exp(-6 * (geometry.defocus / period) ** 2)
    twist = twist * random.draw_uniform(0, 0.5, count) * random.draw_flag(0.5, count)

    glints = random.draw_wave(geometry.along, 60, 500) + 0.6 * random.draw_wave(geometry.along, 6, 70)
    glints = glints * random.draw_log_uniform(0.01, 0.3, count)
    return (sharpness * cylinder + twist + glints) * random.draw_flag(0.78, count)
