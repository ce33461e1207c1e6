"""The benchmarked tasks, run through the command line or a worker."""

import contextlib
import itertools
import os
import queue
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

from benchmarks.measurement import Metrics, measure_call
from benchmarks.shots import FIRST_FRAME, Size
from unwire.client import Engine, Message, Worker
from unwire.shot import Key, MatteSequence, Settings, Shot, Spline, Wire, load, save

RENDERS = {
    "final": Settings(),
    "draft": Settings(quality="draft"),
    "dobi": Settings(engine="dobi"),
    "no-network": Settings(),
}
TASKS = ("start-up", "floor", *RENDERS, "rerun", "track", "matte", "qc", "publish", "preview", "agreement")
PREREQUISITES = {"rerun": ("final",), "qc": ("final",), "publish": ("final", "qc")}
INTERFACES = {"cli": set(TASKS) - {"preview"}, "worker": set(TASKS) - {"floor", "agreement", "no-network"}}
_VIEWER_WIDTH = 2048
_START_UP_RUNS = 5


class TaskFailedError(Exception):
    pass


class Case(NamedTuple):
    size: Size
    task: str
    interface: str = "cli"
    device: str = "cpu"
    """cpu, or cuda and its runtime, such as cuda/onnx."""


def run_case(case: Case, root: Path, work_directory: Path) -> Metrics:
    """Time `case`; call this in a new process. `work_directory` holds the output of the shot's earlier tasks."""
    device, _, runtime = case.device.partition("/")
    os.environ["UNWIRE_CUDA"] = runtime
    benchmark = TaskBenchmark(case, case.size.get_directory(root), work_directory, device)
    task = benchmark.build_command() if case.interface == "cli" else benchmark.run_in_worker
    metrics = measure_call(task, gpu=device == "cuda")
    # At 4K a long shot's frames take gigabytes, and only the final render and its QC are read again.
    if case.task not in ("final", "qc"):
        shutil.rmtree(work_directory / case.task, ignore_errors=True)
    return metrics


