"""The base class of trainers: weight averaging, the learning-rate schedule and checkpoint state."""

import copy
import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

WARM_UP_STEPS = 30
EMA_DECAY = 0.998


class BaseTrainer[Network: nn.Module, Samples]:
    """`average` is an exponential moving average of `network`, used for validation and export."""

    def __init__(self, network: Network, device: torch.device) -> None:
        self.steps = 0
        self.network = network
        network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = copy.deepcopy(network).eval().requires_grad_(False)
        self._ema_weights, self._live_weights = list(self.average.parameters()), list(network.parameters())
        self._checkpoint_parts: dict[str, Any] = {"network": self.network, "average": self.average}

    def step(self, batch: Samples, budget_fraction: float) -> dict[str, float]:
        """Train on `batch` with `budget_fraction` used. Return each loss, their total and the learning rate."""
        self.steps += 1
        terms, rate = self._train_batch(batch, budget_fraction)
        # The decay starts low, or a short run would export its initial weights.
        decay = min(EMA_DECAY, 1 - 8 / (self.steps + 7))
        get_ema_multi_avg_fn(decay)(self._ema_weights, self._live_weights, None)
        return {name: term.item() for name, term in terms.items()} | {"rate": rate}

    def _train_batch(self, batch: Samples, budget_fraction: float) -> tuple[dict[str, Tensor], float]:
        raise NotImplementedError

    def _get_cosine_scale(self, budget_fraction: float) -> float:
        """Return the fraction of the peak learning rate."""
        return min(1, self.steps / WARM_UP_STEPS) * (0.02 + 0.98 * math.cos(budget_fraction * math.pi / 2) ** 2)

    def state_dict(self) -> dict[str, Any]:
        parts = {name: part.state_dict() for name, part in self._checkpoint_parts.items()}
        return {"steps": self.steps, "random": torch.get_rng_state(), **parts}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.steps = state["steps"]
        torch.set_rng_state(state["random"])
        for name, part in self._checkpoint_parts.items():
            part.load_state_dict(state[name])


def set_learning_rate(optimisers: list[torch.optim.Optimizer], rate: float) -> None:
    """Set each parameter group's learning rate to `rate` times its "pace" entry."""
    for optimiser in optimisers:
        for group in optimiser.param_groups:
            group["lr"] = rate * group["pace"]


def apply_gradients(loss: Tensor, network: nn.Module, optimisers: list[torch.optim.Optimizer], max_norm: float) -> None:
    """Backpropagate `loss` and step `optimisers`, unless the gradient is not finite."""
    weights = list(network.parameters())
    for weight in weights:
        weight.grad = None
    loss.backward()
    if nn.utils.clip_grad_norm_(weights, max_norm, foreach=True).isfinite():
        for optimiser in optimisers:
            optimiser.step()
