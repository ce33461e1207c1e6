"""Path mapping: translating another machine's paths to this machine's."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PureWindowsPath

from unwire.errors import InputError
from unwire.shot.text import read_bytes

_MAX_FILE_BYTES = 2**24


def is_windows_path(path: str) -> bool:
    """Return whether `path` starts with a drive letter or a UNC server."""
    return bool(PureWindowsPath(path).drive)


def _split_path(path: str, windows: bool) -> list[str]:
    """Return the root's slashes, followed by each component of `path`."""
    path = path.replace("\\", "/") if windows else path
    root = "//" if windows and path.startswith("//") else "/" if path.startswith("/") else ""
    return [root, *filter(None, path.split("/"))]


@dataclass(frozen=True)
class Rule:
    """Matches complete path components. If `windows`, matching ignores case and accepts either slash."""

    source: str
    destination: str
    windows: bool

    @property
    def depth(self) -> int:
        return len(_split_path(self.source, self.windows))

    def map_path(self, path: str) -> str | None:
        prefix, parts = _split_path(self.source, self.windows), _split_path(path, self.windows)
        normalise = str.lower if self.windows else str
        if list(map(normalise, parts[: len(prefix)])) != list(map(normalise, prefix)):
            return None
        root = self.destination.replace("\\", "/") if is_windows_path(self.destination) else self.destination
        return f"{root.rstrip('/')}/{'/'.join(parts[len(prefix) :])}"


def read_rules(file: Path) -> list[Rule]:
    """Read Open Job Description's pathmapping-1.0 JSON. Raise InputError if it is invalid."""
    try:
        # A session without rules writes an empty object.
        entries = json.loads(read_bytes(file, _MAX_FILE_BYTES)).get("path_mapping_rules", [])
        return [
            Rule(os.fspath(rule["source_path"]), os.fspath(rule["destination_path"]), path_format == "WINDOWS")
            for rule in entries
            if (path_format := rule["source_path_format"].upper()) != "URI"
        ]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError("not path mapping rules in the pathmapping-1.0 format", file) from error


def parse_alias(text: str) -> tuple[str, str]:
    """Parse ``A=B``, two absolute paths of one directory. Raise InputError if it is invalid."""
    splits = [(text[:index].strip(), text[index + 1 :].strip()) for index, char in enumerate(text) if char == "="]
    pairs = [pair for pair in splits if all(name.startswith("/") or is_windows_path(name) for name in pair)]
    if len(pairs) != 1:
        raise InputError(f"--map takes two absolute paths of one directory, such as P:/show=/mnt/show, not {text!r}")
    return pairs[0]


@dataclass(frozen=True)
class PathMapper:
    """`mapped` holds the scheduler's own translations, and `rules` its rules to apply here. Both precede `aliases`.

    Each alias is two paths of one directory; a machine uses the one that exists on it.
    """

    aliases: Iterable[tuple[str, str]] = ()
    rules: Iterable[Rule] = ()
    mapped: Mapping[str, str] = field(default_factory=dict)

    def expand_aliases(self, path: str) -> list[str]:
        """Return `path`, followed by its equivalents under `aliases`."""
        rules = [Rule(old, new, is_windows_path(old)) for pair in self.aliases for old, new in (pair, pair[::-1])]
        return list(dict.fromkeys([path, *_apply_rules(rules, path)]))

    def apply_scheduler_mapping(self, path: str) -> str | None:
        if (mapped := self.mapped.get(path, path)) != path:
            return mapped if os.name == "nt" else mapped.replace("\\", "/")
        return next((mapped for name in self.expand_aliases(path) for mapped in _apply_rules(self.rules, name)), None)

    def resolve_path(self, path: str) -> Path:
        """Return the local path of a file or sequence, which need not exist yet."""
        if mapped := self.apply_scheduler_mapping(path):
            return Path(mapped)
        return min(map(Path, self.expand_aliases(path)), key=count_missing_parents)


def count_missing_parents(path: Path) -> float:
    """Return how many ancestors of `path` do not exist, or infinity if only the root does."""
    if path.is_absolute():
        for count, directory in enumerate(path.parents):
            is_root = directory == directory.parent and not is_windows_path(str(directory))
            if os.path.isdir(directory) and not (count and is_root):  # noqa: PTH112 (Path.is_dir raises on EACCES)
                return count
    return float("inf")


def _apply_rules(rules: Iterable[Rule], path: str) -> list[str]:
    """Return `path` as mapped by each matching rule, the most specific rule first."""
    sorted_rules = sorted(rules, key=lambda rule: -rule.depth)
    return [mapped for rule in sorted_rules if (mapped := rule.map_path(path))]
