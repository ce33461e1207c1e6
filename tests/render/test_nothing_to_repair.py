"""A shot with nothing to repair does not render, pass QC or publish."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.shots import assert_cli_succeeds, expect_cli_error, make_shot, run_cli, write_image
from unwire.shot import FrameRange, Holdout, Key, MatteSequence, Point, Shot, Spline, Wire, save


def write_blank_mattes(data, wire, frames=(1001, 1002, 1003)):
    for frame in frames:
        write_image(data.get_path("matte", frame), np.zeros((64, 128)))
    return wire


def add_inverted_holdout(data, wire, actor_columns):
    holdout = np.ones((64, 128))
    holdout[20:36, actor_columns] = 0
    write_image(data.directory / "holdout.exr", holdout)
    return replace(wire, holdout=Holdout(MatteSequence(data.directory / "holdout.exr")))


OFF_SCREEN = Spline((Key(1001, (Point(500, 0, 5), Point(500, 64, 5))),))
CASES = {
    "blank": (write_blank_mattes, "the wires mark no pixel on frames 1001-1003; check the matte matte.####.exr"),
    "disabled": (lambda _, wire: replace(wire, enabled=False), "every wire is disabled"),
    "lifetime": (lambda _, wire: replace(wire, lifetime=FrameRange(1, 2)), '1001-1003 ("matte" has 1-2)'),
    "off screen": (lambda _, wire: replace(wire, source=OFF_SCREEN), "inside the image"),
    "holdout": (lambda data, wire: add_inverted_holdout(data, wire, slice(0, 20)), "the holdout hides the wires"),
    "crossing holdout": (lambda data, wire: add_inverted_holdout(data, wire, slice(40, 100)), "invert it"),
}


def save_shot(data, edit_wire):
    wire = edit_wire(data, Wire("matte", MatteSequence(data.get_path("matte"))))
    save(Shot(data.get_path("plate"), output=data.get_path("clean"), wires=(wire,)), data.directory / "a.unwire")
    return data.directory / "a.unwire"


def copy_plate_to_result(data):
    for frame in data.truth:
        shutil.copy(data.get_path("plate", frame), data.get_path("clean", frame))


def list_blocking_findings(report_directory):
    findings = json.loads((report_directory / "qc.json").read_text())["findings"]
    return {(finding["frame"], finding["check"]) for finding in findings if finding["severity"] == "block"}


@pytest.mark.parametrize("case", CASES)
def test_an_empty_shot_is_rejected_at_every_stage(tmp_path, capfd, case):
    data, (edit_wire, expected) = make_shot(tmp_path, 3), CASES[case]
    shot_file = save_shot(data, edit_wire)
    for options in ((), ("--frames", 1002)):
        message = expect_cli_error(capfd, "render", shot_file, *options)
        assert "nothing to repair" in message and expected in message
    assert not data.read_file_bytes()
    copy_plate_to_result(data)
    assert run_cli("qc", shot_file, "--no-detector") == 1
    assert {(frame, "empty") for frame in data.truth} <= list_blocking_findings(tmp_path / "a.qc")
    message = expect_cli_error(
        capfd, "publish", shot_file, "--to", tmp_path / "versions", "--accept", "Late", exit_code=1
    )
    assert "nothing has been repaired" in message and not (tmp_path / "versions").exists()


def test_a_frame_range_without_a_wire_renders_and_passes_qc(tmp_path):
    data = make_shot(tmp_path, 3)
    for frame in (1001, 1002):
        write_image(data.get_path("plate", frame), data.truth[frame])
    shot_file = save_shot(data, lambda data, wire: write_blank_mattes(data, wire, (1001, 1002)))
    assert_cli_succeeds("render", shot_file, "--frames", "1001-1002")
    assert np.array_equal(data.read("clean", 1001), data.read("plate", 1001))
    assert_cli_succeeds("qc", shot_file, "--frames", "1001-1002", "--strict", "--no-detector")


def test_qc_without_a_matte_blocks_a_copy_of_the_plate(tmp_path):
    data = make_shot(tmp_path, 2)
    copy_plate_to_result(data)
    assert run_cli("qc", data.get_path("plate"), data.get_path("clean"), "-o", tmp_path / "qc", "--no-detector") == 1
    assert list_blocking_findings(tmp_path / "qc") == {(1001, "empty"), (1002, "empty")}


def test_a_draft_from_another_version_is_stale_in_a_final_shot(tmp_path, monkeypatch):
    shot_file = save_shot(make_shot(tmp_path, 2), lambda _, wire: wire)
    with monkeypatch.context() as patch:
        patch.setattr("unwire.__version__", "0.0.1")
        assert_cli_succeeds("render", shot_file, "--quality", "draft")
    assert run_cli("qc", shot_file, "--no-detector") == 1
    assert (1001, "stale") in list_blocking_findings(tmp_path / "a.qc")
