"""The report of a QC run, and its file format, qc.json (see docs/qc.md)."""

import json
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from unwire.errors import InputError
from unwire.imaging.window import Window
from unwire.qc.findings import Finding, FrameResult
from unwire.shot import paths, validation

FORMAT_KEY = "unwire_qc"
FORMAT_VERSION = 1
FINDING_STATES = ("block", "warn", "accepted")

# JSON key: attribute name. The keys are a stored format, and stay when an attribute is renamed.
_REPORT_KEYS = {key: key for key in ("version", "created", "has_matte", "has_shot_file")}
_REPORT_KEYS |= {"detector": "detector_digest", "published": "published_version"}
_FINDING_KEYS = {key: key for key in ("id", "frame", "check", "severity", "reason", "box", "strength", "focus")}
_FINDING_KEYS |= {key: key for key in ("wire", "view", "cause", "line", "width")}
_FRAME_KEYS = {key: key for key in ("frame", "sha256", "score", "focus", "view")}
_FRAME_KEYS |= {"inputs": "input_digest", "context": "context_digest", "detector": "detector_score"}


@dataclass(frozen=True)
class Acceptance:
    reason: str
    user_name: str
    timestamp: str

    def to_json(self) -> dict[str, str]:
        return {"reason": self.reason, "by": self.user_name, "at": self.timestamp}

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Acceptance:
        return cls(*(_parse_value(key, fields[key]) for key in ("reason", "by", "at")))


@dataclass(frozen=True)
class Report:
    """`accepted` maps finding ids to acceptances. `published_version` is set in a published copy, such as "v001"."""

    name: str
    plate: Path
    result: Path
    display: Window
    frame_results: tuple[FrameResult, ...]
    version: str
    created: str
    detector_digest: str | None = None
    has_matte: bool = True
    has_shot_file: bool = True
    published_version: str | None = None
    accepted: Mapping[str, Acceptance] = field(default_factory=dict)

    @property
    def findings(self) -> list[Finding]:
        return [finding for result in self.frame_results for finding in result.findings]

    def list_open_findings(self, *, warnings: bool = False) -> list[Finding]:
        """Return the unaccepted blocking findings, and also the unaccepted warnings if `warnings` is set."""
        return [x for x in self.findings if (x.is_blocking or warnings) and x.id not in self.accepted]

    def get_finding_state(self, finding: Finding) -> str:
        return "accepted" if finding.id in self.accepted else finding.severity

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(map(self.get_finding_state, self.findings))
        return {state: counts[state] for state in FINDING_STATES}

    @property
    def passed(self) -> bool:
        return not self.list_open_findings()

    @property
    def score(self) -> float | None:
        """The root mean square of the frames' scores."""
        scores = [result.score for result in self.frame_results if result.score is not None]
        return round((sum(score**2 for score in scores) / len(scores)) ** 0.5, 2) if scores else None

    def list_worst_frames(self) -> list[FrameResult]:
        """Return the frame results in descending order of their worst unaccepted finding, then of score."""

        def get_sort_key(result: FrameResult) -> tuple[tuple[bool, float], float]:
            ranks = (finding.rank for finding in result.findings if finding.id not in self.accepted)
            return max(ranks, default=(False, 0.0)), result.score or 0

        return sorted(self.frame_results, key=get_sort_key, reverse=True)


def get_utc_timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def serialize_report(report: Report, directory: Path) -> dict[str, Any]:
    """Return the contents of a qc.json in `directory`."""
    acceptances = {finding_id: acceptance.to_json() for finding_id, acceptance in report.accepted.items()}
    return {
        FORMAT_KEY: FORMAT_VERSION,
        "name": report.name,
        "passed": report.passed,
        "counts": report.counts,
        "score": report.score,
        "plate": paths.format_relative_path(report.plate, directory),
        "result": paths.format_relative_path(report.result, directory),
        **_write_fields(report, _REPORT_KEYS),
        "display": report.display,
        "findings": [_write_fields(x, _FINDING_KEYS) | {"accepted": acceptances.get(x.id)} for x in report.findings],
        "candidates": [_write_fields(x, _FINDING_KEYS) for result in report.frame_results for x in result.candidates],
        "frames": [_write_fields(result, _FRAME_KEYS) for result in report.frame_results],
    }


