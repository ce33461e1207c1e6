"""QC and publish handlers. `file` is the saved shot file. Coordinates are relative to the display window."""

from pathlib import Path

from unwire.client.protocol import Message
from unwire.errors import InputError
from unwire.imaging.window import Window
from unwire.publish.run import publish_steps
from unwire.qc.findings import Finding, get_box_centre
from unwire.qc.fixes import apply_fix, describe_fix
from unwire.qc.report import Report
from unwire.qc.report_directory import PAGE_FILE_NAME, ReportDirectory
from unwire.qc.run import QcOptions, run_qc_steps
from unwire.qc.summary import FindingGroup, format_totals, group_findings
from unwire.shot import Shot
from unwire.worker.handlers.render import relay_progress
from unwire.worker.request_context import RequestContext

_MAX_LISTED_FINDINGS = 300


def run_qc(context: RequestContext, file: str, result: str | None) -> Message | None:
    if not (frames := result or context.shot.output):
        raise InputError("the shot has no output to check; render it first")
    report_directory = ReportDirectory.for_shot_file(Path(file))
    options = QcOptions(shot_file=Path(file), device=context.state.device)
    results = relay_progress(context, run_qc_steps(context.shot, frames, report_directory.path, options))
    return _serialize_report(context.shot, results[-1].report, report_directory) if results else None


def load_findings(context: RequestContext, file: str) -> Message:
    """Return the shot's last QC report, or an empty reply if there is none."""
    report_directory = ReportDirectory.for_shot_file(Path(file))
    return _serialize_report(context.shot, report_directory.load(), report_directory) if report_directory.exists else {}


def accept_finding(
    context: RequestContext, file: str, finding: str, reason: str | None, alike: bool, all_frames: bool = False
) -> Message:
    """Accept `finding`, or withdraw its acceptance if `reason` is None.

    `all_frames` selects every frame of its defect, and `alike` all open defects with the same check and wire.
    """
    report_directory = ReportDirectory.for_shot_file(Path(file))
    report = report_directory.load()
    group = _find_group(report, finding, report_directory)
    selected = [candidate for candidate in group.findings if all_frames or candidate.id == finding]
    if alike:
        check_and_wire = group.worst.check, group.worst.wire
        open_groups = group_findings(report, report.list_open_findings(warnings=True))
        alike_groups = (other for other in open_groups if (other.worst.check, other.worst.wire) == check_and_wire)
        selected = [candidate for other in alike_groups for candidate in other.findings]
    return _serialize_report(context.shot, report_directory.set_acceptance(selected, reason), report_directory)


def fix_finding(context: RequestContext, file: str, finding: str) -> Message:
    """Return the wires to add or replace, so that the defect of `finding` is covered on all of its frames."""
    report_directory = ReportDirectory.for_shot_file(Path(file))
    report = report_directory.load()
    group = _find_group(report, finding, report_directory)
    if describe_fix(context.shot, group) is None:
        raise InputError(f"no edit to the marks can fix this finding: {group.title}", report_directory.path)
    unchanged_ids = set(map(id, context.shot.wires))
    return {"wires": [wire for wire in apply_fix(context.shot, report, group).wires if id(wire) not in unchanged_ids]}


def publish_shot(context: RequestContext, file: str, root: str) -> Message | None:
    results = relay_progress(context, publish_steps(file, root))
    return {"version": str(results[-1].path)} if results else None


def _find_group(report: Report, finding_id: str, report_directory: ReportDirectory) -> FindingGroup:
    for group in group_findings(report):
        if any(finding.id == finding_id for finding in group.findings):
            return group
    raise InputError("that finding is no longer in the report; run QC again", report_directory.path)


def _list_flags(group: FindingGroup) -> list[tuple[int, bool, str]]:
    """Return (frame, blocks publishing, title) once for each frame of a defect."""
    blocked_frames = {finding.frame for finding in group.findings if finding.is_blocking}
    frames = sorted({finding.frame for finding in group.findings})
    return [(frame, frame in blocked_frames, f"QC: {group.title}") for frame in frames]


def _serialize_report(shot: Shot, report: Report, report_directory: ReportDirectory) -> Message:
    offset = -report.display.x, -report.display.y

    def to_display_coordinates(point: tuple[int, int]) -> tuple[int, int]:
        return point[0] + offset[0], point[1] + offset[1]

    def locate_finding(finding: Finding) -> tuple[int, Window, tuple[int, int] | None]:
        is_entire_file = finding.box == report.display and not finding.focus
        focus = None if is_entire_file else to_display_coordinates(finding.focus or get_box_centre(finding.box))
        return finding.frame, finding.box.translate_by(*offset), focus

    def serialize_group(group: FindingGroup) -> Message:
        worst = group.worst
        acceptance = report.accepted.get(worst.id)
        return {
            **dict(zip(("frame", "box", "focus"), locate_finding(worst), strict=True)),
            **{name: getattr(worst, name) for name in ("id", "reason", "wire")},
            **{name: getattr(group, name) for name in ("frames", "state", "title")},
            "sites": list(map(locate_finding, group.findings)),
            "note": f"{acceptance.user_name}: {acceptance.reason}" if acceptance else "",
            "fix": None if acceptance else describe_fix(shot, group),
        }

    groups = group_findings(report)
    return {
        "folder": str(report_directory.path.absolute()),
        "page": str(report_directory.path.absolute() / PAGE_FILE_NAME),
        "result": str(report.result),
        "tally": format_totals(report),
        "findings": list(map(serialize_group, groups[:_MAX_LISTED_FINDINGS])),
        "unlisted": len(groups[_MAX_LISTED_FINDINGS:]),
        "flags": [flag for group in groups if group.worst.id not in report.accepted for flag in _list_flags(group)],
        "worst": [
            (score.frame, score.focus and to_display_coordinates(score.focus)) for score in report.list_worst_frames()
        ],
    }
