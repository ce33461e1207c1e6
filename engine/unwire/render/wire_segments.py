"""A wire mask reduced to straight segments: a few hundred bytes by which frames are compared."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from unwire.imaging.window import Patch, Pixels

_MIN_LENGTH = 12
_MAX_LENGTH = 96
_TOLERANCE = 1.5  # pixels between a segment and the mask's contour
_DIRECTION = np.exp(1.2j)  # Of a wire's two opposite edges, the one that runs this way is kept.


@dataclass(frozen=True)
class WireSegments:
    """Segments along one edge of each wire. Points are x + yj in plate pixels.

    The mask lies towards `-1j * vectors` from `centres`. `contour_indices` group the segments by connected contour.
    """

    centres: Pixels = field(default_factory=lambda: np.zeros(0, complex))
    vectors: Pixels = field(default_factory=lambda: np.zeros(0, complex))
    contour_indices: Pixels = field(default_factory=lambda: np.zeros(0, int))
    total_length: float = 0.0
    """Half of the contours' perimeter, edges too short for a segment included."""

    @property
    def contour_lengths(self) -> Pixels:
        """By contour index."""
        return np.bincount(self.contour_indices, np.abs(self.vectors))

    def measure_distances(self, points: Pixels) -> Pixels:
        """Return the distance from each of `points` to the nearest segment, or infinity if there is none."""
        offsets = points[:, None] - self.centres
        positions = (offsets / self.vectors).real.clip(-0.5, 0.5)
        distances: Pixels = np.abs(offsets - positions * self.vectors).min(axis=1, initial=np.inf)
        return distances


def trace_segments(mask: Patch | None) -> WireSegments:
    if mask is None:
        return WireSegments()
    pixels = np.ascontiguousarray(mask.pixels).view(np.uint8)
    centres, vectors, contour_indices = [], [], []
    total_length = 0.0
    contours = cv2.findContours(pixels, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE, offset=(mask.x, mask.y))[0]
    for index, contour in enumerate(contours):
        corners = cv2.approxPolyDP(contour, _TOLERANCE, closed=True)[:, 0] @ np.array([1, 1j])
        edges = np.roll(corners, -1) - corners
        total_length += float(np.abs(edges).sum()) / 2
        is_kept = (np.abs(edges) >= _MIN_LENGTH) & ((edges / _DIRECTION).real > 0)
        for start, edge in zip(corners[is_kept], edges[is_kept], strict=True):
            count = int(np.ceil(abs(edge) / _MAX_LENGTH))
            centres += list(start + edge * (np.arange(count) + 0.5) / count)
            vectors += [edge / count] * count
            contour_indices += [index] * count
    return WireSegments(
        np.array(centres, complex), np.array(vectors, complex), np.array(contour_indices, int), total_length
    )
