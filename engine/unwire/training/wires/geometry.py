"""The shape and opacity of rendered wires, and the mattes that an artist would draw for them."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from unwire.training.wires.random_table import RandomTable


@dataclass(frozen=True)
class WireGeometry:
    """Each field broadcasts to [B, wire count, S, S]. Lengths are in pixels."""

    along: Tensor
    """The position along the wire."""
    across: Tensor
    """The signed distance from the centreline."""
    angle: Tensor
    width: Tensor
    motion_blur: Tensor
    defocus: Tensor
    """The standard deviation of the lens blur."""
    speed: Tensor
    """Pixels per frame, across the wire and relative to the background."""
    is_object: Tensor
    """1 for a strap, pole or shackle, which has a texture and an uneven outline."""

    @property
    def radius(self) -> Tensor:
        """The distance from the centreline at which the opacity has fallen to about 1%."""
        return (self.width + self.motion_blur) / 2 + 2 * self.defocus


def sample_geometry(
    random: RandomTable,
    size: int,
    count: int,
    *,
    spread: float,
    object_probability: float,
    max_width: float,
    favours_diagonals: bool = False,
) -> WireGeometry:
    """`spread` is the standard deviation of the first wire's distance from the centre. Others often run beside it.

    Three wires in ten lie near an axis or, with `favours_diagonals`, near a diagonal, where strips are sheared most.
    """
    is_secondary = (torch.arange(count, device=random.device) > 0).float()[:, None, None]
    is_parallel = random.draw_flag(0.35, count) * is_secondary
    turns = random.draw_uniform(0, 4, count)
    favoured = turns.floor() + 0.5 * favours_diagonals + 0.08 * random.draw_normal(count)
    turns = torch.lerp(turns, favoured, random.draw_flag(0.3, count))
    angle = torch.lerp(turns, turns[:, :1] + 0.04 * random.draw_normal(count), is_parallel) * (math.pi / 2)
    offset = random.draw_normal(count) * (spread + is_secondary * max(0, size / 4 - spread))
    offset = torch.lerp(offset, offset[:, :1] + 14 * random.draw_normal(count), is_parallel)

    axis = torch.arange(size, device=random.device) - (size - 1) / 2
    x, y = axis, axis[:, None]
    along = x * angle.cos() + y * angle.sin()
    curvature = random.draw_normal(count) * random.draw_log_uniform(1e-5, 1.2e-3, count)
    frequency = random.draw_log_uniform(0.01, 0.07, count)
    max_slope = random.draw_uniform(0, 0.8, count) * random.draw_flag(0.12, count)
    phase = along * frequency + random.draw_uniform(0, math.tau, count)
    slope = 2 * curvature * along + max_slope * phase.cos()
    displacement = offset + curvature * along**2 + max_slope / frequency * phase.sin()
    across = (y * angle.cos() - x * angle.sin() - displacement) * torch.rsqrt(1 + slope**2)

    width = random.draw_log_uniform(0.7, 7, count)
    width = torch.lerp(width, random.draw_log_uniform(5, max_width, count), random.draw_flag(0.27, count))
    knot_position = (along - random.draw_uniform(-size / 2, size / 2, count)) / random.draw_log_uniform(2, 14, count)
    knot = random.draw_flag(0.08, count) * random.draw_uniform(2, 9, count) * torch.exp(-(knot_position**2))
    width = width * (1 + random.draw_uniform(0, 0.1, count) * random.draw_wave(along, 20, 400)) + knot
    is_object = random.draw_flag(object_probability, count)
    outline = 0.6 * random.draw_wave(along + across, 40, 200) + 0.3 * random.draw_wave(along - across, 12, 60)
    object_width = random.draw_uniform(10, 50, count) * (1 + outline * random.draw_flag(0.6, count))
    # A pole is wider than a tile, which then shows one of its edges.
    extra_width = random.draw_uniform(0, 150, count) * random.draw_flag(0.3, count) * is_object
    width = torch.lerp(width, object_width, is_object) + extra_width
    across = across + extra_width / 2

    # Resized video has stair-step edges, with one step for each pixel that the wire moves sideways.
    is_steep = angle.sin().abs() > angle.cos().abs()
    stair_phase = math.tau * torch.where(is_steep, x + across / angle.sin(), y - across / angle.cos())
    aliasing = random.draw_uniform(0, 0.2, count) * random.draw_flag(0.3, count)
    across = across + aliasing * torch.sin(stair_phase + random.draw_uniform(0, math.tau, count))
    width = width + aliasing * width.clamp(max=2) * torch.sin(stair_phase + random.draw_uniform(0, math.tau, count))

    speed = random.draw_log_uniform(0.25, 30, count) * random.draw_flag(0.78)
    sweep = torch.lerp(speed, random.draw_log_uniform(0.5, 20, count), random.draw_flag(0.12, count))
    sweep = sweep * random.draw_uniform(0.1, 0.7, count) * (1 + 0.3 * random.draw_wave(along, 300, 2000))
    defocus = random.draw_uniform(0.4, 1.1, count) + random.draw_flag(0.2, count) * random.draw_uniform(0, 2.2, count)
    # A rendered or point-sampled wire has no antialiasing.
    is_filtered = random.draw_flag(0.96)
    sweep, defocus = sweep * is_filtered, 0.03 + defocus * is_filtered
    return WireGeometry(along, across, angle + slope.atan(), width, sweep + 0.25, defocus, speed, is_object)


def compute_opacity(geometry: WireGeometry) -> Tensor:
    """Return the convolution of the wire's width, its motion blur and a Gaussian, at each pixel."""
    sigma = geometry.defocus

    def integrate_twice(shift: Tensor) -> Tensor:
        z = (shift - geometry.across.abs()) / sigma
        return z * torch.special.ndtr(z) + torch.exp(-z * z / 2) / math.sqrt(math.tau)

    outer = (geometry.width + geometry.motion_blur) / 2
    inner = (geometry.width - geometry.motion_blur) / 2
    total = integrate_twice(outer) + integrate_twice(-outer) - integrate_twice(inner) - integrate_twice(-inner)
    return (total * sigma / geometry.motion_blur).clamp(0, 1)


def sample_artist_mattes(random: RandomTable, geometry: WireGeometry) -> Tensor:
    """Return a mask for each wire, of unlimited length: exact, loose, too tight, off-centre or ragged."""
    count = geometry.along.shape[1]
    style = random.draw_uniform(0, 1, count)
    loose_padding = random.draw_log_uniform(1, 15, count)
    tight_padding = -(geometry.radius * random.draw_uniform(0.1, 0.7, count)).clamp(max=6)
    padding = torch.where(style < 0.25, tight_padding, random.draw_uniform(-0.5, 1.5, count))
    padding = torch.where(style > 0.45, loose_padding, padding)
    drift = random.draw_uniform(-0.6, 0.6, count) + 0.3 * random.draw_wave(geometry.along, 60, 600)
    drift = drift * (padding.clamp(min=0) + 3 * random.draw_flag(0.3, count))
    roughness = random.draw_flag(0.25, count) * random.draw_uniform(0.3, 1.5, count)
    roughness = roughness * random.draw_wave(geometry.along + 2 * geometry.across, 4, 40)
    return ((geometry.across - drift).abs() < (geometry.radius + padding + roughness).clamp(min=0.8)).float()
