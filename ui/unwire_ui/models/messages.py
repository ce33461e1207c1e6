"""Status messages, warnings, questions and progress for the user. All text is plain, never markup."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from unwire_ui.models.events import Event

CANCEL = "Cancel"

Answers = Mapping[str, Callable[[], object] | None]
"""Callbacks by button label.

The last must be non-destructive: it is bound to Esc, and to Return unless the first saves work.
"""


class FileRequest(NamedTuple):
    title: str
    name_filter: str
    initial_path: Path
    callback: Callable[[Path], object]
    saving: bool = False


class Progress(NamedTuple):
    """`total` is 0 while it is unknown."""

    text: str
    done: int
    total: int
    cancel: Callable[[], object]


class Messages:
    def __init__(self) -> None:
        self.message_posted: Event[[str]] = Event()
        self.warning_posted: Event[[str]] = Event()
        self.question_posted: Event[[str, Answers]] = Event()
        self.file_requested: Event[[FileRequest]] = Event()
        self.progress_changed: Event[[]] = Event()
        self.progress: dict[str, Progress] = {}

    def show_message(self, text: str) -> None:
        """Show `text` in the status bar until the next message."""
        self.message_posted.emit(text)

    def show_warning(self, text: str) -> None:
        """Show `text` until the user dismisses it."""
        self.warning_posted.emit(text[:1].upper() + text[1:] if text.partition(" ")[0].isalpha() else text)

    def post_question(self, text: str, answers: Answers) -> None:
        self.question_posted.emit(text, answers)

    def choose_file(self, request: FileRequest) -> None:
        self.file_requested.emit(request)

    def report(self, job: str, progress: Progress | None) -> None:
        """Update the progress of `job`, or remove it if `progress` is None."""
        if progress is None:
            self.progress.pop(job, None)
        else:
            self.progress[job] = progress
        self.progress_changed.emit()


def format_count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"
