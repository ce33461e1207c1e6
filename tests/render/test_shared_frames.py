"""Groups share one masked frame, and get the same data as if each had its own."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.roto.factories import make_rectangle, make_spline
from tests.shots import make_shot
from unwire.imaging.masks import merge_masks
from unwire.imaging.window import Patch
from unwire.plates.colour import find_encoding
from unwire.render import render
from unwire.render.shared_frames import SummarisedFrame
from unwire.render.wire_masks import WireMasks
from unwire.shot import Element, FrameRange, Holdout, Paint, Settings, Shot, Wire


@settings(derandomize=True, deadline=None, max_examples=25, database=None)
@given(st.integers(0, 9999), st.sampled_from(["linear", "sRGB"]))
def test_derived_frame_equals_one_built_with_the_holdout(seed, colourspace):
    rng = np.random.default_rng(seed)
    colour = Patch(rng.random((*rng.integers(30, 600, 2), 3)).astype(np.float16), *rng.integers(-300, 300, 2).tolist())
    colour.pixels[7, 9] = np.nan
    hole, holdout = (
        Patch(
            rng.random(rng.integers(21, 300, 2)) < 0.6,
            colour.x + int(rng.integers(-20, colour.window.width)),
            colour.y + int(rng.integers(-20, colour.window.height)),
        )
        for _ in range(2)
    )
    shared, expected = (
        SummarisedFrame(lambda: colour, find_encoding(colourspace), mask, None)
        for mask in (hole, merge_masks([hole, holdout]))
    )
    derived = shared.apply_delta(shared.compute_delta(holdout))
    assert np.array_equal(derived.invalid_bits, expected.invalid_bits)
    assert derived.mean_colour == pytest.approx(expected.mean_colour, rel=1e-4)
    for level, expected_level in zip(derived.pyramid, expected.pyramid, strict=True):
        assert level.window == expected_level.window and np.array_equal(level.pixels, expected_level.pixels)


def test_many_groups_mask_each_frame_once(tmp_path):
    files = make_shot(tmp_path, 6)
    wires = [
        Wire(
            f"wire{x}",
            make_spline((x, 20), (x, 40), width=1),
            lifetime=FrameRange(1001 + x % 3),
            holdout=Holdout(shapes=Paint((Element(make_rectangle(x - 2, 28, x + 2, 32)),))),
        )
        for x in range(2, 126, 5)
    ]
    settings = Settings(grow=0, removal="all", engine="dobi", quality="draft")
    shot = Shot(files.get_path("plate"), output=files.get_path("clean"), settings=settings, wires=wires)
    with mock.patch.object(WireMasks, "build_holes", autospec=True, side_effect=WireMasks.build_holes) as build_holes:
        render(shot, threads=1, frames=[1003])
    frames = [call.args[1] for call in build_holes.call_args_list]
    assert len(frames) == len(set(frames)) >= 3
