"""Temporal checks: frame-to-frame change inside the repair, relative to the change beside it."""

from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.filters import blur_image, erode_mask, sum_channels
from unwire.imaging.masks import dilate_mask
from unwire.imaging.resampling import warp_image
from unwire.imaging.window import Floats, Mask
from unwire.inpainting.motion import TileTrack, compute_motion_weights
from unwire.qc.image_checks.frame_pair import FramePair
from unwire.qc.image_checks.tile_sample import MIN_PIXEL_COUNT, TileSample, compute_typical_magnitude

_MOTION_THRESHOLD = 0.3  # tones, summed over channels
_MIN_MOVING_FRACTION = 0.15
_MIN_UNSTEADY_TONES = 9.0


def measure_freeze(tile: TileSample, other: FramePair, *, is_previous: bool) -> float:
    """Return the fraction of the change since `other` that is absent from the repair. NaN if the plate is static."""
    tones, valid = other.extract_tones(tile.window)
    moving = sum_channels(np.abs(tones - tile.tones)) > _MOTION_THRESHOLD
    repaired = other.extract_hole(tile.window)
    beside = [moving[side].mean() for side in _drop_small([side & valid & ~repaired for side in tile.sides])]
    # A repair may copy either adjacent plate. Of two identical repairs, the later one counts as the copy.
    regions = [~repaired, repaired] if is_previous else [~repaired]
    inside = [moving[region].mean() for region in _drop_small([tile.inside & valid & region for region in regions])]
    if not (inside and beside) or min(beside) < _MIN_MOVING_FRACTION:
        return np.nan
    return float(1 - min(inside) / min(beside))


class TemporalResidual(NamedTuple):
    """The motion-compensated difference from another frame. A field is NaN if it cannot be measured.

    `flicker` is the ratio of the residual inside the repair to the residual beside it, and `rms` its size in tones.
    `occluded` is the fraction of the repair that is also masked in the other frame.
    """

    flicker: float = np.nan
    rms: float = np.nan
    occluded: float = np.nan


class AlignedNeighbour(NamedTuple):
    """The tile in an adjacent frame's result, after one translation."""

    luma: Floats
    valid: Mask
    repaired: Mask


def align_neighbour(tile: TileSample, other: FramePair) -> AlignedNeighbour:
    track = TileTrack(tile.pair.masked_result, tile.window, compute_motion_weights(tile.hole))
    track.advance_frame(other.masked_result)
    tones, valid = other.extract_tones(track.window)
    return AlignedNeighbour(sum_channels(tones) / 3, erode_mask(valid, 1), other.extract_hole(track.window))


def measure_unsteady_detail(tile: TileSample, neighbours: list[AlignedNeighbour]) -> float:
    """Return the repair's largest difference from both adjacent frames, relative to the largest around it.

    A subject deforms and moves against its background, so the frames are aligned by dense optical flow.
    """
    if len(neighbours) < 2:
        return np.nan

    def measure_peaks(images: list[Floats]) -> tuple[float, float]:
        differences = [np.abs(blur_image(image - tile.luma, 1)) for image in images]
        steady = cv2.erode(np.minimum(*differences), np.ones((3, 3), np.uint8)) * is_valid
        around = tile.outside & ~dilate_mask(tile.hole, 2)
        return float(steady[tile.inside].max(initial=0)), float(steady[around].max(initial=0))

    is_valid = erode_mask(tile.valid & neighbours[0].valid & neighbours[1].valid, 4)
    if measure_peaks([neighbour.luma for neighbour in neighbours])[0] < _MIN_UNSTEADY_TONES:
        return 0
    scale = 255 / max(float(tile.luma.max()), 1)
    own, *others = (cv2.convertScaleAbs(x, alpha=scale) for x in (tile.luma, *(x.luma for x in neighbours)))
    estimator = cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
    estimator.setFinestScale(1)
    flows = (estimator.calc(own, other, None) for other in others)  # type: ignore[call-overload]
    warped = [warp_image(x.luma, ~x.valid, flow)[0] for x, flow in zip(neighbours, flows, strict=True)]
    inside, outside = measure_peaks(warped)
    return float(inside / (outside + _MIN_UNSTEADY_TONES / 3))


def measure_temporal_residual(tile: TileSample, neighbour: AlignedNeighbour) -> TemporalResidual:
    luma, valid, repaired = neighbour
    residual: Floats = cv2.blur(luma - tile.luma, (3, 3))
    if not _drop_small([core := tile.core & valid]):
        return TemporalResidual()
    sides = _drop_small([side & valid & ~repaired for side in tile.sides])
    beside = [compute_typical_magnitude(residual, side)[0] for side in sides]
    flicker = compute_typical_magnitude(residual, core)[0] / (max(beside, default=np.nan) + 1)
    return TemporalResidual(flicker, np.sqrt(np.mean(residual[core] ** 2)), repaired[tile.inside].mean())


def _drop_small(regions: list[Mask]) -> list[Mask]:
    return [region for region in regions if np.count_nonzero(region) >= MIN_PIXEL_COUNT]
