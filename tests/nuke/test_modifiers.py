"""Overrides, attached shapes, lifetimes and painted frames on the node, and the same keys from the panel."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.nuke.compositor import FRAMES, HEIGHT, WIDTH, make_wire_script, nuke
from tests.nuke.fake_nuke.knobs import session
from tests.nuke.test_wires import PLATE, make_wire, update_node
from tests.roto import factories
from tests.shots import FIRST_FRAME
from unwire.errors import InputError
from unwire.shot import (
    Attachment,
    Element,
    FrameRange,
    Holdout,
    Key,
    MatteSequence,
    Override,
    Paint,
    Shape,
    Shot,
    TrackedKey,
    parse_ranges,
    save,
)
from unwire_nuke import host
from unwire_nuke.input_snapshot import InputSnapshot
from unwire_nuke.merging import merge_inputs, shift_frames

GAPPED_LIFETIME = parse_ranges("1001,1003")
SQUARE = Shape((Key(FIRST_FRAME, factories.make_points((10, 5), (20, 5), (20, 15), (10, 15))),))


def edit_curves(roto, old, new):
    assert old in roto["curves"].toScript()
    roto["curves"].fromScript(roto["curves"].toScript().replace(old, new))


def add_panel_edits(comp, name):
    """Save every kind of note on the wire `name`, as the panel does. Return the shot."""
    tracked_square = replace(
        SQUARE, tracked=tuple(TrackedKey(frame, SQUARE.keys[0].points, 0.9) for frame in FRAMES[1:])
    )
    holdout = Holdout(shapes=Paint((Element(tracked_square),)))
    shot = comp.saved_shot
    wire = replace(shot.wire(name), lifetime=GAPPED_LIFETIME, attachments=(Attachment(SQUARE),), holdout=holdout)
    override = Override("note", Paint((Element(SQUARE),)), GAPPED_LIFETIME, grain=0.5, excluded_references=(1002,))
    save(shot.with_wire(wire).with_override(override), comp.shot_path)
    return comp.saved_shot


def test_restore_node_brings_back_the_plate_in_region_and_frames(comp):
    comp.node["quality"].setValue("draft")
    region = comp.add_roto(factories.format_nuke_square("face", 0, WIDTH))
    restore = comp.add_modifier("UnwireRestore", region, frames="1002")
    comp.press_and_expect_success("render")
    changed = [(comp.get_pixels(frame) != comp.shot.read("plate", frame)).any(axis=(1, 2)) for frame in FRAMES]
    region_rows = slice(HEIGHT - 59, HEIGHT - 41)
    assert changed[0].all() and changed[2].all() and changed[1][30:].all() and not changed[1][region_rows].any()
    assert not session.executed and not comp.get_pixels(1002, show="matte")[region_rows].any()
    edit_curves(region, "face", "chin")
    assert not comp.can_write()
    restore["disable"].setValue(True)
    update_node(comp)
    assert not comp.saved_shot.overrides


def test_override_chain_is_written_in_order_with_the_files_frame_numbers(comp):
    comp.start_plate_at(1)
    comp.node.setInput(host.WIRES, None)
    values = {"engine": "dobi", "removal": "all", "grow_mode": "pixels", "grow": 5, "set_grain": True, "grain": 0.25}
    comp.add_modifier("UnwireOverride", frames="start-1, 3", excluded_references="2 5-6", texture=3.0, **values)
    faded = nuke.nodes.Multiply(inputs=[comp.add_roto(factories.format_nuke_square("hair"))], value=0.5)
    comp.add_modifier("UnwireOverride", faded, grow_mode="auto")
    comp.add_modifier("UnwireRestore", comp.add_roto(name="Empty"))
    update_node(comp)
    first, second, third = comp.saved_shot.overrides
    expected = {"engine": "dobi", "removal": "all", "grow": 5, "grain": 0.25, "excluded_references": (1002, 1005, 1006)}
    assert first == Override("UnwireOverride1", frames=parse_ranges("start-1001,1003"), **expected)
    assert (second.grow, second.region.offset) == ("auto", -1000) and len(session.executed) == len(FRAMES)
    assert third.restore and third.region == Paint()


@pytest.mark.parametrize(
    ("break_setup", "message"),
    [
        (lambda comp: comp.add_modifier("UnwireRestore"), "UnwireOverride1: it would restore the wire everywhere"),
        (lambda comp: comp.add_modifier("UnwireOverride", frames="[exit]"), "UnwireOverride1: "),
        (lambda comp: comp.add_modifier("UnwireOverride", excluded_references="1-end"), '"exclude frames" must be'),
        (lambda comp: comp.add_modifier("UnwireOverride", set_grain=True, grain=9.0), '"grain" must be'),
        (lambda comp: comp.add_modifier("UnwireOverride", set_grain=True)["grain"].setExpression("frame"), "animated"),
        (lambda comp: comp.add_modifier("UnwireAttach"), "UnwireAttach1: connect a Roto"),
        (lambda comp: comp.add_modifier("UnwireAttach", nuke.toNode("Roto1")), "only closed, additive shapes"),
        (lambda comp: comp.node.setInput(host.MODIFIERS, nuke.toNode("Roto1")), "UnwireAttach nodes, not Roto1"),
    ],
)
def test_invalid_modifier_is_named(comp, break_setup, message):
    break_setup(comp)
    assert message in comp.press_button("render")


def test_attached_shape_follows_the_nearest_wire(comp):
    comp.node.setInput(host.WIRES, comp.add_roto(make_wire_script("far", 100), make_wire_script("near", 0)))
    nuke.frame(FIRST_FRAME)
    attach = comp.add_modifier("UnwireAttach", comp.add_roto(factories.format_nuke_square("shackle", 30, 40), name="S"))
    for _ in range(2):
        update_node(comp)
    assert [len(comp.saved_shot.wire(name).attachments) for name in ("far", "near")] == [0, 1]
    wire = comp.saved_shot.wire("near")
    for frame, left in ((FIRST_FRAME, 30), (FIRST_FRAME + 2, 12)):
        added = factories.draw_matte(wire, frame, PLATE, 0) - factories.draw_matte(
            replace(wire, attachments=()), frame, PLATE, 0
        )
        assert np.flatnonzero(added.max(axis=0) > 0.5).max() == left + 9
    attach["disable"].setValue(True)
    update_node(comp)
    assert not comp.saved_shot.wire("near").attachments


def test_visibility_keys_give_a_wire_several_lifetimes(comp):
    shape = factories.format_nuke_curve("a", "40 0", "40 64", attributes="osw 6 vis {{1001 1} {1002 0} {1003 1}}")
    comp.node.setInput(host.WIRES, comp.add_roto(shape))
    update_node(comp)
    assert [factories.draw_matte(list(comp.saved_shot.wires), frame, PLATE, 0).any() for frame in FRAMES] == [1, 0, 1]


def test_several_painted_frames_become_clean_plates(comp):
    comp.start_plate_at(1)
    comp.node.setInput(host.WIRES, None)
    comp.node.setInput(host.CLEAN_PLATE, nuke.nodes.Multiply(inputs=[nuke.toNode("Plate")]))
    comp.node["painted_on"].setValue("3, 1")
    comp.node["paint_range"].setValue("2-end")
    update_node(comp)
    shot = comp.saved_shot
    assert [(plate.frame, plate.frames) for plate in shot.clean_plates] == [(n, FrameRange(1002)) for n in (1001, 1003)]
    assert session.executed == [plate.file.name for plate in shot.clean_plates]
    edited = replace(shot, clean_plates=(replace(shot.clean_plates[0], frames=FrameRange(1001)), shot.clean_plates[1]))
    save(edited, comp.shot_path)
    update_node(comp)
    assert comp.saved_shot == edited
    comp.node.setInput(host.CLEAN_PLATE, nuke.nodes.FrameHold(inputs=[nuke.toNode("Plate")]))
    assert "shows one image on all" in comp.press_button("render")


def test_panel_notes_survive_roto_edits_disconnection_and_a_new_directory(comp):
    roto = nuke.toNode("Roto1")
    update_node(comp)
    edited = add_panel_edits(comp, "left")
    update_node(comp)
    assert comp.saved_shot == edited
    edit_curves(roto, "osw 9", "osw 12")
    for source in (roto, None, roto):
        comp.node.setInput(host.WIRES, source)
        update_node(comp)
        assert len(comp.saved_shot.wires) == (source is not None)
    host.set_path(comp.node["folder"], comp.directory / "moved")
    update_node(comp)
    (wire,) = comp.saved_shot.wires
    assert wire == replace(edited.wire("left"), source=wire.source) != edited.wire("left")
    assert comp.saved_shot.overrides == edited.overrides


def test_sent_wire_keeps_notes_until_the_roto_is_edited(comp):
    comp.node.setInput(host.WIRES, None)
    update_node(comp)
    save(comp.saved_shot.with_wire(make_wire("mine", 60)), comp.shot_path)
    edited = add_panel_edits(comp, "mine")
    comp.press_and_expect_success("send_to_roto")
    for _ in range(2):
        update_node(comp)
        assert comp.saved_shot == edited
    edit_curves(comp.node.input(host.WIRES), "osw x40800000", "osw 8")
    update_node(comp)
    (wire,) = comp.saved_shot.wires
    widths = [factories.draw_matte(wire, frame, PLATE, 0)[30].sum() for frame in FRAMES]
    assert widths == pytest.approx([8, 0, 8], abs=0.3) and wire.holdout == edited.wire("mine").holdout


def test_shifting_frames_moves_every_note(comp):
    update_node(comp)
    shifted = shift_frames(add_panel_edits(comp, "left"), -1000)
    wire, override = shifted.wire("left"), shifted.get_override("note")
    assert str(wire.lifetime) == str(override.frames) == "1,3" and override.excluded_references == (2,)
    assert wire.attachments[0].shape.keys[0].frame == 1 and wire.holdout.shapes.elements[0].mark.tracked[0].frame == 2


_GAINS = st.dictionaries(st.sampled_from("abc"), st.integers(0, 2))


@settings(derandomize=True, deadline=None, database=None)
@given(_GAINS, _GAINS, _GAINS)
def test_override_merge_preserves_edits_from_both_sides(old, panel, new):
    region = MatteSequence(Path("region.#.exr"))
    old, panel, new = (tuple(Override(k, region, grain=v) for k, v in side.items()) for side in (old, panel, new))
    snapshots = InputSnapshot(overrides=old), InputSnapshot(overrides=new)
    shot, base = merge_inputs(Shot(Path("plate"), overrides=panel), *snapshots, lambda _: None)
    kept = {(override.name[0], override.grain) for override in shot.overrides}
    assert all((override.name, override.grain) in kept for override in (*panel, *new) if override not in old)
    assert not any(override in shot.overrides for override in old if override not in new)
    assert merge_inputs(shot, base, snapshots[1], lambda _: None)[0] == shot


@settings(derandomize=True, deadline=None, database=None)
@given(st.text("0123456789-, endstar[", max_size=12))
def test_frame_list_is_sorted_and_bounded_or_rejected(text):
    try:
        frames = host.parse_frame_list(text, "label")
    except InputError as error:
        assert '"label"' in str(error)
    else:
        assert frames == sorted(set(frames)) and len(frames) <= 1000
        assert host.parse_frame_list(",".join(map(str, frames)), "label") == frames
