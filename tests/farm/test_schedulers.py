"""The jobs, as each scheduler would run them. OpenJD's runner is real, and the other clients are fakes."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
import yaml
from defusedxml import ElementTree
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.farm.factories import (
    SPECIAL_NAME,
    create_fake_client,
    create_shot_file,
    read_frames,
    render_locally,
    run_task,
    submit_job,
)
from tests.farm.test_path_mapping import write_rules_file
from tests.farm.test_snapshot import CONFIG
from tests.plates.movies import write_movie
from tests.shots import assert_cli_succeeds, expect_cli_error, make_shot
from unwire.farm.node import select_granted_gpus
from unwire.farm.schedulers import deadline
from unwire.farm.shell_paths import decode_path, encode_path
from unwire.farm.submit_options import choose_chunk_size
from unwire.shot import MatteSequence, Settings, Shot, Wire, save

pytestmark = pytest.mark.skipif(os.name == "nt", reason="the file names and fake clients need POSIX")

CLOUD_JOB = "job-" + "0123456789abcdef" * 2


@pytest.fixture
def special_shot(tmp_path):
    """A shot file whose path contains every scheduler's special characters, and its locally rendered frames."""
    file = create_shot_file(tmp_path / "show" / SPECIAL_NAME, 7, SPECIAL_NAME)
    return file, render_locally(file, tmp_path / "local")


@pytest.fixture
def cuebot(monkeypatch):
    """Mock pycue's only server call. Any real connection attempt fails the test."""
    opencue = pytest.importorskip("opencue")
    monkeypatch.setattr(opencue.Cuebot, "setChannel", lambda: pytest.fail("tried to connect"))
    launch = mock.Mock(return_value=[SimpleNamespace(name=lambda: "show-shot-user_job")])
    monkeypatch.setattr(opencue.api, "launchSpecAndWait", launch)
    return launch


