import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.roto.factories import (
    CORNER,
    PLATE,
    draw_matte,
    make_corner_points,
    make_geometry,
    make_points,
    make_rectangle,
    make_spline,
)
from unwire.errors import InputError
from unwire.imaging.window import Window
from unwire.roto.chords import Viewport, flatten_curve
from unwire.roto.raster import digest, draw, list_lost_frames
from unwire.shot import Dab, Element, FrameRange, Key, Paint, Point, Shape, Spline, Stroke, TrackedKey, Wire, pose
from unwire.shot.animation import get_shutter_sweep, interpolate_poses


def make_vertical(x):
    return make_points((x, -20), (x, 120))


def test_pixel_centres_are_at_half_integers_and_edges_are_anti_aliased():
    assert draw_matte(make_spline((0, 50.5), (200, 50.5), width=1))[49:52, 100].tolist() == [0, 1, 0]
    assert draw_matte(make_spline((0, 50), (200, 50), width=2.5))[47:53, 100].tolist() == [0, 0.25, 1, 1, 0.25, 0]


@pytest.mark.parametrize("width", [0.4, 1, 3, 12])
@pytest.mark.parametrize("aspect", [1, 2])
def test_diagonal_wire_coverage_equals_area(width, aspect):
    area = math.hypot(140 * aspect, 53) * width + math.pi * width**2 / 4
    pixels = draw_matte(make_spline((30, 20), (170, 73), width=width), geometry=make_geometry(aspect=aspect))
    assert pixels.sum() * aspect == pytest.approx(area, rel=0.02)


def test_width_and_feather_vary_along_the_wire():
    pixels = draw_matte(Spline((Key(1, (Point(0.5, 50, 2, 0), Point(200.5, 50, 10, 8))),)))
    assert pixels[:, [50, 150]].sum(axis=0) == pytest.approx([4 + 2, 8 + 6], abs=0.05)
    assert pixels[52:59, 100] == pytest.approx([1, 0.8, 0.6, 0.4, 0.2, 0, 0], abs=0.01)


def test_start_and_end_caps_are_independent():
    pixels = draw_matte(make_spline((50, 50), (150, 50), width=20, start_cap="square"))
    assert (pixels[40, 40], pixels[50, 39], pixels[40, 159], pixels[50, 158]) == (1, 0, 0, 1)


def test_width_and_feather_are_round_on_an_anamorphic_plate():
    pixels = draw_matte(make_spline((100, 50), (100, 50), width=20, feather=8), geometry=make_geometry(aspect=2))
    assert (pixels[50].sum(), pixels[:, 100].sum()) == pytest.approx((14, 28), abs=0.2)


def test_coordinates_are_relative_to_the_display_window_and_include_overscan():
    geometry = make_geometry(overscan=10, origin=(300, -40))
    patch = draw(make_spline((-50, -5.5), (500, -5.5), width=1), 1, geometry, 0.5)
    assert patch.window.intersect_with(geometry.data) == patch.window
    assert patch.pixels.dtype == np.float32
    assert patch.extract_window(Window(290, -46, 220, 1)).sum() == patch.pixels.sum() == 220


def test_matte_covers_motion_during_the_shutter_interval():
    fast = Spline((Key(0, make_vertical(-200)), Key(2, make_vertical(400))))
    assert draw_matte(fast)[50].tolist() == [0] * 23 + [1] * 154 + [0] * 23
    assert draw_matte(fast, shutter=0)[50].sum() == 4


def test_motion_is_extrapolated_past_tracked_keys_but_not_manual_keys():
    first = Key(1, make_vertical(100))
    assert draw_matte(Spline((first,), (TrackedKey(2, make_vertical(140), 1),)))[50].nonzero()[0][[0, -1]].tolist() == [
        88,
        111,
    ]
    assert draw_matte(Spline((first, Key(2, make_vertical(140)))))[50].nonzero()[0][[0, -1]].tolist() == [98, 111]


