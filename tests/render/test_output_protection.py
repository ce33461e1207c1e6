"""No command replaces a file that was edited while it ran, another shot's frames, or part of a published version."""

import errno
import io
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import OpenEXR
import pytest

from tests.farm.factories import run_task, submit_job
from tests.shots import (
    assert_cli_succeeds,
    expect_cli_error,
    make_shot,
    make_texture,
    read_image,
    read_parts,
    run_cli,
    write_image,
)
from unwire.errors import InputError
from unwire.plates import exr
from unwire.plates.output_files import OutputConflictError
from unwire.qc.detect import write_detections
from unwire.render import Started, open_shot, render, render_steps, write_mattes
from unwire.shot import Key, Point, Shot, Spline, Wire, load, save

SIZE = (32, 96)


def create_shot(directory, seed=0, count=2, **options):
    background = make_texture(*SIZE, seed=seed)
    return make_shot(directory, count, size=SIZE, swing=4, grain=0.002, make_background=lambda _: background, **options)


def open_job(shot, output, plate=None, **changes):
    return open_shot(
        plate or shot.get_path("plate"), matte=shot.get_path("matte"), output=output, quality="draft", **changes
    )


def paint_frame(path):
    """Change a pixel and keep the attributes, as a compositor does. Return the new contents."""
    [(header, channels)] = read_parts(path)
    next(iter(channels.values()))[0, 0] = 5
    del header["channels"]
    OpenEXR.File(header, channels).write(str(path))
    return path.read_bytes()


def run_until_started(steps):
    next(event for event in steps if isinstance(event, Started))
    return steps


def read_tree(directory):
    return {path: path.is_file() and path.read_bytes() for path in directory.rglob("*")}


def regrade_plate(shot, pattern):
    for frame in shot.truth:
        write_image(str(pattern).replace("####", str(frame)), shot.read("plate", frame).clip(0) ** 0.9 * 1.2)


def remove_provenance(path):
    """Leave the attributes that release 0.2.0 wrote."""
    layout, parts = exr.split_parts(path.read_bytes())
    parts[0].header = {name: value for name, value in parts[0].header.items() if not name.startswith(b"unwire/plate")}
    path.unlink()
    path.write_bytes(b"".join(exr.join_parts(layout, parts)))


@pytest.fixture
def extended_attributes(tmp_path):
    try:
        os.setxattr(tmp_path, "user.test", b"1")
    except AttributeError, OSError:
        pytest.skip("the file system has no extended attributes")


@pytest.fixture
def no_extended_attributes(monkeypatch):
    def raise_not_supported(*_):
        raise OSError(errno.ENOTSUP, "Operation not supported")

    monkeypatch.setattr(os, "setxattr", raise_not_supported, raising=False)


COMMANDS = {
    "render": lambda shot, output, **options: render_steps(open_job(shot, output, grow=3), **options),
    "matte": lambda shot, output, **options: write_mattes(open_job(shot, None), output, **options),
    "detect": lambda shot, output, **options: write_detections(shot.get_path("plate"), output, **options),
}


@pytest.mark.parametrize("overwrite", [False, True])
def test_frame_painted_during_render_is_kept_and_other_frames_finish(tmp_path, overwrite):
    shot = create_shot(tmp_path, count=6)
    render(open_job(shot, shot.get_path("clean"), grow=1))
    before = shot.read_file_bytes()
    steps = run_until_started(COMMANDS["render"](shot, shot.get_path("clean"), overwrite=overwrite))
    painted = paint_frame(shot.get_path("clean", 1001))

    with pytest.raises(OutputConflictError, match="frame 1001: the file was changed while this command ran"):
        list(steps)

    after = shot.read_file_bytes()
    assert after.pop(1001) == painted
    assert all(after[frame] != before[frame] for frame in after)
    assert {path.name for path in tmp_path.glob(".*")} <= {".unwire-status"}


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("saved_bytes", [0, 400, None])
def test_file_created_during_command_is_kept_even_if_half_saved(tmp_path, command, saved_bytes):
    shot = create_shot(tmp_path)
    steps = run_until_started(COMMANDS[command](shot, shot.get_path("out")))
    contents = shot.get_path("plate", 1002).read_bytes()[:saved_bytes]
    shot.get_path("out", 1002).write_bytes(contents)

    with pytest.raises(OutputConflictError, match="frame 1002"):
        list(steps)

    assert shot.get_path("out", 1002).read_bytes() == contents


def test_png_and_attention_frames_painted_during_render_are_kept(tmp_path):
    shot = create_shot(tmp_path)
    for frame in shot.truth:
        write_image(tmp_path / f"plate.{frame}.png", shot.read("plate", frame), kind="uint8")
    output, plate = tmp_path / "clean.####.png", tmp_path / "plate.####.png"
    render(open_job(shot, output, plate, grow=1), attention=shot.get_path("attention"))
    steps = run_until_started(render_steps(open_job(shot, output, plate, grow=3), attention=shot.get_path("attention")))
    png_path = tmp_path / "clean.1001.png"
    write_image(png_path, read_image(png_path) / 2, kind="uint8")
    expected = png_path.read_bytes(), paint_frame(shot.get_path("attention", 1002))

    with pytest.raises(OutputConflictError):
        list(steps)

    assert (png_path.read_bytes(), shot.get_path("attention", 1002).read_bytes()) == expected