def run_openjd(*arguments):
    pytest.importorskip("openjd.cli")
    process = subprocess.run([sys.executable, "-m", "openjd", *arguments], capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    return process.stdout


def read_last_line(capfd):
    return capfd.readouterr().out.splitlines()[-1]


def read_info_file(path):
    return dict(line.split("=", 1) for line in path.read_text("utf-8").splitlines())


def test_openjd_runs_the_job_in_chunks_through_a_path_mapping(tmp_path, special_shot):
    file, expected = special_shot
    submit_job(file, "--chunk=4", directory=tmp_path / SPECIAL_NAME)
    template = tmp_path / SPECIAL_NAME / "template.yaml"
    assert "passes validation" in run_openjd("check", template)
    (tmp_path / "show").rename(tmp_path / "mount")
    rules = write_rules_file(tmp_path / "rules.json", ("POSIX", tmp_path / "show", tmp_path / "mount"))
    log = run_openjd("run", template, "--path-mapping-rules", f"file://{rules}")
    assert re.findall(r"\t(Rendered \d|Checked \d|Passed)", log) == ["Rendered 4", "Rendered 3", "Checked 7", "Passed"]
    assert log.count("openjd_progress: 100\n") == 3
    directory = tmp_path / "mount" / SPECIAL_NAME
    assert read_frames(directory / "out") == expected and (directory / f"{SPECIAL_NAME}.qc/qc.json").exists()
    assert not (tmp_path / "show").exists()


def test_openjd_with_several_shots_and_every_option(tmp_path):
    model = pytest.importorskip("openjd.model")
    files = [create_shot_file(tmp_path / name, 5) for name in "ab"]
    options = ["--frames=1001-1005x2", "--cores=8", "--device=cuda", f"--map={tmp_path}=P:/{{{{x}}}}", "--chunk=2"]
    assert_cli_succeeds("submit", *files, files[0], "--farm=OpenJD", "-o", tmp_path / "job", *options)
    fields = yaml.safe_load((tmp_path / "job/template.yaml").read_text())
    template = model.decode_job_template(template=fields, supported_extensions=["TASK_CHUNKING"])
    values = model.preprocess_job_parameters(
        job_template=template, job_parameter_values={}, job_template_dir=tmp_path / "job", current_working_dir=tmp_path
    )
    steps = model.create_job(job_template=template, job_parameter_values=values).steps
    assert values["Jobs2"].value == "P:/{{x}}/job/jobs" and len(steps) == 4
    for render_spec, qc_spec in (steps[:2], steps[2:]):
        chunks = model.StepParameterSpaceIterator(space=render_spec.parameterSpace)
        assert [chunk["Frames"].value for chunk in chunks] == ["1001,1003", "1005"]
        assert [dependency.dependsOn for dependency in qc_spec.dependencies] == [render_spec.name]
        assert [amount.min for amount in render_spec.hostRequirements.amounts] == [8, 1]


@pytest.mark.parametrize(
    ("frames", "width", "quality", "device", "chunk"),
    [
        (200, 1920, "final", "cpu", 50),
        (51, 4096, "final", "cpu", 26),
        (200, 1920, "draft", "cpu", 100),
        (200, 960, "final", "cpu", 100),
        (400, 960, "draft", "cpu", 200),
        (600, 4096, "draft", "cuda", 200),
        (1, 1920, "final", "cpu", 1),
    ],
)
def test_default_chunks_are_balanced_and_larger_for_cheaper_frames(frames, width, quality, device, chunk):
    assert choose_chunk_size(frames, width * width * 9 // 16, quality, device) == chunk


def test_chunk_size_is_chosen_per_shot(tmp_path, monkeypatch):
    monkeypatch.setattr("unwire.farm.submit_options._CPU_CHUNK_SIZE", 1)
    files = [create_shot_file(tmp_path / name, 4, settings=Settings(quality=name)) for name in ("draft", "final")]
    assert_cli_succeeds("submit", *files, "--farm=deadline", "-o", tmp_path)
    assert [read_info_file(path)["ChunkSize"] for path in sorted(tmp_path.glob("*.render.job"))] == ["4", "2"]


def test_openjd_bundle_is_sent_to_deadline_cloud_with_assets(tmp_path, client_directory, capfd):
    file = create_shot_file(tmp_path, 2)
    assert_cli_succeeds("submit", file, "--farm=openjd")
    assert read_last_line(capfd).startswith("Not sent: Deadline Cloud's `deadline` command is not installed")
    list_calls = create_fake_client(client_directory / "deadline", f"Submitted job bundle:\n{CLOUD_JOB}")
    assert_cli_succeeds("submit", file, "--farm=openjd", "--no-send")
    assert_cli_succeeds("submit", file, "--farm=openjd", "--priority=0", "--pool=queue-1")
    assert read_last_line(capfd) == (
        f"Sent to Deadline Cloud: {CLOUD_JOB}. When it ends, download its frames and report: "
        f"deadline job download-output --job-id={CLOUD_JOB} --queue-id=queue-1"
    )
    directory = tmp_path / "farm/shot"
    (call,) = list_calls()
    (job,) = directory.glob("jobs/*")
    outputs = [str(tmp_path / "out"), str(tmp_path / "shot.qc")]
    assert call[:4] == ["bundle", "submit", "--yes", f"--parameter=Jobs={job.parent}"]
    assert {"--priority=0", "--queue-id=queue-1", "--max-retries-per-task=2"} <= set(call)
    assert {f"--known-asset-path={path}" for path in (tmp_path, job, *outputs)} <= set(call)
    assets = yaml.safe_load((directory / "asset_references.yaml").read_text())["assetReferences"]
    assert assets["inputs"]["filenames"] == [str(tmp_path / f"plate.{frame}.exr") for frame in (1001, 1002)]
    assert assets["inputs"]["directories"] == [str(job)] and assets["outputs"]["directories"] == outputs
    assert_cli_succeeds("submit", file, create_shot_file(tmp_path / "sh020", 1), "--farm=openjd")
    assert len(list_calls()) == 3 and "\nsh020: frames 1001 in 1 task" in capfd.readouterr().out
    create_fake_client(client_directory / "deadline", "Missing '--farm-id'", code=1)
    assert "rejected the job: Missing '--farm-id'" in expect_cli_error(
        capfd, "submit", file, "--farm=openjd", exit_code=3
    )


def test_only_colour_config_and_plate_luts_are_attached(tmp_path, monkeypatch, capfd):
    show = tmp_path / "show"
    file = create_shot_file(show / "sh010", 1, colourspace="house")
    lut = show / "luts/house.cube"
    lut.parent.mkdir()
    lut.write_text("LUT_1D_SIZE 3\n0 0 0\n0.2 0.2 0.2\n1 1 1\n")
    text = re.sub("!<ExponentTransform> .*]", "!<FileTransform> {src: house.cube, interpolation: linear", CONFIG)
    (show / "config.ocio").write_text(text + "search_path: luts\n")
    monkeypatch.setenv("OCIO", str(show / "config.ocio"))
    job = submit_job(file)
    inputs = yaml.safe_load((job.parents[1] / "asset_references.yaml").read_text())["assetReferences"]["inputs"]
    assert inputs["directories"] == [str(job)] and inputs["filenames"][:2] == [str(show / "config.ocio"), str(lut)]

    for name, level, code in (("same", "0.2", 0), ("edited", "0.3", 3)):
        node = shutil.copytree(show, tmp_path / name)
        (node / "luts/house.cube").write_text(lut.read_text().replace("0.2", level))
        assert (
            run_task("render", job, "--rules", write_rules_file(tmp_path / "rules.json", ("POSIX", show, node))) == code
        )
    assert "'house' is not the transform" in capfd.readouterr().err


def test_foreign_template_is_not_overwritten(tmp_path, capfd):
    (tmp_path / "template.yaml").write_text("name: foreign\n")
    assert "not written by this" in expect_cli_error(
        capfd, "submit", create_shot_file(tmp_path, 1), "--farm=openjd", "-o", tmp_path
    )
    assert (tmp_path / "template.yaml").read_text() == "name: foreign\n"


def test_deadline_maps_the_paths_in_the_arguments(tmp_path, special_shot, capfd):
    file, expected = special_shot
    job = submit_job(file, "--chunk=4", "--priority=70", "--pool=paint", "--cores=1", farm="deadline")
    (render_spec, plugin), (_, qc_plugin) = (
        [read_info_file(job.parents[1] / f"{job.name}.{kind}.{part}") for part in ("job", "plugin")]
        for kind in ("render", "qc")
    )
    expected_info = {
        "Name": f"{SPECIAL_NAME} render",
        "Frames": "1001-1007",
        "ChunkSize": "4",
        "Priority": "70",
        "Pool": "paint",
    }
    assert expected_info.items() <= render_spec.items() and os.access(plugin["Executable"], os.X_OK)
    (tmp_path / "show").rename(tmp_path / "mount")

    def run_like_deadline_plugin(arguments, first=1, last=1):
        substitutions = {
            f"{tmp_path}/show": f"{tmp_path}/mount",
            "<STARTFRAME>": first,
            "<ENDFRAME>": last,
            "<QUOTE>": '"',
        }
        for old, new in (substitutions | {"\N{LEFT DOUBLE QUOTATION MARK}": '"'}).items():
            arguments = arguments.replace(old, str(new))
        return run_task(*shlex.split(arguments)[1:])

    assert run_like_deadline_plugin(plugin["Arguments"], 1005, 1007) == 0
    assert re.findall(r"Progress: (\d+)%", capfd.readouterr().out) == ["0", "33", "66", "100"]
    assert (
        run_like_deadline_plugin(plugin["Arguments"], 1001, 1004)
        == run_like_deadline_plugin(qc_plugin["Arguments"])
        == 0
    )
    assert read_frames(tmp_path / "mount" / SPECIAL_NAME / "out") == expected


def test_deadline_receives_render_and_qc_jobs_in_one_call(tmp_path, client_directory, capfd, monkeypatch):
    command = "submit", create_shot_file(tmp_path, 2), "--farm=deadline"
    assert_cli_succeeds(*command)
    assert read_last_line(capfd).startswith("Not sent: deadlinecommand is not installed")
    monkeypatch.setenv("DEADLINE_PATH", str(tmp_path))
    list_calls = create_fake_client(
        tmp_path / "deadlinecommand", "Result=Success\nJobID=a1\n\nResult=Success\nJobID=b2"
    )
    assert_cli_succeeds(*command)
    assert read_last_line(capfd) == "Sent to Deadline: a1, b2"
    suffixes = [
        argument[argument.rfind(".", 0, argument.rfind(".")) + 1 :] for call in list_calls() for argument in call
    ]
    assert " ".join(suffixes) == "-SubmitMultipleJobs -dependent -job render.job render.plugin -job qc.job qc.plugin"
    create_fake_client(tmp_path / "deadlinecommand", "Error: no such pool")
    assert "rejected the job: Error: no such pool" in expect_cli_error(capfd, *command, exit_code=3)


def test_deadlinecommand_is_found_through_the_macos_path_file(tmp_path, capfd):
    (directory := tmp_path / "Deadline 10/Resources").mkdir(parents=True)
    create_fake_client(directory / "deadlinecommand", "JobID=a1\nJobID=b2")
    deadline.MACOS_PATH_FILE.write_text(f"{directory}\n")
    assert_cli_succeeds("submit", create_shot_file(tmp_path, 1), "--farm=deadline")
    assert read_last_line(capfd) == "Sent to Deadline: a1, b2"


@settings(derandomize=True, database=None)
@given(st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from("%+20AF #")))
def test_opencue_path_encoding_round_trips_and_is_literal_in_every_shell(path):
    assert re.fullmatch(r"[-+\w./:~]*", encode_path(path), re.ASCII) and decode_path(encode_path(path)) == path


def test_opencue_command_survives_batch_file_expansion(tmp_path, cuebot, capfd):
    file = create_shot_file(tmp_path / "My Show", 1)
    job = submit_job(file, farm="opencue")
    command = ElementTree.parse(job.parents[1] / f"{job.name}.xml").findtext("job/layers/layer/cmd")
    # The Rust RQD runs the command from a .bat file, where %N is an argument and %NAME% a variable.
    expanded = re.sub(r"%\d|%[^%]*%|%", "", command.replace("#IFRAME#", "1001"))
    assert run_task(*shlex.split(expanded)[2:]) == 0 and read_frames(tmp_path / "My Show/out")
    assert "without #, %" in expect_cli_error(capfd, "submit", file, "--farm=opencue", "--executable=C:/a%20b/unwire")


@pytest.mark.parametrize(
    ("granted", "visible", "expected"),
    [("2", None, "2"), ("1,3", "0,1,2,3", "1,3"), ("2", "GPU-5f3a", "GPU-5f3a"), ("", None, None)],
)
def test_task_sees_only_the_gpus_that_opencue_granted(granted, visible, expected):
    variables = {"CUE_GPU_CORES": granted} | ({"CUDA_VISIBLE_DEVICES": visible} if visible else {})
    with mock.patch.dict(os.environ, variables, clear=True):
        select_granted_gpus()
        assert os.environ.get("CUDA_VISIBLE_DEVICES") == expected


def test_opencue_runs_a_chunk_as_one_command(tmp_path, special_shot, cuebot):
    file, expected = special_shot
    alias = f"--map={tmp_path}/show={tmp_path}/mount"
    job = submit_job(file, "--chunk=3", "--frames=1001-1007x2", "--pool=paint", alias, farm="opencue")
    spec = ElementTree.parse(job.parents[1] / f"{job.name}.xml")
    render_spec, qc_spec = spec.findall("job/layers/layer")
    assert [render_spec.findtext(name) for name in ("range", "chunk", "tags")] == ["1001-1007x2", "3", "paint"]
    depend = spec.find("depends/depend")
    assert depend.get("type") == "LAYER_ON_LAYER"
    assert (depend.findtext("deplayer"), depend.findtext("onlayer")) == (qc_spec.get("name"), render_spec.get("name"))
    (tmp_path / "show").rename(tmp_path / "mount")
    out = tmp_path / "mount" / SPECIAL_NAME / "out"
    command = render_spec.findtext("cmd")
    log = subprocess.check_output(
        command.replace("#IFRAME#", "1001"), shell=True, env=os.environ | {"CUE_THREADS": "1"}
    )
    assert b"with 1 thread\n" in log and len(read_frames(out)) == 3
    for task_command in (command.replace("#IFRAME#", "1007"), qc_spec.findtext("cmd")):
        assert run_task(*shlex.split(task_command)[2:]) == 0
    assert read_frames(out) == {name: expected[name] for name in sorted(expected)[::2]}
    cuebot.assert_not_called()


def test_opencue_sends_only_to_configured_cuebot(tmp_path, cuebot, capfd, monkeypatch):
    import opencue

    command = "submit", create_shot_file(tmp_path, 2), "--farm=opencue"
    monkeypatch.setenv("OPENCUE_CONFIG_FILE", str(config := tmp_path / "opencue.yaml"))
    for text in ("", "logger.level: INFO"):
        config.write_text(text)
        assert_cli_succeeds(*command)
        assert read_last_line(capfd).startswith("Not sent: no Cuebot is configured") and not cuebot.called
    config.write_text(json.dumps({"cuebot.facility": {"local": ["cuebot.invalid"]}}))
    assert_cli_succeeds(*command)
    assert read_last_line(capfd) == "Sent to OpenCue: show-shot-user_job"
    cuebot.assert_called_once_with(next(tmp_path.glob("farm/shot/*.xml")).read_text())
    config.unlink()
    monkeypatch.setenv("CUEBOT_HOSTS", "cuebot.invalid")
    cuebot.side_effect = cuebot.return_value, opencue.CueException("no such show")
    line = expect_cli_error(capfd, *command, second := create_shot_file(tmp_path / "sh020", 1), exit_code=3)
    assert f"{second}: OpenCue rejected the job: no such show (1 of 2 shots were sent;" in line


def test_opencue_without_pyoutline_exits_3(tmp_path, capfd, monkeypatch):
    monkeypatch.setitem(sys.modules, "outline.backend.cue", None)
    assert "unwire[farm]" in expect_cli_error(
        capfd, "submit", create_shot_file(tmp_path, 1), "--farm=opencue", exit_code=3
    )


def test_negative_frames_run_on_openjd_and_are_rejected_by_opencue(tmp_path, capfd, cuebot):
    file = create_shot_file(tmp_path, 3)
    for path in list(tmp_path.glob("*.exr")):
        name, frame, _ = path.name.split(".")
        path.rename(tmp_path / f"{name}.{int(frame) - 1003:04d}.exr")
    job = submit_job(file)
    assert "range: -2-0" in (tmp_path / "job/template.yaml").read_text()
    assert run_task("render", job, "--frames=-2--1") == 0 and len(read_frames(tmp_path / "out")) == 2
    assert "frame -2: OpenCue cannot run negative frames" in expect_cli_error(capfd, "submit", file, "--farm=opencue")
    assert not (tmp_path / "farm").exists()


def test_movie_plate_is_attached_once_and_movie_matte_is_copied(tmp_path):
    shot = make_shot(tmp_path, 3)
    write_movie(tmp_path / "plate.mp4", [shot.read("plate", frame) for frame in shot.holes])
    write_movie(tmp_path / "matte.mp4", [np.dstack([hole] * 3).astype(np.float32) for hole in shot.holes.values()])
    wires = (Wire("rig", MatteSequence(tmp_path / "matte.mp4@11")),)
    save(
        Shot(tmp_path / "plate.mp4@11", output=tmp_path / "out/clean.####.png", wires=wires),
        file := tmp_path / "a.unwire",
    )
    expected = render_locally(file, tmp_path / "local")
    job = submit_job(file)
    inputs = yaml.safe_load((tmp_path / "job/asset_references.yaml").read_text())["assetReferences"]["inputs"]
    assert inputs["filenames"] == [str(tmp_path / "plate.mp4")]
    (tmp_path / "matte.mp4").unlink()
    assert run_task("render", job) == 0 and read_frames(tmp_path / "out") == expected and len(expected) == 3
