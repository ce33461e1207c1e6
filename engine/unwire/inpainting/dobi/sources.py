"""The sources that a tile may copy from, and the smoothed images on which it is matched."""

from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.masks import compute_distance_map, max_pool_mask
from unwire.imaging.resampling import downsample_image
from unwire.imaging.window import Floats, Mask, Window
from unwire.inpainting.dobi.search import SEARCH_RADIUS
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.motion import TileTrack, compute_motion_weights
from unwire.inpainting.multiscale import MAX_HOLE_DEPTH

_SMOOTHING_KERNEL = np.array([0.17, 0.66, 0.17], np.float32)
_MAX_INHERITED_COUNT = 4


class Source(NamedTuple):
    """The tile's displacement `x`, `y` in `masked_frame`. `frame_offset` is 0 for its own, None for a clean plate."""

    masked_frame: MaskedFrame
    frame_offset: int | None
    x: int = 0
    y: int = 0

    @property
    def bias(self) -> float:
        """The cost multiplier. A distant frame can differ inside the hole; the tile's own only has similar content."""
        return 1.5 if self.frame_offset == 0 else 1 + 0.05 * abs(self.frame_offset or 0)

    @property
    def penalty(self) -> float:
        """The relative cost of each pixel of displacement from the tracked position."""
        return 0.04 if self.frame_offset else 0.02

    def extract_image(self, region: Window, scale: int) -> tuple[Floats, Floats]:
        """Return the pixels that correspond to `region`, downsampled by `scale`, with weight 1 where all are valid."""
        linear_rgb, invalid_mask = self.masked_frame.extract_region(region.translate_by(self.x, self.y))
        return downsample_image(linear_rgb, scale), (~max_pool_mask(invalid_mask, scale)).astype(np.float32)

    def is_near(self, other: Source, scale: int) -> bool:
        """Return whether a search of one source would cover most of the other."""
        distance = max(abs(self.x - other.x), abs(self.y - other.y))
        return self.masked_frame is other.masked_frame and distance <= SEARCH_RADIUS * scale // 2


@dataclass(frozen=True)
class TranslatedCleanPlate:
    """It is only translated by whole pixels, so any rotation or zoom is approximated block by block."""

    clean_plate: MaskedFrame
    homography: Floats

    def make_source(self, masked_frame: MaskedFrame, tile: Window, target_mask: Mask) -> Source:
        """The homography gives the coarse position, and tracking refines it."""
        centre = np.array([tile.centre.real, tile.centre.imag])
        shift = cv2.perspectiveTransform(centre[None, None], self.homography)[0, 0] - centre
        track = TileTrack(masked_frame, tile, compute_motion_weights(target_mask))
        track.advance_frame(self.clean_plate, complex(*shift) if np.abs(shift).max() < 1e5 else 0j)
        return Source(self.clean_plate, None, track.window.x - tile.x, track.window.y - tile.y)


def select_inherited_sources(usage: Counter[Source], scale: int) -> list[Source]:
    """Return the most used distinct sources of a coarser scale."""
    selected: list[Source] = []
    for source, _ in usage.most_common():
        if len(selected) < _MAX_INHERITED_COUNT and not any(source.is_near(other, scale) for other in selected):
            selected.append(source)
    return selected


def find_nearest_valid_source(masked_frame: MaskedFrame, x: int, y: int, scale: int) -> Source | None:
    """Return `masked_frame`, displaced so that `x`, `y` falls well inside its nearest valid area, if it has one."""
    margin = MAX_HOLE_DEPTH + SEARCH_RADIUS * scale
    window = Window(x, y, 1, 1).add_margin(margin).intersect_with(masked_frame.window).align_to_grid(scale)
    invalid_mask = max_pool_mask(masked_frame.get_invalid_mask(window), scale)
    inset = compute_distance_map(invalid_mask).clip(max=SEARCH_RADIUS // 2)
    rows, columns = np.nonzero(inset == inset.max())
    if not inset.max():
        return None
    dx, dy = window.x + columns * scale - x, window.y + rows * scale - y
    nearest = np.hypot(dx, dy).argmin()
    return Source(masked_frame, 0, int(dx[nearest]), int(dy[nearest]))


def normalize_images(images: list[tuple[Floats, Floats]]) -> Floats:
    """Return [images, 4, rows, columns]: signed square roots, normalised for exposure, and the weights."""
    planes = np.empty((len(images), 4, *images[0][1].shape), np.float32)
    for plane, (linear_rgb, weights) in zip(planes, images, strict=True):
        plane[3] = weights
        np.multiply(linear_rgb.transpose(2, 0, 1), weights > 0, out=plane[:3])
    magnitude = np.abs(colour := planes[:, :3])
    if (level := magnitude.sum(dtype=np.float64) / (3 * np.count_nonzero(planes[:, 3]) + 1)) > 0:
        # The square root is approximately perceptually uniform.
        np.copysign(np.sqrt(magnitude / max(np.float32(level), np.float32(1e-30))), colour, out=colour)
    return planes


def smooth_images(planes: Floats) -> Floats:
    """Return a copy with grain attenuated by a blur that excludes zero-weight pixels."""
    smoothed = planes.copy()
    smoothed[:, 3] = is_valid = planes[:, 3] > 0
    # Filter as one tall image. Planes meet only at rows that no block reads.
    tall = smoothed.reshape(-1, smoothed.shape[3])
    cv2.sepFilter2D(tall, -1, _SMOOTHING_KERNEL, _SMOOTHING_KERNEL, dst=tall)
    smoothed[:, :3] *= (is_valid / np.maximum(smoothed[:, 3], 1e-6))[:, None]
    smoothed[:, 3] = planes[:, 3]
    return smoothed
