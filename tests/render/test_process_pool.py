"""The process pool that GPU renders use. In these tests, the shared network runs on the CPU."""

import os
import signal
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.shots import FIRST_FRAME, assert_cli_succeeds, expect_cli_error, make_shot, write_image
from unwire.errors import MachineError
from unwire.render import FrameDone, open_shot, pipeline, render_steps
from unwire.render.executors import process_pool
from unwire.render.executors.ipc import SharedPayload

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux renders in several processes")


@pytest.fixture
def enable_process_pool(monkeypatch):
    monkeypatch.setattr(pipeline, "is_gpu_expected", lambda device: device == "auto")
    monkeypatch.setattr(process_pool, "MIN_PROCESS_COUNT", 2)


def list_child_pids():
    children = (
        int(pid) for task in Path("/proc/self/task").iterdir() for pid in (task / "children").read_text().split()
    )
    return [pid for pid in children if b"executors.child_process" in Path(f"/proc/{pid}/cmdline").read_bytes()]


def test_shared_payload_arrays_are_copy_on_write():
    payload = SharedPayload.from_value(
        {"odd_length": np.arange(3, dtype=np.uint8), "pixels": np.ones((40, 3), np.float32)}
    )
    payload.load_value()["pixels"][:] = 7
    arrays = payload.load_value()
    assert (
        arrays["odd_length"].tolist() == [0, 1, 2] and (arrays["pixels"] == 1).all() and arrays["pixels"].flags.aligned
    )


def test_process_pool_output_equals_thread_output(enable_process_pool, tmp_path):
    shot = make_shot(tmp_path, 6, grain=0.01)
    write_image(tmp_path / "clean_plate.exr", shot.truth[FIRST_FRAME])
    for frame in shot.truth:
        write_image(shot.get_path("actor", frame), np.tile(np.linspace(-1, 1, 64).clip(0)[:, None], 128))
    options = "--holdout", shot.get_path("actor"), "--clean-plate", tmp_path / "clean_plate.exr", "--colourspace", "log"
    for name, device in (("threads", "cpu"), ("pool", "auto")):
        attention_options = "--attention", shot.get_path(f"{name}-attention")
        assert_cli_succeeds(
            *shot.get_render_arguments(name), *options, *attention_options, "--threads", 2, "--device", device
        )
    assert len(shot.read_file_bytes("pool")) == 6 and not list_child_pids()
    assert shot.read_file_bytes("pool") == shot.read_file_bytes("threads") and shot.read_file_bytes(
        "pool-attention"
    ) == shot.read_file_bytes("threads-attention")


def test_corrupt_frame_in_child_is_reported_in_one_line(enable_process_pool, tmp_path, capfd):
    shot = make_shot(tmp_path, 4)
    path = shot.get_path("plate", FIRST_FRAME + 2)
    path.write_bytes(path.read_bytes()[:-300] + bytes(300))
    assert f"{path}: frame 1003: the pixels are truncated" in expect_cli_error(
        capfd, *shot.get_render_arguments(), "--threads", 2
    )
    assert not list_child_pids()


def test_child_exit_raises_machine_error_and_terminates_pool(enable_process_pool, tmp_path):
    shot = make_shot(tmp_path, 16)
    steps = render_steps(
        open_shot(shot.get_path("plate"), matte=shot.get_path("matte"), output=shot.get_path("clean")), threads=2
    )
    next(event for event in steps if isinstance(event, FrameDone))
    os.kill(list_child_pids()[0], signal.SIGKILL)
    with pytest.raises(MachineError, match="a render child process exited unexpectedly"):
        list(steps)
    assert not list_child_pids()
