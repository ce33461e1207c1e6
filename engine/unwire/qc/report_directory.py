"""A QC directory: the JSON and HTML reports, heat maps, crops and acceptance records."""

import contextlib
import getpass
import json
import time
import uuid
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from unwire.errors import InputError
from unwire.files import write_text
from unwire.imaging.window import Geometry, Patch, Window
from unwire.plates import output_files
from unwire.plates.image import read_channels, read_header
from unwire.plates.sequence import Sequence
from unwire.plates.write import write_exr
from unwire.qc.findings import Finding, FrameResult
from unwire.qc.page import GENERATOR_TAG, render_page
from unwire.qc.report import Acceptance, Report, format_json, get_utc_timestamp, parse_report, serialize_report
from unwire.qc.summary import serialize_groups
from unwire.render.fingerprint import INPUTS_ATTRIBUTE
from unwire.shot import links, validation
from unwire.shot.text import read_bytes

REPORT_FILE_NAME, PAGE_FILE_NAME = "qc.json", "index.html"
_MAX_FILE_BYTES = 2**30


class ReportDirectory:
    def __init__(self, path: Path, view: str | None = None) -> None:
        self.path = path.expanduser()
        self.heat = Sequence(self.path / "heat", f"heat.{view}." if view else "heat.", ".exr", 4)
        self.crops = self.path / "crops"
        # One file per decision, so that concurrent users and QC runs cannot overwrite each other's.
        self._decision_directory = self.path / "accepted"

    @classmethod
    def for_shot_file(cls, shot_file: Path) -> ReportDirectory:
        """Return the directory of the shot file's last QC run, by default NAME.qc beside it."""
        return cls(links.read_link(shot_file, links.QC) or shot_file.with_suffix(".qc"))

    def link_to_shot_file(self, shot_file: Path) -> None:
        if ReportDirectory.for_shot_file(shot_file).path.resolve() != self.path.resolve():
            links.write_link(shot_file, links.QC, self.path)

    @property
    def exists(self) -> bool:
        return (self.path / REPORT_FILE_NAME).is_file()

    def load(self) -> Report:
        """Return the report with its acceptances. Raise InputError if it is missing or invalid."""
        if not self.exists:
            raise InputError(f"there is no {REPORT_FILE_NAME} here; run `unwire qc` first", self.path)
        report = parse_report(read_bytes(self.path / REPORT_FILE_NAME, _MAX_FILE_BYTES), self.path / REPORT_FILE_NAME)
        return self._apply_decisions(report)

    def load_replaceable_report(self, overwrite: bool) -> Report | None:
        """Return the last report, if any. Raise InputError if saving would overwrite a foreign or published file."""
        report = None
        page_path = self.path / PAGE_FILE_NAME
        if self.exists:
            try:
                report = self.load()
            except InputError as error:
                if not overwrite:
                    cause = f"{error.cause}. To replace it, pass --overwrite"
                    raise output_files.OutputConflictError(cause, error.path) from None
        if report:
            self._check_not_published(report)
        if page_path.is_file() and GENERATOR_TAG.encode() not in read_bytes(page_path, _MAX_FILE_BYTES)[:1000]:
            output_files.check_replaceable(output_files.OutputState.FOREIGN, page_path, None, overwrite)
        return report

    def save(self, report: Report, crops: Path | None = None) -> Report:
        """Write `report` and return it with its acceptances. `crops` overrides the directory to read crops from."""
        report = self._apply_decisions(report)
        movie = links.read_link(self.path / REPORT_FILE_NAME, links.REVIEW)
        review_url = links.format_url(movie, self.path) if movie and movie.is_file() else None
        write_text(self.path / PAGE_FILE_NAME, render_page(report, crops or self.crops, review_url))
        fields = serialize_report(report, self.path) | serialize_groups(report)
        write_text(self.path / REPORT_FILE_NAME, format_json(fields))
        return report

    def set_acceptance(self, findings: Iterable[Finding], reason: str | None) -> Report:
        """Accept `findings`, or withdraw their acceptance if `reason` is None. Raise InputError if it is blank."""
        self._check_not_published(self.load())
        if reason is not None and not reason.strip():
            raise InputError("reason must not be empty; it is stored in qc.json and manifest.json")
        reason = reason and validation.validate_text("reason", reason.strip())
        acceptance = Acceptance(reason, get_user_name(), get_utc_timestamp()) if reason else None
        decision = {"accepted": acceptance and acceptance.to_json(), "findings": [finding.id for finding in findings]}
        # The last name in sort order takes precedence, so the timestamp must increase even with clock skew.
        last_timestamp = max((int(path.name[:20]) for path in self._list_decision_files()), default=0)
        name = f"{max(time.time_ns(), last_timestamp + 1):020d}-{uuid.uuid4().hex[:8]}.json"
        write_text(self._decision_directory / name, json.dumps(decision) + "\n")
        return self.save(self.load())

    def write_heat_map(self, result: FrameResult, heat: Patch | None, geometry: Geometry) -> None:
        heat = heat or Patch(np.zeros((1, 1), np.float16), geometry.display.x, geometry.display.y)
        metadata = {output_files.KIND_ATTRIBUTE: "heat", INPUTS_ATTRIBUTE: result.context_digest}
        write_exr(self.heat.get_path(result.frame), {"A": heat.pixels}, replace(geometry, data=heat.window), metadata)

    def read_heat_map_context(self, frame: int) -> str | None:
        """Return the `context_digest` of the result that the frame's heat map was written for."""
        return output_files.inspect_output(self.heat.get_path(frame), frame, "heat")[1].get(INPUTS_ATTRIBUTE)

    def read_heat_map(self, frame: int, window: Window) -> Patch:
        """Return the heat map within `window`, or zeros if the file is missing or unreadable."""
        with contextlib.suppress(InputError):
            heat = read_channels(read_header(self.heat.get_path(frame), frame), 0, (0,))
            return Patch(heat.extract_window(window)[..., 0].astype(np.float32), window.x, window.y)
        return Patch(np.zeros((window.height, window.width), np.float32), window.x, window.y)

    def _check_not_published(self, report: Report) -> None:
        if report.published_version:
            raise InputError(f"the published version {report.published_version} never changes", self.path)

    def _list_decision_files(self) -> list[Path]:
        return sorted(self._decision_directory.glob("[0-9]" * 20 + "-*.json"))

    def _apply_decisions(self, report: Report) -> Report:
        if report.published_version:
            return report
        accepted: dict[str, Acceptance | None] = {}
        for path in self._list_decision_files():
            try:
                decision = json.loads(read_bytes(path, _MAX_FILE_BYTES))
                fields = decision["accepted"]
                accepted |= dict.fromkeys(decision["findings"], fields and Acceptance.from_json(fields))
            except (ValueError, KeyError, TypeError, InputError) as error:
                raise InputError("the acceptance record is damaged; remove the file", path) from error
        return replace(report, accepted={x.id: value for x in report.findings if (value := accepted.get(x.id))})


def get_user_name() -> str:
    try:
        return getpass.getuser()
    except OSError, KeyError, ImportError:  # A container may run as a user with no name.
        return "unknown"
