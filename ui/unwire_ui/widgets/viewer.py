"""The image viewer, and its mouse and tablet input."""

from collections.abc import Callable
from functools import partial

from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import (
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPointingDevice,
    QResizeEvent,
    QSinglePointEvent,
    QTabletEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QSizePolicy, QWidget

from unwire_ui.models.events import connect_all
from unwire_ui.models.view_settings import WIPE
from unwire_ui.session.session import Session
from unwire_ui.tools.brush import Brush
from unwire_ui.tools.manager import ToolManager
from unwire_ui.tools.tool import DRAG_THRESHOLD, HIT_RADIUS, Pointer
from unwire_ui.widgets import viewer_painting
from unwire_ui.widgets.annotations import paint_findings, paint_proposals, paint_worst_spot
from unwire_ui.widgets.attention import AttentionOverlay

_WHEEL_STEPS_PER_DOUBLING = 3


class Viewer(QWidget):
    """`overlays` are called with a painter in viewer pixels, after the image and before the tools are drawn."""

    def __init__(self, session: Session, tool_manager: ToolManager) -> None:
        super().__init__()
        self._session = session
        self._tool_manager = tool_manager
        self._camera = session.camera
        self.overlays: list[Callable[[QPainter], None]] = [
            AttentionOverlay(session).draw,
            *(partial(paint, session) for paint in (paint_findings, paint_proposals, paint_worst_spot)),
        ]
        self._drag_handler: Callable[[Pointer], None] | None = None
        self._button = Qt.MouseButton.NoButton
        self._press_position = self._last_position = 0j
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setMinimumSize(160, 120)
        self.setMouseTracking(True)
        self.setAccessibleName("Viewer")
        controllers = session.frame_loader, session.inspector, session.wire_detector, session.spot_navigator
        models = session.attention_settings, session.wire_finder.proposals
        connect_all(self.update, *(source.changed for source in (*controllers, *models)))
        session.tool_settings.changed.connect(lambda: self.setCursor(tool_manager.tool.cursor))

    def paintEvent(self, event: QPaintEvent) -> None:
        # Moving to another monitor changes the pixel ratio without a resize event.
        if self._camera.pixel_ratio != self.devicePixelRatioF():
            self._update_camera_size()
        with QPainter(self) as painter:
            viewer_painting.paint_images(painter, self._session)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            if self._session.ready:
                for draw in (*self.overlays, self._tool_manager.draw):
                    painter.save()
                    draw(painter)
                    painter.restore()
            viewer_painting.paint_captions(painter, self._session)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_camera_size()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self._handle_press(event, self._tool_manager.tool.on_press)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        self._handle_press(event, self._tool_manager.tool.on_double_click)

    def mouseMoveEvent(self, event: QSinglePointEvent) -> None:
        pointer = self._create_pointer(event)
        if self._drag_handler:
            self._drag_handler(pointer)
        else:
            self._tool_manager.tool.on_hover(pointer)
            self.setCursor(
                Qt.CursorShape.SplitHCursor if self._is_over_wipe(pointer) else self._tool_manager.tool.cursor
            )
        self._last_position = pointer.screen
        self._session.readout.set_position(pointer.position)
        if self._drag_handler or self._tool_manager.tool is not self._tool_manager.select:
            self.update()

    def mouseReleaseEvent(self, event: QSinglePointEvent) -> None:
        if self._drag_handler and event.button() == self._button:
            pointer = self._create_pointer(event)
            drag_handler = self._drag_handler
            self._drag_handler = None
            if drag_handler == self._drag_tool:
                self._tool_manager.tool.on_release(pointer)
            elif (
                self._button == Qt.MouseButton.MiddleButton
                and abs(pointer.screen - self._press_position) <= DRAG_THRESHOLD
            ):
                self._camera.fit_to_screen()
            self.update()

    def tabletEvent(self, event: QTabletEvent) -> None:
        # Only the brush uses pressure. Qt resends an ignored tablet event as a mouse event.
        event.setAccepted(isinstance(self._tool_manager.tool, Brush))
        if event.isAccepted() and event.type() == QEvent.Type.TabletPress:
            self._handle_press(event, self._tool_manager.tool.on_press)
        elif event.isAccepted() and event.type() == QEvent.Type.TabletMove:
            self.mouseMoveEvent(event)
        elif event.isAccepted():
            self.mouseReleaseEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        wheel_steps = event.angleDelta().y() / 120
        self._camera.zoom_to(
            self._camera.zoom * 2 ** (wheel_steps / _WHEEL_STEPS_PER_DOUBLING), self._create_pointer(event).screen
        )

    def leaveEvent(self, event: QEvent) -> None:
        self._tool_manager.tool.on_hover(None)
        self._session.readout.set_position(None)
        self.update()

    def _update_camera_size(self) -> None:
        self._camera.set_screen(self.width(), self.height(), self.devicePixelRatioF())

    def _handle_press(self, event: QSinglePointEvent, tool_handler: Callable[[Pointer], None]) -> None:
        self.setFocus()
        # A release event can be lost, for example when a dialog opens during a drag.
        if not self._session.ready or (self._drag_handler and event.button() != self._button):
            return
        pointer = self._create_pointer(event)
        is_left_button = event.button() == Qt.MouseButton.LeftButton
        self._button = event.button()
        self._press_position = pointer.screen
        self._last_position = pointer.screen
        if event.button() == Qt.MouseButton.MiddleButton:
            self._drag_handler = self._drag_zoom if pointer.alt else self._drag_pan
        elif is_left_button and pointer.alt and not pointer.control:
            self._drag_handler = self._drag_pan
        elif is_left_button and self._is_over_wipe(pointer):
            self._drag_handler = self._drag_wipe
        elif is_left_button:
            if self._tool_manager.tool is self._tool_manager.select:
                self._session.view_settings.set(outlines=True)
            self._drag_handler = self._drag_tool
            tool_handler(pointer)
        self.update()

    def _drag_tool(self, pointer: Pointer) -> None:
        self._tool_manager.tool.on_drag(pointer)

    def _drag_pan(self, pointer: Pointer) -> None:
        self._camera.pan_by(pointer.screen - self._last_position)

    def _drag_zoom(self, pointer: Pointer) -> None:
        self._camera.zoom_to(
            self._camera.zoom * 2 ** ((pointer.screen - self._last_position).real / 100), self._press_position
        )

    def _drag_wipe(self, pointer: Pointer) -> None:
        self._session.view_settings.set(wipe=min(max(pointer.screen.real / self.width(), 0.01), 0.99))

    def _is_over_wipe(self, pointer: Pointer) -> bool:
        view_settings = self._session.view_settings.value
        return view_settings.mode == WIPE and abs(pointer.screen.real - view_settings.wipe * self.width()) <= HIT_RADIUS

    def _create_pointer(self, event: QSinglePointEvent) -> Pointer:
        position = complex(event.position().x(), event.position().y())
        modifier = Qt.KeyboardModifier
        keys = modifier.ShiftModifier, modifier.ControlModifier, modifier.AltModifier
        shift, control, alt = (bool(event.modifiers() & key) for key in keys)
        pointer = Pointer(self._camera.to_plate(position), position, shift, control, alt)
        if isinstance(event, QTabletEvent):
            inverted = event.pointerType() == QPointingDevice.PointerType.Eraser
            return pointer._replace(pressure=event.pressure(), inverted=inverted)
        return pointer
