"""The JSON and HTML reports, reruns, and accepting findings."""

import json
import os
from dataclasses import replace
from html.parser import HTMLParser

import pytest

from tests.qc.factories import MIDDLE_FRAME, DeliveredShot
from tests.shots import FIRST_FRAME, assert_cli_succeeds, expect_cli_error, make_wire_mask, write_image
from unwire.qc.page import render_page
from unwire.qc.report_directory import ReportDirectory
from unwire.shot import MatteSequence, Wire, load, save

HTML_NAME = '<script>alert("x")</script>'


class ParsedPage(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags = set()
        self.links = []
        self.text = ""
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def shot(tmp_path):
    shot = DeliveredShot(tmp_path, 4)
    shot.inject_defect("step")
    return shot


def run_accept(shot, *arguments):
    assert_cli_succeeds("accept", shot.directory / "qc", *arguments)


def test_page_is_self_contained_and_escapes_user_text(shot):
    shot.inject_defect("blur")
    loaded = load(shot.save().file)
    write_image(shot.directory / "other.exr", make_wire_mask(*shot.holes[FIRST_FRAME].shape, 140))
    wires = replace(loaded.wires[0], name=HTML_NAME), Wire("other", MatteSequence(shot.directory / "other.exr"))
    shot.file = shot.directory / ("a&b.unwire" if os.name == "nt" else "<script>.unwire")
    save(replace(loaded, wires=wires), shot.file)
    assert shot.run_qc_on_shot_file() == 1
    assert shot.get_finding("blur")["wire"] == HTML_NAME
    run_accept(shot, "--all", "--reason", "<img src=x> fine")
    parsed = ParsedPage(shot.page)
    assert "script" not in parsed.tags and all(link.startswith(("data:image/", "#")) for link in parsed.links)
    assert all(text in parsed.text for text in (HTML_NAME, shot.file.stem, "<img src=x> fine", "fine detail"))
    assert sum(link.startswith("data:") for link in parsed.links) >= 5


def test_the_page_of_a_long_shot_is_small(shot):
    shot.run_qc()
    directory = ReportDirectory(shot.directory / "qc")
    report = directory.load()
    defective = report.frame_results[1]
    results = [
        replace(
            defective, frame=frame, findings=tuple(replace(x, frame=frame, id=str(frame)) for x in defective.findings)
        )
        for frame in range(1, 10_001, 2)
    ]
    text = render_page(replace(report, frame_results=tuple(results)), directory.crops)
    assert "1 blocking defect on 5000 of" in text and len(text) < len(shot.page) + 60_000


def test_rerun_checks_only_changed_frames_and_reproduces_the_report(shot, capfd):
    shot.run_qc()
    first = shot.report
    capfd.readouterr()
    for path in shot.directory.glob("*.exr"):
        os.utime(path, (1, 1))
    assert shot.run_qc() == 1
    assert "Checked 0 frames" in capfd.readouterr().out
    assert shot.report | {"created": ""} == first | {"created": ""}
    shot.write_result(MIDDLE_FRAME, shot.truth[MIDDLE_FRAME])
    assert shot.run_qc() == 0
    assert "Frames 1001-1003 on" in capfd.readouterr().out


def test_the_report_does_not_depend_on_threads_or_range(shot):
    shot.run_qc("--threads", 3)
    complete = shot.report
    shot.run_qc("--threads", 1, "--frames", MIDDLE_FRAME, "-o", shot.directory / "part")
    part = json.loads((shot.directory / "part/qc.json").read_text())
    assert (part["findings"], part["frames"]) == (complete["findings"], complete["frames"][1:2])


def test_an_acceptance_lasts_while_the_frame_is_unchanged(shot):
    assert shot.run_qc() == 1
    run_accept(shot, shot.get_finding("colour")["id"], "--reason", "A flash, as in the reference")
    assert shot.report["passed"] and "A flash, as in the reference" in shot.page
    assert shot.run_qc("--frames", FIRST_FRAME) == 0
    assert shot.run_qc() == 0
    assert shot.get_finding("colour")["accepted"]["reason"] == "A flash, as in the reference"
    pixels = shot.read("clean", MIDDLE_FRAME)
    pixels[104, 74] *= 1.01
    shot.write_result(MIDDLE_FRAME, pixels)
    assert shot.run_qc() == 1 and shot.get_finding("colour")["accepted"] is None


def test_accepting_by_check_and_frame_and_withdrawing(shot):
    shot.inject_defect("step", 1004)
    shot.get_path("clean", FIRST_FRAME).unlink()
    shot.run_qc()
    run_accept(shot, "--check", "colour", "--frames", "1001-1003", "--reason", "fine")
    assert [(x["frame"], x["check"]) for x in shot.report["findings"] if x["accepted"]] == [(MIDDLE_FRAME, "colour")]
    run_accept(shot, "--all", "--reason", "the rest")
    assert shot.run_qc() == 0 and shot.get_finding("colour")["accepted"]["reason"] == "fine"
    run_accept(shot, "--frames", 1004, "--withdraw")
    assert shot.run_qc() == 1 and shot.report["counts"] == {"block": 1, "warn": 0, "accepted": 2}


def test_accept_requires_a_report_a_finding_and_a_reason(shot, capfd):
    directory = shot.directory / "qc"
    assert "run `unwire qc` first" in expect_cli_error(capfd, "accept", directory, "--all", "--reason", "x")
    shot.run_qc()
    assert "say which" in expect_cli_error(capfd, "accept", directory, "--reason", "x")
    assert "--reason" in expect_cli_error(capfd, "accept", directory, "--all")
    assert "reason must not be empty" in expect_cli_error(capfd, "accept", directory, "--all", "--reason", " ")
    assert "no finding has the id abc" in expect_cli_error(capfd, "accept", directory, "abc", "--reason", "x")
    assert "no open finding" in expect_cli_error(capfd, "accept", directory, "--check", "slip", "--reason", "x")


@pytest.mark.parametrize(
    ("change", "expected_text"),
    [
        ({"unwire_qc": 2}, "newer Unwire"),
        ({"frames": []}, "frames are missing"),
        ({"findings": [3]}, "damaged"),
    ],
)
def test_invalid_report_is_input_error(shot, capfd, change, expected_text):
    shot.run_qc()
    (shot.directory / "qc/qc.json").write_text(json.dumps(shot.report | change))
    assert expected_text in expect_cli_error(capfd, "accept", shot.directory / "qc", "--all", "--reason", "x")
