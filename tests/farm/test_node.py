"""A task's use of its node: cores, signals and the compiled code cache."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.farm.factories import create_shot_file, render_locally, submit_job
from unwire import concurrency
from unwire.farm import node

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs control groups and signals")

INSTRUMENTED_SCRIPT = """
import atexit, json, os, sys
sockets = []
sys.addaudithook(lambda event, _: event.startswith("socket.") and sockets.append(event))
def print_report():
    import OpenImageIO, numba
    pools = [OpenImageIO.get_int_attribute("threads"), numba.config.NUMBA_NUM_THREADS]
    pools.append(int(os.environ["OPENBLAS_NUM_THREADS"]))
    print(json.dumps([list(sys.modules), sockets, pools, os.environ.get("ORT_DISABLE_TELEMETRY")]))
atexit.register(print_report)
from unwire.cli.main import main
main()
"""

BLOCKED_WRITE_SCRIPT = """
import time
from unwire import files
from unwire.cli.main import main
from unwire.render.frame_writer import FrameWriter
def block_writing(writer, frame, *_):
    with files.replace_atomically(writer.output.get_path(frame)) as partial:
        partial.write_bytes(b"half")
        print("blocked", flush=True)
        time.sleep(3600)
FrameWriter.render_frame = block_writing
main()
"""

PROCESS_POOL_SCRIPT = """
from unwire.cli.main import main
from unwire.render import pipeline
from unwire.render.executors import process_pool
pipeline.is_gpu_expected = lambda device: True
process_pool.MIN_PROCESS_COUNT = 2
main()
"""

BLOCKED_FSYNC_SCRIPT = """
import os, time
def block_fsync(_):
    os.write(1, b"blocked %d\\n" % os.getpid())
    time.sleep(3600)
os.fsync = block_fsync
"""

COMPILE_SCRIPT = """
import sys
from unwire.farm import jit_cache
jit_cache.use_local_cache()
import loop
print(flush=True)
sys.stdin.read()
print(loop.double_value(2), len(loop.double_value.stats.cache_misses))
"""


@pytest.mark.parametrize(
    ("membership", "limits", "cores"),
    [
        ("0::/farm/task", {"farm/task/cpu.max": "max 100000", "farm/cpu.max": "250000 100000"}, [3]),
        ("0::/", {"cpu.max": "max 100000"}, []),
        (
            "3:cpu,cpuacct:/docker/a",
            {"cpu,cpuacct/cpu.cfs_quota_us": "200", "cpu,cpuacct/cpu.cfs_period_us": "100"},
            [2],
        ),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, []),
    ],
)
def test_cgroup_quotas_are_read_as_core_counts(tmp_path, membership, limits, cores):
    texts = {"proc/self/cgroup": membership} | {f"sys/fs/cgroup/{name}": text for name, text in limits.items()}
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert concurrency.read_cgroup_quotas(tmp_path) == cores


def test_granted_cores_is_the_minimum_of_all_limits(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 16)
    monkeypatch.setattr(concurrency, "read_cgroup_quotas", lambda _: [])
    monkeypatch.delenv("SLURM_CPUS_PER_TASK", raising=False)
    assert (node.get_granted_cores(), node.get_granted_cores(64), node.get_granted_cores(3)) == (16, 16, 3)
    monkeypatch.setenv("CUE_THREADS", "8")
    assert node.get_granted_cores() == 8
    monkeypatch.setattr(concurrency, "read_cgroup_quotas", lambda _: [12, 6])
    assert node.get_granted_cores(7) == 6


def test_task_limits_threads_reuses_kernels_and_uses_no_qt_or_network(tmp_path):
    file = create_shot_file(tmp_path, 3)
    render_locally(file, tmp_path / "local")
    variables = {"CUE_THREADS": "1", "TMPDIR": str(tmp_path), "NUMBA_DEBUG_CACHE": "1"}
    command = [sys.executable, "-c", INSTRUMENTED_SCRIPT, "task", "render", submit_job(file)]
    log = subprocess.check_output(command, env=os.environ | variables, text=True)
    modules, sockets, pools, telemetry_off = json.loads(log.splitlines()[-1])
    assert not {"PySide6", "torch", "grpc", "opencue", "openjd", "ssl", "http"} & set(modules) and not sockets
    assert pools == [1, 1, 1] and telemetry_off == "1"
    # Kernels load from the node's copy of the cache, which also works with a read-only installation.
    cache_directory = os.environ.get("NUMBA_CACHE_DIR", tmp_path)
    assert f"data loaded from '{cache_directory}" in log
    assert "data saved" not in log


def test_sigterm_does_not_wait_for_a_frame(tmp_path):
    command = [sys.executable, "-c", BLOCKED_WRITE_SCRIPT, "task", "render", submit_job(create_shot_file(tmp_path, 3))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert any("blocked" in line for line in process.stdout)
            process.terminate()
            assert process.wait(120) == 128 + signal.SIGTERM
        finally:
            process.kill()
    assert not list((tmp_path / "out").iterdir())


@pytest.mark.skipif(node.get_granted_cores() < 2, reason="a process pool needs two cores")
def test_sigterm_terminates_process_pool_during_write(tmp_path):
    """Simulates a GPU node. Eight frames allow four child processes, but only two cores are granted."""
    (tmp_path / "sitecustomize.py").write_text(BLOCKED_FSYNC_SCRIPT)
    command = [sys.executable, "-c", PROCESS_POOL_SCRIPT, "task", "render", submit_job(create_shot_file(tmp_path, 8))]
    variables = os.environ | {"CUE_THREADS": "2", "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=variables) as process:
        try:
            writer_pid = next(line.split()[1] for line in process.stdout if line.startswith("blocked"))
            children_files = Path(f"/proc/{process.pid}/task").glob("*/children")
            child_pids = [pid for path in children_files for pid in path.read_text().split()]
            assert len(child_pids) == 2 and writer_pid in child_pids and list((tmp_path / "out").glob("*.partial"))
        finally:
            process.terminate()
        assert process.wait(120) == 128 + signal.SIGTERM
    assert not [pid for pid in child_pids if Path("/proc", pid).exists()]
    assert not list((tmp_path / "out").iterdir())


def test_only_one_concurrent_task_compiles_on_cold_node(tmp_path):
    """The installation has no bytecode and no Numba cache."""
    shutil.copytree(
        Path(node.__file__).parents[1], tmp_path / "unwire", ignore=shutil.ignore_patterns("*.onnx", "__py*__")
    )
    (tmp_path / "loop.py").write_text(
        "from unwire.kernels import compile_kernel\n@compile_kernel\ndef double_value(x):\n    return 2 * x\n"
    )
    variables = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    popen_options = {"cwd": tmp_path, "env": variables | {"TMPDIR": str(tmp_path)}, "text": True}
    command = [sys.executable, "-B", "-c", COMPILE_SCRIPT]
    tasks = [
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **popen_options) for _ in range(2)
    ]
    for task in tasks:
        task.stdout.readline()
    for task in tasks:
        task.stdin.close()
    outputs = []
    for task in tasks:
        with task:
            outputs.append(task.stdout.read())
    assert sorted(outputs) == ["4 0\n", "4 1\n"] and not list(tmp_path.rglob("__pycache__"))
