"""Shapes that follow the end of a wire, and tracked shapes."""

import cmath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.roto.factories import make_corner_points, make_points, make_rectangle
from unwire.shot import (
    Attachment,
    FrameRange,
    Key,
    Shape,
    Spline,
    TrackedKey,
    create_attachment,
    is_lost,
    pose,
    resolve_attachment,
)

WIRE = (0j, 10 + 100j, 200j)
SHACKLE = make_rectangle(-5, 195, 5, 215)


def make_key(frame, positions):
    return Key(frame, make_points(*((position.real, position.imag) for position in positions)))


def get_positions(spline, attachment, frame):
    return [complex(*vertex[:2]) for vertex in pose(resolve_attachment(spline, attachment, [frame]), frame).outline]


@settings(derandomize=True, deadline=None, max_examples=40, database=None)
@given(st.floats(-1, 1), st.complex_numbers(max_magnitude=500), st.booleans(), st.booleans())
def test_shape_follows_a_rigid_motion_of_the_nearest_end(angle, offset, is_first_reversed, is_second_reversed):
    def move_point(position):
        return position * cmath.rect(1, angle) + offset

    keys = (
        make_key(1, WIRE[:: -1 if is_first_reversed else 1]),
        make_key(5, list(map(move_point, WIRE))[:: -1 if is_second_reversed else 1]),
    )
    spline = Spline(keys)
    original = get_positions(spline, Attachment(SHACKLE), 1)
    assert original == [complex(point.x, point.y) for point in SHACKLE.keys[0].points]
    assert get_positions(spline, Attachment(SHACKLE), 9) == pytest.approx(list(map(move_point, original)), abs=1e-3)
    translated = [position + move_point(WIRE[-1]) - WIRE[-1] for position in original]
    assert get_positions(spline, Attachment(SHACKLE, rotate=False), 5) == pytest.approx(translated, abs=1e-3)


def test_keys_are_interpolated_relative_to_the_wire():
    spline = Spline(
        tuple(make_key(frame, [position + x for position in WIRE]) for frame, x in ((1, 0), (2, 50), (3, 0)))
    )
    attachment = Attachment(SHACKLE.with_key(Key(3, make_corner_points(-1, 195, 9, 215))))
    assert [get_positions(spline, attachment, frame)[0] for frame in (1, 2, 3)] == pytest.approx(
        [-5 + 195j, 47 + 195j, -1 + 195j]
    )


def test_attaching_keeps_the_shape_where_it_is():
    spline = Spline((make_key(1, WIRE), make_key(9, [position + 80 for position in WIRE])))
    moving = SHACKLE.with_key(Key(9, make_corner_points(20, 190, 30, 210)))
    assert pose(resolve_attachment(spline, create_attachment(moving, 4), [4]), 4) == pose(moving, 4)


def test_attached_shape_is_lost_with_the_wire():
    spline = Spline((make_key(1, WIRE),), lost=(FrameRange(3),))
    for frames in ([2], [3], [8], range(9)):
        shape = resolve_attachment(spline, Attachment(SHACKLE), frames)
        assert [is_lost(shape, frame) for frame in frames] == [frame >= 3 for frame in frames]


def test_tracked_shape_follows_the_rules_of_a_spline():
    tracked = TrackedKey(2, make_corner_points(0, 0, 9, 9), 1, 0.5, make_corner_points(-2, -2, 11, 11))
    shape = SHACKLE.with_track(2, 3, [tracked], [FrameRange(3, 3)])
    assert [is_lost(shape, frame) for frame in range(5)] == [True, False, False, True, True]
    assert pose(shape, 2) == pose(Shape((Key(2, tracked.points, 0.5, edge=tracked.edge),)), 2)
    assert not is_lost(shape.with_key(Key(3, tracked.points)), 3)
