"""The expected error of a repair, and the ranking of its worst spots."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.roto.factories import make_rectangle
from tests.shots import assert_cli_succeeds, expect_cli_error, make_shot, make_texture
from tests.stereo import LAYOUTS, StereoShot
from unwire.imaging.window import Window
from unwire.render import open_shot, render
from unwire.render.expected_error import PixelErrors, encode_display
from unwire.render.preview import Previewer
from unwire.render.spots import MAX_FRAME_SPOTS, SPOTS_ATTRIBUTE, Spot, find_worst_spots, parse_spots, rank_spots
from unwire.render.worst_spots import list_worst_spots
from unwire.shot import Element, FrameRange, Override, Paint, load, save

FRAME = 1002


def make_background(index):
    """The top half is smooth and static. The bottom half is different on every frame, so no donor shows it."""
    smooth = make_texture(96, 128, size=20)
    return np.concatenate([0.2 * (smooth / 0.2) ** 0.1, 0.2 * (make_texture(96, 128, seed=index) / 0.2) ** 1.5])


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return make_shot(tmp_path_factory.mktemp("error"), 3, size=(192, 128), thickness=9, make_background=make_background)


@pytest.fixture
def shot(files, tmp_path):
    output = tmp_path / "clean.####.exr"
    return open_shot(files.get_path("plate"), matte=files.get_path("matte"), output=output, removal="all", grow=0)


@pytest.mark.parametrize("engine", ["raformer", "dobi"])
def test_expected_error_predicts_the_display_error(files, shot, engine):
    shot = replace(shot, settings=replace(shot.settings, engine=engine, grain="off"))
    preview = Previewer("cpu", threads=1).repair_frame(shot, FRAME)
    expected = preview.expected_error.extract_window(preview.colour.window)
    actual = encode_display(preview.colour.pixels.astype(np.float32)) - encode_display(files.truth[FRAME])
    hole = files.holes[FRAME]
    assert np.array_equal(expected > 0, hole)
    top, bottom = (np.sqrt(np.square(expected[rows][hole[rows]]).mean()) for rows in (np.s_[:64], np.s_[104:]))
    assert top < bottom / 3
    assert 0.4 < bottom / np.sqrt(np.square(actual[104:][hole[104:]]).mean()) < 2.5
    assert find_worst_spots(preview.errors, FRAME)[0].window.centre.imag > 96


def test_shot_lists_the_spots_of_current_frames(shot, tmp_path, capfd):
    save(shot, file := tmp_path / "shot.unwire")
    assert "1001-1003 are not rendered" in expect_cli_error(capfd, "spots", file)
    render(shot, threads=1, compression="piz")
    spots, missing_frames = list_worst_spots(shot)
    assert not missing_frames and spots[0].window.centre.imag > 96
    assert [spot.error for spot in spots] == sorted((spot.error for spot in spots), reverse=True)
    assert spots[0] in find_worst_spots(Previewer("cpu", 1).repair_frame(shot, spots[0].frame).errors, spots[0].frame)
    assert_cli_succeeds("spots", file, "--json", "--count", 1)
    assert json.loads(capfd.readouterr().out) == [spots[0]._asdict() | {"window": list(spots[0].window)}]

    region = Paint((Element(make_rectangle(-9, 80, 140, 200)),))
    restored = shot.with_override(Override("note", region, FrameRange(FRAME, FRAME), restore=True))
    assert list_worst_spots(restored).missing_frames == [FRAME]
    render(restored, threads=1, frames=[FRAME])
    remaining = list_worst_spots(restored, [FRAME]).spots
    assert remaining and all(spot.window.y < 80 for spot in remaining)


@pytest.mark.parametrize("layout", LAYOUTS[::2])
def test_spots_name_their_view(tmp_path, layout):
    stereo = StereoShot(tmp_path, layout, frame_count=1)
    assert_cli_succeeds(*stereo.get_new_arguments(), "--engine", "dobi", "--removal", "all", "--grow", 0)
    render(shot := load(stereo.file))
    spots = list_worst_spots(shot).spots
    assert {(spot.view, spot.window.centre.real > 55) for spot in spots} == {("left", False), ("right", True)}


@settings(derandomize=True, deadline=None, max_examples=30, database=None)
@given(st.integers(0, 999), st.integers(-500, 500), st.integers(1, 300))
def test_spots_are_sorted_and_disjoint_and_find_the_peak(seed, origin, size):
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[origin : origin + size, origin : origin + 40].reshape(2, -1)
    values = rng.random(len(y), np.float32)
    values[peak := rng.integers(len(y))] = 200
    spots = find_worst_spots(PixelErrors(y, x, values), FRAME)
    assert len(spots) <= MAX_FRAME_SPOTS and spots == rank_spots(spots)
    assert not spots[0].window.intersect_with(Window(x[peak], y[peak], 1, 1)).is_empty


def test_lasting_fault_is_ranked_once():
    lasting = [Spot(frame, Window(4 * frame, 0, 24, 24), 9 - abs(frame - 5)) for frame in range(10)]
    others = [Spot(5, Window(200, 0, 24, 24), 2), Spot(30, Window(20, 0, 24, 24), 1)]
    assert rank_spots(others + lasting) == [lasting[5], *others]


@pytest.mark.parametrize("text", ["", "7", "[1]", "[[1,2,3,null]]", '[[1,2,3,4,"x",null]]', "[[1e999,0,1,1,1,null]]"])
def test_damaged_record_is_ignored(text):
    assert parse_spots({SPOTS_ATTRIBUTE: text}, FRAME) is None
