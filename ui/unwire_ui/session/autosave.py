"""Autosaves of unsaved changes, kept in the user's data directory until they are saved or discarded."""

import contextlib
import os
import uuid
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QLockFile, QStandardPaths, QUrl

from unwire.files import write_text
from unwire.shot import SUFFIX, Shot, save

AUTOSAVE_DIRECTORY_VARIABLE = "UNWIRE_AUTOSAVE"


class OrphanedAutosave(NamedTuple):
    """An autosave whose panel has exited. `source` is the shot file or plate that was open."""

    path: Path
    source: Path
    modified_time: float

    def delete_files(self) -> None:
        _delete_autosave(self.path)


class Autosave:
    """An autosave is a shot file, a .source file with the original path, and a lock held while the panel exists.

    The methods do blocking I/O: call them on a single thread other than the UI thread.
    """

    def __init__(self) -> None:
        data_directory = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericDataLocation)
        self._directory = Path(
            os.environ.get(AUTOSAVE_DIRECTORY_VARIABLE) or Path(data_directory, "unwire", "autosave")
        ).absolute()
        self._path = self._directory / f"{uuid.uuid4().hex}{SUFFIX}"
        self._lock = _create_lock(self._path)

    def write(self, shot: Shot, source: Path) -> None:
        write_text(self._path.with_suffix(".source"), source.absolute().as_uri())
        if not self._lock.isLocked():
            self._lock.tryLock(0)
        save(shot, self._path)

    def delete_files(self) -> None:
        _delete_autosave(self._path)

    def release_lock(self) -> None:
        """Release the lock, so that the next panel offers to recover any remaining autosave."""
        self._lock.unlock()

    def find_orphans(self, source: Path | None) -> list[OrphanedAutosave]:
        """Return the orphaned autosaves of `source`, or all if it is None, newest first."""
        orphans = []
        for path in self._directory.glob(f"*{SUFFIX}"):
            if path != self._path and (lock := _create_lock(path)).tryLock(0):
                lock.unlock()
                with contextlib.suppress(OSError, ValueError):
                    autosave_source = Path(QUrl(path.with_suffix(".source").read_text("utf-8")).toLocalFile())
                    if source is None or autosave_source.resolve() == source.resolve():
                        orphans.append(OrphanedAutosave(path, autosave_source, path.stat().st_mtime))
        return sorted(orphans, key=lambda orphan: -orphan.modified_time)


def _create_lock(path: Path) -> QLockFile:
    lock = QLockFile(str(path.with_suffix(".lock")))
    # A lock is stale only if its process has exited, regardless of its age.
    lock.setStaleLockTime(0)
    return lock


def _delete_autosave(path: Path) -> None:
    for file in (path, path.with_suffix(".source")):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            file.unlink()
