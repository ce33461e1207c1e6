"""Data for the per-frame plot. On a long shot, each column shows the maximum over several frames."""

import math
from dataclasses import dataclass

from unwire.plates.sequence import describe_frames
from unwire.qc.report import FINDING_STATES, Report

_MAX_COLUMNS, _MAX_LABELS = 240, 8


@dataclass(frozen=True)
class Column:
    """`height` and `detector_score` range from 0 to 1. `label` is a frame number, or None for an unlabelled column."""

    state: str
    height: float
    detector_score: float | None
    tooltip: str
    label: int | None


@dataclass(frozen=True)
class Plot:
    columns: list[Column]
    max_score: float
    frames_per_column: int


def build_plot(report: Report) -> Plot:
    view_count = len({result.view for result in report.frame_results})
    frames_per_column = math.ceil(len(report.frame_results) / view_count / _MAX_COLUMNS)
    bin_size = frames_per_column * view_count
    bins = [report.frame_results[start : start + bin_size] for start in range(0, len(report.frame_results), bin_size)]
    max_score = 2 * math.ceil(max(1, *(result.score or 0 for result in report.frame_results)) / 2)
    columns = []
    for index, results in enumerate(bins):
        findings = [finding for result in results for finding in result.findings]
        states = set(map(report.get_finding_state, findings))
        state = next((state for state in FINDING_STATES if state in states), "pass")
        score = max((result.score for result in results if result.score is not None), default=None)
        detector_score = max((x.detector_score for x in results if x.detector_score is not None), default=None)
        details = [] if score is None else [f"score {score:.1f}"]
        details += [] if detector_score is None else [f"detector {detector_score:.0%}"]
        details += dict.fromkeys(finding.check for finding in findings)
        tooltip = f"{describe_frames(result.frame for result in results)}: {', '.join(details) or 'no repair'}"
        label = results[0].frame if index % math.ceil(len(bins) / _MAX_LABELS) == 0 else None
        columns.append(Column(state, (score or 0) / max_score, detector_score, tooltip, label))
    return Plot(columns, max_score, frames_per_column)
