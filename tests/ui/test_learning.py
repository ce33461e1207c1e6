"""Learning a matte from painted frames."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.segmentation.factories import EXAMPLES, make_rig_mask, write_shot
from tests.shots import read_image
from tests.ui.driver import wait_in_event_loop
from unwire.metrics.overlap import measure_overlap
from unwire.shot import Dab, Element, FrameRange, Holdout, Key, MatteSequence, Paint, Point, Shape, Shot, Stroke, Wire
from unwire_ui.models.training_examples import find_training_examples, with_learned_matte
from unwire_ui.widgets.segmentation_dialog import SegmentationDialog

LEARN = "Learn Matte from Painted Frames..."
MATTE = Path("matte.####.exr")


@pytest.fixture
def painted_driver(shared_driver, tmp_path):
    """A driver that has painted the rig on four frames."""
    shared_driver.reset_and_open(write_shot(tmp_path / "-sh 010 #[é] $x") / "plate.1001.exr")
    shared_driver.press_keys("N")
    for frame in EXAMPLES:
        shared_driver.timeline.seek(frame)
        centre = complex(14 * (frame - 1000) + 0.5, 48.5 + 12 * np.sin(frame))
        for size, offset in ((24, 0), (5, 21j)):
            shared_driver.session.tool_settings.set(size=size, hardness=1.0)
            shared_driver.drag_through(centre - offset, centre + offset)
    return shared_driver


def start_learning(driver, training_index=0):
    driver.click_button(LEARN)
    dialog = driver.wait_for_dialog(SegmentationDialog)
    dialog.training.setCurrentIndex(training_index)
    note = dialog.note.text()
    dialog.accept()
    driver.focus_viewer()
    return note


def test_learning_a_painted_rig_is_one_undo_step(painted_driver):
    pytest.importorskip("torch")
    before = painted_driver.shot
    assert "4 frames: 1002, 1004, 1006, 1008" in start_learning(painted_driver, 1)
    painted_driver.wait_until_idle()
    assert not painted_driver.warnings
    painted, learned = painted_driver.shot.wires
    assert painted == replace(before.wires[0], enabled=False)
    assert painted_driver.document.wire is learned and learned.enabled
    assert (
        measure_overlap(
            read_image(learned.source.pattern.with_name("matte.1005.exr"))[..., 0] > 0.5, make_rig_mask(1005)
        ).f1
        > 0.85
    )
    painted_driver.press_keys("Ctrl+Z")
    assert painted_driver.shot is before


def test_cancelled_learning_leaves_shot_and_directory_unchanged(painted_driver):
    pytest.importorskip("torch")
    before = painted_driver.shot
    progress = painted_driver.session.messages.progress
    start_learning(painted_driver)
    wait_in_event_loop(lambda: progress["learning"].total)
    assert not painted_driver.panel.commands.actions[LEARN].isEnabled()
    painted_driver.click_button("Stop the learning")
    painted_driver.wait_until_idle()
    assert painted_driver.shot is before and not painted_driver.warnings
    assert not list((before.plate.parent / "learned").iterdir())


def test_invalid_example_shows_a_warning(painted_driver):
    pytest.importorskip("torch")
    painted_driver.session.tool_settings.set(size=400)
    painted_driver.click_at(80 + 48j)
    start_learning(painted_driver)
    painted_driver.wait_until_idle()
    assert "frame 1008: the example covers 100%" in painted_driver.warnings


def test_stroke_on_all_frames_is_not_a_training_example(driver):
    driver.press_keys("N")
    driver.session.tool_settings.set(lifetime="all frames")
    driver.drag_through(50 + 50j, 90 + 90j)
    driver.trigger_command(LEARN)
    assert "nothing to learn from" in driver.warnings


def make_dab(frame, erase=False):
    return Element(Stroke((Dab(5, 5),), 4), erase, FrameRange(frame, frame))


def make_outline(*frames):
    return Element(Shape(tuple(Key(frame, (Point(0, 0), Point(9, 0), Point(0, frame))) for frame in frames)))


def test_examples_contain_only_the_drawn_frames():
    wire = Wire(
        "a",
        Paint((make_dab(2), make_dab(3, erase=True), make_dab(99))),
        holdout=Holdout(shapes=Paint((make_outline(4), make_outline(5, 7)))),
    )
    wire_examples, holdout_examples = find_training_examples(wire, range(10))
    assert (wire_examples.frames, holdout_examples.frames) == ((2,), (4, 5, 7))
    assert [element.lifetime for element in holdout_examples.to_wire().source.elements] == [
        FrameRange(4, 4),
        FrameRange(),
    ]


def test_learned_matte_replaces_drawn_holdout_of_a_wire_edited_during_training():
    wire = Wire("a", MatteSequence(Path("wire.exr")), holdout=Holdout(shapes=Paint((make_outline(2, 8),))))
    (examples,) = find_training_examples(wire, range(10))
    edited = replace(wire, name="b", holdout=Holdout(shapes=Paint((make_outline(2, 8), make_dab(3)))))
    shot, selected = with_learned_matte(Shot(Path("p.exr"), wires=(edited,)), examples, MATTE, (wire,))
    assert shot.wire(selected).holdout == Holdout(MatteSequence(MATTE), Paint((make_dab(3),)))
    assert (shot.wires[1].source, shot.wires[1].enabled) == (wire.holdout.shapes, False)


def test_learned_matte_holds_out_other_wires_and_relearning_replaces_the_rig():
    actor = Wire("actor", Paint((make_dab(2),)), grow=3)
    wire = Wire("wire", MatteSequence(Path("wire.exr")))
    shot = Shot(Path("p.exr"), wires=(actor, wire))
    (examples,) = find_training_examples(actor, range(10))
    with_holdout = with_learned_matte(shot, examples, MATTE, (wire,))[0]
    assert with_holdout.wires == (replace(actor, enabled=False), replace(wire, holdout=Holdout(MatteSequence(MATTE))))
    for pattern in (Path("first.####.exr"), MATTE):
        shot, _ = with_learned_matte(shot, examples, pattern, ())
    assert shot.wires[2:] == (Wire("actor learned", MatteSequence(MATTE), grow=3),)
