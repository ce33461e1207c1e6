"""job.json: the inputs and settings that a job was submitted with. docs/farm.md describes the format."""

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unwire.errors import InputError
from unwire.plates.sequence import parse_frames
from unwire.plates.view_patterns import substitute_view
from unwire.shot.text import read_bytes

MANIFEST_FILE_NAME = "job.json"
FORMAT_VERSION = 1
_VERSION_KEY = "unwire_job"
_MAX_FILE_BYTES = 2**28
# Stored JSON key -> field name, in file order. The keys are part of the format and must not change.
_SEQUENCE_KEYS = {"pattern": "pattern", "offset": "offset", "sampled": "sampled", "frames": "digests", "view": "view"}
_MANIFEST_KEYS = {
    "shot": "shot_file_name",
    "title": "title",
    "frames": "frame_range",
    "engine": "engine_version",
    "device": "device",
    "weights": "weight_digests",
    "libraries": "library_versions",
    "colour_config": "colour_config",
    "colour_transform": "colour_transform",
    "luts": "luts",
    "output": "output",
    "overwrite": "overwrite",
    "qc": "qc_directory",
    "places": "external_paths",
    "aliases": "aliases",
    "copies": "copy_digests",
    "sequences": "sequences",
}


@dataclass(frozen=True)
class InputSequence:
    """A sequence, with a digest for each frame number. Plate frame N uses its frame N + `offset`.

    `view` replaces the view tokens in `pattern`.
    """

    pattern: str
    offset: int
    sampled: bool
    digests: dict[str, str]
    view: str | None = None

    def resolve_view(self, pattern: Path) -> Path:
        """Substitute this sequence's view in `pattern`, which is `self.pattern` after path mapping."""
        return substitute_view(pattern, self.view)


@dataclass(frozen=True, kw_only=True)
class JobManifest:
    """Paths use forward slashes. `external_paths` are the submitting machine's; all others are relative to the job."""

    shot_file_name: str
    title: str
    frame_range: str
    engine_version: str
    device: str
    weight_digests: dict[str, str]
    library_versions: dict[str, str]
    colour_config: str | None
    colour_transform: str
    luts: list[str]
    output: str
    overwrite: bool
    qc_directory: str | None
    external_paths: list[str]
    aliases: list[tuple[str, str]]
    copy_digests: dict[str, str]
    sequences: list[InputSequence]

    def list_outputs(self, output: Path) -> list[Path]:
        """Return `output`, which is `self.output` after path mapping, for each view that has its own files."""
        plates = [sequence for sequence in self.sequences if sequence.pattern == self.sequences[0].pattern]
        return list(dict.fromkeys(plate.resolve_view(output) for plate in plates))

    def dumps(self) -> str:
        stored = {_VERSION_KEY: FORMAT_VERSION, **_to_stored_keys(self, _MANIFEST_KEYS)}
        return json.dumps(stored, indent=1, default=lambda sequence: _to_stored_keys(sequence, _SEQUENCE_KEYS)) + "\n"

    def format_directory_name(self) -> str:
        return f"{make_slug(self.title)}_{_compute_digest(self.dumps().encode())}"


@dataclass(frozen=True)
class FarmJob:
    """The name of `directory` ends in the manifest's digest, so a different job never overwrites it."""

    directory: Path
    manifest: JobManifest

    @property
    def name(self) -> str:
        """Only letters, digits and underscores, which every scheduler accepts."""
        return self.directory.name

    @property
    def frames(self) -> list[int]:
        return parse_frames(self.manifest.frame_range)

    @classmethod
    def load(cls, directory: Path) -> FarmJob:
        """Raise InputError if the manifest is unreadable, was modified, or has a newer format."""
        contents = read_bytes(directory / MANIFEST_FILE_NAME, _MAX_FILE_BYTES)
        if not directory.name.endswith(_compute_digest(contents)):
            raise InputError("the job has been edited or renamed since it was submitted; submit it again", directory)
        stored = json.loads(contents)
        if (version := stored.pop(_VERSION_KEY)) > FORMAT_VERSION:
            cause = f"written in format {version} by a newer Unwire; this version reads up to {FORMAT_VERSION}"
            raise InputError(cause, directory)
        stored["sequences"] = [InputSequence(**_to_fields(entry, _SEQUENCE_KEYS)) for entry in stored["sequences"]]
        return cls(directory, JobManifest(**_to_fields(stored, _MANIFEST_KEYS)))


@dataclass(frozen=True)
class ChunkedJob(FarmJob):
    """`chunk_size`, the frames per task, affects no pixel and so is not in the manifest."""

    chunk_size: int


def make_slug(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "_", text)[:40].strip("_") or "shot"


def _to_stored_keys(record: object, field_by_key: dict[str, str]) -> dict[str, Any]:
    return {key: getattr(record, field) for key, field in field_by_key.items()}


def _to_fields(stored: dict[str, Any], field_by_key: dict[str, str]) -> dict[str, Any]:
    return {field_by_key[key]: value for key, value in stored.items()}


def _compute_digest(contents: bytes) -> str:
    return hashlib.sha256(contents).hexdigest()[:12]
