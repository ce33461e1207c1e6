"""A job is isolated from changes to its inputs, or detects them."""

import errno
import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import unwire
from tests.farm.factories import (
    create_shot_file,
    edit_shot_file,
    expect_task_error,
    read_frames,
    render_locally,
    run_task,
    submit_job,
)
from tests.shots import assert_cli_succeeds, expect_cli_error, make_texture, make_wire_mask, read_image, write_image
from unwire.farm import job_manifest, snapshot
from unwire.farm import task as tasks
from unwire.runtime import detector, raformer
from unwire.shot import CleanPlate, Holdout, Key, MatteSequence, Point, Settings, Spline, Wire, load

CONFIG = """ocio_profile_version: 2
roles: {scene_linear: lin, default: lin}
displays: {d: [!<View> {name: v, colorspace: lin}]}
colorspaces:
  - !<ColorSpace> {name: lin}
  - !<ColorSpace> {name: house, to_scene_reference: !<ExponentTransform> {value: [G, G, G, 1]}}
"""


def read_contents_and_inodes(directory):
    return {path: (path.read_bytes(), path.stat().st_ino) for path in directory.rglob("*") if path.is_file()}


def test_job_renders_after_copied_inputs_are_deleted(tmp_path):
    file = create_shot_file(tmp_path / "shot")
    input_directory = tmp_path / "inputs"
    write_image(input_directory / "paint.1002.exr", make_texture(64, 128))
    write_image(input_directory / "actor.exr", make_wire_mask(64, 128, 60, 10, slope=-1))
    shutil.copy(raformer.BUNDLED_MODEL_PATHS["final"], input_directory / "model.onnx")
    rig = replace(load(file).wires[0], holdout=Holdout(MatteSequence(input_directory / "actor.exr")))
    drawn = Wire("drawn", Spline((Key(1001, (Point(10, 0, width=3), Point(20, 64, width=3))),)))
    clean = CleanPlate(input_directory / "paint.1002.exr", 1002)
    edit_shot_file(
        file, wires=(rig, drawn), clean_plates=(clean,), settings=Settings(model=input_directory / "model.onnx")
    )
    expected = render_locally(file, tmp_path / "local")
    job = submit_job(file)
    shutil.rmtree(input_directory)
    for path in [file, *file.parent.glob("matte.*")]:
        path.unlink()
    shutil.copy(file.with_name("plate.1005.exr"), file.with_name("plate.1006.exr"))
    assert run_task("render", job) == 0
    assert read_frames(file.parent / "out") == expected


def test_resubmitting_does_not_modify_existing_job(tmp_path):
    file = create_shot_file(tmp_path, 2)
    job = submit_job(file)
    before = read_contents_and_inodes(job)
    assert submit_job(file) == job
    edit_shot_file(file, settings=Settings(grow=3))
    assert submit_job(file) != job
    assert read_contents_and_inodes(job) == before and not list(job.parent.glob(".*"))


def test_modified_job_file_fails_tasks_until_resubmitted(tmp_path, capfd):
    file = create_shot_file(tmp_path, 2)
    job = submit_job(file)
    for name, cause in {
        "shot.unwire": "shot.unwire: the file has been changed since",
        "mattes/1/matte.1002.exr": "frame 1002: the file has been changed since",
        "job.json": "the job has been edited",
    }.items():
        with (job / name).open("ab") as damaged:
            damaged.write(b" ")
        assert cause in expect_task_error(capfd, "render", job, "--frames=1001")
        assert submit_job(file) == job
    assert run_task("render", job) == 0


def test_changed_plate_frame_fails_dependent_tasks_and_qc(tmp_path, capfd):
    job = submit_job(create_shot_file(tmp_path, 19))
    pixels = read_image(last := tmp_path / "plate.1019.exr")
    pixels[30, 30] += 1
    write_image(last, pixels)
    assert run_task("render", job, "--frames=1001") == 0
    for arguments in (("render", job, "--frames=1003"), ("qc", job)):
        assert "plate.1019.exr: frame 1019: the file has been changed" in expect_task_error(capfd, *arguments)
    last.unlink()
    assert "frame 1019: the file has been removed" in expect_task_error(capfd, "render", job, "--frames=1003")


