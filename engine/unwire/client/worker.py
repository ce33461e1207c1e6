"""Client handle for one worker process. Only `wait` blocks."""

from __future__ import annotations

import contextlib
import queue
import subprocess
import threading
from typing import IO, Callable

from unwire.client import protocol
from unwire.client.launch import GRACE_SECONDS, Engine, format_exit_reason
from unwire.client.protocol import Message
from unwire.shot import Shot


class Worker:
    """Calls `on_reply` with each message, and `on_exit` with the reason if the process exits before `close`.

    Both callbacks run on a background thread. The constructor raises MachineError if the process cannot start.
    """

    def __init__(
        self,
        engine: Engine,
        on_reply: Callable[[Message], None],
        on_exit: Callable[[str], None],
        background: bool = False,
    ) -> None:
        self._process = process = engine.start(background)
        self._on_reply = on_reply
        self._on_exit = on_exit
        self._send_queue: queue.Queue[tuple[Message, Shot | None] | None] = queue.Queue()
        self._last_stderr_line = ""
        self._closed = False
        self._stderr_reader = _start_thread(self._read_stderr, process.stderr)
        self._threads = [
            _start_thread(self._write_requests, process.stdin),
            _start_thread(self._read_replies, process.stdout),
        ]

    @property
    def pid(self) -> int:
        return self._process.pid

    def send(self, request: Message, shot: Shot | None = None) -> None:
        """Queue `request`, which has a unique "id" and names in "do" the service to run on `shot`."""
        self._send_queue.put((request, shot))

    def cancel(self, request_id: int) -> None:
        self.send({"cancel": request_id})

    def close(self) -> None:
        """Close the process's stdin, and kill it if it has not exited after GRACE_SECONDS."""
        self._closed = True
        self._send_queue.put(None)

    def wait(self) -> None:
        """Block until the process has exited. Call `close` first."""
        for thread in self._threads:
            thread.join()

    def _write_requests(self, stream: IO[bytes]) -> None:
        last_sent_shot = None
        # A broken pipe means that the process has exited; the reader thread reports it.
        with contextlib.suppress(OSError), stream:
            for request, shot in iter(self._send_queue.get, None):
                if shot is not None and shot is not last_sent_shot:
                    protocol.write(stream, protocol.diff_shot(last_sent_shot, shot))
                    last_sent_shot = shot
                protocol.write(stream, request)
        try:
            self._process.wait(GRACE_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()

    def _read_replies(self, stream: IO[bytes]) -> None:
        reason = ""
        try:
            with stream:
                while True:
                    reply = protocol.read(stream)
                    if not self._closed:
                        self._on_reply(reply)
        except protocol.ProtocolError:
            reason = "invalid protocol header; it may be a different version of Unwire"
        except (EOFError, OSError):
            pass
        finally:
            self._send_queue.put(None)
        exit_code = self._process.wait()
        self._stderr_reader.join(1)
        if not self._closed:
            self._on_exit(reason or format_exit_reason(exit_code, self._last_stderr_line))

    def _read_stderr(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                self._last_stderr_line = line.decode(errors="replace").strip() or self._last_stderr_line


def _start_thread(target: Callable[[IO[bytes]], None], stream: IO[bytes] | None) -> threading.Thread:
    thread = threading.Thread(target=target, args=(stream,), name="unwire-client", daemon=True)
    thread.start()
    return thread
