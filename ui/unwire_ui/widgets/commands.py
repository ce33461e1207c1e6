"""Commands, exposed as menu items, buttons and keys.

QShortcut is not used, because it would conflict with the host's shortcuts. The panel handles keys only while it has the
focus.
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass

from PySide6.QtCore import QKeyCombination, Qt
from PySide6.QtGui import QAction, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QMenu, QToolButton, QWidget

from unwire_ui.widgets.icons import create_icon
from unwire_ui.widgets.style import create_box, format_tooltip, set_expanding


@dataclass(frozen=True)
class Command:
    """`keys` is a space-separated list, of which the first is displayed. `checked` makes the command a toggle."""

    name: str
    run: Callable[[], object]
    keys: str = ""
    icon: str = ""
    hint: str = ""
    checked: Callable[[], bool] | None = None
    enabled: Callable[[], bool] = lambda: True


Menu = list[list[Command]]
"""Groups of commands, which separators divide."""


class Commands:
    """`run_wrapper` is called with each command, so that the panel can act before and after it."""

    def __init__(self, parent: QWidget, run_wrapper: Callable[[Callable[[], object]], None]) -> None:
        self._parent = parent
        self._run_wrapper = run_wrapper
        self.actions: dict[str, QAction] = {}
        self.commands: dict[str, Command] = {}
        self._keys: dict[int, Command] = {}

    def add(self, commands: Iterable[Command]) -> None:
        for command in commands:
            keys = [QKeySequence(key) for key in command.keys.split()]
            shortcut_text = keys[0].toString(QKeySequence.SequenceFormat.NativeText) if keys else ""
            action = QAction(f"{command.name}\t{shortcut_text}".strip(), self._parent)
            action.setIconText(command.name)
            title = command.name.rstrip(".") + (f" ({shortcut_text})" if shortcut_text else "")
            action.setToolTip(format_tooltip(f"{title}\n{command.hint}".strip()))
            action.setCheckable(command.checked is not None)
            action.setIconVisibleInMenu(False)
            if command.icon:
                action.setIcon(create_icon(command.icon))
            action.triggered.connect(lambda _=False, command=command: self.run(command))
            self.actions[command.name] = action
            self.commands[command.name] = command
            self._keys |= {key[0].toCombined(): command for key in keys}  # type: ignore[index]
        self.refresh_actions()

    def run(self, command: Command) -> None:
        self._run_wrapper(lambda: command.enabled() and command.run())
        self.refresh_actions()

    def find_by_key(self, event: QKeyEvent) -> Command | None:
        key = Qt.Key(event.key())
        modifiers = event.modifiers()
        modifier = Qt.KeyboardModifier
        # macOS sets KeypadModifier on arrow keys, and keyboard layouts differ in which symbols need Shift.
        without_keypad = modifiers & ~modifier.KeypadModifier
        is_symbol = 0x20 < event.key() < 0x7F and not chr(event.key()).isalpha()
        for candidate in (
            modifiers,
            without_keypad,
            without_keypad & ~modifier.ShiftModifier if is_symbol else without_keypad,
        ):
            if command := self._keys.get(QKeyCombination(candidate, key).toCombined()):
                return command
        return None

    def refresh_actions(self) -> None:
        for name, command in self.commands.items():
            self.actions[name].setEnabled(command.enabled())
            if command.checked:
                self.actions[name].setChecked(command.checked())

    def create_button(self, name: str, text: str = "") -> QToolButton:
        """Return an icon button for the command `name` or, with `text`, a framed text button."""
        button = QToolButton()
        if text:
            self.actions[name].setIconText(text)
            button.setProperty("framed", True)
            button.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextOnly)
        button.setDefaultAction(self.actions[name])
        button.setObjectName(name)
        button.setAccessibleName(name)
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        return button

    def create_button_row(self, labels: Mapping[str, str]) -> QWidget:
        """Return framed buttons that fill a row. `labels` are their texts, by command name."""
        return create_box(*(set_expanding(self.create_button(*item)) for item in labels.items()), spacing=1)

    def create_menu(self, title: str, groups: Iterable[Iterable[Command]]) -> QToolButton:
        """Return a menu button. A QMenuBar would capture the host's Alt key, and replace its menus on macOS."""
        button = QToolButton()
        menu = QMenu(title, button)
        for group in groups:
            menu.addSeparator()
            menu.addActions([self.actions[command.name] for command in group])
        menu.aboutToShow.connect(self.refresh_actions)
        button.setText(title)
        button.setMenu(menu)
        button.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        return button
