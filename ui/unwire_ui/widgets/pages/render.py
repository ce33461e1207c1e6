"""Repair settings and the output path."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QWidget

from unwire.shot import DOBI, ENGINES, RAFORMER
from unwire.shot.settings import MAX_SHUTTER, REMOVALS
from unwire_ui.models.messages import FileRequest
from unwire_ui.models.timeline import FOREIGN, RENDERED, STALE
from unwire_ui.session.session import Session
from unwire_ui.widgets.commands import Commands
from unwire_ui.widgets.knobs import create_icon_button
from unwire_ui.widgets.pages.page import ENGINE_HINT, GROW_OPTIONS, REMOVAL_HINT, Page, parse_grow
from unwire_ui.widgets.style import create_label


class RenderPage(Page):
    def __init__(self, session: Session, commands: Commands) -> None:
        super().__init__(session)
        document = self.document
        self._add_choice_row("engine", ENGINE_HINT, ENGINES)
        self._add_choice_row("removal", REMOVAL_HINT, REMOVALS)
        self._add_choice_row("quality", "Draft is quicker, and rougher", ("final", "draft"))
        grain = self._add_choice_row(
            "grain", "Put back the grain and texture that raformer's fill lacks", ("match", "off")
        )
        dobi_grain = self._add_choice_row(
            "dobi_grain", "With match, dobi's fill is no longer only real pixels", ("off", "match")
        )
        self._add_choice_row(
            "grow", "Pixels added around each wire; auto adds them where it shows", GROW_OPTIONS, parse_grow
        )
        shutter = self.knobs.create_number(
            "shutter",
            "In frames. A moving wire's matte covers all that it crosses in that time",
            lambda: document.shot.settings.shutter,
            lambda value: self._set_setting("shutter", value),
            (0, MAX_SHUTTER),
            0.1,
        )
        self.add_row("shutter", shutter, None)
        model = self.knobs.create_text(
            "model",
            "An ONNX file from `unwire train`",
            lambda: self.format_path(document.shot.settings.model),
            lambda text: self._set_setting("model", self.parse_path(text) if text else None),
            "the shipped weights",
        )
        self._show_only_for_engine(RAFORMER, grain, self.add_row("model", model))
        self._show_only_for_engine(DOBI, dobi_grain)
        self._add_output_row()
        ranges = {"Render This Frame": "This Frame", "Render In to Out": "In to Out", "Render All": "All"}
        self.add_row("render", commands.create_button_row(ranges))
        self.summary_label = create_label(role="note", wrap=True)
        self.form.addRow("", self.summary_label)
        self.add_row("dailies", commands.create_button_row({"Review Movie": "Make Review Movie"}))
        session.timeline.changed.connect(self._update_summary)

    def _set_setting(self, field: str, value: object) -> None:
        self.session.edit(
            f"Set {field.replace('_', ' ').title()}",
            lambda shot: replace(shot, settings=replace(shot.settings, **{field: value})),  # type: ignore[arg-type]
        )

    def _add_choice_row(
        self, field: str, tooltip: str, options: Sequence[str], parse: Callable[[str], object] = str
    ) -> QWidget:
        def get_value() -> str:
            return str(getattr(self.document.shot.settings, field))

        name = field.replace("_", " ")
        return self.add_row(
            name,
            self.knobs.create_choice(
                name, tooltip, lambda: options, get_value, lambda value: self._set_setting(field, parse(value))
            ),
        )

    def _show_only_for_engine(self, engine: str, *rows: QWidget) -> None:
        def update_visibility() -> None:
            shot = self.document.shot
            for row in rows:
                self.form.setRowVisible(row, engine in (shot.settings.engine, *(wire.engine for wire in shot.wires)))

        self.knobs.add_updater(update_visibility)

    def _add_output_row(self) -> None:
        session = self.session
        get_default = self.session.renderer.get_default_output

        def set_value(path: Path | None) -> None:
            session.edit("Set Output", lambda shot: replace(shot, output=path))

        def browse_output() -> None:
            initial_path = self.document.shot.output or get_default()
            session.messages.choose_file(
                FileRequest("Name the output", "All files (*)", initial_path, set_value, saving=True)
            )

        output = self.knobs.create_text(
            "output",
            "Such as clean.####.exr. It keeps the plate's format",
            lambda: self.format_path(self.document.shot.output),
            lambda text: set_value(self.parse_path(text) if text else None),
        )
        self.knobs.add_updater(
            lambda: output.setPlaceholderText(self.format_path(get_default()) if self.document.is_open else "")
        )
        self.add_row("output", output, create_icon_button("folder", "Browse for the output", browse_output))

    def _update_summary(self) -> None:
        timeline = self.session.timeline
        states = Counter(timeline.states.values())
        marked_range = timeline.marked_range
        other_counts = [
            f"{states[state]} {description}"
            for state, description in ((STALE, "stale"), (FOREIGN, "not Unwire's"))
            if states[state]
        ]
        rendered_text = f"{states[RENDERED]} of {timeline.last - timeline.first + 1} frames up to date"
        self.summary_label.setText(
            f"In to out is {marked_range[0]}-{marked_range[-1]}.\n{', '.join([rendered_text, *other_counts])}."
            * self.session.ready
        )
