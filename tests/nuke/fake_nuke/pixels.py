"""Computes each node's output: planes by channel name, top row first."""

from pathlib import Path

import numpy as np
import OpenImageIO as oiio

from tests.nuke.fake_nuke.knobs import session
from tests.roto.factories import draw_matte, make_geometry
from tests.shots import read_image, write_image
from unwire.errors import InputError
from unwire.roto.importing import Choice, Roto

RGBA = ("rgba.red", "rgba.green", "rgba.blue", "rgba.alpha")
CURVES = {"linear": 1.0, "sRGB": 2.2, "Cineon": 3.0, "ACEScct": 4.0, "ShowLog": 2.5}
CURVES |= {"scene_linear": 1.0, "matte_paint": 2.2, "texture_paint": 2.2, "compositing_log": 3.0}
"""Gamma values replace the real curves. Tests need only that the plate and the repair use the same one."""
MERGES = {
    "over": lambda a, b, alpha: a + b * (1 - alpha),
    "stencil": lambda a, b, alpha: b * (1 - alpha),
    "from": lambda a, b, alpha: b - a,
    "difference": lambda a, b, alpha: np.abs(a - b),
    "max": lambda a, b, alpha: np.maximum(a, b),
}
_CHANNEL_NAMES = dict(zip("RGBA", RGBA, strict=True))


def get_source(node):
    """Return the node that provides the main input image of `node`."""
    if node.Class() == "Input":
        return node.parent().input(node["number"].value())
    return node.input(0)


def get_frames(node):
    if node is None:
        return range(1, 2)
    if node.Class() != "Read":
        return get_frames(get_source(node))
    return range(node["first"].value() + _get_offset(node), node["last"].value() + _get_offset(node) + 1)


def get_size(node):
    if node is not None and node.Class() != "Read":
        return get_size(get_source(node))
    if node is not None:
        return render_node(node, get_frames(node)[0])[RGBA[0]].shape
    tokens = session.formats.get(name := session.root["format"].value(), name).split()
    return int(tokens[1]), int(tokens[0])


def _get_offset(read):
    if not read["frame"].value():
        return 0
    value = int(read["frame"].value())
    return {"start at": value - read["first"].value(), "offset": -value}[read["frame_mode"].value()]


def get_filename(read, frame):
    number = round(frame) - _get_offset(read)
    first = read["first"].value()
    last = read["last"].value()
    if (number < first and read["before"].value() != "hold") or (number > last and read["after"].value() != "hold"):
        return None
    knob = read["proxy" if session.proxy and read["proxy"].value() else "file"]
    return str(Path(session.root["project_directory"].evaluate(), knob.evaluate(min(max(number, first), last))))


def get_gamma(node):
    name = node["colorspace"].value().removeprefix("default (").removesuffix(")")
    return 1.0 if node["raw"].value() else CURVES[name]


def render_node(node, frame):
    if node is None:
        return {name: np.zeros(get_size(None), np.float32) for name in RGBA[:3]}
    if node["disable"].getValueAt(frame) or node.Class() in ("Input", "Output", "Dot", "Write", "Constant"):
        return render_node(get_source(node), frame)
    return _RENDERERS[node.Class()](node, frame)


def _render_read(node, frame):
    name = get_filename(node, frame)
    if name is None:
        return render_node(None, frame)
    if not Path(name).is_file():
        raise RuntimeError(f"{node.fullName()}: {name}: No such file or directory")
    planes = node["reload"]._cached.setdefault(name, _load_planes(name))
    return {name: plane ** get_gamma(node) if name in RGBA[:3] else plane for name, plane in planes.items()}


def _load_planes(name):
    file = oiio.ImageInput.open(name)
    stored = read_image(name)
    spec = oiio.ImageSpec(file.spec())
    file.close()
    full_frame = np.zeros((spec.full_height, spec.full_width, spec.nchannels), np.float32)
    full_frame[spec.y : spec.y + spec.height, spec.x : spec.x + spec.width] = stored
    return {
        _CHANNEL_NAMES.get(channel, channel): full_frame[..., index] for index, channel in enumerate(spec.channelnames)
    }


