"""The brushes. Stylus pressure scales the brush size."""

from abc import ABC, abstractmethod

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPainter, QPainterPath, QPen

from unwire.shot import Dab, Element, MatteSequence, Override, Paint, Stroke, Wire
from unwire_ui.models import overrides, wires
from unwire_ui.models.curves import round_pixels
from unwire_ui.models.marks import MarkLocation, Part
from unwire_ui.session.session import Session
from unwire_ui.tools import drawing
from unwire_ui.tools.tool import Pointer, Tool

BRUSH_SIZE_RANGE = 1.0, 500.0
_MIN_PRESSURE = 0.05
_DAB_SPACING = 0.25  # fraction of the brush size; the stroke is a smooth curve through the dabs


class Brush(Tool, ABC):
    """Ctrl, or a stylus's eraser end, makes any brush erase."""

    colour = drawing.LOST
    always_erases = False

    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self._erasing = False
        self._dabs: list[Dab] = []
        self._cursor_position: complex | None = None
        self._resize_origin: tuple[complex, float] | None = None
        # Placeholder for the stroke until the worker's image arrives.
        self._stroke_preview: QImage | None = None
        session.timeline.moved.connect(self.cancel)
        session.camera.changed.connect(self._clear_preview)
        session.frame_loader.changed.connect(self._clear_preview_if_loaded)

    @abstractmethod
    def add_to_shot(self, stroke: Element) -> None:
        """Add the completed stroke to the shot."""

    @abstractmethod
    def get_erase_error(self) -> str | None:
        """Return a message if there is nothing to erase from."""

    def on_press(self, pointer: Pointer) -> None:
        self.session.timeline.set_direction(0)
        self._cursor_position = pointer.screen
        self._erasing = self.always_erases or pointer.inverted or pointer.control
        if pointer.shift:
            self._resize_origin = pointer.screen, self.session.tool_settings.value.size
        elif self._erasing and (error := self.get_erase_error()):
            self.session.messages.show_warning(error)
        else:
            self._add_dab(pointer)

    def on_drag(self, pointer: Pointer) -> None:
        if self._resize_origin:
            start, size = self._resize_origin
            size += 2 * (pointer.screen - start).real / self.camera.scale
            self.session.tool_settings.set(size=round(min(max(size, BRUSH_SIZE_RANGE[0]), BRUSH_SIZE_RANGE[1]), 1))
        elif self._dabs:
            self._cursor_position = pointer.screen
            distance = abs(pointer.position - complex(self._dabs[-1].x, self._dabs[-1].y))
            if distance >= max(_DAB_SPACING * self.session.tool_settings.value.size * self._dabs[-1].pressure, 1):
                self._add_dab(pointer)

    def on_release(self, pointer: Pointer) -> None:
        self._resize_origin = None
        if self._dabs and abs(pointer.position - complex(self._dabs[-1].x, self._dabs[-1].y)) > 0.5:
            # A stylus reports zero pressure on release.
            self._add_dab(pointer._replace(pressure=self._dabs[-1].pressure))
        self.commit_pending()

    def on_hover(self, pointer: Pointer | None) -> None:
        self._cursor_position = pointer.screen if pointer else None

    def commit_pending(self) -> None:
        if not self._dabs:
            return
        tool_settings = self.session.tool_settings.value
        stroke = Stroke(tuple(self._dabs), tool_settings.size, tool_settings.hardness)
        self.add_to_shot(Element(stroke, self._erasing, tool_settings.get_stroke_lifetime(self.session.timeline.frame)))
        self._dabs = []

    def cancel(self) -> bool:
        in_progress = bool(self._dabs)
        self._dabs = []
        self._stroke_preview = None
        return in_progress

    def draw(self, painter: QPainter) -> None:
        if self._stroke_preview:
            painter.setOpacity(0.5)
            painter.drawImage(0, 0, self._stroke_preview)
            painter.setOpacity(1)
        if self._cursor_position is not None:
            tool_settings = self.session.tool_settings.value
            for fraction in {1.0, tool_settings.hardness}:
                ring = QPainterPath()
                radius = fraction * tool_settings.size * self.camera.scale / 2
                ring.addEllipse(drawing.to_qpoint(self._cursor_position), radius, radius)
                drawing.draw_line(painter, ring, self.colour, dashed=fraction < 1)

    def _add_dab(self, pointer: Pointer) -> None:
        tool_settings = self.session.tool_settings.value
        pressure = min(max(pointer.pressure, _MIN_PRESSURE), 1.0) if tool_settings.pressure else 1.0
        self._dabs.append(
            Dab(round_pixels(pointer.position.real), round_pixels(pointer.position.imag), round_pixels(pressure))
        )
        self._stroke_preview = self._stroke_preview or drawing.create_transparent_layer(self.camera)
        previous_dab = self._dabs[-2:][0]
        with QPainter(self._stroke_preview) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            colour = drawing.HOLDOUT if self._erasing else self.colour
            width = tool_settings.size * pressure
            painter.setPen(QPen(colour, width * self.camera.scale, c=Qt.PenCapStyle.RoundCap))
            start = self.camera.to_screen(complex(previous_dab.x, previous_dab.y))
            painter.drawLine(drawing.to_qpoint(start), drawing.to_qpoint(pointer.screen + 0.01))

    def _clear_preview(self) -> None:
        self._stroke_preview = None

    def _clear_preview_if_loaded(self) -> None:
        if (
            self._stroke_preview
            and not self._dabs
            and not self.session.frame_loader.get_pending_kinds(self.session.timeline.frame)
        ):
            self._clear_preview()


