"""The override list, and the selected override's knobs."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from PySide6.QtWidgets import QWidget

from unwire.errors import InputError
from unwire.shot import ENGINES, Override
from unwire.shot.settings import REMOVALS
from unwire_ui.models import overrides
from unwire_ui.models.events import Event
from unwire_ui.models.lifetimes import parse_frames
from unwire_ui.models.marks import MarkLocation, Part
from unwire_ui.session.session import Session
from unwire_ui.widgets.commands import Commands
from unwire_ui.widgets.knobs import parse_frame_list
from unwire_ui.widgets.pages.page import ENGINE_HINT, GROW_OPTIONS, REMOVAL_HINT, Page, parse_grow
from unwire_ui.widgets.pages.table import NamedRow, NamedTable
from unwire_ui.widgets.style import create_box, create_label

_INHERIT_LABEL = "as the wire"
_NO_OVERRIDE = Override("none")
_SPOT_LABELS = {"Expected Error": "Expected Error", "Previous Worst Spot": "Previous", "Next Worst Spot": "Next Worst"}
_CREATION_LABELS = {"Restore": "Restore", "Region": "Outline", "Region Brush": "Paint", "Override Whole Image": "Image"}
_TRACKING_LABELS = {"Track Back": "Back", "Track Both Ways": "Both", "Track Forward": "Forward"}


class NotesPage(Page):
    """`region_added` is emitted when the user adds an override that has no effect until its knobs are set."""

    def __init__(self, session: Session, commands: Commands) -> None:
        super().__init__(session)
        self.region_added: Event[[]] = Event()
        self._override_count = 0
        self.table = NamedTable("overrides", self._select_override, self._rename_override, self._set_override_enabled)
        self.form.addRow(commands.create_button_row(_SPOT_LABELS))
        self.form.addRow(self.table)
        buttons = commands.create_button_row(_CREATION_LABELS), commands.create_button("Delete Override")
        self.form.addRow(create_box(*buttons))
        frames = self.create_frames_knob(
            "override frames",
            "The frames that it applies to",
            lambda: self._override.frames,
            lambda text: self._set_field("frames", parse_frames, text),
        )
        restore = self.knobs.create_checkbox(
            "restore the plate",
            "Leave the region unrepaired",
            lambda: self._override.restore,
            lambda value: self._set_field("restore", bool, value),
        )
        excluded = self.knobs.create_text(
            "override excluded",
            "Frames that must supply no pixels to the region. The donor strip also sets them",
            lambda: " ".join(map(str, self._override.excluded_references)),
            lambda text: self._set_field("excluded_references", parse_frame_list, text),
            "no frames",
        )
        grain = self._create_gain_knob("grain", "The gain of the added grain: 0 adds none, and 1 matches the plate")
        texture = self._create_gain_knob("texture", "The gain of the added fine texture, on the same scale")
        rows = [
            self.add_row("frames", frames, *map(commands.create_button, ("Start Lifetime Here", "End Lifetime Here"))),
            self.add_row("", restore),
            self._add_choice_row("grow", "Pixels added around the wires in the region", GROW_OPTIONS, parse_grow),
            self.add_row("grain", grain, create_label("texture"), texture),
            self._add_choice_row("engine", ENGINE_HINT, ENGINES),
            self._add_choice_row("removal", REMOVAL_HINT, REMOVALS),
            self.add_row("exclude", excluded),
            self.add_row("track", commands.create_button_row(_TRACKING_LABELS)),
        ]
        self.knobs.bind_enabled(rows, lambda: self.document.override is not None)
        self.knobs.add_updater(self._update_table)

    @property
    def _override(self) -> Override:
        return self.document.override or _NO_OVERRIDE

    def _set_field(self, field: str, parse: Callable[[Any], Any], text: object) -> None:
        label = f"Override {field.replace('_', ' ').title()}"
        self.session.edit_override(label, lambda override: replace(override, **{field: parse(text)}))

    def _add_choice_row(
        self, field: str, tooltip: str, options: Sequence[str], parse: Callable[[str], object] = str
    ) -> QWidget:
        knob = self.knobs.create_choice(
            f"override {field}",
            tooltip,
            lambda: [_INHERIT_LABEL, *options],
            lambda: _INHERIT_LABEL if (value := getattr(self._override, field)) is None else str(value),
            lambda text: self._set_field(field, lambda text: None if text == _INHERIT_LABEL else parse(text), text),
        )
        return self.add_row(field, knob)

    def _create_gain_knob(self, field: str, tooltip: str) -> QWidget:
        return self.knobs.create_text(
            f"override {field}",
            tooltip,
            lambda: "" if (gain := getattr(self._override, field)) is None else f"{gain:g}",
            lambda text: self._set_field(field, _parse_gain, text),
            "as the shot",
        )

    def _update_table(self) -> None:
        shot_overrides = self.document.shot.overrides
        selected = self.document.override
        rows = [
            NamedRow(item.name, item.enabled, overrides.summarise_override(item), item.name) for item in shot_overrides
        ]
        self.table.show_rows(rows, selected.name if selected else None)
        if len(rows) > self._override_count and selected and not overrides.list_effects(selected):
            self.region_added.emit()
        self._override_count = len(rows)

    def _select_override(self, name: str) -> None:
        self.document.select_mark(MarkLocation(name, Part.REGION))

    def _rename_override(self, name: str, new_name: str) -> None:
        location = MarkLocation(new_name, Part.REGION)
        self.session.edit("Rename", lambda shot: overrides.with_renamed_override(shot, name, new_name), location)

    def _set_override_enabled(self, name: str, enabled: bool) -> None:
        label = "Enable" if enabled else "Disable"
        self.session.edit(label, lambda shot: shot.with_override(replace(shot.get_override(name), enabled=enabled)))


def _parse_gain(text: str) -> float | None:
    try:
        return float(text) if text else None
    except ValueError:
        raise InputError(f"{text!r} is not a number") from None
