"""Handlers that find and track wires and shapes. A cancelled track returns the frames tracked so far."""

import contextlib
from collections.abc import Iterable, Iterator

from unwire.client.protocol import Message
from unwire.errors import InputError
from unwire.plates.sequence import describe_frames
from unwire.render.shot_loader import open_wire_plate
from unwire.render.views import list_plate_views
from unwire.roto.tracking.detection import detect_wires
from unwire.roto.tracking.find import WireFinder
from unwire.roto.tracking.job import Tracking
from unwire.roto.tracking.report import Report
from unwire.roto.tracking.request import Direction, Request
from unwire.shape_tracking.job import ShapeTracking
from unwire.shape_tracking.request import ShapeRequest
from unwire.shot import FrameRange, Shot, Wire
from unwire.worker.request_context import RequestContext


def snap_wire(
    context: RequestContext, wire: str, frame: int, points: list[tuple[float, float]], extend: bool
) -> Message:
    """Return `wire` with a key on `frame`, fitted to the position and width of the wire near `points`."""
    request = Request(wire=wire, frame=frame, points=points, direction="none", extend=extend)
    with _remove_command_line_hints():
        tracking = Tracking(context.shot, open_wire_plate(context.shot, wire), request)
        return {"wires": [tracking.applied(context.shot).wire(wire)]}


def track_wire(context: RequestContext, wire: str, frame: int | None, direction: Direction) -> Message:
    """Return `wire` tracked from its keys."""
    request = Request(wire=wire, frame=frame, direction=direction)
    return _run_tracking(
        context, Tracking(context.shot, open_wire_plate(context.shot, wire), request), context.shot, wire
    )


def pick_wire(context: RequestContext, frame: int, x: float, y: float) -> Message:
    """Return a new wire, keyed on the wire at `x`, `y` on `frame`, and tracked both ways."""
    name = context.shot.free_name()
    with _remove_command_line_hints():
        tracking = Tracking(context.shot, context.plate, Request(name=name, frame=frame, points=[(x, y)]))
    return _run_tracking(context, tracking, context.shot, name)


def track_shape(context: RequestContext, wires: list[Wire], frame: int, direction: Direction) -> Message:
    """Return the one shape wire of `wires`, tracked from its key on `frame`. It need not be in the shot."""
    (wire,) = wires
    shot = context.shot.with_wire(wire)
    with _remove_command_line_hints():
        tracking = ShapeTracking(shot, ShapeRequest(wire=wire.name, frame=frame, direction=direction))
    return _run_tracking(context, tracking, shot, wire.name)


def detect_centrelines(context: RequestContext, frame: int) -> Message:
    """Return each wire-like line of `frame`, best first, as a list of [x, y, width]."""
    detections = detect_wires(context.plate, frame)
    return {"centrelines": [[(point.x, point.y, point.width) for point in line.points] for line in detections]}


def find_wires(context: RequestContext, first: int, last: int) -> Message:
    """Return the main view's unmarked wires, ranked, as "wires" and the matching "proposals"."""
    views = list_plate_views(context.shot)
    finder = WireFinder(context.shot, context.plate, FrameRange(first, last), views[0] if len(views) > 1 else None)
    _relay_progress(context, finder)
    proposals = finder.list_proposals()
    fields = "score", "is_confident", "reason", "frame"
    return {
        "wires": [proposal.wire for proposal in proposals],
        "proposals": [{name: getattr(proposal, name) for name in fields} for proposal in proposals],
    }


def _run_tracking(context: RequestContext, tracking: Tracking | ShapeTracking, shot: Shot, name: str) -> Message:
    """Return the wire `name` as `tracking` leaves it, also if a frame is unreadable."""
    problems = []
    try:
        _relay_progress(context, tracking)
    except InputError as error:
        problems.append(str(error))
    tracked = tracking.applied(shot).wire(name)
    report = tracking.report()
    problems += [
        f'Lost "{name}" on frame {stop.frame}: {stop.reason}. There is no track on {describe_frames(stop.lost)}. '
        "Move it into position where it next shows and track again, or end its lifetime."
        for stop in report.stops
    ]
    if isinstance(report, Report) and report.cuts:
        problems.append(
            f'The lifetime of "{name}" is limited by a cut before frame {describe_frames(report.cuts)}. '
            "If that is no cut, extend the lifetime and track again."
        )
    lost = [stop.frame for stop in report.stops]
    return {"wires": [tracked], "summary": report.summary(), "problems": problems, "lost": lost}


def _relay_progress(context: RequestContext, steps: Iterable[tuple[int, float, int, int]]) -> None:
    for frame, confidence, done, total in steps:
        context.report_progress({"frame": frame, "confidence": confidence, "done": done, "total": total})
        if context.is_cancelled():
            break


@contextlib.contextmanager
def _remove_command_line_hints() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(error.cause_without_hint, error.path, error.frame) from None
