"""Terminating a farm task and its child processes. It imports no engine code, so that it can be set up first."""

import contextlib
import os
import signal
import time
from pathlib import Path

from unwire import files

_EXIT_TIMEOUT_SECONDS = 2


def exit_immediately_on_signals() -> None:
    """Discard frames in progress on a termination signal, because a scheduler follows it with SIGKILL."""
    for name in ("SIGTERM", "SIGINT", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), _handle_signal)


def _handle_signal(signal_number: int, _: object) -> None:
    child_pids = _list_child_pids()
    _send_signal(child_pids, "SIGUSR1")
    files.abort_pending_writes()
    _send_signal(running_pids := _wait_for_exit(child_pids), "SIGKILL")
    _wait_for_exit(running_pids)
    os._exit(128 + signal_number)


def _list_child_pids() -> list[int]:
    """Only Linux uses a process pool. Its children ignore SIGTERM, and would keep writing after the task exits."""
    pids: list[int] = []
    for thread in Path("/proc/self/task").glob("*"):
        with contextlib.suppress(OSError):
            pids += map(int, (thread / "children").read_text().split())
    return pids


def _send_signal(pids: list[int], signal_name: str) -> None:
    for pid in pids:
        with contextlib.suppress(OSError):
            os.kill(pid, getattr(signal, signal_name))


def _wait_for_exit(pids: list[int]) -> list[int]:
    """Return the `pids` that are still running after the timeout."""
    deadline = time.monotonic() + _EXIT_TIMEOUT_SECONDS
    while (pids := list(filter(_is_running, pids))) and time.monotonic() < deadline:
        time.sleep(0.005)
    return pids


def _is_running(pid: int) -> bool:
    try:
        return not os.waitpid(pid, os.WNOHANG)[0]
    except ChildProcessError:
        return False
