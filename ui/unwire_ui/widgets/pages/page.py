"""The base class of the pages."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtWidgets import (
    QFormLayout,
    QFrame,
    QScrollArea,
    QWidget,
)

from unwire.shot import FrameRange, Frames
from unwire_ui.models.lifetimes import format_frames
from unwire_ui.session.session import Session
from unwire_ui.widgets.knobs import KnobFactory, format_frame, parse_frame
from unwire_ui.widgets.style import create_box, create_label

GROW_OPTIONS = ["auto", *map(str, (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32))]
ENGINE_HINT = "raformer fills with a network; dobi only copies real pixels of the plate"
REMOVAL_HINT = (
    "wire replaces only the wire found in the matte; all replaces the entire matte; "
    "auto is wire, except where the matte is shaped like an object"
)


def parse_grow(text: str) -> int | str:
    return int(text) if text.isdecimal() else text


class Page(QScrollArea):
    """A scrollable form whose knobs refresh when the shot changes."""

    def __init__(self, session: Session) -> None:
        super().__init__()
        self.session = session
        self.document = session.document
        self.knobs = KnobFactory(session.document.changed, session.plate_changed)
        body = QWidget()
        self.form = QFormLayout(body)
        self.form.setContentsMargins(8, 6, 8, 6)
        self.form.setVerticalSpacing(5)
        self.form.setLabelAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.setWidget(body)
        self.setWidgetResizable(True)
        self.setFrameShape(QFrame.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.knobs.bind_enabled([body], lambda: self.document.is_open)

    def add_heading(self, text: str) -> None:
        self.form.addRow(create_label(text, "heading"))

    def add_row(self, name: str, *knobs: QWidget | None) -> QWidget:
        self.form.addRow(create_label(name), container := create_box(*knobs))
        return container

    def create_range_knobs(
        self,
        name: str,
        tooltip: str,
        get_value: Callable[[], FrameRange],
        apply_change: Callable[[Callable[[FrameRange], FrameRange]], object],
    ) -> list[QWidget]:
        """Create knobs for a range's two optional endpoints.

        `apply_change` receives a function that may raise InputError.
        """

        def create_endpoint_knob(field: str, placeholder: str) -> QWidget:
            def write(text: str) -> None:
                apply_change(lambda frames: replace(frames, **{field: parse_frame(text)}))

            return self.knobs.create_text(
                f"{name} {field}", tooltip, lambda: format_frame(getattr(get_value(), field)), write, placeholder
            )

        return [create_endpoint_knob("first", "start"), create_label("to", "note"), create_endpoint_knob("last", "end")]

    def create_frames_knob(
        self, name: str, tooltip: str, get_value: Callable[[], Frames], apply_change: Callable[[str], object]
    ) -> QWidget:
        """Create a knob for several frame ranges. `apply_change` receives text for `lifetimes.parse_frames`."""
        tooltip = f"{tooltip}, such as 1001-1010, 1020-end"
        return self.knobs.create_text(name, tooltip, lambda: format_frames(get_value()), apply_change, "all frames")

    def parse_path(self, text: str) -> Path:
        """Resolve `text` relative to the shot's directory, like a path in the shot file."""
        return self.session.file_controller.directory / os.path.expanduser(text)  # noqa: PTH111 (Path's raises on ~name)

    def format_path(self, path: Path | None) -> str:
        directory = self.session.file_controller.directory
        return "" if path is None else str(path.relative_to(directory) if path.is_relative_to(directory) else path)
