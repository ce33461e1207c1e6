"""Batches for each of the three networks: wires rendered over backgrounds, with inputs and ground truth."""

import dataclasses
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from unwire.networks.config import MAX_GROWTH
from unwire.networks.filters import smooth_maps
from unwire.training.wires.backgrounds import Backgrounds
from unwire.training.wires.camera import record_frames
from unwire.training.wires.geometry import WireGeometry, compute_opacity, sample_artist_mattes, sample_geometry
from unwire.training.wires.random_table import RandomTable
from unwire.training.wires.shading import composite_wires


class RaformerBatch(NamedTuple):
    """The first three fields are the network's inputs."""

    frames: Tensor
    holes: Tensor
    readable: Tensor
    truth: Tensor
    """[B, 3, S, S]: the target without its wires."""
    target_mask: Tensor
    """[B, 1, S, S]: the part of the hole that a render would use."""


class RefinerBatch(NamedTuple):
    """The first three fields are the network's inputs. All but `image` are [B, 1, S, S]."""

    image: Tensor
    matte: Tensor
    valid: Tensor
    target_mask: Tensor
    """The matte, grown by MAX_GROWTH."""
    hole: Tensor
    hole_weight: Tensor
    """The cost of misclassifying each pixel. A flat background is easy to fill, so replacing it costs little."""
    opacity: Tensor


class SegmenterBatch(NamedTuple):
    """`image` is the network's input. The next four fields are the ground truth of its outputs."""

    image: Tensor
    wire: Tensor
    centreline: Tensor
    direction: Tensor
    log_width: Tensor
    weight: Tensor
    """1 off the wires. Falls to 0 on one that is too faint to see, and is lower on a thick one than on a thin one."""


def synthesise_raformer_batch(backgrounds: Backgrounds) -> RaformerBatch:
    """Holes are like those of the matte refiner: close to the wire, and sometimes loose or on no wire."""
    clean, valid, foreground_alpha, frame_offsets = backgrounds
    batch_size, frame_count, _, _, size = clean.shape
    random, count = RandomTable(batch_size, clean.device), 2
    geometry = sample_geometry(
        random, size, count, spread=7, object_probability=0.12, max_width=26, favours_diagonals=True
    )
    is_marked = _draw_presence(random, count, 0.22)
    span = _compute_span(geometry, random.draw_uniform(-size / 8, 4 * size, count))
    visibility = is_marked * random.draw_flag(0.88, count) * span * _draw_occlusion(random, foreground_alpha, count)
    plate = composite_wires(random, clean[:, 0], geometry, compute_opacity(geometry) * visibility)
    recording = record_frames(random, plate, clean, codec_probability=0.35)

    padding = random.draw_uniform(-0.7, 2.2, count) + recording.halo_radius
    padding = padding + random.draw_flag(0.15, count) * random.draw_log_uniform(1, 10, count)
    radius = geometry.radius + padding + 0.4 * random.draw_wave(geometry.along + 2 * geometry.across, 8, 90)
    time = frame_offsets[..., None, None, None]
    velocity = geometry.speed * (1 + 0.002 * random.draw_normal(count) * geometry.along)
    jitter = 0.5 * random.draw_normal(frame_count)[:, :, None] * (time != 0)
    distance = (geometry.across[:, None] - velocity[:, None] * time - jitter).abs()
    wire_holes = ((distance < radius[:, None]) * (is_marked * (span > 1e-4))[:, None]).amax(2, keepdim=True)

    holdout = ((foreground_alpha > 0.5) * random.draw_flag(0.12))[:, None]
    usable = valid * (1 - holdout)
    frame_index = torch.arange(frame_count, device=clean.device)[:, None, None, None]
    draw = random.draw_uniform(0, 1)[:, None]
    is_absent = ((draw < 0.2) & (frame_index > 2)) | ((draw < 0.04) & (frame_index > 0))
    target_mask = (wire_holes * usable)[:, 0]
    is_readable = random.draw_uniform(0, 1) > 0.07 + 0.6 * geometry.is_object[:, :1]
    return RaformerBatch(
        frames=torch.cat([recording.plate[:, None], recording.clean_frames[:, 1:]], 1),
        holes=1 - (1 - wire_holes) * usable * ~is_absent,
        readable=target_mask * is_readable,
        truth=recording.clean_frames[:, 0],
        target_mask=target_mask,
    )


