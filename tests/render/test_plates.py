"""Plate and matte variants: formats, encodings, data windows, file names and frame counts."""

import numpy as np
import OpenImageIO as oiio
import PyOpenColorIO as ocio
import pytest

from tests.shots import (
    assert_cli_succeeds,
    compute_psnr,
    expect_cli_error,
    make_shot,
    make_texture,
    make_wire_mask,
    read_image,
    read_parts,
    write_image,
)
from unwire.plates.colour import find_encoding

NO_GRAIN_OR_GROWTH = ("--grain", "off", "--grow", 0)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    shot = make_shot(tmp_path_factory.mktemp("reference"), 3)
    assert_cli_succeeds(*shot.get_render_arguments(), *NO_GRAIN_OR_GROWTH, "--frames", 1002)
    return shot


@pytest.mark.parametrize(
    ("suffix", "kind", "colourspace", "pass_colourspace", "attributes"),
    [
        ("exr", "float", "ACEScct", True, {}),
        ("exr", "half", "ARRI LogC4", True, {}),
        ("dpx", "uint16", "log", False, {"oiio:BitsPerSample": 10, "dpx:Transfer": "Logarithmic"}),
        ("dpx", "uint16", "ADX10", True, {"oiio:BitsPerSample": 12}),
        ("tif", "uint16", "sRGB", False, {"compression": "lzw", "Artist": "paint"}),
        ("tif", "float", "linear", False, {}),
        ("png", "uint8", "sRGB", False, {}),
        ("png", "uint16", "Rec.1886 Rec.709 - Display", True, {}),
    ],
)
def test_encoded_plate_keeps_format_and_repair_quality(
    tmp_path, reference, suffix, kind, colourspace, pass_colourspace, attributes
):
    encoding = find_encoding(colourspace)
    for frame in reference.truth:
        write_image(
            tmp_path / f"plate.{frame}.{suffix}",
            encoding.from_linear(reference.read("plate", frame), 3),
            kind=kind,
            **attributes,
        )
    plate, clean = (tmp_path / f"{name}.1002.{suffix}" for name in ("plate", "clean"))
    hole = reference.holes[1002]
    assert_cli_succeeds(
        "render",
        plate,
        "--matte",
        reference.get_path("matte"),
        "-o",
        clean,
        "--frames",
        1002,
        *NO_GRAIN_OR_GROWTH,
        *["--colourspace", colourspace] * pass_colourspace,
    )
    before, after = (oiio.ImageInput.open(str(path)).spec() for path in (plate, clean))
    assert after.format == before.format
    assert all(repr(after.getattribute(attribute.name)) == repr(attribute.value) for attribute in before.extra_attribs)
    assert np.array_equal(read_image(plate, kind)[~hole], read_image(clean, kind)[~hole])
    result = encoding.to_linear(read_image(clean))
    assert compute_psnr(result, reference.truth[1002], hole) > min(reference.compute_hole_psnr(1002) - 1.5, 47)


def test_colourspace_is_resolved_from_ocio_config(tmp_path, monkeypatch):
    config = ocio.Config.CreateRaw()
    config.addColorSpace(ocio.ColorSpace(name="show_linear"))
    config.addColorSpace(ocio.ColorSpace(name="show_log", toReference=ocio.LogTransform(2, ocio.TRANSFORM_DIR_INVERSE)))
    config.setRole("scene_linear", "show_linear")
    (tmp_path / "show.ocio").write_text(config.serialize())
    monkeypatch.setenv("OCIO", str(tmp_path / "show.ocio"))
    assert np.allclose(find_encoding("show_log").to_linear(np.float32([[3, 0, -1]])), [8, 1, 0.5])
    assert find_encoding("ACEScct").forward


