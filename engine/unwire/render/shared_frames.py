"""The masked frames of groups that differ only in their holdouts, derived from one frame that they share."""

import copy
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from unwire.imaging.window import Floats, Patch, Pixels
from unwire.inpainting.masked_frame import CELL_SIZE, MaskedFrame
from unwire.plates.colour import Encoding
from unwire.render.unmarked import FrameMarks


class HoldoutDelta(NamedTuple):
    """The part of a MaskedFrame that a holdout changes. `invalid_bits` is placed in bytes from the frame's corner."""

    pyramid: list[Patch]
    invalid_bits: Patch
    mean_colour: Floats

    @property
    def byte_count(self) -> int:
        return sum(patch.pixels.nbytes for patch in (*self.pyramid, self.invalid_bits))


class SummarisedFrame(MaskedFrame):
    """A MaskedFrame with the summary of its masks, which stays cached after the masks are evicted."""

    def __init__(
        self, load_colour: Callable[[], Patch], encoding: Encoding, invalid_mask: Patch | None, summary: FrameMarks
    ) -> None:
        super().__init__(load_colour, encoding, invalid_mask)
        self.summary = summary

    def bind_colour(self, load_colour: Callable[[], Patch], encoding: Encoding) -> Self:
        """Restore the attributes that pickling and copying omit."""
        self.load_colour = load_colour
        self.encoding = encoding
        return self

    def copy_frame(self) -> Self:
        """Return a shallow copy."""
        return copy.copy(self).bind_colour(self.load_colour, self.encoding)

    def compute_delta(self, holdout_mask: Patch | None) -> HoldoutDelta | None:
        """Return the effect of also masking `holdout_mask`, or None if that is outside the frame."""
        if holdout_mask is None or (bounds := holdout_mask.window.intersect_with(self.window)).is_empty:
            return None
        # Whole cells of the coarsest level, so that the crop's pyramid is a part of the frame's.
        window = bounds.align_to_grid(CELL_SIZE << len(self.pyramid) - 1).intersect_with(self.window)
        colour = Patch(self.load_colour().extract_window(window), window.x, window.y)
        invalid_mask = self.get_invalid_mask(window)
        before, after = (
            MaskedFrame(lambda: colour, self.encoding, Patch(mask, window.x, window.y))
            for mask in (invalid_mask, invalid_mask | holdout_mask.extract_window(window))
        )
        counts = np.array([np.count_nonzero(frame.pyramid[0].pixels[..., 1]) for frame in (self, before, after)])
        counts[1] *= -1
        mean_colour = (
            counts @ np.stack([self.mean_colour, before.mean_colour, after.mean_colour]) / max(counts.sum(), 1)
        )
        left = (bounds.x - self.window.x) // 8
        padded = bounds.union_with(bounds._replace(x=self.window.x + 8 * left, width=1))
        bits = np.packbits(holdout_mask.extract_window(padded), axis=1, bitorder="little")
        return HoldoutDelta(after.pyramid, Patch(bits, left, bounds.y - self.window.y), mean_colour.astype(np.float32))

    def apply_delta(self, delta: HoldoutDelta) -> Self:
        """Return a copy that equals a frame built with the holdout of `delta`, apart from `non_finite_count`."""
        derived = self.copy_frame()
        derived.mean_colour = delta.mean_colour
        derived.pyramid = [
            Patch(_paste_patch(level, part), level.x, level.y)
            for level, part in zip(self.pyramid, delta.pyramid, strict=True)
        ]
        derived.invalid_bits = self.invalid_bits.copy()
        bits = delta.invalid_bits
        derived.invalid_bits[bits.y : bits.window.bottom, bits.x : bits.window.right] |= bits.pixels
        return derived


def _paste_patch(image: Patch, part: Patch) -> Pixels:
    pixels = image.pixels.copy()
    pixels[part.window.get_slices_in(image.window)] = part.pixels
    return pixels
