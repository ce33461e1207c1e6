"""Farm costs: chunking overhead, the cost of a frame at each size, and an estimate for a show. See docs/farm.md.

python -m benchmarks.farm
python -m benchmarks.farm --shot 1920x1080:200 --chunk 20 50 --sizes
"""

import argparse
import os
import resource
import shutil
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from benchmarks.measurement import describe_hardware
from benchmarks.shots import FIRST_FRAME, Size, make_shot
from unwire.farm.submit_options import choose_chunk_size
from unwire.inpainting.references import MAX_FRAME_OFFSET
from unwire.plates import output_files
from unwire.plates.sequence import parse_frames
from unwire.render.fingerprint import READ_ATTRIBUTE
from unwire.shot import MatteSequence, Settings, Shot, Wire, save

SHOT_COUNT = 500
SHOT_FRAMES = 120
NODE_COUNT = 100
NODE_CORES = 16


class FrameCost(NamedTuple):
    render_seconds: float
    qc_seconds: float
    bytes_read: float
    bytes_written: float


def time_command(*arguments, codes=(0,), **settings):
    def get_cpu_seconds():
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = get_cpu_seconds()
    command = [sys.executable, "-m", "unwire", *map(str, arguments)]
    process = subprocess.run(command, capture_output=True, text=True, env=os.environ | settings)
    if process.returncode not in codes:
        sys.exit(f"unwire {arguments[0]} exited {process.returncode}: {process.stderr}")
    return get_cpu_seconds() - before


def generate_shot(root, width, height, count):
    make_shot(root, size := Size(width, height, count))
    return size.get_directory(root)


def submit_shot(directory, quality, *options):
    """Delete earlier output, submit the shot, and return the shot file and the job directory."""
    for name in ("out", "job", "farm.qc"):
        shutil.rmtree(directory / name, ignore_errors=True)
    wires = (Wire("rig", MatteSequence(directory / "matte.####.exr")),)
    shot = Shot(directory / "plate.####.exr", output=directory / "out/clean.####.exr", wires=wires)
    save(replace(shot, settings=Settings(quality=quality)), file := directory / "farm.unwire")
    time_command("submit", file, "--farm=openjd", "--no-send", "-o", directory / "job", *options)
    return file, next(directory.glob("job/jobs/*"))


def clear_directory(directory):
    shutil.rmtree(directory)
    directory.mkdir()


def measure_chunking(root, shot, qualities, chunks):
    width, height, count = map(int, shot.replace(":", "x").split("x"))
    directory = generate_shot(root, width, height, count)
    print(f"| {width}x{height}, {count} frames | One job, CPU s | In chunks | Ratio |\n|---|---|---|---|")
    for quality in qualities:
        file, job = submit_shot(directory, quality)
        # Warm the kernel caches.
        time_command("render", file, "--device=cpu", f"--frames={FIRST_FRAME}")
        time_command("task", "render", job, f"--frames={FIRST_FRAME + 1}")
        clear_directory(directory / "out")
        single = time_command("render", file, "--device=cpu")
        for chunk in chunks or [choose_chunk_size(count, width * height, quality, "cpu")]:
            clear_directory(directory / "out")
            command = "task", "render", job, f"--count={chunk}"
            total = sum(
                time_command(*command, f"--frames={first}") for first in range(FIRST_FRAME, FIRST_FRAME + count, chunk)
            )
            print(f"| {quality}, chunks of {chunk} | {single:.1f} | {total:.1f} | {total / single:.2f} |", flush=True)


def measure_start_up(root):
    """Time a task of one small frame, with a cold and then a warm kernel cache."""
    directory = generate_shot(root, 320, 180, 4)
    _, job = submit_shot(directory, "final")
    cache = str(root / "kernels")
    cold, warm = (
        time_command("task", "render", job, f"--frames={FIRST_FRAME + n}", NUMBA_CACHE_DIR=cache) for n in (0, 1)
    )
    print(f"A task of one 320x180 frame: {warm:.1f} CPU s, and {cold:.1f} if it has to compile\n", flush=True)


