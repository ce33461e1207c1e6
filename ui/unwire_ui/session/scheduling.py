"""Timers and background I/O that do not block the UI thread."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from unwire.errors import UnwireError

Result = TypeVar("Result")


def create_debounce_timer(parent: QObject, milliseconds: int, callback: Callable[[], object]) -> QTimer:
    """Return a single-shot timer for `callback`. Restarting it postpones the call."""
    timer = QTimer(parent)
    timer.setSingleShot(True)
    timer.setInterval(milliseconds)
    timer.timeout.connect(callback)
    return timer


class FileExecutor(QObject):
    """Runs file operations in order on one background thread, because a file server can block for seconds."""

    _finished = Signal(object)

    def __init__(self, parent: QObject, on_error: Callable[[str], None]) -> None:
        super().__init__(parent)
        self._on_error = on_error
        self._closed = False
        self._executor = ThreadPoolExecutor(1, "unwire-disk")
        self._finished.connect(self._deliver_result, Qt.ConnectionType.QueuedConnection)

    def run(self, function: Callable[[], Result], callback: Callable[[Result], object] = lambda _: None) -> None:
        """Queue `function`, and pass its result to `callback` on the UI thread. Expected errors go to `on_error`."""
        if not self._closed:
            self._executor.submit(function).add_done_callback(lambda future: self._finished.emit((future, callback)))

    def close(self) -> None:
        """Wait for queued operations, which may include the final save."""
        self._closed = True
        self._executor.shutdown()

    def _deliver_result(self, outcome: tuple[Future[Any], Callable[[Any], object]]) -> None:
        future, callback = outcome
        if self._closed:
            return
        if isinstance(error := future.exception(), UnwireError | OSError):
            self._on_error(str(error))
        else:
            callback(future.result())
