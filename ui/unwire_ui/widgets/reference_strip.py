"""The donor strip: what each frame supplied to the inspected spot, and buttons that exclude or include it."""

from typing import NamedTuple

from PySide6.QtCore import QEvent, QPoint, QPointF, QRect, QRectF, QSize, Qt
from PySide6.QtGui import (
    QBrush,
    QColor,
    QContextMenuEvent,
    QHelpEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QResizeEvent,
)
from PySide6.QtWidgets import QMenu, QToolTip, QWidget

from unwire.shot import ALWAYS
from unwire_ui.models.attention import SpotSources, Tile
from unwire_ui.models.events import connect_all
from unwire_ui.session.session import Session
from unwire_ui.tools.drawing import ACCENT, REGION
from unwire_ui.widgets.attention import draw_crosshair, iter_windows
from unwire_ui.widgets.icons import create_icon
from unwire_ui.widgets.knobs import create_icon_button
from unwire_ui.widgets.legend import DROPPED_COLOUR, KEPT_COLOUR
from unwire_ui.widgets.style import DIM_COLOUR, TEXT_COLOUR, ElidedLabel, create_box, format_tooltip, set_expanding

_MAX_THUMBNAIL_SIZE = 96
_BUTTON_SIZE = 16
_SPACING = 5
_MIN_WEIGHT = 0.005


class Slot(NamedTuple):
    """One thumbnail. `stack_index` is 0 for the repaired frame, and None for a frame that an override excludes."""

    frame: int | None
    stack_index: int | None
    area: QRect

    @property
    def button_area(self) -> QRect:
        """The button that excludes or includes the frame. It is null for the repaired frame and for a clean plate."""
        if self.frame is None or self.stack_index == 0:
            return QRect()
        return QRect(self.area.right() + 1 - _BUTTON_SIZE, self.area.top(), _BUTTON_SIZE, _BUTTON_SIZE)


