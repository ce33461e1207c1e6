"""The process's CPU configuration, and thread pools. Importing this module loads no native library."""

import contextlib
import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from unwire.errors import InputError

_THREAD_COUNT_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMBA_NUM_THREADS",
    "OPENIMAGEIO_THREADS",
    "OPENCV_FOR_THREADS_NUM",
)


def get_core_count(thread_count: int | None = None) -> int:
    """Return `thread_count` if given, or else the number of cores that the CPU affinity and cgroup quotas allow."""
    if thread_count is not None and thread_count < 1:
        raise InputError("--threads must be 1 or more")
    return thread_count or min([os.process_cpu_count() or 1, *read_cgroup_quotas(Path("/"))])


def read_cgroup_quotas(root: Path) -> list[int]:
    """Return the CPU quotas, rounded up to cores, of this process's cgroups (v1 or v2) and their ancestors."""
    try:
        memberships = [line.split(":", 2) for line in (root / "proc/self/cgroup").read_text().splitlines()]
    except OSError:
        return []
    quotas = []
    for _, controllers, group_name in memberships:
        group = Path(group_name.lstrip("/"))
        file_names = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
        for directory in (root / "sys/fs/cgroup" / controllers / path for path in (group, *group.parents)):
            # An unlimited quota is "max" or -1.
            with contextlib.suppress(OSError, ValueError):
                quota, period = map(int, " ".join((directory / name).read_text() for name in file_names).split())
                quotas += [math.ceil(quota / period)] if quota > 0 else []
    return quotas


def limit_native_threads(thread_count: int) -> None:
    """Size the thread pools of native libraries. It affects only those that are not loaded yet."""
    os.environ.update(dict.fromkeys(_THREAD_COUNT_VARIABLES, str(thread_count)))


def disable_opencv_threads() -> None:
    """Make OpenCV single-threaded, for callers that already parallelise by frame or by tile."""
    import cv2

    cv2.setNumThreads(1)


@contextlib.contextmanager
def open_thread_pool(thread_count: int) -> Iterator[ThreadPoolExecutor]:
    """Yield an executor that cancels its pending tasks on exit."""
    executor = ThreadPoolExecutor(thread_count, "unwire")
    try:
        yield executor
    finally:
        executor.shutdown(cancel_futures=True)


def map_in_order[Result](
    executor: ThreadPoolExecutor, function: Callable[[int], Result], frames: Iterable[int], max_pending: int
) -> Iterator[Result]:
    """Like `executor.map`, with at most `max_pending` frames submitted and not yet yielded."""
    pending: deque[Future[Result]] = deque()
    for frame in frames:
        pending.append(executor.submit(function, frame))
        if len(pending) >= max_pending:
            yield pending.popleft().result()
    while pending:
        yield pending.popleft().result()
