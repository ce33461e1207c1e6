"""The scheduler protocol, and helpers that its implementations share."""

import subprocess
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import Protocol

from unwire.errors import MachineError
from unwire.farm.job_manifest import ChunkedJob
from unwire.farm.submit_options import SubmitOptions
from unwire.plates.sequence import describe_frames

MAX_ATTEMPTS = 3
"""Per task. None of the schedulers distinguishes exit codes, so a task with bad input also runs this often."""


class Scheduler(Protocol):
    """The constructor writes nothing, and raises UnwireError if the scheduler cannot support `options`."""

    title: str
    supports_negative_frames: bool

    def __init__(self, options: SubmitOptions) -> None: ...

    def write(self, jobs: Sequence[ChunkedJob]) -> list[Path]:
        """Write the scheduler's files in `options.directory`, and return their paths."""

    def get_unavailable_reason(self) -> str | None:
        """Return the reason that this machine cannot send jobs, or None if it can."""

    def send(self, job: ChunkedJob) -> Iterator[str]:
        """Yield the ID of each job that the scheduler accepts. Raise MachineError if it rejects one."""

    def describe_retrieval(self, job_ids: Sequence[str]) -> str | None:
        """Return how the user gets the outputs of `job_ids`, or None if the nodes write them in place."""


def format_frame_range(frames: Sequence[int], step_separator: str) -> str:
    """`step_separator` precedes the step, like the x in 1-9x2."""
    steps = {later - earlier for earlier, later in pairwise(frames)}
    if len(steps) == 1 and steps != {1}:
        return f"{frames[0]}-{frames[-1]}{step_separator}{steps.pop()}"
    return describe_frames(frames, None)


def run_client(command: Sequence[str | Path]) -> tuple[int, str]:
    """Run `command`, and return its exit code and its combined stdout and stderr."""
    try:
        process = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, errors="replace"
        )
    except OSError as error:
        raise MachineError(f"cannot start the scheduler's client: {error.strerror}", command[0]) from error
    return process.returncode, process.stdout


def make_rejection_error(title: str, output: str, directory: Path) -> MachineError:
    lines = [line.strip() for line in output.splitlines() if line.strip()]
    return MachineError(f"{title} rejected the job: {' '.join(lines[-4:])[-600:] or 'no reason given'}", directory)
