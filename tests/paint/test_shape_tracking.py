"""Tracking closed shapes and holdouts."""

from dataclasses import replace

import numpy as np
import pytest

from tests.paint.scenes import HEIGHT, WIDTH, draw_actor, make_actor_shot, map_to_actor, open_actor_shot
from tests.shots import assert_cli_succeeds, expect_cli_error, make_texture, run_cli
from unwire.errors import InputError
from unwire.render import render
from unwire.shape_tracking.job import ShapeTracking
from unwire.shape_tracking.request import ShapeRequest
from unwire.shot import Element, FrameRange, Holdout, Key, Override, Paint, Point, Shape, Wire, is_lost, load, save

CORNERS = 36 * np.exp(2j * np.pi * np.arange(6) / 6)
MIDDLE_FRAME = 1004


def find_outline(frame, corners=CORNERS):
    """Return the image positions of `corners`, which are in the actor's coordinates."""
    positions = np.full(len(corners), complex(WIDTH / 2, HEIGHT / 2))
    for _ in range(30):
        positions += corners - map_to_actor(frame - MIDDLE_FRAME, positions.real, positions.imag)
    return positions


def create_key(frame, corners=CORNERS):
    return Key(frame, tuple(Point(z.real, z.imag) for z in find_outline(frame, corners)))


def format_points(frame, corners=CORNERS):
    return " ".join(f"{z.real:.2f},{z.imag:.2f}" for z in find_outline(frame, corners))


def measure_error(key, corners=CORNERS):
    return np.abs([complex(point.x, point.y) for point in key.points] - find_outline(key.frame, corners)).max()


def track_shapes(shot, **request):
    tracking = ShapeTracking(shot, ShapeRequest(**request))
    progress = list(tracking)
    assert progress[-1].done == progress[-1].total
    return tracking.applied(shot), tracking.report()


@pytest.fixture(scope="module")
def shot(tmp_path_factory):
    return open_actor_shot(make_actor_shot(tmp_path_factory.mktemp("actor"), 7))


def test_command_adds_a_holdout_that_follows_the_actor_and_renders(shot, tmp_path, capfd):
    path, name = tmp_path / "shot.unwire", shot.wires[0].name
    save(shot, path)
    assert_cli_succeeds("track", path, "--holdout", name, "--frame", 1004, "--points", format_points(1004))
    assert "tracked frames 1001-1003,1005-1007" in capfd.readouterr().out
    tracked = load(path)
    shape = tracked.wires[0].holdout.shapes.elements[0].mark
    assert [key.frame for key in shape.keys] == [1004] and len(shape.tracked) == 6
    assert max(map(measure_error, shape.tracked)) < 1.5 and min(key.confidence for key in shape.tracked) > 0.8
    outside = Wire("outside", Shape((Key(1001, (Point(2, 2), Point(12, 2), Point(8, 12))),)))
    assert render(replace(tracked.with_wire(outside), output=tmp_path / "clean.####.exr"), frames=[1007])


def test_track_interpolates_between_two_artist_keys_and_keeps_them(shot):
    shape = Shape((create_key(1002), create_key(1006, CORNERS * 0.8)))
    result, _ = track_shapes(shot.with_wire(Wire("harness", shape)), wire="harness", frames=FrameRange(1002, 1006))
    tracked = result.wire("harness").source
    assert tracked.keys == shape.keys and [key.frame for key in tracked.tracked] == [1003, 1004, 1005]
    assert all(measure_error(key, CORNERS * (1 - 0.05 * (key.frame - 1002))) < 1.5 for key in tracked.tracked)


def test_tangents_feather_and_edge_move_with_the_shape(shot):
    points = tuple(replace(point, feather=3, outgoing=(10, 0)) for point in create_key(1004).points)
    shape = Shape((Key(1004, points, opacity=0.5, edge=create_key(1004, CORNERS * 1.1).points),))
    override = Override("face", Paint((Element(shape),)), frames=FrameRange(1004, 1006), restore=True)
    result, _ = track_shapes(shot.with_override(override), override="face")
    key = result.get_override("face").region.elements[0].mark.tracked[-1]
    assert (key.frame, key.opacity, key.points[0].feather, key.points[0].incoming) == (1006, 0.5, 3, None)
    assert key.points[0].outgoing == pytest.approx((10, 1), abs=0.4)
    assert measure_error(replace(key, points=key.edge), CORNERS * 1.1) < 1.5


