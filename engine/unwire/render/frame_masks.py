"""The masks of one frame: the holes to repair, the holdouts, and the pixels that no repair may read."""

from dataclasses import dataclass, field, replace

import numpy as np

from unwire.imaging.masks import merge_masks, subtract_mask
from unwire.imaging.window import Patch
from unwire.plates.matte import MIN_MATTE_VALUE
from unwire.render.unmarked import FrameMarks
from unwire.render.wire_segments import WireSegments


@dataclass(frozen=True)
class FrameMasks:
    """One frame's masks, by group. A group is the wires that share a holdout and an engine.

    `holes` are grown boolean masks that exclude opaque holdouts. `holdouts` are float32 from 0 to 1.
    """

    holes: dict[int, Patch]
    holdouts: dict[int, Patch]
    summary: FrameMarks = field(default_factory=lambda: FrameMarks(WireSegments()))
    readable: Patch | None = None
    """The refined holes, whose pixels a see-through network may read."""
    opacity: Patch | None = None
    """The refined wires' opacity, as uint8."""
    restore: Patch | None = None
    """The fraction of the plate that is blended back after the repair. Restored pixels remain part of `holes`."""

    @property
    def byte_count(self) -> int:
        patches = (*self.holes.values(), *self.holdouts.values(), self.readable, self.opacity, self.restore)
        return sum(patch.pixels.nbytes for patch in patches if patch)

    def build_readable_mask(self, group: int) -> Patch | None:
        """Return `readable` less the holdout of `group`, which hides an actor rather than a wire."""
        return self.readable and subtract_mask(self.readable, select_nonzero(self.holdouts.get(group)))

    def build_invalid_mask(self, group: int | None) -> Patch | None:
        """Return every hole and the holdout of `group`. Other groups' holdouts are valid background for it."""
        holdout = None if group is None else self.holdouts.get(group)
        return merge_masks([*self.holes.values(), select_nonzero(holdout)])

    def build_replaced_mask(self) -> Patch | None:
        """Return every hole, less the pixels that are fully restored."""
        return subtract_mask(merge_masks(self.holes.values()), select_opaque(self.restore))

    def compute_repair_matte(self) -> Patch | None:
        """Return the fraction of each pixel that the repair replaces."""
        mattes = []
        for group, hole in self.holes.items():
            pixels = hole.pixels.astype(np.float32)
            for matte in filter(None, (self.holdouts.get(group), self.restore)):
                pixels *= 1 - matte.extract_window(hole.window)
            mattes.append(replace(hole, pixels=pixels))
        return merge_masks(mattes)


def select_nonzero(matte: Patch | None) -> Patch | None:
    return matte and replace(matte, pixels=matte.pixels > MIN_MATTE_VALUE)


def select_opaque(matte: Patch | None) -> Patch | None:
    return matte and replace(matte, pixels=matte.pixels >= 1 - MIN_MATTE_VALUE)
