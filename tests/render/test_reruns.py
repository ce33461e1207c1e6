"""Guarantee 5: writes are atomic, existing files are protected, and a rerun renders only stale frames."""

import errno
import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import OpenEXR
import pytest

from tests.shots import (
    assert_cli_succeeds,
    expect_cli_error,
    make_shot,
    make_wire_mask,
    read_image,
    read_parts,
    write_image,
)
from unwire.plates.sequence import parse_frames
from unwire.render import FrameDone, open_shot, render, render_steps
from unwire.runtime.raformer import BUNDLED_MODEL_PATHS


def list_rerendered_frames(shot, **changes):
    loaded_shot = open_shot(
        shot.get_path("plate"), matte=shot.get_path("matte"), output=shot.get_path("clean"), **changes
    )
    return [int(path.suffixes[0][1:]) for path in render(loaded_shot)]


@pytest.fixture
def shot(tmp_path):
    shot = make_shot(tmp_path, 3)
    assert list_rerendered_frames(shot) == [1001, 1002, 1003]
    return shot


def test_touched_or_moved_inputs_rerender_no_frames(shot, tmp_path_factory):
    shot.get_path("plate", 1002).touch()
    shot.directory = shutil.copytree(
        shot.directory, tmp_path_factory.mktemp("moved") / "shot", copy_function=shutil.copy
    )
    assert list_rerendered_frames(shot) == []


@pytest.mark.parametrize("changed", ["plate", "matte"])
def test_changed_frame_rerenders_only_dependent_frames(tmp_path, changed):
    shot = make_shot(tmp_path, 24, size=(32, 128), swing=12)
    list_rerendered_frames(shot)
    read_frames = {
        frame: parse_frames(read_parts(shot.get_path("clean", frame))[0][0]["unwire/read"]) for frame in shot.truth
    }
    write_image(
        shot.get_path(changed, 1003),
        shot.read("plate", 1003) * 1.1 if changed == "plate" else make_wire_mask(32, 128, 60, 30),
    )
    frames = list_rerendered_frames(shot)
    assert frames == [frame for frame in shot.truth if 1003 in read_frames[frame]]
    assert 1004 in frames and 1024 not in frames
    assert_cli_succeeds(*shot.get_render_arguments("uncached"))
    assert shot.read_file_bytes("uncached") == shot.read_file_bytes()


def test_added_frame_rerenders_neighbouring_frames(tmp_path):
    shot = make_shot(tmp_path, 3)
    shot.get_path("plate", 1003).rename(tmp_path / "withheld")
    list_rerendered_frames(shot)
    (tmp_path / "withheld").rename(shot.get_path("plate", 1003))
    assert list_rerendered_frames(shot) == [1001, 1002, 1003]


@pytest.mark.parametrize(
    "change", [{"grow": 3}, {"grain": "off"}, {"quality": "draft"}, {"colourspace": "log"}, {"cuts": [1002]}]
)
def test_changed_setting_rerenders_all_frames(shot, change):
    assert list_rerendered_frames(shot, **change) == [1001, 1002, 1003]
    assert list_rerendered_frames(shot, **change) == []


def test_changed_model_rerenders_all_frames_and_copied_model_none(shot):
    model = shot.directory / "model.onnx"
    model.write_bytes(BUNDLED_MODEL_PATHS["final"].read_bytes())
    assert list_rerendered_frames(shot, model=model) == []
    model.write_bytes(BUNDLED_MODEL_PATHS["final"].read_bytes() + b"\x32\x01x")  # ONNX doc_string field
    assert list_rerendered_frames(shot, model=model) == [1001, 1002, 1003]


@pytest.mark.parametrize("corrupt_data", [lambda _: b"", lambda data: data[:-9], lambda data: data[:-900] + bytes(900)])
def test_corrupt_output_is_rerendered(shot, corrupt_data):
    expected_bytes = shot.read_file_bytes()
    shot.get_path("clean", 1002).write_bytes(corrupt_data(expected_bytes[1002]))
    assert list_rerendered_frames(shot) == [1002]
    assert shot.read_file_bytes() == expected_bytes


def test_modified_output_is_not_overwritten(shot, capfd):
    [(header, channels)] = read_parts(shot.get_path("clean", 1002))
    channels["R"][0, 0] = 5
    del header["channels"]
    OpenEXR.File(header, channels).write(str(shot.get_path("clean", 1002)))
    modified_bytes = shot.read_file_bytes()
    assert list_rerendered_frames(shot) == []
    assert "clean.1002.exr: frame 1002: the file exists and has been changed" in expect_cli_error(
        capfd, *shot.get_render_arguments(), "--grow", 4
    )
    assert shot.read_file_bytes() == modified_bytes
    assert_cli_succeeds(*shot.get_render_arguments(), "--grow", 4, "--overwrite")
    assert shot.read("clean", 1002)[0, 0, 0] < 1


