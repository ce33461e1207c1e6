"""A render of every view of a shot: one ViewJob for each view, and one FrameWriter for each output sequence."""

import functools
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any

from unwire.events import Event, FrameDone, Notice
from unwire.inpainting.types import MapFunction
from unwire.plates import output_files
from unwire.plates.view_patterns import has_view_token, substitute_view
from unwire.render.cache import SharedCache, compute_locally
from unwire.render.frame_writer import FrameWriter
from unwire.render.job import RenderOptions, ViewJob
from unwire.render.repair_inputs import NetworkGetter, open_network
from unwire.render.validation import validate_job
from unwire.render.views import ShotView, split_views
from unwire.shot import Shot


class ShotJob:
    """A child process passes `shared_cache` and `get_network`, to use those of its parent."""

    def __init__(
        self,
        shot: Shot,
        options: RenderOptions,
        shared_cache: SharedCache = compute_locally,
        get_network: NetworkGetter | None = None,
    ) -> None:
        self.shot = shot
        # `options.frames` may be an iterator, and every view needs it.
        self.options = replace(options, frames=None if options.frames is None else list(options.frames))
        self.get_network: NetworkGetter = functools.cache(get_network or (lambda: open_network(shot, options.device)))
        self.split = split_views(shot)
        self.jobs: list[ViewJob] = []
        self.writers: list[FrameWriter] = []
        for views in self.split.group_by_file():
            jobs = [self._create_view_job(view, shared_cache) for view in views]
            file_view_names = [view.name for view in views if view.name and not has_view_token(shot.plate)]
            self.jobs += jobs
            self.writers.append(FrameWriter(jobs, file_view_names, self.split.skipped))
        self.frames = sorted({frame for job in self.jobs for frame in job.frames})
        self.cache_capacity = min(job.cache_capacity for job in self.jobs)
        names = [view.name for view in self.split.views if view.name]
        self.description = self.jobs[0].description + (f", views {', '.join(names)}" if len(names) > 1 else "")
        self.pending_writers: dict[int, list[int]] = {}
        """For each stale frame, the indices of the `writers` whose file is stale. Set by `find_stale_frames`."""

    def validate_views(self) -> None:
        """Run the checks of every view. Nothing is written."""
        for job in self.jobs:
            job.plate.require_frames(self.frames)
            validate_job(job)
            for writer in self.writers:
                if writer.output is not job.output:
                    output_files.check_not_input(writer.output, self.frames, job.source.wires.sequences, [])

    def list_notices(self) -> list[Notice]:
        return [Notice(f'view "{name}" has no wire, so it is not repaired') for name in self.split.skipped]

    def find_stale_frames(self) -> list[int]:
        """Return the frames to write. Raises InputError if that would replace a protected file."""
        self.pending_writers = {}
        for index, writer in enumerate(self.writers):
            for frame in writer.find_stale_frames():
                self.pending_writers.setdefault(frame, []).append(index)
        return sorted(self.pending_writers)

    def prepare_directories(self) -> None:
        for index, writer in enumerate(self.writers):
            if frames := sorted(frame for frame, indices in self.pending_writers.items() if index in indices):
                writer.prepare_directories(frames)

    def move_to(self, frame: int) -> None:
        for job in self.jobs:
            job.inputs.move_to(frame)

    def prefetch_frame(self, frame: int) -> None:
        for job in self.jobs:
            job.source.prefetch_frame(frame)

    def render_frame(self, frame: int, map_function: MapFunction, writer_indices: Sequence[int]) -> list[Event]:
        """Write the files of `writer_indices`, and report them in one FrameDone."""
        events = [event for index in writer_indices for event in self.writers[index].render_frame(frame, map_function)]
        first, *others = (event for event in events if isinstance(event, FrameDone))
        notices: list[Event] = [event for event in events if not isinstance(event, FrameDone)]
        notices += [Notice(text) for job in self.jobs for text in job.source.pop_notices(frame)]
        notices += [notice for job in self.jobs for notice in job.inputs.paint.pop_notices(frame)]
        return [*notices, replace(first, other_paths=tuple(event.path for event in others))]

    def _create_view_job(self, view: ShotView, shared_cache: SharedCache) -> ViewJob:
        def get_shared_value(frame: int, key: Hashable, compute: Callable[[], Any]) -> Any:
            return shared_cache(frame, (view.name, key), compute)

        attention = self.options.attention
        if attention is not None and view.name:
            is_recorded = has_view_token(attention) or view is self.split.views[0]
            attention = substitute_view(attention, view.name) if is_recorded else None
        path_mapping = self.options.path_mapping
        if path_mapping and view.token:
            path_mapping = substitute_view(path_mapping[0], view.token), substitute_view(path_mapping[1], view.token)
        cache_mb = self.options.cache_mb and self.options.cache_mb // len(self.split.views)
        options = replace(self.options, attention=attention, path_mapping=path_mapping, cache_mb=cache_mb)
        return ViewJob(view.shot, options, get_shared_value, self.get_network, view.name)
