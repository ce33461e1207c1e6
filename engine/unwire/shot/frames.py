"""Frame ranges."""

from __future__ import annotations

import itertools
import re
from dataclasses import dataclass
from math import inf
from typing import Iterable, Union

from unwire.errors import InputError
from unwire.shot import validation


@dataclass(frozen=True)
class FrameRange:
    """An inclusive range. None is an unbounded end, so `FrameRange()` contains every frame."""

    first: int | None = None
    last: int | None = None

    def __post_init__(self) -> None:
        ends = {end: validation.validate_integer(end, frame) for end, frame in vars(self).items() if frame is not None}
        validation.set_frozen_fields(self, **ends)
        if self.first is not None and self.last is not None and self.first > self.last:
            raise InputError(f"the range {self.first} to {self.last} ends before it starts")

    def __contains__(self, frame: int) -> bool:
        return (self.first is None or self.first <= frame) and (self.last is None or frame <= self.last)

    def __str__(self) -> str:
        if self.first is not None and self.first == self.last:
            return str(self.first)
        return f"{'start' if self.first is None else self.first}-{'end' if self.last is None else self.last}"

    @property
    def ranges(self) -> tuple[FrameRange, ...]:
        return (self,)

    def without(self, first: int, last: int) -> tuple[FrameRange, ...]:
        """Return the zero, one or two ranges that remain after removing `first` to `last`."""
        remaining = []
        if self.first is None or self.first < first:
            remaining.append(FrameRange(self.first, first - 1 if self.last is None else min(self.last, first - 1)))
        if self.last is None or self.last > last:
            remaining.append(FrameRange(last + 1 if self.first is None else max(self.first, last + 1), self.last))
        return tuple(remaining)


@dataclass(frozen=True)
class FrameSet:
    """The union of one or more ranges, with the interface of FrameRange. `ranges` are sorted and merged."""

    ranges: tuple[FrameRange, ...]

    def __post_init__(self) -> None:
        if not self.ranges:
            raise InputError("a list of frame ranges must hold at least one")
        first_range, *other_ranges = sorted(self.ranges, key=lambda span: -inf if span.first is None else span.first)
        merged = [first_range]
        for span in other_ranges:
            last = merged[-1].last
            if last is not None and span.first is not None and span.first > last + 1:
                merged.append(span)
            elif last is not None:
                merged[-1] = FrameRange(merged[-1].first, None if span.last is None else max(last, span.last))
        validation.set_frozen_fields(self, ranges=tuple(merged))

    def __contains__(self, frame: int) -> bool:
        return any(frame in span for span in self.ranges)

    def __str__(self) -> str:
        return ",".join(map(str, self.ranges))

    @property
    def first(self) -> int | None:
        return self.ranges[0].first

    @property
    def last(self) -> int | None:
        return self.ranges[-1].last

    def without(self, first: int, last: int) -> tuple[FrameRange, ...]:
        """Return the ranges that remain after removing `first` to `last`."""
        return tuple(remainder for span in self.ranges for remainder in span.without(first, last))


Frames = Union[FrameRange, FrameSet]

ALWAYS = FrameRange()

_RANGE_PATTERN = re.compile(r"(start|-?[0-9]{1,10})(?:\s*-\s*(end|-?[0-9]{1,10}))?")


def combine_ranges(ranges: Iterable[FrameRange]) -> Frames:
    """Return the union of `ranges`, as a FrameRange if it has no gap. Raises InputError if `ranges` is empty."""
    frame_set = FrameSet(tuple(ranges))
    return frame_set if len(frame_set.ranges) > 1 else frame_set.ranges[0]


def intersect_ranges(frames: Frames, other_frames: Frames) -> list[FrameRange]:
    """Return the sorted ranges of the frames that are in both."""
    shared = []
    for pair in itertools.product(frames.ranges, other_frames.ranges):
        first = max((span.first for span in pair if span.first is not None), default=None)
        last = min((span.last for span in pair if span.last is not None), default=None)
        if first is None or last is None or first <= last:
            shared.append(FrameRange(first, last))
    return shared


def parse_ranges(text: str) -> Frames:
    """Parse the `str` of a FrameRange or FrameSet, such as "start-1010,1015,1020-end"."""
    ranges = []
    for part in text.split(","):
        match = _RANGE_PATTERN.fullmatch(part.strip())
        if not match or match.group(0) == "start":
            raise validation.make_validation_error("frames", "ranges such as 1001-1010,1015,1020-end", text)
        ends = match.group(1), match.group(2) or match.group(1)
        ranges.append(FrameRange(*(None if end in ("start", "end") else int(end) for end in ends)))
    return combine_ranges(ranges)


def group_consecutive(frames: Iterable[int]) -> list[tuple[int, int]]:
    """Return the first and last frame of each run of consecutive `frames`, in order."""
    frame_set = set(frames)
    firsts = sorted(frame for frame in frame_set if frame - 1 not in frame_set)
    lasts = sorted(frame for frame in frame_set if frame + 1 not in frame_set)
    return list(zip(firsts, lasts))


def runs(frames: Iterable[int]) -> tuple[FrameRange, ...]:
    """Group `frames` into sorted ranges of consecutive frames."""
    return tuple(FrameRange(first, last) for first, last in group_consecutive(frames))
