"""The removal and view knobs, and the refinement overlays."""

import shutil
from dataclasses import replace

from tests.worker.test_matte_overlays import LOOSE_WIRE, write_wire_shot
from unwire.shot import Settings, Shot, load, save
from unwire_ui.session.frame_loader import needs_repair

LINE = 100 + 40j, 120 + 120j, 130 + 200j


def test_removal_is_set_for_shot_and_wire_with_undo(driver, directory):
    def get_labels():
        return tuple(driver.find_knob(name).currentText() for name in ("removal", "wire removal"))

    driver.draw_curve(*LINE)
    assert get_labels() == (Settings().removal, "as the shot")
    driver.select_option("removal", "wire")
    driver.select_option("wire removal", "all")
    driver.save(directory / "shot.unwire")
    saved = load(directory / "shot.unwire")
    assert (saved.settings.removal, saved.wires[0].removal) == ("wire", "all")
    driver.select_option("wire removal", "as the shot")
    assert driver.shot.wires[0].removal is None
    for expected in (("wire", "all"), ("wire", "as the shot"), (Settings().removal, "as the shot")):
        driver.trigger_command("Undo")
        assert get_labels() == expected


def test_overlays_show_matte_refined_matte_and_opacity(driver, tmp_path):
    save(write_wire_shot(tmp_path), tmp_path / "shot.unwire")
    driver.reset_and_open(tmp_path / "shot.unwire")
    driver.press_keys("Q")
    on_wire = 60.5 + 45j
    beside_wire = 53.5 + 45j
    plate = {position: driver.get_colour_at(position) for position in (on_wire, beside_wire)}

    driver.press_keys("M")
    assert driver.get_colour_at(beside_wire)[0] > plate[beside_wire][0] + 30
    assert not any(map(needs_repair, driver.session.frame_loader.get_visible_kinds()))
    driver.press_keys("M", "Shift+M")
    red, green, _ = driver.get_colour_at(on_wire)
    assert green > red + 50
    driver.press_keys("Shift+M", "Shift+A")
    assert driver.get_colour_at(on_wire)[2] < plate[on_wire][2] - 20
    driver.select_option("removal", "all")
    assert (driver.get_colour_at(on_wire) == plate[on_wire]).all()


def test_wire_view_is_set_on_stereo_plate_with_undo(driver, directory):
    assert not driver.find_knob("wire view").isVisible()
    for view in ("left", "right"):
        shutil.copy(directory / "plate.1001.exr", directory / f"stereo_{view}.1001.exr")
    driver.reset_and_open(directory / "stereo_%V.####.exr")
    driver.press_keys("N")
    driver.drag_through(*LINE)
    knob = driver.find_knob("wire view")
    assert knob.isVisible()
    assert [knob.itemText(index) for index in range(knob.count())] == ["as the matte", "left", "right"]
    driver.select_option("wire view", "as the matte")
    assert driver.shot.wires[0].view is None
    driver.trigger_command("Undo")
    assert knob.currentText() == "left"
    driver.select_option("wire view", "right")
    driver.drag_through(*LINE)
    assert [wire.view for wire in driver.shot.wires] == ["right", "left"], "a stroke never goes to a hidden view"


def test_view_can_be_cleared_on_single_view_plate(driver, directory):
    shot = Shot(directory / "plate.####.exr", wires=(replace(LOOSE_WIRE, view="right"),))
    save(shot, directory / "shot.unwire")
    driver.reset_and_open(directory / "shot.unwire")
    driver.document.select_wire(LOOSE_WIRE.name)
    assert driver.find_knob("wire view").isVisible()
    driver.select_option("wire view", "as the matte")
    assert driver.shot.wires[0].view is None
