"""Snap and track curves in the background. Keys that the user sets meanwhile take precedence."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from unwire.client import Message
from unwire.shot import Point, Shape, Shot, Spline, Wire, is_lost
from unwire_ui.models import marks, wires
from unwire_ui.models.curves import Curve, get_key_at
from unwire_ui.models.marks import MarkLocation, Part
from unwire_ui.models.messages import Progress
from unwire_ui.session.worker_connection import ReplyCallback, Request
from unwire_ui.session.workspace import Workspace

_JOB = "track"


class CurveJob(NamedTuple):
    """Track `curve`, which was at `location` when the job was queued, from `frame`."""

    location: MarkLocation
    curve: Curve
    frame: int
    direction: str


class PickJob(NamedTuple):
    """Add and track the wire at `position` on `frame`. `points` are its detected centreline, if known."""

    position: complex
    frame: int
    points: Sequence[Point] = ()


class Tracker:
    """Jobs run one at a time, in order, and only after pending snaps, which move the keys that they start from."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._document = workspace.document
        self._messages = workspace.messages
        self._request: Request | None = None
        self._snap_requests: list[Request] = []
        self._progress = Progress("", 0, 0, self.cancel)
        self.jobs: deque[CurveJob | PickJob] = deque()
        """The running job, if any, then the queued ones."""
        workspace.started.connect(self._reset)

    @property
    def target(self) -> tuple[MarkLocation, Curve] | None:
        """The curve to track: the active mark if it is a free closed shape, otherwise the selected spline."""
        if active_mark := self._document.active_mark:
            location, element = active_mark
            if isinstance(element.mark, Shape) and location.part is not Part.ATTACHMENT:
                return location, element.mark
        wire = self._document.wire
        return (MarkLocation(wire.name), wire.source) if wire and isinstance(wire.source, Spline) else None

    @property
    def can_start(self) -> bool:
        return self._workspace.ready and self.target is not None

    @property
    def can_snap(self) -> bool:
        return self._workspace.ready and (target := self.target) is not None and isinstance(target[1], Spline)

    def snap_wire(self, extend: bool = False, position: complex | None = None) -> None:
        """Fit the selected spline's position and width to the nearby wire, or to the wire at `position`.

        `extend` also finds the wire's ends.
        """
        wire = self._document.wire
        frame = self._workspace.timeline.frame
        if not (wire and isinstance(spline := wire.source, Spline)):
            return
        drawn_key = get_key_at(spline, frame)

        def on_end(reply: Message) -> None:
            self._snap_requests.remove(request)
            location, current = next(iter(marks.find_edited_curves(self._document.shot, spline).items()), (None, None))
            if reply["end"] == "failed":
                self._messages.show_warning(f'"{wire.name}" stays as it was drawn: {reply["error"]}')
            elif location and current and get_key_at(current, frame) == drawn_key:
                snapped = current.with_key(get_key_at(reply["wires"][0].source, frame))
                self._workspace.edit("Snap", lambda shot: marks.with_mark(shot, location, snapped))
                self._messages.show_message(f'Snapped "{location.owner}" on frame {frame}')
            self._start_next_job()

        points = [(point.x, point.y) for point in drawn_key.points]
        points = points if position is None else [(position.real, position.imag)]
        request = self._workspace.link.ask(
            "snap", self._document.shot, on_end, on_end, wire=wire.name, frame=frame, points=points, extend=extend
        )
        self._snap_requests.append(request)

    def track_wire(self, direction: str) -> None:
        """Queue a track of `target` from the current frame to the next key or the end.

        `direction` is "forward", "backward" or "both".
        """
        if self._workspace.ready and (target := self.target):
            self._queue_job(CurveJob(*target, self._workspace.timeline.frame, direction))

    def pick_wire(self, position: complex, points: Sequence[Point] = ()) -> None:
        """Queue a PickJob on the current frame."""
        self._queue_job(PickJob(position, self._workspace.timeline.frame, points))

    def cancel(self) -> None:
        """Discard the queued jobs, and stop the running one. Frames that it has tracked are kept."""
        while len(self.jobs) > bool(self._request):
            self.jobs.pop()
        if self._request:
            self._request.cancel()
        self._report_progress()

    def _queue_job(self, job: CurveJob | PickJob) -> None:
        if job not in self.jobs:
            self.jobs.append(job)
        self._start_next_job()

    def _start_next_job(self) -> None:
        while self.jobs and not (self._request or self._snap_requests):
            job = self.jobs[0]
            self._request = self._start_pick(job) if isinstance(job, PickJob) else self._start_track(job)
            if self._request is None:
                self.jobs.popleft()
        self._report_progress()

    def _start_pick(self, job: PickJob) -> Request:
        def apply_result(reply: Message) -> None:
            wire = reply["wires"][0]
            wire = replace(wire, name=self._document.shot.free_name(), view=self._workspace.plate_view)
            self._workspace.edit("Pick Wire", lambda shot: shot.with_wire(wire), wire.name)

        fields = {"frame": job.frame, "x": job.position.real, "y": job.position.imag}
        return self._send_request("pick", "the picked wire", self._document.shot, apply_result, fields)

    def _start_track(self, job: CurveJob) -> Request | None:
        shot = self._document.shot
        # A snap replaces the only key of a new spline, which is then found by its location.
        candidates = marks.find_edited_curves(shot, job.curve) or {
            location: curve for location, curve in marks.iter_curves(shot) if location == job.location
        }
        location = job.location if job.location in candidates else next(iter(candidates), job.location)
        name = _describe_location(location)
        if (curve := candidates.get(location)) is None or type(curve) is not type(job.curve):
            self._messages.show_warning(f"{name} was removed before it could be tracked.")
            return None
        if is_lost(curve, job.frame):
            self._messages.show_warning(f"{name} is lost on frame {job.frame}. Move it into position, and track again.")
            return None
        # Key the displayed pose, so that tracking starts from it.
        keyed = curve.with_key(get_key_at(curve, job.frame))
        fields: Message = {"frame": job.frame, "direction": job.direction}
        if isinstance(keyed, Shape):
            owner = marks.get_owner(shot, location)
            # The worker ignores the motion of the other wires' pixels, so a shape must replace its own wire.
            wire_name = owner.name if location.part is Part.SOURCE else f"{owner.name} {location.part.value}"
            fields["wires"] = [Wire(wire_name, keyed, lifetime=marks.get_lifetime(owner), view=owner.view)]
        else:
            fields["wire"] = location.owner
        return self._send_request(
            "track shape" if isinstance(keyed, Shape) else "track",
            name,
            marks.with_mark(shot, location, keyed),
            lambda reply: self._apply_track(job._replace(location=location, curve=curve), reply["wires"][0].source),
            fields,
        )

    def _send_request(self, service: str, name: str, shot: Shot, apply: ReplyCallback, fields: Message) -> Request:
        def on_progress(progress: Message) -> None:
            text = f"Tracking {name}: frame {progress['frame']}"
            self._progress = Progress(text, progress["done"], progress["total"], self.cancel)
            self._report_progress()

        def on_end(reply: Message) -> None:
            self._request = None
            self.jobs.popleft()
            if reply["end"] == "done":
                apply(reply)
                self._show_report(reply)
            elif reply["end"] == "failed":
                self._workspace.link.show_failure(reply)
            self._start_next_job()

        self._progress = Progress(f"Tracking {name}", 0, 0, self.cancel)
        return self._workspace.link.ask(service, shot, on_end, on_end, on_progress, on_end, **fields)

    def _apply_track(self, job: CurveJob, result: Curve) -> None:
        shot = self._document.shot
        curves = marks.find_edited_curves(shot, job.curve)
        if job.location.part is Part.HOLDOUT:
            # Wires that share a holdout are repaired together, so its copies must stay equal.
            holdouts = (entry for entry in marks.iter_curves(shot) if entry[0].part is Part.HOLDOUT)
            curves |= {location: curve for location, curve in holdouts if curve == job.curve}
        curves = {location: curve for location, curve in curves.items() if location.part is not Part.ATTACHMENT}
        if not curves:
            name = _describe_location(job.location)
            self._messages.show_warning(f"{name} was removed or redrawn while it was being tracked.")
        for location, curve in curves.items():
            shot = marks.with_mark(shot, location, wires.with_track(curve, result, job.frame))
        self._document.apply_edit("Track", shot)

    def _show_report(self, reply: Message) -> None:
        self._messages.show_message(reply["summary"])
        for problem in reply["problems"]:
            self._messages.show_warning(problem)
        if reply["lost"]:
            self._workspace.timeline.seek(reply["lost"][0])

    def _report_progress(self) -> None:
        progress = self._progress if self._request else Progress("Snapping", 0, 0, self.cancel)
        queued_count = len(self.jobs) - bool(self._request)
        text = progress.text + f" ({queued_count} queued)" * bool(queued_count)
        self._messages.report(_JOB, progress._replace(text=text) if self.jobs else None)

    def _reset(self) -> None:
        for request in filter(None, (self._request, *self._snap_requests)):
            request.cancel_silently()
        self._request = None
        self._snap_requests = []
        self.cancel()


def _describe_location(location: MarkLocation) -> str:
    return "the holdout of " * (location.part is Part.HOLDOUT) + f'"{location.owner}"'
