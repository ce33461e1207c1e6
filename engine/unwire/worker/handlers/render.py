"""Handlers for rendering, and for the frame states that the timeline shows."""

import contextlib
from collections.abc import Generator, Iterator
from typing import cast

from unwire.client.protocol import Message
from unwire.render import Event, FrameDone, Notice, Started, render_steps
from unwire.render.paint_usage import estimate_paint_usage
from unwire.roto.raster import list_lost_frames
from unwire.roto.tracking.report import LOW_CONFIDENCE_THRESHOLD
from unwire.shot import Element, MatteSequence, Paint, Shot, Stroke
from unwire.worker.request_context import RequestContext


def render_frames(context: RequestContext, first: int, last: int, overwrite: bool) -> Message | None:
    """Report "todo" and "current" once, then each written "frame" and each "note"."""
    state = context.state
    frames = range(first, last + 1)
    steps = render_steps(context.shot, frames=frames, device=state.device, cache_mb=state.cache_mb, overwrite=overwrite)
    return None if relay_progress(context, steps) is None else {}


def relay_progress[Outcome](context: RequestContext, steps: Iterator[Event | Outcome]) -> list[Outcome] | None:
    """Report the progress events in `steps` and return the other events, or None if cancelled before any of those."""
    results = []
    with contextlib.closing(cast(Generator[Event | Outcome], steps)):
        for event in steps:
            if isinstance(event, Started):
                context.report_progress({"todo": event.todo, "current": event.current})
            elif isinstance(event, FrameDone | Notice):
                context.report_progress(
                    {"frame": event.frame} if isinstance(event, FrameDone) else {"note": event.text}
                )
            else:
                results.append(event)
            if context.is_cancelled() and not results:
                return None
    return results


def get_frame_states(context: RequestContext) -> Message | None:
    """Report the "flags" immediately, then read the output files and return their "states"."""
    frames = [frame for frame in context.plate.get_frame_span() if frame in context.shot.frames]
    context.report_progress({"flags": list(_find_flagged_frames(context, frames))})
    states = []
    status_reader = context.state.create_status_reader(context.shot)
    for frame in frames:
        if context.is_cancelled():
            return None
        if status_reader and (state := status_reader.get_state(frame)):
            states.append((frame, state))
    return {"states": states}


def measure_paint_use(context: RequestContext) -> Message | None:
    """Report each "frame" with the "fractions" of the paint that fit there, by the clean plate's path."""
    frames = [frame for frame in context.plate.frames if frame in context.shot.frames]
    for frame, fractions in estimate_paint_usage(context.shot, frames, context.state.cache_mb // 4):
        if context.is_cancelled():
            return None
        context.report_progress({"frame": frame, "fractions": {str(path): fractions[path] for path in fractions}})
    return {}


def _find_flagged_frames(context: RequestContext, frames: list[int]) -> Iterator[tuple[int, bool, str]]:
    """Yield (frame, blocks rendering, reason) for each frame that needs review."""
    plate = context.plate
    yield from ((frame, True, "the plate's file is missing") for frame in frames if frame not in plate)
    for name, elements, active_frames in _list_drawings(context.shot, frames):
        yield from ((frame, True, f"{name} is lost") for frame in list_lost_frames(Paint(elements), active_frames))
        active = set(active_frames)
        for element in elements:
            if not isinstance(curve := element.mark, Stroke):
                tracked_frames = active - {key.frame for key in curve.keys}
                for key in curve.tracked:
                    is_tracked = key.frame in tracked_frames and key.frame in element.lifetime
                    if is_tracked and key.confidence < LOW_CONFIDENCE_THRESHOLD:
                        yield key.frame, False, f"the track of {name} has low confidence"


def _list_drawings(shot: Shot, frames: list[int]) -> Iterator[tuple[str, tuple[Element, ...], list[int]]]:
    """Yield the name, elements and active `frames` of each drawn wire, holdout and region."""
    for wire in shot.wires:
        active_frames = list(filter(wire.active, frames))
        if not isinstance(source := wire.source, MatteSequence):
            yield f'"{wire.name}"', source.elements if isinstance(source, Paint) else (Element(source),), active_frames
        if wire.holdout:
            yield f'the holdout of "{wire.name}"', wire.holdout.shapes.elements, active_frames
    for override in shot.overrides:
        if isinstance(override.region, Paint):
            yield f'the region of "{override.name}"', override.region.elements, list(filter(override.is_active, frames))
