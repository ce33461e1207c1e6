"""One task of a job, on a node: verify that the inputs are unchanged, then render or run QC."""

import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import unwire
from unwire.errors import InputError, MachineError
from unwire.farm import fingerprints
from unwire.farm.job_manifest import MANIFEST_FILE_NAME, FarmJob
from unwire.farm.path_mapping import PathMapper, Rule, count_missing_parents
from unwire.inpainting.references import MAX_FRAME_OFFSET
from unwire.plates.sequence import describe_frames
from unwire.render import Event, Notice, render_steps
from unwire.render.shot_loader import open_plate
from unwire.shot import Shot, schema

if TYPE_CHECKING:
    from unwire.qc.run import QcCompleted

_UNREACHABLE_MESSAGE = "this machine cannot reach the directory; mount it, or map its path"


class Task:
    """`job_paths` are alternative paths of the job directory, of which one must exist on this node.

    `mapped` are the manifest's `external_paths` as the scheduler mapped them; `rules` are applied here instead.
    The caller must select `colour_config` for the process before it runs any steps.
    Raises InputError if the job has changed, and MachineError if this node cannot run it.
    """

    def __init__(self, job_paths: Sequence[str], mapped: Sequence[str] = (), rules: Sequence[Rule] = ()) -> None:
        mapped_paths = [Path(PathMapper(rules=rules).apply_scheduler_mapping(name) or name) for name in job_paths]
        # The scheduler may have mapped it already.
        candidates = (*map(Path, job_paths), *mapped_paths)
        existing = (path for path in candidates if os.path.isfile(path / MANIFEST_FILE_NAME))  # noqa: PTH113
        if (directory := next(existing, None)) is None:
            raise MachineError(f"there is no job here, or {_UNREACHABLE_MESSAGE}", mapped_paths[0])
        self.job = FarmJob.load(directory.resolve())
        self.manifest = manifest = self.job.manifest
        if mapped and len(mapped) != (path_count := len(manifest.external_paths)):
            raise InputError(f"the job has {path_count} paths to map, and --path gives {len(mapped)}", directory)
        self._mapper = PathMapper(manifest.aliases, rules, dict(zip(manifest.external_paths, mapped, strict=False)))
        self._check_engine()
        self._check_copies()
        fields = json.loads((self.job.directory / manifest.shot_file_name).read_bytes())
        del fields["unwire"]
        self.shot: Shot = schema.from_json(Shot, fields, self._resolve_path)
        self._path_mapping = self.shot.plate.parent, Path(fields["plate"]).parent
        self._check_weights()
        config = manifest.colour_config or ""
        self.colour_config = str(self._resolve_path(config)) if config in manifest.external_paths else config

    def select_frames(self, frames: Sequence[int] | None, count: int | None = None) -> list[int]:
        """Return the job's frames that are in `frames`, or `count` of the job's frames from the first of those."""
        job_frames = self.job.frames
        selected = job_frames if frames is None else sorted(set(job_frames) & set(frames))
        if not selected:
            cause = f"the job has frames {describe_frames(job_frames)}, and not {describe_frames(frames or ())}"
            raise InputError(cause, self.job.directory)
        return selected if count is None else job_frames[job_frames.index(selected[0]) :][:count]

    def render_steps(self, frames: list[int], threads: int) -> Iterator[Event]:
        manifest = self.manifest
        first_output = manifest.list_outputs(self._resolve_path(manifest.output))[0]
        yield from self._prepare_run(frames, first_output.parent, manifest.output)
        yield from render_steps(
            self.shot,
            frames=frames,
            device=manifest.device,
            threads=threads,
            overwrite=manifest.overwrite,
            path_mapping=self._path_mapping,
        )
        # An input that was replaced during the render may have affected these frames.
        self._check_inputs(frames)

    def run_qc_steps(self, threads: int) -> Iterator[Event | QcCompleted]:
        from unwire.qc.run import QcOptions, run_qc_steps

        manifest = self.manifest
        frames = self.job.frames
        if manifest.qc_directory is None:
            raise InputError("the job was submitted with --no-qc", self.job.directory)
        directory = self._resolve_path(manifest.qc_directory)
        yield from self._prepare_run(frames, directory, manifest.qc_directory)
        shot_file = self.job.directory / manifest.shot_file_name
        options = QcOptions(
            shot_file=shot_file, frames=frames, device=manifest.device, threads=threads, overwrite=manifest.overwrite
        )
        yield from run_qc_steps(self.shot, self._resolve_path(manifest.output), directory, options)

    def _resolve_path(self, path: str) -> Path:
        return self._mapper.resolve_path(path) if path in self.manifest.external_paths else self.job.directory / path

    def _prepare_run(self, frames: list[int], directory: Path, external_path: str) -> Iterator[Notice]:
        """Validate the node. `directory` is the output directory, mapped from the manifest's `external_path`."""
        self._check_inputs(frames)
        is_mapped = self._mapper.apply_scheduler_mapping(external_path)
        if not directory.is_absolute() or (count_missing_parents(directory) and not is_mapped):
            raise MachineError(_UNREACHABLE_MESSAGE, directory)
        self._check_colour()
        local = fingerprints.get_library_versions()
        for name, version in self.manifest.library_versions.items():
            if local.get(name) != version:
                yield Notice(f"{name} is {local.get(name)} here, {version} at submission; pixels may differ slightly")

    def _check_engine(self) -> None:
        if (version := self.manifest.engine_version) != unwire.__version__:
            cause = f"the job is for Unwire {version}, and this machine has {unwire.__version__}"
            raise MachineError(cause, self.job.directory)

    def _check_weights(self) -> None:
        local = fingerprints.hash_weights(self.shot, self.manifest.qc_directory is not None)
        for name, digest in self.manifest.weight_digests.items():
            if local.get(name) != digest:
                cause = f"this machine's {name} is not the one that the job was submitted with"
                raise MachineError(cause, self.job.directory)

    def _check_copies(self) -> None:
        for name, digest in self.manifest.copy_digests.items():
            if fingerprints.hash_file(self.job.directory / name) != digest:
                raise fingerprints.make_changed_error(self.job.directory / name)

    def _check_inputs(self, frames: list[int]) -> None:
        dependencies = {frame + offset for frame in frames for offset in range(-MAX_FRAME_OFFSET, MAX_FRAME_OFFSET + 1)}
        # A clean plate is compared with the frame that it was painted on, at any distance.
        dependencies |= {clean.frame for clean in self.shot.clean_plates if clean.frame is not None}
        plate_frames = {frame for frame in dependencies if frame in self.shot.frames}
        for sequence in self.manifest.sequences:
            if count_missing_parents(pattern := sequence.resolve_view(self._resolve_path(sequence.pattern))):
                raise MachineError(_UNREACHABLE_MESSAGE, pattern.parent)
            fingerprints.check_unchanged(sequence, pattern, plate_frames)

    def _check_colour(self) -> None:
        config = self.colour_config
        if self.manifest.colour_config in self.manifest.external_paths and not os.path.isfile(config):  # noqa: PTH113
            raise MachineError("this machine cannot reach the colour config; mount it, or map its path", config)
        plate = open_plate(self.shot)
        try:
            encoding = plate.encoding
        except InputError as error:
            # The colour space was valid at submission, so this node is probably missing a LUT.
            raise MachineError(error.cause, error.path, error.frame) from error
        if encoding.identity != self.manifest.colour_transform:
            cause = f"{encoding.name!r} is not the transform that the job was submitted with"
            raise MachineError(f"{cause}: the config has been edited, or OpenColorIO differs here", config or None)
