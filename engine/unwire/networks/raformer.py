"""Raformer on a stack of tiles: align the reference frames, attend, blend their pixels, and decode a correction."""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from unwire.networks.alignment import estimate_flow
from unwire.networks.blocks import LEAKY_SLOPE, init_near_zero, make_soft_composite, make_soft_split, make_stage
from unwire.networks.config import WINDOWS_PER_SIDE, RaformerConfig
from unwire.networks.decoder import Decoder
from unwire.networks.exposure import normalise_stack
from unwire.networks.filters import resize_cells, upsample_maps
from unwire.networks.layer import RaformerLayer
from unwire.networks.raa import compute_blend_bias
from unwire.networks.resample import push_pull, sample_references, sample_sharply
from unwire.networks.see_through import DetailRecovery, ReadablePlate
from unwire.networks.windows import TOKENS_PER_SIDE


class Repair(NamedTuple):
    fill: Tensor
    """[B, 3, 96, W], scene-linear, without grain."""
    error: Tensor
    """[B, 1, 96, W], the fill's expected relative error."""
    scores: Tensor
    """[B, layers, T, 16], for RAA's windows in raster order."""
    kept: Tensor
    """[B, layers, T, 16], 1 or 0."""
    flow: Tensor
    """[B, T, 2, 96, W], (x, y) in pixels from a target pixel to where each frame was sampled."""
    weights: Tensor
    """[B, T, 1, 96, W], each frame's weight in the blend."""
    blend: Tensor
    """[B, 3, 96, W], the scene-linear blend before the decoder's correction. For training only."""
    demand: Tensor
    """[B, T, 16], how much of the hole each window would fill if all were kept. For training only."""
    level: Tensor
    """[B, 1, 1, 1], a quarter of the target's mean brightness. For training only."""


def _softmax_frames(target_logits: Tensor, reference_logits: Tensor) -> Tensor:
    """An explicit softmax over frames, because ONNX Runtime's is slow on any axis but the last."""
    logits = torch.cat([target_logits, reference_logits], 1)
    exponentials = (logits - logits.detach().amax(1, keepdim=True)).clamp(min=-30).exp()
    return exponentials / exponentials.sum(1, keepdim=True)


def _average_hole_windows(maps: Tensor, holes: Tensor) -> Tensor:
    """Return [B, T, 16]: the mean of `maps` in each of RAA's windows, counting only the target's hole."""
    return resize_cells(maps * holes[:, :1], WINDOWS_PER_SIDE, WINDOWS_PER_SIDE).flatten(2)


