"""Send requests to the worker and deliver replies on the UI thread. After a crash, restart it and retry."""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from PySide6.QtCore import QObject, Qt, Signal

from unwire.client import Engine, Message, Worker
from unwire.errors import MachineError
from unwire.shot import Shot
from unwire_ui.models.messages import Messages

ReplyCallback = Callable[[Message], object]

_MAX_ATTEMPTS = 2


def _ignore_reply(_: Message) -> None:
    pass


@dataclass
class Request:
    """Ends with exactly one callback: `done`, `failed` with an "error", or `dropped` if it was cancelled in time."""

    connection: "WorkerConnection"
    message: Message
    shot: Shot
    done: ReplyCallback
    failed: ReplyCallback
    progress: ReplyCallback
    dropped: ReplyCallback
    attempt_count: int = 0
    cancelled: bool = False

    def cancel(self) -> None:
        """Request cancellation. The request may still complete, or return a partial result."""
        self.connection.cancel(self)

    def cancel_silently(self) -> None:
        """Cancel the request and disconnect its callbacks."""
        self.done = self.failed = self.progress = self.dropped = _ignore_reply
        self.cancel()


class WorkerConnection(QObject):
    """The worker process starts on the first request."""

    _replied = Signal(object)
    _exited = Signal(int, str)

    def __init__(self, parent: QObject, engine: Engine, messages: Messages, background: bool = False) -> None:
        super().__init__(parent)
        self._engine = engine
        self._messages = messages
        self._background = background
        self.worker: Worker | None = None
        self._requests: dict[int, Request] = {}
        self._request_ids = itertools.count()
        self._generation = 0
        self._replied.connect(self._on_reply, Qt.ConnectionType.QueuedConnection)
        self._exited.connect(self._on_exit, Qt.ConnectionType.QueuedConnection)

    def ask(
        self,
        do: str,
        shot: Shot,
        done: ReplyCallback,
        failed: ReplyCallback | None = None,
        progress: ReplyCallback = _ignore_reply,
        dropped: ReplyCallback = _ignore_reply,
        **fields: Any,
    ) -> Request:
        """Request the service `do`. No callback runs before this returns. `failed` defaults to showing a warning."""
        message = {"id": next(self._request_ids), "do": do, **fields}
        request = Request(self, message, shot, done, failed or self.show_failure, progress, dropped)
        self._requests[message["id"]] = request
        self._send_request(request)
        return request

    def show_failure(self, failure: Message) -> None:
        self._messages.show_warning(failure["error"])

    def cancel(self, request: Request) -> None:
        if self.worker and not request.cancelled and request.message["id"] in self._requests:
            self.worker.cancel(request.message["id"])
        request.cancelled = True

    @property
    def idle(self) -> bool:
        return not self._requests

    def close(self) -> None:
        """Stop the worker process. A later request starts a new one."""
        self._requests.clear()
        if self.worker:
            self.worker.close()
            self.worker = None

    def _send_request(self, request: Request) -> None:
        request.attempt_count += 1
        try:
            self.worker = self.worker or self._start_worker()
        except MachineError as error:
            self._fail_request(request, str(error))
        else:
            self.worker.send(request.message, request.shot)

    def _start_worker(self) -> Worker:
        self._generation += 1
        return Worker(self._engine, self._replied.emit, partial(self._exited.emit, self._generation), self._background)

    def _fail_request(self, request: Request, error: str) -> None:
        self._replied.emit({"id": request.message["id"], "end": "failed", **MachineError(error).to_fields()})

    def _on_reply(self, reply: Message) -> None:
        if request := self._requests.get(reply["id"]):
            if "end" in reply:
                del self._requests[reply["id"]]
            getattr(request, reply.get("end", "progress"))(reply)

    def _on_exit(self, generation: int, reason: str) -> None:
        if self.worker is None or generation != self._generation:
            return
        self.worker = None
        pending = list(self._requests.values())
        # A request that was pending in _MAX_ATTEMPTS crashes is the likely cause, so it is not retried.
        exhausted = [request for request in pending if request.attempt_count >= _MAX_ATTEMPTS and not request.cancelled]
        if not exhausted:
            self._messages.show_warning(f"The engine stopped ({reason}) and is being restarted. No work was lost.")
        for request in pending:
            if request.cancelled:
                self._replied.emit({"id": request.message["id"], "end": "dropped"})
            elif request.attempt_count >= _MAX_ATTEMPTS:
                self._fail_request(
                    request, f"the engine stopped twice during this request ({reason}); no work was lost"
                )
            else:
                self._send_request(request)


class LatestRequest:
    """Holds at most one pending request: sending another cancels the previous one."""

    def __init__(self, connection: WorkerConnection) -> None:
        self._connection = connection
        self._request: Request | None = None

    def send_request(
        self, service: str, shot: Shot, on_done: ReplyCallback, on_failed: ReplyCallback | None = None, **fields: Any
    ) -> None:
        self.cancel_silently()
        self._request = self._connection.ask(service, shot, on_done, on_failed, **fields)

    def cancel_silently(self) -> None:
        if self._request:
            self._request.cancel_silently()
            self._request = None
