"""Strips: their fit to a wire, and the mapping of pixels, flow and attention between a strip and its tile."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unwire.inpainting.strips import Strip, fit_strip
from unwire.inpainting.tile_output import TileOutput
from unwire.networks.strips import RAFORMER_STRIP_WIDTHS, SLOPE_STEP
from unwire.runtime.raformer import NetworkOutput

Y, X = np.mgrid[:96, :96]
STRIPS = st.builds(
    Strip,
    st.sampled_from(RAFORMER_STRIP_WIDTHS),
    st.integers(10, 40),
    st.integers(0, 64).map(lambda index: index * SLOPE_STEP),
    st.booleans(),
    st.booleans(),
)
seeded = settings(derandomize=True, deadline=None, max_examples=60)


def draw_wire(degrees, radius, offset=0):
    angle = np.radians(degrees)
    return np.abs((X - 47.5) * np.cos(angle) + (Y - 47.5) * np.sin(angle) - offset) < radius


@seeded
@given(st.floats(0, 180), st.floats(1, 12), st.floats(-20, 20))
def test_strip_contains_straight_wire_with_margin(degrees, radius, offset):
    wire = draw_wire(degrees, radius, offset)
    strip = fit_strip(wire, RAFORMER_STRIP_WIDTHS, 8)
    columns = np.flatnonzero(strip.extract_mask(wire).any(axis=0))
    assert strip.extract_mask(wire).sum() == wire.sum()
    assert columns[0] >= 8 and columns[-1] < strip.width - 8
    assert strip.width < 2 * radius * 2**0.5 + 3 + 16 + 16


def test_crossing_wires_take_the_entire_tile():
    assert fit_strip(draw_wire(40, 3) | draw_wire(130, 3), RAFORMER_STRIP_WIDTHS, 8) == Strip()


@seeded
@given(STRIPS)
def test_restore_pixels_inverts_extract_pixels(strip):
    indices = np.arange(96 * 96).reshape(96, 96)
    extracted = strip.extract_pixels(indices)[strip.extract_mask(np.ones((96, 96), bool))]
    assert len(np.unique(extracted)) == len(extracted)
    assert np.array_equal(strip.restore_pixels(strip.extract_pixels(indices)).take(extracted), extracted)


@seeded
@given(STRIPS, st.floats(-3, 3), st.floats(-3, 3))
def test_network_samples_a_strip_where_the_restored_flow_points(strip, flow_x, flow_y):
    torch = pytest.importorskip("torch")
    from unwire.networks.resample import sample_sharply

    coordinates = np.dstack([X, Y, X + Y, np.ones_like(X)]).astype(np.float32)
    flow = np.ones((2, 96, strip.width), np.float32) * np.float32([flow_x, flow_y])[:, None, None]
    references = torch.tensor(strip.extract_pixels(coordinates)).permute(2, 0, 1)[None, None]
    warped, _ = sample_sharply(references, torch.tensor(flow)[None, None], torch.tensor([float(strip.slope)]))
    is_interior = strip.extract_mask((np.minimum(X, Y) >= 10) & (np.maximum(X, Y) < 86))
    is_interior[:, :10] = is_interior[:, -10:] = False
    expected = strip.extract_pixels(coordinates[..., :2] + strip.restore_flow(flow))
    np.testing.assert_allclose(warped[0, 0, :2].permute(1, 2, 0).numpy()[is_interior], expected[is_interior], atol=2e-3)


@pytest.mark.parametrize("degrees", [0, 30, 45, 90, 135])
def test_tile_window_on_the_wire_shows_a_strip_window_on_the_wire(degrees):
    wire = draw_wire(degrees, 3)
    strip = fit_strip(wire, [32], 8)
    kept = strip.extract_mask(wire).reshape(4, 24, 4, 8).any(axis=(1, 3)).reshape(1, 1, 16)
    output = TileOutput(NetworkOutput(None, None, kept, kept, None, None), strip, wire)
    assert output.kept[0, 0][wire.reshape(4, 24, 4, 24).any(axis=(1, 3)).ravel()].all()
    assert not output.kept.all()


@pytest.mark.parametrize("degrees", [10, 40, 65, 100, 150])
def test_training_cuts_the_strip_that_a_render_would(degrees):
    torch = pytest.importorskip("torch")
    from unwire.training.wires.strips import cut_strips

    wire = draw_wire(degrees, 4, 5)
    mask = torch.tensor(wire).float()[None, None]
    ((fields, slope, _),) = cut_strips({"mask": mask}, mask, {32: 1.0})
    strip = fit_strip(wire, [32], 8)
    assert slope.item() == pytest.approx(strip.slope, abs=3 * SLOPE_STEP)
    assert (fields["mask"][0, 0].numpy() == strip.extract_mask(wire)).mean() > 0.93


def test_margin_grows_with_the_width_of_the_hole():
    wire = draw_wire(0, 12)
    assert [fit_strip(wire, RAFORMER_STRIP_WIDTHS, 8, relative).width for relative in (0, 0.5)] == [40, 48]