def test_concurrent_render_is_accepted_only_for_the_same_shot(tmp_path):
    shot, other_shot = create_shot(tmp_path / "a"), create_shot(tmp_path / "b", seed=1)
    steps = run_until_started(render_steps(open_job(shot, shot.get_path("clean"))))
    other_steps = run_until_started(render_steps(open_job(other_shot, shot.get_path("clean"))))
    render(open_job(shot, shot.get_path("clean")))
    expected = shot.read_file_bytes()

    assert len(list(steps)) == 2
    with pytest.raises(OutputConflictError):
        list(other_steps)
    assert shot.read_file_bytes() == expected


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("other_seed", [0, 1], ids=["second take", "other scene"])
@pytest.mark.usefixtures("extended_attributes")
def test_frames_of_another_shot_need_overwrite(tmp_path, command, other_seed):
    shot, other_shot = create_shot(tmp_path / "sh010"), create_shot(tmp_path / "sh020", other_seed, wire=0.8)
    output = tmp_path / "out/clean.####.exr"
    list(COMMANDS[command](shot, output))
    before = read_tree(output.parent)

    with pytest.raises(OutputConflictError, match=r"frame 1001: .* another shot's plate \(.*sh010/plate.1001.exr\)"):
        list(COMMANDS[command](other_shot, output))
    assert read_tree(output.parent) == before

    list(COMMANDS[command](other_shot, output, overwrite=True))
    assert read_tree(output.parent) != before
    list(COMMANDS[command](other_shot, output))


@pytest.mark.parametrize("is_legacy", [False, True])
def test_frames_of_another_shot_with_deleted_plate_are_kept(tmp_path, is_legacy):
    shot, other_shot = create_shot(tmp_path / "sh010"), create_shot(tmp_path / "sh020", seed=1)
    output = tmp_path / "clean.####.exr"
    for path in render(open_job(shot, output)):
        if is_legacy:
            remove_provenance(path)
    shutil.rmtree(shot.directory)

    with pytest.raises(OutputConflictError, match="another shot's plate"):
        render(open_job(other_shot, output))


@pytest.mark.usefixtures("no_extended_attributes")
@pytest.mark.parametrize(
    ("name", "seed", "is_same_shot"),
    [("plate", 0, True), ("plate_v002", 0, True), ("plate", 1, False), ("plate_v002", 1, False), ("take2", 0, False)],
)
def test_name_and_pixels_identify_shot_without_extended_attributes(tmp_path, name, seed, is_same_shot):
    shot, other_shot = create_shot(tmp_path / "a"), create_shot(tmp_path / "b", seed)
    render(open_job(shot, shot.get_path("clean")))
    regrade_plate(other_shot, other_shot.get_path(name))
    job = open_job(other_shot, shot.get_path("clean"), other_shot.get_path(name))

    if is_same_shot:
        assert len(render(job)) == 2
    else:
        with pytest.raises(OutputConflictError, match=r"another shot's plate \(plate.1001.exr\)"):
            render(job)


def test_png_frames_of_another_shot_are_kept(tmp_path):
    jobs = []
    for seed in (0, 1):
        shot = create_shot(tmp_path / f"sh{seed}", seed)
        for frame in shot.truth:
            write_image(shot.directory / f"plate.{frame}.png", shot.read("plate", frame), kind="uint8")
        jobs.append(open_job(shot, tmp_path / "clean.####.png", shot.directory / "plate.####.png"))
    render(jobs[0])

    with pytest.raises(OutputConflictError, match="another shot's plate"):
        render(jobs[1])


@pytest.mark.parametrize("pattern", ["plate.####.exr", "plate_v002.####.exr", "v002/plate_V2.####.exr"])
@pytest.mark.usefixtures("extended_attributes")
def test_new_plate_version_replaces_frames_regardless_of_content(tmp_path, pattern):
    shot = create_shot(tmp_path)
    render(open_job(shot, shot.get_path("clean")))
    for frame in shot.truth:
        write_image(tmp_path / pattern.replace("####", str(frame)), make_texture(*SIZE, seed=frame))

    assert len(render(open_job(shot, shot.get_path("clean"), tmp_path / pattern))) == 2


@pytest.mark.parametrize("relocate", [shutil.move, shutil.copytree])
@pytest.mark.parametrize("is_regraded", [False, True])
@pytest.mark.parametrize("is_legacy", [False, True])
def test_relocated_shot_replaces_previous_output(tmp_path, relocate, is_regraded, is_legacy):
    shot = create_shot(tmp_path / "old")
    for path in render(open_job(shot, shot.get_path("clean"))):
        if is_legacy:
            remove_provenance(path)
    shot.directory = Path(relocate(shot.directory, tmp_path / "new"))
    if is_regraded:
        regrade_plate(shot, shot.get_path("plate"))

    assert len(render(open_job(shot, shot.get_path("clean"), grow=3))) == 2


