"""Finding which plate frame a clean plate was painted on, and which of its pixels the artist changed."""

import functools
from collections.abc import Iterable
from pathlib import Path

import cv2
import numpy as np

from unwire.errors import InputError, is_out_of_memory
from unwire.imaging.window import Mask, Pixels
from unwire.plates.colour import Encoding
from unwire.plates.image import Header, get_file_version, open_image_input, read_channels, translate_read_errors
from unwire.plates.layers import Layer, find_layer
from unwire.plates.orientation import UPRIGHT
from unwire.plates.plate import Plate
from unwire.render.provenance import compute_gradient_signs

_STRIP_ROWS = 16
_MIN_GRADIENT_AGREEMENT = 0.7  # Unrelated images score 0.5.
_MIN_TOLERANCE = 0.01
_MAX_TOLERANCE = 0.1
_BLACK_LEVEL = 0.01  # Scene-linear. It bounds relative differences in shadows.


def find_source_frame(header: Header, layer: Layer, plate: Plate, frames: Iterable[int]) -> int | None:
    """Return which of `frames` best matches the clean plate at `header`, or None if none resembles it.

    Only a strip of rows is decoded from each file.
    """
    signs = _read_strip_signs(header, layer)
    agreements = {}
    for frame in frames:
        try:
            plate_header = plate.read_header(frame)
            plate_signs = _read_strip_signs(plate_header, find_layer(plate_header, plate.layer_name))
        except InputError as error:
            if is_out_of_memory(error):
                raise
            continue  # A damaged frame is reported by the repair that needs it.
        if plate_signs.shape == signs.shape and (products := signs * plate_signs).any():
            agreements[frame] = np.count_nonzero(products > 0) / np.count_nonzero(products)
    best_frame = max(agreements, key=agreements.__getitem__, default=None)
    return best_frame if best_frame is not None and agreements[best_frame] > _MIN_GRADIENT_AGREEMENT else None


def find_painted_pixels(
    clean: Pixels, clean_encoding: Encoding, source: Pixels, source_encoding: Encoding, wires: Mask
) -> Mask:
    """Return where `clean` differs from `source` by more than saving it again changed the pixels outside `wires`."""
    if clean.dtype.kind == source.dtype.kind:
        different: Mask = (clean != source).any(axis=2)
        if 2 * np.count_nonzero(different & ~wires) <= np.count_nonzero(~wires):
            return different
    if wires.all():
        return wires
    # It was converted, compressed with loss or exposed differently.
    clean_rgb = cv2.blur(np.nan_to_num(clean_encoding.to_linear(clean), posinf=0, neginf=0), (3, 3))
    source_rgb = cv2.blur(np.nan_to_num(source_encoding.to_linear(source), posinf=0, neginf=0), (3, 3))
    clean_rgb *= np.median(source_rgb[~wires], axis=0) / np.median(clean_rgb[~wires], axis=0).clip(1e-6)
    errors = (np.abs(clean_rgb - source_rgb) / (np.abs(source_rgb) + _BLACK_LEVEL)).max(axis=2)
    tolerance = max(_MIN_TOLERANCE, 4 * float(np.quantile(errors[~wires], 0.75)))
    if tolerance > _MAX_TOLERANCE:
        return np.ones_like(wires)
    # The erosion undoes the blur's spread.
    return cv2.erode((errors > tolerance).view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)


def _read_strip_signs(header: Header, layer: Layer) -> Pixels:
    channel = layer.channels[len(layer.channels) // 2]
    if header.format == "movie" or header.parts[layer.part].orientation != UPRIGHT:
        pixels = read_channels(header, layer.part, (channel,)).pixels
        top = len(pixels) // 2 // _STRIP_ROWS * _STRIP_ROWS
        return compute_gradient_signs(pixels[top : top + _STRIP_ROWS])
    with translate_read_errors(header.path, header.frame):
        state = get_file_version(header.path.stat())
    return _read_cached_strip_signs(header.path, state, layer.part, channel)


@functools.lru_cache(512)
def _read_cached_strip_signs(path: Path, state: tuple[int, ...], part: int, channel: int) -> Pixels:
    """`state` is only a cache key, so that a preview does not read the plate again after each edit."""
    with open_image_input(path, None) as file:
        spec = file.spec(part, 0)
        top = spec.height // 2 // _STRIP_ROWS * _STRIP_ROWS
        bottom = min(spec.height, top + _STRIP_ROWS)
        if spec.tile_width:
            image = file.read_image(part, 0, channel, channel + 1, "float")
            strip = None if image is None else image[top:bottom]
        else:
            strip = file.read_scanlines(part, 0, spec.y + top, spec.y + bottom, 0, channel, channel + 1, "float")
        if strip is None:
            raise InputError("the pixels are damaged", path)
    return compute_gradient_signs(strip)
