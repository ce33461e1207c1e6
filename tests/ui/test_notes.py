"""Overrides, lifetimes and attached shapes."""

import random
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PySide6.QtCore import Qt

from tests.qc.factories import DeliveredShot
from tests.ui.driver import CTRL, wait_in_event_loop
from unwire.shot import ALWAYS, MatteSequence, Shape, load, parse_ranges, pose, runs
from unwire.shot.frames import combine_ranges
from unwire_ui.models import lifetimes
from unwire_ui.models.attention import Rectangle
from unwire_ui.models.spots import Spot, SpotHistory

SQUARE = 80 + 190j, 120 + 190j, 120 + 230j, 80 + 230j


def test_restore_brush_shares_one_override_and_control_erases(driver):
    driver.draw_curve(100 + 20j, 100 + 250j)
    driver.select_option("removal", "all")
    driver.press_keys("A", "Q", "Shift+E")
    driver.drag_through(80 + 60j, 120 + 60j, modifiers=CTRL)
    assert "Nothing is restored" in driver.warnings
    driver.panel.banner.clear_warnings()
    for y in (60, 120):
        driver.drag_through(complex(80, y), complex(120, y))
        driver.document.select_wire("wire1")
    driver.drag_through(80 + 120j, 120 + 120j, modifiers=CTRL)
    driver.press_keys("S")
    (override,) = driver.shot.overrides
    assert override.restore and [element.erase for element in override.region.elements] == [False, False, True]
    assert [driver.get_colour_at(complex(100, y))[0] for y in (30, 60, 120)] == [255, 0, 255]
    driver.press_keys("Right")
    assert driver.get_colour_at(100 + 60j)[0] == 255


def test_region_points_are_editable_and_knobs_reject_invalid_input(driver):
    driver.draw_curve(*SQUARE, tool="Shift+R")
    driver.drag_through(SQUARE[0], SQUARE[0] - 10)
    driver.press_keys("Shift+N")
    driver.click_at(200 + 100j)
    driver.select_option("override engine", "dobi")
    for name, text in {"texture": "1.5", "excluded": "1004, 1002", "frames": "1001-1002,1005"}.items():
        driver.type_text(f"override {name}", text)
    (override,) = driver.shot.overrides
    shape, stroke = (element.mark for element in override.region.elements)
    assert (shape.keys[0].points[0].x, stroke.dabs[0].x) == (70, 200)
    assert (override.engine, override.texture, override.excluded_references) == ("dobi", 1.5, (1002, 1004))
    table = driver.find_knob("overrides")
    assert table.topLevelItem(0).text(1) == "dobi, texture 1.5, without 1002 1004 on 1001-1002, 1005 "
    for text, message in (("much", "'much' is not a number"), ("nan", '"grain"'), ("9", '"grain"')):
        driver.panel.banner.clear_warnings()
        driver.type_text("override grain", text)
        assert message in driver.warnings
        assert driver.shot.overrides == (override,)
    table.topLevelItem(0).setText(0, "<b>face")
    table.topLevelItem(0).setCheckState(0, Qt.CheckState.Unchecked)
    assert (driver.document.override.name, driver.document.override.enabled) == ("<b>face", False)
    driver.click_button("Delete Override")
    assert not driver.shot.overrides


def test_dropped_matte_becomes_a_region(driver, directory):
    driver.drop_files(directory / "matte.1001.exr")
    driver.answer_question("Region")
    driver.wait_until_idle()
    assert driver.document.override.region == MatteSequence(directory / "matte.1001.exr")


def test_bracket_keys_give_a_wire_several_ranges(driver):
    driver.draw_curve(100 + 20j, 100 + 250j)
    driver.press_keys("Right", "]", "Right", "Right", "[")
    assert driver.document.wire.lifetime == parse_ranges("start-1002,1004-end")
    assert driver.find_knob("lifetime").text() == "start-1002, 1004-end"
    driver.type_text("lifetime", "")
    assert driver.document.wire.lifetime == ALWAYS


