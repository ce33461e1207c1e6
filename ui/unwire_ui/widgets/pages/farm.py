"""Farm submission options."""

from collections.abc import Sequence

from PySide6.QtWidgets import QWidget

from unwire_ui.session.session import Session
from unwire_ui.session.submitter import ALL, FARMS, MARKED, Submitter
from unwire_ui.widgets.commands import Command, Commands
from unwire_ui.widgets.knobs import KnobFactory
from unwire_ui.widgets.pages.page import Page
from unwire_ui.widgets.style import add_break_points, create_box, create_label, set_expanding

_SUBMIT = "Submit to Farm"


def create_submit_command(submitter: Submitter) -> Command:
    tooltip = "Save, and send the shot as it is now. Later edits do not reach the job."
    return Command(_SUBMIT, submitter.submit, hint=tooltip, enabled=lambda: submitter.can_start)


class FarmPage(Page):
    def __init__(self, session: Session, submitter: Submitter, commands: Commands) -> None:
        super().__init__(session)
        self._submit_options = submit_options = submitter.submit_options
        self._knobs = knobs = KnobFactory(submit_options.changed, session.document.changed)
        self.add_row("farm", self._create_choice("farm", "The scheduler. openjd is also AWS Deadline Cloud", FARMS))
        self.add_row("frames", self._create_choice("frames", "Those that are up to date are left alone", (ALL, MARKED)))
        self.add_row("chunk", self._create_integer_field("chunk", "Frames to a task. Small chunks cost more in all"))
        self.add_row("priority", self._create_integer_field("priority", "From 0 to 100"))
        tooltip = "A Deadline pool, OpenCue tag or Deadline Cloud queue ID"
        self.add_row(
            "pool",
            knobs.create_text(
                "farm pool",
                tooltip,
                lambda: submit_options.value.pool,
                lambda value: submit_options.set(pool=value),
                "default",
            ),
        )
        qc = knobs.create_checkbox(
            "then QC",
            "Once every frame is rendered",
            lambda: submit_options.value.qc,
            lambda value: submit_options.set(qc=value),
        )
        self.add_row("device", set_expanding(self._create_choice("device", "Of every task", ("cpu", "cuda"))), qc)
        directory = knobs.create_text(
            "farm folder",
            "Where the job is frozen. The farm must be able to read it",
            lambda: self.format_path(submit_options.value.directory),
            lambda text: submit_options.set(directory=self.parse_path(text) if text else None),
        )
        knobs.add_updater(
            lambda: directory.setPlaceholderText(f"farm/{self.document.path.stem if self.document.path else ''}")
        )
        self.add_row("folder", directory)
        self.form.addRow(create_box(set_expanding(commands.create_button(_SUBMIT, "Submit"))))
        self.outcome = create_label(role="note", wrap=True)
        self.form.addRow(self.outcome)
        knobs.add_updater(lambda: self.outcome.setText(add_break_points(submit_options.value.outcome)))

    def _create_choice(self, field: str, tooltip: str, options: Sequence[str]) -> QWidget:
        submit_options = self._submit_options
        return self._knobs.create_choice(
            f"farm {field}",
            tooltip,
            lambda: options,
            lambda: getattr(submit_options.value, field),
            lambda value: submit_options.set(**{field: value}),
        )

    def _create_integer_field(self, field: str, tooltip: str) -> QWidget:
        def set_value(text: str) -> None:
            if text and not text.isdecimal():
                self.session.messages.show_warning(f"The {field} must be a non-negative integer, not {text!r}.")
            else:
                self._submit_options.set(**{field: text})

        return self._knobs.create_text(
            f"farm {field}", tooltip, lambda: getattr(self._submit_options.value, field), set_value, "default"
        )
