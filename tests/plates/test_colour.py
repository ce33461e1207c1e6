"""A repair keeps its colour whatever the transform, and whatever the encoding of a clean plate."""

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from tests.shots import (
    assert_cli_succeeds,
    compute_psnr,
    expect_cli_error,
    make_texture,
    make_wire_mask,
    read_image,
    write_image,
)
from unwire.errors import InputError
from unwire.plates.colour import find_encoding
from unwire.plates.plate import Plate
from unwire.plates.samples import to_float

HOLE = make_wire_mask(64, 96, 48, 8)
GAMUT_MATRIX = "!<MatrixTransform> {matrix: [1.5, -0.45, -0.05, 0, -0.1, 1.2, -0.1, 0, 0, -0.3, 1.3, 0, 0, 0, 0, 1]}"
GAMMA = "!<ExponentTransform> {value: 2.2}"


def use_config(tmp_path, monkeypatch, *transforms):
    (tmp_path / "config.ocio").write_text(
        "ocio_profile_version: 2\nroles: {scene_linear: working, default: working}\ncolorspaces:\n"
        "  - !<ColorSpace> {name: working}\n"
        "  - !<ColorSpace> {name: camera, to_scene_reference: !<GroupTransform> "
        f"{{children: [{', '.join(transforms)}]}}}}\n"
    )
    monkeypatch.setenv("OCIO", str(tmp_path / "config.ocio"))


def test_role_is_not_resolved_in_another_config(tmp_path, monkeypatch):
    use_config(tmp_path, monkeypatch, GAMMA)
    assert find_encoding("ACEScct").forward
    with pytest.raises(InputError, match="has no role 'matte_paint'"):
        find_encoding("matte_paint")


def build_arguments(tmp_path, suffix="exr"):
    write_image(tmp_path / "matte.exr", HOLE)
    plate, output = (tmp_path / f"{name}.1001.{suffix}" for name in ("plate", "out"))
    return "render", plate, "--matte", tmp_path / "matte.exr", "-o", output, "--grow", 0


@pytest.mark.parametrize(
    ("transforms", "colour"),
    [
        ([GAMMA, GAMUT_MATRIX, "!<RangeTransform> {min_in_value: 0, min_out_value: 0}"], (0.15, 0.75, 0.2)),
        ([GAMMA, "!<RangeTransform> {max_in_value: 0.5, max_out_value: 0.5}"], (0.95, 0.8, 0.4)),
        ([GAMMA], (-0.05, 0.3, 0.4)),
    ],
)
def test_clipping_transform_keeps_repair_colour(tmp_path, monkeypatch, transforms, colour):
    use_config(tmp_path, monkeypatch, *transforms)
    write_image(tmp_path / "plate.1001.exr", np.where(HOLE[..., None], 0.5, colour), kind="float")
    assert_cli_succeeds(*build_arguments(tmp_path), "--colourspace", "camera")
    assert np.allclose(read_image(tmp_path / "out.1001.exr")[HOLE], colour, atol=0.003)


def test_transform_without_increasing_response_is_rejected(tmp_path, monkeypatch, capfd):
    use_config(tmp_path, monkeypatch, "!<RangeTransform> {min_in_value: 3, min_out_value: 3}")
    write_image(tmp_path / "plate.1001.exr", make_texture(64, 96))
    assert "'camera' does not round-trip" in expect_cli_error(
        capfd, *build_arguments(tmp_path), "--colourspace", "camera"
    )


@pytest.mark.parametrize("name", ["ACEScc", "Rec.1886 Rec.709 - Display", "CanonLog3 CinemaGamut D55", "sRGB", "log"])
def test_built_in_spaces_round_trip(name):
    codes = np.random.default_rng(0).uniform(-0.08, 0.9, (2000, 3)).astype(np.float32)
    encoding = find_encoding(name, is_float=True)
    assert np.abs(encoding.from_linear(encoding.to_linear(codes), 3) - codes).max() < 0.002


def test_undeclared_log_exr_is_repaired_as_well_as_declared(tmp_path):
    codes = find_encoding("ACEScct").from_linear(0.2 * (make_texture(64, 96) / 0.2) ** 4, 3)
    write_image(tmp_path / "plate.1001.exr", np.where(HOLE[..., None], 0.6, codes), kind="float")
    scores = []
    for options in ([], ["--colourspace", "ACEScct"]):
        assert_cli_succeeds(*build_arguments(tmp_path), "--grain", "off", *options)
        scores.append(compute_psnr(read_image(tmp_path / "out.1001.exr"), codes, HOLE))
    assert scores[0] > scores[1] - 0.5


@pytest.mark.parametrize(("gamma", "expected"), [(100_000, "linear"), (45_455, "sRGB")])
def test_png_gamma_selects_encoding(tmp_path, gamma, expected):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", gamma.to_bytes(4))
    Image.new("RGB", (8, 8)).save(tmp_path / "plate.png", pnginfo=chunks)
    assert Plate(tmp_path / "plate.png").encoding.name == expected


def decode_cineon(codes):
    black = 10 ** ((95 - 685) / 300)
    return (10 ** ((1023 * codes - 685) / 300) - black) / (1 - black)


@pytest.mark.parametrize(
    ("suffix", "kind", "convert"),
    [
        ("tif", "uint16", lambda codes: codes),
        ("exr", "float", lambda codes: codes),
        ("exr", "float", decode_cineon),
        ("exr", "float", lambda codes: find_encoding("ADX10").to_linear(codes)),
    ],
    ids=["log-tiff", "log-exr", "cineon-to-linear", "adx-to-acescg"],
)
def test_clean_plate_encoding_is_matched_to_plate(tmp_path, suffix, kind, convert):
    truth = to_float(np.uint16(65535 * (0.1 + 1.5 * make_texture(64, 96)).clip(0, 1)))
    write_image(tmp_path / "plate.1001.dpx", np.where(HOLE[..., None], 0.9, truth), kind="uint16")
    clean_plate = tmp_path / f"painted.1001.{suffix}"
    write_image(clean_plate, convert(truth), kind=kind)
    assert_cli_succeeds(*build_arguments(tmp_path, "dpx"), "--clean-plate", clean_plate)
    assert compute_psnr(read_image(tmp_path / "out.1001.dpx"), truth, HOLE) > 60
