"""`unwire task`: the command that a scheduler runs on a node."""

import contextlib
import errno
import platform
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import unquote

from typer import Argument, Option

from unwire.cli import options
from unwire.cli.progress import run_with_progress, show_progress
from unwire.errors import InputError, MachineError, UnwireError, is_out_of_memory
from unwire.farm.shell_paths import decode_path

if TYPE_CHECKING:
    from unwire.farm.path_mapping import Rule

_PROGRESS_FORMATS = {"openjd": "openjd_progress: {}", "deadline": "Progress: {}%"}
_PATH_DECODERS: dict[str | None, Callable[[str], str]] = {"deadline": unquote, "opencue": decode_path}


def task(
    kind: Annotated[str, Argument(metavar="render|qc")],
    job: Annotated[list[str], Argument(metavar="JOB...", help="The job directory, and any aliases of it.")],
    frames: Annotated[str | None, Option(metavar="RANGE", help="Frames to render. Default: the entire job.")] = None,
    count: Annotated[int | None, Option(metavar="N", min=1, help="Render N frames from the first of --frames.")] = None,
    farm: Annotated[str | None, Option(metavar="openjd|deadline|opencue", help="The progress format.")] = None,
    rules: Annotated[
        Path | None, Option(metavar="FILE", envvar="UNWIRE_PATH_RULES", help="Path mapping, as pathmapping-1.0 JSON.")
    ] = None,
    paths: Annotated[
        list[str] | None, Option("--path", metavar="PATH", help="Each external path, as mapped for this node.")
    ] = None,
    threads: Annotated[int | None, Option(metavar="N", min=1, help="Maximum. Default: the granted cores.")] = None,
) -> None:
    """Run part of a job from `unwire submit`. Exits 2 on bad input, and 3 if a retry may succeed."""
    from unwire.cli.termination import exit_immediately_on_signals
    from unwire.concurrency import limit_native_threads
    from unwire.farm import jit_cache, node
    from unwire.farm.submit_options import FARMS
    from unwire.shot import validation

    exit_immediately_on_signals()
    limit_native_threads(threads := node.get_granted_cores(threads))
    gpus = node.select_granted_gpus()
    with _report_failure(farm), _classify_errors():
        jit_cache.use_local_cache()
        from unwire.farm.task import Task

        validation.validate_choice("the task", kind, ("render", "qc"))
        validation.validate_choice("--farm", farm or FARMS[0], FARMS)
        decode = _PATH_DECODERS.get(farm, str)
        farm_task = Task([*map(decode, job)], [*map(decode, paths or ())], _read_node_rules(rules))
        node.select_colour_config(farm_task.colour_config)
        resources = f"{threads} thread{'s' * (threads > 1)}" + (f" and GPU {gpus}" if gpus else "")
        print(f"Job {farm_task.job.name} on {platform.node()}, with {resources}", flush=True)
        if kind == "render":
            chunk = farm_task.select_frames(options.parse_frame_option(frames), count)
            show_progress(_report_progress(farm_task.render_steps(chunk, threads), farm), "rendered")
            return
        from unwire.cli.qc import print_summary
        from unwire.publish.gate import PublishRejectedError
        from unwire.qc.report_directory import PAGE_FILE_NAME
        from unwire.qc.run import QcCompleted
        from unwire.qc.summary import format_totals

        result = run_with_progress(QcCompleted, _report_progress(farm_task.run_qc_steps(threads), farm), "checked")
        print_summary(result.report, result.directory / PAGE_FILE_NAME)
        if result.report.list_open_findings():
            raise PublishRejectedError(format_totals(result.report), result.directory / PAGE_FILE_NAME)


def _read_node_rules(file: Path | None) -> list[Rule]:
    from unwire.farm.path_mapping import read_rules

    try:
        return read_rules(file) if file else []
    except InputError as error:
        # The rules file belongs to the node, so another node may succeed.
        raise MachineError(error.cause, error.path) from error


def _report_progress[Step](steps: Iterator[Step], farm: str | None) -> Iterator[Step]:
    """Yield `steps`, and print the scheduler's progress lines. Up-to-date frames count as completed."""
    from unwire.render import FrameDone, Started

    completed = total = 0
    with contextlib.closing(steps):  # type: ignore[type-var]
        for step in steps:
            yield step
            if isinstance(step, Started):
                completed, total = len(step.current), len(step.current) + len(step.todo)
            completed += isinstance(step, FrameDone)
            if farm in _PROGRESS_FORMATS and isinstance(step, Started | FrameDone):
                print(_PROGRESS_FORMATS[farm].format(100 * completed // total), flush=True)
                if farm == "openjd":
                    print(f"openjd_status: {completed} of {total} frames", flush=True)


@contextlib.contextmanager
def _report_failure(farm: str | None) -> Iterator[None]:
    try:
        yield
    except UnwireError as error:
        if farm == "openjd":
            print(f"openjd_fail: {error}", flush=True)
        raise


@contextlib.contextmanager
def _classify_errors() -> Iterator[None]:
    """Convert errors that may not recur on another node to MachineError. Python's exit code 1 would mean failed QC."""
    try:
        yield
    except Exception as error:
        if is_out_of_memory(error):
            raise MachineError("out of memory; submit the job with fewer --cores, or to larger machines") from None
        if not isinstance(error, UnwireError):
            traceback.print_exc()
            raise MachineError(f"unexpected {type(error).__name__}: {error}") from error
        # For example, an unresponsive file server.
        os_error = error.__cause__
        if isinstance(error, InputError) and isinstance(os_error, OSError) and os_error.errno != errno.ENOENT:
            raise MachineError(error.cause, error.path, error.frame) from error
        raise
