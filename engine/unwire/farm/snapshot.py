"""Copying a shot into a job directory, so that later edits do not affect the job."""

import contextlib
import functools
import json
import os
import shutil
import uuid
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import unwire
from unwire.errors import InputError, MachineError
from unwire.farm.fingerprints import can_sample, get_library_versions, hash_file, hash_sequence, hash_weights
from unwire.farm.job_manifest import MANIFEST_FILE_NAME, ChunkedJob, InputSequence, JobManifest
from unwire.farm.path_mapping import PathMapper, count_missing_parents, is_windows_path
from unwire.farm.submit_options import SubmitOptions, choose_chunk_size
from unwire.files import check_not_published, describe_write_error, replace_atomically, retry_while_locked, write_text
from unwire.plates.colour import LINEAR, Encoding
from unwire.plates.image import translate_read_errors
from unwire.plates.sequence import Sequence, describe_frames
from unwire.plates.view_patterns import has_view_token, list_views, substitute_view
from unwire.qc.report_directory import ReportDirectory
from unwire.render.job import RenderOptions
from unwire.render.shot_job import ShotJob
from unwire.render.views import map_mattes, map_region
from unwire.shot import RAFORMER, SUFFIX, FrameRange, MatteSequence, Paint, Shot, Wire, load, schema
from unwire.shot.file import VERSION

_MAX_COPIED_MATTE_BYTES = 4 * 10**6  # Per frame. A larger matte is a channel of a full image, and is not copied.


def _map_paths(shot: Shot, transform: Callable[[str], Path]) -> Shot:
    """Return `shot` with `transform` applied to every path."""
    return schema.from_json(Shot, schema.to_json(shot, Path.as_posix), transform)