class Raformer(nn.Module):
    def __init__(self, config: RaformerConfig) -> None:
        super().__init__()
        self.config = config
        self.bfloat16_layers = False
        """Run the learned layers in bfloat16. Pixels and flow stay in float32."""
        channels, width = config.channels, config.width
        self.encoder = nn.Sequential(
            nn.Conv2d(8, channels // 2, 4, 2, 1),
            nn.LeakyReLU(LEAKY_SLOPE),
            make_stage(channels // 2, channels, 2),
            make_stage(channels, channels),
        )
        self.split = make_soft_split(channels, width)
        self.composite = make_soft_composite(width, channels)
        self.position = nn.Parameter(0.02 * torch.randn(TOKENS_PER_SIDE, TOKENS_PER_SIDE, width))
        self.role = nn.Parameter(0.02 * torch.randn(2, 1, 1, width))
        # Alternating window sizes carry information across window borders.
        self.layers = nn.ModuleList(RaformerLayer(config, (4, 3)[index % 2]) for index in range(config.depth))
        self.norm = nn.LayerNorm(width)
        self.head = nn.Sequential(
            make_stage(channels, channels), init_near_zero(nn.Conv2d(channels, 12, 1)), nn.PixelShuffle(2)
        )
        self.decoder = Decoder(channels, config.strips)
        if config.see_through:
            self.recovery = DetailRecovery(config.strips)

    def forward(
        self, frames: Tensor, holes: Tensor, readable: Tensor | None = None, slope: Tensor | None = None
    ) -> Repair:
        """Fill frame 0 of scene-linear `frames` [B, T, 3, 96, W], where `holes` [B, T, 1, 96, W] is 1.

        The other frames are references, in any order. A missing reference is all hole. A see-through network also reads
        frame 0 where `readable` [B, 1, 96, W] is 1, which must be inside its hole. W is 96 for a tile. A strip is
        narrower, and has a `slope` [B].
        """
        valid_mask = 1 - holes
        x, exposure = normalise_stack(frames, valid_mask)
        x = push_pull(x, valid_mask)
        target = x[:, :1]
        target_valid = valid_mask[:, :1]
        references = torch.cat([x[:, 1:], valid_mask[:, 1:]], 2)

        flow = estimate_flow(x.mean(2, keepdim=True), valid_mask)
        warped, valid = sample_references(references, flow, slope)
        warped, valid = torch.cat([target, warped], 1), torch.cat([target_valid, valid], 1)
        coverage = _average_hole_windows(valid, holes)
        difference = (warped - target) * (3 * valid * target_valid)
        aligned = torch.cat([warped, difference, valid, target_valid.expand_as(valid)], 2)
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.bfloat16_layers):
            context, head, scores, kept = self.run_transformer(aligned, coverage)
        head = upsample_maps(head.float())

        flow = flow + 2 * head[:, 1:, :2]
        warped, valid = sample_sharply(references, flow, slope)
        warped, valid = torch.cat([target, warped], 1), torch.cat([target_valid, valid], 1)
        logits = 3 * head[:, :, 2:]
        target_logits, reference_logits = logits[:, :1] - 4, logits[:, 1:] + 8 * (valid[:, 1:] - 1)
        unmasked_weights = _softmax_frames(target_logits, reference_logits).detach()
        demand = _average_hole_windows(unmasked_weights, holes)
        if self.config.placement == "in-place":
            reference_logits = reference_logits + compute_blend_bias(kept[:, -1, 1:], x.shape[-1])
        weights = _softmax_frames(target_logits, reference_logits)
        blend = (weights * warped).sum(1)
        blend_mask = (weights * valid).sum(1)
        variation = (weights * (warped - blend[:, None]).abs()).sum(1).sum(1, keepdim=True)

        target, target_valid = x[:, 0], valid_mask[:, 0]
        # Interpolate the blend's error across the hole, to compensate for lighting changes between frames.
        matched = blend + push_pull(target - blend, target_valid)
        residual = (target - blend) * (3 * target_valid)
        decoder_inputs = [target, blend, residual, matched, target_valid, blend_mask, weights[:, 0], variation]
        with torch.autocast(x.device.type, torch.bfloat16, enabled=self.bfloat16_layers):
            out = self.decoder(torch.cat(decoder_inputs, 1), context, slope).float()
        fill, log_error = matched + out[:, :3] * exposure.detail, out[:, 3:]
        if self.config.see_through and readable is not None:
            image = exposure.normalise_image(torch.where(readable > 0, frames[:, 0], 0))
            plate = ReadablePlate(image, readable, slope)
            fill = fill + (target - fill) * target_valid
            recovered, log_error = self.recovery(plate, fill, log_error, target_valid, self.bfloat16_layers)
            fill = fill + (recovered - fill) * exposure.detail
        return Repair(
            fill=exposure.denormalise_image(fill),
            error=torch.exp(log_error.clamp(max=10) - 2) * exposure.spread,
            scores=scores,
            kept=kept,
            flow=torch.cat([torch.zeros_like(flow[:, :1]), flow], 1),
            weights=weights,
            blend=exposure.denormalise_image(blend),
            demand=demand,
            level=exposure.level,
        )

    def run_transformer(self, aligned: Tensor, coverage: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Return the target's features, half-size flow corrections and blend logits, scores, and kept flags."""
        b, t = aligned.shape[:2]
        features = self.encoder(aligned.flatten(0, 1))
        tokens = self.split(features).permute(0, 2, 3, 1).unflatten(0, (b, t)).float()
        tokens = tokens + self.position.narrow(1, (TOKENS_PER_SIDE - tokens.shape[3]) // 2, tokens.shape[3])
        tokens = torch.cat([tokens[:, :1] + self.role[0], tokens[:, 1:] + self.role[1]], 1)
        scores: list[Tensor] = []
        kept: list[Tensor] = []
        for layer in self.layers:
            tokens, score, selected = layer(tokens, kept[-1] if kept else None, coverage)
            scores.append(score)
            kept.append(selected)
        features = features + self.composite(self.norm(tokens).flatten(0, 1).permute(0, 3, 1, 2))
        head = self.head(features).unflatten(0, (b, t))
        return features.unflatten(0, (b, t))[:, 0], head, torch.stack(scores, 1), torch.stack(kept, 1)