class TaskBenchmark:
    """The constructor writes the task's shot file."""

    def __init__(self, case: Case, directory: Path, work_directory: Path, device: str) -> None:
        self.task = case.task
        self.size = case.size
        self.directory = directory
        self.device = device
        self.output = work_directory / case.task
        self.middle_frame = FIRST_FRAME + case.size.frames // 2
        splines = load(directory / "shot.unwire")
        self.key_points = splines.wires[0].source.tracked[self.middle_frame - FIRST_FRAME].points[::4]
        name = "final" if case.task in PREREQUISITES else case.task
        self.file = work_directory / f"{name}.unwire"
        self.shot = replace(splines, output=work_directory / name / "clean.####.exr")
        if name in RENDERS:
            # Use the matte files, which the I/O baseline also reads.
            wire = Wire("wires", MatteSequence(directory / "matte.####.exr"))
            self.shot = replace(self.shot, wires=(wire,), settings=RENDERS[name])
        elif name == "track":
            self.shot = replace(self.shot, wires=())
        if case.task not in PREREQUISITES:
            work_directory.mkdir(parents=True, exist_ok=True)
            save(self.shot, self.file)

    def build_command(self) -> Callable[[], Metrics | None]:
        if self.task == "start-up":
            return _time_help
        if self.task == "floor":
            return partial(_run_python, Path(__file__).with_name("io_baseline.py"), self.directory, self.output)
        if self.task == "agreement":
            from benchmarks.agreement import compare_devices

            return partial(compare_devices, self.directory, self.output, self.size.frames, self.device)
        points = " ".join(f"{point.x:.0f},{point.y:.0f}" for point in self.key_points)
        name, *options = {
            "track": ("track", "--frame", self.middle_frame, "--points", points),
            "matte": ("matte", "-o", self.output / "matte.####.exr"),
            "qc": ("qc", "-o", self.output, "--device", self.device),
            "publish": ("publish", "--to", self.output, "--accept", "benchmark"),
        }.get(self.task, ("render", "--device", self.device))
        # Exit code 1 from qc reports a finding, and does not affect the timing.
        codes = (0, 1) if name == "qc" else (0,)
        program = [Path(__file__).with_name("without_networks.py")] if self.task == "no-network" else ["-m", "unwire"]
        return partial(_run_python, *program, name, self.file, *options, codes=codes)

    def run_in_worker(self) -> Metrics | None:
        with _open_worker(self.device) as send_request:
            if self.task in ("start-up", "matte", "preview"):
                return self._request_images(partial(send_request, self.shot))
            if self.task == "track":
                shot = self.shot.with_wire(Wire("wire", Spline((Key(self.middle_frame, self.key_points),))))
                points = [(point.x, point.y) for point in self.key_points]
                (wire,) = send_request(shot, "snap", wire="wire", frame=self.middle_frame, points=points, extend=True)[
                    "wires"
                ]
                reply = send_request(shot.with_wire(wire), "track", wire="wire", frame=None, direction="both")
                if reply["problems"]:
                    raise TaskFailedError(reply["problems"][0])
            elif self.task == "qc":
                send_request(self.shot, "check", file=str(self.file), result=None)
            elif self.task == "publish":
                send = partial(send_request, self.shot, file=str(self.file))
                while blocking := [item for item in send("findings")["findings"] if item["state"] == "block"]:
                    send("accept", finding=blocking[0]["id"], reason="benchmark", alike=True)
                send("publish", root=str(self.output))
            else:
                send_request(
                    self.shot, "render", first=FIRST_FRAME, last=FIRST_FRAME + self.size.frames - 1, overwrite=False
                )
        return None

    def _request_images(self, send_request: Callable[..., Message]) -> Metrics | None:
        """Send a panel's requests: the plate's description, then images scaled to the viewer."""
        start_time = time.perf_counter()
        display, views = next(iter(send_request("describe")["views"].items()))
        if self.task == "start-up":
            return {"seconds": time.perf_counter() - start_time}
        window = [0, 0, self.size.width, self.size.height]
        step = max(1, self.size.width // _VIEWER_WIDTH)
        request_image = partial(send_request, window=window, step=step, look={"display": display, "view": views[0]})
        if self.task == "matte":
            for frame in range(FIRST_FRAME, FIRST_FRAME + self.size.frames):
                request_image("picture", kind="matte", frame=frame)
            return None
        return {
            name: _time_call(partial(request_image, "repaired picture", kind="result", frame=frame))
            for name, frame in (("seconds", self.middle_frame), ("next_seconds", self.middle_frame - 1))
        }


def _time_call(function: Callable[[], object]) -> float:
    start_time = time.perf_counter()
    function()
    return time.perf_counter() - start_time


def _time_help() -> Metrics:
    run_help = partial(_run_python, "-m", "unwire", "--help")
    return {"seconds": statistics.median(_time_call(run_help) for _ in range(_START_UP_RUNS))}


def _run_python(*arguments: object, codes: tuple[int, ...] = (0,)) -> None:
    process = subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True)
    # An uncaught exception also exits 1.
    if process.returncode not in codes or "Traceback" in process.stderr:
        raise TaskFailedError(process.stderr.strip().rpartition("\n")[2] or f"exit code {process.returncode}")


@contextlib.contextmanager
def _open_worker(device: str) -> Iterator[Callable[..., Message]]:
    """Yield a function that sends one request and waits for the reply."""
    replies: queue.Queue[Message] = queue.Queue()
    worker = Worker(Engine(device=device), replies.put, lambda text: replies.put({"end": "failed", "error": text}))
    request_ids = itertools.count()

    def send_request(shot: Shot, service: str, **fields: object) -> Message:
        worker.send({"id": next(request_ids), "do": service, **fields}, shot)
        reply = next(reply for reply in iter(replies.get, None) if "end" in reply)
        if reply["end"] != "done":
            raise TaskFailedError(reply.get("error", reply["end"]))
        return reply

    try:
        yield send_request
    finally:
        worker.close()
        worker.wait()
