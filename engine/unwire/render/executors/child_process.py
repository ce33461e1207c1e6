"""A child process of ProcessExecutor. It renders one frame at a time, until its channel closes."""

import contextlib
import hashlib
import signal
import socket
import sys
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import OpenImageIO as oiio

from unwire.concurrency import disable_opencv_threads
from unwire.render.executors.ipc import ChannelClosedError, IpcChannel, SharedPayload
from unwire.render.shot_job import ShotJob
from unwire.runtime.raformer import NetworkOutput, Stack


@dataclass
class _RemoteNetwork:
    """A proxy for the parent's network."""

    channel: IpcChannel
    digest: str
    device: str
    layer_count: int
    batch_size: int
    is_see_through: bool
    takes_strips: bool

    def fill_stacks(self, stacks: list[Stack]) -> list[NetworkOutput]:
        return self.channel.send_request("fill_stacks", payload=SharedPayload.from_value(stacks)).load_value()


class _RequestHandler:
    def __init__(self, connection: socket.socket) -> None:
        self.channel = IpcChannel(
            connection, [self.open_job, self.prefetch_frame, self.render_frame, self.compute_value]
        )
        self._compute_stack: list[Callable[[], object]] = []

    def open_job(self, payload: SharedPayload) -> SharedPayload:
        shot, options = payload.load_value()
        self._job = ShotJob(shot, options, self._get_shared_value, self._open_network)
        return SharedPayload.from_value(None)

    def prefetch_frame(self, frame: int) -> SharedPayload:
        for job in self._job.jobs:
            job.source.move_to(frame)
        self._job.prefetch_frame(frame)
        return SharedPayload.from_value(None)

    def render_frame(self, frame: int, writer_indices: list[int]) -> SharedPayload:
        self._job.move_to(frame)
        return SharedPayload.from_value(self._job.render_frame(frame, map, writer_indices))

    def compute_value(self) -> SharedPayload:
        return SharedPayload.from_value(self._compute_stack[-1]())

    def _open_network(self) -> _RemoteNetwork:
        return _RemoteNetwork(self.channel, **self.channel.send_request("describe_network").load_value())

    def _get_shared_value(self, frame: int, key: Hashable, compute: Callable[[], Any]) -> Any:
        """On a cache miss, the parent sends `compute_value` back to this process."""
        self._compute_stack.append(compute)
        try:
            key_digest = hashlib.sha256(repr(key).encode()).digest()
            return self.channel.send_request("get_shared_value", frame, key_digest).load_value()
        finally:
            self._compute_stack.pop()


def main() -> None:
    # Ctrl-C and a scheduler's signal reach the whole process group. The parent handles them.
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.SIG_IGN)
    # Sent by a farm task that must exit at once. SystemExit removes a partially written file.
    signal.signal(signal.SIGUSR1, lambda *_: sys.exit(1))
    disable_opencv_threads()
    oiio.attribute("threads", 1)
    with contextlib.suppress(ChannelClosedError):
        _RequestHandler(socket.socket(fileno=int(sys.argv[1]))).channel.serve_requests()


if __name__ == "__main__":
    main()
