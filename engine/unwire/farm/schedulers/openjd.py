"""Open Job Description: a template, which with its asset list is also a job bundle for AWS Deadline Cloud."""

import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from unwire.errors import InputError
from unwire.farm.job_manifest import ChunkedJob, make_slug
from unwire.farm.path_mapping import PathMapper
from unwire.farm.schedulers.common import MAX_ATTEMPTS, format_frame_range, make_rejection_error, run_client
from unwire.farm.submit_options import SubmitOptions
from unwire.files import write_text
from unwire.plates.image import translate_read_errors
from unwire.plates.sequence import Sequence as FileSequence

_TEMPLATE_NAME = "template.yaml"
_ASSETS_NAME = "asset_references.yaml"
_HEADER = "# Written by `unwire submit`.\n"


class OpenJD:
    """The format cannot escape {{, so users' text goes only into the values of parameters, which are never expanded."""

    title = "Deadline Cloud"
    supports_negative_frames = True

    def __init__(self, options: SubmitOptions) -> None:
        self._options = options
        self._client = shutil.which("deadline")
        aliases = PathMapper(options.aliases).expand_aliases(options.jobs_directory.as_posix())[1:]
        self._alias_parameters = {f"Jobs{number}": path for number, path in enumerate(aliases, 2)}
        for path in (options.directory / _TEMPLATE_NAME, options.directory / _ASSETS_NAME):
            with translate_read_errors(path, None):
                if path.exists() and not path.read_bytes().startswith(_HEADER.strip().encode()):
                    raise InputError("the file was not written by this command; choose another directory", path)

    def write(self, jobs: Sequence[ChunkedJob]) -> list[Path]:
        _validate_template(self._build_template(jobs), self._options.directory / _TEMPLATE_NAME)
        self._write_bundle(jobs, self._options.directory)
        return [self._options.directory / _TEMPLATE_NAME]

    def get_unavailable_reason(self) -> str | None:
        return None if self._client else "Deadline Cloud's `deadline` command is not installed"

    def send(self, job: ChunkedJob) -> Iterator[str]:
        """Send each shot as a separate bundle, because a worker downloads all of a job's attachments."""
        options = self._options
        assert self._client
        flags = ["--yes", f"--parameter=Jobs={options.jobs_directory}", f"--max-retries-per-task={MAX_ATTEMPTS - 1}"]
        flags += [f"--priority={options.priority}"] * (options.priority is not None)
        flags += [f"--queue-id={options.pool}"] * bool(options.pool)
        files, directories, outputs = _list_assets([job])
        # With --yes, the client rejects files outside the known asset paths.
        known_paths = _to_unique_strings([file.parent for file in files] + directories + outputs)
        flags += [f"--known-asset-path={path}" for path in known_paths]
        with tempfile.TemporaryDirectory() as bundle:
            self._write_bundle([job], Path(bundle))
            exit_code, output = run_client([self._client, "bundle", "submit", *flags, bundle])
        if exit_code or not (job_ids := re.findall(r"\bjob-[0-9a-f]{32}\b", output)):
            raise make_rejection_error(self.title, output, job.directory)
        yield job_ids[-1]

    def describe_retrieval(self, job_ids: Sequence[str]) -> str | None:
        """Workers upload their outputs to S3, and only the client copies them to the submitting machine."""
        queue_option = f" --queue-id={self._options.pool}" * bool(self._options.pool)
        job_id = job_ids[0] if len(job_ids) == 1 else "ID"
        command = f"deadline job download-output --job-id={job_id}{queue_option}"
        return f"When {'it' if len(job_ids) == 1 else 'each job'} ends, download its frames and report: {command}"

    def _write_bundle(self, jobs: Sequence[ChunkedJob], directory: Path) -> None:
        files, directories, outputs = map(_to_unique_strings, _list_assets(jobs))
        assets = {"inputs": {"filenames": files, "directories": directories}, "outputs": {"directories": outputs}}
        for name, fields in {
            _ASSETS_NAME: {"assetReferences": assets},
            _TEMPLATE_NAME: self._build_template(jobs),
        }.items():
            write_text(directory / name, _HEADER + yaml.safe_dump(fields, sort_keys=False, width=120))

    def _build_template(self, jobs: Sequence[ChunkedJob]) -> dict[str, Any]:
        texts = {"Unwire": self._options.executable} | self._alias_parameters
        jobs_parameter = {"name": "Jobs", "type": "PATH", "objectType": "DIRECTORY", "dataFlow": "NONE"}
        return {
            "specificationVersion": "jobtemplate-2023-09",
            "extensions": ["TASK_CHUNKING"],
            "name": f"Unwire {make_slug(jobs[0].manifest.title)}" + f" and {len(jobs) - 1} more" * (len(jobs) > 1),
            "parameterDefinitions": [
                jobs_parameter | {"default": self._options.jobs_directory.name},
                *({"name": name, "type": "STRING", "default": text} for name, text in texts.items()),
            ],
            "steps": [step for job in jobs for step in self._build_steps(job, f" {job.name}" * (len(jobs) > 1))],
        }

    def _build_steps(self, job: ChunkedJob, suffix: str) -> Iterator[dict[str, Any]]:
        frames = job.frames
        is_contiguous = frames[-1] - frames[0] == len(frames) - 1
        chunks = {
            "defaultTaskCount": job.chunk_size,
            "rangeConstraint": "CONTIGUOUS" if is_contiguous else "NONCONTIGUOUS",
        }
        parameter = {"name": "Frames", "type": "CHUNK[INT]", "range": format_frame_range(frames, ":"), "chunks": chunks}
        yield {
            "name": "Render" + suffix,
            "parameterSpace": {"taskParameterDefinitions": [parameter]},
            **self._build_script(job, "render", "--frames={{Task.Param.Frames}}"),
        }
        if job.manifest.qc_directory:
            yield {
                "name": "QC" + suffix,
                "dependencies": [{"dependsOn": "Render" + suffix}],
                **self._build_script(job, "qc"),
            }

    def _build_script(self, job: ChunkedJob, kind: str, *flags: str) -> dict[str, Any]:
        options = self._options
        roots = [f"{{{{Param.{name}}}}}" for name in ("Jobs", *self._alias_parameters)]
        arguments = ["task", kind, *(f"{root}/{job.name}" for root in roots), *flags, *options.thread_arguments]
        action = {
            "command": "{{Param.Unwire}}",
            "args": [*arguments, "--farm=openjd", "--rules={{Session.PathMappingRulesFile}}"],
            "cancelation": {"mode": "NOTIFY_THEN_TERMINATE", "notifyPeriodInSeconds": 20},
        }
        resources = {"amount.worker.vcpu": options.cores, "amount.worker.gpu": int(options.device == "cuda")}
        amounts = [{"name": name, "min": minimum} for name, minimum in resources.items() if minimum]
        requirements = {"hostRequirements": {"amounts": amounts}} if amounts else {}
        return {"script": {"actions": {"onRun": action}}, **requirements}


