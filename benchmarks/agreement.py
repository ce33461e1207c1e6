"""Measure the difference between a device's repairs and the CPU's, in dB.

The matte is shifted to a wire-free region, so the plate is the ground truth.
"""

from pathlib import Path

import numpy as np

from benchmarks.io_baseline import read, write
from benchmarks.shots import FIRST_FRAME
from unwire.metrics.pixels import compute_mse, compute_psnr
from unwire.plates.colour import SRGB, find_encoding
from unwire.render import open_shot, render

_MAX_FRAME_COUNT = 12


def compare_devices(shot_directory: Path, work_directory: Path, frame_count: int, device: str) -> dict[str, float]:
    """Return the sRGB PSNR inside the matte: each device against the ground truth, and against the other."""
    frames = range(FIRST_FRAME, FIRST_FRAME + min(frame_count, _MAX_FRAME_COUNT))
    holes = {}
    srgb = {}
    work_directory.mkdir(parents=True, exist_ok=True)
    for frame in range(FIRST_FRAME, FIRST_FRAME + frame_count):
        spec, matte = read(shot_directory / f"matte.{frame}.exr")
        hole = np.roll(matte, spec.width // 12, axis=1) > 0
        write(work_directory / f"matte.{frame}.exr", spec, hole.astype(np.float32))
        holes[frame] = np.nonzero(hole[..., 0])
    patterns = {
        "truth": shot_directory / "plate.####.exr",
        "cpu": work_directory / "cpu.####.exr",
        "device": work_directory / "device.####.exr",
    }
    for name, pattern in patterns.items():
        if name != "truth":
            job = open_shot(
                patterns["truth"], matte=work_directory / "matte.####.exr", output=pattern, grow=0, grain="off"
            )
            render(job, frames=frames, device=device if name == "device" else "cpu")
        pixels = [read(pattern.with_name(pattern.name.replace("####", str(x))))[1][holes[x]] for x in frames]
        srgb[name] = find_encoding(SRGB).from_linear(np.concatenate(pixels), 3)
    pairs = {"cpu_db": ("cpu", "truth"), "device_db": ("device", "truth"), "between_db": ("device", "cpu")}
    return {key: compute_psnr(compute_mse(srgb[actual] - srgb[expected])) for key, (actual, expected) in pairs.items()}
