"""DPX, TIFF, PNG and JPEG: every storage layout is read correctly, and a write changes only the replaced samples."""

import contextlib
import io
import itertools
import struct

import av
import imagecodecs
import numpy as np
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.plates.encoders import (
    FFMPEG_DECODERS,
    STORAGE_TRANSFORMS,
    decode_with_ffmpeg,
    encode_dpx,
    encode_exif,
    encode_png,
    encode_tiff,
    list_png_metadata,
    make_codes,
)
from tests.shots import read_image, read_parts, write_image
from unwire.errors import InputError
from unwire.imaging.window import Patch, Window
from unwire.plates import write
from unwire.plates.image import read_channels, read_header
from unwire.plates.plate import read_plate_image
from unwire.qc.headers import check_headers

EDITED_ROWS = slice(3, 11)
TIFF_STORAGE_TAGS = {"StripOffsets", "StripByteCounts", "TileOffsets", "TileByteCounts"}
seeded = settings(derandomize=True, max_examples=150, deadline=None, database=None)


def scale_codes(codes, bits):
    """Repeats the bits of each code until its type is full."""
    width = 8 * codes.itemsize
    if bits == width:
        return codes
    table = [int((f"{code:0{bits}b}" * width)[:width], 2) for code in range(2**bits)]
    return np.array(table, codes.dtype)[codes]


def read_samples(path, part=0):
    header = read_header(path)
    return read_channels(header, part, tuple(range(len(header.parts[part].channels)))).pixels


def replace_rows(plate_path, rows, part=0, suffix=None):
    """Writes `rows` over EDITED_ROWS in every channel, and returns the result's path."""
    result_path = plate_path.with_name("result" + (suffix or plate_path.suffix))
    patch = Patch(rows, 0, EDITED_ROWS.start)
    replacements = [write.Replacement(part, tuple(range(rows.shape[2])), patch)]
    write.rewrite_non_exr(result_path, read_plate_image(read_header(plate_path)), replacements, lambda _: None)
    return result_path


def check_round_trip(path, data, codes, bits):
    """Asserts that `data` reads as `codes` and passes QC after an edit. Returns the result's path and its codes."""
    path.write_bytes(data)
    assert np.array_equal(read_samples(path), scale_codes(codes, bits))
    expected = codes.copy()
    expected[EDITED_ROWS] = codes[-8:, ::-1, ::-1]
    result_path = replace_rows(path, scale_codes(expected, bits)[EDITED_ROWS])
    assert check_headers(read_header(path), read_header(result_path), Window(0, 0, 1, 1)) == []
    return result_path, expected


def list_tiff_tags(data):
    with tifffile.TiffFile(io.BytesIO(data)) as file:
        tags = [
            {x.name: (x.dtype, repr(x.value)) for x in page.tags if x.name not in TIFF_STORAGE_TAGS}
            for page in file.pages
        ]
        return file.byteorder, file.is_bigtiff, tags


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("descriptor", ["Y", "RGB", "RGBA"])
@pytest.mark.parametrize(("bits", "packing"), [(8, 0), (16, 0), (32, 0), *itertools.product((10, 12), (0, 1, 2))])
def test_dpx_result_differs_from_the_plate_only_in_sample_bits(tmp_path, order, descriptor, bits, packing):
    for width in (21, 22, 32):
        codes = make_codes(bits, len(descriptor), width=width)
        codes = np.float32(codes / 2**30) if bits == 32 else codes
        data = encode_dpx({descriptor: codes}, bits, packing, order)
        result_path, expected = check_round_trip(tmp_path / "plate.dpx", data, codes, bits)
        assert result_path.read_bytes() == encode_dpx({descriptor: expected}, bits, packing, order)
        if (bits, packing) in ((10, 0), (32, 0)):  # FFmpeg decodes neither; OpenImageIO does
            sample_type = "float" if bits == 32 else "uint16"
            assert np.array_equal(read_image(result_path, sample_type), scale_codes(expected, bits))
        else:
            assert np.array_equal(decode_with_ffmpeg(result_path), expected)


