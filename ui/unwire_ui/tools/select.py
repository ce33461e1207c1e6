"""Select and edit marks. Any change to a curve sets a key on the current frame."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPainterPath

from unwire.shot import Key, Point, Shape, Spline, Stroke
from unwire.shot.bezier import resolve_vertices
from unwire_ui.models import curves, marks, overrides, wires
from unwire_ui.models.events import Event
from unwire_ui.session.session import Session
from unwire_ui.tools import drawing
from unwire_ui.tools.handles import Handle, iter_handles
from unwire_ui.tools.outlines import Outline, Outlines
from unwire_ui.tools.tool import DRAG_THRESHOLD, Pointer, Tool

_MAX_POINTS_WITH_TANGENTS = 3


class ActiveCurve(NamedTuple):
    """The curve being edited, and its key on the current frame."""

    outline: Outline
    curve: curves.Curve
    key: Key

    @property
    def closed(self) -> bool:
        return isinstance(self.curve, Shape)


@dataclass
class _Drag:
    start: Pointer
    label: str
    compute_key: Callable[[Pointer], Key]
    preview_key: Key | None = None


class SelectTool(Tool):
    cursor = Qt.CursorShape.ArrowCursor

    def __init__(self, session: Session, outlines: Outlines) -> None:
        super().__init__(session)
        self.changed: Event[[]] = Event()
        self._outlines = outlines
        self._selected_indices: set[int] = set()
        self._selection_key: object = None
        self._drag: _Drag | None = None
        self._marquee: QRectF | None = None
        session.timeline.moved.connect(self.cancel)
        session.document.changed.connect(self.cancel)

    @property
    def outline(self) -> Outline | None:
        """The document's active mark, or the selected wire's own curve if that mark is not on this frame."""
        outlines = {outline.location: outline for outline in self._outlines.get_all() if outline.selected}
        active_mark = self.session.document.active_mark
        default = outlines.get(marks.MarkLocation(self.session.document.state.selected or ""))
        return outlines.get(active_mark[0], default) if active_mark else default

    @property
    def active_curve(self) -> ActiveCurve | None:
        if (outline := self.outline) is None or isinstance(curve := outline.element.mark, Stroke):
            return None
        assert not isinstance(outline.displayed, Stroke)
        return ActiveCurve(outline, curve, curves.get_key_at(curve, self.session.timeline.frame, outline.displayed))

    def get_selected_indices(self, active: ActiveCurve) -> set[int]:
        """Return the selected point indices. The selection is empty on another curve, or if the point count changed."""
        return (
            self._selected_indices
            if self._selection_key == (active.outline.location, len(active.key.points))
            else set()
        )

    def select_all_points(self) -> None:
        if active := self.active_curve:
            self._select_points(active, range(len(active.key.points)))

    def on_press(self, pointer: Pointer) -> None:
        self.session.timeline.set_direction(0)
        adding = pointer.control and pointer.alt
        if not adding and (active := self.active_curve) and self._start_handle_drag(active, pointer):
            return
        outline = self._outlines.find_at(pointer.screen)
        if outline is None:
            self._marquee = QRectF(drawing.to_qpoint(pointer.screen), drawing.to_qpoint(pointer.screen))
            return
        self.session.document.select_mark(outline.location)
        if (active := self.active_curve) and adding:
            key, index = curves.with_point(active.key, active.closed, pointer.position)
            self._commit_key("Add Point", active, key)
            self._select_points(active._replace(key=key), [index])
        elif active:
            self._select_points(active, ())
            self._start_move(active, range(len(active.key.points)), pointer)
        self.changed.emit()

    def on_drag(self, pointer: Pointer) -> None:
        if self._marquee is not None:
            self._marquee.setBottomRight(drawing.to_qpoint(pointer.screen))
        elif self._drag and (self._drag.preview_key or abs(pointer.screen - self._drag.start.screen) > DRAG_THRESHOLD):
            self._drag.preview_key = self._drag.compute_key(pointer)

    def on_release(self, pointer: Pointer) -> None:
        active = self.active_curve
        drag = self._drag
        marquee = self._marquee
        self.cancel()
        if active and drag and drag.preview_key:
            self._commit_key(drag.label, active, drag.preview_key)
        elif active and marquee is not None:
            rectangle = marquee.normalized()
            screen_positions = (self.camera.to_screen(complex(point.x, point.y)) for point in active.key.points)
            inside = {
                index for index, screen in enumerate(screen_positions) if rectangle.contains(drawing.to_qpoint(screen))
            }
            self._select_points(active, inside | self.get_selected_indices(active) if pointer.shift else inside)

    def cancel(self) -> bool:
        in_progress = self._drag is not None or self._marquee is not None
        self._drag = self._marquee = None
        return in_progress

    def change_points(self, label: str, change: Callable[[Point], Point]) -> None:
        """Apply `change` to the selected points, or to all points if none is selected."""
        if active := self.active_curve:
            self._commit_key(
                label,
                active,
                curves.transform_points(
                    active.key, self.get_selected_indices(active) or range(len(active.key.points)), change
                ),
            )

    def set_key(self) -> None:
        if active := self.active_curve:
            self._commit_key("Set Key", active, active.key)

    def remove_key(self) -> None:
        if active := self.active_curve:
            self._replace_mark("Remove Key", active.outline, lambda: curves.without_key(active.curve, active.key.frame))

    def delete_selection(self) -> None:
        """Delete the selected points.

        If there are none or too few would remain, delete the active mark, or else the override or wire.
        """
        active = self.active_curve
        outline = self.outline
        wire = self.session.document.wire
        if active and 0 < len(self.get_selected_indices(active)) <= len(active.key.points) - 2 - active.closed:
            self._commit_key(
                "Delete Points", active, curves.without_points(active.key, self.get_selected_indices(active))
            )
        elif outline:
            location = outline.location
            remaining = marks.MarkLocation(location.owner, location.part)
            self.session.edit("Delete", lambda shot: marks.with_mark(shot, location, None), remaining)
        elif override := self.session.document.override:
            self.session.edit("Delete Override", lambda shot: overrides.without_override(shot, override.name))
        elif wire:
            self.session.edit("Delete Wire", lambda shot: wires.without_wire(shot, wire.name))

    def draw(self, painter: QPainter) -> None:
        transform = drawing.get_screen_transform(self.camera)
        active = self.active_curve
        if active:
            self._draw_active_curve(painter, active._replace(key=(self._drag and self._drag.preview_key) or active.key))
        elif outline := self.outline:
            drawing.draw_line(painter, transform.map(outline.path), QColor("white"))
        if self._marquee is not None:
            rectangle = QPainterPath()
            rectangle.addRect(self._marquee)
            drawing.draw_line(painter, rectangle, drawing.WIRE, dashed=True)

    def _draw_active_curve(self, painter: QPainter, active: ActiveCurve) -> None:
        colour = active.outline.get_colour()
        outline = resolve_vertices(active.key.points, active.closed)
        drawing.draw_curve(painter, self.camera, outline, active.closed, colour, active.outline.lost)
        for index, handle in self._iter_handles(active):
            handle_line = QPainterPath(
                drawing.to_qpoint(self.camera.to_screen(complex(outline[index].x, outline[index].y)))
            )
            handle_line.lineTo(drawing.to_qpoint(self.camera.to_screen(handle.position)))
            drawing.draw_line(painter, handle_line, colour if handle.is_width else drawing.WIRE)
            drawing.draw_handle(
                painter, self.camera.to_screen(handle.position), colour if handle.is_width else drawing.WIRE, True
            )
        selected = self.get_selected_indices(active)
        for index, vertex in enumerate(outline):
            screen = self.camera.to_screen(complex(vertex.x, vertex.y))
            drawing.draw_handle(painter, screen, QColor("white") if index in selected else colour)

    def _iter_handles(self, active: ActiveCurve) -> Iterator[tuple[int, Handle]]:
        outline = resolve_vertices(active.key.points, active.closed)
        selected = sorted(self.get_selected_indices(active))
        for index in selected:
            for handle in iter_handles(outline[index], active.closed, self.camera):
                if handle.is_width or len(selected) <= _MAX_POINTS_WITH_TANGENTS:
                    yield index, handle

    def _start_handle_drag(self, active: ActiveCurve, start: Pointer) -> bool:
        """Start dragging the point or handle at `start`. Return False if there is none."""
        selected = self.get_selected_indices(active)
        positions = [complex(point.x, point.y) for point in active.key.points]
        index = min(range(len(positions)), key=lambda index: abs(positions[index] - start.position))
        if self.is_near(positions[index], start):
            self._select_points(
                active, selected ^ {index} if start.shift else selected if index in selected else {index}
            )
            self._start_move(active, self._selected_indices, start)
            return True
        for index, handle in self._iter_handles(active):
            if self.is_near(handle.position, start):
                self._start_handle_edit(active, selected if handle.is_width else {index}, handle, start)
                return True
        return False

    def _start_move(self, active: ActiveCurve, indices: Collection[int], start: Pointer) -> None:
        def compute_key(pointer: Pointer) -> Key:
            return curves.transform_points(
                active.key, indices, lambda point: curves.translate_point(point, pointer.position - start.position)
            )

        self._drag = _Drag(start, "Move", compute_key)

    def _start_handle_edit(self, active: ActiveCurve, indices: Collection[int], handle: Handle, start: Pointer) -> None:
        def compute_key(pointer: Pointer) -> Key:
            return curves.transform_points(
                active.key,
                indices,
                lambda point: handle.apply_drag(point, pointer.position - start.position, start.control),
            )

        label = ("Feather" if start.control else "Width") if handle.is_width else "Tangent"
        self._drag = _Drag(start, label, compute_key)

    def _select_points(self, active: ActiveCurve, indices: Collection[int]) -> None:
        self._selected_indices = set(indices)
        self._selection_key = (active.outline.location, len(active.key.points))
        self.changed.emit()

    def _commit_key(self, label: str, active: ActiveCurve, key: Key) -> None:
        self._replace_mark(label, active.outline, lambda: active.curve.with_key(key))

    def _replace_mark(self, label: str, outline: Outline, create_mark: Callable[[], Spline | Shape | None]) -> None:
        self.session.edit(label, lambda shot: marks.with_mark(shot, outline.location, create_mark()))
