"""A report's findings, grouped into defects: one for each cause, with its frames."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from operator import attrgetter
from typing import Any

from unwire.imaging.window import Window
from unwire.plates.sequence import describe_frames
from unwire.qc.causes import CAUSES, CHECK_TITLES, FULL_CONTRAST
from unwire.qc.findings import Finding
from unwire.qc.report import FINDING_STATES, Report
from unwire.qc.tracks import link_findings

_IMAGE_SYMPTOMS = ("colour", "flicker", "edge", "grain", "slip", "frozen", "detector", "damage", "blur")
_MATTE_SYMPTOMS = ("unmarked", "track")
_MIN_LISTED_FRAMES = 3


@dataclass(frozen=True)
class FindingGroup:
    """One defect. `findings` has those of its cause, the most severe first, and then those of its `symptoms`.

    A symptom is another check's finding that a leftover wire explains, such as a colour step along a ghost.
    """

    state: str
    findings: list[Finding]

    @property
    def worst(self) -> Finding:
        return self.findings[0]

    @property
    def frames(self) -> str:
        return describe_frames({x.frame for x in self.findings if x.check == self.worst.check})

    @property
    def title(self) -> str:
        return get_title(self.worst)

    @property
    def symptoms(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.check != self.worst.check]


def get_title(finding: Finding) -> str:
    cause = CAUSES.get(finding.cause or "")
    return cause.title if cause else CHECK_TITLES.get(finding.check, finding.check)


def group_findings(report: Report, findings: Iterable[Finding] | None = None) -> list[FindingGroup]:
    """Group `findings` (default: all of the report's), the most severe group first."""
    by_decision: dict[tuple[str, str] | None, list[Finding]] = {}
    for finding in report.findings if findings is None else findings:
        acceptance = report.accepted.get(finding.id)
        decision = (acceptance.reason, acceptance.user_name) if acceptance else None
        by_decision.setdefault(decision, []).append(finding)
    groups = [group for alike in by_decision.values() for group in _group_by_cause(report, alike)]
    groups.sort(key=lambda group: (group.worst.rank, len(group.findings)), reverse=True)
    return sorted(groups, key=lambda group: FINDING_STATES.index(group.state))


def list_other_lines(report: Report) -> list[FindingGroup]:
    """Return each line of the scene that resembles a wire, was never marked, and is no finding. Longest-lived first."""
    finding_ids = {finding.id for finding in report.findings}
    candidates = (candidate for result in report.frame_results for candidate in result.candidates)
    lines = [candidate for candidate in candidates if candidate.cause == "unmarked" and candidate.id not in finding_ids]
    min_count = min(_MIN_LISTED_FRAMES, len({result.frame for result in report.frame_results}))
    tracks = [track for track in link_findings(lines, report.display) if len(track) >= min_count]
    return [FindingGroup("line", _sort_worst_first(track)) for track in sorted(tracks, key=len, reverse=True)]


def add_related_findings(report: Report, findings: list[Finding], *, all_frames: bool) -> list[Finding]:
    """Return `findings` with their symptoms on the same frames or, with `all_frames`, with their whole defects."""
    selected = {finding.id: finding for finding in findings}
    for group in group_findings(report):
        frames = {x.frame for x in group.findings if x.id in selected and (all_frames or x.check == group.worst.check)}
        symptoms = [x for x in group.symptoms if frames.intersection(_list_source_frames(x))]
        related = group.findings if frames and all_frames else symptoms
        selected |= {finding.id: finding for finding in related}
    return list(selected.values())


def describe_group(group: FindingGroup) -> str:
    """Return a one-line description of `group`."""
    worst = group.worst
    location = f" on {worst.wire}" if worst.wire else ""
    location += f" in view {worst.view}" if worst.view else ""
    is_single_frame = group.frames == str(worst.frame)
    frames = f"frame {group.frames}" if is_single_frame else f"frames {group.frames}, worst {worst.frame}"
    return f"{worst.check}{location}, {frames}: {worst.reason}"


def format_totals(report: Report) -> str:
    """Return a line such as "Failed: 3 blocking, 1 warning", which counts defects."""
    counts = count_groups(group_findings(report))
    nouns = {"block": "blocking", "warn": "warning" if counts["warn"] == 1 else "warnings", "accepted": "accepted"}
    totals = ", ".join(f"{count:,} {nouns[state]}" for state, count in counts.items() if count)
    return f"{'Passed' if report.passed else 'Failed'}: {totals or 'no findings'}"


def count_groups(groups: list[FindingGroup]) -> dict[str, int]:
    return {state: sum(group.state == state for group in groups) for state in FINDING_STATES}


def serialize_groups(report: Report) -> dict[str, Any]:
    """Return the fields of qc.json that are derived from its findings and candidates, and are never read back."""
    return {
        "defects": [
            {"title": x.title, "state": x.state, "frames": x.frames, "findings": [finding.id for finding in x.findings]}
            for x in group_findings(report)
        ],
        "other_lines": [
            {"frames": x.frames, "frame": x.worst.frame, "line": x.worst.line} for x in list_other_lines(report)
        ],
    }


def _group_by_cause(report: Report, findings: list[Finding]) -> list[FindingGroup]:
    def create_groups(members: Iterable[Finding]) -> list[FindingGroup]:
        tracks = map(_sort_worst_first, link_findings(members, report.display))
        return [FindingGroup(report.get_finding_state(track[0]), track) for track in tracks]

    wire_groups = create_groups(finding for finding in findings if finding.line)
    wires: dict[tuple[int, str | None], list[tuple[Finding, FindingGroup]]] = {}
    for group in wire_groups:
        for finding in group.findings:
            wires.setdefault((finding.frame, finding.view), []).append((finding, group))
    others = []
    for finding in (finding for finding in findings if not finding.line):
        near = (entry for frame in _list_source_frames(finding) for entry in wires.get((frame, finding.view), ()))
        causes = (group for wire, group in near if _explains_finding(wire, finding))
        if cause := next(causes, None):
            cause.findings.append(finding)
        else:
            others.append(finding)
    return wire_groups + create_groups(others)


def _list_source_frames(symptom: Finding) -> list[int]:
    """Return the frames on which a leftover wire can cause `symptom`. A temporal check also reads the adjacent ones."""
    is_temporal = symptom.check == "flicker" or symptom.cause == "unsteady"
    return [symptom.frame + offset for offset in ((0, -1, 1) if is_temporal else (0,))]


def _explains_finding(wire: Finding, finding: Finding) -> bool:
    if finding.check in _MATTE_SYMPTOMS:
        return wire.cause in CAUSES and CAUSES[wire.cause].family == FULL_CONTRAST
    xs, ys = zip(*wire.line or (), strict=True)
    bounds = Window(int(min(xs)), int(min(ys)), int(max(xs) - min(xs)), int(max(ys) - min(ys)))
    overlap = bounds.add_margin(16 + int(wire.width or 0)).intersect_with(finding.box)
    is_inside = 2 * overlap.width * overlap.height >= finding.box.width * finding.box.height
    return is_inside and finding.check in _IMAGE_SYMPTOMS and finding.cause != "repainted"


def _sort_worst_first(track: list[Finding]) -> list[Finding]:
    """The first finding names the defect, so it has the track's most frequent cause."""
    counts = Counter(finding.cause for finding in track)
    by_rank = sorted(track, key=attrgetter("rank"), reverse=True)
    # A wire that is marked on any frame has lost its matte on the others.
    return sorted(by_rank, key=lambda finding: (finding.cause == "unmarked", -counts[finding.cause]))
