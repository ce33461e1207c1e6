"""Stored paths: relative to the shot file, with forward slashes on every platform."""

from __future__ import annotations

import os
from pathlib import Path, PureWindowsPath


def expand_user(path: str | os.PathLike[str]) -> Path:
    """Replace a leading ~ with the home directory. `Path.expanduser` would raise on a name such as ~old.exr."""
    return Path(os.path.expanduser(path))  # noqa: PTH111


def resolve_path(stored_path: str, directory: Path) -> Path:
    """Resolve `stored_path` against `directory`. A path with a drive letter or UNC share is returned unchanged."""
    stored_path = os.path.expanduser(stored_path.replace("\\", "/"))  # noqa: PTH111 (Path.expanduser raises on ~old.exr)
    if PureWindowsPath(stored_path).drive:
        return Path(stored_path)
    return Path(os.path.normpath(directory.resolve() / stored_path))


def format_relative_path(path: Path, directory: Path) -> str:
    """Return the stored form of `path` for a shot file in `directory`."""
    path = expand_user(path)
    if os.name != "nt" and PureWindowsPath(str(path)).drive:
        return path.as_posix()
    try:
        stored_path = os.path.relpath(path, directory)
        # ".." from a symlinked directory resolves to the parent of the link's target.
        if resolve_path(stored_path, directory).resolve() != path.resolve():
            stored_path = os.path.relpath(path.parent.resolve() / path.name, directory.resolve())
    except ValueError:  # On another drive.
        stored_path = str(path.absolute())
    # Without the prefix, `resolve_path` would take a directory named ~ for the home directory.
    return ("./" if stored_path.startswith("~") else "") + Path(stored_path).as_posix()
