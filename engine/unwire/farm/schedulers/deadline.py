"""Deadline 10: a render job and a dependent QC job, both run by its CommandLine plug-in."""

import contextlib
import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import quote

from unwire.farm.job_manifest import ChunkedJob
from unwire.farm.path_mapping import PathMapper
from unwire.farm.schedulers.common import MAX_ATTEMPTS, format_frame_range, make_rejection_error, run_client
from unwire.farm.submit_options import SubmitOptions
from unwire.files import write_text
from unwire.plates.sequence import Sequence as FileSequence

MACOS_PATH_FILE = Path("/Users/Shared/Thinkbox/DEADLINE_PATH")
"""Deadline's installer for macOS writes the client's directory in this file, and sets no variable."""
# The plug-in converts curly quotes to straight ones, and expands <TOKENS>.
_UNSAFE_CHARACTERS = re.compile(
    '[%"<>\\\\\N{LEFT DOUBLE QUOTATION MARK}\N{RIGHT DOUBLE QUOTATION MARK}\x85\u2028\u2029]'
)


class Deadline:
    """Deadline maps the paths in a task's arguments, so every external path is passed as an argument."""

    title = "Deadline"
    supports_negative_frames = True

    def __init__(self, options: SubmitOptions) -> None:
        self._options = options
        self._client = _find_client()

    def write(self, jobs: Sequence[ChunkedJob]) -> list[Path]:
        paths = []
        for job in jobs:
            for kind, (job_info, plugin_info) in self._get_info_paths(job).items():
                _write_info(job_info, self._build_job_info(job, kind))
                _write_info(plugin_info, self._build_plugin_info(job, kind))
                paths += [job_info, plugin_info]
        return paths

    def get_unavailable_reason(self) -> str | None:
        return None if self._client else "deadlinecommand is not installed"

    def send(self, job: ChunkedJob) -> Iterator[str]:
        assert self._client
        pairs = self._get_info_paths(job).values()
        arguments = [argument for pair in pairs for argument in ("-job", *map(str, pair))]
        exit_code, output = run_client([self._client, "-SubmitMultipleJobs", "-dependent", *arguments])
        job_ids = re.findall(r"^JobID=(\w+)", output, re.MULTILINE)
        yield from job_ids
        if exit_code or len(job_ids) < len(pairs):
            raise make_rejection_error(self.title, output, job.directory)

    def describe_retrieval(self, job_ids: Sequence[str]) -> str | None:
        return None

    def _get_info_paths(self, job: ChunkedJob) -> dict[str, tuple[Path, Path]]:
        prefix = self._options.directory / job.name
        kinds = ["render", "qc"] if job.manifest.qc_directory else ["render"]
        return {kind: (Path(f"{prefix}.{kind}.job"), Path(f"{prefix}.{kind}.plugin")) for kind in kinds}

    def _build_job_info(self, job: ChunkedJob, kind: str) -> dict[str, object]:
        options = self._options
        is_render = kind == "render"
        first_output = job.manifest.list_outputs(Path(job.manifest.output))[0]
        output = (
            Path(str(FileSequence.parse(first_output)))
            if is_render
            else Path(job.manifest.qc_directory or "", "index.html")
        )
        return {
            "Plugin": "CommandLine",
            "Name": f"{job.manifest.title} {'render' if is_render else 'QC'}",
            "BatchName": f"Unwire {job.name}",
            "Frames": format_frame_range(job.frames, "x") if is_render else 1,
            "ChunkSize": job.chunk_size if is_render else 1,
            "Priority": options.priority,
            "Pool": options.pool,
            "Group": options.group,
            "OverrideTaskFailureDetection": True,
            "FailureDetectionTaskErrors": MAX_ATTEMPTS,
            "OutputDirectory0": output.parent,
            "OutputFilename0": output.name,
        }

    def _build_plugin_info(self, job: ChunkedJob, kind: str) -> dict[str, object]:
        options = self._options
        arguments = [
            "task",
            kind,
            *map(_quote_path, PathMapper(options.aliases).expand_aliases(job.directory.as_posix())),
        ]
        arguments += ["--frames=<STARTFRAME>-<ENDFRAME>"] * (kind == "render")
        arguments += [*options.thread_arguments, "--farm=deadline"]
        arguments += [f"--path {_quote_path(path)}" for path in job.manifest.external_paths]
        return {
            "Executable": options.executable,
            "Arguments": " ".join(arguments),
            "StartupDirectory": "",
            "ShellExecute": False,
            "Shell": "default",
            "SingleFramesOnly": False,
        }


def _find_client() -> str | None:
    search_paths = [os.environ.get("DEADLINE_PATH")]
    with contextlib.suppress(OSError):
        search_paths.append(os.fsdecode(MACOS_PATH_FILE.read_bytes()).strip())
    clients = (shutil.which("deadlinecommand", path=path) for path in search_paths if path)
    return next(filter(None, clients), None) or shutil.which("deadlinecommand")


def _quote_path(path: str) -> str:
    """Quote `path` with minimal escaping, because Deadline's mapping rules must still match it."""
    return f"<QUOTE>{_UNSAFE_CHARACTERS.sub(lambda match: quote(match[0]), path)}<QUOTE>"


def _write_info(path: Path, fields: dict[str, object]) -> None:
    """No value contains a line break: validation rejects control characters in names and paths."""
    write_text(path, "".join(f"{key}={value}\n" for key, value in fields.items() if value is not None))
