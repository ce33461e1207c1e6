"""A thread-safe cache of per-frame values."""

import threading
from collections.abc import Callable, Hashable
from concurrent.futures import Future
from typing import Any

SharedCache = Callable[[int, Hashable, Callable[[], Any]], Any]
"""Takes a frame, a key and a function. Returns the function's result, which another process may have computed."""


def compute_locally(frame: int, key: Hashable, compute: Callable[[], Any]) -> Any:
    return compute()


class FrameCache[Value]:
    """Computes each value once, even under concurrent requests.

    When the total `get_size` exceeds `capacity`, the entries farthest from the current frame are evicted, oldest first.
    """

    def __init__(self, capacity: float = float("inf"), get_size: Callable[[Value], int] = lambda _: 1) -> None:
        self._capacity = capacity
        self._get_size = get_size
        self._entries: dict[tuple[int, Hashable], Future[Value]] = {}
        self._sizes: dict[tuple[int, Hashable], int] = {}
        self._lock = threading.Lock()
        self._current_frame = 0

    def get(self, frame: int, compute: Callable[[], Value], variant: Hashable = None) -> Value:
        key = frame, variant
        future = Future[Value]()
        with self._lock:
            entry = self._entries.setdefault(key, future)
        if entry is not future:
            return entry.result()
        try:
            value = compute()
        except BaseException as error:
            with self._lock:
                self._evict_entry(key)
            entry.set_exception(error)
            raise
        entry.set_result(value)
        with self._lock:
            while self._sizes and sum(self._sizes.values()) + self._get_size(value) > self._capacity:
                self._evict_entry(max(self._sizes, key=lambda other: abs(other[0] - self._current_frame - 0.25)))
            if key in self._entries:
                self._sizes[key] = self._get_size(value)
        return value

    def move_to(self, frame: int, max_frames_behind: float) -> None:
        with self._lock:
            self._current_frame = frame
            for key in [key for key in self._entries if key[0] < frame - max_frames_behind]:
                self._evict_entry(key)

    def _evict_entry(self, key: tuple[int, Hashable]) -> None:
        self._entries.pop(key, None)
        self._sizes.pop(key, None)
