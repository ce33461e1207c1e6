"""Protecting existing output frames: each is checked before the work starts, and again as it is replaced."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

from unwire import files
from unwire.plates import output_files
from unwire.plates.image import get_file_version, translate_read_errors
from unwire.plates.output_files import Metadata, OutputConflictError, OutputState
from unwire.plates.sequence import Sequence
from unwire.render.provenance import PLATE_NAME, Provenance, read_plate_path

FileState = tuple[int, ...] | None
"""A file's inode, size and timestamps, or None if it does not exist."""
FileStates = dict[Path, FileState]


class OutputGuard:
    """Guards `sequence`, to which a command writes files of `kind`.

    With `provenance`, files made from another shot's plate are protected too. `overwrite` applies to a file as it was
    when inspected, which `file_states` records, and not to a later change.
    """

    def __init__(
        self,
        sequence: Sequence,
        kind: str,
        overwrite: bool,
        provenance: Provenance | None = None,
        file_states: FileStates | None = None,
    ) -> None:
        self._sequence = sequence
        self._kind = kind
        self._overwrite = overwrite
        self._provenance = provenance
        self._file_states = {} if file_states is None else file_states

    def inspect_frame(self, frame: int) -> tuple[OutputState, Metadata]:
        path = self._sequence.get_path(frame)
        self._file_states[path] = _read_file_state(path, frame)
        return output_files.inspect_output(path, frame, self._kind)

    def check_replaceable(self, frame: int, output_state: OutputState, metadata: Metadata) -> None:
        """Raise InputError if `frame` may not be written. `output_state` and `metadata` are from `inspect_frame`."""
        path = self._sequence.get_path(frame)
        files.check_not_published(path, frame)
        output_files.check_replaceable(output_state, path, frame, self._overwrite)
        if output_state is OutputState.UNMODIFIED and not self._overwrite and not self._is_same_shot(frame, metadata):
            recorded_path = read_plate_path(path) or metadata.get(PLATE_NAME)
            source = f"another shot's plate ({recorded_path})" if recorded_path else "another shot's plate"
            cause = f"the file exists and was made from {source}"
            raise OutputConflictError(cause, path, frame, hint="; choose another output, or pass --overwrite")

    def check_frame(self, frame: int) -> None:
        """Inspect `frame`, and raise InputError if it may not be written."""
        self.check_replaceable(frame, *self.inspect_frame(frame))

    @contextlib.contextmanager
    def protect_frame(self, frame: int) -> Iterator[dict[str, str]]:
        """Yield the identifying attributes to write in `frame`.

        Writing it in the block raises OutputConflictError if another program or shot has changed it since inspection.
        """
        path = self._sequence.get_path(frame)
        if path not in self._file_states:
            self.check_frame(frame)
        identity = {output_files.KIND_ATTRIBUTE: self._kind}
        if self._provenance:
            identity |= self._provenance.get_attributes(frame)
        with files.require_before_replace(path, lambda: self._check_unchanged(frame)):
            yield identity
        if self._provenance:
            self._provenance.record_plate_path(frame, path)

    def _check_unchanged(self, frame: int) -> None:
        path = self._sequence.get_path(frame)
        accepted_state = self._file_states[path]
        while (state := _read_file_state(path, frame)) not in (None, accepted_state):
            # A duplicate farm task may have written it. A file that reads as damaged may be a save in progress.
            output_state, metadata = output_files.inspect_output(path, frame, self._kind)
            if output_state is not OutputState.UNMODIFIED or not self._is_same_shot(frame, metadata):
                cause = "the file was changed while this command ran, and is kept"
                raise OutputConflictError(cause, path, frame, hint="; move it away, or pass --overwrite")
            accepted_state = state

    def _is_same_shot(self, frame: int, metadata: Metadata) -> bool:
        return not self._provenance or self._provenance.is_same_shot(frame, self._sequence.get_path(frame), metadata)


def _read_file_state(path: Path, frame: int) -> FileState:
    with translate_read_errors(path, frame):
        try:
            # Opening the file makes an NFS client refresh its cached attributes.
            with files.retry_while_locked(lambda: path.open("rb")) as file:
                return get_file_version(os.fstat(file.fileno()))
        except FileNotFoundError, NotADirectoryError:
            return None
