"""Convert scene-linear RGB to display pixels with OpenColorIO."""

import functools
import math
import os
from collections.abc import Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
import PyOpenColorIO as ocio

from unwire.concurrency import get_core_count
from unwire.errors import InputError
from unwire.imaging.window import Floats, Pixels
from unwire.plates.colour import BUILT_IN_CONFIG, Encoding, find_encoding

_CHANNEL_WEIGHTS = {"r": (1, 0, 0), "g": (0, 1, 0), "b": (0, 0, 1), "y": (0.2126, 0.7152, 0.0722)}
_BATCH_PIXELS = 2**16  # small enough to stay in the CPU cache
_MAX_DISPLAY_WHITE = 1.1  # a log encoding decodes its highest code to 10 or more
_GREY_RAMP = np.linspace(0.05, 1, 20, dtype=np.float32).repeat(3).reshape(1, -1, 3)
_OCIO_ERRORS = (ocio.Exception, ocio.ExceptionMissingFile)


@dataclass(frozen=True)
class DisplaySettings:
    """As in Nuke, `channel` and `exposure` (in stops) apply before the view transform, and `gamma` after it."""

    display: str
    view: str
    exposure: float = 0.0
    gamma: float = 1.0
    channel: str = "rgb"

    def apply_exposure(self, linear_rgb: Pixels) -> Pixels:
        weights = np.tile(_CHANNEL_WEIGHTS[self.channel], (3, 1)) if self.channel in _CHANNEL_WEIGHTS else None
        linear_rgb = linear_rgb if weights is None else cv2.transform(linear_rgb, weights)
        return linear_rgb * np.float32(2**self.exposure) if self.exposure else linear_rgb

    def quantise_to_bgra(self, signal: Pixels) -> Pixels:
        """Convert `signal` [rows, columns, 3], from 0 to 1, to the bytes B, G, R, 255."""
        signal = np.fmax(signal, 0)
        signal = np.minimum(signal, 1, out=signal)
        signal = signal if self.gamma == 1 else cv2.pow(signal, 1 / self.gamma)
        return cv2.cvtColor(cv2.convertScaleAbs(signal, alpha=255), cv2.COLOR_RGB2BGRA)


class DisplayTransform:
    """Uses $OCIO or the built-in config. `config_error` is set if $OCIO cannot be loaded."""

    def __init__(self) -> None:
        config_path = os.environ.get("OCIO")
        self.config_error = None
        try:
            self._config = ocio.Config.CreateFromFile(config_path or BUILT_IN_CONFIG)
        except _OCIO_ERRORS as error:
            self.config_error = str(
                InputError(f"cannot read $OCIO, so the built-in ACES config is used: {error}", config_path)
            )
            self._config = ocio.Config.CreateFromFile(BUILT_IN_CONFIG)
        self._executor = ThreadPoolExecutor(get_core_count(None), "unwire-display")
        self._last_transform: tuple[object, Pixels, Pixels] = None, np.empty(0), np.empty(0)
        self._get_processor = functools.lru_cache(8)(self._make_processor)

    def list_views(self) -> dict[str, list[str]]:
        """Return the views of each display, with the defaults first."""
        config = self._config
        displays = dict.fromkeys([config.getDefaultDisplay(), *config.getDisplays()])
        return {
            display: list(dict.fromkeys([config.getDefaultView(display), *config.getViews(display)]))
            for display in displays
        }

    def get_default_view(self, encoding: Encoding) -> tuple[str, str]:
        """Return the display and view for a plate in `encoding`.

        A display-referred plate, such as sRGB, is already tone-mapped. It gets the view that best reproduces its stored
        values, because configs name that view differently. Any other plate gets the config's default.
        """
        display, views = next(iter(self.list_views().items()))
        # A movie that is decoded to scene-linear keeps the name of its encoding.
        encoding = encoding if encoding.forward else find_encoding(encoding.name)
        linear_ramp = encoding.to_linear(_GREY_RAMP)
        if encoding.forward is None or linear_ramp.max() > _MAX_DISPLAY_WHITE:
            return display, views[0]

        def measure_error(view: str) -> float:
            signal = linear_ramp.copy()
            try:
                self._get_processor(encoding.linear_space, display, view).applyRGB(signal)
            except InputError:
                return math.inf
            return float(np.abs(signal - _GREY_RAMP).mean())

        return display, min(views, key=measure_error)

    def transform_image(
        self, linear_rgb: Floats, encoding: Encoding, display_settings: DisplaySettings, region_key: Hashable
    ) -> Pixels:
        """Return BGRA display pixels.

        The view transform is slow, so if `region_key` matches the previous call, only changed pixels are transformed.
        """
        processor = self._get_processor(encoding.linear_space, display_settings.display, display_settings.view)
        key = (region_key, linear_rgb.shape, display_settings, processor)
        (last_key, last_linear_rgb, last_pixels) = self._last_transform
        if key == last_key:
            pixels = last_pixels.copy()
            differs = linear_rgb != last_linear_rgb
            if (changed := differs[..., 0] | differs[..., 1] | differs[..., 2]).any():
                pixels[changed] = self._transform_pixels(linear_rgb[changed], processor, display_settings)
        else:
            pixels = self._transform_pixels(linear_rgb, processor, display_settings)
        self._last_transform = key, linear_rgb, pixels
        return pixels

    def _transform_pixels(self, linear_rgb: Floats, processor: Any, display_settings: DisplaySettings) -> Pixels:
        row = linear_rgb.reshape(1, -1, 3)

        def transform_batch(start: int) -> Pixels:
            signal = np.array(display_settings.apply_exposure(row[:, start : start + _BATCH_PIXELS]), order="C")
            processor.applyRGB(signal)
            return display_settings.quantise_to_bgra(signal)

        batches = list(self._executor.map(transform_batch, range(0, row.shape[1], _BATCH_PIXELS)))
        return np.concatenate(batches, axis=1).reshape(*linear_rgb.shape[:-1], 4)

    def _make_processor(self, colourspace: str, display: str, view: str) -> Any:
        source = colourspace if self._config.getColorSpace(colourspace) else ocio.ROLE_SCENE_LINEAR
        try:
            transform = ocio.DisplayViewTransform(src=source, display=display, view=view)
            return self._config.getProcessor(transform).getDefaultCPUProcessor()
        except _OCIO_ERRORS as error:
            raise InputError(f"cannot use the view {view!r} of {display!r}: {error}") from error
