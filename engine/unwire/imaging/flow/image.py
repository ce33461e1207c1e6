"""The images that flow is estimated on, and sampling along a flow."""

from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.interpolation import blur_weighted, interpolate_membrane
from unwire.imaging.resampling import downsample_image
from unwire.imaging.window import Floats, Mask

_KNEE_FRACTION = 0.25
_MIN_COMPARED_COUNT = 16  # pixels
_MIN_CONTRAST = 0.02  # in encoded values


class FlowImage(NamedTuple):
    """`values` [rows, columns, 3] are from `encode_values`, and are interpolated where `weights` is 0."""

    values: Floats
    weights: Floats

    def warp_by_flow(self, flow: Floats, interpolation: int = cv2.INTER_LINEAR) -> FlowImage:
        """Return this image aligned with the first image of `flow`. Samples beyond its border have no weight."""
        positions = add_grid(flow)
        values = cv2.remap(self.values, positions, None, interpolation, borderMode=cv2.BORDER_REPLICATE)
        return FlowImage(values, cv2.remap(self.weights, positions, None, cv2.INTER_LINEAR) ** 4)

    def downsample_by_two(self) -> FlowImage:
        size = (self.weights.shape[1] + 1) // 2, (self.weights.shape[0] + 1) // 2
        values, weights = (cv2.resize(array, size, interpolation=cv2.INTER_AREA) for array in self)
        return FlowImage(values, weights * weights)


def compute_knee(linear_rgb: Floats, valid_mask: Mask) -> float:
    """Return the `knee` of `encode_values`. It is proportional to the exposure, which so has no effect on the flow."""
    samples = np.abs(linear_rgb[valid_mask][::7])
    level = float(np.sqrt(samples).mean(dtype=np.float64)) ** 2 if samples.size else 0.0
    return _KNEE_FRACTION * level if level > 1e-20 else 1.0


def encode_values(linear_rgb: Floats, knee: float) -> Floats:
    """Return values that are linear below `knee` and logarithmic above it, where a gain becomes an offset."""
    return np.arcsinh(linear_rgb * np.float32(1 / knee))


def decode_values(values: Floats, knee: float) -> Floats:
    return np.sinh(values) * np.float32(knee)


def create_flow_image(linear_rgb: Floats, invalid_mask: Mask, knee: float, scale: int = 1) -> FlowImage:
    """`linear_rgb` is 0 at invalid pixels. It is downsampled by `scale`, which must divide its width and height."""
    coverage = downsample_image((~invalid_mask).astype(np.float32), scale)
    values = encode_values(downsample_image(linear_rgb, scale) / np.maximum(coverage, 1e-6)[..., None], knee)
    weights = coverage**4
    return FlowImage(interpolate_membrane(values, weights), weights)


def add_grid(flow: Floats) -> Floats:
    """Return the position that `flow` leads to from each pixel."""
    positions = flow.copy()
    positions[..., 0] += np.arange(flow.shape[1], dtype=np.float32)
    positions[..., 1] += np.arange(flow.shape[0], dtype=np.float32)[:, None]
    return positions


def sample_field(field: Floats, flow: Floats) -> Floats:
    """Return `field` where `flow` leads, extending its border."""
    return cv2.remap(field, add_grid(flow), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)


def measure_mismatch(first: FlowImage, aligned: FlowImage, region: Mask) -> float:
    """Return the difference in detail within `region`: 0 if equal, about 0.7 if unrelated, 1 if nothing is comparable.

    Grain, and changes of light, have little effect.
    """
    weights = first.weights * aligned.weights
    if (total := float(weights[region].sum())) < _MIN_COMPARED_COUNT:
        return 1.0
    details = [
        blur_weighted(item.values, weights, 1) - blur_weighted(item.values, weights, 6) for item in (first, aligned)
    ]
    difference, *contrasts = (
        float(weights[region] @ np.abs(band[region]).mean(axis=1)) / total
        for band in (details[0] - details[1], *details)
    )
    return difference / (sum(contrasts) + _MIN_CONTRAST)
