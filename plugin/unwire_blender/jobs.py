"""Runs a job, a sequence of engine tasks, either from Blender's timer or synchronously."""

from collections.abc import Callable, Generator
from dataclasses import dataclass, field
from typing import Any

import bpy

from unwire.client import Status, Task
from unwire.client.tasks import CANCELLED, FAILED, RUNNING
from unwire.errors import ErrorCode, UnwireError

Steps = Generator[tuple[str, Task], Status, Any]
"""A generator that yields (label, task) pairs, and is sent each task's final status."""
TreeGetter = Callable[[], Any]
"""Looks up the node group on each call, because undo invalidates references to it."""


class TaskError(UnwireError):
    """An error from the engine. It keeps the engine's error code."""

    def __init__(self, status: Status) -> None:
        super().__init__(status.error, code=ErrorCode(status.error_code) if status.error_code else None)


@dataclass
class Job:
    """A running action. An `automatic` job is aborted when the user starts another."""

    steps: Steps
    automatic: bool = False
    label: str = ""
    task: Task | None = None
    cancelled: bool = False


@dataclass
class NodeState:
    """The state of one node group that is not saved in the .blend."""

    job: Job | None = None
    error: str = ""
    needs_overwrite: bool = False
    notes: list[str] = field(default_factory=list)
    config_error: str = ""
    """Why the settings do not form a valid shot."""
    edited_shot_path: str = ""
    """The shot file exported for the viewer, if the viewer has since saved it."""
    change_key: str = ""
    needs_status_check: bool = False
    """Whether the engine has yet to check the frames for the current `change_key`."""
    viewers: list[Task] = field(default_factory=list)


_states: dict[int, NodeState] = {}


def get_state(tree: Any) -> NodeState:
    return _states.setdefault(tree.session_uid, NodeState())


def start_job(tree: Any, action: Callable[[TreeGetter], Steps], automatic: bool = False) -> None:
    uid = tree.session_uid
    state = get_state(tree)

    def get_tree() -> Any:
        current = next((candidate for candidate in bpy.data.node_groups if candidate.session_uid == uid), None)
        if current is None:
            raise UnwireError("the node group has been deleted")
        return current

    _abort_job(state)
    if not automatic:
        state.error = ""
        state.needs_overwrite = False
        state.notes = []
    state.job = Job(action(get_tree), automatic)
    _advance_job(state)


def cancel_job(tree: Any) -> None:
    if (job := get_state(tree).job) and job.task:
        job.cancelled = True
        job.label = "Stopping"
        job.task.cancel()


def wait_for_job(tree: Any) -> None:
    """Block until the job of `tree` ends."""
    state = get_state(tree)
    try:
        while state.job and state.job.task:
            state.job.task.wait()
            _advance_job(state)
    finally:
        _abort_job(state)


def advance_jobs() -> bool:
    """Advance every job, and return whether the sidebar needs a redraw."""
    changed = False
    for state in _states.values():
        if state.job:
            _advance_job(state)
            changed = True
        for viewer in [task for task in state.viewers if task.status.state != RUNNING]:
            state.viewers.remove(viewer)
            state.error = viewer.status.error or state.error
            changed = True
    return changed


def abort_jobs() -> None:
    for state in _states.values():
        _abort_job(state)
    _states.clear()


def _abort_job(state: NodeState) -> None:
    if job := state.job:
        state.job = None
        if job.task:
            job.task.cancel()
        job.steps.close()


def _advance_job(state: NodeState) -> None:
    job = state.job
    assert job
    status = job.task.status if job.task else None
    if status and status.state == RUNNING:
        return
    state.job = None
    try:
        if status is None:
            step = next(job.steps)
        else:
            state.notes += status.notices
            if job.cancelled or status.state == CANCELLED:
                state.notes.append("Stopped. Finished frames are kept.")
                job.steps.close()
                return
            step = job.steps.throw(TaskError(status)) if status.state == FAILED else job.steps.send(status)
    except StopIteration:
        return
    except (UnwireError, OSError) as error:
        # Do not overwrite a render's error with that of the automatic check that follows it.
        if not (job.automatic and state.error):
            state.error = str(error)
            state.needs_overwrite = getattr(error, "code", None) == ErrorCode.OUTPUT_EXISTS
        return
    job.label, job.task = step
    state.job = job
