"""DPX, TIFF and PNG files built without the engine's code, and FFmpeg as a second decoder."""

import io
import struct
import zlib

import av
import numpy as np
import tifffile

DPX_DESCRIPTORS = {"R": 1, "G": 2, "B": 3, "A": 4, "Y": 6, "RGB": 50, "RGBA": 51, "ABGR": 52, "YCbCr": 102}
DPX_DATA_OFFSET = 2304
FFMPEG_DECODERS = {".dpx": "dpx", ".tif": "tiff", ".png": "png"}

# From a displayed image to a stored one, by Exif orientation.
STORAGE_TRANSFORMS = {
    1: lambda image: image,
    2: np.fliplr,
    3: lambda image: np.rot90(image, 2),
    4: np.flipud,
    5: lambda image: image.swapaxes(0, 1),
    6: lambda image: np.rot90(image, 1),
    7: lambda image: np.rot90(image, 2).swapaxes(0, 1),
    8: lambda image: np.rot90(image, -1),
}


def make_codes(bits, channel_count, height=19, width=21, seed=0):
    return np.random.default_rng(seed).integers(0, 2**bits, (height, width, channel_count), f"u{-(-bits // 8)}")


def pack_dpx_row(codes, bits, packing, order, is_grey):
    """Padding bits are set, to detect a writer that clears them, except in 10-bit method B, where FFmpeg reads them."""
    if bits in (8, 16, 32):
        return codes.astype(order + {8: "u1", 16: "u2", 32: "f4"}[bits]).tobytes()
    codes = codes.tolist()
    if packing == 0:
        stream = sum(code << (bits * index) for index, code in enumerate(codes))
        words = [(stream >> shift) & 0xFFFFFFFF for shift in range(0, bits * len(codes), 32)]
    elif bits == 12:
        return np.array([code << 4 | 0xF if packing == 1 else code | 0xF000 for code in codes], order + "u2").tobytes()
    else:
        words = []
        for start in range(0, len(codes), 3):
            triple = [*codes[start : start + 3], 0, 0][:3]
            low, middle, high = triple if is_grey else triple[::-1]
            word = high << 20 | middle << 10 | low
            words.append(word << 2 | 3 if packing == 1 else word)
    return np.array(words, order + "u4").tobytes()


def encode_dpx(elements, bits=10, packing=1, order=">", orientation=0, line_padding=0, alignment=4, continuous=False):
    """`elements` maps a descriptor name to codes [rows, columns, channels] in storage order."""
    header, body = bytearray(DPX_DATA_OFFSET), b""
    height, width = next(iter(elements.values())).shape[:2]
    for index, (name, codes) in enumerate(elements.items()):
        fields = DPX_DESCRIPTORS[name], 1, 6, bits, packing, 0, DPX_DATA_OFFSET + len(body), line_padding
        struct.pack_into(order + "4BHHII", header, 800 + 72 * index, *fields)
        for row in codes.reshape(1 if continuous else height, -1):
            packed = pack_dpx_row(row, bits, packing, order, codes.shape[2] == 1)
            body += packed + b"\xa5" * (-len(packed) % alignment + line_padding)
    magic = b"SDPX" if order == ">" else b"XPDS"
    sizes = DPX_DATA_OFFSET + len(body), 1, 1664, 384, DPX_DATA_OFFSET - 2048
    struct.pack_into(order + "4sI8s5I", header, 0, magic, DPX_DATA_OFFSET, b"V2.0", *sizes)
    struct.pack_into(order + "I", header, 660, 0xFFFFFFFF)
    struct.pack_into(order + "HHII", header, 768, orientation, len(elements), width, height)
    struct.pack_into(order + "II", header, 1628, 2, 1)
    header[1664:1680], header[1920:1924], header[2048:] = b"0107041234565678", b"\x01\x02\x03\x04", bytes(range(256))
    return bytes(header) + body


def encode_tiff(codes, **options):
    options = {"photometric": "rgb" if codes.shape[2] > 2 else "minisblack", "metadata": None, **options}
    if codes.shape[2] == 1:
        codes = codes[..., 0]
    elif options.setdefault("planarconfig", "contig") == "separate":
        codes = np.moveaxis(codes, 2, 0)
    stream = io.BytesIO()
    tifffile.imwrite(stream, np.ascontiguousarray(codes), **options)
    return stream.getvalue()


def encode_png(codes, bits, colour_type, interlace=False, before=(), after=()):
    """`before` and `after` are the (name, payload) chunks on either side of the image data."""
    adam7 = [(0, 0, 8, 8), (0, 4, 8, 8), (4, 0, 8, 4), (0, 2, 4, 4), (2, 0, 4, 2), (0, 1, 2, 2), (1, 0, 2, 1)]
    scanlines = b""
    for top, left, row_step, column_step in adam7 if interlace else [(0, 0, 1, 1)]:
        for row in codes[top::row_step, left::column_step]:
            digits = [int(digit) for code in row.ravel() for digit in f"{code:0{bits}b}"]
            scanlines += b"\0" + np.packbits(digits).tobytes() if digits else b""
    header = struct.pack(">IIBBBBB", codes.shape[1], codes.shape[0], bits, colour_type, 0, 0, interlace)
    chunks = [(b"IHDR", header), *before, (b"IDAT", zlib.compress(scanlines)), *after, (b"IEND", b"")]
    encoded = (len(data).to_bytes(4) + name + data + zlib.crc32(name + data).to_bytes(4) for name, data in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(encoded)


def list_png_metadata(data):
    """Every (name, payload) in file order. Consecutive IDAT chunks are listed once, without a payload."""
    position, chunks = 8, []
    while position < len(data):
        size, name = struct.unpack_from(">I4s", data, position)
        if name != b"IDAT" or chunks[-1][0] != name:
            chunks.append((name, b"" if name == b"IDAT" else data[position + 8 : position + 8 + size]))
        position += size + 12
    return chunks


def encode_exif(orientation):
    return struct.pack(">2sHIHHHIHxxI", b"MM", 42, 8, 1, 274, 3, 1, orientation, 0)


def decode_with_ffmpeg(path):
    """Codes [rows, columns, channels] in storage order, in RGBA or YA order, with no pixel format conversion."""
    [frame] = av.CodecContext.create(FFMPEG_DECODERS[path.suffix], "r").decode(av.Packet(path.read_bytes()))
    pixel_format, bits = frame.format, frame.format.components[0].bits
    dtype = np.dtype(f"u{-(-bits // 8)}")
    stored_type = dtype.newbyteorder(">" if pixel_format.is_big_endian else "<")
    samples_per_plane = len(pixel_format.components) // len(frame.planes)
    shape, pixel_size = (frame.height, frame.width, samples_per_plane), samples_per_plane * dtype.itemsize
    planes = [
        np.ndarray(shape, stored_type, bytes(x), 0, (x.line_size, pixel_size, dtype.itemsize)) for x in frame.planes
    ]
    codes = np.dstack(planes).astype(dtype)
    if pixel_format.name.startswith("gbr"):
        return codes[..., [2, 0, 1, 3][: codes.shape[2]]]
    return codes[..., ::-1] if pixel_format.name == "abgr" else codes
