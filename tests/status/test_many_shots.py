"""Commands that take many shots."""

import pytest

from tests.shots import assert_cli_succeeds, expect_cli_error, run_cli
from tests.status.factories import make_shot_file


@pytest.fixture
def show(tmp_path):
    for name in ("sh010", "sh020", "sh030"):
        make_shot_file(tmp_path / "show" / name, "shot", 2, is_rendered=False)
    return tmp_path / "show"


def test_commands_continue_after_a_bad_shot_and_summarise(show, capfd):
    matte = (show / "sh020/matte.1002.exr").rename(show / "matte.exr")
    assert run_cli("render", show) == 2
    output = capfd.readouterr().out.splitlines()
    assert output[-1] == "2 of 3 shots succeeded" and output[-3].endswith("shot.unwire: Rendered 2 frames")
    assert output[-2].startswith("FAILED") and "frame 1002: the matte is missing" in output[-2]
    assert run_cli("qc", show / "sh020/shot.unwire", show / "sh030", "--no-detector") == 2
    assert (show / "sh030/shot.qc/qc.json").exists()
    publish = "publish", show, "--to", show / "{shot}/paint", "--accept", "test"
    assert run_cli(*publish) == 1
    matte.rename(show / "sh020/matte.1002.exr")
    assert_cli_succeeds("render", *show.glob("*/shot.unwire"))
    run_cli("qc", show, "--no-detector")
    assert_cli_succeeds(*publish)
    assert "Already published as" in capfd.readouterr().out.splitlines()[-2]
    assert [path.name for path in show.glob("*/paint/*")] == ["v001"] * 3
    assert_cli_succeeds("publish", show, "--to", show.parent / "final")
    assert (show.parent / "final/sh020/v001/manifest.json").exists()


def test_unexpected_error_does_not_stop_other_shots(show, capfd, monkeypatch):
    monkeypatch.setattr("unwire.render.render_steps", lambda *_, **__: 1 / 0)
    assert run_cli("render", show, show / "typo.unwire") == 2
    output = capfd.readouterr().out
    assert output.count("internal error: ZeroDivisionError") == 3 and "0 of 4 shots" in output


def test_shots_cannot_share_an_input_or_output(show, capfd):
    shot_files = sorted(show.glob("*/shot.unwire"))
    assert "--matte is for one shot" in expect_cli_error(capfd, "render", *shot_files, "--matte", "m.####.exr")
    assert "expected one plate" in expect_cli_error(capfd, "render", "my", "plate.####.exr")
    assert run_cli("render", show, "-o", show / "out.####.exr") == 2 and not list(show.glob("out*"))
    for path in shot_files[:2]:
        path.rename(path.with_name("wires.unwire"))
    assert run_cli("render", show, "-o", show / "out/{shot}.####.exr", "--frames", "1001") == 2
    assert [path.name for path in show.glob("out/*.exr")] == ["sh030.1001.exr"]


def test_directory_with_a_matte_option_is_a_plate(show):
    plate = show / "sh010"
    (mattes := show / "mattes").mkdir()
    for path in plate.glob("matte*"):
        path.rename(mattes / path.name)
    assert_cli_succeeds("render", plate, "--matte", mattes, "-o", show / "out/c.####.exr", "--engine", "dobi")
    assert run_cli("qc", plate, show / "out", "--matte", mattes, "-o", show / "qc", "--no-detector") in (0, 1)
    assert (show / "qc/qc.json").exists()
