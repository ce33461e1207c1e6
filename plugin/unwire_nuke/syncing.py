"""Updates a shot file from an Unwire node and its inputs."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, Callable, NamedTuple, TypeVar

import nuke

from unwire.errors import InputError
from unwire.shot import (
    ALWAYS,
    Attachment,
    CleanPlate,
    FrameRange,
    MatteSequence,
    Override,
    Paint,
    Shot,
    Wire,
    dumps,
    load,
    parse_ranges,
    save,
)
from unwire_nuke import colour, host, knobs, modifiers, reads, records, roto_transfer, shapes, staleness
from unwire_nuke.input_snapshot import InputSnapshot
from unwire_nuke.merging import merge_inputs, shift_frames
from unwire_nuke.task_runner import TaskRunner

Result = TypeVar("Result")
MATTE_WIRE = "matte"


class SyncResult(NamedTuple):
    """The updated shot and its file. `frames` are the shot's frame numbers: Nuke's minus `offset`."""

    shot: Shot
    file: Path
    frames: range
    offset: int


class _PlateInput(NamedTuple):
    sequence: reads.DiskSequence
    colourspace: str | None
    """The engine's name for the colour space."""
    read: nuke.Node | None
    """None if the plate was pre-rendered."""


def sync_shot(runner: TaskRunner) -> SyncResult:
    """Update the shot file of the runner's Unwire node, and start the node's record. Raise UnwireError on failure."""
    return _ShotSynchronizer(runner).run()


def resolve_plate_shot(runner: TaskRunner) -> SyncResult:
    """Return a shot with the node's plate and cuts. No other input is read, and the shot file is not written."""
    return _ShotSynchronizer(runner).resolve_plate_shot()


