"""The `curves` knob. The engine's reader interpolates its keys, and this module evaluates its expressions."""

import re
from types import SimpleNamespace

import numpy as np

from tests.nuke.fake_nuke.knobs import Knob, require_type, validate_calls
from tests.nuke.fake_nuke.script import quote_text
from unwire.roto.formats import nuke_shape, nuke_tree, tcl
from unwire.roto.formats.curves import Sampler

_EXPRESSION = re.compile(r'\{"?=([^\s"]+)"? [^\s{}]+\}')
_HANDLES = ("leftTangent", "center", "rightTangent", "featherLeftTangent", "featherCenter", "featherRightTangent")


def _format_tree(tree):
    if isinstance(tree, list):
        return "{" + " ".join(map(_format_tree, tree)) + "}"
    return tree if re.fullmatch(r"[-\w.=/*+]+", tree) else quote_text(tree)


@validate_calls
class Curves(Knob):
    def __init__(self, node):
        super().__init__(node, "{{v 1.2} {f 0} {n {layer Root {f 512} {t 0 0} {a}}}}")
        self._tree_cache = {}

    @property
    def rootLayer(self):
        return Element(self, ())

    def toElement(self, path):
        element = self.rootLayer
        for name in path.split("/"):
            element = next(child for child in element if child.name == name)
        return element

    def _load(self, value):
        self._value = _format_tree(value[0])

    def _serialize_text(self):
        return f"{{{self._value}}}"

    def _evaluate_at(self, frame):
        """Return the knob's script with every expression replaced by its value on `frame`."""
        return _EXPRESSION.sub(lambda match: repr(float(self._node._evaluate_expression(match[1], frame))), self._value)

    def _get_root(self, frame):
        if (text := self._evaluate_at(frame)) not in self._tree_cache:
            self._tree_cache[text] = nuke_tree.parse_curves_knob(tcl.parse_tree(text, tcl.Block(0, len(text))))
        return self._tree_cache[text]


def _sample_value(value, frame):
    return float(Sampler(np.array([float(frame)])).sample_value(value, "")[0])


class Element:
    __slots__ = ("_curves", "_path")

    def __init__(self, curves, path):
        self._curves = curves
        self._path = path

    def _evaluate_at(self, frame):
        node = self._curves._get_root(require_type(frame, int, float))
        for index in self._path:
            node = node.children[index]
        return node

    @property
    def name(self):
        return self._evaluate_at(0).name

    def _set_locked(self, locked):
        def replace_flags(match):
            return f"{match[1]}{int(match[2]) & ~1024 | 1024 * locked}"

        self._curves._value = re.sub(rf"(curvegroup {self.name} )(\d+)", replace_flags, self._curves._value)

    locked = property(None, _set_locked)

    def __iter__(self):
        node = self._evaluate_at(0)
        if node.kind == "layer":
            return (Element(self._curves, (*self._path, index)) for index in range(len(node.children)))
        if node.kind == "cubiccurve":
            return (self._make_point("points", index) for index in range(len(node.points)))
        step = 3 if node.basis == "bezier" else 1
        handles = [(curve, side) for curve in ("points", "feather") for side in ((0, 1, 2) if step == 3 else (0, 0, 0))]
        return (
            SimpleNamespace(
                **{
                    name: self._make_point(curve_name, first + side)
                    for name, (curve_name, side) in zip(_HANDLES, handles, strict=True)
                }
            )
            for first in range(0, len(node.points), step)
        )

    def _make_point(self, curve, index):
        def get_position(frame):
            values = (*getattr(self._evaluate_at(frame), curve)[index].values, 0.0, 0.0, 0.0)
            return SimpleNamespace(
                **{axis: _sample_value(value, frame) for axis, value in zip("xyz", values, strict=False)}
            )

        return SimpleNamespace(getPosition=get_position)

    def getTransform(self):
        def evaluate_transform(frame):
            matrix = nuke_shape._sample_matrix(self._evaluate_at(frame), Sampler(np.array([float(frame)])), 1)
            return SimpleNamespace(getMatrix=lambda: matrix.ravel().tolist())

        return SimpleNamespace(evaluate=evaluate_transform)

    def getAttributes(self):
        def get_value(frame, name, view):
            require_type(view, str)
            return _sample_value(self._evaluate_at(frame).attributes[name], frame)

        return SimpleNamespace(getValue=get_value)
