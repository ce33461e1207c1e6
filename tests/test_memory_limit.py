"""Running out of memory gives one line and exit code 3."""

import errno
import os
import signal
import subprocess
import sys

import pytest

from tests.render.test_output_protection import paint_frame
from tests.shots import assert_cli_succeeds, expect_cli_error, make_shot
from unwire.errors import InputError, MachineError

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces these limits")
AMPLE_KILOBYTES = 64 * 2**20


def start_limited(kilobytes, *arguments, option="-v", **options):
    command = ["bash", "-c", f'ulimit -c 0 {option} {kilobytes}; exec "$@"', "bash", sys.executable, *arguments]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def start_supervised(statements):
    """Run `statements` in place of a command, under a limit that is never reached."""
    script = (
        "import os, runpy, signal, sys, time, unwire.cli.main\n"
        f"unwire.cli.main.app = lambda: exec({statements!r})\n"
        "runpy.run_module('unwire', run_name='__main__')"
    )
    return start_limited(AMPLE_KILOBYTES, "-c", script, stdin=subprocess.PIPE)


@linux_only
@pytest.mark.parametrize(
    ("option", "kilobytes", "command"),
    [
        ("-v", 30_000, "render plate.####.exr --matte matte.####.exr -o clean.####.exr"),
        ("-v", 450_000, "render plate.####.exr --matte matte.####.exr -o clean.####.exr"),
        ("-v", 600_000, "render plate.####.exr --matte matte.####.exr -o clean.####.exr"),
        ("-d", 60_000, "render plate.####.exr --matte matte.####.exr -o clean.####.exr"),
        ("-v", 300_000, "detect plate.####.exr -o heat.####.exr"),
        ("-v", 150_000, "task render job"),
        ("-v", 200_000, "doctor"),
    ],
)
def test_low_limit_gives_one_line(tmp_path, option, kilobytes, command):
    make_shot(tmp_path, 2)
    process = start_limited(kilobytes, "-m", "unwire", *command.split(), option=option, cwd=tmp_path)
    lines = process.communicate(timeout=120)[1].splitlines()

    assert process.returncode == 3
    assert len(lines) == 1
    assert lines[0].startswith("unwire: ") and "out of memory" in lines[0]


@linux_only
@pytest.mark.parametrize(
    ("statements", "exit_code", "expected"),
    [
        ("os.write(2, b'LLVM ERROR: out of memory\\nAllocation failed\\n'); os.abort()", 3, "unwire: out of memory"),
        ("os.write(2, b'OpenBLAS: Memory allocation still failed\\n'); os._exit(1)", 3, "unwire: out of memory"),
        ("os.write(2, b'no display\\n'); os.abort()", 3, "a library crashed (SIGABRT no display)"),
        ("os.write(2, b'native warning\\n')", 0, "native warning"),
        ("sys.exit(input())", 1, "typed text"),
    ],
)
def test_supervisor_reports_how_command_ended(statements, exit_code, expected):
    process = start_supervised(statements)
    [line] = process.communicate("typed text\n", timeout=60)[1].splitlines()

    assert process.returncode == exit_code
    assert expected in line


@linux_only
@pytest.mark.parametrize(("name", "exit_code"), [("SIGTERM", 143), ("SIGKILL", -9)])
def test_signal_to_supervisor_stops_command(name, exit_code):
    process = start_supervised("print('ready', flush=True)\nfor _ in range(2000): time.sleep(0.05)")
    assert process.stdout.readline() == "ready\n"
    process.send_signal(getattr(signal, name))

    # The pipes close only when the command has ended too.
    assert process.communicate(timeout=60) == ("", "")
    assert process.returncode == exit_code


def add_cause(error, cause):
    error.__cause__ = cause
    return error


@pytest.mark.parametrize(
    ("error", "exit_code", "expected"),
    [
        (RuntimeError("can't start new thread"), 3, "out of memory"),
        (OSError(errno.ENOMEM, os.strerror(errno.ENOMEM)), 3, "out of memory"),
        (InputError("not a usable ONNX model: std::bad_alloc"), 3, "out of memory"),
        (add_cause(MachineError("not installed"), ImportError("failed to map segment")), 3, "out of memory"),
        (MachineError("the GPU is out of memory"), 3, "the GPU is out of memory"),
        (InputError("no such file", "out of memory.exr"), 2, "no such file"),
    ],
)
def test_allocation_failures_are_told_from_other_errors(capfd, monkeypatch, error, exit_code, expected):
    def raise_error():
        raise error

    monkeypatch.setattr("unwire.cli.main.app", raise_error)
    assert expected in expect_cli_error(capfd, exit_code=exit_code)


def test_painted_frame_that_cannot_be_decoded_for_lack_of_memory_is_kept(tmp_path, capfd, monkeypatch):
    def fail_to_decode(header, *_):
        raise InputError("damaged: std::bad_alloc", header.path)

    shot = make_shot(tmp_path, 2)
    assert_cli_succeeds(*shot.get_render_arguments(), "--quality", "draft")
    painted = paint_frame(shot.get_path("clean", 1002))
    monkeypatch.setattr("unwire.plates.output_files.read_channels", fail_to_decode)

    assert "out of memory" in expect_cli_error(capfd, *shot.get_render_arguments(), "--quality", "draft", exit_code=3)
    assert shot.read_file_bytes()[1002] == painted
