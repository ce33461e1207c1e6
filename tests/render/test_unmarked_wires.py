"""A frame whose wire is not marked is named, is never a reference, and is blocked by QC."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.shots import assert_cli_succeeds, make_shot, make_texture, make_wire_mask, run_cli, write_image
from unwire.render import Notice, render, render_steps
from unwire.shot import FrameRange, Key, MatteSequence, Point, Settings, Shot, Spline, TrackedKey, Wire, save

HEIGHT, WIDTH = 64, 128
ENGINES = pytest.mark.parametrize("engine", ["raformer", "dobi"])
MIN_PSNR = 25


def create_shot(data, *wires, output="clean", engine="raformer", **matte_fields):
    wires = wires or (Wire("matte", MatteSequence(data.get_path("matte")), **matte_fields),)
    return Shot(data.get_path("plate"), output=data.get_path(output), wires=wires, settings=Settings(engine=engine))


def clear_mattes(data, *frames):
    for frame in frames:
        write_image(data.get_path("matte", frame), np.zeros((HEIGHT, WIDTH)))


def render_and_list_named_frames(shot, **options):
    notices = [event.text for event in render_steps(shot, **options) if isinstance(event, Notice)]
    return sorted(int(text.split(": frame ")[1][:4]) for text in notices)


def run_qc(shot, directory):
    """Return the exit code, and the severity by frame of each check on the marks."""
    save(shot, directory / "a.unwire")
    code = run_cli("qc", directory / "a.unwire", "--no-detector")
    findings = json.loads((directory / "a.qc/qc.json").read_text())["findings"]
    return code, {(x["frame"], x["check"]): x["severity"] for x in findings if x["check"] in ("unmarked", "track")}


def create_two_wire_data(directory, frame_count=6):
    """The camera pans, so the second wire covers the first one's background two frames away."""
    data = make_shot(directory, frame_count, pan=5, swing=0)
    second_mask = make_wire_mask(HEIGHT, WIDTH, WIDTH / 2 - 12)
    for frame in data.truth:
        write_image(data.get_path("plate", frame), np.where(second_mask[..., None], 0.9, data.read("plate", frame)))
        write_image(data.get_path("second", frame), second_mask)
        write_image(data.get_path("both", frame), second_mask | data.holes[frame])
    return data


def get_max_repair_value(data):
    """The wires are 0.9, and the background is around 0.2."""
    return max(data.read("clean", frame)[hole].max() for frame, hole in data.holes.items())


def create_points(x):
    return Point(x - 0.15 * 41 + 0.5, -9, 9), Point(x + 0.15 * 41 + 0.5, HEIGHT + 9, 9)


def create_tracked_wire(confidences, x_by_frame):
    tracked = [
        TrackedKey(frame, create_points(x_by_frame.get(frame, 64)), confidences.get(frame, 1))
        for frame in range(1002, 1007)
    ]
    return Wire("tracked", Spline((Key(1001, create_points(64)),), tuple(tracked)))


@ENGINES
@pytest.mark.parametrize("blank_frames", [[1008], [1004], [1001, 1002, 1003]])
def test_blank_matte_frames_are_named_and_not_used(tmp_path, engine, blank_frames):
    data = make_shot(tmp_path, 8, swing=0, pan=0)
    clear_mattes(data, *blank_frames)
    assert render_and_list_named_frames(create_shot(data, engine=engine, grow=0)) == blank_frames
    assert min(data.compute_hole_psnr(frame) for frame in data.truth if frame not in blank_frames) > MIN_PSNR


@pytest.mark.parametrize(("lifetime", "frame"), [(FrameRange(1001, 1004), 1005), (FrameRange(1002), 1001)])
def test_a_short_lifetime_gives_the_pixels_of_a_short_frame_range(tmp_path, lifetime, frame):
    data = make_shot(tmp_path, 5, swing=0)
    assert render_and_list_named_frames(create_shot(data, lifetime=lifetime)) == [frame]
    render(replace(create_shot(data, output="expected"), frames=lifetime))
    assert all(np.array_equal(data.read("clean", x), data.read("expected", x)) for x in data.truth if x != frame)


def test_references_skip_blank_frame_in_any_chunking_and_corrected_matte_rerenders(tmp_path):
    data = make_shot(tmp_path, 5)
    clear_mattes(data, 1002)
    render(create_shot(data), threads=2)
    assert data.compute_hole_psnr(1001) > 30
    for frame in data.truth:
        render(create_shot(data, output="chunked"), frames=[frame], threads=1)
    assert data.read_file_bytes("chunked") == data.read_file_bytes()
    write_image(data.get_path("matte", 1002), data.holes[1002])
    assert data.get_path("clean", 1001) in render(create_shot(data))


@ENGINES
def test_frames_missing_one_of_two_wires_are_not_references(tmp_path, engine):
    data = create_two_wire_data(tmp_path)
    for frame in (1003, 1004):
        write_image(data.get_path("both", frame), data.holes[frame])
    shot = create_shot(data, Wire("both", MatteSequence(data.get_path("both"))), engine=engine)
    assert render_and_list_named_frames(shot) == [1003, 1004]
    assert get_max_repair_value(data) < 0.7
    assert run_qc(shot, tmp_path) == (1, {(1003, "unmarked"): "block", (1004, "unmarked"): "block"})


