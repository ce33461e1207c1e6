"""The state of a shot's output frames, by the freshness check of a render, but without opening a network."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import cast

from unwire.errors import InputError
from unwire.files import check_not_published
from unwire.plates.file_properties import Properties, export_properties, has_unrecorded_properties
from unwire.plates.sequence import Sequence
from unwire.render.frame_records import FrameRecord, read_record, write_record
from unwire.render.frame_source import FrameSource, RenderCaches
from unwire.render.frame_states import FrameState, FrameStates
from unwire.render.repair_inputs import RepairInputs, get_model_path
from unwire.render.shot_loader import open_plate
from unwire.render.views import ShotView
from unwire.render.wire_masks import WireMasks
from unwire.runtime.model import compute_model_digest
from unwire.runtime.raformer import Network
from unwire.shot import Paint, Shot, Wire


@dataclass(frozen=True)
class _ModelFile:
    """All that a fingerprint needs of a network."""

    path: Path

    @property
    def digest(self) -> str:
        return compute_model_digest(self.path)


class OutputStatus:
    """One output sequence, which `views` share. Raises InputError if the plate cannot be opened.

    `recorded_properties` is for `use_recorded_properties`, in whose block the methods read no unchanged image.
    """

    def __init__(self, views: list[ShotView]) -> None:
        self.shot = shot = views[0].shot
        self._shots = [view.shot for view in views]
        self.plate = plate = open_plate(shot)
        self.output = Sequence.parse(shot.output) if shot.output else None
        frames = plate.sequence.restrict_frames(plate.get_frame_span(shot.frames.first, shot.frames.last))
        if self.output and self.output.is_still and plate.sequence.typed_frame is not None:
            frames = [plate.sequence.typed_frame]
        self.frames = self.output.restrict_frames(frames) if self.output else frames
        if not self.frames:
            raise InputError("the range holds no frames", str(plate.sequence))
        self._records = {frame: read_record(self.output.get_path(frame)) for frame in self.frames if self.output}
        self._inputs: list[RepairInputs] = []
        self._states: FrameStates | None = None

    @property
    def recorded_properties(self) -> dict[str, Properties]:
        return {key: properties for record in self._records.values() for key, properties in record.files.items()}

    def open_inputs(self) -> None:
        """Open the mattes and clean plates. Raises InputError."""
        if not self.shot.wires:
            return
        network = cast(Network, _ModelFile(get_model_path(self.shot.settings)))
        for shot in self._shots:
            plate = self.plate if shot is self.shot else open_plate(shot)
            source = FrameSource(shot, plate, WireMasks(shot), RenderCaches(0))
            geometry = plate.read_geometry(next(filter(plate.__contains__, self.frames), plate.frames[0]))
            self._inputs.append(RepairInputs(source, geometry, lambda: network))
        self._states = FrameStates(self._inputs, self.output, self.frames) if self.output else None

    def inspect_frames(self) -> Iterator[tuple[int, bool, FrameState, str | None]]:
        """Yield each frame, whether it is marked, its state, and the cause if that is FAILED."""
        for frame in self.frames:
            has_marks = all(view.source.wires.has_frame(frame) for view in self._inputs)
            is_marked = has_marks and any(_has_marks(shot, frame) for shot in self._shots)
            try:
                yield frame, is_marked, *self._get_state(frame, has_marks)
            except InputError as error:
                yield frame, is_marked, FrameState.FAILED, error.to_fields()["summary"]

    def save_records(self, result: Sequence | None) -> None:
        """Record the properties that had to be computed, including those of the files of `result`."""
        if not (self.output and self._states and has_unrecorded_properties()):
            return
        with contextlib.suppress(InputError):
            check_not_published(self.output.get_path(self.frames[0]))
            for frame, record in self._records.items():
                path = self.output.get_path(frame)
                paths = [path, *self._states.list_input_paths(frame), *([result.get_path(frame)] if result else ())]
                # Files that were not needed this time keep their entries, unless a newer version has one.
                files = export_properties(paths)
                names = {key.rpartition(" (")[0] for key in files}
                files = {key: x for key, x in record.files.items() if key.rpartition(" (")[0] not in names} | files
                # A render may have written the record meanwhile.
                if files and files != record.files and read_record(path) == record:
                    write_record(path, FrameRecord(files, record.failure))

    def _get_state(self, frame: int, has_marks: bool) -> tuple[FrameState, str | None]:
        if frame not in self.plate:
            self.plate.require_frames([frame])
        if not has_marks:
            for view in self._inputs:
                view.source.wires.validate_frame(frame, view.source.plate.read_geometry(frame))
        if not self.output:
            return FrameState.MISSING, None
        if not self._states:
            return FrameState.STALE if self.output.get_path(frame).exists() else FrameState.MISSING, None
        if frame % 16 == 0:
            for view in self._inputs:
                view.move_to(frame)
        state = self._states.get_state(frame)
        if state is not FrameState.RENDERED and (failure := self._records[frame].failure):
            return FrameState.FAILED, failure
        if state is FrameState.FAILED:
            raise InputError("the file is empty or damaged", self.output.get_path(frame), frame)
        return state, None


def _has_marks(shot: Shot, frame: int) -> bool:
    def is_drawn(wire: Wire) -> bool:
        return not isinstance(wire.source, Paint) or any(frame in item.lifetime for item in wire.source.elements)

    return any(wire.active(frame) and is_drawn(wire) for wire in shot.wires)
