"""The positions that the HTML report shows as crops."""

from dataclasses import dataclass, replace

from unwire.qc.delivery import compute_digest
from unwire.qc.findings import Finding, FrameResult, get_box_centre
from unwire.qc.report import Report
from unwire.qc.summary import group_findings, list_other_lines

_MIN_SITES, _MAX_SITES = 3, 12
_MAX_SITES_PER_DEFECT = 2
_MAX_LINE_SITES = 3


@dataclass(frozen=True)
class CropSite:
    """A position to crop. `finding` is None for the highest-scoring position of a frame without findings."""

    frame_result: FrameResult
    focus: tuple[int, int]
    finding: Finding | None

    @property
    def key(self) -> str:
        return compute_digest(self.frame_result.context_digest, *self.focus)[:16]


def select_crop_sites(report: Report) -> list[CropSite]:
    """Select sites round-robin by defect, then other lines. Acceptances do not affect the selection."""
    results = {(result.frame, result.view): result for result in report.frame_results}

    def create_site(finding: Finding) -> CropSite:
        return CropSite(results[finding.frame, finding.view], finding.focus or get_box_centre(finding.box), finding)

    groups = group_findings(replace(report, accepted={}))
    interleaved = [x for index in range(_MAX_SITES_PER_DEFECT) for group in groups for x in group.findings[index:][:1]]
    distinct: dict[str, CropSite] = {}
    for site in (create_site(finding) for finding in interleaved if finding.focus or finding.box != report.display):
        distinct.setdefault(site.key, site)
    line_sites = [create_site(line.worst) for line in list_other_lines(report)[:_MAX_LINE_SITES]]
    selected = [*distinct.values(), *line_sites][:_MAX_SITES]
    shown_frames = {site.frame_result.frame for site in selected}
    by_score = sorted(report.frame_results, key=lambda result: -(result.score or 0))
    fallbacks = [CropSite(x, x.focus, None) for x in by_score if x.focus and x.frame not in shown_frames]
    return selected + fallbacks[: max(0, _MIN_SITES - len(selected))]
