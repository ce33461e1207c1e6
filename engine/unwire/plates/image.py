"""Reads the header and channels of one image file or movie frame, in their stored type and in display order."""

import contextlib
import hashlib
import io
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import OpenImageIO as oiio

from unwire.errors import InputError
from unwire.imaging.window import Geometry, Patch, Pixels, Window
from unwire.plates import dpx, exr, exr_zip, jpeg, png
from unwire.plates.file_properties import get_file_property
from unwire.plates.file_properties import get_file_version as get_file_version
from unwire.plates.formats import FormatError
from unwire.plates.movie.frame_path import MOVIE_FORMAT, MovieFramePath
from unwire.plates.orientation import UPRIGHT, is_transposed, to_display_order
from unwire.shot.result_names import MOVIE_SUFFIXES

MAX_SIDE = 32_768
MAX_PIXELS = 200_000_000
DIGEST_PROPERTY = "sha256"

_TYPES = {"half", "float", "uint8", "uint16", "uint"}


@dataclass(frozen=True)
class Part:
    """One image of a file. `types` are OpenImageIO's names, and `bits` the depth of integer samples.

    `zip_layout` holds the raw `channels` and `dataWindow` attributes of a ZIP scanline EXR, and is otherwise empty.
    `geometry` is in display order, and `orientation` is the Exif code of the storage order.
    `decoder` names the module that reads the samples where OpenImageIO does not: "dpx", "tiff" or "movie".
    """

    name: str
    geometry: Geometry
    channels: tuple[str, ...]
    types: tuple[str, ...]
    bits: int
    zip_layout: bytes = b""
    orientation: int = UPRIGHT
    decoder: str = ""
    view: str = ""
    """The EXR `view` attribute of a multi-part file."""
    multi_view: tuple[str, ...] = ()
    """The EXR `multiView` attribute: view names, the default view first."""


@dataclass(frozen=True)
class Header:
    """`frame` is used only in error messages.

    `transfer` is a DPX header's transfer characteristic, or the colour space that a movie's tags name.
    """

    path: Path
    frame: int | None
    format: str
    parts: tuple[Part, ...]
    transfer: str
    has_ringing: bool = False
    """Whether the format's compression always leaves ringing around edges."""
    frame_rate: Fraction | None = None
    """Only a movie has one."""
    linearised_from: str | None = None
    """The colour space from which a movie's samples are converted to scene-linear as they are read."""

    def make_error(self, cause: str) -> InputError:
        return InputError(cause, self.path, self.frame)


