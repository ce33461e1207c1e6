"""Controls bound to a model value. As in Nuke, they are called knobs."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from PySide6.QtCore import QLocale, QSignalBlocker, Qt
from PySide6.QtGui import QWheelEvent
from PySide6.QtWidgets import QCheckBox, QComboBox, QDoubleSpinBox, QLineEdit, QSlider, QToolButton, QWidget

from unwire.errors import InputError
from unwire_ui.models.events import Event, connect_all
from unwire_ui.widgets.icons import create_icon
from unwire_ui.widgets.style import format_tooltip

Knob = TypeVar("Knob", bound=QWidget)


class _ComboBox(QComboBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        # Scrolling a page must not change the knobs under the pointer.
        event.ignore()


class _SpinBox(QDoubleSpinBox):
    def wheelEvent(self, event: QWheelEvent) -> None:
        if self.hasFocus():
            super().wheelEvent(event)
        else:
            event.ignore()

    def textFromValue(self, value: float) -> str:
        return f"{round(value, self.decimals()):.10g}"


class KnobFactory:
    """Creates knobs that refresh on `events`. A knob's `name` is its Qt object name."""

    def __init__(self, *events: Event[[]]) -> None:
        self._updaters: list[Callable[[], object]] = []
        connect_all(self.refresh_all, *events)

    def refresh_all(self) -> None:
        for update in self._updaters:
            update()

    def add_updater(self, update: Callable[[], object]) -> None:
        self._updaters.append(update)
        update()

    def bind_enabled(self, widgets: Sequence[QWidget], is_enabled: Callable[[], bool]) -> None:
        def update() -> None:
            for widget in widgets:
                widget.setEnabled(is_enabled())

        self.add_updater(update)

    def create_number(
        self,
        name: str,
        tooltip: str,
        get_value: Callable[[], float],
        set_value: Callable[[float], object],
        limits: tuple[float, float],
        step: float = 1.0,
        decimals: int = 2,
    ) -> QDoubleSpinBox:
        knob = _SpinBox()
        knob.setLocale(QLocale.c())
        knob.setDecimals(decimals)
        knob.setRange(*limits)
        knob.setSingleStep(step)
        knob.setKeyboardTracking(False)
        knob.setButtonSymbols(QDoubleSpinBox.ButtonSymbols.NoButtons)
        knob.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        knob.setFixedWidth(knob.fontMetrics().horizontalAdvance("00000") + 10)
        knob.valueChanged.connect(self._wrap_setter(set_value))

        def show_value() -> None:
            if knob.value() != round(value := get_value(), decimals):
                knob.setValue(value)

        return self._bind_knob(knob, name, tooltip, show_value)

    def create_slider(
        self,
        name: str,
        tooltip: str,
        get_value: Callable[[], float],
        set_value: Callable[[float], object],
        minimum: float,
        maximum: float,
    ) -> QSlider:
        """Create a slider with a step of 0.01."""
        knob = QSlider(Qt.Orientation.Horizontal)
        knob.setRange(round(100 * minimum), round(100 * maximum))
        knob.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        knob.valueChanged.connect(self._wrap_setter(lambda value: set_value(value / 100)))
        return self._bind_knob(knob, name, tooltip, lambda: knob.setValue(round(100 * get_value())))

    def create_checkbox(
        self, text: str, tooltip: str, get_value: Callable[[], bool], set_value: Callable[[bool], object]
    ) -> QCheckBox:
        knob = QCheckBox(text)
        knob.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        knob.toggled.connect(self._wrap_setter(set_value))
        return self._bind_knob(knob, text, tooltip, lambda: knob.setChecked(get_value()))

    def create_choice(
        self,
        name: str,
        tooltip: str,
        options: Callable[[], Sequence[str]],
        get_value: Callable[[], str],
        set_value: Callable[[str], object],
    ) -> QComboBox:
        knob = _ComboBox()
        current_items = list[str]()
        knob.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        knob.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        knob.setMinimumContentsLength(3)
        knob.setMaxVisibleItems(24)
        knob.textActivated.connect(self._wrap_setter(set_value))

        def show_value() -> None:
            if current_items != (items := list(dict.fromkeys([*options(), get_value()]))):
                current_items[:] = items
                knob.clear()
                knob.addItems(items)
                knob.view().setMinimumWidth(knob.view().sizeHintForColumn(0) + 30)
            knob.setCurrentText(get_value())

        return self._bind_knob(knob, name, tooltip, show_value)

    def create_text(
        self,
        name: str,
        tooltip: str,
        get_value: Callable[[], str],
        set_value: Callable[[str], object],
        placeholder: str = "",
    ) -> QLineEdit:
        knob = QLineEdit()
        knob.setPlaceholderText(placeholder)
        write = self._wrap_setter(set_value)

        def on_editing_finished() -> None:
            if knob.isModified():
                knob.setModified(False)
                write(knob.text().strip())

        def show_value() -> None:
            if not knob.isModified() and knob.text() != get_value():
                knob.setText(get_value())

        knob.editingFinished.connect(on_editing_finished)
        return self._bind_knob(knob, name, tooltip, show_value)

    def _wrap_setter(self, set_value: Callable[[Any], object]) -> Callable[[Any], None]:
        def write(value: Any) -> None:
            set_value(value)
            # If the model rejected the value, restore the knob.
            self.refresh_all()

        return write

    def _bind_knob(self, knob: Knob, name: str, tooltip: str, show_value: Callable[[], object]) -> Knob:
        def update() -> None:
            with QSignalBlocker(knob):
                show_value()

        knob.setObjectName(name)
        knob.setAccessibleName(name)
        knob.setToolTip(format_tooltip(tooltip))
        self.add_updater(update)
        return knob


def create_icon_button(icon_name: str, tooltip: str, action: Callable[[], object]) -> QToolButton:
    button = QToolButton()
    button.setIcon(create_icon(icon_name))
    button.setToolTip(format_tooltip(tooltip))
    button.setObjectName(tooltip)
    button.setAccessibleName(tooltip)
    button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    button.clicked.connect(lambda: action())
    return button


def parse_frame(text: str) -> int | None:
    """Return the frame number in `text`, or None if it is empty. Raise InputError if it is not an integer."""
    try:
        return int(text) if text else None
    except ValueError:
        raise InputError(f"{text!r} is not a frame number") from None


def parse_frame_list(text: str) -> tuple[int, ...]:
    """Return the frame numbers in `text`, which spaces or commas separate. Raises InputError."""
    return tuple(parse_frame(word) or 0 for word in text.replace(",", " ").split())


def format_frame(frame: int | None) -> str:
    return "" if frame is None else str(frame)


def set_width_in_characters(knob: QComboBox, character_count: int) -> QComboBox:
    knob.setFixedWidth(knob.fontMetrics().horizontalAdvance("0" * character_count) + 30)
    return knob
