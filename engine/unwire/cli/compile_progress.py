"""Reports the progress of Numba's compilation, which is otherwise silent for a minute or more after installation."""

import time
from contextlib import AbstractContextManager

from numba.core import event

_REPORT_INTERVAL_SECONDS = 5


class _CompileListener(event.Listener):  # type: ignore[misc]
    """Numba holds its compiler lock during these events, and sends none for a kernel that it loads from the cache."""

    def __init__(self) -> None:
        self._compiled_count = 0
        self._start_time = self._report_time = 0.0

    def on_start(self, _: event.Event) -> None:
        if not self._start_time:
            self._start_time = self._report_time = time.monotonic()
            print("Compiling the kernels for this CPU. This happens once, and takes a minute or two.", flush=True)

    def on_end(self, compilation: event.Event) -> None:
        self._compiled_count += not compilation.data["dispatcher"].py_func.__module__.startswith("numba.")
        if (now := time.monotonic()) - self._report_time >= _REPORT_INTERVAL_SECONDS:
            self._report_time = now
            print(f"  {self._compiled_count} compiled in {now - self._start_time:.0f} s", flush=True)


def show_compile_progress() -> AbstractContextManager[object]:
    """In this block, print a line when compilation starts, and then every few seconds."""
    return event.install_listener("numba:compile", _CompileListener())
