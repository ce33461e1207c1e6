"""Linking findings over time, deciding candidates, and grouping them into defects."""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

from unwire.errors import InputError
from unwire.imaging.window import Window
from unwire.qc.findings import Finding, FrameResult
from unwire.qc.report import Report, parse_report, serialize_report
from unwire.qc.summary import format_totals, group_findings, list_other_lines
from unwire.qc.tracks import resolve_candidates

DISPLAY = Window(0, 0, 1000, 500)


def create_wire(frame, x, strength=2.0, cause="ghost"):
    line = (x, 0.0), (x + 10, 400.0)
    box = Window(int(x), 0, 10, 400)
    return Finding("wire", "block", "", box, strength, None, frame, id=f"{frame} {x}", cause=cause, line=line, width=4)


def create_report(candidates, findings=(), frame_count=30):
    results = [
        FrameResult(
            frame,
            None,
            "",
            "",
            tuple(x for x in findings if x.frame == frame),
            candidates=tuple(x for x in candidates if x.frame == frame),
        )
        for frame in range(frame_count)
    ]
    return Report("shot", Path("/p"), Path("/r"), DISPLAY, resolve_candidates(results, DISPLAY), "1", "")


def list_defects(report):
    return [(group.worst.cause or group.worst.check, group.frames) for group in group_findings(report)]


def test_two_close_wires_and_a_later_one_are_three_defects_worst_first():
    wires = [create_wire(frame, x + 5 * frame, x / 50) for frame in range(8) for x in (100, 115)]
    wires += [create_wire(frame, 140, 5) for frame in (20, 21)]
    report = create_report(wires)
    assert [(x.frames, x.worst.strength) for x in group_findings(report)] == [("20-21", 5), ("0-7", 2.3), ("0-7", 2)]
    assert format_totals(report) == "Failed: 3 blocking"


@pytest.mark.parametrize(
    ("cause", "strengths", "expected"),
    [
        ("ghost", [0.7, 0.7, 0.7, 0.7], []),
        ("ghost", [0.7, 1.5, 0.7, 0.7], [("ghost", "1")]),
        ("ghost", [1.5, 0.7, 1.5, 0.7, 0.7, 0.7], [("ghost", "0-3")]),
        ("streak", [1.5], []),
        ("streak", [2.5], [("streak", "0")]),
        ("streak", [1.5, 0.5], [("streak", "0")]),
        ("unmarked", [0.7, 0.3, 11, 0.7, 0.3, 0.3], []),
        ("unmarked", [0.7, 11, 11, 11, 0.3, 0.7], [("unmarked", "0-5")]),
    ],
)
def test_adjacent_frames_decide_weak_evidence(cause, strengths, expected):
    report = create_report([create_wire(frame, 100, value, cause) for frame, value in enumerate(strengths)])
    assert list_defects(report) == expected
    assert len(list_other_lines(report)) == (cause == "unmarked" and not expected)


def test_a_wire_whose_matte_stops_blocks_for_as_long_as_it_is_visible():
    lines = [create_wire(0, 100, 11, "dropped"), *(create_wire(frame, 100, 0.3, "unmarked") for frame in range(1, 30))]
    assert list_defects(create_report(lines)) == [("dropped", "0-29")]


def test_only_a_finding_along_the_wire_joins_its_group():
    along = Finding("colour", "block", "", Window(98, 50, 14, 200), 3, frame=1, id="along")
    elsewhere = replace(along, box=Window(600, 50, 14, 200), id="elsewhere")
    colour, wire = group_findings(create_report([create_wire(1, 100)], [along, elsewhere]))
    assert (colour.findings, wire.symptoms) == ([elsewhere], [along])


@pytest.mark.parametrize("seed", range(5))
def test_every_finding_is_in_one_defect_and_survives_storage(seed):
    rng = random.Random(seed)
    causes = "ghost", "streak", "short", "dropped", "unmarked"
    wires = [
        create_wire(rng.randrange(30), rng.uniform(0, 200), rng.uniform(0.3, 2), rng.choice(causes)) for _ in range(80)
    ]
    report = create_report(wires)
    assert sorted(x.id for group in group_findings(report) for x in group.findings) == sorted(
        x.id for x in report.findings
    )
    stored = parse_report(json.dumps(serialize_report(report, Path("/"))).encode(), Path("/qc.json"))
    assert resolve_candidates(stored.frame_results, DISPLAY) == stored.frame_results == report.frame_results


@pytest.mark.parametrize("line", [[], [[0, 0]], [[0, 0], [1]], [[0, 0], ["1", 2]], 3])
def test_an_invalid_line_is_an_input_error(line):
    fields = serialize_report(create_report([create_wire(0, 100)]), Path("/"))
    fields["findings"][0]["line"] = line
    with pytest.raises(InputError, match=r"qc\.json"):
        parse_report(json.dumps(fields).encode(), Path("/qc.json"))
