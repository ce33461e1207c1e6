"""Compare DOBI's adaptive search with an exhaustive search of the same radius.

python -m benchmarks.dobi SHOT... [--frames 1001,1002,1012,1013]

Each SHOT is a directory of plate.####.exr, matte.####.exr and truth.####.exr, which is the plate without its wires.
"""

import argparse
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.io_baseline import read
from unwire.inpainting.dobi import inpainter
from unwire.metrics.pixels import compute_mse, compute_psnr
from unwire.plates.colour import SRGB, find_encoding
from unwire.plates.sequence import parse_frames
from unwire.render import frame_repair, open_shot, render

SEARCHES = {"adaptive": inpainter.adaptive_search, "fixed": inpainter.fixed_search}


def measure_shot(directory: Path, frames: list[int], search) -> Counter:
    """Return the hole PSNR and, per frame, the displacements evaluated and the search and total CPU seconds."""
    metrics = Counter()

    def run_timed_search(*arguments):
        start = time.thread_time()
        result = search(*arguments)
        metrics.update(search=(time.thread_time() - start) / len(frames), displacements=result[2] / len(frames))
        return result

    timed_inpainter = partial(inpainter.DobiInpainter, matcher=run_timed_search)
    with (
        tempfile.TemporaryDirectory() as output_directory,
        mock.patch.object(frame_repair, "DobiInpainter", timed_inpainter),
    ):
        output = Path(output_directory, "clean.####.exr")
        errors = []
        shot = open_shot(directory / "plate.####.exr", matte=directory / "matte.####.exr", output=output, engine="dobi")
        start = time.process_time()
        paths = render(shot, frames=frames, threads=1)
        metrics["total"] = (time.process_time() - start) / len(frames)
        for frame, path in zip(frames, paths, strict=True):
            hole = read(directory / f"matte.{frame}.exr")[1][..., 0] > 0
            actual, expected = (read(item)[1][hole] for item in (path, directory / f"truth.{frame}.exr"))
            errors.append(np.subtract(*(find_encoding(SRGB).from_linear(item, 3) for item in (actual, expected))))
    metrics["psnr"] = compute_psnr(compute_mse(np.concatenate(errors)))
    return metrics


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("shots", nargs="+", type=Path, metavar="SHOT")
    parser.add_argument("--frames", type=parse_frames, default="1001,1002,1012,1013")
    parser.add_argument("--search", nargs="+", choices=SEARCHES, default=SEARCHES)
    options = parser.parse_args()
    frames = list(options.frames)
    # Warm up, so that JIT compilation is not timed.
    measure_shot(options.shots[0], frames[:1], inpainter.adaptive_search)
    print("| Search | Hole PSNR, dB | Displacements per frame | Search CPU seconds per frame | Total |")
    print("|---|---|---|---|---|")
    for name in options.search:
        runs = [measure_shot(shot, frames, SEARCHES[name]) for shot in options.shots]
        means = (np.mean([run[key] for run in runs]) for key in ("psnr", "displacements", "search", "total"))
        print("| {} | {:.2f} | {:,.0f} | {:.3f} | {:.3f} |".format(name, *means), flush=True)


if __name__ == "__main__":
    main()
