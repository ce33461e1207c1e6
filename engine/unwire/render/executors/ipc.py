"""Bidirectional, re-entrant requests between a render and one child process. Linux only."""

import ctypes
import functools
import mmap
import os
import pickle
import socket
import struct
import weakref
from collections.abc import Callable, Iterable
from typing import Any

from unwire.errors import MachineError

_ALIGNMENT = 64
_CLOSE_ON_EXEC = 1
_MAX_MESSAGE_BYTES = 4096
_LENGTH = struct.Struct("Q")


class ChannelClosedError(MachineError):
    def __init__(self, *_: object) -> None:
        super().__init__("a render child process exited unexpectedly, perhaps for lack of memory; try fewer --threads")


@functools.cache
def _load_libc() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def _create_memfd() -> int:
    """Portable builds of Python, such as uv's, lack `os.memfd_create`."""
    if (descriptor := _load_libc().memfd_create(b"unwire", _CLOSE_ON_EXEC)) < 0:
        raise OSError(code := ctypes.get_errno(), os.strerror(code))
    return descriptor


class SharedPayload:
    """A small value's pickle, or the descriptor of shared memory that holds a large one.

    The memory is anonymous, so the kernel frees it even if the processes are killed.
    """

    def __init__(self, contents: bytes | int) -> None:
        self.contents = contents
        if isinstance(contents, int):
            weakref.finalize(self, os.close, contents)

    @classmethod
    def from_value(cls, value: object) -> SharedPayload:
        buffers: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, 5, buffer_callback=buffers.append)
        spans = []
        if not buffers and len(pickled) < _MAX_MESSAGE_BYTES // 2:
            return cls(pickled)
        try:
            payload = cls(descriptor := _create_memfd())
            with open(descriptor, "wb", closefd=False) as file:
                for buffer in buffers:
                    file.write(bytes(-file.tell() % _ALIGNMENT))
                    spans.append(slice(start := file.tell(), start + file.write(buffer.raw())))
                file.write(_LENGTH.pack(file.write(pickle.dumps((pickled, spans)))))
        except OSError as error:
            raise MachineError(f"cannot share memory between processes: {error.strerror}") from error
        return payload

    def load_value(self) -> Any:
        """Unpickle the value. Its arrays are mapped copy-on-write."""
        if isinstance(self.contents, bytes):
            return pickle.loads(self.contents)
        memory = memoryview(mmap.mmap(self.contents, 0, access=mmap.ACCESS_COPY))
        (length,) = _LENGTH.unpack(memory[-_LENGTH.size :])
        pickled, spans = pickle.loads(memory[-_LENGTH.size - length : -_LENGTH.size])
        return pickle.loads(pickled, buffers=[memory[span] for span in spans])


class IpcChannel:
    """For one thread in each process. The peer calls `handlers` by their `__name__`."""

    def __init__(self, connection: socket.socket, handlers: Iterable[Callable[..., SharedPayload]]) -> None:
        self._connection = connection
        self._handlers = {handler.__name__: handler for handler in handlers}

    def send_request(self, method: str, *arguments: object, payload: SharedPayload | None = None) -> SharedPayload:
        """Return the response of the peer's `method`, or raise its exception."""
        self._send_message(method, arguments, payload)
        return self.serve_requests()

    def serve_requests(self) -> SharedPayload:
        """Handle the peer's requests until it sends a response, and return that."""
        while True:
            method, arguments, payloads = self._receive_message()
            if method == "response":
                return payloads[0]
            if method == "error":
                raise payloads[0].load_value()
            try:
                response = self._handlers[method](*arguments, *payloads)
            except Exception as error:  # re-raised in the peer
                self._send_message("error", (), SharedPayload.from_value(error))
            else:
                self._send_message("response", (), response)

    def _send_message(self, method: str, arguments: object, payload: SharedPayload | None) -> None:
        contents = [payload.contents] if payload else []
        inline_pickles = [item for item in contents if isinstance(item, bytes)]
        descriptors = [item for item in contents if isinstance(item, int)]
        try:
            socket.send_fds(self._connection, [pickle.dumps((method, arguments, inline_pickles))], descriptors)
        except OSError as error:
            raise ChannelClosedError from error

    def _receive_message(self) -> tuple[str, tuple[Any, ...], list[SharedPayload]]:
        try:
            message, descriptors, flags, _ = socket.recv_fds(self._connection, _MAX_MESSAGE_BYTES, 1)
        except OSError as error:
            raise ChannelClosedError from error
        if not message:
            raise ChannelClosedError
        if flags & socket.MSG_CTRUNC:
            raise MachineError("too many open files; raise `ulimit -n`, or try fewer --threads")
        method, arguments, inline_pickles = pickle.loads(message)
        return method, arguments, [SharedPayload(contents) for contents in (*inline_pickles, *descriptors)]
