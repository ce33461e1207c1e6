"""Stereo plates: every view is repaired in one render, each with its own matte."""

import json
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest

from tests.farm import factories as farm
from tests.shared import get_shared_path
from tests.shots import FIRST_FRAME, assert_cli_succeeds, expect_cli_error, read_image, run_cli, write_image
from tests.stereo import (
    FILE_PER_VIEW,
    HEIGHT,
    LAYOUTS,
    MULTI_PART,
    SINGLE_PART,
    VIEWS,
    StereoShot,
    get_view_path,
    write_views,
)
from unwire.plates.image import read_header
from unwire.plates.layers import find_layer, find_view_layers
from unwire.render import open_shot, pipeline, render
from unwire.render.executors import process_pool
from unwire.render.preview import Previewer
from unwire.shot import CleanPlate, Key, MatteSequence, Point, Shot, Spline, Wire, load, save


def create_spline(stereo, view):
    def get_point(frame, y):
        x = np.flatnonzero(stereo.holes[frame, view][y]).mean()
        return Point(float(x) + 0.5, y + 0.5, width=9)

    return Spline(tuple(Key(frame, (get_point(frame, 0), get_point(frame, HEIGHT - 1))) for frame in stereo.frames))


def run_qc(*arguments):
    return run_cli("qc", *arguments, "--no-detector")


def read_findings(directory):
    return json.loads((directory / "qc.json").read_text())["findings"]


@pytest.mark.parametrize(
    ("layout", "matte_layout"),
    [(SINGLE_PART, FILE_PER_VIEW), (MULTI_PART, SINGLE_PART), (FILE_PER_VIEW, MULTI_PART)],
)
def test_one_render_repairs_every_view(tmp_path, layout, matte_layout):
    stereo = StereoShot(tmp_path, layout, matte_layout)
    shot = open_shot(stereo.plate, matte=stereo.matte, output=stereo.output)
    assert len(render(shot)) == len(stereo.frames) * (2 if layout == FILE_PER_VIEW else 1)
    stereo.assert_repaired()
    assert render(shot) == []


@pytest.mark.parametrize("layout", [SINGLE_PART, FILE_PER_VIEW])
def test_changed_matte_of_second_view_makes_output_stale(tmp_path, layout):
    stereo = StereoShot(tmp_path, layout, frame_count=1)
    shot = open_shot(stereo.plate, matte=stereo.matte, output=stereo.output)
    render(shot)
    hole = stereo.holes[FIRST_FRAME, "right"]
    write_image(get_view_path(stereo.matte, FIRST_FRAME, "right"), hole | np.roll(hole, 1, axis=1))
    assert render(shot) == [get_view_path(stereo.output, FIRST_FRAME, "right")]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux renders in several processes")
def test_child_processes_isolate_views(tmp_path, monkeypatch):
    monkeypatch.setattr(pipeline, "is_gpu_expected", lambda device: True)
    monkeypatch.setattr(process_pool, "MIN_PROCESS_COUNT", 2)
    stereo = StereoShot(tmp_path, frame_count=4)
    assert_cli_succeeds(*stereo.get_render_arguments(), "--threads", 2)
    stereo.assert_repaired()


def test_stereo_view_equals_mono_render_and_preview(tmp_path):
    stereo, mono = StereoShot(tmp_path / "stereo"), StereoShot(tmp_path / "mono", FILE_PER_VIEW)
    shot = open_shot(stereo.plate, matte=stereo.matte, output=stereo.output)
    render(shot)
    previewer = Previewer("cpu")
    for view in VIEWS:
        plate, matte, output = (str(name).replace("%V", view) for name in (mono.plate, mono.matte, mono.output))
        assert_cli_succeeds("render", plate, "--matte", matte, "-o", output, "--frames", FIRST_FRAME + 1)
        expected = mono.read(FIRST_FRAME + 1, view)
        assert (stereo.read(FIRST_FRAME + 1, view) == expected).all()
        assert (previewer.repair_frame(replace(shot, layer=view), FIRST_FRAME + 1).colour.pixels == expected).all()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_matte_of_one_view_is_rejected(tmp_path, capfd, layout):
    stereo = StereoShot(tmp_path, layout, frame_count=1)
    arguments = "render", stereo.plate, "--matte", stereo.get_view_matte("left"), "-o", stereo.output
    assert "the plate has the views left, right" in expect_cli_error(capfd, *arguments)
    assert not (tmp_path / "clean").exists()


