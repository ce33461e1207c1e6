"""The network's inputs for a shot: downsampled, exposure-matched frames and their background estimates."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from unwire.errors import InputError
from unwire.imaging.gain import estimate_gain
from unwire.imaging.masks import dilate_mask
from unwire.imaging.window import Floats, Patch, Window
from unwire.networks.fgsegnet import STRIDE
from unwire.plates.plate import Plate
from unwire.plates.samples import MAX_LINEAR_VALUE
from unwire.segmentation.examples import Examples, ObjectSize, sample_evenly

CHANNELS = 5
"""Colour, distance from the shot's median, and distance from the closest example background."""

_TARGET_SIZE = ObjectSize(area=56**2, thickness=7)  # the plate is downsampled until either is reached
_WORKING_PIXELS = 30_000, 2_300_000
_MEDIAN_FRAME_COUNT, _REFERENCE_COUNT = 11, 4
_TOE = 0.3  # fraction of the mean brightness where the encoding changes from linear to logarithmic
_NOISE_LEVEL = 0.05  # the difference in codes that grain can cause
_UNKNOWN = 1000.0


@dataclass(frozen=True)
class WorkingExample:
    """An example at the working size. `backgrounds` never include the frame itself."""

    codes: Floats
    matte: Floats
    backgrounds: list[Floats]


def compute_features(codes: Floats, backgrounds: list[Floats]) -> Floats:
    """[rows, columns, CHANNELS]. The first of `backgrounds` is the median, and the rest are examples."""
    squares = np.stack([np.einsum("yxc,yxc->yx", delta := image - codes, delta) for image in backgrounds])
    nearest = squares[1:].min(axis=0, initial=_UNKNOWN**2)
    distances = np.sqrt(np.stack([squares[0], np.where(nearest < _UNKNOWN**2 / 2, nearest, squares[0])], axis=-1))
    return np.concatenate([codes - 1.5, np.log1p(distances / _NOISE_LEVEL) / 2], axis=-1)


def choose_downsample_factor(size: ObjectSize, window: Window) -> int:
    """Return the ratio of plate pixels to working pixels along each axis."""
    factor = min(math.sqrt(size.area / _TARGET_SIZE.area), size.thickness / _TARGET_SIZE.thickness)
    max_factor, min_factor = (math.sqrt(window.width * window.height / pixels) for pixels in _WORKING_PIXELS)
    return max(round(min(factor, max_factor)), math.ceil(min_factor))


