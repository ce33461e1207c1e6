"""One training step on rendered wires: synthesise a batch, compute the gradients, update the weights."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.utils.stateless import _reparametrize_module

from unwire.training.base_trainer import BaseTrainer
from unwire.training.wires.acceleration import TensorFunction, capture_graph, compile_function
from unwire.training.wires.backgrounds import Backgrounds, sample_backgrounds
from unwire.training.wires.footage_bank import FootageBank
from unwire.training.wires.muon import BatchedMuon, is_matrix
from unwire.training.wires.objectives import Terms

_WARM_UP_STEPS = 150
_DECAY_FRACTION = 0.75
"""The last part of the budget, over which the learning rate falls linearly."""
_MAX_GRADIENT_NORM = 0.5


@dataclass(frozen=True)
class Task:
    """What a network trains on: stacks of `frame_count` crops of `size` pixels, made into a `batch_type`."""

    frame_count: int
    size: int
    batch_type: Callable[..., Any]
    synthesise_batch: Callable[[Backgrounds], Sequence[Tensor]]
    compute_terms: Callable[[Any, Any], Terms]

    def sample_backgrounds(self, bank: FootageBank, batch_size: int) -> Backgrounds:
        return sample_backgrounds(bank, batch_size, self.frame_count, self.size)


class WireTrainer(BaseTrainer[nn.Module, None]):
    """`step` takes no batch: it synthesises one, from the footage that `prepare_step` was given."""

    def __init__(self, network: nn.Module, task: Task, peak_rate: float, device: torch.device) -> None:
        super().__init__(network, device)
        self._task = task
        self._peak_rate = peak_rate
        self._weights = dict(network.named_parameters())
        self._learning_rate = torch.zeros((), device=device)
        self._term_names: list[str] = []
        weights: list[Tensor] = list(network.parameters())
        self._muon = BatchedMuon([weight for weight in weights if is_matrix(weight)], self._learning_rate)
        vectors = [weight for weight in weights if not is_matrix(weight)]
        self._adam = torch.optim.Adam(
            vectors, self._learning_rate, (0.9, 0.99), fused=True, capturable=device.type == "cuda"
        )
        self._checkpoint_parts |= {"muon": self._muon, "adam": self._adam}

    def prepare_step(self, bank: FootageBank, batch_size: int, *, compile_kernels: bool) -> None:
        """Build the step. On a GPU this runs it a few times with a learning rate of 0."""
        task = self._task
        weights = [weight.detach() for weight in self._weights.values()]
        # Loading a checkpoint replaces the optimiser's tensor with a copy.
        self._adam.param_groups[0]["lr"] = self._learning_rate

        def synthesise_tensors(*backgrounds: Tensor) -> Sequence[Tensor]:
            return [tensor.contiguous() for tensor in task.synthesise_batch(Backgrounds(*backgrounds))]

        def sample_tensors() -> list[Tensor]:
            return [tensor.contiguous() for tensor in task.sample_backgrounds(bank, batch_size)]

        synthesise: TensorFunction = synthesise_tensors
        differentiate: TensorFunction = self._compute_gradients
        if compile_kernels:
            synthesise = compile_function(synthesise, sample_tensors())
            differentiate = compile_function(differentiate, [*weights, *synthesise(*sample_tensors())])

        def run_step() -> Tensor:
            terms, gradient = differentiate(*weights, *synthesise(*sample_tensors()))
            self._update_weights(gradient)
            return terms

        self._run_step = capture_graph(run_step) if bank.device.type == "cuda" else run_step

    def _train_batch(self, batch: None, spent: float) -> tuple[dict[str, Tensor], float]:
        rate = self._peak_rate * min(1, self.steps / _WARM_UP_STEPS, 0.005 + (1 - spent) / _DECAY_FRACTION)
        self._learning_rate.fill_(rate)
        terms = self._run_step().cpu()
        return dict(zip(self._term_names, terms, strict=True)), rate

    def _compute_gradients(self, *tensors: Tensor) -> list[Tensor]:
        """Map the weights, then the batch's fields, to the loss terms and one flat gradient."""
        weights = [weight.detach().requires_grad_() for weight in tensors[: len(self._weights)]]
        batch = self._task.batch_type(*tensors[len(weights) :])
        with torch.enable_grad(), _reparametrize_module(self.network, dict(zip(self._weights, weights, strict=True))):
            terms = self._task.compute_terms(self.network, batch)
            gradients = torch.autograd.grad(terms["total"], weights, materialize_grads=True)
        self._term_names = list(terms)
        return [torch.stack(list(terms.values())).detach(), torch.cat([gradient.flatten() for gradient in gradients])]

    def _update_weights(self, gradient: Tensor) -> None:
        """A gradient that is not finite counts as zero."""
        norm = torch.linalg.vector_norm(gradient)
        gradient = torch.where(norm.isfinite(), gradient * (_MAX_GRADIENT_NORM / norm).clamp(max=1), 0)
        sizes = [weight.numel() for weight in self._weights.values()]
        for weight, part in zip(self._weights.values(), gradient.split(sizes), strict=True):
            # Fused Adam needs the gradient in the weight's memory layout.
            part = part.view(weight.shape)
            weight.grad = part if is_matrix(weight) or weight.dim() < 4 else torch.empty_like(weight).copy_(part)
        self._muon.step()
        self._adam.step()
