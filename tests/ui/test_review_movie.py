"""Movies: the review movie, and a movie as the plate."""

from pathlib import Path

from PySide6.QtGui import QDesktopServices
from PySide6.QtWidgets import QFileDialog

from tests.qc.factories import DeliveredShot
from tests.ui.driver import wait_in_event_loop


def test_review_movie_renders_saves_and_opens_and_is_accepted_as_a_plate(driver, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened.append(Path(url.toLocalFile())) or True)
    source = DeliveredShot(tmp_path / "sh 040 [é]")
    driver.reset_and_open(source.get_path("plate", 1001))
    driver.add_matte(source.directory)
    driver.select_option("engine", "dobi")
    driver.type_text("output", "result.####.exr")
    driver.press_keys("Right", "I", "F9")
    driver.enter_file_path(source.file)
    wait_in_event_loop(lambda: opened or driver.warnings)
    assert (opened, driver.warnings) == ([source.directory / "shot.review.mp4"], "")
    assert sorted(path.name for path in source.directory.glob("result.*.exr")) == ["result.1002.exr", "result.1003.exr"]

    driver.press_keys("Ctrl+O")
    assert "*.mov" in driver.wait_for_dialog(QFileDialog).nameFilters()[0]
    driver.enter_file_path(opened[0])
    wait_in_event_loop(lambda: driver.shot.plate == opened[0] and driver.session.ready)
    assert driver.timeline.marked_range == range(1, 3)
    assert driver.session.view_settings.value.view == "Un-tone-mapped"
    assert driver.grab_viewer().std() > 10
