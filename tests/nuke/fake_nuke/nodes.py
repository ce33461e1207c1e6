"""Nodes, Groups and Root."""

import re
from pathlib import Path
from types import SimpleNamespace

from tests.nuke.fake_nuke import expressions, pixels
from tests.nuke.fake_nuke.knobs import (
    Colourspace,
    File_Knob,
    Knob,
    Menu,
    Number,
    Reload,
    StockConfigPath,
    create_user_knob,
    make_default_lut_knob,
    require_type,
    session,
    validate_calls,
)
from tests.nuke.fake_nuke.roto import Curves
from tests.nuke.fake_nuke.script import quote_text

_CHANNELS = ("none", "rgba.red", "rgba.green", "rgba.blue", "rgba.alpha", "error.expected")
_CHANNELS += tuple(f"raa{n}.{kind}" for n in range(1, 5) for kind in ("score", "kept"))
_COMMON_KNOBS = {"name": "", "xpos": 0, "ypos": 0, "selected": False, "disable": False, "postage_stamp": False}
_COMMON_KNOBS |= dict.fromkeys(("label", "help", "tile_color", "onCreate", "knobChanged"), "")
_FILE_KNOBS = {
    "file": File_Knob,
    "proxy": File_Knob,
    "raw": False,
    "premultiplied": False,
    "colorspace": ("default", *pixels.CURVES),
}
_ROTO_KNOBS = {
    "curves": Curves,
    "output": ("alpha", "rgba"),
    "cliptype": ("format", "none"),
    "replace": False,
    "toolbox": "",
}
# Knob defaults by node class. A class is a knob type, a tuple is a menu, and a list has several fields.
CLASSES = {
    "Root": {"format": "2048 1556 1", "project_directory": File_Knob, "colorManagement": ("Nuke", "OCIO")}
    | {"OCIO_config": ("nuke-default", "aces_1.2", "custom")}
    | {"OCIOConfigPath": StockConfigPath, "customOCIOConfigPath": File_Knob}
    | dict.fromkeys(("workingSpaceLUT", "floatLut"), make_default_lut_knob("linear", "scene_linear"))
    | {
        "int8Lut": make_default_lut_knob("sRGB", "matte_paint"),
        "int16Lut": make_default_lut_knob("sRGB", "texture_paint"),
    }
    | {"logLut": make_default_lut_knob("Cineon", "compositing_log")},
    "Group": {},
    "Input": {"number": 0},
    "Output": {},
    "Dot": {},
    "OCIOColorSpace": {},
    "Constant": {},
    "Read": _FILE_KNOBS
    | dict.fromkeys(("first", "last", "origfirst", "origlast"), 1)
    | dict.fromkeys(("before", "after"), ("hold", "black"))
    | {"frame_mode": ("expression", "start at", "offset"), "frame": "", "format": ""}
    | {"on_error": ("error",), "localizationPolicy": ("on", "off"), "reload": Reload},
    "Write": _FILE_KNOBS
    | {"file_type": ("", "exr"), "datatype": ("16 bit half", "32 bit float"), "compression": ("Zip (1 scanline)",)}
    | {"channels": ("rgb", "rgba", "alpha"), "autocrop": False, "reading": False},
    "Roto": _ROTO_KNOBS,
    "RotoPaint": _ROTO_KNOBS,
    "Copy": {f"{end}{n}": _CHANNELS for end in ("from", "to") for n in range(4)},
    "Merge2": {"operation": tuple(pixels.MERGES), "output": ("rgba", "rgb"), "mix": 1.0},
    "Switch": {"which": 0.0},
    "Expression": {f"{name}{n}": "" for name in ("expr", "temp_name", "temp_expr") for n in range(4)},
    "Assert": {"expression": 1.0, "message": ""},
    "Text2": {"message": "", "box": [0.0] * 4, "global_font_scale": 1.0}
    | {"xjustify": ("left", "center"), "yjustify": ("top", "center")},
    "TimeOffset": {"time_offset": 0, "time": ""},
    "FrameHold": {"first_frame": 0, "increment": 0},
    "Multiply": {"value": 1.0},
    "Transform": {"translate": [0.0, 0.0]},
}