@pytest.mark.parametrize(
    ("descriptor", "options"),
    [
        ("RGB", {"bits": 8, "alignment": 1}),
        ("RGB", {"bits": 16, "alignment": 1}),
        ("Y", {"bits": 12, "alignment": 1}),
        ("RGB", {"bits": 10, "line_padding": 8}),
        ("RGB", {"bits": 16, "alignment": 1, "line_padding": 2}),
        ("Y", {"bits": 10, "continuous": True}),
        ("RGBA", {"bits": 10, "continuous": True}),
        ("ABGR", {"bits": 8}),
    ],
)
def test_dpx_row_padding_is_kept(tmp_path, descriptor, options):
    codes = make_codes(options["bits"], len(descriptor), width=23)
    data = encode_dpx({descriptor: codes}, **options)
    result_path, expected = check_round_trip(tmp_path / "plate.dpx", data, codes, options["bits"])
    assert result_path.read_bytes() == encode_dpx({descriptor: expected}, **options)
    assert "".join(read_header(result_path).parts[0].channels) == descriptor


@pytest.mark.parametrize("descriptors", [("R", "G", "B"), ("RGB", "A")])
def test_dpx_elements_form_one_image(tmp_path, descriptors):
    def encode_elements(codes):
        boundaries = np.cumsum([len(name) for name in descriptors[:-1]])
        return encode_dpx(dict(zip(descriptors, np.split(codes, boundaries, axis=2), strict=True)))

    codes = make_codes(10, len("".join(descriptors)))
    result_path, expected = check_round_trip(tmp_path / "plate.dpx", encode_elements(codes), codes, 10)
    assert result_path.read_bytes() == encode_elements(expected)
    assert read_plate_image(read_header(result_path)).layer.channels == (0, 1, 2)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".dpx", ".tif", ".png"])
def test_every_orientation_is_read_upright_and_written_in_storage_order(tmp_path, suffix, orientation):
    codes, to_stored = make_codes(16, 3), STORAGE_TRANSFORMS[orientation]
    stored = to_stored(codes)
    if suffix == ".dpx":
        data = encode_dpx({"RGB": stored}, 16, orientation=[1, 2, 4, 3, 5, 6, 8, 7].index(orientation))
    elif suffix == ".tif":
        data = encode_tiff(stored, extratags=[(274, "H", 1, orientation, True)])
    else:
        data = encode_png(stored, 16, 2, before=[(b"eXIf", encode_exif(orientation))])
    result_path, expected = check_round_trip(tmp_path / f"plate{suffix}", data, codes, 16)
    assert read_header(result_path).parts[0].geometry.display == Window(0, 0, 21, 19)
    assert np.array_equal(decode_with_ffmpeg(result_path), to_stored(expected))


@pytest.mark.parametrize(
    ("suffix", "pixel_format", "bits", "options"),
    [
        (".dpx", "gbrp10be", 10, {}),
        (".dpx", "gbrp12le", 12, {}),
        (".dpx", "gbrp12be", 12, {}),
        (".dpx", "gray16be", 16, {}),
        (".dpx", "rgb24", 8, {}),
        (".dpx", "rgba64le", 16, {}),
        (".tif", "rgb48le", 16, {"compression_algo": "lzw"}),
        (".tif", "rgba", 8, {"compression_algo": "packbits"}),
        (".tif", "ya16le", 16, {"compression_algo": "deflate"}),
        (".png", "rgb48be", 16, {}),
    ],
)
def test_plate_written_by_ffmpeg(tmp_path, suffix, pixel_format, bits, options):
    encoder, plate_path = av.CodecContext.create(FFMPEG_DECODERS[suffix], "w"), tmp_path / f"plate{suffix}"
    encoder.width, encoder.height, encoder.pix_fmt, encoder.options = 21, 19, pixel_format, options
    frame = av.VideoFrame.from_ndarray(make_codes(8, 3), "rgb24").reformat(format=pixel_format)
    [packet] = encoder.encode(frame) + encoder.encode(None)
    plate_path.write_bytes(bytes(packet))
    result_path, expected = check_round_trip(plate_path, bytes(packet), decode_with_ffmpeg(plate_path), bits)
    assert np.array_equal(decode_with_ffmpeg(result_path), expected)


