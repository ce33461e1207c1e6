"""Parses the `curves` knob of Nuke 7 and later, which is a tree of brace-delimited blocks."""

import contextlib
import math
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from unwire.roto.formats.curves import UnknownValue, UnsupportedError, Value, build_value, parse_decimal
from unwire.roto.formats.scene import check_point_count
from unwire.roto.formats.tcl import Tree

MAX_RUN_LENGTH = 1_000_000
OPEN_FLAG = 32
"""The bit in a curve's flags that marks it as open."""
EXPRESSION = UnknownValue("is an expression, which only Nuke can evaluate; bake it to keys there")

_HEX = re.compile(r"0?[xX]([0-9a-fA-F]{8})")
_KINDS = ("layer", "curvegroup", "cubiccurve")


class ControlPoint(NamedTuple):
    values: list[Value]
    attributes: dict[str, Value]


@dataclass(eq=False)
class Node:
    """A layer, shape or stroke, from either version of the knob's syntax."""

    name: str
    kind: str
    """One of "layer", "curvegroup" (a shape) and "cubiccurve" (a stroke)."""
    basis: str = ""
    closed: bool = True
    points: list[ControlPoint] = field(default_factory=list)
    feather: list[ControlPoint] = field(default_factory=list)
    transform: list[Value] = field(default_factory=list)
    attributes: dict[str, Value] = field(default_factory=dict)
    children: list[Node] = field(default_factory=list)
    """Top of the stack first."""
    error: str | None = None
    """The parse error message, if any."""

    @contextlib.contextmanager
    def capture_error(self) -> Iterator[None]:
        """Store an UnsupportedError in `error`, so that the other nodes can still be imported."""
        try:
            yield
        except UnsupportedError as error:
            self.error = str(error)


def parse_curves_knob(knob: Tree) -> Node:
    """Return the root layer, or raise UnsupportedError."""
    while len(knob) == 1 and isinstance(knob[0], list):
        knob = knob[0]
    roots = [root for container in _find_blocks(knob, "n") for root in _find_blocks(container, "layer")]
    if len(roots) != 1:
        raise UnsupportedError("its curves knob has no root layer")
    return _parse_node(roots[0])


def parse_number(token: object) -> float:
    if isinstance(token, str) and (bits := _HEX.fullmatch(token)):
        value = struct.unpack(">f", bytes.fromhex(bits[1]))[0]
        if math.isfinite(value):
            return value
    return parse_decimal(token)


def _find_blocks(tree: Tree, *tags: str) -> list[Tree]:
    return [block for block in tree if isinstance(block, list) and block and block[0] in tags]


def _parse_node(tree: Tree) -> Node:
    name = tree[1] if len(tree) > 1 else ""
    node = Node(" ".join(map(str, name)) if isinstance(name, list) else name, tree[0])
    blocks = [block for block in tree[2:] if isinstance(block, list) and block]
    if node.kind == "layer":
        for block in blocks:
            if block[0] in _KINDS:
                node.children.append(_parse_node(block))
            elif block[0] not in ("f", "t", "tx", "a"):
                node.children.append(Node(str(block[:2][-1])[:40], "curvegroup", error="it is of an unknown kind"))
    with node.capture_error():
        for block in _find_blocks(blocks, "a"):
            node.attributes = _parse_attributes(block)
        for block in _find_blocks(blocks, "t", "tx"):
            times, values = _split_times(block)
            node.transform = [_parse_value(value, times) for value in values]
        if node.kind != "layer":
            node.basis = next((token for token in tree[3:] if isinstance(token, str)), "")
            curves = _find_blocks(blocks, "cc") or [curve for block in blocks for curve in _find_blocks(block, "cc")]
            if not curves:
                raise UnsupportedError("it has no curve")
            node.closed = not any(int(parse_number(flags[-1])) & OPEN_FLAG for flags in _find_blocks(curves[0], "f"))
            node.points, node.feather = _parse_points(curves[0]), _parse_points(curves[1]) if len(curves) > 1 else []
    return node


