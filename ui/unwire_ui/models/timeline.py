"""The current frame, the playback range, and the state and flags of each frame."""

from collections.abc import Iterable
from typing import NamedTuple

from unwire_ui.models.events import Event

RENDERED, STALE, FOREIGN = "rendered", "stale", "foreign"


class Flag(NamedTuple):
    """A frame that needs review. If `serious`, it cannot be rendered or delivered."""

    frame: int
    serious: bool
    reason: str


class Timeline:
    """`direction` is 1 or -1 during playback, otherwise 0. `states` holds the state of each output frame on disk."""

    def __init__(self) -> None:
        self.moved: Event[[]] = Event()
        self.changed: Event[[]] = Event()
        self.first = self.last = self.frame = 1
        self.direction = 0
        self.loop = True
        self.states: dict[int, str] = {}
        self.paint_use: dict[int, dict[str, float]] = {}
        """For each frame, the fraction of each clean plate's paint that fits there, by the clean plate's path."""
        self._in_point: int | None = None
        self._out_point: int | None = None
        self._flags: dict[str, list[Flag]] = {}

    def reset(self) -> None:
        """Clear all state, for a newly opened shot."""
        self._in_point = self._out_point = None
        self.direction = 0
        self.states = {}
        self.paint_use = {}
        self._flags = {}
        self.changed.emit()
        self.set_frame(self.first)

    def set_range(self, first: int, last: int) -> None:
        if (first, last) != (self.first, self.last):
            self.first, self.last = first, last
            self.changed.emit()
            self.set_frame(self.frame)

    @property
    def marked_range(self) -> range:
        """Frames from the in point to the out point, inclusive."""
        first = self.first if self._in_point is None else self._clamp_frame(self._in_point)
        return range(first, (self.last if self._out_point is None else self._clamp_frame(self._out_point)) + 1)

    def mark_in(self, frame: int | None) -> None:
        self._in_point = frame
        if frame is not None and self._out_point is not None and self._out_point < frame:
            self._out_point = None
        self.changed.emit()

    def mark_out(self, frame: int | None) -> None:
        self._out_point = frame
        if frame is not None and self._in_point is not None and self._in_point > frame:
            self._in_point = None
        self.changed.emit()

    def clear_marks(self) -> None:
        self.mark_in(None)
        self.mark_out(None)

    def set_frame(self, frame: int) -> None:
        if (frame := self._clamp_frame(frame)) != self.frame:
            self.frame = frame
            self.moved.emit()

    def seek(self, frame: int) -> None:
        """Stop playback and go to `frame`."""
        self.set_direction(0)
        self.set_frame(frame)

    def seek_next(self, frames: Iterable[int], direction: int) -> None:
        candidates = [
            frame for frame in frames if (frame - self.frame) * direction > 0 and frame == self._clamp_frame(frame)
        ]
        self.seek(min(candidates, key=lambda frame: abs(frame - self.frame), default=self.frame))

    def set_direction(self, direction: int) -> None:
        if direction != self.direction:
            self.direction = direction
            if direction and self.get_next_frame(self.frame) is None:
                self.set_frame(self.marked_range[::direction][0])
            self.changed.emit()

    def set_loop(self, loop: bool) -> None:
        self.loop = loop
        self.changed.emit()

    def get_next_frame(self, frame: int) -> int | None:
        """Return the frame played after `frame`, or None at the end if looping is off."""
        playback_order = self.marked_range[:: self.direction or 1]
        if frame + playback_order.step in playback_order:
            return frame + playback_order.step
        return playback_order[0] if self.loop or frame not in playback_order else None

    def get_playhead_distance(self, frame: int) -> int:
        """Estimate the number of steps until `frame` is displayed."""
        if self.direction and frame in self.marked_range:
            return (frame - self.frame) * self.direction % len(self.marked_range)
        return abs(frame - self.frame) + (len(self.marked_range) if self.direction else 0)

    def set_states(self, states: dict[int, str]) -> None:
        self.states = states
        self.changed.emit()

    def set_paint_use(self, paint_use: dict[int, dict[str, float]]) -> None:
        self.paint_use = paint_use
        self.changed.emit()

    @property
    def flags(self) -> list[Flag]:
        return [flag for flags in self._flags.values() for flag in flags]

    def set_flags(self, source: str, flags: Iterable[Flag]) -> None:
        """Replace the flags previously set by `source`."""
        self._flags[source] = list(flags)
        self.changed.emit()

    def _clamp_frame(self, frame: int) -> int:
        return min(max(frame, self.first), self.last)
