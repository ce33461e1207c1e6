"""Makes a node's inputs available as files: a supported Read is used directly, and other inputs are pre-rendered."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, NamedTuple, Sequence

import nuke

from unwire.errors import InputError
from unwire.files import write_text
from unwire.shot.frames import group_consecutive
from unwire_nuke import host, staleness
from unwire_nuke.task_runner import Cancelled

_SUPPORTED_SUFFIXES = (".exr", ".dpx", ".tif", ".tiff", ".png")
_CHANNELS = {"matte": "alpha", "image": "rgb", "patch": "rgba"}


class DiskSequence(NamedTuple):
    """A file sequence. Nuke's frame number is the file's frame number plus `offset`."""

    pattern: Path
    offset: int


def find_supported_read(node: nuke.Node | None) -> Any:
    """Return the Read that `node` resolves to, or None if there is none or the engine cannot open its files."""
    node = staleness.resolve_source(node)
    if node is None or node.Class() != "Read" or node["disable"].value() or node["disable"].isAnimated():
        return None
    suffix = host.to_engine_pattern(staleness.get_file_pattern(node["file"])).suffix
    return node if suffix.lower() in _SUPPORTED_SUFFIXES else None


def get_disk_sequence(read: nuke.Node, frames: range) -> DiskSequence | None:
    """Return the files that `read` maps one-to-one to `frames`, or None if it holds, loops or substitutes frames."""
    pattern = staleness.get_file_pattern(read["file"])
    filenames = {frame: get_filename(read, frame) for frame in frames}
    if read["on_error"].value() == "error":
        # Leave missing frames to the engine, which reports them sooner than a pre-render would.
        read_range = range(read.firstFrame(), read.lastFrame() + 1)
        filenames = {frame: name for frame, name in filenames.items() if name or frame not in read_range}
    numbers = {frame: pattern.parse_frame(name) for frame, name in filenames.items()}
    offsets = {None if number is None else frame - number for frame, number in numbers.items()}
    offset = offsets.pop() if len(offsets) == 1 else None
    if pattern.suffix is None or offset is None:
        return None
    padding = min(map(len, filenames.values())) - len(pattern.prefix + pattern.suffix)
    return DiskSequence(host.to_engine_pattern(pattern._replace(padding=padding)), offset)


def get_filename(read: nuke.Node, frame: int) -> str:
    """Return the name of the file that `read` shows on `frame`, or "". The directory may be a local cache."""
    return re.split(r"[/\\]", read.metadata("input/filename", frame) or "")[-1]


def pre_render(
    node: nuke.Group,
    source: nuke.Node,
    kind: str,
    frames: Sequence[int],
    directory: Path,
    colourspace: str | None = None,
) -> Path:
    """Render `source` for the Unwire `node` to float EXRs with Nuke's frame numbers, unless up to date.

    Return their pattern, which is named after `directory`. A `kind` of "image" or "patch", which has alpha, is written
    in `colourspace`, or else in the working space. A "matte" is written to alpha, in the plate's format. Raise
    Cancelled or InputError.
    """
    name = directory.name
    pattern = directory / f"{name}.####.exr"
    hash_path = directory / "made_from.txt"
    plate = host.require_input(node)
    size = plate.format().width(), plate.format().height()
    input_hash = staleness.hash_values(staleness.hash_upstream(source), frames, colourspace, *size)
    output_paths = [pattern.with_name(f"{name}.{frame:04d}.exr") for frame in frames]
    if hash_path.is_file() and hash_path.read_text("utf-8") == input_hash and all(map(Path.is_file, output_paths)):
        return pattern
    if not hash_path.exists() and any(path.exists() for path in output_paths):
        raise InputError("a pre-render would replace these files; choose another folder", pattern)
    write_text(hash_path, "")
    knobs = {"file_type": "exr", "datatype": "32 bit float", "compression": "Zip (1 scanline)", "autocrop": False}
    knobs.update({"channels": _CHANNELS[kind]})
    knobs.update({"raw": False, "colorspace": colourspace} if colourspace else {"raw": True})
    nodes: Any = nuke.nodes
    temp_nodes = []
    try:
        with node.parent():
            if kind == "matte":
                channel = "rgba.alpha" if host.has_alpha(source) else "rgba.red"
                source = nodes.Copy(inputs=[plate, source], from0=channel, to0="rgba.alpha")
                temp_nodes.append(source)
            write = nodes.Write(inputs=[source])
            temp_nodes.append(write)
        host.set_path(write["file"], pattern)
        for knob, value in knobs.items():
            write[knob].setValue(value)
        for first, last in group_consecutive(frames):
            nuke.execute(write, first, last)
    except RuntimeError as error:
        if "cancel" in str(error).lower()[:12]:
            raise Cancelled from None
        raise InputError(f"Nuke cannot render the {name.replace('_', ' ')} input: {error}") from None
    finally:
        for temp_node in reversed(temp_nodes):
            nuke.delete(temp_node)
    write_text(hash_path, input_hash)
    return pattern