def synthesise_refiner_batch(backgrounds: Backgrounds) -> RefinerBatch:
    """Some mattes have no wire or a partly hidden one, and some unmarked wires cross or run beside a matte."""
    clean, valid, foreground_alpha, _ = backgrounds
    batch_size, _, _, _, size = clean.shape
    random, count = RandomTable(batch_size, clean.device), 3
    geometry = sample_geometry(random, size, count, spread=8, object_probability=0.08, max_width=28)
    is_marked = _draw_presence(random, count, 0.2)
    end = random.draw_uniform(-size / 4, 3 * size, count)
    matte_end = end + torch.lerp(
        random.draw_uniform(-4, 12, count), random.draw_uniform(-30, 90, count), random.draw_flag(0.4, count)
    )
    mattes = sample_artist_mattes(random, geometry) * is_marked * (geometry.along < matte_end.clamp(min=0))
    matte = mattes.amax(1, keepdim=True) * valid[:, 0]

    # An unmarked wire that lies mostly inside another's matte could not be told from a marked one.
    opacity = compute_opacity(geometry) * _compute_span(geometry, end)
    overlap = (opacity * _dilate_mask(matte, 3)).sum((2, 3), keepdim=True) / (opacity.sum((2, 3), keepdim=True) + 1)
    is_unmarked = (1 - is_marked) * random.draw_flag(0.12, count) * (overlap < 0.35) * (1 - geometry.is_object)
    background = composite_wires(random, clean[:, 0], geometry, opacity * is_unmarked)

    exists = is_marked * torch.maximum(random.draw_flag(0.84, count), geometry.is_object)
    unoccluded = torch.maximum(_draw_occlusion(random, foreground_alpha, count), geometry.is_object)
    opacity = opacity * exists * unoccluded * _draw_strength(random, count, 0.08)
    plate = composite_wires(random, background, geometry, opacity)
    recording = record_frames(random, plate, background[:, None], codec_probability=0.35)

    # A halo or ringing belongs to the hole where the background's texture does not mask it.
    # It is measured outside the wires only: smoothing would otherwise spread their own change over clean pixels.
    is_outside = 1 - ((geometry.across.abs() < geometry.radius) * exists).amax(1, keepdim=True)
    halo_change = smooth_maps(recording.recorded_change * is_outside, 1) / (smooth_maps(is_outside, 1) + 1e-3)
    has_halo = halo_change > 1.2 / 255 + 0.5 * recording.texture
    is_inside = geometry.across.abs() < geometry.radius + has_halo * (recording.halo_radius + 2)
    holes = is_inside * exists * (unoccluded > 0.03) * (geometry.along < end + 2 * geometry.defocus + 1)
    hole = torch.maximum(holes, mattes * geometry.is_object).amax(1, keepdim=True)
    cost = _compute_visibility(recording.wire_contrast).clamp(min=0.15)
    cost = cost * (1 + 4 * (recording.wire_contrast / 0.04).clamp(max=1))
    return RefinerBatch(
        image=recording.plate,
        matte=matte,
        valid=valid[:, 0],
        target_mask=_dilate_mask(matte, MAX_GROWTH) * valid[:, 0],
        hole=hole,
        hole_weight=torch.where(hole > 0, cost, (recording.texture / 0.008).clamp(0.3, 2)),
        opacity=opacity.amax(1, keepdim=True),
    )


