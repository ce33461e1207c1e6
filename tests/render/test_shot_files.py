"""Rendering from shot files: splines, holdouts, clean plates and incremental edits."""

import shutil
from concurrent.futures import CancelledError
from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.shots import assert_cli_succeeds, compute_psnr, expect_cli_error, make_shot, make_texture, write_image
from unwire.render import render
from unwire.render.preview import Previewer
from unwire.runtime.raformer import Raformer
from unwire.shot import (
    CleanPlate,
    Element,
    FrameRange,
    Holdout,
    Key,
    MatteSequence,
    Paint,
    Point,
    Settings,
    Shape,
    Shot,
    Spline,
    TrackedKey,
    Wire,
    load,
    save,
)


def make_vertical_spline(x, *frames, height=64, width=6):
    return Spline(tuple(Key(frame, (Point(x, -9, width), Point(x, height + 9, width))) for frame in frames or [1001]))


def build_shot(shot, *wires, **fields):
    return Shot(shot.get_path("plate"), output=shot.get_path("clean"), wires=wires, **fields)


def create_matte_wire(shot, **fields):
    return Wire("matte", MatteSequence(shot.get_path("matte")), **fields)


def test_moved_shot_file_renders_like_equivalent_options(tmp_path):
    shot = make_shot(tmp_path / "original", 3)
    assert_cli_succeeds(*shot.get_render_arguments("direct"), "--grow", 3)
    assert_cli_succeeds(
        "new",
        *shot.get_render_arguments()[1:4],
        "--output",
        shot.get_path("clean"),
        "--grow",
        3,
        "-o",
        shot.directory / "a.unwire",
    )
    shot.directory = shutil.move(shot.directory, tmp_path / "moved")
    assert_cli_succeeds("render", shot.directory / "a.unwire")
    assert shot.read_file_bytes() == shot.read_file_bytes("direct") != {}


def test_new_validates_inputs_and_does_not_overwrite(tmp_path, capfd):
    shot = make_shot(tmp_path, 3)
    path = tmp_path / "a.unwire"
    assert "no frames found" in expect_cli_error(
        capfd, "new", shot.get_path("plate"), "--matte", shot.get_path("mat"), "-o", path
    )
    assert_cli_succeeds("new", shot.get_path("plate"), "--frames", "1002-1003", "-o", path)
    assert "--overwrite" in expect_cli_error(capfd, "new", shot.get_path("plate"), "-o", path)
    assert load(path).frames == FrameRange(1002, 1003)
    line = expect_cli_error(capfd, "render", path, *shot.get_render_arguments()[2:], "--frames", 1001)
    assert "frame 1001: outside the shot's range" in line


def test_roto_option_repairs_the_pixels_of_exported_matte(tmp_path, capfd):
    shot = make_shot(tmp_path, 2)
    save(
        build_shot(shot, Wire("left", make_vertical_spline(30)), Wire("right", make_vertical_spline(100))),
        tmp_path / "a.unwire",
    )
    assert_cli_succeeds("export", tmp_path / "a.unwire", "-o", tmp_path / "wires.nk")
    roto = [shot.get_path("plate"), "--roto", tmp_path / "wires.nk", "--shape", "right"]
    assert_cli_succeeds("matte", *roto, "-o", shot.get_path("drawn"))
    assert_cli_succeeds("render", *roto, "-o", shot.get_path("clean"), "--grow", 0, "--removal", "all")
    matte = shot.read("drawn", 1002)[..., 0]
    assert np.flatnonzero(matte[20] > 0.5).tolist() == list(range(97, 103))
    assert np.array_equal((shot.read("clean", 1002) != shot.read("plate", 1002)).any(axis=2), matte > 0.001)
    assert "one of the inputs" in expect_cli_error(capfd, "matte", *roto, "-o", shot.get_path("plate"), "--overwrite")
    assert "--overwrite" in expect_cli_error(capfd, "matte", *roto, "-o", shot.get_path("clean"))


def test_grow_enabled_and_lifetime_apply_per_wire(tmp_path):
    shot = make_shot(tmp_path, 2)
    wires = (
        Wire("a", make_vertical_spline(20), grow=5),
        Wire("b", make_vertical_spline(60), enabled=False),
        Wire("c", make_vertical_spline(100), lifetime=FrameRange(1002)),
    )
    save(build_shot(shot, *wires, settings=Settings(grow=1, removal="all")), tmp_path / "a.unwire")
    assert_cli_succeeds("matte", tmp_path / "a.unwire", "--grown", "-o", shot.get_path("grown"))
    columns = [np.flatnonzero(shot.read("grown", frame)[30]).tolist() for frame in (1001, 1002)]
    assert columns == [list(range(12, 28)), [*range(12, 28), *range(96, 104)]]


