"""The Edit menu."""

from functools import partial

from unwire_ui.models import curves
from unwire_ui.session.session import Session
from unwire_ui.tools.manager import ToolManager
from unwire_ui.widgets.commands import Command, Menu
from unwire_ui.widgets.transfer import paste_clipboard

TOOLS = {
    "select": ("S", "Drag points, handles or a whole curve. Ctrl+Alt-click adds a point."),
    "pick": ("Shift+W", "Click a wire to mark and track it. Shift-click moves the selected spline to it."),
    "spline": ("V", "Click along a wire, then press Enter."),
    "redraw": ("Shift+V", "Click along the selected wire to replace its key on this frame."),
    "shape": ("", "Click around a rig or a pad to remove."),
    "holdout": ("Shift+H", "Click around what is in front of the selected wire."),
    "brush": ("N", "Paint over what to remove. Shift-drag sets the size."),
    "eraser": ("E", "Take away from the selected wire."),
    "restore": ("Shift+E", "Paint the plate back. Ctrl-drag undoes that."),
    "region": ("Shift+R", "Click around an area, then set its override on the Notes tab."),
    "region brush": ("Shift+N", "Paint the selected override's region. Ctrl-drag erases."),
    "inspect": ("D", "Click the repair to see which frames supplied it."),
}


def build_edit_menu(session: Session, tool_manager: ToolManager) -> Menu:
    document = session.document
    select = tool_manager.select
    selection_command = partial(Command, enabled=lambda: tool_manager.tool is select and select.outline is not None)

    def create_tool_command(name: str, keys: str, tooltip: str) -> Command:
        def is_active() -> bool:
            return session.tool_settings.value.tool == name

        return Command(
            name.title(),
            partial(tool_manager.activate_tool, name),
            keys,
            name,
            tooltip,
            is_active,
            lambda: session.ready,
        )

    return [
        [
            Command(
                "Undo",
                tool_manager.undo,
                "Ctrl+Z",
                enabled=lambda: bool(document.undo_label) or tool_manager.tool is not select,
            ),
            Command("Redo", document.redo, "Ctrl+Shift+Z Ctrl+Y", enabled=lambda: bool(document.redo_label)),
        ],
        [
            Command("Paste", partial(paste_clipboard, session), "Ctrl+V"),
            Command("Delete", tool_manager.delete_selection, "Del Backspace", enabled=lambda: session.ready),
            selection_command("Select All Points", select.select_all_points, "Ctrl+A"),
            selection_command("Smooth", partial(select.change_points, "Smooth", curves.smooth_point), "Z"),
            selection_command("Cusp", partial(select.change_points, "Cusp", curves.cusp_point), "Shift+Z"),
        ],
        [create_tool_command(name, *details) for name, details in TOOLS.items()],
    ]
