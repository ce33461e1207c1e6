"""Finding and selecting the reference frames of a tile."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unwire.imaging.window import Floats, Mask, Window
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.matching import BLOCK_COUNT, NO_MATCH_COST
from unwire.inpainting.motion import TileTrack, compute_motion_weights

MAX_FRAME_OFFSET = 16
NEAR_FRAME_COUNT = 3  # frames this close are always searched, with two motion hypotheses
_SAMPLE_COUNT = 160
REFERENCE_COUNTS = (2, 4, 6)  # few distinct counts, since a GPU batches stacks of equal depth

Trajectory = dict[int, complex]
"""A tile's displacement, as x + yj in plate pixels, by frame offset."""

NeighbourLoader = Callable[[int], MaskedFrame | None]
"""Returns the frame at a given frame offset, or None if the take has none there."""


@dataclass(frozen=True)
class Reference:
    """`window` is the tile's position in `masked_frame`. `frame_offset` is None for a clean plate.

    For each of the HoleSamples, `valid_mask` is whether the reference shows it, and `error` is the local match error.
    """

    masked_frame: MaskedFrame
    window: Window
    frame_offset: int | None
    valid_mask: Mask
    error: Floats


class Selection(NamedTuple):
    references: list[Reference]
    expected_error: float
    """The RMS error of their weighted mean, relative to the square root of the tile's brightness."""


class HoleSamples:
    """A uniform sample of the pixels that a tile must fill, at which references are evaluated."""

    def __init__(self, target_mask: Mask) -> None:
        y, x = np.nonzero(target_mask)
        # A golden-ratio sequence does not alias with the hole's rows.
        indices = (np.arange(_SAMPLE_COUNT) * 0.618034 % 1 * len(x)).astype(int)
        self._y, self._x = y[indices], x[indices]
        self._blocks = self._y * BLOCK_COUNT // len(target_mask), self._x * BLOCK_COUNT // len(target_mask)

    def evaluate_track(self, track: TileTrack, masked_frame: MaskedFrame, frame_offset: int | None) -> Reference:
        error = track.compute_error_map()
        if (unmatched := error >= NO_MATCH_COST).any():
            error[unmatched] = 0.05 if unmatched.all() else error[~unmatched].mean()
        valid_mask = ~masked_frame.get_invalid_mask(track.window)[self._y, self._x]
        return Reference(masked_frame, track.window, frame_offset, valid_mask, error[self._blocks])


def find_references(
    masked_frame: MaskedFrame,
    load_neighbour: NeighbourLoader,
    tile: Window,
    target_mask: Mask,
    parent_trajectory: Trajectory | None = None,
    near_frame_count: int = NEAR_FRAME_COUNT,
    max_frame_offset: int = MAX_FRAME_OFFSET,
) -> list[Reference]:
    """Track `tile` for `near_frame_count` frames each way, and on until more references than that show every sample.

    The search ends at `max_frame_offset`. `parent_trajectory` is that of an enclosing tile at a coarser scale.
    """
    samples = HoleSamples(target_mask)
    weights = compute_motion_weights(target_mask)
    parent = parent_trajectory or {}
    tracks = {direction: TileTrack(masked_frame, tile, weights) for direction in (-1, 1)}
    secondary_tracks: dict[int, TileTrack | None] = {}
    references: list[Reference] = []
    valid_counts = np.zeros(_SAMPLE_COUNT)
    for distance in range(1, max_frame_offset + 1):
        for direction, track in list(tracks.items()):
            offset = direction * distance
            has_left_frame = track.window.intersect_with(masked_frame.window).is_empty
            if has_left_frame or (neighbour := load_neighbour(offset)) is None:
                del tracks[direction]
                continue
            hint = parent[offset] - parent.get(offset - direction, 0) if offset in parent else None
            track.advance_frame(neighbour, hint)
            references.append(samples.evaluate_track(track, neighbour, offset))
            valid_counts += references[-1].valid_mask & neighbour.is_reference
            if distance == 1:
                secondary_tracks[direction] = track.find_secondary_track(masked_frame)
            if distance <= near_frame_count and (secondary := secondary_tracks[direction]):
                if distance > 1:
                    secondary.advance_frame(neighbour)
                references.append(samples.evaluate_track(secondary, neighbour, offset))
        if distance >= near_frame_count and valid_counts.min() > near_frame_count:
            break
    return references


def get_trajectory(tile: Window, references: list[Reference]) -> Trajectory:
    windows = {reference.frame_offset: reference.window for reference in reversed(references)}
    return {offset: complex(window.x - tile.x, window.y - tile.y) for offset, window in windows.items() if offset}


def select_references(references: list[Reference], max_count: int, cost_per_reference: float = 0) -> Selection:
    """Greedily select up to `max_count` references, to minimise the expected error of their weighted mean.

    Select fewer if the last ones reduce the error by less than `cost_per_reference` each.
    """
    references = [reference for reference in references if reference.masked_frame.is_reference]
    if not references:
        return Selection([], np.inf)
    # A distant frame can match around the hole and still differ inside it.
    error = np.stack([(ref.error + 1e-4) * (1 + 0.3 * abs(ref.frame_offset or 0)) for ref in references])
    precision = np.stack([reference.valid_mask + 1e-3 for reference in references]) / error
    # The prior precision of synthesising the pixels, which is low compared with that of an average reference.
    total = 1 / (2 * np.median(error, axis=0) + 4 * error.min(axis=0))
    selected: list[int] = []
    errors: dict[int, float] = {}
    for _ in range(min(max_count, len(references))):
        remaining_errors = (1 / np.sqrt(total + precision)).sum(axis=1)
        remaining_errors[selected] = np.inf
        selected.append(int(remaining_errors.argmin()))
        total = total + precision[selected[-1]]
        if len(selected) in REFERENCE_COUNTS or len(selected) == min(max_count, len(references)):
            errors[len(selected)] = float(np.sqrt((1 / total).mean()))
    count = min(errors, key=lambda count: errors[count] + cost_per_reference * count, default=0)
    return Selection([references[index] for index in selected[:count]], errors.get(count, np.inf))
