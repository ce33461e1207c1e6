"""The PNG container: new image data between the file's own chunks."""

import struct
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import imagecodecs
import numpy as np

from unwire.imaging.window import Pixels
from unwire.plates.formats import FormatError
from unwire.plates.samples import narrow_codes

_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_IHDR = struct.Struct(">IIBBxxB")
_GREY, _RGB, _PALETTE = 0, 2, 3
_COLOUR_TYPES = {1: _GREY, 2: 4, 3: _RGB, 4: 6}  # by channel count
_ADAM7_PASSES = ((0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4), (1, 0, 2, 2), (0, 1, 1, 2))
_IDAT_SIZE = 1 << 20
# Offsets into the old image data, and a signature of it.
_DATA_DEPENDENT_CHUNKS = {b"iDOT", b"dSIG"}
_COLOUR_TYPE_DEPENDENT_CHUNKS = {b"PLTE", b"tRNS", b"bKGD", b"hIST", b"sBIT"}


class Chunk(NamedTuple):
    name: bytes
    payload: bytes


def split_chunks(data: bytes) -> tuple[list[Chunk], bytes]:
    """The chunks from IHDR to IEND, and any bytes after them."""
    chunks: list[Chunk] = []
    position = len(_SIGNATURE)
    while not chunks or chunks[-1].name != b"IEND":
        end = position + 12 + int.from_bytes(data[position : position + 4])
        if end > len(data):
            raise FormatError("the file is truncated")
        chunks.append(Chunk(data[position + 4 : position + 8], data[position + 8 : end - 4]))
        position = end
    return chunks, data[position:]


def _join_chunks(chunks: Iterable[Chunk]) -> bytes:
    pieces = [_SIGNATURE]
    for name, payload in chunks:
        pieces += len(payload).to_bytes(4), name, payload, zlib.crc32(payload, zlib.crc32(name)).to_bytes(4)
    return b"".join(pieces)


def get_sample_bits(file_start: bytes) -> int:
    """The depth of decoded samples, from the first 26 bytes of a file. A palette's entries have 8 bits."""
    return 8 if file_start[25] == _PALETTE else file_start[24]


def describe_pixel_aspect(pixel_aspect: float) -> list[Chunk]:
    """The chunks that record `pixel_aspect`: none for square pixels."""
    return [] if pixel_aspect == 1 else [Chunk(b"pHYs", struct.pack(">IIB", 10**6, round(10**6 * pixel_aspect), 0))]


def encode_image(image: Pixels, metadata: list[Chunk]) -> bytes:
    """A new file for uint8 or uint16 `image` [rows, columns, channels]."""
    height, width, channel_count = image.shape
    bits = 8 * image.itemsize
    header = Chunk(b"IHDR", _IHDR.pack(width, height, bits, _COLOUR_TYPES[channel_count], False))
    return _join_chunks([header, *metadata, *_encode_image_data(image, bits, False), Chunk(b"IEND", b"")])


def replace_samples(data: bytes, images: dict[int, Pixels]) -> bytes:
    """`data` with the decoded samples `images[0]`, in storage order, and with its own chunks, depth and interlacing.

    A palette cannot hold new colours, nor a colour key an arbitrary alpha: these become explicit channels.
    """
    if not images:
        return data
    (chunks, trailer), image = split_chunks(data), images[0]
    payloads = dict(chunks)
    if b"acTL" in payloads:
        raise FormatError("an animated PNG would keep the wire in its other frames; save it as a sequence")
    width, height, bits, colour_type, is_interlaced = _IHDR.unpack(payloads[b"IHDR"])
    removed_names = _DATA_DEPENDENT_CHUNKS
    if colour_type in (_GREY, _RGB) and image.shape[2] in (2, 4) and _matches_key(image, bits, payloads[b"tRNS"]):
        image = image[..., :-1]
    if colour_type != _COLOUR_TYPES[image.shape[2]]:
        bits, colour_type = 8 * image.itemsize, _COLOUR_TYPES[image.shape[2]]
        chunks[0] = Chunk(b"IHDR", _IHDR.pack(width, height, bits, colour_type, is_interlaced))
        removed_names = removed_names | _COLOUR_TYPE_DEPENDENT_CHUNKS
    chunks = [chunk for chunk in chunks if chunk.name not in removed_names]
    data_index = [chunk.name for chunk in chunks].index(b"IDAT")
    following = [chunk for chunk in chunks[data_index:] if chunk.name != b"IDAT"]
    return _join_chunks([*chunks[:data_index], *_encode_image_data(image, bits, is_interlaced), *following]) + trailer


def _matches_key(image: Pixels, bits: int, key: bytes) -> bool:
    """Whether the last channel of `image` is the alpha that the tRNS payload `key` gives its colours."""
    is_opaque = (narrow_codes(image[..., :-1], bits) != np.frombuffer(key, ">u2")).any(axis=2)
    return np.array_equal(image[..., -1], is_opaque * image.dtype.type(np.iinfo(image.dtype).max))


def _encode_image_data(image: Pixels, bits: int, is_interlaced: bool) -> Iterator[Chunk]:
    steps = _ADAM7_PASSES if is_interlaced else ((0, 0, 1, 1),)
    passes = (image[top::row_step, left::column_step] for left, top, column_step, row_step in steps)
    stream = bytes(
        imagecodecs.deflate_encode(b"".join(_filter_rows(rows, bits) for rows in passes if rows.size), level=6)
    )
    return (Chunk(b"IDAT", stream[start : start + _IDAT_SIZE]) for start in range(0, len(stream), _IDAT_SIZE))


def _filter_rows(rows: Pixels, bits: int) -> bytes:
    """The filtered scanlines of one pass. libpng chooses the filters, for an uncompressed file of that pass alone."""
    if bits < 8:
        packed = imagecodecs.packints_encode(narrow_codes(rows, bits), bits, runlen=rows.shape[1])
        rows = np.frombuffer(packed, np.uint8).reshape(len(rows), -1)
    encoded = imagecodecs.png_encode(np.ascontiguousarray(rows), level=0, filter=imagecodecs.PNG.FILTER.ALL)
    return zlib.decompress(b"".join(payload for name, payload in split_chunks(bytes(encoded))[0] if name == b"IDAT"))
