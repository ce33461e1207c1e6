"""manifest.json: the files of a version and their provenance. docs/publish.md describes the format."""

import platform
from collections import defaultdict
from collections.abc import Mapping
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import unwire
from unwire.files import MANIFEST_KEY
from unwire.plates.sequence import describe_frames
from unwire.publish.versions import FileEntry
from unwire.qc.report import Report, get_utc_timestamp, serialize_report
from unwire.qc.report_directory import get_user_name
from unwire.shot import Shot, paths, schema

FORMAT_VERSION = 1
_LIBRARIES = ("numpy", "onnxruntime", "onnxruntime-gpu", "opencolorio", "opencv-python-headless", "OpenImageIO")


class Origin(NamedTuple):
    """`kind` is "rendered", "painted" (rendered, then modified) or "external". The rest is frame metadata."""

    kind: str
    version: str | None
    model: str | None
    device: str | None
    engine: str | None

    def to_json(self) -> dict[str, str | None]:
        return dict(zip(("made", "version", "model", "device", "engine"), self, strict=True))


def build_manifest(
    shot: Shot,
    report: Report,
    names: Mapping[str, str],
    origins: Mapping[int, Origin],
    files: list[FileEntry],
    directory: Path,
) -> dict[str, Any]:
    """Return the manifest for a version in `directory`. `names` maps manifest keys to relative paths."""
    by_origin = defaultdict(list)
    for frame, origin in origins.items():
        by_origin[origin].append(frame)
    report_fields = serialize_report(report, directory)
    return {
        MANIFEST_KEY: FORMAT_VERSION,
        "name": report.name,
        "version": report.published_version,
        "created": get_utc_timestamp(),
        "by": get_user_name(),
        "frames": describe_frames(origins, None),
        **names,
        "plate": paths.format_relative_path(shot.plate, directory),
        "colourspace": shot.colourspace,
        "layer": shot.layer,
        "settings": schema.to_json(shot.settings, lambda path: paths.format_relative_path(path, directory)),
        "software": {"unwire": unwire.__version__, "python": platform.python_version(), **_get_library_versions()},
        "origins": [{"frames": describe_frames(frames, None), **x.to_json()} for x, frames in by_origin.items()],
        "qc": {key: report_fields[key] for key in ("created", "version", "detector", "score", "counts")},
        "accepted": [
            {key: x[key] for key in ("id", "frame", "check", "severity")} | {"finding": x["reason"], **x["accepted"]}
            for x in report_fields["findings"]
            if x["accepted"]
        ],
        "files": [{"path": x.path, "bytes": x.byte_count, "sha256": x.sha256} for x in sorted(files)],
    }


def _get_library_versions() -> dict[str, str]:
    return {name: package.version for name in _LIBRARIES for package in metadata.distributions(name=name)}
