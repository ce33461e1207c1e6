"""Drive the panel through mouse events, key presses and its dialogs."""

import warnings

import numpy as np
from PySide6.QtCore import QEvent, QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent, QImage, QKeySequence, QMouseEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QFileDialog, QLineEdit, QMessageBox, QWidget

from tests.polling import wait_until
from unwire.client import Engine
from unwire.plates.matte import Matte
from unwire.plates.plate import Plate
from unwire_ui.models.view_settings import AttentionSettings, ToolSettings, ViewSettings
from unwire_ui.window import Window

SIZE = (480, 270)
FRAMES = range(1001, 1006)
LEFT, NONE = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
SHIFT, CTRL, ALT = (getattr(Qt.KeyboardModifier, f"{name}Modifier") for name in ("Shift", "Control", "Alt"))
_TIMEOUT_SECONDS = 120


def process_events():
    # QTest.qWait would hold the GIL and block the client's threads.
    QApplication.processEvents()
    QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)


def wait_in_event_loop(condition):
    """Return the first true value of `condition`, processing Qt events between polls."""
    return condition() or wait_until(condition, _TIMEOUT_SECONDS, process_events)


def get_left_wire_positions(directory, frame=1001):
    """Return three positions slightly off the scene's dark wire, like imprecise clicks."""
    geometry = Plate(directory / "plate.####.exr").read_geometry(frame)
    matte = Matte(directory / "matte.####.exr").read_frame(frame, geometry).pixels
    return [complex(np.flatnonzero(matte[y] > 0.2)[0] + 2, y) for y in (15, 90, 165)]


def qimage_to_array(image):
    """Return `image` as an array [rows, columns, RGB]."""
    image = image.convertToFormat(QImage.Format.Format_RGBX8888)
    return np.array(image.constBits()).reshape(image.height(), image.width(), 4)[..., :3]


