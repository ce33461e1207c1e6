"""Animation curves, interpolated as in Nuke."""

import enum
import functools
import math
import reprlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unwire.roto.chords import Doubles

MAX_VALUES = 20_000_000
"""The limit on values sampled in one call."""


class UnsupportedError(Exception):
    """One shape cannot be imported. The message follows the shape's name, as in "its width is an expression"."""


class Interpolation(enum.IntEnum):
    """The values of the low byte of a Nuke key's mode."""

    SMOOTH = 0
    HOLD = 1
    LINEAR = 2
    CATMULL_ROM = 3
    OTHER = 4


@dataclass(frozen=True)
class UnknownValue:
    """A value that cannot be evaluated. It raises UnsupportedError only if it is sampled."""

    reason: str


class Curve:
    """A cubic Hermite curve, constant outside its keys. Slopes are recomputed, because stored ones can be stale."""

    def __init__(self, keys: Sequence[tuple[float, float, int]], outgoing_only: bool) -> None:
        self.times, self.values, self.modes = np.array(keys, np.float64).T
        self.outgoing_only = outgoing_only
        if (np.diff(self.times) <= 0).any():
            raise UnsupportedError("its keys are out of order")

    @functools.cached_property
    def _slopes(self) -> tuple[Doubles, Doubles]:
        """The slopes at the start and end of each span."""
        times, values, modes = self.times, self.values, self.modes
        secants = np.diff(values) / np.diff(times)
        slopes = np.concatenate([secants[:1], (values[2:] - values[:-2]) / (times[2:] - times[:-2]), secants[-1:]])
        is_smooth = modes == Interpolation.SMOOTH
        if len(times) > 2:
            limit = 3 * np.minimum(np.abs(secants[:-1]), np.abs(secants[1:])) * (secants[:-1] * secants[1:] > 0)
            slopes[1:-1] = np.where(is_smooth[1:-1], np.clip(slopes[1:-1], -limit, limit), slopes[1:-1])
        is_corner = (modes == Interpolation.LINEAR) | (modes == Interpolation.HOLD)
        starts = np.where(is_corner[:-1], secants, slopes[:-1])
        ends = np.where(is_corner[1:] | (is_corner[:-1] & self.outgoing_only), secants, slopes[1:])
        if is_smooth[0]:
            starts[0] = (3 * secants[0] - ends[0]) / 2
        if is_smooth[-1]:
            ends[-1] = (3 * secants[-1] - starts[-1]) / 2
        return starts, ends

    def sample_at(self, times: Doubles) -> Doubles:
        span = np.clip(np.searchsorted(self.times, times, side="right") - 1, 0, len(self.times) - 2)
        length = self.times[span + 1] - self.times[span]
        u = np.clip((times - self.times[span]) / length, 0, 1)
        is_hold = self.modes[span] == Interpolation.HOLD
        if self.modes.max() >= Interpolation.OTHER:
            unsupported = self.modes >= Interpolation.OTHER
            unsupported = unsupported[span] | (unsupported[span + 1] & ~is_hold & (not self.outgoing_only))
            if (unsupported & (u > 0) & (u < 1) & (times % 1 == 0)).any():
                raise UnsupportedError("its keys ease or have adjusted tangents; key it on every frame")
        start, delta = self.values[span], self.values[span + 1] - self.values[span]
        start_term, end_term = (slopes[span] * length - delta for slopes in self._slopes)
        cubic = u * (delta + (1 - u) * ((1 - u) * start_term - u * end_term))
        return start + np.where(is_hold, delta * (u == 1), cubic)


Value = float | Curve | UnknownValue


def build_value(keys: Sequence[tuple[float, float, int]], outgoing_only: bool = False) -> Value:
    """Return a constant or a curve for `keys` of (time, value, interpolation).

    With `outgoing_only`, a span's interpolation depends only on its first key, as in Silhouette.
    """
    if not keys:
        raise UnsupportedError("it has an animated value without keys")
    return keys[0][1] if all(key[1] == keys[0][1] for key in keys) else Curve(keys, outgoing_only)


def parse_decimal(token: object) -> float:
    try:
        if isinstance(token, str) and math.isfinite(value := float(token)):
            return value
    except ValueError:
        pass
    raise UnsupportedError(f"it has {reprlib.repr(token)} where a number should be")


class Sampler:
    """Evaluates values at `times` and records the range of their keys. A constant result has one row."""

    def __init__(self, times: Doubles) -> None:
        self.times = times
        self.first_key, self.last_key = math.inf, -math.inf

    def sample_value(self, value: Value, description: str) -> Doubles:
        return self.sample_values([value], description)[:, 0]

    def sample_values(self, values: Sequence[Value], description: str) -> Doubles:
        """Return [time, value]. `description` names the values in error messages."""
        for value in values:
            if isinstance(value, UnknownValue):
                raise UnsupportedError(f"{description} {value.reason}")
        curves = [(index, value) for index, value in enumerate(values) if isinstance(value, Curve)]
        row_count = len(self.times) if curves else 1
        if row_count * len(values) > MAX_VALUES:
            raise UnsupportedError("it has too many points to key on every frame")
        constants = [0.0 if isinstance(value, Curve | UnknownValue) else value for value in values]
        table = np.tile(constants, (row_count, 1)).astype(np.float64)
        for index, curve in curves:
            table[:, index] = curve.sample_at(self.times)
            self.record_keys(curve.times[0], curve.times[-1])
        return table

    def record_keys(self, *times: float) -> None:
        """Extend the range from `first_key` to `last_key` to include `times`."""
        self.first_key, self.last_key = min([self.first_key, *times]), max([self.last_key, *times])

    def sample_constant(self, value: Value, description: str) -> float:
        sampled = self.sample_value(value, description)
        if np.ptp(sampled):
            raise UnsupportedError(f"{description} changes during the shot")
        return float(sampled[0])
