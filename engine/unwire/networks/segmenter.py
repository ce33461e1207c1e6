"""The wire segmenter: finds wires in a frame that has no matte, in one pass at the plate's resolution."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from unwire.networks.config import UNetConfig
from unwire.networks.exposure import MIN_LEVEL, compress_highlights
from unwire.networks.unet import UNet

STRIDE = 32
"""The input's height and width must be multiples of this."""


class Segmentation(NamedTuple):
    """Each is [B, 1, H, W] unless stated."""

    wire_logit: Tensor
    centreline_logit: Tensor
    direction: Tensor
    """[B, 2, H, W]: the cosine and sine of twice the wire's angle from the x axis, with y down."""
    log_width: Tensor
    """The natural logarithm of the wire's visible width in pixels, blur included."""


def _compute_local_mean(x: Tensor) -> Tensor:
    """Return a smooth mean over about three cells of STRIDE pixels, at the resolution of `x`."""
    cells = F.avg_pool2d(F.avg_pool2d(F.avg_pool2d(x, 4), 4), STRIDE // 16)
    cells = F.avg_pool2d(F.pad(cells, (1, 1, 1, 1), mode="replicate"), 3, 1)
    return F.interpolate(cells, scale_factor=STRIDE, mode="bilinear")


class Segmenter(nn.Module):
    def __init__(self, config: UNetConfig) -> None:
        super().__init__()
        self.config = config
        self.bfloat16_layers = False
        self.body = UNet(4, 5, config)

    def forward(self, image: Tensor) -> Segmentation:
        """`image` [B, 3, H, W] is scene-linear and finite. Its exposure does not change the result."""
        image = image.clamp(min=0)
        level = _compute_local_mean(image.mean(1, keepdim=True)).clamp(min=MIN_LEVEL)
        log_ratio = torch.log(image / level + 0.05)
        luma = log_ratio.mean(1, keepdim=True)
        detail = luma - _compute_local_mean(luma)
        contrast = _compute_local_mean(detail.abs()) + 0.01
        features = torch.cat([log_ratio, compress_highlights(detail / contrast)], 1)
        with torch.autocast(image.device.type, torch.bfloat16, enabled=self.bfloat16_layers):
            output = self.body(features)
        wire, centreline, direction, log_width = output.float().split([1, 1, 2, 1], 1)
        return Segmentation(3 * wire - 3, 3 * centreline - 4, direction, log_width + 1.5)
