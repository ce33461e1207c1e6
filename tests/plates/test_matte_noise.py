"""A noisy matte gives the clean matte, and a clean matte is not changed."""

import cv2
import numpy as np
import pytest

from tests.plates.matte_codecs import compress_dwa, compress_h264, compress_jpeg, draw_wire, quantise_samples
from tests.shots import assert_cli_succeeds, make_shot, read_image, write_image
from unwire.imaging.window import Geometry, Patch, Window
from unwire.plates.matte import MIN_MATTE_VALUE, Matte
from unwire.plates.matte_noise import clean_matte, fill_solid_areas
from unwire.plates.samples import to_float

SHAPE = (144, 256)
DISPLAY = Window(0, 0, 256, 144)


def draw_wires(index=4):
    first, second = draw_wire(SHAPE, 70 + 3 * index, is_binary=True), draw_wire(SHAPE, 170 - index, 4, -0.5, 1, 0, True)
    return np.maximum(first, second)


def add_grain(matte, mean, sigma):
    return np.float32(matte + np.random.default_rng(0).normal(mean, sigma, matte.shape)).clip(0, 1)


def draw_matte(path, **options):
    return to_float(Matte(path, **options).read_frame(1, Geometry(DISPLAY, DISPLAY)).extract_window(DISPLAY))


DEGRADATIONS = {
    "jpeg-95": lambda matte: compress_jpeg(matte, 95),
    "jpeg-75": lambda matte: compress_jpeg(matte, 75),
    "jpeg-40": lambda matte: compress_jpeg(matte, 40),
    "h264": lambda matte: compress_h264([np.roll(matte, 3 * shift, 1) for shift in range(-4, 2)], 23)[4],
    "h264-legal": lambda matte: compress_h264([matte] * 2, 18, keep_legal_range=True)[1],
    "haze": lambda matte: np.maximum(matte, 0.002),
    "haze-in-part": lambda matte: np.maximum(matte, 0.003 * (np.arange(matte.shape[1]) < 0.4 * matte.shape[1])),
    "haze-ramp": lambda matte: np.maximum(matte, np.linspace(0, 0.006, matte.shape[1])),
    "grain": lambda matte: add_grain(matte, 0, 0.004),
    "grainy-haze": lambda matte: add_grain(matte, 0.01, 0.002),
    "lift": lambda matte: 0.05 + 0.95 * matte,
    "high-lift": lambda matte: 0.3 + 0.7 * matte,
    "legal-8": lambda matte: np.uint8(16 + 219 * matte),
    "legal-10": lambda matte: (64 + 876 * matte) / 1023,
    "cineon": lambda matte: (95 + 590 * matte) / 1023,
}


def write_degraded(stem, matte, name):
    pixels = DEGRADATIONS[name](np.float32(matte))
    path = stem.with_name(stem.name + (".png" if pixels.dtype == np.uint8 else ".exr"))
    write_image(path, pixels, kind="uint8" if pixels.dtype == np.uint8 else "half")
    return path


@pytest.mark.parametrize("name", DEGRADATIONS)
def test_degraded_wire_matte_equals_clean_matte(tmp_path, name):
    expected = draw_wires()
    assert np.array_equal(
        draw_matte(write_degraded(tmp_path / "matte", expected, name)) > MIN_MATTE_VALUE, expected > 0
    )


@pytest.mark.parametrize("radius", [40, 110])
@pytest.mark.parametrize("name", [name for name in DEGRADATIONS if name not in ("haze-in-part", "haze-ramp")])
def test_degraded_holdout_equals_clean_holdout(tmp_path, name, radius):
    expected = cv2.circle(np.zeros(SHAPE, np.float32), (128, 72), radius, 1, -1)
    assert np.array_equal(draw_matte(write_degraded(tmp_path / "actor", expected, name), is_holdout=True), expected)


@pytest.mark.parametrize("name", ["jpeg-40", "h264-legal", "haze", "grain", "grainy-haze", "lift"])
def test_degraded_blank_frame_is_blank(tmp_path, name):
    assert not draw_matte(write_degraded(tmp_path / "matte", np.zeros(SHAPE), name)).any()


