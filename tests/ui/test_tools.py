import shutil
from dataclasses import replace

import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QInputDevice, QPointingDevice, QTabletEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QLineEdit

from tests.roto.factories import format_fxs, format_fxs_shape
from tests.ui.driver import ALT, CTRL, LEFT, NONE, SHIFT, get_left_wire_positions, wait_in_event_loop
from unwire.plates.plate import Plate
from unwire.roto.exporting import export_roto
from unwire.shot import ALWAYS, FrameRange, MatteSequence, Paint, Shape, Spline, pose
from unwire_ui.widgets.dialogs import ImportDialog

SESSION = 'width="480" height="270" sessionStartFrame="1001"'
LINE = 100 + 40j, 120 + 120j, 130 + 200j


def get_points(driver, frame=1001):
    return next(key for key in driver.document.wire.source.keys if key.frame == frame).points


def get_positions(driver, frame=1001):
    return [complex(round(point.x, 1), round(point.y, 1)) for point in get_points(driver, frame)]


def test_pen_backspace_removes_a_point_and_escape_discards_the_curve(driver):
    driver.press_keys("V")
    driver.click_at(*LINE)
    driver.press_keys("Esc")
    assert not driver.shot.wires
    driver.click_at(*LINE, 300 + 30j)
    driver.press_keys("Backspace")
    driver.drag_through(200 + 250j, 230 + 250j)
    driver.press_keys("N")
    assert get_positions(driver) == [*LINE, 200 + 250j], "changing tool keeps what was drawn"
    assert (get_points(driver)[-1].incoming, get_points(driver)[-1].outgoing) == ((-30, 0), (30, 0))


def test_point_edits_are_separate_undo_steps(driver):
    driver.draw_curve(*LINE)
    history = [driver.shot]

    def record_edit():
        assert driver.shot != history[-1]
        history.append(driver.shot)

    driver.click_at(LINE[1])
    assert driver.shot is history[0], "a click alone changes nothing"
    driver.drag_through(LINE[1], 115 + 120j)
    record_edit()
    assert get_positions(driver) == [LINE[0], 115 + 120j, LINE[2]]
    handle = 115 + 120j + 13 / driver.camera.scale * (0.983 - 0.184j)
    driver.drag_through(handle, handle + 4 * (0.983 - 0.184j))
    record_edit()
    assert [point.width for point in get_points(driver)] == pytest.approx([6, 14, 6], abs=0.1)
    driver.drag_through(115 + 120j + 7 * (0.983 - 0.184j), 115 + 120j + 10 * (0.983 - 0.184j), modifiers=CTRL)
    record_edit()
    assert get_points(driver)[1].feather == pytest.approx(3, abs=0.1)
    driver.click_at(107.5 + 80j, modifiers=CTRL | ALT)
    record_edit()
    assert get_positions(driver)[1] == pytest.approx(107.5 + 80j, abs=3)
    driver.press_keys("Shift+Z")
    record_edit()
    assert get_points(driver)[1].outgoing == (0, 0)
    driver.drag_through(60 + 20j, 180 + 100j)
    driver.press_keys("Num+6")
    record_edit()
    assert [position.real for position in get_positions(driver)][::2] == [101, 115]
    driver.type_text("point width", "9")
    record_edit()
    assert [point.width for point in get_points(driver)] == pytest.approx([9, 9, 14, 6], abs=0.1)
    driver.press_keys("Del")
    record_edit()
    assert get_positions(driver) == [115 + 120j, LINE[2]]
    driver.press_keys("Del")
    assert not driver.shot.wires
    for shot in reversed(history):
        driver.press_keys("Ctrl+Z")
        assert driver.shot is shot
    driver.press_keys("Ctrl+Shift+Z")
    assert driver.shot is history[1]


def test_edit_on_another_frame_sets_a_key(driver):
    driver.draw_curve(*LINE)
    driver.press_keys("End")
    driver.drag_through(111.5 + 80j, 151.5 + 80j)
    assert get_positions(driver, 1005) == [position + 40 for position in LINE]
    assert pose(driver.document.wire.source, 1003).outline[0].x == pytest.approx(120)
    driver.press_keys("Alt+Left")
    assert driver.timeline.frame == 1001
    driver.click_button("Remove Key")
    driver.press_keys("Alt+Right")
    driver.click_button("Remove Key")
    assert [key.frame for key in driver.document.wire.source.keys] == [1005]
    assert "only key" in driver.warnings
    driver.draw_curve(10 + 10j, 20 + 200j, tool="Shift+V")
    assert (len(driver.shot.wires), get_positions(driver, 1005)) == (1, [10 + 10j, 20 + 200j])


