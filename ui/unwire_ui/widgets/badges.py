"""Small captions over the image."""

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QPainter

from unwire_ui.widgets.style import TEXT_COLOUR

_PADDING = 7
_DOT_WIDTH = 12


def get_badge_area(
    painter: QPainter, position: QPointF, text: str, has_dot: bool = False, align_right: bool = False
) -> QRectF:
    metrics = painter.fontMetrics()
    width = metrics.horizontalAdvance(text) + 2 * _PADDING + _DOT_WIDTH * has_dot
    return QRectF(position.x() - width * align_right, position.y(), width, metrics.height() + 6)


def paint_badge(
    painter: QPainter, position: QPointF, text: str, dot_colour: QColor | None = None, align_right: bool = False
) -> float:
    """Draw a caption with a top corner at `position`, and return its width."""
    area = get_badge_area(painter, position, text, dot_colour is not None, align_right)
    painter.setPen(Qt.PenStyle.NoPen)
    painter.setBrush(QColor(20, 20, 20, 205))
    painter.drawRoundedRect(area, 3, 3)
    if dot_colour:
        painter.setBrush(dot_colour)
        painter.drawEllipse(QPointF(area.x() + 10, area.center().y()), 4, 4)
    painter.setPen(TEXT_COLOUR)
    indent = _PADDING + _DOT_WIDTH * bool(dot_colour)
    painter.drawText(area.adjusted(indent, 0, 0, 0), Qt.AlignmentFlag.AlignVCenter, text)
    return area.width()