class ShotSnapshot:
    """The constructor runs all of a render's validation, and writes nothing."""

    def __init__(self, shot_file: Path, options: SubmitOptions) -> None:
        if shot_file.suffix.lower() != SUFFIX:
            raise InputError(f"a job is made from a {SUFFIX} shot file; make one with `unwire new`", shot_file)
        self._file = shot_file
        self._options = options
        shot = load(shot_file)
        if shot.output is None:
            raise InputError('the shot has no output; set one in the panel, or as "output" in the file', shot_file)
        overrides = tuple(override for override in shot.overrides if override.enabled)
        wires = tuple(map(_strip_disabled_wire, shot.wires))
        self._shot = _map_paths(replace(shot, wires=wires, overrides=overrides), self._resolve_path)
        job = ShotJob(self._shot, RenderOptions(frames=options.frames, device="cpu", overwrite=options.overwrite))
        job.validate_views()
        job.get_network()
        job.find_stale_frames()
        self.frames = job.frames
        self.outputs = [writer.output for writer in job.writers]
        self._views = [view.token for view in job.split.views]
        self._plates = {
            views[0].token: writer.plate for views, writer in zip(job.split.group_by_file(), job.writers, strict=True)
        }
        self._plate = job.writers[0].plate
        size = self._plate.read_header(job.frames[0]).parts[0].geometry.display
        device = options.device if RAFORMER in shot.engines() else "cpu"
        pixel_count = size.width * size.height * len(job.jobs)
        default_size = choose_chunk_size(len(job.frames), pixel_count, shot.settings.quality, device)
        self._chunk_size = options.chunk_size or default_size
        resolved_file = shot_file.parent.resolve() / shot_file.name
        self._qc_directory = ReportDirectory.for_shot_file(resolved_file) if options.qc else None
        if self._qc_directory:
            self._qc_directory.load_replaceable_report(options.overwrite)
        self._staging = options.jobs_directory / f".{uuid.uuid4().hex[:12]}.partial"
        self._copy_digests: dict[str, str] = {}
        self._mattes: dict[MatteSequence, list[InputSequence]] = {}

    def write_job(self) -> ChunkedJob:
        """Create the job directory. On UnwireError, no partial job remains."""
        root = self._options.jobs_directory
        try:
            # Tasks do not create these: a node without the mount would write the frames to its local disk.
            directories = [self._staging, *(output.directory for output in self.outputs)]
            for directory in directories + ([self._qc_directory.path] if self._qc_directory else []):
                check_not_published(directory / MANIFEST_FILE_NAME)
                directory.mkdir(parents=True, exist_ok=True)
            manifest = self._copy_inputs()
            write_text(self._staging / MANIFEST_FILE_NAME, manifest.dumps())
            job = ChunkedJob(root / manifest.format_directory_name(), manifest, self._chunk_size)
            _commit_directory(self._staging, job.directory)
        except OSError as error:
            raise MachineError(describe_write_error(error), error.filename or root) from error
        finally:
            shutil.rmtree(self._staging, ignore_errors=True)
        return job

    def _resolve_path(self, path: str) -> Path:
        resolved = PathMapper(self._options.aliases).resolve_path(path)
        if is_windows_path(resolved.as_posix()) and os.name != "nt" and count_missing_parents(resolved) > 1:
            drive = "/".join(path.split("/")[: 4 if path.startswith("//") else 1])
            cause = f"this machine cannot reach {path}; map it to a local path, such as --map {drive}=/mnt/show"
            raise InputError(cause, self._file)
        return resolved

    def _copy_inputs(self) -> JobManifest:
        shot = self._shot
        options = self._options
        encoding = self._plate.encoding
        existing = sorted({frame for view in self._plates.values() for frame in view.frames if frame in shot.frames})
        model = shot.settings.model
        shot = replace(
            shot,
            # Frames that are added to the plate later must not become reference frames.
            frames=FrameRange(existing[0], existing[-1]),
            settings=replace(shot.settings, model=model and self._copy_input(model)),
            wires=tuple(map_mattes(wire, self._copy_matte) for wire in shot.wires),
            overrides=tuple(map_region(override, self._copy_matte) for override in shot.overrides),
            clean_plates=tuple(replace(clean, file=self._copy_input(clean.file)) for clean in shot.clean_plates),
        )
        name = self._file.name
        paths: list[Path] = []

        def record_path(path: Path) -> str:
            paths.append(path)
            return path.as_posix()

        write_text(self._staging / name, json.dumps({"unwire": VERSION, **schema.to_json(shot, record_path)}) + "\n")
        config = _get_colour_config() if encoding.name != LINEAR else None
        qc = self._qc_directory.path.as_posix() if self._qc_directory else None
        external_paths = [path.as_posix() for path in paths if path.is_absolute()] + ([qc] if qc else [])
        external_paths += [config] if config and Path(config).is_absolute() else []
        assert shot.output
        return JobManifest(
            shot_file_name=name,
            title=_format_title(self._file),
            frame_range=describe_frames(self.frames, None),
            engine_version=unwire.__version__,
            device=options.device,
            weight_digests=hash_weights(shot, options.qc),
            library_versions=get_library_versions(),
            colour_config=config,
            colour_transform=encoding.identity,
            luts=_list_luts(config, encoding) if config in external_paths else [],
            output=shot.output.as_posix(),
            overwrite=options.overwrite,
            qc_directory=qc,
            external_paths=list(dict.fromkeys(external_paths)),
            aliases=list(options.aliases),
            copy_digests={name: hash_file(self._staging / name), **self._copy_digests},
            sequences=[
                *(self._hash_plate(view) for view in self._plates),
                *(sequence for views in self._mattes.values() for sequence in views),
            ],
        )

    def _hash_plate(self, view: str | None) -> InputSequence:
        plate = self._plates[view]
        shot = self._shot
        frames = [frame for frame in plate.frames if frame in shot.frames]
        sampled = can_sample(plate.sequence.get_path(frames[0]))
        return replace(hash_sequence(shot.plate.as_posix(), plate.sequence, frames, 0, sampled), view=view)

    def _list_view_sequences(self, name: Path) -> dict[str | None, Sequence]:
        """Return the sequence of each view that has files. The only key is None if `name` has no view token."""
        if not has_view_token(name):
            return {None: Sequence.parse(name)}
        sequences: dict[str | None, Sequence] = {}
        for view in filter(None, self._views):
            # Validation has passed, so a view without files does not use `name`.
            with contextlib.suppress(InputError):
                (sequence := Sequence.parse(substitute_view(name, view))).list_frames()
                sequences[view] = sequence
        return sequences

    def _copy_matte(self, matte: MatteSequence) -> MatteSequence:
        if matte not in self._mattes:
            pattern = matte.pattern
            sequences = self._list_view_sequences(pattern)
            if not sequences:
                # Only a disabled wire gets here: its matte has none of the plate's views.
                return matte
            frames = {view: sequence.list_frames() for view, sequence in sequences.items()}
            files = [(view, file) for view, sequence in sequences.items() for file in sequence.list_files(frames[view])]
            if sum(_get_file_size(file) for _, file in files) <= _MAX_COPIED_MATTE_BYTES * len(files):
                directory = Path("mattes", str(len(self._mattes) + 1))
                for view, file in files:
                    _copy_file(file, self._staging / directory / (view or "") / file.name)
                pattern = directory / (sequences[None].format_name() if None in sequences else f"%V/{pattern.name}")
                sequences = {
                    view: replace(sequence, directory=self._staging / directory / (view or ""))
                    for view, sequence in sequences.items()
                }
            self._mattes[matte] = [
                replace(hash_sequence(pattern.as_posix(), sequence, frames[view], matte.offset, False), view=view)
                for view, sequence in sequences.items()
            ]
        return replace(matte, pattern=Path(self._mattes[matte][0].pattern))

    def _copy_input(self, file: Path) -> Path:
        views = list(self._list_view_sequences(file)) if has_view_token(file) else [None]
        name = Path("files", str(len(self._copy_digests) + 1), "%V" if has_view_token(file) else "", file.name)
        for view in views:
            source, copy = substitute_view(file, view), substitute_view(name, view)
            _copy_file(source, self._staging / copy)
            self._copy_digests[copy.as_posix()] = hash_file(self._staging / copy)
        return name


