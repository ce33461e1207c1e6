"""Writes frames: a copy of a plate frame with replaced samples, or a new EXR."""

import hashlib
import io
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import OpenEXR

from unwire.errors import InputError
from unwire.files import replace_atomically
from unwire.imaging.window import Geometry, Patch, Pixels, Window
from unwire.plates import dpx, exr, exr_zip, jpeg, png
from unwire.plates.image import Header, read_channels, read_header, translate_read_errors
from unwire.plates.orientation import is_transposed, to_storage_order
from unwire.plates.plate import PlateImage

ATTRIBUTE_PREFIX = "unwire/"
PIXELS_DIGEST = ATTRIBUTE_PREFIX + "pixels"
COMPRESSIONS = {"none": 0, "rle": 1, "zips": 2, "zip": 3, "piz": 4, "htj2k256": 10, "htj2k32": 11, "zstd": 13}
"""The code of each EXR compression that is lossless for every channel type, by its name in OpenImageIO."""
ACES_CONTAINER_FLAG = "acesImageContainerFlag"
"""The attribute that asserts SMPTE ST 2065-4, which allows no compression."""


class Replacement(NamedTuple):
    """New samples for `channels` of `part`. `rows` is [rows, columns, len(channels)] and spans the data window's width.

    Its dtype is the one that `read_channels` returns for the same channels.
    """

    part: int
    channels: tuple[int, ...]
    rows: Patch


def write_exr(path: Path, channels: Mapping[str, Pixels], geometry: Geometry, attributes: Mapping[str, str]) -> None:
    """A new ZIP-compressed file. Each channel is a float16 or float32 array that covers the data window."""
    header = {"displayWindow": _to_box(geometry.display), "pixelAspectRatio": geometry.pixel_aspect}
    layout, parts = _encode_exr(channels, geometry.data, COMPRESSIONS["zip"], header)
    _save_exr(path, None, layout, parts, attributes)


def rewrite_exr(
    path: Path,
    image: PlateImage,
    replacements: Sequence[Replacement],
    attributes: Mapping[str, str],
    compression: str | None,
    draft_mode: bool = False,
) -> None:
    """Copy the file of `image` to `path`, with `replacements` applied in order and `attributes` added.

    Lossy parts become ZIP, unless `compression` is given. `draft_mode` uses faster, weaker ZIP compression.
    """
    header = image.header
    with translate_read_errors(header.path, header.frame):
        layout, parts = exr.split_parts(header.path.read_bytes())
    for part_index, part in enumerate(parts):
        old_code = exr.get_compression(part.header)
        default_code = old_code if old_code in COMPRESSIONS.values() else COMPRESSIONS["zip"]
        new_code = COMPRESSIONS[compression] if compression else default_code
        edits = [edit for edit in replacements if edit.part == part_index]
        if new_code == old_code and not edits:
            continue
        rows = header.parts[part_index].geometry.data
        extra_attributes = {}
        if layout.is_tiled(part_index):
            extra_attributes["tiles"] = _parse_tile_description(part.header)
        elif new_code == old_code:
            starts = [row for row, _ in part.chunks]
            top = max(row for row in starts if row <= min(edit.rows.y for edit in edits))
            edit_bottom = max(edit.rows.window.bottom for edit in edits)
            bottom = min([rows.bottom] + [row for row in starts if row >= edit_bottom])
            rows = Window(rows.x, top, rows.width, bottom - top)
        planes = _build_planes(image, part_index, rows, edits)
        if draft_mode and new_code == old_code and exr_zip.is_supported(layout, part_index):
            part.chunks |= exr_zip.encode_chunks(part.header, planes, rows.y)
            continue
        _, (encoded,) = _encode_exr(planes, rows, new_code, extra_attributes)
        part.chunks = part.chunks | encoded.chunks if new_code == old_code else encoded.chunks
        if new_code != old_code:
            part.header[b"compression"] = encoded.header[b"compression"]
            part.header.pop(b"dwaCompressionLevel", None)
            if new_code != COMPRESSIONS["none"]:
                part.header.pop(ACES_CONTAINER_FLAG.encode(), None)
    _save_exr(path, header.frame, layout, parts, attributes)


def compute_pixels_digest(parts: Iterable[exr.Part]) -> str:
    digest = hashlib.sha256()
    for part in parts:
        for key in sorted(part.chunks):
            digest.update(part.chunks[key])
    return digest.hexdigest()[:32]


def _build_planes(image: PlateImage, part_index: int, rows: Window, edits: list[Replacement]) -> dict[str, Pixels]:
    """Every channel of a part over `rows`, each contiguous and in its own type, with `edits` applied."""
    part = image.header.parts[part_index]
    planes = {}
    colour = image.layer.channels if part_index == image.layer.part else ()
    for sample_type in dict.fromkeys(part.types):
        indices = tuple(index for index, other in enumerate(part.types) if other == sample_type)
        patch = image.colour if indices == colour else read_channels(image.header, part_index, indices)
        for position, index in enumerate(indices):
            planes[part.channels[index]] = patch.pixels[(*rows.get_slices_in(patch.window), position)].copy()
    for edit in edits:
        for position, index in enumerate(edit.channels):
            planes[part.channels[index]][edit.rows.window.get_slices_in(rows)] = edit.rows.pixels[..., position]
    return planes


