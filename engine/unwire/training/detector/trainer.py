"""The detector's training step, and the paper's two losses."""

import torch
from torch import Tensor, nn

from unwire.networks.mumpy.config import SWITCHES
from unwire.networks.mumpy.network import Mumpy
from unwire.training import optimisers
from unwire.training.base_trainer import BaseTrainer, apply_gradients, set_learning_rate
from unwire.training.detector.settings import DetectorSettings

FOCAL_GAMMA = 2
SWITCH_DROPOUT = 0.04
"""The probability that a view, or DWTI, is disabled for a sample, so that the network works without it."""
MAX_GRADIENT_NORM = 1.0
FALSE_POSITIVE_WEIGHT = 3.0
"""Real frames have a much lower fraction of repaired pixels than the examples."""


def compute_iou_loss(logits: Tensor, truth: Tensor, weights: Tensor | float = 1) -> Tensor:
    """The paper's Eq. 3, pooled over the batch so that false positives on untouched tiles count."""
    probability = logits.sigmoid() * weights
    intersection = (probability * truth).sum()
    return 1 - (intersection + 1) / ((probability + truth).sum() - intersection + 1)


def compute_focal_loss(logits: Tensor, truth: Tensor, weights: Tensor | float = 1) -> Tensor:
    """The paper's Eq. 4, as a mean and with no weight for either class."""
    entropy = nn.functional.binary_cross_entropy_with_logits(logits, truth, reduction="none")
    return (weights * (logits.sigmoid() - truth).abs() ** FOCAL_GAMMA * entropy).mean()


def _compute_pixel_weights(truth: Tensor) -> Tensor:
    """Return FALSE_POSITIVE_WEIGHT far from a repair, and 1 near one so that its edges are not eroded."""
    near = nn.functional.max_pool2d(nn.functional.avg_pool2d(truth, 4), 3, 1, 1) > 0
    return nn.functional.interpolate(torch.where(near, 1.0, FALSE_POSITIVE_WEIGHT), scale_factor=4)


class DetectorTrainer(BaseTrainer[Mumpy, tuple[Tensor, Tensor]]):
    def __init__(
        self, settings: DetectorSettings, start: Mumpy | None, device: torch.device, *, bfloat16: bool = False
    ) -> None:
        torch.manual_seed(settings.seed)
        network = Mumpy(settings.network)
        if start:
            network.load_state_dict(start.state_dict())
        network.bfloat16_layers = bfloat16
        super().__init__(network, device)
        self._settings = settings
        make_optimisers = optimisers.make_paper_optimisers if settings.paper else optimisers.make_muon_optimisers
        self._optimisers = make_optimisers(network)
        self._checkpoint_parts |= {type(optimiser).__name__: optimiser for optimiser in self._optimisers}

    def _train_batch(self, batch: tuple[Tensor, Tensor], budget_fraction: float) -> tuple[dict[str, Tensor], float]:
        frames, truth = batch
        polynomial_scale = 0.01 + 0.99 * (1 - budget_fraction) ** 0.9
        scale = polynomial_scale if self._settings.paper else self._get_cosine_scale(budget_fraction)
        rate = self._settings.rate * scale
        set_learning_rate(self._optimisers, rate)
        switches = (torch.rand(len(frames), len(SWITCHES)) > SWITCH_DROPOUT).to(frames)
        logits = self.network(frames, switches)
        weights = 1 if self._settings.paper else _compute_pixel_weights(truth)
        terms = {"iou": compute_iou_loss(logits, truth, weights), "focal": compute_focal_loss(logits, truth, weights)}
        terms["total"] = terms["iou"] + terms["focal"]
        apply_gradients(terms["total"], self.network, self._optimisers, MAX_GRADIENT_NORM)
        return terms, rate
