"""`unwire blender`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from unwire.errors import InputError

_PACKAGE = "unwire_blender"
_ENGINE_PATH_ENTRY = f"{_PACKAGE}/engine.txt"


def blender(
    path: Annotated[Path, Option("-o", "--output", metavar="FILE", help="The zip file.")] = Path(f"{_PACKAGE}.zip"),
) -> None:
    """Write the Blender add-on as a zip file, configured to use this installation."""
    import zipfile

    from unwire.client.bundle import list_host_files
    from unwire.files import replace_atomically

    if path.suffix.lower() != ".zip":
        raise InputError("the add-on's file name must end in .zip", path)
    if path.exists() and not (zipfile.is_zipfile(path) and zipfile.Path(path, _ENGINE_PATH_ENTRY).exists()):
        raise InputError("the file exists, and is not Unwire's add-on; choose another name", path)
    with (
        replace_atomically(path) as partial,
        zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive,
    ):
        for entry, file in list_host_files(_PACKAGE).items():
            archive.write(file, entry if entry.startswith(f"{_PACKAGE}/") else f"{_PACKAGE}/lib/{entry}")
        archive.writestr(_ENGINE_PATH_ENTRY, sys.executable)
    print(f"Wrote {path}. Drop it on Blender's window, or use Preferences > Add-ons > Install from Disk.")
