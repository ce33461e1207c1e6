"""Own the tools and track the active one."""

from PySide6.QtGui import QPainter

from unwire_ui.session.session import Session
from unwire_ui.tools.brush import BRUSHES
from unwire_ui.tools.outlines import Outlines
from unwire_ui.tools.pen import PENS
from unwire_ui.tools.pick import PickTool
from unwire_ui.tools.select import SelectTool
from unwire_ui.tools.tool import InspectTool, Tool


class ToolManager:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._outlines = Outlines(session)
        self.select = SelectTool(session, self._outlines)
        self._tools: dict[str, Tool] = {
            "select": self.select,
            **{name: pen_class(session) for name, pen_class in PENS.items()},  # type: ignore[abstract]
            **{name: brush_class(session) for name, brush_class in BRUSHES.items()},  # type: ignore[abstract]
            "pick": PickTool(session, self._outlines),
            "inspect": InspectTool(session),
        }
        self.tool: Tool = self.select
        session.tool_settings.changed.connect(self._on_settings_changed)

    def activate_tool(self, name: str) -> None:
        """Commit the current tool's operation in progress, then activate the tool `name`."""
        self.tool.commit_pending()
        self._session.tool_settings.set(tool=name)

    def cancel_or_deactivate(self) -> None:
        if not self.tool.cancel():
            self.activate_tool("select")
            self._session.attention_settings.set(position=None)

    def undo(self) -> None:
        if not self.tool.undo_pending():
            self._session.document.undo()

    def delete_selection(self) -> None:
        if not self.tool.undo_pending() and self.tool is self.select:
            self.select.delete_selection()

    def draw(self, painter: QPainter) -> None:
        selecting = self.tool is self.select
        if self._session.view_settings.value.outlines:
            active_outline = self.select.outline if selecting else None
            self._outlines.draw(
                painter, strokes=selecting, excluded=active_outline.location if active_outline else None
            )
        if self._session.view_settings.value.outlines or not selecting:
            self.tool.draw(painter)

    def _on_settings_changed(self) -> None:
        if (tool := self._tools[self._session.tool_settings.value.tool]) is not self.tool:
            self.tool.cancel()
            self.tool = tool
