"""Plate settings and clean plates."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from PySide6.QtWidgets import QWidget

from unwire.shot import ALWAYS, CleanPlate, Shot, runs
from unwire_ui.session.session import Session
from unwire_ui.widgets.commands import Commands
from unwire_ui.widgets.knobs import create_icon_button, format_frame, parse_frame, parse_frame_list
from unwire_ui.widgets.pages.page import Page
from unwire_ui.widgets.pages.table import Table
from unwire_ui.widgets.style import create_box, create_label

_MIN_FITTING_FRACTION = 0.5


class ShotPage(Page):
    def __init__(self, session: Session, commands: Commands) -> None:
        super().__init__(session)
        document = self.document
        edit = session.edit

        def set_plate_path(text: str) -> None:
            if text:
                edit("Set Plate", lambda shot: replace(shot, plate=self.parse_path(text)))

        def set_cuts(text: str) -> None:
            def replace_cuts(shot: Shot) -> Shot:
                return replace(shot, settings=replace(shot.settings, cuts=parse_frame_list(text)))

            edit("Set Cuts", replace_cuts)

        def get_plate_text() -> str:
            return self.format_path(document.shot.plate) if document.is_open else ""

        def get_cuts_text() -> str:
            return " ".join(map(str, document.shot.settings.cuts))

        self.add_row("plate", self.knobs.create_text("plate", "Such as plate.####.exr", get_plate_text, set_plate_path))
        range_knobs = self.create_range_knobs(
            "frames",
            "The range to repair",
            lambda: document.shot.frames,
            lambda change: edit("Set Range", lambda shot: replace(shot, frames=change(shot.frames))),
        )
        self.add_row("frames", *range_knobs)
        self._add_plate_option_row("colourspace", "How the plate is encoded", "by file format")
        self._add_plate_option_row("layer", "The part or layer to repair", "main")
        self.add_row(
            "cuts",
            self.knobs.create_text("cuts", "Frames that start a new take", get_cuts_text, set_cuts, "as detected"),
        )
        self._add_clean_plate_rows(commands)

    def _add_plate_option_row(self, field: str, tooltip: str, default_label: str) -> None:
        def list_options() -> list[str]:
            return [default_label, *getattr(self.session.plate, f"{field}s", ())]

        def set_value(value: str) -> None:
            change: dict[str, Any] = {field: None if value == default_label else value}
            self.session.edit(f"Set {field.title()}", lambda shot: replace(shot, **change))

        self.add_row(
            field,
            self.knobs.create_choice(
                field, tooltip, list_options, lambda: getattr(self.document.shot, field) or default_label, set_value
            ),
        )

    def _add_clean_plate_rows(self, commands: Commands) -> None:
        self.add_heading("Clean plates")
        self.table = Table("clean plates", 1)
        self.table.itemSelectionChanged.connect(self.knobs.refresh_all)
        self.knobs.add_updater(self._update_table)
        self.form.addRow(self.table)
        remove_button = create_icon_button(
            "remove", "Remove the clean plate", lambda: self._edit_clean_plate("Remove", lambda _: None)
        )
        self.form.addRow(
            create_box(commands.create_button("Add Clean Plate...", "Add Clean Plate"), None, remove_button)
        )
        frame_knob = self.knobs.create_text(
            "painted on",
            "The frame of the plate that it was painted on",
            lambda: format_frame(clean_plate.frame) if (clean_plate := self._get_selected_clean_plate()) else "",
            lambda text: self._edit_clean_plate(
                "Edit", lambda clean_plate: replace(clean_plate, frame=parse_frame(text))
            ),
            "not known",
        )
        range_knobs = self.create_range_knobs(
            "used on",
            "The frames that may borrow from it",
            lambda: clean_plate.frames if (clean_plate := self._get_selected_clean_plate()) else ALWAYS,
            lambda change: self._edit_clean_plate(
                "Edit", lambda clean_plate: replace(clean_plate, frames=change(clean_plate.frames))
            ),
        )
        rows: list[QWidget] = [
            remove_button,
            self.add_row("painted on", frame_knob),
            self.add_row("used on", *range_knobs),
        ]
        self.knobs.bind_enabled(rows, lambda: self._get_selected_clean_plate() is not None)
        self.usage_label = create_label(role="note", wrap=True)
        self.form.addRow("", self.usage_label)
        self.knobs.add_updater(self._update_usage)
        self.session.timeline.changed.connect(self._update_usage)

    def _update_usage(self) -> None:
        path = str(clean_plate.file) if (clean_plate := self._get_selected_clean_plate()) else ""
        paint_use = self.session.timeline.paint_use
        fractions = {frame: paint_use[frame][path] for frame in paint_use if paint_use[frame].get(path)}
        faded = {frame for frame, fraction in fractions.items() if fraction < _MIN_FITTING_FRACTION}
        lines = (("Fits", fractions.keys() - faded), ("Fades", faded))
        text = "\n".join(f"{verb} on {', '.join(map(str, runs(frames)))}" for verb, frames in lines if frames)
        self.usage_label.setText(text)

    def _update_table(self) -> None:
        items = self.table.set_rows([(clean_plate.file.name,) for clean_plate in self.document.shot.clean_plates])
        if items and not self.table.selectedItems():
            self.table.setCurrentItem(items[-1])

    def _get_selected_row(self) -> int:
        return next((self.table.indexOfTopLevelItem(item) for item in self.table.selectedItems()), -1)

    def _get_selected_clean_plate(self) -> CleanPlate | None:
        return dict(enumerate(self.document.shot.clean_plates)).get(self._get_selected_row())

    def _edit_clean_plate(self, verb: str, change: Callable[[CleanPlate], CleanPlate | None]) -> None:
        def edit_shot(shot: Shot) -> Shot:
            plates = (
                change(clean_plate) if row == self._get_selected_row() else clean_plate
                for row, clean_plate in enumerate(shot.clean_plates)
            )
            return replace(shot, clean_plates=tuple(filter(None, plates)))

        self.session.edit(f"{verb} Clean Plate", edit_shot)
