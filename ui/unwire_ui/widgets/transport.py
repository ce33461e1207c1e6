"""The playback controls."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from unwire_ui.models.events import connect_all
from unwire_ui.session.session import Session
from unwire_ui.widgets.commands import Commands
from unwire_ui.widgets.knobs import KnobFactory
from unwire_ui.widgets.style import create_box, create_label


class Transport(QWidget):
    def __init__(self, session: Session, commands: Commands) -> None:
        super().__init__()
        timeline = session.timeline
        view_settings = session.view_settings
        create_button = commands.create_button
        knobs = KnobFactory(timeline.moved, view_settings.changed)
        frame = knobs.create_number(
            "frame",
            "The current frame",
            lambda: timeline.frame,
            lambda value: timeline.seek(int(value)),
            (-1e9, 1e9),
            1,
            0,
        )
        frame.setFixedWidth(frame.fontMetrics().horizontalAdvance("0000000") + 8)
        frame.setAlignment(Qt.AlignmentFlag.AlignCenter)
        fps = knobs.create_number(
            "fps",
            "Frames a second",
            lambda: view_settings.value.fps,
            lambda value: view_settings.set(fps=value),
            (1, 120),
            1,
            3,
        )
        self._rate_label = create_label("fps", "note")
        self._rate_label.setFixedWidth(self.fontMetrics().horizontalAdvance("000.0 fps"))
        self._wide_only_widgets = [create_button("Previous Key"), create_button("Next Key"), fps]
        backward_buttons = (
            create_button("First Frame"),
            self._wide_only_widgets[0],
            create_button("Previous Frame"),
            create_button("Play Backwards"),
        )
        forward_buttons = (
            create_button("Play"),
            create_button("Next Frame"),
            self._wide_only_widgets[1],
            create_button("Last Frame"),
        )
        marks = create_button("Set In"), create_button("Set Out"), create_button("Loop")
        create_box(
            *marks,
            None,
            *backward_buttons,
            frame,
            *forward_buttons,
            None,
            create_box(fps, self._rate_label),
            spacing=1,
            margin=2,
            container=self,
        )
        connect_all(lambda: self._show_rate(session.player.frame_rate), timeline.moved, timeline.changed)

    def set_narrow(self, narrow: bool) -> None:
        for widget in self._wide_only_widgets:
            widget.setVisible(not narrow)
        self._show_rate(None)

    def _show_rate(self, rate: float | None) -> None:
        self._rate_label.setText(f"{rate:.1f} fps" if rate else "fps" * self._wide_only_widgets[-1].isVisibleTo(self))
