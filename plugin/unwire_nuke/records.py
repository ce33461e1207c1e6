"""Writes a node's record of the frames that the engine validated. `staleness` reads it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, Iterable

import nuke

from unwire_nuke import host, staleness


def start_record(node: nuke.Group, inputs_hash: str, offset: int, **held_frames: int) -> None:
    """Start a record for `inputs_hash` and the current shot file. Keep the valid frames if neither has changed."""
    old = staleness.read_record(node)
    new = {"format": staleness.FORMAT, "inputs": inputs_hash, "shot": staleness.hash_shot_file(node)}
    unchanged = all(old.get(name) == value for name, value in new.items())
    # A matte stays valid while its repair file is unchanged.
    kinds = staleness.get_output_kinds(node)
    signatures = {kind: old[kind] for kind in kinds if kind in old and (unchanged or kind == "matte")}
    source = Path(staleness.__file__).read_text("utf-8") + "\ninitialise_node()\n"
    staleness.set_knobs(node, {"offset": offset, "onCreate": f"exec({source!r}, {{'__name__': '__main__'}})"})
    _write_record(node, {**new, **held_frames, **signatures})


def mark_frames_valid(node: nuke.Group, kind: str, frames: Iterable[int], exclusive: bool = False) -> None:
    """Record the current file signatures of `frames`. If `exclusive`, discard those of all other frames."""
    staleness.clear_file_cache()
    fields = staleness.read_record(node)
    disk_signatures = staleness.get_signatures(node, kind)
    signatures = {} if exclusive else fields.get(kind, {})
    signatures.update((frame, disk_signatures[frame]) for frame in map(str, frames) if frame in disk_signatures)
    # Nuke caches pixels by file name.
    _reload_files(node, kind)
    _write_record(node, {**fields, kind: signatures})


def close_files(node: nuke.Group) -> None:
    """Make the Group's Reads close their files, which Windows cannot replace while they are open."""
    for kind in staleness.get_output_kinds(node):
        _reload_files(node, kind)


def _reload_files(node: nuke.Group, kind: str) -> None:
    if not nuke.executing():
        reload: Any = staleness.get_read_node(node, kind)["reload"]
        reload.execute()


def configure_read(node: nuke.Group, kind: str, pattern: Path, first: int, last: int) -> nuke.Node:
    """Set the files, range and format of the Group's Read for `kind`, and return the Read."""
    read = staleness.get_read_node(node, kind)
    plate_format = host.require_input(node).format()
    host.set_path(read["file"], pattern)
    for name, frame in (("first", first), ("last", last), ("origfirst", first), ("origlast", last)):
        read[name].setValue(frame)
    # Proxy mode scales a Read by its format knob, regardless of the files' size.
    width, height = plate_format.width(), plate_format.height()
    read["format"].fromScript(f"{width} {height} 0 0 {width} {height} {plate_format.pixelAspect():g}")
    return read


def _write_record(node: nuke.Group, fields: dict[str, Any]) -> None:
    staleness.set_knobs(node, {staleness.RECORD_KNOB: json.dumps(fields, sort_keys=True, separators=(",", ":"))})
    staleness.refresh_node(node)
