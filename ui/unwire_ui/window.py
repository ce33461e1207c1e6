"""The standalone window of `unwire view`."""

import os
import signal
import sys
from pathlib import Path

from PySide6.QtCore import QTimer
from PySide6.QtGui import QCloseEvent
from PySide6.QtWidgets import QApplication, QWidget

from unwire.client import Engine
from unwire.errors import MachineError
from unwire_ui.models.messages import CANCEL
from unwire_ui.panel import Panel
from unwire_ui.widgets.commands import Command
from unwire_ui.widgets.icons import create_icon
from unwire_ui.widgets.style import create_box, create_standalone_palette


class Window(QWidget):
    def __init__(self, engine: Engine, source: Path | None = None) -> None:
        super().__init__()
        self.panel = Panel(self, engine, source)
        self._quit_confirmed = False
        create_box(self.panel, container=self)
        self.setWindowIcon(create_icon("spline"))
        self.resize(self.panel.sizeHint().boundedTo(self.screen().availableSize()))
        self.panel.session.document.changed.connect(self._update_title)
        self.panel.commands.add([Command("Quit", self.close, "Ctrl+Q")])
        self.panel.setFocus()
        self._update_title()

    def closeEvent(self, event: QCloseEvent) -> None:
        session = self.panel.session
        self.panel.tool_manager.tool.commit_pending()
        event.ignore()
        if session.file_controller.has_unsaved_changes:
            session.file_controller.resolve_unsaved_changes(self._schedule_close)
        elif session.renderer.is_rendering and not self._quit_confirmed:
            question = "A render is running. Stop it and quit? Finished frames are kept."
            session.messages.post_question(question, {"Stop and Quit": self._stop_render_and_close, CANCEL: None})
        else:
            session.close()
            event.accept()

    def _stop_render_and_close(self) -> None:
        self._quit_confirmed = True
        self._schedule_close()

    def _schedule_close(self) -> None:
        QTimer.singleShot(0, self.close)

    def _update_title(self) -> None:
        document = self.panel.session.document
        self.setWindowTitle(
            f"{document.title}{' (modified)' * document.modified} - Unwire" if document.is_open else "Unwire"
        )


def apply_standalone_style(application: QApplication) -> None:
    """Set the style, palette and font. Never call this on a host's application."""
    application.setStyle("Fusion")
    application.setPalette(create_standalone_palette())
    font = application.font()
    font.setPixelSize(12)
    application.setFont(font)


def run(source: str | None, device: str, cache_mb: int) -> int:
    """Show the window, and return the exit code when it closes."""
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise MachineError("the panel needs a screen, and DISPLAY is not set")
    application = QApplication(["Unwire"])
    apply_standalone_style(application)
    window = Window(Engine(device=device, cache_mb=cache_mb // 2), Path(os.path.expanduser(source)) if source else None)  # noqa: PTH111
    # A signal cannot prompt the user, so unsaved changes are autosaved. Python handles it at the next timer event.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda signal_number, _: application.exit(128 + signal_number))
    window.show()
    return application.exec()
