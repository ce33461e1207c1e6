"""Message framing and shot diffs for both ends of the worker's pipes. See docs/worker.md."""

from __future__ import annotations

import json
import struct
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, Dict, Sequence

from unwire.shot import Element, Paint, Shot, Wire, schema

Message = Dict[str, Any]
"""JSON values, except that "pixels" holds bytes and "wires" a list of Wire."""

VERSION = 1
_HEADER = struct.Struct("<4sIQ")
_MAGIC = b"UNW%d" % VERSION


class ProtocolError(Exception):
    """The peer does not use this protocol version."""


def write(stream: IO[bytes], message: Message) -> None:
    fields = dict(message)
    pixels = fields.pop("pixels", b"")
    if "wires" in fields:
        fields["wires"] = [_to_json(wire) for wire in fields["wires"]]
    text = json.dumps(fields, separators=(",", ":")).encode()
    stream.write(_HEADER.pack(_MAGIC, len(text), len(pixels)) + text)
    stream.write(pixels)
    stream.flush()


def read(stream: IO[bytes]) -> Message:
    """Read one message. Raise EOFError if the peer has closed the stream."""
    magic, text_length, pixels_length = _HEADER.unpack(_read_exactly(stream, _HEADER.size))
    if magic != _MAGIC:
        raise ProtocolError
    message: Message = json.loads(_read_exactly(stream, text_length))
    if pixels_length:
        message["pixels"] = _read_exactly(stream, pixels_length)
    if "wires" in message:
        message["wires"] = [schema.from_json(Wire, wire, Path) for wire in message["wires"]]
    return message


def diff_shot(previous: Shot | None, shot: Shot) -> Message:
    """Encode `shot` relative to `previous`. Unchanged wires are sent as indices, and unchanged strokes as a count."""
    old_wires = previous.wires if previous else ()
    index_by_id = {id(wire): index for index, wire in enumerate(old_wires)}
    wires_by_name = {wire.name: wire for wire in old_wires}
    new_wires = [wire for wire in shot.wires if id(wire) not in index_by_id]
    kept_counts = [
        _count_common_prefix(_get_paint_elements(wires_by_name.get(wire.name)), _get_paint_elements(wire))
        for wire in new_wires
    ]
    old_regions = {
        override.name: _get_elements(override.region) for override in (previous.overrides if previous else ())
    }
    region_counts = [
        _count_common_prefix(old_regions.get(override.name, ()), _get_elements(override.region))
        for override in shot.overrides
    ]
    overrides = tuple(
        replace(override, region=Paint(_get_elements(override.region)[count:])) if count else override
        for override, count in zip(shot.overrides, region_counts)
    )
    return {
        "shot": _to_json(replace(shot, wires=(), overrides=overrides)),
        "kept_in_regions": region_counts,
        "order": [index_by_id.get(id(wire)) for wire in shot.wires],
        "wires": [
            replace(wire, source=Paint(_get_paint_elements(wire)[count:])) if count else wire
            for wire, count in zip(new_wires, kept_counts)
        ],
        "kept": kept_counts,
    }


def apply_shot_diff(previous: Shot | None, diff: Message) -> Shot:
    def restore_strokes(wire: Wire, kept_count: int) -> Wire:
        if previous and kept_count:
            return replace(
                wire,
                source=Paint(_get_paint_elements(previous.wire(wire.name))[:kept_count] + _get_paint_elements(wire)),
            )
        return wire

    old_wires = previous.wires if previous else ()
    new_wires = map(restore_strokes, diff["wires"], diff["kept"])
    shot: Shot = schema.from_json(Shot, diff["shot"], Path)
    for override, count in zip(shot.overrides, diff.get("kept_in_regions", ())):
        if previous and count:
            elements = _get_elements(previous.get_override(override.name).region)[:count]
            shot = shot.with_override(replace(override, region=Paint(elements + _get_elements(override.region))))
    return replace(shot, wires=tuple(next(new_wires) if index is None else old_wires[index] for index in diff["order"]))


def _get_paint_elements(wire: Wire | None) -> tuple[Element, ...]:
    return _get_elements(wire and wire.source)


def _get_elements(source: object) -> tuple[Element, ...]:
    return source.elements if isinstance(source, Paint) else ()


def _count_common_prefix(first: Sequence[Element], second: Sequence[Element]) -> int:
    """Return the number of leading elements that are the same objects in `first` and `second`."""
    return next((i for i, (a, b) in enumerate(zip(first, second)) if a is not b), min(len(first), len(second)))


def _to_json(value: Shot | Wire) -> Any:
    return schema.to_json(value, str)


def _read_exactly(stream: IO[bytes], byte_count: int) -> bytes:
    data = stream.read(byte_count)
    if len(data) < byte_count:
        raise EOFError
    return data
