"""The Wire menu."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

from unwire.errors import InputError
from unwire.shot import Frames, Shape
from unwire_ui.models import attachments, lifetimes, wires
from unwire_ui.models.marks import Part
from unwire_ui.models.proposals import Proposal
from unwire_ui.session.session import Session
from unwire_ui.tools.manager import ToolManager
from unwire_ui.widgets.commands import Command, Menu


def build_wire_menu(session: Session, tool_manager: ToolManager) -> Menu:
    tracker = session.tracker
    select = tool_manager.select
    document = session.document
    tracking_command = partial(Command, enabled=lambda: tracker.can_start)
    selection_command = partial(Command, enabled=lambda: select.outline is not None)

    def delete_wire() -> None:
        session.edit("Delete Wire", lambda shot: wires.without_wire(shot, document.state.selected or ""))

    def create_track_command(name: str, direction: str, keys: str) -> Command:
        tooltip = "The selected spline, shape or holdout, from this frame as far as the next key or the end."
        return tracking_command(name, partial(tracker.track_wire, direction), keys, hint=tooltip)

    return [
        _build_proposal_commands(session),
        [
            Command(
                "Snap",
                tracker.snap_wire,
                "Shift+S",
                hint="Move the spline on to the wire, and measure its width.",
                enabled=lambda: tracker.can_snap,
            ),
            create_track_command("Track Forward", "forward", "T"),
            create_track_command("Track Back", "backward", "Shift+T"),
            create_track_command("Track Both Ways", "both", "Ctrl+T"),
        ],
        [
            selection_command("Set Key", select.set_key, icon="set key"),
            selection_command("Remove Key", select.remove_key, icon="remove key"),
        ],
        _build_lifetime_commands(session),
        _build_attachment_commands(session),
        [
            Command(
                "Learn Matte from Painted Frames...",
                session.segmentation_controller.find_examples,
                hint="Paint or outline a rig or an actor on a few frames, and get its matte on all of them.",
                enabled=lambda: session.segmentation_controller.can_start,
            )
        ],
        [Command("Delete Wire", delete_wire, icon="remove", enabled=lambda: document.wire is not None)],
    ]


def _build_proposal_commands(session: Session) -> list[Command]:
    finder = session.wire_finder
    proposals = finder.proposals

    def create_command(
        name: str, keys: str, apply: Callable[[list[Proposal]], None], list_targets: Callable[[], list[Proposal]]
    ) -> Command:
        return Command(name, lambda: apply(list_targets()), keys, enabled=lambda: bool(list_targets()))

    def list_selected() -> list[Proposal]:
        return [proposals.selected] if proposals.selected else []

    def list_confident() -> list[Proposal]:
        return [proposal for proposal in proposals.pending if proposal.is_confident]

    hint = "Propose the unmarked wires from the in point to the out point."
    return [
        Command("Find Wires", finder.find_wires, "Ctrl+F", hint=hint, enabled=lambda: finder.can_start),
        create_command("Accept Proposal", "Ctrl+Return Ctrl+Enter", finder.accept_proposals, list_selected),
        create_command("Reject Proposal", "Ctrl+Backspace Ctrl+Del", proposals.reject_proposals, list_selected),
        create_command("Accept Confident Proposals", "", finder.accept_proposals, list_confident),
        create_command("Reject All Proposals", "", proposals.reject_proposals, lambda: proposals.pending),
    ]


def _build_lifetime_commands(session: Session) -> list[Command]:
    def create_command(name: str, keys: str, icon: str, change: Callable[[Frames, int], Frames]) -> Command:
        def edit_lifetime() -> None:
            frame = session.timeline.frame
            if session.document.override:
                session.edit_override(name, lambda override: replace(override, frames=change(override.frames, frame)))
            else:
                session.edit_wire(name, lambda wire: replace(wire, lifetime=change(wire.lifetime, frame)))

        hint = "Of the selected wire or override. End it, then start it on a later frame, to leave a gap."
        return Command(name, edit_lifetime, keys, icon, hint, enabled=lambda: session.document.owner is not None)

    return [
        create_command("Start Lifetime Here", "[", "in", lifetimes.start_at),
        create_command("End Lifetime Here", "]", "out", lifetimes.end_at),
    ]


def _build_attachment_commands(session: Session) -> list[Command]:
    document, timeline = session.document, session.timeline

    def is_shape_selected() -> bool:
        return document.wire is not None and isinstance(document.wire.source, Shape)

    def is_attachment_selected() -> bool:
        return (active_mark := document.active_mark) is not None and active_mark[0].part is Part.ATTACHMENT

    def attach_shape() -> None:
        try:
            shot, location = attachments.attach_shape(document.shot, document.state.selected or "", timeline.frame)
        except InputError as error:
            session.messages.show_warning(str(error))
        else:
            document.apply_edit("Attach Shape", shot, location)
            session.messages.show_message(f'The shape now follows the end of "{location.owner}"')

    def detach_shape() -> None:
        if active_mark := document.active_mark:
            frames = range(timeline.first, timeline.last + 1)
            document.apply_edit("Detach Shape", *attachments.detach_shape(document.shot, active_mark[0], frames))

    hint = "Make the selected shape, such as a shackle, follow the nearest end of a spline."
    return [
        Command("Attach Shape", attach_shape, "Ctrl+J", hint=hint, enabled=is_shape_selected),
        Command("Detach Shape", detach_shape, hint="It keeps its motion, as a track.", enabled=is_attachment_selected),
    ]
