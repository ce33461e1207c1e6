"""A round of notes, answered with mouse and keys. Each edit re-renders only the frames and pixels that it affects."""

import numpy as np
from PySide6.QtTest import QTest

from tests.qc.factories import DeliveredShot
from tests.ui.driver import LEFT, wait_in_event_loop
from unwire.plates.plate import Plate
from unwire.shot import MatteSequence, Settings, Shot, Wire, load, save

FRAMES = range(1001, 1007)
SECOND_TAKE = {1004, 1005, 1006}


class RenderRecorder:
    """Renders with F5, and compares the output files with those of the previous render."""

    def __init__(self, driver):
        self._driver = driver
        self._output = driver.shot.output
        self._signatures = dict.fromkeys(FRAMES)
        self.pixels = {}
        self.changes = {}

    def list_stale_frames(self):
        states = self._driver.wait_for_frame_states()
        return {frame for frame in FRAMES if states.get(frame) != "rendered"}

    def render_stale_frames(self):
        """Return the frames whose files were written, which must be those that the timeline showed as stale."""
        stale_frames = self.list_stale_frames()
        self._driver.press_keys("F5")
        self._driver.wait_until_idle()
        output = Plate(self._output)
        statuses = {frame: output.sequence.get_path(frame).stat() for frame in FRAMES}
        signatures = {frame: (status.st_ino, status.st_mtime_ns) for frame, status in statuses.items()}
        written = {frame for frame in FRAMES if signatures[frame] != self._signatures[frame]}
        assert written == stale_frames
        pixels = {frame: output.read(frame).colour.pixels for frame in FRAMES}
        self.changes = {frame: (pixels[frame] != self.pixels.get(frame, 0)).any(axis=2) for frame in written}
        self._signatures, self.pixels = signatures, pixels
        return written

    def assert_changed_only_in_rows(self, top, bottom):
        for is_changed in self.changes.values():
            rows = np.flatnonzero(is_changed.any(axis=1))
            assert top <= rows.min() <= rows.max() < bottom


def test_notes_round_rerenders_only_what_each_edit_affects(driver, tmp_path):
    source = DeliveredShot(tmp_path / "sh030", len(FRAMES))
    wire = Wire("wire", MatteSequence(source.get_path("matte")))
    settings = Settings(grow=0, removal="all", quality="draft", cuts=(min(SECOND_TAKE),))
    original = Shot(source.get_path("plate"), output=source.get_path("result"), settings=settings, wires=(wire,))
    save(original, source.file)
    driver.reset_and_open(source.file)
    original = driver.shot
    plate = Plate(original.plate)
    recorder = RenderRecorder(driver)

    def locate_wire(frame, y):
        return complex(np.flatnonzero(source.holes[frame][y]).mean(), y)

    assert recorder.render_stale_frames() == set(FRAMES)

    # Find the worst spots.
    navigator = driver.session.spot_navigator
    spots = []
    for index in range(2):
        driver.press_keys("Shift+C")
        wait_in_event_loop(lambda index=index: navigator.history.index == index)
        spots.append(spot := navigator.history.current)
        assert (driver.timeline.frame, driver.camera.centre) == (spot.frame, spot.window.centre)
        assert abs(spot.window.centre - locate_wire(spot.frame, int(spot.window.centre.imag))) < 12
    assert spots[0].error >= spots[1].error
    driver.press_keys("Alt+C")
    assert driver.timeline.frame == spots[0].frame
    driver.press_keys("F", "2")

    # "That part was costume, not wire."
    driver.scrub_to(1002)
    driver.press_keys("Shift+E")
    driver.drag_through(5 + 100j, 20 + 100j)
    assert recorder.list_stale_frames() == set(), "a stroke that misses the repair changes nothing"
    position = locate_wire(1002, 40)
    driver.drag_through(position - 15, position + 15)
    assert recorder.render_stale_frames() == {1002}
    recorder.assert_changed_only_in_rows(32, 49)
    assert (recorder.pixels[1002][37:44] == plate.read(1002).colour.pixels[37:44]).all()

    # "Too much grain at the bottom, on two frames."
    driver.scrub_to(1005)
    driver.press_keys("O", "Left", "I")
    position = locate_wire(1004, 160)
    driver.draw_curve(*(position + offset for offset in (-25, -20j, 25, 20j)), tool="Shift+R")
    assert driver.panel.pages.tabText(driver.panel.pages.currentIndex()) == "Notes"
    assert recorder.list_stale_frames() == set(), "a region without an override changes nothing"
    driver.type_text("override grain", "0")
    assert recorder.render_stale_frames() == {1004, 1005}
    recorder.assert_changed_only_in_rows(138, 183)

    # "Frame 1001 takes a bad pixel from a neighbour."
    driver.press_keys("Alt+U", "Home", "D")
    driver.click_at(locate_wire(1001, 100))
    strip = driver.panel.reference_strip.frames
    slot = next(slot for slot in wait_in_event_loop(strip.list_slots) if slot.stack_index)
    tile = driver.session.inspector.tile.window
    QTest.mouseClick(strip, LEFT, pos=slot.button_area.center())
    assert recorder.render_stale_frames() == {1001}
    recorder.assert_changed_only_in_rows(tile.y - 1, tile.y + tile.height + 1)
    driver.press_keys("Esc")

    # "The wire's edge shows on the last frame." Its take uses that frame as a donor.
    driver.press_keys("End", "I")
    driver.click_button("Override Whole Image")
    driver.select_option("override grow", "3")
    assert {1006} <= recorder.render_stale_frames() <= SECOND_TAKE
    assert (recorder.changes[1006] & ~source.holes[1006]).any()

    driver.save()
    assert load(source.file) == driver.shot
    assert [override.name for override in driver.shot.overrides] == ["restore1", "region1", "exclude1", "image1"]
    driver.press_keys("Ctrl+Z", "Ctrl+Z", "Ctrl+Z")
    assert {1001, 1006} <= recorder.list_stale_frames() <= {1001, *SECOND_TAKE}
    driver.press_keys(*["Ctrl+Z"] * 4)
    assert driver.shot is original
    driver.press_keys(*["Ctrl+Shift+Z"] * 7)
    assert recorder.list_stale_frames() == set()
    assert not driver.warnings
