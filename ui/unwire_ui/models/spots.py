"""The spots of highest expected error, and the user's progress through them."""

from collections.abc import Sequence
from typing import NamedTuple

from unwire_ui.models.attention import Rectangle

_NEARBY_FRAME_COUNT = 2


class Spot(NamedTuple):
    """`error` is the expected RMS error, in 8-bit sRGB code values."""

    frame: int
    window: Rectangle
    error: float

    def is_near(self, other: "Spot") -> bool:
        """Return whether `other` is probably the same defect: at this position, on this frame or a nearby one."""
        return abs(self.frame - other.frame) <= _NEARBY_FRAME_COUNT and self.window.contains_point(other.window.centre)


class SpotHistory:
    """The visited spots, in order. They stay visited after an edit, which changes the ranking."""

    def __init__(self) -> None:
        self._visited: list[Spot] = []
        self.index = -1

    @property
    def current(self) -> Spot | None:
        return self._visited[self.index] if self.index >= 0 else None

    def step_back(self) -> None:
        self.index = max(self.index - 1, min(self.index, 0))

    def step_forward(self, spots: Sequence[Spot]) -> bool:
        """Go to the next visited spot, or else the worst new one in `spots`. Return False if there is none."""
        if self.index + 1 == len(self._visited):
            unvisited = [spot for spot in spots if not any(visited.is_near(spot) for visited in self._visited)]
            if not unvisited:
                return False
            self._visited.append(max(unvisited, key=lambda spot: spot.error))
        self.index += 1
        return True