def test_hold_key_has_no_motion_blur():
    jump = Spline((Key(1, make_vertical(50), interpolation="hold"), Key(2, make_vertical(150))))
    assert [draw_matte(jump, frame)[50].sum() for frame in (1, 2)] == [4, 4]


POSITIONS = st.lists(st.tuples(st.integers(-200, 400), st.integers(-100, 200)), min_size=2, max_size=4, unique=True)


@settings(derandomize=True, deadline=None, max_examples=20)
@given(POSITIONS, POSITIONS, st.sampled_from(["round", "square", "shape"]), st.sampled_from([1, 2]))
def test_sweep_contains_every_intermediate_pose(start, end, kind, aspect):
    def make_mark(*keys):
        return Shape(keys) if kind == "shape" else Spline(keys, start_cap=kind, end_cap=kind)

    geometry = make_geometry(aspect=aspect)
    moving = make_mark(Key(1, make_points(*start, width=3)), Key(2, make_points(*end, width=3)))
    swept = draw_matte(moving, geometry=geometry)
    for move in get_shutter_sweep(moving, 1, 0.5):
        for fraction in (0, 0.13, 0.5, 0.77, 1):
            instant = make_mark(Key(1, [vertex.to_point() for vertex in interpolate_poses(*move, fraction).outline]))
            assert (draw_matte(instant, geometry=geometry) - swept).max() < 0.3


def test_rotating_wire_does_not_sweep_the_convex_hull():
    rotating = Spline(
        (Key(1, make_points((0, 50), (200, 50), width=2)), Key(2, make_points((0, -110), (200, 210), width=2)))
    )
    assert draw_matte(rotating)[:, [0, 100]].sum(axis=0) == pytest.approx([42, 2.3], abs=0.5)


def test_chord_count_is_bounded_for_large_coordinates():
    far = make_spline((-1e8, -1e8 + 50), (100, 150), (1e8, 1e8 + 50))
    outline = pose(far, 1).outline
    assert len(flatten_curve(outline, outline, False, Viewport((0, 0), (200, 100), 1)).corners) < 100
    assert draw_matte(far)[70].argmax() == pytest.approx(20, abs=2)
    assert draw(make_spline((5000, 0), (1e9, 1e9)), 1, PLATE, 0.5) is None
    assert draw_matte(make_rectangle(-1e9, -1e9, 1e9, 1e9)).min() == 1


def test_patch_is_cropped_to_the_mark():
    assert draw(make_spline((2000, 900), (2100, 910)), 1, make_geometry(4096, 2160), 0.5).pixels.size < 3000


def test_fill_has_subpixel_coverage():
    pixels = draw_matte(make_rectangle(10.25, 20, 30, 40.5))
    assert (pixels[30, 10], pixels[40, 20], pixels[30, 20], pixels.sum()) == (0.25 * 3, 0.5, 1, 19.75 * 20.5)
    assert np.array_equal(draw_matte(make_rectangle(10.25, 20, 30, 40.5, inverted=True)), 1 - pixels)


def test_self_intersecting_shape_has_no_holes_or_seams():
    angles = np.arange(5) * 4 * np.pi / 5
    star = Shape((Key(1, [Point(100 + 48 * np.sin(angle), 50 - 48 * np.cos(angle), **CORNER) for angle in angles]),))
    assert draw_matte(star)[36:45, 85:115].min() == 1


@pytest.mark.parametrize(
    ("shape", "left"),
    [
        (make_rectangle(50, 20, 150, 80, feather=9), 41),
        (make_rectangle(50, 20, 150, 80, feather=-9), 50),
        (make_rectangle(50.3, 20, 150, 80, feather=9), 41.3),
        (make_rectangle(50.7, 20, 150, 80, feather=-9), 50.7),
        (Shape((Key(1, make_corner_points(50, 20, 150, 80), edge=make_corner_points(41, 20, 150, 80)),)), 41),
        (Shape((Key(1, make_corner_points(50, 20, 150, 80, 4), edge=make_corner_points(45, 20, 150, 80)),)), 41),
    ],
)
def test_shape_feather_is_linear(shape, left):
    assert draw_matte(shape)[50, :100] == pytest.approx(np.clip((np.arange(100) + 1 - left) / 10, 0, 1), abs=0.01)


