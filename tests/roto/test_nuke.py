import math

import numpy as np
import pytest

from tests.roto.factories import (
    draw_matte,
    format_nuke_curve,
    format_nuke_layer,
    format_nuke_node,
    format_nuke_square,
    get_vertex_position,
    import_wires,
    make_geometry,
    make_stroke,
    make_wire,
)
from unwire.errors import InputError
from unwire.shot import FrameRange, Stroke, pose


def sample_x(frames, x, form="p"):
    (result,) = import_wires(
        format_nuke_node(format_nuke_curve("a", f"{x} 50", "180 50", form=form)), frames=range(1, 101)
    )
    return [get_vertex_position(result, frame)[0] for frame in frames]


def format_matrix(*rows):
    """Return a transform with only the extra matrix set."""
    return "t " + "0 " * 9 + "1 " * 3 + "0 " * 7 + " ".join(map(str, np.ravel(rows)))


def test_default_keys_give_the_values_measured_in_nuke():
    assert sample_x([25, 75], "{{1 0} {50 20} {100 100 7 1 7 1}}") == pytest.approx([4.3055, 54.4697], abs=1e-4)


@pytest.mark.parametrize(
    ("x", "form", "expected"),
    [
        ("{{1 10 0 1 0 1 258} {5 50} {9 10}}", "p", [10, 30, 50, 30]),
        ("{{1 10 0 1 0 1 257} {5 50} {9 10}}", "p", [10, 10, 50, 50]),
        ("{{1 10 0 1 0 1 515} {5 50} {9 10}}", "p", [10, 35, 50, 35]),
        ("{{1 10 -} {3} {5 50 -}}", "p", [10, 10, 50, 50]),
        ("{r {{{1 10 -} 6} {{7 X41A00000 -} 999999}}}", "p", [10, 10, 10, 20]),
        ("{{x 2 {10 -}} 0x41a00000 {30}}", "px {1 3 5 7}", [10, 10, 20, 30]),
        ("{{12 -}}", "px {1 3 5 7}", [12] * 4),
    ],
)
def test_key_syntaxes(x, form, expected):
    assert sample_x([1, 3, 5, 7], x, form) == pytest.approx(expected)


def test_linear_motion_has_two_keys_and_step_has_no_blur():
    (straight,) = import_wires(format_nuke_node(format_nuke_curve("a", "{{2 10} {8 70}} 10", "99 99")))
    assert [key.frame for key in straight.source.keys] == [2, 8]
    (step,) = import_wires(format_nuke_node(make_wire(transform="t 0 0 0 0 {{1 0 0 1 0 1 257} {5 40}}")))
    assert [draw_matte(step, frame)[:, 100].sum() for frame in (4, 5)] == [10, 10]


def test_reversing_spline_matches_nuke_on_every_frame():
    (result,) = import_wires(format_nuke_node(format_nuke_curve("a", "{{1 0} {10 90}} 10", "{{1 100} {10 10}} 20")))
    assert [get_vertex_position(result, frame)[0] for frame in range(1, 11)] == pytest.approx(range(0, 100, 10))


def test_transforms_apply_from_the_shape_outwards():
    shape = format_nuke_curve("a", "20 10", "30 10", transform="t 10 10 0 0 0 0 0 0 0 2 2")
    rotated = format_nuke_layer("inner", shape, transform="t 10 10 0 0 0 0 0 0 90")
    (result,) = import_wires(
        format_nuke_node(format_nuke_layer("outer", rotated, transform="tx {1 11} 0 0 0 {0 100} 5"))
    )
    assert get_vertex_position(result, 1) == pytest.approx((10, 100 - 35))
    assert get_vertex_position(result, 7) == pytest.approx((70, 100 - 35))


def test_skew_comes_after_scale():
    (result,) = import_wires(
        format_nuke_node(format_nuke_curve("a", "0 10", "9 9", transform="t 0 0 0 0 0 0 0 0 0 1 2 1 0.5"))
    )
    assert get_vertex_position(result, 1) == pytest.approx((10, 80))


