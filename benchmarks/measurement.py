"""Measuring time and memory, and describing the hardware."""

import contextlib
import platform
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from unwire.concurrency import get_core_count

Metrics = dict[str, float]
_SMI_COMMAND = "nvidia-smi", "--format=csv,noheader,nounits"


def run_in_new_process(function: Callable, *arguments):
    """Call `function` in a new process, so that its imports and memory do not affect later measurements."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        return process.submit(function, *arguments).result()


def measure_call(function: Callable[[], Metrics | None], gpu: bool) -> Metrics:
    """Return wall seconds, and the CPU seconds and peak memory of the child processes that `function` waits for.

    Call it once per process. Metrics that `function` returns are added to the result.
    """
    metrics: Metrics = {}
    with _monitor_gpu_memory(metrics) if gpu else contextlib.nullcontext():
        start_time = time.perf_counter()
        extra_metrics = function() or {}
        metrics["seconds"] = time.perf_counter() - start_time
        if sys.platform != "win32":
            import resource

            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
            metrics["cpu_seconds"] = usage.ru_utime + usage.ru_stime
            metrics["peak_mb"] = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
    return metrics | extra_metrics


@contextlib.contextmanager
def _monitor_gpu_memory(metrics: Metrics) -> Iterator[None]:
    """Record the peak rise in the driver's memory count, which includes the CUDA context and other processes."""
    if not (before := _query_gpus("memory.used")):
        yield
        return
    with tempfile.TemporaryFile("w+") as log:
        with subprocess.Popen([*_SMI_COMMAND, "--query-gpu=memory.used", "--loop-ms=100"], stdout=log) as monitor:
            try:
                yield
            finally:
                monitor.terminate()
        log.seek(0)
        samples = log.read().splitlines()
    # Each round of samples has a line for each GPU.
    pairs = ((sample, before[index % len(before)]) for index, sample in enumerate(samples))
    if rises := [int(current) - int(initial) for current, initial in pairs if current.isdigit() and initial.isdigit()]:
        metrics["gpu_mb"] = max(rises) * 2**20 / 1e6


def _query_gpus(fields: str) -> list[str]:
    """Return one line of `fields` for each NVIDIA GPU."""
    if not shutil.which(_SMI_COMMAND[0]):
        return []
    process = subprocess.run([*_SMI_COMMAND, f"--query-gpu={fields}"], capture_output=True, text=True)
    return [] if process.returncode else process.stdout.splitlines()


def describe_hardware() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if "model name" in line]
    cores = get_core_count()
    processor = names[0] if names else platform.processor() or platform.machine()
    gpus = "; ".join(_query_gpus("name,driver_version")) or "no NVIDIA GPU"
    return f"{processor}, {cores} cores; {gpus}; {platform.system()}, Python {platform.python_version()}"
