"""The tool buttons, and the active tool's options."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QStackedWidget, QWidget

from unwire.shot import Point
from unwire_ui.models.view_settings import LIFETIMES
from unwire_ui.session.session import Session
from unwire_ui.tools.brush import BRUSH_SIZE_RANGE, BRUSHES
from unwire_ui.tools.handles import MIN_WIDTH
from unwire_ui.tools.manager import ToolManager
from unwire_ui.widgets.commands import Commands
from unwire_ui.widgets.knobs import KnobFactory, set_width_in_characters
from unwire_ui.widgets.menus.edit import TOOLS
from unwire_ui.widgets.style import ElidedLabel, create_box, create_label, set_expanding


def create_tool_strip(commands: Commands) -> QWidget:
    buttons = [commands.create_button(name.title()) for name in TOOLS]
    for button in buttons:
        button.setFixedWidth(28)
        button.setMinimumHeight(17)
    return create_box(*buttons, None, vertical=True, margin=2, spacing=1)


class ToolOptions(QStackedWidget):
    """The active tool's knobs and usage hint."""

    def __init__(self, session: Session, tool_manager: ToolManager, commands: Commands) -> None:
        super().__init__()
        self._tool_settings = session.tool_settings
        self._tool_manager = tool_manager
        self._commands = commands
        self._knobs = KnobFactory(
            session.tool_settings.changed, session.document.changed, tool_manager.select.changed, session.timeline.moved
        )
        self._hints: list[ElidedLabel] = []
        pen = self._add_page(*self._create_pen_options())
        brush = self._add_page(*self._create_brush_options())
        empty_page = self._add_page()
        pages = {
            "select": self._add_page(*self._create_select_options()),
            "spline": pen,
            "redraw": pen,
            **dict.fromkeys(BRUSHES, brush),
        }

        def show_active_page() -> None:
            self.setCurrentWidget(pages.get(session.tool_settings.value.tool, empty_page))
            for hint_label in self._hints:
                hint_label.setText(TOOLS[session.tool_settings.value.tool][1])

        self._knobs.add_updater(show_active_page)
        self.setFixedHeight(self.sizeHint().height())

    def _add_page(self, *knobs: QWidget) -> QWidget:
        self._hints.append(hint_label := ElidedLabel())
        hint_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        page = create_box(*knobs, set_expanding(hint_label))
        page.setContentsMargins(4, 1, 6, 3)
        self.addWidget(page)
        return page

    def _create_accessors(self, field: str) -> tuple[Callable[[], Any], Callable[[Any], None]]:
        settings = self._tool_settings
        return lambda: getattr(settings.value, field), lambda value: settings.set(**{field: value})

    def _create_number_option(
        self, field: str, tooltip: str, limits: tuple[float, float], step: float = 1
    ) -> list[QWidget]:
        get_value, set_value = self._create_accessors(field)
        return [
            create_label(field, "note"),
            self._knobs.create_number(field, tooltip, get_value, set_value, limits, step),
        ]

    def _create_toggle_option(self, field: str, tooltip: str) -> QWidget:
        get_value, set_value = self._create_accessors(field)
        return self._knobs.create_checkbox(field, tooltip, get_value, set_value)

    def _create_pen_options(self) -> list[QWidget]:
        snap = self._create_toggle_option(
            "snap", "Move the clicks on to the wire, follow it to its ends and measure its width"
        )
        return [*self._create_number_option("width", "In pixels, if it is not measured", (MIN_WIDTH, 1000)), snap]

    def _create_brush_options(self) -> list[QWidget]:
        tool_settings = self._tool_settings
        lifetime = self._knobs.create_choice(
            "stroke lifetime",
            "The frames that a stroke is on",
            lambda: LIFETIMES,
            lambda: tool_settings.value.lifetime,
            lambda value: tool_settings.set(lifetime=value),
        )
        size = self._create_number_option("size", "In pixels", BRUSH_SIZE_RANGE)
        hardness = self._create_number_option("hardness", "Opaque fraction of the brush", (0, 1), 0.1)
        return [
            *size,
            *hardness,
            set_width_in_characters(lifetime, 10),
            self._create_toggle_option("pressure", "Pen pressure scales the brush"),
        ]

    def _create_select_options(self) -> list[QWidget]:
        select = self._tool_manager.select

        def create_size_knob(field: str, minimum: float) -> QWidget:
            def get_value() -> float:
                active = select.active_curve
                points = (
                    [active.key.points[index] for index in select.get_selected_indices(active)] or active.key.points
                    if active
                    else ()
                )
                return sum(getattr(point, field) for point in points) / len(points) if points else 0

            def set_value(value: float) -> None:
                def set_field(point: Point) -> Point:
                    return replace(point, **{field: value})  # type: ignore[arg-type]

                select.change_points(field.title(), set_field)

            return self._knobs.create_number(
                f"point {field}", "Of the selected points, or of all", get_value, set_value, (minimum, 1000)
            )

        width, feather = create_size_knob("width", 0), create_size_knob("feather", -1000)

        def update_enabled() -> None:
            active = select.active_curve
            width.setEnabled(active is not None and not active.closed)
            feather.setEnabled(active is not None)

        self._knobs.add_updater(update_enabled)
        keys = self._commands.create_button("Set Key"), self._commands.create_button("Remove Key")
        return [create_label("width", "note"), width, create_label("feather", "note"), feather, *keys]