def test_perspective_applies_between_control_points():
    arch = make_wire().replace("{20 50} {} {}", "{20 50} {40 60} {-40 60}")
    matrix = np.array([[1, 0, 0, 7], [0, 1, 0, -3], [0, 0, 1, 0], [0.004, 0.001, 0, 1]])
    (result,) = import_wires(format_nuke_node(format_nuke_layer("track", arch, transform=format_matrix(*matrix))))
    x, y, _, w = matrix @ [100, 95, 0, 1]
    assert min(math.dist(vertex[:2], (x / w, 100 - y / w)) for vertex in pose(result.source, 1).outline) < 0.001


def test_width_feather_and_caps():
    text = format_nuke_node(
        format_nuke_curve("a", "{a osw 0.5 osf 2} 20 50", "180 50", attributes="osw 8 osf 1 osee 1")
    )
    spline = import_wires(text)[0].source
    assert [(point.width, point.feather) for point in spline.keys[0].points] == [(4, 3), (8, 1)]
    assert (spline.start_cap, spline.end_cap) == ("round", "square")
    assert [point.width for point in import_wires(text, width=5)[0].source.keys[0].points] == [5, 5]


def test_anamorphic_plate_with_overscan():
    geometry = make_geometry(aspect=2, overscan=10, origin=(5, 7))
    pixels = draw_matte(
        import_wires(format_nuke_node(format_nuke_curve("a", "-4 -50", "-4 50", attributes="osw 8")), geometry),
        geometry=geometry,
    )
    assert pixels[115, :10].tolist() == [0, 0, 0, 0, 1, 1, 1, 1, 0, 0]
    assert pixels[:, 5].nonzero()[0][0] == 10 + 50 - 4
    with pytest.raises(InputError, match=r'"Roto1/wire".*anamorphic'):
        import_wires(format_nuke_node(make_wire(transform="t 0 0 0 0 0 0 0 0 5")), geometry)


@pytest.mark.parametrize(
    ("rule", "lifetime"), [(0, (None, None)), (1, (None, 6)), (2, (3, 3)), (3, (3, None)), (4, (3, 6))]
)
def test_lifetimes(rule, lifetime):
    assert import_wires(format_nuke_node(make_wire(attributes=f"ltn 3 ltm 6 ltt {rule}")))[0].lifetime == FrameRange(
        *lifetime
    )


def test_opacity_visibility_and_alpha_multiply():
    blink = "vis {{1 1 0 1 0 1 257} {3 0} {5 1}}"
    result = import_wires(
        format_nuke_node(format_nuke_layer("l", make_wire(attributes="opc 0.5 a 0.5"), attributes=blink))
    )
    assert [draw_matte(result, frame).max() for frame in (2, 3, 4, 5)] == [0.25, 0, 0, 0.25]


def test_inversion_and_feather():
    pixels = draw_matte(import_wires(format_nuke_node(format_nuke_square("a", attributes="inv 1 fx 9 fy 9"))))
    assert pixels[50, [10, 85, 100]] == pytest.approx([1, 0.5, 0])
    assert draw_matte(import_wires(format_nuke_node(format_nuke_square("a", attributes="fo 0 fx 9 fy 9")))).sum() == 400


@pytest.mark.parametrize("attributes", ["bm 12", "a 0", "src 2"])
def test_subtracting_shape_affects_only_lower_shapes_in_the_same_node(attributes):
    text = format_nuke_node(make_wire("other"), name="Roto2") + format_nuke_node(
        make_wire("above"),
        format_nuke_layer("l", format_nuke_square("cut", attributes=attributes)),
        make_wire("under"),
        knobs="inputs 0",
    )
    assert {result.name: draw_matte(result)[50, 100] for result in import_wires(text)} == {
        "other": 1,
        "above": 1,
        "under": 0,
    }
    assert draw_matte(import_wires(text, names=["under"]))[50, [50, 100]].tolist() == [1, 0]
    assert draw_matte(import_wires(text, names=["under"], without=["cut"]))[50, 100] == 1


