"""Synthetic shots with known ground truth, and helpers that run the command line in-process."""

import sys
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import cv2
import numpy as np
import OpenEXR
import OpenImageIO as oiio

from unwire.cli.main import main

FIRST_FRAME = 1001


def make_texture(height, width, seed=0, size=2.5):
    """Return scene-linear RGB around 0.2, with detail at scales from `size` upwards."""
    rng = np.random.default_rng(seed)
    total = np.zeros((height, width, 3), np.float32)
    for sigma in (size / 2, size, 3 * size):
        noise = cv2.GaussianBlur(rng.standard_normal((height, width, 4), np.float32), (0, 0), sigma)
        total += (noise[..., 3:] + 0.3 * noise[..., :3]) / noise.std()
    return 0.2 * np.exp(0.2 * total)


def make_wire_mask(height, width, x, thickness=6, slope=0.15):
    rows, columns = np.ogrid[:height, :width]
    return np.abs(columns - x - slope * (rows - height / 2)) < thickness / 2


def write_image(path, pixels, *, kind="half", names=None, origin=(0, 0), display=None, **attributes):
    pixels = np.atleast_3d(pixels)
    spec = oiio.ImageSpec(pixels.shape[1], pixels.shape[0], pixels.shape[2], kind)
    if names or (pixels.shape[2] == 1 and Path(path).suffix == ".exr"):
        spec.channelnames = tuple(names or "A")
    spec.x, spec.y = origin
    if display:
        spec.full_x, spec.full_y, spec.full_width, spec.full_height = display
    for name, value in attributes.items():
        spec[name] = value
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    output = oiio.ImageOutput.create(str(path))
    pixels = pixels.astype(np.float32) if pixels.dtype in (bool, np.float64) else pixels
    assert output.open(str(path), spec) and output.write_image(np.ascontiguousarray(pixels)), output.geterror()
    output.close()


def read_image(path, kind="float"):
    hints = oiio.ImageSpec()
    hints["oiio:UnassociatedAlpha"] = 1
    file = oiio.ImageInput.open(str(path), hints)
    assert file, oiio.geterror()
    pixels = file.read_image(kind)
    file.close()
    return pixels


def read_parts(path):
    """Return each part's header and channels, read unmodified by the OpenEXR library."""
    parts = OpenEXR.File(str(path), separate_channels=True).parts
    return [(dict(part.header), {name: channel.pixels for name, channel in part.channels.items()}) for part in parts]


def compute_psnr(result, truth, hole):
    return -10 * np.log10(np.mean((np.sqrt(result[hole].clip(0)) - np.sqrt(truth[hole].clip(0))) ** 2))


@dataclass
class SyntheticShot:
    directory: Path
    truth: dict
    holes: dict

    def get_path(self, name, frame="####"):
        return self.directory / f"{name}.{frame}.exr"

    def read(self, name, frame):
        return read_image(self.get_path(name, frame))

    def get_render_arguments(self, output="clean"):
        return ["render", self.get_path("plate"), "--matte", self.get_path("matte"), "-o", self.get_path(output)]

    def compute_hole_psnr(self, frame, name="clean"):
        return compute_psnr(self.read(name, frame), self.truth[frame], self.holes[frame])

    def read_file_bytes(self, name="clean"):
        return {
            frame: self.get_path(name, frame).read_bytes()
            for frame in self.truth
            if self.get_path(name, frame).exists()
        }


def make_shot(
    directory,
    count=5,
    *,
    size=(64, 128),
    pan=2,
    swing=9,
    thickness=6,
    grain=0.0,
    make_background=None,
    wire=0.9,
    **options,
):
    """Write a wire that swings across a panning texture. `make_background(index)` replaces the texture."""
    height, width = size
    backdrop = make_texture(height, width + pan * count)
    shot = SyntheticShot(Path(directory), {}, {})
    for index in range(count):
        frame = FIRST_FRAME + index
        truth = make_background(index) if make_background else backdrop[:, pan * index : pan * index + width]
        truth = truth + grain * np.random.default_rng(frame).standard_normal(truth.shape, np.float32)
        hole = make_wire_mask(height, width, width / 2 + swing * (abs((index + 3) % 12 - 6) - 3), thickness)
        shot.truth[frame], shot.holes[frame] = truth, hole
        write_image(shot.get_path("plate", frame), np.where(hole[..., None], np.float32(wire), truth), **options)
        write_image(shot.get_path("matte", frame), hole)
    return shot


def run_cli(*arguments):
    """Run `unwire` with `arguments` and return the exit code."""
    with mock.patch.object(sys, "argv", ["unwire", *map(str, arguments)]), mock.patch("signal.signal"):
        try:
            main()
        except SystemExit as error:
            return error.code or 0
    return 0


def assert_cli_succeeds(*arguments):
    assert run_cli(*arguments) == 0


def expect_cli_error(capfd, *arguments, exit_code=2):
    """Assert that the command exits with `exit_code` and one line on stderr, and return that line."""
    capfd.readouterr()
    assert run_cli(*arguments) == exit_code
    (line,) = capfd.readouterr().err.splitlines()
    return line
