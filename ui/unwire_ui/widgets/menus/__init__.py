"""All commands, by menu. Keys match Nuke's where it has an equivalent."""

from collections.abc import Callable

from unwire_ui.models import curves
from unwire_ui.session.session import Session
from unwire_ui.tools.manager import ToolManager
from unwire_ui.widgets.commands import Command, Menu
from unwire_ui.widgets.menus.edit import build_edit_menu
from unwire_ui.widgets.menus.file import build_file_menu
from unwire_ui.widgets.menus.notes import build_notes_menu
from unwire_ui.widgets.menus.time import build_time_menu
from unwire_ui.widgets.menus.view import build_view_menu
from unwire_ui.widgets.menus.wire import build_wire_menu


def build_menus(session: Session, tool_manager: ToolManager) -> dict[str, Menu]:
    return {
        "File": build_file_menu(session),
        "Edit": build_edit_menu(session, tool_manager),
        "Wire": build_wire_menu(session, tool_manager),
        "Notes": build_notes_menu(session),
        "View": build_view_menu(session),
        "Time": build_time_menu(session),
    }


def build_key_commands(session: Session, tool_manager: ToolManager) -> list[Command]:
    def create_nudge(delta: complex) -> Callable[[], None]:
        return lambda: tool_manager.select.change_points("Nudge", lambda point: curves.translate_point(point, delta))

    return [
        Command("Finish Drawing", lambda: tool_manager.tool.commit_pending(), "Return Enter"),
        Command("Cancel Drawing", tool_manager.cancel_or_deactivate, "Esc"),
        *(
            Command(f"Nudge {key}", create_nudge(delta), f"Num+{key}")
            for key, delta in {4: -1, 6: 1, 8: -1j, 2: 1j}.items()
        ),
    ]
