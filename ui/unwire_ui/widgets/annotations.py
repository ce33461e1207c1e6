"""The overlays that point at something to review: QC findings, proposed wires and the worst spot."""

from PySide6.QtCore import QPointF, QRectF
from PySide6.QtGui import QColor, QPainter, QPainterPath

from unwire.shot import is_lost
from unwire_ui.models.findings import ACCEPTED, BLOCK, WARN
from unwire_ui.session.session import Session
from unwire_ui.tools import drawing
from unwire_ui.tools.outlines import build_mark_path
from unwire_ui.widgets.badges import get_badge_area, paint_badge

STATE_COLOURS = {BLOCK: QColor(240, 101, 90), WARN: QColor(227, 179, 65), ACCEPTED: QColor(108, 171, 240)}
_BOX_PADDING = 6  # keeps the border from covering the defect


def paint_findings(session: Session, painter: QPainter) -> None:
    """Draw all of the frame's findings if the heat map is on, otherwise the selected one if outlines are on."""
    view_settings = session.view_settings.value
    selected = session.review.selected_finding
    for finding in session.review.findings:
        is_selected = finding is selected
        if view_settings.heat or (is_selected and view_settings.outlines):
            for site in finding.list_sites(session.timeline.frame):
                title = finding.title * is_selected
                _paint_box(session, painter, QRectF(*site.box), title, STATE_COLOURS[finding.state])


def paint_worst_spot(session: Session, painter: QPainter) -> None:
    spot = session.spot_navigator.history.current
    if spot and spot.frame == session.timeline.frame and session.view_settings.value.outlines:
        _paint_box(
            session, painter, QRectF(*spot.window), f"Spot {session.spot_navigator.history.index + 1}", drawing.WIRE
        )


def paint_proposals(session: Session, painter: QPainter) -> None:
    """Draw each pending proposal with its rank, and highlight the selected one."""
    proposals = session.wire_finder.proposals
    frame = session.timeline.frame
    transform = drawing.get_screen_transform(session.camera)
    for rank, proposal in enumerate(proposals.pending if session.view_settings.value.outlines else (), 1):
        if proposal.wire.active(frame) and not is_lost(proposal.spline, frame):
            path = transform.map(build_mark_path(proposal.spline, frame))
            colour = drawing.DETECTED if proposal.is_confident else drawing.WIRE
            if proposal is proposals.selected:
                drawing.draw_highlight(painter, path, colour)
            else:
                drawing.draw_line(painter, path, colour, dashed=True)
            # Stagger the labels, because stunt wires are often close together.
            paint_badge(painter, path.pointAtPercent(0.3 + 0.2 * (rank % 3)) - QPointF(11, 10), str(rank))


def _paint_box(session: Session, painter: QPainter, box: QRectF, title: str, colour: QColor) -> None:
    """Without a `title`, the box is dashed."""
    area = drawing.get_screen_transform(session.camera).mapRect(box)
    area.adjust(-_BOX_PADDING, -_BOX_PADDING, _BOX_PADDING, _BOX_PADDING)
    border = QPainterPath()
    border.addRect(area)
    drawing.draw_line(painter, border, colour, dashed=not title)
    if title:
        above = area.y() - painter.fontMetrics().height() - 9
        max_x = session.camera.screen_size.real - get_badge_area(painter, QPointF(), title, has_dot=True).width() - 4
        x = max(min(area.x(), max_x), 4) if area.x() < session.camera.screen_size.real else area.x()
        paint_badge(painter, QPointF(x, above if above > 0 else max(area.y(), 0) + 4), title, colour)
