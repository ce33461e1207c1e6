"""The tool interface."""

from typing import NamedTuple

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter

from unwire_ui.session.session import Session

HIT_RADIUS = 7
"""Distance in screen pixels within which a click hits a handle or curve."""
DRAG_THRESHOLD = 3
"""Distance in screen pixels that the pointer must move before a click becomes a drag."""


class Pointer(NamedTuple):
    """`position` is in plate pixels and `screen` in viewer pixels. `inverted` is true for a stylus's eraser end."""

    position: complex
    screen: complex
    shift: bool = False
    control: bool = False
    alt: bool = False
    pressure: float = 1.0
    inverted: bool = False


class Tool:
    cursor = Qt.CursorShape.CrossCursor

    def __init__(self, session: Session) -> None:
        self.session = session
        self.camera = session.camera

    def is_near(self, position: complex, pointer: Pointer) -> bool:
        return abs(self.camera.to_screen(position) - pointer.screen) <= HIT_RADIUS

    def on_press(self, pointer: Pointer) -> None: ...

    def on_drag(self, pointer: Pointer) -> None: ...

    def on_release(self, pointer: Pointer) -> None: ...

    def on_hover(self, pointer: Pointer | None) -> None:
        """`pointer` is None when it has left the viewer."""

    def on_double_click(self, pointer: Pointer) -> None:
        self.on_press(pointer)

    def draw(self, painter: QPainter) -> None:
        """Draw the tool's overlay, in viewer pixels."""

    def commit_pending(self) -> None:
        """Add the operation in progress to the shot."""

    def cancel(self) -> bool:
        """Discard the operation in progress. Return False if there is none."""
        return False

    def undo_pending(self) -> bool:
        """Undo the last step of the operation in progress. Return False if there is none."""
        return self.cancel()


class InspectTool(Tool):
    """Selects the position whose reference frames are shown."""

    cursor = Qt.CursorShape.PointingHandCursor

    def on_press(self, pointer: Pointer) -> None:
        self.session.attention_settings.set(position=pointer.position)

    on_drag = on_press
