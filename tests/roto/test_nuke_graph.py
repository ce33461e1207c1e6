"""The image format and alpha that a Roto node inherits from upstream nodes."""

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
    make_wire,
)
from unwire.errors import InputError
from unwire.shot import pose


def format_node(node_class, width, height, pixel_aspect=1, input_count=0):
    size = f"{width} {height}"
    return f'{node_class} {{\n inputs {input_count}\n format "{size} 0 0 {size} {pixel_aspect} name"\n name N\n}}\n'


def test_shapes_on_a_proxy_read_are_scaled_to_the_plate():
    script = format_node("Read", 100, 50) + "set N1 [stack 0]\n" + format_node("Read", 640, 480)
    script += "add_layer {wires wires.mask}\npush $N1\nGrade {\n name G\n}\nDot {\n name D\n}\n"
    (result,) = import_wires(script + format_nuke_node(format_nuke_curve("a", "10 20", "90 20", attributes="osw 3")))
    assert pose(result.source, 1).outline[0][:3] == (20, 60, 6)


@pytest.mark.parametrize(
    "upstream",
    [
        format_node("Root", 100, 50) + "push 0\n",
        format_node("Read", 200, 100) + format_node("Reformat", 100, 50, input_count=1),
        format_node("Read", 100, 100),
    ],
    ids=["root", "reformat", "other proportions"],
)
def test_another_format_is_rejected_until_drawn_on_is_given(upstream):
    script = upstream + format_nuke_node(format_nuke_curve("a", "10 20", "90 20"))
    with pytest.raises(InputError, match=r"drawn on 100x\d+, but the plate is 200x100.*--drawn-on 200x100"):
        import_wires(script)
    assert get_vertex_position(import_wires(script, drawn_on=(200, 100))[0], 1) == (10, 80)
    assert get_vertex_position(import_wires(script, drawn_on=(100, 50))[0], 1) == (20, 60)


@pytest.mark.parametrize("upstream", [format_node("Read", 200, 100), "push $cut_paste_input\n"])
def test_connected_roto_ignores_the_root_format(upstream):
    assert get_vertex_position(
        import_wires(format_node("Root", 100, 50) + upstream + format_nuke_node(make_wire()))[0], 1
    ) == (20, 50)


def test_pixel_aspect_of_the_script_applies():
    rotated = format_nuke_node(make_wire(transform="t 0 0 0 0 0 0 0 0 5"))
    with pytest.raises(InputError, match="anamorphic"):
        import_wires(format_node("Read", 200, 100, 2) + rotated)
    geometry = make_geometry(aspect=2)
    vertical = format_nuke_node(format_nuke_curve("a", "100 0", "100 100", attributes="osw 8"))
    assert (
        draw_matte(import_wires(format_node("Read", 200, 100) + vertical, geometry), geometry=geometry)[50].sum() == 8
    )


@pytest.mark.parametrize(
    ("attributes", "knobs", "expected"),
    [("bm 12", "", 0), ("a 0", "", 0), ("src 2", "", 1), ("bm 12", "replace true", 1), ("bm 12", "output mask", 1)],
)
def test_subtracting_shape_cuts_upstream_roto_nodes(attributes, knobs, expected):
    script = format_nuke_node(make_wire("upstream"), knobs="inputs 0") + "set N1 [stack 0]\n"
    script += (
        format_nuke_node(make_wire("unconnected"), name="Roto2", knobs="inputs 0") + "push $N1\nDot {\n name D\n}\n"
    )
    script += format_nuke_node(format_nuke_square("cut", attributes=attributes), name="Roto3", knobs=knobs)
    assert {result.name: draw_matte(result)[50, 100] for result in import_wires(script)} == {
        "upstream": expected,
        "unconnected": 1,
    }
    assert draw_matte(import_wires(script, names=["upstream"]))[50, 100] == expected


@pytest.mark.parametrize("attributes", ["bm 12", "inv 1"])
def test_layer_blending_is_rejected(attributes):
    with pytest.raises(InputError, match='layer "l" is inverted or does not add'):
        import_wires(format_nuke_node(format_nuke_layer("l", make_wire(), attributes=attributes)))