TIFF_LAYOUTS = {
    "strip": {},
    "strips": {"rowsperstrip": 4},
    "tiles": {"tile": (16, 16)},
    "planar": {"planarconfig": "separate", "rowsperstrip": 7},
    "planar_tiles_bigtiff": {"planarconfig": "separate", "tile": (16, 16), "bigtiff": True},
}
TIFF_EXTRA_TAGS = [(65000, "s", 0, "private", True), (50001, "d", 2, (1.5, 2.5), True), (315, "s", 0, "paint", True)]


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("layout", TIFF_LAYOUTS)
@pytest.mark.parametrize(
    ("dtype", "bits", "channel_count", "options"),
    [
        ("u1", 8, 3, {"compression": "packbits"}),
        ("u1", 8, 4, {"compression": "lzw", "predictor": True, "extrasamples": ["unassalpha"]}),
        ("u1", 4, 1, {}),
        ("u2", 10, 3, {}),
        ("u2", 12, 1, {}),
        ("u2", 12, 3, {}),
        ("u2", 14, 4, {"extrasamples": ["assocalpha"]}),
        ("u2", 16, 2, {"extrasamples": ["unassalpha"]}),
        ("u2", 16, 3, {}),
        ("u2", 16, 3, {"compression": "zlib", "predictor": True}),
        ("u2", 16, 5, {"compression": "lzw", "extrasamples": ["assocalpha", "unspecified"]}),
        ("u4", 32, 3, {}),
        ("f2", 16, 3, {}),
        ("f2", 16, 3, {"compression": "zlib", "predictor": True}),
        ("f4", 32, 3, {"compression": "lzw", "predictor": True}),
    ],
)
def test_tiff_keeps_tags_and_storage(tmp_path, order, layout, dtype, bits, channel_count, options):
    codes = make_codes(bits, channel_count)
    codes = (codes / 2 ** (bits - 2)).astype(dtype) if dtype[0] == "f" else codes
    options = options | TIFF_LAYOUTS[layout] | {"byteorder": order, "extratags": TIFF_EXTRA_TAGS}
    if channel_count == 1:
        options.pop("planarconfig", None)
    data = encode_tiff(codes, bitspersample=bits, **options)
    result_path, expected = check_round_trip(tmp_path / "plate.tif", data, codes, bits)
    assert list_tiff_tags(result_path.read_bytes()) == list_tiff_tags(data)
    decoded = tifffile.imread(result_path)
    assert np.array_equal(np.moveaxis(decoded, 0, 2) if "planarconfig" in options else np.atleast_3d(decoded), expected)
    if "compression" not in options:
        assert len(result_path.read_bytes()) == len(data)
    if dtype in ("u1", "u2") and bits in (8, 16) and channel_count in (3, 4) and "tile" not in options:
        assert np.array_equal(decode_with_ffmpeg(result_path), expected)


@pytest.mark.parametrize("bits", [1, 8, 12, 16])
def test_tiff_in_which_zero_is_white(tmp_path, bits):
    codes = make_codes(bits, 1)
    options = {"compression": "lzw", "predictor": True} if bits == 16 else {}
    stored = 2**bits - 1 - codes
    data = encode_tiff(stored == 1 if bits == 1 else stored, bitspersample=bits, photometric="miniswhite", **options)
    result_path, expected = check_round_trip(tmp_path / "plate.tif", data, codes, bits)
    assert np.array_equal(tifffile.imread(result_path), 2**bits - 1 - expected[..., 0])


