"""Submitting shots: validate all, snapshot each, write the scheduler's files, and send them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from unwire.errors import InputError, MachineError
from unwire.farm.job_manifest import ChunkedJob
from unwire.farm.schedulers.common import Scheduler
from unwire.farm.schedulers.deadline import Deadline
from unwire.farm.schedulers.opencue import OpenCue
from unwire.farm.schedulers.openjd import OpenJD
from unwire.farm.snapshot import ShotSnapshot
from unwire.farm.submit_options import DEADLINE, OPENCUE, OPENJD, SubmitOptions
from unwire.plates.sequence import describe_frames

_SCHEDULERS: dict[str, type[Scheduler]] = {OPENJD: OpenJD, DEADLINE: Deadline, OPENCUE: OpenCue}


@dataclass(frozen=True)
class SubmitResult:
    sent: bool
    summary: str


def submit_steps(shot_files: Sequence[Path], options: SubmitOptions) -> Iterator[str | SubmitResult]:
    """Yield a line for each completed step, and finally the result.

    An invalid shot raises UnwireError before anything is written.
    """
    options = replace(options, directory=options.directory.expanduser().resolve())
    scheduler = _SCHEDULERS[options.farm](options)
    # The same file may be listed twice, by a wildcard and by name.
    unique_files = {file.resolve(): file for file in shot_files}.values()
    snapshots = {file: ShotSnapshot(file, options) for file in unique_files}
    _check_distinct_outputs(snapshots)
    for file, snapshot in snapshots.items():
        if (first := snapshot.frames[0]) < 0 and not scheduler.supports_negative_frames:
            raise InputError(f"{scheduler.title} cannot run negative frames; renumber them", file, first)
    jobs = []
    for snapshot in snapshots.values():
        jobs.append(snapshot.write_job())
        yield _describe_job(jobs[-1], options)
    for path in scheduler.write(jobs):
        yield f"Wrote {path}"
    if reason := scheduler.get_unavailable_reason() if options.send else "--no-send was given":
        yield SubmitResult(False, f"Not sent: {reason}. The job is in {options.directory}")
        return
    job_ids = []
    for sent_count, (file, job) in enumerate(zip(snapshots, jobs, strict=True)):
        try:
            for job_id in scheduler.send(job):
                job_ids.append(job_id)
                yield f"Queued {job_id}"
        except MachineError as error:
            detail = f" ({sent_count} of {len(jobs)} shots were sent; submit again from this one)" if sent_count else ""
            raise MachineError(error.cause + detail, file) from error
    queued = ", ".join(job_ids) if len(job_ids) <= 4 else f"{len(job_ids)} jobs"
    retrieval = scheduler.describe_retrieval(job_ids)
    yield SubmitResult(True, f"Sent to {scheduler.title}: {queued}" + (f". {retrieval}" if retrieval else ""))


def _check_distinct_outputs(snapshots: dict[Path, ShotSnapshot]) -> None:
    shot_by_output: dict[Path, Path] = {}
    for file, snapshot in snapshots.items():
        for output in snapshot.outputs:
            resolved = replace(output, directory=output.directory.resolve())
            for frame in snapshot.frames:
                if (owner := shot_by_output.setdefault(resolved.get_path(frame), file)) != file:
                    raise InputError(f"{owner} has the same output, {output}; each shot needs its own", file, frame)


def _describe_job(job: ChunkedJob, options: SubmitOptions) -> str:
    task_count = math.ceil(len(job.frames) / job.chunk_size)
    summary = f"{task_count} task{'s' * (task_count > 1)} on {options.device}{', then QC' * options.qc}"
    return f"{job.manifest.title}: frames {describe_frames(job.frames)} in {summary}; saved in {job.directory}"
