"""The wire list, and the selected wire's knobs."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from PySide6.QtWidgets import QWidget

from unwire.shot import ENGINES, Holdout, MatteSequence, Paint, Shape, Spline, Wire
from unwire.shot.settings import REMOVALS
from unwire_ui.models import wires
from unwire_ui.models.lifetimes import format_frames, parse_frames
from unwire_ui.models.marks import MarkLocation, Part
from unwire_ui.models.messages import format_count
from unwire_ui.session.session import Session
from unwire_ui.widgets.commands import Commands
from unwire_ui.widgets.knobs import create_icon_button, parse_frame
from unwire_ui.widgets.pages.page import ENGINE_HINT, GROW_OPTIONS, REMOVAL_HINT, Page, parse_grow
from unwire_ui.widgets.pages.proposals import ProposalList
from unwire_ui.widgets.pages.table import NamedRow, NamedTable
from unwire_ui.widgets.segmentation_dialog import SegmentationDialog
from unwire_ui.widgets.style import ElidedLabel, create_box, create_label, set_expanding

_INHERIT_LABEL = "as the shot"
_NO_VIEW_LABEL = "as the matte"
_VIEW_HINT = "The view that this wire belongs to. The viewer shows only the main view's wires"
_TRACKING_LABELS = {"Snap": "Snap", "Track Back": "Back", "Track Both Ways": "Both", "Track Forward": "Forward"}
_SHAPE_LABELS = {"Attach Shape": "Attach to Wire", "Detach Shape": "Detach"}
_NO_WIRE = Wire("none", Paint())


class WiresPage(Page):
    def __init__(self, session: Session, commands: Commands) -> None:
        super().__init__(session)
        self.table = NamedTable("wires", self.document.select_wire, self._rename_wire, self._set_wire_enabled)
        self.form.addRow(proposal_list := ProposalList(session, commands))
        proposals = session.wire_finder.proposals
        proposals.changed.connect(lambda: self.form.setRowVisible(proposal_list, bool(proposals.pending)))
        self.form.setRowVisible(proposal_list, False)
        self.form.addRow(self.table)
        sources = {"Find Wires": "Find Wires", "Import Roto...": "Import Roto", "Add Matte...": "Add Matte"}
        self.form.addRow(create_box(commands.create_button_row(sources), commands.create_button("Delete Wire")))
        self._add_tracking_row(commands)
        self._add_attachment_row(commands)
        learn_button = commands.create_button("Learn Matte from Painted Frames...", "Learn Matte from Painted Frames")
        self.form.addRow(create_box(set_expanding(learn_button)))
        session.segmentation_controller.examples_found.connect(
            lambda candidates: SegmentationDialog(self, session, candidates).open()
        )
        rows = [
            self._add_lifetime_row(commands),
            view_row := self._add_choice_row("view", _VIEW_HINT, lambda: session.plate_views, unset=_NO_VIEW_LABEL),
            self._add_choice_row("engine", ENGINE_HINT, lambda: ENGINES),
            self._add_choice_row("removal", REMOVAL_HINT, lambda: REMOVALS),
            self._add_choice_row("grow", "Pixels added around this wire", lambda: GROW_OPTIONS, parse_grow),
            *self._add_holdout_rows(commands),
        ]
        # A view that a single-view plate lacks stops the render, so it must remain editable.
        self.knobs.add_updater(lambda: self.form.setRowVisible(view_row, bool(session.plate_views or self._wire.view)))
        self._matte_row = self._add_matte_row()
        self.knobs.add_updater(self._update_table)
        self.knobs.bind_enabled(rows, lambda: self.document.wire is not None)
        self.knobs.add_updater(
            lambda: self.form.setRowVisible(self._matte_row, isinstance(self._wire.source, MatteSequence))
        )

    @property
    def _wire(self) -> Wire:
        return self.document.wire or _NO_WIRE

    def _add_tracking_row(self, commands: Commands) -> None:
        self.add_row("track", commands.create_button_row(_TRACKING_LABELS))
        target_label = ElidedLabel()
        target_row = self.add_row("", set_expanding(target_label))

        def show_target() -> None:
            location = target[0] if (target := self.session.tracker.target) else None
            is_wire = location is None or location == MarkLocation(location.owner)
            self.form.setRowVisible(target_row, not is_wire)
            if location:
                target_label.setText(
                    f"Tracks the selected {'shape' if location.part is Part.SOURCE else location.part.value}"
                )

        self.knobs.add_updater(show_target)

    def _add_attachment_row(self, commands: Commands) -> None:
        def get_index() -> int | None:
            location = active_mark[0] if (active_mark := self.document.active_mark) else None
            return location.element_index if location and location.part is Part.ATTACHMENT else None

        def set_rotate(rotate: bool) -> None:
            attachments = tuple(
                replace(attachment, rotate=rotate) if index == get_index() else attachment
                for index, attachment in enumerate(self._wire.attachments)
            )
            self.session.edit_wire("Set Rotate", lambda wire: replace(wire, attachments=attachments))

        rotate = self.knobs.create_checkbox(
            "rotate",
            "Also follow the direction of the wire's end",
            lambda: (index := get_index()) is None or self._wire.attachments[index].rotate,
            set_rotate,
        )
        row = self.add_row("shape", set_expanding(commands.create_button_row(_SHAPE_LABELS)), rotate)
        self.knobs.bind_enabled([rotate], lambda: get_index() is not None)
        self.knobs.add_updater(
            lambda: self.form.setRowVisible(row, isinstance(self._wire.source, Shape) or bool(self._wire.attachments))
        )

    def _add_lifetime_row(self, commands: Commands) -> QWidget:
        knob = self.create_frames_knob(
            "lifetime",
            "The frames on which the wire exists",
            lambda: self._wire.lifetime,
            lambda text: self.session.edit_wire("Lifetime", lambda wire: replace(wire, lifetime=parse_frames(text))),
        )
        return self.add_row(
            "lifetime", knob, *map(commands.create_button, ("Start Lifetime Here", "End Lifetime Here"))
        )

    def _add_choice_row(
        self,
        field: str,
        tooltip: str,
        list_options: Callable[[], Sequence[str]],
        parse: Callable[[str], object] = str,
        unset: str = _INHERIT_LABEL,
    ) -> QWidget:
        """Add a menu for the wire's optional `field`. `unset` is the label of None."""

        def set_value(text: str) -> None:
            value = None if text == unset else parse(text)
            self.session.edit_wire(f"Set {field.title()}", lambda wire: replace(wire, **{field: value}))  # type: ignore[arg-type]

        def get_value() -> str:
            return unset if (value := getattr(self._wire, field)) is None else str(value)

        knob = self.knobs.create_choice(
            f"wire {field}", tooltip, lambda: [unset, *list_options()], get_value, set_value
        )
        return self.add_row(field, knob)

    def _add_holdout_rows(self, commands: Commands) -> list[QWidget]:
        def get_holdout() -> Holdout:
            return self._wire.holdout or Holdout()

        def set_value(text: str) -> None:
            current = get_holdout().matte or MatteSequence(self.parse_path(text))
            matte = replace(current, pattern=self.parse_path(text)) if text else None
            self.session.edit_wire("Set Holdout", lambda wire: wires.with_holdout(wire, matte=matte))

        def get_value() -> str:
            return self.format_path(matte.pattern) if (matte := get_holdout().matte) else ""

        def clear() -> None:
            self.session.edit_wire("Clear Holdout", lambda wire: wires.with_holdout(wire, shapes=Paint()))

        path = self.knobs.create_text(
            "holdout", "A matte of what is in front of this wire", get_value, set_value, "no matte"
        )
        shape_count_label = ElidedLabel()
        clear_button = create_icon_button("close", "Remove the drawn holdout", clear)
        self.knobs.add_updater(
            lambda: shape_count_label.setText(
                f"{format_count(len(get_holdout().shapes.elements), 'shape')} drawn or erased"
            )
        )
        rows = [
            self.add_row("holdout", path, commands.create_button("Holdout Matte...")),
            self.add_row("", set_expanding(shape_count_label), clear_button),
        ]
        self.knobs.add_updater(lambda: self.form.setRowVisible(rows[1], bool(get_holdout().shapes.elements)))
        return rows

    def _add_matte_row(self) -> QWidget:
        def create_field(field: str, tooltip: str, placeholder: str) -> QWidget:
            def set_value(text: str) -> None:
                def replace_field(wire: Wire) -> Wire:
                    assert isinstance(wire.source, MatteSequence)
                    if field == "offset":
                        return replace(wire, source=replace(wire.source, offset=parse_frame(text) or 0))
                    return replace(wire, source=replace(wire.source, channel=text or None))

                self.session.edit_wire(field.title(), replace_field)

            return self.knobs.create_text(
                field, tooltip, lambda: str(getattr(self._wire.source, field, "") or ""), set_value, placeholder
            )

        offset = create_field("offset", "Added to the plate's frame number to give the matte's", "0")
        return self.add_row("channel", create_field("channel", "Of the matte", "alpha"), create_label("offset"), offset)

    def _update_table(self) -> None:
        rows = [
            NamedRow(wire.name, wire.enabled, _summarise_wire(wire), str(getattr(wire.source, "pattern", wire.name)))
            for wire in self.document.shot.wires
        ]
        self.table.show_rows(rows, self.document.state.selected)

    def _rename_wire(self, name: str, new_name: str) -> None:
        self.session.edit("Rename", lambda shot: wires.with_renamed_wire(shot, name, new_name), new_name)

    def _set_wire_enabled(self, name: str, enabled: bool) -> None:
        label = "Enable" if enabled else "Disable"
        self.session.edit(label, lambda shot: shot.with_wire(replace(shot.wire(name), enabled=enabled)))


def _summarise_wire(wire: Wire) -> str:
    tracked = isinstance(wire.source, Spline | Shape) and wire.source.tracked
    details = ["tracked" if tracked else wires.get_wire_kind(wire), wire.view, wire.engine]
    details += [wire.removal and f"removal {wire.removal}", "holdout" * bool(wire.holdout)]
    details += [format_count(len(wire.attachments), "shape") * bool(wire.attachments), format_frames(wire.lifetime)]
    return ", ".join(filter(None, details))
