"""The motion from a frame back to the frame that was painted on. Only motion is chained, never pixels."""

from dataclasses import dataclass, replace

import cv2
import numpy as np

from unwire.imaging.flow.estimation import estimate_flow, find_translation, get_search_window
from unwire.imaging.flow.image import FlowImage, add_grid, measure_mismatch, sample_field
from unwire.imaging.masks import dilate_mask, get_mask_bounds, max_pool_mask
from unwire.imaging.window import Floats, Mask, Window
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.paint.layer import PaintLayer, RegionReader, read_flow_image

_MAX_FLOW_AREA = 320 * 320  # pixels, after downsampling
_MARGIN = 40  # of context around the paint, in downsampled pixels
_TEMPLATE_MARGIN = 16
_STEP_RADIUS = 0.06  # of the search from one frame to the next, as a fraction of the frame's width
_DIRECT_RADIUS = 0.3
_MAX_MISMATCH = 0.35
_DIRECT_PREFERENCE = 0.7  # the ratio of mismatches below which a direct search replaces the chain
_MAX_GROWTH = 2  # of the paint's bounding box


@dataclass(frozen=True)
class PaintMotion:
    """`flow` covers `window` at 1 / `scale` of its resolution, and leads to the source frame, in plate pixels."""

    window: Window
    scale: int
    flow: Floats
    mismatch: float = 0.0
    """The result of `measure_mismatch` around the paint."""

    @property
    def is_matched(self) -> bool:
        return self.mismatch < _MAX_MISMATCH

    def resample_flow(self, window: Window, scale: int) -> Floats:
        """Return the flow for another `window` and `scale`, extending its border."""
        ratio = scale / self.scale
        x, y = ((offset + scale / 2) / self.scale - 0.5 for offset in np.subtract(window[:2], self.window[:2]))
        matrix = np.array([[ratio, 0, x], [0, ratio, y]])
        size = window.width // scale, window.height // scale
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        return cv2.warpAffine(self.flow, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)

    def find_painted_pixels(self, layer: PaintLayer) -> Mask:
        """Return which pixels of `flow` lead to paint."""
        window = layer.painted_mask.window.align_to_grid(self.scale)
        painted = max_pool_mask(layer.painted_mask.extract_window(window), self.scale)
        positions = add_grid(convert_to_local(self.flow, self.window, window, self.scale))
        return cv2.remap(painted.view(np.uint8), positions, None, cv2.INTER_NEAREST) > 0

    def find_paint_bounds(self, layer: PaintLayer) -> Window:
        bounds = get_mask_bounds(self.find_painted_pixels(layer))
        return Window(*(value * self.scale for value in bounds)).translate_by(self.window.x, self.window.y)


def convert_to_local(flow: Floats, first: Window, second: Window, scale: int) -> Floats:
    """Convert `flow` from plate pixels to a flow between the windows `first` and `second`, downsampled by `scale`."""
    return (flow + np.array([first.x - second.x, first.y - second.y], np.float32)) / np.float32(scale)


def convert_to_plate(flow: Floats, first: Window, second: Window, scale: int) -> Floats:
    return flow * np.float32(scale) - np.array([first.x - second.x, first.y - second.y], np.float32)


def get_resolution_scale(frame: Window) -> int:
    """Return the downsampling at which a margin in pixels covers the same part of the picture for any plate."""
    return max(1, round(frame.width / 1600))


