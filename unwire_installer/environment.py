"""Finds a Python, and creates or replaces the virtual environment."""

from __future__ import annotations

import contextlib
import itertools
import os
import platform
import re
import shutil
import sys
from pathlib import Path
from typing import Iterator

from unwire_installer.processes import InstallError, capture_output, command_succeeds, run_step

SOURCE_DIRECTORY = Path(__file__).resolve().parents[1]
PYTHON_VERSION = "3.14"
"""The minimum for Unwire, and the latest version for which ONNX Runtime and OpenColorIO have wheels."""
DEFAULT_ENVIRONMENT = (SOURCE_DIRECTORY / ".venv").resolve()
OWNERSHIP_MARKER = "made-by-unwire.txt"

# Valid in any Python. Free-threaded builds get a "t" suffix, because most packages have no wheels for them.
PRINT_VERSION_SCRIPT = """
import sys, sysconfig
sys.stdout.write("%d.%d" % sys.version_info[:2] + "t" * bool(sysconfig.get_config_var("Py_GIL_DISABLED")))
"""


def get_executable(environment: Path, name: str) -> Path:
    return environment / "Scripts" / f"{name}.exe" if os.name == "nt" else environment / "bin" / name


def iter_python_candidates(version: str) -> Iterator[str | Path | None]:
    yield sys.executable
    # Search every directory, because the first match may be a shim for an inactive Python.
    for name, directory in itertools.product((f"python{version}", "python3", "python"), os.get_exec_path()):
        yield shutil.which(name, path=directory)
    yield capture_output("py", f"-{version}", "-c", "import sys; print(sys.executable)")
    pyenv = Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv", "versions")
    yield from sorted(pyenv.glob(f"{version}*/bin/python"), key=os.path.getmtime, reverse=True)
    yield capture_output("uv", "python", "find", "--system", version)


def find_python(version: str) -> str:
    """Return a Python of `version` that can create virtual environments. Raise InstallError if there is none."""
    python_without_venv = None
    for python in filter(None, iter_python_candidates(version)):
        if capture_output(python, "-c", PRINT_VERSION_SCRIPT) == version:
            if command_succeeds(python, "-c", "import ensurepip, venv"):
                return str(python)
            python_without_venv = python
    if python_without_venv:
        raise InstallError(f"{python_without_venv} has no venv module; install the package python{version}-venv")
    raise InstallError(
        f"Unwire needs Python {version}, and found none. This is {platform.python_version()}.\n"
        f"Install it from python.org, or with `uv python install {version}`, "
        f"`pyenv install {version}` or the system's package python{version}.\n"
        "Then run this again. If it is in a custom location, run install.py with it."
    )


def make_environment(environment: Path, version: str = PYTHON_VERSION) -> Path:
    python = get_executable(environment, "python")
    is_new = not (environment / "pyvenv.cfg").exists()
    if is_new and environment.exists() and any(environment.iterdir()):
        raise InstallError(f"{environment} contains other files; choose an empty directory with --env")
    if not command_succeeds(python, "-m", "pip", "--version"):
        run_step(f"Creating the environment {environment}", find_python(version), "-m", "venv", environment)
        if is_new:
            (environment / OWNERSHIP_MARKER).write_text("`python install.py uninstall` deletes this folder.\n")
    return python


def list_packages(environment: Path, metadata_file: str = "METADATA") -> set[str]:
    """Return the names of the packages that have `metadata_file`. pip writes REQUESTED for explicit installs.

    This reads the files directly, because the environment's Python may no longer exist.
    """
    patterns = ("lib/python*/site-packages", "Lib/site-packages")
    files = (file for pattern in patterns for file in environment.glob(f"{pattern}/*.dist-info/{metadata_file}"))
    return {file.parent.name.split("-")[0].lower() for file in files}


def is_outdated(environment: Path, version: str) -> bool:
    """Return whether `environment` was created by another Python version, or no longer runs `version`."""
    config_path = environment / "pyvenv.cfg"
    if not config_path.exists():
        return False
    creator_version = re.search(rb"^version\w* *= *(\d+\.\d+)", config_path.read_bytes(), re.MULTILINE)
    actual_version = capture_output(get_executable(environment, "python"), "-c", PRINT_VERSION_SCRIPT)
    return actual_version != version or bool(creator_version and creator_version[1].decode() != version)


@contextlib.contextmanager
def back_up_environment(environment: Path, version: str) -> Iterator[None]:
    """Rename `environment` to a backup, and restore it if the body raises.

    The new environment cannot be built elsewhere and moved, because its scripts contain its path.
    """
    extra_packages = ", ".join(
        sorted(list_packages(environment, "REQUESTED") - {"unwire", "pip", "setuptools", "wheel"})
    )
    if extra_packages and environment != DEFAULT_ENVIRONMENT and not (environment / OWNERSHIP_MARKER).exists():
        raise InstallError(
            f"{environment} is not on Python {version}, and contains other packages ({extra_packages}); "
            "choose a new directory with --env"
        )
    find_python(version)
    names = (environment.with_name(f"{environment.name}-old{count or ''}") for count in itertools.count())
    backup = next(name for name in names if not name.exists())
    environment.rename(backup)
    try:
        yield
    except BaseException:
        if environment.exists():
            shutil.rmtree(environment)
        backup.rename(environment)
        print(f"{environment} was restored.")
        raise
    print(f"{environment} is now on Python {version}. You may delete its backup, {backup}.")
    if extra_packages:
        print(f"The backup also has {extra_packages}, which may need reinstalling.")


def remove_environment(environment: Path) -> None:
    if (environment / OWNERSHIP_MARKER).exists():
        shutil.rmtree(environment)
        print(f"Removed {environment}")
    elif environment.exists():
        print(f"{environment} was not created by this installer, so it is left for you to remove.")
