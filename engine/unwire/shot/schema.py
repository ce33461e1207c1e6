"""Conversion between the shot model and JSON values."""

from __future__ import annotations

import dataclasses
import difflib
import json
from pathlib import Path
from typing import Any, Callable

from unwire.errors import InputError
from unwire.shot import validation
from unwire.shot.frames import FrameRange, FrameSet
from unwire.shot.marks import MAX_POINTS, Attachment, Dab, Element, Key, Paint, Point, Shape, Spline, Stroke, TrackedKey
from unwire.shot.matte_sequence import MatteSequence
from unwire.shot.model import CleanPlate, Holdout, Shot, Wire
from unwire.shot.overrides import Override
from unwire.shot.settings import Settings

# The file format: each class's JSON keys, with their types. [type] is a list. The classes validate
# scalars themselves. FrameSet is one range or a list of them.
# A key sets the attribute of the same name, unless _ATTRIBUTE_KEYS maps another attribute to it.
_STORED_KEYS: dict[type, dict[str, Any]] = {
    Shot: {
        "plate": Path,
        "frames": FrameRange,
        "colourspace": str,
        "layer": str,
        "output": Path,
        "settings": Settings,
        "wires": [Wire],
        "clean_plates": [CleanPlate],
        "overrides": [Override],
    },
    Settings: {
        "grow": Any,
        "grain": str,
        "quality": str,
        "model": Path,
        "shutter": float,
        "cuts": [int],
        "engine": str,
        "dobi_grain": str,
        "removal": str,
    },
    Wire: {
        "name": str,
        "spline": Spline,
        "shape": Shape,
        "paint": Paint,
        "matte": MatteSequence,
        "enabled": bool,
        "grow": Any,
        "lifetime": FrameSet,
        "holdout": Holdout,
        "engine": str,
        "view": str,
        "removal": str,
        "attachments": [Attachment],
    },
    Attachment: {"shape": Shape, "rotate": bool, "lifetime": FrameSet},
    Override: {
        "name": str,
        "paint": Paint,
        "matte": MatteSequence,
        "frames": FrameSet,
        "enabled": bool,
        "view": str,
        "restore": bool,
        "grow": Any,
        "removal": str,
        "engine": str,
        "grain": float,
        "texture": float,
        "excluded_references": [int],
    },
    FrameRange: {"first": int, "last": int},
    Holdout: {"matte": MatteSequence, "shapes": Paint},
    MatteSequence: {"pattern": Path, "channel": str, "offset": int, "view": str},
    CleanPlate: {"file": Path, "frame": int, "frames": FrameRange, "view": str},
    Paint: {"elements": [Element]},
    Element: {"spline": Spline, "shape": Shape, "stroke": Stroke, "erase": bool, "lifetime": FrameSet},
    Spline: {"keys": [Key], "tracked": [TrackedKey], "lost": [FrameRange], "start_cap": str, "end_cap": str},
    Shape: {"keys": [Key], "inverted": bool, "tracked": [TrackedKey], "lost": [FrameRange]},
    Stroke: {"dabs": [Dab], "size": float, "hardness": float, "opacity": float},
    Dab: {"x": float, "y": float, "pressure": float},
    Key: {"frame": int, "points": [Point], "opacity": float, "interpolation": str, "edge": [Point]},
    TrackedKey: {"frame": int, "points": [Point], "confidence": float, "opacity": float, "edge": [Point]},
    Point: {"x": float, "y": float, "width": float, "feather": float, "incoming": Any, "outgoing": Any},
}
# Attributes whose key differs from their name. Among several keys, the value's type selects one.
_ATTRIBUTE_KEYS = {
    (Wire, "source"): ("spline", "shape", "paint", "matte"),
    (Element, "mark"): ("spline", "shape", "stroke"),
    (Override, "region"): ("paint", "matte"),
}
# Each dataclass field with its keys and their types. A field without a stored key raises KeyError on import.
_FIELDS = {
    model: [
        (field, {key: types[key] for key in _ATTRIBUTE_KEYS.get((model, field.name), [field.name])})
        for field in dataclasses.fields(model)
    ]
    for model, types in _STORED_KEYS.items()
}
# Settings written even at their defaults, so that users can find them. Do not add new settings here: older releases
# reject unknown keys, and should do so only if the shot depends on them.
_ALWAYS_WRITTEN = ("grow", "grain", "quality", "shutter", "cuts")


