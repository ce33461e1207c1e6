"""Draw curves and their handles over the image."""

from collections.abc import Sequence

from PySide6.QtCore import QPointF, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPainterPath, QPainterPathStroker, QPen, QPolygonF, QTransform

from unwire.shot.bezier import Vertex
from unwire_ui.models.camera import Camera
from unwire_ui.models.curves import sample_curve

ACCENT = QColor(247, 147, 30)
WIRE = QColor(235, 235, 235)
HOLDOUT = QColor(70, 165, 255)
REGION = QColor(215, 130, 255)
DETECTED = QColor(90, 240, 130)
LOST = QColor(255, 70, 70)
_SHADOW = QColor(0, 0, 0, 130)


def to_qpoint(position: complex) -> QPointF:
    return QPointF(position.real, position.imag)


def to_qpolygon(positions: Sequence[complex]) -> QPolygonF:
    return QPolygonF([to_qpoint(position) for position in positions])


def get_viewport(camera: Camera) -> QRectF:
    return QRectF(0, 0, camera.screen_size.real, camera.screen_size.imag)


def get_screen_transform(camera: Camera) -> QTransform:
    origin = camera.to_screen(0j)
    return QTransform(camera.scale * camera.aspect, 0, 0, camera.scale, origin.real, origin.imag)


def build_path(outline: Sequence[Vertex], closed: bool) -> QPainterPath:
    path = QPainterPath(QPointF(outline[0].x, outline[0].y))
    for a, b in zip(outline, [*outline[1:], *outline[:closed]], strict=False):
        path.cubicTo(a.x + a.out_x, a.y + a.out_y, b.x + b.in_x, b.y + b.in_y, b.x, b.y)
    return path


def get_normal(tangent: complex, aspect: float) -> complex:
    """Return the normal to `tangent` in the unsqueezed image, one plate row long, in plate coordinates."""
    normal = complex(-tangent.imag, tangent.real * aspect)
    normal = normal / abs(normal) if normal else 1
    return complex(normal.real / aspect, normal.imag)


def build_edge_path(outline: Sequence[Vertex], aspect: float, feathered: bool) -> QPainterPath:
    """Return both edges of an open spline's core or, if `feathered`, of its feather."""
    samples = list(sample_curve(outline, False))
    left, right = [], []
    for index, (position, width, feather) in enumerate(samples):
        tangent = samples[min(index + 1, len(samples) - 1)][0] - samples[max(index - 1, 0)][0]
        offset = get_normal(tangent, aspect) * (width / 2 + feather * feathered)
        left.append(position + offset)
        right.append(position - offset)
    path = QPainterPath()
    path.addPolygon(to_qpolygon(left))
    path.addPolygon(to_qpolygon(right))
    return path


def draw_line(painter: QPainter, path: QPainterPath, colour: QColor, dashed: bool = False, shadow: bool = True) -> None:
    """Draw a one-pixel line. `shadow` keeps it visible on any background."""
    style = Qt.PenStyle.DashLine if dashed else Qt.PenStyle.SolidLine
    painter.setBrush(Qt.BrushStyle.NoBrush)
    for line_colour, offset in [(_SHADOW, 1.0)] * shadow + [(colour, 0.0)]:
        painter.setPen(QPen(line_colour, 0, style))
        painter.drawPath(path.translated(offset, offset))


def draw_highlight(painter: QPainter, path: QPainterPath, colour: QColor, width: float = 0) -> None:
    """Draw a translucent band with solid edges around `path`, which is a line `width` screen pixels wide."""
    stroker = QPainterPathStroker()
    stroker.setWidth(width + 8)
    stroker.setCapStyle(Qt.PenCapStyle.RoundCap)
    stroker.setJoinStyle(Qt.PenJoinStyle.RoundJoin)
    band = stroker.createStroke(path).simplified()
    painter.fillPath(band, QColor(colour.red(), colour.green(), colour.blue(), 50))
    draw_line(painter, band, colour, shadow=False)


def draw_handle(painter: QPainter, screen: complex, colour: QColor, circular: bool = False) -> None:
    painter.setPen(QPen(QColor(0, 0, 0, 200), 1))
    painter.setBrush(colour)
    rectangle = QRectF(screen.real - 3, screen.imag - 3, 6, 6)
    if circular:
        painter.drawEllipse(rectangle)
    else:
        painter.drawRect(rectangle)


def draw_curve(
    painter: QPainter, camera: Camera, outline: Sequence[Vertex], closed: bool, colour: QColor, dashed: bool = False
) -> None:
    """Draw a curve. For an open spline, also draw its feather edges and, if wide enough on screen, its core edges."""
    transform = get_screen_transform(camera)
    faint_colour = QColor(colour.red(), colour.green(), colour.blue(), 170)
    draw_line(painter, transform.map(build_path(outline, closed)), colour, dashed)
    if not closed and max(vertex.width for vertex in outline) * camera.scale >= 5:
        draw_line(painter, transform.map(build_edge_path(outline, camera.aspect, False)), faint_colour, shadow=False)
    if not closed and any(vertex.feather for vertex in outline):
        draw_line(
            painter,
            transform.map(build_edge_path(outline, camera.aspect, True)),
            faint_colour,
            dashed=True,
            shadow=False,
        )


def create_transparent_layer(camera: Camera) -> QImage:
    """Return a transparent image of the viewer's size."""
    size = camera.screen_size * camera.pixel_ratio
    layer = QImage(round(size.real), round(size.imag), QImage.Format.Format_ARGB32_Premultiplied)
    layer.setDevicePixelRatio(camera.pixel_ratio)
    layer.fill(0)
    return layer
