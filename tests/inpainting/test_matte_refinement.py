"""Which parts of a matte count as objects, and the bundled refiner's contract."""

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.shots import make_texture, make_wire_mask
from unwire.imaging.masks import crop_mask, dilate_mask
from unwire.imaging.window import Patch, Window
from unwire.inpainting.refinement.halos import has_overshoot
from unwire.inpainting.refinement.matte import refine_matte
from unwire.inpainting.refinement.objects import find_objects
from unwire.plates.colour import find_encoding

IMAGE = Window(0, 0, 300, 400)


def find_object_mask(mask):
    objects = find_objects(crop_mask(Patch(mask)))
    return objects.extract_window(IMAGE) if objects else np.zeros_like(mask)


def draw_disc(x, y, radius):
    return np.hypot(*np.ogrid[-y : IMAGE.height - y, -x : IMAGE.width - x]) <= radius


def find_hole(pixels, matte, origin=0):
    colour = Patch(pixels, origin, origin)
    hole = refine_matte(Patch(matte, origin, origin), colour, find_encoding("linear")).hole
    return hole.extract_window(colour.window)


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(st.integers(2, 44), st.floats(-0.5, 0.5))
def test_band_of_constant_width_is_no_object(thickness, slope):
    assert not find_object_mask(make_wire_mask(400, 300, 150, thickness, slope)).any()


def test_crossing_wires_are_no_object():
    assert not find_object_mask(make_wire_mask(400, 300, 150, 14, 0.2) | make_wire_mask(400, 300, 150, 14, -0.2)).any()


@pytest.mark.parametrize("mask", [make_wire_mask(400, 300, 150, 70), draw_disc(150, 200, 9), draw_disc(0, 0, 60)])
def test_pole_or_compact_shape_is_entirely_an_object(mask):
    assert np.array_equal(find_object_mask(mask), mask)


def test_shackle_on_a_wire_is_an_object_and_the_wire_is_not():
    shackle = draw_disc(150, 360, 20)
    objects = find_object_mask(make_wire_mask(400, 300, 150, 8, 0) | shackle)
    assert objects[shackle].all()
    assert not objects[:300].any()


@pytest.fixture(scope="module")
def wire_image():
    """A bright wire over smooth texture, and the pixels that it changes visibly."""
    alpha = cv2.GaussianBlur(make_wire_mask(200, 160, 80, 3).astype(np.float32), (0, 0), 0.8)[..., None]
    return make_texture(200, 160, size=6) * (1 - alpha) + 1.5 * alpha, alpha[..., 0] > 0.03


def test_loose_matte_shrinks_to_the_wire(wire_image):
    pixels, wire = wire_image
    matte = make_wire_mask(200, 160, 83, 28)
    hole = find_hole(pixels, matte)
    assert hole[wire].all()
    assert hole.sum() < 0.55 * matte.sum()


def test_tight_matte_grows_over_the_wire_by_at_most_8_pixels(wire_image):
    pixels, wire = wire_image
    matte = make_wire_mask(200, 160, 81, 2)
    hole = find_hole(pixels, matte)
    assert hole[wire].mean() > 0.99
    assert not hole[~dilate_mask(matte, 8)].any()


@pytest.mark.parametrize("gain", [2**-12, 2**10])
def test_exposure_does_not_change_the_hole(wire_image, gain):
    matte = make_wire_mask(200, 160, 83, 28)
    assert np.array_equal(find_hole(wire_image[0] * gain, matte), find_hole(wire_image[0], matte))


def test_marked_nan_is_replaced_and_does_not_spread(wire_image):
    pixels, wire = wire_image[0].copy(), wire_image[1]
    matte = make_wire_mask(200, 160, 83, 28)
    pixels[100, 95] = np.nan
    pixels[100, 100] = np.inf
    hole = find_hole(pixels, matte, origin=-37)
    assert hole[100, 95] and not hole[100, 100]
    assert hole[wire].all()
    assert hole.sum() < 0.55 * matte.sum()


def test_sharpening_halo_on_a_flat_background_is_in_the_hole():
    wire = make_wire_mask(200, 160, 80, 4)
    pixels = 0.5 - 0.45 * cv2.GaussianBlur(wire.astype(np.float32), (0, 0), 0.7)
    pixels += 0.5 * (pixels - cv2.GaussianBlur(pixels, (0, 0), 2.2))
    assert find_hole(np.dstack([pixels] * 3), wire)[np.abs(pixels - 0.5) > 0.003].all()


def test_strap_is_entirely_in_the_hole_where_it_resembles_the_background():
    background = make_texture(200, 160)
    strap = make_wire_mask(200, 160, 80, 24)
    is_visible = strap & (np.abs(np.arange(200) - 100) > 6)[:, None]
    pixels = np.where(is_visible[..., None], 4 * make_texture(200, 160, seed=1), background)
    assert find_hole(pixels, dilate_mask(strap, 2))[strap].all()


def test_loose_matte_shrinks_to_a_thick_cable():
    alpha = cv2.GaussianBlur(make_wire_mask(200, 160, 80, 16).astype(np.float32), (0, 0), 0.8)[..., None]
    cable = alpha[..., 0] > 0.03
    hole = find_hole(make_texture(200, 160, size=6) * (1 - alpha) + 1.5 * alpha, make_wire_mask(200, 160, 83, 38))
    assert hole[cable].all()
    assert hole.sum() < 1.3 * cable.sum()


@pytest.mark.parametrize("sharpening", [0, 1.5])
def test_overshoot_is_detected_on_a_textured_background_only_if_sharpened(sharpening):
    core = make_wire_mask(96, 96, 48, 5)
    alpha = cv2.GaussianBlur(core.astype(np.float32), (0, 0), 0.6)[..., None]
    # A camera sharpens the encoded values.
    codes = np.sqrt((0.4 + 0.4 * make_texture(96, 96, size=6)) * (1 - alpha) + 0.02 * alpha)
    codes += sharpening * (codes - cv2.GaussianBlur(codes, (0, 0), 1.2))
    assert has_overshoot(codes**2, dilate_mask(core, 1), core, np.zeros_like(core)) == bool(sharpening)
