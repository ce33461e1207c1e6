"""Adds the Nuke plug-in to a directory on Nuke's path, and removes it."""

from __future__ import annotations

import contextlib
import os
import re
import shutil
from pathlib import Path

from unwire_installer.processes import InstallError, run_step

NUKE_PLUGIN = "UnwirePlugin"
# The path is relative to init.py, so the line is ASCII and valid in any encoding. The suffix of its comment records
# what else was added. Users' init.py files store these strings.
NUKE_LINE = f'import nuke; nuke.pluginAddPath("./{NUKE_PLUGIN}")  # Added by Unwire\'s install.py'.encode()
ADDED_NEWLINE = b", with the break before it"
ADDED_FILE = b", with this file"
ADDED_DIRECTORY = b", with this file and folder"


def read_init(directory: Path) -> bytes | None:
    init = directory / "init.py"
    if not init.exists():
        return None
    text = init.read_bytes()
    if b"\0" in text:
        raise InstallError(f"{init} contains null bytes; save it as UTF-8")
    return text


def check_writable(init: Path) -> None:
    # Check the mode too, because os.access is always true for an administrator.
    if not (os.access(init, os.W_OK) and init.stat().st_mode & 0o222):
        raise InstallError(f"{init} is read-only")


def register_plugin(python: Path, directory: Path) -> None:
    """Install the plug-in in `directory`, and append one line to its init.py, in place to preserve links."""
    init = directory / "init.py"
    text = read_init(directory)
    note = ADDED_FILE if directory.exists() else ADDED_DIRECTORY
    if text is not None and NUKE_LINE not in text:
        check_writable(init)
        note = ADDED_NEWLINE if text and not text.endswith((b"\n", b"\r")) else b""
    run_step(
        f"Adding the Nuke plug-in to {directory}", python, "-P", "-m", "unwire_nuke.bundle", directory / NUKE_PLUGIN
    )
    if NUKE_LINE not in (text or b""):
        first_newline = re.search(rb"\r\n|\r|\n", text or b"")
        newline = first_newline[0] if first_newline else b"\n"
        with init.open("ab") as file:
            file.write((newline if note == ADDED_NEWLINE else b"") + NUKE_LINE + note + newline)


def unregister_plugin(directory: Path) -> None:
    """Undo `register_plugin`, preserving any other edits to init.py."""
    init = directory / "init.py"
    plugin = directory / NUKE_PLUGIN
    text = read_init(directory) or b""
    start = rb"(?:(?P<before>\r\n|\r|\n)|^(?:\xef\xbb\xbf)?)"
    match = re.search(start + b"(?P<line>" + re.escape(NUKE_LINE) + rb"(?P<note>[^\r\n]*)(?:\r\n|\r|\n|$))", text)
    if match:
        check_writable(init)
        remainder = text[match.end() :]
        cut_index = match.start(
            "before" if match["note"] == ADDED_NEWLINE and match["before"] and not remainder else "line"
        )
        if match["note"].startswith(ADDED_FILE) and not text[:cut_index] + remainder:
            init.resolve().unlink()
        else:
            with init.open("r+b") as file:
                file.seek(cut_index)
                file.write(remainder)
                file.truncate()
    elif NUKE_LINE in text:
        print(f"Unwire's line in {init} has been edited, so it is left for you to remove.")
    if (plugin / "python" / "unwire_nuke").is_dir():
        shutil.rmtree(plugin)
        print(f"Removed the Nuke plug-in from {directory}")
    elif not match:
        print(f"{directory} has no Unwire plug-in. For a studio installation, pass --nuke DIR.")
    if match and match["note"] == ADDED_DIRECTORY:
        with contextlib.suppress(OSError):
            directory.rmdir()
