"""Reading the status of many shots, in several processes."""

import functools
import multiprocessing
import os
from collections.abc import Iterable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from unwire.concurrency import get_core_count, limit_native_threads
from unwire.errors import InputError
from unwire.shot import SUFFIX
from unwire.status.discovery import find_shots
from unwire.status.model import ShotStatus

_MIN_SHOTS_PER_PROCESS = 16
_MAX_PROCESSES = 8
_SHOTS_PER_TASK = 4


def read_statuses(
    names: Iterable[str | os.PathLike[str]], *, with_thumbnails: bool = False, process_count: int | None = None
) -> list[ShotStatus]:
    """Return the status of the shot files in `names` and below it, the worst first. Raises InputError if none is."""
    names = list(names)
    discovery = find_shots(names)
    if not discovery.shot_files:
        raise next(iter(discovery.errors), InputError(f"no {SUFFIX} shot file found", names[0]))
    read_status = functools.partial(_read_status, roots=discovery.publish_roots, with_thumbnail=with_thumbnails)
    useful_count = min(len(discovery.shot_files) // _MIN_SHOTS_PER_PROCESS, _MAX_PROCESSES)
    if (process_count := min(get_core_count(process_count), useful_count)) < 2:
        statuses = list(map(read_status, discovery.shot_files))
    else:
        context = multiprocessing.get_context("spawn")
        with ProcessPoolExecutor(process_count, context, limit_native_threads, (1,)) as pool:
            statuses = list(pool.map(read_status, discovery.shot_files, chunksize=_SHOTS_PER_TASK))
    statuses += [ShotStatus(Path(str(x.path)), Path(str(x.path)).name, error=x.cause) for x in discovery.errors]
    return sorted(statuses, key=lambda status: status.sort_key)


def _read_status(shot_file: Path, roots: list[Path], with_thumbnail: bool) -> ShotStatus:
    # Imported here, so that a process which only waits for others does not load the engine.
    from unwire.status.shot_status import read_shot_status

    return read_shot_status(shot_file, roots, with_thumbnail=with_thumbnail)
