"""Hidden files that link a file to something made from it, such as a shot file to its last published version."""

from __future__ import annotations

import os
from pathlib import Path
from urllib.parse import quote

from unwire.files import write_text
from unwire.shot import paths

PUBLISHED, QC, REVIEW = "published", "qc", "review"


def read_link(source: Path, kind: str) -> Path | None:
    """Return the target that `write_link` stored for `source`, or None. The target may no longer exist."""
    try:
        return paths.resolve_path(_get_link_path(source, kind).read_text("utf-8").rstrip("\r\n"), source.parent)
    except (OSError, ValueError):
        return None


def write_link(source: Path, kind: str, target: Path) -> None:
    write_text(_get_link_path(source, kind), paths.format_relative_path(target, source.parent) + "\n")


def format_url(target: Path, directory: Path) -> str:
    """Return the URL of `target` for a page in `directory`. It is relative unless they are on different drives."""
    stored_path = paths.format_relative_path(target, directory)
    return target.absolute().as_uri() if Path(stored_path).is_absolute() else quote(os.fsencode(stored_path))


def _get_link_path(source: Path, kind: str) -> Path:
    return source.with_name(f".{source.name}.{kind}")
