"""Render the shot, and keep the timeline's frame states up to date."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QObject

from unwire.client import Message
from unwire.errors import ErrorCode
from unwire.shot import Shot
from unwire.shot.result_names import get_result_name
from unwire_ui.models.messages import CANCEL, Progress, format_count
from unwire_ui.models.timeline import RENDERED, STALE, Flag
from unwire_ui.session.frame_loader import FrameLoader
from unwire_ui.session.scheduling import create_debounce_timer
from unwire_ui.session.worker_connection import LatestRequest, Request, WorkerConnection
from unwire_ui.session.workspace import Workspace

_JOB = "render"
_STATE_REFRESH_MS = 400


class Renderer(QObject):
    """Each render runs in its own low-priority process, which releases its memory on exit."""

    def __init__(self, workspace: Workspace, frame_loader: FrameLoader) -> None:
        super().__init__(workspace)
        self._frame_loader = frame_loader
        self._workspace = workspace
        self._messages = workspace.messages
        self._timeline = workspace.timeline
        self.link = WorkerConnection(self, workspace.engine, workspace.messages, background=True)
        self._request: Request | None = None
        self._total_count = self._completed_count = 0
        self._start_time = 0.0
        self._states_request = LatestRequest(workspace.link)
        self._last_shot = workspace.document.shot
        self._surveyed_shot: Shot | None = None
        self._states_timer = create_debounce_timer(self, _STATE_REFRESH_MS, self._refresh_frame_states)
        workspace.plate_changed.connect(self._states_timer.start)
        workspace.document.changed.connect(self._on_edit)

    @property
    def is_rendering(self) -> bool:
        return self._request is not None

    @property
    def can_start(self) -> bool:
        return self._workspace.ready and not self.is_rendering and bool(self._workspace.document.shot.wires)

    @property
    def has_current_states(self) -> bool:
        """Whether the timeline's frame states were read for the current shot, and no refresh is due."""
        return self._surveyed_shot is self._workspace.document.shot and not self._states_timer.isActive()

    def get_default_output(self) -> Path:
        document = self._workspace.document
        return (document.path or document.shot.plate).parent / "clean" / get_result_name(document.shot.plate.name)

    def render(self, frames: range, on_done: Callable[[], object] = lambda: None) -> None:
        """Render `frames` from a snapshot of the current shot, skipping frames that are up to date.

        `on_done` is called if the render completes and the open shot still has the same output.
        """
        if self.can_start:
            if self._workspace.document.shot.output is None:
                self._workspace.edit("Set Output", lambda shot: replace(shot, output=self.get_default_output()))
            self._start_render(self._workspace.document.shot, frames, False, on_done)

    def cancel(self) -> None:
        if self._request:
            self._request.cancel()
            self._report_progress("Stopping the render")

    def close(self) -> None:
        self._states_timer.stop()
        self.link.close()

    def _start_render(self, shot: Shot, frames: range, overwrite: bool, on_done: Callable[[], object]) -> None:
        def on_end(reply: Message) -> None:
            self._request = None
            self.link.close()
            self._messages.report(_JOB, None)
            self._states_timer.start()
            if reply.get("error_code") == ErrorCode.OUTPUT_EXISTS:
                self._messages.post_question(
                    f"{reply['path']} was not written by Unwire for this shot, or has been changed since.\n\n"
                    f"Replace it, and any others like it on frames {frames[0]}-{frames[-1]}? This cannot be undone.",
                    {"Replace": lambda: self._start_render(shot, frames, True, on_done), CANCEL: None},
                )
            elif reply["end"] == "failed":
                self.link.show_failure(reply)
            elif reply["end"] == "dropped":
                self._messages.show_message(f"Render stopped after {format_count(self._completed_count, 'frame')}")
            else:
                duration = _format_duration(time.monotonic() - self._start_time)
                summary = f"Rendered {format_count(self._completed_count, 'frame')} in {duration}"
                self._messages.show_message(summary if self._completed_count else "Every frame is already up to date")
                if shot.output == self._workspace.document.shot.output:
                    on_done()

        if not self.is_rendering:
            self._total_count = self._completed_count = 0
            fields = {"first": frames[0], "last": frames[-1], "overwrite": overwrite}
            self._request = self.link.ask("render", shot, on_end, on_end, self._on_progress, on_end, **fields)
            self._report_progress("Checking the shot")

    def _on_progress(self, progress: Message) -> None:
        assert self._request
        if "note" in progress:
            self._messages.show_warning(progress["note"])
            return
        remaining_text = ""
        if "todo" in progress:
            self._total_count = len(progress["todo"])
            self._completed_count = 0
            self._start_time = time.monotonic()
        else:
            self._completed_count += 1
            seconds_per_frame = (time.monotonic() - self._start_time) / self._completed_count
            remaining_seconds = seconds_per_frame * (self._total_count - self._completed_count)
            remaining_text = f", {_format_duration(remaining_seconds)} left"
            if self._request.shot is self._workspace.document.shot:
                self._timeline.set_states(self._timeline.states | {progress["frame"]: RENDERED})
            else:
                self._states_timer.start()
        if not self._request.cancelled:
            self._report_progress(f"Rendering: {self._completed_count} of {self._total_count}{remaining_text}")

    def _report_progress(self, text: str) -> None:
        self._messages.report(_JOB, Progress(text, self._completed_count, self._total_count, self.cancel))

    def _on_edit(self) -> None:
        if self._workspace.document.shot is not self._last_shot:
            self._last_shot = self._workspace.document.shot
            self._states_request.cancel_silently()
            self._states_timer.start()
            # The refresh is asynchronous, and the edit most likely affected the current frame.
            if self._timeline.states.get(frame := self._timeline.frame) == RENDERED:
                self._timeline.set_states(self._timeline.states | {frame: STALE})

    def _refresh_frame_states(self) -> None:
        def on_flags(progress: Message) -> None:
            self._timeline.set_flags("shot", (Flag(*flag) for flag in progress["flags"]))

        def on_states(reply: Message) -> None:
            self._surveyed_shot = self._workspace.document.shot
            self._timeline.set_states(dict(reply.get("states", ())))

        if self._workspace.ready and self._frame_loader.get_pending_kinds(self._timeline.frame):
            # The preview has priority for the CPU.
            self._states_timer.start()
        elif self._workspace.ready:
            self._surveyed_shot = None
            self._states_request.send_request(
                "survey", self._workspace.document.shot, on_states, on_states, progress=on_flags
            )


def _format_duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"