@contextlib.contextmanager
def translate_read_errors(path: Path, frame: int | None) -> Iterator[None]:
    """Convert OS, Unicode and format errors in the block to an InputError with `path` and `frame`."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError("the file is missing", path, frame) from error
    except OSError as error:
        raise InputError(f"cannot read: {error.strerror}", path, frame) from error
    except UnicodeError as error:
        raise InputError("the name of the file, or of a part or channel in it, is not UTF-8", path, frame) from error
    except FormatError as error:
        raise InputError(str(error), path, frame) from error


@contextlib.contextmanager
def open_image_input(path: Path, frame: int | None) -> Iterator[Any]:
    """Yield an OpenImageIO ImageInput that neither premultiplies nor reorients samples."""
    hints = oiio.ImageSpec()
    hints["oiio:UnassociatedAlpha"] = 1
    hints["oiio:reorient"] = 0
    with translate_read_errors(path, frame):
        if not (file := oiio.ImageInput.open(str(path), hints)):
            raise InputError(f"truncated, or not an image: {_shorten_message(oiio.geterror())}", path, frame)
        try:
            yield file
        finally:
            file.geterror()
            file.close()


def _shorten_message(message: str) -> str:
    return (message.strip().splitlines() or ["unknown cause"])[0][:200]


def _check_size(width: int, height: int, path: Path, frame: int | None) -> None:
    if not (0 < width <= MAX_SIDE and 0 < height <= MAX_SIDE and width * height <= MAX_PIXELS):
        limit = f"{MAX_SIDE} pixels a side and {MAX_PIXELS // 10**6} megapixels"
        raise InputError(f"the header gives a resolution of {width}x{height}; the limit is {limit}", path, frame)


def _check_exr(path: Path, frame: int | None) -> exr.Layout | None:
    with translate_read_errors(path, frame), path.open("rb") as file:
        if not (magic := file.read(4)):
            raise InputError("the file is empty", path, frame)
        if magic != exr.MAGIC:
            return None
        layout = exr.read_layout(file)
        for header in layout.headers:
            for size in exr.list_window_sizes(header):
                _check_size(*size, path, frame)
            if layout.is_deep:
                raise InputError("deep EXR is not supported; flatten it first", path, frame)
            if exr.is_subsampled(header):
                raise InputError("chroma-subsampled EXR is not supported; convert it to RGB first", path, frame)
            if exr.is_mipmapped(header):
                cause = "a mip-mapped EXR would keep the wire in its smaller levels; save the top level alone"
                raise InputError(cause, path, frame)
        return layout


def _get_zip_layout(layout: exr.Layout | None, part: int) -> bytes:
    if layout is None or not exr_zip.is_supported(layout, part):
        return b""
    return b"".join(layout.headers[part].get(name, (b"", b""))[1] for name in (b"channels", b"dataWindow"))


def read_header(path: Path, frame: int | None = None) -> Header:
    """Raises InputError if the file is missing, truncated, too large or of an unsupported type."""
    if path.suffix.lower() in MOVIE_SUFFIXES:
        return _read_movie_header(path, frame)
    layout = _check_exr(path, frame)
    with open_image_input(path, frame) as file:
        format_name = file.format_name()
        transfer = file.spec().get_string_attribute("dpx:Transfer")
        parts: list[Part] = []
        while file.seek_subimage(len(parts), 0):
            spec = file.spec()
            _check_size(spec.width, spec.height, path, frame)
            data = Window(spec.x, spec.y, spec.width, spec.height)
            display = Window(spec.full_x, spec.full_y, spec.full_width, spec.full_height)
            aspect = spec.get_float_attribute("PixelAspectRatio", 1.0)
            # Only EXR has windows. In other formats these fields are a position on a page or scan.
            if format_name != "openexr":
                data = display = Window(0, 0, spec.width, spec.height)
            orientation = UPRIGHT if format_name == "openexr" else spec.get_int_attribute("Orientation", UPRIGHT)
            parts.append(
                Part(
                    name=spec.get_string_attribute("oiio:subimagename"),
                    geometry=Geometry(data, display, aspect if 0.01 < aspect < 100 else 1.0),
                    channels=tuple(spec.channelnames),
                    types=tuple(str(spec.channelformat(index)) for index in range(spec.nchannels)),
                    bits=spec.get_int_attribute("oiio:BitsPerSample", 8 * spec.format.size()),
                    zip_layout=_get_zip_layout(layout, len(parts)),
                    orientation=orientation if 1 <= orientation <= 8 else UPRIGHT,
                    decoder="tiff" if format_name == "tiff" and _needs_tiff_decoder(spec) else "",
                    view=spec.get_string_attribute("view") if format_name == "openexr" else "",
                    multi_view=_read_view_names(spec) if format_name == "openexr" else (),
                )
            )
    with translate_read_errors(path, frame), path.open("rb") as stream:
        if format_name == "dpx":
            parts = _describe_dpx_parts(dpx.read_layout(stream), parts)
        elif format_name == "png":
            parts = [replace(parts[0], bits=png.get_sample_bits(stream.read(26)))]
        if _is_truncated(stream, format_name):
            raise InputError("the file is truncated", path, frame)
    return Header(path, frame, format_name, tuple(map(_orient_geometry, parts)), transfer, format_name == "jpeg")


def _read_movie_header(path: Path, frame: int | None) -> Header:
    if not isinstance(path, MovieFramePath):
        raise InputError("a single image is expected here, not a movie", path, frame)
    from unwire.plates.movie.frames import describe_frame

    with translate_read_errors(path, frame):
        header = describe_frame(path, frame)
    _check_size(header.parts[0].geometry.data.width, header.parts[0].geometry.data.height, path, frame)
    return header


def _read_view_names(spec: Any) -> tuple[str, ...]:
    names = spec.getattribute("multiView")
    return (names,) if isinstance(names, str) else tuple(map(str, names or ()))


def _needs_tiff_decoder(spec: Any) -> bool:
    bits = spec.get_int_attribute("oiio:BitsPerSample")
    photometric = spec.get_int_attribute("tiff:PhotometricInterpretation")
    if spec.get_string_attribute("compression").startswith(("ccitt", "jpeg", "ojpeg")):
        return False
    return photometric == 0 or (photometric in (1, 2) and bits not in (8, 16, 32, 64))


def _describe_dpx_parts(layout: dpx.Layout, generic_parts: list[Part]) -> list[Part]:
    """`generic_parts` are OpenImageIO's, one for each image element."""
    parts = []
    window = Window(0, 0, layout.width, layout.height)
    geometry = replace(generic_parts[0].geometry, data=window, display=window)
    for elements in layout.parts:
        channels = tuple("".join(element.channels for element in elements))
        bits = elements[0].bits
        types = ({8: "uint8", 32: "float"}.get(bits, "uint16"),) * len(channels)
        parts.append(Part("", geometry, channels, types, bits, orientation=layout.orientation, decoder="dpx"))
    if not parts and is_transposed(layout.orientation):
        raise FormatError("a transposed orientation is supported only in RGB and grey DPX; convert it to RGB")
    return parts or [replace(part, orientation=layout.orientation) for part in generic_parts]


