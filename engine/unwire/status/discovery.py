"""Finding and naming the shot files of a show. Importing this module loads no native library."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from unwire.errors import InputError
from unwire.files import MANIFEST_NAME
from unwire.shot import SUFFIX
from unwire.shot.paths import expand_user

_JOB_MANIFEST_NAME = "job.json"
_JOB_DIRECTORY_NAME = re.compile(r".*_[0-9a-f]{12}")
_VERSION_NAME = re.compile(r"v[0-9]{3,9}", re.IGNORECASE)


@dataclass
class Discovery:
    """`publish_roots` hold published versions. `errors` are for directories that could not be listed."""

    shot_files: list[Path] = field(default_factory=list)
    publish_roots: list[Path] = field(default_factory=list)
    errors: list[InputError] = field(default_factory=list)


def is_shot_file_name(name: str | os.PathLike[str]) -> bool:
    return Path(name).suffix.lower() == SUFFIX


def get_shot_name(shot_file: Path) -> str:
    """Return the file's stem, or for sh010/shot.unwire the directory's name."""
    return (shot_file.stem == "shot" and Path(os.path.abspath(shot_file)).parent.name) or shot_file.stem  # noqa: PTH100


def find_shots(names: Iterable[str | os.PathLike[str]]) -> Discovery:
    """Return the named shot files, and those anywhere below the named directories, each once.

    Hidden files, and the copies in published versions and farm jobs, are found only by name.
    """
    discovery = Discovery()
    visited: set[str] = set()
    for path in map(expand_user, names):
        if os.path.isdir(path):  # noqa: PTH112 (Path.is_dir raises on a name that is too long)
            _search_directory(path, discovery, visited)
        elif is_shot_file_name(path):
            discovery.shot_files.append(path)
        else:
            discovery.errors.append(InputError(f"expected a {SUFFIX} shot file or a directory", path))
    discovery.shot_files = list({os.path.realpath(path): path for path in discovery.shot_files}.values())
    discovery.publish_roots = list(dict.fromkeys(discovery.publish_roots))
    return discovery


def _search_directory(root: Path, discovery: Discovery, visited: set[str]) -> None:
    def record_error(error: OSError) -> None:
        discovery.errors.append(InputError(f"cannot list the directory: {error.strerror}", error.filename))

    for name, subdirectories, file_names in os.walk(root, onerror=record_error, followlinks=True):
        directory, real_name = Path(name), os.path.realpath(name)
        is_version = MANIFEST_NAME in file_names and _VERSION_NAME.fullmatch(directory.name)
        is_job = _JOB_MANIFEST_NAME in file_names and _JOB_DIRECTORY_NAME.fullmatch(directory.name)
        if is_version:
            discovery.publish_roots.append(directory.parent)
        if is_version or is_job or real_name in visited:
            subdirectories.clear()
            continue
        visited.add(real_name)
        subdirectories[:] = sorted(name for name in subdirectories if not name.startswith("."))
        shot_names = (name for name in file_names if name.lower().endswith(SUFFIX) and not name.startswith("."))
        discovery.shot_files += [directory / name for name in sorted(shot_names)]
