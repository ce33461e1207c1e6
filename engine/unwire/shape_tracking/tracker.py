"""Following the picture inside one closed shape from frame to frame."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.flow.estimation import estimate_flow, find_translation, get_search_window
from unwire.imaging.flow.image import FlowImage, compute_knee, create_flow_image, measure_mismatch
from unwire.imaging.flow.refinement import refine_flow
from unwire.imaging.masks import compute_distance_map, crop_mask
from unwire.imaging.resampling import downsample_image
from unwire.imaging.window import Floats, Patch, Pixels, Window
from unwire.roto import raster
from unwire.shape_tracking.deformation import Deformation, fit_deformation
from unwire.shape_tracking.frames import TrackingFrame
from unwire.shape_tracking.outline import create_tracked_key, get_controls
from unwire.shot import Key, Shape

_MAX_SIZE = 96  # the square root of a shape's bounding area, after downsampling
_MARGIN = 32  # of context around the shape, in downsampled pixels
_SEARCH_RADIUS = 0.1  # a fraction of the frame's width
_CONTEXT_WIDTH = 3  # downsampled pixels outside the shape that are tracked with it, so that a plain shape has edges
_MIN_PIXEL_COUNT = 24
_MAX_SCALE_CHANGE = 1.35  # from one frame to the next
_KEY_SMOOTHNESS = 10.0
# Results of `measure_mismatch`.
_GOOD_MISMATCH = 0.2
_LOST_MISMATCH = 0.5
_MAX_KEY_MISMATCH = 0.4


class TrackLostError(Exception):
    """Its message is the cause."""


class _View(NamedTuple):
    """A frame's `image` in `window`. `interior` weights the pixels of the shape."""

    window: Window
    scale: int
    image: FlowImage
    interior: Floats

    def get_positions(self) -> Pixels:
        """Return each pixel's centre in plate coordinates, as x + yj."""
        rows, columns = np.indices(self.interior.shape) + 0.5
        return np.asarray(complex(self.window.x, self.window.y) + self.scale * (columns + 1j * rows))

    def get_masked_image(self) -> FlowImage:
        return FlowImage(self.image.values, self.image.weights * self.interior)


