"""A matte file with one sensible reading gets it. Any other gets a message with the candidates and the option."""

import cv2
import numpy as np
import pytest
from PIL import Image

from tests.shots import assert_cli_succeeds, expect_cli_error, make_shot, make_texture, make_wire_mask, write_image
from unwire.errors import InputError
from unwire.imaging.window import Geometry, Window
from unwire.plates.matte import Matte
from unwire.plates.samples import to_float

DISPLAY = Window(0, 0, 96, 64)
WIRE, SECOND_WIRE = (np.float32(make_wire_mask(64, 96, x, 4)) for x in (20, 75))
ACTOR = cv2.circle(np.zeros((64, 96), np.float32), (48, 32), 18, 1, -1)
EMPTY, SOLID, PICTURE = np.zeros_like(WIRE), np.ones_like(WIRE), make_texture(64, 96)
VOC_PALETTE = [0, 0, 0, 128, 0, 0, 0, 128, 0, 128, 128, 0]


def draw_matte(path, frame=1, **options):
    return to_float(Matte(path, **options).read_frame(frame, Geometry(DISPLAY, DISPLAY)).extract_window(DISPLAY))


def write_channels(path, names, *planes):
    write_image(path, np.dstack(planes), names=names.split())
    return path


def write_palette_png(path, indices, palette):
    image = Image.fromarray(np.uint8(indices))
    image.putpalette(palette)
    image.save(path)
    return path


@pytest.mark.parametrize(
    ("names", "planes"),
    [
        ("R G B A wires.mask", [EMPTY] * 4 + [WIRE]),
        ("R G B A wires.mask", [PICTURE, SOLID, WIRE]),
        ("R G B A wires.mask", [PICTURE, EMPTY, WIRE]),
        ("R G B wires.a", [PICTURE, WIRE]),
        ("R G B mask", [PICTURE, WIRE]),
        ("R G B A Z diffuse.R diffuse.G diffuse.B", [PICTURE, WIRE, ACTOR, PICTURE]),
        ("A wires.a", [WIRE, WIRE]),
        ("Object_0.Y Object_1.Y", [EMPTY, WIRE]),
        ("R G B A", [WIRE, WIRE, WIRE, SOLID * 235 / 255]),
    ],
)
def test_only_matte_in_file_is_selected(tmp_path, names, planes):
    assert np.array_equal(draw_matte(write_channels(tmp_path / "matte.exr", names, *planes)), WIRE)


@pytest.mark.parametrize(("is_holdout", "option"), [(False, "--matte-channel"), (True, "--holdout-channel")])
@pytest.mark.parametrize("names", ["Object_0.Y Object_1.Y", "A wires.mask", "rig wire"])
def test_several_mattes_are_rejected_with_working_option(tmp_path, names, is_holdout, option):
    path = write_channels(tmp_path / "matte.exr", names, WIRE, SECOND_WIRE)
    with pytest.raises(InputError, match=f"{option} {names.replace(' ', ',')}$"):
        Matte(path, is_holdout=is_holdout)
    assert np.array_equal(draw_matte(path, channel=names.replace(" ", ",")), WIRE + SECOND_WIRE)


def test_second_matte_on_later_frame_is_rejected(tmp_path):
    for frame, planes in enumerate([(EMPTY, EMPTY), (EMPTY, WIRE), (SECOND_WIRE, WIRE)], 1):
        write_channels(tmp_path / f"matte.{frame}.exr", "first.Y second.Y", *planes)
    pattern = tmp_path / "matte.#.exr"
    assert not draw_matte(pattern, 1).any() and np.array_equal(draw_matte(pattern, 2), WIRE)
    with pytest.raises(InputError, match=r"frame 3: .*second\.Y,first\.Y"):
        draw_matte(pattern, 3)


@pytest.mark.parametrize("haze", [0, 0.002])
def test_colour_beside_empty_alpha_is_rejected(tmp_path, haze):
    path = write_channels(tmp_path / "matte.exr", "R G B A", WIRE, WIRE, WIRE, EMPTY + haze)
    with pytest.raises(InputError, match=r"alpha is empty.*--matte-channel among rgb, A"):
        Matte(path)
    assert np.array_equal(draw_matte(path, channel="rgb"), WIRE)


def test_picture_is_rejected_as_holdout(tmp_path):
    with pytest.raises(InputError, match=r"holds a picture.*--holdout-channel"):
        Matte(write_channels(tmp_path / "actor.exr", "R G B", PICTURE), is_holdout=True)


@pytest.mark.parametrize("palette", [VOC_PALETTE, [0, 0, 0, 128, 0, 0], [68, 1, 84, 253, 231, 37]])
@pytest.mark.parametrize("is_holdout", [False, True])
def test_palette_labels_are_solid(tmp_path, palette, is_holdout):
    path = write_palette_png(tmp_path / "actor.png", ACTOR, palette)
    assert np.array_equal(draw_matte(path, is_holdout=is_holdout), ACTOR)


def test_grey_palette_stays_soft(tmp_path):
    codes = np.uint8(255 * cv2.GaussianBlur(ACTOR, (0, 0), 2))
    path = write_palette_png(tmp_path / "actor.png", 255 - codes, np.repeat(np.arange(256)[::-1], 3).tolist())
    assert np.array_equal(draw_matte(path, is_holdout=True), to_float(codes))


def test_palette_with_wire_and_actor_needs_channel(tmp_path):
    path = write_palette_png(tmp_path / "labels.png", ACTOR + 2 * WIRE + 3 * SECOND_WIRE, VOC_PALETTE)
    with pytest.raises(InputError, match=r"index\.1 .*index\.2 .*index\.3 .*--matte-channel"):
        draw_matte(path)
    assert np.array_equal(draw_matte(path, channel="index.2,index.3"), WIRE + SECOND_WIRE)
    assert np.array_equal(draw_matte(path, channel="index.1", is_holdout=True), ACTOR)
    write_palette_png(path, WIRE + 2 * SECOND_WIRE, VOC_PALETTE)
    assert np.array_equal(draw_matte(path), WIRE + SECOND_WIRE)


@pytest.mark.parametrize("colour", [[1], [2, 2, 2], [128, 0, 0]])
def test_label_holdout_without_palette_is_solid(tmp_path, colour):
    write_image(tmp_path / "actor.png", np.uint8(ACTOR[..., None] * colour), kind="uint8")
    assert np.array_equal(draw_matte(tmp_path / "actor.png", is_holdout=True), ACTOR)


def test_render_finds_matte_beside_empty_rgba(tmp_path, capfd):
    shot = make_shot(tmp_path, 3, size=(64, 96))
    for frame, hole in shot.holes.items():
        write_channels(shot.get_path("matte", frame), "R G B A wires.mask", *[EMPTY] * 4, hole)
    assert_cli_succeeds(*shot.get_render_arguments(), "--frames", 1002)
    assert shot.compute_hole_psnr(1002) > 30
    holdout = write_channels(tmp_path / "actors.exr", "hero.Y extra.Y", ACTOR, WIRE)
    assert "--holdout-channel extra.Y,hero.Y" in expect_cli_error(
        capfd, *shot.get_render_arguments("other"), "--holdout", holdout
    )
