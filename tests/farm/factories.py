"""Shots to submit, and helpers that run their tasks."""

import os
import sys
from dataclasses import replace
from pathlib import Path
from unittest import mock

from tests.shots import assert_cli_succeeds, make_shot, run_cli
from unwire.farm.schedulers import deadline
from unwire.render import render
from unwire.shot import MatteSequence, Settings, Shot, Wire, load, save

SPECIAL_NAME = "sh 010 é {{Param.Jobs}} #IFRAME# <QUOTE> \"$x' %41 & \N{LEFT DOUBLE QUOTATION MARK}"
FARM_VARIABLES = ("DEADLINE_PATH", "CUEBOT_HOSTS", "OPENCUE_CONFIG_FILE", "OPENCUE_CONF", "OCIO", "CUE_THREADS")
FARM_VARIABLES += ("UNWIRE_FARM", "UNWIRE_MAP", "UNWIRE_PATH_RULES", "UNWIRE_FARM_EXECUTABLE", "CUE_GPU_CORES")


def isolate_from_schedulers(monkeypatch, directory):
    """Remove this machine's farm configuration from the environment. Return the only directory on PATH."""
    for name in FARM_VARIABLES:
        monkeypatch.delenv(name, raising=False)
    (directory / "bin").mkdir(parents=True)
    for name, value in {"PATH": directory / "bin", "HOME": directory, "APPDATA": directory}.items():
        monkeypatch.setenv(name, str(value))
    monkeypatch.setattr(deadline, "MACOS_PATH_FILE", directory / "DEADLINE_PATH")
    return directory / "bin"


def create_fake_client(file, output, code=0):
    """Create a fake scheduler client. Return a function that lists the arguments of each call."""
    log = file.with_suffix(".log")
    log.touch()
    log_statement = f"print(*sys.argv[1:], sep='\\0', file=open({str(log)!r}, 'a', encoding='utf-8'))"
    file.write_text(f"#!{sys.executable}\nimport sys\n{log_statement}\nprint({output!r})\nsys.exit({code})\n")
    file.chmod(0o755)
    return lambda: [line.split("\0") for line in log.read_text("utf-8").splitlines()]


def create_shot_file(directory, count=5, name="shot", **changes):
    synthetic = make_shot(directory, count, grain=0.004)
    wires = (Wire("rig", MatteSequence(synthetic.get_path("matte"))),)
    shot = Shot(
        synthetic.get_path("plate"), output=directory / "out/clean.####.exr", wires=wires, settings=Settings(grow=1)
    )
    save(replace(shot, **changes), file := directory / f"{name}.unwire")
    return file


def edit_shot_file(file, **changes):
    save(replace(load(file), **changes), file)


def read_frames(directory):
    """Return the contents of each file in `directory` by name, excluding hidden partial files."""
    return {path.name: path.read_bytes() for path in Path(directory).glob("[!.]*")}


def render_locally(file, directory):
    shot = load(file)
    render(replace(shot, output=directory / shot.output.name), device="cpu")
    return read_frames(directory)


def submit_job(file, *options, farm="openjd", directory=None):
    """Return the job directory."""
    directory = directory or file.parent / "job"
    before = set(directory.glob("jobs/*"))
    assert_cli_succeeds("submit", file, "--farm", farm, "-o", directory, "--no-send", *options)
    (job,) = set(directory.glob("jobs/*")) - before or before
    return job


def run_task(*arguments):
    """Return the exit code. The environment is restored afterwards, because a task modifies it."""
    with mock.patch.dict(os.environ):
        return run_cli("task", *arguments)


def expect_task_error(capfd, *arguments, code=2):
    """Assert that the task exits with `code` and one error line, and return the line."""
    capfd.readouterr()
    assert run_task(*arguments) == code
    (line,) = capfd.readouterr().err.splitlines()
    return line
