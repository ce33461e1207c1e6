"""Draw a curve point by point. Dragging from a click sets the point's tangents."""

from abc import ABC, abstractmethod
from dataclasses import replace

from PySide6.QtGui import QPainter

from unwire.shot import ALWAYS, Element, Holdout, Key, Override, Paint, Point, Shape, Spline, Wire
from unwire.shot.bezier import resolve_vertices
from unwire_ui.models import curves, wires
from unwire_ui.models.marks import MarkLocation, Part
from unwire_ui.session.session import Session
from unwire_ui.tools import drawing
from unwire_ui.tools.tool import HIT_RADIUS, Pointer, Tool


class Pen(Tool, ABC):
    closed = False
    colour = drawing.ACCENT

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._points: list[Point] = []
        self._frame = 0
        self._hover_position: complex | None = None
        session.started.connect(self.cancel)

    @abstractmethod
    def add_to_shot(self, key: Key) -> None:
        """Add the completed curve to the shot."""

    def on_press(self, pointer: Pointer) -> None:
        self.session.timeline.set_direction(0)
        self._hover_position = None
        if not self._points:
            self._frame = self.session.timeline.frame
        elif self.closed and len(self._points) > 2 and self.is_near(_get_position(self._points[0]), pointer):
            self.commit_pending()
            return
        if not (self._points and self.is_near(_get_position(self._points[-1]), pointer)):
            self._points.append(self._create_point(pointer.position))

    def on_drag(self, pointer: Pointer) -> None:
        if self._points:
            last_point = self._points[-1]
            tangent = pointer.position - _get_position(last_point)
            # A stylus slips on contact, so ignore drags within HIT_RADIUS.
            if abs(tangent) * self.camera.scale > HIT_RADIUS:
                self._points[-1] = replace(
                    last_point, incoming=curves.round_tangent(-tangent), outgoing=curves.round_tangent(tangent)
                )

    def on_hover(self, pointer: Pointer | None) -> None:
        self._hover_position = pointer.position if pointer else None

    def on_double_click(self, pointer: Pointer) -> None:
        self.on_press(pointer)
        self.commit_pending()

    def commit_pending(self) -> None:
        if len(self._points) >= 2 + self.closed:
            key = Key(self._frame, tuple(self._points))
            self.cancel()
            self.session.timeline.set_frame(key.frame)
            self.add_to_shot(key)
            if self.session.tool_settings.value.tool in PENS:
                self.session.tool_settings.set(tool="select")

    def cancel(self) -> bool:
        in_progress = bool(self._points)
        self._points = []
        return in_progress

    def undo_pending(self) -> bool:
        in_progress = bool(self._points)
        self._points = self._points[:-1]
        return in_progress

    def draw(self, painter: QPainter) -> None:
        points = self._points + (
            [self._create_point(self._hover_position)] if self._points and self._hover_position is not None else []
        )
        if len(points) > 1:
            drawing.draw_curve(painter, self.camera, resolve_vertices(points, self.closed), self.closed, self.colour)
        for point in self._points:
            drawing.draw_handle(painter, self.camera.to_screen(_get_position(point)), self.colour)

    def _create_point(self, position: complex) -> Point:
        return curves.translate_point(
            Point(0, 0, 0 if self.closed else self.session.tool_settings.value.width), position
        )

    def _add_wire(self, name_prefix: str, source: Spline | Shape) -> None:
        name = self.session.document.shot.free_name(name_prefix)
        wire = Wire(name, source, view=self.session.plate_view)
        self.session.edit(f"Draw {name_prefix.title()}", lambda shot: shot.with_wire(wire), name)

    def _snap_if_enabled(self) -> None:
        if self.session.tool_settings.value.snap:
            self.session.tracker.snap_wire(extend=True)


class SplinePen(Pen):
    def add_to_shot(self, key: Key) -> None:
        self._add_wire("wire", Spline((key,)))
        self._snap_if_enabled()


class RedrawPen(Pen):
    """Replaces the selected spline's key on this frame, which is faster than moving each point of a drifted track."""

    def add_to_shot(self, key: Key) -> None:
        wire = self.session.document.wire
        if wire and isinstance(spline := wire.source, Spline):
            self.session.edit_wire("Redraw", lambda wire: replace(wire, source=spline.with_key(key)))
        else:
            self._add_wire("wire", Spline((key,)))
        self._snap_if_enabled()


class ShapePen(Pen):
    closed = True

    def add_to_shot(self, key: Key) -> None:
        self._add_wire("shape", Shape((key,)))


class HoldoutPen(Pen):
    closed = True
    colour = drawing.HOLDOUT

    def on_press(self, pointer: Pointer) -> None:
        if self.session.document.wire:
            super().on_press(pointer)
        else:
            self.session.messages.show_warning("Select the wire to hold out first.")

    def add_to_shot(self, key: Key) -> None:
        if wire := self.session.document.wire:
            location = MarkLocation(wire.name, Part.HOLDOUT, len((wire.holdout or Holdout()).shapes.elements))
            wire = wires.with_holdout_elements(wire, [Element(Shape((key,)))])
            self.session.edit("Draw Holdout", lambda shot: shot.with_wire(wire), location)


class RegionPen(Pen):
    """Adds an override for the frames from the in point to the out point."""

    closed = True
    colour = drawing.REGION

    def add_to_shot(self, key: Key) -> None:
        session = self.session
        name = session.document.shot.free_name("region")
        region = Paint((Element(Shape((key,))),))
        frames = session.get_marked_frames()
        override = Override(name, region, frames if key.frame in frames else ALWAYS, view=session.plate_view)
        session.edit("Draw Region", lambda shot: shot.with_override(override), MarkLocation(name, Part.REGION, 0))


PENS = {"spline": SplinePen, "redraw": RedrawPen, "shape": ShapePen, "holdout": HoldoutPen, "region": RegionPen}


def _get_position(point: Point) -> complex:
    return complex(point.x, point.y)
