"""Transfer of wires between a Roto node, the shot file and the panel."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.nuke.compositor import FRAMES, HEIGHT, WIDTH, make_wire_script, nuke, start_nuke
from tests.nuke.fake_nuke import script
from tests.nuke.fake_nuke.knobs import session
from tests.roto import factories
from tests.shared import get_shared_path
from tests.shots import FIRST_FRAME
from unwire.errors import InputError
from unwire.shot import FrameRange, Holdout, Key, MatteSequence, Shot, Spline, Wire, load, save
from unwire_nuke import actions, host, shapes
from unwire_nuke.input_snapshot import InputSnapshot
from unwire_nuke.merging import merge_inputs, shift_frames

PLATE = factories.make_geometry(WIDTH, HEIGHT)


def update_node(comp, node=None):
    comp.press_and_expect_success(actions.update, node)


def make_wire(name, x=20, frames=(FIRST_FRAME, FIRST_FRAME + 2), **fields):
    keys = (Key(frame, factories.make_points((x + frame - frames[0], 0), (x + 9, HEIGHT))) for frame in frames)
    return Wire(name, Spline(tuple(keys)), **fields)


@pytest.mark.parametrize(
    ("name", "first", "roto_index"),
    [
        ("animated_bezier", 10, 0),
        ("animated_runlength", 2, 0),
        ("bspline", 1, 0),
        ("crlf_shapes_and_strokes", 1, 0),
        ("open_splines", 11, -1),
        ("tracked_layer", 1019, 0),
        ("tracked_layer_lifetime", 1153, 0),
    ],
)
def test_baked_sample_roto_has_same_matte(name, first, roto_index):
    start_nuke()
    text = get_shared_path(f"samples/nuke/{name}.nk").read_text()
    plate = factories.make_geometry(3200, 1600)
    frames = range(first, first + 3)
    entry = [node for node in script.parse(text) if node.kind in ("Roto", "RotoPaint")][roto_index]
    roto = nuke.nodes.Roto()
    roto["curves"]._load(entry.get("curves"))
    text = f"Roto {{ curves {{{roto['curves'].toScript()}}} }}"
    baked_wires = factories.import_wires(
        shapes.bake_roto(roto, frames, 7, 1), plate, [frame - 7 for frame in frames], offset=0
    )
    expected = factories.draw_matte(factories.import_wires(text, plate, frames, offset=0), frames[1], plate, 0)
    assert expected.any() and np.abs(factories.draw_matte(baked_wires, frames[1] - 7, plate, 0) - expected).max() < 1e-3


def test_expressions_lifetimes_and_special_names_are_imported(comp):
    name = r'"a \[exit] \$b <i>"'
    moving = factories.format_nuke_curve(
        name, "{=frame-981 0} 0", "{=input.width/4 0} 64", attributes="osw {=frame-995 1}"
    )
    single_frame = factories.format_nuke_square(
        "brief", attributes=f"ltt 2 ltn {FIRST_FRAME + 1} ltm {FIRST_FRAME + 1}"
    )
    comp.node.setInput(
        host.WIRES,
        roto := comp.add_roto(moving, single_frame, factories.format_nuke_square("<b>[off]", attributes="vis 0")),
    )
    roto.setInput(0, nuke.toNode("Plate"))
    update_node(comp)
    wire = comp.saved_shot.wire("a [exit] $b <i>")
    assert factories.get_vertex_position(wire, FIRST_FRAME + 1) == (21, HEIGHT) and factories.get_vertex_position(
        wire, FIRST_FRAME, 1
    ) == (32, 0)
    assert factories.draw_matte(wire, FIRST_FRAME + 2, PLATE, 0)[30].sum() == pytest.approx(8, abs=0.3)
    assert (
        comp.saved_shot.wire("brief").lifetime == FrameRange(FIRST_FRAME + 1, FIRST_FRAME + 1) and not session.executed
    )
    assert "<b>[off]" in comp.notes and not {"<", "["} & set(comp.node["notes"].value())


def test_unsupported_roto_is_pre_rendered(comp):
    comp.node.setInput(
        host.WIRES, comp.add_roto(make_wire_script(), factories.format_nuke_square("odd", attributes="bm 13"))
    )
    update_node(comp)
    assert "blending mode" in comp.notes and isinstance(comp.saved_shot.wire("matte").source, MatteSequence)


def test_send_to_roto_uses_nuke_frame_numbers(comp):
    plate = nuke.toNode("Plate")
    plate["frame_mode"].setValue("start at")
    plate["frame"].setValue("1")
    comp.node.setInput(host.WIRES, None)
    update_node(comp)
    wire = make_wire("-a [exit] $b", grow=3, lifetime=FrameRange(FIRST_FRAME + 1))
    save(comp.saved_shot.with_wire(wire), comp.shot_path)
    plate.selectOnly()
    comp.press_and_expect_success("send_to_roto")
    for frame in FRAMES:
        alpha = comp.get_pixels(frame - 1000, comp.node.input(host.WIRES), channels=4)[..., 3]
        assert np.abs(alpha - factories.draw_matte(wire, frame, PLATE, 0)).max() < 0.01
    # The Roto now defines the wire, and no duplicate is created.
    curves = comp.node.input(host.WIRES)["curves"]
    curves.fromScript(curves.toScript().replace("osw x40800000", "osw 8"))
    update_node(comp)
    (updated,) = comp.saved_shot.wires
    assert (updated.name, updated.grow) == (wire.name, 3) and factories.draw_matte(updated, FIRST_FRAME + 2, PLATE, 0)[
        30
    ].sum() > 7.5


def test_panel_wires_are_renumbered_when_plate_is_pre_rendered(comp):
    plate = nuke.toNode("Plate")
    plate["frame_mode"].setValue("start at")
    plate["frame"].setValue("1")
    comp.node.setInput(host.WIRES, None)
    update_node(comp)
    save(comp.saved_shot.with_wire(make_wire("mine")), comp.shot_path)
    comp.node.setInput(host.PLATE, nuke.nodes.Multiply(inputs=[plate]))
    update_node(comp)
    assert comp.saved_shot.wires == (make_wire("mine", frames=(1, 3)),) and comp.saved_shot.frames == FrameRange(1, 3)


def test_pasted_copy_gets_separate_directory(comp):
    update_node(comp)
    save(comp.saved_shot.with_wire(make_wire("mine")), comp.shot_path)
    before = comp.shot_path.read_bytes()
    nuke.scriptReadText(
        "push 0\npush 0\n" + comp.node._serialize_text() + comp.node._serialize_children() + "end_group\n"
    )
    copy = nuke.toNode("Unwire2")
    copy.setInput(host.PLATE, nuke.toNode("Plate"))
    update_node(comp)
    update_node(comp, copy)
    copied_shot = load(host.get_path(copy["shot_file"]))
    assert [wire.name for wire in copied_shot.wires] == ["mine"] and copied_shot.output.parents[
        1
    ] != comp.shot_path.parent
    assert comp.shot_path.read_bytes() == before


_WIRE_POSITIONS = st.dictionaries(st.sampled_from("abc"), st.integers(0, 2))


@settings(derandomize=True, deadline=None)
@given(_WIRE_POSITIONS, _WIRE_POSITIONS, _WIRE_POSITIONS)
def test_merge_preserves_edits_from_both_sides(old, panel, new):
    old, panel, new = (tuple(make_wire(name, x) for name, x in side.items()) for side in (old, panel, new))
    shot, _ = merge_inputs(
        Shot(Path("plate"), wires=panel), InputSnapshot(wires=old), InputSnapshot(wires=new), lambda _: None
    )
    kept = {(wire.name[0], wire.source) for wire in shot.wires}
    assert all((wire.name, wire.source) in kept for wire in (*panel, *new) if wire not in old)
    assert {wire.name for wire in new} <= {wire.name for wire in shot.wires}
    assert not any(wire in shot.wires for wire in old if wire not in new)
    assert merge_inputs(shot, InputSnapshot(wires=new), InputSnapshot(wires=new), lambda _: None)[0] == shot
    assert shift_frames(shift_frames(shot, 9), -9) == shot


def test_holdout_input_changes_preserve_panel_holdout(tmp_path):
    panel_matte = MatteSequence(tmp_path / "hair.#.exr")
    input_matte = MatteSequence(tmp_path / "body.#.exr")
    notes = []
    shot = Shot(Path("plate"), wires=(make_wire("a"), make_wire("b", holdout=Holdout(panel_matte))))
    result, _ = merge_inputs(shot, InputSnapshot(), InputSnapshot(holdout=input_matte), notes.append)
    assert [wire.holdout.matte for wire in result.wires] == [input_matte, panel_matte] and len(notes) == 1
    assert merge_inputs(result, InputSnapshot(holdout=input_matte), InputSnapshot(), notes.append)[0] == shot


def test_input_snapshot_round_trips_and_rejects_newer_format(tmp_path):
    snapshot = InputSnapshot(3, (make_wire("a"),), MatteSequence(tmp_path / "m.#.exr", "A", 3))
    path = tmp_path / "given.json"
    replace(snapshot, sent=snapshot.wires).save(path)
    assert InputSnapshot.load(path) == replace(snapshot, sent=snapshot.wires)
    path.write_text('{"format": 2}')
    with pytest.raises(InputError, match="a newer Unwire"):
        InputSnapshot.load(path)
