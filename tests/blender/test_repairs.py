"""Blender's compositor output equals the command line's render."""

import shutil
from dataclasses import replace

import numpy as np
import pytest

from tests.blender.compositing import assert_frames_equal, get_magenta_flags, render_composite
from tests.shots import assert_cli_succeeds, make_shot, make_texture, make_wire_mask, read_image, write_image
from unwire.render import open_shot
from unwire.shot import FrameRange, MatteSequence, Override, Settings, load, parse_ranges, save
from unwire.shot.settings import REMOVALS

SPECIAL_NAME = "é [a] $HOME {x} #1 '100%'"


@pytest.mark.every_blender
def test_compositor_matches_cli_after_move_and_without_add_on(blender, bare_blender, tmp_path):
    shot = make_shot(tmp_path / SPECIAL_NAME, 3, grain=0.01)
    assert_cli_succeeds(*shot.get_render_arguments())
    expected = [shot.read("clean", frame) for frame in shot.truth]
    blender(
        """
        set_scene(11, 13)
        bpy.ops.wm.save_as_mainfile(filepath=blend)
        graph = scene_graph.ensure_compositor(bpy.context.scene)
        plate = graph.nodes.active = graph.nodes.new("CompositorNodeImage")
        plate.image = bpy.data.images.load("//plate.1001.exr")
        plate.image.source = "SEQUENCE"
        plate.frame_start, plate.frame_offset, plate.frame_duration = 11, 1000, 3
        graph.links.new(plate.outputs[0], scene_graph.find_output_node(graph).inputs[0])
        add_node(matte="//matte.1002.exr")
        assert_succeeds("render")
        bpy.ops.wm.save_mainfile()
        """,
        blend=shot.directory / "shot.blend",
    )
    assert_frames_equal(render_composite(blender, tmp_path), expected)
    assert "magenta" not in blender.output
    assert min(shot.compute_hole_psnr(frame) - shot.compute_hole_psnr(frame, "plate") for frame in shot.truth) > 10
    assert "Rendered: 11-13" in blender("draw_sidebar()")
    moved = shutil.move(shot.directory, tmp_path / "moved")
    bare_blender("bpy.ops.wm.open_mainfile(filepath=blend); set_scene(10, 14)", blend=moved / "shot.blend")
    early, *frames = render_composite(bare_blender, tmp_path)
    assert get_magenta_flags([early]) == [True]
    assert_frames_equal(frames, [*expected, expected[-1]])
    # A file saved without the add-on keeps its settings, and its frames stay valid without an engine.
    bare_blender("set_scene(11, 13); bpy.ops.wm.save_mainfile()")
    blender("bpy.context.preferences.addons['unwire_blender'].preferences.python = '/nowhere'")
    blender("bpy.ops.wm.open_mainfile(filepath=blend)", blend=moved / "shot.blend")
    assert_frames_equal(render_composite(blender, tmp_path), expected)


def test_every_setting_reaches_the_engine(blender, tmp_path):
    shot = make_shot(tmp_path, 3, grain=0.01)
    for frame, hole in shot.holes.items():
        write_image(shot.get_path("late", frame + 5), np.dstack([hole * 0, hole, hole * 0 + 1]).astype(np.float32))
    write_image(tmp_path / "actor.exr", np.repeat(np.arange(64)[:, None] < 9, 128, 1))
    write_image(shot.get_path("paint", 1002), shot.truth[1002])
    matte = ["--matte", shot.get_path("late"), "--matte-offset", 5, "--matte-channel", "G"]
    extras = [
        "--holdout",
        tmp_path / "actor.exr",
        "--clean-plate",
        shot.get_path("paint", 1002),
        "--colourspace",
        "log",
    ]
    settings = ["--quality", "draft", "--grow", 3, "--grain", "off", "--frames", "1002-1003"]
    assert_cli_succeeds("render", shot.get_path("plate"), "-o", shot.get_path("clean"), *matte, *extras, *settings)
    blender(
        """
        set_scene(1001, 1003)
        add_node(f"{directory}/plate.1001.exr", f"{directory}/late.1006.exr")
        assert_succeeds("open_image", role="holdout", filepath=f"{directory}/actor.exr")
        assert_succeeds("open_image", role="clean_plate", filepath=f"{directory}/paint.1002.exr")
        repair = get_repair()
        repair.wires.offset = 5
        repair.wires.channel = "G"
        repair.holdout_from = "SEQUENCE"
        repair.colourspace = "log"
        repair.quality = "draft"
        repair.auto_grow = False
        repair.grow = 3
        repair.grain = "off"
        repair.folder = f"{directory}/out"
        repair.custom_range = True
        repair.first, repair.last = 1002, 1003
        assert_succeeds("render")
        """,
        directory=tmp_path,
    )
    first, *frames = render_composite(blender, tmp_path)
    assert "magenta (Rendered: 1002-1003; Not rendered: 1001)" in blender.output
    assert get_magenta_flags([first]) == [True]
    assert_frames_equal(frames, [shot.read("clean", frame) for frame in (1002, 1003)])
    blender("repair.engine = 'dobi'; repair.dobi_grain = 'match'")
    blender("settings = shot_builder.build_plan(get_tree()).shot.settings")
    assert blender("settings.engine, settings.dobi_grain") == ["dobi", "match"]
    assert blender("repair.removal, settings.removal") == ["default", Settings().removal]
    for removal in REMOVALS:
        blender("repair.removal = removal", removal=removal)
        assert blender("shot_builder.build_plan(get_tree()).shot.settings.removal") == removal


