"""The guarantees of docs/promises.md, by number. Guarantee 5, on reruns and overwriting, is in test_reruns.py."""

import fractions
import itertools
import random

import cv2
import numpy as np
import OpenEXR
import pytest

from tests.shots import assert_cli_succeeds, make_shot, make_texture, make_wire_mask, read_parts, write_image
from unwire.render import open_shot, render


def get_distant_mask(hole, margin=8):
    return cv2.dilate(hole.astype(np.uint8), np.ones((2 * margin + 1,) * 2, np.uint8)) == 0


def render_still(directory, plate="plate.exr", *options):
    assert_cli_succeeds(
        "render", directory / plate, "--matte", directory / "matte.exr", "-o", directory / "clean.exr", *options
    )
    return read_parts(directory / plate), read_parts(directory / "clean.exr")


def get_plate_attributes(header):
    return {name: repr(value) for name, value in header.items() if not name.startswith("unwire/")}


def test_1_five_passes_preserve_pixels_outside_matte(tmp_path):
    shot = make_shot(tmp_path, 2, grain=0.02)
    names = ["plate", "a", "b", "c", "d", "e"]
    for source, output in itertools.pairwise(names):
        assert_cli_succeeds(
            "render", shot.get_path(source), "--matte", shot.get_path("matte"), "-o", shot.get_path(output)
        )
    for frame, hole in shot.holes.items():
        before, after = shot.read("plate", frame), shot.read("e", frame)
        assert np.array_equal(before[get_distant_mask(hole)], after[get_distant_mask(hole)])
        assert (before[hole] != after[hole]).all()


def test_1_odd_sized_checkerboard_is_not_resampled(tmp_path):
    checker = np.indices((1081, 2049)).sum(axis=0) % 2 * np.float32([[[0.5]], [[0.4]], [[0.3]]])
    hole = make_wire_mask(1081, 2049, 2040, slope=0) & (np.arange(1081) > 1000)[:, None]
    write_image(tmp_path / "plate.exr", checker.transpose(1, 2, 0))
    write_image(tmp_path / "matte.exr", hole)
    [(_, before)], [(_, after)] = render_still(tmp_path, "plate.exr", "--grow", 0)
    assert all(np.array_equal(before[name][~hole], after[name][~hole]) for name in "RGB")


@pytest.mark.parametrize("kind", ["half", "float"])
def test_1_empty_matte_frame_equals_plate(tmp_path, kind):
    for frame in (1, 2):
        write_image(tmp_path / f"plate.{frame}.exr", make_texture(40, 50) * 30 - 1, kind=kind)
        write_image(tmp_path / f"matte.{frame}.exr", make_wire_mask(40, 50, 25) & (frame == 2))
    plate, matte, output = (tmp_path / f"{name}.%d.exr" for name in ("plate", "matte", "clean"))
    assert_cli_succeeds("render", plate, "--matte", matte, "-o", output, "--frames", 1)
    [(_, before)], [(_, after)] = (read_parts(tmp_path / f"{name}.1.exr") for name in ("plate", "clean"))
    assert all(before[name].tobytes() == after[name].tobytes() for name in "RGB")


def test_1_and_2_other_parts_and_channels_are_bit_identical(tmp_path):
    rng = np.random.default_rng(0)
    hole = make_wire_mask(64, 80, 40)
    colour = dict(zip("RGB", np.moveaxis(make_texture(64, 80), 2, 0).astype(np.float16, order="C"), strict=True))
    noise = rng.integers(0, 2**32, (64, 80), np.uint32)
    extra = {"id": noise, "Z": noise.view(np.float32), "A": noise.astype(np.uint16).view(np.float16)}
    parts = [
        OpenEXR.Part({"compression": OpenEXR.PIZ_COMPRESSION}, {"depth.Z": noise.view(np.float32)}, "depth"),
        OpenEXR.Part({"compression": OpenEXR.ZIPS_COMPRESSION}, colour | extra, "beauty"),
        OpenEXR.Part(
            {"compression": OpenEXR.DWAA_COMPRESSION}, {f"spec.{name}": plane for name, plane in colour.items()}, "spec"
        ),
    ]
    OpenEXR.File(parts).write(str(tmp_path / "plate.exr"))
    write_image(tmp_path / "matte.exr", hole)
    before, after = render_still(tmp_path, "plate.exr", "--grow", 0, "--removal", "all")
    assert [header["name"] for header, _ in after] == ["depth", "beauty", "spec"]
    for (_, source), (_, result) in zip(before, after, strict=True):
        assert source.keys() == result.keys()
        for name in source:
            unchanged_mask = ~hole if name in "RGB" else np.ones_like(hole)
            assert (source[name].dtype, source[name][unchanged_mask].tobytes()) == (
                result[name].dtype,
                result[name][unchanged_mask].tobytes(),
            )
    assert not np.array_equal(before[1][1]["G"], after[1][1]["G"])