def _to_box(window: Window) -> tuple[Pixels, Pixels]:
    return np.array([window.x, window.y], np.int32), np.array([window.right - 1, window.bottom - 1], np.int32)


def _parse_tile_description(header: exr.Attributes) -> Any:
    tiles = OpenEXR.TileDescription()
    tiles.xSize, tiles.ySize = np.frombuffer(header[b"tiles"][1], "<u4", 2).tolist()
    return tiles


def _encode_exr(
    channels: Mapping[str, Pixels], data: Window, compression: int, header: Mapping[str, Any]
) -> tuple[exr.Layout, list[exr.Part]]:
    storage = OpenEXR.tiledimage if "tiles" in header else OpenEXR.scanlineimage
    header = {"type": storage, "compression": OpenEXR.Compression(compression), "dataWindow": _to_box(data), **header}
    stream = io.BytesIO()
    OpenEXR.File(header, {name: np.ascontiguousarray(plane) for name, plane in channels.items()}).write(stream)
    return exr.split_parts(stream.getvalue())


def _save_exr(
    path: Path, frame: int | None, layout: exr.Layout, parts: list[exr.Part], attributes: Mapping[str, str]
) -> None:
    prefix = ATTRIBUTE_PREFIX.encode()
    for part in parts:
        part.header = {name: value for name, value in part.header.items() if not name.startswith(prefix)}
    for name, text in {**attributes, PIXELS_DIGEST: compute_pixels_digest(parts)}.items():
        parts[0].header[name.encode()] = b"string", text.encode()
    with replace_atomically(path, frame) as temporary_path, temporary_path.open("wb") as file:
        file.writelines(exr.join_parts(layout, parts))


def rewrite_non_exr(
    path: Path, image: PlateImage, replacements: Sequence[Replacement], before_rename: Callable[[Path], None]
) -> None:
    """As `rewrite_exr`, for DPX, TIFF and PNG, and for JPEG, which becomes PNG.

    `before_rename` is called with the complete temporary file just before it is renamed to `path`.
    """
    header = image.header
    with translate_read_errors(header.path, header.frame):
        plate_bytes = header.path.read_bytes()
        part_indices = {edit.part for edit in replacements} | set(_find_lossy_parts(header, plate_bytes))
        images = {index: _read_part(header, index) for index in sorted(part_indices)}
        for part, channels, rows in replacements:
            images[part][(*rows.window.get_slices_in(header.parts[part].geometry.data), list(channels))] = rows.pixels
        result_bytes = _encode_result(header, plate_bytes, images)
    with replace_atomically(path, header.frame) as temporary_path:
        temporary_path.write_bytes(result_bytes)
        _verify_result(temporary_path, header, images)
        before_rename(temporary_path)


def _read_part(header: Header, part_index: int) -> Pixels:
    return read_channels(header, part_index, tuple(range(len(header.parts[part_index].channels)))).pixels


def _find_lossy_parts(header: Header, plate_bytes: bytes) -> list[int]:
    if header.format == "tiff":
        from unwire.plates import tiff

        return [index for index in tiff.find_lossy_pages(plate_bytes) if index < len(header.parts)]
    return [0] if header.format == "jpeg" else []


def _encode_result(header: Header, plate_bytes: bytes, images: dict[int, Pixels]) -> bytes | bytearray:
    """`images` holds every channel of the parts to replace, by part index and in display order."""
    stored = {index: to_storage_order(image, header.parts[index].orientation) for index, image in images.items()}
    if header.format == "jpeg":
        aspect = header.parts[0].geometry.pixel_aspect
        stored_aspect = 1 / aspect if is_transposed(header.parts[0].orientation) else aspect
        return png.encode_image(stored[0], jpeg.convert_metadata(plate_bytes, stored_aspect))
    if header.format == "tiff":
        from unwire.plates import tiff

        return tiff.replace_samples(plate_bytes, stored)
    return (dpx if header.format == "dpx" else png).replace_samples(plate_bytes, stored)


def _verify_result(result_path: Path, plate: Header, images: dict[int, Pixels]) -> None:
    """Raises InputError unless the result decodes to `images`, so that no unforeseen layout is damaged silently."""
    cause = f"this kind of {plate.format.upper()} cannot be written without loss; convert the plate to EXR"
    try:
        result = read_header(result_path, plate.frame)
        is_exact = len(result.parts) == len(plate.parts) and all(
            np.array_equal(_read_part(result, index).view(np.uint8), image.view(np.uint8))
            for index, image in images.items()
        )
    except InputError as error:
        raise plate.make_error(f"{cause} ({error.cause})") from error
    if not is_exact:
        raise plate.make_error(cause)
