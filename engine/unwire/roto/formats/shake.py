"""Parses Shake .ssf text as Mocha exports it: a keyword and its values on each line."""

import itertools
import re
from dataclasses import dataclass, field

from unwire.errors import InputError
from unwire.imaging.window import Geometry
from unwire.roto.chords import Doubles
from unwire.roto.formats.curves import Interpolation, Sampler, UnsupportedError, Value, build_value, parse_decimal
from unwire.roto.formats.scene import Item, Outline, build_pixel_matrix, check_point_count

HEADER = "shake_shape_data"

_Fields = dict[str, str]


@dataclass(kw_only=True)
class _ShakeItem(Item):
    fields: _Fields = field(default_factory=dict)
    keys: list[_Fields] = field(default_factory=list)
    has_ambiguous_order: bool = False

    @property
    def is_black(self) -> bool:
        """Whether it is black on every key, which in Shake makes a hole in the shapes behind it."""
        return bool(self.keys) and all(map(_is_black_key, self.keys))

    def _read_number(self, name: str) -> float:
        if name not in self.fields:
            raise UnsupportedError(f"it has no {name}")
        return parse_decimal(self.fields[name])

    def _build_values(self, rows: list[list[float]]) -> list[Value]:
        if len(self.keys) != self._read_number("num_key_times") or not self.keys:
            raise UnsupportedError(f"it has {len(self.keys)} keys, but num_key_times is {self.fields['num_key_times']}")
        times = [parse_decimal(key["key_time"]) for key in self.keys]
        return [
            build_value([(time, value, Interpolation.LINEAR) for time, value in zip(times, column, strict=True)])
            for column in zip(*rows, strict=True)
        ]

    def sample_opacity(self, sampler: Sampler) -> Doubles:
        # A hole is opaque whether its alpha is stored as 0 or as 1.
        is_black = self.is_black
        rows = [[1.0 if is_black else parse_decimal(key.get("color_a", "1"))] for key in self.keys]
        alpha = sampler.sample_value(self._build_values(rows)[0], "its alpha")
        return alpha.clip(0, 1) * (parse_decimal(self.fields.get("visible", "1")) != 0)

    def sample_outline(self, sampler: Sampler, geometry: Geometry) -> Outline:
        if self.has_ambiguous_order:
            raise UnsupportedError(
                "it is a black shape between white ones, whose order is not known; move it to the front"
            )
        if any(map(_is_black_key, self.keys)) and not self.is_black:
            raise UnsupportedError("it is black on only some keys")
        self._read_number("closed")
        count = self._read_number("num_vertices")
        check_point_count(count)
        rows = []
        for key in self.keys:
            tokens = key.get("vertex_data", "").split()
            if len(tokens) != 12 * count or not tokens:
                raise UnsupportedError(
                    f"its key at {key['key_time']} has {len(tokens)} numbers for {count:g} vertices of 12"
                )
            rows.append([parse_decimal(token) for token in tokens])
        values = sampler.sample_values(self._build_values(rows), "a point")
        curves = values.reshape(-1, int(count), 2, 3, 2)[:, :, :, [1, 0, 2]]
        edge = curves[:, :, 1] if parse_decimal(self.fields.get("edge_shape", "1")) else None
        matrix = build_pixel_matrix(geometry, self.resolve_format(geometry))
        return Outline("bezier", curves[:, :, 0], matrix, edge=edge)


def read(text: str) -> list[Item]:
    header: _Fields = {}
    items: list[_ShakeItem] = []
    fields = header
    for line_number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1):
        keyword, value = [*line.strip().split(maxsplit=1), "", ""][:2]
        if keyword == "shape_name":
            items.append(_ShakeItem((value,), "closed shape"))
            fields = items[-1].fields
        elif keyword == "key_time" and items:
            items[-1].keys.append(fields := {})
        if keyword in fields:
            raise InputError(f"line {line_number}: {keyword[:40]} is given twice")
        if keyword:
            fields[keyword] = value
    if HEADER not in header:
        raise InputError(f"not a Shake shape file: it must start with {HEADER}")
    if header.get("num_shapes") != str(len(items)):
        raise InputError(f"it has {len(items)} shapes, but num_shapes is {header.get('num_shapes', 'missing')[:20]}")
    for item in items:
        if _is_zero(item.fields.get("closed", "1")):
            item.kind = "open spline"
    return list(_stack_holes_on_top(items))


def _is_zero(text: str) -> bool:
    return text.strip("0.") == ""


def _is_black_key(key: _Fields) -> bool:
    return all(_is_zero(key.get(f"color_{channel}", "1")) for channel in "rgb")


def _stack_holes_on_top(items: list[_ShakeItem]) -> list[_ShakeItem]:
    """The file's stacking direction is undocumented, but black shapes at one end have an effect only at the front."""
    black_flags = [item.is_black for item in items]
    is_ordered = black_flags in (sorted(black_flags), sorted(black_flags, reverse=True))
    for item in itertools.compress(items, black_flags):
        item.lowest_target, item.has_ambiguous_order = 0, not is_ordered
    return sorted(items, key=lambda item: item.lowest_target is not None)
