"""Reporting memory exhaustion as one line and exit code 3, even when a native library aborts the process.

It imports only the standard library, so that it works when nothing else can be loaded.
"""

import contextlib
import os
import signal
import sys
from collections.abc import Iterator
from typing import NoReturn

from unwire.command_events import report_error
from unwire.errors import MachineError, describes_allocation_failure, is_out_of_memory

_POLL_SECONDS = 0.5
_PR_SET_PDEATHSIG = 1
_STDERR_DESCRIPTOR = 2


def get_memory_limit() -> int | None:
    """Return the lower of `ulimit -v` and `ulimit -d` in bytes, or None if neither is enforced."""
    if sys.platform != "linux":
        return None
    import resource

    limits = (resource.getrlimit(name)[0] for name in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    return min((limit for limit in limits if limit != resource.RLIM_INFINITY), default=None)


def create_memory_error(summary: str = "out of memory") -> MachineError:
    advice = "try a smaller --cache, or fewer --threads"
    if (limit := get_memory_limit()) is not None:
        advice = f"raise this process's limit of {limit // 10**6} MB (ulimit -v or -d), or {advice}"
    return MachineError(f"{summary}; {advice}")


@contextlib.contextmanager
def report_memory_errors() -> Iterator[None]:
    """Exit with one line if the block raises an exception that a failed allocation caused."""
    try:
        yield
    except Exception as error:
        if not is_out_of_memory(error):
            raise
        _exit_with(create_memory_error())


def supervise_if_limited() -> None:
    """Under a memory limit, fork and return only in the child. The parent reports how the child ended, and exits.

    LLVM, OpenBLAS and the C++ runtime abort or crash when an allocation fails, and only another process can report
    that. Call this before any of them is loaded.
    """
    if sys.platform != "linux" or get_memory_limit() is None:
        return
    import ctypes
    import tempfile

    with tempfile.TemporaryFile() as file:
        native_log = os.dup(file.fileno())
    # Each OpenBLAS thread reserves address space, and the engine spreads work over its own threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    awaited_signals = {signal.SIGCHLD, signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    original_mask = signal.pthread_sigmask(signal.SIG_BLOCK, awaited_signals)
    parent_pid = os.getpid()
    if child_pid := os.fork():
        _report_exit(_wait_for_child(child_pid, awaited_signals), native_log)
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent_pid:
        os._exit(128 + signal.SIGKILL)
    signal.pthread_sigmask(signal.SIG_SETMASK, original_mask)
    # Python's messages go out at once. Those of native libraries are held until the parent knows the outcome.
    sys.stderr = os.fdopen(os.dup(_STDERR_DESCRIPTOR), "w", buffering=1, errors="backslashreplace")
    os.dup2(native_log, _STDERR_DESCRIPTOR)


def _wait_for_child(child_pid: int, awaited_signals: set[signal.Signals]) -> int:
    """Forward signals to the child until it ends. Return its exit code, or the negated number of a fatal signal."""
    while True:
        # SIGCHLD ends the wait early, unless another thread of this process receives it.
        received = signal.sigtimedwait(awaited_signals, _POLL_SECONDS)
        ended_pid, status = os.waitpid(child_pid, os.WNOHANG)
        if ended_pid:
            return os.waitstatus_to_exitcode(status)
        # A positive si_code means the kernel sent it, as for a terminal's Ctrl-C, which reaches the child directly.
        if received and received.si_code <= 0:
            os.kill(child_pid, received.si_signo)


def _report_exit(exit_code: int, native_log: int) -> NoReturn:
    native_output = os.pread(native_log, os.fstat(native_log).st_size, 0).decode(errors="replace")
    if exit_code and describes_allocation_failure(native_output):
        if exit_code == MachineError.exit_code:  # The child has reported it.
            sys.exit(exit_code)
        _exit_with(create_memory_error())
    if -exit_code in (signal.SIGABRT, signal.SIGSEGV, signal.SIGBUS):
        detail = " ".join([signal.Signals(-exit_code).name, *native_output.strip().splitlines()[-1:]])
        _exit_with(create_memory_error(f"probably out of memory: a library crashed ({detail})"))
    sys.stderr.write(native_output)
    sys.exit(exit_code if exit_code >= 0 else 128 - exit_code)


def _exit_with(error: MachineError) -> NoReturn:
    report_error(error)
    sys.exit(error.exit_code)
