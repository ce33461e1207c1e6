"""The Raformer's optimisers and training step."""

import copy
import dataclasses

import torch
from torch import Tensor, nn

from unwire.networks.discriminator import TemporalPatchDiscriminator
from unwire.networks.raformer import Raformer
from unwire.training import losses, optimisers
from unwire.training.base_trainer import BaseTrainer, apply_gradients, set_learning_rate
from unwire.training.samples import Batch
from unwire.training.settings import TrainingSettings

MAX_GRADIENT_NORM = 0.25
FINE_TUNE_RATE_SCALE = 5
"""The learning-rate multiplier for RAA and SFA when fine-tuning, where they may be newly initialised."""


def _in_raa_or_sfa(name: str) -> bool:
    return ".raa." in name or ".sfa." in name


def _make_adamw(network: Raformer, rate_scale: float) -> torch.optim.Optimizer:
    parameters = list(network.named_parameters())
    groups = [
        {"params": [weight for name, weight in parameters if _in_raa_or_sfa(name) == is_scaled], "pace": scale}
        for is_scaled, scale in ((False, 1), (True, rate_scale))
    ]
    return torch.optim.AdamW(groups, 0, (0.9, 0.99), weight_decay=0.02, fused=True)


def transfer_weights(network: Raformer, source: Raformer) -> None:
    """Copy the compatible weights of `source`.

    RAA and SFA weights are skipped if the placement differs. A shallower `network` takes evenly spaced layers, because
    the first and the late ones matter most.
    """
    depth, source_depth = network.config.depth, source.config.depth
    if depth < source_depth:
        source = copy.deepcopy(source)
        source.layers = nn.ModuleList(source.layers[index * source_depth // depth] for index in range(depth))
    placement_differs = network.config.placement != source.config.placement
    state = network.state_dict()
    compatible = {
        name: weight
        for name, weight in source.state_dict().items()
        if name in state and state[name].shape == weight.shape and not (placement_differs and _in_raa_or_sfa(name))
    }
    network.load_state_dict(compatible, strict=False)


class RaformerTrainer(BaseTrainer[Raformer, Batch]):
    def __init__(
        self,
        settings: TrainingSettings,
        start: Raformer | None,
        device: torch.device,
        *,
        bfloat16: bool = False,
        teacher: Raformer | None = None,
    ) -> None:
        torch.manual_seed(settings.seed)
        self.settings = settings
        network = Raformer(settings.network)
        if start:
            transfer_weights(network, start)
        network.bfloat16_layers = bfloat16
        super().__init__(network, device)
        self._teacher = teacher and teacher.to(device).eval().requires_grad_(False)
        if self._teacher:
            self._teacher.bfloat16_layers = bfloat16
        if settings.optimiser == "muon":
            self._optimisers = optimisers.make_muon_optimisers(network)
        else:
            self._optimisers = [_make_adamw(network, FINE_TUNE_RATE_SCALE if start else 1)]
        self._checkpoint_parts |= dict(zip(("optimiser", "second_optimiser"), self._optimisers, strict=False))
        self._loss_weights = dataclasses.asdict(settings.losses)
        if settings.network.placement != "in-place":
            self._loss_weights["ranking"] = 0
        self._discriminator: nn.Module | None = None
        if settings.losses.adversarial:
            self._discriminator = TemporalPatchDiscriminator(max(4, settings.network.channels // 4)).to(device)
            self._discriminator_optimiser = torch.optim.Adam(self._discriminator.parameters(), 1e-4, (0.0, 0.99))
            self._checkpoint_parts |= {"judge": self._discriminator, "judge_optimiser": self._discriminator_optimiser}

    def _train_batch(self, batch: Batch, budget_fraction: float) -> tuple[dict[str, Tensor], float]:
        rate = self.settings.rate * self._get_cosine_scale(budget_fraction)
        set_learning_rate(self._optimisers, rate)
        repair = self.network(batch.frames, batch.holes)
        teacher_repair = self._teacher(batch.frames, batch.holes) if self._teacher else None
        terms = losses.compute_reconstruction_losses(repair, batch, teacher_repair)
        if self._discriminator:
            real, fake = losses.make_discriminator_clips(repair.fill, batch)
            terms["discriminator"] = losses.discriminator_hinge(self._discriminator.requires_grad_(True), real, fake)
            apply_gradients(terms["discriminator"], self._discriminator, [self._discriminator_optimiser], 5)
            terms["adversarial"] = losses.generator_hinge(self._discriminator.requires_grad_(False), fake)
        terms["total"] = torch.stack(
            [weight * terms[name] for name, weight in self._loss_weights.items() if weight]
        ).sum()
        apply_gradients(terms["total"], self.network, self._optimisers, MAX_GRADIENT_NORM)
        return terms, rate
