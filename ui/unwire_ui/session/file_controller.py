"""Open, save and recover shots, without losing this user's changes or overwriting another user's."""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import QObject, QTimer

from unwire.client import Message
from unwire.errors import InputError
from unwire.shot import SUFFIX, Shot, load, save
from unwire.shot.result_names import MOVIE_SUFFIXES, get_result_name
from unwire_ui.models.messages import CANCEL, FileRequest
from unwire_ui.session.autosave import Autosave, OrphanedAutosave
from unwire_ui.session.scheduling import FileExecutor, create_debounce_timer
from unwire_ui.session.worker_connection import LatestRequest
from unwire_ui.session.workspace import Workspace

IMAGE_PATTERNS = "*.exr *.sxr *.dpx *.tif *.tiff *.png *.jpg *.jpeg"
SEQUENCE_PATTERNS = " ".join([IMAGE_PATTERNS, *(f"*{suffix}" for suffix in sorted(MOVIE_SUFFIXES))])
_SHOT_FILTER = f"Shots (*{SUFFIX})"
_AUTOSAVE_MS = 1000
_POLL_INTERVAL_MS = 2000

FileSignature = tuple[int, int, int] | None
Callback = Callable[[], object]


def _get_file_signature(path: Path) -> FileSignature:
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def _do_nothing() -> None:
    pass


