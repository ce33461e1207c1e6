"""The timeline ruler."""

from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path

from PySide6.QtCore import QEvent, QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QHelpEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QToolTip, QWidget

from unwire.shot import ALWAYS, Override, runs
from unwire_ui.models.events import connect_all
from unwire_ui.models.marks import Owner, get_key_frames, get_lifetime
from unwire_ui.models.timeline import FOREIGN, RENDERED, STALE
from unwire_ui.session.session import Session
from unwire_ui.tools.drawing import ACCENT, LOST, REGION, to_qpolygon
from unwire_ui.widgets.style import DIM_COLOUR, format_tooltip

KEY_COLOUR = QColor(90, 170, 255)
PAINT_USE_COLOUR = QColor(135, 62, 116)
DONOR_COLOUR = QColor(135, 90, 35)
CACHED_COLOUR = QColor(205, 205, 205)
WARNING_COLOUR = QColor(250, 205, 50)
STATE_STYLES = {
    RENDERED: (QColor(85, 175, 95), "rendered"),
    STALE: (QColor(190, 125, 45), "stale: rendered before the last change"),
    FOREIGN: (QColor(165, 105, 205), "has a file that Unwire did not write for this shot, or that was edited"),
}
_PADDING = 14
_LANES_HEIGHT = 21