def test_foreign_output_is_not_overwritten(tmp_path, capfd):
    shot = make_shot(tmp_path, 2)
    write_image(shot.get_path("clean", 1002), shot.truth[1002])
    before = shot.read_file_bytes()
    assert "--overwrite" in expect_cli_error(capfd, *shot.get_render_arguments())
    assert shot.read_file_bytes() == before


@pytest.mark.parametrize("output_name", ["plate.%04d.exr", "link/plate.####.exr", "matte.1001.exr", "hard.####.exr"])
def test_output_path_equal_to_input_is_rejected(tmp_path, capfd, output_name):
    shot = make_shot(tmp_path, 2)
    try:
        (tmp_path / "link").symlink_to(tmp_path)
    except OSError:
        pytest.skip("no permission to create symbolic links")
    os.link(shot.get_path("plate", 1002), shot.get_path("hard", 1002))
    before = shot.read_file_bytes("plate"), shot.read_file_bytes("matte")
    assert "is one of the inputs" in expect_cli_error(
        capfd, *shot.get_render_arguments()[:-1], tmp_path / output_name, "--overwrite"
    )
    assert (shot.read_file_bytes("plate"), shot.read_file_bytes("matte")) == before


def test_full_disk_leaves_existing_frames_intact(shot, capfd, monkeypatch):
    def raise_disk_full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = shot.read_file_bytes(), sorted(shot.directory.iterdir())
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    line = expect_cli_error(capfd, *shot.get_render_arguments(), "--grow", 5, exit_code=3)
    assert line.endswith("clean.1001.exr: frame 1001: cannot write: No space left on device")
    assert (shot.read_file_bytes(), sorted(shot.directory.iterdir())) == before


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
@pytest.mark.parametrize("name", ["SIGKILL", "SIGTERM", "SIGINT"])
def test_signalled_render_leaves_complete_frames_and_resumes(tmp_path, name):
    shot = make_shot(tmp_path, 20, size=(64, 128))
    command = [sys.executable, "-m", "unwire", *shot.get_render_arguments(), "--threads", "1"]
    # A shell's background jobs start with SIGINT ignored.
    restore_sigint = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, preexec_fn=restore_sigint
    ) as process:
        next(line for line in process.stdout if line.startswith("frame 1002"))
        process.send_signal(getattr(signal, name))
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode != 0
    assert name == "SIGKILL" or {path.name for path in tmp_path.glob(".*")} <= {".unwire-status"}
    completed_frames = shot.read_file_bytes()
    assert all(np.isfinite(shot.read("clean", frame)).all() for frame in completed_frames)
    assert list_rerendered_frames(shot) == [frame for frame in shot.truth if frame not in completed_frames] != []


def test_render_streams_frames_and_reads_plate_frames_once(tmp_path, monkeypatch):
    from unwire.plates.plate import Plate

    shot = make_shot(tmp_path, 60, size=(16, 96))
    read_frames = []
    original_read = Plate.read
    monkeypatch.setattr(Plate, "read", lambda plate, frame: read_frames.append(frame) or original_read(plate, frame))
    steps = render_steps(
        open_shot(shot.get_path("plate"), matte=shot.get_path("matte"), output=shot.get_path("clean")), threads=2
    )
    next(event for event in steps if isinstance(event, FrameDone))
    steps.close()
    assert max(read_frames) < 1025 and len(read_frames) == len(set(read_frames))
    assert len(shot.read_file_bytes()) < 5


def test_formats_without_attributes_resume(tmp_path, capfd):
    shot = make_shot(tmp_path, 2)
    for frame in shot.truth:
        write_image(tmp_path / f"plate.{frame}.png", shot.read("plate", frame), kind="uint8")
    loaded_shot = open_shot(
        tmp_path / "plate.####.png", matte=shot.get_path("matte"), output=tmp_path / "clean.####.png"
    )
    assert (len(render(loaded_shot)), len(render(loaded_shot))) == (2, 0)
    result = tmp_path / "clean.1002.png"
    result.write_bytes(result.read_bytes()[:500])
    assert render(loaded_shot) == [result]
    write_image(result, read_image(result) / 2, kind="uint8")
    assert "--overwrite" in expect_cli_error(
        capfd, "render", loaded_shot.plate, "--matte", shot.get_path("matte"), "-o", loaded_shot.output
    )
