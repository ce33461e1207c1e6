"""Data augmentation: rotation, mirroring, grading, flicker and grain."""

import cv2
import numpy as np
import torch
from torch import Tensor

from unwire.imaging.window import Floats, Pixels
from unwire.training.footage import MAX_HALF
from unwire.training.masks import log_uniform


def decode_gamma(codes: Floats, gamma: float = 2.4) -> Floats:
    """Decode an sRGB-like curve, with a slightly straighter toe, extended to all real values."""
    lifted = ((np.abs(codes) + 0.055) / 1.055) ** np.float32(gamma) - np.float32((0.055 / 1.055) ** gamma)
    return np.copysign(lifted, codes)


class Augmentation:
    """One stack's random augmentation. If `rng` is None, the stack is only decoded."""

    def __init__(self, rng: np.random.Generator | None) -> None:
        self._rng = rng
        self._quarter_turns, self._mirrored = (int(rng.integers(4)), bool(rng.integers(2))) if rng else (0, False)

    def apply_orientation(self, stack: Pixels) -> Tensor:
        """[N, rows, columns, C] to [N, C, rows, columns]."""
        stack = np.rot90(stack[:, ::-1] if self._mirrored else stack, self._quarter_turns, (1, 2))
        return torch.from_numpy(stack.transpose(0, 3, 1, 2).copy())

    def apply_colour(self, codes: Floats, clean_frames: list[int]) -> tuple[Floats, Floats]:
        """Decode `codes` [T, rows, columns, 3]. Return `clean_frames` without grain, and all frames with it."""
        rng = self._rng
        if rng is None:
            linear_rgb = decode_gamma(codes).clip(-MAX_HALF, MAX_HALF)
            return linear_rgb[clean_frames], linear_rgb
        if rng.random() < 0.4:
            codes = codes[..., rng.permutation(3)]
        if rng.random() < 0.4:
            codes = codes * rng.normal(1, log_uniform(rng, 1e-3, 0.03), (len(codes), 1, 1, 1)).astype(np.float32)
        grainy = codes + _sample_grain(rng, codes.shape) if rng.random() < 0.45 else codes
        linear_rgb = decode_gamma(np.concatenate([codes[clean_frames], grainy]), rng.uniform(2.0, 2.7))
        if rng.random() < 0.2:
            # Restore the highlight range that display-referred footage has clipped.
            linear_rgb *= 1 + log_uniform(rng, 0.5, 40) * np.square(np.square(linear_rgb.clip(0, 1)))
        linear_rgb = (linear_rgb * np.exp(rng.normal(0, 0.15, 3)).astype(np.float32)).clip(-MAX_HALF, MAX_HALF)
        return linear_rgb[: len(clean_frames)], linear_rgb[len(clean_frames) :]


def _sample_grain(rng: np.random.Generator, shape: tuple[int, ...]) -> Floats:
    noise: Pixels = rng.standard_normal((shape[0] * shape[1], *shape[2:]), np.float32)
    noise = cv2.GaussianBlur(noise, (5, 5), rng.uniform(0.3, 1))
    noise = cv2.transform(noise, np.eye(3, dtype=np.float32) + np.float32(rng.random() ** 2))
    return (noise * (log_uniform(rng, 0.002, 0.03) / noise.std())).reshape(shape)
