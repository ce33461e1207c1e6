"""The docked panel."""

from dataclasses import replace

import pytest

pytest.importorskip("PySide6.QtWidgets", exc_type=ImportError)

from PySide6.QtCore import QEvent
from PySide6.QtWidgets import QApplication

from tests.nuke.compositor import TIMEOUT_SECONDS, is_task_running, nuke
from tests.nuke.fake_nuke import api
from tests.nuke.fake_nuke.knobs import session
from tests.nuke.test_wires import make_wire
from tests.polling import wait_until
from unwire.client import Task
from unwire_nuke import actions, host
from unwire_ui.session.autosave import AUTOSAVE_DIRECTORY_VARIABLE


def wait_in_gui(condition):
    wait_until(condition, TIMEOUT_SECONDS, lambda: (api.process_events(), QApplication.processEvents()))


@pytest.fixture
def dock(comp, qapp, tmp_path, monkeypatch):
    """A dock for a plate that starts at Nuke frame 1."""
    monkeypatch.setenv(AUTOSAVE_DIRECTORY_VARIABLE, str(tmp_path / "autosave"))
    nuke.toNode("Plate")["frame_mode"].setValue("start at")
    nuke.toNode("Plate")["frame"].setValue("1")
    comp.node.setInput(host.WIRES, None)
    comp.press_and_expect_success("open_panel")
    comp.press_and_expect_success("open_panel")
    (dock,) = session.panes
    wait_in_gui(lambda: dock.panel.session.ready)
    yield dock
    worker = dock.panel.session.link.worker
    session.panes.pop().deleteLater()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    worker.wait()


def test_dock_tracks_frame_and_selection_and_saves_edits(comp, dock):
    panel = dock.panel.session
    timeline = dock.panel.session.timeline
    nuke.frame(2)
    wait_in_gui(lambda: timeline.frame == 1002)
    nuke.frame(50)
    wait_in_gui(lambda: timeline.frame == 1003)
    assert nuke.frame() == 50
    timeline.seek(1001)
    assert nuke.frame() == 1

    panel.edit("Draw", lambda shot: replace(shot.with_wire(make_wire("mine")), settings=replace(shot.settings, grow=4)))
    assert (comp.node["grow_auto"].value(), comp.node["grow"].value()) == (False, 4)
    panel.renderer.render(range(1001, 1004))
    wait_in_gui(lambda: comp.node["status"].value() == "Up to date on frames 1-3" and not is_task_running())
    assert comp.can_write(range(1, 4))

    # Change the selection before the edit is saved.
    panel.edit("Draw", lambda shot: shot.with_wire(make_wire("late", 90)))
    other = nuke.nodes.Unwire(inputs=[nuke.toNode("Plate")])
    other.selectOnly()
    wait_in_gui(lambda: dock.heading.text() == "Unwire2 has no shot yet. Press Update from Node.")
    assert [wire.name for wire in comp.saved_shot.wires] == ["mine", "late"] and not comp.can_write(range(1, 4))
    dock.update_button.click()
    wait_in_gui(lambda: dock.is_attached and not is_task_running())
    assert dock.heading.text() == "Unwire2" and not panel.document.shot.wires

    comp.node.selectOnly()
    wait_in_gui(lambda: panel.document.path == comp.shot_path)
    dock.send_button.click()
    wait_in_gui(lambda: "Unwire1 has changed" in dock.heading.text() and not is_task_running())
    assert comp.node.input(host.WIRES).Class() == "Roto"
    nuke.scriptClear()
    wait_in_gui(lambda: dock.heading.text() == "Select an Unwire node.")


def test_panel_opens_in_separate_window_before_nuke_16(comp, monkeypatch):
    comp.reopen_script(version=15)
    assert "Pane/Unwire" not in session.menus and "Nodes/Unwire/UnwireQC" in session.menus
    opened_paths = []
    monkeypatch.setattr(actions, "_VIEWER_STARTUP_SECONDS", 0)
    monkeypatch.setattr(actions, "ViewerTask", lambda engine, path: opened_paths.append(path) or Task())
    comp.press_and_expect_success("open_panel")
    assert opened_paths == [comp.shot_path] and not session.panes
