"""QC and publishing, from the panel."""

import json

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from tests.qc.factories import MIDDLE_FRAME, DeliveredShot
from tests.shots import FIRST_FRAME
from tests.ui.driver import LEFT, wait_in_event_loop
from unwire.plates.plate import Plate
from unwire.shot import Key, Point, Shot, Spline, Wire, load, save


def test_run_qc_navigate_accept_and_publish(driver, tmp_path):
    shot = DeliveredShot(tmp_path / "sh 020 [é]").save()
    shot.inject_defect("sliver", rows=slice(150, 200))
    driver.reset_and_open(shot.file)
    review = driver.session.review
    page = driver.find_knob("findings").parent().parent().parent()
    assert page.summary_label.text() == "Not checked yet."

    driver.press_keys("F8")
    driver.wait_until_idle()
    finding = review.findings[0]
    assert (finding.frame, finding.frames, finding.state) == (MIDDLE_FRAME, str(MIDDLE_FRAME), "block")
    assert finding.title.startswith("Wire left")
    assert [flag.frame for flag in driver.timeline.flags if flag.serious] == [MIDDLE_FRAME]

    driver.press_keys("Ctrl+Down")
    assert driver.timeline.frame == MIDDLE_FRAME and driver.camera.centre.imag > 140
    driver.press_keys("Ctrl+Down")
    assert driver.timeline.frame != MIDDLE_FRAME
    row = page.table.visualItemRect(page.table.topLevelItem(0)).center()
    QTest.mouseClick(page.table.viewport(), LEFT, Qt.KeyboardModifier.NoModifier, row)
    assert driver.timeline.frame == MIDDLE_FRAME and finding.reason in page.detail.text()

    on_wire = complex(*finding.focus)
    without_heat_map = driver.get_colour_at(on_wire)
    driver.press_keys("Shift+Q")
    red, _, blue = driver.get_colour_at(on_wire)
    assert red - blue > without_heat_map[0] - without_heat_map[2] + 100

    driver.click_button("Publish...")
    driver.answer_question("Publish")
    wait_in_event_loop(lambda: "1 blocking finding" in driver.warnings)
    driver.click_button("Accept Finding")
    assert "Give a reason" in driver.warnings
    driver.type_text("reason", "Behind the title", enter=False)
    driver.click_button("Accept All Like It")
    driver.wait_until_idle()
    assert page.summary_label.text().startswith("Passed") and "Behind the title" in page.detail.text()

    driver.click_button("Publish...")
    driver.answer_question("Publish")
    driver.wait_until_idle()
    manifest = json.loads((shot.directory / "publish/shot/v001/manifest.json").read_text())
    assert {entry["reason"] for entry in manifest["accepted"]} == {"Behind the title"}

    driver.click_button("Withdraw Acceptance")
    driver.wait_until_idle()
    driver.select_option("quality", "draft")
    assert page.summary_label.text().startswith("Failed") and page.summary_label.text().endswith("has changed since.")


def test_opening_shot_loads_stored_report_and_clears_previous_report(driver, directory, tmp_path):
    shot = DeliveredShot(tmp_path / "other").save()
    shot.get_path("clean", FIRST_FRAME).unlink()
    assert shot.run_qc_on_shot_file() == 1
    driver.reset_and_open(shot.file)
    (finding,) = wait_in_event_loop(lambda: driver.session.review.findings)
    assert finding.title == "Missing frame" and finding.focus is None
    driver.reset_and_open(directory / "plate.1001.exr")
    assert not driver.session.review.findings and not driver.timeline.flags


def test_wire_finding_is_fixed_rendered_and_checked_again_by_one_key(driver, tmp_path):
    source = DeliveredShot(tmp_path / "sh 070")

    def create_point(frame, y):
        return Point(float(np.flatnonzero(source.holes[frame][y]).mean()) + 0.5, y + 0.5, 10)

    # The spline stops halfway down the wire.
    keys = tuple(Key(frame, (create_point(frame, 0), create_point(frame, 110))) for frame in source.holes)
    wire = Wire("left", Spline(keys), removal="all")
    save(Shot(source.get_path("plate"), output=source.get_path("result"), wires=(wire,)), source.file)
    driver.reset_and_open(source.file)
    review = driver.session.review
    for key in ("F5", "F8"):
        driver.press_keys(key)
        driver.wait_until_idle()
    finding = review.findings[0]
    assert (finding.frames, finding.state, finding.fix) == ("1001-1003", "block", "Extend left")

    table = driver.find_knob("findings")
    QTest.mouseClick(table.viewport(), LEFT, pos=table.visualItemRect(table.topLevelItem(0)).center())
    assert driver.find_knob("Fix Finding").text() == "Extend left, and render"
    revision = review.revision
    driver.press_keys("Shift+F8")
    wait_in_event_loop(lambda: review.revision > revision or driver.warnings)
    assert not [finding for finding in review.findings if finding.fix]
    assert load(source.file) == driver.shot
    lower_half = np.s_[130:200]
    result = Plate(source.get_path("result")).read(MIDDLE_FRAME).colour.pixels
    assert np.abs(result - source.truth[MIDDLE_FRAME])[lower_half][source.holes[MIDDLE_FRAME][lower_half]].mean() < 0.1
    driver.press_keys("Ctrl+Z")
    assert driver.shot.wires == (wire,)
