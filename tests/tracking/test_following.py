"""Difficult tracking cases, from approximate clicks to the rasterised matte."""

import cv2
import numpy as np
import pytest

from tests.tracking.scenes import (
    SyntheticShot,
    SyntheticWire,
    make_background,
    make_curve,
    make_occluder,
    make_swing,
    render_frame,
)
from unwire.errors import InputError
from unwire.shot import FrameRange, parse_ranges


def assert_covered(scene, report, frames=None, area=2.0):
    assert not report.stops
    covered, area_ratio = scene.measure_coverage(frames)
    assert covered >= 0.99
    assert area_ratio <= area


def make_fast_swing(time):
    return make_curve((200, -40), (200 + 120 * np.sin(time / 4), 250), sag=10 * np.sin(time / 4))


def make_slack_curve(time):
    return make_curve((180, -30), (210, 270 - 5 * time), sag=5 * time, waves=3.5 * time)


def make_shake(time):
    offsets = np.random.default_rng(3).normal(0, 8, (2, 14))
    return make_swing(0) + np.array([np.interp(time + 1, range(14), axis) for axis in offsets])


WIRES = {
    "dark": SyntheticWire(make_swing),
    "bright": SyntheticWire(make_swing, level=0.9),
    "thinner than a pixel": SyntheticWire(make_swing, width=0.8),
    "cable": SyntheticWire(make_swing, width=22),
    "cable with a highlight": SyntheticWire(make_swing, width=14, highlight=0.8),
    "twisted and glinting": SyntheticWire(make_swing, width=4, glint=0.8),
    "still": SyntheticWire(lambda _: make_swing(0)),
    "horizontal, right across": SyntheticWire(lambda time: make_curve((-40, 100 + 4 * time), (440, 150), sag=-25)),
    "blurred": SyntheticWire(make_fast_swing),
    "going slack": SyntheticWire(make_slack_curve),
    "shaken": SyntheticWire(make_shake),
    "with both ends in frame": SyntheticWire(
        lambda time: make_curve((60 + 6 * time, 40), (300 + 6 * time, 220), sag=12)
    ),
}


@pytest.mark.parametrize("name", WIRES)
def test_matte_covers_the_wire(tmp_path, name):
    scene = SyntheticShot(tmp_path, WIRES[name], seed=len(name))
    report = scene.track_wire(frame=3, points=scene.get_clicks(3))
    assert_covered(scene, report, area=2.3 if name in ("thinner than a pixel", "shaken") else 2.0)
    assert sorted(report.confidences) == list(range(10))
    assert sum(confidence > 0.7 for confidence in report.confidences.values()) >= 9


@pytest.mark.parametrize("count", [2, 3])
def test_few_interior_clicks_extend_to_the_full_wire(tmp_path, count):
    scene = SyntheticShot(
        tmp_path, SyntheticWire(lambda time: make_curve((60, -20), (330 + 3 * time, 270), sag=30)), frames=4
    )
    points = scene.wires[0].path(0)[np.linspace(25, 72, count).astype(int)] + (3, -2)
    assert_covered(scene, scene.track_wire(frame=0, points=points.tolist()))


def test_width_is_measured_along_the_wire(tmp_path):
    scene = SyntheticShot(tmp_path, SyntheticWire(make_swing, width=18, taper=0.25), frames=4)
    assert_covered(scene, scene.track_wire(frame=0, points=scene.get_clicks(0)), area=1.5)
    points = scene.shot.wires[0].source.tracked[-1].points
    assert points[0].width - points[-1].width == pytest.approx(10, abs=3)


def test_contrast_polarity_may_change_along_the_wire(tmp_path):
    def draw_horizon(background, time):
        background[: 60 + 15 * time] *= 3
        background[60 + 15 * time :] *= 0.2

    scene = SyntheticShot(tmp_path, SyntheticWire(make_swing, level=0.22), paint_scene=draw_horizon)
    assert_covered(scene, scene.track_wire(frame=0, points=scene.get_clicks(0)))


