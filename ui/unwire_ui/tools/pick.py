"""Highlight the wire under the pointer, and mark and track it with one click."""

from collections.abc import Sequence
from itertools import pairwise

from PySide6.QtCore import Qt
from PySide6.QtGui import QPainter, QPainterPath

from unwire.shot import Point, Spline, is_lost
from unwire_ui.models.proposals import Proposal
from unwire_ui.session.session import Session
from unwire_ui.session.tracker import PickJob
from unwire_ui.tools import drawing
from unwire_ui.tools.outlines import Outline, Outlines, build_mark_path, is_on_path
from unwire_ui.tools.tool import Pointer, Tool

_PICK_RADIUS = 12  # screen pixels


class PickTool(Tool):
    """A click selects a marked wire, accepts a proposal, or adds a wire. Shift moves the selected spline instead."""

    cursor = Qt.CursorShape.PointingHandCursor

    def __init__(self, session: Session, outlines: Outlines) -> None:
        super().__init__(session)
        self._outlines = outlines
        self._pointer: Pointer | None = None

    def on_hover(self, pointer: Pointer | None) -> None:
        self._pointer = pointer
        self.session.wire_detector.set_required(pointer is not None)

    def on_press(self, pointer: Pointer) -> None:
        session = self.session
        session.timeline.set_direction(0)
        position, centreline = self._find_centreline(pointer) or (pointer.position, ())
        if pointer.shift and session.tracker.can_snap:
            session.tracker.snap_wire(extend=True, position=position)
            session.tracker.track_wire("both")
        elif outline := self._find_spline(pointer):
            session.document.select_mark(outline.location)
        elif proposal := self._find_proposal(pointer):
            session.wire_finder.accept_proposals([proposal])
        elif not (centreline and centreline in self._list_pending_centrelines()):
            session.tracker.pick_wire(position, centreline)

    def on_double_click(self, pointer: Pointer) -> None:
        """The first click has picked the wire."""

    def cancel(self) -> bool:
        self.on_hover(None)
        return False

    def draw(self, painter: QPainter) -> None:
        transform = drawing.get_screen_transform(self.camera)
        for centreline in filter(None, self._list_pending_centrelines()):
            drawing.draw_line(painter, transform.map(_build_polyline(centreline)), drawing.ACCENT, dashed=True)
        if (pointer := self._pointer) is None:
            return
        if not pointer.shift and (outline := self._find_spline(pointer)):
            drawing.draw_highlight(painter, transform.map(outline.path), drawing.ACCENT)
        elif not pointer.shift and (proposal := self._find_proposal(pointer)):
            path = build_mark_path(proposal.spline, self.session.timeline.frame)
            drawing.draw_highlight(painter, transform.map(path), drawing.DETECTED)
        elif match := self._find_centreline(pointer):
            width = max(point.width for point in match[1]) * self.camera.scale
            drawing.draw_highlight(painter, transform.map(_build_polyline(match[1])), drawing.DETECTED, width)

    def _list_pending_centrelines(self) -> list[Sequence[Point]]:
        frame = self.session.timeline.frame
        return [job.points for job in self.session.tracker.jobs if isinstance(job, PickJob) and job.frame == frame]

    def _find_spline(self, pointer: Pointer) -> Outline | None:
        outline = self._outlines.find_at(pointer.screen)
        return outline if outline and isinstance(outline.element.mark, Spline) and not outline.lost else None

    def _find_proposal(self, pointer: Pointer) -> Proposal | None:
        frame = self.session.timeline.frame
        for proposal in self.session.wire_finder.proposals.pending:
            is_displayed = proposal.wire.active(frame) and not is_lost(proposal.spline, frame)
            if is_displayed and is_on_path(self.camera, build_mark_path(proposal.spline, frame), pointer.screen):
                return proposal
        return None

    def _find_centreline(self, pointer: Pointer) -> tuple[complex, Sequence[Point]] | None:
        """Return the nearest position on a centreline within _PICK_RADIUS, and that centreline."""
        matches = [
            (_project_on_segment(pointer.position, complex(start.x, start.y), complex(end.x, end.y)), centreline)
            for centreline in self.session.wire_detector.centrelines or ()
            for start, end in pairwise(centreline)
        ]
        match = min(matches, key=lambda match: abs(match[0] - pointer.position), default=None)
        return match if match and abs(self.camera.to_screen(match[0]) - pointer.screen) <= _PICK_RADIUS else None


def _project_on_segment(position: complex, start: complex, end: complex) -> complex:
    fraction = ((position - start) / (end - start)).real if end != start else 0
    return start + (end - start) * min(max(fraction, 0), 1)


def _build_polyline(points: Sequence[Point]) -> QPainterPath:
    path = QPainterPath()
    path.addPolygon(drawing.to_qpolygon([complex(point.x, point.y) for point in points]))
    return path
