"""Output files: writing frames with metadata, and checking whether existing files may be replaced."""

import contextlib
import enum
import json
import shutil
import tempfile
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from unwire.errors import ErrorCode, InputError, MachineError, is_out_of_memory
from unwire.files import check_not_published, get_file_id, get_temporary_prefix, write_text
from unwire.plates import exr
from unwire.plates.formats import FormatError
from unwire.plates.image import compute_file_digest, read_channels, read_header, translate_read_errors
from unwire.plates.movie import result as movie_result
from unwire.plates.movie.frame_path import MOVIE_FORMAT
from unwire.plates.plate import PlateImage
from unwire.plates.sequence import Sequence
from unwire.plates.write import (
    ATTRIBUTE_PREFIX,
    PIXELS_DIGEST,
    Replacement,
    compute_pixels_digest,
    rewrite_exr,
    rewrite_non_exr,
)

Metadata = Mapping[str, str]
"""The unwire/* attributes. For formats other than EXR, they are stored in sidecar files."""

KIND_ATTRIBUTE = ATTRIBUTE_PREFIX + "kind"
_SIDECAR_DIRECTORY = ".unwire-stamps"
_STALE_SECONDS = 3600


class OutputConflictError(InputError):
    """An output path holds a file that this command did not write. `overwrite` allows replacing it."""

    code = ErrorCode.OUTPUT_EXISTS


class OutputState(enum.Enum):
    MISSING = enum.auto()
    """The file is absent, empty or corrupt."""
    UNMODIFIED = enum.auto()
    MODIFIED = enum.auto()
    """Written by Unwire, and changed since."""
    FOREIGN = enum.auto()


def write_frame(
    path: Path,
    image: PlateImage,
    replacements: list[Replacement],
    metadata: Metadata,
    compression: str | None,
    draft_mode: bool = False,
) -> None:
    if image.header.format == "openexr":
        rewrite_exr(path, image, replacements, metadata, compression, draft_mode)
        return
    if image.header.linearised_from:
        movie_result.write_linear_result(path, image, replacements, metadata)
        return
    sidecar_paths = []

    def write_sidecar(frame_path: Path) -> None:
        # The sidecar is named by content digest and written first, so the frame has metadata after any crash.
        sidecar_paths.append(_get_sidecar_path(path, compute_file_digest(frame_path)))
        write_text(sidecar_paths[0], json.dumps(dict(metadata), indent=1))

    write_image = movie_result.write_encoded_result if image.header.format == MOVIE_FORMAT else rewrite_non_exr
    write_image(path, image, replacements, write_sidecar)
    for other_path in sidecar_paths[0].parent.iterdir():
        if other_path != sidecar_paths[0]:
            _remove_if_stale(other_path)


def _remove_if_stale(path: Path) -> None:
    """Delete `path` if it is old. A recent file may belong to another task that is writing the same frame."""
    with contextlib.suppress(OSError):
        if time.time() - path.stat().st_mtime > _STALE_SECONDS:
            path.unlink()


def _get_sidecar_path(path: Path, digest: str) -> Path:
    return path.parent / _SIDECAR_DIRECTORY / path.name / f"{digest[:32]}.json"


