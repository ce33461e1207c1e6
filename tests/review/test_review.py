"""`unwire review`: the movie's format and contents, its zoom, and its text."""

from fractions import Fraction

import av
import numpy as np
import pytest

from tests.shots import assert_cli_succeeds, expect_cli_error, read_image, run_cli, write_image
from tests.status.factories import make_shot_file
from unwire.imaging.window import Window
from unwire.plates.colour import find_encoding
from unwire.plates.plate import Plate
from unwire.plates.samples import to_float
from unwire.review import text
from unwire.review.run import parse_frame_rate
from unwire.review.zoom_path import GRID_SIZE, plan_wipe_path, plan_zoom_path
from unwire.status.show import read_statuses

COLOUR = np.float32([0.5, 0.1, 0.05])
DISPLAY = Window(0, 0, 1920, 1080)


@pytest.fixture
def shot_file(tmp_path):
    background = np.tile(COLOUR, (63, 127, 1))
    return make_shot_file(tmp_path, "sh é&#1", 2, size=(63, 127), make_background=lambda _: background)


def read_movie(path):
    plate = Plate(path)
    return [to_float(plate.read(frame).colour.pixels) for frame in plate.frames]


def count_wire_pixels(image):
    return np.count_nonzero(image.min(axis=2) > 0.8)


def test_movie_shows_plate_result_zoom_and_difference_in_the_view(shot_file):
    run_cli("qc", shot_file, "--no-detector")
    assert_cli_succeeds("review", shot_file, "--view", "Raw", "--fps", "23.976")
    data = (path := shot_file.with_suffix(".review.mp4")).read_bytes()
    assert data.index(b"moov") < data.index(b"mdat") and b"colrnclx" in data
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        decoder = stream.codec_context
        assert (decoder.name, decoder.pix_fmt, decoder.width, decoder.height) == ("h264", "yuv420p", 1920, 1080)
        assert (decoder.colorspace, decoder.color_primaries, decoder.color_trc, decoder.color_range) == (1, 1, 13, 1)
        assert (container.metadata["title"], stream.metadata["timecode"]) == ("sh é&#1", "00:00:41:17")
        assert stream.average_rate == Fraction(24000, 1001)
    first, second = read_movie(path)
    assert np.abs(first[300, 50] - COLOUR).max() < 0.01
    for plate, result in (first[150:500, :958], first[150:500, 962:]), (first[720:960, :576], first[720:960, 580:1156]):
        assert count_wire_pixels(plate) > 3000 and count_wire_pixels(result) == 0
    assert count_wire_pixels(first[720:960, 1160:]) > 3000 and first[840, 1200].max() < 0.01
    header_change = np.abs(first[:56] - second[:56]).max(axis=(0, 2)) > 0.3
    assert header_change[1800:].any() and not header_change[:1800].any()
    assert 'href="../sh%20%C3%A9%26%231.review.mp4"' in (shot_file.with_suffix(".qc") / "index.html").read_text("utf-8")
    assert read_statuses([shot_file])[0].review_movie == path


def test_wipe_shows_the_wire_on_the_plate_side_only(shot_file, tmp_path):
    assert_cli_succeeds("review", shot_file, "--layout", "wipe", "--view", "Un-tone-mapped", "-o", tmp_path / "a.mov")
    first, second = (image[300:800, :1436] for image in read_movie(tmp_path / "a.mov"))
    assert count_wire_pixels(first) > 5 * count_wire_pixels(second)
    assert np.abs(first[0, 50] - find_encoding("sRGB").from_linear(COLOUR, 3)).max() < 0.25


def test_stale_and_missing_frames_are_reported_and_other_files_are_kept(shot_file, tmp_path, capfd):
    write_image(plate := tmp_path / "plate.1001.exr", read_image(plate) * 0.9)
    (tmp_path / "clean/clean.1002.exr").unlink()
    (movie := tmp_path / "a.mp4").write_bytes(b"an edit")
    assert "--overwrite" in expect_cli_error(capfd, "review", shot_file, "-o", movie)
    assert "has no view 'x'" in expect_cli_error(capfd, "review", shot_file, "--view", "x")
    assert "not been rendered" in expect_cli_error(capfd, "review", shot_file, "--frames", "1002")
    assert_cli_succeeds("review", shot_file, "-o", movie, "--overwrite")
    notes = capfd.readouterr().err
    assert "not rendered: 1002" in notes and "stale: 1001" in notes
    assert read_movie(movie)[1][300, 1000:].max() < 0.01
    assert_cli_succeeds("review", shot_file, "-o", movie, "--frames", "1001")


def draw_changes(columns, rng):
    """A vertical wire at each of `columns`, whose strongest point is random."""
    changes = np.zeros((len(columns), *GRID_SIZE[::-1]), np.float32)
    for change, column in zip(changes, columns, strict=True):
        change[:, round(column)] = rng.uniform(0.2, 1, GRID_SIZE[1])
    return list(changes)


@pytest.mark.parametrize("period", [24, 100, 10**6])
def test_zoom_keeps_a_swinging_wire_in_view_without_jitter(period):
    rng = np.random.default_rng(period)
    columns = 32 + 15 * np.sin(2 * np.pi * np.arange(60) / period) + rng.uniform(-1, 1, 60)
    windows = plan_zoom_path(draw_changes(columns, rng), DISPLAY, (288, 240))
    assert all(window.x < 30 * (round(x) + 0.5) < window.right for window, x in zip(windows, columns, strict=True))
    origins = np.array([window[:2] for window in windows])
    wire_acceleration = 450 * (2 * np.pi / period) ** 2
    assert np.abs(np.diff(origins, 2, axis=0)).max() <= 2 * wire_acceleration + 3


def test_zoom_jumps_at_a_cut_and_holds_where_nothing_changes():
    changes = draw_changes([10] * 10 + [50] * 10, np.random.default_rng(0))
    changes[3:6] = np.zeros_like(changes[3:6])
    assert [window.x for window in plan_zoom_path(changes, DISPLAY, (290, 240), [10])] == [170] * 10 + [1370] * 10
    positions = plan_wipe_path(changes)
    assert min(positions) < 10 / 64 and max(positions) > 51 / 64


def test_character_without_a_font_is_drawn_as_its_code_point(monkeypatch):
    monkeypatch.setattr(text, "FONT_DIRECTORIES", ())
    monkeypatch.setattr(text, "_find_font", text._find_font.__wrapped__)
    assert np.array_equal(
        text.render_text("é镜\n\udcff", 20, 900), text.render_text("é[U+955C][U+000A][U+DCFF]", 20, 900)
    )
    assert text.render_text("long " * 50, 20, 300).shape[1] == 300


@pytest.mark.parametrize(("value", "expected"), [("25", 25), ("23.98", Fraction(24000, 1001)), ("12.5", 12.5)])
def test_frame_rates_are_parsed(value, expected):
    assert parse_frame_rate(value) == expected