def test_shot_file_sets_plate_range_and_output(blender, tmp_path):
    shot = make_shot(tmp_path, 3)
    base_shot = open_shot(
        tmp_path / "plate.%04d.exr", matte=shot.get_path("matte"), output=tmp_path / "out/v1_%05d.exr"
    )
    save(replace(base_shot, frames=FrameRange(1002, 1003), settings=Settings(quality="draft")), tmp_path / "a.unwire")
    assert_cli_succeeds("render", tmp_path / "a.unwire", "-o", shot.get_path("clean"))
    blender(
        "set_scene(1, 3); add_node(save=blend); "
        "get_repair().wires_from = 'SHOT'; get_repair().shot_file = '//a.unwire'; assert_succeeds('render')",
        blend=tmp_path / "a.blend",
    )
    (tmp_path / "copies").mkdir()
    blender("bpy.ops.wm.save_as_mainfile(filepath=path, copy=True)", path=tmp_path / "copies/b.blend")
    assert blender("get_repair().shot_file") == "//a.unwire"
    blender("bpy.ops.wm.open_mainfile(filepath=path)")
    assert_frames_equal(render_composite(blender, tmp_path)[1:], [shot.read("clean", frame) for frame in (1002, 1003)])
    save(replace(load(tmp_path / "a.unwire"), plate=shot.get_path("clean")), tmp_path / "a.unwire")
    assert "this is for the plate" in blender("run_operator('render')")


def test_shot_file_keeps_overrides_and_their_mattes_are_watched(blender, tmp_path):
    shot = make_shot(tmp_path, 3)
    base_shot = open_shot(shot.get_path("plate"), matte=shot.get_path("matte"), output=shot.get_path("clean"))
    write_image(region := tmp_path / "region.exr", shot.holes[1001])
    wire = replace(base_shot.wires[0], lifetime=parse_ranges("1001,1003"))
    override = Override("note", MatteSequence(region), restore=True, excluded_references=(1002,))
    save(
        replace(base_shot, wires=(wire,), overrides=(override,), settings=Settings(quality="draft")),
        tmp_path / "a.unwire",
    )
    before = (tmp_path / "a.unwire").read_bytes()
    blender(
        "set_scene(1, 3); add_node(save=blend); "
        "get_repair().wires_from = 'SHOT'; get_repair().shot_file = '//a.unwire'; assert_succeeds('render')",
        blend=tmp_path / "a.blend",
    )
    assert (tmp_path / "a.unwire").read_bytes() == before
    is_repaired = [
        (shot.read("clean", frame) != shot.read("plate", frame))[shot.holes[frame]].any() for frame in shot.holes
    ]
    assert is_repaired == [False, False, True]
    is_current = "shot_builder.build_plan(get_tree()).get_signature() == get_repair().record.signature"
    assert blender(is_current)
    write_image(region, shot.holes[1003])
    assert not blender(is_current)