class ReferenceStrip(QWidget):
    """Visible while a plate position is selected for inspection."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self.caption = ElidedLabel(TEXT_COLOUR)
        self.frames = _ThumbnailRow(session)
        close_button = create_icon_button(
            "close", "Hide the donors", lambda: session.attention_settings.set(position=None)
        )
        header = create_box(set_expanding(self.caption), close_button)
        create_box(header, self.frames, vertical=True, spacing=0, container=self)
        self.setContentsMargins(6, 0, 4, 0)
        connect_all(self._update_caption, session.inspector.changed, session.attention_settings.changed)
        self.hide()

    def _update_caption(self) -> None:
        inspector = self._session.inspector
        self.setVisible(self._session.attention_settings.value.position is not None)
        if spot := inspector.spot:
            fractions = {"from donors": sum(spot.weights), "painted": spot.painted, "generated": spot.generated}
            parts = [f"{fraction:.0%} {name}" for name, fraction in fractions.items() if fraction >= _MIN_WEIGHT]
            # An engine without a network reports its donors' weights only for a whole tile.
            text = f"This {'spot' if inspector.tile and inspector.tile.layer_count else 'tile'}: {', '.join(parts)}"
        else:
            text = "Donors: repairing" if inspector.loading else "Donors: nothing is repaired there"
        self.caption.setText(text)
        self.frames.update()


class _ThumbnailRow(QWidget):
    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._inspector = session.inspector
        self._button_icons = {is_excluded: create_icon("add" if is_excluded else "close") for is_excluded in (0, 1)}
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        self.setAccessibleName("Donors")

    def sizeHint(self) -> QSize:
        return QSize(0, self._get_thumbnail_size(7) + 2 * self.fontMetrics().height() + 10)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self.setFixedHeight(self.sizeHint().height())

    def list_slots(self) -> list[Slot]:
        """Return the tile's stack and the excluded frames, in frame order with clean plates last."""
        tile, spot = self._inspector.tile, self._inspector.spot
        if not (tile and spot):
            return []
        entries: list[tuple[int | None, int | None]] = [(entry.frame, index) for index, entry in enumerate(tile.stack)]
        entries += [(frame, None) for frame in spot.excluded]
        entries.sort(key=lambda entry: (entry[0] is None, entry[0] or 0))
        size = self._get_thumbnail_size(len(entries))
        return [Slot(*entry, QRect(index * (size + _SPACING), 0, size, size)) for index, entry in enumerate(entries)]

    def describe_slot(self, slot: Slot) -> str:
        """Return what the frame supplied to the spot: a percentage, or why it supplied nothing."""
        tile, spot = self._inspector.tile, self._inspector.spot
        if slot.stack_index is None or not (tile and spot):
            return "excluded"
        if slot.stack_index == 0:
            return "this"
        if (weight := spot.weights[slot.stack_index - 1]) >= _MIN_WEIGHT:
            return f"{weight:.0%}"
        # The last layer's selection is the one that limits the blend.
        is_dropped = tile.layer_count and not tile.stack[slot.stack_index].kept[-1][spot.window_index]
        return "dropped" if is_dropped else "unused"

    def event(self, event: QEvent) -> bool:
        if isinstance(event, QHelpEvent) and (slot := self._find_slot(event.pos())):
            if slot.button_area.contains(event.pos()):
                text = "Include this frame again" if slot.stack_index is None else "Exclude this frame from this tile"
            else:
                text = "Dropped windows are hatched, and the cross is where the spot was sampled.\nClick to go there."
            QToolTip.showText(event.globalPos(), format_tooltip(text), self)
            return True
        return super().event(event)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        position = event.position().toPoint()
        slot = self._find_slot(position)
        if event.button() != Qt.MouseButton.LeftButton or slot is None or slot.frame is None:
            return
        if not slot.button_area.contains(position):
            self._inspector.show_donor(slot.frame, slot.stack_index)
        elif slot.stack_index is None:
            self._inspector.include_donor(slot.frame)
        else:
            self._inspector.exclude_donor(slot.frame)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        slot = self._find_slot(event.pos())
        if slot is None or (frame := slot.frame) is None or slot.stack_index == 0:
            return
        inspector = self._inspector
        menu = QMenu(self)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        if slot.stack_index is None:
            menu.addAction(f"Include {frame}", lambda: inspector.include_donor(frame))
        else:
            menu.addAction(f"Exclude {frame} from This Tile", lambda: inspector.exclude_donor(frame))
            menu.addAction(f"Exclude {frame} Here on All Frames", lambda: inspector.exclude_donor(frame, ALWAYS))
            if override := self._session.document.override:
                label = f'Exclude {frame} from "{override.name}"'.replace("&", "&&")
                menu.addAction(label, lambda: inspector.exclude_from_override(override, frame))
        menu.popup(event.globalPos())

    def paintEvent(self, event: QPaintEvent) -> None:
        tile, spot = self._inspector.tile, self._inspector.spot
        if tile and spot:
            with QPainter(self) as painter:
                for slot in self.list_slots():
                    painter.fillRect(slot.area, QColor(36, 36, 36))
                    if slot.stack_index is not None:
                        self._paint_frame(painter, tile, spot, slot.stack_index, slot.area)
                    if not slot.button_area.isNull():
                        painter.fillRect(slot.button_area, QColor(20, 20, 20, 200))
                        self._button_icons[slot.stack_index is None].paint(painter, slot.button_area)
                    self._paint_caption(painter, spot, slot)

    def _find_slot(self, position: QPoint) -> Slot | None:
        return next((slot for slot in self.list_slots() if slot.area.contains(position)), None)

    def _get_thumbnail_size(self, frame_count: int) -> int:
        return max(16, min(_MAX_THUMBNAIL_SIZE, (self.width() + _SPACING) // max(frame_count, 7) - _SPACING))

    def _paint_frame(self, painter: QPainter, tile: Tile, spot: SpotSources, index: int, area: QRect) -> None:
        source = tile.stack[index].window
        scale = area.width() / source.width

        def to_thumbnail(x: float, y: float) -> QPointF:
            return QPointF(area.topLeft()) + QPointF(x - source.x, y - source.y) * scale

        painter.save()
        painter.setClipRect(area)
        if image := self._inspector.thumbnails.get(index):
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            corner = to_thumbnail(image.window.x(), image.window.y())
            painter.drawImage(QRectF(corner, image.window.size().toSizeF() * scale), image.qimage)
        if not index:
            painter.setPen(QPen(QColor("white"), 0))
            painter.drawRect(area.adjusted(0, 0, -1, -1))
        elif tile.layer_count:
            kept = tile.get_kept_flags(self._inspector.layer, self._session.attention_settings.value.alpha)[index]
            windows = list(iter_windows(QRectF(area)))
            for window, is_kept in zip(windows, kept, strict=True):
                if not is_kept:
                    painter.fillRect(window, QColor(0, 0, 0, 130))
                    painter.fillRect(window, QBrush(QColor(255, 255, 255, 45), Qt.BrushStyle.BDiagPattern))
            painter.setPen(QPen(KEPT_COLOUR if kept[spot.window_index] else DROPPED_COLOUR, 0))
            painter.drawRect(windows[spot.window_index].adjusted(0, 0, -1, -1))
        sample = spot.samples[index - 1] if index else spot.position
        draw_crosshair(painter, to_thumbnail(sample.real, sample.imag), 6)
        painter.restore()

    def _paint_caption(self, painter: QPainter, spot: SpotSources, slot: Slot) -> None:
        area = slot.area
        bar = QRect(area.x(), area.bottom() + 3, area.width(), 3)
        line_height = self.fontMetrics().height()
        weight = spot.weights[slot.stack_index - 1] if slot.stack_index else 0
        painter.fillRect(bar, QColor(28, 28, 28))
        painter.fillRect(QRect(bar.x(), bar.y(), round(bar.width() * weight), 3), ACCENT)
        status = self.describe_slot(slot)
        status_colour = REGION if slot.stack_index is None else TEXT_COLOUR if weight >= _MIN_WEIGHT else DIM_COLOUR
        lines = ("clean" if slot.frame is None else str(slot.frame), TEXT_COLOUR), (status, status_colour)
        for row, (text, colour) in enumerate(lines):
            painter.setPen(colour)
            line_area = QRect(area.x() - 2, bar.bottom() + 2 + row * line_height, area.width() + 4, line_height)
            # In a dock, a word can be wider than its thumbnail.
            font = self.font()
            font.setStretch(min(100, 100 * line_area.width() // self.fontMetrics().horizontalAdvance(text)))
            painter.setFont(font)
            painter.drawText(line_area, Qt.AlignmentFlag.AlignCenter, text)
