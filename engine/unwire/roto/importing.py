"""Imports wires from Nuke, Silhouette and Shake roto. docs/roto.md lists the supported features."""

import bisect
import contextlib
import fnmatch
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unwire.errors import ErrorCode, InputError
from unwire.imaging.window import Geometry
from unwire.roto.baking import MAX_BAKED_POINTS, BakedShape, bake_item, build_size_error, extend_baked
from unwire.roto.formats import nuke_script, shake, silhouette
from unwire.roto.formats.curves import UnsupportedError
from unwire.roto.formats.image_format import ImageFormat
from unwire.roto.formats.scene import Item
from unwire.shot import ALWAYS, Element, Paint, Stroke, Wire, validation
from unwire.shot.marks import MAX_WIDTH
from unwire.shot.text import decode_utf8, read_bytes

MAX_BYTES = 256 * 2**20
PASTED_SOURCE = "pasted text"

Note = Callable[[str], None]
_Stacks = list[tuple[tuple[str, ...], list[int]]]
"""For each wire, its path and the indices of its shapes, bottom first."""
_MAX_LISTED_SHAPES = 8


@dataclass(frozen=True)
class Choice:
    """The shapes to import, and the settings that the file does not specify."""

    names: Sequence[str] = ()
    """Names of shapes, layers or nodes, paths such as "Roto1/wires/left", or globs. Empty selects all shapes."""
    without: Sequence[str] = ()
    offset: int | None = None
    """Added to the file's frame numbers. If None, a file with no key range on the plate's frames is rejected."""
    width: float | None = None
    """Overrides the width of every open spline."""
    drawn_on: tuple[int, int] | None = None
    """The width and height of the image that Nuke or Shake shapes were drawn on. It overrides the script's format."""
    all_keys: bool = True
    """Whether to import the animation outside the given frames too, for wires that are stored."""


class ShapeInfo(NamedTuple):
    name: str
    kind: str
    state: str
    """For display: how the shape is imported, or why it cannot be."""
    is_importable: bool


def import_roto(path: Path, geometry: Geometry, frames: Iterable[int], names: Sequence[str] = ()) -> list[Wire]:
    """Return the wires of a .nk, .fxs or .ssf file on `frames`. An unsupported shape raises InputError."""
    return Roto.from_file(path).build_wires(geometry, frames, Choice(names))


def import_roto_text(text: str, geometry: Geometry, frames: Iterable[int], names: Sequence[str] = ()) -> list[Wire]:
    """Like `import_roto`, for pasted text."""
    return Roto(text.encode(errors="replace")).build_wires(geometry, frames, Choice(names))


