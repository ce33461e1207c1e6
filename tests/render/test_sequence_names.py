"""Sequence names through the commands: plates, mattes, holdouts and outputs, typed and in shot files."""

import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.shots import assert_cli_succeeds, expect_cli_error, make_shot, read_image, write_image
from unwire.shot import Holdout, MatteSequence, Shot, Wire, save

FRAMES = (1001, 1002, 1003)


@pytest.fixture(autouse=True)
def create_inputs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    make_shot(tmp_path, len(FRAMES), size=(32, 96))


def copy_frames(source, template, numbers=FRAMES):
    Path(template).parent.mkdir(exist_ok=True)
    for frame, number in zip(FRAMES, numbers, strict=True):
        shutil.copy(f"{source}.{frame}.exr", template.format(number))


def list_outputs():
    return sorted(path.name for path in Path("out").glob("c.*.exr"))


@pytest.mark.parametrize(
    ("plate", "output"),
    [
        ("plate.1001-1002#.exr", "out/c.*.exr"),
        ("plate.####.exr 1001-1002", "out/c.####.exr"),
        ("plate.1001.exr plate.1002.exr", "out/c.####.exr"),
        ("plate.*.exr", "out/c.1001-1002#.exr"),
        ("plate.####.exr", "out/c.%04d.exr 1001-1002"),
    ],
)
def test_range_in_plate_or_output_name_limits_the_render(plate, output):
    assert_cli_succeeds("render", *plate.split(), "--matte", "matte.[1001-1003].exr", "-o", *output.split())
    assert list_outputs() == ["c.1001.exr", "c.1002.exr"]


def test_output_range_does_not_renumber(capfd):
    error = expect_cli_error(capfd, "render", "plate.####.exr", "--matte", "matte.####.exr", "-o", "out/c.1-3#.exr")
    assert "frame 1001: outside the range in the name, 1-3" in error


def test_matte_with_a_field_after_the_frame_number_is_a_sequence():
    copy_frames("matte", "w.{}.left.exr")
    for name, matte in (("actual", "w.1001.left.exr"), ("expected", "matte.####.exr")):
        assert_cli_succeeds("render", "plate.####.exr", "--matte", matte, "-o", f"{name}.####.exr")
    assert np.array_equal(read_image("actual.1003.exr"), read_image("expected.1003.exr"))


def test_negative_frames_are_rendered():
    for name in ("plate", "matte"):
        copy_frames(name, f"negative/{name}.{{}}.exr", ("-0001", "0000", "0001"))
    assert_cli_succeeds(
        "render", "negative/plate.####.exr", "--matte", "negative/matte.####.exr", "-o", "out/c.####.exr"
    )
    assert list_outputs() == ["c.-001.exr", "c.0000.exr", "c.0001.exr"]


def test_shot_file_with_directories_and_ranges_renders_and_passes_qc(capfd):
    copy_frames("plate", "plates/p.{}.exr")
    for frame in FRAMES:
        write_image(f"holdout.{frame}.exr", np.pad(np.ones((2, 2, 1)), ((0, 30), (0, 94), (0, 0))))
    holdout = Holdout(MatteSequence(Path("holdout.*.exr")))
    wire = Wire("wire", MatteSequence(Path("matte.%04d.exr 1001-1003")), holdout=holdout)
    save(Shot(Path("plates"), output=Path("out/c.1001-1002#.exr"), wires=(wire,)), Path("shot.unwire"))
    assert_cli_succeeds("render", "shot.unwire")
    assert list_outputs() == ["c.1001.exr", "c.1002.exr"]
    assert_cli_succeeds("qc", "shot.unwire")
    assert "1003" in expect_cli_error(capfd, "publish", "shot.unwire", "--to", "published", exit_code=1)
    assert_cli_succeeds("render", "shot.unwire", "-o", "out")
    assert list_outputs() == ["c.1001.exr", "c.1002.exr", "c.1003.exr"]
