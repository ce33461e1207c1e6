"""The part of `unwire track` that tracks closed shapes and holdouts."""

import sys
from collections.abc import Sequence
from pathlib import Path

import typer
from rich.progress import Progress

from unwire.command_events import emit_event, report_error, report_note
from unwire.errors import InputError, UnwireError
from unwire.roto.tracking.merging import update_shot_file
from unwire.roto.tracking.request import Direction
from unwire.shape_tracking.job import ShapeTracking
from unwire.shape_tracking.request import ShapeRequest
from unwire.shot import FrameRange, load

_LOST_EXIT_CODE = 1


def track_shape(
    shot_file: Path,
    shape: str | None,
    holdout: str | None,
    element: int | None,
    frame: int | None,
    points: Sequence[tuple[float, float]] | None,
    frames: FrameRange | None,
    direction: Direction,
    view: str | None,
    override: str | None = None,
) -> None:
    """`shape` and `holdout` are names of wires, and `override` that of an override."""
    shot = load(shot_file)
    try:
        if shape is not None and holdout is not None:
            raise InputError("give only one of --shape, --holdout and --override")
        request = ShapeRequest(
            wire=holdout if shape is None else shape,
            holdout=holdout is not None,
            override=override,
            element=element,
            frame=frame,
            points=points,
            frames=frames,
            direction=direction,
            view=view,
        )
        tracking = ShapeTracking(shot, request)
        try:
            _run_tracking(tracking)
        finally:
            # Save the frames tracked so far, even after an unreadable frame or Ctrl-C.
            update_shot_file(shot_file, tracking.applied)
            report = tracking.report()
            print(f"{shot_file}: {report.summary()}")
            for note in report.list_notices():
                report_note(note)
    except InputError as error:
        raise InputError(error.cause, error.path or shot_file, error.frame) from None
    for stop in report.stops:
        report_error(UnwireError(report.describe_failure(stop), shot_file, stop.frame))
    if report.stops:
        raise typer.Exit(_LOST_EXIT_CODE)


def _run_tracking(tracking: ShapeTracking) -> None:
    with Progress(transient=True, disable=not sys.stdout.isatty()) as bar:
        task = bar.add_task("tracking", total=None)
        for frame, confidence, count, total in tracking:
            bar.update(task, completed=count, total=total, description=f"frame {frame}, confidence {confidence:.2f}")
            emit_event("progress", frame=frame, done=count, total=total, confidence=round(confidence, 2))
