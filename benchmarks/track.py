"""Measures the speed and accuracy of `unwire track` and `unwire find` on synthetic shots.

Run `python -m benchmarks.track` in the repository. Wall-clock times need an idle machine. CPU times add up all
threads, include reading the frames, and are nearly independent of other load.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from tests.tracking.scenes import SyntheticShot, SyntheticWire, make_curve
from unwire.concurrency import disable_opencv_threads
from unwire.roto.tracking.find import WireFinder
from unwire.roto.tracking.job import Tracking
from unwire.roto.tracking.request import Request
from unwire.shot import FrameRange


def make_wires(scale: float) -> dict[str, SyntheticWire]:
    def make_swing(frequency: float, slack: float = 0):
        def get_points(time: float) -> np.ndarray:
            swing = np.sin(time * frequency)
            pick = (1000 + 200 * swing, 900 + 60 * swing)
            return scale * make_curve((700 + 60 * swing, -80), pick, 30 + slack * time, slack * time / 2)

        return get_points

    return {
        "still": SyntheticWire(make_swing(0), 3 * scale),
        "swinging": SyntheticWire(make_swing(0.05), 3 * scale),
        "bright": SyntheticWire(make_swing(0.05), 3 * scale, level=0.6),
        "whipping": SyntheticWire(make_swing(0.2), 3 * scale),
        "going slack": SyntheticWire(make_swing(0.05, slack=5), 3 * scale),
        "cable": SyntheticWire(make_swing(0.05), 20 * scale, highlight=0.6),
    }


def read_clocks() -> np.ndarray:
    return np.array([time.perf_counter(), time.process_time()])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=1920)
    parser.add_argument("--frames", type=int, default=24)
    parser.add_argument("--only", nargs="+", choices=list(make_wires(1)), default=list(make_wires(1)))
    options = parser.parse_args()
    disable_opencv_threads()
    columns = "Wire", "Covered", "Area", "Click, s", "Track, frames/s", "Found", "Find, s/frame"
    print("Each time is wall-clock (CPU).\n\n| " + " | ".join(columns) + " |\n" + "|---" * len(columns) + "|")
    for seed, name in enumerate(options.only):
        with tempfile.TemporaryDirectory() as directory:
            size = options.width, options.width * 9 // 16
            wire, frame = make_wires(options.width / 1920)[name], options.frames // 2
            scene = SyntheticShot(Path(directory), wire, frames=options.frames, size=size, seed=seed)
            request = Request(frame=frame, points=[tuple(wire.path(frame)[48] + (3, 2))])
            # Load the JIT-compiled kernels.
            list(Tracking(scene.shot, scene.plate, replace(request, frames=FrameRange(frame, frame + 1))))
            start = read_clocks()
            finder = WireFinder(scene.shot, scene.plate)
            list(finder)
            found_count = sum(proposal.is_confident for proposal in finder.list_proposals())
            find_end = read_clocks()
            tracking = Tracking(scene.shot, scene.plate, request)
            click_end = read_clocks()
            count = len(list(tracking))
            scene.shot = tracking.applied(scene.shot)
            figures = click_end - find_end, count / (read_clocks() - click_end), (find_end - start) / options.frames
            if stops := tracking.report().stops:
                print(f"| {name} | lost on frame {stops[0].frame} |")
                continue
            covered, area = scene.measure_coverage()
            click, track, find = (f"{wall:.3g} ({cpu:.3g})" for wall, cpu in figures)
            print(f"| {name} | {covered:.2%} | {area:.2f} | {click} | {track} | {found_count} | {find} |", flush=True)


if __name__ == "__main__":
    main()
