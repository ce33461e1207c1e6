"""Random parameters for each sample of a batch."""

import math

import torch
from torch import Tensor

_COLUMN_COUNT = 768


class RandomTable:
    """Each draw returns the next unused columns of a table, as [B, count, 1, 1].

    Two large draws replace several hundred small ones, each of which would be a GPU kernel launch.
    """

    def __init__(self, batch_size: int, device: torch.device) -> None:
        self.batch_size = batch_size
        self.device = device
        self._uniform = torch.rand(batch_size, _COLUMN_COUNT, 1, 1, device=device)
        self._normal = torch.randn(batch_size, _COLUMN_COUNT, 1, 1, device=device)
        self._next_column = 0

    def draw_uniform(self, low: float, high: float, count: int = 1) -> Tensor:
        return low + (high - low) * self._take_columns(self._uniform, count)

    def draw_log_uniform(self, low: float, high: float, count: int = 1) -> Tensor:
        return self.draw_uniform(math.log(low), math.log(high), count).exp()

    def draw_normal(self, count: int = 1) -> Tensor:
        return self._take_columns(self._normal, count)

    def draw_flag(self, probability: float, count: int = 1) -> Tensor:
        """Return 1.0 with `probability`, else 0.0."""
        return (self.draw_uniform(0, 1, count) < probability).float()

    def draw_wave(self, position: Tensor, min_period: float, max_period: float) -> Tensor:
        """Return a sinusoid of `position` [B, count, S, S], with a random period and phase in each channel."""
        count = position.shape[1]
        frequency = self.draw_log_uniform(math.tau / max_period, math.tau / min_period, count)
        return torch.sin(position * frequency + self.draw_uniform(0, math.tau, count))

    def _take_columns(self, table: Tensor, count: int) -> Tensor:
        self._next_column += count
        return table.narrow(1, self._next_column - count, count)