def test_strokes_of_a_layer_form_one_wire():
    strokes = [
        make_stroke(f"Brush{f}", "20 50 0.5", "180 50 0.5", attributes=f"bs 10 h 1 ltt 2 ltn {f}") for f in (1, 2)
    ]
    pressed = make_stroke("pressed", "20 20 0.5", "180 20 0.5", attributes="bs 10 h 1 ds 1 ltt 2 ltn 3")
    (result,) = import_wires(format_nuke_node(format_nuke_layer("paint", pressed, *strokes)))
    assert result.name == "paint"
    assert all(isinstance(element.mark, Stroke) for element in result.source.elements)
    assert [draw_matte(result, frame)[:, 100].sum() for frame in (1, 2, 3, 4)] == [10, 10, 5, 0]


def test_stroke_moves_with_parent_layer():
    result = import_wires(
        format_nuke_node(
            format_nuke_layer(
                "l", make_stroke("dot", "20.5 49.5", attributes="bs 2 h 1"), transform="t 0 0 0 {{1 0} {9 80}}"
            )
        )
    )
    assert draw_matte(result, 5, shutter=0)[50].argmax() == 60


def test_bspline_applies_repeats_and_weights():
    def measure_corner(attributes):
        shape = format_nuke_curve("a", f"{{a {attributes}}} 0 0", "60 0", "60 60", "0 60", closed=True, basis="bspline")
        return min(
            math.dist(vertex[:2], (0, 100))
            for vertex in pose(import_wires(format_nuke_node(shape))[0].source, 1).outline
        )

    assert measure_corner("t 1 te") == pytest.approx(math.hypot(10, 10))
    assert measure_corner("t 2") == pytest.approx(math.hypot(60 / 18, 60 / 18), abs=1e-3)
    assert measure_corner("rp 3") == 0


def test_nuke_text_exported_by_silhouette():
    shape = "{curvegroup s 512 bezier {{cc {f 32} {p {} {0.1 0.2} {} {} {0.5 0.2} {}}} idem} {a osw 3}}"
    matrix = format_matrix([100, 0, 0, 100], [0, -100, 0, 50], [0, 0, 1, 0], [0, 0, 0, 1])
    text = f"Roto {{\ncurves\n{{{{{{v 1.2}} {{f 0}} {{n {{layer Top {{f 0}} {{a}} {{{matrix}}} {shape}}}}}}}}}\n}}"
    assert pose(import_wires(text)[0].source, 1).outline[0][:3] == pytest.approx((110, 70, 3))


NUKE_6 = """RotoPaint { curves {AnimTree: "" { Version: 1.2 Node: { NodeName: "Root" { NodeType: 1
 Transform: 0 0 S 2 1 0 11 100 0 S 0 0 S 0 0 S 0 1 S 0 1 S 0 0 S 0 480 S 0 270 NumOfAttributes: 1 "vis" S 0 1 }
 NumOfChildren: 1 Node: { NodeName: "old wire" { NodeType: 3 CurveGroup: "" {
  Transform: 0 0 S 1 5 0 S 1 5 0 S 0 0 S 0 1 S 0 1 S 0 0 S 0 0 S 0 0
  CubicCurve: "" { Type: 0 Flag: 8192 Dim: 2 NumOfPoints: 6 0 S 0 0 S 0 0 0
   0 S 1 5 10 L 0 4096 0.5 2 0 0 "" 0 2 "" 1 20 0 1 9 1 256 0 "" 11 70 9 1 0 1 256 0 70 0
   0 S 0 0 S 0 0 0 0 S 0 0 S 0 0 0 0 S 0 90 S 0 90 0 0 S 0 0 S 0 0 0 }
  NumOfAttributes: 2 "ltt" S 0 3 "ltn" S 0 2 } } NumOfChildren: 0 } } } } }"""


def test_nuke_6_text():
    (result,) = import_wires(NUKE_6)
    assert (result.name, result.lifetime, get_vertex_position(result, 3)) == ("old wire", FrameRange(2), (30, 70))
    with pytest.raises(InputError, match=r"old wire.*expression"):
        import_wires(NUKE_6.replace('0 0 "" 0 2', '0 0 "frame*2" 0 2'))
    with pytest.raises(InputError, match=r"old wire.*shorter than its count"):
        import_wires(NUKE_6.replace("NumOfPoints: 6", "NumOfPoints: 9"))


