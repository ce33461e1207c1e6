"""Serializes a Roto node's shapes, as Nuke evaluates them, to text that the engine imports.

Keyframed, tracked and expression values are replaced by Nuke's value on every frame. Other values are copied from the
knob's script, including those that the Python API does not expose, such as per-point width.
"""

from __future__ import annotations

import re
import struct
from typing import TYPE_CHECKING, Any, Iterable, List, cast

import nuke

from unwire_nuke import staleness

if TYPE_CHECKING:
    from nuke import rotopaint

Tree = List[Any]
"""A list of tokens, still quoted, and subtrees."""

_TOKEN = re.compile(r'[{}]|"(?:[^"\\]|\\.)*"|(?:[^\s{}\\]|\\.)+', re.DOTALL)
_ELEMENT_TAGS = ("layer", "curvegroup", "cubiccurve")
_HANDLES = (("leftTangent", "center", "rightTangent"), ("featherLeftTangent", "featherCenter", "featherRightTangent"))
_IDENTITY_TRS = ["0"] * 9 + ["1"] * 3 + ["0"] * 7


class UnsupportedRotoError(Exception):
    """The shapes cannot be imported, so the matte must be pre-rendered. The message is the reason."""


def list_live_rotos(node: nuke.Node | None, plate: nuke.Node | None) -> list[nuke.Node]:
    """Return the stack of Rotos that ends at `node`, lowest first, if it adds only its shapes to `plate`. Else []."""
    plate_names = set()
    while plate is not None:
        plate_names.add(plate.fullName())
        plate = plate.input(0)
    rotos: list[nuke.Node] = []
    node = staleness.resolve_source(node)
    while node is not None and not (rotos and node.fullName() in plate_names):
        has_mask = any(node.input(index) is not None for index in range(1, node.inputs()))
        if node.Class() not in staleness.ROTO_CLASSES or node["disable"].isAnimated() or has_mask:
            return []
        rotos.insert(0, node)
        is_replacing = node["replace"].value() and not node["disable"].value()
        node = None if is_replacing else staleness.resolve_source(node.input(0))
    return rotos


def bake_roto(node: nuke.Node, frames: range, offset: int, pixel_aspect: float) -> str:
    """Return a Roto script sampled on `frames`, with `offset` subtracted from the frame numbers.

    Raise UnsupportedRotoError if the shapes cannot be sampled.
    """
    curves = cast("rotopaint.CurveKnob", node["curves"])
    tree = _parse_tree(curves.toScript())
    while len(tree) == 1 and isinstance(tree[0], list):
        tree = tree[0]
    roots = [root for parent in _find_children(tree, "n") for root in _find_children(parent, "layer")]
    if len(roots) != 1:
        raise UnsupportedRotoError("its shapes cannot be read")
    # Sample one extra frame at each end, for motion blur.
    _ShapeBaker(range(frames[0] - 1, frames[-1] + 2), offset, pixel_aspect).bake_element(roots[0], curves.rootLayer)
    return (
        f"Roto {{\n curves {_format_tree([tree])}\n disable {int(node['disable'].value())}\n name {node.name()}\n}}\n"
    )