def test_frames_with_lost_track_are_rejected_and_are_not_references(tmp_path, capfd):
    shot = make_shot(tmp_path, 4, swing=0, pan=0)
    spline = make_vertical_spline(64, width=18)
    spline = replace(spline, tracked=(TrackedKey(1002, spline.keys[0].points, 1),), lost=(FrameRange(1003, 1004),))
    save(build_shot(shot, Wire("rig", spline)), tmp_path / "a.unwire")
    assert 'frame 1003: wire "rig" is lost' in expect_cli_error(capfd, "render", tmp_path / "a.unwire")
    assert not shot.read_file_bytes()
    assert_cli_succeeds("render", tmp_path / "a.unwire", "--frames", 1002)
    assert shot.read("clean", 1002).max() < 0.85


def test_edit_rerenders_only_dependent_frames_and_preserves_other_repairs(tmp_path):
    shot = make_shot(tmp_path, 30, size=(48, 400), pan=10, swing=0, grain=0.01)
    left, right = Wire("left", make_vertical_spline(70)), Wire("right", make_vertical_spline(330, *range(1001, 1031)))
    render(build_shot(shot, left, right))
    before = {frame: shot.read("clean", frame) for frame in shot.truth}
    assert render(build_shot(shot, replace(right, name="renamed"), left)) == []
    edited = replace(right, source=right.source.with_key(make_vertical_spline(322, 1004, width=16).keys[0]))
    rerendered_paths = render(build_shot(shot, left, edited))
    assert shot.get_path("clean", 1004) in rerendered_paths and len(rerendered_paths) < 15
    assert all(np.array_equal(shot.read("clean", frame)[:, :200], before[frame][:, :200]) for frame in shot.truth)
    assert not np.array_equal(shot.read("clean", 1004), before[1004])


def create_occluded_shot(directory, colour):
    """Return a shot whose wire is occluded on rows 20 to 40 by a soft-edged actor, and the actor's matte."""
    shot = make_shot(directory, 3)
    actor = np.zeros((64, 128), np.float32)
    actor[20:40, 30:100] = 1
    actor[40:44, 30:100] = 0.5
    for frame in shot.truth:
        plate = shot.read("plate", frame)
        write_image(shot.get_path("plate", frame), plate + actor[..., None] * (colour - plate))
    write_image(directory / "actor.exr", actor)
    return shot, actor


def test_holdout_overrides_grow_and_is_excluded_from_background(tmp_path):
    results = []
    for colour in (0.0, 30.0):
        shot, actor = create_occluded_shot(tmp_path / str(colour), colour)
        assert_cli_succeeds(*shot.get_render_arguments(), "--holdout", shot.directory / "actor.exr", "--grow", 6)
        plate, clean = shot.read("plate", 1002), shot.read("clean", 1002)
        assert np.array_equal(clean[actor == 1], plate[actor == 1])
        soft_edge_mask = shot.holes[1002] & (actor == 0.5)
        assert np.allclose(clean[soft_edge_mask], (plate[soft_edge_mask] + 0.2) / 2, atol=0.2)
        results.append(clean[actor == 0])
    assert np.array_equal(*results)
    assert compute_psnr(clean, shot.truth[1002], shot.holes[1002] & (actor == 0)) > 26


def test_holdout_applies_per_wire(tmp_path):
    shot, _ = create_occluded_shot(tmp_path, 3.0)
    for frame in shot.truth:
        plate = shot.read("plate", frame)
        plate[:, 88:92] = 0
        write_image(shot.get_path("plate", frame), plate)
    corners = [(30, 20), (100, 20), (100, 44), (30, 44)]
    box = Shape((Key(1001, tuple(Point(x, y, incoming=(0, 0), outgoing=(0, 0)) for x, y in corners)),))
    render(
        build_shot(
            shot,
            create_matte_wire(shot, holdout=Holdout(shapes=Paint((Element(box),)))),
            Wire("front", make_vertical_spline(90)),
        )
    )
    plate, clean = shot.read("plate", 1002), shot.read("clean", 1002)
    assert np.array_equal(clean[20:44, :80], plate[20:44, :80])
    assert np.allclose(clean[26:34, 88:92], 3, rtol=0.15) and clean[:12].max() < 0.85


