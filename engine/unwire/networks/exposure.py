"""Normalisation of scene-linear RGB and its inverse, which make a fill invariant to exposure."""

from typing import NamedTuple

import torch
from torch import Tensor

MIN_LEVEL = 1e-20
FLAT_CONTRAST = 0.01
"""The contrast below which a tile counts as flat, after `compress_highlights`."""


def _compute_sign(x: Tensor) -> Tensor:
    """Replaces torch.sign, whose ONNX Runtime kernel is not vectorised."""
    return (x.detach() * 1e30).clamp(-1, 1)


def compress_highlights(x: Tensor) -> Tensor:
    """Linear near zero and logarithmic beyond, for either sign."""
    return _compute_sign(x) * torch.log(1 + x.abs())


def expand_highlights(x: Tensor) -> Tensor:
    return _compute_sign(x) * (torch.exp(x.abs().clamp(max=30)) - 1)


class Exposure(NamedTuple):
    """One stack's brightness, colour and contrast, each [B, 1 or 3, 1, 1]."""

    level: Tensor
    mean: Tensor
    contrast: Tensor

    @property
    def spread(self) -> Tensor:
        return self.contrast + 0.05

    @property
    def detail(self) -> Tensor:
        """The gain of the decoder's correction: 0 on a flat tile, rising to 1 at FLAT_CONTRAST."""
        return (self.contrast / FLAT_CONTRAST).clamp(max=1)

    def normalise_image(self, linear_rgb: Tensor) -> Tensor:
        """The inverse of `denormalise_image`."""
        return (compress_highlights(linear_rgb / self.level) - self.mean) / self.spread

    def denormalise_image(self, x: Tensor) -> Tensor:
        """Convert a normalised image [B, 3, size, size] to scene-linear RGB."""
        return expand_highlights(x * self.spread + self.mean) * self.level


def normalise_stack(frames: Tensor, valid_mask: Tensor) -> tuple[Tensor, Exposure]:
    """Normalise `frames` [B, T, 3, size, size] by the target's valid pixels. Invalid pixels are zeroed first."""
    frames = torch.where(valid_mask > 0, frames, 0)
    # Reference frames have a small weight, which matters only if the target has no valid pixel.
    weights = torch.cat([valid_mask[:, :1], 1e-3 * valid_mask[:, 1:]], 1).flatten(3)
    weights = weights / weights.sum(3, keepdim=True).sum(1, keepdim=True).clamp(min=1e-6)

    def compute_mean(x: Tensor) -> Tensor:
        return (x.flatten(3) * weights).sum(3, keepdim=True).sum(1)[..., None]

    # Clamp instead of adding an epsilon: the exporter's optimiser drops so small a term.
    level = (compute_mean(frames.abs()).mean(1, keepdim=True) / 4).clamp(min=MIN_LEVEL)
    x = compress_highlights(frames / level[:, None])
    mean = compute_mean(x)
    x = x - mean[:, None]
    exposure = Exposure(level, mean, compute_mean(x * x).mean(1, keepdim=True).sqrt())
    return x / exposure.spread[:, None], exposure
