"""Long-running work in a child process. The host may poll `Task.status` from any thread."""

from __future__ import annotations

import atexit
import contextlib
import json
import subprocess
import tempfile
import threading
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import IO, Any, Callable, Iterator

from unwire.client.launch import GRACE_SECONDS, Engine, format_exit_reason
from unwire.client.protocol import Message
from unwire.client.worker import Worker
from unwire.command_events import EVENT_PREFIX
from unwire.errors import MachineError
from unwire.shot import Shot

RUNNING, DONE, FAILED, CANCELLED = "running", "done", "failed", "cancelled"

_tasks_to_cancel_at_exit: set[Task] = set()


@dataclass(frozen=True)
class Status:
    """Snapshot of a task. `state` is RUNNING until the process has exited."""

    state: str = RUNNING
    completed_count: int = 0
    total_count: int = 0
    """Frame count. Zero during validation, and if all frames are up to date."""
    last_frame: int | None = None
    """Most recently completed frame."""
    stage: str = ""
    """Set while the counts are steps of this stage, such as "learning", instead of frames."""
    notices: tuple[str, ...] = ()
    error: str = ""
    error_type: str = ""
    """Class name of the error, if known."""
    error_code: str | None = None
    """An `ErrorCode` value. After OUTPUT_EXISTS, a render needs `overwrite`."""
    reply: Message = field(default_factory=dict)
    """A service's reply; or a command's exit "code", "output", and the fields of its result or error event."""

    @property
    def fraction(self) -> float:
        return 1.0 if self.state == DONE else self.completed_count / max(self.total_count, 1)


class Task:
    """Base class of tasks. Constructors raise MachineError if the engine cannot start. Only `wait` blocks."""

    def __init__(self) -> None:
        self.status = Status()
        self._cancelled = False
        self._status_lock = threading.Lock()
        self._finished = threading.Event()

    def cancel(self) -> None:
        """Stop the process, and kill it if it has not exited after GRACE_SECONDS. Completed frames are kept."""
        self._cancelled = True
        self._stop_process()

    def wait(self, timeout: float | None = None) -> bool:
        """Return whether the task ended within `timeout` seconds."""
        return self._finished.wait(timeout)

    def _stop_process(self) -> None:
        raise NotImplementedError

    def _update_status(self, note: str | None = None, **changes: Any) -> None:
        with self._status_lock:
            self.status = replace(self.status, notices=self.status.notices + ((note,) if note else ()), **changes)

    def _start_monitor(self, wait_for_exit: Callable[[], Message], cancel_at_exit: bool = True) -> None:
        """Run `wait_for_exit` on a thread, and apply the final status fields that it returns."""

        def monitor_process() -> None:
            self._update_status(**wait_for_exit())
            _tasks_to_cancel_at_exit.discard(self)
            self._finished.set()

        if cancel_at_exit:
            _tasks_to_cancel_at_exit.add(self)
        threading.Thread(target=monitor_process, name="unwire-task", daemon=True).start()


class ServiceTask(Task):
    """One request for a service in `unwire.worker.services.SERVICES`, such as "render" or "check"."""

    def __init__(self, engine: Engine, service: str, shot: Shot, **fields: Any) -> None:
        super().__init__()
        self._final_status: Message = {"state": CANCELLED}
        self._worker = Worker(engine, self._on_reply, self._on_exit, background=True)
        self.pid = self._worker.pid
        self._worker.send({"id": 0, "do": service, **fields}, shot)
        self._start_monitor(self._wait_for_exit)

    def _stop_process(self) -> None:
        self._worker.close()

    def _on_reply(self, reply: Message) -> None:
        if "end" in reply:
            if reply["end"] == "done":
                self._final_status = {"state": DONE, "reply": reply}
            elif reply["end"] == "failed":
                self._final_status = {**_build_error_status(reply), "reply": reply}
            self._worker.close()
        elif "todo" in reply:
            self._update_status(completed_count=0, total_count=len(reply["todo"]))
        elif "frame" in reply:
            self._update_status(completed_count=self.status.completed_count + 1, last_frame=reply["frame"])
        else:
            self._update_status(reply.get("note"))

    def _on_exit(self, reason: str) -> None:
        self._final_status = _build_crash_status(reason)

    def _wait_for_exit(self) -> Message:
        self._worker.wait()
        return self._final_status


