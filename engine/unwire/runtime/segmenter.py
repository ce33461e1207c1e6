"""Wire segmenter inference on any window of a frame."""

import functools
from collections.abc import Iterator
from concurrent.futures import Executor
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from unwire.imaging.window import Floats, Patch, Window
from unwire.imaging.wire_maps import WireMaps
from unwire.runtime.devices import Inputs
from unwire.runtime.model import WEIGHTS_DIRECTORY, Model
from unwire.runtime.test_pattern import make_test_stack

BUNDLED_SEGMENTER_PATH = WEIGHTS_DIRECTORY / "segmenter.onnx"
STRIDE = 32
"""The sides of the network's input are multiples of this."""
CONTEXT = 32
"""The default number of pixels that the network reads around a window."""
_MAX_TILE_SIZE = 768
_MAX_VALUE = 1e12  # larger values would overflow the network's float32 sums


class WireSegmenter(Model):
    """Runs on the CPU. `segment_window` is thread-safe."""

    NAME = "segmenter"
    OUTPUTS = ("wire", "centreline", "direction", "width")

    def __init__(self, path: Path = BUNDLED_SEGMENTER_PATH) -> None:
        super().__init__(path, "cpu")

    def segment_window(
        self, image: Patch, window: Window | None = None, context: int = CONTEXT, executor: Executor | None = None
    ) -> WireMaps:
        """Return the maps of `window`, by default the whole of `image`, which is scene-linear RGB or grey.

        The maps are 0 outside `image` and at NaN and Inf. A large window is split into tiles, so that only the
        result, at 20 bytes per pixel, grows with its size. The tiles run in `executor` if it is given.
        """
        window = window or image.window
        planes = np.zeros((5, window.height, window.width), np.float32)

        def segment_tile(tile: Window) -> None:
            source = _align_window(tile.add_margin(context).intersect_with(image.window), image.window)
            output = self._segment_pixels(np.atleast_3d(image.pixels)[source.get_slices_in(image.window)])
            planes[:, *tile.get_slices_in(window)] = output[:, *tile.get_slices_in(source)]

        list((executor.map if executor else map)(segment_tile, _split_window(window.intersect_with(image.window))))
        return WireMaps(window, planes[0], planes[1], planes[2:4], planes[4])

    def _segment_pixels(self, pixels: Floats) -> Floats:
        """Return the five output planes for `pixels` [rows, columns, channels] of any size."""
        height, width, channel_count = pixels.shape
        planes = np.moveaxis(pixels[..., :3] if channel_count >= 3 else pixels[..., [0, 0, 0]], 2, 0).astype(np.float32)
        valid_mask = (np.abs(planes) < _MAX_VALUE).all(0)
        if not valid_mask.all():
            planes = _fill_invalid_pixels(planes, valid_mask)
        if height % STRIDE or width % STRIDE:
            planes = np.pad(planes, ((0, 0), (0, -height % STRIDE), (0, -width % STRIDE)), "symmetric")
        output = np.concatenate(self._run([{"image": np.ascontiguousarray(planes)}])[0])[:, :height, :width]
        output[:, ~valid_mask] = 0
        return output

    def _make_test_inputs(self) -> Inputs:
        return {"image": make_test_stack()[0][0]}


def _split_window(window: Window) -> Iterator[Window]:
    """Yield tiles of nearly equal size that cover `window`."""
    if window.is_empty:
        return
    columns, rows = (
        np.linspace(start, start + size, -(-size // _MAX_TILE_SIZE) + 1).astype(int).tolist()
        for start, size in ((window.x, window.width), (window.y, window.height))
    )
    for top, bottom in pairwise(rows):
        for left, right in pairwise(columns):
            yield Window(left, top, right - left, bottom - top)


def _align_window(window: Window, bounds: Window) -> Window:
    """Grow `window` within `bounds` until its sides are multiples of STRIDE, or those of `bounds`."""
    width = min(window.width + -window.width % STRIDE, bounds.width)
    height = min(window.height + -window.height % STRIDE, bounds.height)
    return Window(min(window.x, bounds.right - width), min(window.y, bounds.bottom - height), width, height)


def _fill_invalid_pixels(planes: Floats, valid_mask: Floats) -> Floats:
    """Replace invalid pixels by the nearest valid ones, because a row of zeros would look like a dark wire."""
    if not valid_mask.any():
        return np.zeros_like(planes)
    invalid = (~valid_mask).view(np.uint8)
    labels = cv2.distanceTransformWithLabels(invalid, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
    # Labels number the valid pixels from 1, in raster order.
    return planes[:, valid_mask][:, labels.astype(np.intp) - 1]


@functools.cache
def load_bundled_segmenter() -> WireSegmenter:
    return WireSegmenter()
