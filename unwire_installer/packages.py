"""Chooses the extras, and installs Unwire and its dependencies with pip."""

from __future__ import annotations

import argparse
import os
import platform
import tempfile
from pathlib import Path

from unwire_installer.environment import (
    SOURCE_DIRECTORY,
    back_up_environment,
    is_outdated,
    list_packages,
    make_environment,
)
from unwire_installer.platforms import get_missing_qt_reason
from unwire_installer.processes import InstallError, command_succeeds, run_step

RUNTIMES = {"cpu": "onnxruntime", "cuda": "onnxruntime-gpu"}


def build_wheel(python: Path, directory: Path) -> Path:
    if not (SOURCE_DIRECTORY / "pyproject.toml").exists():
        raise InstallError(f"{SOURCE_DIRECTORY} contains neither Unwire's source nor its wheel")
    options: list[str | Path] = ["--quiet", "--no-deps", "--wheel-dir", directory]
    run_step("Building Unwire", python, "-m", "pip", "wheel", *options, SOURCE_DIRECTORY)
    return find_unwire_wheel(directory)


def find_unwire_wheel(directory: Path) -> Path:
    wheels = sorted(directory.glob("unwire-*.whl"), key=os.path.getmtime)
    if not wheels:
        raise InstallError(f"{directory} has no Unwire wheel; create the directory with `python install.py wheels`")
    return wheels[-1]


def choose_device(wheels: Path | None) -> str:
    has_wheel = wheels is None or any(wheels.glob("onnxruntime_gpu-*.whl"))
    has_gpu = platform.machine() in ("x86_64", "AMD64") and command_succeeds("nvidia-smi", "-L")
    return "cuda" if has_wheel and has_gpu else "cpu"


def list_extras(device: str, options: argparse.Namespace) -> list[str]:
    """Return the extras that `options` select, except `ui`, which also depends on the platform."""
    return [device] + ["train"] * (options.train or options.test) + ["test"] * options.test + ["farm"] * options.opencue


def should_install_qt(options: argparse.Namespace, wheels: Path | None) -> bool:
    """Return whether Qt is requested and available. Print the reason if it is only unavailable."""
    if options.no_ui:
        return False
    reason = get_missing_qt_reason()
    if not reason and wheels and not any(path.name.lower().startswith("pyside6") for path in wheels.glob("*.whl")):
        reason = f"{wheels} has no wheel of it"
    if reason:
        print(f"Note: Qt is omitted, because {reason}. Only `unwire view` needs it: Nuke's panel uses Nuke's Qt.")
    return not reason


def install_engine(options: argparse.Namespace) -> None:
    wheels = options.wheels or (SOURCE_DIRECTORY if any(SOURCE_DIRECTORY.glob("unwire-*.whl")) else None)
    if not is_outdated(options.env, options.python):
        install_packages(options, wheels)
        return
    # Keep `unwire train` working after an upgrade.
    options.train |= "torch" in list_packages(options.env) and (wheels is None or any(wheels.glob("torch-*.whl")))
    with back_up_environment(options.env, options.python):
        install_packages(options, wheels)


def install_packages(options: argparse.Namespace, wheels: Path | None) -> None:
    device = choose_device(wheels) if options.device == "auto" else options.device
    python = make_environment(options.env, options.python)
    pip: list[str | Path] = [python, "-m", "pip", "install", "--only-binary", ":all:"]
    if wheels:
        pip += ["--no-index", "--find-links", wheels.resolve()]
    if any(command_succeeds(python, "-m", "pip", "show", name) for name in set(RUNTIMES.values()) - {RUNTIMES[device]}):
        # The two builds share files, so uninstall both before installing one.
        run_step("Changing ONNX Runtime", python, "-m", "pip", "uninstall", "--quiet", "--yes", *RUNTIMES.values())
    with tempfile.TemporaryDirectory() as temp_directory:
        wheel = find_unwire_wheel(wheels).resolve() if wheels else build_wheel(python, Path(temp_directory))
        extras = ",".join(list_extras(device, options) + ["ui"] * should_install_qt(options, wheels))
        run_step(f"Installing packages for the {device.upper()}", *pip, f"{wheel}[{extras}]")
        # The version stays the same between commits, so pip would keep an older copy.
        source: list[str | Path] = ["--editable", SOURCE_DIRECTORY] if options.editable else [wheel]
        run_step("Installing Unwire", *pip, "--quiet", "--no-deps", "--force-reinstall", *source)
