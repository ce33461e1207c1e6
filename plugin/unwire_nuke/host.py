"""Nuke utilities: text escaping, file knobs, the engine's location and proxy mode."""

from __future__ import annotations

import contextlib
import html
import os
import re
from pathlib import Path
from typing import Any, Iterator

import nuke

from unwire.client import Engine
from unwire.client.launch import PYTHON_VARIABLE
from unwire.errors import InputError
from unwire.shot import parse_ranges
from unwire_nuke import staleness
from unwire_nuke.bundle import ENGINE_FILE

PLATE, WIRES, HOLDOUT, CLEAN_PLATE, MODIFIERS = range(5)
INPUT_NAMES = ("plate", "roto_or_matte", "holdout", "clean_plate", "modifiers")
_MAX_LISTED_FRAMES = 1000


def get_engine() -> Engine:
    """Return the engine that $UNWIRE_PYTHON names, or else the one that the installer recorded."""
    engine_file = Path(__file__).with_name(ENGINE_FILE)
    python = os.environ.get(PYTHON_VARIABLE) or (
        os.fsdecode(engine_file.read_bytes()).strip() if engine_file.exists() else None
    )
    return Engine(Path(python) if python else None, host=Path(nuke.EXE_PATH).parent)


def require_input(node: nuke.Node, index: int = PLATE) -> nuke.Node:
    """Return the node connected to input `index`. Raise InputError if there is none."""
    source = node.input(index)
    if source is None:
        raise InputError(f"connect the {INPUT_NAMES[index].replace('_', ' ')}")
    return source


def has_alpha(node: nuke.Node) -> bool:
    return "rgba.alpha" in node.channels()


def parse_frame_list(text: str, label: str) -> list[int]:
    """Return the sorted frames of `text`, such as "1010, 1015-1017". Raise InputError, naming the knob's `label`."""
    error = InputError(f'"{label}" must be up to {_MAX_LISTED_FRAMES} frames, such as 1010, 1015-1017, not "{text}"')
    frames: list[int] = []
    try:
        ranges = parse_ranges(re.sub(r"(?<=\d)\s+(?=\d)", ",", text)).ranges if text.strip() else ()
    except InputError:
        raise error from None
    for span in ranges:
        if span.first is None or span.last is None or len(frames) + span.last - span.first >= _MAX_LISTED_FRAMES:
            raise error
        frames += range(span.first, span.last + 1)
    return frames


def escape_markup(text: str) -> str:
    """Escape `text` for labels and dialogs, which interpret HTML and Tcl."""
    return re.sub(r"[\[\]$\\]", lambda match: f"&#{ord(match[0])};", html.escape(text)).replace("\n", "<br>")


def to_engine_pattern(pattern: staleness.FilePattern) -> Path:
    """Return `pattern` as a path in the engine's #### notation."""
    return pattern.directory / (pattern.prefix + "#" * pattern.padding + (pattern.suffix or ""))


def get_path(knob: Any) -> Path | None:
    return to_engine_pattern(staleness.get_file_pattern(knob)) if knob.value().strip() else None


def set_path(knob: Any, path: Path) -> None:
    """Set a file knob to `path`. Raise InputError if Nuke would evaluate it to a different path."""
    previous_value = knob.value()
    knob.setValue(re.sub(r'[\[\]$\\"]', r"\\\g<0>", path.as_posix()))
    actual = staleness.get_file_pattern(knob)
    if actual.directory.resolve() != path.parent.resolve() or to_engine_pattern(actual).name != path.name:
        knob.setValue(previous_value)
        raise InputError("Nuke expands this path to a different one; choose a path without # or % in it", path)


def get_colourspace(read: nuke.Node) -> str:
    name: str = read["colorspace"].value()
    default_match = re.fullmatch(r"default \((.*)\)", name)
    return default_match[1] if default_match else name


@contextlib.contextmanager
def disable_proxy_mode() -> Iterator[None]:
    root = nuke.root()
    was_enabled = root.proxy()
    if was_enabled:
        root.setProxy(False)
    try:
        yield
    finally:
        if was_enabled:
            root.setProxy(True)