def test_wires_that_share_a_holdout_are_all_updated(shot):
    holdout = Holdout(shapes=Paint((Element(Shape((create_key(1004),))),)))
    wires = tuple(replace(shot.wires[0], name=name, holdout=holdout) for name in "ab")
    result, report = track_shapes(replace(shot, wires=wires), wire="a", holdout=True, frames=FrameRange(1004, 1005))
    assert result.wires[0].holdout == result.wires[1].holdout != holdout
    assert "has no track on frames 1001-1003,1006-1007" in report.list_notices()[0]


def test_early_stop_and_concurrent_edits_are_kept(shot):
    shape = Shape((create_key(1004),))
    tracking = ShapeTracking(shot.with_wire(Wire("head", shape)), ShapeRequest(wire="head", direction="forward"))
    next(iter(tracking))
    result = tracking.applied(shot.with_wire(Wire("head", shape.with_key(create_key(1001))))).wire("head").source
    assert [[key.frame for key in keys] for keys in (result.keys, result.tracked, result.lost)] == [
        [1001, 1004],
        [1005],
        [],
    ]
    moved = shot.with_wire(Wire("head", Shape((create_key(1004, CORNERS / 2),))))
    assert tracking.applied(moved) == moved
    with pytest.raises(InputError, match="gained or lost a mark"):
        tracking.applied(shot.with_wire(Wire("head", Paint())))


@pytest.mark.parametrize(("is_cut", "cause"), [(True, "the plate has a cut"), (False, "as if it were covered")])
def test_track_stops_at_a_cut_or_an_occluder(tmp_path, capfd, is_cut, cause):
    def modify_image(frame, image):
        if frame >= 1006 and is_cut:
            return draw_actor(frame - MIDDLE_FRAME, seed=5)[0]
        if frame >= 1006:
            image[44:88, 84:128] = make_texture(44, 44, seed=7, size=3)
        return image

    path = tmp_path / "shot.unwire"
    save(open_actor_shot(make_actor_shot(tmp_path, 7, modify_image=modify_image)), path)
    options = "--frame", 1004, "--points", format_points(1004, CORNERS / 2), "--frames", "1004-1007"
    assert run_cli("track", path, "--shape", "head", *options) == 1
    message = capfd.readouterr().err
    assert "frame 1006" in message and cause in message and "frames 1006-1007" in message
    shape = load(path).wire("head").source
    assert [is_lost(shape, frame) for frame in (1005, 1006, 1007)] == [False, True, True]


def test_shape_outside_the_image_is_lost(shot):
    _, report = track_shapes(shot, wire="far", frame=1004, points=[(900, 0), (950, 0), (950, 50)])
    assert {stop.reason for stop in report.stops} == {"it is outside the image"}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--shape", "missing"], 'no wire is named "missing"'),
        (["--shape", "rig"], "is not drawn with closed shapes"),
        (["--holdout", "rig"], "has no closed shape"),
        (["--holdout", "rig", "--element", 2], "--element 2 is not a closed shape"),
        (["--shape", "new", "--frame", 1004, "--points", "1,1 5,5"], "at least 3 points"),
        (["--shape", "new", "--frame", 2000, "--points", "1,1 5,5 9,1"], "2000"),
        (["--shape", "rig", "--holdout", "rig"], "only one of"),
    ],
)
def test_bad_request_changes_nothing(shot, tmp_path, capfd, options, expected):
    path = tmp_path / "shot.unwire"
    save(replace(shot, wires=(replace(shot.wires[0], name="rig"),)), path)
    original = path.read_bytes()
    assert expected in expect_cli_error(capfd, "track", path, *options)
    assert path.read_bytes() == original
