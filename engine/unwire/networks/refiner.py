"""The matte refiner: finds the wire under and beside an artist's matte, from one tile of one frame."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from unwire.networks.config import UNetConfig
from unwire.networks.exposure import compress_highlights, normalise_stack
from unwire.networks.line_features import LINE_FEATURE_COUNT, compute_line_features
from unwire.networks.resample import push_pull
from unwire.networks.unet import UNet


class Refinement(NamedTuple):
    """Each is [B, 1, 96, W]."""

    hole_logit: Tensor
    """Whether the pixel belongs to a marked wire, its fringe or a marked object."""
    opacity_logit: Tensor


class Refiner(nn.Module):
    def __init__(self, config: UNetConfig) -> None:
        super().__init__()
        self.config = config
        self.bfloat16_layers = False
        self.body = UNet(8 + LINE_FEATURE_COUNT, 2, config)

    def forward(self, image: Tensor, matte: Tensor, valid: Tensor, slope: Tensor | None = None) -> Refinement:
        """`image` [B, 3, 96, W] is scene-linear, and is read where `valid` is 1. `matte` and `valid` are 0 or 1."""
        background_mask = valid * (1 - matte)
        # The second copy sets the exposure only if the matte covers the whole tile.
        stack, _ = normalise_stack(torch.stack([image, image], 1), torch.stack([background_mask, valid], 1))
        smooth_fill = push_pull(stack[:, 0], background_mask)
        residual = (stack[:, 1] - smooth_fill) * valid
        complete = smooth_fill + residual
        features = torch.cat([compress_highlights(complete), compress_highlights(3 * residual), matte, 1 - valid], 1)
        features = torch.cat([features, compute_line_features(complete, residual, matte, valid, slope)], 1)
        with torch.autocast(image.device.type, torch.bfloat16, enabled=self.bfloat16_layers):
            output = self.body(features, slope)
        hole, opacity = output.float().split(1, 1)
        return Refinement(hole_logit=4 * hole, opacity_logit=4 * opacity - 2)
