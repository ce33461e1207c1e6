"""The OpenEXR container: headers as raw attributes, pixels as compressed chunks.

Image libraries rename, retype, add or drop attributes. Copying a header as bytes preserves all of them, and copying
chunks avoids recompressing unchanged pixels.
"""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO, NamedTuple

from unwire.plates.formats import FormatError

MAGIC = b"\x76\x2f\x31\x01"
_TILED, _DEEP, _MULTIPART = 0x200, 0x800, 0x1000
_DECREASING_Y = b"\x01"

Attributes = dict[bytes, tuple[bytes, bytes]]  # name: (type, value)


@dataclass
class Layout:
    """The data before the pixels: version flags, one header for each part, and the chunk offset table."""

    flags: int
    headers: list[Attributes]
    offsets: list[int]

    @property
    def is_deep(self) -> bool:
        return bool(self.flags & _DEEP)

    @property
    def is_multipart(self) -> bool:
        return bool(self.flags & _MULTIPART)

    def is_tiled(self, part: int) -> bool:
        return self.headers[part][b"type"][1].startswith(b"tiled") if self.is_multipart else bool(self.flags & _TILED)


@dataclass
class Part:
    """`chunks` include their chunk headers. Keys are (first scanline, 0), or a tile's (row, column) indices."""

    header: Attributes
    chunks: dict[tuple[int, int], memoryview]


class Channel(NamedTuple):
    name: bytes
    type_code: int
    is_subsampled: bool


def _read_exactly(file: BinaryIO, count: int) -> bytes:
    if len(data := file.read(count)) < count:
        raise FormatError("the file is truncated")
    return data


def _read_name(file: BinaryIO) -> bytes:
    start = file.tell()
    name, end, _ = file.read(256).partition(b"\0")
    if not end:
        raise FormatError("the file is truncated" if len(name) < 256 else "the header is damaged")
    file.seek(start + len(name) + 1)
    return name


def _read_attributes(file: BinaryIO, size: int) -> Attributes:
    header = {}
    while name := _read_name(file):
        type_name = _read_name(file)
        (length,) = struct.unpack("<I", _read_exactly(file, 4))
        header[name] = type_name, _read_exactly(file, min(length, size))
    return header


def read_layout(file: BinaryIO) -> Layout:
    """Read the layout without the pixels. Raises FormatError for an invalid offset or a truncated last chunk."""
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    if _read_exactly(file, 4) != MAGIC:
        raise FormatError("not an OpenEXR file")
    layout = Layout(struct.unpack("<I", _read_exactly(file, 4))[0], [_read_attributes(file, size)], [])
    while layout.is_multipart and (header := _read_attributes(file, size)):
        layout.headers.append(header)
    # The table's length is not stored: it ends where the earliest chunk begins.
    position = file.tell()
    min_offset = size
    while position < min_offset:
        (offset,) = struct.unpack("<Q", _read_exactly(file, 8))
        position += 8
        if not position <= offset < size:
            raise FormatError("the file is truncated")
        layout.offsets.append(offset)
        min_offset = min(min_offset, offset)
    if not layout.offsets or (not layout.is_deep and _read_chunk_header(file, layout, max(layout.offsets))[2] > size):
        raise FormatError("the file is truncated")
    return layout


def _read_chunk_header(file: BinaryIO, layout: Layout, offset: int) -> tuple[int, tuple[int, int], int]:
    """Return the part index, key and end offset of the chunk at `offset`."""
    file.seek(offset)
    (part,) = struct.unpack("<I", _read_exactly(file, 4)) if layout.is_multipart else (0,)
    if part >= len(layout.headers) or (layout.is_multipart and b"type" not in layout.headers[part]):
        raise FormatError("the file is damaged")
    if layout.is_tiled(part):
        column, row, _, _, length = struct.unpack("<iiiiI", _read_exactly(file, 20))
    else:
        column = 0
        row, length = struct.unpack("<iI", _read_exactly(file, 8))
    return part, (row, column), file.tell() + length


def split_parts(data: bytes) -> tuple[Layout, list[Part]]:
    """Parse a flat, single-level file into its layout and parts."""
    file, view = io.BytesIO(data), memoryview(data)
    layout = read_layout(file)
    parts = [Part(header, {}) for header in layout.headers]
    for offset in layout.offsets:
        part, key, end = _read_chunk_header(file, layout, offset)
        parts[part].chunks[key] = view[offset + 4 * layout.is_multipart : end]
    return layout, parts


def join_parts(layout: Layout, parts: list[Part]) -> Iterator[bytes | memoryview]:
    """Yield the byte segments of a file that contains `parts`, with the flags of `layout`."""
    header_bytes = bytearray(MAGIC + struct.pack("<I", layout.flags))
    for part in parts:
        for name, (type_name, value) in part.header.items():
            value = struct.pack("<i", len(part.chunks)) if name == b"chunkCount" else value
            header_bytes += b"%s\0%s\0%s%s" % (name, type_name, struct.pack("<I", len(value)), value)
        header_bytes += b"\0"
    header_bytes += b"\0" * layout.is_multipart
    position = len(header_bytes) + 8 * sum(len(part.chunks) for part in parts)
    body: list[bytes | memoryview] = []
    for part_index, part in enumerate(parts):
        direction = -1 if part.header[b"lineOrder"][1] == _DECREASING_Y else 1
        part_prefix = struct.pack("<I", part_index) * layout.is_multipart
        offsets = {}
        for _, column, row in sorted((direction * row, column, row) for row, column in part.chunks):
            offsets[row, column] = position
            body += part_prefix, part.chunks[row, column]
            position += len(part_prefix) + len(part.chunks[row, column])
        header_bytes += struct.pack(f"<{len(offsets)}Q", *(offsets[key] for key in sorted(offsets)))
    yield bytes(header_bytes)
    yield from body


def list_channels(header: Attributes) -> list[Channel]:
    """Return the channels in storage order."""
    file = io.BytesIO(header.get(b"channels", (b"", b"\0"))[1])
    result = []
    while name := _read_name(file):
        type_code, *sampling = struct.unpack("<I4xii", _read_exactly(file, 16))
        result.append(Channel(name, type_code, sampling != [1, 1]))
    return sorted(result)


def is_subsampled(header: Attributes) -> bool:
    return any(channel.is_subsampled for channel in list_channels(header))


def get_compression(header: Attributes) -> int:
    return int.from_bytes(header.get(b"compression", (b"", b""))[1], "little")


def is_mipmapped(header: Attributes) -> bool:
    return any(mode & 0xF for mode in header.get(b"tiles", (b"", b""))[1][8:9])


def list_window_sizes(header: Attributes) -> Iterator[tuple[int, int]]:
    for name in (b"dataWindow", b"displayWindow"):
        if len(box := header.get(name, (b"", b""))[1]) != 16:
            raise FormatError("the header is damaged")
        left, top, right, bottom = struct.unpack("<4i", box)
        yield right - left + 1, bottom - top + 1
