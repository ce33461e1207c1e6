"""Deciding which frames may contain a wire that is not marked, so that no repair copies from them.

Frames are visited outwards from a starting frame, and each is compared with the anchor: the last trusted frame that
has marks. A result therefore depends only on the frames between the two. Pixels are read only where marked length
is lost or a track is uncertain, so a consistently marked shot costs one comparison of lengths for each frame.
"""

import enum
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from unwire.imaging.window import Pixels, Window
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.render.wire_search import match_lines
from unwire.render.wire_segments import WireSegments
from unwire.roto.tracking.report import LOW_CONFIDENCE_THRESHOLD

_MIN_LOST_LENGTH = 16
_MIN_LOST_FRACTION, _MAX_LOST_FRACTION = 0.06, 0.12  # of the anchor's marked length
_MAX_MOTION_FRACTION = 0.05  # of the image's longer side, in one frame
_MIN_MOTION = 16
_MAX_SEGMENT_COUNT = 12
_VISIBLE_CONTRAST, _ABSENT_CONTRAST = 0.5, 0.35  # of the marked wire's contrast
_BACKGROUND_MARGIN = 0.25


class WireState(enum.IntEnum):
    """Ordered by severity. Only a TRUSTED frame may be a reference."""

    TRUSTED = enum.auto()
    POSSIBLE = enum.auto()
    """Marks are missing, and the image cannot show that the wire has gone."""
    UNTRACKED = enum.auto()
    """The tracker placed a wire with confidence 0."""
    VISIBLE = enum.auto()
    """Marks are missing, and the image shows the wire."""

    @property
    def description(self) -> str:
        return {
            WireState.TRUSTED: "every wire is marked",
            WireState.POSSIBLE: "a wire that is marked on nearby frames is not marked here, and may still be present",
            WireState.UNTRACKED: "a wire is tracked with confidence 0",
            WireState.VISIBLE: "a wire that is marked on nearby frames is visible here, outside the marks",
        }[self]


@dataclass(frozen=True)
class FrameMarks:
    """`confidence` is the lowest among the tracked wires that are in the image, or 1."""

    segments: WireSegments
    confidence: float = 1.0


class _ScanStep(NamedTuple):
    """The state of the frame last visited, and the anchor for the next."""

    anchor: int
    state: WireState = WireState.TRUSTED


@dataclass(frozen=True)
class Scanner:
    """Thread-safe. `compare(anchor, frame)` is `compare_frames`, and `starts_take(frame)` detects a cut."""

    get_marks: Callable[[int], FrameMarks]
    compare: Callable[[int, int], WireState]
    starts_take: Callable[[int], bool]
    _steps: dict[tuple[int, int], _ScanStep] = field(default_factory=dict)

    def get_state(self, origin: int, frame: int) -> WireState:
        """Return the state of `frame` in a scan that starts at `origin`, which is itself taken as trusted."""
        direction = 1 if frame > origin else -1
        step = _ScanStep(origin)
        for current in range(origin + direction, frame + direction, direction):
            step = self._steps[origin, current] = self._steps.get((origin, current)) or self._visit_frame(current, step)
        return step.state

    def _visit_frame(self, frame: int, previous: _ScanStep) -> _ScanStep:
        anchor = previous.anchor
        anchor_marks, marks = self.get_marks(anchor), self.get_marks(frame)
        if marks.confidence == 0:
            return _ScanStep(anchor, WireState.UNTRACKED)
        later_frames = range(min(anchor, frame) + 1, max(anchor, frame) + 1)
        if not is_suspect(anchor_marks, marks) or any(map(self.starts_take, later_frames)):
            return _ScanStep(frame)
        state = self.compare(anchor, frame)
        # An unmarked wire may move beyond the search radius, so only restored marks make a frame trusted again.
        if previous.state in (WireState.POSSIBLE, WireState.VISIBLE) and _has_lost_marks(anchor_marks, marks):
            state = max(state, WireState.POSSIBLE)
        is_anchor = (
            state is WireState.TRUSTED
            and marks.segments.total_length > 0
            and marks.confidence >= LOW_CONFIDENCE_THRESHOLD
        )
        return _ScanStep(frame if is_anchor else anchor, state)


