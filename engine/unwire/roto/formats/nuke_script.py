"""Collects the shapes of the Roto and RotoPaint nodes in a Nuke script or in pasted nodes."""

from unwire.errors import InputError
from unwire.roto.formats import nuke6, nuke_tree, tcl
from unwire.roto.formats.curves import UnsupportedError
from unwire.roto.formats.nuke_graph import GROUP_CLASSES, ROTO_CLASSES, NodeGraph, Stream
from unwire.roto.formats.nuke_shape import NukeItem
from unwire.roto.formats.nuke_tree import Node
from unwire.roto.formats.scene import DEPTH_MESSAGE, MAX_LAYER_DEPTH, Item, Kind

WIRE_LAYER_ATTRIBUTE = "unwire"
"""The attribute that `export_roto` sets on a layer whose shapes form one wire."""


def read(text: str) -> list[Item]:
    items: list[NukeItem] = []
    graph = NodeGraph()
    groups: list[str] = []
    node_class = ""
    has_roto = False
    for command in tcl.parse_commands(text):
        if isinstance(command, str):
            node_class = command
            graph.read_word(command)
            if command == "end_group":
                del groups[-1:]
            continue
        knobs = dict(zip(command[::2], command[1::2], strict=False))
        name = name if isinstance(name := knobs.get("name"), str) else node_class
        first_index = len(items)
        if node_class in GROUP_CLASSES:
            groups.append(name)
            if len(groups) > MAX_LAYER_DEPTH:
                raise InputError(f"groups are {DEPTH_MESSAGE}")
        elif node_class in ROTO_CLASSES:
            has_roto = True
            if "curves" in command:
                root = _parse_root(text, knobs.get("curves"), name)
                _apply_disable(root, knobs.get("disable", "false"))
                _collect_items([root], (*groups, name), None, len(items), items)
        source = graph.add_node(node_class, knobs, range(first_index, len(items)))
        _connect_input(items[first_index:], source, first_index)
        node_class = ""
    if not has_roto:
        raise InputError("no Roto or RotoPaint node found; Unwire reads Nuke text, Silhouette .fxs and Shake .ssf")
    return list(items)


def _connect_input(items: list[NukeItem], source: Stream, first_index: int) -> None:
    """Applies the input `source` to one node's `items`, the first of which has `first_index` in the file's stack."""
    for index, item in enumerate(items, first_index):
        item.image_format, item.is_format_scalable = source.image_format, source.is_footage
        if source.alpha_items and item.is_subtractive and not item.restores_input:
            item.lowest_target = source.alpha_items[0].start
            item.target_ranges = (*source.alpha_items, range(first_index, index))


def _parse_root(text: str, curves: str | tcl.Block | None, name: str) -> Node:
    if not isinstance(curves, tcl.Block):
        raise InputError(f'node "{name}": its knobs are not pairs of a name and a value')
    knob = tcl.parse_tree(text, curves)
    try:
        return nuke6.read(knob) if knob[:1] == ["AnimTree:"] else nuke_tree.parse_curves_knob(knob)
    except UnsupportedError as error:
        raise tcl.build_error(text, curves.start, f'node "{name}": {error}') from None


def _apply_disable(root: Node, disable: str | tcl.Block) -> None:
    if disable in ("true", "1"):
        root.attributes["vis"] = 0.0
    elif disable not in ("false", "0"):
        root.error = root.error or "its node is disabled by keys or an expression"


def _collect_items(
    layers: list[Node],
    path: tuple[str, ...],
    group: tuple[str, ...] | None,
    first_index: int,
    items: list[NukeItem],
) -> None:
    """Append the shapes of `layers[-1]` to `items`. Subtraction crosses layers, down to the node's `first_index`."""
    if len(layers) > MAX_LAYER_DEPTH + 1:
        raise InputError(f'"{path[0]}" is {DEPTH_MESSAGE}')
    for node in reversed(layers[-1].children):
        node_path = (*path, node.name)
        if node.kind == "layer":
            node_group = group or (node_path if WIRE_LAYER_ATTRIBUTE in node.attributes else None)
            _collect_items([*layers, node], node_path, node_group, first_index, items)
            continue
        kind: Kind = "stroke" if node.kind == "cubiccurve" else "closed shape" if node.closed else "open spline"
        item = NukeItem(node_path, kind, group=group or (path if kind == "stroke" else None), node=node, layers=layers)
        item.lowest_target = first_index if item.is_subtractive else None
        items.append(item)
