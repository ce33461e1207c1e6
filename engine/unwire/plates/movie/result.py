"""Writing the result of a movie's frame, which has no image file to copy."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import numpy as np
import OpenImageIO as oiio

from unwire.errors import MachineError
from unwire.files import replace_atomically
from unwire.imaging.window import Pixels
from unwire.plates import png
from unwire.plates.image import read_channels
from unwire.plates.plate import PlateImage
from unwire.plates.write import Replacement, write_exr

_DPX_TRANSFERS = {"sRGB": "ITU-R 709-4", "linear": "Linear"}


def write_linear_result(
    path: Path, image: PlateImage, replacements: Sequence[Replacement], attributes: Mapping[str, str]
) -> None:
    """Write the scene-linear `image`, with `replacements` applied, as an EXR."""
    planes = np.moveaxis(_apply_replacements(image, replacements), 2, 0)
    write_exr(path, dict(zip(image.header.parts[0].channels, planes, strict=True)), image.geometry, attributes)


def write_encoded_result(
    path: Path, image: PlateImage, replacements: Sequence[Replacement], before_rename: Callable[[Path], None]
) -> None:
    """Write 16-bit codes in the format of the suffix of `path`. `before_rename` gets the complete temporary file."""
    pixels = _apply_replacements(image, replacements)
    aspect = image.geometry.pixel_aspect
    with replace_atomically(path, image.header.frame) as temporary_path:
        if path.suffix.lower() == ".png":
            temporary_path.write_bytes(png.encode_image(pixels, png.describe_pixel_aspect(aspect)))
        else:
            spec = oiio.ImageSpec(pixels.shape[1], pixels.shape[0], pixels.shape[2], "uint16")
            spec["PixelAspectRatio"] = aspect
            spec["oiio:UnassociatedAlpha"] = 1
            spec["dpx:Transfer"] = _DPX_TRANSFERS.get(image.header.transfer, "Logarithmic")
            # The default is the current time, which would make two renders of a frame differ.
            spec["DateTime"] = "1970:01:01 00:00:00"
            output = oiio.ImageOutput.create(path.name)
            is_written = output.open(str(temporary_path), spec) and output.write_image(pixels)
            if not (output.close() and is_written):
                raise MachineError(f"cannot write: {output.geterror()}", path, image.header.frame)
        before_rename(temporary_path)


def _apply_replacements(image: PlateImage, replacements: Sequence[Replacement]) -> Pixels:
    planes = [image.colour.pixels]
    if image.layer.alpha is not None:
        planes.append((image.alpha or read_channels(image.header, 0, (image.layer.alpha,))).pixels)
    pixels = np.dstack(planes)
    for _, channels, rows in replacements:
        pixels[(*rows.window.get_slices_in(image.geometry.data), list(channels))] = rows.pixels
    return pixels