class DuplicateKeyObject(dict):  # type: ignore[type-arg]
    """A JSON object in which `duplicate_key` occurs more than once."""

    duplicate_key: str


def to_json(value: Any, write_path: Callable[[Path], str]) -> Any:
    """Convert a model value to JSON values. Fields at their defaults are omitted, except `_ALWAYS_WRITTEN`."""
    if isinstance(value, Path):
        return write_path(value)
    if isinstance(value, FrameSet):
        return to_json(value.ranges, write_path)
    if isinstance(value, tuple):
        return [to_json(item, write_path) for item in value]
    if not dataclasses.is_dataclass(value):
        return value
    model = next(base for base in type(value).__mro__ if base in _STORED_KEYS)
    result = {}
    for field, types in _FIELDS[model]:
        item = getattr(value, field.name)
        if item is None:
            continue
        key = next(key for key in types if len(types) == 1 or isinstance(item, types[key]))
        if item != field.default or (model is Settings and key in _ALWAYS_WRITTEN):
            result[key] = to_json(Path(item) if types[key] is Path else item, write_path)
    return result


def from_json(value_type: Any, value: Any, read_path: Callable[[str], Path], json_path: str = "") -> Any:
    """Convert `value` to `value_type`. Raises InputError with a JSON path such as ``wires["left"].spline.keys[2]``."""
    if value_type is Path:
        if isinstance(value, str) and set(value) & set("\b\f\n\r\t"):
            raise validation.make_validation_error(json_path, "written with forward slashes", value)
        return read_path(validation.validate_text(json_path, value))
    if value_type is FrameSet:
        if value == []:
            raise validation.make_validation_error(json_path, "a range or a list of at least one", value)
        if isinstance(value, list):
            return FrameSet(from_json([FrameRange], value, read_path, json_path))
        return from_json(FrameRange, value, read_path, json_path)
    if isinstance(value_type, list):
        if not isinstance(value, list):
            raise validation.make_validation_error(json_path, "a list", value)
        if len(value) > MAX_POINTS:
            raise InputError(f"{json_path}: {len(value):,} entries exceed the limit of {MAX_POINTS:,}")
        item_paths = (f"{json_path}[{_format_index(item, index)}]" for index, item in enumerate(value))
        return tuple(from_json(value_type[0], item, read_path, path) for item, path in zip(value, item_paths))
    if value_type not in _STORED_KEYS:
        return value
    if not isinstance(value, dict):
        raise validation.make_validation_error(json_path, "an object in { }", value)
    return _parse_object(value_type, value, read_path, json_path)


def _parse_object(model: type, value: dict[str, Any], read_path: Callable[[str], Path], json_path: str) -> Any:
    def make_error(cause: str) -> InputError:
        return InputError(f"{json_path}: {cause}" if json_path else cause)

    if isinstance(value, DuplicateKeyObject):
        raise make_error(f'"{value.duplicate_key}" is given twice')
    for key in value:
        if key not in _STORED_KEYS[model]:
            matches = difflib.get_close_matches(key[:100].lower(), _STORED_KEYS[model], n=1)
            hint = f'did you mean "{matches[0]}"?' if matches else f"expected one of {', '.join(_STORED_KEYS[model])}"
            raise make_error(f'unknown field "{key[:100]}"; {hint}')
    arguments = {}
    for field, types in _FIELDS[model]:
        keys = [key for key in types if value.get(key) is not None]
        if len(keys) > 1:
            raise make_error(f'"{keys[0]}" and "{keys[1]}" cannot both be given')
        for key in keys:
            arguments[field.name] = from_json(types[key], value[key], read_path, f"{json_path}.{key}".lstrip("."))
        if not keys and field.default is field.default_factory is dataclasses.MISSING:
            raise make_error(" or ".join(f'"{key}"' for key in types) + " is missing")
    try:
        return model(**arguments)
    except InputError as error:
        raise make_error(error.cause) from None


def _format_index(item: object, index: int) -> str:
    """Identify a list item in a JSON path: by its name or frame if it has one, else by `index`."""
    if isinstance(item, dict) and isinstance(item.get("name"), str):
        return json.dumps(item["name"][:100], ensure_ascii=False)
    if isinstance(item, dict) and isinstance(item.get("frame"), int):
        return f"frame {item['frame']}"
    return str(index)
