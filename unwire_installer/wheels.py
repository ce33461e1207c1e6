"""Downloads the wheels for another platform, for offline installation.

uv resolves the versions, because pip evaluates environment markers for the local machine even with --platform.
"""

from __future__ import annotations

import argparse
import ast
import contextlib
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Iterator

from unwire_installer.environment import PYTHON_VERSION, SOURCE_DIRECTORY, make_environment
from unwire_installer.packages import build_wheel, list_extras
from unwire_installer.platforms import MACOS_VERSION, PLATFORMS, Platform, Target
from unwire_installer.processes import InstallError, capture_output, get_clean_environ, run_step


class Downloader:
    """`python` has pip and uv. `project` is a pyproject.toml, and `version` is the target's Python."""

    def __init__(self, python: Path, project: Path, version: str) -> None:
        self.python = python
        self._project = project
        self._version = version
        self._pip_settings = _read_pip_settings(python)

    def resolve_platform(
        self, platform: Platform, extra_sets: list[list[str]], qt: bool
    ) -> list[tuple[Target, list[str]]]:
        """Return the pinned requirements of each of `extra_sets`, and of Qt, with the targets that they are for."""
        pins = {pin for extras in extra_sets for pin in self._resolve_target(platform.engine, extras)}
        groups = [(platform.engine, sorted(pins))]
        if qt:
            # Qt needs a newer system than the engine, whose own wheels must still suit the older one.
            engine_names = {pin.partition("==")[0] for pin in pins}
            qt_pins = self._resolve_target(platform.qt, ["ui"])
            groups.append((platform.qt, [pin for pin in qt_pins if pin.partition("==")[0] not in engine_names]))
        return groups

    def download_pins(self, target: Target, pins: list[str], directory: Path) -> None:
        options: list[str | Path] = ["--quiet", "--no-deps", "--only-binary=:all:", "--dest", directory]
        options += [f"--python-version={self._version}", *(f"--platform={tag}" for tag in target.pip_tags)]
        description = f"Downloading {len(pins)} packages for {target.uv_platform}"
        run_step(description, self.python, "-m", "pip", "download", *options, *pins)

    def _resolve_target(self, target: Target, extras: list[str]) -> list[str]:
        settings = self._pip_settings
        command = [str(self.python), "-m", "uv", "pip", "compile", str(self._project), f"--python={self.python}"]
        command += ["--quiet", "--no-config", "--no-header", "--no-annotate", "--only-binary=:all:", "--system-certs"]
        command += [f"--python-version={self._version}", f"--python-platform={target.uv_platform}"]
        command += [f"--extra={extra}" for extra in extras]
        # Search the same places as pip, in the same way. The URLs may contain passwords, so they are not arguments.
        command += ["--index-strategy=unsafe-best-match"]
        command += ["--no-index"] * (settings.get("no-index", "").lower() in ("1", "on", "true", "yes"))
        variables = {
            "UV_DEFAULT_INDEX": settings.get("index-url"),
            "UV_INDEX": " ".join(settings.get("extra-index-url", "").split()),
            "UV_FIND_LINKS": ",".join(settings.get("find-links", "").split()),
            "UV_INSECURE_HOST": " ".join(settings.get("trusted-host", "").split()),
            "SSL_CERT_FILE": settings.get("cert"),
            "ALL_PROXY": settings.get("proxy"),
            "MACOSX_DEPLOYMENT_TARGET": MACOS_VERSION,
        }
        environment = {**get_clean_environ(), **{name: value for name, value in variables.items() if value}}
        result = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=environment)
        if result.returncode:
            raise InstallError(f"unwire[{','.join(extras)}] does not resolve for {target.uv_platform}; see above")
        return result.stdout.split()


def _read_pip_settings(python: Path) -> dict[str, str]:
    """Return the settings of `pip download`, by option name."""
    lines = (capture_output(python, "-m", "pip", "config", "list") or "").splitlines()
    values = dict(line.split("=", 1) for line in lines if "=" in line)
    return {
        key[len(section) :]: ast.literal_eval(value)
        for section in ("global.", "download.", ":env:.")
        for key, value in values.items()
        if key.startswith(section)
    }


@contextlib.contextmanager
def _open_downloader(version: str) -> Iterator[Downloader]:
    project = SOURCE_DIRECTORY / "pyproject.toml"
    if not project.exists():
        raise InstallError(f"{SOURCE_DIRECTORY} does not contain Unwire's source; run `wheels` in a checkout")
    with tempfile.TemporaryDirectory() as temp_directory:
        python = make_environment(Path(temp_directory))
        run_step("Installing uv", python, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "uv>=0.14")
        yield Downloader(python, project, version)


def _list_extra_sets(has_cuda: bool, options: argparse.Namespace) -> list[list[str]]:
    # A CUDA directory must also install on machines without a GPU.
    return [list_extras(device, options) for device in ["cpu"] + ["cuda"] * has_cuda]


def check_platforms(options: argparse.Namespace) -> None:
    """Raise InstallError unless every package has a wheel for `options.platform`, or else for each platform."""
    with _open_downloader(options.python) as downloader:
        for name in [options.platform] if options.platform else PLATFORMS:
            platform = PLATFORMS[name]
            extra_sets = _list_extra_sets(platform.has_cuda and options.device != "cpu", options)
            groups = downloader.resolve_platform(platform, extra_sets, not options.no_ui)
            print(f"{name}: {sum(len(pins) for _, pins in groups)} packages resolve", flush=True)


def download_wheels(options: argparse.Namespace) -> None:
    if options.platform is None:
        raise InstallError(f"specify the platform: --platform {'|'.join(PLATFORMS)}")
    platform, directory = PLATFORMS[options.platform], (options.output or Path("wheels", options.platform)).resolve()
    if options.device == "cuda" and not platform.has_cuda:
        raise InstallError(f"ONNX Runtime has no CUDA build for {options.platform}")
    with _open_downloader(options.python) as downloader:
        extra_sets = _list_extra_sets(options.device == "cuda", options)
        for target, pins in downloader.resolve_platform(platform, extra_sets, not options.no_ui):
            downloader.download_pins(target, pins, directory)
        build_wheel(downloader.python, directory)
    if directory != SOURCE_DIRECTORY:
        _copy_installer(directory)
    python_option = f" --python {options.python}" * (options.python != PYTHON_VERSION)
    command = f"python install.py demo{python_option}"
    print(f"Copy {directory} to a machine with Python {options.python}, and run `{command}` in it.")


def _copy_installer(directory: Path) -> None:
    for source in (SOURCE_DIRECTORY / "install.py", *Path(__file__).resolve().parent.glob("*.py")):
        copy = directory / source.relative_to(SOURCE_DIRECTORY)
        copy.parent.mkdir(exist_ok=True)
        shutil.copy(source, copy)