class _EventTask(Task):
    """A process that writes `unwire.command_events` among its ordinary output."""

    def __init__(self) -> None:
        super().__init__()
        self._result: Message = {}

    def _read_output(self, stream: IO[bytes] | None) -> list[str]:
        """Apply the events in `stream` to the status, and return the other lines."""
        output = []
        for line in _read_lines(stream):
            try:
                event = json.loads(line[1:]) if line[0] == EVENT_PREFIX else None
            except ValueError:  # The process was killed while it wrote the event.
                continue
            if event is None:
                output.append(line)
            elif event["event"] == "note":
                self._update_status(event["text"])
            elif event["event"] == "progress":
                counts = {"completed_count": event["done"], "total_count": event["total"]}
                self._update_status(stage=event.get("stage", ""), last_frame=event.get("frame"), **counts)
            else:
                self._result = event
        return output

    def _classify_exit(self, exit_code: int, errors: list[str]) -> Message:
        if exit_code and self._cancelled:
            return {"state": CANCELLED}
        if exit_code and "error" in self._result:
            return _build_error_status(self._result)
        # Python also exits 1 on a traceback or a missing module, but then it writes to stderr.
        if exit_code == 0 or (exit_code == 1 and not errors):
            return {"state": DONE}
        # Usage errors are framed with box-drawing characters.
        text_lines = [line.strip(" \u2502") for line in errors if any(character.isalnum() for character in line)]
        return _build_crash_status(format_exit_reason(exit_code, text_lines[-1] if text_lines else ""))


class ProcessTask(_EventTask):
    """A process with piped stdio that exits when stdin closes."""

    def __init__(self, process: subprocess.Popen[bytes]) -> None:
        super().__init__()
        self._process = process
        self.pid = process.pid
        self._start_monitor(self._wait_for_exit)

    def _stop_process(self) -> None:
        assert self._process.stdin
        with contextlib.suppress(OSError):
            self._process.stdin.close()
        # The parent watchdog kills the command, unless the command's interpreter is hung.
        kill_timer = threading.Timer(GRACE_SECONDS + 1, self._process.kill)
        kill_timer.daemon = True
        kill_timer.start()

    def _wait_for_exit(self) -> Message:
        process = self._process
        errors: list[str] = []
        stderr_reader = threading.Thread(target=errors.extend, args=(_read_lines(process.stderr),), daemon=True)
        stderr_reader.start()
        output = self._read_output(process.stdout)
        exit_code = process.wait()
        stderr_reader.join(GRACE_SECONDS)
        assert process.stdin
        process.stdin.close()
        reply = {**self._result, "code": exit_code, "output": "\n".join(output)}
        return {**self._classify_exit(exit_code, errors), "reply": reply}


class CommandTask(ProcessTask):
    """An `unwire` command. Exit code 1 with empty stderr, as from `unwire qc` with a finding, counts as DONE."""

    def __init__(self, engine: Engine, *arguments: str) -> None:
        super().__init__(engine.start_command(*arguments))


class ViewerTask(_EventTask):
    """`unwire view` as a detached process. It outlives the host, because it may hold unsaved work."""

    def __init__(self, engine: Engine, source: Path | None = None) -> None:
        super().__init__()
        # A pipe would break in the viewer when the host exits.
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        sources = [] if source is None else [str(source.absolute())]
        self._process: subprocess.Popen[bytes] = engine.start_detached(
            "view", "--device", engine.device, *sources, log=self._log
        )
        self.pid = self._process.pid
        self._start_monitor(self._wait_for_exit, cancel_at_exit=False)

    def _stop_process(self) -> None:
        self._process.terminate()

    def _wait_for_exit(self) -> Message:
        exit_code = self._process.wait()
        self._log.seek(0)
        return self._classify_exit(exit_code, self._read_output(self._log))


@atexit.register
def cancel_all_tasks() -> None:
    """Cancel all tasks except viewers, and wait. If the host crashes instead, they exit when their stdin closes."""
    tasks = list(_tasks_to_cancel_at_exit)
    for task in tasks:
        task.cancel()
    for task in tasks:
        task.wait(2 * GRACE_SECONDS)


def _read_lines(stream: IO[bytes] | None) -> Iterator[str]:
    """Yield the non-blank lines of `stream`, then close it."""
    assert stream
    with stream:
        yield from filter(None, (line.decode("utf-8", "replace").rstrip() for line in stream))


def _build_error_status(fields: Message) -> Message:
    return {"state": FAILED, "error": fields["error"], "error_type": fields["kind"], "error_code": fields["error_code"]}


def _build_crash_status(reason: str) -> Message:
    return {"state": FAILED, "error": f"the engine stopped ({reason})", "error_type": MachineError.__name__}
