"""Reading and saving `.unwire` shot files. docs/shot-file.md describes the format."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path
from typing import Any

from unwire.errors import InputError
from unwire.files import write_text
from unwire.shot import paths, schema
from unwire.shot.model import Shot
from unwire.shot.text import describe_decode_error, read_bytes

SUFFIX = ".unwire"
VERSION = 1
MAX_BYTES = 256 * 2**20


def load(path: Path) -> Shot:
    """Read a shot file. Raises InputError with `path` and the JSON path of the invalid value."""
    text = read_bytes(path, MAX_BYTES)
    try:
        return loads(text, path.resolve().parent)
    except InputError as error:
        raise InputError(error.cause, path) from None


def save(shot: Shot, path: Path) -> None:
    """Replace `path` atomically. A symbolic link is followed, not replaced."""
    if path.is_symlink():
        path = path.resolve()
    text = dumps(shot, path.parent)
    if len(text.encode()) > MAX_BYTES:
        raise InputError(f"the shot file would exceed the size limit of {MAX_BYTES // 2**20} MB", path)
    write_text(path, text)


def loads(text: str | bytes, folder: Path) -> Shot:
    """Parse `text` as a shot file, resolving relative paths against the directory `folder`."""
    try:
        fields = json.loads(text, object_pairs_hook=_build_object, parse_int=_parse_integer)
    except json.JSONDecodeError as error:
        hint = "; write paths with forward slashes" if "escape" in error.msg else ""
        raise InputError(f"line {error.lineno}, column {error.colno}: not valid JSON: {error.msg}{hint}") from None
    except UnicodeDecodeError as error:
        raise InputError(describe_decode_error(error)) from None
    except RecursionError:
        raise InputError("not a shot file: the JSON is nested too deeply") from None
    if not isinstance(fields, dict) or "unwire" not in fields:
        raise InputError(f'not a shot file: expected it to start with {{"unwire": {VERSION}, ...')
    version = fields.pop("unwire")
    if type(version) not in (int, float) or version < 1 or version % 1:
        raise InputError(f'"unwire" must be the format\'s version, such as {VERSION}')
    if version > VERSION:
        raise InputError(f"saved in format {version} by a newer Unwire; this one reads up to {VERSION}, so update it")
    return schema.from_json(Shot, fields, lambda stored: paths.resolve_path(stored, folder))


def dumps(shot: Shot, folder: Path) -> str:
    """Serialise `shot`, with paths relative to the directory `folder`."""
    fields = schema.to_json(shot, lambda path: paths.format_relative_path(path, folder))
    return _format_json({"unwire": VERSION, **fields}) + "\n"


def _parse_integer(digits: str) -> float:
    # int() rejects very long digit strings. As a float, the value fails validation with its JSON path.
    return int(digits) if len(digits) < 20 else float(digits)


def _build_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = dict(pairs)
    if len(fields) == len(pairs):
        return fields
    invalid_object = schema.DuplicateKeyObject(fields)
    invalid_object.duplicate_key = Counter(name for name, _ in pairs).most_common(1)[0][0]
    return invalid_object


def _format_json(value: Any, indent: str = "") -> str:
    """Format JSON with one point or range on each line, to keep diffs minimal."""
    if not _has_objects(value):
        return json.dumps(value, ensure_ascii=False)
    item_indent = indent + "  "
    if isinstance(value, dict):
        lines = [f'"{name}": {_format_json(item, item_indent)}' for name, item in value.items()]
    else:
        lines = [_format_json(item, item_indent) for item in value]
    brackets = "{}" if isinstance(value, dict) else "[]"
    return f"{brackets[0]}\n{item_indent}" + f",\n{item_indent}".join(lines) + f"\n{indent}{brackets[1]}"


def _has_objects(value: Any) -> bool:
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return any(isinstance(item, dict) or _has_objects(item) for item in items)
