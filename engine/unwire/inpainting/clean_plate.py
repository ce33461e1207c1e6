"""A clean plate as a reference: aligned with the frame being repaired, and matched to its exposure."""

import cv2
import numpy as np

from unwire.imaging.gain import estimate_gain
from unwire.imaging.window import Floats, Mask, Patch, Pixels, Window
from unwire.inpainting.masked_frame import CELL_SIZE, MaskedFrame, MaskedImage
from unwire.inpainting.motion import TileTrack, compute_motion_weights
from unwire.inpainting.references import HoleSamples, Reference
from unwire.inpainting.tiles import TILE_SIZE
from unwire.plates.colour import Encoding

_MARGIN = 32  # search margin around a tile, at its scale
_MIN_MATCH_COUNT = 10


class AlignedCleanPlate:
    """A homography gives the coarse alignment. Each tile refines it, and the network removes the residual."""

    def __init__(self, clean_plate: MaskedFrame, masked_frame: MaskedFrame) -> None:
        self._clean_plate = clean_plate
        self._masked_frame = masked_frame
        self._homography = find_homography(masked_frame, clean_plate)

    def make_reference(self, tile: Window, target_mask: Mask) -> Reference | None:
        window = tile.add_margin(_MARGIN * tile.width // TILE_SIZE)
        linear_rgb, invalid_mask = self._warp_window(window)
        target = self._masked_frame.extract_region(window)
        if invalid_mask.all():
            return None
        linear_rgb *= estimate_gain(target.linear_rgb, linear_rgb, invalid_mask | target.invalid_mask)
        patch = Patch(linear_rgb, window.x, window.y)
        masked_frame = MaskedFrame(lambda: patch, Encoding(), Patch(invalid_mask, window.x, window.y))
        track = TileTrack(self._masked_frame, tile, compute_motion_weights(target_mask))
        track.align_to(masked_frame)
        return HoleSamples(target_mask).evaluate_track(track, masked_frame, None)

    def _warp_window(self, window: Window) -> MaskedImage:
        centre = np.array([window.x + window.width / 2, window.y + window.height / 2])
        origin, right, below = cv2.perspectiveTransform((centre + np.eye(3, 2, -1))[None], self._homography)[0]
        # Quantised, so that a slight rotation needs no resampling and a distant edit does not change the result.
        linear = np.round(np.column_stack([right - origin, below - origin]) / 0.02) * 0.02
        shift = np.round((origin - centre) / CELL_SIZE) * CELL_SIZE
        if not (0.25 < np.linalg.det(linear) < 4 and np.abs(linear).max() < 4 and np.abs(shift).max() < 1e5):
            linear, shift = np.eye(2), np.zeros(2)
        source = window.translate_by(*shift.astype(int).tolist())
        if (linear == np.eye(2)).all():
            return self._clean_plate.extract_region(source)
        margin = int(window.width * (np.abs(linear).sum(axis=1).max() - 1) / 2) + 4
        linear_rgb, invalid_mask = self._clean_plate.extract_region(source.add_margin(margin))
        window_centre = np.full(2, (window.width - 1) / 2)
        matrix = np.column_stack([linear, window_centre + margin - linear @ window_centre])
        size = window.width, window.height
        dilated_mask = cv2.dilate(invalid_mask.view(np.uint8), np.ones((5, 5), np.uint8))
        flags = cv2.WARP_INVERSE_MAP
        return MaskedImage(
            cv2.warpAffine(linear_rgb, matrix, size, flags=cv2.INTER_CUBIC | flags),
            cv2.warpAffine(dilated_mask, matrix, size, flags=cv2.INTER_NEAREST | flags, borderValue=1) > 0,
        )


def _detect_features(masked_frame: MaskedFrame) -> tuple[Floats, Pixels | None]:
    level = next(k for k, image in enumerate(masked_frame.pyramid) if max(image.pixels.shape) <= 640 or k == 4)
    image = masked_frame.pyramid[level]
    value = image.pixels[..., 0].clip(0)
    valid_mask = (image.pixels[..., 1] > 0.5).view(np.uint8)
    value = value / (cv2.mean(value, valid_mask)[0] + 1e-20)
    grey = cv2.inpaint((255 * value / (1 + value)).astype(np.uint8), 1 - valid_mask, 2, cv2.INPAINT_TELEA)
    points, descriptors = cv2.SIFT.create(1500, contrastThreshold=0.01).detectAndCompute(grey, valid_mask)
    positions = np.array([point.pt for point in points], np.float32).reshape(-1, 2)
    return (positions + np.array([image.x + 0.5, image.y + 0.5], np.float32)) * (CELL_SIZE << level), descriptors


def find_homography(masked_frame: MaskedFrame, clean_plate: MaskedFrame) -> Pixels:
    """Return the homography from `masked_frame` to `clean_plate`, or the identity if too few features match."""
    points, descriptors = _detect_features(masked_frame)
    clean_points, clean_descriptors = _detect_features(clean_plate)
    if descriptors is None or clean_descriptors is None or min(len(points), len(clean_points)) < _MIN_MATCH_COUNT:
        return np.eye(3)
    pairs = cv2.BFMatcher().knnMatch(descriptors, clean_descriptors, 2)
    matches = [(best.queryIdx, best.trainIdx) for best, second in pairs if best.distance < 0.75 * second.distance]
    if len(matches) < _MIN_MATCH_COUNT:
        return np.eye(3)
    first, second = np.array(matches).T
    homography, inliers = cv2.findHomography(points[first], clean_points[second], cv2.RANSAC, 2.0 * CELL_SIZE)
    return homography if homography is not None and inliers.sum() >= _MIN_MATCH_COUNT else np.eye(3)
