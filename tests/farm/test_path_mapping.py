"""Path mapping."""

import json
import os
from pathlib import PurePosixPath, PureWindowsPath

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.farm.factories import (
    create_shot_file,
    edit_shot_file,
    expect_task_error,
    read_frames,
    render_locally,
    run_task,
    submit_job,
)
from tests.shots import expect_cli_error
from unwire.errors import InputError
from unwire.farm.path_mapping import PathMapper, Rule, parse_alias, read_rules
from unwire.shot import MatteSequence, Wire

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the destinations are POSIX paths")


def write_rules_file(path, *rules):
    names = "source_path_format", "source_path", "destination_path"
    entries = [dict(zip(names, map(str, rule), strict=True)) for rule in rules]
    path.write_text(json.dumps({"version": "pathmapping-1.0", "path_mapping_rules": entries}))
    return path


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/show/a/p.####.exr", "/mnt/show/a/p.####.exr"),
        ("/show/deep/p.exr", "/fast/p.exr"),
        ("/Show/p.exr", None),
        ("/showreel/p.exr", None),
        ("p:/SHOW/Sh010/P.exr", "/mnt/p/Sh010/P.exr"),
        ("P:\\show\\a\\p.exr", "/mnt/p/a/p.exr"),
        ("P:/other/p.exr", None),
        ("Q:/p.exr", "/mnt/q/p.exr"),
        ("//NAS/Plates/a/p.exr", "Z:/plates/a/p.exr"),
        ("/nas/plates/p.exr", None),
        ("/back/p.exr", "//nas/back/p.exr"),
    ],
)
def test_rules_map_posix_and_windows_paths(tmp_path, path, expected):
    file = write_rules_file(
        tmp_path / "rules.json",
        ("POSIX", "/show/", "/mnt/show"),
        ("POSIX", "/show/deep", "/fast/"),
        ("WINDOWS", "P:\\show", "/mnt/p"),
        ("windows", "Q:", "/mnt/q"),
        ("WINDOWS", "\\\\nas\\plates\\", "Z:\\plates"),
        ("POSIX", "/back", "\\\\nas\\back"),
        ("URI", "s3://bucket", "/bucket"),
    )
    assert PathMapper(rules=read_rules(file)).apply_scheduler_mapping(path) == expected


NAMES = st.lists(st.sampled_from(["a", "A", "ab", "b c", "é"]), max_size=3)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from(["/", "P:/", "p:/", "//nas/x/", "//NAS/X/"]), NAMES, st.data())
def test_rule_matches_openjd_reference(root, source, data):
    sessions = pytest.importorskip("openjd.sessions")
    windows = root != "/"
    source = root + "/".join(source)
    path = data.draw(st.sampled_from([root, root.swapcase(), "/", "Q:/"])) + "/".join([*data.draw(NAMES), "f.exr"])
    reference_rule = sessions.PathMappingRule(
        source_path_format=sessions.PathFormat.WINDOWS if windows else sessions.PathFormat.POSIX,
        source_path=(PureWindowsPath if windows else PurePosixPath)(source),
        destination_path=PurePosixPath("/mnt/to"),
    )
    matched, mapped = reference_rule.apply(path=path)
    assert Rule(source, "/mnt/to", windows).map_path(path) == (mapped if matched else None)


@pytest.mark.parametrize("text", ["[]", "{", '{"path_mapping_rules": [{"source_path": "/a"}]}'])
def test_invalid_rules_file_is_rejected(tmp_path, text):
    (tmp_path / "rules.json").write_text(text)
    with pytest.raises(InputError, match=r"rules\.json: not path mapping rules"):
        read_rules(tmp_path / "rules.json")


def test_parse_alias_requires_two_absolute_paths():
    assert parse_alias("P:\\a=b = /mnt/a=b") == ("P:\\a=b", "/mnt/a=b")
    for text in ("/mnt/show", "show=/mnt/show", "/a=/b=/c"):
        with pytest.raises(InputError, match="two absolute paths"):
            parse_alias(text)


def test_windows_shot_submits_and_renders_with_different_mounts(tmp_path, capfd):
    submitter = tmp_path / "here"
    node = tmp_path / "node"
    file = create_shot_file(submitter, 3)
    expected = render_locally(file, tmp_path / "local")
    fields = json.loads(file.read_text())
    fields |= {"plate": "p:\\Show\\plate.####.exr", "output": "\\\\NAS\\renders\\out\\clean.####.exr"}
    fields["wires"][0]["matte"]["pattern"] = "P:/show/matte.####.exr"
    file.write_text(json.dumps(fields))
    assert "such as --map p:=/mnt/show" in expect_cli_error(capfd, "submit", file, "--farm", "openjd")

    job = submit_job(file, f"--map=P:/show={submitter}", f"--map={submitter}=//nas/renders", directory=tmp_path / "job")
    submitter.rename(node)
    assert "cannot reach the directory" in expect_task_error(capfd, "render", job, code=3)
    rules = write_rules_file(tmp_path / "rules.json", ("WINDOWS", "P:\\SHOW", node))
    assert run_task("render", job, "--rules", rules) == 0
    assert read_frames(node / "out") == expected and not submitter.exists()


def test_node_without_output_mount_writes_nothing(tmp_path, capfd):
    file = create_shot_file(tmp_path / "shot", 2, output=tmp_path / "mount/sh010/clean.####.exr")
    job = submit_job(file)
    (tmp_path / "mount").rename(tmp_path / "elsewhere")
    assert "sh010: this machine cannot reach" in expect_task_error(capfd, "render", job, code=3)
    assert not (tmp_path / "mount").exists()


def test_disabled_wire_needs_no_matte_file(tmp_path):
    file = create_shot_file(tmp_path, 2)
    wires = Wire("rig", MatteSequence(tmp_path / "matte.####.exr")), Wire("old", MatteSequence("Z:/x.#.exr"), False)
    edit_shot_file(file, wires=wires)
    assert run_task("render", submit_job(file)) == 0
    assert read_frames(tmp_path / "out") == render_locally(file, tmp_path / "local")