def is_suspect(anchor: FrameMarks, marks: FrameMarks) -> bool:
    return _has_lost_marks(anchor, marks) or marks.confidence < LOW_CONFIDENCE_THRESHOLD <= anchor.confidence


def _has_lost_marks(anchor: FrameMarks, marks: FrameMarks) -> bool:
    """Return whether the marked length fell by most of the anchor's shortest wire, or by `_MAX_LOST_FRACTION`."""
    total_length, lengths = anchor.segments.total_length, anchor.segments.contour_lengths
    if not marks.segments.total_length:
        return total_length >= _MIN_LOST_LENGTH
    shortest = lengths[lengths > _MIN_LOST_FRACTION * total_length].min(initial=total_length)
    threshold = max(_MIN_LOST_LENGTH, min(0.7 * shortest, _MAX_LOST_FRACTION * total_length))
    return bool(total_length - marks.segments.total_length >= threshold)


def compare_frames(
    anchor: FrameMarks, marks: FrameMarks, masked_anchor: MaskedFrame, masked_frame: MaskedFrame, frame_distance: int
) -> WireState:
    """Search `masked_frame`, outside its marks, for the wires that are marked on the anchor."""
    segments = anchor.segments
    window = masked_frame.window
    max_motion = max(_MIN_MOTION, _MAX_MOTION_FRACTION * max(window.width, window.height))
    distances = marks.segments.measure_distances(segments.centres)
    is_lost = _has_lost_marks(anchor, marks)
    lost_length = segments.total_length - marks.segments.total_length
    indices = _select_segments(segments, distances, lost_length if is_lost else segments.total_length)
    # A segment along the image border is the cut end of a wide wire.
    indices = indices[_measure_border_distances(segments, window)[indices] > 2]
    indices = indices[:: max(1, math.ceil(len(indices) / _MAX_SEGMENT_COUNT))]
    radius = round(max(64, 1.5 * max_motion) * math.sqrt(frame_distance))
    matches = match_lines(
        masked_anchor, masked_frame, zip(segments.centres[indices], segments.vectors[indices], strict=True), radius
    )
    visible_count = sum(
        (match.contrast >= np.maximum(_VISIBLE_CONTRAST, match.background + _BACKGROUND_MARGIN)).any()
        for match in matches
        if match
    )
    # An uncertain track is one wire among all that were searched.
    if visible_count >= max(min(2, len(matches)), len(matches) / (3 if is_lost else 6), 1):
        return WireState.VISIBLE
    absent_count = sum(match.contrast[0] < _ABSENT_CONTRAST for match in matches if match)
    if is_lost and absent_count <= 2 * len(matches) / 3 and _has_vanished(anchor, marks, distances, window, max_motion):
        return WireState.POSSIBLE
    return WireState.TRUSTED


def _select_segments(segments: WireSegments, distances: Pixels, length: float) -> Pixels:
    """Return the indices of the `length` pixels of segments that have the greatest `distances`."""
    order = np.argsort(-distances, kind="stable")
    return np.sort(order[: np.searchsorted(np.abs(segments.vectors[order]).cumsum(), 0.9 * length) + 1])


def _measure_border_distances(segments: WireSegments, window: Window) -> Pixels:
    x, y = segments.centres.real - window.x, segments.centres.imag - window.y
    return np.minimum(np.minimum(x, window.width - x), np.minimum(y, window.height - y))


def _has_vanished(anchor: FrameMarks, marks: FrameMarks, distances: Pixels, window: Window, max_motion: float) -> bool:
    """Return whether a whole wire lost its marks, when it was too far from the border to have left the image."""
    segments = anchor.segments
    min_length = _MIN_LOST_FRACTION * segments.total_length
    if not len(segments.centres):
        # A mask too irregular for segments cannot be searched for.
        return not marks.segments.total_length
    if (marks.segments.contour_lengths > min_length).sum() >= (segments.contour_lengths > min_length).sum():
        return False
    border_distances = _measure_border_distances(segments, window)
    lost_length = segments.total_length - marks.segments.total_length
    for index, length in enumerate(segments.contour_lengths):
        is_member = segments.contour_indices == index
        if (
            min_length < length < 2 * lost_length
            and np.median(distances[is_member]) > max_motion / 2
            and border_distances[is_member].max() > max_motion
        ):
            return True
    return False
