"""Reading what has been published."""

import json
from dataclasses import dataclass
from pathlib import Path

from unwire.errors import InputError
from unwire.files import MANIFEST_NAME
from unwire.publish.versions import list_versions
from unwire.shot import paths
from unwire.shot.text import read_bytes

_MAX_MANIFEST_BYTES = 2**30


@dataclass(frozen=True)
class PublishedVersion:
    """`name` is the stem of its shot file, and `result_digests` are the SHA-256 of its frames."""

    path: Path
    name: str
    created: str
    plate: Path
    result_digests: frozenset[str]
    accepted_ids: frozenset[str]


def read_version(directory: Path) -> PublishedVersion | None:
    """Return None if `directory` has no readable manifest."""
    try:
        fields = json.loads(read_bytes(directory / MANIFEST_NAME, _MAX_MANIFEST_BYTES))
        return PublishedVersion(
            path=directory,
            name=str(fields["name"]),
            created=str(fields["created"]),
            plate=paths.resolve_path(fields["plate"], directory),
            result_digests=frozenset(file["sha256"] for file in fields["files"] if file["path"].startswith("result/")),
            accepted_ids=frozenset(finding["id"] for finding in fields["accepted"]),
        )
    except InputError, ValueError, KeyError, TypeError, AttributeError:
        return None


def read_last_version(root: Path) -> PublishedVersion | None:
    try:
        versions = list_versions(root)
    except OSError:
        return None
    return read_version(versions[max(versions)]) if versions else None