class FileController(QObject):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._document = workspace.document
        self._messages = workspace.messages
        self._file_executor = FileExecutor(self, workspace.messages.show_warning)
        self._autosave = Autosave()
        self._open_request = LatestRequest(workspace.link)
        # Used only on the I/O thread: each file's signature when this panel last read or wrote it.
        self._known_signatures: dict[Path, FileSignature] = {}
        self._reported_signature: FileSignature = None
        self._open_count = 0
        self._discarded_shot: Shot | None = None
        self._autosave_timer = create_debounce_timer(self, _AUTOSAVE_MS, self.update_autosave)
        self._document.changed.connect(self._on_edit)
        # Network file systems send no change notifications, so poll the file.
        self._poll_timer = QTimer(self)
        self._poll_timer.timeout.connect(self.check_external_changes)
        self._poll_timer.start(_POLL_INTERVAL_MS)

    @property
    def directory(self) -> Path:
        """Base directory for file dialogs and relative paths."""
        return self._get_source_path().parent if self._document.is_open else Path.cwd()

    @property
    def has_unsaved_changes(self) -> bool:
        """Whether there are changes that the user has neither saved nor discarded."""
        return self._document.modified and self._document.shot is not self._discarded_shot

    def prompt_open(self) -> None:
        name_filter = f"Shots and plates (*{SUFFIX} {SEQUENCE_PATTERNS});;All files (*)"
        self._messages.choose_file(
            FileRequest("Open a shot, a movie, or any frame of a plate", name_filter, self.directory, self.open)
        )

    def open(self, source: Path) -> None:
        """Open a shot file or plate. On failure, the current shot stays open."""

        def on_loaded(shot: Shot, path: Path | None) -> None:
            self.resolve_unsaved_changes(lambda: self._start_document(shot, path, self.offer_recovery))

        def on_described(reply: Message) -> None:
            on_loaded(Shot(Path(reply["pattern"])), None)

        source = source.absolute()
        self._open_request.cancel_silently()
        self._messages.show_message(f"Opening {source.name}")
        if source.suffix.lower() == SUFFIX:
            self._file_executor.run(lambda: self._read_shot(source), lambda shot: on_loaded(shot, source))
        else:
            self._open_request.send_request("describe", Shot(source), on_described)

    def resolve_unsaved_changes(self, callback: Callback) -> None:
        """Prompt to save or discard any unsaved changes, then call `callback`, unless the user cancels."""

        def discard_changes() -> None:
            self._discarded_shot = self._document.shot
            self.update_autosave()
            callback()

        if self.has_unsaved_changes:
            answers = {
                "Save": lambda: self.save(lambda: self.resolve_unsaved_changes(callback)),
                "Discard": discard_changes,
                CANCEL: None,
            }
            self._messages.post_question(f"Save the changes to {self._document.title}?", answers)
        else:
            callback()

    def save(self, callback: Callback = _do_nothing) -> None:
        if self._document.path is None:
            self.save_as(callback)
        else:
            self._write_shot(self._document.path, callback, force=False)

    def run_after_save(self, callback: Callback) -> None:
        """Call `callback` once the shot file holds the current shot, unless the user cancels saving."""
        if self._document.modified or self._document.path is None:
            self.save(lambda: self.run_after_save(callback))
        else:
            callback()

    def save_as(self, callback: Callback = _do_nothing) -> None:
        def on_path_selected(path: Path) -> None:
            self._write_shot(
                path if path.suffix.lower() == SUFFIX else path.with_name(path.name + SUFFIX), callback, False
            )

        stem = get_result_name(self._document.shot.plate.name).partition("#")[0].rstrip("._ -") or "shot"
        initial_path = self._document.path or self.directory / f"{stem}{SUFFIX}"
        self._messages.choose_file(
            FileRequest("Save the shot", _SHOT_FILTER, initial_path, on_path_selected, saving=True)
        )

    def update_autosave(self) -> None:
        self._autosave_timer.stop()
        shot = self._document.shot
        source = self._get_source_path()
        self._file_executor.run(
            (lambda: self._autosave.write(shot, source)) if self.has_unsaved_changes else self._autosave.delete_files
        )

    def offer_recovery(self) -> None:
        """Offer to recover the open shot's orphaned autosave or, if no shot is open, the newest one."""
        source = self._get_source_path() if self._document.is_open else None

        def prompt_recovery(orphans: list[OrphanedAutosave]) -> None:
            if orphans:
                orphan = orphans[0]
                timestamp = time.strftime("%d %b %Y at %H:%M", time.localtime(orphan.modified_time))
                self._messages.post_question(
                    f"{orphan.source.name} has unsaved work from {timestamp}. Recover it?",
                    {
                        "Recover": lambda: self._recover_autosave(orphan),
                        "Discard": lambda: self._file_executor.run(orphan.delete_files),
                        "Later": None,
                    },
                )

        self._file_executor.run(lambda: self._autosave.find_orphans(source), prompt_recovery)

    def check_external_changes(self) -> None:
        """Reload the shot file if it changed on disk. If there are unsaved changes, warn instead."""
        path = self._document.path

        def get_changed_signature() -> FileSignature:
            return (
                signature
                if path and (signature := _get_file_signature(path)) != self._known_signatures.get(path)
                else None
            )

        def on_polled(signature: FileSignature) -> None:
            if signature and path and path == self._document.path and signature != self._reported_signature:
                self._reported_signature = signature
                if self._document.modified:
                    self._messages.show_warning(
                        f"{path.name} was changed on disk. File > Revert loads that, and can be undone."
                    )
                else:
                    self.revert_to_disk()

        self._file_executor.run(get_changed_signature, on_polled)

    def revert_to_disk(self) -> None:
        """Reload the shot file as one undo step."""

        def on_loaded(shot: Shot) -> None:
            if path and path == self._document.path:
                self._document.apply_edit("Revert", shot)
                self._document.mark_saved(self._document.shot, path)
                self._messages.show_message(f"Loaded {path.name} from disk")

        if path := self._document.path:
            self._file_executor.run(lambda: self._read_shot(path), on_loaded)

    def close(self) -> None:
        self._poll_timer.stop()
        self.update_autosave()
        self._file_executor.run(self._autosave.release_lock)
        self._file_executor.close()

    def _get_source_path(self) -> Path:
        return self._document.path or self._document.shot.plate

    def _on_edit(self) -> None:
        # Do not restart the timer: continuous painting would postpone the autosave indefinitely.
        if not self._autosave_timer.isActive():
            self._autosave_timer.start()

    def _start_document(self, shot: Shot, path: Path | None, callback: Callback) -> None:
        self._open_count += 1
        self._workspace.reset()
        self._document.reset(shot, path)
        self._messages.show_message(f"Opened {self._document.title}")
        callback()

    def _read_shot(self, path: Path) -> Shot:
        signature = _get_file_signature(path)
        shot = load(path)
        self._known_signatures[path] = signature
        return shot

    def _write_shot(self, path: Path, callback: Callback, force: bool) -> None:
        shot = self._document.shot
        is_current_file = path == self._document.path
        open_count = self._open_count

        def write() -> bool:
            if not force and _get_file_signature(path) not in (
                None,
                self._known_signatures.get(path) if is_current_file else None,
            ):
                return False
            save(shot, path)
            self._known_signatures[path] = _get_file_signature(path)
            return True

        def on_written(saved: bool) -> None:
            if open_count != self._open_count:
                # Another shot was opened during the write, and must not take this path.
                return
            if saved:
                self._document.mark_saved(shot, path)
                self._messages.show_message(f"Saved {path.name}")
                self.update_autosave()
                callback()
                return
            conflict = (
                "was changed on disk by someone else since you opened it" if is_current_file else "already exists"
            )
            answers = {
                "Save As": lambda: self.save_as(callback),
                "Replace": lambda: self._write_shot(path, callback, True),
            }
            self._messages.post_question(f"{path.name} {conflict}. Replace it?", {**answers, CANCEL: None})

        self._file_executor.run(write, on_written)

    def _recover_autosave(self, orphan: OrphanedAutosave) -> None:
        def read() -> tuple[Shot, Shot, Path | None]:
            shot = load(orphan.path)
            if orphan.source.suffix.lower() == SUFFIX:
                try:
                    return shot, self._read_shot(orphan.source), orphan.source
                except InputError:
                    pass  # the source is unreadable, so recover the autosave as an unsaved shot
            return shot, replace(Shot(shot.plate), colourspace=shot.colourspace, layer=shot.layer), None

        def apply_recovered_shot(shot: Shot) -> None:
            def replace_orphan() -> None:
                self._autosave.write(shot, source)
                orphan.delete_files()

            self._document.apply_edit("Recover", shot, shot.wires[0].name if shot.wires else None)
            source = self._get_source_path()
            self._file_executor.run(replace_orphan)

        self._file_executor.run(
            read,
            lambda result: self.resolve_unsaved_changes(
                lambda: self._start_document(result[1], result[2], lambda: apply_recovered_shot(result[0]))
            ),
        )
