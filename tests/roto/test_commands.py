from dataclasses import replace

import cv2
import numpy as np
import pytest
from typer.testing import CliRunner

from tests.roto.factories import (
    draw_matte,
    format_fxs,
    format_fxs_shape,
    format_nuke_curve,
    format_nuke_node,
    format_nuke_square,
    get_vertex_position,
    make_ssf,
    make_wire,
)
from unwire.cli.main import app
from unwire.errors import InputError
from unwire.shot import FrameRange, Shot, load, save


@pytest.fixture
def shot(tmp_path):
    for frame in range(1, 6):
        cv2.imwrite(str(tmp_path / f"plate.{frame:04}.png"), np.zeros((100, 200, 3), np.uint8))
    save(Shot(tmp_path / "plate.####.png", FrameRange(2, 3)), tmp_path / "a.unwire")
    return tmp_path / "a.unwire"


def run_cli(*arguments, stdin=None):
    result = CliRunner().invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_export_and_import_round_trip(shot):
    run_cli(
        "import", shot, "-", "--shape", "left", stdin=format_nuke_node(make_wire("left"), format_nuke_square("actor"))
    )
    before = load(shot).wires
    run_cli("export", shot, "-o", shot.with_name("wires.nk"))
    run_cli("import", shot, shot.with_name("wires.nk"), "--overwrite")
    assert draw_matte(list(before), 2)[50, 30] == 1
    assert load(shot).wires == before


def test_frames_outside_the_shot_range_are_imported_and_exported(shot):
    run_cli("import", shot, "-", stdin=make_ssf())
    run_cli("import", shot, "-", "--overwrite", stdin=run_cli("export", shot, "-o", "-"))
    assert get_vertex_position(load(shot).wire("wire"), 5) == (60, 90)


def test_reimport_requires_overwrite_and_preserves_grow_and_holdout(shot):
    run_cli("import", shot, "-", stdin=format_nuke_node(make_wire()))
    run_cli("import", shot, "-", "--holdout-for", "wire", stdin=format_fxs(format_fxs_shape("head")))
    save(load(shot).with_wire(replace(load(shot).wire("wire"), grow=7)), shot)
    for arguments in ([], ["--holdout-for", "wire"]):
        with pytest.raises(InputError, match="--overwrite"):
            run_cli("import", shot, "-", *arguments, stdin=format_nuke_node(make_wire()))
    run_cli("import", shot, "-", "--overwrite", stdin=format_nuke_node(format_nuke_curve("wire", "1 2", "3 4")))
    (updated,) = load(shot).wires
    assert (get_vertex_position(updated, 1), updated.grow, draw_matte(updated.holdout.shapes).sum()) == (
        (1, 98),
        7,
        400,
    )


def test_list_and_failed_import_do_not_modify_the_shot(shot):
    before, text = (
        shot.read_bytes(),
        format_nuke_node(make_wire(attributes="ltt 3 ltn 4"), format_nuke_square("bad", attributes="fx {=a 1}")),
    )
    good, bad = run_cli("import", shot, "-", "--list", stdin=text).splitlines()
    assert good == "Roto1/wire\topen spline\tadds on frames 4-end"
    assert bad.startswith("Roto1/bad\tclosed shape\trefused: its feather is an expression")
    with pytest.raises(InputError, match="Roto1/bad"):
        run_cli("import", shot, "-", stdin=text)
    assert shot.read_bytes() == before


def test_export_requires_overwrite_for_an_existing_file(shot):
    run_cli("import", shot, "-", stdin=format_nuke_node(make_wire("a"), make_wire("b")))
    (comp := shot.with_name("comp.nk")).write_text("a day's work")
    with pytest.raises(InputError, match="already exists"):
        run_cli("export", shot, "-o", comp)
    with pytest.raises(InputError, match=r"must end in \.nk"):
        run_cli("export", shot, "-o", shot, "--overwrite")
    assert comp.read_text() == "a day's work"
    printed = run_cli("export", shot, "-o", "-", "--wire", "b")
    assert "layer b" in printed
    assert "layer a" not in printed


def test_drawn_on_scales_the_shapes(shot):
    run_cli("import", shot, "-", "--drawn-on", "100x50", stdin=make_ssf())
    assert get_vertex_position(load(shot).wire("wire"), 3) == (80, 80)
    with pytest.raises(InputError, match="such as 1920x1080"):
        run_cli("import", shot, "-", "--drawn-on", "HD", stdin=make_ssf())
