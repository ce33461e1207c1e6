import cv2
import numpy as np
import pytest
from PySide6.QtCore import QPointF, Qt
from PySide6.QtGui import QShortcut
from PySide6.QtWidgets import QApplication, QLabel, QLineEdit, QToolButton

from tests.ui.driver import ALT, FRAMES, get_left_wire_positions, process_events, wait_in_event_loop
from unwire.imaging.window import Geometry, Window
from unwire.plates.plate import Plate
from unwire.plates.write import write_exr
from unwire_ui.widgets.legend import list_legend_rows
from unwire_ui.widgets.style import create_box


def test_anamorphic_plate_with_overscan_is_unsqueezed_without_filtering(driver, tmp_path):
    display = Window(100, 50, 40, 40)
    linear_rgb = np.full((60, 60), 0.2, np.float32)
    linear_rgb[30, 30] = linear_rgb[2, 2] = 1
    write_exr(
        tmp_path / "a.0007.exr", dict.fromkeys("RGB", linear_rgb), Geometry(display.add_margin(10), display, 2.0), {}
    )
    driver.reset_and_open(tmp_path / "a.0007.exr")
    driver.select_option("view", "Raw (sRGB - Display)")
    driver.select_option("zoom", "800%")
    rows, columns = np.nonzero(driver.grab_viewer()[..., 1] > 200)
    assert len(rows) == 2 * 8 * 16
    centre = rows > rows.mean()
    assert (np.ptp(rows[centre]) + 1, np.ptp(columns[centre]) + 1) == (8, 16)
    assert [driver.get_colour_at(position)[0] for position in (20.5 + 20.5j, 21.1 + 20.5j, -7.5 - 7.5j)] == [
        255,
        51,
        255,
    ]
    driver.trigger_command("Overscan")
    assert driver.get_colour_at(-7.5 - 7.5j)[0] == 0
    driver.press_keys(".", ".")
    assert driver.get_colour_at(5 + 5j)[0] == 102
    driver.type_text("gamma", "2")
    assert driver.get_colour_at(5 + 5j)[0] == round(255 * 0.4**0.5)


def test_pan_zoom_channels_and_pixel_readout(driver, directory):
    position = 200.5 + 200.5j
    before = driver.to_screen(position)
    driver.drag_through(position, position + 20, modifiers=ALT)
    driver.drag_through(position, position + 10j, button=Qt.MouseButton.MiddleButton)
    moved = QPointF(20, 10) * driver.camera.scale
    assert (driver.to_screen(position) - before - moved).manhattanLength() < 1e-6
    driver.press_keys("Ctrl+1", "+", "+")
    assert driver.camera.zoom == 4
    driver.press_keys("F")
    assert driver.to_screen(position) == before
    colour = driver.get_colour_at(position)
    driver.press_keys("B")
    assert len(set(driver.get_colour_at(position))) == 1
    driver.press_keys("B")
    assert (driver.get_colour_at(position) == colour).all()
    driver.send_mouse_event("MouseMove", position, button=Qt.MouseButton.NoButton)
    stored = Plate(directory / "plate.####.exr").read(1001).colour.pixels[200, 200]
    driver.wait_until_idle()
    assert driver.session.readout.values == stored.tolist()
    assert f"{float(stored[0]):.5f}" in driver.panel.info.values.text()


