"""Tracking a tile from frame to frame. The result depends only on the pixels around the tile."""

import cv2
import numpy as np

from unwire.imaging.resampling import downsample_image
from unwire.imaging.window import Floats, Mask, Window
from unwire.inpainting.masked_frame import CELL_SIZE, MaskedFrame
from unwire.inpainting.matching import compute_error_map, extract_template, match_template
from unwire.inpainting.tiles import TILE_SIZE

_TEMPLATE_SIZE = TILE_SIZE // CELL_SIZE
_COARSE_SIZE = 12  # the coarse search runs first, at a quarter of the resolution
_COARSE_LEVEL_OFFSET = 2
_COARSE_RADIUS = 6
_HANN_WINDOW = np.outer(*[np.hanning(_TEMPLATE_SIZE + 6)[3:-3]] * 2).astype(np.float32)


def compute_motion_weights(target_mask: Mask) -> Floats:
    """Return [_TEMPLATE_SIZE, _TEMPLATE_SIZE] matching weights, which are highest near the hole."""
    downsampled = downsample_image(target_mask.astype(np.float32), len(target_mask) // _TEMPLATE_SIZE)
    proximity = cv2.GaussianBlur(downsampled, (0, 0), 3)
    return _HANN_WINDOW * (0.25 + proximity / (proximity.max() + 1e-9))


class TileTrack:
    """One motion hypothesis for one tile, in one time direction. Positions are x + yj, in pyramid level pixels."""

    def __init__(self, masked_frame: MaskedFrame, tile: Window, weights: Floats) -> None:
        self._level = (tile.width // TILE_SIZE).bit_length() - 1
        self._tile = tile
        self._weights = weights
        self._masked_frame = masked_frame
        cell_size = CELL_SIZE << self._level
        self._start = self._position = complex(round(tile.x / cell_size), round(tile.y / cell_size))
        self._velocity = 0j
        self._unweighted = self._extract_template(masked_frame, self._start)
        self._weighted = self._apply_weights(self._unweighted)

    @property
    def window(self) -> Window:
        """The tile's window in the latest frame, rounded to a pixel at the tile's scale."""
        shift = (self._position - self._start) * CELL_SIZE
        scale = 1 << self._level
        return self._tile.translate_by(round(shift.real) * scale, round(shift.imag) * scale)

    def compute_error_map(self) -> Floats:
        return compute_error_map(self._unweighted, self._masked_frame.pyramid[self._level], self._position)

    def advance_frame(self, masked_frame: MaskedFrame, hint: complex | None = None) -> None:
        """Track into `masked_frame`. `hint` is the displacement of an enclosing tile, in plate pixels."""
        origin = complex(round(self._position.real), round(self._position.imag))
        template = self._apply_weights(self._extract_template(self._masked_frame, origin))
        image = masked_frame.pyramid[self._level]
        coarse = self._estimate_coarse_motion(masked_frame) if hint is None else hint / (CELL_SIZE << self._level)
        # With little overlap any position matches, so the tile then follows the coarse motion.
        match = origin + coarse
        if self._has_overlap(template, masked_frame, match):
            match, cost = match_template(
                template, image, origin + (self._velocity if hint is None else coarse), 3, 0.03
            )
            for guess in (coarse, 0j):
                if abs(origin + guess - match) > 2:
                    other, other_cost = match_template(template, image, origin + guess, 3, 0.03)
                    if other_cost < 0.85 * cost - 1e-4 and self._has_overlap(template, masked_frame, other):
                        match, cost = other, other_cost
        self._velocity = match - origin
        self._position += self._velocity
        # Correct the accumulated drift against the template from the frame being repaired.
        if self._has_overlap(self._weighted, masked_frame, self._position):
            self._position = match_template(self._weighted, image, self._position, 2, 0.05)[0]
        self._masked_frame = masked_frame

    def find_secondary_track(self, start_frame: MaskedFrame) -> TileTrack | None:
        """After one step from `start_frame`, return a track for the pixels that this one does not explain, if any.

        At a silhouette, that is the actor if this track follows the background, and vice versa.
        """
        image = self._masked_frame.pyramid[self._level]
        matched = self._extract_template(self._masked_frame, self._position)
        overlap = self._unweighted[1] * matched[1]
        residuals = cv2.GaussianBlur(np.abs(self._unweighted[0] - matched[0]) * overlap, (0, 0), 1.2)
        residuals /= cv2.GaussianBlur(overlap, (0, 0), 1.2) + 0.05
        if not residuals.max() > 0.03 * np.abs(self._unweighted[0]).mean():
            return None
        other = TileTrack(start_frame, self._tile, self._weights * (residuals / residuals.max()) ** 2)
        position, cost = match_template(other._weighted, image, self._start, 10, 0.01)
        primary_cost = match_template(other._weighted, image, self._position, 1, 0)[1]
        if abs(position - self._position) < 1.5 or cost > 0.7 * primary_cost:
            return None
        other._position = position
        other._velocity = position - self._start
        other._masked_frame = self._masked_frame
        return other

    def align_to(self, masked_frame: MaskedFrame) -> None:
        """Track into an image that is already roughly aligned with the frame being repaired."""
        self._position = match_template(self._weighted, masked_frame.pyramid[self._level], self._start, 6, 0.02)[0]
        self._masked_frame = masked_frame

    def _extract_template(self, masked_frame: MaskedFrame, position: complex) -> Floats:
        x, y = round(position.real), round(position.imag)
        return extract_template(masked_frame.pyramid[self._level], x, y, _TEMPLATE_SIZE)

    def _has_overlap(self, template: Floats, masked_frame: MaskedFrame, position: complex) -> bool:
        weights = self._extract_template(masked_frame, position)[1]
        return bool(np.vdot(template[1], weights) > 0.1 * self._weights.sum())

    def _apply_weights(self, template: Floats) -> Floats:
        weighted = template.copy()
        weighted[1] *= self._weights
        return weighted

    def _estimate_coarse_motion(self, masked_frame: MaskedFrame) -> complex:
        level = self._level + _COARSE_LEVEL_OFFSET
        factor = 1 << _COARSE_LEVEL_OFFSET
        corner = (self._position + _TEMPLATE_SIZE / 2 * (1 + 1j)) / factor - _COARSE_SIZE / 2 * (1 + 1j)
        x, y = round(corner.real), round(corner.imag)
        template = extract_template(self._masked_frame.pyramid[level], x, y, _COARSE_SIZE)
        guess = complex(x, y) + self._velocity / factor
        match, _ = match_template(template, masked_frame.pyramid[level], guess, _COARSE_RADIUS, 0.03)
        return (match - complex(x, y)) * factor
