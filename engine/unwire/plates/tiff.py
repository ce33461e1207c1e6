"""The TIFF container: new strips or tiles under the file's own directories, through tifffile.

It also decodes the pages that OpenImageIO misreads: bit-packed samples, and those in which zero is white.
"""

import contextlib
import io
import itertools
import struct
from collections.abc import Iterator
from typing import Any

import imagecodecs
import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC

from unwire.imaging.window import Pixels
from unwire.plates.formats import FormatError
from unwire.plates.samples import narrow_codes, widen_codes

_PREDICTED = {COMPRESSION.LZW, COMPRESSION.ADOBE_DEFLATE, COMPRESSION.DEFLATE, COMPRESSION.ZSTD, COMPRESSION.LZMA}
_LOSSLESS = _PREDICTED | {COMPRESSION.NONE, COMPRESSION.PACKBITS}
_JPEG = {COMPRESSION.JPEG, COMPRESSION.OJPEG}
_JPEG_TAGS = {347, *range(512, 522)}
_YCBCR_TAGS = {529, 530, 531, 532}
_TEXTURE_FORMAT_TAG, _PHOTOSHOP_LAYERS_TAG = 33302, 37724

Page = Any  # tifffile.TiffPage
Region = tuple[slice, slice, slice]


@contextlib.contextmanager
def _open_tiff(stream: io.BytesIO) -> Iterator[Any]:
    try:
        with tifffile.TiffFile(stream) as file:
            yield file
    except FormatError:
        raise
    # Each codec has its own subclass of RuntimeError, and tifffile does not validate the types of tag values.
    except (ValueError, RuntimeError, LookupError, TypeError, struct.error) as error:
        raise FormatError(f"the file is damaged, or its encoding is not supported: {error}") from error


def _iterate_segments(page: Page) -> Iterator[tuple[Region, tuple[int, int, int]]]:
    """For each strip or tile in index order: its region of [rows, columns, channels], and its padded shape."""
    height, width = page.imagelength, page.imagewidth
    row_step, column_step = (page.tilelength, page.tilewidth) if page.is_tiled else (page.rowsperstrip, width)
    channel_step = page.samplesperpixel if page.planarconfig == tifffile.PLANARCONFIG.CONTIG else 1
    starts = range(0, page.samplesperpixel, channel_step), range(0, height, row_step), range(0, width, column_step)
    for channel, top, left in itertools.product(*starts):
        region = np.s_[top : top + row_step, left : left + column_step, channel : channel + channel_step]
        yield region, (row_step if page.is_tiled else min(row_step, height - top), column_step, channel_step)


def _is_bit_packed(page: Page) -> bool:
    return page.bitspersample not in (8, 16, 32, 64)


def _get_predictor(page: Page, compression: int) -> int:
    return page.predictor if compression in _PREDICTED else tifffile.PREDICTOR.NONE


def _invert_white_zero(page: Page, image: Pixels) -> Pixels:
    """Converts in either direction between stored samples and samples in which zero is black."""
    if page.photometric != PHOTOMETRIC.MINISWHITE:
        return image
    return np.dstack([~image[..., :1], image[..., 1:]])


def decode_page(data: bytes, page_index: int) -> Pixels:
    """[rows, columns, channels] of unsigned integers in storage order, widened to the range of their type."""
    with _open_tiff(io.BytesIO(data)) as file:
        page = file.pages[page_index]
        if page.sampleformat != tifffile.SAMPLEFORMAT.UINT:
            raise FormatError(f"this kind of {page.bitspersample}-bit signed or floating-point TIFF is not supported")
        dtype = np.min_scalar_type(2**page.bitspersample - 1)
        codes = np.empty((page.imagelength, page.imagewidth, page.samplesperpixel), dtype)
        extents = zip(page.dataoffsets, page.databytecounts, strict=True)
        for (region, shape), (offset, size) in zip(_iterate_segments(page), extents, strict=True):
            target = codes[region]
            target[:] = _decode_segment(page, data[offset : offset + size], shape, dtype)[
                : len(target), : target.shape[1]
            ]
        return _invert_white_zero(page, widen_codes(codes, page.bitspersample))


