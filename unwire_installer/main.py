"""Installs Unwire in a virtual environment. It needs no compiler, and downloads only packages.
Run it with Python 3.7 or later. It locates Python 3.14 for the environment.

  python install.py            install, add the plug-in to your Nuke, and check the result
  python install.py --nuke DIR the same, with the plug-in in a studio directory on NUKE_PATH
  python install.py --no-ui --no-nuke
                               install only the engine, as on a farm node
  python install.py demo       install, then repair a generated shot
  python install.py test       install, with the test tools, then run the tests
  python install.py uninstall  remove the plug-in and the environment
  python install.py wheels --platform windows
                               download a directory for offline installation

docs/install.md has the details.
"""

from __future__ import annotations

import argparse
import re
import sys
from pathlib import Path

from unwire_installer.environment import (
    DEFAULT_ENVIRONMENT,
    PYTHON_VERSION,
    SOURCE_DIRECTORY,
    get_executable,
    remove_environment,
)
from unwire_installer.nuke_plugin import register_plugin, unregister_plugin
from unwire_installer.packages import install_engine
from unwire_installer.platforms import PLATFORMS
from unwire_installer.processes import InstallError, command_succeeds, run_step
from unwire_installer.wheels import check_platforms, download_wheels


def parse_python_version(text: str) -> str:
    match = re.fullmatch(r"3\.(\d+)(\.\d+)?", text.strip())
    if not match or int(match[1]) < int(PYTHON_VERSION.split(".")[1]):
        raise argparse.ArgumentTypeError(f"Unwire needs Python {PYTHON_VERSION} or a later one, not {text}")
    return f"3.{match[1]}"


def parse_arguments(args: list[str]) -> tuple[argparse.Namespace, list[str]]:
    """Return the parsed options, and the remaining arguments for pytest."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    add_option = parser.add_argument
    add_option("command", nargs="?", default="install", choices=["install", "demo", "test", "wheels", "uninstall"])
    add_option("--env", type=Path, default=DEFAULT_ENVIRONMENT, help="the environment's directory (default: .venv)")
    add_option(
        "--device", choices=["auto", "cpu", "cuda"], default="auto", help="auto: cuda if there is an NVIDIA driver"
    )
    add_option("--train", action="store_true", help="add PyTorch, for `unwire train`")
    add_option("--test", action="store_true", help="add the test tools")
    add_option("--opencue", action="store_true", help="add OpenCue's client, for `unwire submit --farm opencue`")
    add_option("--no-ui", action="store_true", help="omit Qt, which only `unwire view` needs")
    add_option("--editable", action="store_true", help="run from this checkout, for development")
    add_nuke_option = parser.add_mutually_exclusive_group().add_argument
    add_nuke_option(
        "--nuke", type=Path, metavar="DIR", help="a directory on NUKE_PATH for the plug-in (default: ~/.nuke)"
    )
    add_nuke_option("--no-nuke", action="store_true", help="do not install the Nuke plug-in")
    add_option("--keep-env", action="store_true", help="for `uninstall`: remove only the Nuke plug-in")
    add_option("--wheels", type=Path, metavar="DIR", help="install from this directory only, offline")
    add_option("--platform", choices=list(PLATFORMS), help="for `wheels`")
    add_option("--check", action="store_true", help="for `wheels`: only resolve, for --platform or for all platforms")
    add_option(
        "--python",
        type=parse_python_version,
        default=PYTHON_VERSION,
        metavar="X.Y",
        help=f"the Python to use (default: {PYTHON_VERSION})",
    )
    add_option("-o", "--output", type=Path, metavar="DIR", help="the output directory of `wheels` or `demo`")
    options, pytest_args = parser.parse_known_args(args)
    if pytest_args and options.command != "test":
        parser.error(f"unrecognised arguments: {' '.join(pytest_args)}")
    options.env = options.env.expanduser().resolve()
    options.test |= options.command == "test"
    return options, pytest_args


def get_nuke_directory(options: argparse.Namespace) -> Path | None:
    """Return the directory for the Nuke plug-in, or None to skip it. Test installs skip it unless given --nuke."""
    if options.no_nuke or (options.nuke is None and options.test):
        return None
    return (options.nuke or Path.home() / ".nuke").expanduser().absolute()


def add_to_nuke(python: Path, options: argparse.Namespace) -> None:
    directory = get_nuke_directory(options)
    if directory is None:
        return
    try:
        register_plugin(python, directory)
    except (InstallError, OSError) as error:
        message = f"the Nuke plug-in was not added: {error}. Choose a directory on NUKE_PATH with --nuke DIR"
        if options.nuke:
            raise InstallError(message) from None
        # The plug-in was not requested explicitly, and the engine works without it.
        print(f"Note: {message}.")
        return
    if options.nuke:
        print(f"Nuke finds it once {directory} is on NUKE_PATH.")


def uninstall_all(options: argparse.Namespace) -> None:
    directory = get_nuke_directory(options)
    if directory:
        unregister_plugin(directory)
    if not options.keep_env:
        remove_environment(options.env)


def install_and_check(options: argparse.Namespace, pytest_args: list[str]) -> None:
    install_engine(options)
    python = get_executable(options.env, "python")
    unwire = get_executable(options.env, "unwire")
    add_to_nuke(python, options)
    if not command_succeeds(python, "-c", "import PySide6.QtWidgets"):
        if command_succeeds(python, "-c", "import PySide6"):
            print("Qt does not load, so the panel can be neither used nor tested: docs/panel.md lists what it needs.")
        pytest_args = ["-p", "no:pytest-qt", "--ignore", "tests/ui", *pytest_args]
    if options.command == "test":
        run_step("Testing", python, "-m", "pytest", *pytest_args, directory=SOURCE_DIRECTORY)
        return
    run_step("Checking", unwire, "doctor")
    if options.command == "demo":
        run_step("Repairing a demo shot", unwire, "demo", "-o", options.output or "unwire-demo")
    print(f"\nUnwire is {unwire}\nPut that directory on PATH to call it as `unwire`.")


def run_command(args: list[str]) -> None:
    options, pytest_args = parse_arguments(args)
    if options.command == "wheels":
        (check_platforms if options.check else download_wheels)(options)
    elif options.command == "uninstall":
        uninstall_all(options)
    else:
        install_and_check(options, pytest_args)


def main() -> None:
    try:
        run_command(sys.argv[1:])
    except (InstallError, OSError) as error:
        sys.exit(f"install.py: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
