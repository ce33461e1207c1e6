"""`unwire track`: track a wire through the shot from a point on one frame."""

import enum
import sys
from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from unwire import shot as shots
from unwire.cli.frame_ranges import parse_range_option
from unwire.cli.roto import ShotFile
from unwire.command_events import emit_event
from unwire.errors import InputError, UnwireError

if TYPE_CHECKING:
    from unwire.roto.tracking import job

_LOST_EXIT_CODE = 1


class Direction(enum.StrEnum):
    both = "both"
    forward = "forward"
    backward = "backward"
    none = "none"


def track(
    shot_file: ShotFile,
    frame: Annotated[int | None, typer.Option(metavar="N", help="The frame that the points are on.")] = None,
    points: Annotated[
        str | None, typer.Option(metavar='"X,Y X,Y ..."', help="One or more on the wire: pixels from the top left.")
    ] = None,
    name: Annotated[str | None, typer.Option("--name", metavar="NAME", help="The name of the new wire.")] = None,
    wire: Annotated[
        str | None, typer.Option(metavar="NAME", help="Correct this wire with the points, or without any, retrack it.")
    ] = None,
    view: Annotated[
        str | None, typer.Option(metavar="NAME", help="The wire's view of a stereo plate. Default: the main view.")
    ] = None,
    frames: Annotated[str | None, typer.Option(metavar="RANGE", help="Track only these, such as 1001-1050.")] = None,
    direction: Annotated[Direction, typer.Option(help="Tracking direction; none only sets the key.")] = Direction.both,
    lifetime: Annotated[str | None, typer.Option(metavar="RANGE", help="The frames on which the wire exists.")] = None,
    width: Annotated[float | None, typer.Option(metavar="PX", help="Matte width. Default: measured.")] = None,
    width_hint: Annotated[float | None, typer.Option(metavar="PX", help="The wire's approximate width.")] = None,
    snap: Annotated[bool, typer.Option(help="Snap the points to the wire.")] = True,
    extend: Annotated[bool, typer.Option(help="Extend the wire past the outer points, to its ends.")] = True,
    shape: Annotated[
        str | None, typer.Option(metavar="NAME", help="Track this closed shape; with --points, key or add it.")
    ] = None,
    holdout: Annotated[str | None, typer.Option(metavar="NAME", help="Track the holdout shapes of this wire.")] = None,
    override: Annotated[
        str | None, typer.Option(metavar="NAME", help="Track the shapes of this override's region.")
    ] = None,
    element: Annotated[int | None, typer.Option(metavar="INDEX", help="Only this shape of several, from 0.")] = None,
) -> None:
    """Add a wire from a point on one frame, and track it through the shot."""
    from unwire.render.shot_loader import open_wire_plate
    from unwire.roto.tracking.job import Tracking
    from unwire.roto.tracking.merging import update_shot_file
    from unwire.roto.tracking.points import parse_points
    from unwire.roto.tracking.request import Request

    if shape is not None or holdout is not None or override is not None:
        from unwire.cli.track_shape import track_shape

        if any(option is not None for option in (wire, name, width, width_hint, lifetime)):
            raise InputError(
                "--shape, --holdout and --override exclude --wire, --name, --width, --width-hint and --lifetime"
            )
        clicks, frame_range = None if points is None else parse_points(points), parse_range("--frames", frames)
        track_shape(shot_file, shape, holdout, element, frame, clicks, frame_range, direction.value, view, override)
        return
    if element is not None:
        raise InputError("--element requires --shape, --holdout or --override")
    shot = shots.load(shot_file)
    try:
        request = Request(
            wire=wire,
            name=name,
            frame=frame,
            points=None if points is None else parse_points(points),
            frames=parse_range("--frames", frames),
            direction=direction.value,
            lifetime=None if lifetime is None else parse_range_option(lifetime),
            width=width,
            width_hint=width_hint,
            snap=snap,
            extend=extend,
        )
        wire_view = None if wire is None else shot.wire(wire).view
        if view and wire_view and view != wire_view:
            raise InputError(f'wire "{wire}" belongs to view "{wire_view}", not "{view}"')
        view = select_view(shot, view or wire_view)
        tracking = Tracking(shot, open_wire_plate(shot, wire, view), request, view=view)
        try:
            run_tracking(tracking, "tracking")
        finally:
            # Save the frames tracked so far, even after an unreadable frame or Ctrl-C.
            update_shot_file(
                shot_file, lambda saved: tracking.applied(saved).with_wire(replace(tracking.wire, view=view))
            )
            report = tracking.report()
            print(f"{shot_file}: {report.summary()}")
            for note in report.list_notices():
                print(f"note: {note}")
    except InputError as error:
        raise InputError(error.cause, error.path or shot_file, error.frame) from None
    for stop in report.stops:
        print(f"unwire: {UnwireError(report.describe_failure(stop), shot_file, stop.frame)}", file=sys.stderr)
    if report.stops:
        raise typer.Exit(_LOST_EXIT_CODE)


def select_view(shot: shots.Shot, view: str | None) -> str | None:
    """Return `view` if given, or else the main view of a multi-view plate, or else None."""
    from unwire.render.views import list_plate_views

    view_names = list_plate_views(shot)
    return view or (view_names[0] if len(view_names) > 1 else None)


def run_tracking(events: Iterable[job.Progress], description: str) -> None:
    """Consume `events`, with a progress bar on a terminal and progress events for a task."""
    from rich.progress import Progress

    with Progress(transient=True, disable=not sys.stdout.isatty()) as bar:
        task = bar.add_task(description, total=None)
        for frame, confidence, count, total in events:
            status = f"frame {frame}" + (f", confidence {confidence:.2f}" if confidence else "")
            bar.update(task, completed=count, total=total, description=status)
            emit_event("progress", frame=frame, done=count, total=total)


def parse_range(option: str, text: str | None) -> shots.FrameRange | None:
    from unwire.plates.sequence import parse_frames

    if text is None:
        return None
    ranges = shots.runs(parse_frames(text))
    if len(ranges) != 1:
        raise InputError(f"{option} must be one unbroken range, such as 1001-1050, not {text!r}")
    return ranges[0]