class Ruler(QWidget):
    """Draws frame numbers above four lanes: flags, the selection's keys, output states and cached frames."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._timeline = session.timeline
        self.setFixedHeight(self.fontMetrics().height() + 6 + _LANES_HEIGHT)
        self.setAccessibleName("Timeline")
        connect_all(self.update, session.frame_loader.changed, session.inspector.changed)

    def frame_to_x(self, frame: float) -> float:
        """Return the x coordinate of the left edge of `frame`."""
        return _PADDING + (frame - self._timeline.first) * self._get_frame_width()

    def describe_frame(self, frame: int) -> str:
        owner = self._session.document.owner
        timeline = self._timeline
        details = [f"Frame {frame}", *(flag.reason for flag in timeline.flags if flag.frame == frame)]
        details += [f'key of "{owner.name}"'] if owner and frame in get_key_frames(owner) else []
        paint_use = timeline.paint_use.get(frame, {})
        details += [f"{fraction:.0%} of {Path(path).name} fits" for path, fraction in paint_use.items() if fraction]
        if weight := self._session.inspector.get_donor_weights().get(frame):
            details.append(f"supplied {weight:.0%} of the inspected spot")
        details += [STATE_STYLES[timeline.states[frame]][1]] if frame in timeline.states else []
        return "\n".join(details + ["cached"] * (frame in self._session.frame_loader.get_cached_frames()))

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and self._session.ready:
            QToolTip.showText(
                event.globalPos(), format_tooltip(self.describe_frame(self._x_to_frame(event.pos().x()))), self
            )
            return True
        return super().event(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._timeline.seek(self._x_to_frame(event.position().x()))

    mouseMoveEvent = mousePressEvent

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(30, 30, 30))
            if self._session.ready:
                self._paint_scale(painter)
                self._paint_marks(painter)
                self._paint_playhead(painter)

    def _get_frame_width(self) -> float:
        return (self.width() - 2 * _PADDING) / (self._timeline.last - self._timeline.first + 1)

    def _x_to_frame(self, x: float) -> int:
        return min(
            max(self._timeline.first + int((x - _PADDING) // self._get_frame_width()), self._timeline.first),
            self._timeline.last,
        )

    def _paint_scale(self, painter: QPainter) -> None:
        timeline = self._timeline
        top = self.height() - _LANES_HEIGHT
        marked_range = self._timeline.marked_range
        self._fill_range(painter, marked_range[0], marked_range[-1], 0, self.height(), QColor(44, 44, 44))
        paint_use = {frame: max(fractions.values(), default=0) for frame, fractions in timeline.paint_use.items()}
        self._paint_bars(painter, paint_use, PAINT_USE_COLOUR)
        self._paint_bars(painter, self._session.inspector.get_donor_weights(), DONOR_COLOUR)
        label_width = self.fontMetrics().horizontalAdvance(str(timeline.last)) + 18
        steps = (base * 10**power for power in count() for base in (1, 2, 5))
        label_interval = next(step for step in steps if step * self._get_frame_width() >= label_width)
        tick_interval = 1 if self._get_frame_width() >= 5 else label_interval
        for frame in range(-(-timeline.first // tick_interval) * tick_interval, timeline.last + 1, tick_interval):
            x = round(self.frame_to_x(frame + 0.5))
            numbered = frame % label_interval == 0
            painter.fillRect(x, top - 2, 1, 6 if numbered else 3, QColor(105, 105, 105))
            if numbered and abs(frame - timeline.frame) * self._get_frame_width() > label_width - 14:
                painter.setPen(DIM_COLOUR)
                painter.drawText(
                    QRectF(x - label_width, 0, 2 * label_width, top - 2), Qt.AlignmentFlag.AlignCenter, str(frame)
                )
        if len(marked_range) <= timeline.last - timeline.first:
            for edge, direction in ((marked_range[0], 1), (marked_range[-1] + 1, -1)):
                painter.fillRect(
                    QRectF(self.frame_to_x(edge), 0, 2 * direction, self.height()).normalized(), QColor(200, 70, 60)
                )

    def _paint_marks(self, painter: QPainter) -> None:
        timeline = self._timeline
        bottom = self.height()
        self._paint_lane(painter, self._session.frame_loader.get_cached_frames(), bottom - 3, 2, CACHED_COLOUR)
        for state, (colour, _) in STATE_STYLES.items():
            self._paint_lane(
                painter,
                (frame for frame, frame_state in timeline.states.items() if frame_state == state),
                bottom - 8,
                4,
                colour,
            )
        for serious, colour in ((False, WARNING_COLOUR), (True, LOST)):
            self._paint_lane(
                painter,
                (flag.frame for flag in timeline.flags if flag.serious == serious),
                bottom - _LANES_HEIGHT,
                3,
                colour,
            )
        if owner := self._session.document.owner:
            self._paint_keys(painter, owner, bottom - 13)

    def _paint_keys(self, painter: QPainter, owner: Owner, centre: int) -> None:
        """Draw the lifetime of `owner` if it has an end, the track of the active curve, and all keys."""
        timeline = self._timeline
        frames = range(timeline.first, timeline.last + 1)
        colour = REGION if isinstance(owner, Override) else KEY_COLOUR
        if (lifetime := get_lifetime(owner)) != ALWAYS:
            band_colour = QColor(colour.red(), colour.green(), colour.blue(), 60)
            self._paint_lane(painter, (frame for frame in frames if frame in lifetime), centre - 4, 8, band_colour)
        if target := self._session.tracker.target:
            self._paint_lane(painter, (key.frame for key in target[1].tracked), centre - 1, 2, colour.darker(160))
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(colour)
        diamond = to_qpolygon([4, 4j, -4, -4j])
        for frame in get_key_frames(owner):
            if frame in frames:
                painter.drawPolygon(diamond.translated(QPointF(self.frame_to_x(frame + 0.5), centre)))

    def _paint_bars(self, painter: QPainter, fractions: Mapping[int, float], colour: QColor) -> None:
        """Draw a bar chart behind the frame numbers."""
        bottom = self.height() - _LANES_HEIGHT
        for frame, fraction in fractions.items():
            if fraction > 0 and self._timeline.first <= frame <= self._timeline.last:
                height = max(1, round(fraction * (bottom - 1)))
                self._fill_range(painter, frame, frame, bottom - height, height, colour)

    def _paint_playhead(self, painter: QPainter) -> None:
        text = str(self._timeline.frame)
        x = self.frame_to_x(self._timeline.frame + 0.5)
        width = self.fontMetrics().horizontalAdvance(text) + 8
        label_area = QRectF(
            min(max(x - width / 2, 0), self.width() - width), 1, width, self.height() - _LANES_HEIGHT - 4
        )
        painter.fillRect(round(x), round(label_area.bottom()), 1, self.height(), ACCENT)
        painter.setPen(Qt.PenStyle.NoPen)
        painter.setBrush(ACCENT)
        painter.drawRoundedRect(label_area, 2, 2)
        painter.setPen(QColor(20, 20, 20))
        painter.drawText(label_area, Qt.AlignmentFlag.AlignCenter, text)

    def _paint_lane(self, painter: QPainter, frames: Iterable[int], top: int, height: int, colour: QColor) -> None:
        for run in runs(frame for frame in frames if self._timeline.first <= frame <= self._timeline.last):
            assert run.first is not None and run.last is not None
            self._fill_range(painter, run.first, run.last, top, height, colour)

    def _fill_range(self, painter: QPainter, first: int, last: int, top: int, height: int, colour: QColor) -> None:
        left = round(self.frame_to_x(first))
        painter.fillRect(left, top, max(2, round(self.frame_to_x(last + 1)) - left), height, colour)