class ShapeTracker:
    """Starts from `key` on `frame`. Raises TrackLostError if the shape covers too little of the image."""

    def __init__(self, key: Key, frame: TrackingFrame) -> None:
        self._key = key
        self._frame = frame
        self._controls = get_controls(key) + _get_origin(frame)
        self._velocity = 0j
        mask = self._draw_mask()
        linear_rgb, invalid_mask = frame.image.extract_region(mask.window)
        self._knee = compute_knee(linear_rgb, ~invalid_mask)
        self._key_view, self._key_controls = self._create_view(mask), self._controls
        # The positions in the current frame of a sample of the key's pixels.
        self._key_samples = self._samples = self._key_view.get_positions()[::2, ::2][
            self._key_view.interior[::2, ::2] > 0
        ]

    def advance_frame(self, frame: TrackingFrame) -> tuple[Pixels, float]:
        """Return the controls on the next `frame`, and a confidence from 0 to 1. Raises TrackLostError."""
        view = self._create_view(self._draw_mask())
        deformation, mismatch = self._estimate_step(view, frame)
        if not 1 / _MAX_SCALE_CHANGE < abs(deformation.factor) < _MAX_SCALE_CHANGE or mismatch > _LOST_MISMATCH:
            raise TrackLostError("the picture inside it changes too much, as if it were covered")
        controls = deformation.move_points(self._controls)
        self._velocity = complex((controls - self._controls).mean())
        self._frame, self._controls, self._samples = frame, controls, deformation.move_points(self._samples)
        key_mismatch = self._correct_drift()
        confidence = float(np.interp(mismatch, (_GOOD_MISMATCH, _LOST_MISMATCH), (1, 0.2)))
        # A shape that no longer resembles its key may have turned, or may have slipped.
        confidence *= float(np.interp(key_mismatch, (_MAX_KEY_MISMATCH, 0.65), (1, 0.45)))
        return self._controls - _get_origin(frame), confidence

    def _estimate_step(self, view: _View, frame: TrackingFrame) -> tuple[Deformation, float]:
        scale = view.scale
        inset = _MARGIN - 2 * _CONTEXT_WIDTH
        template = FlowImage(*(array[inset:-inset, inset:-inset] for array in view.get_masked_image()))
        window = view.window.add_margin(-inset * scale)
        area = get_search_window(window, frame.image.window, _SEARCH_RADIUS).align_to_grid(scale)
        origin = complex(window.x - area.x, window.y - area.y)
        match = find_translation(template, self._read_image(frame, area, scale), (origin + self._velocity) / scale)
        shift = match * scale - origin
        image = self._read_image(frame, view.window.translate_by(round(shift.real), round(shift.imag)), scale)
        # The background may move otherwise, so the flow must not see it.
        flow = estimate_flow(view.get_masked_image(), image)
        return _fit_flow(view, image, flow, view.get_positions(), shift)

    def _correct_drift(self) -> float:
        """Move the controls to where the key's own picture matches, as far as it still does. Return its mismatch."""
        view = self._key_view
        positions = view.get_positions()
        weights = np.ones(len(self._samples))
        chain = fit_deformation(self._key_samples, self._samples - self._key_samples, weights)
        centre = view.window.centre
        radius = abs(chain.factor) * abs(complex(view.window.width, view.window.height)) / 2
        moved_centre = chain.factor * centre + chain.offset
        window = Window(round(moved_centre.real), round(moved_centre.imag), 0, 0).add_margin(math.ceil(radius))
        window = window.align_to_grid(view.scale)
        image = self._read_image(self._frame, window, view.scale)
        origin = complex(window.x - view.window.x, window.y - view.window.y)
        initial = ((chain.factor * positions + chain.offset - positions - origin) / view.scale).astype(np.complex64)
        flow = refine_flow(view.get_masked_image(), image, initial[..., None].view(np.float32), _KEY_SMOOTHNESS)
        direct, mismatch = _fit_flow(view, image, flow, positions, origin)
        fraction = float(np.interp(mismatch, (_GOOD_MISMATCH, _MAX_KEY_MISMATCH), (1, 0)))
        self._controls = self._controls + fraction * (direct.move_points(self._key_controls) - self._controls)
        self._samples = self._samples + fraction * (direct.move_points(self._key_samples) - self._samples)
        return mismatch

    def _draw_mask(self) -> Patch:
        tracked = create_tracked_key(self._key, 0, self._controls - _get_origin(self._frame), 1)
        outline = Key(0, tuple(replace(point, feather=0) for point in tracked.points))
        matte = raster.draw(Shape((outline,)), 0, self._frame.geometry, 0)
        mask = matte and crop_mask(replace(matte, pixels=matte.pixels > 0.25))
        if not mask:
            raise TrackLostError("it is outside the image")
        return mask

    def _create_view(self, mask: Patch) -> _View:
        scale = math.ceil(math.sqrt(mask.window.width * mask.window.height) / _MAX_SIZE)
        window = mask.window.align_to_grid(scale).add_margin(_MARGIN * scale)
        inside = downsample_image(mask.extract_window(window).astype(np.float32), scale) > 0
        # The middle of a shape is more certain to be its subject than the rim is.
        depths = compute_distance_map(compute_distance_map(inside) > _CONTEXT_WIDTH)
        interior = np.sqrt(depths / (0.5 * depths.max())).clip(0, 1)
        image = self._read_image(self._frame, window, scale)
        if np.count_nonzero(image.weights * interior > 0.5) < _MIN_PIXEL_COUNT:
            raise TrackLostError("too little of it is visible")
        return _View(window, scale, image, interior)

    def _read_image(self, frame: TrackingFrame, window: Window, scale: int) -> FlowImage:
        return create_flow_image(*frame.image.extract_region(window), self._knee, scale)


def _get_origin(frame: TrackingFrame) -> complex:
    return complex(frame.geometry.display.x, frame.geometry.display.y)


def _fit_flow(
    view: _View, image: FlowImage, flow: Floats, positions: Pixels, origin: complex
) -> tuple[Deformation, float]:
    """`flow` leads from `view` to `image`, whose window is displaced by `origin`. Also return the mismatch."""
    inside = view.interior > 0
    masked = view.get_masked_image()
    motions = (flow[..., 0] + 1j * flow[..., 1]) * view.scale + origin
    weights = masked.weights * image.warp_by_flow(flow).weights
    deformation = fit_deformation(positions[inside], motions[inside], weights[inside])
    # A free flow can fit unrelated pictures, so the test uses its smooth part.
    rigid = (deformation.factor * positions + deformation.offset - positions - origin) / view.scale
    rigid_flow = cv2.merge([rigid.real.astype(np.float32), rigid.imag.astype(np.float32)])
    smooth_flow = rigid_flow + cv2.GaussianBlur((flow - rigid_flow) * inside[..., None], (0, 0), 8)
    return deformation, measure_mismatch(masked, image.warp_by_flow(smooth_flow), inside)