class _ShapeBaker:
    def __init__(self, frames: range, offset: int, pixel_aspect: float) -> None:
        self._frames = frames
        self._offset = offset
        self._pixel_aspect = pixel_aspect
        self._times = [str(frame - offset) for frame in frames]

    def bake_element(self, tree: Tree, element: Any) -> None:
        for part in _find_children(tree[2:], "t", "tx"):
            self._bake_transform(part, element)
        for part in _find_children(tree[2:], "a"):
            self._bake_attributes(part, element)
        if tree[0] == "layer":
            children = _find_children(tree[2:], *_ELEMENT_TAGS)
            if [_strip_quoting(child[1]) for child in children] != [_strip_quoting(child.name) for child in element]:
                raise UnsupportedRotoError(f'the shapes in "{element.name}" cannot be matched to the script')
            for subtree, child in zip(children, element):
                self.bake_element(subtree, child)
        elif tree[0] == "cubiccurve":
            for curve in _find_children(tree[2:], "cc"):
                self._bake_points(curve, list(element), element)
        else:
            curves = [curve for part in tree[2:] if isinstance(part, list) for curve in _find_children(part, "cc")]
            for curve, handles in zip(curves, _HANDLES):
                names = handles if "bezier" in tree[2:] else handles[1:2]
                self._bake_points(curve, [getattr(point, name) for point in element for name in names], element)

    def _bake_transform(self, part: Tree, element: Any) -> None:
        # The first three values are the pivot, which has no effect by itself.
        if len(part) > (4 if part[0] == "t" else 5):
            transform = element.getTransform()
            matrices = [transform.evaluate(frame).getMatrix() for frame in self._frames]
            if self._pixel_aspect != 1 and any(matrix[1] or matrix[4] for matrix in matrices):
                raise UnsupportedRotoError(f'"{element.name}" is rotated on anamorphic pixels')
            values = [_format_samples(matrix[index] for matrix in matrices) for index in range(16)]
            part[:] = ["tx", self._times, *_IDENTITY_TRS, *values]

    def _bake_attributes(self, part: Tree, element: Any) -> None:
        for index in range(2, len(part), 2):
            name = part[index - 1]
            shift = self._offset if part[index - 1] in ("ltn", "ltm") else 0
            if _is_animated(part[index]) or shift:
                attributes = element.getAttributes()
                view = nuke.views()[0]
                values = _format_samples(attributes.getValue(frame, name, view) - shift for frame in self._frames)
                part[index] = values if isinstance(values, str) else [list(key) for key in zip(self._times, values)]

    def _bake_points(self, curve: Tree, points: list[Any], element: Any) -> None:
        for part in _find_children(curve, "p", "px"):
            point_trees = part[len(part[0]) :]
            if len(point_trees) != len(points):
                raise UnsupportedRotoError(f'the points of "{element.name}" cannot be matched to the script')
            for entry, point in zip(point_trees, points):
                attrs = _find_children(entry[:1], "a")
                if any(_is_animated(value) for attributes in attrs for value in attributes):
                    self._shift_attribute_keys(attrs[0])
                if any(map(_is_animated, entry[len(attrs) :])):
                    positions = [point.getPosition(frame) for frame in self._frames]
                    axes = "xyz" if len(entry) - len(attrs) > 2 else "xy"
                    entry[len(attrs) :] = [
                        _format_samples(getattr(position, axis) for position in positions) for axis in axes
                    ]
            part[:] = ["px", self._times, *point_trees]

    def _shift_attribute_keys(self, attributes: Tree) -> None:
        """Subtract the offset from the key times. The engine interpolates these keys, and rejects expressions."""
        for value in attributes:
            if self._offset and isinstance(value, list) and value and not _is_expression(value[0]):
                for key in [run[0] for run in value[1]] if value[0] == "r" else value:
                    key[0] = repr(_parse_number(key[0]) - self._offset)


def _parse_tree(text: str) -> Tree:
    stack: list[Tree] = [[]]
    for token in _TOKEN.findall(text):
        if token == "{":
            stack.append([])
            stack[-2].append(stack[-1])
        elif token != "}":
            stack[-1].append(token)
        elif len(stack) > 1:
            stack.pop()
    return stack[0]


def _format_tree(tree: Tree | str) -> str:
    return tree if isinstance(tree, str) else "{" + " ".join(map(_format_tree, tree)) + "}"


def _find_children(tree: Tree, *tags: str) -> list[Tree]:
    return [part for part in tree if isinstance(part, list) and part and part[0] in tags]


def _strip_quoting(name: Tree | str) -> str:
    """Return `name` without Tcl quoting or whitespace."""
    return re.sub(r'[\s"{}\\]', "", _format_tree(name))


def _is_expression(token: Tree | str) -> bool:
    return isinstance(token, str) and token.lstrip('"').startswith("=")


def _is_animated(value: Tree | str) -> bool:
    return isinstance(value, list) or _is_expression(value)


def _parse_number(token: str) -> float:
    return struct.unpack(">f", bytes.fromhex(token[1:]))[0] if token.startswith("x") else float(token)


def _format_samples(values: Iterable[float]) -> Tree | str:
    tokens = [repr(float(value)) for value in values]
    return tokens[0] if len(set(tokens)) == 1 else tokens
