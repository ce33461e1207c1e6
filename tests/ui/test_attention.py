"""The attention overlay and the donor strip."""

import pytest
from PySide6.QtGui import QContextMenuEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QComboBox, QMenu

from tests.ui.driver import FRAMES, LEFT, get_left_wire_positions, qimage_to_array, wait_in_event_loop
from unwire.shot import ALWAYS, FrameRange
from unwire_ui.models.attention import Tile


def inspect_left_wire(driver, directory):
    """Add the matte, and click the repair on frame 1003 with the Inspect tool. Return the position."""
    position = get_left_wire_positions(directory, 1003)[1]
    driver.add_matte(directory)
    driver.scrub_to(1003)
    driver.press_keys("2", "D")
    driver.click_at(position)
    wait_in_event_loop(lambda: driver.session.inspector.spot)
    return position


def test_overlay_surrounds_the_repair_and_never_covers_it(driver, directory):
    inspector = driver.session.inspector
    driver.add_matte(directory)
    driver.scrub_to(1003)
    driver.press_keys("A")
    is_repaired = (driver.grab_viewer() == 255).all(axis=2)
    is_repaired[:70] = False  # under the legend
    driver.press_keys("2")
    without_overlay = driver.grab_viewer()
    driver.press_keys("X")
    for toggle in ("all windows", "scores"):
        driver.click_button(toggle)
    wait_in_event_loop(lambda: inspector.tiles)
    overlaid = driver.grab_viewer()
    is_changed = (overlaid != without_overlay).any(axis=2)
    assert is_repaired.sum() > 500
    assert not is_changed[is_repaired].any()
    assert is_changed.mean() > 0.05
    driver.type_text("alpha", "0.1")
    assert (driver.grab_viewer() != overlaid).any()
    driver.select_option("raa layer", "1")
    assert inspector.layer == 0


def test_strip_shows_donor_weights_at_spot_and_seeks_to_sample_position(driver, directory):
    inspector = driver.session.inspector
    position = inspect_left_wire(driver, directory)
    spot, stack = inspector.spot, inspector.tile.stack
    assert abs(spot.position - position) < 4
    assert stack[0].frame == 1003
    assert {source.frame for source in stack[1:]} <= set(FRAMES) - {1003}
    assert sum(spot.weights) + spot.generated == pytest.approx(1, abs=1e-3)
    wait_in_event_loop(lambda: len(inspector.thumbnails) == len(stack) > 1)
    strip = driver.panel.reference_strip.frames
    slot = max(strip.list_slots(), key=lambda slot: spot.weights[slot.stack_index - 1] * bool(slot.stack_index))
    assert strip.describe_slot(slot) == f"{max(spot.weights):.0%}"
    assert "of the inspected spot" in driver.panel.ruler.describe_frame(slot.frame)
    assert qimage_to_array(strip.grab(slot.area).toImage()).std() > 10

    spot.weights[slot.stack_index - 1] = 0
    for is_kept, expected in ((True, "unused"), (False, "dropped")):
        stack[slot.stack_index].kept[-1][spot.window_index] = is_kept
        assert strip.describe_slot(slot) == expected

    QTest.mouseClick(strip, LEFT, pos=slot.area.center())
    assert driver.timeline.frame == slot.frame
    assert driver.session.attention_settings.value.position == spot.samples[slot.stack_index - 1]
    driver.press_keys("Esc")
    assert not driver.panel.reference_strip.isVisible()


