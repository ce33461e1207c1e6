"""Staleness detection: prevents a node from showing out-of-date frames.

A node's record lists the frames that the engine validated, with a hash of their inputs. Frames that no longer match are
removed from the node's `has_*` expressions, which drive built-in Nuke nodes inside the Group.

A rendered node embeds this file in its onCreate knob, for machines without Unwire, so it must not import any Unwire
module. The hashes are stored in users' scripts: changing what is hashed invalidates their frames.
"""

from __future__ import annotations

import functools
import hashlib
import json
import os
import re
import sys
import threading
import time
from pathlib import Path
from typing import Any, Iterable, Iterator, NamedTuple

import nuke

FORMAT = 1
RECORD_KNOB = "unwire_record"
DEFAULT_CHOICE = "default"
ROTO_CLASSES = ("Roto", "RotoPaint")
LICENCE_MESSAGE = "a full Nuke licence is needed, because Indie and Non-commercial limit Python to ten nodes"

_SETTING_KNOBS = ("engine", "quality", "grow_auto", "grow", "grain", "dobi_grain", "colourspace", "painted_on")
_ROOT_KNOBS = ("colorManagement", "workingSpaceLUT", "int8Lut", "int16Lut", "logLut", "floatLut")
# A Roto's other knobs reflect the selected shape, so they are not hashed.
_ROTO_KNOBS = re.compile(r"curves|disable|output|replace|format|cliptype|.*premultiply|mask.*|invert_mask|global_.*")
_IGNORED_KNOBS = re.compile(
    r"name|label|help|selected|[xy]pos|\w+_color|note_font\w*|hide_input|postage_stamp\w*|bookmark|cached|dope_sheet"
    r"|indicators|icon|version|orig(set|first|last)|localiz\w+|proxy\w*|(in|out)_colorspace|knobChanged|window"
)
_FILE_CACHE_SECONDS = 10
_file_cache: dict[FilePattern, dict[int, tuple[int, int]]] = {}
_cache_cleared_at = [0.0]
_MIN_POLL_SECONDS = 0.5
_MAX_POLL_LOAD = 0.05  # The fraction of the main thread's time
_is_polling = threading.Event()


class FilePattern(NamedTuple):
    """File names made of `prefix`, a frame number and `suffix`. For a still, `prefix` is the complete name."""

    directory: Path
    prefix: str
    suffix: str | None = None
    padding: int = 0

    def parse_frame(self, name: str) -> int | None:
        if self.suffix is None:
            return 0 if name == self.prefix else None
        match = re.fullmatch(f"{re.escape(self.prefix)}(-?[0-9]+){re.escape(self.suffix)}", name)
        return int(match[1]) if match else None


def get_file_pattern(knob: Any) -> FilePattern:
    """Return the pattern of a file knob, after Tcl evaluation and Nuke's path remapping."""
    project: Any = nuke.root()["project_directory"]
    path, other_path = (
        Path(project.evaluate() or "", nuke.filenameFilter(knob.evaluate(frame) or "")).absolute()
        for frame in (1, 999999)
    )
    parts = re.split("([0-9]+)", path.name)
    for index, (part, other_part) in enumerate(zip(parts, re.split("([0-9]+)", other_path.name))):
        if part != other_part:
            return FilePattern(path.parent, "".join(parts[:index]), "".join(parts[index + 1 :]), len(part))
    return FilePattern(path.parent, path.name)


def stat_files(knob: Any) -> dict[int, tuple[int, int]]:
    """Return each file's size and modification time by frame. Directories are excluded, so a farm can remap them."""
    pattern = get_file_pattern(knob)
    if pattern not in _file_cache:
        _file_cache[pattern] = stats = {}
        if pattern.directory.is_dir():
            with os.scandir(pattern.directory) as entries:
                for entry in entries:
                    frame = pattern.parse_frame(entry.name)
                    if frame is not None and entry.is_file():
                        # Some file servers and copy tools truncate modification times to seconds.
                        stats[frame] = entry.stat().st_size, int(entry.stat().st_mtime)
    return _file_cache[pattern]


def clear_file_cache() -> None:
    _file_cache.clear()
    _cache_cleared_at[0] = time.monotonic()


