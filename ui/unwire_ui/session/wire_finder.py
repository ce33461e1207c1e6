"""Find wires unaided: the centrelines of one frame for the pick tool, and tracked proposals for the shot."""

from collections.abc import Sequence
from dataclasses import replace

from PySide6.QtCore import QObject

from unwire.client import Message
from unwire.shot import Point, is_lost
from unwire_ui.models.events import Event, connect_all
from unwire_ui.models.messages import Progress, format_count
from unwire_ui.models.proposals import Proposal, Proposals
from unwire_ui.session.frame_loader import FrameLoader
from unwire_ui.session.worker_connection import LatestRequest, Request
from unwire_ui.session.workspace import Workspace

Centreline = tuple[Point, ...]

_JOB = "search"


class WireDetector(QObject):
    """While `is_required`, fetches all centrelines of the current frame at once, so that hovering sends no request."""

    def __init__(self, workspace: Workspace, frame_loader: FrameLoader) -> None:
        super().__init__(workspace)
        self._workspace = workspace
        self._frame_loader = frame_loader
        self._request = LatestRequest(workspace.link)
        self._requested_frame: int | None = None
        self._centrelines: dict[int, list[Centreline]] = {}
        self._is_required = False
        self.changed: Event[[]] = Event()
        workspace.plate_changed.connect(self._reset)
        connect_all(self._update_request, frame_loader.changed)

    @property
    def centrelines(self) -> list[Centreline] | None:
        """The current frame's centrelines, best first, or None until they are detected."""
        return self._centrelines.get(self._workspace.timeline.frame)

    @property
    def is_loading(self) -> bool:
        return self._is_required and self.centrelines is None

    def set_required(self, is_required: bool) -> None:
        self._is_required = is_required
        self._update_request()

    def _update_request(self) -> None:
        workspace = self._workspace
        frame = workspace.timeline.frame
        is_idle = workspace.ready and not workspace.timeline.direction and not self._frame_loader.scrubbing

        def on_end(reply: Message) -> None:
            lines = reply.get("centrelines", ())
            self._centrelines[frame] = [tuple(Point(*point) for point in line) for line in lines]
            self.changed.emit()

        if self._is_required and is_idle and self.centrelines is None and frame != self._requested_frame:
            self._requested_frame = frame
            self._request.send_request("detect", workspace.document.shot, on_end, on_end, frame=frame)

    def _reset(self) -> None:
        self._request.cancel_silently()
        self._requested_frame = None
        self._centrelines = {}


class WireFinder:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._messages = workspace.messages
        self._request: Request | None = None
        self.proposals = Proposals(workspace.document)
        self.found: Event[[]] = Event()
        workspace.started.connect(self._reset)

    @property
    def can_start(self) -> bool:
        return self._workspace.ready and self._request is None

    def find_wires(self) -> None:
        """Search from the in point to the out point. If it is stopped, the frames searched so far give the result."""

        def on_progress(progress: Message) -> None:
            self._messages.report(_JOB, Progress("Finding wires", progress["done"], progress["total"], request.cancel))

        def on_end(reply: Message) -> None:
            self._end_request()
            if reply["end"] == "done":
                entries = zip(reply["wires"], reply["proposals"], strict=True)
                self.proposals.set_proposals([Proposal(wire, **fields) for wire, fields in entries])
                count = len(self.proposals.pending)
                summary = f"Found {format_count(count, 'wire')} to accept or reject"
                self._messages.show_message(summary if count else "Found no unmarked wire")
                self.found.emit()
            elif reply["end"] == "failed":
                self._workspace.link.show_failure(reply)

        if self.can_start:
            frames = self._workspace.timeline.marked_range
            request = self._request = self._workspace.link.ask(
                "find",
                self._workspace.document.shot,
                on_end,
                on_end,
                on_progress,
                on_end,
                first=frames[0],
                last=frames[-1],
            )
            on_progress({"done": 0, "total": 0})

    def show_proposal(self, index: int) -> None:
        """Select a pending proposal, and go to its key if it is not on the current frame."""
        self.proposals.select_index(index)
        timeline = self._workspace.timeline
        proposal = self.proposals.pending[index]
        if not proposal.wire.active(timeline.frame) or is_lost(proposal.spline, timeline.frame):
            timeline.seek(proposal.frame)

    def accept_proposals(self, proposals: Sequence[Proposal]) -> None:
        """Add `proposals` as ordinary wires, in one undo step."""
        shot = self._workspace.document.shot
        for proposal in proposals:
            shot = shot.with_wire(replace(proposal.wire, name=shot.free_name()))
        if proposals:
            self._workspace.document.apply_edit("Accept Proposal", shot, shot.wires[-1].name)

    def _end_request(self) -> None:
        self._request = None
        self._messages.report(_JOB, None)

    def _reset(self) -> None:
        if self._request:
            self._request.cancel_silently()
            self._end_request()
        self.proposals.set_proposals([])
