"""The samples of RGB and grey DPX files (SMPTE 268M), read and overwritten in place.

OpenImageIO misreads several packings and rewrites the header. Here every byte but the samples' own bits is kept.
"""

import io
import struct
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from unwire.imaging.window import Pixels
from unwire.kernels import compile_kernel
from unwire.plates.formats import FormatError
from unwire.plates.samples import narrow_codes, widen_codes

_BYTE_ORDERS = {b"SDPX": ">", b"XPDS": "<"}
_HEADER_SIZE, _INDUSTRY_HEADER_SIZE = 1664, 384
_MAX_ELEMENTS, _UNDEFINED = 8, 0xFFFFFFFF
_EXIF_ORIENTATIONS = {0: 1, 1: 2, 2: 4, 3: 3, 4: 5, 5: 6, 6: 8, 7: 7}
_CHANNELS_BY_DESCRIPTOR = {0: "Y", 1: "R", 2: "G", 3: "B", 4: "A", 6: "Y", 8: "Z", 50: "RGB", 51: "RGBA", 52: "ABGR"}
_STORAGE_TYPES = {8: "u1", 10: "u4", 12: "u2", 16: "u2", 32: "f4"}
_PACKED, _FILLED_A, _FILLED_B = 0, 1, 2
# Offset and prefix of the header field that names a scanner whose 10-bit rows do not start on a word boundary.
_CONTINUOUS_WRITERS = ((1556, b"Scanity"), (160, b"Lasergraphics Inc."))


@dataclass(frozen=True)
class Element:
    """One image element, as `run_count` runs of `run_length` samples that start `stride` bytes apart.

    A run is one row, or the entire element if its rows are not aligned to words. `bit_positions` is empty if each
    sample has its own word of `storage_type`. Otherwise it gives the least significant bit of each sample in one
    repeating group of 32-bit words.
    """

    channels: str
    bits: int
    storage_type: np.dtype
    bit_positions: tuple[int, ...]
    padding_bits: int
    offset: int
    run_count: int
    run_length: int
    stride: int


@dataclass(frozen=True)
class Layout:
    """`width` and `height` are in storage order. `orientation` is an Exif code.

    `parts` groups the elements into images. It is empty if any has an encoding that this module lacks, such as YCbCr.
    """

    width: int
    height: int
    orientation: int
    parts: tuple[tuple[Element, ...], ...]


def read_layout(file: BinaryIO) -> Layout:
    """Reads no samples. Raises FormatError if the file is too short for them."""
    file_size = file.seek(0, io.SEEK_END)
    file.seek(0)
    header = file.read(_HEADER_SIZE)
    if len(header) < _HEADER_SIZE or header[:4] not in _BYTE_ORDERS:
        raise FormatError("the file is truncated")
    order = _BYTE_ORDERS[header[:4]]
    orientation_code, element_count, width, height = struct.unpack_from(order + "HHII", header, 768)
    orientation = _EXIF_ORIENTATIONS.get(orientation_code, 1)
    element_count = element_count if 1 <= element_count <= _MAX_ELEMENTS else 1
    offsets = [struct.unpack_from(order + "I", header, 808 + 72 * index)[0] for index in range(element_count)]
    if offsets[0] in (0, _UNDEFINED):
        (offsets[0],) = struct.unpack_from(order + "I", header, 4)
    elements = []
    for index, offset in enumerate(offsets):
        end = min([file_size, *(other for other in offsets if other > offset)])
        if (element := _parse_element(header, index, offset, end, file_size)) is None:
            return Layout(width, height, orientation, ())
        elements.append(element)
    channels = "".join(element.channels for element in elements)
    is_planar = len(set(channels)) == len(channels) and len({element.bits for element in elements}) == 1
    parts = (tuple(elements),) if is_planar else tuple((element,) for element in elements)
    return Layout(width, height, orientation, parts)


def has_industry_header(file: BinaryIO) -> bool:
    """Whether the optional film and television header precedes the image data. FFmpeg omits it."""
    start = file.read(8)
    data_offset = int.from_bytes(start[4:], "big" if _BYTE_ORDERS.get(start[:4]) == ">" else "little")
    return data_offset >= _HEADER_SIZE + _INDUSTRY_HEADER_SIZE