def hash_values(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()[:16]


def is_unwire(node: nuke.Node) -> bool:
    return node.knob("has_repair") is not None


def find_unwire_node(node: nuke.Node | None) -> Any:
    """Return `node` if it is an Unwire node, else the nearest one upstream on input 0, else None."""
    while node is not None and not is_unwire(node):
        node = node.input(0)
    return node


def resolve_source(node: nuke.Node | None) -> Any:
    """Return the first node at or upstream of `node` that is not a pass-through Dot or Write."""
    while node is not None and (node.Class() == "Dot" or (node.Class() == "Write" and not node["reading"].value())):
        node = node.input(0)
    return node


def hash_upstream(*nodes: Any) -> str:
    """Hash `nodes`, all nodes upstream or referenced by their expressions, and the files that they read."""
    queue: list[Any] = []
    indices: dict[str, int] = {}

    def enqueue_node(node: nuke.Node) -> int | None:
        node = resolve_source(node)
        if node is not None and node.fullName() not in indices:
            indices[node.fullName()] = len(queue)
            queue.append(node)
        return None if node is None else indices[node.fullName()]

    root = nuke.root()
    values: list[object] = [nuke.views(), [root[name].value() for name in _ROOT_KNOBS], root["format"].toScript()]
    values.append([enqueue_node(node) for node in nodes])
    for node in queue:
        group = node.parent()
        text = _serialize_knobs(node)
        links = [node.input(index) for index in range(node.inputs())]
        links += _find_referenced_nodes(text, group)
        if node.Class() == "Input" and group.Class() != "Root":
            links.append(group.input(int(node["number"].value())))
        elif isinstance(node, nuke.Group) and node.knob(RECORD_KNOB) is None:
            links += [child for child in node.nodes() if child.Class() == "Output"]
        group_knobs = _serialize_knobs(group) if "parent." in text and group.Class() != "Root" else ""
        values.append((node.Class(), text, group_knobs, [enqueue_node(link) for link in links]))
        values += _get_referenced_globals(text + group_knobs)
    if uses_ocio() or any(node.Class().startswith("OCIO") for node in queue):
        values.append(_hash_ocio_config())
    return hash_values(values)


def uses_ocio() -> bool:
    """Return whether the colour spaces of Reads and Writes are those of the OCIO config."""
    return nuke.root()["colorManagement"].value() == "OCIO"


def get_ocio_config() -> str:
    """Return the path or ocio:// name of the script's OCIO config."""
    root = nuke.root()
    knob: Any = root["customOCIOConfigPath" if root["OCIO_config"].value() == "custom" else "OCIOConfigPath"]
    if os.environ.get("OCIO") or "://" in knob.evaluate():
        return os.environ.get("OCIO") or knob.evaluate()
    pattern = get_file_pattern(knob)
    return str(pattern.directory / pattern.prefix)


def _hash_ocio_config() -> str:
    """Identify a config of Nuke's by its name, and another by its contents. Their paths differ between machines."""
    name: str = nuke.root()["OCIO_config"].value()
    if name != "custom" and not os.environ.get("OCIO"):
        return name
    return _hash_file(Path(get_ocio_config())) or get_ocio_config()


def _find_referenced_nodes(text: str, group: nuke.Group) -> list[nuke.Node]:
    """Return the nodes that `text` may name: in `group`, in the Groups around it, and in the Groups that it names."""
    names = sorted(set(re.findall(r"([A-Za-z_]\w*)['.]", text)))
    scopes: list[Any] = [group]
    while scopes[-1].Class() != "Root":
        scopes.append(scopes[-1].parent())
    nodes = []
    for scope in scopes:
        matches = [scope.node(name) for name in names if scope.node(name)]
        scopes += [node for node in matches if isinstance(node, nuke.Group) and node not in scopes]
        nodes += matches
    return nodes


def _get_referenced_globals(text: str) -> list[object]:
    """Return the values of the Root knobs and environment variables that `text` names in Tcl or Python."""
    root = nuke.root()
    names = re.findall(r"\b(?:root|parent)\W+(?=(?:knob\W+)?(\w+))", text)
    names = [name for name in names if name != "frame" and root.knob(name) and not _IGNORED_KNOBS.fullmatch(name)]
    variables = re.findall(r"(?:getenv|\$(?:::)?env|environ(?:\.get)?)\W+(\w+)", text)
    return [*(root[name].toScript() for name in names), *map(os.environ.get, variables)]


def _serialize_knobs(node: nuke.Node) -> str:
    if node.knob(RECORD_KNOB) is not None:
        display_values = [node[name].toScript() for name in ("show", "disable")]
        repair_values = (_get_settings(node), read_record(node).get("repair")) if is_unwire(node) else ()
        return hash_values(display_values, *repair_values)
    lines = []
    for line in re.split(r"\n(?= ?\w+ )", node.writeKnobs(nuke.WRITE_NON_DEFAULT_ONLY | nuke.TO_SCRIPT)):
        name = "".join(line.split()[:1])
        is_ignored = not _ROTO_KNOBS.fullmatch(name) if node.Class() in ROTO_CLASSES else _IGNORED_KNOBS.fullmatch(name)
        if not name or is_ignored:
            continue
        knob = node.knob(name)
        if knob is not None and knob.Class() == "File_Knob" and stat_files(knob):
            line = name + hash_values(get_file_pattern(knob)[1:], sorted(stat_files(knob).items()))
        elif name == "curves":
            # Selecting or locking a shape changes its flags. Only the open-spline flag (32) affects pixels.
            line = re.sub(r"\{f (\d+)\}", lambda match: str(int(match[1]) & 32), line)
            line = re.sub(r"\s\d+\s+(?=bezier|bspline|catmullrom)", " ", line)
        lines.append(" ".join(line.split()))
    return "\n".join(sorted(lines))


def _get_settings(node: nuke.Node) -> list[object]:
    range_knobs = ("first", "last") if node["range"].value() == "custom" else ()
    # Nodes saved by 0.2.0 lack these knobs. They are hashed only when set, so that their hashes remain valid.
    removal_knobs = ("removal",) if node.knob("removal") and node["removal"].value() != DEFAULT_CHOICE else ()
    paint_knobs = ("paint_range",) if node.knob("paint_range") and node["paint_range"].value() else ()
    return [node[name].value() for name in (*_SETTING_KNOBS, *range_knobs, *removal_knobs, *paint_knobs)]


def hash_inputs(node: nuke.Group) -> str:
    """Hash everything in the script that affects the frames of `node`."""
    if is_unwire(node):
        # The fifth input is hashed only when connected, for the same reason as the knobs that 0.2.0 lacks.
        input_count = 4 if node.input(4) is None else 5
        return hash_values(_get_settings(node), hash_upstream(*map(node.input, range(input_count))))
    unwire = find_unwire_node(node)
    repair_state = unwire and (get_valid_frames(unwire).get("repair"), read_record(unwire).get("repair"))
    return hash_values(repair_state, hash_upstream(node.input(1)))


def hash_shot_file(node: nuke.Group) -> str:
    """Hash the node's shot file, which the panel can edit."""
    if not is_unwire(node):
        return ""
    pattern = get_file_pattern(node["shot_file"])
    return _hash_file(pattern.directory / pattern.prefix)


def _hash_file(path: Path) -> str:
    """Return a hash of the contents of `path`, or "" if it is not a file."""
    if not os.path.isfile(path):  # noqa: PTH113 (Path.is_file raises for an ocio:// name in Python 3.7 on Windows)
        return ""
    status = path.stat()
    return _hash_contents(path, status.st_mtime_ns, status.st_size, status.st_ino)


@functools.lru_cache(64)
def _hash_contents(path: Path, *cache_key: int) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def read_record(node: nuke.Node) -> dict[str, Any]:
    try:
        fields = json.loads(node[RECORD_KNOB].value())
    except ValueError:
        return {}
    return fields if isinstance(fields, dict) and fields.get("format") == FORMAT else {}


def get_output_kinds(node: nuke.Node) -> tuple[str, ...]:
    """Return the node's output kinds, primary first. Each has a Read in the Group and a `has_*` knob."""
    return ("repair", "matte") if is_unwire(node) else ("overlay",)


def get_read_node(node: nuke.Group, kind: str) -> nuke.Node:
    read = node.node(kind + "_files")
    assert read is not None, "the Group has no Read for this output kind"
    return read


def get_signatures(node: nuke.Group, kind: str) -> dict[str, str]:
    """Return the signature of each `kind` file on disk, by frame. It also covers that frame's primary file."""
    stats, primary_stats = (stat_files(get_read_node(node, name)["file"]) for name in (kind, get_output_kinds(node)[0]))
    return {str(frame): hash_values(stats[frame], primary_stats.get(frame))[:8] for frame in stats}


def matches_record(node: nuke.Group) -> bool:
    """Return whether the script and the shot file match the hashes in the node's record."""
    record = read_record(node)
    if not (record and node["watch"].value()):
        return bool(record)
    return (record.get("inputs"), record.get("shot")) == (hash_inputs(node), hash_shot_file(node))


def get_valid_frames(node: nuke.Group) -> dict[str, list[int]]:
    """Return the up-to-date frames of each output kind, in file frame numbers."""
    record = read_record(node) if matches_record(node) else {}
    valid_frames = {}
    for kind in get_output_kinds(node):
        recorded = record.get(kind, {})
        actual = get_signatures(node, kind) if recorded else {}
        frames = dict(recorded.items() & actual.items()) if node["watch"].value() else recorded.keys() & actual.keys()
        valid_frames[kind] = sorted(map(int, frames))
    return valid_frames


def _group_ranges(frames: Iterable[int]) -> list[tuple[int, int]]:
    frame_set = set(frames)
    starts, ends = ([frame for frame in sorted(frame_set) if frame + step not in frame_set] for step in (-1, 1))
    return list(zip(starts, ends))


def build_frame_expression(frames: Iterable[int], held_before: int | None = None, held_after: int | None = None) -> str:
    """Return a Nuke expression that is true on `frames`.

    Bounds extend by half a frame, because a Read rounds to the nearest frame. A range that starts at `held_before` or
    ends at `held_after` is unbounded on that side, because the Read holds that frame.
    """
    conditions = [
        ("1" if first == held_before else f"frame>={first - 0.5}")
        + ("" if last == held_after else f"&&frame<{last + 0.5}")
        for first, last in _group_ranges(frames)
    ]
    return "||".join(f"({condition})" for condition in conditions) or "0"


def refresh_node(node: nuke.Group) -> None:
    offset = int(node["offset"].value())
    record = read_record(node)
    try:
        valid_frames = get_valid_frames(node)
        error_name = ""
    except Exception as error:  # Fail safe: treat frames that cannot be checked as out of date.
        valid_frames = {kind: [] for kind in get_output_kinds(node)}
        error_name = type(error).__name__
    valid_frames = {kind: [frame + offset for frame in frames] for kind, frames in valid_frames.items()}
    held_frames = record.get("held_before"), record.get("held_after")
    expressions = {"has_" + kind: build_frame_expression(frames, *held_frames) for kind, frames in valid_frames.items()}
    primary_kind = get_output_kinds(node)[0]
    ranges = _group_ranges(valid_frames[primary_kind])
    status = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in ranges[:8])
    if ranges:
        status = f"Up to date on frames {status}{'...' * (len(ranges) > 8)}"
    elif error_name:
        status = f"Cannot be checked ({error_name})"
    else:
        status = "Out of date" if record.get(primary_kind) else "Not rendered"
    state_hash = hash_values(expressions, status)
    # Set knobs only on a change, because doing so marks the script as modified.
    if node["unwire_shown"].value() != state_hash:
        set_knobs(node, {"unwire_shown": state_hash, "status": status}, expressions)


