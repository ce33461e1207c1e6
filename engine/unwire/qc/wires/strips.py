"""Resampling an image along a polyline, so that a wire becomes a straight column."""

from collections.abc import Callable

import cv2
import numpy as np

from unwire.imaging.window import Floats, Mask, Patch, Pixels
from unwire.plates.colour import Encoding
from unwire.plates.samples import MAX_LINEAR_VALUE
from unwire.qc.image_checks.frame_pair import tone_map
from unwire.qc.wires.polylines import Points, compute_tangents, get_bounds, is_inside

_CHUNK_ROWS = 128


class Strip:
    """A grid of `positions` with one row for each of `points`, and the columns -`radius` to `radius` across it."""

    def __init__(self, points: Points, radius: int) -> None:
        self.points = points
        self.radius = radius
        self.tangents = compute_tangents(points)
        self.columns = np.arange(-radius, radius + 1)
        self.positions = points[:, None] + 1j * self.tangents[:, None] * self.columns

    def sample_tones(self, colour: Patch, encoding: Encoding) -> Floats:
        """Return [rows, columns, 3]. The image's edge pixels are repeated, and NaN and Inf count as black."""

        def decode_pixels(pixels: Pixels) -> Floats:
            linear_rgb = encoding.to_linear(pixels)
            linear_rgb[~(np.abs(linear_rgb) < MAX_LINEAR_VALUE)] = 0
            return linear_rgb

        return tone_map(self._sample_patch(colour, decode_pixels, (3,)))

    def sample_plane(self, plane: Patch) -> Floats:
        return self._sample_patch(plane, lambda pixels: pixels.astype(np.float32), ())

    def sample_mask(self, mask: Patch | None) -> Mask:
        if mask is None:
            return np.zeros(self.positions.shape, bool)
        inside = is_inside(self.positions, mask.window)
        positions = self.positions[inside]
        inside[inside] = mask.pixels[(positions.imag - mask.y).astype(int), (positions.real - mask.x).astype(int)]
        return inside

    def _sample_patch(self, patch: Patch, decode_pixels: Callable[[Pixels], Floats], shape: tuple[int, ...]) -> Floats:
        samples = np.zeros((*self.positions.shape, *shape), np.float32)
        # The bounds of a whole diagonal wire would be most of the frame.
        for start in range(0, len(samples), _CHUNK_ROWS):
            positions = self.positions[start : start + _CHUNK_ROWS]
            if not (window := get_bounds(positions[:, [0, -1]], 1).intersect_with(patch.window)).is_empty:
                x = (positions.real - window.x - 0.5).astype(np.float32)
                y = (positions.imag - window.y - 0.5).astype(np.float32)
                pixels = decode_pixels(patch.extract_window(window))
                samples[start : start + _CHUNK_ROWS] = cv2.remap(
                    pixels, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE
                )
        return samples
