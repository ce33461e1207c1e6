"""Version directories. Each is written under a hidden name, then numbered by an atomic rename.

Renaming onto a non-empty directory fails, on local and network file systems, so no lock is needed.
"""

import contextlib
import functools
import hashlib
import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from unwire.errors import MachineError
from unwire.files import MANIFEST_NAME, STAGING_PREFIX, check_not_published, replace_atomically, retry_while_locked
from unwire.plates.image import compute_file_digest, translate_read_errors

_VERSION_NAME = re.compile(r"v([0-9]{3,9})", re.IGNORECASE)
_STAGING_NAME = STAGING_PREFIX + "{}.partial"
_ABANDONED_SECONDS = 24 * 3600
_CHUNK_BYTES = 2**22


@dataclass(frozen=True, order=True)
class FileEntry:
    """A file of a version. `path` is relative to the version directory, with forward slashes."""

    path: str
    byte_count: int
    sha256: str


class StagingDirectory:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.path = root / _STAGING_NAME.format(uuid.uuid4().hex)

    def copy_file(self, source: Path, name: str, frame: int) -> FileEntry:
        """Copy `source` to `name`, and hash the bytes as they are copied."""
        digest = hashlib.sha256()
        size = 0
        with replace_atomically(self.path / name, frame) as temporary_path, temporary_path.open("wb") as copy:
            for chunk in _read_chunks(source, frame):
                digest.update(chunk)
                size += copy.write(chunk)
        return FileEntry(name, size, digest.hexdigest())

    def create_entry(self, name: str) -> FileEntry:
        digest = compute_file_digest(self.path / name)
        return FileEntry(name, (self.path / name).stat().st_size, digest)

    def commit_version(self, write_metadata: Callable[[str], list[FileEntry]]) -> Path:
        """Rename the directory to the next version, and return its path.

        `write_metadata` writes the files that contain the version name and returns all entries. It is called again if a
        concurrent publisher takes that name.
        """
        while True:
            target = self.root / _get_next_version_name(self.root)
            for entry in write_metadata(target.name):
                if (size := (self.path / entry.path).stat().st_size) != entry.byte_count:
                    cause = f"the copied file has {size} bytes, expected {entry.byte_count}; check free disk space"
                    raise MachineError(cause, self.path / entry.path)
            _sync_directories(self.path, *(path for path in self.path.iterdir() if path.is_dir()))
            if os.path.lexists(target):
                continue
            manifest = (self.path / MANIFEST_NAME).read_bytes()
            try:
                retry_while_locked(functools.partial(self.path.rename, target))
            except OSError:
                if not os.path.lexists(target):
                    raise
                if self.path.exists():
                    continue
                # NFS may retransmit a rename whose reply was lost, and report the failure of the duplicate.
                if (target / MANIFEST_NAME).read_bytes() != manifest:
                    raise
            _sync_directories(self.root)
            return target


@contextlib.contextmanager
def open_staging_directory(root: Path, required_bytes: int) -> Iterator[StagingDirectory]:
    """Yield a directory that is removed on exit unless committed. Raise MachineError on an OS error."""
    check_not_published(root / "vNNN")
    staging = StagingDirectory(root)
    try:
        staging.path.mkdir(parents=True)
        _remove_abandoned(root)
        # Some network file systems report a total size of 0.
        if (space := shutil.disk_usage(root)).total and space.free < required_bytes:
            cause = f"not enough disk space: {space.free / 1e6:,.1f} MB free, {required_bytes / 1e6:,.1f} MB required"
            raise MachineError(cause, root)
        yield staging
    except OSError as error:
        raise MachineError(f"cannot publish here: {error.strerror or error}", root) from error
    finally:
        shutil.rmtree(staging.path, ignore_errors=True)


def _read_chunks(path: Path, frame: int) -> Iterator[bytes]:
    with translate_read_errors(path, frame), path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


def list_versions(root: Path) -> dict[int, Path]:
    """Return the version directories in `root` by number. Raises OSError."""
    return {int(match[1]): path for path in root.iterdir() if (match := _VERSION_NAME.fullmatch(path.name))}


def _get_next_version_name(root: Path) -> str:
    return f"v{max(list_versions(root), default=0) + 1:03d}"


def _sync_directories(*directories: Path) -> None:
    """Fsync `directories`, except where the OS does not support it (Windows)."""
    for directory in directories:
        with contextlib.suppress(OSError):
            descriptor = os.open(directory, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _remove_abandoned(root: Path) -> None:
    for path in root.glob(_STAGING_NAME.format("*")):
        with contextlib.suppress(OSError):
            if time.time() - max(x.stat().st_mtime for x in (path, *path.iterdir())) > _ABANDONED_SECONDS:
                # Rename first, so that a suspended publisher cannot commit a partly removed directory.
                shutil.rmtree(path.rename(root / _STAGING_NAME.format(uuid.uuid4().hex)))
