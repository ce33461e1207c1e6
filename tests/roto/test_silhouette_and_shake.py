import itertools
import math

import numpy as np
import pytest

from tests.roto.factories import (
    draw_matte,
    format_fxs,
    format_fxs_shape,
    get_vertex_position,
    import_wires,
    make_fxs_layer,
    make_fxs_path,
    make_fxs_property,
    make_geometry,
    make_ssf,
)
from unwire.errors import InputError
from unwire.shot import FrameRange, pose

HD = 'width="1920" height="1080" sessionStartFrame="1001"'
HD_PLATE = {"geometry": make_geometry(1920, 1080), "frames": range(1001, 1011)}


def test_the_origin_is_the_centre_and_the_unit_is_the_height():
    shape = format_fxs_shape("a", ["(0.25, -0.1) (0.2,-0.1),(0.25,0)", "(0,0)(0,0)(0,0)"])
    vertex = pose(import_wires(format_fxs(shape, session=HD), **HD_PLATE)[0].source, 1001).outline[0]
    assert (*vertex[:2], *vertex[4:]) == pytest.approx((1230, 432, -54, 0, 0, 108), abs=0.01)
    squeezed = import_wires(format_fxs(shape, session=HD + ' pixelAspect="2"'), make_geometry(1920, 1080, aspect=2))
    assert get_vertex_position(squeezed[0], 1) == pytest.approx((1095, 432), abs=0.01)


def test_session_must_have_the_proportions_of_the_plate():
    text = format_fxs(format_fxs_shape("a"), session=HD)
    assert get_vertex_position(import_wires(text, make_geometry(3840, 2160))[0], 1) == (1920 - 216, 1080 - 216)
    with pytest.raises(InputError, match=r'"a" \(it was drawn on 1920x1080, but the plate is 2048x858'):
        import_wires(text, make_geometry(2048, 858))


def test_bspline_on_a_circle_has_the_analytic_radius():
    ring = [f"({200 / 1080 * math.cos(angle)},{200 / 1080 * math.sin(angle)})" for angle in np.arange(8) * np.pi / 4]
    (result,) = import_wires(format_fxs(format_fxs_shape("a", ring, "Bspline"), session=HD), **HD_PLATE)
    assert math.dist(get_vertex_position(result, 1001), (960, 540)) == pytest.approx(180.47, abs=0.01)


def test_keys_are_relative_to_the_session_start_and_set_the_next_span():
    keys = [
        (f, mode, make_fxs_path([f"({x},0)", "(0,0.1)"]))
        for f, mode, x in ((0, "linear", 0), ("4.0", "hold", 0.1), (8, "linear", 0))
    ]
    (result,) = import_wires(format_fxs(format_fxs_shape("a", keys=keys), session=HD), **HD_PLATE)
    assert [get_vertex_position(result, frame)[0] for frame in (1001, 1003, 1005, 1008, 1009)] == [
        960,
        1014,
        1068,
        1068,
        960,
    ]


def test_hold_opacity_keys_become_a_lifetime():
    opacity = make_fxs_property("opacity", keys=[(0, "hold", 0), (2, "hold", 100), (5, "hold", 0)])
    assert import_wires(format_fxs(format_fxs_shape("a", settings=opacity)))[0].lifetime == FrameRange(3, 5)


def test_layers_transform_from_the_inside_out():
    inner = (
        make_fxs_property("transform.rotate", 90)
        + make_fxs_property("transform.scale", "(2,2)")
        + make_fxs_property("transform.matrix", "")
    )
    slide = [(f, "linear", f"(1,0,0,0, 0,1,0,0, 0,0,1,0, {x},0.1,0,1)") for f, x in ((0, 0), (4, 0.4))]
    text = format_fxs(
        make_fxs_layer(
            "o",
            make_fxs_layer("i", format_fxs_shape("a"), settings=inner),
            settings=make_fxs_property("transform.matrix", keys=slide),
        )
    )
    assert get_vertex_position(import_wires(text, names=["o/i/a"])[0], 3) == pytest.approx(
        (100 + 20 + 20, 50 - 20 + 10)
    )


