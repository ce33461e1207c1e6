"""`unwire restore`, `override` and `wire`, and their results in stereo, on a farm and in QC."""

import json
from dataclasses import replace

import numpy as np
import pytest

from tests.farm.factories import create_shot_file, read_frames, render_locally, run_task, submit_job
from tests.roto.factories import format_nuke_node, format_nuke_square, make_points, make_rectangle
from tests.shots import assert_cli_succeeds, expect_cli_error, make_shot, read_image, run_cli, write_image
from tests.stereo import StereoShot
from unwire.errors import InputError
from unwire.render import render
from unwire.shot import Element, FrameRange, Key, Override, Paint, Settings, Spline, Wire, load, parse_ranges, save

TOP_BOX = "-10,-10 200,24"


@pytest.fixture
def file(tmp_path):
    return create_shot_file(tmp_path, 3, settings=Settings(grow=1, removal="all", engine="dobi"))


def find_changes(file, frame):
    plate, result = (read_image(file.parent / f"{name}.{frame}.exr") for name in ("plate", "out/clean"))
    return (plate != result).any(axis=2)


def list_qc_checks(file):
    run_cli("qc", file)
    return {
        finding["check"] for finding in json.loads(file.with_suffix(".qc").joinpath("qc.json").read_bytes())["findings"]
    }


def test_restore_strokes_accumulate_in_one_override(file, capfd):
    assert_cli_succeeds("restore", file, "--box", TOP_BOX, "--frames", "1001,1003")
    assert_cli_succeeds("restore", file, "--stroke", "0,4 128,4", "--hardness", 1, "--erase", "--frames", 1003)
    assert '"restore1": restore; 2 marks' in capfd.readouterr().out
    assert len(load(file).overrides) == 1
    assert_cli_succeeds("render", file)
    rows = [find_changes(file, frame).any(axis=1)[[5, 20, 40]].tolist() for frame in (1001, 1002, 1003)]
    assert rows == [[False, False, True], [True, True, True], [True, False, True]]


def test_roto_file_is_a_region(file, tmp_path):
    (tmp_path / "face.nk").write_text(format_nuke_node(format_nuke_square("face", 10, 110)))
    assert_cli_succeeds("restore", file, "--roto", tmp_path / "face.nk", "--frames", 1002)
    assert_cli_succeeds("render", file)
    assert [find_changes(file, frame)[6:22].any() for frame in (1001, 1002)] == [True, False]


def test_override_is_created_changed_listed_and_deleted(file, capfd):
    assert_cli_succeeds("override", file, "--name", "belt", "--grow", 4, "--exclude", 1001, "--polygon", "0,0 9,0 9,9")
    assert_cli_succeeds("override", file, "--name", "belt", "--exclude", 1003, "--unset", "grow", "--grain", 0)
    assert_cli_succeeds("override", file, "--engine", "raformer", "--frames", "1001,1003-end", "--disable")
    belt, other = load(file).overrides
    assert belt == Override("belt", belt.region, grain=0, excluded_references=(1001, 1003))
    assert other == Override("override1", None, parse_ranges("1001,1003-end"), False, engine="raformer")
    capfd.readouterr()
    assert_cli_succeeds("override", file)
    assert capfd.readouterr().out.splitlines() == [
        '"belt": grain 0.0; exclude 1001,1003; 1 mark; every frame',
        '"override1": engine raformer; whole image; frames 1001,1003-end; disabled',
    ]
    assert_cli_succeeds("override", file, "--name", "belt", "--delete")
    assert load(file).overrides == (other,)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["restore"], "give the region"),
        (["restore", "--box", "1,2"], "2 opposite corners"),
        (["restore", "--box", TOP_BOX, "--erase"], "no marks to erase from"),
        (["restore", "--box", TOP_BOX, "--frames", "1-5"], "none of the frames 1001-1003"),
        (["restore", "--box", TOP_BOX, "--view", "left"], 'view "left"'),
        (["restore", "--matte", "absent.####.exr"], "absent"),
        (["override", "--box", TOP_BOX], "would change nothing"),
        (["override", "--grow", "wide"], '"grow" must be'),
        (["override", "--grain", "-1"], '"grain" must be'),
        (["override", "--exclude", "3"], "frame 3"),
        (["override", "--name", "absent", "--delete"], 'no override is named "absent"'),
        (["override", "--name", "absent", "--unset", "grow"], "would change nothing"),
        (["wire", "rig", "--lifetime", "5-"], "cannot read the frame range"),
        (["wire", "rig", "--attach", "0,0 9,0 9,9"], "together"),
        (["wire", "rig", "--attach", "0,0 9,0 9,9", "--frame", 1001], 'only a "spline"'),
    ],
    ids=str,
)
def test_bad_arguments_leave_the_shot_file_unchanged(file, capfd, arguments, message):
    contents = file.read_bytes()
    assert message in expect_cli_error(capfd, arguments[0], file, *arguments[1:])
    assert file.read_bytes() == contents


