"""The panel as a pane widget for Nuke 16 or later. It tracks the selected node and the current frame."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import nuke
from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QPushButton, QStackedWidget, QWidget

from unwire.errors import UnwireError
from unwire.shot import Shot
from unwire_nuke import actions, host, knobs, pane, staleness, task_runner
from unwire_ui.panel import Panel
from unwire_ui.session.scheduling import create_debounce_timer
from unwire_ui.widgets.style import ElidedLabel, create_box, set_expanding

# Poll, because Nuke has no selection signal that works inside Groups and with closed control panels.
_POLL_INTERVAL_MS = 100
_SAVE_DELAY_MS = 300
_POLLS_PER_REFRESH = 10


class Dock(QWidget):
    """Saves each edit immediately, because the node renders the shot file. Saved edits can still be undone."""

    def __init__(self, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self.panel = Panel(engine=host.get_engine())
        self.node: Any = None
        self._session = session = self.panel.session
        self._shot_path: Path | None = None
        self._shot: Shot | None = None
        self._frame: int | None = None
        self._poll_count = 0
        self._was_rendering = False
        self._was_playing = False
        self.heading = ElidedLabel()
        self.update_button = self._create_button(
            "Update from Node", "Import the node's plate, roto and knobs", actions.update
        )
        self.send_button = self._create_button("Send to Roto", "Paste the wires as a Roto node", actions.send_to_roto)
        self._pages = QStackedWidget()
        self._pages.addWidget(QWidget())
        self._pages.addWidget(self.panel)
        toolbar = create_box(set_expanding(self.heading), self.update_button, self.send_button, margin=4)
        create_box(toolbar, set_expanding(self._pages, vertical=True), vertical=True, spacing=0, container=self)
        self._save_timer = create_debounce_timer(self, _SAVE_DELAY_MS, self._save_shot)
        session.document.changed.connect(self._on_edit)
        session.timeline.moved.connect(self._sync_frame_to_nuke)
        self._timer = QTimer(self)
        self._timer.timeout.connect(self._poll_host)
        self._timer.start(_POLL_INTERVAL_MS)
        pane.docks.append(self)
        self.destroyed.connect(lambda: pane.docks.remove(self))
        self._update_widgets()

    def updateValue(self) -> None:
        """Do nothing. Nuke calls this method on every custom widget."""

    @property
    def is_attached(self) -> bool:
        """Whether the panel shows the node's shot, rather than one opened from the panel's File menu."""
        is_open = self._shot_path is not None and self._session.document.path == self._shot_path
        return is_open and task_runner.node_exists(self.node)

    def set_node(self, node: nuke.Group | None) -> None:
        """Open the shot of `node`, unless the current shot has unsaved edits."""
        shot_path = None if node is None else knobs.get_shot_path(node)
        if self._session.document.modified and self.is_attached and shot_path != self._shot_path:
            # A save is in progress, or the panel is prompting the user about it.
            self.heading.setText(f"{self.node.name()} has edits that are not saved yet.")
            return
        changed = shot_path != self._shot_path
        self.node = node
        if changed:
            self._shot_path = shot_path
            self._shot = None
            self._frame = None
            if shot_path:
                self.panel.open(shot_path)
        self._update_widgets()

    def show_node(self, node: nuke.Group) -> None:
        self.set_node(node)
        _raise_tab(self)

    def _create_button(self, text: str, tooltip: str, action: Any) -> QPushButton:
        def on_click() -> None:
            if task_runner.node_exists(self.node):
                self._save_shot(lambda: action(self.node))

        button = QPushButton(text)
        button.setToolTip(tooltip)
        button.clicked.connect(on_click)
        return button

    def _poll_host(self) -> None:
        if not self.isVisible() or nuke.executing():
            return
        self._poll_count += 1
        node = _get_selected_node()
        if node is None and task_runner.node_exists(self.node):
            node = self.node
        if node is not self.node or not self._poll_count % _POLLS_PER_REFRESH:
            self.set_node(node)
        if self.is_attached and self._session.ready:
            if self._was_playing:
                self._sync_frame_to_nuke()
            self._was_playing = bool(self._session.timeline.direction)
            self._sync_frame_from_nuke()
            rendering = self._session.renderer.is_rendering
            if self._was_rendering and not rendering and not task_runner.active_runners:
                self._save_shot(lambda: actions.check(self.node))
            self._was_rendering = rendering

    def _update_widgets(self) -> None:
        text = "Select an Unwire node."
        if self.node is not None:
            text = self.node.name()
            record = staleness.read_record(self.node)
            if self._shot_path is None:
                text += " has no shot yet. Press Update from Node."
            elif record.get("inputs") != staleness.hash_inputs(self.node):
                text += " has changed. Press Update from Node."
        self.heading.setText(text)
        self.update_button.setEnabled(self.node is not None)
        self.send_button.setEnabled(self._shot_path is not None)
        self._pages.setCurrentIndex(int(self._shot_path is not None))

    def _get_frame_offset(self) -> int:
        return int(self.node["offset"].value())

    def _sync_frame_from_nuke(self) -> None:
        frame = nuke.frame() - self._get_frame_offset()
        if frame != self._frame:
            # None suppresses the sync back to Nuke, whose frame may be outside the shot's range.
            self._frame = None
            self._session.timeline.seek(frame)
            self._frame = frame

    def _sync_frame_to_nuke(self) -> None:
        session = self._session
        if self._frame is not None and self.is_attached and session.ready and not session.timeline.direction:
            self._frame = self._session.timeline.frame
            nuke.frame(self._frame + self._get_frame_offset())

    def _on_edit(self) -> None:
        if not self.is_attached:
            return
        document = self._session.document
        previous_shot = self._shot
        self._shot = document.shot
        if document.modified:
            self._save_timer.start(_SAVE_DELAY_MS)
        if previous_shot and previous_shot is not document.shot and document.undo_label != "Revert":
            try:
                knobs.apply_shot_changes(self.node, previous_shot, document.shot)
            except UnwireError as error:
                self._session.messages.show_warning(str(error))

    def _save_shot(self, callback: Any = lambda: None) -> None:
        def on_saved() -> None:
            if task_runner.node_exists(self.node):
                staleness.refresh_node(self.node)
                callback()

        self._save_timer.stop()
        if self.is_attached and self._session.document.modified:
            self._session.file_controller.save(on_saved)
        else:
            on_saved()


def _get_selected_node() -> Any:
    try:
        node = nuke.selectedNode()
    except ValueError:
        return None
    return staleness.find_unwire_node(node) if node.knob(staleness.RECORD_KNOB) is not None else None


def _raise_tab(widget: QWidget) -> None:
    """Make `widget` the current tab in every enclosing stack. Nuke's panes are stacked widgets."""
    parent = widget.parentWidget()
    if isinstance(parent, QStackedWidget):
        parent.setCurrentWidget(widget)
    if parent is not None:
        _raise_tab(parent)
