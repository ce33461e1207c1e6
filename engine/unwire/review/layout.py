"""Composing one frame of the review movie."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np

from unwire.imaging.window import Floats, Geometry, Patch, Pixels, Window
from unwire.plates.colour import Encoding
from unwire.plates.resampled_view import fit_size, resample_window
from unwire.review.text import render_text

MOVIE_SIZE = 1920, 1080
SIDE_BY_SIDE, WIPE = "side", "wipe"

_HEADER = Window(0, 0, 1920, 56)
# Cells start on even pixels, so that they share no chroma sample.
_CELLS = {
    SIDE_BY_SIDE: {
        "plate": Window(0, 56, 958, 540),
        "result": Window(962, 56, 958, 540),
        "plate zoom": Window(0, 600, 576, 480),
        "result zoom": Window(580, 600, 576, 480),
        "difference": Window(1160, 600, 760, 480),
    },
    WIPE: {
        "plate": Window(0, 56, 1436, 1024),
        "plate zoom": Window(1440, 56, 480, 372),
        "result zoom": Window(1440, 432, 480, 372),
        "difference": Window(1440, 808, 480, 272),
    },
}
LAYOUTS = tuple(_CELLS)
_BACKGROUND = 20
_WHITE, _GREY, _AMBER = (235, 235, 235), (160, 160, 160), (65, 179, 227)  # BGR
_ZOOM_WIDTH_FRACTION = 0.2
_MAX_MAGNIFICATION = 4
_DIFFERENCE_GAMMA = 2.2


@dataclass(frozen=True)
class FramePair:
    """`result` is None if the frame has none. `warning` is burnt in."""

    frame: int
    plate: Patch
    result: Patch | None
    warning: str | None


def compute_difference(pair: FramePair, encoding: Encoding, display: Window) -> Floats:
    """Return the absolute difference [rows, columns] in the most changed channel, after a gamma of 2.2."""
    difference = np.zeros((display.height, display.width), np.float32)
    if pair.result is None:
        return difference
    plate, result = (patch.extract_window(display) for patch in (pair.plate, pair.result))
    is_changed = functools.reduce(
        np.logical_or, np.moveaxis(_view_bits(plate, result) != _view_bits(result, plate), 2, 0)
    )
    signals = [
        np.nan_to_num(encoding.to_linear(pixels[is_changed])).clip(0, 1e4) ** (1 / _DIFFERENCE_GAMMA)
        for pixels in (plate, result)
    ]
    difference[is_changed] = np.abs(signals[0] - signals[1]).max(axis=1, initial=0)
    return difference


def _view_bits(pixels: Pixels, other: Pixels) -> Pixels:
    """Comparing half floats as integers is many times faster."""
    return pixels.view(np.uint16) if pixels.dtype == other.dtype == np.float16 else pixels


class FrameComposer:
    """`to_display` converts scene-linear RGB to BGRA. `magnification` None suits the plate's width."""

    def __init__(
        self,
        layout: str,
        geometry: Geometry,
        encoding: Encoding,
        to_display: Callable[[Floats], Pixels],
        *,
        titles: tuple[str, str],
        magnification: int | None,
        gain: float,
    ) -> None:
        self._layout, self._geometry, self._encoding, self._to_display = layout, geometry, encoding, to_display
        self._gain = gain
        self._cells = cells = _CELLS[layout]
        zoom_cell, aspect = cells["plate zoom"], geometry.pixel_aspect
        automatic = round(zoom_cell.width / (_ZOOM_WIDTH_FRACTION * geometry.display.width * aspect))
        self._magnification = magnification or min(max(1, automatic), _MAX_MAGNIFICATION)
        self.zoom_size = (
            max(1, round(zoom_cell.width / (self._magnification * aspect))),
            max(1, round(zoom_cell.height / self._magnification)),
        )
        """The size of the zoom window, in plate pixels."""
        self._background = np.full((*MOVIE_SIZE[::-1], 3), _BACKGROUND, np.uint8)
        name = render_text(titles[0], 32, 1100)
        _blend_text(self._background, name, 16, (_HEADER.height - len(name)) // 2, _WHITE)
        view = render_text(titles[1], 18, 1560 - name.shape[1])
        _blend_text(self._background, view, 1620 - view.shape[1], (_HEADER.height - len(view)) // 2 + 4, _GREY)

    def compose_frame(self, pair: FramePair, zoom: Window, wipe_position: float) -> Pixels:
        """Return BGR pixels. `wipe_position` is a fraction of the frame's width."""
        canvas, cells, display = self._background.copy(), self._cells, self._geometry.display
        number = render_text(str(pair.frame), 32, 260)
        _blend_text(canvas, number, _HEADER.right - 16 - number.shape[1], (_HEADER.height - len(number)) // 2, _WHITE)
        plate_area = self._fit_frame(cells["plate"])
        result_area = self._fit_frame(cells.get("result", cells["plate"]))
        self._draw_image(canvas, pair.plate, display, plate_area)
        if self._layout == WIPE:
            split = plate_area.x + round(wipe_position * (plate_area.width - 1))
            plate_side = canvas[:, :split].copy()
            self._draw_image(canvas, pair.result, display, result_area)
            canvas[:, :split] = plate_side
            cv2.line(canvas, (split, plate_area.y), (split, plate_area.bottom - 1), _WHITE)
        else:
            self._draw_image(canvas, pair.result, display, result_area)
        self._draw_image(canvas, pair.plate, zoom, cells["plate zoom"])
        self._draw_image(canvas, pair.result, zoom, cells["result zoom"])
        difference_area = self._fit_frame(cells["difference"])
        canvas[_get_slices(difference_area)] = self._render_difference(pair, difference_area)[..., None]
        # In the side-by-side layout, nothing is drawn over the result.
        for area in (plate_area, difference_area):
            self._draw_zoom_outline(canvas, zoom, area)
        zoom_label = f"{self._magnification}:1"
        _draw_label(canvas, "Plate", plate_area)
        _draw_label(canvas, "Result", result_area, is_right=self._layout == WIPE)
        _draw_label(canvas, f"Plate {zoom_label}", cells["plate zoom"])
        _draw_label(canvas, f"Result {zoom_label}", cells["result zoom"])
        _draw_label(canvas, f"Difference x{self._gain:g}", difference_area)
        if pair.warning:
            warning_area = result_area.translate_by(0, 36)
            _draw_label(canvas, pair.warning, warning_area, is_right=self._layout == WIPE, colour=_AMBER)
        return canvas

    def _fit_frame(self, cell: Window) -> Window:
        width, height = fit_size(self._geometry, (cell.width, cell.height))
        return Window(cell.x + (cell.width - width) // 4 * 2, cell.y + (cell.height - height) // 4 * 2, width, height)

    def _draw_image(self, canvas: Pixels, colour: Patch | None, window: Window, area: Window) -> None:
        if colour is None:
            canvas[_get_slices(area)] = 0
        else:
            linear_rgb = resample_window(colour, self._encoding, window, (area.width, area.height))
            canvas[_get_slices(area)] = self._to_display(linear_rgb)[..., :3]

    def _render_difference(self, pair: FramePair, area: Window) -> Pixels:
        """Each pixel shows the maximum of those that it covers, so that a thin wire or a stray pixel stays visible."""
        difference = compute_difference(pair, self._encoding, self._geometry.display)
        kernel = np.ones(
            (math.ceil(len(difference) / area.height), math.ceil(difference.shape[1] / area.width)), np.uint8
        )
        maxima = cv2.dilate(cv2.convertScaleAbs(difference, alpha=255 * self._gain), kernel)
        return cv2.resize(maxima, (area.width, area.height), interpolation=cv2.INTER_NEAREST_EXACT)

    def _draw_zoom_outline(self, canvas: Pixels, zoom: Window, area: Window) -> None:
        display = self._geometry.display
        scale = np.array([area.width / display.width, area.height / display.height])
        corners = (np.array([[zoom.x, zoom.y], [zoom.right, zoom.bottom]]) - (display.x, display.y)) * scale
        first, last = (
            (np.rint(corners).clip(0, (area.width - 1, area.height - 1)) + np.array([area.x, area.y]))
            .astype(int)
            .tolist()
        )
        cv2.rectangle(canvas, first, last, _AMBER)


def _get_slices(area: Window) -> tuple[slice, slice]:
    return area.get_slices_in(Window(0, 0, *MOVIE_SIZE))


@functools.lru_cache(32)
def _render_label(text: str) -> Pixels:
    return render_text(text, 20, 400)


def _draw_label(
    canvas: Pixels, text: str, area: Window, *, is_right: bool = False, colour: tuple[int, int, int] = _WHITE
) -> None:
    coverage = _render_label(text)
    height, width = coverage.shape
    x = min(max(0, area.right - width - 16) if is_right else area.x, MOVIE_SIZE[0] - width - 16)
    y = min(area.y, MOVIE_SIZE[1] - height)
    canvas[y : y + height, x : x + width + 16] = _BACKGROUND
    _blend_text(canvas, coverage, x + 8, y, colour)


def _blend_text(canvas: Pixels, coverage: Pixels, x: int, y: int, colour: tuple[int, int, int]) -> None:
    region = canvas[y : y + len(coverage), x : x + coverage.shape[1]]
    alpha = coverage[..., None] / 255
    region[:] = np.rint(region * (1 - alpha) + np.array(colour) * alpha)
