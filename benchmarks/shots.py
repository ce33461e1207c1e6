"""The generated shots that are timed: the demo's scene, with a matte and a tracked spline for each of its two wires."""

import json
from pathlib import Path
from typing import NamedTuple

from unwire.shot import Key, Point, Shot, Spline, TrackedKey, Wire, save

FIRST_FRAME = 1001


class Size(NamedTuple):
    """Only `unique_frames` are generated; the rest are hard links that play them forwards and backwards."""

    width: int
    height: int
    frames: int
    unique_frames: int = 12
    wires: int = 2
    """With 3, the third spline is parallel to the first."""

    def __str__(self) -> str:
        return f"{self.width}x{self.height}, {self.frames} frames"

    def get_directory(self, root: Path) -> Path:
        return root / f"{self.width}x{self.height}" / f"{self.frames}-from-{self.unique_frames}-{self.wires}-wires"


def make_shot(root: Path, size: Size) -> None:
    """Write plate.####.exr, matte.####.exr and shot.unwire in the size's directory, unless they exist."""
    directory = size.get_directory(root)
    if (directory / "shot.unwire").exists():
        return
    source_dir = directory.with_name("drawn")
    order = [*range(size.unique_frames), *range(size.unique_frames - 2, 0, -1)]
    sources = [FIRST_FRAME + order[index % len(order)] for index in range(size.frames)]
    _generate_frames(
        source_dir, size, [frame for frame in set(sources) if not (source_dir / f"lines.{frame}.json").exists()]
    )
    directory.mkdir(exist_ok=True)
    tracks = [[], [], []]
    for frame, source in enumerate(sources, FIRST_FRAME):
        for name in ("plate", "matte"):
            (directory / f"{name}.{frame}.exr").unlink(missing_ok=True)
            (directory / f"{name}.{frame}.exr").hardlink_to(source_dir / f"{name}.{source}.exr")
        left, right = json.loads((source_dir / f"lines.{source}.json").read_text())
        for track, line in zip(tracks, (left, right, [(x - 0.2 * size.width, y) for x, y in left]), strict=True):
            track.append(TrackedKey(frame, tuple(Point(x, y, size.height / 100) for x, y in line), 1))
    wires = tuple(
        Wire(f"wire{number}", Spline((Key(FIRST_FRAME, track[0].points),), tuple(track)))
        for number, track in enumerate(tracks[: size.wires], 1)
    )
    plate = "plate.####.exr"
    save(Shot(directory / plate, output=directory / "clean" / plate, wires=wires), directory / "shot.unwire")


def _generate_frames(directory: Path, size: Size, frames: list[int]) -> None:
    # Imported late: a measured process inherits its parent's peak memory.
    import numpy as np
    import OpenImageIO as oiio

    from unwire.demo.scene import Scene

    if not frames:
        return
    directory.mkdir(parents=True, exist_ok=True)
    scene = Scene(size.width, size.height)
    for frame in frames:
        scene.write(frame, directory / f"plate.{frame}.exr", matte := directory / f"matte.{frame}.exr")
        coverage = oiio.ImageBuf(str(matte)).get_pixels()[..., 0]
        lines = [], []
        for y in np.linspace(0, 0.64 * size.height, 9).astype(int):
            covered = np.flatnonzero(coverage[y] > 0.3 * coverage[y].max()) + 0.5
            left = covered < (covered[0] + covered[-1]) / 2
            for line, columns in zip(lines, (covered[left], covered[~left]), strict=True):
                line.append((float(columns.mean()), y + 0.5))
        (directory / f"lines.{frame}.json").write_text(json.dumps(lines))
