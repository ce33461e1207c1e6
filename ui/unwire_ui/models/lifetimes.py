"""Edit a set of frames at the playhead."""

from unwire.shot import ALWAYS, FrameRange, Frames, combine_ranges, parse_ranges


def start_at(frames: Frames, frame: int) -> Frames:
    """Start the range that contains `frame` there. Otherwise extend the next range back, or add an unbounded one."""
    earlier = [span for span in frames.ranges if span.last is not None and span.last < frame]
    current, *later = frames.ranges[len(earlier) :] or (ALWAYS,)
    return combine_ranges([*earlier, FrameRange(frame, current.last), *later])


def end_at(frames: Frames, frame: int) -> Frames:
    """End the range that contains `frame` there. Otherwise extend the previous range, or add an unbounded one."""
    later = [span for span in frames.ranges if span.first is not None and span.first > frame]
    *earlier, current = frames.ranges[: len(frames.ranges) - len(later)] or (ALWAYS,)
    return combine_ranges([*earlier, FrameRange(current.first, frame), *later])


def parse_frames(text: str) -> Frames:
    """Parse ranges such as "1001-1010,1020-end". Empty text is all frames. Raises InputError."""
    return parse_ranges(text) if text else ALWAYS


def format_frames(frames: Frames) -> str:
    return "" if frames == ALWAYS else str(frames).replace(",", ", ")