@pytest.fixture
def static_shot(tmp_path):
    """A static wire on a static background, so the same pixels are occluded on every frame."""
    background = make_texture(200, 320, size=1.5) * make_texture(200, 320, seed=2, size=5) / 0.2
    return make_shot(tmp_path, 3, size=(200, 320), swing=0, thickness=12, make_background=lambda _: background)


@pytest.mark.parametrize(("shift", "angle", "zoom"), [(0, 0, 1), (45, 0, 1), (-20, 6, 0.92)])
def test_clean_plate_is_aligned_and_exposure_matched(static_shot, shift, angle, zoom):
    matrix = cv2.getRotationMatrix2D((160, 100), angle, zoom) + np.array([[0, 0, shift], [0, 0, 0]])
    clean_plate = cv2.warpAffine(
        static_shot.truth[1001], matrix, (320, 200), flags=cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_REFLECT
    )
    write_image(static_shot.directory / "clean_plate.exr", clean_plate * np.float32([0.9, 0.8, 0.7]))
    assert_cli_succeeds(*static_shot.get_render_arguments("baseline"), "--frames", 1002, "--grain", "off")
    assert_cli_succeeds(
        *static_shot.get_render_arguments(),
        "--frames",
        1002,
        "--clean-plate",
        static_shot.directory / "clean_plate.exr",
    )
    assert static_shot.compute_hole_psnr(1002) > static_shot.compute_hole_psnr(1002, "baseline") + 8


def test_clean_plate_applies_to_frame_range_and_is_copied_on_source_frame(static_shot):
    clean_plate_path = static_shot.directory / "clean_plate.exr"
    write_image(clean_plate_path, static_shot.truth[1002])
    render(build_shot(static_shot, create_matte_wire(static_shot)))
    shot_with_clean_plate = build_shot(
        static_shot,
        create_matte_wire(static_shot),
        clean_plates=(CleanPlate(clean_plate_path, 1002, FrameRange(1002)),),
    )
    assert render(shot_with_clean_plate) == [static_shot.get_path("clean", 1002), static_shot.get_path("clean", 1003)]
    assert np.array_equal(static_shot.read("clean", 1002), static_shot.truth[1002].astype(np.float16))
    write_image(clean_plate_path, static_shot.truth[1002] * 0.9)
    assert len(render(shot_with_clean_plate)) == 2 and static_shot.compute_hole_psnr(1002) > 35


@pytest.mark.parametrize("patch", [False, True])
def test_wire_in_partial_clean_plate_is_not_copied(static_shot, patch):
    clean_plate = static_shot.read("plate", 1001)
    clean_plate[:100] = static_shot.truth[1001][:100]
    alpha = (np.arange(200) < 100)[:, None, None] * np.ones((1, 320, 1), np.float32)
    write_image(
        static_shot.directory / "clean_plate.1001.exr",
        np.dstack([clean_plate * alpha, alpha]) if patch else clean_plate,
    )
    assert_cli_succeeds(
        *static_shot.get_render_arguments(),
        "--frames",
        1003,
        "--clean-plate",
        static_shot.directory / "clean_plate.1001.exr",
    )
    clean, truth = static_shot.read("clean", 1003), static_shot.truth[1003]
    hole = static_shot.holes[1003]
    assert (
        compute_psnr(clean[:85], truth[:85], hole[:85]) > 35 and compute_psnr(clean[100:], truth[100:], hole[100:]) > 14
    )


def test_preview_equals_render_and_recomputes_only_edited_tiles(tmp_path, monkeypatch):
    shot = make_shot(tmp_path, 3, size=(64, 400), grain=0.01)
    stacks = []
    fill_stacks = Raformer.fill_stacks
    monkeypatch.setattr(Raformer, "fill_stacks", lambda self, batch: stacks.extend(batch) or fill_stacks(self, batch))
    previewer = Previewer()
    edited = build_shot(shot, create_matte_wire(shot), Wire("new", make_vertical_spline(370)))
    previewer.repair_frame(build_shot(shot, create_matte_wire(shot)), 1002)
    stacks.clear()
    preview = previewer.repair_frame(edited, 1002)
    assert len(stacks) == 1 < len(preview.tiles)
    render(edited, frames=[1002])
    assert np.array_equal(preview.colour.pixels, shot.read("clean", 1002))
    with pytest.raises(CancelledError):
        previewer.repair_frame(edited, 1003, lambda: True)
