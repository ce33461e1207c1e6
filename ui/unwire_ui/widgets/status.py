"""The warning banner and the status bar."""

from PySide6.QtCore import QEvent, QObject, Qt
from PySide6.QtWidgets import QFrame, QProgressBar, QWidget

from unwire_ui.models.messages import Messages
from unwire_ui.widgets.knobs import create_icon_button
from unwire_ui.widgets.style import (
    TEXT_COLOUR,
    ElidedLabel,
    add_break_points,
    create_box,
    create_label,
    format_tooltip,
    set_expanding,
)

_MAX_WARNINGS = 3
_MAX_WARNING_LENGTH = 600
_MARGIN = 8


class Banner(QFrame):
    """Shows warnings until dismissed. It overlays the viewer, so that the image does not shift during a stroke."""

    def __init__(self, viewer: QWidget, messages: Messages) -> None:
        super().__init__(viewer)
        self._viewer = viewer
        self._text = create_label(wrap=True)
        self.warnings: list[str] = []
        self.setObjectName("banner")
        self.setCursor(Qt.CursorShape.ArrowCursor)
        self.setAttribute(Qt.WidgetAttribute.WA_NoMousePropagation)
        self._text.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
        create_box(
            set_expanding(self._text),
            create_icon_button("close", "Dismiss", self.clear_warnings),
            margin=6,
            container=self,
        )
        viewer.installEventFilter(self)
        messages.warning_posted.connect(self._add_warning)
        self.hide()

    def clear_warnings(self) -> None:
        self.warnings = []
        self.hide()

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Resize:
            self._update_geometry()
        return False

    def _add_warning(self, warning: str) -> None:
        self.warnings = [*(text for text in self.warnings if text != warning), warning][-_MAX_WARNINGS:]
        self._text.setText(add_break_points("\n\n".join(text[:_MAX_WARNING_LENGTH] for text in self.warnings)))
        self.show()
        self._update_geometry()

    def _update_geometry(self) -> None:
        width = min(self._viewer.width() - 2 * _MARGIN, 720)
        height = min(self.heightForWidth(width), self._viewer.height() - 2 * _MARGIN)
        self.setGeometry((self._viewer.width() - width) // 2, self._viewer.height() - height - _MARGIN, width, height)


class _JobProgress(QWidget):
    def __init__(self, name: str, messages: Messages) -> None:
        super().__init__()
        self._name = name
        self._messages = messages
        self._text = ElidedLabel(TEXT_COLOUR)
        self._bar = QProgressBar()
        self._bar.setTextVisible(False)
        self._text.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self._bar.setMaximumWidth(180)
        self._bar.setMinimumWidth(40)
        stop_button = create_icon_button("close", f"Stop the {name}", lambda: messages.progress[name].cancel())
        create_box(set_expanding(self._text), self._bar, stop_button, spacing=6, container=self)

    def update_progress(self) -> None:
        self.setVisible(self._name in self._messages.progress)
        if progress := self._messages.progress.get(self._name):
            self._text.setText(progress.text)
            self._bar.setRange(0, max(1, progress.total))
            self._bar.setValue(progress.done)


class StatusBar(QWidget):
    """Shows the last message, or a progress bar and stop button for each running job."""

    def __init__(self, messages: Messages) -> None:
        super().__init__()
        self._messages = messages
        self.message_label = ElidedLabel()
        self._jobs: dict[str, _JobProgress] = {}
        create_box(set_expanding(self.message_label), spacing=10, container=self)
        self.setContentsMargins(8, 0, 4, 0)
        self.setFixedHeight(max(24, self.fontMetrics().height() + 8))
        messages.message_posted.connect(self._show_message)
        messages.warning_posted.connect(lambda _: self._show_message(""))
        messages.progress_changed.connect(self._update_jobs)

    def _show_message(self, text: str) -> None:
        self.message_label.setText(text)
        self.message_label.setToolTip(format_tooltip(text) if text else "")

    def _update_jobs(self) -> None:
        layout = self.layout()
        assert layout
        for name in self._messages.progress.keys() - self._jobs.keys():
            self._jobs[name] = _JobProgress(name, self._messages)
            layout.addWidget(set_expanding(self._jobs[name]))
        for job in self._jobs.values():
            job.update_progress()
        self.message_label.setVisible(not self._messages.progress)