def test_wide_feather_curve_is_linear():
    wide = Shape((Key(1, make_corner_points(150, -500, 900, 500), edge=make_corner_points(-49, -500, 900, 500)),))
    assert draw_matte(wide)[50, :150] == pytest.approx(np.arange(50, 200) / 200, abs=0.01)


@pytest.mark.parametrize("feather", [0, -1])
def test_fast_thin_shape_has_no_gap_or_seam(feather):
    keys = (
        Key(1, make_corner_points(10.3, 10, 14.3, 90, feather)),
        Key(2, make_corner_points(610.3, 10, 614.3, 90, feather)),
    )
    assert draw_matte(Shape(keys))[50, 12:163].min() == 1


def test_strokes_apply_in_order_within_their_lifetimes():
    paint = Paint(
        (
            Element(Stroke((Dab(20, 50), Dab(180, 50)), 10)),
            Element(Stroke((Dab(100, 0), Dab(100, 100)), 40), erase=True, lifetime=FrameRange(2, 2)),
            Element(Stroke((Dab(100, 50),), 10, opacity=0.5)),
        )
    )
    assert draw_matte(paint, 1)[50, [50, 90, 100]].tolist() == [1, 1, 1]
    assert draw_matte(paint, 2)[50, [50, 90, 100]].tolist() == [1, 0, 0.5]


def test_pressure_scales_the_brush_and_hardness_is_the_solid_fraction():
    column = draw_matte(Stroke((Dab(20, 50, 0.5), Dab(180, 50, 0.5)), 40, hardness=0.4))[:, 100]
    assert ((column == 1).sum(), (column > 0).sum()) == (8, 20)


def test_disabled_or_inactive_wire_draws_nothing():
    wire = Wire("a", make_spline((0, 0), (99, 99)), lifetime=FrameRange(1, 2))
    assert draw(wire, 3, PLATE, 0.5) is draw(replace(wire, enabled=False), 1, PLATE, 0.5) is None


def test_lost_wire_raises_with_name_and_frame():
    wire = Wire(
        "left", Spline((Key(1, make_vertical(9)),), (TrackedKey(2, make_vertical(9), 1),)), lifetime=FrameRange(1, 4)
    )
    assert list_lost_frames(wire, range(9)) == [3, 4]
    with pytest.raises(InputError, match='frame 3: wire "left" is lost'):
        draw(wire, 3, PLATE, 0.5)


def find_changed_frames(before, after, shutter=0.5):
    """Return the frames whose digests differ, and assert that exactly those have different pixels."""
    frames = [frame for frame in range(25) if digest(before, frame, 0.5) != digest(after, frame, shutter)]
    redrawn = [f for f in range(25) if not np.array_equal(draw_matte(before, f), draw_matte(after, f, shutter=shutter))]
    assert frames == redrawn
    return frames


def test_edit_changes_only_the_digests_of_affected_frames():
    keyed = Spline([Key(frame, make_vertical(40 + 5 * frame)) for frame in (0, 5, 10, 15, 20)])
    assert find_changed_frames(keyed, keyed.with_key(Key(10, make_vertical(99)))) == list(range(5, 16))
    assert find_changed_frames(keyed, keyed, shutter=1) == list(range(21))
    track = Spline((), [TrackedKey(frame, make_vertical(40 + 5 * frame), 1) for frame in range(25)])
    assert find_changed_frames(track, track.with_key(Key(10, make_vertical(99)))) == [9, 10, 11]
    assert find_changed_frames(track, track.with_track(3, 3, [replace(track.tracked[3], confidence=0.1)], ())) == []
    assert find_changed_frames(Wire("a", keyed), Wire("b", keyed, grow=9)) == []
    dab = Element(Stroke((Dab(9, 9),), 5), lifetime=FrameRange(7, 7))
    assert find_changed_frames(Paint((Element(keyed),)), Paint((Element(keyed), dab))) == [7]
