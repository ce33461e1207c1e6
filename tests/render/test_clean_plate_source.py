"""A wire that is left in a clean plate is not copied into the repair, however the clean plate was named or saved."""

import numpy as np
import pytest

from tests.shots import assert_cli_succeeds, compute_psnr, make_shot, make_texture, write_image


@pytest.mark.parametrize(
    ("name", "gain", "options"),
    [
        ("painted.exr", 1, {}),
        ("painted.exr", 1, {"kind": "float"}),
        ("painted.1001.exr", 1, {"compression": "dwaa"}),
        ("painted.1001.exr", 0.8, {}),
        ("painted.png", 1, {"kind": "uint16"}),
    ],
)
def test_unpainted_wire_is_not_copied(tmp_path, name, gain, options):
    background = make_texture(160, 160, size=1.5) * make_texture(160, 160, seed=2, size=5) / 0.2
    shot = make_shot(
        tmp_path, 3, size=(160, 160), swing=0, thickness=12, grain=0.002, make_background=lambda _: background
    )
    painted = shot.read("plate", 1001)
    painted[:64] = shot.truth[1001][:64]
    if name.endswith(".png"):
        painted = np.where(painted < 0.0031308, 12.92 * painted, 1.055 * painted.clip(0) ** (1 / 2.4) - 0.055)
    write_image(tmp_path / name, painted * gain, **options)

    assert_cli_succeeds(*shot.get_render_arguments("unaided"), "--frames", 1003)
    assert_cli_succeeds(*shot.get_render_arguments(), "--frames", 1003, "--clean-plate", tmp_path / name)

    clean, truth = shot.read("clean", 1003), shot.truth[1003]
    hole = shot.holes[1003]
    assert compute_psnr(clean[:48], truth[:48], hole[:48]) > 30
    unaided = shot.read("unaided", 1003)
    assert compute_psnr(clean[64:], truth[64:], hole[64:]) > compute_psnr(unaided[64:], truth[64:], hole[64:]) - 1


@pytest.mark.parametrize("name", ["~/painted.exr", "~painted.exr"])
def test_clean_plate_name_may_start_with_a_tilde(tmp_path, monkeypatch, name):
    shot = make_shot(tmp_path, 1)
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.chdir(tmp_path)
    write_image(tmp_path / name.removeprefix("~/"), shot.truth[1001])

    assert_cli_succeeds("new", shot.get_path("plate"), "-o", "shot.unwire", "--clean-plate", name)
    assert_cli_succeeds(*shot.get_render_arguments(), "--clean-plate", name)

    assert shot.compute_hole_psnr(1001) > 30
