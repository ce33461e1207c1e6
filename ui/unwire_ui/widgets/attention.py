"""The attention overlay. It draws only outside the repair, which therefore stays visible."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPainterPath, QPen

from unwire_ui.models.attention import GRID_SIZE, SourceOutline, Tile, get_exclusive_area
from unwire_ui.session.session import Session
from unwire_ui.tools import drawing
from unwire_ui.widgets.badges import get_badge_area, paint_badge
from unwire_ui.widgets.legend import DROPPED_COLOUR, KEPT_COLOUR, SOURCE_COLOURS

_COLOUR_RAMP = (45, 15, 110), (140, 40, 130), (225, 80, 75), (250, 165, 30), (252, 250, 165)
_RIBBON_WIDTH = 2.5  # screen pixels, as are the following
_LABEL_OFFSET = 14
_LEGEND_HEIGHT = 50
_MIN_LABELLED_SIZE = 60
_MARKER_SIZE = 4
_MARKER_PITCH = 6
_MIN_WINDOW_SIZE = 8


def get_heat_colour(fraction: float, opacity: int = 255) -> QColor:
    position = min(max(fraction, 0), 1) * (len(_COLOUR_RAMP) - 1)
    index = min(int(position), len(_COLOUR_RAMP) - 2)
    red, green, blue = (
        round(a + (b - a) * (position - index)) for a, b in zip(*_COLOUR_RAMP[index : index + 2], strict=True)
    )
    return QColor(red, green, blue, opacity)


def iter_windows(area: QRectF) -> Iterator[QRectF]:
    """Yield the RAA windows of the tile at `area`, in raster order."""
    width, height = area.width() / GRID_SIZE, area.height() / GRID_SIZE
    for row in range(GRID_SIZE):
        for column in range(GRID_SIZE):
            yield QRectF(area.x() + column * width, area.y() + row * height, width, height)


def draw_crosshair(painter: QPainter, centre: QPointF, radius: float) -> None:
    """Draw four ticks that point at `centre`, and leave it uncovered."""
    path = QPainterPath()
    for direction in map(drawing.to_qpoint, (1, -1, 1j, -1j)):
        path.moveTo(centre + direction * radius / 2)
        path.lineTo(centre + direction * radius)
    drawing.draw_line(painter, path, QColor("white"))


class _CachedLayer(NamedTuple):
    """The last rendered overlay. Drawing hundreds of windows on each mouse move is too slow."""

    settings: object
    tiles: list[Tile]
    image: QImage


class AttentionOverlay:
    """Outlines the repair in the colour of its source, and draws the RAA windows of the inspected tile, or of all."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._camera = session.camera
        self._inspector = session.inspector
        self._cached: _CachedLayer | None = None

    def draw(self, painter: QPainter) -> None:
        camera, inspector = self._camera, self._inspector
        settings = self._session.attention_settings.value
        if inspector.tiles and (settings.shown or inspector.tile):
            selection = inspector.spot and (inspector.spot.tile_index, inspector.spot.window_index)
            key = settings.overlay_key, selection, camera.zoom, camera.centre, camera.screen_size, camera.pixel_ratio
            if self._cached is None or self._cached.tiles is not inspector.tiles or self._cached.settings != key:
                self._cached = _CachedLayer(key, inspector.tiles, self._render_layer(painter))
            painter.drawImage(0, 0, self._cached.image)
        if inspector.spot:
            draw_crosshair(painter, drawing.to_qpoint(camera.to_screen(inspector.spot.position)), 14)

    def _render_layer(self, target_painter: QPainter) -> QImage:
        inspector = self._inspector
        settings = self._session.attention_settings.value
        image = drawing.create_transparent_layer(self._camera)
        holes = QPainterPath()
        for outline in inspector.outlines:
            holes.addPolygon(drawing.to_qpolygon([self._camera.to_screen(position) for position, _ in outline]))
            holes.closeSubpath()
        holes.setFillRule(Qt.FillRule.WindingFill)
        with QPainter(image) as painter:
            painter.setFont(target_painter.font())
            if settings.shown and settings.windows:
                for tile in filter(self._is_in_viewport, inspector.tiles):
                    if tile is not inspector.tile:
                        self._draw_windows(painter, tile, QRectF(*get_exclusive_area(tile, inspector.tiles)), holes)
            if inspector.tile:
                self._draw_inspected_tile(painter, inspector.tile, holes)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if settings.shown:
                for outline in inspector.outlines:
                    self._draw_ribbon(painter, outline)
                self._draw_labels(painter)
            painter.setCompositionMode(QPainter.CompositionMode.CompositionMode_Clear)
            painter.fillPath(holes, Qt.GlobalColor.black)
        return image

    def _to_screen(self, area: QRectF) -> QRectF:
        return drawing.get_screen_transform(self._camera).mapRect(area)

    def _is_in_viewport(self, tile: Tile) -> bool:
        return self._to_screen(QRectF(*tile.window)).intersects(drawing.get_viewport(self._camera))

    def _draw_ribbon(self, painter: QPainter, outline: SourceOutline) -> None:
        """The inner half of the pen is cleared with the hole."""
        segments = zip(outline, [*outline[1:], outline[0]], strict=True)
        for kind, run in itertools.groupby(segments, lambda segment: segment[0][1]):
            starts, ends = zip(*run, strict=True)
            painter.setPen(QPen(SOURCE_COLOURS[kind], 2 * _RIBBON_WIDTH, j=Qt.PenJoinStyle.RoundJoin))
            positions = [self._camera.to_screen(position) for position, _ in (*starts, ends[-1])]
            painter.drawPolyline(drawing.to_qpolygon(positions))

    def _draw_labels(self, painter: QPainter) -> None:
        """Name each tile's main donor beside the repair, where the label covers no repair and no other label."""
        inspector = self._inspector
        transform = drawing.get_screen_transform(self._camera)
        points = [drawing.to_qpoint(self._camera.to_screen(point[0])) for line in inspector.outlines for point in line]
        viewport = drawing.get_viewport(self._camera)
        points = [point for point in points if viewport.contains(point)]
        free_area = viewport.adjusted(0, _LEGEND_HEIGHT, 0, 0)
        occupied = [transform.mapRect(QRectF(*inspector.tile.window))] if inspector.tile else []
        for tile in filter(self._is_in_viewport, inspector.tiles):
            area = transform.mapRect(QRectF(*tile.window))
            nearby = [point for point in points if area.contains(point)]
            if not nearby or len(tile.stack) < 2 or tile.borrowed < 0.5 or area.height() < _MIN_LABELLED_SIZE:
                continue
            anchor = min(nearby, key=lambda point: (point - area.center()).manhattanLength())
            row = [point.x() for point in nearby if abs(point.y() - anchor.y()) < _LABEL_OFFSET]
            donor = max(tile.stack[1:], key=lambda entry: entry.weight)
            text = f"{donor.name}  {donor.weight:.0%}"
            for x, align_right in ((max(row) + _LABEL_OFFSET, False), (min(row) - _LABEL_OFFSET, True)):
                position = QPointF(x, anchor.y() - painter.fontMetrics().height() / 2)
                label_area = get_badge_area(painter, position, text, align_right=align_right).adjusted(-4, -8, 4, 8)
                if any(map(label_area.intersects, occupied)):
                    break
                if free_area.contains(label_area) and not any(map(label_area.contains, points)):
                    paint_badge(painter, position, text, align_right=align_right)
                    occupied.append(label_area)
                    break

    def _draw_inspected_tile(self, painter: QPainter, tile: Tile, holes: QPainterPath) -> None:
        self._draw_windows(painter, tile, QRectF(*tile.window), holes)
        area = self._to_screen(QRectF(*tile.window))
        border = QPainterPath()
        border.addRect(area)
        if tile.layer_count and (spot := self._inspector.spot):
            border.addRect(list(iter_windows(area))[spot.window_index])
        drawing.draw_line(painter, border, QColor("white"))

    def _draw_windows(self, painter: QPainter, tile: Tile, clip_area: QRectF, holes: QPainterPath) -> None:
        settings = self._session.attention_settings.value
        area = self._to_screen(QRectF(*tile.window))
        if not tile.layer_count or area.height() < GRID_SIZE * _MIN_WINDOW_SIZE:
            return
        layer = self._inspector.layer
        flags = tile.get_kept_flags(layer, settings.alpha)
        donor_order = [index for index in tile.get_frame_order() if index]
        scores = tile.get_mean_scores(layer)
        clip_area = self._to_screen(clip_area)
        for index, window in enumerate(iter_windows(area)):
            if (window := window & clip_area).isEmpty():
                continue
            if settings.heat and scores:
                painter.fillRect(window, get_heat_colour(scores[index] / (max(scores) or 1), 110))
            painter.setPen(QPen(QColor(255, 255, 255, 60), 0))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRect(window)
            if settings.kept:
                _draw_markers(painter, window, [flags[donor][index] for donor in donor_order], holes)


