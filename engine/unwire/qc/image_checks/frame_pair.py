"""One frame's plate and result, and the tone curve that the image checks measure in."""

import functools
from dataclasses import dataclass

import cv2
import numpy as np

from unwire.imaging.window import Floats, Mask, Patch, Window
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.plates.colour import Encoding

_TOE = 0.004
_WHITE = 255
_MAX_LINEAR = 1e12
GAMMA = 2.2


def tone_map(linear_rgb: Floats) -> Floats:
    """Convert scene-linear values to tones: 8-bit display code values, extrapolated below black and above white."""
    curved = cv2.pow(np.abs(linear_rgb).clip(max=_MAX_LINEAR) + np.float32(_TOE), 1 / GAMMA).reshape(linear_rgb.shape)
    return np.copysign(curved - np.float32(_TOE ** (1 / GAMMA)), linear_rgb) * np.float32(_WHITE)


def compute_tone_slope(tones: Floats) -> Floats:
    """Return the derivative of the tone curve with respect to log exposure, at `tones`."""
    return (np.abs(tones) + 0.25 * _WHITE * _TOE ** (1 / GAMMA)) / GAMMA


@dataclass(frozen=True)
class FramePair:
    """`repair` masks what has changed. `holdout` is excluded from all measurements, because its edge is a real one."""

    plate: Patch
    result: Patch
    encoding: Encoding
    repair: Patch | None
    holdout: Patch | None = None
    marks: Patch | None = None
    """Where the wires are marked, under holdouts too. Without a matte, it is `repair`."""

    @functools.cached_property
    def masked_result(self) -> MaskedFrame:
        """The result with the repair masked out, for motion estimation."""
        result = self.result
        return MaskedFrame(lambda: result, self.encoding, self.repair)

    def extract_hole(self, window: Window) -> Mask:
        return self.repair.extract_window(window) if self.repair else np.zeros((window.height, window.width), bool)

    def extract_tones(self, window: Window) -> tuple[Floats, Mask]:
        """Return the result's tones in `window`, and the mask of valid pixels."""
        linear_rgb = self.encoding.to_linear(self.result.extract_window(window))
        valid = np.zeros(linear_rgb.shape[:2], bool)
        if not (overlap := window.intersect_with(self.result.window)).is_empty:
            valid[overlap.get_slices_in(window)] = True
        if not np.isfinite(linear_rgb).all():
            valid &= np.isfinite(linear_rgb).all(axis=2)
            linear_rgb[~valid] = 0
        return tone_map(linear_rgb), valid & ~self.holdout.extract_window(window) if self.holdout else valid
