"""Grainy frames with a grainless repair, and a MumPy config that is small enough to train in a test."""

import dataclasses

import cv2
import numpy as np

from tests.shots import FIRST_FRAME, SyntheticShot, make_texture, make_wire_mask, write_image
from unwire.networks.mumpy.config import PRESETS

TINY = dataclasses.replace(PRESETS["compact"], tile=32, window=4, depths=((2, 1), (1, 1), (1, 1)))


def make_repaired_frames(height=120, width=150, count=3):
    """Yield (ground truth, the same with a blurred band, the band's mask) for each frame."""
    background = make_texture(height, width + count, size=5)
    for index in range(count):
        grain = 1 + 0.06 * np.random.default_rng(index).standard_normal((height, width, 3), np.float32)
        truth = background[:, index : index + width] * grain
        hole = make_wire_mask(height, width, width / 2 + 4 * index, 10)
        yield truth, np.where(hole[..., None], cv2.GaussianBlur(truth, (0, 0), 2), truth), hole


def write_repaired_shot(directory, **options):
    shot = SyntheticShot(directory, {}, {})
    for frame, (truth, clean, hole) in enumerate(make_repaired_frames(), FIRST_FRAME):
        shot.truth[frame], shot.holes[frame] = truth, hole
        for name, pixels in (("truth", truth), ("clean", clean), ("matte", hole)):
            write_image(shot.get_path(name, frame), pixels, **options)
    return shot
