"""Read requests, run each on its service's queue, and write the replies."""

import contextlib
import os
import signal
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor
from typing import IO

from unwire.client import protocol
from unwire.client.protocol import Message
from unwire.client.standard_input import detach_standard_input
from unwire.errors import InputError, MachineError, UnwireError, is_out_of_memory
from unwire.shot import Shot
from unwire.worker.request_context import RequestContext
from unwire.worker.services import SERVICES
from unwire.worker.state import WorkerState

_PIPE_BYTES = 2**20


def serve_requests(device: str, cache_mb: int) -> None:
    """Serve requests until stdin closes, which happens however the client process exits."""
    # A terminal sends Ctrl-C to the whole process group; only the client handles it.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    requests = os.fdopen(detach_standard_input(), "rb")
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    # Redirect stdout, so that library output cannot corrupt the reply stream.
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    if sys.platform == "linux":
        import fcntl

        with contextlib.suppress(OSError):
            fcntl.fcntl(replies, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
    Server(WorkerState(device, cache_mb), replies).run(requests)


class Server:
    """Each queue runs its requests in order. Queues run concurrently, so a repair never blocks scrubbing."""

    def __init__(self, state: WorkerState, replies: IO[bytes]) -> None:
        self._state = state
        self._replies = replies
        self._write_lock = threading.Lock()
        self._queues = {queue: ThreadPoolExecutor(1, f"unwire-{queue}") for _, queue in SERVICES.values()}
        self._cancel_events: dict[int, threading.Event] = {}

    def run(self, requests: IO[bytes]) -> None:
        shot: Shot | None = None
        try:
            while True:
                message = protocol.read(requests)
                if "shot" in message:
                    shot = protocol.apply_shot_diff(shot, message)
                elif "cancel" in message:
                    self._cancel_events.get(message["cancel"], threading.Event()).set()
                else:
                    self._enqueue_request(message, shot)
        except protocol.ProtocolError:
            raise MachineError("the panel and the engine are different versions of Unwire") from None
        except EOFError:
            pass
        finally:
            for cancel_event in list(self._cancel_events.values()):
                cancel_event.set()
            for queue in self._queues.values():
                queue.shutdown()

    def _enqueue_request(self, request: Message, shot: Shot | None) -> None:
        request_id = request.pop("id")
        name = request.pop("do")
        if name not in SERVICES or shot is None:
            error = InputError(f"unknown service {name!r}, or no shot was sent")
            self._send({"id": request_id, **_build_failure_reply(error)})
            return
        cancel_event = self._cancel_events[request_id] = threading.Event()
        context = RequestContext(
            self._state, shot, cancel_event.is_set, lambda progress: self._send({"id": request_id, **progress})
        )
        self._queues[SERVICES[name].queue].submit(self._handle_request, request_id, name, context, request)

    def _handle_request(self, request_id: int, name: str, context: RequestContext, arguments: Message) -> None:
        try:
            result = None if context.is_cancelled() else SERVICES[name].handler(context, **arguments)
            reply = {"end": "dropped"} if result is None else {"end": "done", **result}
        except Exception as error:
            reply = {"end": "dropped"} if context.is_cancelled() else _build_failure_reply(error)
        del self._cancel_events[request_id]
        self._send({"id": request_id, **reply})

    def _send(self, message: Message) -> None:
        with self._write_lock, contextlib.suppress(OSError):
            protocol.write(self._replies, message)


def _build_failure_reply(error: Exception) -> Message:
    if is_out_of_memory(error):
        error = MachineError("out of memory; try a smaller --cache")
    elif not isinstance(error, UnwireError):
        location = traceback.extract_tb(error.__traceback__)[-1]
        error = UnwireError(f"internal error in Unwire: {error!r} in {location.name}, line {location.lineno}")
    return {"end": "failed", **error.to_fields()}
