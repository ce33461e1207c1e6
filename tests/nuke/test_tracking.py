"""The Find Wires and Track buttons."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.nuke.compositor import FRAMES, HEIGHT, WIDTH, make_finished_task, nuke
from tests.nuke.test_modifiers import edit_curves
from tests.nuke.test_wires import PLATE, make_wire, update_node
from tests.roto import factories
from tests.shots import FIRST_FRAME, make_texture, write_image
from unwire.client.tasks import DONE
from unwire.shot import FrameRange, TrackedKey, load, save
from unwire_nuke import host, task_runner

SPECIAL_NAME = "a [exit] $b <i>"
PAN_PIXELS = 4


@pytest.fixture
def fake_find(comp, monkeypatch):
    """Replace `unwire find`, whose results depend on the weights. The confident proposal is lost on one frame."""
    run_command = task_runner.CommandTask

    def run_or_fake_command(engine, command, *args):
        if command != "find":
            return run_command(engine, command, *args)
        wire = make_wire(SPECIAL_NAME, 100)
        first, last = wire.source.keys
        lost = (FrameRange(FIRST_FRAME + 1, FIRST_FRAME + 1),)
        source = replace(wire.source, keys=(first,), tracked=(TrackedKey(last.frame, last.points, 0.9),), lost=lost)
        wires = replace(wire, source=source), make_wire("doubtful", 10)
        save(replace(load(Path(args[0])), wires=wires), Path(args[-1]))
        proposals = [{"name": x.name, "score": 0.5, "confident": x is wires[0], "reason": "it moves"} for x in wires]
        return make_finished_task(state=DONE, reply={"proposals": proposals})

    monkeypatch.setattr(task_runner, "CommandTask", run_or_fake_command)


def list_wire_names(comp):
    update_node(comp)
    return sorted(wire.name for wire in comp.saved_shot.wires)


def test_proposals_are_accepted_and_rejected_as_roto_layers(comp, fake_find):
    comp.press_and_expect_success("find_wires")
    assert f'"{SPECIAL_NAME}" is not tracked on frames 1002' in comp.notes and "doubtful: hidden" in comp.notes
    assert not {"[", "$"} & set(comp.node["notes"].value())
    roto = comp.node.input(host.WIRES)
    assert roto.input(0).name() == "Roto1" and list_wire_names(comp) == [SPECIAL_NAME, "left"]
    assert factories.get_vertex_position(comp.saved_shot.wire(SPECIAL_NAME), FIRST_FRAME + 1) == (101, 0)
    edit_curves(roto, "vis 0", "vis 1")
    assert list_wire_names(comp) == [SPECIAL_NAME, "doubtful", "left"]
    roto["disable"].setValue(True)
    assert list_wire_names(comp) == ["left"]


def test_proposals_are_added_to_a_matte_without_alpha(comp, fake_find):
    for frame in FRAMES:
        write_image(comp.shot.get_path("red", frame), np.dstack([comp.shot.holes[frame]] * 3))
    comp.node.setInput(host.WIRES, comp.add_read("red.####.exr"))
    comp.press_and_expect_success("find_wires")
    alpha = comp.get_pixels(node=comp.node.input(host.WIRES), channels=4)[..., 3]
    assert alpha[comp.shot.holes[FIRST_FRAME]].all() and alpha[0, 100] and list_wire_names(comp) == ["matte"]


def test_real_find_command_accepts_the_buttons_arguments(comp):
    comp.node.setInput(host.WIRES, None)
    comp.press_and_expect_success("find_wires")
    assert ("has the proposals" if comp.node.input(host.WIRES) else "No unmarked wire") in comp.notes


@pytest.fixture
def panning(comp):
    """A comp whose plate moves right, on Nuke's frames 1 to 3."""
    texture = make_texture(HEIGHT, WIDTH + 20)
    for index, frame in enumerate(FRAMES):
        write_image(comp.shot.get_path("plate", frame), texture[:, 20 - PAN_PIXELS * index :][:, :WIDTH])
    comp.start_plate_at(1)
    comp.node.setInput(host.WIRES, None)
    nuke.frame(2)
    return comp


def measure_left_edges(comp, roto):
    alphas = [comp.get_pixels(frame, roto, channels=4)[..., 3] for frame in (1, 2, 3)]
    return [int(np.flatnonzero(alpha.max(axis=0) > 0.5)[0]) for alpha in alphas]


def test_holdout_is_tracked_one_way_and_then_the_other(panning):
    original = panning.add_roto(factories.format_nuke_square(r'"a \[exit]"', 40, 70))
    panning.node.setInput(host.HOLDOUT, original)
    panning.press_and_expect_success("track_forward")
    assert measure_left_edges(panning, panning.node.input(host.HOLDOUT)) == [40, 40, 40 + PAN_PIXELS]
    assert "not tracked" not in panning.notes
    panning.press_and_expect_success("track_backward")
    assert measure_left_edges(panning, panning.node.input(host.HOLDOUT)) == [40 - PAN_PIXELS, 40, 40 + PAN_PIXELS]
    assert measure_left_edges(panning, original) == [40] * 3


def test_frames_tracked_before_a_loss_are_kept_and_the_others_are_named(panning):
    write_image(panning.shot.get_path("plate", FRAMES[2]), make_texture(HEIGHT, WIDTH, seed=5))
    panning.node.setInput(host.HOLDOUT, panning.add_roto(factories.format_nuke_square("head", 40, 70)))
    panning.press_and_expect_success("track_both")
    assert measure_left_edges(panning, panning.node.input(host.HOLDOUT)) == [40 - PAN_PIXELS, 40, 40]
    assert '"head" is not tracked on frames 3:' in panning.notes


def test_override_region_is_tracked(panning):
    restore = panning.add_modifier("UnwireRestore", panning.add_roto(factories.format_nuke_square("face", 40, 70)))
    panning.press_and_expect_success("track_both", restore)
    assert measure_left_edges(panning, restore.input(0)) == [40 - PAN_PIXELS, 40, 40 + PAN_PIXELS]
    panning.node.setInput(host.MODIFIERS, None)
    assert "connect this node to the modifiers input" in panning.press_button("track_both", restore)


def test_wire_drawn_on_one_frame_is_tracked(comp):
    static_wire = factories.format_nuke_curve("left", "70 -8", "58 72", attributes="osw 9")
    comp.node.setInput(host.WIRES, comp.add_roto(static_wire))
    comp.node["track_input"].setValue("wires")
    nuke.frame(FIRST_FRAME)
    comp.press_and_expect_success("track_forward")
    assert list_wire_names(comp) == ["left"]
    for frame in FRAMES:
        assert factories.draw_matte(comp.saved_shot.wire("left"), frame, PLATE, 0)[comp.shot.holes[frame]].mean() > 0.9


def test_track_reports_a_missing_roto_and_a_frame_outside_the_range(comp):
    assert "frame 1 is outside the node's range" in comp.press_button("track_both")
    nuke.frame(FIRST_FRAME)
    assert "there is nothing to track" in comp.press_button("track_both")
