"""Copy the host-safe part of Unwire, so that the engine's dependencies never enter a host's import path."""

from __future__ import annotations

import importlib.util
import shutil
from pathlib import Path

from unwire.errors import MachineError

HOST_SAFE_PATHS = tuple(
    f"unwire/{name}" for name in ("__init__.py", "command_events.py", "errors.py", "files.py", "client", "shot")
)
"""These need only the standard library and Python 3.7. `unwire_ui` and the plug-ins are bundled on request."""


def list_host_files(*packages: str) -> dict[str, Path]:
    """Return the files of HOST_SAFE_PATHS and the top-level `packages`, keyed by path relative to the import root."""
    files = {}
    for name in (*HOST_SAFE_PATHS, *packages):
        package = name.partition("/")[0]
        spec = importlib.util.find_spec(package)
        if spec is None or spec.origin is None:
            raise MachineError(f"the package {package} is not installed")
        root = Path(spec.origin).parents[1]
        for path in [root / name, *sorted((root / name).rglob("*"))]:
            relative_path = path.relative_to(root)
            if path.is_file() and "__pycache__" not in relative_path.parts:
                files[relative_path.as_posix()] = path
    return files


def copy_host_files(directory: Path, *packages: str) -> None:
    """Copy `host_files` into `directory`, without removing existing files. Raise MachineError on failure."""
    for relative_path, path in list_host_files(*packages).items():
        try:
            (directory / relative_path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, directory / relative_path)
        except OSError as error:
            raise MachineError(f"cannot write: {error.strerror or error}", directory / relative_path) from error