def test_2_per_frame_metadata_is_preserved(tmp_path):
    shot = make_shot(tmp_path, 2)
    for frame, truth in shot.truth.items():
        timecode = OpenEXR.TimeCode()
        timecode.hours, timecode.frame = 3, frame % 24
        header = {
            "timeCode": timecode,
            "chromaticities": (0.7, 0.3, 0.1, 0.8, 0.1, 0.04, 0.32, 0.33),
            "pixelAspectRatio": 2.0,
            "framesPerSecond": fractions.Fraction(24000, 1001),
            "preview": OpenEXR.PreviewImage(4, 4),
            "camera/focus": np.array([frame + 0.1]),
            "tiff:odd": 7,
            "blank": "",
            "takes": ["a", "é"],
        }
        OpenEXR.File(header, {"RGB": truth.astype(np.float16)}).write(str(shot.get_path("plate", frame)))
    assert_cli_succeeds(*shot.get_render_arguments())
    for frame in shot.truth:
        [(before, _)], [(after, _)] = (
            read_parts(shot.get_path("plate", frame)),
            read_parts(shot.get_path("clean", frame)),
        )
        assert get_plate_attributes(after) == get_plate_attributes(before)


def test_2_non_utf8_attribute_is_preserved(tmp_path):
    shot = make_shot(tmp_path, 1, Copyright="(c) studio")
    plate = shot.get_path("plate", 1001)
    plate.write_bytes(plate.read_bytes().replace(b"(c)", b"(\xa9)"))
    assert_cli_succeeds(*shot.get_render_arguments())
    assert b"(\xa9) studio" in shot.read_file_bytes()[1001]


@pytest.mark.parametrize("storage", ["increasing", "decreasing", "tiled"])
@pytest.mark.parametrize("name", ["NO", "RLE", "ZIPS", "ZIP", "PIZ", "PXR24", "B44", "DWAA", "DWAB", "HTJ2K32"])
def test_2_storage_is_preserved_and_lossy_compression_becomes_zip(tmp_path, name, storage):
    header = {"compression": getattr(OpenEXR, f"{name}_COMPRESSION")}
    if storage == "tiled":
        header |= {"type": OpenEXR.tiledimage, "tiles": OpenEXR.TileDescription()}
    elif storage == "decreasing":
        header["lineOrder"] = OpenEXR.DECREASING_Y
    hole = make_wire_mask(100, 70, 35) & (np.abs(np.arange(100) - 50) < 9)[:, None]
    OpenEXR.File(header, {"RGB": make_texture(100, 70).astype(np.float16)}).write(str(tmp_path / "plate.exr"))
    write_image(tmp_path / "matte.exr", hole)
    [(source_header, source)], [(result_header, result)] = render_still(tmp_path, "plate.exr", "--grow", 0)
    if name in ("PXR24", "B44", "DWAA", "DWAB"):
        source_header["compression"] = OpenEXR.ZIP_COMPRESSION
    assert get_plate_attributes(result_header) == get_plate_attributes(source_header)
    assert all(
        np.array_equal(source[channel][~hole], result[channel][~hole]) and (source[channel] != result[channel]).any()
        for channel in "RGB"
    )


def test_3_hdr_and_negative_values_are_inpainted_within_one_percent(tmp_path):
    levels = np.repeat(np.float32([-0.02, 0.18, 8, 500]), 64)[:, None, None] * np.ones((1, 128, 3), np.float32)
    shot = make_shot(tmp_path, 3, size=(256, 128), make_background=lambda _: levels, kind="float")
    assert_cli_succeeds(*shot.get_render_arguments())
    interior_mask = shot.holes[1002] & (np.abs(np.arange(256) % 64 - 31.5) < 16)[:, None]
    error = np.abs(shot.read("clean", 1002) - levels)
    assert (error <= np.maximum(0.01 * np.abs(levels), 0.001))[interior_mask].all()


@pytest.mark.parametrize("gain", [2.0**-12, 0.3, 64.0])
def test_3_repair_is_exposure_invariant(tmp_path, gain):
    shot = make_shot(tmp_path, 4, grain=0.01, kind="float")
    for frame in shot.truth:
        write_image(shot.get_path("scaled", frame), shot.read("plate", frame) * gain, kind="float")
    assert_cli_succeeds(*shot.get_render_arguments(), "--frames", 1002)
    assert_cli_succeeds(
        "render",
        shot.get_path("scaled"),
        "--matte",
        shot.get_path("matte"),
        "-o",
        shot.get_path("out"),
        "--frames",
        1002,
    )
    assert np.allclose(shot.read("out", 1002) / gain, shot.read("clean", 1002), rtol=2e-3)


