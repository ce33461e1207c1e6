"""Handlers for viewer images. Windows in messages are relative to the display window's top left corner."""

from collections.abc import Callable

import cv2
import numpy as np

from unwire.client.protocol import Message
from unwire.imaging.window import Patch, Pixels, Window
from unwire.plates.display import DisplaySettings
from unwire.worker.overlays import OVERLAYS
from unwire.worker.request_context import RequestContext
from unwire.worker.viewport import ViewportRegion, to_display_window

_DIFFERENCE_GAIN = 10
_GRAIN_GAIN = 8
_GRAIN_SIGMA = 1.5
_BLUR_MARGIN = 8  # pixels that the grain blur reads outside the visible window


def _read_plate(region: ViewportRegion) -> Patch:
    return region.context.state.read_image(region.context.shot, region.frame).colour


def _read_result(region: ViewportRegion) -> Patch:
    return region.context.state.get_result(region.context.shot, region.frame, region.context.is_cancelled)


def _render_grain(region: ViewportRegion, colour: Patch) -> Pixels:
    # Grain amplitude is roughly constant in the square root of linear RGB.
    sqrt_rgb = np.sqrt(
        np.nan_to_num(
            region.display_settings.apply_exposure(region.read_linear_rgb(colour, _BLUR_MARGIN)), posinf=0
        ).clip(0)
    )
    high_pass = sqrt_rgb - cv2.GaussianBlur(sqrt_rgb, (0, 0), _GRAIN_SIGMA)
    # Decimate, because averaging would remove the grain.
    high_pass = high_pass[_BLUR_MARGIN : -_BLUR_MARGIN : region.step, _BLUR_MARGIN : -_BLUR_MARGIN : region.step]
    return region.display_settings.quantise_to_bgra(
        0.5 + high_pass * np.float32(_GRAIN_GAIN * 2 ** (region.display_settings.exposure / 2))
    )


def _render_difference(region: ViewportRegion) -> Pixels:
    result = region.read_linear_rgb(_read_result(region))
    plate = region.read_linear_rgb(_read_plate(region))
    # Compare bit patterns, so that a preserved NaN is not a difference.
    difference = np.where(result.view(np.uint32) == plate.view(np.uint32), np.float32(0), cv2.absdiff(result, plate))
    difference = region.sample_maximum(np.nan_to_num(difference, False, nan=1))
    return region.display_settings.quantise_to_bgra(
        np.sqrt(region.display_settings.apply_exposure(np.ascontiguousarray(difference)) * np.float32(_DIFFERENCE_GAIN))
    )


def _render_matte(region: ViewportRegion) -> Pixels:
    return region.display_settings.quantise_to_bgra(
        cv2.cvtColor(region.sample_coverage(region.get_masks().compute_repair_matte()), cv2.COLOR_GRAY2RGB)
    )


_RENDERERS: dict[str, Callable[[ViewportRegion], Pixels]] = {
    "plate": lambda region: region.to_display_pixels(_read_plate(region)),
    "plate grain": lambda region: _render_grain(region, _read_plate(region)),
    "result": lambda region: region.to_display_pixels(_read_result(region)),
    "result grain": lambda region: _render_grain(region, _read_result(region)),
    "difference": _render_difference,
    "matte": _render_matte,
    **OVERLAYS,
}


def render_image(
    context: RequestContext, kind: str, frame: int, window: list[int], step: int, look: Message, report: str = ""
) -> Message:
    """Return the part of `window` inside the data window, as rows of unpremultiplied BGRA bytes.

    `look` holds the fields of DisplaySettings. `report` is the QC report directory, used for the heat map.
    """
    context.plate.require_frames([frame])
    geometry = context.plate.read_geometry(frame)
    data = to_display_window(geometry.data, geometry)
    visible = Window(*window).intersect_with(data)
    if visible.is_empty:
        return {"window": (0, 0, 0, 0), "data": data}
    visible = visible.align_to_grid(step)
    absolute = visible.translate_by(geometry.display.x, geometry.display.y)
    region = ViewportRegion(context, frame, geometry, absolute, step, DisplaySettings(**look), report)
    return {"window": visible, "data": data, "pixels": np.ascontiguousarray(_RENDERERS[kind](region)).data.cast("B")}


def probe_pixel(context: RequestContext, frame: int, x: int, y: int, result: bool) -> Message:
    """Return the scene-linear values of one pixel, or an empty list outside the data window."""
    image = context.state.read_image(context.shot, frame)
    colour = context.state.get_result(context.shot, frame, context.is_cancelled) if result else image.colour
    pixel_window = Window(x + image.geometry.display.x, y + image.geometry.display.y, 1, 1)
    if pixel_window.intersect_with(colour.window).is_empty:
        return {"values": []}
    return {"values": context.plate.encoding.to_linear(colour.extract_window(pixel_window)).ravel().tolist()}
