"""Stale frames are marked, the user's files are preserved, and errors are reported."""

import os
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest

from tests.blender.compositing import assert_frames_equal, get_magenta_flags, render_composite
from tests.shots import assert_cli_succeeds, expect_cli_error, make_shot, make_texture, write_image
from unwire.shot import Settings, load, save

PREFERENCES = "bpy.context.preferences.addons['unwire_blender'].preferences"


def set_up_shot(blender, directory, frame_count=3, **options):
    shot = make_shot(directory, frame_count, **options)
    blender(
        "set_scene(1001, 1000 + frame_count); add_node(*names); "
        "get_repair().quality = 'draft'; state = jobs.get_state(get_tree())",
        names=[shot.get_path("plate", 1001), shot.get_path("matte", 1001), directory / "a.blend"],
        frame_count=frame_count,
    )
    return shot, directory / "unwire/a/Unwire"


def test_stale_frames_are_magenta(blender, tmp_path):
    shot, output_directory = set_up_shot(blender, tmp_path)
    assert get_magenta_flags(render_composite(blender, tmp_path)) == [True] * 3
    assert "not up to date are magenta" in blender.output
    blender(
        "assert_succeeds('render'); poll_until_idle(); get_repair().quality = 'final'; watcher.poll_group(get_tree())"
    )
    assert blender("get_tree().nodes['Trusted'].inputs[0].default_value") == 0
    blender("get_repair().quality = 'draft'; watcher.poll_group(get_tree())")
    assert "Rendered: 1001-1003" in blender("draw_sidebar()")
    (output_directory / "plate.1002.exr").unlink()
    assert "Not rendered: 1002" in blender("poll_until_idle(); draw_sidebar()")
    assert get_magenta_flags(render_composite(blender, tmp_path)) == [False, True, False]
    # No timer runs before a render from the command line.
    write_image(shot.get_path("matte", 1001), shot.holes[1003])
    assert get_magenta_flags(render_composite(blender, tmp_path))[0]
    assert "Out of date: 1001" in blender.output


def test_moved_mask_is_detected_without_add_on(blender, bare_blender, tmp_path):
    set_up_shot(blender, tmp_path, 2, swing=0)
    blender(
        """
        get_repair().wires_from = "MASK"
        get_repair().wires.mask = make_box_mask(54, -4, 74, 68)
        assert_succeeds("render")
        bpy.ops.wm.save_mainfile()
        """
    )
    bare_blender("bpy.ops.wm.open_mainfile(filepath=path)", path=tmp_path / "a.blend")
    assert get_magenta_flags(render_composite(bare_blender, tmp_path)) == [False, False]
    for instance in (bare_blender, blender):
        instance("bpy.data.masks[0].layers[0].splines[0].points[1].co.x += 2 / 128")
        assert get_magenta_flags(render_composite(instance, tmp_path)) == [True, True]
    blender("assert_succeeds('render')")
    assert get_magenta_flags(render_composite(blender, tmp_path)) == [False, False]


@pytest.mark.skipif(not Path("/proc").is_dir(), reason="needs /proc")
@pytest.mark.parametrize("stage", ["Rendering", "Drawing the mask"])
def test_job_does_not_block_and_cancel_terminates_process(stage, blender, tmp_path):
    _, output_directory = set_up_shot(blender, tmp_path, 300)
    if stage != "Rendering":
        blender("get_repair().wires_from = 'MASK'; get_repair().wires.mask = make_box_mask(54, -4, 74, 68)")
    shown = blender(
        "assert_succeeds('render', wait=False)\n"
        "run_jobs_until(lambda: state.job.task.status.completed_count); draw_sidebar()"
    )
    assert shown[0].startswith(stage) and shown[0].endswith("/300") and shown[1] == "unwire.cancel"
    assert "busy" in blender("run_operator('render')")
    pid = blender("pid = state.job.task.pid; assert_succeeds('cancel'); run_jobs_until(lambda: not state.job); pid")
    assert not Path(f"/proc/{pid}").exists()
    assert 0 < len(list(output_directory.rglob("*.exr"))) < 300
    assert not list(output_directory.rglob("*.partial"))
    if stage == "Rendering":
        assert any(line.startswith("Rendered: 1001") for line in blender("poll_until_idle(); draw_sidebar()"))
    blender("assert_succeeds('render', wait=False); task = state.job.task; reset_blender()")
    assert blender("task.wait(TIMEOUT_SECONDS); task.status.state") == "cancelled"