def _split_times(block: Tree) -> tuple[list[float] | None, Tree]:
    """Return the key times shared by the values of a `px` or `tx` block, and those values."""
    if len(block[0]) == 1 or len(block) < 2:
        return None, block[1:]
    return [parse_number(time) for time in (block[1] if isinstance(block[1], list) else block[1:2])], block[2:]


def _parse_points(curve: Tree) -> list[ControlPoint]:
    points = []
    for block in _find_blocks(curve, "p", "px"):
        times, entries = _split_times(block)
        check_point_count(len(entries) / 3)
        for point in entries:
            if not isinstance(point, list):
                raise UnsupportedError("one of its points is not in braces")
            attributes = _find_blocks(point[:1], "a")
            values = [_parse_value(value, times) for value in point[len(attributes) :]]
            points.append(ControlPoint(values, _parse_attributes(attributes[0]) if attributes else {}))
    return points


def _parse_attributes(block: Tree) -> dict[str, Value]:
    attributes: dict[str, Value] = {}
    # Silhouette writes the last name without a value.
    for name, value in zip(block[1::2], block[2::2], strict=False):
        if not isinstance(name, str) or not (name.isascii() and name[:1].isalpha()) or _HEX.fullmatch(name):
            raise UnsupportedError("its attributes are not pairs of a name and a value")
        try:
            attributes[name] = _parse_value(value, None)
        except UnsupportedError as error:
            attributes[name] = UnknownValue(f"cannot be read: {error}")
    return attributes


def _parse_value(value: Any, times: list[float] | None) -> Value:
    if not isinstance(value, list):
        return EXPRESSION if value.startswith("=") else parse_number(value)
    if not value:
        return 0.0
    if isinstance(value[0], str) and value[0].startswith("="):
        return EXPRESSION
    keys: list[tuple[float, float, int]] = []
    if times is None:
        has_runs = value[0] == "r" and len(value) == 2 and isinstance(value[1], list)
        for run in value[1] if has_runs else ([key, "1"] for key in value):
            if not isinstance(run, list) or len(run) != 2 or not isinstance(run[0], list) or not run[0]:
                raise UnsupportedError("one of its keys is malformed")
            time, entry = parse_number(run[0][0]), _parse_key(run[0][1:], keys)
            keys += [(time + step, *entry) for step in _get_run_offsets(_parse_run_length(run[1]))]
        return build_value(keys)
    key_count = 0
    for run in [value] if value[0] == "x" else value:
        count, tokens = (_parse_run_length(run[1]), run[2]) if run[:1] == ["x"] and len(run) == 3 else (1, run)
        entry = _parse_key(tokens if isinstance(tokens, list) else [tokens], keys)
        if key_count + count > len(times):
            raise UnsupportedError("one of its values has more keys than there are key times")
        keys += [(times[key_count + step], *entry) for step in _get_run_offsets(count)]
        key_count += count
    if key_count not in (1, len(times)):
        raise UnsupportedError("one of its values has fewer keys than there are key times")
    return build_value(keys)


def _parse_key(tokens: Tree, previous_keys: list[tuple[float, float, int]]) -> tuple[float, int]:
    """Return a key's value and interpolation. Omitted fields are inherited from the previous key."""
    _, value, interpolation = previous_keys[-1] if previous_keys else (0, 0.0, 0)
    if len(tokens) > 6:
        raise UnsupportedError("one of its keys is malformed")
    if tokens and tokens[0] != "-":
        value, tokens = parse_number(tokens[0]), tokens[1:]
    if tokens:
        interpolation = int(parse_number(tokens[4])) & 0xFF if len(tokens) > 4 else 0
    return value, interpolation


def _parse_run_length(token: object) -> int:
    count = 1 if token == "1" else parse_number(token)
    if not 1 <= count <= MAX_RUN_LENGTH or count % 1:
        raise UnsupportedError(f"it repeats a key {count:g} times; the limit is {MAX_RUN_LENGTH:,}")
    return int(count)


def _get_run_offsets(count: int) -> tuple[int, ...] | range:
    """Return the offsets of two keys at each end of a run of `count` equal keys, which give the same curve."""
    return range(count) if count < 5 else (0, 1, count - 2, count - 1)
