"""Learn a matte from painted frames. `unwire segment` runs as a child process, because it loads PyTorch."""

import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from unwire.client import CommandTask, Engine, Status
from unwire.client.protocol import Message
from unwire.client.tasks import DONE, FAILED
from unwire.errors import MachineError, UnwireError
from unwire.render import write_mattes
from unwire.shot import SUFFIX, Settings, Wire, save
from unwire.worker.request_context import RequestContext

_POLL_SECONDS = 0.1


def learn_matte(
    context: RequestContext, wires: list[Wire], frames: list[int], root: str, steps: int | None = None
) -> Message | None:
    """Train on `wires` at `frames`, report each "stage" with "done" and "total", and return the "matte" pattern.

    Each matte gets a new directory under `root`, so undo and earlier saves still find the previous matte.
    """
    shot = replace(context.shot, wires=(), clean_plates=(), output=None, settings=Settings(shutter=0))
    directory = _create_version_directory(Path(root))
    status = Status()
    examples = directory / "examples.####.exr"
    matte = directory / "matte.####.exr"
    try:
        for _ in write_mattes(replace(shot, wires=tuple(wires)), examples, frames=frames):
            if context.is_cancelled():
                return None
        with tempfile.TemporaryDirectory() as temporary_directory:
            save(shot, file := Path(temporary_directory, f"plate{SUFFIX}"))
            arguments = [str(file), "--examples", str(examples), "-o", str(matte), *[f"--steps={steps}"] * bool(steps)]
            task = CommandTask(Engine(Path(sys.executable)), "segment", *arguments)
            for progress, _ in itertools.groupby(_poll_progress(context, task)):
                context.report_progress(progress)
        status = task.status
    finally:
        if status.state != DONE:
            shutil.rmtree(directory, ignore_errors=True)
    if status.state == FAILED:
        raise UnwireError(status.error)
    return {"matte": str(matte), "notes": status.notices} if status.state == DONE else None


def _poll_progress(context: RequestContext, task: CommandTask) -> Iterator[Message]:
    """Yield progress messages until the task's process exits."""
    while not task.wait(_POLL_SECONDS):
        status = task.status
        if context.is_cancelled():
            task.cancel()
            task.wait()
        elif status.total_count:
            yield {"stage": status.stage or "matting", "done": status.completed_count, "total": status.total_count}


def _create_version_directory(root: Path) -> Path:
    try:
        root.mkdir(parents=True, exist_ok=True)
        for version in itertools.count(1):
            try:
                (directory := root.absolute() / f"v{version:03d}").mkdir()
                break
            except FileExistsError:
                continue
    except OSError as error:
        cause = f"cannot create the matte directory: {error.strerror}; save the shot in a writable directory"
        raise MachineError(cause, root) from error
    return directory