def test_brush_and_eraser_affect_the_matte_on_their_frames(driver):
    driver.press_keys("A", "Q", "N")
    driver.drag_through(100 + 100j, 150 + 100j, 200 + 100j)
    driver.press_keys("E")
    driver.drag_through(150 + 80j, 150 + 120j)
    driver.press_keys("S")
    assert isinstance(driver.shot.wire("paint1").source, Paint)
    assert [driver.get_colour_at(x + 100j)[0] for x in (90 - 10, 110, 150, 190)] == [0, 255, 0, 255]
    driver.press_keys("Right")
    assert driver.get_colour_at(110 + 100j)[0] == 0
    driver.press_keys("N")
    driver.select_option("stroke lifetime", "from here on")
    driver.drag_through(300 + 50j, 310 + 50j, modifiers=SHIFT)
    driver.click_at(300 + 50j)
    last = driver.document.wire.source.elements[-1]
    assert (last.lifetime, last.mark.size) == (FrameRange(1002, None), 34)


def test_stylus_paints_with_pressure_and_erases_when_inverted(driver):
    def send_stroke(pointer_type, samples):
        pen = QPointingDevice(
            "pen", 7, QInputDevice.DeviceType.Stylus, pointer_type, QInputDevice.Capability.Pressure, 1, 1
        )
        kinds = [QEvent.Type.TabletPress, *[QEvent.Type.TabletMove] * (len(samples) - 2), QEvent.Type.TabletRelease]
        for kind, (position, pressure) in zip(kinds, samples, strict=True):
            screen_position = driver.to_screen(position)
            event = QTabletEvent(kind, pen, screen_position, screen_position, pressure, 0, 0, 0, 0, 0, NONE, LEFT, LEFT)
            QApplication.sendEvent(driver.viewer, event)

    driver.press_keys("N")
    send_stroke(QPointingDevice.PointerType.Pen, [(50 + 50j, 0.25), (80 + 50j, 1), (110 + 50j, 0.5), (120 + 50j, 0)])
    send_stroke(QPointingDevice.PointerType.Eraser, [(80 + 40j, 1), (80 + 60j, 0)])
    painted, erased = driver.document.wire.source.elements
    assert [dab.pressure for dab in painted.mark.dabs] == [0.25, 1, 0.5, 0.5]
    assert (painted.erase, erased.erase) == (False, True)


def test_holdout_and_eraser_mask_a_spline_without_converting_it(driver):
    driver.draw_curve(100 + 20j, 100 + 250j)
    driver.select_option("removal", "all")
    driver.press_keys("Shift+H")
    driver.click_at(70 + 60j, 130 + 60j, 130 + 90j, 70 + 90j, 70 + 60j)
    driver.press_keys("E")
    driver.drag_through(80 + 200j, 120 + 200j)
    driver.press_keys("S", "A", "Q")
    assert isinstance(driver.document.wire.source, Spline)
    assert isinstance(driver.document.wire.holdout.shapes.elements[0].mark, Shape)
    assert [driver.get_colour_at(complex(100, y))[0] for y in (30, 75, 150, 200)] == [255, 0, 255, 0]
    driver.click_button("Remove the drawn holdout")
    assert driver.document.wire.holdout is None


def test_wire_list_renames_disables_deletes_and_rejects_invalid_input(driver):
    driver.draw_curve(*LINE)
    driver.draw_curve(300 + 20j, 310 + 200j)
    table = driver.find_knob("wires")

    def rename_first_wire(name):
        QTest.mouseClick(table.viewport(), LEFT, pos=table.visualItemRect(table.topLevelItem(0)).center())
        driver.press_keys("F2")
        editor = driver.window.focusWidget()
        assert isinstance(editor, QLineEdit)
        QTest.keyClicks(editor, name)
        driver.press_keys("Return")
        wait_in_event_loop(lambda: table.state() != table.State.EditingState)

    rename_first_wire("wire2")
    assert "already named" in driver.warnings
    assert table.topLevelItem(0).text(0) == "wire1"
    rename_first_wire("<b>left")
    assert [wire.name for wire in driver.shot.wires] == ["<b>left", "wire2"]
    assert "&lt;b&gt;left" in table.topLevelItem(0).toolTip(0)
    table.topLevelItem(0).setCheckState(0, Qt.CheckState.Unchecked)
    driver.type_text("lifetime", "soon")
    assert "ranges such as" in driver.warnings
    assert (driver.document.wire.lifetime, driver.find_knob("lifetime").text()) == (ALWAYS, "")
    driver.type_text("lifetime", "start-1003")
    driver.select_option("wire grow", "4")
    wire = driver.shot.wire("<b>left")
    assert (wire.enabled, wire.lifetime, wire.grow) == (False, FrameRange(None, 1003), 4)
    driver.click_button("Delete Wire")
    assert [wire.name for wire in driver.shot.wires] == ["wire2"]


