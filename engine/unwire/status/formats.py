"""Statuses as a table, as JSON, and as one HTML page without scripts."""

import itertools
import json
import os
import unicodedata
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from unwire.errors import ErrorCode, InputError
from unwire.files import write_text
from unwire.shot import links
from unwire.status.model import FORMAT_KEY, FORMAT_VERSION, ShotState, ShotStatus

_GENERATOR_TAG = b'<meta name="generator" content="unwire status">'
_COLUMNS = ("Shot", "State", "Frames", "Marked", "Rendered", "Stale", "Failed", "QC", "Published")
_NUMERIC_COLUMNS = range(2, 7)
_MAX_TIMELINE_RUNS = 200


def format_json(statuses: Sequence[ShotStatus]) -> str:
    fields = {FORMAT_KEY: FORMAT_VERSION, "states": _count_states(statuses), "shots": [x.to_json() for x in statuses]}
    return json.dumps(fields, indent=1)


def format_table(statuses: Sequence[ShotStatus]) -> str:
    """One row for each shot, then the first cause of each error, failure or block, then the totals."""
    labels = [_escape_controls(label) for label in _make_labels(statuses)]
    rows = [_COLUMNS, *((label, *_list_cells(status)) for label, status in zip(labels, statuses, strict=True))]
    widths = [max(map(_measure_width, column)) for column in zip(*rows, strict=True)]
    lines = []
    for row in rows:
        paddings = (" " * (width - _measure_width(cell)) for cell, width in zip(row, widths, strict=True))
        cells = enumerate(zip(row, paddings, strict=True))
        lines.append("  ".join(pad + x if i in _NUMERIC_COLUMNS else x + pad for i, (x, pad) in cells).rstrip())
    lines.append("")
    for label, status in zip(labels, statuses, strict=True):
        if status.state in (ShotState.ERROR, ShotState.FAILED, ShotState.BLOCKED):
            lines += [f"{label}: {_escape_controls(detail)}" for detail in status.list_details()[:1]]
    totals = ", ".join(f"{count} {state}" for state, count in _count_states(statuses).items())
    return "\n".join([*lines, f"{len(statuses)} shot{'' if len(statuses) == 1 else 's'}: {totals}"])


def check_page_path(path: Path, overwrite: bool) -> None:
    """Raise InputError unless `path` is an HTML name, and is new, a status page, or to be overwritten."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError("the page's name must end in .html; for JSON, redirect the output of --json", path)
    try:
        with path.open("rb") as file:
            start = file.read(1000)
    except OSError:
        return
    if start and _GENERATOR_TAG not in start and not overwrite:
        cause, hint = "the file exists and is not a status page", "; choose another name, or pass --overwrite"
        raise InputError(cause, path, code=ErrorCode.OUTPUT_EXISTS, hint=hint)


def write_page(path: Path, statuses: Sequence[ShotStatus]) -> None:
    import jinja2

    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    options: dict[str, Any] = {"undefined": jinja2.StrictUndefined, "trim_blocks": True, "lstrip_blocks": True}
    template = jinja2.Environment(loader=loader, autoescape=True, **options).get_template("page.html")
    text = template.render(
        rows=zip(_make_labels(statuses), statuses, strict=True),
        shot_count=len(statuses),
        state_counts=_count_states(statuses),
        created=datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC"),
        describe_qc=_describe_qc,
        describe_version=_describe_version,
        list_runs=_list_state_runs,
        format_url=lambda target: links.format_url(target, path.parent),
    )
    # File names may contain surrogates, which UTF-8 cannot encode.
    write_text(path, text.encode(errors="replace").decode())


def _count_states(statuses: Sequence[ShotStatus]) -> dict[str, int]:
    counts = Counter(status.state for status in statuses)
    return {state: counts[state] for state in ShotState if counts[state]}


def _make_labels(statuses: Sequence[ShotStatus]) -> list[str]:
    """Return each shot's name, or its file's path if another shot has that name."""
    counts = Counter(status.name for status in statuses)
    return [status.name if counts[status.name] == 1 else os.fspath(status.file) for status in statuses]


def _list_cells(status: ShotStatus) -> list[str]:
    frame_lists = [status.marked_frames, *(status.frames_by_state[x] for x in ("rendered", "stale", "failed"))]
    is_known = any(status.frames_by_state.values())
    counts = [str(len(frames)) if is_known else "-" for frames in frame_lists]
    return [status.state, str(len(status.frames) or "-"), *counts, _describe_qc(status), _describe_version(status)]


def _describe_qc(status: ShotStatus) -> str:
    if not (qc := status.qc):
        return "-"
    counts = {"blocking": qc.blocking_count, "warning" if qc.warning_count == 1 else "warnings": qc.warning_count}
    text = ", ".join(f"{count} {noun}" for noun, count in counts.items() if count)
    if qc.is_current:
        return text or "passed"
    return f"{text} (out of date)" if text else "out of date"


def _describe_version(status: ShotStatus) -> str:
    version = status.published
    return version.path.name + ("" if version.is_current else " (out of date)") if version else "-"


def _list_state_runs(status: ShotStatus) -> list[tuple[str, int]]:
    """Return the state and length of each run of frames, or of each state if there are too many runs to draw."""
    states = sorted((frame, state) for state, frames in status.frames_by_state.items() for frame in frames)
    runs = [(state, len(list(run))) for state, run in itertools.groupby(state for _, state in states)]
    totals = [(state, len(frames)) for state, frames in status.frames_by_state.items() if frames]
    return runs if len(runs) <= _MAX_TIMELINE_RUNS else totals


def _escape_controls(text: str) -> str:
    """Keep a name's line breaks and escape sequences from acting on the terminal."""
    return "".join(repr(x)[1:-1] if unicodedata.category(x) == "Cc" else x for x in text)


def _measure_width(text: str) -> int:
    return sum(0 if unicodedata.combining(x) else 1 + (unicodedata.east_asian_width(x) in "WF") for x in text)