def _decode_segment(page: Page, segment: Any, shape: tuple[int, int, int], dtype: np.dtype) -> Pixels:
    """Unlike tifffile's decoder, this does not pad a short segment with zeros."""
    if page.fillorder == tifffile.FILLORDER.LSB2MSB:
        segment = imagecodecs.bitorder_decode(segment)
    row_length = shape[1] * shape[2]
    expected_size = shape[0] * -(-row_length * page.bitspersample // 8)
    segment = bytes(tifffile.TIFF.DECOMPRESSORS[page.compression](segment))[:expected_size]
    if len(segment) < expected_size:
        raise FormatError("the pixels are truncated or damaged")
    if _is_bit_packed(page):
        return imagecodecs.packints_decode(segment, dtype, page.bitspersample, runlen=row_length).reshape(shape)
    codes = np.frombuffer(segment, dtype.newbyteorder(page.parent.byteorder)).astype(dtype).reshape(shape)
    return tifffile.TIFF.UNPREDICTORS[_get_predictor(page, page.compression)](codes, axis=-2)


def _encode_segment(page: Page, samples: Pixels, shape: tuple[int, int, int], compression: int) -> bytes:
    if samples.shape != shape:
        samples = np.pad(samples, [(0, padded - size) for padded, size in zip(shape, samples.shape, strict=True)])
    samples, predictor = np.ascontiguousarray(samples), _get_predictor(page, compression)
    if _is_bit_packed(page):
        codes = narrow_codes(samples, page.bitspersample)
        raw = imagecodecs.packints_encode(codes, page.bitspersample, runlen=shape[1] * shape[2])
    else:
        samples = tifffile.TIFF.PREDICTORS[predictor](samples, axis=-2)
        # The floating-point predictor defines its own byte order.
        if predictor != tifffile.PREDICTOR.FLOATINGPOINT:
            samples = samples.astype(samples.dtype.newbyteorder(page.parent.byteorder), copy=False)
        raw = samples.tobytes()
    if compression == COMPRESSION.PACKBITS:
        encoded = imagecodecs.packbits_encode(np.frombuffer(raw, np.uint8).reshape(shape[0], -1), axis=-1)
    else:
        encoded = tifffile.TIFF.COMPRESSORS[compression](raw)
    return bytes(imagecodecs.bitorder_encode(encoded) if page.fillorder == tifffile.FILLORDER.LSB2MSB else encoded)


def find_lossy_pages(data: bytes) -> list[int]:
    """The indices of pages whose compression cannot be reproduced without loss."""
    with _open_tiff(io.BytesIO(data)) as file:
        return [index for index, page in enumerate(file.pages) if page.compression not in _LOSSLESS]


def replace_samples(data: bytes, images: dict[int, Pixels]) -> bytes:
    """`data` with the decoded samples of each page in `images`, which are in storage order.

    Tags, byte order, strips or tiles, and other pages are kept. Lossy compression becomes Deflate.
    """
    stream = io.BytesIO(data)
    with _open_tiff(stream) as file:
        pages = list(file.pages)
        for page_index, image in images.items():
            _check_writable(pages[page_index], pages)
            shared_offsets = {offset for page in pages if page.index != page_index for offset in page.dataoffsets}
            _replace_page(stream, pages[page_index], image, shared_offsets)
        return stream.getvalue()


def _check_writable(page: Page, pages: list[Page]) -> None:
    is_rgb_jpeg = page.photometric == PHOTOMETRIC.YCBCR and page.compression in _JPEG
    if not is_rgb_jpeg and page.photometric not in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE):
        name = getattr(page.photometric, "name", page.photometric)
        raise FormatError(f"a TIFF with photometric interpretation {name} cannot be repaired; convert the plate to RGB")
    has_levels = page.subifds or _TEXTURE_FORMAT_TAG in page.tags or any(other.is_reduced for other in pages)
    if page.is_tiled and has_levels:
        raise FormatError("a mip-mapped TIFF would keep the wire in its smaller levels; save the top level alone")


