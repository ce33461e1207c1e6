"""Dense flow and interpolation."""

import numpy as np
import pytest

from tests.paint.scenes import draw_actor, map_to_actor
from unwire.imaging.flow.estimation import estimate_flow
from unwire.imaging.flow.image import add_grid, create_flow_image
from unwire.imaging.interpolation import interpolate_membrane


def test_flow_under_a_moving_mask_is_that_of_the_picture():
    images, masks = [], []
    for time, left in ((0, 90), (1, 70)):
        masks.append(np.zeros((128, 192), bool))
        masks[-1][:, left : left + 10] = True
        images.append(create_flow_image(draw_actor(time)[0] * ~masks[-1][..., None], masks[-1], 0.05))
    x, y = add_grid(estimate_flow(*images)).transpose(2, 0, 1) + 0.5
    local = draw_actor(0)[1]
    errors = np.abs(map_to_actor(1, x, y) - local)
    assert errors[masks[0] & (np.abs(local) < 32)].mean() < 0.3


@pytest.mark.parametrize("seed", range(8))
def test_membrane_keeps_known_values_and_stays_within_their_range(seed):
    rng = np.random.default_rng(seed)
    shape = rng.integers(1, 50, 2)
    values, is_known = rng.uniform(2, 3, (*shape, 3)).astype(np.float32), rng.random(shape) < rng.random() ** 3
    is_known[0, 0] = True
    result = interpolate_membrane(values * is_known[..., None], is_known.astype(np.float32))
    assert np.array_equal(result[is_known], values[is_known])
    assert result.min() > 1.999 and result.max() < 3.001