def _strip_disabled_wire(wire: Wire) -> Wire:
    """A disabled wire is only excluded from reference frames, so it needs no holdout, and its matte may be missing."""
    if wire.enabled:
        return wire
    if isinstance(wire.source, MatteSequence):
        try:
            list_views(wire.source.pattern) or Sequence.parse(wire.source.pattern).list_frames()
        except InputError:
            return replace(wire, source=Paint(), holdout=None)
    return replace(wire, holdout=None)


def _format_title(shot_file: Path) -> str:
    """Return a display title that distinguishes sh010/shot.unwire from sh020/shot.unwire."""
    name = shot_file.stem if shot_file.stem != "shot" else shot_file.parent.resolve().name
    return " ".join(name.split()) or "shot"


def _get_colour_config() -> str | None:
    """Return $OCIO: an absolute file path, or the name of a built-in config."""
    config = os.environ.get("OCIO") or None
    return Path(config).absolute().as_posix() if config and Path(config).is_file() else config


def _list_luts(config_file: str | None, encoding: Encoding) -> list[str]:
    """Return the files that the plate's colour transform reads."""
    import PyOpenColorIO as ocio

    try:
        config = ocio.Config.CreateFromFile(config_file)
        spaces = encoding.name, encoding.linear_space
        processors = config.getProcessor(*spaces), config.getProcessor(*spaces[::-1])
    except ocio.Exception, ocio.ExceptionMissingFile:
        # The plate has opened, so its colour space is a built-in one.
        return []
    return sorted(
        {Path(file).as_posix() for processor in processors for file in processor.getProcessorMetadata().getFiles()}
    )


def _get_file_size(file: Path) -> int:
    with translate_read_errors(file, None):
        return file.stat().st_size


def _copy_file(source: Path, copy: Path) -> None:
    with translate_read_errors(source, None):
        contents = source.read_bytes()
    with replace_atomically(copy) as partial:
        partial.write_bytes(contents)


def _commit_directory(staging: Path, directory: Path) -> None:
    try:
        retry_while_locked(lambda: staging.rename(directory))
    except OSError:
        if not directory.is_dir():
            raise
        # An identical job exists and may be running, so replace only its missing or modified files.
        for file in [path for path in staging.rglob("*") if path.is_file()]:
            target = directory / file.relative_to(staging)
            if not target.is_file() or hash_file(target) != hash_file(file):
                target.parent.mkdir(parents=True, exist_ok=True)
                retry_while_locked(functools.partial(file.replace, target))
