"""Import roto, mattes and clean plates from a menu, a drop or a paste."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from unwire.client import Message
from unwire.shot import SUFFIX, CleanPlate, MatteSequence, Override, Wire
from unwire.shot.result_names import MOVIE_SUFFIXES
from unwire_ui.models import marks, wires
from unwire_ui.models.events import Event
from unwire_ui.models.messages import CANCEL, FileRequest, format_count
from unwire_ui.session.file_controller import IMAGE_PATTERNS, SEQUENCE_PATTERNS, FileController
from unwire_ui.session.worker_connection import ReplyCallback, Request
from unwire_ui.session.workspace import Workspace

ROTO_SUFFIXES = (".nk", ".fxs", ".ssf")


class RotoSource(NamedTuple):
    """A roto file's `path`, or pasted `text`."""

    path: str | None
    text: str = ""


class Importer:
    def __init__(self, workspace: Workspace, file_controller: FileController) -> None:
        self._workspace = workspace
        self._file_controller = file_controller
        self._messages = workspace.messages
        self.shapes_listed: Event[[RotoSource, Message, str]] = Event()
        """Emitted when the user must select shapes. The string is the error from importing all of them, if any."""
        self._requests: list[Request] = []
        workspace.started.connect(self._cancel_requests)

    def import_file(self, path: Path) -> None:
        """Import or open a dropped file according to its suffix. For an image, prompt for its use."""
        if path.suffix.lower() in ROTO_SUFFIXES:
            self.import_roto(RotoSource(str(path)))
        elif path.suffix.lower() == SUFFIX or not self._workspace.ready:
            self._file_controller.open(path)
        else:
            actions = {
                "Wire Matte": self.add_matte,
                "Region": self.add_region,
                "Clean Plate": self.add_clean_plate,
                "New Shot": self._file_controller.open,
            }
            if path.suffix.lower() in MOVIE_SUFFIXES:
                del actions["Clean Plate"]
            if self._workspace.document.wire:
                actions = {"Holdout": self.set_holdout, **actions}
            answers = {label: partial(action, path) for label, action in actions.items()}
            self._messages.post_question(f"What is {path.name} for?", {**answers, CANCEL: None})

    def browse_roto(self) -> None:
        name_filter = f"Roto ({' '.join('*' + suffix for suffix in ROTO_SUFFIXES)});;All files (*)"
        request = FileRequest(
            "Import roto",
            name_filter,
            self._file_controller.directory,
            lambda path: self.list_shapes(RotoSource(str(path))),
        )
        self._messages.choose_file(request)

    def browse_image(self, title: str, callback: Callable[[Path], object], movies: bool = True) -> None:
        name_filter = f"Images and movies ({SEQUENCE_PATTERNS})" if movies else f"Images ({IMAGE_PATTERNS})"
        directory = self._file_controller.directory
        self._messages.choose_file(FileRequest(title, f"{name_filter};;All files (*)", directory, callback))

    def list_shapes(self, roto: RotoSource, error_message: str = "") -> None:
        self._send_request(
            "survey roto", lambda reply: self.shapes_listed.emit(roto, reply, error_message), **roto._asdict()
        )

    def import_roto(self, roto: RotoSource, holdout: bool = False, update: bool = False, **options: Any) -> None:
        """Import `roto`. `options` may set `without`, `offset` and `width`. On failure, prompt to select shapes."""
        if not self._workspace.ready:
            self._messages.show_warning("Open a plate first; roto is placed on its format.")
            return
        target = self._workspace.document.state.selected

        def on_done(reply: Message) -> None:
            imported_wires: list[Wire] = reply["wires"]
            if holdout:
                shapes = [element for _, element in marks.iter_elements(imported_wires[0])]
                self._workspace.edit(
                    "Import", lambda shot: shot.with_wire(wires.with_holdout_elements(shot.wire(target or ""), shapes))
                )
            else:
                self._workspace.edit("Import", lambda shot: wires.with_imported_wires(shot, imported_wires, update))
                self._workspace.document.select_wire(self._workspace.document.shot.wires[-1].name)
            self._messages.show_message(
                f'Imported a holdout for "{target}"'
                if holdout
                else f"Imported {format_count(len(imported_wires), 'wire')}"
            )
            if reply["notes"]:
                self._messages.show_warning("; ".join(reply["notes"]))

        def on_rejected(failure: Message) -> None:
            self.list_shapes(roto, failure["summary"])

        self._send_request("import roto", on_done, on_rejected, holdout=holdout, **roto._asdict(), **options)

    def add_matte(self, path: Path) -> None:
        def on_validated(_: Message) -> None:
            name = self._workspace.document.shot.free_name("matte")
            self._workspace.edit("Add Matte", lambda shot: shot.with_wire(Wire(name, MatteSequence(path))), name)

        self._send_request("examine", on_validated, path=str(path))

    def add_region(self, path: Path) -> None:
        def on_validated(_: Message) -> None:
            override = Override(self._workspace.document.shot.free_name("region"), MatteSequence(path))
            location = marks.MarkLocation(override.name, marks.Part.REGION)
            self._workspace.edit("Add Region", lambda shot: shot.with_override(override), location)

        self._send_request("examine", on_validated, path=str(path))

    def set_holdout(self, path: Path) -> None:
        def on_validated(_: Message) -> None:
            self._workspace.edit_wire("Set Holdout", lambda wire: wires.with_holdout(wire, matte=MatteSequence(path)))

        self._send_request("examine", on_validated, path=str(path))

    def add_clean_plate(self, path: Path) -> None:
        def on_validated(reply: Message) -> None:
            clean_plate = CleanPlate(path, reply["frame"])
            self._workspace.edit(
                "Add Clean Plate", lambda shot: replace(shot, clean_plates=(*shot.clean_plates, clean_plate))
            )

        self._send_request("examine", on_validated, path=str(path))

    def _send_request(
        self, service: str, on_done: ReplyCallback, on_failed: ReplyCallback | None = None, **fields: Any
    ) -> None:
        self._requests.append(
            self._workspace.link.ask(service, self._workspace.document.shot, on_done, on_failed, **fields)
        )

    def _cancel_requests(self) -> None:
        while self._requests:
            self._requests.pop().cancel_silently()
