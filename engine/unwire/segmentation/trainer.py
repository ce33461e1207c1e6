"""Training and inference of the segmentation network on one shot."""

import contextlib
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch.nn import functional

from unwire.concurrency import map_in_order
from unwire.imaging.window import Floats
from unwire.networks.fgsegnet import FgSegNet
from unwire.segmentation.samples import Sampler
from unwire.segmentation.scene import CHANNELS, WorkingExample, compute_features

_LEARNING_RATE, _WARM_UP_FRACTION, _WEIGHT_DECAY = 5e-3, 0.05, 0.02
_ROUNDS = 4


@contextlib.contextmanager
def use_deterministic_torch(seed: int) -> Iterator[None]:
    """Seed PyTorch and limit it to one thread, so that the matte does not depend on the core count."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with torch.random.fork_rng([]):
            torch.manual_seed(seed)
            yield
    finally:
        torch.set_num_threads(threads)


class MatteTrainer:
    def __init__(self, examples: list[WorkingExample], seed: int) -> None:
        self._examples = examples
        self._sampler = Sampler(examples, seed)
        self._network = FgSegNet(CHANNELS).to(memory_format=torch.channels_last)

    def run_training(self, steps: int, executor: ThreadPoolExecutor) -> Iterator[int]:
        """Yield the number of completed steps."""
        optimiser = torch.optim.AdamW(
            self._network.parameters(), betas=(0.9, 0.98), weight_decay=_WEIGHT_DECAY, fused=True
        )
        for round_steps in np.array_split(np.arange(steps), min(_ROUNDS, steps)):
            if round_steps[0]:
                self._sampler.set_hard_pixels([self._compute_errors(example) for example in self._examples])
            self._network.train()
            indices = round_steps.tolist()
            for step, (inputs, matte) in zip(
                indices, map_in_order(executor, self._sampler.make_mosaic, indices, 3), strict=True
            ):
                fraction = (step + 0.5) / steps
                scale = min(fraction / _WARM_UP_FRACTION, math.cos(fraction * math.pi / 2))
                optimiser.param_groups[0]["lr"] = _LEARNING_RATE * scale
                optimiser.zero_grad()
                logits = self._compute_logits(inputs)
                functional.binary_cross_entropy_with_logits(logits, torch.from_numpy(matte)).backward()
                torch.nn.utils.clip_grad_norm_(self._network.parameters(), 1.0, foreach=True)
                optimiser.step()
                yield step + 1
            self._network.eval()

    def predict_probability(self, codes: Floats, backgrounds: list[Floats]) -> Floats:
        """Return each working pixel's foreground probability. Thread-safe after training."""
        with torch.inference_mode():
            return self._compute_logits(compute_features(codes, backgrounds)).sigmoid().numpy()

    def _compute_logits(self, inputs: Floats) -> torch.Tensor:
        return self._network(torch.from_numpy(np.ascontiguousarray(inputs))[None].permute(0, 3, 1, 2))[0, 0]

    def _compute_errors(self, example: WorkingExample) -> Floats:
        error = np.abs(self.predict_probability(example.codes, example.backgrounds) - example.matte)
        return np.where(error > 0.1, error**2, 0)
