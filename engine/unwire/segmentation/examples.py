"""The artist's example mattes: their frames, their validation, and the object's size."""

import math
import os
from dataclasses import dataclass

import cv2
import numpy as np

from unwire.errors import InputError
from unwire.imaging.window import Patch
from unwire.plates.matte import MIN_MATTE_VALUE, Matte
from unwire.plates.plate import Plate
from unwire.plates.samples import to_float
from unwire.plates.sequence import Sequence, describe_frames

MAX_TRAINING_FRAMES = 16
"""Further examples are copied to the output, but not trained on."""

_MAX_COVERAGE = 0.8
_INVERTED_COVERAGE = 0.5, 0.75  # fractions of the frame and of its border that together imply an inverted matte


@dataclass(frozen=True)
class ObjectSize:
    """In pixels. `thickness` is a bar's width, or a disc's radius."""

    area: float
    thickness: float


class Examples:
    """Validated on construction. `frames` are the plate frames that have an example, including `absent` ones."""

    def __init__(self, name: str | os.PathLike[str], plate: Plate, channel: str | None = None, offset: int = 0) -> None:
        self.sequence = Sequence.parse(name)
        self._plate = plate
        frames = [frame - offset for frame in self.sequence.list_frames()]
        if self.sequence.is_still:
            raise InputError("the file name has no frame number; name it like matte.1001.exr", name)
        if unknown := [frame for frame in frames if frame not in plate]:
            cause = f"the plate has no such frame; it has {describe_frames(plate.frames)}"
            hint = "If the examples are numbered differently, give --examples-offset"
            raise InputError(f"{cause}. {hint}", self.sequence.get_path(unknown[0] + offset), unknown[0])
        self._peaks: dict[int, float] = {}
        try:
            self._matte = Matte(name, channel=channel, offset=offset)
            sizes = {frame: size for frame in frames if (size := self._measure_object(frame))}
        except InputError as error:
            # Matte's messages name the options of `unwire render`.
            raise InputError(error.cause.replace("--matte-", "--examples-"), error.path, error.frame) from error
        if not sizes:
            cause = "every example is empty; matte the object in white, or choose with --examples-channel"
            raise InputError(cause, str(self.sequence))
        self.present = list(sizes)
        empty = [frame for frame in frames if frame not in sizes]
        # Hosts write every frame of a range, so an empty matte means an absent object only in a sparse sequence.
        is_sparse = len(frames) <= frames[-1] - frames[0] and len(empty) <= len(sizes)
        self.absent, self.blank = (empty, []) if is_sparse else ([], empty)
        self.frames = sorted(self.present + self.absent)
        self.size = ObjectSize(*np.median([(size.area, size.thickness) for size in sizes.values()], axis=0))

    @property
    def training_frames(self) -> list[int]:
        """The frames to train on. The first contains the object."""
        absent = sample_evenly(self.absent, MAX_TRAINING_FRAMES // 4)
        return sample_evenly(self.present, MAX_TRAINING_FRAMES - len(absent)) + absent

    def read_matte(self, frame: int) -> Patch:
        """Float32 from 0 to 1, over the plate's data window."""
        geometry = self._plate.read_geometry(frame)
        matte = to_float(self._matte.read_frame(frame, geometry).extract_window(geometry.data))
        return Patch(np.nan_to_num(matte, nan=1).clip(0, 1), geometry.data.x, geometry.data.y)

    def read_normalised_matte(self, frame: int) -> Patch:
        """Return `read_matte` scaled to a peak of 1, so that paint opacity has no effect."""
        matte = self.read_matte(frame)
        # Limit the gain: a matte much fainter than the others is motion blur leaving the frame.
        peak = max(self._peaks.get(frame, 1), max(self._peaks.values()) / 2)
        return Patch(matte.pixels / peak, matte.x, matte.y)

    def _measure_object(self, frame: int) -> ObjectSize | None:
        matte = self.read_matte(frame).pixels
        if (peak := float(matte.max())) <= MIN_MATTE_VALUE:
            return None
        self._peaks[frame] = peak
        inside = matte > peak / 2
        area = np.count_nonzero(inside)
        border = np.concatenate([*inside[[0, -1]], *inside.T[[0, -1]]]).mean()
        coverage = area / inside.size
        if coverage > _MAX_COVERAGE or (coverage > _INVERTED_COVERAGE[0] and border > _INVERTED_COVERAGE[1]):
            cause = f"the example covers {coverage:.0%} of the frame; is it inverted, or the wrong channel or file?"
            raise InputError(cause, self._matte.get_path(frame), frame)
        outlines = cv2.findContours(inside.view(np.uint8), cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)[0]
        length = sum(cv2.arcLength(outline, True) for outline in outlines)
        return ObjectSize(float(area), 2 * area / max(length, 2 * math.sqrt(math.pi * area)))


def sample_evenly(frames: list[int], max_count: int) -> list[int]:
    """Return at most `max_count` of `frames`, evenly spaced from the first to the last."""
    return [frames[index] for index in np.linspace(0, len(frames) - 1, min(max_count, len(frames))).round().astype(int)]
