import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.roto.factories import draw_matte, make_points
from unwire.errors import InputError
from unwire.shot import FrameRange, Key, Shape, Spline, TrackedKey, bezier, is_lost, pose, runs


def make_horizontal_points(y, count=2):
    return make_points(*((x, y) for x in np.linspace(0, 100, count)))


def make_tracked_keys(*frames):
    return tuple(TrackedKey(frame, make_horizontal_points(frame, 9), 0.9) for frame in frames)


def get_heights(spline, frame):
    return [vertex.y for vertex in pose(spline, frame).outline]


def list_lost_ranges(spline):
    return [str(span) for span in runs(frame for frame in range(1, 21) if is_lost(spline, frame))]


def test_keys_are_linear_between_and_held_outside():
    spline = Spline((Key(20, make_horizontal_points(30)), Key(10, make_horizontal_points(10))))
    assert [get_heights(spline, frame)[0] for frame in (1, 10, 15, 20, 99)] == [10, 10, 20, 30, 30]
    assert list_lost_ranges(spline) == []


def test_a_held_key_stays_until_the_next():
    spline = Spline((Key(10, make_horizontal_points(10), interpolation="hold"), Key(20, make_horizontal_points(30))))
    assert [get_heights(spline, frame)[0] for frame in (19, 20)] == [10, 30]


def test_artist_key_overrides_tracked_key_after_retracking():
    spline = Spline((Key(5, make_horizontal_points(77)),), make_tracked_keys(4, 5, 6)).with_track(
        5, 6, make_tracked_keys(5), [FrameRange(6, 9)]
    )
    assert get_heights(spline, 5) == [77, 77]
    assert [key.frame for key in spline.tracked] == [4, 5]


def test_different_point_counts_interpolate_by_arc_length():
    spline = Spline(
        (Key(0, make_horizontal_points(0, 3)), Key(10, make_points((0, 20), (10, 20), (30, 20), (100, 20))))
    )
    middle = pose(spline, 5).outline
    assert [vertex.x for vertex in middle] == pytest.approx([0, 10, 30, 50, 100], abs=0.01)
    assert [vertex.y for vertex in middle] == pytest.approx([10] * 5)


def test_reversed_key_does_not_fold_the_wire():
    spline = Spline((Key(0, make_horizontal_points(0)), Key(10, make_horizontal_points(20)[::-1])))
    assert [vertex[:2] for vertex in pose(spline, 5).outline] == [(0, 10), (100, 10)]


def test_three_points_reproduce_a_parabola():
    def compute_sag(x):
        return 20 + 30 * (1 - ((x - 100) / 90) ** 2)

    matte = draw_matte(Spline((Key(1, make_points(*((x, compute_sag(x)) for x in (10, 80, 190)))),)))[:, 15:185]
    centre = (matte * (np.arange(100)[:, None] + 0.5)).sum(axis=0) / matte.sum(axis=0)
    assert np.abs(centre - compute_sag(np.arange(15, 185) + 0.5)).max() < 1


def test_untracked_frames_are_lost():
    assert list_lost_ranges(Spline((Key(5, make_horizontal_points(5)),), make_tracked_keys(6, 7, 10))) == [
        "1-4",
        "8-9",
        "11-20",
    ]


def test_track_without_tracked_keys_is_lost():
    assert list_lost_ranges(
        Spline((Key(5, make_horizontal_points(5)),)).with_track(6, 20, (), [FrameRange(6, 20)])
    ) == ["6-20"]


def test_artist_keys_recover_lost_frames():
    spline = Spline((Key(1, make_horizontal_points(1)),), make_tracked_keys(2, 3), (FrameRange(4, 20),))
    assert list_lost_ranges(spline.with_key(Key(10, make_horizontal_points(10)))) == ["4-9", "11-20"]
    assert list_lost_ranges(
        spline.with_key(Key(10, make_horizontal_points(10))).with_key(Key(4, make_horizontal_points(4)))
    ) == ["11-20"]


def test_invalid_keys_are_rejected():
    with pytest.raises(InputError, match="two keys on frame 1"):
        Spline((Key(1, make_horizontal_points(1)), Key(1, make_horizontal_points(2))))
    with pytest.raises(InputError, match="would draw nothing"):
        Spline((Key(1, make_points((0, 0), (9, 9), width=0)),))


POSITIONS = st.lists(st.tuples(st.integers(0, 200), st.integers(0, 100)), min_size=2, max_size=6)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(POSITIONS, POSITIONS, st.booleans())
def test_subdivision_preserves_curves(first, second, closed):
    def draw_curve(curve):
        return draw_matte((Shape if closed else Spline)((Key(1, [vertex.to_point() for vertex in curve]),)))

    curves = [bezier.resolve_vertices(make_points(*positions), closed) for positions in (first, second)]
    matched = bezier.match_vertices(curves, closed)
    resampled = bezier.resample_curve(curves[0], 9, closed)
    assert len(matched[0]) == len(matched[1])
    assert len(resampled) == 9 + (not closed)
    for before, after in zip([*curves, curves[0]], [*matched, resampled], strict=True):
        assert np.abs(draw_curve(before) - draw_curve(after)).max() < 0.15
