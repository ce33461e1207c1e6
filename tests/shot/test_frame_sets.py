"""Sets of frames, compared with Python's own sets."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unwire.errors import InputError
from unwire.shot import FrameRange, FrameSet, combine_ranges, parse_ranges
from unwire.shot.frames import intersect_ranges

UNIVERSE = range(-14, 15)
ENDS = st.none() | st.integers(-12, 12)
RANGES = st.tuples(ENDS, ENDS).map(lambda ends: FrameRange(*(ends if None in ends else sorted(ends))))
RANGE_LISTS = st.lists(RANGES, min_size=1, max_size=4)
SEEDED = settings(derandomize=True, deadline=None, max_examples=100, database=None)


def list_members(*ranges):
    return {frame for frame in UNIVERSE if any(frame in span for span in ranges)}


@SEEDED
@given(RANGE_LISTS, RANGE_LISTS)
def test_union_intersection_and_text_agree_with_sets(ranges, other_ranges):
    frames, members = combine_ranges(ranges), list_members(*ranges)
    assert list_members(frames) == members
    assert len(frames.ranges) == sum(frame - 1 not in members for frame in members)
    assert isinstance(frames, FrameSet) == (len(frames.ranges) > 1)
    assert parse_ranges(str(frames)) == frames == combine_ranges(reversed(ranges))
    assert list_members(*frames.without(-2, 3)) == members - set(range(-2, 4))
    shared = intersect_ranges(frames, combine_ranges(other_ranges))
    assert list_members(*shared) == members & list_members(*other_ranges)


@SEEDED
@given(st.lists(st.sampled_from(["1", "20", "-", ",", " ", "start", "end", "x", "9" * 11]), max_size=6).map("".join))
def test_any_text_is_parsed_or_rejected(text):
    try:
        frames = parse_ranges(text)
    except InputError:
        return
    assert parse_ranges(str(frames)) == frames


@pytest.mark.parametrize("text", ["", "start", "end", "5-", "1,,2", "9-3", "1-9x2", "end-5"])
def test_malformed_ranges_are_rejected(text):
    with pytest.raises(InputError):
        parse_ranges(text)
