"""Digests of a job's inputs and engine, computed the same way at submission and in a task."""

import hashlib
import os
from pathlib import Path

import cv2
import numba
import numpy as np

from unwire.errors import InputError, MachineError
from unwire.farm.job_manifest import InputSequence
from unwire.plates import exr
from unwire.plates.image import compute_file_digest, translate_read_errors
from unwire.plates.sequence import Sequence
from unwire.render.repair_inputs import get_model_path
from unwire.runtime import detector
from unwire.runtime.devices import import_onnx_runtime
from unwire.runtime.model import compute_model_digest
from unwire.runtime.refiner import BUNDLED_REFINER_PATH
from unwire.runtime.segmenter import BUNDLED_SEGMENTER_PATH
from unwire.shot import RAFORMER, Shot

_SAMPLE_BYTES = 2**16
_FIXED_RATE_COMPRESSIONS = (0, 6, 7)  # EXR's codes for no compression, B44 and B44A


def hash_weights(shot: Shot, with_qc: bool) -> dict[str, str]:
    """Return the digest of each bundled model that the job runs, by file name. A custom model is copied instead."""
    paths = [get_model_path(shot.settings)] if RAFORMER in shot.engines() and not shot.settings.model else []
    paths += [BUNDLED_REFINER_PATH, *[detector.BUNDLED_MODEL_PATH, BUNDLED_SEGMENTER_PATH] * with_qc]
    try:
        return {path.name: compute_model_digest(path) for path in paths}
    except InputError as error:
        raise MachineError(f"{error.cause}; install Unwire again", error.path) from error


def get_library_versions() -> dict[str, str]:
    """Return the versions of the libraries that can affect the least significant bits of a pixel."""
    return {module.__name__: module.__version__ for module in (np, numba, cv2, import_onnx_runtime())}


def can_sample(path: Path) -> bool:
    """Return whether `path` is a variable-rate EXR. An edit changes the offset table at the start of such a file."""
    with translate_read_errors(path, None), path.open("rb") as file:
        if file.read(len(exr.MAGIC)) != exr.MAGIC:
            return False
        return not any(
            exr.get_compression(header) in _FIXED_RATE_COMPRESSIONS for header in exr.read_layout(file).headers
        )


def hash_file(path: Path, frame: int | None = None, sampled: bool = False) -> str:
    """If `sampled`, hash only the file's size and both ends, so that submitting does not read entire plates."""
    if not sampled:
        return compute_file_digest(path, frame)[:32]
    with translate_read_errors(path, frame), path.open("rb") as file:
        head = file.read(_SAMPLE_BYTES)
        size = file.seek(0, os.SEEK_END)
        file.seek(max(0, size - _SAMPLE_BYTES))
        return hashlib.sha256(b"%d %b%b" % (size, head, file.read())).hexdigest()[:32]


def hash_sequence(pattern: str, files: Sequence, frames: list[int], offset: int, sampled: bool) -> InputSequence:
    digests = {str(frame): hash_file(files.get_path(frame), frame, sampled) for frame in frames}
    return InputSequence(pattern, offset, sampled, digests)


def check_unchanged(recorded: InputSequence, pattern: Path, plate_frames: set[int]) -> None:
    """Raise InputError if a file used by `plate_frames` was changed, added or removed since submission."""
    sequence = Sequence.parse(pattern)
    existing_frames = set(sequence.list_frames())
    # A single file may be a still that every plate frame uses.
    still_frames = {int(frame) for frame in recorded.digests} if len(recorded.digests) == 1 else set()
    for frame in sorted(still_frames | {frame + recorded.offset for frame in plate_frames}):
        path = sequence.get_path(frame)
        expected = recorded.digests.get(str(frame))
        actual = hash_file(path, frame, recorded.sampled) if frame in existing_frames else None
        if actual != expected:
            change = "changed" if actual and expected else "added" if actual else "removed"
            raise make_changed_error(path, None if sequence.is_still else frame, change)


def make_changed_error(path: Path, frame: int | None = None, change: str = "changed") -> InputError:
    return InputError(f"the file has been {change} since the job was submitted; submit it again", path, frame)
