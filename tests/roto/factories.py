"""Factories for small marks, mattes and roto files."""

import numpy as np

from unwire.imaging.window import Geometry, Window
from unwire.roto.importing import Choice, Roto
from unwire.roto.raster import draw
from unwire.shot import Key, Point, Shape, Spline, pose

CORNER = {"incoming": (0, 0), "outgoing": (0, 0)}


def make_geometry(width=200, height=100, aspect=1.0, overscan=0, origin=(0, 0)):
    display = Window(*origin, width, height)
    return Geometry(display.add_margin(overscan), display, aspect)


PLATE = make_geometry()


def draw_matte(sources, frame=1, geometry=PLATE, shutter=0.5):
    """Return the maximum of the mattes of one source or a list of sources, over the data window."""
    pixels = np.zeros((geometry.data.height, geometry.data.width), np.float32)
    for source in sources if isinstance(sources, list) else [sources]:
        if patch := draw(source, frame, geometry, shutter):
            pixels = np.maximum(pixels, patch.extract_window(geometry.data))
    return pixels


def make_points(*positions, width=4, feather=0):
    return tuple(Point(x, y, width, feather) for x, y in positions)


def make_spline(*positions, width=4, feather=0, **fields):
    return Spline((Key(1, make_points(*positions, width=width, feather=feather)),), **fields)


def make_corner_points(left, top, right, bottom, feather=0):
    positions = ((left, top), (right, top), (right, bottom), (left, bottom))
    return tuple(Point(x, y, feather=feather, **CORNER) for x, y in positions)


def make_rectangle(*sides, feather=0, **fields):
    return Shape((Key(1, make_corner_points(*sides, feather)),), **fields)


def get_vertex_position(wire, frame, vertex=0):
    return pose(wire.source, frame).outline[vertex][:2]


def import_wires(text, geometry=PLATE, frames=range(1, 11), note=lambda _: None, **choice):
    return Roto(text if isinstance(text, bytes) else text.encode()).build_wires(
        geometry, frames, Choice(**choice), note
    )


def format_nuke_node(*children, name="Roto1", knobs=""):
    root = format_nuke_layer("Root", *children)
    return f"Roto {{\n curves {{{{{{v x3f99999a}}\n {{f 0}}\n {{n {root}}}}}}}\n {knobs}\n name {name}\n}}\n"


def format_nuke_layer(name, *children, transform="t 0 0", attributes=""):
    return f"{{layer {name} {{f 512}} {{{transform}}} {{a {attributes}}}\n" + "\n".join(children) + "}"


def format_nuke_curve(name, *positions, closed=False, attributes="", transform="t 0 0", basis="bezier", form="p"):
    """Each of `positions` is the text of a point, such as "10 20". A Bezier has zero tangents."""
    point_text = " ".join(
        f"{{}} {{{position}}} {{}}" if basis == "bezier" else f"{{{position}}}" for position in positions
    )
    curves = f"{{{{cc {{f {8192 if closed else 1056800}}} {{{form} {point_text}}}}} idem}}"
    return f"{{curvegroup {name} 512 {basis} {curves}\n {{{transform}}} {{a {attributes}}}}}"


def make_wire(name="wire", **fields):
    """Return a horizontal open spline at y = 50."""
    return format_nuke_curve(name, "20 50", "180 50", **fields)


def format_nuke_square(name, left=90, right=110, **fields):
    return format_nuke_curve(name, f"{left} 40", f"{right} 40", f"{right} 60", f"{left} 60", closed=True, **fields)


def make_stroke(name, *positions, attributes=""):
    point_text = " ".join(f"{{{position}}}" for position in positions)
    return f"{{cubiccurve {name} 512 catmullrom {{cc {{f 2080}} {{p {point_text}}}}} {{t 0 0}} {{a {attributes}}}}}"


def format_fxs(*objects, session='width="200" height="100" sessionStartFrame="1"'):
    return f"<!-- Silhouette Shape File -->\n<Silhouette {session}>\n" + "\n".join(objects) + "\n</Silhouette>\n"


def make_fxs_property(name, value=None, keys=()):
    key_text = "".join(f'<Key frame="{frame}" interp="{interp}">{text}</Key>\n' for frame, interp, text in keys)
    return f'<Property id="{name}">{key_text or f"<Value>{value}</Value>"}</Property>\n'


def make_fxs_layer(label, *objects, settings=""):
    objects_text = f'<Property id="objects">{"".join(objects)}</Property>'
    return f'<Object type="Layer" label="{label}"><Properties>{settings}{objects_text}</Properties></Object>\n'


def make_fxs_path(positions, closed=True):
    return f'<Path closed="{closed}">' + "".join(f"\n<Point>{position}</Point>" for position in positions) + "</Path>"


FXS_SQUARE = ("(-0.1,-0.1)", "(0.1,-0.1)", "(0.1,0.1)", "(-0.1,0.1)")


def format_fxs_shape(label, positions=FXS_SQUARE, kind="Bezier", closed=True, settings="", keys=()):
    path = make_fxs_property("path", keys=keys or [(0, "linear", make_fxs_path(positions, closed))])
    return (
        f'<Object type="Shape" label="{label}" shape_type="{kind}"><Properties>{path}{settings}</Properties></Object>'
    )


def make_ssf(name="wire", times=(1, 5), closed=1):
    """Return a Shake file with a square that moves right by 10 pixels per frame."""
    text = f"shake_shape_data 4.0\nnum_shapes 1\nshape_name {name}\nparent_name\nclosed {closed}\nvisible 1\n"
    text += f"num_vertices 4\nnum_key_times {len(times)}\n"
    for time in times:
        positions = [f"{x + 10 * time} {y} " * 6 for x, y in ((10, 10), (30, 10), (30, 30), (10, 30))]
        text += f"key_time {time}\ncolor_a 1.0\nvertex_data {''.join(positions)}\n"
    return text