def test_png_alpha_is_preserved_and_not_premultiplied(tmp_path):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 60, 4), np.uint8)
    hole = make_wire_mask(40, 60, 30)
    write_image(tmp_path / "plate.png", pixels, kind="uint8", **{"oiio:UnassociatedAlpha": 1})
    write_image(tmp_path / "matte.png", hole, kind="uint8")
    assert_cli_succeeds(
        "render",
        tmp_path / "plate.png",
        "--matte",
        tmp_path / "matte.png",
        "-o",
        tmp_path / "clean.png",
        *NO_GRAIN_OR_GROWTH,
    )
    clean = read_image(tmp_path / "clean.png", "uint8")
    assert np.array_equal(clean[~hole], pixels[~hole]) and np.array_equal(clean[..., 3], pixels[..., 3])


def test_luminance_only_plate_is_repaired(tmp_path):
    grey = make_texture(64, 128)[..., 1:2]
    shot = make_shot(tmp_path, 3, make_background=lambda _: grey, names=["Y"])
    assert_cli_succeeds(*shot.get_render_arguments())
    assert list(read_parts(shot.get_path("clean", 1002))[0][1]) == ["Y"] and shot.compute_hole_psnr(1002) > 40


def test_ambiguous_layers_require_layer_option(tmp_path, capfd):
    names = [f"{layer}.{channel}" for layer in ("back", "front") for channel in "RGB"]
    shot = make_shot(tmp_path, 1, make_background=lambda _: np.dstack([make_texture(64, 128)] * 2), names=names)
    assert "choose one of back, front with --layer" in expect_cli_error(capfd, *shot.get_render_arguments())
    assert_cli_succeeds(*shot.get_render_arguments(), "--layer", "front")
    [(_, channels)] = read_parts(shot.get_path("clean", 1001))
    assert channels["back.G"][shot.holes[1001]].min() > 0.89 > channels["front.G"][shot.holes[1001]].max()


def create_zero_plane(hole):
    return np.zeros(hole.shape)


@pytest.mark.parametrize(
    ("suffix", "kind", "names", "create_planes", "channel"),
    [
        ("exr", "float", ["Y"], lambda mask: [mask], None),
        ("exr", "half", ["R"], lambda mask: [mask], None),
        ("exr", "half", ["wires.mask"], lambda mask: [mask], None),
        ("exr", "uint", ["id"], lambda mask: [mask.astype(np.uint32)], None),
        ("exr", "half", "RGBA", lambda mask: [~mask, ~mask, ~mask, mask], None),
        ("exr", "half", "RGB", lambda mask: [mask, create_zero_plane(mask), create_zero_plane(mask)], None),
        ("exr", "half", "RGBA", lambda mask: [~mask, mask, ~mask, ~mask], "rgba.green"),
        ("exr", "half", ["A", "rig.a", "wires.a"], lambda mask: [~mask, ~mask, mask], "wires.a"),
        ("png", "uint8", None, lambda mask: [mask], None),
        ("png", "uint8", None, lambda mask: [mask, mask, mask, mask | ~mask], None),
        ("tif", "uint16", None, lambda mask: [mask / 200], None),
        ("dpx", "uint16", None, lambda mask: [mask, mask, mask], None),
    ],
)
def test_matte_format_and_channel_do_not_change_result(
    tmp_path, reference, suffix, kind, names, create_planes, channel
):
    for frame, hole in reference.holes.items():
        write_image(tmp_path / f"m_{frame - 1000}.{suffix}", np.dstack(create_planes(hole)), kind=kind, names=names)
    matte = [
        "--matte",
        tmp_path / f"m_%d.{suffix}",
        "--matte-offset",
        -1000,
        *["--matte-channel", channel] * bool(channel),
    ]
    assert_cli_succeeds(
        "render",
        reference.get_path("plate"),
        *matte,
        "-o",
        tmp_path / "clean.####.exr",
        "--frames",
        1002,
        *NO_GRAIN_OR_GROWTH,
    )
    assert np.array_equal(read_image(tmp_path / "clean.1002.exr"), reference.read("clean", 1002))


