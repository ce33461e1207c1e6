"""The FrameExecutor that renders in child processes. The parent holds their shared cache and runs the network."""

import contextlib
import dataclasses
import os
import queue
import socket
import subprocess
import sys
from collections.abc import Iterator
from concurrent.futures import Future
from typing import Any

from unwire.concurrency import open_thread_pool
from unwire.events import Event
from unwire.inpainting.references import MAX_FRAME_OFFSET
from unwire.render.cache import FrameCache
from unwire.render.executors.ipc import IpcChannel, SharedPayload
from unwire.render.shot_job import ShotJob

MIN_PROCESS_COUNT = 4  # Fewer are no faster than threads.
MAX_PROCESS_COUNT = 24  # More would only wait for the GPU.
_EXTRA_PENDING_FRAMES = 4  # beyond one for each process, so that a slow frame leaves none idle


def choose_process_count(job: ShotJob, frame_count: int, thread_count: int) -> int:
    """Return the child process count, or 0 to use threads."""
    process_count = min(thread_count, frame_count // 2, MAX_PROCESS_COUNT)
    # A cache too small for one frame's references is taken as a request for low memory use.
    has_enough_memory = job.cache_capacity > 2 * MAX_FRAME_OFFSET
    return process_count if sys.platform == "linux" and process_count >= MIN_PROCESS_COUNT and has_enough_memory else 0


class ProcessExecutor:
    def __init__(self, job: ShotJob, process_count: int, exit_stack: contextlib.ExitStack) -> None:
        self.max_pending = process_count + _EXTRA_PENDING_FRAMES
        self.prefetch_distance = MAX_FRAME_OFFSET
        self._job = job
        self._shared_cache = FrameCache[SharedPayload]()
        self._job_payload = SharedPayload.from_value(
            (job.shot, dataclasses.replace(job.options, frames=job.frames[:1]))
        )
        self._idle_channels = queue.SimpleQueue[IpcChannel]()
        self._initialised_channels: set[IpcChannel] = set()
        connections = exit_stack.enter_context(_start_processes(process_count))
        self._request_pool = exit_stack.enter_context(open_thread_pool(process_count))
        for connection in connections:
            self._idle_channels.put(self._create_channel(connection))

    def prefetch_frame(self, frame: int) -> None:
        self._request_pool.submit(self._send_request, "prefetch_frame", frame)

    def submit_frame(self, frame: int) -> Future[list[Event]]:
        return self._request_pool.submit(self._send_request, "render_frame", frame, self._job.pending_writers[frame])

    def move_to(self, frame: int) -> None:
        self._shared_cache.move_to(frame, MAX_FRAME_OFFSET)

    def _send_request(self, method: str, *arguments: object) -> Any:
        channel = self._idle_channels.get()
        try:
            if channel not in self._initialised_channels:
                channel.send_request("open_job", payload=self._job_payload)
                self._initialised_channels.add(channel)
            return channel.send_request(method, *arguments).load_value()
        finally:
            self._idle_channels.put(channel)

    def _create_channel(self, connection: socket.socket) -> IpcChannel:
        def get_shared_value(frame: int, key: bytes) -> SharedPayload:
            return self._shared_cache.get(frame, lambda: channel.send_request("compute_value"), key)

        channel = IpcChannel(connection, [get_shared_value, self.describe_network, self.fill_stacks])
        return channel

    def describe_network(self) -> SharedPayload:
        names = "digest", "device", "layer_count", "batch_size", "is_see_through", "takes_strips"
        return SharedPayload.from_value({name: getattr(self._job.get_network(), name) for name in names})

    def fill_stacks(self, stacks: SharedPayload) -> SharedPayload:
        network = self._job.get_network()
        assert network
        return SharedPayload.from_value(network.fill_stacks(stacks.load_value()))


@contextlib.contextmanager
def _start_processes(count: int) -> Iterator[list[socket.socket]]:
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
    with contextlib.ExitStack() as exit_stack:
        connections = []
        for _ in range(count):
            parent_socket, child_socket = socket.socketpair(type=socket.SOCK_SEQPACKET)
            connections.append(exit_stack.enter_context(parent_socket))
            with child_socket:
                descriptor = child_socket.fileno()
                command = sys.executable, "-P", "-m", "unwire.render.executors.child_process", str(descriptor)
                process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=[descriptor], env=environment)
            # The request pool shuts down first, so every process is idle when it is killed.
            exit_stack.enter_context(process)
            exit_stack.callback(process.kill)
        yield connections