def _draw_markers(painter: QPainter, window: QRectF, kept_flags: list[bool], holes: QPainterPath) -> None:
    """Draw one marker for each donor along an edge of `window` that is clear of the repair, if the markers fit."""
    inner = window.adjusted(2, 2, -2, -2)
    length = len(kept_flags) * _MARKER_PITCH
    if length > min(inner.width(), inner.height()):
        return
    candidates = (
        (QRectF(inner.left(), inner.top(), length, _MARKER_PITCH), QPointF(_MARKER_PITCH, 0)),
        (
            QRectF(inner.right() - length, inner.bottom() - _MARKER_PITCH, length, _MARKER_PITCH),
            QPointF(_MARKER_PITCH, 0),
        ),
        (QRectF(inner.left(), inner.top(), _MARKER_PITCH, length), QPointF(0, _MARKER_PITCH)),
        (QRectF(inner.right() - _MARKER_PITCH, inner.top(), _MARKER_PITCH, length), QPointF(0, _MARKER_PITCH)),
    )
    area, step = next((candidate for candidate in candidates if not holes.intersects(candidate[0])), candidates[0])
    painter.fillRect(area, QColor(0, 0, 0, 150))
    for index, is_kept in enumerate(kept_flags):
        corner = area.topLeft() + step * index + QPointF(1, 1)
        # A dropped window's marker is also flatter, so that colour is not the only difference.
        size = (_MARKER_SIZE, _MARKER_SIZE) if is_kept else (_MARKER_SIZE, 1)
        offset = 0 if is_kept else _MARKER_SIZE // 2
        painter.fillRect(QRectF(corner.x(), corner.y() + offset, *size), KEPT_COLOUR if is_kept else DROPPED_COLOUR)
