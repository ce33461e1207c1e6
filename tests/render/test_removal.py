"""The `removal` setting: the matte bounds the repair, and the refiner finds the wire in it."""

from dataclasses import replace

import numpy as np
import pytest

from tests.shots import assert_cli_succeeds, expect_cli_error, make_shot, make_texture, read_image, write_image
from unwire.imaging.masks import dilate_mask
from unwire.render import open_shot, render
from unwire.runtime.raformer import Raformer
from unwire.shot import load, save

FRAME = 1002
BACKGROUND = make_texture(128, 170, size=6)


@pytest.fixture
def shot(tmp_path):
    """A thin wire under a matte that is 11 pixels too wide on each side."""
    shot = make_shot(
        tmp_path,
        3,
        size=(128, 160),
        thickness=3,
        swing=14,
        make_background=lambda index: BACKGROUND[:, index:][:, :160],
    )
    for frame, hole in shot.holes.items():
        write_image(shot.get_path("matte", frame), dilate_mask(hole, 11))
    return shot


def render_changes(shot, name, *options):
    """Render FRAME to `name`, and return the mask of the pixels that changed."""
    assert_cli_succeeds(*shot.get_render_arguments(name), "--frames", FRAME, "--grain", "off", *options)
    return (shot.read(name, FRAME) != shot.read("plate", FRAME)).any(axis=2)


@pytest.mark.parametrize("engine", ["raformer", "dobi"])
def test_wire_is_removed_and_the_rest_of_a_loose_matte_is_kept(shot, engine):
    changed = render_changes(shot, "clean", "--removal", "auto", "--engine", engine)
    assert changed[shot.holes[FRAME]].all()
    assert changed.sum() < 0.55 * dilate_mask(shot.holes[FRAME], 11).sum()
    assert shot.compute_hole_psnr(FRAME) > 35


def test_grown_matte_shows_the_refined_hole(shot, tmp_path):
    changed = render_changes(shot, "clean", "--removal", "wire")
    path = tmp_path / "shot.unwire"
    assert_cli_succeeds(
        "new", shot.get_path("plate"), "-o", path, "--matte", shot.get_path("matte"), "--removal", "wire"
    )
    assert_cli_succeeds("matte", path, "--grown", "-o", shot.get_path("hole"))
    hole = shot.read("hole", FRAME)[..., 0] > 0
    assert hole[changed].all()
    assert hole.sum() < 1.2 * changed.sum()


def test_numeric_grow_dilates_the_refined_hole(shot):
    def read_hole(size):
        path = shot.directory / f"grow{size}.unwire"
        save(open_shot(shot.get_path("plate"), matte=shot.get_path("matte"), removal="wire", grow=size), path)
        assert_cli_succeeds("matte", path, "--grown", "-o", shot.get_path(f"grow{size}"))
        return shot.read(f"grow{size}", FRAME)[..., 0] > 0

    exact, grown = read_hole(0), read_hole(3)
    assert exact.any() and np.array_equal(grown, dilate_mask(exact, 3))


def test_auto_replaces_all_of_a_camouflaged_object(shot):
    patch = np.zeros((128, 160), bool)
    patch[40:70, 60:90] = True
    for frame, truth in shot.truth.items():
        write_image(shot.get_path("plate", frame), np.where(patch[..., None], truth[::-1], truth))
        write_image(shot.get_path("matte", frame), dilate_mask(patch, 5))
    render_changes(shot, "auto", "--removal", "auto")
    render_changes(shot, "all", "--removal", "all")
    assert np.array_equal(shot.read("auto", FRAME), shot.read("all", FRAME))


def test_chunks_are_bit_identical_and_pass_qc(shot, tmp_path):
    assert_cli_succeeds(*shot.get_render_arguments(), "--removal", "auto")
    assert_cli_succeeds(*shot.get_render_arguments("one"), "--removal", "auto", "--frames", FRAME, "--threads", 1)
    assert np.array_equal(shot.read("one", FRAME), shot.read("clean", FRAME))
    path = tmp_path / "shot.unwire"
    save(
        open_shot(shot.get_path("plate"), matte=shot.get_path("matte"), output=shot.get_path("clean"), removal="auto"),
        path,
    )
    assert_cli_succeeds("qc", path)


def test_wire_setting_overrides_the_shot_and_makes_frames_stale(shot, tmp_path):
    opened = open_shot(
        shot.get_path("plate"), matte=shot.get_path("matte"), output=shot.get_path("clean"), removal="all"
    )
    (path,) = render(opened, frames=[FRAME])
    replaced = read_image(path)
    save(opened.with_wire(replace(opened.wires[0], removal="wire")), tmp_path / "shot.unwire")
    edited = load(tmp_path / "shot.unwire")
    assert render(edited, frames=[FRAME]) == [path]
    assert render(edited, frames=[FRAME]) == []
    assert not np.array_equal(read_image(path), replaced)
    assert render(open_shot(tmp_path / "shot.unwire", removal="all"), frames=[FRAME]) == [path]
    assert np.array_equal(read_image(path), replaced)


def test_unknown_removal_is_rejected(shot, capfd):
    line = expect_cli_error(capfd, *shot.get_render_arguments(), "--removal", "some")
    assert "removal" in line and '"wire"' in line


def test_see_through_model_reads_only_refined_holes(shot, monkeypatch):
    stacks = []
    fill_stacks = Raformer.fill_stacks
    monkeypatch.setattr(Raformer, "fill_stacks", lambda self, batch: stacks.extend(batch) or fill_stacks(self, batch))
    render_changes(shot, "all", "--removal", "all")
    assert stacks and all(stack.readable is None and stack.frames.max() < 0.8 for stack in stacks)
    stacks.clear()
    render_changes(shot, "wire", "--removal", "wire")
    assert stacks
    for frames, holes, readable, _ in stacks:
        is_wire = frames[0, 0] > 0.8
        assert is_wire.any() and readable[0][is_wire].all()
        assert (readable <= holes[0]).all()
        assert frames[1:].max() < 0.8