def test_edited_frame_is_replaced_only_with_overwrite(blender, tmp_path):
    shot, output_directory = set_up_shot(blender, tmp_path, 2)
    write_image(output_directory / "plate.1002.exr", shot.truth[1002])
    painted = (output_directory / "plate.1002.exr").read_bytes()
    assert "plate.1002.exr: frame 1002: the file exists" in blender("run_operator('render')")
    assert blender("draw_sidebar()").count("unwire.render") == 2
    assert (output_directory / "plate.1002.exr").read_bytes() == painted
    blender("assert_succeeds('render', overwrite=True)")
    assert get_magenta_flags(render_composite(blender, tmp_path)) == [False, False]


def test_qc_findings_use_scene_frames(blender, tmp_path):
    _, output_directory = set_up_shot(blender, tmp_path)
    blender("set_scene(1, 3); get_tree().nodes['Plate'].frame_start = 1; assert_succeeds('render')")
    (output_directory / "plate.1002.exr").unlink()
    shown = blender("assert_succeeds('qc'); poll_until_idle(); draw_sidebar()")
    assert any(line.startswith("Failed: 1 blocking") for line in shown)
    assert any(line.startswith("2  ") for line in shown)
    assert blender("get_repair().finding = 0; bpy.context.scene.frame_current") == 2
    assert (output_directory / "shot.qc/index.html").exists()
    changed = "The shot has changed since this check"
    assert changed not in shown
    assert changed in blender("get_repair().grain = 'off'; watcher.poll_group(get_tree()); draw_sidebar()")


@pytest.mark.skipif(os.name == "nt", reason="the viewer's fake is a shell script")
def test_viewer_edits_are_never_overwritten(blender, tmp_path):
    shot, output_directory = set_up_shot(blender, tmp_path, 2)
    event = '{"event": "error", "error": "%s", "kind": "MachineError", "error_code": null}'
    script = f"#!/bin/sh\nfor last; do :; done\nprintf '\\036{event}\\n' \"$last\"\nexit 3\n"
    (python := tmp_path / "python").write_text(script)
    python.chmod(0o755)
    view = (
        f"{PREFERENCES}.python = python; assert_succeeds('view'); "
        "run_jobs_until(lambda: not state.viewers); state.error"
    )
    assert blender(view, python=python) == str(output_directory / "shot.unwire")
    edited = replace(load(output_directory / "shot.unwire"), settings=Settings(grow=5, quality="draft"))
    save(edited, output_directory / "shot.unwire")
    assert "unwire.use_edited" in blender("watcher.poll_group(get_tree()); draw_sidebar()")
    assert blender(view) == str(output_directory / "shot2.unwire")
    assert load(output_directory / "shot.unwire") == edited
    save(edited, output_directory / "shot2.unwire")
    blender(
        f"{PREFERENCES}.python = ''; watcher.poll_group(get_tree()); "
        "assert_succeeds('use_edited'); assert_succeeds('render')"
    )
    assert_cli_succeeds(*shot.get_render_arguments(), "--grow", 5, "--quality", "draft")
    assert_frames_equal(render_composite(blender, tmp_path), [shot.read("clean", frame) for frame in shot.truth])
    blender("get_repair().wires_from = 'MASK'")
    assert blender(view) == str(output_directory / "shot3.unwire")
    assert blender("get_repair().wires_from") == "SHOT"
    assert load(output_directory / "shot3.unwire").wires == ()