def _orient_geometry(part: Part) -> Part:
    if not is_transposed(part.orientation):
        return part
    window = Window(0, 0, part.geometry.data.height, part.geometry.data.width)
    return replace(part, geometry=Geometry(window, window, 1 / part.geometry.pixel_aspect))


def _is_truncated(file: BinaryIO, format_name: str) -> bool:
    """Check the end marker of a PNG or JPEG, without decoding it."""
    size = file.seek(0, io.SEEK_END)
    file.seek(max(0, size - 4096) if format_name == "png" else 0)
    if format_name == "png":
        return b"IEND" not in file.read()
    return format_name == "jpeg" and jpeg.is_truncated(file.read())


def read_channels(header: Header, part: int, channels: tuple[int, ...]) -> Patch:
    """[rows, columns, channels] in display order, in the channels' own type, or as float32 if their types differ."""
    description = header.parts[part]
    types = {description.types[channel] for channel in channels}
    if not types <= _TYPES:
        raise header.make_error(f"pixels of type {min(types - _TYPES)} are not supported")
    if len(types) == 1 and description.zip_layout:
        return _read_zip_channels(header, part, channels)
    if description.decoder:
        first, last = 0, len(description.channels) - 1
        pixels = _decode_part(header, part)
    else:
        first, last = min(channels), max(channels)
        sample_type = oiio.TypeDesc(types.pop() if len(types) == 1 else "float")
        with open_image_input(header.path, header.frame) as file:
            pixels = file.read_image(part, 0, first, last + 1, sample_type)
            if pixels is None or file.has_error:
                raise header.make_error(f"the pixels are truncated or damaged: {_shorten_message(file.geterror())}")
    data = description.geometry.data
    pixels = to_display_order(pixels, description.orientation)
    if pixels.shape != (data.height, data.width, last + 1 - first):
        raise header.make_error("the file changed while it was being read")
    if channels != tuple(range(first, last + 1)):
        pixels = np.take(pixels, [channel - first for channel in channels], axis=2)
    return Patch(np.ascontiguousarray(pixels), data.x, data.y)


def _decode_part(header: Header, part_index: int) -> Pixels:
    """Every channel, in storage order."""
    with translate_read_errors(header.path, header.frame):
        if header.format == MOVIE_FORMAT:
            from unwire.plates.movie.frames import decode_frame

            return decode_frame(header)
        data = header.path.read_bytes()
        if header.parts[part_index].decoder == "tiff":
            # Imported here, because tifffile adds 0.1 s to the start of every command.
            from unwire.plates import tiff

            return tiff.decode_page(data, part_index)
        layout = dpx.read_layout(io.BytesIO(data))
        if part_index >= len(layout.parts):
            raise header.make_error("the file changed while it was being read")
        return dpx.decode_part(data, layout, part_index)


def _read_zip_channels(header: Header, part_index: int, channels: tuple[int, ...]) -> Patch:
    part = header.parts[part_index]
    data = part.geometry.data
    names = [part.channels[channel] for channel in channels]
    with translate_read_errors(header.path, header.frame):
        layout, parts = exr.split_parts(header.path.read_bytes())
        if part_index >= len(parts) or _get_zip_layout(layout, part_index) != part.zip_layout:
            raise header.make_error("the file changed while it was being read")
        thread_count = oiio.get_int_attribute("threads")
        return Patch(exr_zip.decode_channels(parts[part_index], data, names, thread_count), data.x, data.y)


def compute_file_digest(path: Path, frame: int | None = None) -> str:
    """Return the SHA-256 of the file's contents, or a digest of one frame of a movie. See `get_file_property`."""
    with translate_read_errors(path, frame):
        return get_file_property(path, DIGEST_PROPERTY, lambda: _hash_file(path))


def _hash_file(path: Path) -> str:
    if isinstance(path, MovieFramePath):
        from unwire.plates.movie.reader import open_movie

        return open_movie(path).compute_frame_digest(path.frame_index)
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