@pytest.mark.every_blender
def test_keyed_and_tracked_masks_are_baked_on_scene_frames(blender, tmp_path):
    shot = make_shot(tmp_path, 3)
    blender(
        """
        set_scene(1, 3)
        add_node(f"{directory}/plate.1001.exr", save=f"{directory}/a.blend")
        get_repair().wires.mask = keyframe_mask(make_box_mask(54, -4, 74, 50), {1: 0, 3: -18})
        holdout = parent_to_track(make_box_mask(-4, -8, 132, 8), f"{directory}/plate.1001.exr", {1: 0, 2: 2, 3: 4})
        get_repair().holdout_from = "MASK"
        get_repair().holdout.mask = holdout
        assert_succeeds("render")
        """,
        directory=tmp_path,
    )
    masks = tmp_path / "unwire/a/Unwire/masks"
    for step, frame in enumerate(shot.truth):
        inner, outer, left = *np.zeros((2, 64, 128), np.float32), 54 - 9 * step
        # Blender antialiases a mask's edge outwards.
        inner[:50, left : left + 20] = outer[:52, left - 2 : left + 22] = 1
        matte = read_image(masks / f"wires.{frame}.exr")[..., 0]
        assert (inner <= matte).all() and (matte <= outer).all()
        assert (read_image(masks / f"holdout.{frame}.exr")[:, 64, 0] == 1).sum() == 8 + 2 * step
    mattes = ["--matte", masks / "wires.####.exr", "--holdout", masks / "holdout.####.exr"]
    assert_cli_succeeds("render", shot.get_path("plate"), *mattes, "-o", shot.get_path("clean"))
    frames = render_composite(blender, tmp_path)
    assert_frames_equal(frames, [shot.read("clean", frame) for frame in shot.truth])
    # The unmarked wire below row 50 is continued a few rows into the fill.
    assert frames[0][10:44].max() < 0.8 < frames[0][:7].max()


@pytest.mark.parametrize("kind", ["png", "dpx", "layers", "overscan"])
def test_result_is_read_with_plate_settings(kind, blender, tmp_path):
    """Outside the wire, the node's output equals that of the plate's Image node."""
    hole = make_wire_mask(64, 128, 64, slope=0)
    suffix = kind if kind in ("png", "dpx") else "exr"
    for frame in (1, 2):
        pixels = np.where(hole[..., None], np.float32(0.9), make_texture(64, 128))
        options = {"kind": "uint16"}
        if kind == "layers":
            pixels = np.dstack([pixels * 2, np.ones((64, 128)), pixels, np.ones((64, 128))])
            options = {"names": [f"{layer}.Combined.{channel}" for layer in ("Back", "Front") for channel in "RGBA"]}
        elif kind == "overscan":
            options = {"origin": (-4, -2), "display": (0, 0, 120, 60)}
        write_image(tmp_path / f"a_{frame}.{suffix}", pixels, **options)
    write_image(tmp_path / "matte.exr", make_wire_mask(64, 128, 64, 8, 0))
    blender(
        """
        set_scene(1, 2)
        add_node(path, None if kind in ("layers", "overscan") else matte, blend)
        plate = get_tree().nodes["Plate"]
        if kind == "layers":
            plate.layer = "Front"
        plate.image.colorspace_settings.name = {"png": "Filmic Log", "dpx": "Linear Rec.709"}.get(kind, "ACEScg")
        get_repair().wires.mask = make_box_mask(60, -4, 68, 68)
        get_repair().auto_grow = False
        get_repair().quality = "draft"
        assert_succeeds("render")
        bpy.ops.wm.save_mainfile()
        bpy.ops.wm.open_mainfile(filepath=blend)
        """,
        path=tmp_path / f"a_1.{suffix}",
        blend=tmp_path / "a.blend",
        matte=tmp_path / "matte.exr",
        kind=kind,
    )
    result = render_composite(blender, tmp_path)[1]
    encoding = blender("shot_builder.build_plan(get_tree()).shot.colourspace")
    assert encoding == {"png": "log", "dpx": None}.get(kind, "linear")
    blender(
        """
        graph = scene_graph.ensure_compositor(bpy.context.scene)
        graph.links.new(graph.nodes.active.outputs["Plate"], scene_graph.find_output_node(graph).inputs[0])
        """
    )
    plate = render_composite(blender, tmp_path)[1]
    outside = ~make_wire_mask(64, 128, 64, 20, 0)
    np.testing.assert_array_equal(result[outside], plate[outside])
    assert result[hole].mean() < 1.5 * plate[outside].mean() < plate[hole].mean()
