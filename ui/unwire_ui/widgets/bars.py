"""The bars above and below the viewer."""

import math

from PySide6.QtCore import Qt
from PySide6.QtGui import QColor, QPalette
from PySide6.QtWidgets import QToolButton, QWidget

from unwire_ui.models.events import connect_all
from unwire_ui.session.session import Session
from unwire_ui.widgets.commands import Commands
from unwire_ui.widgets.knobs import KnobFactory, set_width_in_characters
from unwire_ui.widgets.menus.view import EXPOSURE_RANGE
from unwire_ui.widgets.style import ElidedLabel, create_box, create_label, set_expanding

_MODES = {"Plate": "Plate", "Result": "Result", "Wipe": "Wipe", "Difference": "Diff", "Matte": "Matte"}
_TOGGLE_COMMANDS = "Grain", "Matte Overlay", "Expected Error", "Attention", "Pause Preview"
_ZOOMS = "Fit", "25%", "50%", "100%", "200%", "400%", "800%"


class ViewBar(QWidget):
    """Menus, view mode buttons and display settings."""

    def __init__(self, session: Session, commands: Commands, menus: list[QToolButton]) -> None:
        super().__init__()
        view_settings = session.view_settings
        knobs = KnobFactory(session.view_settings.changed, session.plate_changed)

        def list_views() -> dict[str, tuple[str, str]]:
            available = session.plate.views if session.plate else {}
            return {f"{view} ({display})": (display, view) for display in available for view in available[display]}

        def choose_view(name: str) -> None:
            if name in list_views():
                view_settings.set(**dict(zip(("display", "view"), list_views()[name], strict=True)))

        def get_view_name() -> str:
            return f"{view_settings.value.view} ({view_settings.value.display})" if view_settings.value.view else ""

        channel = knobs.create_choice(
            "channel",
            "One channel alone (R, G, B, Y)",
            lambda: ("RGB", "R", "G", "B", "Y"),
            lambda: view_settings.value.channel.upper(),
            lambda value: view_settings.set(channel=value.lower()),
        )
        view = knobs.create_choice(
            "view", "The OpenColorIO view and display", lambda: list(list_views()), get_view_name, choose_view
        )
        view.setMaximumWidth(300)
        exposure = (
            "exposure",
            "Exposure, in stops (, and .)",
            lambda: view_settings.value.exposure,
            lambda value: view_settings.set(exposure=value),
        )
        gamma = (
            "gamma",
            "Gamma, after the view",
            lambda: view_settings.value.gamma,
            lambda value: view_settings.set(gamma=value),
        )
        self._sliders = [knobs.create_slider(*exposure, -6, 6), knobs.create_slider(*gamma, 0.2, 4)]
        for slider in self._sliders:
            slider.setFixedWidth(110)
        grading_row = create_box(
            set_width_in_characters(channel, 4),
            create_label(" f/", "note"),
            knobs.create_number(*exposure, EXPOSURE_RANGE, 0.5),
            self._sliders[0],
            create_label(" \N{GREEK SMALL LETTER GAMMA}", "note"),
            knobs.create_number(*gamma, (0.1, 10), 0.1),
            self._sliders[1],
            None,
            set_expanding(view),
        )
        self._modes = create_box(*(set_expanding(commands.create_button(*item)) for item in _MODES.items()), spacing=1)
        self._inline_container = create_box()
        self._below_container = create_box()
        self._inline_container.setFixedWidth(320)
        top = create_box(
            *menus, None, self._inline_container, None, *map(commands.create_button, _TOGGLE_COMMANDS), spacing=0
        )
        create_box(top, self._below_container, grading_row, vertical=True, margin=4, spacing=3, container=self)

    def set_narrow(self, narrow: bool) -> None:
        layout = (self._below_container if narrow else self._inline_container).layout()
        assert layout
        layout.addWidget(self._modes)
        self._below_container.setVisible(narrow)
        for widget in (self._inline_container, *self._sliders):
            widget.setVisible(not narrow)


class InfoBar(QWidget):
    """Shows the format, the pixel under the pointer, and the zoom."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self._session = session
        self._format = ElidedLabel()
        self.values = create_label()
        self._swatch = QWidget()
        self._swatch.setFixedSize(12, 12)
        self._swatch.setAutoFillBackground(True)
        camera = session.camera

        def zoom_to(choice: str) -> None:
            if choice == "Fit":
                camera.fit_to_screen()
            else:
                camera.zoom_to(float(choice.rstrip("%")) / 100)

        zoom = KnobFactory(camera.changed).create_choice(
            "zoom", "Zoom (F, +, -)", lambda: _ZOOMS, lambda: f"{camera.zoom:.0%}", zoom_to
        )
        create_box(
            set_expanding(self._format),
            self.values,
            self._swatch,
            set_width_in_characters(zoom, 5),
            spacing=6,
            container=self,
        )
        self.setContentsMargins(4, 2, 4, 2)
        connect_all(self._update_text, session.readout.changed, session.plate_changed)
        self._update_text()

    def _update_text(self) -> None:
        plate, readout = self._session.plate, self._session.readout
        self._swatch.setVisible(bool(readout.values))
        if plate and readout.pixel and readout.values:
            self._format.setText("x {}  y {}   {}".format(*readout.pixel, readout.source))
            tints = zip(("#ff7b72", "#7ee787", "#79b8ff"), readout.values, strict=True)
            self.values.setTextFormat(Qt.TextFormat.RichText)
            self.values.setText("&nbsp; ".join(f'<font color="{tint}">{value:.5f}</font>' for tint, value in tints))
            red, green, blue = (
                min(max(value, 0), 1) ** (1 / 2.2) if math.isfinite(value) else 0 for value in readout.values
            )
            self._swatch.setPalette(QPalette(QColor.fromRgbF(red, green, blue)))
            return
        self.values.clear()
        details = []
        if plate:
            details = ["{}x{}".format(*plate.size), f"aspect {plate.pixel_aspect:g}" * (plate.pixel_aspect != 1)]
            details += ["bbox {} {} {}x{}".format(*plate.data) * (plate.data != [0, 0, *plate.size]), plate.colourspace]
        self._format.setText("   ".join(filter(None, details)))