def test_engine_option_replaces_the_engine_of_overrides(file):
    assert_cli_succeeds("override", file, "--engine", "raformer")
    assert_cli_succeeds("render", file, "--engine", "dobi")
    assert render(replace(load(file), overrides=())) == []


def test_attached_shape_is_fully_replaced_on_the_frames_of_the_lifetime(tmp_path):
    files = make_shot(tmp_path, 4)
    keys = [Key(frame, make_points((x, -10), (x, 30), width=2)) for frame, x in ((1001, 80), (1004, 110))]
    file = create_shot_file(
        tmp_path,
        4,
        wires=(Wire("left", Spline(keys), grow=0),),
        settings=Settings(shutter=0, removal="wire", engine="dobi"),
    )
    assert_cli_succeeds("wire", file, "left", "--attach", "75,30 85,30 85,40 75,40", "--frame", 1001)
    assert_cli_succeeds("wire", file, "left", "--lifetime", "1001,1003-end")
    assert_cli_succeeds("matte", file, "--grown", "-o", files.get_path("hole"))
    for frame, x in ((1001, 80), (1002, None), (1003, 100), (1004, 110)):
        expected = np.zeros((64, 128), bool)
        if x:
            expected[30:40, x - 5 : x + 5] = True
        assert np.array_equal(files.read("hole", frame)[32:, :, 0] > 0, expected[32:])
    assert_cli_succeeds("wire", file, "left", "--detach")
    assert load(file).wires[0].attachments == ()


def test_region_belongs_to_one_view_of_a_stereo_plate(tmp_path):
    stereo = StereoShot(tmp_path)
    assert_cli_succeeds(*stereo.get_new_arguments(), "--engine", "dobi", "--removal", "all")
    assert_cli_succeeds("restore", stereo.file, "--box", TOP_BOX, "--view", "right", "--frames", 1002)
    assert_cli_succeeds("restore", stereo.file, "--box", TOP_BOX, "--frames", 1003)
    shot = load(stereo.file)
    assert [override.view for override in shot.overrides] == ["right", "left"]
    render(shot)
    restored = [
        (frame, view)
        for frame, view in stereo.truth
        if np.array_equal(stereo.read(frame, view)[:24], stereo.get_plate(frame, view)[:24])
    ]
    assert restored == [(1002, "right"), (1003, "left")]
    assert len(render(shot.with_override(Override("both", frames=FrameRange(1001, 1001), restore=True)))) == 1
    assert all(np.array_equal(stereo.read(1001, view), stereo.get_plate(1001, view)) for view in ("left", "right"))
    with pytest.raises(InputError, match='override "face" names none of them'):
        render(shot.with_override(Override("face", Paint((Element(make_rectangle(0, 0, 9, 9)),)), restore=True)))


def test_farm_job_copies_a_matte_region(file, tmp_path):
    write_image(region := tmp_path / "region.exr", np.arange(64)[:, None].repeat(128, 1) < 24)
    assert_cli_succeeds("restore", file, "--matte", region, "--frames", 1002)
    assert_cli_succeeds("override", file, "--grow", 3, "--exclude", 1003, "--box", "0,40 128,64")
    expected = render_locally(file, tmp_path / "local")
    job = submit_job(file)
    region.unlink()
    assert run_task("render", job) == 0
    assert read_frames(tmp_path / "out") == expected
    assert not find_changes(file, 1002)[:24].any()


def test_qc_allows_the_changes_of_a_local_grow(file):
    assert_cli_succeeds("override", file, "--grow", 20, "--box", TOP_BOX)
    assert_cli_succeeds("render", file)
    assert find_changes(file, 1002)[5].sum() > 40
    assert not list_qc_checks(file) & {"outside", "stale"}
    save(load(file).with_override(Override("note", grain=1, frames=FrameRange(1002, 1002))), file)
    assert "stale" in list_qc_checks(file)
    save(replace(load(file), overrides=()), file)
    assert "outside" in list_qc_checks(file)