def inspect_output(path: Path, frame: int, kind: str) -> tuple[OutputState, Metadata]:
    """Return the state and metadata of `path`, for a command whose outputs have the given `kind` attribute."""
    if not path.exists():
        return OutputState.MISSING, {}
    with translate_read_errors(path, frame), path.open("rb") as file:
        data = file.read(len(exr.MAGIC))
        if data == exr.MAGIC:
            file.seek(0)
            data = file.read()
    if not data:
        return OutputState.MISSING, {}
    if data.startswith(exr.MAGIC):
        try:
            parts = exr.split_parts(data)[1]
        except FormatError:
            return OutputState.MISSING, {}
        values = {name.decode(errors="replace"): value for name, (_, value) in parts[0].header.items()}
        metadata = {name: values[name].decode(errors="replace") for name in values if name.startswith(ATTRIBUTE_PREFIX)}
        if metadata.get(KIND_ATTRIBUTE) != kind:
            return OutputState.FOREIGN, {}
        if metadata.get(PIXELS_DIGEST) == compute_pixels_digest(parts):
            return OutputState.UNMODIFIED, metadata
        return (OutputState.MODIFIED, metadata) if _is_readable(path) else (OutputState.MISSING, {})
    sidecar = _get_sidecar_path(path, compute_file_digest(path, frame))
    with contextlib.suppress(OSError, ValueError, TypeError):
        return OutputState.UNMODIFIED, dict(json.loads(sidecar.read_bytes()))
    has_sidecars = sidecar.parent.exists()
    return OutputState.MISSING if has_sidecars and not _is_readable(path) else OutputState.FOREIGN, {}


def _is_readable(path: Path) -> bool:
    try:
        header = read_header(path)
        for part_index in range(len(header.parts)):
            read_channels(header, part_index, (0,))
    except InputError as error:
        # A memory or I/O error must not classify a user's file as corrupt, which would make it replaceable.
        if is_out_of_memory(error) or isinstance(error.__cause__, OSError):
            raise
        return False
    return True


def check_replaceable(state: OutputState, path: Path, frame: int | None, overwrite: bool) -> None:
    if state in (OutputState.MODIFIED, OutputState.FOREIGN) and not overwrite:
        is_modified = state is OutputState.MODIFIED
        reason = "has been changed since Unwire wrote it" if is_modified else "was not written by this command"
        hint = "; choose another output, or pass --overwrite"
        raise OutputConflictError(f"the file exists and {reason}", path, frame, hint=hint)


def check_not_input(output: Sequence, frames: Iterable[int], sequences: list[Sequence], files: list[Path]) -> None:
    """Raise InputError if `output` is an input, by name or by inode, which detects links and equivalent paths."""
    existing = {key: frame for frame in frames if (key := get_file_id(output.get_path(frame)))}
    if existing:
        for path in [*files, *(sequence.get_path(frame) for sequence in sequences for frame in sequence.list_frames())]:
            if (key := get_file_id(path)) in existing:
                frame = existing[key]
                raise InputError("the output is one of the inputs; choose another name", output.get_path(frame), frame)
    if any(has_same_name(output, sequence) for sequence in sequences):
        raise InputError("the output is one of the inputs; choose another name", str(output))


def has_same_name(sequence: Sequence, other: Sequence) -> bool:
    is_same_directory = sequence.directory.resolve() == other.directory.resolve()
    return is_same_directory and (sequence.name_prefix, sequence.name_suffix) == (other.name_prefix, other.name_suffix)


def prepare_directory(output: Sequence, frame: int, min_bytes: int) -> None:
    """Create the output directory, check that it is writable with `min_bytes` free, and delete stale files."""
    check_not_published(output.get_path(frame), frame)
    try:
        output.directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output.directory, prefix=".").close()
        for path in output.directory.iterdir():
            if path.name.startswith(get_temporary_prefix(output.name_prefix)) and path.suffix == ".partial":
                _remove_if_stale(path)
        usage = shutil.disk_usage(output.directory)
    except OSError as error:
        cause = "the path is a file" if isinstance(error, FileExistsError) else error.strerror
        raise MachineError(f"cannot write to the directory: {cause}", output.get_path(frame), frame) from error
    # Some network file systems report no size at all.
    if usage.total and usage.free < min_bytes:
        sizes = f"{usage.free / 1e6:,.1f} MB is free, and over {min_bytes / 1e6:,.1f} MB is needed"
        raise MachineError(f"not enough disk space: {sizes}", output.get_path(frame), frame)


def check_exr_sequence(output: Sequence, frames: list[int]) -> None:
    if output.suffix != ".exr" or (output.is_still and len(frames) > 1):
        raise InputError("this is written as an EXR sequence; name it like name.####.exr", str(output))