def test_colour_image_with_empty_alpha_is_rejected_as_matte(tmp_path, capfd):
    shot = make_shot(tmp_path, 2)
    for frame, truth in shot.truth.items():
        write_image(shot.get_path("matte", frame), np.dstack([truth, create_zero_plane(shot.holes[frame])]))
    assert "alpha is empty on every frame" in expect_cli_error(capfd, *shot.get_render_arguments())
    write_image(shot.get_path("matte", 1002), np.dstack([shot.truth[1002], shot.holes[1002]]))
    assert_cli_succeeds(*shot.get_render_arguments())
    assert np.array_equal(shot.read("clean", 1001), shot.read("plate", 1001)) and shot.compute_hole_psnr(1002) > 20


def test_overscan_plate_with_varying_matte_window_is_repaired(tmp_path):
    display = (0, 0, 96, 32)
    shot = make_shot(tmp_path, 3, origin=(-16, -16), display=display)
    for frame, hole in shot.holes.items():
        columns = np.flatnonzero(hole.any(axis=0))
        write_image(
            shot.get_path("matte", frame), hole[:, columns], origin=(int(columns[0]) - 16, -16), display=display
        )
    assert_cli_succeeds(*shot.get_render_arguments())
    [(header, _)] = read_parts(shot.get_path("clean", 1002))
    assert np.array_equal([*header["dataWindow"], *header["displayWindow"]], [(-16, -16), (111, 47), (0, 0), (95, 31)])
    assert shot.compute_hole_psnr(1002) > 38


def test_still_matte_is_held_and_extra_matte_frame_is_ignored(tmp_path, capfd):
    shot = make_shot(tmp_path, 3, swing=0, pan=9)
    write_image(shot.get_path("matte", 1004), np.ones((64, 128)))
    assert_cli_succeeds(*shot.get_render_arguments())
    for name in ("held.exr", "single.0001.exr"):
        write_image(tmp_path / name, shot.holes[1001])
        assert_cli_succeeds("render", shot.get_path("plate"), "--matte", tmp_path / name, "-o", shot.get_path("out"))
        assert all(np.array_equal(shot.read("out", frame), shot.read("clean", frame)) for frame in shot.truth)
    line = expect_cli_error(
        capfd, "render", shot.get_path("plate"), "--matte", tmp_path / "single.####.exr", "-o", shot.get_path("out")
    )
    assert "To hold that frame, name its file" in line


def test_handles_without_matte_are_not_references(tmp_path):
    shot = make_shot(tmp_path, 5, swing=0, pan=0)
    for frame in (1001, 1002, 1004, 1005):
        shot.get_path("matte", frame).unlink()
    assert_cli_succeeds(*shot.get_render_arguments(), "--frames", 1003)
    assert shot.read("clean", 1003).max() < 0.85


@pytest.mark.parametrize("frame_count", [1, 2, 5, 80, 81, 82])
def test_output_frames_match_input_frames(tmp_path, frame_count):
    shot = make_shot(tmp_path, frame_count, size=(8, 24), swing=0)
    for frame in list(shot.truth)[2:-2]:
        write_image(shot.get_path("matte", frame), np.zeros((8, 24)))
    assert_cli_succeeds(*shot.get_render_arguments())
    assert sorted(path.name for path in tmp_path.glob("*clean*")) == [f"clean.{frame}.exr" for frame in shot.truth]


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("sh_v002.{:03d}.exr", "sh_v002.###.exr"),
        ("sh é v002_{:08d}.EXR", "sh é v002_%08d.EXR"),
        ("sh_v002.{}.exr", "sh_v002.1001.exr"),
    ],
)
def test_frame_numbers_and_padding_are_preserved(tmp_path, name, pattern):
    for frame in range(998, 1003):
        write_image(tmp_path / name.format(frame), np.full((8, 8, 3), float(frame)), kind="float")
    write_image(tmp_path / "matte.exr", make_wire_mask(8, 8, 4, thickness=2))
    output = pattern.replace(".1001.", ".#.")
    assert_cli_succeeds(
        "render", tmp_path / pattern, "--matte", tmp_path / "matte.exr", "-o", tmp_path / "out" / output
    )
    assert {path.name: read_image(path)[:, 0].max() for path in (tmp_path / "out").glob("sh*")} == {
        name.format(frame): frame for frame in range(998, 1003)
    }
