"""The backends that run a render's frames: threads, or child processes that share one GPU.

With a GPU, most of the remaining CPU work is Python code, and threads would contend for the GIL.
"""

from concurrent.futures import Future
from typing import Protocol

from unwire.events import Event


class FrameExecutor(Protocol):
    """The caller keeps at most `max_pending` frames submitted, and prefetches `prefetch_distance` frames ahead."""

    max_pending: int
    prefetch_distance: int

    def prefetch_frame(self, frame: int) -> None:
        """Start decoding and masking `frame`. Errors are left for the repair that needs it."""

    def submit_frame(self, frame: int) -> Future[list[Event]]:
        """Start repairing and writing `frame`."""

    def move_to(self, frame: int) -> None:
        """Evict cached data that `frame` and later frames do not need."""
