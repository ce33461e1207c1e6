"""Tasks, run as a host runs them."""

import contextlib
import subprocess
import sys
from pathlib import Path

import pytest

from tests.polling import wait_until
from tests.shots import make_shot, read_image, write_image
from unwire.client import CommandTask, Engine, ServiceTask, ViewerTask
from unwire.client.bundle import copy_host_files
from unwire.client.tasks import CANCELLED, DONE, FAILED
from unwire.render import open_shot

ENGINE = Engine(device="cpu")
TIMEOUT_SECONDS = 300

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs /proc and shell scripts")


def wait_for_status(task):
    assert task.wait(TIMEOUT_SECONDS)
    return task.status


def is_alive(pid):
    """A zombie counts as exited: a container may have no init process to reap orphans."""
    with contextlib.suppress(OSError):
        return ") Z " not in Path(f"/proc/{pid}/stat").read_text()
    return False


def start_render(kind, shot):
    if kind == "command":
        return CommandTask(ENGINE, *map(str, shot.get_render_arguments()))
    opened_shot = open_shot(shot.get_path("plate"), matte=shot.get_path("matte"), output=shot.get_path("clean"))
    return ServiceTask(ENGINE, "render", opened_shot, first=min(shot.truth), last=max(shot.truth), overwrite=False)


def create_fake_engine(directory, script):
    (python := directory / "python").write_text(f"#!/bin/sh\n{script}\n")
    python.chmod(0o755)
    return Engine(python)


@pytest.mark.parametrize("kind", ["service", "command"])
def test_progress_notices_and_errors_reach_the_host(kind, tmp_path):
    shot = make_shot(tmp_path / "é [a] $x", 2)
    pixels = read_image(shot.get_path("plate", 1002))
    pixels[0, 0] = float("nan")
    write_image(shot.get_path("plate", 1002), pixels)
    status = wait_for_status(start_render(kind, shot))
    assert (status.state, status.completed_count, status.total_count, status.fraction, len(shot.read_file_bytes())) == (
        DONE,
        2,
        2,
        1,
        2,
    )
    assert ["frame 1002: 1 NaN" in note for note in status.notices] == [True]
    shot.get_path("matte", 1002).unlink()
    status = wait_for_status(start_render(kind, shot))
    assert (status.state, status.error_type) == (FAILED, "InputError")
    assert status.error.startswith(f"{shot.get_path('matte', 1002)}: frame 1002: the matte is missing")


@linux_only
@pytest.mark.parametrize("kind", ["service", "command"])
def test_cancel_leaves_complete_frames_and_no_process(kind, tmp_path):
    shot = make_shot(tmp_path, 150)
    task = start_render(kind, shot)
    wait_until(lambda: task.status.completed_count, TIMEOUT_SECONDS)
    task.cancel()
    assert wait_for_status(task).state == CANCELLED
    assert not is_alive(task.pid)
    assert 0 < len(shot.read_file_bytes()) < 150
    assert not list(tmp_path.glob(".*.partial"))


@linux_only
@pytest.mark.parametrize(("kind", "ending"), [("service", "os._exit(0)"), ("command", "os._exit(0)"), ("command", "")])
def test_task_stops_when_host_crashes_or_exits(kind, ending, tmp_path):
    shot = make_shot(tmp_path, 150)
    copy_host_files(tmp_path / "host")
    host_script = f"""
import os, sys
from pathlib import Path
from unwire.client import *
from unwire.shot import *
engine, (plate, matte, clean) = Engine(Path(sys.argv[1]).with_name("python3")), sys.argv[2:]
shot = Shot(Path(plate), output=Path(clean), wires=[Wire("a", MatteSequence(Path(matte)))])
if {kind!r} == "service":
    task = ServiceTask(engine, "render", shot, first=1001, last=1150, overwrite=False)
else:
    task = CommandTask(engine, "render", plate, "--matte", matte, "-o", clean)
while not task.status.completed_count:
    assert not task.wait(0.05), task.status
print(task.pid, flush=True)
{ending}
"""
    # With -S, the host can import only the standard library and the copied files.
    command = [
        sys.executable,
        "-S",
        "-c",
        host_script,
        sys.executable,
        *map(shot.get_path, ("plate", "matte", "clean")),
    ]
    pid = int(subprocess.check_output(command, cwd=tmp_path / "host", timeout=TIMEOUT_SECONDS))
    if ending:
        wait_until(lambda: not is_alive(pid), TIMEOUT_SECONDS)
    assert not is_alive(pid)
    assert len(shot.read_file_bytes()) < 150


@linux_only
def test_process_that_ignores_cancel_is_killed(tmp_path, monkeypatch):
    monkeypatch.setattr("unwire.client.tasks.GRACE_SECONDS", 0)
    monkeypatch.setattr("unwire.client.worker.GRACE_SECONDS", 0)
    engine = create_fake_engine(tmp_path, "exec sleep 600")
    for task in (CommandTask(engine, "render"), ServiceTask(engine, "describe", open_shot(Path("a.exr")))):
        task.cancel()
        assert wait_for_status(task).state == CANCELLED
        assert not is_alive(task.pid)


@linux_only
def test_qc_failure_exit_is_distinguished_from_crash(tmp_path):
    status = wait_for_status(CommandTask(create_fake_engine(tmp_path, "echo '1 blocking'; exit 1"), "qc"))
    assert (status.state, status.reply) == (DONE, {"code": 1, "output": "1 blocking"})
    engine = create_fake_engine(tmp_path, "echo 'No module named unwire' >&2; exit 1")
    for task in (CommandTask(engine, "qc"), ServiceTask(engine, "describe", open_shot(Path("a.exr")))):
        assert (wait_for_status(task).state, task.status.error_type) == (FAILED, "MachineError")
        assert task.status.error == "the engine stopped (exit code 1: No module named unwire)"


def test_unknown_option_is_named_in_error():
    assert "No such option: --dance" in wait_for_status(CommandTask(ENGINE, "render", "--dance")).error


@linux_only
def test_viewer_start_failure_reports_the_cause(monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"):
        monkeypatch.delenv(name, raising=False)
    status = wait_for_status(ViewerTask(ENGINE))
    assert (status.state, status.error_type) == (FAILED, "MachineError")
    assert "needs a screen" in status.error or "Qt" in status.error