class Scene:
    """Construction reads the examples and a sample of `frames`.

    `map_function` may be a thread pool's map. Working images are Patches on a grid fixed to the plate, so frames may
    have different data windows.
    """

    def __init__(
        self, plate: Plate, frames: list[int], examples: Examples, map_function: Callable[..., Iterable[Any]] = map
    ) -> None:
        self._plate = plate
        first = examples.training_frames[0]
        geometry = plate.read_geometry(first)
        self._format = first, geometry.display
        self.factor = choose_downsample_factor(examples.size, geometry.data.union_with(geometry.display))
        mattes = {
            frame: self.downsample_patch(examples.read_normalised_matte(frame)) for frame in examples.training_frames
        }
        self._key = self.downsample_patch(self.read_linear(first))
        self._key_matte = mattes[first].pixels > 0
        magnitude = np.abs(self._key.pixels)
        self._toe = _TOE * float(np.minimum(magnitude, np.percentile(magnitude, 95)).mean() or magnitude.mean() or 1)
        sampled = sample_evenly(frames, _MEDIAN_FRAME_COUNT)
        required = sorted({*mattes, *sampled})
        images = map_function(lambda frame: self.make_working_image(self.read_linear(frame))[0], required)
        small = dict(zip(required, images, strict=True))
        window = self._key.window.union_with(self._get_working_window(geometry.display))
        median = np.median([small[frame].extract_window(window) for frame in sampled], axis=0, overwrite_input=True)
        self._median = Patch(median, window.x, window.y)
        self._references = {
            frame: _mask_object(small[frame], mattes[frame])
            for frame in sample_evenly(sorted(mattes), _REFERENCE_COUNT)
        }
        self.examples = [
            WorkingExample(small[frame].pixels, matte.pixels, self.get_backgrounds(matte.window, frame))
            for frame, matte in mattes.items()
        ]

    def check_format(self, frame: int) -> None:
        first, display = self._format
        if (actual := self._plate.read_geometry(frame).display) != display:
            cause = f"the format is {actual}, but on frame {first} it is {display}"
            raise InputError(cause, self._plate.sequence.get_path(frame), frame)

    def read_linear(self, frame: int) -> Patch:
        """Return `frame` as finite scene-linear RGB at full resolution."""
        self.check_format(frame)
        colour = self._plate.read(frame).colour
        linear_rgb = self._plate.encoding.to_linear(colour.pixels)
        if not (linear_rgb.min() > -MAX_LINEAR_VALUE and linear_rgb.max() < MAX_LINEAR_VALUE):
            linear_rgb = _replace_non_finite(linear_rgb)
        return Patch(linear_rgb, colour.x, colour.y)

    def make_working_image(self, linear_rgb: Patch) -> tuple[Patch, Floats]:
        """Return the working image, and the gain that matched its exposure to the key frame's."""
        small = self.downsample_patch(linear_rgb)
        overlap = small.extract_window(self._key.window)
        exposure = estimate_gain(self._key.pixels, overlap, self._key_matte).astype(np.float32)
        return Patch(self.encode(small.pixels, exposure), small.x, small.y), exposure

    def encode(self, linear_rgb: Floats, exposure: Floats) -> Floats:
        return np.arcsinh(np.clip(linear_rgb * (exposure / self._toe), -1, 1000))

    def get_backgrounds(self, window: Window, frame: int) -> list[Floats]:
        """Return the backgrounds for `compute_features`. They are shared, and must not be modified."""
        views = [(self._median, 0.0), *((each, _UNKNOWN) for own, each in self._references.items() if own != frame)]
        return [
            view.pixels if view.window == window else view.extract_window(window, outside) for view, outside in views
        ]

    def downsample_patch(self, patch: Patch) -> Patch:
        """Return `patch` at the working size, padded to the network's stride by edge replication."""
        small = self._get_working_window(patch.window)
        padded = crop_replicated(patch, Window(*(self.factor * side for side in small)))
        return Patch(cv2.resize(padded, (small.width, small.height), interpolation=cv2.INTER_AREA), small.x, small.y)

    def _get_working_window(self, window: Window) -> Window:
        return Window(*(side // self.factor for side in window.align_to_grid(STRIDE * self.factor)))


def crop_replicated(patch: Patch, window: Window) -> Floats:
    """Return the pixels in `window`, which must overlap `patch`, replicating the patch's edges."""
    overlap = window.intersect_with(patch.window)
    margins = overlap.y - window.y, window.bottom - overlap.bottom, overlap.x - window.x, window.right - overlap.right
    return cv2.copyMakeBorder(patch.pixels[overlap.get_slices_in(patch.window)], *margins, cv2.BORDER_REPLICATE)


def _mask_object(image: Patch, matte: Patch) -> Patch:
    invalid_mask = dilate_mask(matte.pixels > 0.1, 1)
    return Patch(np.where(invalid_mask[..., None], np.float32(_UNKNOWN), image.pixels), image.x, image.y)


def _replace_non_finite(linear_rgb: Floats) -> Floats:
    """Replace NaN and Inf with the mean of their finite neighbours, so that they are not detected as the object."""
    valid_mask = np.abs(linear_rgb) < MAX_LINEAR_VALUE
    linear_rgb[~valid_mask] = 0
    # A box filter's running sum would lose precision after one huge value.
    ones = np.ones(5, np.float32)
    total, count = (
        cv2.sepFilter2D(values, -1, ones, ones)[~valid_mask] for values in (linear_rgb, valid_mask.astype(np.float32))
    )
    linear_rgb[~valid_mask] = total / np.maximum(count, 1)
    return linear_rgb
