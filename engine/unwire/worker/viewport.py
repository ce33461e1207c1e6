"""The part of a frame that the viewer shows."""

from dataclasses import dataclass

import cv2
import numpy as np

from unwire.imaging.resampling import downsample_image
from unwire.imaging.window import Floats, Geometry, Patch, Pixels, Window
from unwire.plates.display import DisplaySettings
from unwire.render.frame_masks import FrameMasks
from unwire.render.preview import Preview
from unwire.worker.request_context import RequestContext


def to_display_window(window: Window, geometry: Geometry) -> Window:
    return window.translate_by(-geometry.display.x, -geometry.display.y)


@dataclass(frozen=True)
class ViewportRegion:
    """A `window` of one frame, downsampled by `step` in each dimension."""

    context: RequestContext
    frame: int
    geometry: Geometry
    window: Window
    step: int
    display_settings: DisplaySettings
    report_directory: str

    def read_linear_rgb(self, colour: Patch, margin: int = 0) -> Floats:
        return self.context.plate.encoding.to_linear(
            self._crop_with_edge_padding(colour, self.window.add_margin(margin))
        )

    def to_display_pixels(self, colour: Patch) -> Pixels:
        linear_rgb = downsample_image(self.read_linear_rgb(colour), self.step)
        return self.context.state.display.transform_image(
            linear_rgb, self.context.plate.encoding, self.display_settings, (self.frame, self.window)
        )

    def get_masks(self) -> FrameMasks:
        return self.context.state.get_masks(self.context.shot, self.frame)

    def get_preview(self) -> Preview:
        return self.context.state.get_preview(self.context.shot, self.frame, self.context.is_cancelled)

    def sample_maximum(self, values: Pixels) -> Pixels:
        """Downsample `values`, which cover `window`, by each block's maximum, so that one pixel shows at any zoom."""
        step = self.step
        return cv2.dilate(values, np.ones((step, step), np.uint8), anchor=(0, 0))[::step, ::step]

    def sample_coverage(self, matte: Patch | None) -> Floats:
        if matte is None:
            return np.zeros((self.window.height // self.step, self.window.width // self.step), np.float32)
        return downsample_image(matte.extract_window(self.window).astype(np.float32, copy=False), self.step)

    @staticmethod
    def _crop_with_edge_padding(colour: Patch, window: Window) -> Pixels:
        """Crop `colour` to `window`, replicating edge pixels outside the data window to avoid a dark border."""
        overlap = window.intersect_with(colour.window)
        if overlap.is_empty:
            return colour.extract_window(window)
        rows = overlap.y - window.y, window.bottom - overlap.bottom
        columns = overlap.x - window.x, window.right - overlap.right
        inside = colour.pixels[overlap.get_slices_in(colour.window)]
        return inside if overlap == window else np.pad(inside, (rows, columns, (0, 0)), "edge")
