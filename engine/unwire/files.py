"""Atomic file writes: a partial file never has the final name."""

from __future__ import annotations

import contextlib
import errno
import os
import sys
import threading
import time
import uuid
from contextvars import ContextVar
from pathlib import Path
from typing import Callable, Hashable, Iterator, TypeVar

from unwire.errors import InputError, MachineError

MANIFEST_NAME = "manifest.json"
MANIFEST_KEY = "unwire_manifest"
STAGING_PREFIX = ".unwire-publish-"

WINDOWS_MAX_PATH = 260
"""Unless long paths are enabled, Windows rejects a file path of this length, and a directory 12 characters shorter."""

_Result = TypeVar("_Result")
_MANIFEST_PREFIX_BYTES = 4096
_MAX_TEMPORARY_STEM_LENGTH = 32
_LOCK_TIMEOUT_SECONDS = 10
_LOCK_POLL_SECONDS = 0.05
_ABORT_TIMEOUT_SECONDS = 1
_pending_paths: set[Path] = set()
_abort_event = threading.Event()
_preconditions: ContextVar[dict[Path, Callable[[], None]]] = ContextVar("preconditions")


@contextlib.contextmanager
def replace_atomically(path: Path, frame: int | None = None) -> Iterator[Path]:
    """Yield a hidden temporary path beside `path`. After the block, sync it and rename it to `path`.

    Creates the parent directory. If the block raises, `path` is unchanged. Raises MachineError, with `frame`, for an
    OSError, and InputError if `path` is in a published version.
    """
    check_not_published(path, frame)
    temporary_path = path.with_name(f"{get_temporary_prefix(path.name)}.{uuid.uuid4().hex[:12]}.partial")
    _pending_paths.add(temporary_path)
    try:
        if _abort_event.is_set():
            raise MachineError("not written: the command is stopping", path, frame)
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        # A full disk or a file server may report its error only here.
        with retry_while_locked(lambda: temporary_path.open("rb+")) as file:
            os.fsync(file.fileno())
        retry_while_locked(lambda: _check_and_replace(temporary_path, path))
    except OSError as error:
        raise MachineError(describe_write_error(error), path, frame) from error
    finally:
        with contextlib.suppress(OSError):
            temporary_path.unlink()
        _pending_paths.discard(temporary_path)


def _check_and_replace(temporary_path: Path, path: Path) -> None:
    # Check before every attempt: the program that has `path` open may be saving it.
    preconditions = _preconditions.get({})
    if path in preconditions:
        preconditions[path]()
    temporary_path.replace(path)


def get_temporary_prefix(name: str) -> str:
    """Return the start of the temporary name of each file whose name starts with `name`."""
    # Truncate, so that a long name that the file system accepts also has a valid temporary name.
    return "." + name[:_MAX_TEMPORARY_STEM_LENGTH]


def retry_while_locked(operation: Callable[[], _Result]) -> _Result:
    """Return `operation()`, which opens, renames or deletes a path. Retry for a time while the path is locked.

    Windows rejects these operations while another process, such as a viewer or a virus scanner, has the file open.
    """
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    while True:
        try:
            return operation()
        except OSError as error:
            if not _may_be_locked(error) or time.monotonic() > deadline or _abort_event.wait(_LOCK_POLL_SECONDS):
                raise


def _may_be_locked(error: OSError) -> bool:
    # An SMB client on another system reports a lock on a Windows server as EBUSY.
    return error.errno == errno.EBUSY or (isinstance(error, PermissionError) and _is_windows())


def _is_windows() -> bool:
    return sys.platform == "win32"


def describe_write_error(error: OSError) -> str:
    """Return the cause of a failed write, with its remedy where the system's message does not imply one."""
    cause = f"cannot write: {error.strerror or error}"
    if _may_be_locked(error):
        return f"{cause}; close any program that has the file open, or check its permissions"
    length = max(len(str(name)) for name in (error.filename, error.filename2))
    if _is_windows() and length >= WINDOWS_MAX_PATH - 12:
        return f"{cause}; the path has {length} characters, so enable long paths in Windows, or choose a shorter one"
    return cause


def get_file_id(path: Path) -> Hashable:
    """Return a value that is equal for all paths and links of one file, or None if `path` does not exist."""
    try:
        status = path.stat()
    except OSError:
        return None
    # WebDAV and some virtual drives report an inode of 0 for every file.
    return (status.st_dev, status.st_ino) if status.st_ino else os.path.normcase(os.path.realpath(path))


@contextlib.contextmanager
def require_before_replace(path: Path, check: Callable[[], None]) -> Iterator[None]:
    """In this block and thread, `replace_atomically(path)` calls `check` before renaming. It raises to cancel."""
    token = _preconditions.set({**_preconditions.get({}), path: check})
    try:
        yield
    finally:
        _preconditions.reset(token)


def check_not_published(path: Path, frame: int | None = None) -> None:
    """Raise InputError if an ancestor of `path`, with links resolved, holds the manifest of a published version."""
    parent = Path(os.path.realpath(path.parent))
    for directory in (parent, *parent.parents):
        if not directory.name.startswith(STAGING_PREFIX) and _has_manifest(directory):
            cause = f"the published version {directory.name} never changes; choose a path outside {directory}"
            raise InputError(cause, path, frame)


def _has_manifest(directory: Path) -> bool:
    manifest_path = directory / MANIFEST_NAME
    with contextlib.suppress(OSError):
        if manifest_path.is_file():
            with manifest_path.open("rb") as file:
                return f'"{MANIFEST_KEY}"'.encode() in file.read(_MANIFEST_PREFIX_BYTES)
    return False


def abort_pending_writes() -> None:
    """Reject new writes, wait briefly for pending ones, then delete their temporary files. Call before `os._exit`."""
    _abort_event.set()
    deadline = time.monotonic() + _ABORT_TIMEOUT_SECONDS
    while _pending_paths and time.monotonic() < deadline:
        time.sleep(0.005)
    for temporary_path in list(_pending_paths):
        with contextlib.suppress(OSError):
            temporary_path.unlink()


def write_text(path: Path, text: str) -> None:
    """Replace `path` atomically with `text` as UTF-8."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_bytes(text.encode())