@pytest.mark.parametrize("seed", range(3))
def test_start_and_end_change_one_side_of_one_range(seed):
    rng = random.Random(seed)
    for _ in range(100):
        frames = combine_ranges(runs(rng.sample(range(20), rng.randint(1, 15))))
        frame = rng.randrange(20)
        for edit, direction in ((lifetimes.start_at, -1), (lifetimes.end_at, 1)):
            edited = edit(frames, frame)
            assert frame in edited
            assert frame not in frames or frame + direction not in edited
            assert all(other in edited for other in range(20) if other in frames and (other - frame) * direction <= 0)
            assert lifetimes.parse_frames(lifetimes.format_frames(edited)) == edited


def test_attached_shape_follows_wire_end_and_detached_shape_has_same_motion(driver):
    def get_displayed_x():
        return driver.panel.tool_manager.select.outline.path.boundingRect().center().x()

    driver.trigger_command("Shape")
    driver.click_at(*SQUARE, SQUARE[0])
    driver.press_keys("Ctrl+J")
    assert "no spline to attach" in driver.warnings
    driver.panel.banner.clear_warnings()
    driver.draw_curve(400 + 20j, 400 + 200j)
    driver.draw_curve(100 + 20j, 100 + 200j)
    driver.press_keys("End")
    driver.drag_through(100 + 100j, 140 + 100j)
    driver.press_keys("Home")
    driver.document.select_wire("shape1")
    driver.press_keys("Ctrl+J", "End")
    assert [len(wire.attachments) for wire in driver.shot.wires] == [0, 1]
    assert get_displayed_x() == pytest.approx(140, abs=0.1)
    driver.press_keys("Num+6")
    assert [key.frame for key in driver.document.wire.attachments[0].shape.keys] == [1001, 1005]
    assert get_displayed_x() == pytest.approx(141, abs=0.1)
    driver.click_button("rotate")
    assert not driver.document.wire.attachments[0].rotate
    driver.click_button("Detach Shape")
    shape = driver.document.wire.source
    assert isinstance(shape, Shape) and not driver.shot.wire("wire2").attachments
    assert pose(shape, 1003).outline[0].x == pytest.approx(SQUARE[0].real + 20.5, abs=0.1)


def test_spot_history_skips_visited_spots_after_the_ranking_changes():
    first, lasting, second = (Spot(f, Rectangle(x, 0, 24, 24), e) for f, x, e in ((1, 0, 9), (2, 4, 8), (1, 90, 5)))
    history = SpotHistory()
    history.step_back()
    assert history.current is None
    assert history.step_forward([second, first]) and history.current == first
    assert history.step_forward([lasting, second]) and history.current == second
    history.step_back()
    assert history.current == first
    assert history.step_forward([]) and history.current == second
    assert not history.step_forward([lasting, second])


def test_timeline_and_overlay_show_where_a_clean_plate_is_used(driver, tmp_path):
    source = DeliveredShot(tmp_path / "sh050", 4)
    driver.reset_and_open(source.get_path("plate", 1001))
    driver.add_matte(source.directory)
    driver.drop_files(source.get_path("clean", 1002))
    driver.answer_question("Clean Plate")
    wait_in_event_loop(lambda: driver.shot.clean_plates)
    driver.type_text("used on last", "1003")
    wait_in_event_loop(lambda: len(driver.timeline.paint_use) == 4 and driver.session.link.idle)
    assert driver.panel.pages.currentWidget().usage_label.text() == "Fits on 1001-1003"
    assert "of clean.1002.exr fits" in driver.panel.ruler.describe_frame(1003)

    driver.scrub_to(1003)
    position = complex(np.flatnonzero(source.holes[1003][100]).mean() + 0.5, 100)
    driver.press_keys("2")
    without_overlay = driver.get_colour_at(position)
    driver.trigger_command("Paint Use")
    assert (driver.get_colour_at(position) != without_overlay).any()
    driver.click_button("Remove the clean plate")
    assert driver.timeline.paint_use == {}


@pytest.mark.parametrize("name", ["sh010.unwire", "sh020.unwire"], ids=["0.1.0", "0.2.0"])
def test_released_shot_file_opens_and_saves_with_an_override(driver, tmp_path, name):
    path = shutil.copytree(Path(__file__).parents[1] / "compatibility/golden", tmp_path / "show") / name
    released = load(path)
    driver.reset_and_open(path)
    assert driver.shot == released
    driver.press_keys("Shift+E")
    driver.click_at(20 + 20j)
    driver.save()
    saved = load(path)
    assert saved.overrides[0].restore
    assert replace(saved, overrides=()) == released
