"""Unrepaired detector inputs: footage with synthetic grain, and thin lines as hard negatives."""

import cv2
import numpy as np

from unwire.imaging.resampling import downsample_image
from unwire.imaging.window import Floats, Window
from unwire.training.masks import log_uniform, sample_mask


class RandomGrain:
    """Grain with a random size, strength, channel correlation and brightness response. One in six has strength 0."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self.strength = log_uniform(rng, 0.004, 0.03) if rng.random() < 5 / 6 else 0.0
        self._size, self._slope = rng.uniform(0.3, 0.85), rng.uniform(-0.6, 1.2)
        correlation = 10.0 if rng.random() < 0.06 else rng.random() ** 3
        mix = np.eye(3) + correlation
        self._mix = (mix / np.linalg.norm(mix[0]) * np.exp(rng.normal(0, 0.2, (3, 1)))).astype(np.float32)

    def sample_noise(self, codes: Floats) -> Floats:
        """Return new grain for sRGB `codes` [..., rows, columns, 3]."""
        if not self.strength:
            return np.zeros_like(codes)
        noise: Floats = self._rng.standard_normal(codes.shape, np.float32).reshape(-1, *codes.shape[-2:])
        kernel = cv2.getGaussianKernel(5, self._size)
        kernel = kernel / np.linalg.norm(kernel)
        noise = cv2.transform(cv2.sepFilter2D(noise, -1, kernel, kernel), self._mix).reshape(codes.shape)
        return noise * np.float32(self.strength) * (1 + np.float32(self._slope) * (codes.clip(0, 1) - 0.5))


def add_lines(codes: Floats, rng: np.random.Generator) -> Floats:
    """Composite wires over `codes` [3, side, side, 3]. They have a repair's shape, and are labelled untouched."""
    scale = int(rng.integers(2, 4))
    side = codes.shape[1]
    lines = sample_mask("wire", rng, moving=rng.random() < 0.6, size=side * scale)
    window = Window(0, 0, side * scale, side * scale).translate_by(*rng.integers(-side * scale, 0, 2).tolist())
    blur_sigma = rng.uniform(0.4, 1.3)
    colour = (rng.random() + rng.normal(0, 0.04, 3)).clip(0, 1).astype(np.float32)
    masks = [downsample_image(lines.rasterise_window(window, time).astype(np.float32), scale) for time in (-1, 0, 1)]
    alpha = np.stack([cv2.GaussianBlur(mask, (0, 0), blur_sigma) for mask in masks])[..., None]
    return codes + alpha * np.float32(rng.uniform(0.4, 1)) * (colour - codes)
