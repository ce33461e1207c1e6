"""The FrameExecutor that renders in the calling process."""

import contextlib
import functools
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from typing import Any

from unwire.concurrency import open_thread_pool
from unwire.events import Event
from unwire.inpainting.references import MAX_FRAME_OFFSET
from unwire.render.shot_job import ShotJob


class ThreadExecutor:
    """Has pools for frames, prefetching and tiles. A semaphore limits their running threads to `thread_count`."""

    def __init__(self, job: ShotJob, thread_count: int, exit_stack: contextlib.ExitStack) -> None:
        self._job = job
        self.max_pending = max(1, min(2 + thread_count // 4, 8, job.cache_capacity // 6))
        self.prefetch_distance = max(1, min(MAX_FRAME_OFFSET, job.cache_capacity // 2 - 1) - self.max_pending + 1)
        self._frame_pool = exit_stack.enter_context(open_thread_pool(self.max_pending))
        self._prefetch_pool = exit_stack.enter_context(open_thread_pool(thread_count))
        self._tile_pool = exit_stack.enter_context(open_thread_pool(thread_count))
        # With every core in use there is no limit, so that a thread blocked on I/O leaves no core idle.
        is_limited = thread_count < (os.process_cpu_count() or 1)
        self._semaphore = threading.Semaphore(thread_count if is_limited else sys.maxsize)

    def prefetch_frame(self, frame: int) -> None:
        self._prefetch_pool.submit(self._call_limited, self._job.prefetch_frame, frame)

    def submit_frame(self, frame: int) -> Future[list[Event]]:
        indices = self._job.pending_writers[frame]
        return self._frame_pool.submit(self._call_limited, self._job.render_frame, frame, self._map_tiles, indices)

    def move_to(self, frame: int) -> None:
        self._job.move_to(frame)

    def _call_limited[Result](self, function: Callable[..., Result], *arguments: object) -> Result:
        with self._semaphore:
            return function(*arguments)

    def _map_tiles(self, function: Callable[[Any], Any], tiles: Iterable[Any]) -> Iterator[Any]:
        """Map `function` over `tiles`. The caller's semaphore is released until it returns."""
        self._semaphore.release()
        try:
            return iter(list(self._tile_pool.map(functools.partial(self._call_limited, function), tiles)))
        finally:
            self._semaphore.acquire()
