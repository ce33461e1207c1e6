"""Crashes, conflicts and I/O errors must not lose work."""

import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication, QMessageBox

from tests.ui.driver import FRAMES, wait_in_event_loop
from unwire.client import Engine
from unwire.shot import Settings, Shot, load, save
from unwire_ui.panel import Panel

LINE = 100 + 40j, 110 + 90j


def kill_worker(worker):
    os.kill(worker.pid, getattr(signal, "SIGKILL", signal.SIGTERM))


def test_crashed_worker_is_restarted_and_request_is_retried(driver):
    driver.draw_curve(*LINE)
    drawn_shot = driver.shot
    first_worker = driver.session.link.worker
    driver.press_keys("2")
    wait_in_event_loop(lambda: not driver.session.link.idle)
    kill_worker(first_worker)
    assert "restarted" in wait_in_event_loop(lambda: driver.warnings)
    assert driver.grab_viewer().any()
    assert driver.session.frame_loader.get_error() is None
    assert driver.session.link.worker.pid != first_worker.pid
    assert driver.shot is drawn_shot


def test_engine_start_failure_is_reported_and_shot_still_saves(create_driver, directory):
    save(Shot(directory / "plate.####.exr"), directory / "a.unwire")
    driver = create_driver(directory / "a.unwire", python=directory / "no python")
    assert "cannot start the engine" in wait_in_event_loop(driver.session.frame_loader.get_error)
    driver.focus_viewer()
    driver.select_option("quality", "draft")
    driver.save()
    assert load(directory / "a.unwire").settings.quality == "draft"


@pytest.mark.skipif(os.name == "nt", reason="the fake engine is a shell script")
def test_repeated_engine_crashes_stop_after_two_attempts(create_driver, directory):
    (python := directory / "python").write_text('#!/bin/sh\necho >> "$0.starts"\necho "fatal error" >&2\nexit 1\n')
    python.chmod(0o755)
    driver = create_driver(directory / "plate.1001.exr", python=python)
    wait_in_event_loop(lambda: "stopped twice during this request (exit code 1: fatal error)" in driver.warnings)
    assert (directory / "python.starts").read_text() == "\n\n"
    assert driver.session.link.worker is None


def test_render_can_be_cancelled_resumes_after_crash_and_prompts_before_overwrite(driver, directory):
    driver.draw_curve(*LINE)
    foreign_file = directory / "clean" / "plate.1005.exr"
    foreign_file.parent.mkdir()
    foreign_file.write_bytes(original := (directory / "plate.1001.exr").read_bytes())
    driver.press_keys("F5")
    driver.click_button("Stop the render")
    driver.wait_until_idle()
    assert "stopped" in driver.panel.status.message_label.text()
    wait_in_event_loop(lambda: driver.timeline.states == {1005: "foreign"})

    driver.press_keys("F5")
    driver.wait_for_dialog(QMessageBox)
    assert foreign_file.read_bytes() == original
    assert "plate.1005.exr was not written by Unwire" in driver.answer_question("Replace")
    kill_worker(driver.session.renderer.link.worker)
    driver.wait_until_idle()
    assert "restarted" in driver.warnings
    assert driver.timeline.states == dict.fromkeys(FRAMES, "rendered")

    driver.select_option("grain", "off")
    wait_in_event_loop(lambda: driver.timeline.states == dict.fromkeys(FRAMES, "stale"))
    driver.press_keys("Ctrl+Z")
    wait_in_event_loop(lambda: driver.timeline.states == dict.fromkeys(FRAMES, "rendered"))


def test_unsaved_changes_are_recoverable_after_host_deletes_panel(create_driver, directory, tmp_path):
    save(Shot(directory / "plate.####.exr"), path := directory / "a.unwire")
    # Autosave must not depend on the engine, and omitting it is faster.
    docked = Panel(engine=Engine(python=directory / "no python"), source=path)
    wait_in_event_loop(lambda: docked.session.document.is_open)
    docked.session.edit("Grain", lambda shot: replace(shot, settings=Settings(grain="off")))
    wait_in_event_loop(lambda: list((tmp_path / "autosave").glob("*.unwire")))
    second_driver = create_driver(python=directory / "no python")
    assert second_driver.session.file_controller._autosave.find_orphans(None) == [], (
        "a running panel's autosave is not an orphan"
    )
    docked.session.edit("Grow", lambda shot: replace(shot, settings=Settings(grain="off", grow=5)))
    docked.deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)

    driver = create_driver(path, python=directory / "no python")
    assert "a.unwire has unsaved work" in driver.answer_question("Recover")
    wait_in_event_loop(lambda: driver.document.modified)
    assert driver.shot.settings == Settings(grain="off", grow=5)
    assert load(path).settings == Settings()
    driver.save()
    assert load(path) == driver.shot
    wait_in_event_loop(lambda: not list((tmp_path / "autosave").glob("*.unwire")))