@pytest.mark.parametrize(
    "other",
    [
        lambda time: make_swing(time, offset=16),
        lambda time: make_curve((130, -40), (260 - 6 * time, 290)),
    ],
    ids=["twin", "crossing at a shallow angle"],
)
def test_track_does_not_switch_to_a_nearby_line(tmp_path, other):
    def paint_scene(background, time):
        background[:] = render_frame(background, [SyntheticWire(other)], time, grain=0)[0]

    scene = SyntheticShot(tmp_path, SyntheticWire(make_swing), paint_scene=paint_scene, frames=12)
    assert_covered(scene, scene.track_wire(frame=0, points=scene.get_clicks(0)))


def test_wire_crosses_a_similar_static_line(tmp_path):
    def paint_scene(background, time):
        background[:] = render_frame(
            background, [SyntheticWire(lambda _: make_curve((185, -40), (270, 330)))], time, grain=0
        )[0]

    scene = SyntheticShot(
        tmp_path, SyntheticWire(lambda time: make_swing(time, offset=6 * time)), paint_scene=paint_scene, frames=12
    )
    assert_covered(scene, scene.track_wire(frame=0, points=scene.get_clicks(0)))


def test_endpoint_follows_a_moving_pick_point(tmp_path):
    scene = SyntheticShot(
        tmp_path, SyntheticWire(lambda time: make_curve((200, -40), (205, 180 + 80 * np.sin(time / 4)))), frames=20
    )
    assert_covered(scene, scene.track_wire(frame=0, points=scene.get_clicks(0)))
    for key in scene.shot.wires[0].source.tracked:
        assert key.points[-1].y - scene.wires[0].path(key.frame)[-1, 1] == pytest.approx(4, abs=10)


@pytest.mark.parametrize("height", [130, 235], ids=["its middle", "its end"])
def test_partial_occlusion(tmp_path, height):
    scene = SyntheticShot(
        tmp_path,
        SyntheticWire(make_swing),
        frames=14,
        paint_scene=make_occluder(lambda time: (90 + 20 * time, height), 55),
    )
    report = scene.track_wire(frame=0, points=scene.get_clicks(0))
    assert_covered(scene, report)
    assert scene.measure_coverage([13])[0] > 0.99


def test_short_full_occlusion_is_interpolated_and_reported(tmp_path):
    scene = SyntheticShot(
        tmp_path,
        SyntheticWire(make_swing),
        paint_scene=make_occluder(lambda time: (200, 150 if 4 <= time <= 6 else 9999), 400),
    )
    report = scene.track_wire(frame=0, points=scene.get_clicks(0))
    assert_covered(scene, report, [0, 1, 2, 3, 7, 8, 9])
    assert [frame for frame, confidence in report.confidences.items() if confidence == 0] == [4, 5, 6]
    assert "frames 4-6" in report.list_notices()[0]


@pytest.mark.parametrize(
    "neighbour",
    [None, lambda _: make_swing(3, 35), lambda time: make_swing(time, 25)],
    ids=["alone", "static neighbour", "moving neighbour"],
)
def test_tracking_stops_when_the_wire_disappears(tmp_path, neighbour):
    def paint_scene(background, time):
        if neighbour:
            background[:] = render_frame(background, [SyntheticWire(neighbour)], time, grain=0)[0]
        return np.full(background.shape[:2], time >= 5)

    scene = SyntheticShot(tmp_path, SyntheticWire(make_swing), frames=16, paint_scene=paint_scene)
    report = scene.track_wire(frame=1, points=scene.get_clicks(1))
    assert [(stop.frame, stop.lost) for stop in report.stops] == [(5, list(range(5, 16)))]
    assert scene.shot.wires[0].source.lost == (FrameRange(5, 15),)
    assert scene.measure_coverage(range(5))[0] > 0.99
    assert scene.events[-1].done == scene.events[-1].total