@pytest.mark.parametrize("compression", ["none", "b44", "zip", "piz"])
def test_edit_in_middle_of_large_plate_is_detected(tmp_path, capfd, compression):
    file = create_shot_file(tmp_path, 1)
    pixels = make_texture(400, 400)
    write_image(tmp_path / "matte.1001.exr", make_wire_mask(400, 400, 200))
    write_image(plate := tmp_path / "plate.1001.exr", pixels, compression=compression)
    job = submit_job(file)
    pixels[196:204, 10:40] = 0.5
    write_image(plate, pixels, compression=compression)
    assert plate.stat().st_size > 2**17
    assert "frame 1001: the file has been changed" in expect_task_error(capfd, "render", job)


def test_changed_source_frame_of_distant_clean_plate_is_detected(tmp_path, capfd):
    file = create_shot_file(tmp_path, 19)
    write_image(tmp_path / "paint.exr", make_texture(64, 128))
    edit_shot_file(file, clean_plates=(CleanPlate(tmp_path / "paint.exr", 1019),))
    job = submit_job(file)
    write_image(tmp_path / "plate.1019.exr", make_texture(64, 128))
    assert "frame 1019: the file has been changed" in expect_task_error(capfd, "render", job, "--frames=1001")


@pytest.mark.parametrize(("quality", "other"), [("final", "draft"), ("draft", "final")])
def test_only_the_weights_that_the_job_runs_are_checked(tmp_path, capfd, monkeypatch, quality, other):
    file = create_shot_file(tmp_path, 2, settings=Settings(quality=quality))
    model_path = raformer.BUNDLED_MODEL_PATHS[quality]
    job = submit_job(file)
    assert set(json.loads((job / "job.json").read_text())["weights"]) == {
        model_path.name,
        detector.BUNDLED_MODEL_PATH.name,
        "refiner.onnx",
        "segmenter.onnx",
    }
    monkeypatch.setitem(raformer.BUNDLED_MODEL_PATHS, other, tmp_path / "absent.onnx")
    assert run_task("render", job) == 0
    monkeypatch.setitem(raformer.BUNDLED_MODEL_PATHS, quality, tmp_path / model_path.name)
    assert "the file is missing; install Unwire again" in expect_task_error(capfd, "render", job, code=3)
    (tmp_path / model_path.name).write_bytes(model_path.read_bytes() + b"\0")
    assert f"{model_path.name} is not the one" in expect_task_error(capfd, "render", job, code=3)


def test_large_matte_is_not_copied_and_is_verified_after_render(tmp_path, capfd, monkeypatch):
    monkeypatch.setattr(snapshot, "_MAX_COPIED_MATTE_BYTES", 10)
    job = submit_job(create_shot_file(tmp_path, 2))
    original_steps = tasks.render_steps

    def render_then_edit_matte(*arguments, **options):
        yield from original_steps(*arguments, **options)
        write_image(tmp_path / "matte.1002.exr", np.zeros((64, 128)))

    monkeypatch.setattr(tasks, "render_steps", render_then_edit_matte)
    assert not (job / "mattes").exists()
    assert f"{tmp_path / 'matte.1002.exr'}: frame 1002: the file has been changed" in expect_task_error(
        capfd, "render", job
    )


def test_incompatible_node_writes_nothing_and_exits_3(tmp_path, capfd, monkeypatch):
    job = submit_job(create_shot_file(tmp_path, 2))
    with monkeypatch.context() as patch:
        patch.setattr(unwire, "__version__", "9.0")
        assert "and this machine has 9.0" in expect_task_error(capfd, "render", job, code=3)
    assert "there is no job here" in expect_task_error(capfd, "render", tmp_path / "unmounted/job", code=3)
    assert not read_frames(tmp_path / "out")
    monkeypatch.setattr(np, "__version__", "0.1")
    assert run_task("render", job) == 0 and "note: numpy is 0.1 here" in capfd.readouterr().err


def test_a_cuda_job_never_falls_back_to_the_cpu(tmp_path, capfd, monkeypatch):
    monkeypatch.setattr("onnxruntime.get_available_providers", lambda: ["CPUExecutionProvider"])
    job = submit_job(create_shot_file(tmp_path, 2), "--device", "cuda")
    assert "--device cuda" in expect_task_error(capfd, "render", job, code=3)


