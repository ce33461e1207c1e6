"""Simple fills and synthetic defects. Optical-flow fills are excluded, to test generalisation."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from unwire.imaging.masks import compute_distance_map
from unwire.imaging.window import Floats, Mask
from unwire.plates.samples import from_float, to_float
from unwire.training.detector.backgrounds import RandomGrain
from unwire.training.masks import log_uniform


@dataclass(frozen=True)
class FillInput:
    """Three frames of sRGB codes [3, side, side, 3], before and after their grain, and the holes to fill."""

    clean: Floats
    plate: Floats
    holes: Mask
    grain: RandomGrain


Fill = Callable[[FillInput, np.random.Generator], Floats]
"""Returns full frames, of which only the holes are used."""


def _inpaint_frames(source: FillInput, rng: np.random.Generator) -> Floats:
    method = (cv2.INPAINT_NS, cv2.INPAINT_TELEA)[rng.integers(2)]
    radius = int(rng.integers(2, 5))
    frames = zip(from_float(source.plate, np.dtype(np.uint8), 8), source.holes.view(np.uint8), strict=True)
    return to_float(np.stack([cv2.inpaint(frame, hole, radius, method) for frame, hole in frames]))


def _blur_frames(source: FillInput, rng: np.random.Generator) -> Floats:
    radius = log_uniform(rng, 0.5, 4)
    return np.stack([cv2.GaussianBlur(frame, (0, 0), radius) for frame in source.plate])


def _add_regrain(fill: Fill) -> Fill:
    def fill_with_grain(source: FillInput, rng: np.random.Generator) -> Floats:
        codes = fill(source, rng)
        return codes + source.grain.sample_noise(codes) * np.float32(rng.uniform(0.5, 1.05))

    return fill_with_grain


def _scale_grain(source: FillInput, rng: np.random.Generator) -> Floats:
    """Return the ground truth with no grain, too little, or too much."""
    gain = rng.choice([0, rng.uniform(0.2, 0.75), rng.uniform(1.5, 2.5)], p=[0.25, 0.67, 0.08])
    return source.clean + source.grain.sample_noise(source.clean) * np.float32(gain)


def _translate_frames(frames: Floats, offset: Floats, flags: int) -> Floats:
    matrix = np.column_stack([np.eye(2), offset])
    size = frames.shape[1:3]
    return np.stack([cv2.warpAffine(frame, matrix, size, None, flags, cv2.BORDER_REFLECT) for frame in frames])


def _sample_direction(rng: np.random.Generator) -> Floats:
    direction = rng.standard_normal(2)
    return direction / np.linalg.norm(direction)


def _clone_frames(source: FillInput, rng: np.random.Generator) -> Floats:
    """Copy pixels from one or both sides of the hole."""
    offset = _sample_direction(rng) * (2 + min(compute_distance_map(~source.holes[1]).max(), 20) * rng.uniform(1, 2.5))
    flags = (cv2.INTER_LINEAR, cv2.INTER_CUBIC)[rng.integers(2)]
    return np.mean(
        [_translate_frames(source.plate, side * offset, flags) for side in (1, -1)[: rng.integers(1, 3)]], axis=0
    )


def _borrow_frames(source: FillInput, rng: np.random.Generator) -> Floats:
    """Copy one or both of the other frames, with their own grain, after aligning them by one translation."""
    luma = source.clean.mean(axis=3, dtype=np.float32)
    window = cv2.createHanningWindow(luma.shape[:0:-1], cv2.CV_32F)
    flags = cv2.INTER_CUBIC if rng.random() < 0.7 else cv2.INTER_LINEAR
    jitter = rng.uniform(0, 0.5)

    def align_frame(other: int, target: int) -> Floats:
        shift = cv2.phaseCorrelate(luma[other].copy(), luma[target].copy(), window)[0]
        offset = np.clip(np.nan_to_num(shift), -12, 12) + rng.normal(0, jitter, 2)
        return _translate_frames(source.plate[other][None], offset, flags)[0]

    others = [[1, 2], [0, 2], [1, 0]] if rng.random() < 0.6 else [[1], [int(rng.choice([0, 2]))], [1]]
    return np.stack([np.mean([align_frame(x, target) for x in others[target]], axis=0) for target in range(3)])


def _freeze_frame(source: FillInput, rng: np.random.Generator) -> Floats:
    return source.plate[[rng.integers(3)] * 3]


def _misalign_frames(source: FillInput, rng: np.random.Generator) -> Floats:
    return _translate_frames(source.plate, _sample_direction(rng) * rng.uniform(1.5, 4), cv2.INTER_CUBIC)


def _shift_exposure(source: FillInput, rng: np.random.Generator) -> Floats:
    stops = rng.choice([-1, 1]) * log_uniform(rng, 0.03, 0.15) * rng.normal(1, 0.15, 3)
    return source.plate * np.exp2(stops).astype(np.float32)


FILLS: dict[str, Fill] = {
    "inpainted": _inpaint_frames,
    "inpainted, regrained": _add_regrain(_inpaint_frames),
    "blurred": _blur_frames,
    "blurred, regrained": _add_regrain(_blur_frames),
    "wrong grain": _scale_grain,
    "cloned": _clone_frames,
    "frozen": _freeze_frame,
    "slipped": _misalign_frames,
    "stepped": _shift_exposure,
    "borrowed": _borrow_frames,
}
