"""The last QC report, and the user's review state."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from unwire_ui.models.events import Event

BLOCK, WARN, ACCEPTED = "block", "warn", "accepted"


class Site(NamedTuple):
    """Where a defect is on one frame. `focus` is None for a defect of the entire file."""

    frame: int
    box: Sequence[int]
    focus: Sequence[int] | None


class Finding(NamedTuple):
    """One defect. `id`, `frame`, `box` and `focus` are those of its worst frame, and `frames` describes all of them.

    `note` gives who accepted the finding, and the reason. `fix` names the edit that removes the defect, if one can.
    """

    id: str
    frame: int
    frames: str
    title: str
    reason: str
    wire: str | None
    state: str
    box: Sequence[int]
    focus: Sequence[int] | None
    sites: Sequence[Sequence[Any]]
    note: str
    fix: str | None

    def list_sites(self, frame: int) -> list[Site]:
        return [Site(*site) for site in self.sites if site[0] == frame]

    @property
    def accepted(self) -> bool:
        return self.state == ACCEPTED


class QCReview:
    """`directory` is empty without a report. `findings` and `worst_frames`, as (frame, focus), are sorted worst first.

    `revision` increments with each report. `result` and `root` default, when None, to the shot's output and the default
    publish directory.
    """

    def __init__(self) -> None:
        self.changed: Event[[]] = Event()
        self.revision = 0
        self.reset()

    def reset(self) -> None:
        """Clear all state, for a newly opened shot."""
        self.reason = ""
        self._selected_id = ""
        self.result: Path | None = None
        self.root: Path | None = None
        self.load_report({})

    def load_report(self, report: Mapping[str, Any]) -> None:
        self.directory, self.page_path, self.summary = (
            str(report.get(name, "")) for name in ("folder", "page", "tally")
        )
        self.findings = [Finding(**fields) for fields in report.get("findings", ())]
        self.unlisted_count: int = report.get("unlisted", 0)
        self.worst_frames: list[tuple[int, Sequence[int] | None]] = list(report.get("worst", ()))
        self.revision += 1
        self.changed.emit()

    @property
    def selected_finding(self) -> Finding | None:
        return next((finding for finding in self.findings if finding.id == self._selected_id), None)

    def select_finding(self, finding: Finding | None) -> None:
        self._selected_id = finding.id if finding else ""
        self.changed.emit()

    def set(self, **fields: object) -> None:
        """Set any of `reason`, `result` and `root`."""
        vars(self).update(fields)
        self.changed.emit()
