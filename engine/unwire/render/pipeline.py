"""Running a render: frames are read, repaired and written concurrently, and reported in order."""

import contextlib
from collections import deque
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from unwire.concurrency import disable_opencv_threads, get_core_count
from unwire.events import Event, FrameDone, Notice, Started
from unwire.inpainting.types import QUALITY_PRESETS
from unwire.plates.output_files import OutputConflictError
from unwire.render.executors import FrameExecutor
from unwire.render.executors.process_pool import ProcessExecutor, choose_process_count
from unwire.render.executors.threads import ThreadExecutor
from unwire.render.job import RenderOptions
from unwire.render.paint_following import FadedPaint, summarise_faded_paint
from unwire.render.shot_job import ShotJob
from unwire.runtime.gpu import is_gpu_expected
from unwire.runtime.raformer import Raformer
from unwire.shot import RAFORMER, Shot


def render(shot: Shot, **options: Any) -> list[Path]:
    """Render `shot`, and return the paths of the files written. `options` are those of `render_steps`."""
    events = (event for event in render_steps(shot, **options) if isinstance(event, FrameDone))
    return [path for event in events for path in (event.path, *event.other_paths)]


def render_steps(shot: Shot, **options: Any) -> Iterator[Event]:
    """Yield Started, then FrameDone for each frame in order, with any Notice between. Closing it cancels the render.

    `options` are the fields of RenderOptions. Raises UnwireError.
    """
    job = ShotJob(shot, RenderOptions(**options))
    thread_count = get_core_count(job.options.threads)
    job.validate_views()
    stale_frames = job.find_stale_frames()
    disable_opencv_threads()
    with contextlib.ExitStack() as exit_stack:
        executor = _create_executor(job, len(stale_frames), thread_count, exit_stack)
        # Some tile of almost every frame searches this far. Read on demand, those frames would load on one core.
        radius = QUALITY_PRESETS[shot.settings.quality].max_frame_offset // 2
        offsets = range(-radius, radius + 1)
        unread_frames = deque(sorted({frame + offset for frame in stale_frames for offset in offsets}))

        def prefetch_from(frame: int) -> None:
            while unread_frames and unread_frames[0] <= frame + executor.prefetch_distance:
                executor.prefetch_frame(unread_frames.popleft())

        # The first frames are read, and any child processes start, while the network opens.
        if stale_frames:
            executor.move_to(stale_frames[0])
            prefetch_from(stale_frames[0])
        network = job.get_network()
        job.prepare_directories()
        yield from job.list_notices()
        if isinstance(network, Raformer) and network.cuda_error:
            yield Notice(f"using the CPU: {network.cuda_error}")
        current_frames = tuple(sorted(set(job.frames) - set(stale_frames)))
        yield Started(tuple(stale_frames), current_frames, network.device if network else "cpu", job.description)
        queued_frames = deque(stale_frames)
        futures = deque[Future[list[Event]]]()
        conflicts: list[OutputConflictError] = []
        reported_notices: set[Notice] = set()
        faded_paint: list[FadedPaint] = []
        for frame in stale_frames:
            executor.move_to(frame)
            while queued_frames and len(futures) < executor.max_pending:
                prefetch_from(queued_frames[0])
                futures.append(executor.submit_frame(queued_frames.popleft()))
            try:
                events = futures.popleft().result()
            except OutputConflictError as conflict:
                conflicts.append(conflict)
                continue
            for event in events:
                if isinstance(event, FadedPaint):
                    faded_paint.append(event)
                elif not isinstance(event, Notice) or event not in reported_notices:
                    yield event
                if isinstance(event, Notice):
                    reported_notices.add(event)
        yield from summarise_faded_paint(faded_paint)
        yield from (Notice(str(conflict)) for conflict in conflicts[1:])
        if conflicts:
            raise conflicts[0]


def _create_executor(
    job: ShotJob, frame_count: int, thread_count: int, exit_stack: contextlib.ExitStack
) -> FrameExecutor:
    process_count = choose_process_count(job, frame_count, thread_count) if RAFORMER in job.shot.engines() else 0
    if process_count and is_gpu_expected(job.options.device):
        return ProcessExecutor(job, process_count, exit_stack)
    return ThreadExecutor(job, thread_count, exit_stack)