class Roto:
    """The shapes of one file. Errors are raised as InputError with `source` as the path."""

    def __init__(self, data: bytes, source: str = PASTED_SOURCE) -> None:
        self.source = source
        header, suffix = data[:1024].lstrip(b"\xef\xbb\xbf \t\r\n"), Path(source).suffix.lower()
        with self._add_source_to_errors():
            if len(data) > MAX_BYTES:
                raise InputError(f"larger than the limit of {MAX_BYTES // 2**20} MB")
            if suffix == ".fxs" or header.startswith(b"<"):
                self.items = silhouette.read(data)
            elif suffix == ".ssf" or header.startswith(shake.HEADER.encode()):
                self.items = shake.read(decode_utf8(data))
            else:
                self.items = nuke_script.read(decode_utf8(data))
            if not self.items:
                raise InputError("it holds no shapes", code=ErrorCode.NO_SHAPES)

    @classmethod
    def from_file(cls, path: Path) -> Roto:
        return cls(read_bytes(path, MAX_BYTES), str(path))

    def list_shapes(self, geometry: Geometry, frames: Iterable[int], choice: Choice) -> Iterator[ShapeInfo]:
        """Yield the name, kind and import status of each selected shape, top of the stack first."""
        span = _get_frame_bounds(frames)
        with self._add_source_to_errors():
            for index in reversed(self._select_indices(choice)[0]):
                item = self.items[index]
                try:
                    baked = bake_item(_override_format(item, choice), geometry, *span, choice.offset or 0, choice.width)
                except (UnsupportedError, InputError) as error:
                    yield ShapeInfo(item.name, item.kind, f"refused: {error}", is_importable=False)
                    continue
                state = "hidden" if baked is None else "adds" if item.lowest_target is None else "subtracts"
                if baked and baked.lifetime != ALWAYS:
                    state += f" on frames {baked.lifetime}"
                yield ShapeInfo(item.name, item.kind, state, is_importable=True)

    def build_wires(
        self, geometry: Geometry, frames: Iterable[int], choice: Choice, note: Note = lambda _: None
    ) -> list[Wire]:
        """Return a wire for each selected shape or layer of strokes, including the subtracting shapes above it.

        `note` receives a message for each shape that is omitted as invisible, or whose matte should be checked.
        """
        stacks, elements = self._import_elements(geometry, frames, choice, note)
        names = _build_wire_names([path for path, _ in stacks])
        return [_build_wire(name, [elements[i] for i in stack]) for name, (_, stack) in zip(names, stacks, strict=True)]

    def build_paint(
        self, geometry: Geometry, frames: Iterable[int], choice: Choice, note: Note = lambda _: None
    ) -> Paint:
        """Return the same shapes as `wires` in one stack, for a holdout."""
        return Paint(tuple(self._import_elements(geometry, frames, choice, note)[1].values()))

    def _import_elements(
        self, geometry: Geometry, frames: Iterable[int], choice: Choice, note: Note
    ) -> tuple[_Stacks, dict[int, Element]]:
        first, last = _get_frame_bounds(frames)
        with self._add_source_to_errors():
            selected, required = self._select_indices(choice)
            baked = self._bake_items(required, geometry, first, last, choice)
            if choice.all_keys:
                _extend_shapes(baked, geometry, first, last, choice)
            stacks = self._build_stacks(selected, baked, geometry.pixel_aspect)
            used = {index for _, stack in stacks for index in stack}
            unused = [
                (self.items[index], "it subtracts, and no selected shape is below it")
                if index in baked
                else (self.items[index], f"it is not visible on frames {first}-{last}")
                for index in selected
                if index not in used
            ]
            if not stacks:
                raise InputError(f"nothing to import: {_format_reasons(unused)}", code=ErrorCode.NO_SHAPES)
            if choice.offset is None:
                _check_key_ranges([baked[index] for index in sorted(used)], first, last)
            for item, reason in unused:
                note(f'omitted "{item.name}": {reason}')
            elements = {}
            for index in sorted(used):
                shape = baked[index]
                elements[index] = Element(shape.build_mark(), shape.item.lowest_target is not None, shape.lifetime)
                for message in shape.notes:
                    note(f'"{shape.item.name}": {message}')
            return stacks, elements

    @contextlib.contextmanager
    def _add_source_to_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            error.path = self.source
            error.frame = None
            error.code = error.code or ErrorCode.UNSUPPORTED_ROTO
            raise

    def _match_patterns(self, patterns: Sequence[str]) -> set[int]:
        indices: set[int] = set()
        paths = [f"/{_normalise_name(item.name)}/" for item in self.items]
        for pattern in map(_normalise_name, patterns):
            # A literal match, such as "wire[1]", takes precedence over a glob.
            matches = {index for index, path in enumerate(paths) if f"/{pattern.strip('/')}/" in path}
            glob = re.compile(fnmatch.translate(f"*/{pattern.strip('/')}/*"))
            matches = matches or {index for index, path in enumerate(paths) if glob.match(path)}
            if not matches:
                shapes = _format_list([f'"{item.name}"' for item in self.items])
                raise InputError(f'no shape matches "{pattern}"; it has {shapes}')
            indices |= matches
        return indices

    def _select_indices(self, choice: Choice) -> tuple[list[int], list[int]]:
        """Return the indices of the selected shapes, and the same plus the shapes that subtract from them."""
        if choice.width is not None:
            validation.validate_number("width", choice.width, 0.01, MAX_WIDTH / 3)
        excluded = self._match_patterns(choice.without)
        selected = (self._match_patterns(choice.names) if choice.names else set(range(len(self.items)))) - excluded
        if not selected:
            raise InputError("every shape is excluded")
        required = []
        adding_indices: list[int] = []
        for index, item in enumerate(self.items):
            if index in selected or (index not in excluded and _subtracts_from_any(item, adding_indices)):
                required.append(index)
            if index in selected and item.lowest_target is None:
                adding_indices.append(index)
        return sorted(selected), required

    def _bake_items(
        self, required: list[int], geometry: Geometry, first: int, last: int, choice: Choice
    ) -> dict[int, BakedShape]:
        baked = {}
        rejected = []
        point_count = 0
        for index in required:
            try:
                item = _override_format(self.items[index], choice)
                if shape := bake_item(item, geometry, first, last, choice.offset or 0, choice.width):
                    baked[index] = shape
                    point_count += shape.point_count
            except UnsupportedError as error:
                rejected.append((self.items[index], str(error)))
            if point_count > MAX_BAKED_POINTS:
                raise build_size_error()
        if rejected:
            hint = ". Select the other shapes with `unwire import` --shape NAME or --without NAME; --list shows them"
            raise InputError(
                f"cannot import {_format_reasons(rejected)}", hint=hint if len(rejected) < len(self.items) else ""
            )
        return baked

    def _build_stacks(self, selected: list[int], baked: dict[int, BakedShape], pixel_aspect: float) -> _Stacks:
        groups: dict[object, list[int]] = {}
        for index in selected:
            if index in baked and self.items[index].lowest_target is None:
                groups.setdefault(self.items[index].group or index, []).append(index)
        subtractors = np.array([index for index in baked if self.items[index].lowest_target is not None], int)
        lowest_targets = np.array([self.items[index].lowest_target for index in subtractors], int)
        boxes = np.array([baked[index].compute_bounds(pixel_aspect) for index in subtractors]).reshape(-1, 4)
        stacks = []
        point_count = 0
        for members in groups.values():
            stack = set(members)
            for index in members if len(subtractors) else []:
                box = baked[index].compute_bounds(pixel_aspect)
                overlaps = ((boxes[:, :2] < box[2:]) & (boxes[:, 2:] > box[:2])).all(axis=1)
                candidates = subtractors[overlaps & (lowest_targets <= index) & (subtractors > index)].tolist()
                stack.update(other for other in candidates if _subtracts_from_any(self.items[other], [index]))
            point_count += sum(baked[index].point_count for index in stack)
            if point_count > MAX_BAKED_POINTS:
                raise build_size_error()
            stacks.append((self.items[members[0]].group or self.items[members[0]].path, sorted(stack)))
        return stacks


