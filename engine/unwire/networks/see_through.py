"""The Raformer's layers that read the plate under the hole, to recover the image beneath a translucent wire."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from unwire.networks.blocks import LEAKY_SLOPE, init_near_zero, make_conv
from unwire.networks.config import UNetConfig
from unwire.networks.exposure import compress_highlights
from unwire.networks.filters import smooth_maps
from unwire.networks.line_features import average_along_matte
from unwire.networks.unet import UNet

_MAX_RESIDUAL = 8
"""In normalised units. A plate pixel further than this from the fill holds the wire and little else."""
_FEATURE_COUNT = 18
_DIFFUSION_RADII = (1, 3)


class ReadablePlate(NamedTuple):
    """The target's normalised pixels [B, 3, H, W], which are valid where `mask` [B, 1, H, W] is 1."""

    image: Tensor
    mask: Tensor
    slope: Tensor | None

    def subtract_image(self, image: Tensor) -> Tensor:
        return (self.image - image) * self.mask


class DetailRecovery(nn.Module):
    """Corrects a fill by its difference from the plate.

    A wire changes slowly along its length, so the mean of that difference along the hole is mostly wire, and the
    remainder is mostly detail that the fill lacks. The network predicts how much of each to add. Its output starts
    near the fill, so training can start from a Raformer that lacks it.
    """

    def __init__(self, takes_strips: bool) -> None:
        super().__init__()
        self.body = UNet(_FEATURE_COUNT, 16, UNetConfig(widths=(24, 32, 48), strips=takes_strips))
        self.skip = nn.Conv2d(_FEATURE_COUNT, 16, 1)
        self.head = nn.Sequential(nn.LeakyReLU(LEAKY_SLOPE), init_near_zero(make_conv(16, 12)))

    def forward(
        self, plate: ReadablePlate, fill: Tensor, log_error: Tensor, valid_mask: Tensor, uses_bfloat16: bool = False
    ) -> tuple[Tensor, Tensor]:
        """Return the corrected `fill` and `log_error`. `valid_mask` is 1 where `fill` is the plate itself."""
        known_mask = valid_mask + plate.mask
        exact = plate.subtract_image(fill)
        residual = exact.clamp(-_MAX_RESIDUAL, _MAX_RESIDUAL)
        means = average_along_matte(torch.cat([residual, fill], 1), plate.mask, known_mask, plate.slope)
        wire, fill_detail = means[:, :3] * plate.mask, (fill - means[:, 3:]) * plate.mask
        luma_detail = fill_detail.mean(1, keepdim=True)
        detail = residual - wire
        features = [
            fill.clamp(-_MAX_RESIDUAL, _MAX_RESIDUAL),
            compress_highlights(torch.cat([4 * residual, 4 * wire, 8 * detail, 4 * luma_detail], 1)),
            0.5 * torch.cat([residual.mean(1, keepdim=True), wire.mean(1, keepdim=True)], 1),
            0.5 * log_error.clamp(-8, 8) * plate.mask,
            plate.mask,
            1 - known_mask,
        ]
        x = torch.cat(features, 1)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=uses_bfloat16):
            output = self.head(self.body(x, plate.slope) + self.skip(x)).float() * plate.mask
        offset, gains = output.split([3, 9], 1)
        wire_gain, detail_gain, luma_gain, error_change, clean, colour_gain, confidence, *diffusion = gains.split(1, 1)
        correction = 0.3 * offset + wire_gain * wire + 2 * detail_gain * detail
        correction = correction + luma_gain * luma_detail + 2 * colour_gain * fill_detail
        # This saturates where there is no wire, so that the plate passes through exactly.
        gate = torch.sigmoid(6 * clean - 3)
        weights = torch.exp(3 * confidence.clamp(-3, 1)) * plate.mask
        weighted = torch.cat([(correction + gate * (exact - correction)) * weights, weights + valid_mask], 1)
        # Where the wire is opaque, the fill's error is best predicted from its error in the fringe.
        for radius, gain in zip(_DIFFUSION_RADII, diffusion, strict=True):
            sums, total = smooth_maps(weighted, radius).split([3, 1], 1)
            correction = correction + 4 * gain * sums / (total + 1e-3)
        return fill + correction + gate * (exact - correction), log_error + 2 * error_change
