"""Simulated delivery degradations: noise and JPEG compression."""

from dataclasses import dataclass

import cv2
import numpy as np

from unwire.errors import InputError
from unwire.imaging.window import Floats
from unwire.plates.colour import SRGB, find_encoding
from unwire.plates.samples import from_float, to_float


@dataclass(frozen=True)
class Degradation:
    """Gaussian noise at an SNR of `noise` dB, then JPEG compression at quality `jpeg`. None skips a step."""

    noise: float | None = None
    jpeg: int | None = None

    def __post_init__(self) -> None:
        for name, value, minimum in (("noise", self.noise, 0), ("jpeg", self.jpeg, 1)):
            if value is not None and not minimum <= value <= 100:
                raise InputError(f"--{name} must be from {minimum} to 100, not {value}")

    def degrade_frame(self, frame: int, linear_rgb: Floats) -> Floats:
        """Return `linear_rgb` degraded in sRGB encoding, clipped to 0..1. `frame` seeds the noise."""
        if self.noise is None and self.jpeg is None:
            return linear_rgb
        srgb = find_encoding(SRGB)
        codes = srgb.from_linear(np.nan_to_num(linear_rgb).clip(0, 1), 3)
        if self.noise is not None:
            codes = add_gaussian_noise(codes, self.noise, np.random.default_rng(frame % 2**32))
        return srgb.to_linear(codes if self.jpeg is None else apply_jpeg_compression(codes, self.jpeg))


def apply_jpeg_compression(codes: Floats, quality: int) -> Floats:
    """Return the sRGB image `codes` [rows, columns, 3] after JPEG encoding and decoding."""
    eight_bit = from_float(codes, np.dtype(np.uint8), 8)[..., ::-1]
    encoded = cv2.imencode(".jpg", eight_bit, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return to_float(np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))[..., ::-1].copy())


def add_gaussian_noise(codes: Floats, snr: float, rng: np.random.Generator) -> Floats:
    """Add white Gaussian noise with a power `snr` dB below the mean square of `codes`."""
    deviation = np.sqrt(np.square(codes).mean(dtype=float)) * 10 ** (-snr / 20)
    return codes + rng.standard_normal(codes.shape, np.float32) * np.float32(deviation)