def _replace_page(stream: io.BytesIO, page: Page, image: Pixels, shared_offsets: set[int]) -> None:
    compression = page.compression if page.compression in _LOSSLESS else COMPRESSION.ADOBE_DEFLATE
    image = _invert_white_zero(page, image)
    segments = [_encode_segment(page, image[region], shape, compression) for region, shape in _iterate_segments(page)]
    extents = zip(page.dataoffsets, page.databytecounts, strict=True)
    free_extents = [(offset, offset + size) for offset, size in extents if offset not in shared_offsets]
    # Photoshop opens its own layers instead of the image, and those still show the wire.
    removed_tags = {_PHOTOSHOP_LAYERS_TAG}
    if layers := page.tags.get(_PHOTOSHOP_LAYERS_TAG):
        free_extents.append((layers.valueoffset, layers.valueoffset + layers.valuebytecount))
    offsets = _store_segments(stream, segments, free_extents)
    offsets_tag, sizes_tag = ("TileOffsets", "TileByteCounts") if page.is_tiled else ("StripOffsets", "StripByteCounts")
    for name, values in ((offsets_tag, offsets), (sizes_tag, [len(segment) for segment in segments])):
        tag = page.tags[name]
        overflows = tag.dtype == tifffile.DATATYPE.SHORT and max(values) > 0xFFFF
        tag.overwrite(values, dtype=tifffile.DATATYPE.LONG if overflows else None)
    if compression != page.compression:
        page.tags["Compression"].overwrite(compression)
        removed_tags |= _JPEG_TAGS
    if page.photometric == PHOTOMETRIC.YCBCR:
        page.tags["PhotometricInterpretation"].overwrite(PHOTOMETRIC.RGB)
        removed_tags |= _YCBCR_TAGS
    _remove_tags(stream, page, removed_tags)


def _store_segments(stream: io.BytesIO, segments: list[bytes], free_extents: list[tuple[int, int]]) -> list[int]:
    """Erases `free_extents`, fills them in order, appends the segments that do not fit, and returns the offsets."""
    file_size = stream.seek(0, io.SEEK_END)
    gaps: list[list[int]] = []
    for start, end in sorted(free_extents):
        if gaps and start <= gaps[-1][1]:
            gaps[-1][1] = max(gaps[-1][1], end)
        elif start < end:
            gaps.append([start, end])
    for start, end in gaps:
        stream.seek(start)
        stream.write(bytes(max(0, min(end, file_size) - start)))
    if gaps and gaps[-1][1] >= file_size:
        file_size = stream.truncate(min(file_size, gaps.pop()[0]))
    offsets, gap_index = [], 0
    for segment in segments:
        while gap_index < len(gaps) and gaps[gap_index][1] - gaps[gap_index][0] < len(segment):
            gap_index += 1
        if gap_index < len(gaps):
            offsets.append(stream.seek(gaps[gap_index][0]))
            gaps[gap_index][0] += len(segment)
        else:
            offsets.append(stream.seek(0, io.SEEK_END))
        stream.write(segment)
    return offsets


def _remove_tags(stream: io.BytesIO, page: Page, codes: set[int]) -> None:
    """Shortens the page's directory in place."""
    variant = page.parent.tiff
    stream.seek(page.offset)
    (entry_count,) = struct.unpack(variant.tagnoformat, stream.read(variant.tagnosize))
    entries = [stream.read(variant.tagsize) for _ in range(entry_count)]
    next_directory = stream.read(variant.offsetsize)
    entries = [entry for entry in entries if struct.unpack_from(variant.byteorder + "H", entry)[0] not in codes]
    stream.seek(page.offset)
    stream.write(struct.pack(variant.tagnoformat, len(entries)) + b"".join(entries) + next_directory)
