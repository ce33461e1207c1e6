"""Parses the `curves` knob of Nuke 6, which starts with "AnimTree:". Mocha still exports it."""

from collections.abc import Iterator
from typing import Any

from unwire.roto.formats.curves import UnsupportedError, Value, build_value
from unwire.roto.formats.nuke_tree import EXPRESSION, OPEN_FLAG, ControlPoint, Node, parse_number
from unwire.roto.formats.scene import check_point_count
from unwire.roto.formats.tcl import Tree

_KINDS = {1: "layer", 3: "curvegroup", 5: "cubiccurve"}
_BASES = {0: "bezier", 2: "bspline"}


def read(knob: Tree) -> Node:
    """Return the root layer, or raise UnsupportedError."""
    roots = [root for tree in _find_blocks(knob, "AnimTree:") for root in _find_blocks(tree, "Node:")]
    if len(roots) != 1:
        raise UnsupportedError("its curves knob has no root layer")
    return _parse_node(roots[0])


class _TokenReader:
    """Reads the tokens of `block` that follow `label`."""

    def __init__(self, block: Tree, label: str) -> None:
        if label not in block:
            raise UnsupportedError(f'it has no "{label}"')
        self._tokens: Iterator[Any] = iter(block[block.index(label) + 1 :])

    def read_token(self) -> str:
        token = next(self._tokens, None)
        if not isinstance(token, str):
            raise UnsupportedError("one of its lists is shorter than its count")
        return token

    def read_number(self) -> float:
        return parse_number(self.read_token())

    def read_integer(self) -> int:
        return int(self.read_number())

    def read_value(self) -> Value:
        form = self.read_token()
        keys, expressions = [], []
        if form == "S":
            count = self.read_integer()
            keys = [(self.read_number(), self.read_number(), 0) for _ in range(count)]
            if count == 1:
                return keys[0][1]
        elif form == "L":
            expressions.append([self.read_token() for _ in range(8)][6])
            for _ in range(self.read_integer()):
                expressions.append(self.read_token())
                time, value, *_, mode, _ = [self.read_number() for _ in range(8)]
                keys.append((time, value, int(mode) & 0xFF))
        else:
            raise UnsupportedError(f"it has a curve of the unknown form {form[:20]!r}")
        constant = self.read_number()
        return EXPRESSION if any(expressions) else build_value(keys) if keys else constant

    def read_attributes(self) -> dict[str, Value]:
        return {self.read_token(): self.read_value() for _ in range(self.read_integer())}


def _find_blocks(block: Tree, label: str) -> list[Tree]:
    """Return the block after each `label`. A name may come between the two."""
    candidates = (block[i + 1 : i + 3] for i, token in enumerate(block) if token == label)
    return [blocks[0] for tokens in candidates if (blocks := [token for token in tokens if isinstance(token, list)])]


def _parse_node(block: Tree) -> Node:
    node = Node(_TokenReader(block, "NodeName:").read_token(), "curvegroup")
    node.children = [_parse_node(child) for child in _find_blocks(block, "Node:")]
    if node.children:
        node.kind = "layer"
    with node.capture_error():
        body = next(iter(_find_blocks(block, "NodeName:")), [])
        kind = _TokenReader(body, "NodeType:").read_integer()
        if kind not in _KINDS or (node.children and kind != 1):
            raise UnsupportedError(f"it is of the unknown type {kind}")
        node.kind = _KINDS[kind]
        body = next(iter(_find_blocks(body, "CurveGroup:")), body)
        curves = _find_blocks(body, "CubicCurve:")
        containers = [body, *curves]
        node.attributes = _find_reader(containers, "NumOfAttributes:").read_attributes()
        node.transform = _parse_transform(_find_reader(containers, "Transform:"))
        if node.kind != "layer":
            if not curves:
                raise UnsupportedError("it has no curve")
            node.basis = _BASES.get(_TokenReader(curves[0], "Type:").read_integer(), "unknown")
            node.closed = not _TokenReader(curves[0], "Flag:").read_integer() & OPEN_FLAG
            node.points, node.feather = _parse_points(curves[0]), _parse_points(curves[1]) if len(curves) > 1 else []
    return node


def _find_reader(blocks: list[Tree], label: str) -> _TokenReader:
    return _TokenReader(next((block for block in blocks if label in block), []), label)


def _parse_transform(reader: _TokenReader) -> list[Value]:
    """Return the transform values in the order of Nuke 7 and later."""
    if reader.read_integer() or reader.read_integer():
        raise UnsupportedError("its transform is not in the default order")
    x, y, rotation, scale_x, scale_y, skew, pivot_x, pivot_y = (reader.read_value() for _ in range(8))
    return [pivot_x, pivot_y, 0.0, x, y, 0.0, 0.0, 0.0, rotation, scale_x, scale_y, 1.0, skew]


def _parse_points(curve: Tree) -> list[ControlPoint]:
    dimensions, reader = _TokenReader(curve, "Dim:").read_integer(), _TokenReader(curve, "NumOfPoints:")
    count = reader.read_integer()
    check_point_count(count / 3)
    points = []
    for _ in range(count):
        reader.read_number()  # The point's flags store only its selection state.
        points.append(ControlPoint([reader.read_value() for _ in range(dimensions)], reader.read_attributes()))
    return points
