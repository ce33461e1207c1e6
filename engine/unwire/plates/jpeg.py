"""The metadata segments of a JPEG file, and their PNG equivalents."""

import zlib
from collections.abc import Iterator

from unwire.plates.formats import FormatError
from unwire.plates.png import Chunk, describe_pixel_aspect

_APP1, _APP2, _COMMENT, _START_OF_SCAN = 0xE1, 0xE2, 0xFE, 0xDA
_END_OF_IMAGE = b"\xff\xd9"
_EXIF_PREFIX, _XMP_PREFIX, _ICC_PREFIX = b"Exif\0\0", b"http://ns.adobe.com/xap/1.0/\0", b"ICC_PROFILE\0"


def _iterate_segments(data: bytes) -> Iterator[tuple[int, bytes, int]]:
    """The marker, payload and end offset of each segment, up to and including the first scan's header."""
    position, marker = 2, 0
    while marker != _START_OF_SCAN:
        position = data.find(b"\xff", position)
        if not 0 <= position <= len(data) - 4:
            raise FormatError("the file is truncated")
        marker = data[position + 1]
        if marker == 0xFF:  # a fill byte
            position += 1
            continue
        end = position + 2 + int.from_bytes(data[position + 2 : position + 4])
        yield marker, data[position + 4 : end], end
        position = end


def is_truncated(data: bytes) -> bool:
    """An embedded thumbnail has its own end marker, so the search starts at the first scan."""
    *_, (_, _, scan_offset) = _iterate_segments(data)
    return data.rfind(_END_OF_IMAGE, scan_offset) < 0


def convert_metadata(data: bytes, pixel_aspect: float) -> list[Chunk]:
    """The ICC profile, Exif, XMP and comments of JPEG `data` as PNG chunks. `pixel_aspect` is in storage order."""
    chunks: list[Chunk] = []
    profile_pieces = []
    for marker, payload, _ in _iterate_segments(data):
        if marker == _APP1 and payload.startswith(_EXIF_PREFIX) and b"eXIf" not in dict(chunks):
            chunks.append(Chunk(b"eXIf", payload.removeprefix(_EXIF_PREFIX)))
        elif marker == _APP1 and payload.startswith(_XMP_PREFIX):
            chunks.append(Chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0" + payload.removeprefix(_XMP_PREFIX)))
        elif marker == _APP2 and payload.startswith(_ICC_PREFIX):
            profile_pieces.append(payload.removeprefix(_ICC_PREFIX))
        elif marker == _COMMENT:
            chunks.append(Chunk(b"tEXt", b"Comment\0" + payload.replace(b"\0", b"")))
    # Each piece starts with its index and the piece count. A CMYK profile does not describe the decoded RGB.
    profile = b"".join(piece[2:] for piece in sorted(profile_pieces))
    if profile[16:20] in (b"RGB ", b"GRAY"):
        chunks.append(Chunk(b"iCCP", b"ICC profile\0\0" + zlib.compress(profile)))
    return chunks + describe_pixel_aspect(pixel_aspect)