ERROR_CASES = {
    "get_tree().nodes['Plate'].image = None": "choose a plate",
    "get_repair().folder = ''": "the frames go beside the .blend; save it, or choose a Folder",
    "get_repair().folder = '//out'": "//out: this path is relative to the .blend, which is not saved yet",
    "get_repair().folder = 'out'": "out: use an absolute path",
    "get_repair().folder = directory": "the output is one of the inputs",
    "get_repair().wires.image.pack()": "matte.1001.exr: the engine reads files",
    "get_repair().wires.offset = 7": "matte.1008.exr: frame 1001: the matte is missing",
    "get_repair().wires_from = 'SHOT'; get_repair().shot_file = directory + '/no.unwire'": "no.unwire: ",
    "get_repair().holdout_from = 'MASK'": "choose a mask for the holdout",
    "get_repair().wires_from = 'MASK'; get_repair().wires.mask = bpy.data.masks.new('M')": "M: the mask has no spline",
    "get_repair().wires_from = 'MASK'; mask = get_repair().wires.mask = make_box_mask(1, 1, 9, 9); "
    "mask.layers[0].splines[0].use_cyclic = False": 'an open spline in the layer "Layer" has no width',
    "get_tree().nodes['Plate'].image.source = 'FILE'": "press Play Whole Plate",
    "set_scene(1, 5)": "the plate has no frame between the scene's 1 and 5",
    "get_tree().nodes.remove(get_tree().nodes['Plate'])": "the plate's node has been removed",
    "get_repair().version = 2": "made by a newer Unwire",
    "other = get_tree().copy(); other.use_fake_user = True": 'the node "Unwire.001" renders here too',
    f"{PREFERENCES}.python = directory": "cannot find the engine's Python",
}


def test_invalid_settings_report_error_and_write_nothing(blender, tmp_path):
    shot = make_shot(tmp_path, 2)
    for change, message in ERROR_CASES.items():
        blender(
            "reset_blender(); set_scene(1001, 1002); add_node(*names); get_repair().folder = directory + '/out'",
            names=[shot.get_path("plate", 1001), shot.get_path("matte", 1001)],
            directory=tmp_path,
        )
        assert message in blender(f"{change}; run_operator('render')"), change
        assert message.lower() in " ".join(blender("watcher.poll_group(get_tree()); draw_sidebar()")).lower(), change
        assert not (tmp_path / "out").exists()


@pytest.mark.every_blender
def test_sidebar_draws_in_every_state_and_add_on_can_be_disabled(blender, tmp_path):
    assert blender("draw_sidebar()")[0] == "unwire.add"
    set_up_shot(blender, tmp_path, 1)
    properties = {"quality", "engine", "removal", "clean_plate", "grow", "first"}
    blender("get_repair().auto_grow = False; get_repair().custom_range = True")
    for kind, expected_property in (("MASK", "mask"), ("SEQUENCE", "offset"), ("SHOT", "shot_file")):
        shown = set(blender("get_repair().wires_from = kind; draw_sidebar()", kind=kind))
        assert expected_property in shown and properties & shown == ({"first"} if kind == "SHOT" else properties)
    assert (
        "choose a shot file"
        in " ".join(blender("watcher._last_poll_time = 0; watcher.on_timer(); draw_sidebar()")).lower()
    )
    blender("bpy.ops.preferences.addon_disable(module='unwire_blender')")
    assert not blender("bpy.app.timers.is_registered(watcher.on_timer) or hasattr(get_tree(), 'unwire')")
    assert blender("enable_add_on(); get_repair().wires_from") == "SHOT"


def test_zip_excludes_engine_and_overwrites_only_add_on_zip(add_on, tmp_path, capfd):
    packages = {name.split("/")[3] for name in zipfile.ZipFile(add_on).namelist() if name.count("/") > 3}
    assert packages == {"client", "shot"}
    for _ in range(2):
        assert_cli_succeeds("blender", "-o", tmp_path / "a.zip")
    (tmp_path / "b.zip").write_text("mine")
    assert "is not Unwire's add-on" in expect_cli_error(capfd, "blender", "-o", tmp_path / "b.zip")
    assert (tmp_path / "b.zip").read_text() == "mine"


def test_mask_on_flipped_plate_is_rejected(blender, tmp_path):
    write_image(tmp_path / "plate.1.tif", make_texture(64, 128), kind="uint16", Orientation=4)
    blender("set_scene(1, 1); add_node(path, save=blend)", path=tmp_path / "plate.1.tif", blend=tmp_path / "a.blend")
    blender("get_repair().wires.mask = make_box_mask(54, -4, 74, 20)")
    assert "not Exif orientation 4" in blender("run_operator('render')")
    assert not (tmp_path / "unwire").exists()