def test_inputs_that_lack_a_view_are_rejected(tmp_path, capfd):
    stereo = StereoShot(tmp_path, frame_count=2)
    assert "holdout is of one view" in expect_cli_error(
        capfd, *stereo.get_render_arguments(), "--holdout", stereo.get_view_matte("left")
    )
    assert "cannot have %V" in expect_cli_error(
        capfd, *stereo.get_render_arguments()[:-1], tmp_path / "out.%V.####.exr"
    )
    write_image(paint := tmp_path / "paint.exr", stereo.truth[FIRST_FRAME, "left"])
    assert "clean plate paint.exr" in expect_cli_error(capfd, *stereo.get_render_arguments(), "--clean-plate", paint)
    write_views(
        other := tmp_path / "other.exr",
        FIRST_FRAME,
        MULTI_PART,
        {name: {"A": stereo.holes[FIRST_FRAME, "left"]} for name in ("left", "top")},
    )
    assert 'no view "right"' in expect_cli_error(capfd, "render", stereo.plate, "--matte", other, "-o", stereo.output)
    shutil.rmtree(tmp_path / "matte/right")
    assert "matte/right" in expect_cli_error(capfd, *stereo.get_render_arguments())
    assert not (tmp_path / "clean").exists()


def test_one_file_per_view_needs_every_frame_and_separate_outputs(tmp_path, capfd):
    stereo = StereoShot(tmp_path, FILE_PER_VIEW, SINGLE_PART, frame_count=2)
    assert "put %V in the name" in expect_cli_error(
        capfd, *stereo.get_render_arguments()[:-1], tmp_path / "out.####.exr"
    )
    right_plate = get_view_path(stereo.plate, FIRST_FRAME + 1, "right")
    arguments = "render", right_plate, "--matte", stereo.matte, "-o", tmp_path / "out.####.exr"
    assert "the plate does not name its view" in expect_cli_error(capfd, *arguments)
    right_plate.unlink()
    assert str(right_plate) in expect_cli_error(capfd, *stereo.get_render_arguments())


@pytest.mark.parametrize("layout", [SINGLE_PART, MULTI_PART])
def test_rendering_one_view_does_not_undo_another(tmp_path, capfd, layout):
    stereo = StereoShot(tmp_path, layout)

    def get_arguments(view):
        return "render", stereo.plate, "--layer", view, "--matte", stereo.get_view_matte(view), "-o", stereo.output

    assert_cli_succeeds(*get_arguments("left"))
    assert 'view "right" has no wire' in capfd.readouterr().err
    assert 'undo the repair of view "left"' in expect_cli_error(capfd, *get_arguments("right"))
    stereo.assert_repaired(["left"])
    assert (stereo.read(FIRST_FRAME, "right") == stereo.get_plate(FIRST_FRAME, "right")).all()
    assert_cli_succeeds(*stereo.get_render_arguments())
    stereo.assert_repaired()


def test_spline_applies_only_to_assigned_view(tmp_path, capfd):
    stereo = StereoShot(tmp_path)
    left, right = (Wire(view, create_spline(stereo, view), view=view) for view in VIEWS)
    shot = Shot(stereo.plate, output=stereo.output)
    shot = replace(shot, settings=replace(shot.settings, shutter=0, grow=1))
    for wires, expected in [
        ((left,), 'view "right" has no wire'),
        ((left, replace(right, enabled=False)), 'view "right" has no wire'),
        ((left, replace(right, view=None)), 'wire "right" names none'),
        ((left, replace(right, view="rihgt")), 'is for view "rihgt"'),
    ]:
        save(replace(shot, wires=wires), stereo.file)
        assert expected in expect_cli_error(capfd, "render", stereo.file)
    save(replace(shot, wires=(left, right)), stereo.file)
    assert_cli_succeeds("render", stereo.file)
    stereo.assert_repaired()
    assert_cli_succeeds("matte", stereo.file, "-o", pattern := tmp_path / "drawn.%V.####.exr")
    for view, other_view in zip(VIEWS, VIEWS[::-1], strict=True):
        matte = read_image(get_view_path(pattern, FIRST_FRAME, view))[..., 0]
        assert (
            matte[stereo.holes[FIRST_FRAME, view]].min() > 0.5
            and not matte[stereo.holes[FIRST_FRAME, other_view]].any()
        )


def test_roto_files_and_holdouts_are_assigned_by_view_token(tmp_path):
    stereo = StereoShot(tmp_path, frame_count=1)
    for view in VIEWS:
        save(Shot(stereo.plate, wires=(Wire("rig", create_spline(stereo, view)),)), stereo.file)
        assert_cli_succeeds("export", stereo.file, "-o", tmp_path / f"rig.{view}.nk")
        holdout = np.zeros_like(stereo.holes[FIRST_FRAME, view])
        holdout[:20] = view == "right"
        write_image(tmp_path / f"actor.{view}.exr", holdout)
    shot = open_shot(stereo.plate, roto=tmp_path / "rig.%V.nk", holdout=tmp_path / "actor.%V.exr", output=stereo.output)
    assert [wire.view for wire in shot.wires] == list(VIEWS)
    render(shot)
    for view in VIEWS:
        hole, changed = (
            stereo.holes[FIRST_FRAME, view],
            (stereo.read(FIRST_FRAME, view) != stereo.get_plate(FIRST_FRAME, view)).any(axis=2),
        )
        assert changed[20:][hole[20:]].all() and changed[:20].any() == (view == "left")


