"""Build the directory for Nuke's plug-in path. Run it with the engine's Python, not in Nuke:

python -m unwire_nuke.bundle DIRECTORY
"""

from __future__ import annotations

import os
import shutil
import sys
from pathlib import Path

from unwire.client.bundle import copy_host_files
from unwire.errors import InputError, UnwireError
from unwire.files import retry_while_locked

ENGINE_FILE = "engine.txt"

_INIT_SCRIPT = """import nuke

nuke.pluginAddPath("./python")
nuke.pluginAddPath("./python/unwire_nuke/gizmos", addToSysPath=False)
"""
_STARTUP_SCRIPT = "import unwire_nuke.startup\n\nunwire_nuke.startup.{}()\n"


def get_gizmo_directory() -> Path:
    """Return the gizmo directory: inside the installed package, or at the root of a checkout."""
    package = Path(__file__).parent
    return package / "gizmos" if (package / "gizmos").is_dir() else package.parents[1] / "gizmos"


def build_bundle(directory: Path) -> None:
    """Build the plug-in in `directory`, replacing an earlier build. Raise InputError if it contains other files."""
    package = Path("python", "unwire_nuke")
    if directory.exists() and any(directory.iterdir()) and not (directory / package / ENGINE_FILE).exists():
        raise InputError("contains other files; choose an empty directory", directory)
    # Swap by renaming, so that a Nuke that starts during the build never loads a partial directory.
    staging, backup = (directory.with_name(f".{directory.name}.{suffix}") for suffix in ("new", "old"))
    try:
        copy_host_files(staging / "python", "unwire_ui", "unwire_nuke")
        (staging / package / "gizmos").mkdir(exist_ok=True)
        for gizmo in get_gizmo_directory().glob("*.gizmo"):
            shutil.copyfile(gizmo, staging / package / "gizmos" / gizmo.name)
        (staging / package / ENGINE_FILE).write_bytes(os.fsencode(sys.executable) + b"\n")
        (staging / "init.py").write_text(_INIT_SCRIPT, "utf-8")
        # Nuke runs these scripts when it scans the `python` directory that init.py adds to the plug-in path.
        for name, function in (("init", "register_callbacks"), ("menu", "register_menus")):
            (staging / "python" / f"{name}.py").write_text(_STARTUP_SCRIPT.format(function), "utf-8")
        (staging / "selftest.py").write_text("import unwire_nuke.selftest\n\nunwire_nuke.selftest.main()\n", "utf-8")
        if directory.exists():
            retry_while_locked(lambda: directory.rename(backup))
        retry_while_locked(lambda: staging.rename(directory))
    finally:
        for temp_directory in (staging, backup):
            shutil.rmtree(temp_directory, ignore_errors=True)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    try:
        build_bundle(Path(sys.argv[1]).resolve())
    except (UnwireError, OSError) as error:
        sys.exit(f"unwire: {error}")
