"""Every filled pixel is bit-identical to a plate pixel outside the matte."""

from dataclasses import replace

import numpy as np
import pytest

from tests.dobi.factories import compute_copied_fraction, compute_match_fraction, read_unmasked_pixels
from tests.shots import (
    assert_cli_succeeds,
    expect_cli_error,
    make_shot,
    make_texture,
    make_wire_mask,
    read_image,
    write_image,
)

DOBI = "--engine", "dobi", "--removal", "all"  # Some mattes here cover no visible wire.
ROWS, COLUMNS = np.ogrid[:128, :256]


@pytest.mark.parametrize(
    "scene",
    [
        {"count": 5},
        {"count": 5, "pan": 0, "swing": 0},
        {"count": 1},
        {"count": 3, "make_background": lambda index: make_texture(64, 128) * 1.3**index},
        {"count": 3, "make_background": lambda _: (make_texture(64, 128) - 0.2) * 9000},
        {"count": 3, "size": (96, 256), "thickness": 90, "swing": 30},
        {"count": 1, "size": (96, 400), "thickness": 220},
        {"count": 3, "size": (7, 30), "swing": 1, "thickness": 3},
    ],
    ids=["swinging", "still", "one frame", "flashing", "far out of range", "wide", "wide and never shown", "tiny"],
)
def test_pixels_are_copied_in_any_scene(tmp_path, scene):
    shot = make_shot(tmp_path, grain=0.01, kind="float", **scene)
    assert_cli_succeeds(*shot.get_render_arguments(), *DOBI, "--frames", 1001)
    assert compute_copied_fraction(shot, 1001) == 1


@pytest.mark.parametrize(
    "hole",
    [
        (ROWS < 50) & (COLUMNS < 70),
        (ROWS % 127 == 0) | (COLUMNS % 255 == 0),
        (ROWS % 9 == 0) & (COLUMNS % 11 == 0),
        (ROWS % 16 < 7) | (COLUMNS % 16 < 7),
        (ROWS > 30) & (COLUMNS > -1),
    ],
    ids=["corner", "border", "specks", "net", "three quarters"],
)
def test_pixels_are_copied_under_any_matte(tmp_path, hole):
    shot = replace(make_shot(tmp_path, 1, size=hole.shape), holes={1001: hole})
    write_image(shot.get_path("plate", 1001), np.where(hole[..., None], 9, shot.truth[1001]), kind="float")
    write_image(shot.get_path("matte", 1001), hole)
    assert_cli_succeeds(*shot.get_render_arguments(), *DOBI)
    assert compute_copied_fraction(shot, 1001) == 1


@pytest.mark.parametrize(
    ("suffix", "kind", "channels", "attributes", "options"),
    [
        ("exr", "half", 3, {}, ["--colourspace", "ACEScct"]),
        ("exr", "float", 3, {}, ["--colourspace", "log", "--quality", "draft"]),
        ("dpx", "uint16", 3, {"oiio:BitsPerSample": 10}, []),
        ("tif", "uint16", 3, {}, []),
        ("tif", "uint16", 1, {}, []),
        ("png", "uint8", 3, {}, []),
    ],
)
def test_pixels_are_copied_in_any_format_and_colour_space(tmp_path, suffix, kind, channels, attributes, options):
    shot = make_shot(tmp_path, 3, grain=0.05)
    unmasked = []
    for frame, hole in shot.holes.items():
        path = tmp_path / f"other.{frame}.{suffix}"
        write_image(path, shot.read("plate", frame)[..., :channels], kind=kind, **attributes)
        unmasked.append(read_image(path)[~hole])
    plate, output = (tmp_path / f"{name}.####.{suffix}" for name in ("other", "clean"))
    assert_cli_succeeds(
        "render", plate, "--matte", shot.get_path("matte"), "-o", output, *DOBI, *options, "--frames", 1002
    )
    assert compute_match_fraction(read_image(tmp_path / f"clean.1002.{suffix}")[shot.holes[1002]], unmasked) == 1


def test_pixels_are_copied_in_offset_data_window(tmp_path):
    windows = {"origin": (-37, 21), "display": (0, 0, 80, 96)}
    shot = make_shot(tmp_path, 3, grain=0.01, kind="float", **windows)
    for frame, hole in shot.holes.items():
        write_image(shot.get_path("matte", frame), hole, **windows)
    assert_cli_succeeds(*shot.get_render_arguments(), *DOBI)
    assert compute_copied_fraction(shot, 1002) == 1 and shot.compute_hole_psnr(1002) > 33


def test_holdout_pixels_are_not_copied_or_changed(tmp_path):
    shot = make_shot(tmp_path, 3, swing=0, pan=0, grain=0.01, kind="float")
    actor = make_wire_mask(64, 128, 72, 14, 0)
    write_image(tmp_path / "actor.exr", actor)
    assert_cli_succeeds(*shot.get_render_arguments(), *DOBI, "--holdout", tmp_path / "actor.exr")
    unmasked = [shot.read("plate", frame)[~hole & ~actor] for frame, hole in shot.holes.items()]
    assert compute_match_fraction(shot.read("clean", 1002)[shot.holes[1002] & ~actor], unmasked) == 1
    assert np.array_equal(shot.read("clean", 1002)[actor], shot.read("plate", 1002)[actor])


def test_clean_plate_is_translated_without_resampling(tmp_path):
    shot = make_shot(tmp_path, 1, size=(96, 192), thickness=30, kind="float")
    background = make_texture(96, 194)
    write_image(tmp_path / "paint.exr", painted := np.roll(background[:, :192], (-5, 11), (0, 1)), kind="float")
    assert_cli_succeeds(*shot.get_render_arguments(), *DOBI, "--clean-plate", tmp_path / "paint.exr")
    result, hole = shot.read("clean", 1001), shot.holes[1001]
    assert compute_match_fraction(result[hole], [*read_unmasked_pixels(shot), painted.reshape(-1, 3)]) == 1
    assert (result == shot.truth[1001])[12:][hole[12:]].mean() > 0.95


def test_raformer_does_not_copy_pixels(tmp_path):
    shot = make_shot(tmp_path, 3, grain=0.01, kind="float")
    assert_cli_succeeds(*shot.get_render_arguments(), "--frames", 1002)
    assert compute_copied_fraction(shot, 1002) < 0.05


def test_no_valid_pixels_raises_input_error(tmp_path, capfd):
    shot = make_shot(tmp_path, 1)
    write_image(tmp_path / "actor.exr", ~shot.holes[1001])
    line = expect_cli_error(capfd, *shot.get_render_arguments(), *DOBI, "--holdout", tmp_path / "actor.exr")
    assert "plate.1001.exr: frame 1001: " in line and "picture" in line
    assert not shot.read_file_bytes()
