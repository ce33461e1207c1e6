"""The EXR container, and sample conversions."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.shots import make_texture, write_image
from unwire.errors import InputError
from unwire.plates import exr
from unwire.plates.image import read_header
from unwire.plates.plate import read_plate_image
from unwire.plates.samples import from_float, threshold_samples, to_float

seeded = settings(derandomize=True, max_examples=200, deadline=None, database=None)


@pytest.fixture(scope="module")
def exr_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("exr") / "whole.exr"
    write_image(path, make_texture(40, 8))
    return path


def test_split_and_join_round_trip(exr_path):
    assert b"".join(exr.join_parts(*exr.split_parts(exr_path.read_bytes()))) == exr_path.read_bytes()


@seeded
@given(st.floats(0, 1, exclude_max=True))
def test_read_header_rejects_any_truncation(exr_path, fraction):
    data, path = exr_path.read_bytes(), exr_path.with_name("cut.exr")
    path.write_bytes(data[: int(fraction * len(data))])
    with pytest.raises(InputError, match=r"cut\.exr: frame 7: .*(truncated|empty)"):
        read_header(path, 7)


@seeded
@given(st.lists(st.tuples(st.integers(0, 520), st.integers(0, 255)), min_size=1, max_size=3))
def test_corrupt_header_is_read_or_raises_input_error(exr_path, changes):
    data, path = bytearray(exr_path.read_bytes()), exr_path.with_name("damaged.exr")
    for offset, value in changes:
        data[offset] = value
    path.write_bytes(data)
    with contextlib.suppress(InputError):
        image = read_plate_image(read_header(path))
        assert image.colour.window == image.geometry.data


@pytest.mark.parametrize(("dtype", "bits"), [(np.uint8, 8), (np.uint16, 10), (np.uint16, 12), (np.uint16, 16)])
def test_integer_codes_round_trip(dtype, bits):
    stored = from_float(np.linspace(0, 1, 2**bits, dtype=np.float32), np.dtype(dtype), bits)
    assert np.array_equal(stored >> (8 * stored.itemsize - bits), np.arange(2**bits))
    assert np.array_equal(from_float(to_float(stored), np.dtype(dtype), bits), stored)


def test_half_conversion_and_threshold_match_numpy():
    halves = np.arange(2**16, dtype=np.uint16).view(np.float16)
    halves = halves[~np.isnan(halves)]
    assert np.array_equal(to_float(halves), halves) and np.array_equal(threshold_samples(halves, 0.25), halves > 0.25)
    assert from_float(np.float32([1e9]), np.dtype(np.float16), 16) == 65504