def _subtracts_from_any(item: Item, indices: list[int]) -> bool:
    """Return whether `item` subtracts from any shape in `indices`, which are sorted and below it."""
    if item.lowest_target is None or not indices:
        return False
    spans = item.target_ranges or (range(item.lowest_target, indices[-1] + 1),)
    return any(bisect.bisect_left(indices, span.start) < bisect.bisect_left(indices, span.stop) for span in spans)


def _override_format(item: Item, choice: Choice) -> Item:
    if choice.drawn_on is None:
        return item
    width, height = (validation.validate_number("drawn_on", size, 1, validation.MAX_PIXELS) for size in choice.drawn_on)
    return replace(item, image_format=ImageFormat(width, height), is_format_scalable=True)


def _extend_shapes(shapes: dict[int, BakedShape], geometry: Geometry, first: int, last: int, choice: Choice) -> None:
    """Add each shape's animation outside frames `first` to `last`, or a note with the reason for omitting it."""
    # Reserve half the limit, because a subtracting shape is counted once for each wire below it.
    budget = MAX_BAKED_POINTS // 2 - sum(shape.point_count for shape in shapes.values())
    for index, shape in shapes.items():
        if first <= shape.animated_range[0] and shape.animated_range[1] <= last:
            continue
        reason = "the file has too many points"
        if budget > 0:
            try:
                extended = extend_baked(shape, geometry, first, last, choice.offset or 0, choice.width)
                budget -= extended.point_count - shape.point_count
                if budget >= 0:
                    shapes[index] = extended
                    continue
            except UnsupportedError as error:
                reason = f"outside them {error}"
            except InputError:
                budget = 0
        shape.notes.append(
            f"only frames {first}-{last} were imported ({reason}); import again if the plate gets longer"
        )


def _get_frame_bounds(frames: Iterable[int]) -> tuple[int, int]:
    frame_list = list(frames)
    return min(frame_list), max(frame_list)


def _normalise_name(name: str) -> str:
    """Return `name` in NFC, because macOS and Linux compose accents differently."""
    return unicodedata.normalize("NFC", name)


def _format_list(entries: Sequence[str]) -> str:
    omitted_count = len(entries) - _MAX_LISTED_SHAPES
    return ", ".join(entries[:_MAX_LISTED_SHAPES]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def _format_reasons(reasons: Sequence[tuple[Item, str]]) -> str:
    return _format_list([f'"{item.name}" ({reason})' for item, reason in reasons])


def _check_key_ranges(shapes: Sequence[BakedShape], first: int, last: int) -> None:
    """Reject roto whose key ranges all miss `first` to `last`: it would be static and wrong on every frame."""
    animated = [shape for shape in shapes if shape.key_range[0] <= shape.key_range[1]]
    if animated and not any(shape.key_range[0] <= last and shape.key_range[1] >= first for shape in animated):
        reasons = [(shape.item, f"keyed on frames {shape.key_range[0]:g}-{shape.key_range[1]:g}") for shape in animated]
        offset = round(first - min(shape.key_range[0] for shape in animated))
        raise InputError(
            f"cannot import {_format_reasons(reasons)}: the plate has frames {first}-{last}",
            hint=f". `unwire import --offset {offset}` aligns the first frames, and --offset 0 keeps the frame numbers",
        )


def _build_wire_names(paths: Sequence[tuple[str, ...]]) -> list[str]:
    """Return unique names: the last path component, else the full path, else the full path with a number."""
    paths = [tuple(re.sub(r"[\x00-\x1f]", " ", name) if name.strip() else "shape" for name in path) for path in paths]
    leaf_counts = Counter(path[-1] for path in paths)
    names = [path[-1] if leaf_counts[path[-1]] == 1 else "/".join(path) for path in paths]
    used_names, counts = set(names), Counter[str]()
    for index, name in enumerate(names):
        counts[name] += 1
        if counts[name] > 1:
            while f"{name}_{counts[name]}" in used_names:
                counts[name] += 1
            names[index] = f"{name}_{counts[name]}"
            used_names.add(names[index])
    return names


def _build_wire(name: str, elements: list[Element]) -> Wire:
    if len(elements) == 1 and not isinstance(elements[0].mark, Stroke):
        return Wire(name, elements[0].mark, lifetime=elements[0].lifetime)
    return Wire(name, Paint(tuple(elements)))
