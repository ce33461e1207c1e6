"""Rendering the frames of one output sequence, and finding which of them are stale."""

import json
from collections.abc import Sequence

from unwire.events import Event, FrameDone, Notice
from unwire.inpainting.types import MapFunction
from unwire.plates import output_files
from unwire.plates.write import ATTRIBUTE_PREFIX
from unwire.render.attention import describe_tiles, write_attention
from unwire.render.fingerprint import build_metadata, get_compression, is_current
from unwire.render.frame_repair import repair_frame
from unwire.render.frame_states import FrameStates
from unwire.render.job import ViewJob
from unwire.render.output_guard import OutputGuard
from unwire.render.provenance import Provenance
from unwire.render.spots import find_worst_spots, format_spots

_VIEWS_ATTRIBUTE = ATTRIBUTE_PREFIX + "views"


class FrameWriter:
    """`jobs` are the views that share each output file, the main view first.

    `view_names` name `jobs`, and `skipped_views` the other views. Both are empty for a single-view file.
    """

    def __init__(self, jobs: Sequence[ViewJob], view_names: Sequence[str], skipped_views: Sequence[str]) -> None:
        self._job = job = jobs[0]
        self.plate = job.plate
        self.output = job.output
        self._options = options = job.options
        self._views = [view_job.inputs for view_job in jobs]
        self._view_names = [view_job.view_name for view_job in jobs]
        self._states = FrameStates(self._views, job.output, job.frames)
        self._view_metadata = {_VIEWS_ATTRIBUTE: json.dumps(view_names)} if view_names else {}
        self._skipped_views = skipped_views
        self._sequences = {"repair": job.output} | ({"attention": job.attention} if job.attention else {})
        provenance = Provenance(job.plate, options.path_mapping)
        self._guards = {
            kind: OutputGuard(sequence, kind, options.overwrite, provenance, options.file_states)
            for kind, sequence in self._sequences.items()
        }

    def find_stale_frames(self) -> list[int]:
        """Return the frames to write. Raises InputError if that would replace a protected file."""
        stale_frames = []
        for frame in self._job.frames:
            for view in self._views:
                view.source.move_to(frame)
            inspections = [(guard, *guard.inspect_frame(frame)) for guard in self._guards.values()]
            compression = self._options.compression
            if not all(is_current(self._views, frame, metadata, compression) for *_, metadata in inspections):
                stale_frames.append(frame)
                for guard, state, metadata in inspections:
                    guard.check_replaceable(frame, state, metadata)
                self._check_skipped_views(frame)
        return stale_frames

    def read_current_metadata(self, frame: int) -> output_files.Metadata:
        """Return the metadata of the output, or none if it is missing, edited or stale in anything but compression."""
        state, metadata = output_files.inspect_output(self.output.get_path(frame), frame, "repair")
        is_unmodified = state is output_files.OutputState.UNMODIFIED
        return metadata if is_unmodified and is_current(self._views, frame, metadata, get_compression(metadata)) else {}

    def prepare_directories(self, frames: list[int]) -> None:
        new_frames = (frame for frame in frames if not self.output.get_path(frame).exists())
        # The size of a movie says nothing about that of a few decoded frames.
        plate_files = [] if self.plate.sequence.is_movie else self.plate.sequence.list_files(new_frames)
        plate_bytes = sum(path.stat().st_size for path in plate_files)
        # A lower bound, so that only a disk that is certain to fill is rejected.
        min_bytes = plate_bytes // (8 if self._options.compression else 2)
        for kind, sequence in self._sequences.items():
            output_files.prepare_directory(sequence, frames[0], min_bytes if kind == "repair" else 0)

    def render_frame(self, frame: int, map_function: MapFunction) -> list[Event]:
        """Repair every view of `frame`, and write its file. The attention record is that of the main view."""
        with self._states.record_frame(frame):
            return self._write_frame(frame, map_function)

    def _write_frame(self, frame: int, map_function: MapFunction) -> list[Event]:
        results = [repair_frame(view, frame, map_function) for view in self._views]
        image, repairs = results[0].image, results[0].repairs
        compression = self._options.compression
        dependency_frames = {other for result in results for other in result.dependency_frames}
        metadata = build_metadata(self._views, frame, dependency_frames, compression) | self._view_metadata
        if self._job.attention:
            layer_count = network.layer_count if (network := self._job.inputs.get_network()) else 0
            attention_path = self._job.attention.get_path(frame)
            with self._guards["attention"].protect_frame(frame) as identity:
                write_attention(attention_path, frame, results[0], layer_count, identity | metadata)
        path = self.output.get_path(frame)
        replacements = [replacement for result in results for replacement in result.replacements]
        views = zip(results, self._view_names, strict=True)
        metadata |= format_spots(
            spot for result, name in views for spot in find_worst_spots(result.errors, frame, name)
        )
        is_draft = self._job.shot.settings.quality == "draft"
        with self._guards["repair"].protect_frame(frame) as identity:
            output_files.write_frame(path, image, replacements, identity | metadata, compression, is_draft)
        non_finite_count = sum(result.non_finite_count for result in results)
        cause = f"{non_finite_count} NaN, infinite or out-of-range pixels outside the matte are kept, and not used"
        notices = [Notice(str(image.header.make_error(cause)))] if non_finite_count else []
        return [*notices, FrameDone(frame, path, describe_tiles(repairs, frame))]

    def _check_skipped_views(self, frame: int) -> None:
        if not self._skipped_views or self._options.overwrite:
            return
        path = self.output.get_path(frame)
        if metadata := output_files.inspect_output(path, frame, "repair")[1]:
            # A frame without the attribute may have any view repaired.
            repaired = metadata.get(_VIEWS_ATTRIBUTE)
            if lost_views := [name for name in self._skipped_views if repaired is None or json.dumps(name) in repaired]:
                cause = f'this render would undo the repair of view "{lost_views[0]}"'
                hint = "; give every view a matte in one render, choose another output, or pass --overwrite"
                raise output_files.OutputConflictError(cause, path, frame, hint=hint)
