"""Corrections, range limits and concurrent edits."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest

from tests.tracking.scenes import SyntheticShot, SyntheticWire, make_swing, render_frame
from unwire.errors import InputError
from unwire.roto.tracking.job import Tracking
from unwire.roto.tracking.request import Request
from unwire.shot import FrameRange, Key, Point, Settings, Spline, Wire


@pytest.fixture
def scene(tmp_path):
    return SyntheticShot(tmp_path, SyntheticWire(make_swing), frames=12)


def get_spline(scene):
    return scene.shot.wires[0].source


def get_tracked_frames(scene):
    return [key.frame for key in get_spline(scene).tracked]


def make_key(scene, frame, width=10, feather=0):
    return Key(frame, tuple(Point(x, y, width, feather) for x, y in scene.wires[0].path(frame)[::24].tolist()))


def test_correction_retracks_only_between_adjacent_keys(scene):
    scene.track_wire(frame=2, points=scene.get_clicks(2))
    scene.track_wire(wire="wire1", frame=9, points=scene.get_clicks(9))
    before = get_spline(scene)
    scene.track_wire(wire="wire1", frame=5, points=scene.get_clicks(5)[::-1])
    after = get_spline(scene)
    assert [key.frame for key in after.keys] == [2, 5, 9]
    assert after.keys[::2] == before.keys
    changed = {key.frame for key in after.tracked if key not in before.tracked}
    assert {4, 6} <= changed <= {3, 4, 6, 7, 8}
    assert get_tracked_frames(scene) == [0, 1, 3, 4, 6, 7, 8, 10, 11]
    assert scene.measure_coverage()[0] > 0.99


def test_retracking_preserves_manual_keys_and_inherits_width_and_feather(scene):
    keys = (make_key(scene, 1, width=14, feather=3), make_key(scene, 11, width=34, feather=3))
    scene.shot = scene.shot.with_wire(Wire("rope", Spline(keys), grow=5))
    scene.track_wire(wire="rope")
    assert get_spline(scene).keys == keys
    assert scene.shot.wires[0].grow == 5
    midpoints = [key.points[3] for key in get_spline(scene).tracked[1:]]
    assert [point.width for point in midpoints] == pytest.approx(range(16, 34, 2), abs=2.5)
    assert {point.feather for point in midpoints} == {3}


def test_keys_on_different_wires_are_reported_as_uncertain(tmp_path):
    scene = SyntheticShot(
        tmp_path, SyntheticWire(make_swing), SyntheticWire(lambda time: make_swing(time, 60)), frames=6
    )
    scene.track_wire(frame=0, points=scene.get_clicks(0))
    report = scene.track_wire(wire="wire1", frame=5, points=scene.get_clicks(5, wire=1))
    assert "frames 1-4" in report.list_notices()[0]


def test_key_after_a_loss_tracks_backwards_to_it(tmp_path):
    scene = SyntheticShot(tmp_path, SyntheticWire(lambda time: make_swing(time, 170 * (time > 4.5))), frames=9)
    assert scene.track_wire(frame=0, points=scene.get_clicks(0)).stops[0].frame == 5
    assert not scene.track_wire(wire="wire1", frame=7, points=scene.get_clicks(7)).stops
    assert not get_spline(scene).lost
    assert scene.measure_coverage()[0] > 0.99


@pytest.mark.parametrize(
    ("limit", "frames"),
    [
        ({"direction": "forward"}, [9, 10, 11]),
        ({"direction": "backward", "frames": FrameRange(6, 10)}, [6, 7]),
        ({"frames": FrameRange(7, 9)}, [7, 9]),
    ],
)
def test_range_and_direction_limit_the_track_and_untracked_frames_are_reported(scene, limit, frames):
    report = scene.track_wire(frame=8, points=scene.get_clicks(8), **limit)
    assert get_tracked_frames(scene) == frames
    assert report.untracked == sorted(set(range(12)) - {8, *frames})
    assert not report.stops


def test_new_wire_lifetime_is_bounded_by_cuts(scene):
    scene.shot = replace(scene.shot, settings=Settings(cuts=(3, 7)))
    assert not scene.track_wire(frame=4, points=scene.get_clicks(4)).list_notices()
    assert scene.shot.wires[0].lifetime == FrameRange(3, 6)
    assert get_tracked_frames(scene) == [3, 5, 6]


def test_only_the_shots_range_is_tracked(tmp_path):
    scene = SyntheticShot(
        tmp_path, SyntheticWire(make_swing), paint_scene=lambda pixels, time: np.full(pixels.shape[:2], time > 7)
    )
    scene.shot = replace(scene.shot, frames=FrameRange(3, 5))
    assert not scene.track_wire(frame=4, points=scene.get_clicks(4)).stops
    assert get_tracked_frames(scene) == [3, 5]


def test_width_option_applies_to_every_key(scene):
    scene.track_wire(frame=0, points=scene.get_clicks(0), width=7.5, frames=FrameRange(0, 3))
    assert {point.width for key in get_spline(scene).keys + get_spline(scene).tracked for point in key.points} == {7.5}


@pytest.mark.parametrize(("hint", "width"), [(2, 9), (30, 38)])
def test_width_hint_selects_the_wire_or_the_pole(tmp_path, hint, width):
    def draw_pole(background, time):
        background[:] = render_frame(background, [SyntheticWire(lambda _: make_swing(0), 30, 0.8)], time, grain=0)[0]

    scene = SyntheticShot(tmp_path, SyntheticWire(make_swing, width=2, level=0.3), frames=1, paint_scene=draw_pole)
    scene.track_wire(frame=0, points=scene.get_clicks(0), width_hint=hint)
    assert get_spline(scene).keys[0].points[3].width == pytest.approx(width, abs=4)


def test_no_snap_keeps_the_clicked_points(scene):
    scene.track_wire(frame=0, points=scene.get_clicks(0), snap=False, frames=FrameRange(0, 3))
    assert [(point.x, point.y) for point in get_spline(scene).keys[0].points] == scene.get_clicks(0)
    assert scene.measure_coverage([1, 2, 3])[0] > 0.99


def test_no_extend_persists_after_retracking(scene):
    scene.track_wire(frame=0, points=scene.get_clicks(0)[:3], extend=False)
    first = [key.points[-1].y for key in get_spline(scene).tracked]
    scene.track_wire(wire="wire1")
    assert first + [key.points[-1].y for key in get_spline(scene).tracked] == pytest.approx([120] * 22, abs=20)


def test_unordered_and_duplicate_clicks_are_accepted(scene):
    top, middle, pick = scene.get_clicks(0, 3)
    scene.track_wire(frame=0, points=[top, pick, pick, middle], direction="none")
    assert scene.measure_coverage([0])[0] > 0.99


def test_early_stop_keeps_tracked_frames(scene):
    tracking = Tracking(scene.shot, scene.plate, Request(frame=0, points=scene.get_clicks(0)))
    assert [event.frame for event in islice(tracking, 3)] == [1, 2, 3]
    scene.shot = tracking.applied(scene.shot)
    assert get_tracked_frames(scene) == [1, 2, 3]
    assert tracking.report().untracked == list(range(4, 12))


def test_concurrent_edits_to_the_same_wire_take_precedence(scene):
    scene.track_wire(frame=0, points=scene.get_clicks(0))
    tracking = Tracking(scene.shot, scene.plate, Request(wire="wire1", frame=3, points=scene.get_clicks(3)))
    list(tracking)
    scene.track_wire(wire="wire1", frame=8, points=scene.get_clicks(8), width=20, direction="forward")
    concurrent = get_spline(scene)
    scene.shot = tracking.applied(scene.shot.with_wire(replace(scene.shot.wires[0], grow=9)))
    assert [key.frame for key in get_spline(scene).keys] == [0, 3, 8]
    assert get_spline(scene).tracked[-3:] == concurrent.tracked[-3:]
    assert scene.shot.wires[0].grow == 9


def test_concurrently_removed_wire_is_not_restored(scene):
    empty = scene.shot
    scene.shot = empty.with_wire(Wire("rope", Spline((make_key(scene, 0),))))
    with pytest.raises(InputError, match='"rope" was renamed or removed'):
        Tracking(scene.shot, scene.plate, Request(wire="rope")).applied(empty)