def _validate_template(template: dict[str, Any], path: Path) -> None:
    """Validate `template`, such as the length limits on its values, if the openjd library is installed."""
    try:
        from openjd.model import DecodeValidationError, decode_job_template
    except ImportError:
        return
    try:
        decode_job_template(template=template, supported_extensions=template["extensions"])
    except DecodeValidationError as error:
        raise InputError(f"Open Job Description cannot represent this job: {error}", path) from error


def _list_assets(jobs: Sequence[ChunkedJob]) -> tuple[list[Path], list[Path], list[Path]]:
    """Return the input files, input directories and output directories that Deadline Cloud transfers."""
    files, directories, outputs = [], [], []
    for job in jobs:
        manifest = job.manifest
        directories.append(job.directory)
        # Attach files, not the config's directory, which may contain the entire show.
        files += [Path(name) for name in manifest.external_paths if name == manifest.colour_config]
        files += map(Path, manifest.luts)
        for recorded in (entry for entry in manifest.sequences if entry.pattern in manifest.external_paths):
            sequence = FileSequence.parse(recorded.resolve_view(Path(recorded.pattern)))
            files += [sequence.get_path(int(frame)) for frame in recorded.digests]
        outputs += [output.parent for output in manifest.list_outputs(Path(manifest.output))]
        outputs += [Path(manifest.qc_directory)] if manifest.qc_directory else []
    return files, directories, outputs


def _to_unique_strings(paths: list[Path]) -> list[str]:
    return list(dict.fromkeys(map(str, paths)))