def test_key_set_during_tracking_is_kept_and_untracked_frames_are_flagged(driver, directory):
    driver.press_keys("Right", "Right")
    driver.draw_curve(*get_left_wire_positions(directory, 1003))
    driver.click_button("Snap")
    driver.wait_until_idle()
    driver.click_button("Track Forward")
    driver.press_keys("End", "Num+6")
    nudged = get_points(driver, 1005)
    driver.wait_until_idle()
    assert get_points(driver, 1005) == nudged
    assert 1004 in [key.frame for key in driver.document.wire.source.tracked]
    wait_in_event_loop(lambda: [flag.frame for flag in driver.timeline.flags if flag.serious] == [1001, 1002])
    driver.press_keys("Ctrl+Left", "2")
    assert '"wire1" is lost' in driver.panel.ruler.describe_frame(1002)
    assert 'frame 1002: wire "wire1" is lost' in wait_in_event_loop(driver.session.frame_loader.get_error)


def test_roto_imports_by_paste_drop_and_menu(driver, directory):
    driver.draw_curve(*LINE)
    drawn = driver.document.wire
    plate = Plate(directory / "plate.####.exr")
    text = export_roto([drawn], plate.read_geometry(1001), plate.frames)
    (directory / "roto.nk").write_text(text)
    QApplication.clipboard().setText(text)
    driver.press_keys("Ctrl+V")
    driver.drop_files(directory / "roto.nk")
    driver.wait_until_idle()
    assert [wire.name for wire in driver.shot.wires] == ["wire1", "wire1_1", "wire1_2"]
    assert pose(driver.document.wire.source, 1001).outline[1][:3] == pytest.approx((120, 120, 6), abs=0.01)

    (directory / "two.fxs").write_text(format_fxs(format_fxs_shape("head") + format_fxs_shape("hand"), session=SESSION))
    driver.press_keys("Ctrl+I")
    driver.enter_file_path(directory / "two.fxs")
    driver.wait_until_idle()
    assert not driver.warnings
    dialog = driver.wait_for_dialog(ImportDialog)
    dialog.shapes.topLevelItem(0).setCheckState(0, Qt.CheckState.Unchecked)
    dialog.holdout.click()
    dialog.accept()
    driver.wait_until_idle()
    assert (len(driver.shot.wires), len(driver.document.wire.holdout.shapes.elements)) == (3, 1)

    driver.focus_viewer()
    QApplication.clipboard().setText("a shopping list")
    driver.press_keys("Ctrl+V")
    assert "asted text" in wait_in_event_loop(lambda: driver.warnings)


def test_dropped_image_is_imported_for_the_selected_use(driver, directory):
    for use, name in (
        ("Wire Matte", "matte.1001.exr"),
        ("Holdout", "matte.1002.exr"),
        ("Clean Plate", "plate.1004.exr"),
    ):
        driver.drop_files(directory / name)
        driver.answer_question(use)
        driver.wait_until_idle()
    wire = driver.shot.wire("matte1")
    assert wire.source == MatteSequence(directory / "matte.1001.exr")
    assert wire.holdout.matte == MatteSequence(directory / "matte.1002.exr")
    assert [clean_plate.frame for clean_plate in driver.shot.clean_plates] == [1004]
    driver.type_text("used on first", "1002")
    assert driver.shot.clean_plates[0].frames == FrameRange(1002, None)
    driver.click_button("Remove the clean plate")
    assert not driver.shot.clean_plates


def test_wires_drawn_on_stereo_plate_belong_to_displayed_view(driver, directory):
    for view in ("left", "right"):
        shutil.copy(directory / "plate.1001.exr", directory / f"stereo_{view}.1001.exr")
    driver.reset_and_open(directory / "stereo_%V.####.exr")
    assert driver.shot.plate.name == "stereo_%V.####.exr"
    driver.draw_curve(*LINE)
    driver.press_keys("N")
    driver.drag_through(300 + 100j, 340 + 100j)
    assert [wire.view for wire in driver.shot.wires] == ["left", "left"]
    driver.session.edit_wire("Set View", lambda wire: replace(wire, view="right"))
    driver.press_keys("S", "A")
    assert driver.get_colour_at(320 + 100j).max() == 0, "neither the matte nor the outline of the other view is shown"
    driver.press_keys("Q")
    assert driver.get_colour_at(LINE[1])[0] == 255
