"""Reads the UnwireOverride and UnwireAttach nodes that are chained to an Unwire node's `modifiers` input."""

from __future__ import annotations

import contextlib
from typing import Any, Iterator

import nuke

from unwire.errors import InputError
from unwire.shot import ALWAYS, Attachment, Frames, Override, Paint, Shape, create_attachment, parse_ranges
from unwire.shot.settings import AUTO
from unwire_nuke import host, staleness

SHAPES, PREVIOUS = range(2)
"""The inputs of a modifier."""
_INHERIT_CHOICE = "inherit"


def is_override(node: nuke.Node) -> bool:
    return node.knob("excluded_references") is not None


def list_modifiers(node: nuke.Group) -> list[nuke.Group]:
    """Return the chain of `node`, farthest upstream first. Raise InputError if it has another kind of node."""
    chain: list[nuke.Group] = []
    modifier = staleness.resolve_source(node.input(host.MODIFIERS))
    while modifier is not None:
        if modifier.knob("unwire_modifier") is None:
            raise InputError(f"the modifiers input takes UnwireOverride and UnwireAttach nodes, not {modifier.name()}")
        chain.insert(0, modifier)
        modifier = staleness.resolve_source(modifier.input(PREVIOUS))
    return chain


def find_modified_node(modifier: nuke.Group) -> nuke.Group | None:
    """Return an Unwire node whose chain has `modifier`, or None."""
    for node in filter(staleness.is_unwire, staleness.iter_plugin_nodes()):
        with contextlib.suppress(InputError):
            if any(other.fullName() == modifier.fullName() for other in list_modifiers(node)):
                return node
    return None


def is_enabled(modifier: nuke.Group) -> bool:
    with name_errors(modifier):
        return not _get_constant(modifier, "disable")


def read_override(node: nuke.Group) -> Override:
    """Return the knobs of an UnwireOverride, in Nuke's frame numbers and without a region."""
    with name_errors(node):
        choices = {name: node[name].value() for name in ("engine", "removal")}
        gains = {name: _get_constant(node, name) for name in ("grain", "texture") if node[f"set_{name}"].value()}
        grows = {_INHERIT_CHOICE: None, AUTO: AUTO, "pixels": int(_get_constant(node, "grow"))}
        override = Override(
            node.name(),
            frames=_read_frames(node),
            restore=bool(_get_constant(node, "restore")),
            grow=grows[node["grow_mode"].value()],
            excluded_references=tuple(host.parse_frame_list(node["excluded_references"].value(), "exclude frames")),
            **gains,
            **{name: choice for name, choice in choices.items() if choice != _INHERIT_CHOICE},
        )
        if override.restore and node.input(SHAPES) is None and override.frames == ALWAYS:
            raise InputError("it would restore the wire everywhere; connect a region, or enter frames")
        return override


def read_attachments(node: nuke.Group, paint: Paint, offset: int) -> list[Attachment]:
    """Return an attachment for each shape of `paint`, which was imported from the input of the UnwireAttach `node`."""
    with name_errors(node):
        frame = int(_get_constant(node, "reference_frame")) - offset
        shapes = [element.mark for element in paint.elements if isinstance(element.mark, Shape) and not element.erase]
        if not shapes or len(shapes) != len(paint.elements):
            raise InputError("connect a Roto that has only closed, additive shapes")
        rotate = bool(_get_constant(node, "rotate"))
        return [
            Attachment(create_attachment(shape, frame).shape, rotate, element.lifetime)
            for shape, element in zip(shapes, paint.elements)
        ]


@contextlib.contextmanager
def name_errors(node: nuke.Node) -> Iterator[None]:
    """Start the message of an InputError with the name of `node`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{node.name()}: {error}") from None


def _read_frames(node: nuke.Group) -> Frames:
    text = node["frames"].value().strip()
    return parse_ranges(text) if text else ALWAYS


def _get_constant(node: nuke.Group, name: str) -> Any:
    knob = node[name]
    if knob.isAnimated():
        raise InputError(f'"{name}" cannot be animated or linked; use a node for each range of frames')
    return knob.value()