def test_3_nan_and_inf_are_reported_and_do_not_propagate(tmp_path, capfd):
    shot = make_shot(tmp_path, 3)
    for frame, hole in shot.holes.items():
        plate = shot.read("plate", frame)
        for row, value in ((10, np.nan), (25, np.inf), (40, -np.inf), (55, 65504)):
            plate[row, np.flatnonzero(hole[row])[-1] + 1] = value
        plate[32, np.flatnonzero(hole[32])[0]] = np.nan
        write_image(shot.get_path("plate", frame), plate)
    assert_cli_succeeds(*shot.get_render_arguments(), "--grow", 0)
    assert "frame 1002: 3 NaN, infinite or out-of-range pixels" in capfd.readouterr().err
    clean, hole = shot.read("clean", 1002), shot.holes[1002]
    assert np.array_equal(clean[~hole], shot.read("plate", 1002)[~hole], equal_nan=True)
    assert np.abs(clean[hole] - shot.truth[1002][hole]).max() < 0.3


def test_4_output_is_independent_of_chunks_threads_and_cache_size(tmp_path):
    shot = make_shot(tmp_path, 24, size=(48, 128), grain=0.01)
    assert_cli_succeeds(*shot.get_render_arguments("unchunked"))
    chunks = [range(first, min(first + 7, 1025)) for first in range(1001, 1025, 7)]
    random.Random(0).shuffle(chunks)
    loaded_shot = open_shot(shot.get_path("plate"), matte=shot.get_path("matte"), output=shot.get_path("chunked"))
    for index, chunk in enumerate(chunks):
        render(loaded_shot, frames=chunk, threads=1 + index, cache_mb=index % 2)
    assert len(shot.read_file_bytes("unchunked")) == 24
    assert shot.read_file_bytes("chunked") == shot.read_file_bytes("unchunked")


@pytest.mark.parametrize("thickness", [6, 70])
def test_6_output_is_independent_of_pixels_that_are_fully_replaced(tmp_path, thickness):
    wires = {"dark": 0.0, "bright": 5000.0, "nan": np.nan}
    results = []
    for name, wire in wires.items():
        shot = make_shot(tmp_path / name, 3, size=(64, 192), grain=0.01, wire=wire, thickness=thickness)
        assert_cli_succeeds(*shot.get_render_arguments(), "--frames", 1002, "--removal", "all", "--grow", 0)
        results.append(shot.read("clean", 1002))
    assert all(np.array_equal(result, results[0]) for result in results)


@pytest.mark.parametrize("thickness", [2, 6, 20, 70])
@pytest.mark.parametrize("wire", [0.0, 0.9, 5000.0, np.nan])
def test_6_wire_of_any_brightness_leaves_no_residual(tmp_path, thickness, wire):
    shot = make_shot(tmp_path, 3, size=(64, 256), pan=0, swing=thickness + 4, wire=wire, thickness=thickness)
    assert_cli_succeeds(*shot.get_render_arguments(), "--frames", 1002, "--grain", "off")
    error = shot.read("clean", 1002) - shot.truth[1002]
    assert np.abs(error[shot.holes[1002]]).mean() < 0.012
    assert abs(error[shot.holes[1002]].mean()) < 0.004


def test_6_matte_with_no_wire_changes_nothing(tmp_path):
    shot = make_shot(tmp_path, 3, size=(128, 160), thickness=20, grain=0.005)
    for frame, truth in shot.truth.items():
        write_image(shot.get_path("plate", frame), truth)
    assert_cli_succeeds(*shot.get_render_arguments())
    assert all(np.array_equal(shot.read("clean", frame), shot.read("plate", frame)) for frame in shot.truth)


def test_6_soft_matte_leaves_no_residual(tmp_path):
    shot = make_shot(tmp_path, 5, swing=20)
    for frame, truth in shot.truth.items():
        alpha = cv2.GaussianBlur(shot.holes[frame].astype(np.float32), (13, 13), 2.5)[..., None] * 0.6
        write_image(shot.get_path("plate", frame), truth + alpha * (20 - truth))
        write_image(shot.get_path("matte", frame), alpha)
    assert_cli_succeeds(*shot.get_render_arguments())
    assert np.abs(shot.read("clean", 1003) - shot.truth[1003]).mean(axis=(0, 2)).max() < 0.01
