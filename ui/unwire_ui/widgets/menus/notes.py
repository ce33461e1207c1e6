"""The Notes menu: finding what is wrong with a repair, and overriding it."""

from functools import partial

from unwire.shot import Override
from unwire_ui.models import overrides
from unwire_ui.models.marks import MarkLocation, Part
from unwire_ui.session.session import Session
from unwire_ui.widgets.commands import Command, Menu


def build_notes_menu(session: Session) -> Menu:
    document, navigator = session.document, session.spot_navigator
    spot_command = partial(Command, enabled=lambda: session.ready and bool(document.shot.wires))

    def add_override() -> None:
        override = Override(document.shot.free_name("image"), frames=session.get_marked_frames())
        location = MarkLocation(override.name, Part.REGION)
        session.edit("Add Override", lambda shot: shot.with_override(override), location)

    def delete_override() -> None:
        if override := document.override:
            session.edit("Delete Override", lambda shot: overrides.without_override(shot, override.name))

    return [
        [
            spot_command(
                "Next Worst Spot",
                navigator.show_next_spot,
                "Shift+C",
                hint="By expected error, over this frame and all rendered frames.",
            ),
            spot_command("Previous Worst Spot", navigator.show_previous_spot, "Alt+C"),
        ],
        [
            Command(
                "Override Whole Image",
                add_override,
                hint="For the frames from the in point to the out point.",
                enabled=lambda: session.ready,
            ),
            Command("Delete Override", delete_override, icon="remove", enabled=lambda: document.override is not None),
        ],
    ]