def create_initial_motion(layer: PaintLayer) -> PaintMotion:
    """Return the motion of the source frame itself."""
    bounds = layer.painted_mask.window
    scale = get_resolution_scale(layer.source_frame.window)
    while (bounds.width / scale + 2 * _MARGIN) * (bounds.height / scale + 2 * _MARGIN) > _MAX_FLOW_AREA:
        scale += 1
    window = bounds.add_margin(_MARGIN * scale).align_to_grid(scale)
    return PaintMotion(window, scale, np.zeros((window.height // scale, window.width // scale, 2), np.float32))


def advance_motion(
    layer: PaintLayer, previous: PaintMotion, previous_frame: RegionReader, frame: MaskedFrame
) -> PaintMotion:
    """Return the motion of `frame`, given that of the adjacent frame on the side of the source frame.

    Where the chain has failed, as behind an occluder, a direct search finds the paint again.
    """
    scale = previous.scale
    bounds = previous.find_paint_bounds(layer)
    original = layer.painted_mask.window
    max_size = _MAX_GROWTH * max(original.width, original.height) + _MARGIN * scale
    if bounds.is_empty or max(bounds.width, bounds.height) > max_size:
        return estimate_direct_motion(layer, frame)
    window, previous_window, image, step = _estimate_step(layer, previous_frame, frame, bounds, scale, _STEP_RADIUS)
    flow = convert_to_plate(step, window, previous_window, scale)
    flow += sample_field(previous.resample_flow(previous_window, scale), step)
    chained = _verify_motion(layer, PaintMotion(window, scale, flow), image)
    if chained.is_matched:
        return chained
    direct = estimate_direct_motion(layer, frame)
    return direct if direct.mismatch < _DIRECT_PREFERENCE * chained.mismatch else chained


def estimate_direct_motion(layer: PaintLayer, frame: MaskedFrame) -> PaintMotion:
    """Return the motion of `frame` from a wide search for the paint's surroundings, which needs no other frame."""
    scale = create_initial_motion(layer).scale
    bounds = layer.painted_mask.window.align_to_grid(scale)
    window, source_window, image, step = _estimate_step(layer, layer, frame, bounds, scale, _DIRECT_RADIUS)
    motion = PaintMotion(window, scale, convert_to_plate(step, window, source_window, scale))
    return _verify_motion(layer, motion, image)


def read_source_image(layer: PaintLayer, window: Window, flow: Floats, scale: int) -> tuple[FlowImage, Window]:
    """Return the part of `layer` that `flow` leads to from `window`, downsampled by `scale`, and its window."""
    limit = layer.source_frame.window
    positions = add_grid(flow / np.float32(scale))[::4, ::4].reshape(-1, 2) * scale + (window.x, window.y)
    ends = positions.min(axis=0), positions.max(axis=0)
    low, high = np.clip(ends, limit[:2], (limit.right, limit.bottom)).astype(int)
    source_window = Window(*low.tolist(), *(high - low).tolist()).add_margin(16 * scale).align_to_grid(scale)
    return read_flow_image(layer, source_window, layer.knee, scale), source_window


def _verify_motion(layer: PaintLayer, motion: PaintMotion, image: FlowImage) -> PaintMotion:
    """Set the `mismatch` of `motion`. `image` covers its window."""
    source, source_window = read_source_image(layer, motion.window, motion.flow, motion.scale)
    aligned = source.warp_by_flow(convert_to_local(motion.flow, motion.window, source_window, motion.scale))
    surroundings = dilate_mask(motion.find_painted_pixels(layer), _TEMPLATE_MARGIN)
    return replace(motion, mismatch=measure_mismatch(image, aligned, surroundings))


def _estimate_step(
    layer: PaintLayer, previous_frame: RegionReader, frame: MaskedFrame, bounds: Window, scale: int, radius: float
) -> tuple[Window, Window, FlowImage, Floats]:
    """Find `bounds` of `previous_frame` in `frame`. Return a window in each, the image of the first, and the flow."""

    def read_images(first: Window, second: Window, image_scale: int) -> tuple[FlowImage, FlowImage]:
        image = read_flow_image(frame, first, layer.knee, image_scale)
        return image, read_flow_image(previous_frame, second, layer.knee, image_scale)

    search_scale = 2 * scale
    template_window = bounds.add_margin(_TEMPLATE_MARGIN * scale).align_to_grid(search_scale)
    area_window = get_search_window(template_window, frame.window, radius).align_to_grid(search_scale)
    expected = complex(template_window.x - area_window.x, template_window.y - area_window.y) / search_scale
    area, template = read_images(area_window, template_window, search_scale)
    shift = (find_translation(template, area, expected) - expected) * search_scale
    previous_window = bounds.add_margin(_MARGIN * scale)
    window = previous_window.translate_by(round(shift.real), round(shift.imag))
    image, previous_image = read_images(window, previous_window, scale)
    return window, previous_window, image, estimate_flow(image, previous_image)
