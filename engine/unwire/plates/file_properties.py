"""A cache of values that are computed from a file's contents, such as its digest.

A value is valid for one version of the file. `export_properties` and `use_recorded_properties` pass values to another
process, which then need not read the file.
"""

import contextlib
import os
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from unwire.plates.movie.frame_path import MovieFramePath

type Properties = dict[str, str]

MIN_CACHE_AGE_SECONDS = 3
"""A more recent file is not cached, because it can be rewritten within the resolution of its timestamps.

A timestamp with a fraction of a second has a finer resolution, and needs only _FINE_AGE_FRACTION of this age.
"""

_FINE_AGE_FRACTION = 0.05
_MAX_CACHED_FILES = 8192


class _Entry(NamedTuple):
    version_key: str
    properties: Properties


class _Recording(NamedTuple):
    by_version_key: Mapping[str, Properties]
    entries: dict[str, _Entry]
    """Those that were used, by `_get_cache_key`."""


_entries = OrderedDict[str, _Entry]()
_lock = threading.Lock()
_recording: ContextVar[_Recording | None] = ContextVar("recording", default=None)


def get_file_version(status: os.stat_result) -> tuple[int, ...]:
    """Return the fields of `status` that change when the file is rewritten or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def get_file_property(path: Path, name: str, compute: Callable[[], str]) -> str:
    """Return the property `name` of `path`, calling `compute` unless it is cached or recorded. Raises OSError."""
    status, cache_key, recording = path.stat(), _get_cache_key(path), _recording.get()
    version_key = _format_version_key(cache_key, status)
    properties = recording.by_version_key.get(version_key, {}) if recording else {}
    for entry in (_entries.get(cache_key), recording and recording.entries.get(cache_key)):
        if entry and entry.version_key == version_key:
            properties = properties | entry.properties
    if name not in properties:
        is_recent = _is_recent(status)
        properties = properties | {name: compute()}
        if is_recent:
            return properties[name]
    elif recording:
        recording.entries[cache_key] = _Entry(version_key, properties)
        return properties[name]
    with _lock:
        _entries[cache_key] = _Entry(version_key, properties)
        _entries.move_to_end(cache_key)
        if len(_entries) > _MAX_CACHED_FILES:
            _entries.popitem(last=False)
    if recording:
        recording.entries[cache_key] = _Entry(version_key, properties)
    return properties[name]


def read_version_key(path: Path) -> str:
    """Return the key of the file's current version, as in `export_properties`. Raises OSError."""
    return _format_version_key(_get_cache_key(path), path.stat())


def read_settled_version(path: Path) -> tuple[str, tuple[int, ...]] | None:
    """Return the file's name and version, or None if it is too recent to be cached. Raises OSError."""
    return None if _is_recent(status := path.stat()) else (path.name, get_file_version(status))


def has_unrecorded_properties() -> bool:
    """Return whether this `use_recorded_properties` block has needed a property that was not recorded."""
    recorded, entries = _recording.get() or ({}, {})
    return any(recorded.get(version_key) != properties for version_key, properties in entries.values())


def export_properties(paths: Iterable[Path]) -> dict[str, Properties]:
    """Return the properties that this process has for any of `paths`, by version key. No file is accessed."""
    entries = recording.entries if (recording := _recording.get()) else _entries
    return dict(filter(None, (entries.get(_get_cache_key(path)) for path in paths)))


@contextlib.contextmanager
def use_recorded_properties(by_version_key: Mapping[str, Properties]) -> Iterator[None]:
    """In this block and thread, `get_file_property` also looks in the result of an earlier `export_properties`."""
    token = _recording.set(_Recording(by_version_key, {}))
    try:
        yield
    finally:
        _recording.reset(token)


def _is_recent(status: os.stat_result) -> bool:
    min_age = MIN_CACHE_AGE_SECONDS * (_FINE_AGE_FRACTION if status.st_mtime_ns % 10**9 else 1)
    return time.time() - max(status.st_mtime, status.st_ctime) <= min_age


def _get_cache_key(path: Path) -> str:
    # Path.absolute would double the time of a cache hit.
    name = str(path) if path.is_absolute() else os.path.abspath(path)  # noqa: PTH100
    return f"{name}#{path.frame_index}" if isinstance(path, MovieFramePath) else name


def _format_version_key(cache_key: str, status: os.stat_result) -> str:
    """Only the file's name and its directory's are included, so that the key is the same at any mount point."""
    return f"{'/'.join(cache_key.rsplit(os.sep, 2)[1:])} {get_file_version(status)}"