def test_never_saved_shot_is_recoverable_after_process_is_killed(create_driver, directory):
    code = f"""if True:
        import os, time, dataclasses, pathlib
        from PySide6.QtWidgets import QApplication
        from unwire.client import Engine
        from unwire.shot import Shot, Wire, Paint
        from unwire_ui.panel import Panel
        application, panel = QApplication([]), Panel(engine=Engine(python=pathlib.Path("none")))
        panel.session.document.reset(Shot(pathlib.Path({str(directory / "plate.####.exr")!r})), None)
        panel.session.edit("Paint", lambda shot: shot.with_wire(Wire("only copy", Paint())))
        while not list(pathlib.Path(os.environ["UNWIRE_AUTOSAVE"]).glob("*.unwire")):
            application.processEvents()
            time.sleep(0.01)
        os._exit(9)
    """
    assert subprocess.run([sys.executable, "-c", code], timeout=120).returncode == 9
    driver = create_driver(python=directory / "no python")
    driver.answer_question("Recover")
    assert wait_in_event_loop(lambda: driver.shot.wires)[0].name == "only copy"
    assert driver.document.modified


def test_closing_with_unsaved_changes_prompts(create_driver, directory, tmp_path):
    save(Shot(directory / "plate.####.exr"), path := directory / "a.unwire")
    for answer, quality in (("Discard", "final"), ("Save", "draft")):
        driver = create_driver(path, python=directory / "no python")
        wait_in_event_loop(lambda driver=driver: driver.document.is_open)
        driver.select_option("quality", "draft")
        assert not driver.window.close()
        driver.answer_question("Cancel")
        assert not driver.window.close()
        driver.answer_question(answer)
        wait_in_event_loop(driver.window.isHidden)
        assert load(path).settings.quality == quality
        assert not list(tmp_path.glob("autosave/*"))


def test_external_change_is_reloaded_or_prompts_on_conflict(driver, directory):
    driver.draw_curve(*LINE)
    driver.save(path := directory / "a.unwire")
    save(replace(load(path), settings=Settings(grow=3)), path)
    driver.session.file_controller.check_external_changes()
    wait_in_event_loop(lambda: driver.shot.settings.grow == 3)
    assert not driver.document.modified

    driver.press_keys("Num+6")
    local_shot = driver.shot
    save(replace(load(path), settings=Settings(grow=8)), path)
    driver.session.file_controller.check_external_changes()
    assert "changed on disk" in wait_in_event_loop(lambda: driver.warnings)
    driver.press_keys("Ctrl+S")
    assert "someone else" in driver.answer_question("Cancel")
    assert (driver.shot, load(path).settings.grow) == (local_shot, 8)
    driver.trigger_command("Revert")
    wait_in_event_loop(lambda: driver.shot.settings.grow == 8)
    driver.press_keys("Ctrl+Z")
    assert driver.shot is local_shot


def test_save_as_prompts_before_overwrite_and_failed_save_keeps_changes(driver, directory):
    driver.draw_curve(*LINE)
    (directory / "taken.unwire").write_text("theirs")
    driver.press_keys("Ctrl+S")
    driver.enter_file_path(directory / "taken")
    assert "already exists" in driver.answer_question("Cancel")
    assert (directory / "taken.unwire").read_text() == "theirs"
    (directory / "gone").mkdir()
    driver.save(directory / "gone" / "a.unwire")
    (directory / "gone").rename(directory / "moved")
    (directory / "gone").touch()
    driver.press_keys("Num+6", "Ctrl+S")
    assert "cannot write" in wait_in_event_loop(lambda: driver.warnings)
    assert driver.document.modified


def test_failed_open_leaves_current_shot_unchanged(driver, directory):
    driver.draw_curve(*LINE)
    drawn_shot = driver.shot
    (directory / "bad.unwire").write_text('{"unwire": 1, "plate": "a", "wirez": []}')
    driver.drop_files(directory / "bad.unwire")
    assert 'unknown field "wirez"' in wait_in_event_loop(lambda: driver.warnings)
    driver.panel.open(directory / "nothing.####.exr")
    wait_in_event_loop(lambda: "no frames found" in driver.warnings)
    driver.panel.open(directory / "matte.1001.exr")
    driver.panel.open(directory / "plate.1001.exr")
    assert "Save the changes" in driver.answer_question("Cancel")
    assert driver.shot is drawn_shot


def test_shot_with_moved_plate_can_be_relinked(driver, directory):
    save(Shot(directory / "old" / "plate.####.exr"), directory / "a.unwire")
    driver.panel.open(directory / "a.unwire")
    assert "no frames found" in wait_in_event_loop(driver.session.frame_loader.get_error)
    driver.type_text("plate", "plate.####.exr")
    assert driver.grab_viewer().any()