def test_strip_excludes_donors_in_one_override_and_includes_them_again(driver, directory):
    inspector = driver.session.inspector
    strip = driver.panel.reference_strip.frames
    inspect_left_wire(driver, directory)
    original = driver.shot

    def click_slot_button(is_excluded):
        slots = (slot for slot in wait_in_event_loop(strip.list_slots) if slot.stack_index != 0)
        slot = next(slot for slot in slots if (slot.stack_index is None) == is_excluded)
        QTest.mouseClick(strip, LEFT, pos=slot.button_area.center())
        wait_in_event_loop(lambda: inspector.spot and (slot.frame in inspector.spot.excluded) != is_excluded)
        return slot.frame

    excluded = {click_slot_button(False), click_slot_button(False)}
    (override,) = driver.shot.overrides
    assert (set(override.excluded_references), override.frames) == (excluded, FrameRange(1003, 1003))
    assert not excluded & {entry.frame for entry in inspector.tile.stack}
    assert {click_slot_button(True), click_slot_button(True)} == excluded
    assert driver.shot == original

    slot = next(slot for slot in strip.list_slots() if slot.stack_index)
    event = QContextMenuEvent(QContextMenuEvent.Reason.Mouse, slot.area.center(), strip.mapToGlobal(slot.area.center()))
    QApplication.sendEvent(strip, event)
    menu = strip.findChild(QMenu)
    QTest.mouseClick(menu, LEFT, pos=menu.actionGeometry(menu.actions()[1]).center())
    (override,) = driver.shot.overrides
    assert (override.excluded_references, override.frames) == ((slot.frame,), ALWAYS)


def test_attention_layer_choices_follow_model_depth(driver, directory, monkeypatch):
    clicks = get_left_wire_positions(directory)
    inspector = driver.session.inspector
    parse_tile = Tile.from_message
    layer = driver.find_knob("raa layer", QComboBox)

    def get_layer_choices(depth, frame):
        def parse_with_depth(fields):
            stack = [
                entry | {name: entry[name][:1] * depth for name in ("scores", "kept")} for entry in fields["stack"]
            ]
            return parse_tile(fields | {"stack": stack})

        monkeypatch.setattr(Tile, "from_message", parse_with_depth)
        driver.timeline.seek(frame)
        wait_in_event_loop(lambda: inspector.layer_count == depth and inspector.tile)
        driver.grab_viewer()
        driver.panel.reference_strip.grab()
        return [layer.itemText(index) for index in range(layer.count())], layer.currentText()

    driver.add_matte(directory)
    driver.press_keys("X", "D")
    driver.click_at(clicks[1])
    assert get_layer_choices(2, 1002) == (["1", "2", "last"], "last")
    driver.select_option("raa layer", "2")
    assert get_layer_choices(1, 1001) == (["1", "last"], "last")
    assert get_layer_choices(2, 1002) == (["1", "2", "last"], "2")


def test_knobs_depend_on_engine_and_dobi_has_references_but_no_windows(driver, directory):
    clicks = get_left_wire_positions(directory)
    inspector = driver.session.inspector
    driver.add_matte(directory)

    def get_visible_grain_knobs():
        return [name for name in ("grain", "dobi grain") if driver.find_knob(name, QComboBox).isVisible()]

    assert get_visible_grain_knobs() == ["grain"]
    driver.select_option("wire engine", "dobi")
    assert (driver.shot.wires[0].engine, get_visible_grain_knobs()) == ("dobi", ["grain", "dobi grain"])
    driver.select_option("wire engine", "as the shot")
    driver.select_option("engine", "dobi")
    assert (driver.shot.wires[0].engine, driver.shot.settings.engine, get_visible_grain_knobs()) == (
        None,
        "dobi",
        ["dobi grain"],
    )
    driver.press_keys("2", "X", "D")
    driver.click_at(clicks[1])
    assert len(wait_in_event_loop(lambda: inspector.tile).stack) > 1
    wait_in_event_loop(lambda: inspector.thumbnails)
    driver.grab_viewer()
    driver.panel.reference_strip.grab()
    assert driver.panel.reference_strip.caption.text().startswith("This tile")
    assert (inspector.layer_count, driver.warnings) == (0, "")
    driver.select_option("dobi grain", "match")
    assert driver.shot.settings.dobi_grain == "match"
