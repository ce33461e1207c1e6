import cv2
import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from unwire.imaging.window import Window
from unwire.training.masks import sample_mask

few_examples = settings(max_examples=30, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 10**6)
kinds = st.sampled_from(["wire", "polygon"])
WINDOW = Window(-100, -100, 200, 200)


def sample_masks(kind, moving, count=40):
    return [sample_mask(kind, np.random.default_rng(seed), moving=moving) for seed in range(count)]


@few_examples
@given(kinds, seeds)
def test_mask_starts_near_the_origin_and_a_static_mask_does_not_move(kind, seed):
    mask = sample_mask(kind, np.random.default_rng(seed), moving=False)
    assert mask.rasterise_window(Window(-48, -48, 96, 96), 0).any()
    np.testing.assert_array_equal(mask.rasterise_window(WINDOW, 0), mask.rasterise_window(WINDOW, 9))


@few_examples
@given(kinds, seeds, st.integers(0, 100), st.integers(0, 100))
def test_tile_matches_the_full_mask_except_at_edges(kind, seed, x, y):
    mask = sample_mask(kind, np.random.default_rng(seed), moving=True)
    tile = Window(x - 100, y - 100, 96, 96)
    differing = mask.rasterise_window(tile, 1) != mask.rasterise_window(WINDOW, 1)[tile.get_slices_in(WINDOW)]
    assert not cv2.erode(differing.view(np.uint8), np.ones((3, 3), np.uint8), borderValue=0).any()


def test_wires_are_long_and_thin_and_polygons_are_not():
    def get_aspect_ratio(mask):
        return max(sides := cv2.minAreaRect(mask.shapes[0].outline)[1]) / min(sides)

    assert np.median([get_aspect_ratio(mask) for mask in sample_masks("wire", False)]) > 10
    assert np.median([get_aspect_ratio(mask) for mask in sample_masks("polygon", False)]) < 2


def test_wires_sag_and_taper():
    sides = np.array([np.split(mask.shapes[0].outline, 2) for mask in sample_masks("wire", False)])
    centres = (sides[:, 0] + sides[:, 1, ::-1]) / 2
    widths = np.linalg.norm(sides[:, 0] - sides[:, 1, ::-1], axis=2)
    assert np.median(np.linalg.norm((centres[:, 0] + centres[:, -1]) / 2 - centres[:, 4], axis=1)) > 5
    assert np.median(np.abs(np.log(widths[:, 0] / widths[:, -1]))) > 0.2


def test_moving_wires_swing_smoothly_and_their_blur_widens_them():
    rotated_count = widened_count = 0
    for mask in sample_masks("wire", True):
        shape = mask.shapes[0]
        steps = np.diff([shape.get_outline(time)[4] for time in range(4)], axis=0)
        assert np.abs(np.diff(steps, axis=0)).max() < 6, "Algorithm 1 read literally would jump on every frame"
        rotated_count += np.ptp(shape.get_outline(5) - shape.get_outline(0), axis=0).max() > 3
        sharp = type(mask)(tuple(type(shape)(**vars(original) | {"shutter": 0}) for original in mask.shapes))
        widened_count += mask.rasterise_window(WINDOW, 0).sum() > 1.05 * sharp.rasterise_window(WINDOW, 0).sum()
    assert rotated_count > 15
    assert widened_count > 10