def test_job_colour_config_overrides_node_config(tmp_path, capfd, monkeypatch):
    file = create_shot_file(tmp_path, 2, colourspace="house")
    for name, gamma in {"show": "2.2", "node": "1.8"}.items():
        (tmp_path / f"{name}.ocio").write_text(CONFIG.replace("G", gamma))
    monkeypatch.setenv("OCIO", str(tmp_path / "show.ocio"))
    expected = render_locally(file, tmp_path / "local")
    job = submit_job(file)
    monkeypatch.setenv("OCIO", str(tmp_path / "node.ocio"))
    assert run_task("render", job) == 0 and read_frames(tmp_path / "out") == expected

    external_paths = json.loads((job / "job.json").read_text())["places"]
    wrong_paths = [f"--path={path.replace('show.ocio', 'node.ocio')}" for path in external_paths]
    assert "'house' is not the transform" in expect_task_error(capfd, "render", job, *wrong_paths, code=3)
    (tmp_path / "show.ocio").unlink()
    assert "cannot reach the colour config" in expect_task_error(capfd, "render", job, code=3)


def test_exit_codes_distinguish_bad_input_from_retryable_errors(tmp_path, capfd, monkeypatch):
    job = submit_job(create_shot_file(tmp_path, 2))
    original_open = Path.open
    assert "the job has frames 1001-1002, and not 7-9" in expect_task_error(capfd, "render", job, "--frames=7-9")

    def open_with_stale_handle(path, *arguments, **options):
        if path.name == "plate.1002.exr":
            raise OSError(errno.ESTALE, "Stale file handle")
        return original_open(path, *arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", open_with_stale_handle)
        assert "frame 1002: cannot read: Stale file handle" in expect_task_error(capfd, "render", job, code=3)
    assert "rules.json: cannot read" in expect_task_error(
        capfd, "render", job, "--rules", tmp_path / "rules.json", code=3
    )
    monkeypatch.setattr(tasks, "render_steps", lambda *_, **__: 1 / 0)
    assert run_task("render", job, "--farm=openjd") == 3
    assert "\nopenjd_fail: unexpected ZeroDivisionError" in capfd.readouterr().out


def test_newer_job_format_is_rejected(tmp_path, capfd, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(job_manifest, "FORMAT_VERSION", 2)
        job = submit_job(create_shot_file(tmp_path, 1))
    assert "format 2 by a newer Unwire" in expect_task_error(capfd, "render", job)


def test_farm_qc_blocks_missing_frame_and_allows_publishing_once_complete(tmp_path, capfd):
    file = create_shot_file(tmp_path, 3)
    job = submit_job(file)
    assert run_task("render", job, "--frames=1001-1002") == 0
    assert "Failed: 1 blocking" in expect_task_error(capfd, "qc", job, code=1)
    assert run_task("render", job) == run_task("qc", job) == 0
    assert_cli_succeeds("publish", file, "--to", tmp_path / "versions")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--chunk=0"], '"--chunk" must be an integer from 1'),
        (["--priority=101"], "from 0 to 100"),
        (["--device=auto"], '"cpu" or "cuda"'),
        (["--farm=tractor"], '"openjd" or "deadline" or "opencue"'),
        (["--farm="], "no scheduler is selected"),
        (["--pool=a\nPlugin=Python"], "without control characters"),
        (["--group=a"], "--group is for Deadline"),
        (["--frames=1001-1003"], "frame 1003: the file is missing"),
        (["plate.####.exr"], "make one with `unwire new`"),
        (["no_output.unwire"], "no_output.unwire: the shot has no output"),
        (["twin.unwire"], "has the same output"),
        (["conflict.unwire"], "foreign.1001.exr: frame 1001: the file exists"),
    ],
)
def test_bad_input_is_rejected_before_any_write(tmp_path, capfd, monkeypatch, options, cause):
    monkeypatch.chdir(tmp_path)
    file = create_shot_file(tmp_path, 2)
    shutil.copy(file, "twin.unwire")
    shutil.copy("plate.1001.exr", "foreign.1001.exr")
    for name, output in {"no_output": None, "conflict": tmp_path / "foreign.####.exr"}.items():
        edit_shot_file(Path(shutil.copy(file, f"{name}.unwire")), output=output)
    assert cause in expect_cli_error(capfd, "submit", file, "--farm=openjd", "-o", "job", *options)
    assert not (tmp_path / "job").exists() and not (tmp_path / "out").exists()
