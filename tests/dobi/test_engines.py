"""Engine selection: on the command line, per wire, and in shot files opened by release 0.1.0."""

import io
import json
import subprocess
import sys
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from tests.dobi.factories import compute_copied_fraction, compute_match_fraction
from tests.render.test_shot_files import build_shot, make_vertical_spline
from tests.shots import assert_cli_succeeds, expect_cli_error, make_shot, read_parts
from unwire.render import render
from unwire.shot import Settings, Wire, load, save

RELEASE = "92c4086"
ROOT = Path(__file__).parents[2]


def read_metadata(shot, frame=1001):
    header = read_parts(shot.get_path("clean", frame))[0][0]
    return {name.removeprefix("unwire/"): value for name, value in header.items() if "unwire/" in name}


def test_metadata_records_engine_and_grain(tmp_path):
    shot = make_shot(tmp_path, 1)
    for options, engine in (([], "raformer"), (["--engine", "dobi"], "dobi")):
        assert_cli_succeeds(*shot.get_render_arguments(), *options)
        assert (read_metadata(shot)["engine"], "model" in read_metadata(shot)) == (engine, engine == "raformer")
    assert_cli_succeeds(*shot.get_render_arguments(), "--engine", "dobi", "--grain", "match")
    assert read_metadata(shot)["engine"] == "dobi+grain"


def test_unknown_engine_is_rejected(tmp_path, capfd):
    line = expect_cli_error(capfd, *make_shot(tmp_path, 1).get_render_arguments(), "--engine", "dobby")
    assert "dobby" in line and "raformer" in line


def test_new_shot_stores_engine_and_adds_no_grain(tmp_path):
    shot = make_shot(tmp_path, 3, grain=0.02, kind="float")
    path = tmp_path / "a.unwire"
    assert_cli_succeeds(
        "new", *shot.get_render_arguments()[1:4], "--output", shot.get_path("clean"), "--engine", "dobi", "-o", path
    )
    assert_cli_succeeds("render", path)
    assert load(path).settings.grain == "match" and compute_copied_fraction(shot, 1002) == 1


def test_engine_is_per_wire_and_dobi_is_composited_last(tmp_path):
    shot = make_shot(tmp_path, 3, grain=0.01, kind="float", thickness=0)
    columns = np.arange(128)
    wires = Wire("a", make_vertical_spline(60, width=8), engine="dobi"), Wire("b", make_vertical_spline(66, width=8))
    mixed = build_shot(shot, *wires, settings=Settings(grow=0, removal="all"))
    render(mixed, frames=[1002])
    result = shot.read("clean", 1002)
    unmasked = [shot.read("plate", frame)[:, (columns < 56) | (columns >= 70)].reshape(-1, 3) for frame in shot.truth]
    assert compute_match_fraction(result[:, 56:64].reshape(-1, 3), unmasked) == 1
    assert compute_match_fraction(result[:, 64:70].reshape(-1, 3), unmasked) < 0.05
    assert read_metadata(shot, 1002)["engine"] == "dobi,raformer"
    assert render(replace(mixed, wires=wires[::-1]), frames=[1002]) == []
    swapped = replace(wires[0], engine=None), replace(wires[1], engine="dobi")
    assert render(replace(mixed, wires=swapped), frames=[1002]) != []


def test_engine_option_overrides_every_wire(tmp_path):
    shot = make_shot(tmp_path, 1)
    save(build_shot(shot, Wire("a", make_vertical_spline(64), engine="raformer")), tmp_path / "a.unwire")
    assert_cli_succeeds("render", tmp_path / "a.unwire", "--engine", "dobi")
    assert read_metadata(shot)["engine"] == "dobi"


def test_attention_records_source_frames(tmp_path):
    shot = make_shot(tmp_path, 5)
    options = "--engine", "dobi", "--frames", 1003, "--grow", 0
    assert_cli_succeeds(*shot.get_render_arguments(), *options, "--attention", shot.get_path("attention"))
    [(header, channels)] = read_parts(shot.get_path("attention", 1003))
    assert sorted(channels) == [*"ABGR", "error.expected"] and channels["A"].sum() == shot.holes[1003].sum()
    assert channels["G"][channels["A"] > 0].mean() > 0.95
    for tile in json.loads(header["unwire/attention"])["tiles"]:
        assert abs(sum(entry["weight"] for entry in tile["stack"]) - 1) < 0.01 and tile["confidence"] > 0.5


@pytest.fixture(scope="module")
def resave_with_release(tmp_path_factory):
    """Return a function that loads and saves a shot file with release 0.1.0, and returns the completed process."""
    archive = subprocess.run(["git", "archive", "--format=zip", f"{RELEASE}:engine"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("needs the repository's history, for release 0.1.0")
    zipfile.ZipFile(io.BytesIO(archive.stdout)).extractall(directory := tmp_path_factory.mktemp("released"))
    script = "import sys, pathlib, unwire.shot as s; path = pathlib.Path(sys.argv[1]); s.save(s.load(path), path)"
    return lambda path: subprocess.run(
        [sys.executable, "-E", "-S", "-c", script, path], cwd=directory, capture_output=True, text=True
    )


@pytest.mark.parametrize(
    ("settings", "engine", "expected_error"),
    [
        (Settings(), "dobi", 'wires["a"]: unknown field "engine"'),
        (Settings(engine="dobi"), None, 'settings: unknown field "engine"'),
        (Settings(), None, None),
    ],
)
def test_0_1_0_opens_new_file_unless_it_names_an_engine(
    tmp_path, resave_with_release, settings, engine, expected_error
):
    shot = make_shot(tmp_path, 0)
    path = tmp_path / "a.unwire"
    save(build_shot(shot, Wire("a", make_vertical_spline(64), engine=engine), settings=settings), path)
    saved = path.read_bytes()
    process = resave_with_release(path)
    assert (process.returncode and expected_error in process.stderr) if expected_error else not process.returncode
    assert path.read_bytes() == saved