def create_spline_shot(directory):
    shot = create_shot(directory)
    wire = Wire("wire", Spline((Key(1001, (Point(46, -5, width=24), Point(50, 40, width=24))),)))
    save(Shot(shot.get_path("plate"), output=shot.get_path("clean"), wires=(wire,)), directory / "shot.unwire")
    return directory / "shot.unwire"


@pytest.fixture(scope="module")
def version(tmp_path_factory):
    directory = tmp_path_factory.mktemp("published")
    shot_file = create_spline_shot(directory)
    assert_cli_succeeds("render", shot_file)
    assert_cli_succeeds("export", shot_file, "-o", directory / "roto.nk")
    assert run_cli("qc", shot_file) in (0, 1)
    assert_cli_succeeds("publish", shot_file, "--to", directory / "versions", "--accept", "test data")
    (directory / "latest").symlink_to(directory / "versions/v001/result")
    return directory / "versions/v001"


@pytest.mark.parametrize(
    "command",
    [
        "render shot.unwire --grow 4 -o versions/v001/result/clean.####.exr",
        "render shot.unwire --grow 4 -o latest/clean.####.exr --overwrite",
        "render shot.unwire -o other.####.exr --attention versions/v001/new/attention.####.exr",
        "matte shot.unwire -o versions/v001/matte/matte.####.exr",
        "detect clean.####.exr -o versions/v001/matte/matte.####.exr --overwrite",
        "new plate.####.exr -o versions/v001/shot.unwire --overwrite",
        "import versions/v001/shot.unwire roto.nk --overwrite",
        "export shot.unwire -o versions/v001/roto.nk",
        "demo -o versions/v001/result",
        "publish shot.unwire --to versions/v001",
        "submit versions/v001/shot.unwire --farm openjd --no-send",
    ],
)
def test_published_version_never_changes(version, capfd, monkeypatch, command):
    monkeypatch.chdir(version.parent.parent)
    before = read_tree(version)

    assert "the published version v001 never changes" in expect_cli_error(capfd, *command.split())
    assert read_tree(version) == before


def test_published_shot_file_is_readable_but_not_writable(version):
    shot = load(version / "shot.unwire")
    assert render(shot) == []
    with pytest.raises(InputError, match="never changes"):
        save(replace(shot, wires=()), version / "shot.unwire")


def test_unrelated_manifest_does_not_block_writing(tmp_path):
    shot = create_shot(tmp_path / "v001")
    (shot.directory / "manifest.json").write_text('{"name": "delivery"}')
    assert len(render(open_job(shot, shot.get_path("clean")))) == 2
    assert np.isfinite(shot.read("clean", 1001)).all()


def test_import_keeps_edits_saved_while_it_waits_for_input(tmp_path, monkeypatch):
    shot_file = create_spline_shot(tmp_path)
    assert_cli_succeeds("export", shot_file, "-o", tmp_path / "roto.nk")
    shot = load(shot_file)
    save(replace(shot, wires=()), shot_file)

    class EditingInput(io.BytesIO):
        def read(self, size=-1):
            save(replace(shot, wires=(replace(shot.wires[0], name="drawn"),)), shot_file)
            return super().read(size)

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(EditingInput((tmp_path / "roto.nk").read_bytes())))
    assert_cli_succeeds("import", shot_file, "-")

    assert [wire.name for wire in load(shot_file).wires] == ["drawn", "wire"]


@pytest.mark.parametrize("command", ["export shot.unwire -o new.nk", "new plate.####.exr -o new.unwire"])
def test_file_created_just_before_saving_is_kept(tmp_path, capfd, monkeypatch, command):
    create_spline_shot(tmp_path)
    monkeypatch.chdir(tmp_path)
    output = tmp_path / command.split()[-1]
    monkeypatch.setattr("os.fsync", lambda _: output.write_text("another artist's work"))

    assert "--overwrite" in expect_cli_error(capfd, *command.split())
    assert output.read_text() == "another artist's work"


def test_farm_task_keeps_frames_that_another_shot_wrote_after_submission(tmp_path, capfd):
    shot_file = create_spline_shot(tmp_path / "sh010")
    job = submit_job(shot_file, "--no-qc")
    paths = render(open_job(create_shot(tmp_path / "sh020", seed=1), load(shot_file).output))
    expected = [path.read_bytes() for path in paths]

    assert run_task("render", job) == 2
    assert "another shot's plate" in capfd.readouterr().err
    assert [path.read_bytes() for path in paths] == expected


def test_segment_keeps_mattes_of_another_shot(tmp_path, capfd):
    pytest.importorskip("torch")
    shot, other_shot = create_shot(tmp_path / "a"), create_shot(tmp_path / "b", seed=1)
    regrade_plate(other_shot, other_shot.get_path("take2"))
    list(COMMANDS["matte"](shot, shot.get_path("rig")))
    expected = shot.read_file_bytes("rig")
    arguments = other_shot.get_path("take2"), "--examples", other_shot.get_path("matte"), "-o", shot.get_path("rig")

    assert "another shot's plate" in expect_cli_error(capfd, "segment", *arguments)
    assert shot.read_file_bytes("rig") == expected
