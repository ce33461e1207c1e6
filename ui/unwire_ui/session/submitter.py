"""Submit the shot to a render farm through `unwire submit`."""

import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from PySide6.QtCore import QObject

from unwire.client.tasks import FAILED, Status
from unwire.errors import ErrorCode
from unwire_ui.models.events import Observable
from unwire_ui.models.messages import CANCEL
from unwire_ui.session.command_runner import CommandRunner
from unwire_ui.session.session import Session

FARMS = ("deadline", "opencue", "openjd")
ALL = "all"
MARKED = "in to out"


@dataclass(frozen=True)
class SubmitOptions:
    """Options for `unwire submit`. An empty string selects the command's default."""

    farm: str = field(default_factory=lambda: os.environ.get("UNWIRE_FARM", "").lower() or FARMS[0])
    frames: str = ALL
    chunk: str = ""
    priority: str = ""
    pool: str = ""
    device: str = "cpu"
    qc: bool = True
    directory: Path | None = None
    outcome: str = ""
    """Result message of the shot's last submission."""


class Submitter(QObject):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._session = session
        self._messages = session.messages
        self.submit_options = Observable(SubmitOptions())
        self._runner = CommandRunner(session, "submission")
        session.started.connect(lambda: self.submit_options.set(directory=None, outcome=""))

    @property
    def can_start(self) -> bool:
        return self._session.ready and not self._runner.is_running and bool(self._session.document.shot.wires)

    def submit(self) -> None:
        """Save the shot, then submit it. The job is created from the shot file."""
        session = self._session
        document = self._session.document
        if not self.can_start:
            return
        if document.shot.output is None:
            session.edit("Set Output", lambda shot: replace(shot, output=session.renderer.get_default_output()))
        if document.modified or document.path is None:
            session.file_controller.save(self.submit)
        else:
            self._start_submission(document.path, self._build_arguments())

    def _build_arguments(self) -> list[str]:
        submit_options = self.submit_options.value
        marked_range = self._session.timeline.marked_range
        values = {name: getattr(submit_options, name) for name in ("farm", "chunk", "priority", "pool", "device")}
        values |= {
            "output": submit_options.directory,
            "frames": submit_options.frames == MARKED and f"{marked_range[0]}-{marked_range[-1]}",
        }
        return [f"--{name}={value}" for name, value in values.items() if value] + ["--no-qc"] * (not submit_options.qc)

    def _start_submission(self, file: Path, arguments: list[str]) -> None:
        self._runner.run_command(
            f"Submitting {file.name}",
            ["submit", str(file.absolute()), *arguments],
            lambda status: self._show_outcome(status, file, arguments),
        )

    def _show_outcome(self, status: Status, file: Path, arguments: list[str]) -> None:
        if status.error_code == ErrorCode.OUTPUT_EXISTS:
            self._messages.post_question(
                f"{status.reply['summary']}.\n\n"
                "Let the farm replace it, and any others like it? This cannot be undone.",
                {"Replace": lambda: self._start_submission(file, [*arguments, "--overwrite"]), CANCEL: None},
            )
        elif status.state == FAILED:
            self._messages.show_warning(status.error)
        else:
            outcome = status.reply.get("summary", "Stopped. The farm may have taken the job already")
            (self._messages.show_message if status.reply.get("sent") else self._messages.show_warning)(outcome)
            if file == self._session.document.path:
                self.submit_options.set(outcome=outcome)