class _ShotSynchronizer:
    """Runs on the task thread, and accesses Nuke only through `_call_host`."""

    def __init__(self, runner: TaskRunner) -> None:
        self._runner = runner
        self._node: nuke.Group = runner.unwire_node
        # Hash the inputs first, so that any later edit makes the result out of date.
        self._inputs_hash, self._frames, self._shot_path = self._call_host(self._read_node)
        self._directory = self._shot_path.parent

    def resolve_plate_shot(self) -> SyncResult:
        result = self._build_empty_shot(self._resolve_plate())
        saved_shot = load(self._shot_path) if self._shot_path.exists() else result.shot
        if saved_shot.plate.resolve() != result.shot.plate.resolve():
            return result
        return result._replace(shot=replace(result.shot, layer=saved_shot.layer, settings=saved_shot.settings))

    def _build_empty_shot(self, plate: _PlateInput) -> SyncResult:
        offset = plate.sequence.offset
        frames = range(self._frames[0] - offset, self._frames[-1] + 1 - offset)
        shot = Shot(plate.sequence.pattern, FrameRange(frames[0], frames[-1]), plate.colourspace)
        return SyncResult(shot, self._shot_path, frames, offset)

    def run(self) -> SyncResult:
        plate = self._resolve_plate()
        empty_shot, shot_path, frames, offset = self._build_empty_shot(plate)
        override_nodes, attach_nodes = self._call_host(self._list_enabled_modifiers)
        new = InputSnapshot(
            offset,
            holdout=self._call_host(self._resolve_input_matte, host.HOLDOUT, offset),
            wires=self._import_wires(empty_shot, offset),
            clean_plates=self._call_host(self._render_clean_plates, plate),
            overrides=tuple(self._import_override(node, empty_shot, offset) for node in override_nodes),
            attachments=tuple(
                item for node in attach_nodes for item in self._import_attachments(node, empty_shot, offset)
            ),
        )
        saved_shot = load(shot_path) if shot_path.exists() else empty_shot
        old = InputSnapshot.load(shot_path.with_name(knobs.SNAPSHOT_FILENAME))
        shot = saved_shot
        # If only the Read's offset changed, the panel's wires follow the files. Otherwise they keep their Nuke frames.
        if old.offset != offset and saved_shot.plate.resolve() != empty_shot.plate.resolve():
            shot, old = shift_frames((saved_shot, old), old.offset - offset)
        shot, base = merge_inputs(shot, old, new, self._runner.notes.append)
        shot = replace(shot, plate=empty_shot.plate, frames=empty_shot.frames)
        shot = self._call_host(self._apply_knobs, shot, plate)
        if not shot_path.exists() or dumps(shot, shot_path.parent) != dumps(saved_shot, shot_path.parent):
            save(shot, shot_path)
        base.save(shot_path.with_name(knobs.SNAPSHOT_FILENAME))
        synced = SyncResult(load(shot_path), shot_path, frames, offset)
        self._call_host(self._start_record, synced, plate.read)
        return synced

    def _call_host(self, function: Callable[..., Result], *args: Any) -> Result:
        def call_without_proxy() -> Result:
            with host.disable_proxy_mode():
                return function(*args)

        return self._runner.call_host(call_without_proxy)

    def _read_node(self) -> tuple[str, range, Path]:
        if len(nuke.views()) > 1:
            raise InputError("the script has several views, but a node stores one repair; use a script for each eye")
        staleness.clear_file_cache()
        return staleness.hash_inputs(self._node), knobs.get_frame_range(self._node), knobs.claim_shot_path(self._node)

    def _list_enabled_modifiers(self) -> tuple[list[nuke.Group], list[nuke.Group]]:
        """Return the UnwireOverride nodes, and the UnwireAttach nodes."""
        chain = list(filter(modifiers.is_enabled, modifiers.list_modifiers(self._node)))
        return list(filter(modifiers.is_override, chain)), [node for node in chain if not modifiers.is_override(node)]

    def _resolve_plate(self) -> _PlateInput:
        plate = self._call_host(self._find_plate_files)
        encoding = self._call_host(self._get_colourspace_knob)
        if plate and (encoding or not plate.colourspace):
            return plate._replace(colourspace=encoding or None)
        if plate and plate.colourspace:
            colourspace = colour.translate_colourspace(self._runner, Shot(plate.sequence.pattern), plate.colourspace)
            if colourspace:
                return plate._replace(colourspace=colourspace)
            self._runner.notes.append(f'The plate is pre-rendered: "{plate.colourspace}" is not supported.')
        return _PlateInput(reads.DiskSequence(self._call_host(self._pre_render_plate), 0), "linear", None)

    def _find_plate_files(self) -> _PlateInput | None:
        """The result has Nuke's name for the colour space."""
        read = reads.find_supported_read(self._node.input(host.PLATE))
        sequence = None if read is None else reads.get_disk_sequence(read, self._frames)
        if sequence is None:
            return None
        # A clean plate is pre-rendered as EXR, and must have the same encoding as the plate.
        if self._node.input(host.CLEAN_PLATE) is not None and sequence.pattern.suffix.lower() != ".exr":
            return None
        return _PlateInput(sequence, None if read["raw"].value() else host.get_colourspace(read), read)

    def _get_colourspace_knob(self) -> str:
        return self._node["colourspace"].value().strip()

    def _get_input_directory(self, index: int) -> Path:
        return self._directory / "inputs" / host.INPUT_NAMES[index]

    def _pre_render_plate(self) -> Path:
        directory = self._get_input_directory(host.PLATE)
        return reads.pre_render(self._node, host.require_input(self._node), "image", self._frames, directory)

    def _resolve_input_matte(self, index: int, offset: int) -> MatteSequence | None:
        source = self._node.input(index)
        return None if source is None else self._resolve_matte(source, self._get_input_directory(index), offset)

    def _resolve_matte(self, source: nuke.Node, directory: Path, offset: int) -> MatteSequence:
        """Return the files of `source` if it is a Read, or else a pre-render in `directory`."""
        read = reads.find_supported_read(source)
        sequence = None if read is None else reads.get_disk_sequence(read, self._frames)
        if sequence:
            return MatteSequence(sequence.pattern, offset=offset - sequence.offset)
        return MatteSequence(reads.pre_render(self._node, source, "matte", self._frames, directory), "A", offset)

    def _import_wires(self, shot: Shot, offset: int) -> tuple[Wire, ...]:
        source = self._call_host(self._node.input, host.WIRES)
        try:
            wires = roto_transfer.import_wires(self._runner, source, shot, offset)
            if wires is not None:
                return wires
        except shapes.UnsupportedRotoError as reason:
            self._runner.notes.append(f"The roto is pre-rendered: {reason}.")
        matte = self._call_host(self._resolve_input_matte, host.WIRES, offset)
        return (Wire(MATTE_WIRE, matte),) if matte else ()

    def _import_override(self, node: nuke.Group, shot: Shot, offset: int) -> Override:
        override = shift_frames(self._call_host(modifiers.read_override, node), -offset)
        source = self._call_host(node.input, modifiers.SHAPES)
        region: Paint | MatteSequence | None = None
        try:
            region = roto_transfer.import_paint(self._runner, source, shot, offset)
        except shapes.UnsupportedRotoError as reason:
            self._runner.notes.append(f"The region of {override.name} is pre-rendered: {reason}.")
        if source is not None and region is None:
            directory = self._directory / "inputs" / "regions" / override.name
            region = self._call_host(self._resolve_matte, source, directory, offset)
        return replace(override, region=region)

    def _import_attachments(self, node: nuke.Group, shot: Shot, offset: int) -> list[Attachment]:
        source = self._call_host(node.input, modifiers.SHAPES)
        try:
            paint = roto_transfer.import_paint(self._runner, source, shot, offset)
        except shapes.UnsupportedRotoError as reason:
            raise InputError(f"{self._call_host(node.name)}: {reason}") from None
        return self._call_host(modifiers.read_attachments, node, paint or Paint(), offset)

    def _render_clean_plates(self, plate: _PlateInput) -> tuple[CleanPlate, ...]:
        source = staleness.resolve_source(self._node.input(host.CLEAN_PLATE))
        if source is None:
            return ()
        painted_frames = self._list_painted_frames(source)
        frames = painted_frames or [self._frames[0]]
        colourspace = None if plate.read is None or plate.read["raw"].value() else host.get_colourspace(plate.read)
        directory = self._get_input_directory(host.CLEAN_PLATE)
        pattern = reads.pre_render(self._node, source, "patch", frames, directory, colourspace)
        paint_range = self._get_paint_range()
        clean_plates = tuple(
            CleanPlate(
                pattern.with_name(pattern.name.replace("####", f"{frame:04d}")),
                frame if painted_frames else None,
                paint_range,
            )
            for frame in frames
        )
        return shift_frames(clean_plates, -plate.sequence.offset)

    def _get_paint_range(self) -> FrameRange:
        # A node saved by 0.2.0 has no such knob.
        text = self._node["paint_range"].value().strip() if self._node.knob("paint_range") else ""
        frames = parse_ranges(text) if text else ALWAYS
        if not isinstance(frames, FrameRange):
            raise InputError(f'"use on" must be one range of frames, not "{text}"')
        return frames

    def _list_painted_frames(self, source: nuke.Node) -> list[int]:
        """Return the frames that the clean plate was painted on. A still has none."""
        frames = host.parse_frame_list(self._node["painted_on"].value(), "painted on")
        is_held = source.Class() == "FrameHold" and not source["increment"].value()
        is_still = source.Class() == "Read" and source["first"].value() == source["last"].value()
        if len(frames) > 1 and (is_held or is_still):
            raise InputError(f'"painted on" has {len(frames)} frames, but {source.name()} shows one image on all')
        if frames or is_still:
            return frames
        if is_held:
            return [int((source.knob("firstFrame") or source["first_frame"]).value())]
        raise InputError('the clean plate changes over time; put each frame to use in "painted on"')

    def _apply_knobs(self, shot: Shot, plate: _PlateInput) -> Shot:
        output = host.get_path(self._node["repair_file"]) or self._directory / "repair" / plate.sequence.pattern.name
        colourspace = self._get_colourspace_knob() or plate.colourspace
        settings = knobs.read_settings(self._node, shot.settings)
        return replace(shot, output=output, colourspace=colourspace, settings=settings)

    def _start_record(self, synced: SyncResult, plate: nuke.Node | None) -> None:
        node = self._node
        frame_range = (synced.frames[0], synced.frames[-1])
        assert synced.shot.output
        records.configure_read(node, "matte", get_matte_pattern(synced.file), *frame_range)
        repair = records.configure_read(node, "repair", synced.shot.output, *frame_range)
        repair["raw"].setValue(plate is None or plate["raw"].value())
        repair["premultiplied"].setValue(plate is not None and plate["premultiplied"].value())
        held_frames = {}
        if plate is not None:
            repair["colorspace"].setValue(host.get_colourspace(plate))
            for side, frame, step in (("before", self._frames[0], -1), ("after", self._frames[-1], 1)):
                is_repeated = reads.get_filename(plate, frame + step) == reads.get_filename(plate, frame)
                if is_repeated and plate[side].value() == "hold":
                    held_frames["held_" + side] = frame
        records.start_record(node, self._inputs_hash, synced.offset, **held_frames)


def get_matte_pattern(shot_path: Path) -> Path:
    return shot_path.parent / "matte" / "matte.####.exr"