@pytest.mark.parametrize("level", [45, 300])
def test_dwa_holdout_is_solid(tmp_path, level):
    expected = cv2.circle(np.zeros(SHAPE, np.float32), (128, 72), 50, 1, -1)
    compress_dwa(expected, tmp_path / "actor.exr", level)
    holdout = draw_matte(tmp_path / "actor.exr", is_holdout=True)
    assert (holdout[expected > 0] == 1).all() and (holdout[expected == 0] <= MIN_MATTE_VALUE).all()


@pytest.mark.parametrize("quality", [60, 75, 95])
@pytest.mark.parametrize("slope", [0, 0.3])
def test_jpeg_file_equals_clean_matte(tmp_path, quality, slope):
    expected = draw_wire(SHAPE, 99.5, slope=slope, is_binary=True)
    cv2.imwrite(tmp_path / "matte.jpg", quantise_samples(expected), [cv2.IMWRITE_JPEG_QUALITY, quality])
    assert np.array_equal(draw_matte(tmp_path / "matte.jpg") > MIN_MATTE_VALUE, expected > 0)


@pytest.mark.parametrize("name", ["jpeg-75", "h264", "haze", "grain", "lift"])
def test_faint_wire_survives_noise_removal(tmp_path, name):
    faint = draw_wire(SHAPE, 180, 14, -0.3, opacity=0.06, blur=2)
    solid = draw_wire(SHAPE, 70, is_binary=True)
    mask = draw_matte(write_degraded(tmp_path / "matte", np.maximum(solid, faint), name)) > MIN_MATTE_VALUE
    assert mask[faint > 0.04].all() and not mask[(faint == 0) & (solid == 0)].any()


@pytest.mark.parametrize("seed", range(6))
def test_clean_soft_mattes_are_unchanged(seed):
    random = np.random.default_rng(seed)
    for _ in range(25):
        wires = [
            draw_wire(
                SHAPE,
                random.uniform(0, 256),
                thickness=random.choice([0.4, 1, 2, 6, 20]),
                slope=random.choice([0.01, 0.1, 1, 3]) * random.uniform(-1, 1),
                opacity=random.choice([0.01, 0.03, 0.1, 0.3, 1]),
                blur=random.choice([0, 0.6, 2, 6]),
            )
            for _ in range(random.integers(1, 4))
        ]
        matte = np.float32(np.maximum.reduce(wires))
        for pixels in (matte, matte.astype(np.float16), quantise_samples(matte)):
            patch = Patch(pixels)
            assert clean_matte(patch, DISPLAY) is patch and fill_solid_areas(patch) is patch


def test_tight_data_window_is_not_lifted_black():
    patch = Patch(np.full((144, 20), 0.05, np.float32), 100, 0)
    assert clean_matte(patch, DISPLAY) is patch


def test_semi_transparent_holdout_is_not_lifted_black():
    pixels = np.zeros(SHAPE, np.float32)
    pixels[:, 60:], pixels[:, 200:] = 0.2, 1
    patch = Patch(pixels)
    assert clean_matte(patch, DISPLAY) is patch


@pytest.mark.parametrize("name", ["jpeg-75", "haze", "legal-8"])
def test_render_with_degraded_mattes_equals_clean_render(tmp_path, name):
    shot = make_shot(tmp_path, 3)
    actor = cv2.circle(np.zeros((64, 128), np.float32), (72, 30), 18, 1, -1)
    write_image(tmp_path / "actor.exr", actor)
    assert_cli_succeeds(*shot.get_render_arguments(), "--holdout", tmp_path / "actor.exr", "--frames", 1002)
    paths = [write_degraded(tmp_path / f"noisy.{frame}", hole, name) for frame, hole in shot.holes.items()]
    options = "--matte", paths[0], "--holdout", write_degraded(tmp_path / "noisy_actor", actor, name)
    assert_cli_succeeds("render", shot.get_path("plate"), *options, "-o", shot.get_path("out"), "--frames", 1002)
    assert np.array_equal(read_image(shot.get_path("out", 1002)), shot.read("clean", 1002))