@pytest.mark.parametrize("cut_index", [0, 1, 2])
def test_subtract_affects_earlier_shapes_of_the_same_layer(cut_index):
    shapes = [format_fxs_shape("first"), format_fxs_shape("second")]
    shapes.insert(cut_index, format_fxs_shape("cut", settings=make_fxs_property("mode", "Subtract")))
    areas = {
        wire.name: draw_matte(wire).sum()
        for wire in import_wires(format_fxs(format_fxs_shape("outside"), make_fxs_layer("l", *shapes)))
    }
    assert areas == {"outside": 400, "first": 400 * (cut_index < 1), "second": 400 * (cut_index < 2)}


@pytest.mark.parametrize(
    ("session", "expected_x"),
    [
        ('width="200" height="100"', 95),
        ('width="100" height="50"', 95),
        ('width="400" height="100"', 95),
        ('width="200" height="100" pixelAspect="1"', 90),
    ],
)
def test_missing_pixel_aspect_is_taken_from_the_plate(session, expected_x):
    (wire,) = import_wires(
        format_fxs(format_fxs_shape("a"), session=f'{session} sessionStartFrame="1"'), make_geometry(aspect=2)
    )
    assert get_vertex_position(wire, 1) == pytest.approx((expected_x, 40))


def test_layer_without_a_properties_element_is_imported():
    layer = f'<Object type="Layer" label="l"><Property id="objects">{format_fxs_shape("b")}</Property></Object>'
    assert [wire.name for wire in import_wires(format_fxs(format_fxs_shape("a"), layer))] == ["a", "b"]


def format_xspline(weight, **options):
    return format_fxs_shape("a", kind="Xspline", **options).replace("<Point>", f'<Point weight="{weight}">')


@pytest.mark.parametrize(
    ("weight", "corner_offset", "middle_offset"), [(-1, 10, 11.875), (0, 10, 10), (1, 20 / 3, 9.076)]
)
def test_xspline_weights(weight, corner_offset, middle_offset):
    """At mid-span, the published blending functions give -0.04688 and 0.54688 at -1, and 0.03320 and 0.68555 at 1."""
    outline = pose(import_wires(format_fxs(format_xspline(weight)))[0].source, 1).outline
    assert outline[0][:2] == pytest.approx((100 - corner_offset, 50 - corner_offset), abs=1e-3)
    midpoints = [(start[1] + end[1]) / 2 + (start[7] + end[5]) * 3 / 8 for start, end in itertools.pairwise(outline)]
    assert min(*midpoints, *(vertex[1] for vertex in outline)) == pytest.approx(50 - middle_offset, abs=0.05)


def test_open_xspline_interpolates_end_points():
    outline = pose(import_wires(format_fxs(format_xspline(1, closed=False)), width=4)[0].source, 1).outline
    assert (*outline[0][:2], *outline[-1][:2]) == pytest.approx((90, 40, 90, 60))


def format_corner_pin(corners):
    names = ("ul", "ur", "lr", "ll")
    return "".join(
        make_fxs_property(f"transform.pin_{name}", f"({x},{y})") for name, (x, y) in zip(names, corners, strict=True)
    )


@pytest.mark.parametrize("aspect", [1, 2])
@pytest.mark.parametrize("seed", range(4))
def test_corner_pin_maps_the_image_corners_to_the_pins(seed, aspect):
    square = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
    pins = square + np.random.default_rng(seed).uniform(-0.2, 0.2, (4, 2))
    corners = [f"({x},{y})" for x, y in (square - 0.5) * (2 * aspect, 1)]
    shapes = [format_fxs_shape(str(index), [corner, "(0,0)"]) for index, corner in enumerate(corners)]
    wires = import_wires(
        format_fxs(make_fxs_layer("l", *shapes, settings=format_corner_pin(pins))), make_geometry(aspect=aspect)
    )
    assert np.array([get_vertex_position(wire, 1) for wire in wires]) == pytest.approx(pins * (200, 100), abs=1e-3)


def test_animated_corner_pin_applies_to_child_layers():
    keys = [(0, "linear", "(1,0)"), (4, "linear", "(1,0.4)")]
    child = make_fxs_layer(
        "child",
        format_fxs_shape("a", ["(0,0)", "(-0.1,0.1)"]),
        settings=make_fxs_property("transform.position", "(1,-0.5)"),
    )
    (wire,) = import_wires(
        format_fxs(make_fxs_layer("camera", child, settings=make_fxs_property("transform.pin_ur", keys=keys)))
    )
    assert [get_vertex_position(wire, frame) for frame in (1, 3, 5)] == [(200, 0), (200, 20), (200, 40)]


