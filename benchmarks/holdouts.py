"""Compares thirty wires that each have a holdout with the same wires without. Run `python -m benchmarks.holdouts`.

Times are single-thread CPU time, which is nearly independent of other load.
"""

import argparse
import hashlib
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from tests.roto.factories import make_rectangle, make_spline
from tests.shots import FIRST_FRAME, make_texture, read_image, write_image
from unwire.imaging.window import Geometry, Window
from unwire.render import render
from unwire.roto.raster import draw
from unwire.shot import Element, Holdout, Paint, Settings, Shot, Wire

_COLUMN_COUNT, _ROW_COUNT = 10, 3
_PAN = 9


def make_shot(directory: Path, width: int, frame_count: int, quality: str) -> Shot:
    """Each wire is a quarter of the image's height, and passes behind a 40 px square."""
    height = width * 9 // 16
    wires = []
    for index in range(_COLUMN_COUNT * _ROW_COUNT):
        x, y = (
            (index % _COLUMN_COUNT + 0.5) * width / _COLUMN_COUNT,
            (index // _COLUMN_COUNT + 0.5) * height / _ROW_COUNT,
        )
        holdout = Holdout(shapes=Paint((Element(make_rectangle(x - 20, y - 20, x + 20, y + 20, feather=3)),)))
        wires.append(
            Wire(f"wire{index}", make_spline((x - 9, y - height / 8), (x + 9, y + height / 8)), holdout=holdout)
        )
    window = Window(0, 0, width, height)
    matte = sum(draw(wire, FIRST_FRAME, Geometry(window, window), 0).extract_window(window) for wire in wires)[
        ..., None
    ]
    backdrop = make_texture(height, width + _PAN * frame_count)
    for index in range(frame_count):
        background = backdrop[:, _PAN * index :][:, :width]
        write_image(directory / f"plate.{FIRST_FRAME + index}.exr", background + matte * (0.9 - background))
    return Shot(directory / "plate.####.exr", settings=Settings(quality=quality), wires=wires)


def measure_render(shot: Shot, output: Path) -> tuple[float, str]:
    """Return the CPU seconds of a render, and a digest of its pixels."""
    start = time.process_time()
    paths = render(replace(shot, output=output), device="cpu", threads=1)
    seconds = time.process_time() - start
    return seconds, hashlib.sha256(np.stack([read_image(path) for path in paths])).hexdigest()[:12]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=1920)
    parser.add_argument("--frames", type=int, default=12)
    parser.add_argument("--quality", default="final")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        shot = make_shot(directory, arguments.width, arguments.frames, arguments.quality)
        bare_shot = replace(shot, wires=[replace(wire, holdout=None) for wire in shot.wires])
        # The first render loads the kernels.
        render(
            replace(shot, wires=shot.wires[:2], output=directory / "first.####.exr"), frames=[FIRST_FRAME], device="cpu"
        )
        bare_seconds, _ = measure_render(bare_shot, directory / "bare.####.exr")
        seconds, digest = measure_render(shot, directory / "held.####.exr")
    print(
        f"{bare_seconds:.1f} s, or {seconds:.1f} s with holdouts: {seconds / bare_seconds:.2f} times; pixels {digest}"
    )


if __name__ == "__main__":
    main()