def set_knobs(node: nuke.Node, values: dict[str, Any], expressions: dict[str, str] | None = None) -> None:
    """Set knob `values` and `expressions` without adding an undo step."""
    undo_enabled = not nuke.Undo.disabled()
    if undo_enabled:
        nuke.Undo.disable()
    try:
        for name, expression in (expressions or {}).items():
            node[name].setExpression(expression)
        for name, value in values.items():
            node[name].setValue(value)
    finally:
        if undo_enabled:
            nuke.Undo.enable()


def iter_plugin_nodes(group: nuke.Group | None = None) -> Iterator[nuke.Group]:
    for node in (nuke.root() if group is None else group).nodes():
        if isinstance(node, nuke.Group):
            yield from iter_plugin_nodes(node) if node.knob(RECORD_KNOB) is None else [node]


def refresh_all_nodes() -> None:
    clear_file_cache()
    for node in iter_plugin_nodes():
        refresh_node(node)


def _start_polling() -> None:
    """Refresh the nodes periodically. Nuke has no callback for a change upstream of a node, or on disk."""
    if nuke.GUI and not _is_polling.is_set():
        _is_polling.set()
        _schedule_poll(_MIN_POLL_SECONDS)


def _schedule_poll(delay_seconds: float) -> None:
    timer = threading.Timer(delay_seconds, nuke.executeInMainThread, (_poll_nodes,))
    timer.daemon = True
    timer.start()


