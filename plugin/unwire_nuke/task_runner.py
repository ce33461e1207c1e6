"""Runs a button's action on a background thread, with a cancellable Nuke progress bar."""

from __future__ import annotations

import functools
import threading
import time
import traceback
from typing import Any, Callable, TypeVar

import nuke

from unwire.client import CommandTask, Message, ServiceTask, Status, Task
from unwire.client.tasks import CANCELLED, FAILED
from unwire.errors import InputError, UnwireError
from unwire.shot import Shot
from unwire_nuke import host, staleness

Result = TypeVar("Result")
_POLL_INTERVAL_SECONDS = 0.1
_REPORT_INTERVAL_SECONDS = 2

active_runners: list[TaskRunner] = []


class Cancelled(Exception):
    pass


class EngineError(UnwireError):
    def __init__(self, status: Status) -> None:
        super().__init__(status.error)
        self.status = status


class TaskRunner:
    """The context passed to an action. The action must access Nuke only through `call_host`."""

    def __init__(self, node: nuke.Group) -> None:
        self.node = node
        self.engine = host.get_engine()
        self.unwire_node = staleness.find_unwire_node(node)
        self.notes: list[str] = []
        self._progress: nuke.ProgressTask | None = None

    def call_host(self, function: Callable[..., Result], *args: Any, **kwargs: Any) -> Result:
        """Call `function` on Nuke's main thread, and return its result."""
        if self._progress is None:
            return function(*args, **kwargs)

        def call_and_capture() -> tuple[Any, Exception | None]:
            # executeInMainThreadWithResult prints exceptions and returns None, so return them as values.
            try:
                return function(*args, **kwargs), None
            except Exception as error:
                return None, error

        result, error = nuke.executeInMainThreadWithResult(call_and_capture)
        if error:
            raise error
        return result

    def call_service(self, label: str, service: str, shot: Shot, **fields: Any) -> Message:
        """Call a worker service, and return its response."""
        return self.wait_for_task(label, ServiceTask(self.engine, service, shot, **fields))

    def run_command(self, label: str, *args: object) -> Message:
        """Run an `unwire` command, and return its result fields."""
        return self.wait_for_task(label, CommandTask(self.engine, *map(str, args)))

    def wait_for_task(self, label: str, task: Task, on_frame: Callable[[int], object] = lambda _: None) -> Message:
        """Wait until the process of `task` exits, periodically calling `on_frame` with the last finished frame.

        Raise Cancelled or EngineError if the task does not succeed.
        """
        finished = False
        frame = None
        next_report_time = 0.0
        try:
            while not finished:
                finished = task.wait(_POLL_INTERVAL_SECONDS)
                status = task.status
                is_due = finished or time.monotonic() > next_report_time
                if status.last_frame is not None and status.last_frame != frame and is_due:
                    frame = status.last_frame
                    next_report_time = time.monotonic() + _REPORT_INTERVAL_SECONDS
                    on_frame(frame)
                if self._progress:
                    self._progress.setMessage(
                        f"{label}: {status.completed_count} of {status.total_count}" if status.total_count else label
                    )
                    self._progress.setProgress(int(100 * status.fraction))
                if self._is_cancelled():
                    task.cancel()
        finally:
            if not finished:
                task.cancel()
                task.wait()
        self.notes += status.notices
        if status.state == CANCELLED or self._is_cancelled():
            raise Cancelled
        if status.state == FAILED:
            raise EngineError(status)
        return status.reply

    def _is_cancelled(self) -> bool:
        return self._progress is not None and (
            self._progress.isCancelled() or not self.call_host(node_exists, self.node)
        )

    def run(self, action: Callable[[TaskRunner], object]) -> None:
        try:
            action(self)
        except Cancelled:
            self.notes.append("Cancelled. Finished frames are kept.")
        finally:
            self.call_host(self._finish_action)

    def run_in_background(self, title: str, action: Callable[[TaskRunner], object]) -> None:
        self._progress = nuke.ProgressTask(title)
        message = ""
        try:
            self.run(action)
        except (UnwireError, OSError) as error:
            message = str(error)
        except Exception as error:
            if self.call_host(node_exists, self.node):
                traceback.print_exc()
                message = f"internal error: {error!r}"
        finally:
            # Nuke closes the progress bar when its last reference is released.
            self._progress = None
        if message:
            nuke.executeInMainThread(show_error, (message,))

    def _finish_action(self) -> None:
        active_runners.remove(self)
        if node_exists(self.node):
            staleness.set_knobs(self.node, {"notes": host.escape_markup("\n".join(self.notes)) or " "})
        if not nuke.GUI:
            for note in self.notes:
                nuke.tprint(f"Unwire: {note}")


def node_exists(node: nuke.Node | None) -> bool:
    """Return False if `node` is None, was deleted, or belongs to a closed script."""
    try:
        return node is not None and bool(node.name())
    except ValueError:
        return False


def show_error(message: str) -> None:
    nuke.message(f"<b>Unwire:</b> {host.escape_markup(message)}")


def reject_action(message: str) -> None:
    """Show `message` in a dialog or, without a GUI, raise it as an InputError."""
    if not nuke.GUI:
        raise InputError(message)
    show_error(message)


def button_action(title: str) -> Callable[[Callable[[TaskRunner], object]], Callable[[nuke.Group], None]]:
    """Return a decorator that converts an action into a function of a node.

    With a GUI, the function returns immediately and shows errors in a dialog. Without one, it blocks until the action
    finishes and raises UnwireError on failure.
    """

    def decorate_action(action: Callable[[TaskRunner], object]) -> Callable[[nuke.Group], None]:
        @functools.wraps(action)
        def run_action(node: nuke.Group) -> None:
            if staleness.has_limited_licence():
                reject_action(staleness.LICENCE_MESSAGE)
                return
            runner = TaskRunner(node)
            if runner.unwire_node is None:
                reject_action("connect this node below an Unwire node")
                return
            if any(other.unwire_node is runner.unwire_node for other in active_runners):
                reject_action(f"{runner.unwire_node.name()} is busy; wait for it, or cancel it")
                return
            active_runners.append(runner)
            if nuke.GUI:
                args = f"{node.name()}: {title}", action
                threading.Thread(target=runner.run_in_background, args=args, name="unwire-task", daemon=True).start()
            else:
                runner.run(action)

        return run_action

    return decorate_action