def test_flip_wipe_and_difference_compare_result_with_plate(driver, directory):
    driver.draw_curve(*get_left_wire_positions(directory))
    driver.press_keys("Q")
    plate = driver.grab_viewer()
    driver.press_keys("`")
    result = driver.grab_viewer()
    changed = (plate != result).any(axis=2)
    assert 0 < changed.mean() < 0.05
    driver.press_keys("W")
    left_of_the_wipe = np.s_[60:, 200 : plate.shape[1] // 2 - 10]
    wire_mask = changed[left_of_the_wipe]
    assert (driver.grab_viewer() == plate)[left_of_the_wipe].all()
    driver.drag_through(240 + 200j, 60 + 200j)
    # A few columns differ by rounding.
    assert (driver.grab_viewer() == result)[left_of_the_wipe][wire_mask].mean() > 0.95
    driver.press_keys("4")
    nonzero = driver.grab_viewer()[40:-40, 20:-20].any(axis=2)
    assert nonzero[changed[40:-40, 20:-20]].mean() > 0.99
    assert not nonzero[:, 600:].any()
    driver.press_keys("2", "P", "Num+6")
    assert (driver.grab_viewer()[60:] == result[60:]).all(), "paused"
    driver.press_keys("P")
    assert (driver.grab_viewer()[60:] != result[60:]).any()


def test_playback_loops_in_marked_range_and_fills_cache(driver):
    driver.press_keys("Right", "I", "Right", "Right", "O", "Home")
    driver.type_text("fps", "120")
    played_frames = []
    driver.timeline.moved.connect(lambda: played_frames.append(driver.timeline.frame))
    driver.press_keys("L")
    wait_in_event_loop(lambda: len(played_frames) >= 5)
    driver.press_keys("K")
    assert played_frames[:5] == [1003, 1004, 1002, 1003, 1004]
    assert driver.session.frame_loader.get_cached_frames() >= {1002, 1003, 1004}
    driver.click_button("Loop")
    driver.press_keys("J")
    wait_in_event_loop(lambda: not driver.timeline.direction)
    assert driver.timeline.frame == 1002


def test_frames_skipped_by_scrubbing_are_not_repaired(driver, directory):
    driver.draw_curve(*get_left_wire_positions(directory))
    driver.press_keys("2")
    for frame in FRAMES:
        driver.scrub_to(frame)
    driver.grab_viewer()
    assert driver.session.frame_loader.get_cached_frames() == {1005}


def test_corrupt_frame_is_reported_and_other_frames_display(driver, directory):
    valid_bytes = (directory / "plate.1002.exr").read_bytes()
    (directory / "plate.1002.exr").write_bytes(valid_bytes[:2000])
    driver.press_keys("Right")
    assert "plate.1002.exr: frame 1002" in wait_in_event_loop(driver.session.frame_loader.get_error)
    driver.press_keys("Right")
    assert driver.grab_viewer().any()
    assert driver.session.frame_loader.get_error() is None
    (directory / "plate.1002.exr").write_bytes(valid_bytes)
    driver.press_keys("Left", "U")
    wait_in_event_loop(lambda: 1002 in driver.session.frame_loader.get_cached_frames())


@pytest.mark.parametrize("tool", ["S", "V", "N", "Shift+W"])
def test_controls_fit_a_420_pixel_dock(driver, tool):
    driver.window.resize(420, 800)
    driver.press_keys(tool)
    for page in range(driver.panel.pages.count()):
        driver.panel.pages.setCurrentIndex(page)
        driver.grab_viewer()
        QApplication.processEvents()
        for control in driver.panel.findChildren(QToolButton) + driver.panel.findChildren(QLineEdit):
            if control.isVisible():
                assert control.mapTo(driver.window, control.rect().topRight()).x() < 420, control.objectName()
    assert driver.window.width() == 420
    assert driver.viewer.height() > 250


def test_panel_handles_keys_only_while_focused(driver):
    host_keys = []
    outside = QToolButton()
    driver.window.layout().addWidget(pane := create_box(outside))
    for key in ("R", "Ctrl+N"):
        QShortcut(key, pane, lambda key=key: host_keys.append(key))
    pane.show()
    driver.press_keys("R", "Ctrl+N")
    assert (driver.session.view_settings.value.channel, host_keys) == ("r", ["Ctrl+N"])
    outside.setFocus()
    driver.press_keys("R")
    assert (driver.session.view_settings.value.channel, host_keys) == ("r", ["Ctrl+N", "R"])
    pane.setParent(None)
    assert not driver.panel.findChildren(QShortcut)
    assert QApplication.instance().styleSheet() == ""


def test_labels_do_not_interpret_user_text_as_markup(driver):
    rich_text_labels = [
        label for label in driver.panel.findChildren(QLabel) if label.textFormat() != Qt.TextFormat.PlainText
    ]
    assert set(rich_text_labels) <= {driver.panel.info.values}


def test_srgb_plate_displays_stored_values_and_linear_plate_is_tone_mapped(driver, directory, tmp_path):
    def open_plate(path):
        driver.panel.open(path)
        wait_in_event_loop(lambda: driver.shot.plate.parent == path.parent and driver.session.ready)
        return driver.session.view_settings.value.view

    driver.select_option("view", "Raw (sRGB - Display)")
    cv2.imwrite(str(tmp_path / "a.0001.png"), np.full((40, 40, 3), (40, 120, 230), np.uint8))
    assert open_plate(tmp_path / "a.0001.png") == "Un-tone-mapped"
    assert driver.get_colour_at(20 + 20j).tolist() == [230, 120, 40]
    assert driver.session.tool_settings.value.tool == "pick", "the shot has no wires yet"
    assert open_plate(directory / "plate.1001.exr") == "ACES 1.0 - SDR Video"
    driver.select_option("view", "Raw (sRGB - Display)")
    driver.press_keys("U")
    driver.wait_until_idle()
    assert driver.session.view_settings.value.view == "Raw", "the user's view is kept"


def test_wire_list_expands_to_fill_page(driver):
    table, page = driver.find_knob("wires"), driver.panel.pages.currentWidget()
    process_events()
    last_knob = driver.find_knob("holdout")
    assert table.height() > page.height() / 2
    assert page.height() - last_knob.mapTo(page, last_knob.rect().bottomLeft()).y() < 20


def test_untracked_wire_is_labelled_until_it_has_a_second_key(driver):
    driver.draw_curve(100 + 20j, 100 + 250j)
    driver.press_keys("2")
    assert [*map(list, list_legend_rows(driver.session))] == [['"wire1" is untracked: previewed without donors']]
    driver.press_keys("End", "Num+6")
    assert not list_legend_rows(driver.session)