def test_track_does_not_drift_to_a_wider_object(tmp_path):
    def paint_scene(background, time):
        arm = SyntheticWire(lambda _: make_swing(4, 3 * time), width=4 * time - 6, level=0.12)
        background[:] = render_frame(background, [arm] * (time >= 5), time, grain=0)[0]
        return np.full(background.shape[:2], time >= 5)

    scene = SyntheticShot(tmp_path, SyntheticWire(make_swing), frames=16, paint_scene=paint_scene)
    assert [stop.frame for stop in scene.track_wire(frame=1, points=scene.get_clicks(1)).stops] == [5]


@pytest.mark.parametrize(
    "path",
    [
        lambda time: make_curve((200, -400), (215, 200 - 240 * np.sin(time / 8))),
        lambda time: make_curve((290 + 150 * np.sin(time / 8), -40), (270 + 160 * np.sin(time / 8), 250)),
    ],
    ids=["by the top", "by the side"],
)
def test_wire_exits_and_reenters_the_frame(tmp_path, path):
    scene = SyntheticShot(tmp_path, SyntheticWire(path), frames=25)
    report = scene.track_wire(frame=0, points=scene.get_clicks(0))
    assert_covered(scene, report)
    assert 12 in report.off_frame
    assert not scene.draw_matte(12).any()


def corrupt_pixels(pixels, time):
    rng = np.random.default_rng(time)
    for value in (np.nan, np.inf, -np.inf, -3, 60000):
        pixels[rng.integers(300, size=30), rng.integers(400, size=30)] = value
    pixels[100:115] = np.nan
    return pixels


@pytest.mark.parametrize(
    "postprocess",
    [
        lambda pixels, _: pixels / 500,
        lambda pixels, _: pixels * 2000,
        lambda pixels, time: pixels * (4 if time == 3 else 1),
        lambda pixels, _: 0.39 + 0.25 * np.log10(5.6 * pixels + 0.05),
        lambda pixels, _: pixels[..., 1:2],
        corrupt_pixels,
    ],
    ids=["dim", "hot", "flash", "log taken for linear", "one channel", "NaN and Inf"],
)
def test_tracking_is_independent_of_levels(tmp_path, postprocess):
    scene = SyntheticShot(tmp_path, SyntheticWire(make_swing), frames=6, postprocess=postprocess)
    assert_covered(scene, scene.track_wire(frame=1, points=scene.get_clicks(1)))


def test_points_are_relative_to_the_display_window_and_overscan_is_covered(tmp_path):
    scene = SyntheticShot(tmp_path, SyntheticWire(make_swing), frames=4, origin=(-10, -20), display=(20, 30, 340, 220))
    assert_covered(scene, scene.track_wire(frame=0, points=[(x - 30, y - 50) for x, y in scene.get_clicks(0)[1:]]))


def test_widths_on_an_anamorphic_plate(tmp_path):
    scene = SyntheticShot(tmp_path, SyntheticWire(make_swing, width=8), frames=4, pixel_aspect=2)
    assert_covered(scene, scene.track_wire(frame=0, points=scene.get_clicks(0)), area=1.5)
    assert_covered(scene, scene.track_wire(wire="wire1"), area=1.5)


def test_plate_wider_than_4k(tmp_path):
    wire = SyntheticWire(lambda time: make_curve((-50, 60 + 15 * time), (4300 + 25 * time, 200), sag=-50), width=9)
    scene = SyntheticShot(tmp_path, wire, frames=3, size=(4608, 320))
    assert_covered(scene, scene.track_wire(frame=0, points=scene.get_clicks(0, 3, error=9)))


