"""Render index.html: a single file without scripts, whose size does not grow with the frame count."""

import base64
from pathlib import Path

import jinja2

from unwire.plates.sequence import describe_frames
from unwire.qc.causes import CHECK_TITLES
from unwire.qc.crop_sites import CropSite, select_crop_sites
from unwire.qc.crops import CROP_SUFFIXES, get_crop_path
from unwire.qc.page.plot import build_plot
from unwire.qc.report import FINDING_STATES, Report
from unwire.qc.summary import count_groups, get_title, group_findings, list_other_lines

GENERATOR_TAG = '<meta name="generator" content="unwire qc">'
_MAX_GROUPS, _MAX_LINES = 200, 12
_DATA_URL_PREFIXES = {".png": "data:image/png;base64,", ".jpg": "data:image/jpeg;base64,"}
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


def render_page(report: Report, crop_directory: Path, review_url: str | None = None) -> str:
    groups = group_findings(report)
    has_run = {"detector": report.detector_digest, "outside": report.has_matte, "stale": report.has_shot_file}
    states = {check: "pass" if has_run.get(check, True) else "skipped" for check in CHECK_TITLES}
    by_state = sorted(report.findings, key=lambda x: FINDING_STATES.index(report.get_finding_state(x)), reverse=True)
    states |= {finding.check: report.get_finding_state(finding) for finding in by_state if finding.check in states}
    other_lines = list_other_lines(report)
    sites = [(site, urls) for site in select_crop_sites(report) if (urls := _read_data_urls(crop_directory, site))]
    text = _TEMPLATES.get_template("page.html").render(
        report=report,
        counts=count_groups(groups),
        review_url=review_url,
        get_title=get_title,
        other_lines=other_lines[:_MAX_LINES],
        omitted_line_count=len(other_lines[_MAX_LINES:]),
        line_ids={line.worst.id for line in other_lines},
        frames=describe_frames(result.frame for result in report.frame_results),
        frame_count=len({result.frame for result in report.frame_results}),
        failed_frame_count=len({finding.frame for finding in report.list_open_findings()}),
        titles=CHECK_TITLES,
        checks=states,
        groups=groups[:_MAX_GROUPS],
        omitted_group_count=len(groups[_MAX_GROUPS:]),
        sites=sites,
        cropped_ids={site.finding.id for site, _ in sites if site.finding},
        plot=build_plot(report),
    )
    # File names may contain surrogates, which UTF-8 cannot encode.
    return text.encode(errors="replace").decode()


def _read_data_urls(crop_directory: Path, site: CropSite) -> dict[str, str] | None:
    try:
        files = {kind: get_crop_path(crop_directory, site, kind).read_bytes() for kind in CROP_SUFFIXES}
    except OSError:
        return None
    return {
        kind: _DATA_URL_PREFIXES[CROP_SUFFIXES[kind]] + base64.b64encode(data).decode() for kind, data in files.items()
    }
