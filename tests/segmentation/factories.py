"""A small locked-off shot with a rig crossing it."""

import numpy as np

from tests.shots import make_texture, write_image

ROWS = 96
COLUMNS = 160
FRAMES = range(1001, 1011)
EXAMPLES = (1002, 1004, 1006, 1008)
ABSENT_FRAME = 1010


def make_rig_mask(frame):
    """A disc with a bar through it. By the last frame it has left."""
    y, x = np.ogrid[:ROWS, :COLUMNS]
    x, y = x - 14 * (frame - 1000), y - 48 - 12 * np.sin(frame)
    return ((np.hypot(x, y) < 12) | ((abs(x) < 3) & (abs(y) < 24))) & (frame != ABSENT_FRAME)


def make_background():
    return make_texture(ROWS, COLUMNS)


def make_image(frame):
    foreground = np.roll(make_texture(ROWS, COLUMNS, 1), 14 * frame, axis=1) * np.float32([1.4, 0.8, 0.6])
    grain = np.random.default_rng(frame).normal(1, 0.01, foreground.shape).astype(np.float32)
    return np.where(make_rig_mask(frame)[..., None], foreground, make_background()) * grain


def write_shot(directory):
    for frame in FRAMES:
        write_image(directory / f"plate.{frame}.exr", make_image(frame))
        write_image(directory / f"truth.{frame}.exr", make_rig_mask(frame))
    for frame in EXAMPLES:
        write_image(directory / f"example.{frame}.exr", make_rig_mask(frame))
    return directory


def make_command(directory, *options, output="learned.####.exr", steps=1):
    examples = "--examples", directory / "example.####.exr"
    return "segment", directory / "plate.####.exr", *examples, "-o", directory / output, "--steps", steps, *options