def measure_frame_cost(root, size, count):
    """Return the per-frame cost of a task in the middle of a shot."""
    width, height = map(int, size.split("x"))
    count = count or choose_chunk_size(SHOT_FRAMES, width * height, "final", "cpu")
    directory = generate_shot(root, width, height, count + 2 * MAX_FRAME_OFFSET)
    frames = range(FIRST_FRAME + MAX_FRAME_OFFSET, FIRST_FRAME + MAX_FRAME_OFFSET + count)
    _, job = submit_shot(directory, "final", f"--frames={frames[0]}-{frames[-1]}")
    # Warm the kernel cache.
    time_command("task", "render", job, f"--frames={frames[0]}")
    time_command("task", "qc", job, codes=(0, 1))
    for name in ("out", "farm.qc"):
        clear_directory(directory / name)
    render_seconds = time_command("task", "render", job)
    qc_seconds = time_command("task", "qc", job, codes=(0, 1))
    results = {frame: directory / f"out/clean.{frame}.exr" for frame in frames}
    all_metadata = (output_files.inspect_output(path, frame, "repair")[1] for frame, path in results.items())
    references = {frame for metadata in all_metadata for frame in parse_frames(metadata[READ_ATTRIBUTE])}

    def count_input_bytes(numbers):
        paths = (directory / f"{name}.{frame}.exr" for name in ("plate", "matte") for frame in numbers)
        return sum(path.stat().st_size for path in paths)

    # Assume that a task reads each file once, and that QC, on another node, reads the plate and the result again.
    written = sum(path.stat().st_size for path in results.values())
    read = count_input_bytes(references) + count_input_bytes(frames) + written
    return FrameCost(*(total / count for total in (render_seconds, qc_seconds, read, written)))


def print_show_estimate(size, frame_cost):
    frames = SHOT_COUNT * SHOT_FRAMES
    seconds = frame_cost.render_seconds + frame_cost.qc_seconds
    frame_bytes = frame_cost.bytes_read + frame_cost.bytes_written
    rate = NODE_COUNT * NODE_CORES / seconds
    print(
        f"\n| {SHOT_COUNT} shots of {SHOT_FRAMES} frames at {size}, {NODE_COUNT} {NODE_CORES}-core nodes | |\n|---|---|"
    )
    print(f"| CPU time | {frames * seconds / 3600:.0f} core-hours |")
    print(f"| Read and written | {frames * frame_bytes / 1e12:.1f} TB |")
    print(f"| Unlimited storage | {frames / rate / 60:.1f} min, at {rate * frame_bytes / 1e9:.0f} GB/s |")
    print(f"| Traffic per node | {NODE_CORES / seconds * frame_bytes / 1e6:.0f} MB/s |")
    for speed in (1, 5, 20):
        nodes = speed * 1e9 / frame_bytes * seconds / NODE_CORES
        minutes = frames / min(rate, speed * 1e9 / frame_bytes) / 60
        print(f"| With storage of {speed} GB/s | {minutes:.1f} min; it is the limit beyond {nodes:.0f} nodes |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--shot", default="1280x720:200", metavar="WIDTHxHEIGHT:FRAMES")
    parser.add_argument("--quality", nargs="*", default=["final", "draft"])
    parser.add_argument("--chunk", nargs="+", type=int, help="default: that of `unwire submit`")
    parser.add_argument("--sizes", nargs="*", default=["1920x1080", "4096x2160"], help="the estimate is for the last")
    parser.add_argument("--task", type=int, metavar="FRAMES", help="for --sizes; default: that of `unwire submit`")
    parser.add_argument("--cold", action=argparse.BooleanOptionalAction, default=True, help="time a node's first task")
    options = parser.parse_args()
    print(describe_hardware(), end="\n\n")
    if options.cold:
        with tempfile.TemporaryDirectory() as scratch:
            measure_start_up(Path(scratch))
    if options.quality:
        with tempfile.TemporaryDirectory() as scratch:
            measure_chunking(Path(scratch), options.shot, options.quality, options.chunk)
    if options.sizes:
        print("\n| A frame | Render, CPU s | QC, CPU s | Read, MB | Written, MB |\n|---|---|---|---|---|")
        for size in options.sizes:
            with tempfile.TemporaryDirectory() as scratch:
                frame_cost = measure_frame_cost(Path(scratch), size, options.task)
            seconds = f"{frame_cost.render_seconds:.2f} | {frame_cost.qc_seconds:.2f}"
            megabytes = f"{frame_cost.bytes_read / 1e6:.0f} | {frame_cost.bytes_written / 1e6:.0f}"
            print(f"| {size} | {seconds} | {megabytes} |", flush=True)
        print_show_estimate(size, frame_cost)


if __name__ == "__main__":
    main()