def _parse_element(header: bytes, index: int, offset: int, end: int, file_size: int) -> Element | None:
    order = _BYTE_ORDERS[header[:4]]
    width, height = struct.unpack_from(order + "II", header, 772)
    fields = struct.unpack_from(order + "I16xB2xBHH4xI", header, 780 + 72 * index)
    data_sign, descriptor, bits, packing, encoding, line_padding = fields
    if encoding == 1:
        raise FormatError("run-length encoded DPX is not supported; save it without compression")
    if descriptor not in _CHANNELS_BY_DESCRIPTOR or bits not in _STORAGE_TYPES or (data_sign == 1 and bits != 32):
        return None
    if bits in (10, 12) and packing not in (_PACKED, _FILLED_A, _FILLED_B):
        raise FormatError(f"the header gives packing {packing} for {bits}-bit samples; DPX defines 0, 1 and 2")
    channels = _CHANNELS_BY_DESCRIPTOR[descriptor]
    positions = _get_bit_positions(bits, packing, len(channels))
    storage_type = np.dtype(order + ("u4" if positions else _STORAGE_TYPES[bits]))
    row_length = width * len(channels)
    row_size = _count_words(row_length, bits, positions) * storage_type.itemsize
    aligned_size, line_padding = -(-row_size // 4) * 4, 0 if line_padding == _UNDEFINED else line_padding

    # (run count, stride), the standard's first. Some writers omit the alignment, or count it as line padding.
    candidates = [(height, aligned_size + line_padding)]
    (declared_size,) = struct.unpack_from(order + "I", header, 16)
    if declared_size <= file_size or declared_size == _UNDEFINED:
        candidates += [(height, row_size + line_padding), (height, aligned_size), (height, row_size)]
        if bits == 10 and packing != _PACKED:
            is_continuous = any(header.startswith(name, position) for position, name in _CONTINUOUS_WRITERS)
            continuous = 1, 4 * _count_words(row_length * height, bits, positions)
            if row_length % 3:
                candidates.insert(0 if is_continuous else len(candidates), continuous)
    fitting = [(count, stride) for count, stride in candidates if count * stride <= end - offset]
    if not fitting:
        raise FormatError("the file is truncated")
    if offset < _HEADER_SIZE:
        raise FormatError(f"the header is damaged: the image data offset is {offset}")
    run_count, stride = next(((count, size) for count, size in fitting if count * size == end - offset), fitting[0])
    run_length = row_length if run_count == height else row_length * height
    padding_bits = 4 if (bits, packing) == (12, _FILLED_A) else 0
    return Element(channels, bits, storage_type, positions, padding_bits, offset, run_count, run_length, stride)


def _get_bit_positions(bits: int, packing: int, channel_count: int) -> tuple[int, ...]:
    if bits in (10, 12) and packing == _PACKED:
        return tuple(range(0, np.lcm(bits, 32), bits))
    if bits != 10:
        return ()
    positions = (2, 12, 22) if packing == _FILLED_A else (0, 10, 20)
    return positions if channel_count == 1 else positions[::-1]


def _count_words(sample_count: int, bits: int, positions: tuple[int, ...]) -> int:
    if not positions:
        return sample_count
    return -(-sample_count // 3) if len(positions) == 3 else -(-sample_count * bits // 32)


def _view_words(data: bytes | bytearray, element: Element) -> Pixels:
    """[runs, words] without the padding between runs. It is writable if `data` is."""
    shape = element.run_count, _count_words(element.run_length, element.bits, element.bit_positions)
    return np.ndarray(
        shape, element.storage_type, data, element.offset, (element.stride, element.storage_type.itemsize)
    )


def decode_part(data: bytes, layout: Layout, part_index: int) -> Pixels:
    """[rows, columns, channels] in storage order, as uint8, uint16 or float32. Integers span their type's range."""
    planes = []
    for element in layout.parts[part_index]:
        words = _view_words(data, element).astype(element.storage_type.newbyteorder("="))
        if element.bit_positions:
            samples = np.empty((element.run_count, element.run_length), np.uint16)
            _unpack_samples(words, np.array(element.bit_positions), element.bits, samples)
        elif element.bits == 12:
            samples = widen_codes((words >> element.padding_bits) & 0xFFF, element.bits)
        else:
            samples = words
        planes.append(samples.reshape(layout.height, layout.width, -1))
    return planes[0] if len(planes) == 1 else np.dstack(planes)


def replace_samples(data: bytes, images: dict[int, Pixels]) -> bytes | bytearray:
    """`data` with the samples of each part in `images` replaced. The arrays are as `decode_part` returns them."""
    layout, result = read_layout(io.BytesIO(data)), bytearray(data)
    if not layout.parts:
        raise FormatError("only RGB and grey DPX of 8, 10, 12, 16 or 32 bits can be repaired; convert the plate to RGB")
    for part_index, image in images.items():
        first_channel = 0
        for element in layout.parts[part_index]:
            samples = image[..., first_channel : first_channel + len(element.channels)].reshape(element.run_count, -1)
            first_channel += len(element.channels)
            words = _view_words(result, element)
            if element.bit_positions:
                native_words = words.astype(np.uint32)
                _pack_samples(
                    np.ascontiguousarray(samples), np.array(element.bit_positions), element.bits, native_words
                )
                words[:] = native_words
            elif element.bits == 12:
                padding = words & (0xFFFF ^ (0xFFF << element.padding_bits))
                words[:] = padding | (narrow_codes(samples, element.bits) << element.padding_bits)
            else:
                words[:] = samples
    return result


@compile_kernel
def _unpack_samples(words: Pixels, positions: Pixels, bits: int, samples: Pixels) -> None:
    """Also widens each code to 16 bits, as `widen_codes` does."""
    group_length, group_words, mask = len(positions), (positions.max() + bits + 31) // 32, (1 << bits) - 1
    for run in range(len(words)):
        source, target = words[run], samples[run]
        for slot in range(group_length):
            word, shift = positions[slot] // 32, positions[slot] % 32
            for index in range(slot, len(target), group_length):
                code = np.int64(source[word]) >> shift
                if shift + bits > 32:
                    code |= np.int64(source[word + 1]) << (32 - shift)
                code &= mask
                target[index] = (code << (16 - bits)) | (code >> (2 * bits - 16))
                word += group_words


@compile_kernel
def _pack_samples(samples: Pixels, positions: Pixels, bits: int, words: Pixels) -> None:
    """Stores the high `bits` of each 16-bit sample, and keeps the padding bits of `words`."""
    group_length, group_words, mask = len(positions), (positions.max() + bits + 31) // 32, (1 << bits) - 1
    for run in range(len(words)):
        source, target = samples[run], words[run]
        for slot in range(group_length):
            word, shift = positions[slot] // 32, positions[slot] % 32
            for index in range(slot, len(source), group_length):
                code = np.int64(source[index]) >> (16 - bits)
                target[word] = (np.int64(target[word]) & ~(mask << shift)) | (code << shift)
                if shift + bits > 32:
                    target[word + 1] = (np.int64(target[word + 1]) & ~(mask >> (32 - shift))) | (code >> (32 - shift))
                word += group_words