def synthesise_segmenter_batch(backgrounds: Backgrounds) -> SegmenterBatch:
    clean, _, foreground_alpha, _ = backgrounds
    batch_size, _, _, _, size = clean.shape
    random, count = RandomTable(batch_size, clean.device), 3
    background = _add_distractors(random, clean[:, 0], foreground_alpha)
    geometry = sample_geometry(random, size, count, spread=size / 4, object_probability=0, max_width=30)
    visibility = _draw_presence(random, count, 0.5) * random.draw_flag(0.8)
    visibility = visibility * _compute_span(geometry, random.draw_uniform(-size / 8, 2 * size, count))
    visibility = visibility * _draw_occlusion(random, foreground_alpha, count)
    opacity = compute_opacity(geometry) * visibility * _draw_strength(random, count, 0.1)
    plate = composite_wires(random, background, geometry, opacity)
    recording = record_frames(random, plate, background[:, None], codec_probability=0.6)

    half_width = geometry.radius - geometry.defocus
    wires = torch.sigmoid(4 * (half_width - geometry.across.abs())) * visibility
    centrelines = torch.exp(-0.5 * (geometry.across / (0.8 + 0.12 * half_width)) ** 2) * visibility
    shares = centrelines / (centrelines.sum(1, keepdim=True) + 1e-6)
    wire = wires.amax(1, keepdim=True)
    direction = [(shares * function(2 * geometry.angle)).sum(1) for function in (torch.cos, torch.sin)]
    # On a textured background, a faint wire cannot be told from the texture, and only adds noise to the gradient.
    salience = _compute_visibility(recording.wire_contrast / (1 + 90 * recording.texture)) ** 2
    width = (shares * 2 * half_width).sum(1, keepdim=True)
    return SegmenterBatch(
        image=recording.plate,
        wire=wire,
        centreline=centrelines.amax(1, keepdim=True),
        direction=torch.stack(direction, 1),
        log_width=(shares * (2 * half_width).log()).sum(1, keepdim=True),
        weight=torch.lerp(torch.ones_like(wire), salience * (5 / (width + 1e-3)).sqrt().clamp(max=1.4), wire),
    )


def _add_distractors(random: RandomTable, image: Tensor, foreground_alpha: Tensor) -> Tensor:
    """Add lines that are not wires, drawn as wires are: short folds, crooked branches, seams and a rim light.

    Without them, a network can learn to detect the renderer instead of the shape of a wire.
    """
    size, count = image.shape[-1], 2
    geometry = sample_geometry(random, size, count, spread=size / 4, object_probability=0, max_width=14)
    along = geometry.along - random.draw_uniform(-size / 3, size / 3, count)
    is_crooked = random.draw_flag(0.4, count)
    bends = 2.5 * random.draw_wave(along, 50, 130) + 0.8 * random.draw_wave(along, 14, 45)
    across = geometry.across + is_crooked * bends * random.draw_uniform(0.8, 2.5, count)
    across = across + (1 - is_crooked) * 0.004 * random.draw_normal(count) * along**2
    length = random.draw_uniform(8, 36, count) * (1 + 4 * is_crooked)
    taper = (1 - (along / length) ** 2).clamp(min=0)
    geometry = dataclasses.replace(geometry, across=across, width=geometry.width * (0.2 + 0.8 * taper))
    opacity = compute_opacity(geometry) * taper.sqrt() * random.draw_flag(0.35, count)
    rim = 4 * foreground_alpha * (1 - foreground_alpha) * random.draw_flag(0.3)
    opacity = torch.cat([opacity[:, :1], torch.maximum(opacity[:, 1:], rim * random.draw_uniform(0.2, 1))], 1)
    return composite_wires(random, image, geometry, opacity)


def _draw_presence(random: RandomTable, count: int, probability: float) -> Tensor:
    """Return 1 for the first wire, and for wire n with `probability` to the power n."""
    index = torch.arange(count, device=random.device)[:, None, None]
    return (random.draw_uniform(0, 1, count) < probability**index).float()


def _draw_occlusion(random: RandomTable, foreground_alpha: Tensor, count: int) -> Tensor:
    """Return the visible fraction of each wire, some of which pass behind the foreground."""
    return 1 - foreground_alpha * random.draw_flag(0.5, count)


def _draw_strength(random: RandomTable, count: int, probability: float) -> Tensor:
    """Return a factor for each wire's opacity: with `probability`, that of a shadow or an incomplete repair."""
    return random.draw_log_uniform(0.08, 0.7, count) ** random.draw_flag(probability, count)


def _compute_span(geometry: WireGeometry, end: Tensor) -> Tensor:
    """Return 1 before the position `end` along each wire, falling to 0 after it."""
    return torch.sigmoid(1.7 * (end - geometry.along) / geometry.defocus)


def _dilate_mask(mask: Tensor, radius: int) -> Tensor:
    side = 2 * radius + 1
    return F.max_pool2d(F.max_pool2d(mask, (side, 1), 1, (radius, 0)), (1, side), 1, (0, radius))


def _compute_visibility(wire_contrast: Tensor) -> Tensor:
    """Return 0 to 1: whether a wire changes any pixel within about 10 pixels by 4 of 255 codes."""
    nearby = F.max_pool2d(F.max_pool2d(wire_contrast, 4), 5, 1, 2)
    return (F.interpolate(nearby, scale_factor=4) * (255 / 4)).clamp(max=1)