class PanelDriver:
    def __init__(self, source=None, **engine_options):
        self.window = Window(Engine(**{"device": "cpu", "cache_mb": 200, **engine_options}), source)
        self.window.resize(1320, 760)
        self.window.show()
        self.panel = self.window.panel
        self.session = self.window.panel.session
        self.viewer = self.window.panel.viewer
        self.document = self.session.document
        self.timeline = self.session.timeline
        self.camera = self.session.camera

    def reset_and_open(self, source):
        """Clear the previous test's state, then open `source`."""
        for dialog in self._find_dialogs(QDialog):
            dialog.reject()
        self.window.resize(1320, 760)
        self.panel.pages.setCurrentIndex(0)
        self.document.mark_saved(self.shot, self.document.path)
        previous_revision = self.document.state.revision
        self.panel.open(source)
        wait_in_event_loop(lambda: self.document.state.revision != previous_revision and self.session.ready)
        self.session.view_settings.set(
            **vars(ViewSettings(mode="plate", display="sRGB - Display", view="Un-tone-mapped"))
        )
        self.session.attention_settings.set(**vars(AttentionSettings()))
        self.session.tool_settings.set(**vars(ToolSettings(snap=False)))
        self.timeline.set_loop(True)
        self.focus_viewer()

    def focus_viewer(self):
        self.window.activateWindow()
        wait_in_event_loop(self.window.isActiveWindow)
        self.viewer.setFocus()

    def close(self):
        connections = self.session.link, self.session.renderer.link, self.session.qc_controller.link
        workers = [connection.worker for connection in connections if connection.worker]
        self.session.close()
        self.window.hide()
        self.window.deleteLater()
        QApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        for worker in workers:
            worker.wait()

    @property
    def shot(self):
        return self.document.shot

    @property
    def warnings(self):
        return "\n".join(self.panel.banner.warnings)

    def press_keys(self, *keys):
        for key in keys:
            combination = QKeySequence(key)[0]
            QTest.keyClick(self.window.focusWidget(), combination.key(), combination.keyboardModifiers())

    def to_screen(self, position):
        screen_position = self.camera.to_screen(complex(position))
        return QPointF(screen_position.real, screen_position.imag)

    def send_mouse_event(self, kind, position, modifiers=NONE, button=LEFT):
        """Send a raw event. QTest rounds positions to integers, and its move events have no modifiers."""
        screen_position = self.to_screen(position) if not isinstance(position, QPointF) else position
        kind = getattr(QEvent.Type, kind)
        pressed_buttons = Qt.MouseButton.NoButton if kind == QEvent.Type.MouseButtonRelease else button
        changed_button = Qt.MouseButton.NoButton if kind == QEvent.Type.MouseMove else button
        QApplication.sendEvent(
            self.viewer,
            QMouseEvent(
                kind,
                screen_position,
                self.viewer.mapToGlobal(screen_position),
                changed_button,
                pressed_buttons,
                modifiers,
            ),
        )

    def drag_through(self, *positions, modifiers=NONE, button=LEFT):
        screen_positions = [self.to_screen(position) for position in positions]
        self.send_mouse_event("MouseButtonPress", screen_positions[0], modifiers, button)
        for screen in screen_positions[1:]:
            self.send_mouse_event("MouseMove", screen, modifiers, button)
        self.send_mouse_event("MouseButtonRelease", screen_positions[-1], modifiers, button)

    def click_at(self, *positions, modifiers=NONE):
        for position in positions:
            self.drag_through(position, modifiers=modifiers)

    def draw_curve(self, *positions, tool="V"):
        self.press_keys(tool)
        self.click_at(*positions)
        self.press_keys("Return")

    def add_matte(self, directory):
        """Add the scene's matte as a wire, unless the shot has a wire."""
        if not self.shot.wires:
            self.session.importer.add_matte(directory / "matte.1001.exr")
            wait_in_event_loop(lambda: self.shot.wires)

    def scrub_to(self, frame):
        QTest.mouseClick(self.panel.ruler, LEFT, pos=QPoint(round(self.panel.ruler.frame_to_x(frame + 0.5)), 8))

    def find_knob(self, name, kind=QWidget):
        """Return the widget `name`, after switching to its page. Of several, an enabled one is preferred."""
        knob = max(self.panel.findChildren(kind, name), key=QWidget.isEnabled)
        pages = self.panel.pages
        for index in range(pages.count()):
            if pages.widget(index).isAncestorOf(knob):
                pages.setCurrentIndex(index)
        return knob

    def click_button(self, name):
        button = self.find_knob(name, QAbstractButton)
        assert button.isEnabled()
        button.click()

    def trigger_command(self, name):
        assert self.panel.commands.actions[name].isEnabled()
        self.panel.commands.actions[name].trigger()

    def type_text(self, name, text, enter=True):
        knob = next(widget for widget in self.panel.findChildren(QWidget, name) if hasattr(widget, "selectAll"))
        self.find_knob(name)
        knob.setFocus()
        self.press_keys("Ctrl+A", "Del")
        QTest.keyClicks(knob, text)
        if enter:
            self.press_keys("Return")

    def select_option(self, name, text):
        knob = self.find_knob(name)
        assert knob.findText(text) >= 0
        knob.setCurrentText(text)
        knob.textActivated.emit(text)

    def drop_files(self, *paths):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path)) for path in paths])
        details = Qt.DropAction.CopyAction, data, LEFT, NONE
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # Qt 6.5 has only this form
            QApplication.sendEvent(self.panel, QDragEnterEvent(QPoint(200, 200), *details))
        QApplication.sendEvent(self.panel, QDropEvent(QPointF(200, 200), *details))

    def wait_for_dialog(self, kind):
        return wait_in_event_loop(lambda: self._find_dialogs(kind))[0]

    def answer_question(self, name):
        """Click the button `name` in the open message box, and return the question's text."""
        question = self.wait_for_dialog(QMessageBox)
        text = question.text()
        next(button for button in question.buttons() if button.text() == name).click()
        if self.window.isVisible() and not self._find_dialogs(QDialog):
            self.focus_viewer()
        return text

    def enter_file_path(self, path):
        dialog = self.wait_for_dialog(QFileDialog)
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        dialog.accept()
        self.focus_viewer()

    def save(self, path=None):
        self.press_keys("Ctrl+S")
        if path:
            self.enter_file_path(path)
        wait_in_event_loop(lambda: self.document.path and not self.document.modified)

    def grab_viewer(self):
        """Wait for the current frame's images, and return the viewer's pixels."""
        wait_in_event_loop(
            lambda: self.session.ready and not self.session.frame_loader.get_pending_kinds(self.timeline.frame)
        )
        return qimage_to_array(self.viewer.grab().toImage()).astype(int)

    def get_colour_at(self, position):
        image = self.grab_viewer()
        screen_position = self.to_screen(position)
        return image[int(screen_position.y()), int(screen_position.x())]

    def wait_until_idle(self):
        """Wait until no request or job is pending."""
        wait_in_event_loop(lambda: self.session.link.idle and not self.session.messages.progress)

    def wait_for_frame_states(self):
        """Return the timeline's output states, once they describe the current shot."""
        wait_in_event_loop(lambda: self.session.renderer.has_current_states)
        return self.timeline.states

    def _find_dialogs(self, kind):
        return [dialog for dialog in self.panel.findChildren(kind) if dialog.isVisible()]
