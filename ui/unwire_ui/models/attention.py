"""Attention data of one frame: the RAA windows of each tile, for each frame in the tile's stack."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

GRID_SIZE = 4
WINDOW_COUNT = GRID_SIZE**2


class Rectangle(NamedTuple):
    x: int
    y: int
    width: int
    height: int

    @property
    def centre(self) -> complex:
        return complex(self.x + self.width / 2, self.y + self.height / 2)

    def contains_point(self, position: complex) -> bool:
        return 0 <= position.real - self.x < self.width and 0 <= position.imag - self.y < self.height


@dataclass(frozen=True)
class StackEntry:
    """One frame of a stack.

    `frame` is None for a clean plate. `scores` and `kept` are [layer][window], in raster order.
    """

    frame: int | None
    window: Rectangle
    weight: float
    scores: list[list[float]]
    kept: list[list[bool]]

    @property
    def name(self) -> str:
        return "clean" if self.frame is None else str(self.frame)


@dataclass(frozen=True)
class Tile:
    """`stack` holds the target frame, then its reference frames."""

    window: Rectangle
    confidence: float
    borrowed: float
    stack: list[StackEntry]

    @classmethod
    def from_message(cls, fields: dict[str, Any]) -> "Tile":
        stack = [StackEntry(**entry | {"window": Rectangle(*entry["window"])}) for entry in fields["stack"]]
        return cls(Rectangle(*fields["window"]), fields["confidence"], fields["borrowed"], stack)

    @property
    def layer_count(self) -> int:
        """0 if the tile was inpainted without a network; it then has reference frames but no windows."""
        return len(self.stack[0].scores)

    def get_kept_flags(self, layer: int, alpha: float | None) -> list[list[bool]]:
        """Return the flags of each stack entry. With `alpha`, keep that fraction of the reference windows, by score."""
        if not self.layer_count:
            return []
        if alpha is None:
            return [source.kept[layer] for source in self.stack]
        scores = [score for reference in self.stack[1:] for score in reference.scores[layer]]
        ranked = sorted(range(len(scores)), key=lambda index: -scores[index])
        kept_indices = set(ranked[: math.ceil(alpha * len(scores) - 1e-6)])
        flags = [index in kept_indices for index in range(len(scores))]
        return [
            self.stack[0].kept[layer],
            *(flags[start : start + WINDOW_COUNT] for start in range(0, len(flags), WINDOW_COUNT)),
        ]

    def get_mean_scores(self, layer: int) -> list[float]:
        """Return each window's mean score over the reference frames. Empty without layers or reference frames."""
        scores = zip(*(reference.scores[layer] for reference in self.stack[1:] if reference.scores), strict=True)
        return [sum(window_scores) / len(window_scores) for window_scores in scores]

    def get_frame_order(self) -> list[int]:
        """Return the stack indices in frame order, with clean plates last."""
        return sorted(range(len(self.stack)), key=lambda i: (self.stack[i].frame is None, self.stack[i].frame or 0))


@dataclass(frozen=True)
class SpotSources:
    """What supplied one repaired pixel, which is in the RAA window `window_index` of the tile `tile_index`.

    For each reference frame of the tile, `weights` has its fraction of the pixel, and `samples` where it was sampled.
    `excluded` maps each frame that may not supply the pixel to the names of the overrides that exclude it.
    """

    position: complex
    tile_index: int
    window_index: int
    weights: list[float]
    samples: list[complex]
    generated: float
    painted: float
    excluded: dict[int, list[str]]

    @classmethod
    def from_message(cls, reply: dict[str, Any]) -> "SpotSources":
        fields = reply["spot"]
        excluded: dict[int, list[str]] = {}
        for frame, name in reply["excluded"]:
            excluded.setdefault(frame, []).append(name)
        samples = [complex(*sample) for sample in fields["samples"]]
        return cls(**fields | {"position": complex(*fields["position"]), "samples": samples, "excluded": excluded})


SourceOutline = list[tuple[complex, int]]
"""A closed polygon around a hole. Each point has the index of the main source of the repair beside it."""


def get_exclusive_area(tile: Tile, tiles: Sequence[Tile]) -> Rectangle:
    """Return the part of `tile` that remains when each overlap with an equal-sized neighbour is split in half."""
    x, y, size, _ = tile.window
    left, top, right, bottom = x, y, x + size, y + size
    for other in tiles:
        dx, dy = other.window.x - x, other.window.y - y
        if other.window.width == size and 0 < max(abs(dx), abs(dy)) < size:
            if abs(dx) > abs(dy):
                border = x + (size + dx) // 2
                left, right = (left, min(right, border)) if dx > 0 else (max(left, border), right)
            else:
                border = y + (size + dy) // 2
                top, bottom = (top, min(bottom, border)) if dy > 0 else (max(top, border), bottom)
    return Rectangle(left, top, right - left, bottom - top)
