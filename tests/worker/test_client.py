import io
import os
import queue
import sys
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import pytest

from unwire.client import Engine, Worker, protocol
from unwire.client.launch import PYTHON_VARIABLE, clean_environment
from unwire.demo.scene import Scene
from unwire.errors import MachineError
from unwire.shot import Dab, Element, Key, Override, Paint, Point, Shot, Spline, Stroke, Wire


def make_wire(name, x=10):
    return Wire(name, Spline((Key(1, (Point(x, 0.1, 3), Point(x, 50, 3))),)))


def round_trip(message):
    protocol.write(pipe := io.BytesIO(), message)
    return protocol.read(io.BytesIO(pipe.getvalue()))


def test_shot_diff_contains_only_changed_wires():
    before = Shot(Path("é $x/a.####.exr"), wires=(make_wire("a"), make_wire("b"), make_wire("c")))
    after = replace(before, layer="left", wires=(before.wires[2], make_wire("b", 20)))
    diff = round_trip(protocol.diff_shot(before, after))
    assert diff["wires"] == [make_wire("b", 20)]
    assert (
        protocol.apply_shot_diff(protocol.apply_shot_diff(None, round_trip(protocol.diff_shot(None, before))), diff)
        == after
    )


def test_shot_diff_omits_unchanged_leading_strokes():
    strokes = tuple(Element(Stroke((Dab(x, 5),), 9)) for x in range(4))
    shots = [Shot(Path("a"), wires=(Wire("p", Paint(elements)),)) for elements in (strokes[:3], strokes, strokes[::2])]
    for (before, after), sent in zip(pairwise(shots), (strokes[3:], strokes[2:3]), strict=True):
        diff = round_trip(protocol.diff_shot(before, after))
        assert diff["wires"][0].source.elements == sent
        assert protocol.apply_shot_diff(before, diff) == after


def test_truncated_or_invalid_message_raises():
    protocol.write(pipe := io.BytesIO(), {"pixels": b"1234"})
    with pytest.raises(EOFError):
        protocol.read(io.BytesIO(pipe.getvalue()[:-1]))
    with pytest.raises(protocol.ProtocolError):
        protocol.read(io.BytesIO(b"Welcome to the studio's Python\n"))


def test_host_paths_are_removed_from_engine_environment(tmp_path):
    host = tmp_path / "Nuke16"
    others = [str(tmp_path / "cuda"), str(tmp_path / "Nuke16-plugins")]
    libraries = os.pathsep.join([str(host), str(host / "lib"), *others])
    environment = {
        "PYTHONPATH": "a",
        "PYTHONHOME": "b",
        "QT_PLUGIN_PATH": "c",
        "OCIO": "d",
        "LD_LIBRARY_PATH": libraries,
    }
    expected = {"OCIO": "d", "LD_LIBRARY_PATH": os.pathsep.join(others), "PYTHONNOUSERSITE": "1"}
    assert clean_environment(environment, host) == expected


def test_host_executable_is_never_used_as_interpreter(monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "executable", str(tmp_path / "Nuke16.0"))
    monkeypatch.delenv(PYTHON_VARIABLE, raising=False)
    with pytest.raises(MachineError, match=PYTHON_VARIABLE):
        Engine().start()


def test_worker_started_from_host_survives_invalid_requests_and_exits_on_close(monkeypatch, tmp_path):
    Scene(64, 36).write(7, tmp_path / "a.0007.exr", tmp_path / "matte.exr")
    (tmp_path / "numpy.py").write_text("raise SystemExit('the wrong numpy')")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv(PYTHON_VARIABLE, sys.executable)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "Nuke16.0"))
    replies = queue.Queue()
    shot = Shot(tmp_path / "a.####.exr")
    worker = Worker(Engine(device="cpu"), replies.put, replies.put)

    def send_request(service, **fields):
        worker.send({"id": 1, "do": service, **fields}, shot)
        return replies.get(timeout=120)

    assert "unknown service 'dance'" in send_request("dance")["error"]
    assert "internal error in Unwire" in send_request("probe")["error"]
    assert "frame 9: the file is missing" in send_request("probe", frame=9, x=0, y=0, result=False)["error"]
    assert send_request("describe")["frames"] == [7]
    if (files := Path(f"/proc/{worker.pid}/fd")).exists():
        assert not any(str(descriptor.readlink()).startswith("socket") for descriptor in files.iterdir())
    worker.close()
    worker.wait()
    assert replies.empty()


@pytest.mark.skipif(os.name == "nt", reason="the fake engine is a shell script")
def test_worker_startup_failure_reports_last_stderr_line(tmp_path):
    (python := tmp_path / "python").write_text("#!/bin/sh\necho 'No module named unwire' >&2\nexit 1\n")
    python.chmod(0o755)
    replies = queue.Queue()
    Worker(Engine(python), replies.put, replies.put)
    assert replies.get(timeout=120) == "exit code 1: No module named unwire"


def test_shot_diff_omits_unchanged_leading_strokes_of_a_region():
    strokes = tuple(Element(Stroke((Dab(x, 5),), 9)) for x in range(4))
    before = Shot(Path("a"), overrides=(Override("image"), Override("restore", Paint(strokes[:3]), restore=True)))
    after = replace(before, overrides=(replace(before.overrides[1], region=Paint(strokes)), Override("image", grow=2)))
    diff = round_trip(protocol.diff_shot(before, after))
    assert len(diff["shot"]["overrides"][0]["paint"]["elements"]) == 1
    assert protocol.apply_shot_diff(before, diff) == after
