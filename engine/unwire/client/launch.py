"""Resolve the engine's Python interpreter and environment, and start its processes."""

from __future__ import annotations

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Mapping, Sequence

from unwire.command_events import ENABLE_VARIABLE
from unwire.errors import MachineError

PYTHON_VARIABLE = "UNWIRE_PYTHON"
GRACE_SECONDS = 5
"""Time that a process has to exit after a stop request, before it is killed."""

_HOST_ONLY_VARIABLES = ("PYTHONHOME", "PYTHONPATH", "PYTHONSTARTUP", "QT_PLUGIN_PATH", "QT_QPA_PLATFORM_PLUGIN_PATH")
_NICENESS = 10
_MAX_STDERR_LENGTH = 300


def clean_environment(environment: Mapping[str, str], host_directory: Path | None) -> dict[str, str]:
    """Return `environment` without the Python, Qt and library paths of the host in `host_directory`.

    Other search path entries are kept, because GPU drivers may need them. OCIO is kept too.
    """
    cleaned = {name: value for name, value in environment.items() if name not in _HOST_ONLY_VARIABLES}
    cleaned["PYTHONNOUSERSITE"] = "1"
    for name, value in cleaned.items():
        if name == "LD_LIBRARY_PATH" or name.startswith("DYLD_") or (name == "PATH" and os.name == "nt"):
            entries = value.split(os.pathsep)
            cleaned[name] = os.pathsep.join(
                entry for entry in entries if host_directory not in (Path(entry), *Path(entry).parents)
            )
    return cleaned


@dataclass(frozen=True)
class Engine:
    """Launcher for engine processes. `python` defaults to $UNWIRE_PYTHON, then to `sys.executable`."""

    python: Path | None = None
    device: str = "auto"
    cache_mb: int = 2000
    """Size of the decoded frame cache."""
    host: Path | None = None
    """Directory of the host's libraries, if it differs from the directory of `sys.executable`."""
    unset: tuple[str, ...] = ()
    """Host-specific environment variables to remove from child processes."""

    def start(self, background: bool = False) -> subprocess.Popen[bytes]:
        """Start a worker with piped stdio, at low priority if `background`. Raise MachineError on failure."""
        nice_arguments = ["--nice", str(_NICENESS)] if background and sys.platform != "win32" else []
        arguments = ["worker", "--device", self.device, "--cache", str(self.cache_mb), *nice_arguments]
        return self._spawn_process("unwire", arguments, background)

    def run(self, *arguments: str) -> tuple[int, str, str]:
        """Run an `unwire` command and return its exit code, stdout and stderr.

        Raise MachineError if it cannot start.
        """
        with self._spawn_process("unwire", arguments) as process:
            output, errors = (text.decode("utf-8", "replace") for text in process.communicate())
        return process.returncode, output, errors

    def start_command(self, *arguments: str) -> subprocess.Popen[bytes]:
        """Start an `unwire` command with piped stdio. It exits when stdin closes. Raise MachineError on failure."""
        return self._spawn_process("unwire.client.parent_watchdog", arguments, events=True)

    def start_detached(self, *arguments: str, log: IO[bytes]) -> subprocess.Popen[bytes]:
        """Start an `unwire` command that outlives this process and writes to `log`. Raise MachineError on failure."""
        return self._spawn_process("unwire", arguments, log=log, events=True)

    def _spawn_process(
        self,
        module: str,
        arguments: Sequence[str],
        background: bool = False,
        log: IO[bytes] | None = None,
        events: bool = False,
    ) -> subprocess.Popen[bytes]:
        python, environment = self._resolve_interpreter()
        if events:
            environment = {**environment, ENABLE_VARIABLE: "1"}
        # -P keeps the working directory, which may hold untrusted files, off the import path.
        command = [str(python), "-P", "-X", "utf8", "-m", module, *arguments]
        flags = 0
        if sys.platform == "win32":
            flags = subprocess.CREATE_NO_WINDOW | (subprocess.BELOW_NORMAL_PRIORITY_CLASS if background else 0)
        try:
            return subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL if log else subprocess.PIPE,
                stdout=log or subprocess.PIPE,
                stderr=log or subprocess.PIPE,
                env={name: value for name, value in environment.items() if name not in self.unset},
                creationflags=flags,
                start_new_session=log is not None,
            )
        except OSError as error:
            raise MachineError(f"cannot start the engine: {error.strerror}", python) from error

    def _resolve_interpreter(self) -> tuple[Path, Mapping[str, str]]:
        current_executable = Path(sys.executable)
        in_host = not current_executable.name.lower().startswith("python")
        python = self.python or os.environ.get(PYTHON_VARIABLE)
        if python and Path(python) != current_executable:
            # On macOS, the host's libraries are in a sibling of the executable's directory.
            host = (
                current_executable.parents[1]
                if current_executable.parent.name == "MacOS"
                else current_executable.parent
            )
            return Path(python), clean_environment(os.environ, self.host or host)
        if in_host:
            raise MachineError(f"cannot find the engine: set {PYTHON_VARIABLE} to the Python of Unwire's environment")
        return current_executable, os.environ


def format_exit_reason(exit_code: int, stderr_line: str) -> str:
    """Describe a process exit from its `exit_code` and last `stderr_line`."""
    reason = f"killed by signal {-exit_code}" if exit_code < 0 else f"exit code {exit_code}"
    return f"{reason}: {stderr_line[:_MAX_STDERR_LENGTH]}" if stderr_line else reason
