"""Detector examples from one scene: three frames of a small window, and the middle frame's repair mask."""

from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.window import Floats, Mask, Patch, Window
from unwire.plates.samples import to_float
from unwire.training.detector.backgrounds import RandomGrain, add_lines
from unwire.training.detector.fills import FILLS, FillInput
from unwire.training.masks import MovingMask, sample_mask
from unwire.training.scenes import SIZE, Scene

UNTOUCHED = "untouched"
MAX_HOLE_FRACTION = 0.6
_MIN_RMS_CHANGE = 0.004
"""The RMS change, in sRGB codes, below which an example is labelled UNTOUCHED."""


class Example(NamedTuple):
    kind: str
    codes: Floats
    repaired: Mask


def make_simple_example(scene: Scene, side: int, kind: str, rng: np.random.Generator) -> Iterator[Example]:
    """Yield one example of `kind`, a key of FILLS or UNTOUCHED. Yield nothing if the random window is invalid."""
    window = Window(0, 0, side, side).translate_by(*rng.integers(SIZE - side + 1, size=2).tolist())
    frames = list_frames(scene)
    if not is_valid_window(scene, window):
        return
    clean = np.stack([to_float(Patch(scene.get_image(frame)[0]).extract_window(window)) for frame in frames])
    if rng.random() < 0.25:
        clean = add_lines(clean, rng)
    grain = RandomGrain(rng)
    plate = clean + grain.sample_noise(clean)
    if kind == UNTOUCHED:
        yield compose_example(kind, plate, plate, np.zeros(plate.shape[:3], bool), rng)
        return
    mask = sample_hole(rng, side)
    mask_window = Window(0, 0, side, side).translate_by(*(rng.normal(0, side / 6, 2) - side / 2).astype(int).tolist())
    holes = np.stack([mask.rasterise_window(mask_window, frame - scene.centre_frame) for frame in frames])
    if rng.random() < 0.06:  # a single-frame paint fix
        holes[::2] = False
    if holes.mean(axis=(1, 2)).max() < MAX_HOLE_FRACTION:
        yield compose_example(kind, plate, FILLS[kind](FillInput(clean, plate, holes, grain), rng), holes, rng)


def list_frames(scene: Scene) -> list[int]:
    return np.clip(scene.centre_frame + np.arange(-1, 2), 0, scene.length - 1).tolist()


def is_valid_window(scene: Scene, window: Window) -> bool:
    return not any(Patch(scene.get_image(frame)[1]).extract_window(window).any() for frame in list_frames(scene))


def sample_hole(rng: np.random.Generator, side: int) -> MovingMask:
    return sample_mask("wire" if rng.random() < 0.93 else "polygon", rng, moving=rng.random() < 0.65, size=side)


def compose_example(kind: str, plate: Floats, fill: Floats, holes: Mask, rng: np.random.Generator) -> Example:
    """Composite `fill` over `plate`, with a random matte softness."""
    if np.square(fill[1] - plate[1])[holes[1]].sum() <= 3 * holes[1].sum() * _MIN_RMS_CHANGE**2:
        kind = UNTOUCHED
        holes = np.zeros_like(holes)
    alpha = holes.astype(np.float32)
    if rng.random() < 0.1:
        alpha = np.stack([cv2.GaussianBlur(plane, (0, 0), 0.8) for plane in alpha])
    return Example(kind, plate + alpha[..., None] * (fill - plate), holes[1])
