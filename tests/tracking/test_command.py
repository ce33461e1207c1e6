"""The `unwire track` command."""

import threading
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests.tracking.scenes import SyntheticShot, SyntheticWire, make_swing
from unwire.cli.main import app
from unwire.errors import InputError
from unwire.roto.tracking import job
from unwire.roto.tracking.merging import update_shot_file
from unwire.roto.tracking.points import parse_points
from unwire.shot import FrameRange, Key, Paint, Point, Settings, Spline, Wire, load, save

POINTS = "155,5 187,120 212,238"


@pytest.fixture
def shot(tmp_path):
    scene = SyntheticShot(
        tmp_path,
        SyntheticWire(make_swing),
        frames=6,
        paint_scene=lambda pixels, time: np.full(pixels.shape[:2], time > 3),
    )
    save(replace(scene.shot, wires=(Wire("paint", Paint()),)), tmp_path / "a.unwire")
    return tmp_path / "a.unwire"


def run_track(shot, *options):
    return CliRunner().invoke(app, ["track", str(shot), *map(str, options)], catch_exceptions=False)


def test_track_adds_a_named_wire(shot):
    result = run_track(shot, "--frame", 0, "--points", POINTS, "--name", "left", "--lifetime", "0\N{EN DASH}3")
    assert result.exit_code == 0
    assert 'wire "left": tracked frames 0-3; confidence' in result.output
    assert [key.frame for key in load(shot).wire("left").source.tracked] == [1, 2, 3]


def test_lost_wire_is_saved_and_reported_and_lifetime_resolves_it(shot):
    result = run_track(shot, "--frame", 0, "--points", POINTS)
    assert result.exit_code == 1
    assert 'a.unwire: frame 4: lost wire "wire1": it is hidden' in result.output
    assert load(shot).wire("wire1").source.lost == (FrameRange(4, 5),)
    result = run_track(shot, "--wire", "wire1", "--lifetime", "0-3")
    assert result.exit_code == 0
    assert "note" not in result.output


def test_unreadable_frame_is_reported_and_earlier_frames_are_saved(shot):
    shot.with_name("plate.0003.exr").write_bytes(b"not a picture")
    with pytest.raises(InputError, match=r"plate.0003.exr: frame 3"):
        run_track(shot, "--frame", 0, "--points", POINTS)
    assert [key.frame for key in load(shot).wire("wire1").source.tracked] == [1, 2]


def test_concurrent_edit_is_preserved(shot, monkeypatch):
    concurrent = Wire("wire1", Spline((Key(0, (Point(0, 0, 3), Point(9, 9, 3))),)))
    read = job.read_scans

    def edit_and_read(*arguments):
        save(replace(load(shot), settings=Settings(grow=5)).with_wire(concurrent), shot)
        return read(*arguments)

    monkeypatch.setattr(job, "read_scans", edit_and_read)
    assert 'wire "wire2"' in run_track(shot, "--frame", 0, "--points", POINTS, "--frames", "0-2").output
    assert (load(shot).wire("wire1"), load(shot).settings.grow) == (concurrent, 5)
    assert len(load(shot).wire("wire2").source.tracked) == 2


def test_concurrent_updates_are_all_saved(shot):
    def add():
        update_shot_file(shot, lambda current: current.with_wire(Wire(current.free_name(), Paint())))

    threads = [threading.Thread(target=add) for _ in range(6)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(load(shot).wires) == 7
    assert not list(shot.parent.glob(".*"))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "give --frame and --points"),
        (["--points", POINTS], "--points requires --frame"),
        (["--frame", 77, "--points", POINTS], "frame 77: the file is missing"),
        (["--frame", 0, "--points", "5,5"], "a.unwire: frame 0: no wire found"),
        (["--frame", 0, "--points", " "], "--points is empty"),
        (["--frame", 0, "--points", "187,120", "--no-extend"], "--no-extend needs at least 2 points"),
        (["--frame", 0, "--points", "187,120", "--no-snap", "--width", 5], "--no-snap needs at least 2 points"),
        (["--frame", 0, "--points", "0.4,0.1 0.5,0.8"], "span less than 16 pixels"),
        (["--frame", 0, "--points", "5,5 1e9,7"], "far outside the frame"),
        (["--frame", 0, "--points", "-50,5 -60,200"], "do not cross the frame"),
        (["--frame", 0, "--points", "30,20 40,250"], "no wire found"),
        (["--frame", 0, "--points", POINTS, "--frames", "2-3"], "outside the range to track"),
        (["--frame", 0, "--points", POINTS, "--frames", "0,2"], "one unbroken range"),
        (["--frame", 0, "--points", POINTS, "--width", "nan"], "--width must be"),
        (["--frame", 0, "--points", POINTS, "--name", "paint"], "already named"),
        (["--wire", "paint"], "not an open spline"),
        (["--wire", "pant"], 'no wire is named "pant"'),
    ],
)
def test_invalid_input_is_rejected_without_modifying_the_shot(shot, options, message):
    before = shot.read_bytes()
    with pytest.raises(InputError, match=message):
        run_track(shot, *options)
    assert shot.read_bytes() == before


@pytest.mark.parametrize(
    "text",
    [
        "10,-20 30.5,40",
        "  10 , -20 ;30.5,\t40;\n",
        "[(10, -20), (30.5, 40)]",
        "10 -20 30.5 40",
        "1e1,-20,30.5,+40.",
        "{10 \N{MINUS SIGN}20} {30.5 40}",
    ],
)
def test_accepted_point_formats(text):
    assert parse_points(text) == [(10, -20), (30.5, 40)]


@pytest.mark.parametrize(
    "text",
    ["10,20 30", "1,2,3 4,5,6", "(1,2,3),(4,5,6)", "10,5 20,5; 30,5 40", "x=1,y=2", "1,nan", "1,1e999", "1.2.3,4"],
)
def test_ambiguous_points_are_rejected(text):
    with pytest.raises(InputError, match="cannot read the points"):
        parse_points(text)


@given(st.lists(st.tuples(st.floats(-1e9, 1e9), st.floats(-1e9, 1e9))))
def test_repr_of_points_round_trips(points):
    assert parse_points(repr(points)) == points