@pytest.mark.parametrize("content", ["landscape", "black", "edge"])
def test_clicks_without_a_wire_are_rejected(tmp_path, content):
    def paint_scene(background, _):
        if content == "edge":
            cv2.fillPoly(background, [np.int32([(150, 0), (210, 300), (400, 300), (400, 0)])], (0.02,) * 3)

    scene = SyntheticShot(
        tmp_path, frames=1, paint_scene=paint_scene, postprocess=lambda pixels, _: pixels * (content != "black")
    )
    with pytest.raises(InputError, match="frame 0: no wire found"):
        scene.track_wire(frame=0, points=[(152, 10), (178, 140), (204, 270)])


def get_midpoint(scene, frame, wire=0):
    return [tuple(scene.wires[wire].path(frame)[48] + (3, 2))]


@pytest.mark.parametrize("name", ["dark", "cable", "horizontal, right across", "going slack"])
def test_one_point_marks_the_full_wire(tmp_path, name):
    scene = SyntheticShot(tmp_path, WIRES[name], frames=5)
    assert_covered(scene, scene.track_wire(frame=4, points=get_midpoint(scene, 4)))


def test_crossing_wires_each_keep_their_own_line(tmp_path):
    wires = [
        SyntheticWire(lambda time, side=side: make_curve((200 + side * (60 - 9 * time), -40), (200 - side * 50, 270)))
        for side in (-1, 1)
    ]
    scene = SyntheticShot(tmp_path, *wires, frames=6)
    for wire in wires:
        report = scene.track_wire(frame=0, points=[tuple(wire.path(0)[25])])
    assert_covered(scene, report)


def test_wire_is_found_again_beyond_the_occluder_that_hid_it(tmp_path):
    def paint_scene(background, time):
        rows = np.arange(300)[:, None] + np.zeros(400)
        return (rows > [110, 80, 50, 0, 0, 0, 0, 0][time]) & (rows < (300 if time < 5 else 140))

    wire = SyntheticWire(lambda time: make_curve((200 + 2 * time, -40), (180 + 2 * time, 250)))
    scene = SyntheticShot(tmp_path, wire, frames=8, paint_scene=paint_scene)
    report = scene.track_wire(frame=0, points=[(195, 40)])
    assert not report.stops
    assert scene.measure_coverage()[0] > 0.99


def make_two_takes(directory, second_seed):
    """From frame 3 the wire is another one, 56 pixels away, in front of the background `second_seed`."""

    def paint_scene(background, time):
        if time >= 3:
            background[:] = make_background((410, 300), second_seed)[:, time + 1 : time + 401]

    wire = SyntheticWire(lambda time: make_swing(time, 56 * (time > 2.5)))
    return SyntheticShot(directory, wire, frames=9, paint_scene=paint_scene)


def test_undeclared_cut_ends_the_lifetime(tmp_path):
    scene = make_two_takes(tmp_path, 1)
    report = scene.track_wire(frame=0, points=get_midpoint(scene, 0))
    assert (scene.shot.wires[0].lifetime, report.stops) == (FrameRange(None, 2), [])
    assert "a cut before frame 3" in report.list_notices()[0]
    assert scene.measure_coverage(range(3))[0] > 0.99
    report = scene.track_wire(wire="wire1", lifetime=FrameRange(0, 8))
    assert [(stop.frame, stop.reason) for stop in report.stops] == [(3, "there is a cut")]


def test_jump_cut_within_one_scene_is_not_tracked_confidently(tmp_path):
    scene = make_two_takes(tmp_path, 0)
    report = scene.track_wire(frame=0, points=get_midpoint(scene, 0))
    assert [frame for frame, confidence in report.confidences.items() if confidence > 0.5] == [0, 1, 2]


def test_gap_in_the_lifetime_is_not_tracked(tmp_path):
    scene = SyntheticShot(tmp_path, SyntheticWire(make_swing), frames=6)
    report = scene.track_wire(frame=0, points=get_midpoint(scene, 0), lifetime=parse_ranges("0-1,4-5"))
    assert (list(report.confidences), report.stops, report.untracked) == ([0, 1], [], [4, 5])
