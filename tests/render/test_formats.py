"""Renders of DPX, TIFF, PNG and JPEG sequences, checked with a second decoder."""

import cv2
import numpy as np
import pytest

from tests.plates.encoders import STORAGE_TRANSFORMS, decode_with_ffmpeg, encode_dpx, encode_tiff
from tests.shots import assert_cli_succeeds, expect_cli_error, make_shot, make_texture, read_image
from unwire.shot.result_names import get_result_name

EXACT_MATTE = ("--grain", "off", "--grow", 0, "--quality", "draft")
BACKGROUND = make_texture(64, 96) + 0.2
HOLE = cv2.line(np.zeros((64, 96), np.uint8), (10, 2), (70, 24), 1, 4).astype(bool)
PLATE = np.where(HOLE[..., None], 0.95, BACKGROUND)


def quantise_values(values, bits):
    return np.rint(np.atleast_3d(values) * (2.0**bits - 1)).astype(np.uint16)


@pytest.mark.parametrize(
    ("suffix", "bits", "channel_count", "encode"),
    [
        ("dpx", 12, 3, lambda codes: encode_dpx({"RGB": codes}, 12, 1)),
        ("dpx", 12, 3, lambda codes: encode_dpx({"RGB": codes}, 12, 0, "<")),
        ("dpx", 10, 1, lambda codes: encode_dpx({"Y": codes}, 10, 1)),
        ("tif", 12, 3, lambda codes: encode_tiff(codes, bitspersample=12, rowsperstrip=5)),
    ],
)
def test_12_bit_and_grey_plates_are_repaired_and_pass_qc(tmp_path, suffix, bits, channel_count, encode):
    plate_path, result_path, matte_path = (tmp_path / name for name in (f"in.{suffix}", f"out.{suffix}", "matte.dpx"))
    codes = quantise_values(PLATE[..., :channel_count], bits)
    plate_path.write_bytes(encode(codes))
    matte_path.write_bytes(encode_dpx({"Y": quantise_values(HOLE, 10)}))
    assert_cli_succeeds("render", plate_path, "--matte", matte_path, "-o", result_path, *EXACT_MATTE)
    result = decode_with_ffmpeg(result_path) if suffix == "dpx" else read_image(result_path, "uint16") >> 4
    assert np.array_equal(result[~HOLE], codes[~HOLE]) and result[HOLE].max() < 0.7 * 2**bits
    assert result_path.read_bytes() == encode(result)
    assert_cli_succeeds("qc", plate_path, result_path, "--matte", matte_path, "--no-detector", "-o", tmp_path / "qc")


def test_plate_matte_and_clean_plate_orientations_are_independent(tmp_path):
    def render_oriented(name, plate_orientation, matte_orientation, clean_orientation):
        paths = [tmp_path / f"{name}_{role}.tif" for role in ("plate", "matte", "clean", "result")]
        inputs = (PLATE, plate_orientation), (HOLE, matte_orientation), (BACKGROUND, clean_orientation)
        for path, (values, orientation) in zip(paths, inputs, strict=False):
            stored = STORAGE_TRANSFORMS[orientation](quantise_values(values, 16))
            path.write_bytes(encode_tiff(stored, extratags=[(274, "H", 1, orientation, True)]))
        assert_cli_succeeds(
            "render", paths[0], "--matte", paths[1], "--clean-plate", paths[2], "-o", paths[3], *EXACT_MATTE
        )
        return decode_with_ffmpeg(paths[3])

    expected = render_oriented("upright", 1, 1, 1)
    assert np.abs(expected / 65535 - BACKGROUND)[HOLE].mean() < 0.01
    assert np.array_equal(render_oriented("rotated", 6, 4, 7), STORAGE_TRANSFORMS[6](expected))


def test_jpeg_sequence_is_rendered_checked_and_published_as_png(tmp_path, capfd):
    shot = make_shot(tmp_path, 3)
    for frame, hole in shot.holes.items():
        cv2.imwrite(tmp_path / f"plate.{frame}.jpg", np.uint8(255 * shot.read("plate", frame) ** 0.45))
        cv2.imwrite(tmp_path / f"matte.{frame}.jpg", np.uint8(255 * hole), [cv2.IMWRITE_JPEG_QUALITY, 100])
    inputs = (tmp_path / "plate.####.jpg", "--matte", tmp_path / "matte.####.jpg")
    shot_path = tmp_path / "shot.unwire"
    assert "must end in .png" in expect_cli_error(capfd, "render", *inputs, "-o", tmp_path / "clean.####.jpg")
    output_path = tmp_path / get_result_name("clean.####.JPG")
    assert_cli_succeeds("new", *inputs, "-o", shot_path, "--output", output_path)
    assert_cli_succeeds("render", shot_path)
    assert_cli_succeeds("qc", shot_path, "--no-detector")
    assert_cli_succeeds("publish", shot_path, "--to", tmp_path / "published")
    for frame, hole in shot.holes.items():
        result = decode_with_ffmpeg(tmp_path / f"published/v001/result/clean.{frame}.png")
        is_distant = cv2.dilate(np.uint8(hole), np.ones((33, 33))) == 0
        assert np.array_equal(result[is_distant], read_image(tmp_path / f"plate.{frame}.jpg", "uint8")[is_distant])
        assert np.abs(result / 255 - shot.truth[frame] ** 0.45)[hole].mean() < 0.03