def format_json(fields: Mapping[str, Any]) -> str:
    """Return JSON with one finding, frame or file per line."""

    def format_value(value: Any) -> str:
        if isinstance(value, list) and value:
            return "[\n" + ",\n".join(f"  {json.dumps(item, allow_nan=False)}" for item in value) + "\n ]"
        return json.dumps(value, allow_nan=False)

    return "{\n" + ",\n".join(f" {json.dumps(name)}: {format_value(value)}" for name, value in fields.items()) + "\n}\n"


def parse_report(text: bytes, path: Path) -> Report:
    """Parse `text`, the contents of the qc.json at `path`. Raise InputError if it is invalid."""
    try:
        fields = json.loads(text)
        if (version := fields[FORMAT_KEY]) > FORMAT_VERSION:
            raise InputError(f"written in format {version} by a newer Unwire; this one reads up to {FORMAT_VERSION}")
        findings, candidates = _read_findings(fields["findings"]), _read_findings(fields.get("candidates", []))
        results = [FrameResult(**_read_fields(entry, _FRAME_KEYS)) for entry in fields["frames"]]
        results = [replace(x, findings=tuple(findings.pop((x.frame, x.view), ()))) for x in results]
        results = [replace(x, candidates=tuple(candidates.get((x.frame, x.view), ()))) for x in results]
        if findings or not results:
            raise InputError("incomplete QC report: frames are missing")
        return Report(
            name=str(fields["name"]),
            plate=paths.resolve_path(fields["plate"], path.parent),
            result=paths.resolve_path(fields["result"], path.parent),
            display=_parse_value("box", fields["display"]),
            frame_results=tuple(results),
            accepted={x["id"]: Acceptance.from_json(x["accepted"]) for x in fields["findings"] if x["accepted"]},
            **{name: fields[key] for key, name in _REPORT_KEYS.items()},
        )
    except InputError as error:
        raise InputError(error.cause, path) from None
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise InputError("not a QC report, or a damaged one; run `unwire qc` again", path) from error


def _read_findings(entries: list[dict[str, Any]]) -> dict[tuple[int, str | None], list[Finding]]:
    findings: dict[tuple[int, str | None], list[Finding]] = {}
    for entry in entries:
        validation.validate_choice("severity", entry["severity"], ("block", "warn"))
        finding = Finding(**_read_fields(entry, _FINDING_KEYS))
        findings.setdefault((finding.frame, finding.view), []).append(finding)
    return findings


def _write_fields(record: object, keys: Mapping[str, str]) -> dict[str, Any]:
    return {key: getattr(record, name) for key, name in keys.items()}


def _read_fields(fields: dict[str, Any], keys: Mapping[str, str]) -> dict[str, Any]:
    fields = dict.fromkeys(("view", "cause", "line", "width")) | fields  # Older reports lack these.
    return {name: _parse_value(key, fields[key]) for key, name in keys.items()}


def _parse_value(key: str, value: Any) -> Any:
    if key == "frame":
        return validation.validate_integer(key, value)
    if key == "box":
        return Window(*(validation.validate_integer(key, item) for item in value))
    if value is None:
        return None
    if key == "focus":
        x, y = value
        return validation.validate_integer(key, x), validation.validate_integer(key, y)
    if key == "line":
        if len(value) < 2:
            raise validation.make_validation_error(key, "two or more points", value)
        return tuple((validation.validate_number(key, x), validation.validate_number(key, y)) for x, y in value)
    if key in ("strength", "score", "detector", "width"):
        return validation.validate_number(key, value, 0, 1e30)
    if not isinstance(value, str):
        raise validation.make_validation_error(key, "text", value)
    return value