@pytest.mark.parametrize("bits", [12, 16])
def test_tiff_with_reversed_fill_order(tmp_path, bits):
    codes = make_codes(bits, 3)
    # tifffile does not write FillOrder, so the neighbouring tag 265 is renumbered.
    data = encode_tiff(codes, bitspersample=bits, byteorder="<", extratags=[(265, "H", 1, 2, True)])
    data, sample_bytes = (
        data.replace(struct.pack("<HH", 265, 3), struct.pack("<HH", 266, 3), 1),
        19 * -(-63 * bits // 8),
    )
    data = data[:-sample_bytes] + imagecodecs.bitorder_encode(data[-sample_bytes:])
    result_path, expected = check_round_trip(tmp_path / "plate.tif", data, codes, bits)
    assert np.array_equal(tifffile.imread(result_path), expected)


def test_tiff_segments_that_grow_do_not_overwrite_other_pages(tmp_path):
    pages, plate_path = [make_codes(16, 3), np.zeros((19, 21, 3), "u2"), make_codes(8, 3, 5, 6)], tmp_path / "plate.tif"
    with tifffile.TiffWriter(plate_path) as writer:
        for page in pages:
            writer.write(page, photometric="rgb", compression="zlib", rowsperstrip=2, extratags=TIFF_EXTRA_TAGS)
    pages[1][EDITED_ROWS] = pages[0][:8]
    result_path = replace_rows(plate_path, pages[0][:8], part=1)
    assert list_tiff_tags(result_path.read_bytes()) == list_tiff_tags(plate_path.read_bytes())
    assert all(np.array_equal(tifffile.imread(result_path, key=index), page) for index, page in enumerate(pages))


@pytest.mark.parametrize("layout", ["strips", "tiles"])
def test_jpeg_compressed_tiff_becomes_deflate(tmp_path, layout):
    plate_path = tmp_path / "plate.tif"
    options = {"rowsperstrip": 16} if layout == "strips" else {"tile": (16, 16)}
    plate_path.write_bytes(encode_tiff(make_codes(8, 3), compression="jpeg", extratags=TIFF_EXTRA_TAGS, **options))
    result_path, expected = check_round_trip(plate_path, plate_path.read_bytes(), read_samples(plate_path), 8)
    assert np.array_equal(tifffile.imread(result_path), expected)
    with tifffile.TiffFile(result_path) as file:
        page = file.pages.first
        assert (page.compression, page.photometric, page.tags[65000].value) == (8, 2, "private")
        assert "YCbCrSubSampling" not in page.tags


def test_photoshop_layers_that_show_the_wire_are_removed(tmp_path):
    codes, layers = make_codes(8, 3), b"Adobe Photoshop Document Data Block\0"
    data = encode_tiff(codes, extratags=[(37724, 7, len(layers), layers, True), *TIFF_EXTRA_TAGS])
    result_path, expected = check_round_trip(tmp_path / "plate.tif", data, codes, 8)
    assert layers not in result_path.read_bytes() and np.array_equal(decode_with_ffmpeg(result_path), expected)
    assert set(list_tiff_tags(data)[2][0]) - set(list_tiff_tags(result_path.read_bytes())[2][0]) == {"ImageSourceData"}


PNG_LEADING_CHUNKS = [
    (b"cICP", bytes([9, 16, 0, 1])),
    (b"gAMA", struct.pack(">I", 50000)),
    (b"cHRM", struct.pack(">8I", 31270, 32900, 70800, 29200, 17000, 79700, 13100, 4600)),
    (b"pHYs", struct.pack(">IIB", 1, 2, 0)),
    (b"prVt", b"private"),
]
PNG_TRAILING_CHUNKS = [(b"tEXt", b"Scene\0one"), (b"tIME", struct.pack(">H5B", 2020, 1, 2, 3, 4, 5))]


@pytest.mark.parametrize("interlace", [False, True])
@pytest.mark.parametrize(("bits", "channel_count"), [(1, 1), (2, 1), (4, 1), *itertools.product((8, 16), (1, 2, 3, 4))])
def test_png_keeps_chunks_depth_and_interlacing(tmp_path, interlace, bits, channel_count):
    for width in (1, 21):
        codes, colour_type = make_codes(bits, channel_count, width=width), [0, 4, 2, 6][channel_count - 1]
        data = encode_png(codes, bits, colour_type, interlace, PNG_LEADING_CHUNKS, PNG_TRAILING_CHUNKS)
        result_path, expected = check_round_trip(tmp_path / "plate.png", data, codes, bits)
        assert list_png_metadata(result_path.read_bytes()) == list_png_metadata(data)
        assert np.array_equal(
            np.atleast_3d(imagecodecs.png_decode(result_path.read_bytes())), scale_codes(expected, bits)
        )
        if bits >= 8:
            assert np.array_equal(decode_with_ffmpeg(result_path), expected)


def test_palette_png_becomes_rgba(tmp_path):
    indices, palette = make_codes(4, 1), make_codes(8, 4, 1, 16)[0]
    chunks = [*PNG_LEADING_CHUNKS, (b"PLTE", palette[:, :3].tobytes()), (b"tRNS", palette[:, 3].tobytes())]
    data = encode_png(indices, 4, 3, before=chunks)
    result_path, expected = check_round_trip(tmp_path / "plate.png", data, palette[indices[..., 0]], 8)
    assert np.array_equal(decode_with_ffmpeg(result_path), expected)
    assert list_png_metadata(result_path.read_bytes())[1:-2] == PNG_LEADING_CHUNKS


@pytest.mark.parametrize(("opaque_colour", "colour_type"), [((9, 9, 9), 2), ((1, 2, 3), 6)])
def test_png_colour_key_is_kept_unless_the_repair_equals_it(tmp_path, opaque_colour, colour_type):
    codes, plate_path = make_codes(8, 3), tmp_path / "plate.png"
    codes[0] = 1, 2, 3
    plate_path.write_bytes(encode_png(codes, 8, 2, before=[(b"tRNS", struct.pack(">3H", 1, 2, 3))]))
    expected = decode_with_ffmpeg(plate_path)
    expected[EDITED_ROWS] = *opaque_colour, 255
    result_path = replace_rows(plate_path, expected[EDITED_ROWS])
    assert np.array_equal(decode_with_ffmpeg(result_path), expected) and result_path.read_bytes()[25] == colour_type


def test_qc_blocks_changed_png_colour_tags(tmp_path):
    paths = tmp_path / "plate.png", tmp_path / "result.png"
    for path, gamma in zip(paths, (50000, 45455), strict=True):
        path.write_bytes(encode_png(make_codes(8, 3), 8, 2, before=[(b"gAMA", struct.pack(">I", gamma))]))
    [finding] = check_headers(*map(read_header, paths), Window(0, 0, 1, 1))
    assert (finding.check, finding.severity) == ("metadata", "block") and "gAMA" in finding.reason


@pytest.mark.parametrize(("orientation", "channel_count"), [(1, 1), (1, 3), (3, 3), (6, 3)])
def test_jpeg_becomes_png_with_profile_and_exif(tmp_path, orientation, channel_count):
    plate_path, to_stored = tmp_path / "plate.jpg", STORAGE_TRANSFORMS[orientation]
    encoded = imagecodecs.jpeg8_encode(make_codes(8, channel_count))
    profile = imagecodecs.cms_profile("adobergb") if channel_count == 3 else imagecodecs.cms_profile("gray", gamma=2.2)
    segments = [
        (0xE1, b"Exif\0\0" + encode_exif(orientation)),
        (0xE2, b"ICC_PROFILE\0\1\2" + profile[:100]),
        (0xE2, b"ICC_PROFILE\0\2\2" + profile[100:]),
        (0xFE, b"take 2"),
    ]
    metadata = b"".join(struct.pack(">BBH", 0xFF, marker, len(payload) + 2) + payload for marker, payload in segments)
    plate_path.write_bytes(encoded[:20] + metadata + encoded[20:])
    expected = read_samples(plate_path)
    assert np.abs(np.atleast_3d(imagecodecs.jpeg8_decode(encoded)) - to_stored(expected).astype(int)).max() <= 2
    expected[EDITED_ROWS] = 7
    result_path = replace_rows(plate_path, expected[EDITED_ROWS], suffix=".png")
    assert np.array_equal(decode_with_ffmpeg(result_path), to_stored(expected))
    chunks = dict(list_png_metadata(result_path.read_bytes()))
    assert imagecodecs.zlib_decode(chunks[b"iCCP"].split(b"\0\0", 1)[1]) == profile
    assert (chunks[b"eXIf"], chunks[b"tEXt"]) == (encode_exif(orientation), b"Comment\0take 2")
    plate = read_header(plate_path)
    assert check_headers(plate, read_header(result_path), Window(0, 0, 1, 1)) == []
    assert "lossy" in check_headers(plate, plate, Window(0, 0, 1, 1))[0].reason


def encode_mipmapped_tiff():
    stream = io.BytesIO()
    with tifffile.TiffWriter(stream) as writer:
        writer.write(make_codes(8, 3, 32, 32), photometric="rgb", tile=(16, 16), subifds=1)
        writer.write(make_codes(8, 3, 16, 16), photometric="rgb", tile=(16, 16), subfiletype=1)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("suffix", "encode", "cause"),
    [
        (".dpx", lambda: encode_dpx({"YCbCr": make_codes(10, 3)}), "convert the plate to RGB"),
        (".dpx", lambda: encode_dpx({"RGB": make_codes(10, 3)}, packing=7), "packing 7"),
        (".tif", lambda: encode_tiff(make_codes(8, 4), photometric="separated"), "SEPARATED"),
        (".tif", encode_mipmapped_tiff, "mip-mapped"),
        (".png", lambda: encode_png(make_codes(8, 3), 8, 2, before=[(b"acTL", struct.pack(">II", 2, 0))]), "animated"),
    ],
)
def test_unsupported_storage_is_rejected_and_nothing_is_written(tmp_path, suffix, encode, cause):
    plate_path = tmp_path / f"plate{suffix}"
    plate_path.write_bytes(encode())
    with pytest.raises(InputError, match=rf"plate\{suffix}.*{cause}"):
        replace_rows(plate_path, read_samples(plate_path)[EDITED_ROWS])
    assert list(tmp_path.iterdir()) == [plate_path]


