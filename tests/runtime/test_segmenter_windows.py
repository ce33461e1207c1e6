"""The segmenter on windows of a frame, and the ridges of its maps."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unwire.imaging.window import Patch, Window
from unwire.imaging.wire_maps import WireMaps, trace_ridges
from unwire.runtime import segmenter


def make_image():
    pixels = np.random.default_rng(0).normal(0.4, 0.005, (70, 150, 3)).astype(np.float32)
    pixels[:, 100:103] = 0.02
    return pixels


@pytest.mark.parametrize("max_tile_size", [768, 64])
def test_maps_are_aligned_with_the_window_and_zero_outside_the_image(monkeypatch, max_tile_size):
    monkeypatch.setattr(segmenter, "_MAX_TILE_SIZE", max_tile_size)
    maps = segmenter.load_bundled_segmenter().segment_window(Patch(make_image(), -20, 5), Window(10, 0, 140, 60))
    assert not maps.wire[:5].any()
    assert not maps.wire[:, 120:].any()
    assert trace_ridges(maps)[0].points[:, 0] == pytest.approx(81.5, abs=1)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e38])
def test_invalid_pixels_affect_only_themselves(value):
    pixels = make_image()
    pixels[30:33] = value
    maps = segmenter.load_bundled_segmenter().segment_window(Patch(pixels))
    assert not maps.centreline[30:33].any()
    assert np.isfinite([maps.wire, maps.centreline, maps.width]).all()
    assert np.median(trace_ridges(maps)[0].points[:, 0]) == pytest.approx(101.5, abs=1)


@pytest.mark.parametrize("shape", [(1, 1, 3), (3, 40, 1), (33, 2, 4)])
def test_any_size_and_channel_count_is_accepted(shape):
    maps = segmenter.load_bundled_segmenter().segment_window(Patch(np.full(shape, 0.2, np.float32)))
    assert maps.wire.shape == shape[:2]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.floats(0, np.pi), st.floats(0.7, np.pi - 0.7))
def test_crossing_lines_give_one_straight_ridge_each(angle, separation):
    y, x = np.mgrid[:80, :80] - 39.5
    angles = np.array([angle, angle + separation])[:, None, None]
    lines = np.exp(-((y * np.cos(angles) - x * np.sin(angles)) ** 2) / 2)
    nearest = angles.ravel()[lines.argmax(0)]
    planes = np.float32([lines.max(0), np.cos(2 * nearest), np.sin(2 * nearest), np.full(x.shape, 3)])
    ridges = trace_ridges(WireMaps(Window(-40, -40, 80, 80), planes[0], planes[0], planes[1:3], planes[3]))
    assert len(ridges) == 2
    for ridge in ridges:
        distances = np.abs(ridge.points @ [-np.sin(angles.ravel()), np.cos(angles.ravel())])
        assert distances.max(0).min() < 1.5
        assert ridge.length > 70
