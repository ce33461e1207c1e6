"""Conversion between an Unwire node's knobs and the fields of its shot."""

from __future__ import annotations

import re
import uuid
from dataclasses import replace
from pathlib import Path

import nuke

from unwire.errors import InputError
from unwire.shot import SUFFIX, FrameRange, Shot, load, save
from unwire.shot.settings import AUTO, Settings
from unwire_nuke import host, staleness
from unwire_nuke.input_snapshot import InputSnapshot

SNAPSHOT_FILENAME = "given.json"
_MAX_NODE_NAME_LENGTH = 12
_MAX_SCRIPT_NAME_LENGTH = 32
_ENUM_KNOBS = ("engine", "quality", "grain", "dobi_grain")


def get_frame_range(node: nuke.Group) -> range:
    """Return the frames to repair, in Nuke's frame numbers."""
    plate = host.require_input(node)
    if node["range"].value() == "custom":
        first, last = int(node["first"].value()), int(node["last"].value())
    else:
        first, last = plate.firstFrame(), plate.lastFrame()
    FrameRange(first, last)
    return range(first, last + 1)


def read_settings(node: nuke.Group, base: Settings) -> Settings:
    grow = AUTO if node["grow_auto"].value() else int(node["grow"].value())
    # A node saved by 0.2.0 has no removal knob, and keeps the shot file's value.
    removal = node["removal"].value() if node.knob("removal") else base.removal
    removal = Settings().removal if removal == staleness.DEFAULT_CHOICE else removal
    return replace(base, grow=grow, removal=removal, **{name: node[name].value() for name in _ENUM_KNOBS})


def apply_shot_changes(node: nuke.Group, previous: Shot, shot: Shot) -> None:
    """Set the knob of each field that differs between `previous` and `shot`, so that the next sync preserves it."""
    values = {name: getattr(shot.settings, name) for name in _ENUM_KNOBS}
    values = {name: value for name, value in values.items() if value != getattr(previous.settings, name)}
    removal = shot.settings.removal
    if removal != previous.settings.removal and node.knob("removal"):
        values["removal"] = staleness.DEFAULT_CHOICE if removal == Settings().removal else removal
    if shot.settings.grow != previous.settings.grow:
        values["grow_auto"] = shot.settings.grow == AUTO
        values.update({} if shot.settings.grow == AUTO else {"grow": shot.settings.grow})
    if shot.colourspace != previous.colourspace:
        values["colourspace"] = shot.colourspace or ""
    first, last = shot.frames.first, shot.frames.last
    if shot.frames != previous.frames and (first is None or last is None):
        values["range"] = "input"
    elif shot.frames != previous.frames:
        offset = int(node["offset"].value())
        values.update(range="custom", first=offset + (first or 0), last=offset + (last or 0))
    for name, value in values.items():
        if node[name].value() != value:
            node[name].setValue(value)
    if shot.output and shot.output != previous.output and shot.output.parent != get_directory(node) / "repair":
        host.set_path(node["repair_file"], shot.output)


def get_shot_path(node: nuke.Group) -> Path | None:
    """Return the path of the node's shot file, or None if it does not exist yet."""
    path = host.get_path(node["shot_file"])
    return path if path and path.is_file() else None


def get_directory(node: nuke.Group) -> Path:
    return host.get_path(node["folder"]) or _generate_directory_path(node)


def claim_shot_path(node: nuke.Group) -> Path:
    """Return the shot path in a directory that only `node` uses, and store it in the knobs.

    A pasted copy gets a new directory. If the directory changes, the shot and its input snapshot are copied to it.
    """
    directory = get_directory(node)
    is_generated = host.get_path(node["folder"]) is None
    previous_path = get_shot_path(node)
    if node["unwire_owner"].value() != node.fullName():
        unwire_nodes = filter(staleness.is_unwire, staleness.iter_plugin_nodes())
        other_nodes = [other for other in unwire_nodes if other.fullName() != node.fullName()]
        if any(host.get_path(other["folder"]) == directory for other in other_nodes):
            directory = _generate_directory_path(node, directory.parent)
            is_generated = True
    if host.get_path(node["folder"]) != directory:
        host.set_path(node["folder"], directory)
    shot_path = directory / _choose_shot_name(node, directory, is_generated)
    if previous_path and not shot_path.exists():
        save(load(previous_path), shot_path)
        InputSnapshot.load(previous_path.with_name(SNAPSHOT_FILENAME)).save(directory / SNAPSHOT_FILENAME)
    host.set_path(node["shot_file"], shot_path)
    staleness.set_knobs(node, {"unwire_owner": node.fullName()})
    return shot_path


def _choose_shot_name(node: nuke.Group, directory: Path, is_generated: bool) -> str:
    """Farm jobs and published versions are named after the shot file, so a generated name includes the script's."""
    if is_generated:
        script_name = re.sub(r"\W", "_", Path(nuke.root().name()).stem)[:_MAX_SCRIPT_NAME_LENGTH]
        return f"{script_name}_{directory.name}{SUFFIX}"
    stored_path = host.get_path(node["shot_file"])
    is_stored = stored_path is not None and (
        stored_path.parent == directory or (directory / stored_path.name).is_file()
    )
    return stored_path.name if stored_path and is_stored else directory.name + SUFFIX


def _generate_directory_path(node: nuke.Group, parent: Path | None = None) -> Path:
    script = nuke.root().name()
    if parent is None and script in ("", "Root"):
        raise InputError("save the script first, or choose a folder on the node's Files tab")
    # Every path of the node includes this name, and Windows limits a path to 260 characters.
    name = f"{node.name()[:_MAX_NODE_NAME_LENGTH]}_{uuid.uuid4().hex[:6]}"
    return (parent or Path(script).absolute().parent / "unwire") / name