def execute_write(node, frame):
    if session.proxy:
        raise RuntimeError("You must specify a proxy file name to write to")
    path = Path(node["file"].evaluate(frame))
    planes = render_node(node.input(0), frame)
    if not path.parent.is_dir():
        raise RuntimeError(f"{path}: Cannot open: No such file or directory")
    names = {"rgb": "RGB", "rgba": "RGBA", "alpha": "A"}[node["channels"].value()]
    stored = [_get_plane(planes, _CHANNEL_NAMES[name]) ** (1 if name == "A" else 1 / get_gamma(node)) for name in names]
    write_image(path, np.dstack(stored), kind=node["datatype"].value().split()[-1], names=names)


def _get_plane(planes, name):
    return planes.get(name, np.zeros_like(next(iter(planes.values()))))


def _render_roto(node, frame):
    planes = render_node(node.input(0), frame)
    geometry = make_geometry(*planes[RGBA[0]].shape[::-1])
    text = f"Roto {{ curves {{{node['curves']._evaluate_at(frame)}}} }}"
    try:
        wires = Roto(text.encode()).build_wires(geometry, [frame], Choice(offset=0))
    except InputError:
        wires = []
    return planes | {RGBA[3]: np.maximum(draw_matte(wires, frame, geometry, 0), _get_plane(planes, RGBA[3]))}


def _render_copy(node, frame):
    b, a = (render_node(node.input(index), frame) for index in (0, 1))
    pairs = [(node[f"from{n}"].value(), node[f"to{n}"].value()) for n in range(4)]
    height, width = next(iter(b.values())).shape
    return b | {to: _get_plane(a, source)[-height:, :width] for source, to in pairs if to != "none"}


def _render_merge(node, frame):
    b, a = (render_node(node.input(index), frame) for index in (0, 1))
    merge = MERGES[node["operation"].value()]
    mix = node["mix"].getValueAt(frame)
    names = RGBA[: len(node["output"].value())]
    merged = {name: merge(_get_plane(a, name), _get_plane(b, name), _get_plane(a, RGBA[3])) for name in names}
    return b | {name: plane * mix + _get_plane(b, name) * (1 - mix) for name, plane in merged.items()}


def _render_expression(node, frame):
    planes = render_node(node.input(0), frame)
    shape = _get_plane(planes, RGBA[0]).shape
    y, x = np.indices(shape)
    variables = planes | {letter: _get_plane(planes, name) for letter, name in zip("rgba", RGBA, strict=True)}
    variables |= {"x": x, "y": shape[0] - 1 - y, "height": shape[0], "width": shape[1]}
    for n in range(4):
        if name := node[f"temp_name{n}"].value():
            variables[name] = node._evaluate_expression(node[f"temp_expr{n}"].value(), frame, **variables)
    texts = {name: text for n, name in enumerate(RGBA) if (text := node[f"expr{n}"].value())}
    return planes | {
        name: np.full(shape, node._evaluate_expression(text, frame, **variables), np.float32)
        for name, text in texts.items()
    }


def _render_assert(node, frame):
    if not node["expression"].getValueAt(frame):
        raise RuntimeError(f"{node.fullName()}: {node['message'].value()}")
    return render_node(node.input(0), frame)


def _render_text(node, frame):
    """Draw no text, but check that the node's expressions evaluate."""
    assert all(node[name].getValueAt(frame, index) > 0 for name, index in (("box", 2), ("global_font_scale", 0)))
    return render_node(node.input(0), frame)


_RENDERERS = {
    "Group": lambda node, frame: render_node(node.node("Output1"), frame),
    "Read": _render_read,
    "Roto": _render_roto,
    "RotoPaint": _render_roto,
    "Copy": _render_copy,
    "Merge2": _render_merge,
    "Expression": _render_expression,
    "Assert": _render_assert,
    "Text2": _render_text,
    "Switch": lambda node, frame: render_node(node.input(round(node["which"].getValueAt(frame))), frame),
    "TimeOffset": lambda node, frame: render_node(node.input(0), frame - node["time_offset"].value()),
    "FrameHold": lambda node, frame: render_node(node.input(0), node["first_frame"].value()),
    "Multiply": lambda node, frame: {
        name: plane * np.float32(node["value"].value()) for name, plane in render_node(node.input(0), frame).items()
    },
}