def _poll_nodes() -> None:
    start_time = time.monotonic()
    has_nodes = True
    try:
        if start_time - _cache_cleared_at[0] > _FILE_CACHE_SECONDS:
            clear_file_cache()
        if not nuke.executing():
            nodes = list(iter_plugin_nodes())
            has_nodes = bool(nodes)
            for node in nodes:
                refresh_node(node)
    finally:
        if has_nodes:
            _schedule_poll(max(_MIN_POLL_SECONDS, (time.monotonic() - start_time) / _MAX_POLL_LOAD))
        else:
            _is_polling.clear()


def has_limited_licence() -> bool:
    environment: Any = nuke.env
    return bool(environment.get("nc") or environment.get("indie"))


def register_callbacks() -> None:
    """Register the callbacks once per session, from either the plug-in or a node's embedded copy of this file."""
    if not hasattr(sys, "unwire_guard"):
        vars(sys)["unwire_guard"] = FORMAT
        nuke.addBeforeRender(refresh_all_nodes)
        nuke.addOnScriptSave(refresh_all_nodes)
        nuke.addOnCreate(_start_polling, nodeClass="Group")
        _is_polling.clear()
        _start_polling()


def initialise_node() -> None:
    """The onCreate callback of a rendered node."""
    if not has_limited_licence():
        register_callbacks()
        return
    node = nuke.thisNode()
    if node["watch"].value():
        expressions = {"has_" + kind: "0" for kind in get_output_kinds(node)}
        set_knobs(node, {"unwire_shown": "", "status": f"Cannot be checked: {LICENCE_MESSAGE}"}, expressions)
