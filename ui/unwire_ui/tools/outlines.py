"""The shot's marks on the current frame, as paths for drawing and hit testing."""

from typing import NamedTuple

from PySide6.QtGui import QColor, QPainter, QPainterPath, QPainterPathStroker

from unwire.shot import Element, Mark, Shape, Spline, Stroke, Wire, is_lost, pose, resolve_attachment
from unwire_ui.models.camera import Camera
from unwire_ui.models.marks import MarkLocation, Owner, Part, iter_elements
from unwire_ui.session.session import Session
from unwire_ui.tools import drawing
from unwire_ui.tools.tool import HIT_RADIUS


class Outline(NamedTuple):
    """`displayed` is the element's mark in image coordinates, which differs if it is attached. `path` is its pose."""

    location: MarkLocation
    element: Element
    displayed: Mark
    path: QPainterPath
    lost: bool
    selected: bool

    def get_colour(self) -> QColor:
        if self.lost:
            return drawing.LOST
        if self.location.part is Part.REGION:
            return drawing.REGION
        if (self.location.part is Part.HOLDOUT) != self.element.erase:
            return drawing.HOLDOUT
        return drawing.ACCENT if self.selected else drawing.WIRE


class Outlines:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._cache_key: object = None
        self._outlines: list[Outline] = []

    def get_all(self) -> list[Outline]:
        """Return the outlines of the displayed view's active wires and regions, and of the selected wire's holdout."""
        document = self._session.document
        state = document.state
        frame = self._session.timeline.frame
        if self._cache_key != (key := (state.revision, state.selected, state.mark, frame, self._session.plate_view)):
            self._cache_key = key
            owners: list[Owner] = [wire for wire in state.shot.wires if wire.active(frame)]
            owners += [override for override in state.shot.overrides if override.is_active(frame)]
            self._outlines = [
                _create_outline(owner, location, element, frame, owner is document.owner)
                for owner in filter(self._session.is_in_displayed_view, owners)
                for location, element in iter_elements(owner)
                if frame in element.lifetime and (location.part is not Part.HOLDOUT or owner is document.wire)
            ]
        return self._outlines

    def find_at(self, screen: complex) -> Outline | None:
        """Return the topmost outline at `screen`, preferring the selected wire or override."""
        outlines = sorted(self.get_all(), key=lambda outline: outline.selected)[::-1]
        return next((outline for outline in outlines if is_on_path(self._session.camera, outline.path, screen)), None)

    def draw(self, painter: QPainter, strokes: bool, excluded: MarkLocation | None) -> None:
        transform = drawing.get_screen_transform(self._session.camera)
        for outline in self.get_all():
            if outline.location != excluded and (strokes or not isinstance(outline.element.mark, Stroke)):
                colour = QColor(outline.get_colour())
                colour.setAlpha(255 if outline.selected else 150)
                drawing.draw_line(painter, transform.map(outline.path), colour, dashed=outline.lost)


def is_on_path(camera: Camera, path: QPainterPath, screen: complex) -> bool:
    """Return whether the viewer position `screen` is within HIT_RADIUS of `path`, which is in plate pixels."""
    stroker = QPainterPathStroker()
    stroker.setWidth(2 * HIT_RADIUS)
    return stroker.createStroke(drawing.get_screen_transform(camera).map(path)).contains(drawing.to_qpoint(screen))


def _create_outline(owner: Owner, location: MarkLocation, element: Element, frame: int, selected: bool) -> Outline:
    mark = element.mark
    if location.part is Part.ATTACHMENT:
        assert isinstance(owner, Wire) and isinstance(owner.source, Spline) and location.element_index is not None
        mark = resolve_attachment(owner.source, owner.attachments[location.element_index], [frame])
    return Outline(location, element, mark, build_mark_path(mark, frame), is_lost(mark, frame), selected)


def build_mark_path(mark: Mark, frame: int) -> QPainterPath:
    if not isinstance(mark, Stroke):
        return drawing.build_path(pose(mark, frame).outline, isinstance(mark, Shape))
    path = QPainterPath()
    positions = [complex(dab.x, dab.y) for dab in mark.dabs]
    if len(positions) == 1:
        path.addEllipse(drawing.to_qpoint(positions[0]), 1, 1)
    else:
        path.addPolygon(drawing.to_qpolygon(positions))
    return path
