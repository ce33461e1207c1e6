"""Movies as plates and mattes, through the commands."""

import json
import subprocess
import sys

import numpy as np
import pytest

from tests.farm.factories import isolate_from_schedulers, run_task, submit_job
from tests.plates.movies import write_movie
from tests.shots import assert_cli_succeeds, expect_cli_error, make_shot, run_cli
from unwire.plates.plate import Plate
from unwire.plates.samples import to_float
from unwire.status.show import read_statuses

QUICK = "--engine", "dobi", "--removal", "all", "--grow", "1"


@pytest.fixture
def shot(tmp_path):
    shot = make_shot(tmp_path, 3)
    write_movie(tmp_path / "plate.mov", [shot.read("plate", frame) for frame in shot.truth], "prores")
    write_movie(tmp_path / "matte.mp4", [np.dstack([hole.astype(np.float32)] * 3) for hole in shot.holes.values()])
    return shot


def make_shot_file(directory, output):
    inputs = directory / "plate.mov@1001", "--matte", directory / "matte.mp4@1001"
    assert_cli_succeeds("new", *inputs, "-o", directory / "a.unwire", "--output", directory / output, *QUICK)
    return directory / "a.unwire"


@pytest.mark.parametrize("suffix", ["exr", "png", "tif", "dpx"])
def test_result_is_the_decoded_movie_without_the_wire(shot, tmp_path, suffix, capfd):
    shot_file = make_shot_file(tmp_path, output := f"clean.####.{suffix}")
    assert_cli_succeeds("render", shot_file)
    plate, result = Plate(tmp_path / "plate.mov@1001", result=output), Plate(tmp_path / output)
    for frame, hole in shot.holes.items():
        before, after = plate.read(frame).colour.pixels, result.read(frame).colour.pixels
        columns = np.flatnonzero(hole.any(axis=0))
        assert np.array_equal(before[:, : columns[0] - 3], after[:, : columns[0] - 3])
        assert to_float(after)[hole].mean() < 0.3 < 0.6 < to_float(before)[hole].min()
    assert result.encoding.name == ("linear" if suffix == "exr" else "sRGB")
    assert_cli_succeeds("render", shot_file)
    assert "Up to date: 3 frames" in capfd.readouterr().out
    run_cli("qc", shot_file, "--no-detector")
    checks = {finding["check"] for finding in json.loads((tmp_path / "a.qc/qc.json").read_text())["findings"]}
    assert not checks & {"format", "metadata", "channels", "windows", "outside", "stale", "damaged"}
    assert_cli_succeeds("publish", shot_file, "--to", tmp_path / "paint", "--accept", "test")
    assert read_statuses([shot_file])[0].state == "published"


def test_changed_movie_makes_frames_stale_and_is_never_an_output(shot, tmp_path, capfd):
    shot_file = make_shot_file(tmp_path, "clean.####.exr")
    assert_cli_succeeds("render", shot_file)
    write_movie(tmp_path / "plate.mov", [shot.read("plate", frame) * 0.9 for frame in shot.truth], "prores")
    assert read_statuses([shot_file])[0].frames_by_state["stale"] == [1001, 1002, 1003]
    assert "clean.####.exr" in expect_cli_error(capfd, "render", shot_file, "-o", tmp_path / "clean.mov")
    line = expect_cli_error(capfd, "review", shot_file, "-o", tmp_path / "matte.mp4", "--overwrite")
    assert "one of the inputs" in line


def test_farm_task_gives_the_local_result_and_notices_a_changed_movie(shot, tmp_path, monkeypatch, capfd):
    isolate_from_schedulers(monkeypatch, tmp_path)
    shot_file = make_shot_file(tmp_path, "clean.####.exr")
    assert_cli_succeeds("render", shot_file, "-o", shot.get_path("local"))
    job = submit_job(shot_file)
    assert run_task("render", job) == 0
    assert shot.read_file_bytes("clean") == shot.read_file_bytes("local") != {}
    assert [status.frames_by_state["rendered"] for status in read_statuses([tmp_path])] == [[1001, 1002, 1003]]
    write_movie(tmp_path / "plate.mov", [shot.read("plate", frame) * 0.9 for frame in shot.truth], "prores")
    assert run_task("render", job) == 2 and "changed since the job was submitted" in capfd.readouterr().err


def test_commands_do_not_import_pyav_for_image_sequences():
    modules = "unwire.cli.main, unwire.render, unwire.qc.run, unwire.status.shot_status, unwire.farm.task"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'av' not in sys.modules"], check=True)