@ENGINES
def test_a_disabled_wire_stays_in_the_plate_and_is_not_copied(tmp_path, engine):
    data = create_two_wire_data(tmp_path, 4)
    first, second = (Wire(name, MatteSequence(data.get_path(name))) for name in ("matte", "second"))
    render(create_shot(data, first, engine=engine))
    assert len(render(create_shot(data, first, replace(second, enabled=False), engine=engine))) == 4
    assert get_max_repair_value(data) < 0.7
    assert np.median(data.read("clean", 1002)[data.read("second", 1002)[..., 0] > 0]) > 0.85
    missing = Wire("missing", MatteSequence(data.get_path("missing")), enabled=False)
    assert render(create_shot(data, first, replace(second, enabled=False), missing, engine=engine)) == []


@pytest.mark.parametrize("confidence", [0, 0.25])
def test_a_misplaced_track_of_low_confidence_is_not_used(tmp_path, confidence):
    data = make_shot(tmp_path, 6, swing=0)
    render(create_shot(data, create_tracked_wire({}, {1006: 100})))
    shot = create_shot(data, create_tracked_wire({1006: confidence}, {1006: 100}))
    assert render_and_list_named_frames(shot) == [1006]
    assert min(data.compute_hole_psnr(frame) for frame in range(1001, 1005)) > 22
    code, findings = run_qc(shot, tmp_path)
    assert code == 1 and findings[1006, "track"] == ("warn" if confidence else "block")


def test_confidence_0_is_not_published_without_a_reason_even_with_an_earlier_report(tmp_path, capfd):
    data = make_shot(tmp_path, 6, swing=0)
    for frame, truth in data.truth.items():
        write_image(data.get_path("clean", frame), truth)
    assert run_qc(create_shot(data, create_tracked_wire({}, {})), tmp_path) == (0, {})
    shot = create_shot(data, create_tracked_wire({1003: 0}, {}))
    arguments = ("publish", tmp_path / "a.unwire", "--to")
    save(shot, tmp_path / "a.unwire")
    assert run_cli(*arguments, tmp_path / "versions") == 1 and "frame 1003" in capfd.readouterr().err
    assert run_qc(shot, tmp_path) == (1, {(1003, "track"): "block"})
    assert run_cli(*arguments, tmp_path / "versions") == 1 and not (tmp_path / "versions").exists()
    assert_cli_succeeds(*arguments, tmp_path / "versions", "--accept", "Behind the actor")


def test_off_screen_wire_is_not_reported_as_unmarked(tmp_path):
    data = make_shot(tmp_path, 6, swing=0)
    write_image(data.get_path("plate", 1006), data.truth[1006])
    shot = create_shot(data, create_tracked_wire({1006: 0}, {1006: 300}), engine="dobi")
    assert render_and_list_named_frames(shot) == []
    assert run_qc(shot, tmp_path)[1] == {}


def test_frames_without_wire_remain_references(tmp_path):
    data = make_shot(tmp_path, 4, swing=0, pan=0)
    clear_mattes(data, 1003, 1004)
    for frame in (1003, 1004):
        write_image(data.get_path("plate", frame), data.truth[frame])
    assert render_and_list_named_frames(shot := create_shot(data)) == []
    assert data.compute_hole_psnr(1001) > 40
    assert run_qc(shot, tmp_path)[1] == {}


def test_a_line_in_the_next_take_is_not_an_unmarked_wire(tmp_path):
    data = make_shot(tmp_path, 4, swing=0, make_background=lambda index: make_texture(HEIGHT, WIDTH, seed=index // 2))
    shot = create_shot(data, lifetime=FrameRange(1001, 1002), engine="dobi")
    shot = replace(shot, settings=replace(shot.settings, cuts=(1003,)))
    assert render_and_list_named_frames(shot) == []
    assert run_qc(shot, tmp_path)[1] == {}


def test_low_contrast_wire_is_not_assumed_absent(tmp_path):
    data = make_shot(tmp_path, 3, wire=0.2, make_background=lambda _: np.full((HEIGHT, WIDTH, 3), 0.2, np.float32))
    clear_mattes(data, 1003)
    assert render_and_list_named_frames(shot := create_shot(data, engine="dobi", removal="all")) == [1003]
    assert run_qc(shot, tmp_path)[1] == {(1003, "unmarked"): "warn"}


@pytest.mark.parametrize("seed", range(6))
def test_an_unmarked_wire_is_found_at_any_angle_width_and_brightness(tmp_path, seed):
    rng, (rows, columns) = np.random.default_rng(seed), np.mgrid[-80:80, -80:80]
    data = make_shot(tmp_path, 0)
    background = make_texture(160, 160, seed)
    angle = rng.uniform(0, np.pi)
    width = rng.uniform(2, 24)
    brightness = rng.choice([0.01, 2])
    for frame in (1001, 1002):
        angle += rng.uniform(-0.1, 0.1)
        mask = np.abs(rows * np.sin(angle) + columns * np.cos(angle) + rng.uniform(-20, 20)) < width / 2
        write_image(data.get_path("plate", frame), np.where(mask[..., None], brightness, background))
        write_image(data.get_path("matte", frame), mask & (frame == 1001))
    notices = [event.text for event in render_steps(create_shot(data, engine="dobi")) if isinstance(event, Notice)]
    assert len(notices) == 1 and "frame 1002" in notices[0] and "is visible here" in notices[0]
