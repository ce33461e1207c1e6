"""An exactly invertible substitute for a colour transform that clips or has only an approximate inverse."""

from typing import Any

import numpy as np
import PyOpenColorIO as ocio

from unwire.imaging.window import Floats

_MAX_ERROR = 0.004  # in code values, at the corners of the unit cube, where float32 loses most
_MAX_INTERIOR_ERROR = 0.0005
_MAX_OUT_OF_RANGE_ERROR = 0.04
_MAX_LIGHT = 20_000  # Codes that mean more, as in the top half of ADX16, are in no plate.
_MIN_RELATIVE_SLOPE = 1e-4


def build_cpu_processors(forward: Any, inverse: Any) -> tuple[Any, Any]:
    return tuple(processor.getOptimizedCPUProcessor(ocio.OPTIMIZATION_LOSSLESS) for processor in (forward, inverse))


def is_round_trip_exact(forward: Any, inverse: Any, is_float: bool) -> bool:
    """Whether two CPU processors restore all codes from 0 to 1, and with `is_float` also those somewhat beyond."""
    probes = [(0, 1, _MAX_ERROR), (0.05, 0.95, _MAX_INTERIOR_ERROR)]
    for lowest, highest, tolerance in probes + [(-0.1, 1.5, _MAX_OUT_OF_RANGE_ERROR)] * is_float:
        axis = np.linspace(lowest, highest, 9)
        grey = _apply_processor(forward, np.repeat(axis[:, None], 3, axis=1))
        axis = axis[~(grey.mean(axis=1) > _MAX_LIGHT)]
        codes = np.stack(np.meshgrid(axis, axis, axis), axis=-1).reshape(-1, 3)
        if not np.abs(_apply_processor(inverse, _apply_processor(forward, codes)) - codes).max(initial=0) <= tolerance:
            return False
    return True


def build_invertible_processors(forward: Any) -> tuple[Any, Any] | None:
    """CPU processors, forward and inverse, for the CPU processor `forward` as a curve followed by a matrix.

    The curve is its response to grey, continued in straight lines where that clips, and the matrix is its derivative
    at a mid-tone. None if the response does not increase.
    """
    codes = np.linspace(-1, 2, 3 * 4096 + 1)
    with np.errstate(invalid="ignore"):
        response = _apply_processor(forward, np.repeat(codes[:, None], 3, axis=1)).mean(axis=1, dtype=np.float64)
        slopes = np.diff(response) / np.diff(codes)
    grey_index = int(np.abs(np.nan_to_num(response, nan=np.inf) - 0.18)[4096 + 400 : 8192 - 400].argmin()) + 4096 + 400
    if not slopes[grey_index] > 0:
        return None
    is_usable = (slopes > _MIN_RELATIVE_SLOPE * slopes[grey_index]) & (response[1:] < 1e6)
    first, last = np.flatnonzero(is_usable)[[0, -1]]
    slopes = np.where(is_usable, slopes, _MIN_RELATIVE_SLOPE * slopes[grey_index])
    # The interval in which a clip begins is only partly sloped, so the continuation starts inside it.
    first, last = min(first + 1, grey_index), max(last - 1, grey_index)
    slopes[:first], slopes[last:] = max(slopes[first], 0.01 * slopes[grey_index]), slopes[last]
    curve = np.concatenate([[0], np.cumsum(slopes * np.diff(codes))])
    curve += response[grey_index] - curve[grey_index]

    offsets = 8 * np.eye(3) / 4096
    change = _apply_processor(forward, codes[grey_index] + offsets) - _apply_processor(
        forward, codes[grey_index] - offsets
    )
    matrix = np.eye(4)
    matrix[:3, :3] = change.T / (curve[grey_index + 8] - curve[grey_index - 8])
    if not np.isfinite(matrix).all() or np.linalg.cond(matrix) > 100:
        matrix = np.eye(4)

    # A half-domain LUT has an entry for every half float, so it clamps no code.
    domain = np.nan_to_num(np.arange(65536, dtype=np.uint16).view(np.float16)).astype(np.float64)
    inside = domain.clip(codes[0], codes[-1])
    table = np.interp(inside, codes, curve) + (domain - inside) * np.where(domain < 0, slopes[0], slopes[-1])
    lut = ocio.Lut1DTransform(length=65536, inputHalfDomain=True)
    lut.setData(np.repeat(table.astype(np.float32), 3))
    transform = ocio.GroupTransform([lut, ocio.MatrixTransform(matrix.ravel().tolist())])
    config, directions = ocio.Config.CreateRaw(), (ocio.TRANSFORM_DIR_FORWARD, ocio.TRANSFORM_DIR_INVERSE)
    return build_cpu_processors(*(config.getProcessor(transform, direction) for direction in directions))


def _apply_processor(processor: Any, values: Floats) -> Floats:
    values = np.array(values, np.float32, order="C")
    processor.applyRGB(values)
    return values
