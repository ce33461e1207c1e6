"""Paint the viewer's images and captions."""

from PySide6.QtCore import QLineF, QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPen

from unwire_ui.models.camera import Camera
from unwire_ui.models.view_settings import WIPE
from unwire_ui.session.cache import ViewerImage
from unwire_ui.session.frame_loader import needs_repair
from unwire_ui.session.session import Session
from unwire_ui.tools.drawing import ACCENT, get_screen_transform, get_viewport
from unwire_ui.widgets.badges import paint_badge
from unwire_ui.widgets.legend import paint_legend
from unwire_ui.widgets.style import DIM_COLOUR, TEXT_COLOUR, add_break_points

_EMPTY_TEXT = "Drop a plate or a .unwire shot here,\nor choose File > Open."
_MARGIN = 8
_STATUS_WIDTH = 100  # kept free of the legend, for the badge at the top right


def paint_images(painter: QPainter, session: Session) -> None:
    camera = session.camera
    view_settings = session.view_settings.value
    viewport = get_viewport(camera)
    painter.fillRect(painter.viewport(), QColor(0, 0, 0) if session.ready else QColor(28, 28, 28))
    if not session.ready:
        return
    transform = get_screen_transform(camera)
    display_window = transform.mapRect(QRectF(0, 0, camera.format_size.real, camera.format_size.imag))
    data_window: QRect | None = None
    for index, kind in enumerate(session.frame_loader.get_visible_kinds()):
        clip_area = viewport if view_settings.overscan else viewport & display_window
        if view_settings.mode == WIPE and index == 1:
            clip_area &= viewport.adjusted(round(view_settings.wipe * viewport.width()), 0, 0, 0)
        images = session.frame_loader.get_images_to_draw(kind)
        for image in images[-1:] if kind.endswith("overlay") else images:
            _paint_image(painter, camera, image, clip_area)
            data_window = data_window or image.data
    painter.setPen(QPen(QColor(95, 95, 95), 0))
    painter.drawRect(display_window.adjusted(-1, -1, 0, 0))
    if (
        data_window
        and view_settings.overscan
        and data_window != QRect(0, 0, int(camera.format_size.real), int(camera.format_size.imag))
    ):
        painter.setPen(QPen(DIM_COLOUR, 0, Qt.PenStyle.DotLine))
        painter.drawRect(transform.mapRect(QRectF(data_window)))


def _paint_image(painter: QPainter, camera: Camera, image: ViewerImage, clip_area: QRectF) -> None:
    transform = get_screen_transform(camera)
    painter.save()
    painter.setClipRect(clip_area & transform.mapRect(QRectF(image.data)))
    # Filter only when minifying, so that magnified pixels stay sharp.
    painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, camera.zoom < 1)
    if not image.qimage.isNull():
        # Qt's fixed-point scaling drifts over a large image at high zoom, so draw only the visible part.
        to_screen_from_image = transform.translate(image.window.x(), image.window.y()).scale(image.step, image.step)
        visible_part = (
            to_screen_from_image.inverted()[0].mapRect(get_viewport(camera)).toAlignedRect() & image.qimage.rect()
        )
        if not visible_part.isEmpty():
            painter.drawImage(to_screen_from_image.mapRect(QRectF(visible_part)), image.qimage, QRectF(visible_part))
    painter.restore()


def paint_captions(painter: QPainter, session: Session) -> None:
    viewport = get_viewport(session.camera)
    view_settings = session.view_settings.value
    frame_loader = session.frame_loader
    top = _paint_error(painter, viewport, error) if (error := frame_loader.get_error()) else 0
    if not session.ready:
        painter.setPen(DIM_COLOUR)
        text = "" if error else f"Opening {session.document.title}" if session.document.is_open else _EMPTY_TEXT
        painter.drawText(viewport, Qt.AlignmentFlag.AlignCenter, text)
        return
    if view_settings.mode == WIPE:
        x = round(view_settings.wipe * viewport.width())
        painter.setPen(QPen(QColor(255, 255, 255, 200), 1))
        painter.drawLine(QLineF(x - 0.5, 0, x - 0.5, viewport.height()))
        painter.setBrush(TEXT_COLOUR)
        painter.drawEllipse(QPointF(x - 0.5, viewport.height() / 2), 4, 4)
        paint_badge(painter, QPointF(x - 5, top + _MARGIN), "Plate", align_right=True)
        paint_badge(painter, QPointF(x + 5, top + _MARGIN), "Result")
    corner = QPointF(viewport.width() - _MARGIN, top + _MARGIN)
    # Label placeholders, so that they cannot be mistaken for the result.
    if frame_loader.state.revision != session.document.state.revision and any(
        map(needs_repair, frame_loader.get_visible_kinds())
    ):
        paint_badge(painter, corner, "Paused: out of date", ACCENT, align_right=True)
    elif any(map(needs_repair, frame_loader.get_pending_kinds(session.timeline.frame))) or session.inspector.loading:
        paint_badge(painter, corner, "Repairing", ACCENT, align_right=True)
    paint_legend(painter, session, QPointF(_MARGIN, top + _MARGIN), viewport.width() - _STATUS_WIDTH)


def _paint_error(painter: QPainter, viewport: QRectF, error: str) -> float:
    """Draw `error` in a red bar at the top, as Nuke's viewer does, and return the bar's height."""
    flags = Qt.TextFlag.TextWordWrap
    error = add_break_points(error)
    text_area = painter.boundingRect(viewport.adjusted(_MARGIN, 5, -_MARGIN, 0), flags, error)
    painter.fillRect(QRectF(0, 0, viewport.width(), text_area.bottom() + 5), QColor(140, 28, 28))
    painter.setPen(QColor("white"))
    painter.drawText(viewport.adjusted(_MARGIN, 5, -_MARGIN, 0), flags, error)
    return text_area.bottom() + 5