class WireBrush(Brush):
    """Paints on the selected wire if it is paint, otherwise on a new one."""

    def get_erase_error(self) -> str | None:
        return None if self.session.document.wire else "Select the wire to erase from first."

    def add_to_shot(self, stroke: Element) -> None:
        document = self.session.document
        wire = document.wire
        is_paintable = wire and isinstance(wire.source, Paint) and self.session.is_in_displayed_view(wire)
        if wire is None or not (stroke.erase or is_paintable):
            wire = Wire(document.shot.free_name("paint"), Paint(), view=self.session.plate_view)
        wire = wires.with_stroke(wire, stroke)
        self.session.edit("Erase" if stroke.erase else "Paint", lambda shot: shot.with_wire(wire), wire.name)


class Eraser(WireBrush):
    colour = drawing.HOLDOUT
    always_erases = True


class RegionBrush(Brush):
    """Paints the selected override's region, or that of a new override."""

    colour = drawing.REGION
    name_prefix = "region"
    restore = False

    def get_erase_error(self) -> str | None:
        return None if self.find_target() else "Select the override to erase from first."

    def find_target(self) -> Override | None:
        override = self.session.document.override
        return override if override and self.is_paintable(override) else None

    def is_paintable(self, override: Override) -> bool:
        is_displayed = override.is_active(self.session.timeline.frame) and self.session.is_in_displayed_view(override)
        return is_displayed and override.region is not None and not isinstance(override.region, MatteSequence)

    def add_to_shot(self, stroke: Element) -> None:
        session = self.session
        name = session.document.shot.free_name(self.name_prefix)
        target = self.find_target() or Override(name, view=session.plate_view, restore=self.restore)
        override = overrides.with_element(target, stroke)
        label = f"{'Erase' if stroke.erase else 'Paint'} {self.name_prefix.title()}"
        session.edit(label, lambda shot: shot.with_override(override), MarkLocation(override.name, Part.REGION))


class RestoreBrush(RegionBrush):
    """Brings the plate back. Strokes go to the selected override that restores, or else the last."""

    name_prefix = "restore"
    restore = True

    def get_erase_error(self) -> str | None:
        return None if self.find_target() else "Nothing is restored on this frame."

    def find_target(self) -> Override | None:
        document = self.session.document
        candidates = filter(None, (document.override, *reversed(document.shot.overrides)))
        return next((override for override in candidates if override.restore and self.is_paintable(override)), None)


BRUSHES = {"brush": WireBrush, "eraser": Eraser, "restore": RestoreBrush, "region brush": RegionBrush}
