"""Measures how well the expected error ranks and predicts the true error.

Run `python -m benchmarks.expected_error DIRECTORY...`. Each holds plate.####.exr, matte.####.exr and truth.####.exr.
"""

import argparse
from pathlib import Path

import numpy as np

from unwire.concurrency import disable_opencv_threads
from unwire.plates.plate import Plate
from unwire.plates.sequence import parse_frames
from unwire.render import open_shot
from unwire.render.expected_error import encode_display
from unwire.render.preview import Previewer
from unwire.shot import Shot

_BIN_EDGES = (0, 1, 2, 4, 8, 16, np.inf)


def measure_errors(shot: Shot, truth: Plate, frames: list[int], previewer: Previewer) -> np.ndarray:
    """Return the expected and the actual squared error [2, pixels] of the repair on `frames`."""
    parts = []
    for frame in frames:
        preview = previewer.repair_frame(shot, frame)
        y, x, expected = preview.errors
        result, correct = (
            encode_display(truth.encoding.to_linear(image.pixels[y - image.y, x - image.x]))
            for image in (preview.colour, truth.read(frame).colour)
        )
        parts.append([np.square(expected), np.square(result - correct).mean(axis=1)])
    return np.concatenate(parts, axis=1)


def compute_top_share(expected: np.ndarray, actual: np.ndarray) -> float:
    """Return the fraction of the squared error in the tenth of the pixels with the highest expected error."""
    return float(actual[np.argsort(-expected)[: len(actual) // 10]].sum() / actual.sum())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+")
    parser.add_argument("--frames", type=parse_frames, default="1001,1002,1012,1013")
    parser.add_argument("--matte", default="matte")
    parser.add_argument("--threads", type=int)
    for setting in ("engine", "quality", "grain"):
        parser.add_argument(f"--{setting}")
    arguments = parser.parse_args()
    disable_opencv_threads()
    settings = {name: getattr(arguments, name) for name in ("engine", "quality", "grain")}
    previewer = Previewer("cpu", arguments.threads, cache_mb=500)
    shots = []
    for directory in arguments.directories:
        shot = open_shot(directory / "plate.####.exr", matte=directory / f"{arguments.matte}.####.exr", **settings)
        shots.append(errors := measure_errors(shot, Plate(directory / "truth.####.exr"), arguments.frames, previewer))
        expected, actual = np.sqrt(errors.mean(axis=1))
        share = compute_top_share(*errors)
        print(f"{directory.name:32} share {share:4.0%}  RMS {actual:5.2f}, expected {expected:5.2f}", flush=True)
    shares = [compute_top_share(*errors) for errors in shots]
    pooled = np.concatenate(shots, axis=1)
    print(f"share: mean {np.mean(shares):.1%}, lowest {min(shares):.1%}, pooled {compute_top_share(*pooled):.1%}")
    ratios = [np.sqrt(errors[1].sum() / errors[0].sum()) for errors in shots]
    print(
        "actual / expected RMS of a shot: lowest {:.2f}, median {:.2f}, highest {:.2f}".format(
            *np.percentile(ratios, (0, 50, 100))
        )
    )
    bins = np.digitize(np.sqrt(pooled[0]), _BIN_EDGES) - 1
    for index in np.unique(bins):
        expected, actual = np.sqrt(pooled[:, bins == index].mean(axis=1))
        label = f"{_BIN_EDGES[index]}-{_BIN_EDGES[index + 1]}"
        print(f"{label:>7}: {np.mean(bins == index):4.0%} of pixels, RMS {actual:5.2f}, expected {expected:5.2f}")


if __name__ == "__main__":
    main()
