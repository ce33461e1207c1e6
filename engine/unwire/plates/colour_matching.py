"""Finding the encoding of a copy of a plate frame, such as a clean plate, from the pixels that both share."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from unwire.errors import InputError
from unwire.imaging.window import Floats, Patch
from unwire.plates.colour import LINEAR, LOG, SRGB, Encoding, find_encoding, list_colourspaces

_SAMPLES_PER_SIDE = 64
_MIN_SAMPLE_COUNT = 32
_MAX_ERROR = 0.02  # median, relative to the plate's linear value
_MAX_ERROR_RATIO = 0.25  # of a candidate's error to the default's
_BLACK_LEVEL = 0.02


@dataclass(frozen=True)
class _ProcessorChain:
    """Has the interface of an OpenColorIO CPU processor. None is the identity."""

    processors: tuple[Any, ...]

    def applyRGB(self, values: Floats) -> None:
        for processor in filter(None, self.processors):
            processor.applyRGB(values)


def match_encoding(copy: Patch, default: Encoding, plate: Patch, plate_encoding: Encoding) -> Encoding:
    """Return an encoding in which `copy` matches `plate` in linear RGB: `default` if it matches or none does."""
    window = copy.window.intersect_with(plate.window)
    if window.is_empty:
        return default
    step = max(1, max(window.width, window.height) // _SAMPLES_PER_SIDE)
    samples, plate_samples = (
        patch.pixels[window.get_slices_in(patch.window)][::step, ::step] for patch in (copy, plate)
    )
    # Black is the transparent part of a premultiplied patch.
    is_usable = samples.any(axis=2) & np.isfinite(samples).all(axis=2) & np.isfinite(plate_samples).all(axis=2)
    if np.count_nonzero(is_usable) < _MIN_SAMPLE_COUNT:
        return default
    samples, expected = samples[is_usable], plate_encoding.to_linear(plate_samples[is_usable])

    def compute_error(encoding: Encoding) -> float:
        with np.errstate(invalid="ignore", over="ignore"):
            errors = np.abs(encoding.to_linear(samples) - expected) / (np.abs(expected) + _BLACK_LEVEL)
        return float(np.median(np.nan_to_num(errors, nan=1, posinf=1).max(axis=1)))

    if (default_error := compute_error(default)) < _MAX_ERROR:
        return default
    for candidates in _list_candidates(plate_encoding):
        best = min(candidates, key=compute_error, default=default)
        if compute_error(best) < min(_MAX_ERROR, _MAX_ERROR_RATIO * default_error):
            return best
    return default


def _list_candidates(plate_encoding: Encoding) -> Iterator[list[Encoding]]:
    """In groups, the likeliest and cheapest first."""
    yield [plate_encoding, *map(find_encoding, (LINEAR, SRGB, LOG))]
    encodings = _build_camera_curves()
    for name in list_colourspaces():
        with contextlib.suppress(InputError):
            encodings.append(find_encoding(name))
    # The artist may have linearised the plate with another curve than `plate_encoding`: that is undone first.
    yield encodings + [
        Encoding(
            encoding.name,
            f"{encoding.identity} to {plate_encoding.identity}",
            _ProcessorChain((encoding.inverse, plate_encoding.forward)),
            _ProcessorChain((plate_encoding.inverse, encoding.forward)),
            plate_encoding.linear_space,
        )
        for encoding in encodings
    ]


def _build_camera_curves() -> list[Encoding]:
    """Cineon and the Rec.709 camera curve with no change of primaries, as compositors apply them without a config."""
    import PyOpenColorIO as ocio

    from unwire.plates.invertible import build_cpu_processors

    black = 10 ** ((95 - 685) / 300)
    cineon = ocio.LogAffineTransform(
        logSideSlope=[300 / 1023] * 3,
        logSideOffset=[685 / 1023] * 3,
        linSideSlope=[1 - black] * 3,
        linSideOffset=[black] * 3,
        direction=ocio.TRANSFORM_DIR_INVERSE,
    )
    cineon.setBase(10)
    rec709 = ocio.ExponentWithLinearTransform(gamma=[1 / 0.45] * 3 + [1], offset=[0.099] * 3 + [0])
    config, directions = ocio.Config.CreateRaw(), (ocio.TRANSFORM_DIR_FORWARD, ocio.TRANSFORM_DIR_INVERSE)
    return [
        Encoding(name, name, *build_cpu_processors(*(config.getProcessor(curve, side) for side in directions)))
        for name, curve in (("Cineon curve", cineon), ("Rec.709 curve", rec709))
    ]
