"""QC findings and publishing."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtWidgets import QTreeWidgetItem

from unwire_ui.models.findings import ACCEPTED, BLOCK, WARN
from unwire_ui.session.session import Session
from unwire_ui.widgets.annotations import STATE_COLOURS
from unwire_ui.widgets.commands import Commands
from unwire_ui.widgets.knobs import KnobFactory
from unwire_ui.widgets.pages.page import Page
from unwire_ui.widgets.pages.table import Table
from unwire_ui.widgets.style import add_break_points, create_label, format_tooltip

_STATE_LABELS = {BLOCK: "blocks", WARN: "warning", ACCEPTED: "accepted"}


class QCPage(Page):
    def __init__(self, session: Session, commands: Commands) -> None:
        super().__init__(session)
        review, qc_controller = session.review, session.qc_controller
        self._knobs = knobs = KnobFactory(review.changed, session.document.changed, session.view_settings.changed)
        self._listed_revision = -1

        self._add_path_row("result", "frames", "Frames finished in the compositor", lambda: self.document.shot.output)
        names = {
            "Run QC": "Run QC",
            "QC Heat Map": "Heat",
            "Next Worst Frame": "Next Worst",
            "Open QC Report": "Report",
        }
        self.form.addRow(commands.create_button_row(names))
        self.summary_label = create_label(wrap=True)
        self.table = Table("findings", 3, expanding=True)
        self.detail = create_label(role="note", wrap=True)
        self.table.itemPressed.connect(self._on_press)
        for widget in (self.summary_label, self.table, self.detail):
            self.form.addRow(widget)
        self._fix_action = commands.actions["Fix Finding"]
        self._fix_row = commands.create_button_row({"Fix Finding": "Fix"})
        self.form.addRow(self._fix_row)
        tooltip = "Why a finding is acceptable. It goes into the report and the manifest"
        self.add_row(
            "reason", knobs.create_text("reason", tooltip, lambda: review.reason, lambda text: review.set(reason=text))
        )
        names = {"Accept Finding": "Accept", "Accept All Like It": "All Like It", "Withdraw Acceptance": "Withdraw"}
        self.form.addRow(commands.create_button_row(names))
        self.add_heading("Publish")
        self._add_path_row(
            "root", "to", "The folder of versions: v001, v002...", qc_controller.get_default_publish_root
        )
        self.form.addRow(commands.create_button_row({"Publish...": "Publish..."}))
        knobs.add_updater(self._update_findings)

    def _add_path_row(self, field: str, name: str, tooltip: str, get_default: Callable[[], Path | None]) -> None:
        review = self.session.review
        knob = self._knobs.create_text(
            f"qc {field}",
            tooltip,
            lambda: self.format_path(getattr(review, field)),
            lambda text: review.set(**{field: self.parse_path(text) if text else None}),
        )
        self._knobs.add_updater(
            lambda: knob.setPlaceholderText(self.format_path(get_default()) if self.document.is_open else "")
        )
        self.add_row(name, knob)

    def _on_press(self, item: QTreeWidgetItem) -> None:
        self.session.qc_controller.show_finding(self.session.review.findings[self.table.indexOfTopLevelItem(item)])

    def _update_findings(self) -> None:
        review = self.session.review
        selected = self.session.review.selected_finding
        if self._listed_revision != review.revision:
            self._listed_revision = review.revision
            items = self.table.set_rows(
                [
                    (finding.title, _shorten_frames(finding.frames), _STATE_LABELS[finding.state])
                    for finding in review.findings
                ]
            )
            for item, finding in zip(items, review.findings, strict=True):
                item.setForeground(2, STATE_COLOURS[finding.state])
                item.setToolTip(0, format_tooltip(finding.reason))
                item.setToolTip(1, format_tooltip(finding.frames))
        self.table.select_row(review.findings.index(selected) if selected else None)
        self.form.setRowVisible(self._fix_row, bool(selected and selected.fix))
        if selected and selected.fix:
            self._fix_action.setIconText(f"{selected.fix}, and render".replace("&", "&&"))
        notes = [f"{review.summary}." if review.directory else "Not checked yet."]
        notes += [f"The worst {len(review.findings)} are listed."] * bool(review.unlisted_count)
        notes += ["The shot has changed since."] * self.session.qc_controller.outdated
        self.summary_label.setText(" ".join(notes))
        lines = [f"{selected.wire}: " * bool(selected.wire) + selected.reason, selected.note] if selected else []
        self.detail.setText(add_break_points("\n".join(filter(None, lines))))


def _shorten_frames(frames: str) -> str:
    """Keep the first two ranges, so that the column leaves room for the title."""
    ranges = frames.split(",")
    return ",".join(ranges[:2]) + "\N{HORIZONTAL ELLIPSIS}" * (len(ranges) > 2)
