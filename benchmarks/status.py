"""Times `unwire status` on a generated show, and prints the figures as a Markdown table.

python -m benchmarks.status                     # 50, 100 and 200 shots of 100 frames
python -m benchmarks.status --shots 20 --frames 50 --size 2048x1080

Each shot has its own plate, matte and output files, and a QC report. Half of the shots have a matte, and half two
tracked splines. To save hours, one shot of each kind is rendered and checked, and the others are copies, whose records
are then written by the code that ends a frame's render.
"""

import argparse
import json
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np

from benchmarks.measurement import describe_hardware
from unwire.imaging.window import Geometry, Window
from unwire.plates.file_properties import MIN_CACHE_AGE_SECONDS
from unwire.plates.write import write_exr
from unwire.qc.run import QcOptions, run_qc
from unwire.render import render
from unwire.render.frame_records import RECORD_DIRECTORY
from unwire.render.frame_states import FrameStates
from unwire.render.job import RenderOptions
from unwire.render.shot_job import ShotJob
from unwire.shot import Key, MatteSequence, Point, Settings, Shot, Spline, TrackedKey, Wire, load, save

FIRST_FRAME = 1001


def make_template(directory: Path, has_splines: bool, frame_count: int, width: int, height: int) -> None:
    frames = range(FIRST_FRAME, FIRST_FRAME + frame_count)
    noise = np.random.default_rng(0).uniform(0, 0.4, (height, width + frame_count, 3)).astype(np.float32)
    background, window = cv2.GaussianBlur(noise, (0, 0), 2), Window(0, 0, width, height)
    columns = {frame: [round(width * (x + 0.1 * np.sin(frame / 3))) for x in (0.3, 0.7)] for frame in frames}
    for index, frame in enumerate(frames):
        plate, matte = background[:, index : index + width].astype(np.float16), np.zeros((height, width), np.float16)
        for x in columns[frame]:
            plate[:, x - 1 : x + 1], matte[:, x - 2 : x + 2] = 0.9, 1
        images = {"plate": dict(zip("RGB", np.moveaxis(plate, 2, 0), strict=True))}
        images |= {} if has_splines else {"matte": dict.fromkeys("RGBA", matte)}
        for name, channels in images.items():
            write_exr(directory / name / f"{name}.{frame}.exr", channels, Geometry(window, window, 1.0), {})

    def make_spline(index: int) -> Spline:
        points = {f: tuple(Point(columns[f][index], y, 4) for y in np.linspace(0, height, 4).tolist()) for f in frames}
        tracked = tuple(TrackedKey(frame, points[frame], confidence=1.0) for frame in frames[1:])
        return Spline((Key(FIRST_FRAME, points[FIRST_FRAME]),), tracked=tracked)

    sources = map(make_spline, (0, 1)) if has_splines else [MatteSequence(directory / "matte/matte.####.exr")]
    shot = Shot(
        directory / "plate/plate.####.exr",
        output=directory / "clean/clean.####.exr",
        settings=Settings(engine="dobi", removal="all", grow=0),
        wires=tuple(Wire(f"wire{index}", source) for index, source in enumerate(sources)),
    )
    save(shot, shot_file := directory / "shot.unwire")
    render(shot)
    run_qc(shot, shot.output, directory / "shot.qc", QcOptions(shot_file=shot_file, detector=False))


def record_frames(shot_file: Path) -> None:
    job = ShotJob(load(shot_file), RenderOptions()).jobs[0]
    states = FrameStates([job.inputs], job.output, job.frames)
    for frame in job.frames:
        job.inputs.move_to(frame)
        with states.record_frame(frame):
            pass


def measure_status(label: str, shots: list[Path], state: str, *options: object) -> None:
    """Print a row. Every frame must have `state`."""
    command = [sys.executable, "-m", "unwire", "status", *shots, "--json", *map(str, options)]
    before, start_time = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    output = subprocess.run(command, capture_output=True, check=True).stdout
    seconds, after = time.perf_counter() - start_time, resource.getrusage(resource.RUSAGE_CHILDREN)
    counts = [shot["counts"] for shot in json.loads(output)["shots"]]
    assert len(counts) == len(shots) and all(count[state] == count["all"] > 0 for count in counts), counts[0]
    cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"| {label} | {len(shots)} | {seconds:.1f} | {cpu_seconds:.1f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shots", type=int, default=200)
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--size", default="96x48", metavar="WIDTHxHEIGHT")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        shots = [Path(name, f"sh{index:03d}") for index in range(options.shots)]
        for index, directory in enumerate(shots):
            if index < 2:
                make_template(directory, bool(index), options.frames, *map(int, options.size.split("x")))
            else:
                shutil.copytree(shots[index % 2], directory, ignore=shutil.ignore_patterns("heat", "crops"))
        time.sleep(MIN_CACHE_AGE_SECONDS + 0.1)
        for directory in shots:
            record_frames(directory / "shot.unwire")
        print(f"{describe_hardware()}\n\n| Case | Shots | Seconds | CPU seconds |\n|---|---|---|---|")
        for count in (len(shots), len(shots) // 2, len(shots) // 4):
            measure_status("After rendering", shots[:count], "rendered")
        for label in ("With a page, first time", "With a page, again"):
            measure_status(label, shots, "rendered", "-o", Path(name, "show.html"))
        for directory in shots:
            shutil.rmtree(directory / "clean" / RECORD_DIRECTORY)
        for label in ("Without records, as after copying", "Again"):
            measure_status(label, shots, "rendered")
        for directory in shots:
            shot = load(directory / "shot.unwire")
            save(replace(shot, settings=replace(shot.settings, grow=1)), directory / "shot.unwire")
        measure_status("After editing every shot file", shots, "stale")


if __name__ == "__main__":
    main()