SAMPLE_FILES = {
    "rgb16.dpx": encode_dpx({"RGB": make_codes(16, 3)}, 16),
    "grey10.dpx": encode_dpx({"Y": make_codes(10, 1, width=22)}),
    "packed12.tif": encode_tiff(make_codes(12, 3), bitspersample=12, rowsperstrip=4),
    "lzw.tif": encode_tiff(make_codes(8, 3), compression="lzw", tile=(16, 16)),
    "interlaced.png": encode_png(make_codes(8, 3), 8, 2, True),
    "baseline.jpg": imagecodecs.jpeg8_encode(make_codes(8, 3)),
}


@pytest.fixture(scope="module")
def scratch_directory(tmp_path_factory):
    return tmp_path_factory.mktemp("formats")


@seeded
@given(st.sampled_from(list(SAMPLE_FILES)), st.integers(9, 60) | st.integers(9, 5000))
def test_truncated_file_is_rejected(scratch_directory, name, missing_byte_count):
    path = scratch_directory / name
    path.write_bytes(SAMPLE_FILES[name][:-missing_byte_count])
    with pytest.raises(InputError, match=name):
        read_samples(path)


@seeded
@given(st.sampled_from(list(SAMPLE_FILES)), st.dictionaries(st.integers(0, 255), st.integers(0, 255), max_size=3))
def test_damaged_header_is_rewritten_exactly_or_rejected(scratch_directory, name, changes):
    path, data = scratch_directory / name, bytearray(SAMPLE_FILES[name])
    for offset, value in changes.items():
        data[768 + offset % 56 if name.endswith(".dpx") else offset] = value
    path.write_bytes(data)
    with contextlib.suppress(InputError):
        expected = read_samples(path)
        expected[EDITED_ROWS] = 0
        result_path = replace_rows(path, expected[EDITED_ROWS], suffix=path.suffix.replace("jpg", "png"))
        assert expected.tobytes() == read_samples(result_path).tobytes()


def test_exr_replacements_in_colour_alpha_and_a_second_layer(tmp_path):
    names, plate_path = ["R", "G", "B", "A", "right.R", "right.G", "right.B"], tmp_path / "plate.exr"
    expected = np.float16(make_codes(8, 7, 70, 9) / 256)
    write_image(plate_path, expected, names=names)
    replacements = []
    for channels, top in (((0, 1, 2), 20), ((3,), 22), ((4, 5, 6), 45)):
        expected[top : top + 6, :, channels] = top
        replacements.append(write.Replacement(0, channels, Patch(expected[top : top + 6, :, channels], 0, top)))
    write.rewrite_exr(tmp_path / "result.exr", read_plate_image(read_header(plate_path)), replacements, {}, None)
    [(_, planes)] = read_parts(tmp_path / "result.exr")
    assert np.array_equal(np.dstack([planes[name] for name in names]), expected)
