"""Converts the network's low-resolution probabilities to a matte at the plate's resolution."""

from dataclasses import dataclass

import cv2
import numpy as np

from unwire.imaging.masks import dilate_mask, get_mask_bounds
from unwire.imaging.window import Floats, Mask, Patch, Window

_MIN_CONFIDENCE = 0.9
_ISLAND_FRACTION, _HOLE_FRACTION = 0.05, 0.03  # of the object's median area
_RADIUS, _EPSILON = 2, 0.003  # the guided filter's radius in working pixels, and its regulariser
_RAMP = 0.25, 0.75


@dataclass(frozen=True)
class Morphology:
    """Area opening and closing, which preserve thin bars and narrow gaps, unlike a structuring element."""

    min_island_area: float
    min_hole_area: float

    @classmethod
    def from_mattes(cls, mattes: list[Floats]) -> Morphology:
        """Choose thresholds that keep islands and holes of the sizes in `mattes`."""
        masks = [mask for matte in mattes if (mask := matte > 0.5).any()]
        if not masks:
            return cls(0, 0)
        median_area = float(np.median([np.count_nonzero(mask) for mask in masks]))

        def compute_threshold(fraction: float, parts: list[Mask]) -> float:
            areas = np.concatenate([_label_components(part)[1][1:] for part in parts])
            # Ignore the smallest components, which are painting errors.
            return float(areas[areas > fraction * median_area / 8].min(initial=2 * fraction * median_area + 1)) / 2

        return cls(
            compute_threshold(_ISLAND_FRACTION, masks), compute_threshold(_HOLE_FRACTION, [~mask for mask in masks])
        )

    def clean_mask(self, probability: Floats) -> Mask:
        labels, areas = _label_components(probability > 0.5)
        confident = np.bincount(labels[probability > _MIN_CONFIDENCE], minlength=len(areas)) > 0
        # An object that is entering the frame starts small.
        on_border = np.isin(np.arange(len(areas)), np.concatenate([*labels[[0, -1]], *labels.T[[0, -1]]]))
        kept = confident & (areas >= np.where(on_border, self.min_island_area / 4, self.min_island_area))
        kept[0] = False
        labels, areas = _label_components(~kept[labels])
        filled = areas < self.min_hole_area
        filled[0] = True
        return filled[labels]


def _label_components(mask: Mask) -> tuple[Floats, Floats]:
    """Return each pixel's component label, and each component's area. Label 0 is the background."""
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    return labels, statistics[:, cv2.CC_STAT_AREA]


def get_padded_bounds(mask: Mask) -> Window:
    """Return the window of a non-empty `mask` that `refine_matte` needs."""
    return get_mask_bounds(mask).add_margin(2 * _RADIUS + 1).intersect_with(Patch(mask).window)


def refine_matte(probability: Floats, mask: Mask, codes: Floats) -> Floats:
    """Return the matte at the size of `codes`, with its edge aligned to the image, and exactly 0 or 1 elsewhere.

    This is He and Sun's fast guided filter: near each working pixel, the matte is a linear function of colour.
    """

    def box_filter(values: Floats) -> Floats:
        flat = values.reshape(*mask.shape, -1)
        return cv2.blur(flat, (2 * _RADIUS + 1,) * 2).reshape(values.shape)

    def upsample_values(values: Floats) -> Floats:
        return cv2.resize(values.astype(np.float32), codes.shape[1::-1], interpolation=cv2.INTER_LINEAR)

    outer = dilate_mask(mask, 1)
    inner = ~dilate_mask(~mask, 1)
    soft = np.where(inner | ~outer | (mask != (probability > 0.5)), mask, probability).astype(np.float32)
    edge = outer & ~inner
    small = cv2.resize(codes, mask.shape[::-1], interpolation=cv2.INTER_AREA)
    colour, coverage = box_filter(small), box_filter(soft)
    covariance = (
        box_filter(small[..., None] * small[..., None, :])[edge] - colour[edge][..., None] * colour[edge][:, None]
    )
    cross_covariance = (box_filter(small * soft[..., None]) - colour * coverage[..., None])[edge]
    slope = np.zeros_like(small)
    slope[edge] = np.linalg.solve(covariance + _EPSILON * np.eye(3), cross_covariance[..., None])[..., 0]
    # Use only image detail finer than a working pixel, so that an edge without contrast does not move.
    matte = upsample_values(soft) + np.einsum("yxc,yxc->yx", upsample_values(slope), codes - upsample_values(small))
    matte = ((matte - _RAMP[0]) / (_RAMP[1] - _RAMP[0])).clip(0, 1)
    return np.where(upsample_values(inner) > 0.5, 1, matte * (upsample_values(outer) > 0.5))
