"""Tasks that are killed, retried, and run twice at once."""

import json
import random
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.farm.factories import create_shot_file, edit_shot_file, read_frames, render_locally, submit_job
from tests.shots import read_image, write_image
from unwire.plates import output_files
from unwire.plates.plate import Plate
from unwire.qc.report_directory import ReportDirectory
from unwire.shot import load

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the node forks")


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    command = [
        sys.executable,
        "-P",
        Path(__file__).with_name("node.py"),
        create_shot_file(tmp_path_factory.mktemp("warm"), 3),
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:

        def run_tasks(*tasks):
            process.stdin.write(json.dumps(tasks, default=str).encode() + b"\n")
            process.stdin.flush()
            return json.loads(process.stdout.readline())

        yield run_tasks


def create_shot_in_format(kind, directory, count):
    file = create_shot_file(directory, count)
    if kind != "exr":
        for path in list(directory.glob("plate.*.exr")):
            write_image(path.with_suffix(f".{kind}"), read_image(path), kind="uint16", DateTime="")
        edit_shot_file(file, plate=directory / f"plate.####.{kind}", output=directory / f"out/clean.####.{kind}")
    return file


def choose_kill_point(rng):
    number = int(rng.choice([signal.SIGKILL, signal.SIGTERM]))
    at_step = {"step": rng.randint(1, 6)}
    at_time = {"seconds": rng.uniform(0.01, 0.25)}
    return rng.choice([at_step, at_step, at_time, {"size": rng.randint(100, 20_000)}]) | {"signal_number": number}


@pytest.mark.parametrize(("kind", "kill_count"), [("exr", 20), ("dpx", 4)])
def test_randomly_killed_and_retried_tasks_match_local_render(tmp_path, node, kind, kill_count):
    rng = random.Random(8)
    file = create_shot_in_format(kind, tmp_path, 12)
    out = tmp_path / "out"
    expected = render_locally(file, tmp_path / "local")
    job = submit_job(file)
    chunks = {first: ["render", job, f"--frames={first}-{first + 3}"] for first in (1001, 1005, 1009)}
    exit_codes = []
    while len(exit_codes) < kill_count or not {-signal.SIGKILL, 128 + signal.SIGTERM} <= set(exit_codes):
        partial_files = set(out.rglob("*.partial"))
        first = rng.choice(list(chunks))
        # Delete two frames, so that the task has work to interrupt even if the last attempt finished.
        for frame in rng.sample(range(first, first + 4), 2):
            (out / f"clean.{frame}.{kind}").unlink(missing_ok=True)
        (code,) = node({"arguments": chunks[first], **choose_kill_point(rng)})
        assert code in (0, -signal.SIGKILL, -signal.SIGXFSZ, -signal.SIGTERM, 128 + signal.SIGTERM)
        assert read_frames(out).items() <= expected.items()
        assert code < 0 or set(out.rglob("*.partial")) == partial_files
        exit_codes += [code] if code else []
    for chunk in chunks.values():
        assert node({"arguments": chunk}, {"arguments": chunk}) == [0, 0]
    assert read_frames(out) == expected
    assert {output_files.inspect_output(out / name, 0, "repair")[0] for name in expected} == {
        output_files.OutputState.UNMODIFIED
    }


@pytest.mark.parametrize("kind", ["exr", "tif"])
def test_concurrent_duplicate_render_and_qc_tasks_succeed(tmp_path, node, kind):
    file = create_shot_in_format(kind, tmp_path, 6)
    expected = render_locally(file, tmp_path / "local")
    job = submit_job(file)
    assert node(*[{"arguments": ["render", job]}] * 2) == [0, 0]
    assert read_frames(tmp_path / "out") == expected
    assert {output_files.inspect_output(tmp_path / "out" / name, 0, "repair")[0] for name in expected} == {
        output_files.OutputState.UNMODIFIED
    }
    if kind == "exr":
        assert node({"arguments": ["qc", job], "signal_number": int(signal.SIGKILL), "step": 7}) == [-signal.SIGKILL]
        assert node(*[{"arguments": ["qc", job]}] * 2) == [0, 0]
        directory = ReportDirectory.for_shot_file(file)
        contexts = [result.context_digest for result in directory.load().frame_results]
        assert [directory.read_heat_map_context(frame) for frame in range(1001, 1007)] == contexts


def test_concurrent_writers_with_different_pixels_keep_valid_metadata(tmp_path, monkeypatch):
    plate = Plate(load(create_shot_in_format("png", tmp_path, 2)).plate)
    path = tmp_path / "clean.1001.png"
    write_text = output_files.write_text

    def write_then_race(*arguments):
        write_text(*arguments)
        monkeypatch.setattr(output_files, "write_text", write_text)
        output_files.write_frame(path, plate.read(1002), [], {"by": "the fast task"}, None)

    monkeypatch.setattr(output_files, "write_text", write_then_race)
    output_files.write_frame(path, plate.read(1001), [], {"by": "the slow task"}, None)
    assert output_files.inspect_output(path, 1001, "repair") == (
        output_files.OutputState.UNMODIFIED,
        {"by": "the slow task"},
    )