@pytest.mark.parametrize(
    ("shape", "reason"),
    [
        (format_nuke_curve("bad", "{=frame*2 5} 0", "9 9"), "a point is an expression"),
        (make_wire("bad", attributes='osw {"=[exec ls]" 5}'), "its width is an expression"),
        (
            format_nuke_layer("l", make_wire("bad"), transform="t 0 0 0 {=Tracker1.translate 0}"),
            'layer "l" is an expression',
        ),
        (format_nuke_layer("l", make_wire("bad"), transform="t 0 0 0 1,5"), "'1,5' where a number should be"),
        (make_wire("bad", transform="t 0 0 0 0 0 0 30"), "rotates in 3D"),
        (
            make_wire("bad", transform=format_matrix(*np.diag([2, 2, 1, 1])).replace("t 0 0 0 0", "t 0 0 0 5")),
            "whose order",
        ),
        (make_wire("bad", transform=format_matrix(*np.eye(4)[:3], [-0.01, 0, 0, 1])), "infinity"),
        (make_wire("bad", attributes="bm 13"), "blending mode"),
        (make_wire("bad", attributes="inv 1"), "inverted"),
        (make_wire("bad", attributes="osw 0"), "no width"),
        (make_wire("bad", attributes="osw opc 1"), "not pairs|cannot be read"),
        (format_nuke_curve("bad", "{{1 0 0 1 9 1 260} {9 5}} 0", "9 9"), "adjusted tangents"),
        (format_nuke_curve("bad", "{{5 0} {1 5}} 0", "9 9"), "out of order"),
        (format_nuke_curve("bad", "x7fc00000 0", "9 9"), "where a number should be"),
        (format_nuke_curve("bad", "1e30 0", "9 9"), "out of range"),
        (format_nuke_curve("bad", "{1 2} 0", "9 9", form="px {1 2 3}"), "fewer keys"),
        (format_nuke_curve("bad", "{r {{{1 0 -} 2000000000}}} 0", "9 9"), "the limit is 1,000,000"),
        (format_nuke_curve("bad", "{{x 2000000000 {1 -}}} 0", "9 9", form="px {1 2}"), "the limit is 1,000,000"),
        (make_stroke("bad", "1 1", "9 9", attributes="we 0.5"), "write-on"),
        ("{hologram bad {a}}", "unknown kind"),
    ],
    ids=lambda text: text[-20:],
)
def test_unsupported_shape_is_named_and_others_can_be_selected(shape, reason):
    text = format_nuke_node(make_wire("good"), shape)
    with pytest.raises(InputError, match=rf'cannot import "Roto1/(l/)?bad" \(.*({reason}).*--shape'):
        import_wires(text)
    assert [result.name for result in import_wires(text, names=["good"])] == ["good"]


def test_expression_on_an_unused_attribute_is_accepted():
    assert draw_matte(import_wires(format_nuke_node(make_wire(attributes="r {=parent.tint 1}")))).max() == 1


def test_other_nodes_are_ignored():
    sticky = 'StickyNote {\n label "Roto \\{ curves \\"{\\" 5\' ]"\n name curves\n}\n'
    roto = format_nuke_node(make_wire())
    text = f"#! nuke -nx {{\nversion 15.1 v3\n{sticky}Group {{\n name G\n}}\n{roto}end_group\n{roto}"
    assert [result.name for result in import_wires(text)] == ["G/Roto1/wire", "Roto1/wire"]


def test_animation_outside_the_plate_range_is_imported():
    shape = format_nuke_curve("a", "{{1 0} {101 100}} 50", "180 50", attributes="ltt 4 ltn 5 ltm 90")
    (result,) = import_wires(format_nuke_node(shape), frames=range(1010, 1021), offset=1000)
    assert [get_vertex_position(result, frame)[0] for frame in (1005, 1015, 1090)] == pytest.approx([4, 14, 89])
    assert result.lifetime == FrameRange(1005, 1090)


def test_unsupported_keys_outside_the_plate_give_a_note():
    notes = []
    shape = format_nuke_curve("a", "{{1 0 0 1 0 1 258} {21 20} {31 0 0 1 9 1 260} {41 5}} 50", "180 50")
    assert get_vertex_position(import_wires(format_nuke_node(shape), note=notes.append)[0], 6)[0] == pytest.approx(5)
    assert "only frames 1-10 were imported" in notes[0]