@validate_calls
class Node:
    _deleted = False

    def __init__(self, kind, parent):
        if kind not in CLASSES:
            raise RuntimeError(f"{kind}: Unknown command")
        self._kind = kind
        self._parent = parent
        self._inputs = []
        self._definitions = []
        self._knobs = {name: self._create_knob(default) for name, default in (_COMMON_KNOBS | CLASSES[kind]).items()}
        if parent is not None:
            parent._nodes.append(self)
            self.setName(f"{kind}1")

    def _create_knob(self, default):
        if isinstance(default, tuple) and default[0] == "default":
            return Colourspace(self, default)
        if isinstance(default, type):
            return default(self)
        return {str: Knob, tuple: Menu}.get(type(default), Number)(self, default)

    def __getitem__(self, name):
        if name not in self._knobs:
            raise NameError(f"knob {name} does not exist")
        return self._knobs[name]

    def knob(self, name):
        return self._knobs.get(require_type(name, str))

    def Class(self):
        return self._kind

    def name(self):
        return self["name"].value()

    def setName(self, name):
        stem = name.rstrip("0123456789")
        count = 0
        while self._parent.node(name) not in (None, self):
            name = f"{stem}{(count := count + 1)}"
        self["name"].setValue(name)

    def fullName(self):
        return self.name() if self._parent is session.root else f"{self._parent.fullName()}.{self.name()}"

    def parent(self):
        return self._parent

    def inputs(self):
        return len(self._inputs)

    def input(self, index):
        node = self._inputs[index] if require_type(index, int) < len(self._inputs) else None
        return None if node is None or node._deleted else node

    def setInput(self, index, node):
        assert node is None or require_type(node, Node)._parent is self._parent
        self._inputs += [None] * (index + 1 - len(self._inputs))
        self._inputs[index] = node
        while self._inputs and self._inputs[-1] is None:
            self._inputs.pop()

    def xpos(self):
        return self["xpos"].value()

    def ypos(self):
        return self["ypos"].value()

    def setXYpos(self, x, y):
        self["xpos"].setValue(x)
        self["ypos"].setValue(y)

    def setSelected(self, selected):
        self["selected"].setValue(selected)

    def selectOnly(self):
        for node in self._parent.nodes():
            node.setSelected(node is self)

    def writeKnobs(self, flags):
        require_type(flags, int)
        changed = {name: knob for name, knob in self._knobs.items() if knob._value != knob._default}
        return "".join(f"\n{name} {knob._serialize_text()}" for name, knob in changed.items())

    def firstFrame(self):
        return pixels.get_frames(self)[0]

    def lastFrame(self):
        return pixels.get_frames(self)[-1]

    def format(self):
        height, width = pixels.get_size(self)
        return SimpleNamespace(width=lambda: width, height=lambda: height, pixelAspect=lambda: session.pixel_aspect)

    def channels(self):
        return list(pixels.render_node(self, pixels.get_frames(self)[0]))

    def metadata(self, key, frame):
        assert (key, self._kind) == ("input/filename", "Read")
        name = pixels.get_filename(self, frame)
        return name if name and Path(name).is_file() else None

    def sample(self, channel, x, y, dx, dy, frame):
        plane = pixels.render_node(self, frame).get(channel)
        return 0.0 if plane is None else float(plane[-1 - int(y), int(x)])

    def _evaluate_expression(self, text, frame, **variables):
        def resolve_name(name):
            if name == "frame" or name in variables:
                return variables.get(name, frame)
            node = self
            parts = name.split(".")
            while parts[0] not in node._knobs:
                if parts in (["width"], ["height"]):
                    return pixels.get_size(node)[parts == ["width"]]
                part = parts.pop(0)
                if part in ("parent", "input"):
                    node = node._parent if part == "parent" else node.input(0) or node
                elif (node := (node if isinstance(node, Group) else node._parent).node(part)) is None:
                    raise RuntimeError(f"Nothing is named {name}")
            return node[parts[0]].getValueAt(frame, int(parts[1:] == ["y"]))

        commands = {"python nuke.executing()": int(session.executing)}
        return expressions.evaluate_expression(
            expressions.substitute_tcl(text, commands, {"gui": int(session.gui)}), resolve_name
        )

    def _load(self, knobs):
        for name, value in knobs:
            if name == "addUserKnob":
                self._definitions.append(value)
                name, knob = create_user_knob(self, value)
                assert not name or name not in self._knobs, f"two knobs are named {name}"
                self._knobs[name] = knob
            elif name == "name" and self._parent is not None:
                self.setName(value)
            elif name != "inputs":
                self[name]._load(value)

    def _serialize_text(self):
        def format_tree(tree):
            if isinstance(tree, list):
                return "{" + " ".join(map(format_tree, tree)) + "}"
            return tree if re.fullmatch(r"[-+\w]+", tree) else quote_text(tree)

        definitions = "".join(f"\naddUserKnob {format_tree(definition)}" for definition in self._definitions)
        return f"{self._kind} {{\ninputs {self.inputs()}{definitions}{self.writeKnobs(0)}\n}}\n"


@validate_calls
class Group(Node):
    def __init__(self, kind, parent):
        self._nodes = []
        super().__init__(kind, parent)

    def __enter__(self):
        session.groups.append(self)
        return self

    def __exit__(self, *_):
        session.groups.pop()

    def nodes(self):
        session.returned_nodes.update(self._nodes)
        if session.node_limit and len(session.returned_nodes) > session.node_limit:
            raise RuntimeError("this licence limits Python to 10 nodes")
        return list(self._nodes)

    def node(self, name):
        return next((node for node in self._nodes if node._knobs["name"]._value == name), None)

    def _serialize_children(self):
        texts = {}

        def add_node(node):
            if node is not None and node not in texts:
                inputs = [node.input(index) for index in reversed(range(node.inputs()))]
                for source in inputs:
                    add_node(source)
                pushes = "".join("push 0\n" if source is None else f"push $N{id(source)}\n" for source in inputs)
                children = node._serialize_children() + "end_group\n" if isinstance(node, Group) else ""
                texts[node] = f"{pushes}{node._serialize_text()}{children}set N{id(node)} [stack 0]\n"

        for node in self._nodes:
            add_node(node)
        return "".join(texts.values())


@validate_calls
class Root(Group):
    def name(self):
        return self["name"].value() or "Root"

    def proxy(self):
        return session.proxy

    def setProxy(self, proxy):
        session.proxy = require_type(proxy, bool)
