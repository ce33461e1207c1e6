"""The tracking queue, and marking wires with one click or none."""

import copy
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from PySide6.QtCore import Qt

from tests.qc.factories import DeliveredShot
from tests.shots import make_texture, write_image
from tests.ui.driver import FRAMES, SHIFT, wait_in_event_loop
from unwire.shot import pose
from unwire_ui.models.curves import sample_curve


def locate_wire(index, frame, y=100):
    """Return a position on one of two slanted wires, which move apart."""
    return complex((70, 200)[index] + (frame - FRAMES[0]) * (-3, 4)[index] + 0.1 * y, y)


@pytest.fixture(scope="module")
def wire_plate(tmp_path_factory):
    """Two bright wires over a static texture. Any weights of the segmenter find them."""
    directory = tmp_path_factory.mktemp("wires")
    background = make_texture(200, 288, size=12) * 0.3
    y, x = np.mgrid[:200, :288] + 0.5
    for frame in FRAMES:
        distances = [np.abs(x - locate_wire(index, frame, 0).real - 0.1 * y) for index in range(2)]
        alpha = (2 - np.minimum(*distances)).clip(0, 1)[..., None]
        grain = 0.003 * np.random.default_rng(frame).standard_normal(background.shape)
        write_image(directory / f"plate.{frame}.exr", (background + alpha * (0.8 - background) + grain).astype("f"))
    return directory / "plate.1001.exr"


def list_tracked_frames(curve):
    return [key.frame for key in curve.tracked]


def test_track_requested_during_another_is_queued_with_wire_and_frame(driver, wire_plate):
    driver.reset_and_open(wire_plate)
    tracker = driver.session.tracker
    driver.draw_curve(*(locate_wire(0, 1001, y) for y in (20, 180)))
    driver.session.tool_settings.set(snap=True)
    driver.press_keys("Ctrl+T", "Ctrl+T", "End")
    driver.draw_curve(*(locate_wire(1, 1005, y) for y in (20, 180)))
    driver.press_keys("Ctrl+T", "Home")
    driver.document.select_wire("wire1")
    assert len(tracker.jobs) == 2
    assert driver.session.messages.progress["track"].text.endswith("(1 queued)")
    driver.wait_until_idle()
    first, second = (wire.source for wire in driver.shot.wires)
    assert (list_tracked_frames(first), list_tracked_frames(second)) == (list(FRAMES[1:]), list(FRAMES[:-1]))

    tracked = driver.shot
    driver.press_keys("T", "Right", "T")
    driver.click_button("Stop the track")
    assert len(tracker.jobs) == 1
    driver.wait_until_idle()
    assert [key.frame for key in driver.shot.wire("wire1").source.keys] == [1001]
    assert driver.shot.wire("wire2") is tracked.wire("wire2")


def test_drawn_holdout_is_tracked_and_equal_holdouts_are_updated(driver, tmp_path):
    source = DeliveredShot(tmp_path / "sh060")
    driver.reset_and_open(source.get_path("plate", 1001))
    driver.add_matte(source.directory)
    assert not driver.session.tracker.can_start
    driver.draw_curve(100 + 60j, 145 + 60j, 145 + 120j, 100 + 120j, tool="Shift+H")
    # A shot file gives each wire its own copy of a holdout.
    copied_wire = replace(copy.deepcopy(driver.document.wire), name="copy")
    driver.session.edit("Copy", lambda shot: shot.with_wire(copied_wire))
    driver.press_keys("Ctrl+T")
    assert 'the holdout of "matte1"' in driver.session.messages.progress["track"].text
    driver.wait_until_idle()
    first, second = driver.shot.wires
    shape = first.holdout.shapes.elements[0].mark
    assert list_tracked_frames(shape) == [1002, 1003]
    assert pose(shape, 1003).outline[0][:2] == pytest.approx((94, 60), abs=1), "the background moves 3 px a frame"
    assert second.holdout == first.holdout
    driver.press_keys("Ctrl+Z")
    assert not driver.shot.wires[0].holdout.shapes.elements[0].mark.tracked


def hover_over(driver, position):
    driver.send_mouse_event("MouseMove", position, button=Qt.MouseButton.NoButton)


def measure_distance(wire, frame, position):
    samples = sample_curve(pose(wire.source, frame).outline, closed=False)
    (start, *_), *_, (end, *_) = samples
    return abs(((position - start) / (end - start)).imag * abs(end - start))


def test_hover_highlights_wire_without_further_requests_and_click_tracks_it(driver, wire_plate):
    driver.reset_and_open(wire_plate)
    detector = driver.session.wire_detector
    position = locate_wire(0, 1001) + 2
    plate = driver.grab_viewer()
    driver.press_keys("Shift+W")
    hover_over(driver, position)
    assert detector.is_loading
    wait_in_event_loop(lambda: detector.centrelines)
    with mock.patch.object(driver.session.link, "ask", wraps=driver.session.link.ask) as request_spy:
        hover_over(driver, position + 1)
        rows, columns = np.nonzero((driver.grab_viewer() != plate).any(axis=2))
    assert {call.args[0] for call in request_spy.call_args_list} <= {"probe"}
    assert np.ptp(rows) > 120 * driver.camera.scale
    assert columns.max() < driver.to_screen(140).x(), "only the wire under the pointer is highlighted"

    driver.click_at(position, position + 1)
    driver.wait_until_idle()
    (wire,) = driver.shot.wires
    assert list_tracked_frames(wire.source) == list(FRAMES[1:])
    assert measure_distance(wire, 1005, locate_wire(0, 1005)) < 2
    driver.document.select_wire(None)
    driver.click_at(position)
    assert (driver.document.wire, list(driver.session.tracker.jobs)) == (wire, [])

    driver.press_keys("S", "End", *["Num+6"] * 20, "Shift+W")
    driver.click_at(last_position := locate_wire(0, 1005), modifiers=SHIFT)
    driver.wait_until_idle()
    assert measure_distance(driver.shot.wire("wire1"), 1005, last_position) < 2


def test_proposals_are_accepted_rejected_and_restored_by_undo(driver, wire_plate):
    driver.reset_and_open(wire_plate)
    proposals = driver.session.wire_finder.proposals
    driver.press_keys("Ctrl+F")
    driver.wait_until_idle()
    first, second, *others = proposals.pending
    table = driver.find_knob("proposals")
    assert table.isVisible() and table.topLevelItemCount() == 2 + len(others)
    assert not driver.shot.wires
    position = locate_wire(0, 1003)
    assert min(measure_distance(proposal.wire, 1003, position) for proposal in proposals.pending) < 2

    driver.press_keys("Ctrl+Return")
    assert driver.document.wire.source is first.spline
    assert proposals.selected is second
    driver.press_keys("Ctrl+Backspace", "Ctrl+Z")
    assert proposals.pending == [first, *others]
    driver.press_keys("Shift+W")
    driver.timeline.seek(first.frame)
    driver.click_at(
        min(
            (sample for sample, *_ in sample_curve(pose(first.spline, first.frame).outline, False)),
            key=lambda sample: abs(sample.imag - 100),
        )
    )
    assert [wire.source for wire in driver.shot.wires] == [first.spline]
    if others:
        driver.click_button("Reject All Proposals")
    assert not table.isVisible()
