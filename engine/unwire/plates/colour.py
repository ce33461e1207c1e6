"""Conversion between a plate's encoding and scene-linear RGB, through OpenColorIO."""

import functools
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from unwire.errors import ErrorCode, InputError
from unwire.imaging.window import Floats, Pixels
from unwire.plates.image import Header, open_image_input
from unwire.plates.layers import Layer
from unwire.plates.samples import to_float

BUILT_IN_CONFIG = "ocio://studio-config-v2.2.0_aces-v1.3_ocio-v2.4"
LINEAR, SRGB, LOG = "linear", "sRGB", "log"

# One curve represents each family, because the repair is encoded with the curve that decoded it.
_FAMILIES = {
    "srgb": ("sRGB Encoded Rec.709 (sRGB)", "Linear Rec.709 (sRGB)"),
    "log": ("ARRI LogC3 (EI800)", "Linear ARRI Wide Gamut 3"),
}
_ALIASES = {"cineon": "log", "rec709": "srgb"}


@dataclass(frozen=True)
class Encoding:
    """A pair of transforms to and from scene-linear RGB. `identity` is their cache key."""

    name: str = LINEAR
    identity: str = LINEAR
    forward: Any = None
    inverse: Any = None
    linear_space: str = "scene_linear"
    """The colour space or role that `to_linear` gives."""

    def to_linear(self, pixels: Pixels) -> Floats:
        """Convert stored samples [..., 1 or 3] to a new array of scene-linear RGB."""
        values = to_float(pixels)
        return _apply_processor(self.forward, values if values.shape[-1] == 3 else np.repeat(values, 3, axis=-1))

    def from_linear(self, linear_rgb: Floats, channels: int) -> Floats:
        values = _apply_processor(self.inverse, np.array(linear_rgb, np.float32, order="C"))
        return values if channels == 3 else values.mean(axis=-1, keepdims=True)


def _apply_processor(processor: Any, values: Floats) -> Floats:
    if processor is not None and values.size:
        values = np.ascontiguousarray(values)
        processor.applyRGB(values)
    return values


def get_default_colourspace(header: Header, layer: Layer) -> str:
    """Return the conventional colour space for the plate's file format and sample type."""
    if header.format == "movie":
        return header.transfer  # Already the colour space that the movie's tags name.
    # Ignore an EXR's colour tag: log data repairs well as linear, but linear data with a stale log tag does not.
    if _is_float(header, layer) or _is_linear_png(header):
        return LINEAR
    is_video = any(word in header.transfer for word in ("709", "601", "SMPTE", "NTSC", "PAL"))
    return LOG if header.format == "dpx" and not is_video else SRGB


def _is_float(header: Header, layer: Layer) -> bool:
    return header.parts[layer.part].types[layer.channels[0]] in ("half", "float")


def _is_linear_png(header: Header) -> bool:
    if header.format != "png":
        return False
    with open_image_input(header.path, header.frame) as file:
        return bool(file.spec().get_string_attribute("oiio:ColorSpace").startswith("lin_"))


def find_plate_encoding(header: Header, layer: Layer, colourspace: str | None) -> Encoding:
    """Return the encoding of `colourspace`, or of `get_default_colourspace` if it is None."""
    return find_encoding(colourspace or get_default_colourspace(header, layer), is_float=_is_float(header, layer))


def find_encoding(name: str, *, is_float: bool = False) -> Encoding:
    """Return the encoding for `name`: linear, sRGB, log, or a colour space of $OCIO or the built-in ACES config.

    Its `from_linear` inverts its `to_linear`. With `is_float`, that also holds for codes outside 0 to 1.
    """
    return _find_encoding(name.strip(), os.environ.get("OCIO", ""), is_float)


@functools.lru_cache(16)
def _find_encoding(name: str, config_path: str, is_float: bool) -> Encoding:
    if name.lower() == LINEAR:
        return Encoding()
    import PyOpenColorIO as ocio

    from unwire.plates.invertible import build_cpu_processors, build_invertible_processors, is_round_trip_exact

    try:
        family = _FAMILIES.get(_ALIASES.get(name.lower(), name.lower()))
        config = ocio.Config.CreateFromFile(BUILT_IN_CONFIG if family else config_path or BUILT_IN_CONFIG)
        if config_path and not family and not config.getColorSpace(name):
            config = ocio.Config.CreateFromFile(BUILT_IN_CONFIG)
            if config.hasRole(name):
                cause = f"the config has no role {name!r}, and a role of another config may mean another colour space"
                raise InputError(cause, config_path, code=ErrorCode.UNSUPPORTED_COLOURSPACE)
        source, linear = family or (name, ocio.ROLE_SCENE_LINEAR)
        if not (space := config.getColorSpace(source)):
            searched = f"{config_path} or the built-in ACES config" if config_path else "the built-in ACES config"
            cause = f"no colour space {name!r} in {searched}; `unwire doctor --colourspaces` lists them"
            raise InputError(cause, code=ErrorCode.UNSUPPORTED_COLOURSPACE)
        if space.isData() or space.getEncoding() in ("scene-linear", "display-linear"):
            return Encoding(name, linear_space=source)
        forward, inverse = config.getProcessor(source, linear), config.getProcessor(linear, source)
        processors = build_cpu_processors(forward, inverse)
        if family or is_round_trip_exact(*processors, is_float):
            return Encoding(name, forward.getCacheID(), *processors, linear)
        if (substitutes := build_invertible_processors(processors[0])) is None:
            cause = f"the colour space {name!r} does not round-trip, and its response to grey does not increase"
            hint = "; give --colourspace linear, sRGB or log"
            raise InputError(cause, config_path or None, code=ErrorCode.UNSUPPORTED_COLOURSPACE, hint=hint)
        return Encoding(name, f"{forward.getCacheID()} invertible", *substitutes, linear)
    except (ocio.Exception, ocio.ExceptionMissingFile) as error:
        cause = f"cannot use the colour space {name!r}: {error}"
        raise InputError(cause, config_path or None, code=ErrorCode.UNSUPPORTED_COLOURSPACE) from error


def list_colourspaces() -> list[str]:
    import PyOpenColorIO as ocio

    source = os.environ.get("OCIO") or BUILT_IN_CONFIG
    try:
        return [LINEAR, SRGB, LOG, *ocio.Config.CreateFromFile(source).getColorSpaceNames()]
    except (ocio.Exception, ocio.ExceptionMissingFile) as error:
        raise InputError(f"cannot read the colour config: {error}", source) from error
