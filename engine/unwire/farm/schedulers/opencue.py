"""OpenCue: a job of two layers, built and serialised by pyoutline."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from unwire.errors import InputError, MachineError
from unwire.farm.job_manifest import ChunkedJob
from unwire.farm.path_mapping import PathMapper, is_windows_path
from unwire.farm.schedulers.common import format_frame_range, make_rejection_error
from unwire.farm.shell_paths import encode_path
from unwire.farm.submit_options import SubmitOptions
from unwire.files import write_text

_DEFAULT_CORES = 4
_LAYER_MEMORY = "4g"


class OpenCue:
    """Layers run the task directly, and not through pycuerun, so nodes need neither pyoutline nor its session."""

    title = "OpenCue"
    supports_negative_frames = False

    def __init__(self, options: SubmitOptions) -> None:
        self._options = options
        try:
            import outline.backend.cue
            import outline.modules.shell
        except ImportError as error:
            raise MachineError(f"pyoutline is not installed ({error}); run `pip install 'unwire[farm]'`") from error
        except Exception as error:  # Both libraries read the user's config on import, without validating it.
            raise InputError(f"OpenCue cannot use your opencue.yaml or outline.cfg: {error}") from error
        self._outline = outline
        if re.search(r'#\w+#|["%]', options.executable):
            raise InputError(
                "OpenCue would rewrite this --executable; use a path without #, % or quotes", options.executable
            )

    def write(self, jobs: Sequence[ChunkedJob]) -> list[Path]:
        for job in jobs:
            write_text(
                self._get_spec_path(job), self._outline.backend.cue.serialize_simple(self._build_launcher(job)) + "\n"
            )
        return [self._get_spec_path(job) for job in jobs]

    def get_unavailable_reason(self) -> str | None:
        # By default, pycue would connect to the example hosts in its bundled config.
        if os.environ.get("CUEBOT_HOSTS") or "cuebot.facility" in _read_user_config():
            return None
        return "no Cuebot is configured in CUEBOT_HOSTS or opencue.yaml"

    def send(self, job: ChunkedJob) -> Iterator[str]:
        import opencue

        try:
            launched = opencue.api.launchSpecAndWait(self._get_spec_path(job).read_text("utf-8"))
        except opencue.CueException as error:
            raise make_rejection_error(self.title, str(error), job.directory) from error
        yield from (cue_job.name() for cue_job in launched)

    def describe_retrieval(self, job_ids: Sequence[str]) -> str | None:
        return None

    def _get_spec_path(self, job: ChunkedJob) -> Path:
        return self._options.directory / f"{job.name}.xml"

    def _build_launcher(self, job: ChunkedJob) -> Any:
        outline = self._outline
        script = outline.Outline(job.name)
        # OpenCue passes only the first frame of a chunk.
        command = self._format_command(job, "render", "--frames=#IFRAME#", f"--count={job.chunk_size}")
        render_layer = self._build_layer("render", command, format_frame_range(job.frames, "x"), job.chunk_size)
        render_layer.add_output("frames", job.manifest.output)
        script.add_layer(render_layer)
        if job.manifest.qc_directory:
            # The Cuebot requires layer names of at least three characters.
            qc_layer = self._build_layer("tech_check", self._format_command(job, "qc"), "1", 1)
            script.add_layer(qc_layer)
            qc_layer.depend_all(render_layer)
        flags = {} if self._options.priority is None else {"priority": self._options.priority}
        return outline.cuerun.OutlineLauncher(script, nomail=True, **flags)

    def _build_layer(self, name: str, command: str, frames: str, chunk_size: int) -> Any:
        options = self._options
        resources = {"cores": options.cores or _DEFAULT_CORES, "memory": _LAYER_MEMORY, "threadable": True}
        resources |= {"gpus": 1} if options.device == "cuda" else {}
        resources |= {"tags": [options.pool]} if options.pool else {}
        return self._outline.modules.shell.Shell(name, command=command, range=frames, chunk=chunk_size, **resources)

    def _format_command(self, job: ChunkedJob, kind: str, *arguments: str) -> str:
        """The Cuebot expands #TOKENS#, then sh or cmd parses the result."""
        options = self._options
        executable = (
            f'"{options.executable}"' if is_windows_path(options.executable) else shlex.quote(options.executable)
        )
        paths = map(encode_path, PathMapper(options.aliases).expand_aliases(job.directory.as_posix()))
        return " ".join([executable, "task", kind, *paths, *arguments, *options.thread_arguments, "--farm=opencue"])


def _read_user_config() -> dict[str, Any]:
    """Read the user's opencue.yaml from the locations that pycue searches."""
    from opencue.config import config_base_directory

    names = [os.environ.get(name, "") for name in ("OPENCUE_CONFIG_FILE", "OPENCUE_CONF")]
    files = [*map(Path, filter(None, names)), Path(config_base_directory(), "opencue.yaml")]
    return next((yaml.safe_load(file.read_bytes()) or {} for file in files if file.is_file()), {})