def test_track_follows_the_wire_of_the_requested_view(tmp_path):
    stereo = StereoShot(tmp_path, frame_count=1)
    save(Shot(stereo.plate), stereo.file)
    assert_cli_succeeds("track", stereo.file, "--frame", FIRST_FRAME, "--points", "78,10 85,54", "--view", "right")
    (wire,) = load(stereo.file).wires
    assert wire.view == "right"
    assert all(abs(point.x - 80.5 - 0.15 * (point.y - 32)) < 1 for point in wire.source.keys[0].points)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_qc_blocks_a_wire_in_the_second_view(tmp_path, layout):
    stereo = StereoShot(tmp_path, layout, frame_count=2)
    for frame in stereo.frames:
        right = stereo.get_plate(frame, "right") if frame == FIRST_FRAME else stereo.truth[frame, "right"]
        stereo.write(stereo.output, frame, {"left": stereo.truth[frame, "left"], "right": right})
    for name, options in {"matte": ["--matte", stereo.matte], "none": []}.items():
        directory = tmp_path / f"qc-{name}"
        assert run_qc(stereo.plate, stereo.output, *options, "-o", directory) == 1
        blocking = [finding for finding in read_findings(directory) if finding["severity"] == "block"]
        assert {finding["view"] for finding in blocking} == {"right"}
        assert [finding["frame"] for finding in blocking if finding["check"] == "wire"] == [FIRST_FRAME]
        assert "View right" in (directory / "index.html").read_text("utf-8")


def test_a_view_without_a_wire_is_not_published(tmp_path, capfd):
    stereo = StereoShot(tmp_path, frame_count=1)
    wire = Wire("rig", MatteSequence(stereo.get_view_matte("left")))
    save(Shot(stereo.plate, layer="left", output=stereo.output, wires=(wire,)), stereo.file)
    assert_cli_succeeds("render", stereo.file)
    assert run_qc(stereo.file) == 1
    assert 'View "right" has not been repaired.' in [x["reason"] for x in read_findings(tmp_path / "shot.qc")]
    assert "blocking" in expect_cli_error(capfd, "publish", stereo.file, "--to", tmp_path / "versions", exit_code=1)


@pytest.mark.parametrize("layout", [MULTI_PART, FILE_PER_VIEW])
def test_farm_and_publish_deliver_every_view(tmp_path, monkeypatch, capfd, layout):
    farm.isolate_from_schedulers(monkeypatch, tmp_path / "node")
    stereo = StereoShot(tmp_path, layout)
    assert_cli_succeeds(*stereo.get_new_arguments())
    paint = stereo.get_pattern("paint", layout)
    stereo.write(paint, FIRST_FRAME, {view: stereo.truth[FIRST_FRAME, view] for view in VIEWS})
    farm.edit_shot_file(stereo.file, clean_plates=(CleanPlate(get_view_path(paint, FIRST_FRAME, "%V"), FIRST_FRAME),))
    job = farm.submit_job(stereo.file, "--no-qc")
    assert farm.run_task("render", job) == 0
    stereo.assert_repaired()
    run_qc(stereo.file)
    checks = {finding["check"] for finding in read_findings(tmp_path / "shot.qc")}
    assert checks.isdisjoint({"stale", "outside", "wire", "layer"})
    publish_arguments = "publish", stereo.file, "--to", tmp_path / "versions", "--accept", "synthetic"
    assert_cli_succeeds(*publish_arguments)
    version = tmp_path / "versions/v001"
    manifest = json.loads((version / "manifest.json").read_text())
    stereo.assert_repaired(pattern=version / manifest["result"])
    for view, other_view in zip(VIEWS, VIEWS[::-1], strict=True):
        matte = read_image(get_view_path(version / manifest["matte"], FIRST_FRAME, view))[..., 0]
        assert matte[stereo.holes[FIRST_FRAME, view]].all() and not matte[stereo.holes[FIRST_FRAME, other_view]].any()
    files = {path.relative_to(version).as_posix() for path in version.rglob("*") if path.is_file()}
    assert sorted(entry["path"] for entry in manifest["files"]) == sorted(files - {"manifest.json"})
    stereo.write(
        stereo.plate,
        FIRST_FRAME,
        {"left": stereo.get_plate(FIRST_FRAME, "left"), "right": stereo.truth[FIRST_FRAME, "right"]},
    )
    assert "has been changed since the job" in farm.expect_task_error(capfd, "render", job)
    assert "QC is older" in expect_cli_error(capfd, *publish_arguments, exit_code=1)


@pytest.mark.parametrize("name", ["singlepart", "multipart"])
def test_views_of_the_openexr_samples(name):
    header = read_header(min(get_shared_path("samples/exr").glob(f"{name}.*.exr")))
    layers = {view: find_layer(header, layer_name) for view, layer_name in find_view_layers(header).items()}
    assert list(layers) == ["right", "left"]
    assert all(layer.view == view and len(layer.channels) == 3 for view, layer in layers.items())
    assert all(layer.alpha is not None for layer in layers.values())
