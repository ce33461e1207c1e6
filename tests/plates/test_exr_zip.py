"""The ISA-L codec and the OpenEXR library decode each other's output exactly."""

import numpy as np
import OpenEXR
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.shots import read_parts
from unwire.errors import InputError
from unwire.plates import exr, exr_zip
from unwire.plates.image import read_channels, read_header
from unwire.plates.samples import to_float


def make_planes(rng, height, width, noisy):
    """Return random channels. With `noisy`, they are incompressible and so stored raw."""
    dtypes = {"A": np.float32, "B": np.float16, "G": np.float16, "R": np.float16, "id": np.uint32}
    return {
        name: rng.integers(0, 256 if noisy else 2, (height, width * np.dtype(dtype).itemsize), np.uint8).view(dtype)
        for name, dtype in dtypes.items()
    }


def write_planes(path, planes, compression, top=0):
    height, width = planes["R"].shape
    window = np.array([3, top], np.int32), np.array([width + 2, top + height - 1], np.int32)
    OpenEXR.File({"compression": compression, "dataWindow": window}, dict(planes)).write(str(path))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 40), st.integers(1, 33), st.integers(-20, 20), st.booleans(), st.booleans())
def test_codec_interoperates_with_openexr(tmp_path_factory, height, width, top, noisy, is_zips):
    path = tmp_path_factory.mktemp("zip") / "a.exr"
    rng = np.random.default_rng(height)
    planes, new_planes = make_planes(rng, height, width, noisy), make_planes(rng, height, width, noisy)
    write_planes(path, planes, OpenEXR.ZIPS_COMPRESSION if is_zips else OpenEXR.ZIP_COMPRESSION, top)
    header = read_header(path)
    assert header.parts[0].zip_layout
    for names in (["R", "G", "B"], ["B", "R"], ["A"], ["id"]):
        actual = read_channels(header, 0, tuple(map(header.parts[0].channels.index, names)))
        assert (actual.x, actual.y) == (3, top)
        assert actual.pixels.tobytes() == np.dstack([planes[name] for name in names]).tobytes()
    layout, (part,) = exr.split_parts(path.read_bytes())
    part.chunks = exr_zip.encode_chunks(part.header, new_planes, top)
    path.write_bytes(b"".join(exr.join_parts(layout, [part])))
    ((_, stored),) = read_parts(path)
    assert all(stored[name].tobytes() == new_planes[name].tobytes() for name in new_planes)


def test_corrupt_chunk_never_decodes_to_wrong_pixels(tmp_path):
    path = tmp_path / "a.exr"
    rng = np.random.default_rng(0)
    write_planes(path, planes := make_planes(rng, 16, 40, False), OpenEXR.ZIP_COMPRESSION)
    data = path.read_bytes()
    header = read_header(path)
    error_count = 0
    for offset in rng.integers(exr.split_parts(data)[0].offsets[0] + 8, len(data), 40):
        path.write_bytes(data[:offset] + bytes([data[offset] ^ 0x10]) + data[offset + 1 :])
        try:
            actual = read_channels(header, 0, (header.parts[0].channels.index("R"),))
        except InputError:
            error_count += 1
        else:
            assert actual.pixels.tobytes() == planes["R"].tobytes()
    assert error_count > 30


@pytest.mark.filterwarnings("ignore:invalid value")
def test_half_to_float_matches_numpy():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    np.testing.assert_array_equal(to_float(halves), halves.astype(np.float32))
