"""Runs the programs that the installer calls."""

from __future__ import annotations

import os
import subprocess
from pathlib import Path


class InstallError(Exception):
    pass


def get_clean_environ() -> dict[str, str]:
    """Return os.environ without the variables that would expose a host's or studio's packages."""
    return {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")}


def run_step(description: str, *command: str | Path, directory: Path | None = None) -> None:
    print(f"== {description}", flush=True)
    if subprocess.call([str(arg) for arg in command], cwd=directory, env=get_clean_environ()):
        raise InstallError(f"{description} failed; see the output above")


def capture_output(*command: str | Path) -> str | None:
    """Return the standard output of `command`, or None if it fails."""
    args = [str(arg) for arg in command]
    try:
        result = subprocess.run(
            args, stdin=subprocess.DEVNULL, capture_output=True, timeout=60, env=get_clean_environ()
        )
    except (OSError, subprocess.TimeoutExpired):
        return None
    return None if result.returncode else os.fsdecode(result.stdout).strip()


def command_succeeds(*command: str | Path) -> bool:
    return capture_output(*command) is not None