def test_open_shape_requires_a_width():
    text = format_fxs(format_fxs_shape("a", ["(-0.5,0)", "(0,0)", "(0.5,0)"], "Bspline", closed=False))
    with pytest.raises(InputError, match=r'"a" \(.*--width'):
        import_wires(text)
    assert draw_matte(import_wires(text, width=6)).sum() == pytest.approx(600 + 9 * math.pi, rel=0.01)


@pytest.mark.parametrize(
    ("shape", "reason"),
    [
        (format_fxs_shape("bad", kind="Magnetic"), "Magnetic; export it for Nuke"),
        (format_xspline(2).replace('"a"', '"bad"'), "range -1 to 1"),
        (format_fxs_shape("bad", ["(0,25,-0,1)", "(0,0)"]), "4 numbers"),
        (format_fxs_shape("bad", settings=make_fxs_property("mode", "Difference")), "its mode"),
        (
            format_fxs_shape("bad", settings=make_fxs_property("opacity", keys=[(0, "easein", 0), (5, "linear", 100)])),
            "ease",
        ),
        (format_fxs_shape("bad", settings=make_fxs_property("transform.pin_ul", "(0.9,0.9)")), "not a convex"),
        (
            format_fxs_shape(
                "bad",
                settings=make_fxs_property("transform.pin_ul", "(0.1,0)") + make_fxs_property("transform.rotate", 9),
            ),
            "order",
        ),
        (
            format_fxs_shape("bad", keys=[(f, "linear", make_fxs_path(["(0,0)"] * f)) for f in (2, 3)]),
            "differ in length",
        ),
        (make_fxs_layer("l", format_fxs_shape("bad"), settings=make_fxs_property("invert", "True")), "inverted"),
    ],
    ids=lambda text: text[-12:],
)
def test_unsupported_shape_is_named(shape, reason):
    with pytest.raises(InputError, match=rf'bad" \(.*{reason}'):
        import_wires(format_fxs(shape))


def test_shake_shapes_are_y_up_and_linear_between_keys():
    (result,) = import_wires(make_ssf("left wire"))
    assert (result.name, get_vertex_position(result, 3), draw_matte(result, 3, shutter=0).sum()) == (
        "left wire",
        (40, 90),
        400,
    )


def format_shake_stack(*colours):
    """Coincident squares with the given (name, colour value, alpha)."""
    shapes = (
        make_ssf(name)
        .partition("num_shapes 1\n")[2]
        .replace("color_a 1.0", f"color_r {value}\ncolor_g {value}\ncolor_b {value}\ncolor_a {alpha}")
        for name, value, alpha in colours
    )
    return f"shake_shape_data 4.0\nnum_shapes {len(colours)}\n{''.join(shapes)}"


@pytest.mark.parametrize("direction", [1, -1])
@pytest.mark.parametrize("alpha", [0.0, 1.0])
def test_black_shake_shape_is_a_hole(direction, alpha):
    wires = import_wires(format_shake_stack(*[("wire", 1.0, 1.0), ("hole", 0.0, alpha)][::direction]))
    assert {wire.name: draw_matte(wire, 3, shutter=0).sum() for wire in wires} == {"wire": 0}


def test_black_shake_shape_between_white_ones_is_rejected():
    with pytest.raises(InputError, match=r'"hole" .*order is not known'):
        import_wires(format_shake_stack(("a", 1, 1), ("hole", 0, 1), ("b", 1, 1)))


def test_shake_coordinates_are_pixels_of_the_source_format():
    assert get_vertex_position(import_wires(make_ssf(), make_geometry(aspect=2))[0], 3) == (40, 90)
    assert get_vertex_position(import_wires(make_ssf(), drawn_on=(100, 50))[0], 3) == (80, 80)


def test_truncated_shake_file_is_rejected():
    for length in (-9, make_ssf().rindex("key_time"), 40):
        with pytest.raises(InputError, match=r"numbers for 4 vertices|num_key_times|num_shapes"):
            import_wires(make_ssf()[:length])
