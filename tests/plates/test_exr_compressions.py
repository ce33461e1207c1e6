"""Unwire's knowledge of each compression, compared with the installed OpenEXR's behaviour."""

import numpy as np
import OpenEXR
import pytest

from tests.shots import assert_cli_succeeds, make_wire_mask, read_parts, write_image
from unwire.imaging.window import Window
from unwire.plates.image import read_header
from unwire.plates.write import ACES_CONTAINER_FLAG, COMPRESSIONS
from unwire.qc.headers import check_headers

# OpenEXR stores a block without compression if that is smaller, so the noise must be compressible.
NOISE = np.random.default_rng(0).normal(0.5, 0.01, (40, 48, 3))


def write_noise(path, code, sample_type=np.float16, **attributes):
    """Return whether the samples survive."""
    pixels = NOISE.astype(sample_type)
    OpenEXR.File({"compression": OpenEXR.Compression(code), **attributes}, {"RGB": pixels.copy()}).write(str(path))
    return np.array_equal(OpenEXR.File(str(path)).channels()["RGB"].pixels, pixels)


def list_reasons(plate, result):
    return [finding.reason for finding in check_headers(read_header(plate), read_header(result), Window(0, 0, 1, 1))]


def render_plate(directory, *options):
    """Return the header of the result of plate.exr."""
    write_image(directory / "matte.exr", make_wire_mask(40, 48, 24))
    paths = directory / "plate.exr", "--matte", directory / "matte.exr", "-o", directory / "out.exr"
    assert_cli_succeeds("render", *paths, "--quality=draft", *options)
    return read_parts(directory / "out.exr")[0][0]


@pytest.mark.parametrize("code", range(OpenEXR.Compression.NUM_COMPRESSION_METHODS.value))
def test_compression_is_kept_and_passes_qc_only_if_it_is_lossless(tmp_path, code):
    plate = tmp_path / "plate.exr"
    is_lossless = write_noise(plate, code, np.float32)
    if not (is_half_lossless := write_noise(plate, code)):
        assert any("is lossy" in reason for reason in list_reasons(plate, plate))
    else:
        assert not list_reasons(plate, plate)
    expected = code if is_lossless and is_half_lossless else COMPRESSIONS["zip"]
    assert render_plate(tmp_path)["compression"].value == expected


def test_zstd_can_be_requested(tmp_path):
    write_noise(tmp_path / "plate.exr", COMPRESSIONS["zip"])
    assert render_plate(tmp_path, "--compression=zstd")["compression"] == OpenEXR.ZSTD_COMPRESSION


def test_aces_container_flag_is_kept_only_without_compression(tmp_path):
    plate, delivery = tmp_path / "plate.exr", tmp_path / "delivery.exr"
    write_noise(plate, COMPRESSIONS["none"], **{ACES_CONTAINER_FLAG: 1})
    for options, is_kept in (([], True), (["--compression=zip"], False)):
        assert (ACES_CONTAINER_FLAG in render_plate(tmp_path, *options)) == is_kept
        assert not list_reasons(plate, tmp_path / "out.exr")
    write_noise(delivery, COMPRESSIONS["zip"], **{ACES_CONTAINER_FLAG: 1})
    assert "marked as an ACES container" in list_reasons(plate, delivery)[0]
    write_noise(delivery, COMPRESSIONS["none"])
    assert f"missing: {ACES_CONTAINER_FLAG}" in list_reasons(plate, delivery)[0]
