"""Marks: open splines, closed shapes and brush strokes.

Positions are pixels from the top left corner of the display window, y down, with pixel centres at +0.5. Widths,
feathers and brush sizes are in pixel heights, so they are circular on an unsqueezed anamorphic plate.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Iterable, Sequence, Tuple, TypeVar, Union

from unwire.errors import InputError
from unwire.shot import validation
from unwire.shot.frames import ALWAYS, FrameRange, Frames, combine_ranges

MAX_WIDTH = 10_000
MAX_POINTS = 100_000

Offset = Tuple[float, float]


@dataclass(frozen=True)
class Point:
    x: float
    y: float
    width: float = 0.0
    """The full width of an open spline's solid core. Closed shapes have none."""
    feather: float = 0.0
    """The falloff distance outside the edge, or inside it if negative."""
    incoming: Offset | None = None
    outgoing: Offset | None = None
    """Bezier tangents, as offsets from the point. Without them the curve is smooth; (0, 0) makes a corner."""

    def __post_init__(self) -> None:
        validation.set_frozen_fields(
            self,
            x=validation.validate_number("x", self.x),
            y=validation.validate_number("y", self.y),
            width=validation.validate_number("width", self.width, 0, MAX_WIDTH),
            feather=validation.validate_number("feather", self.feather, -MAX_WIDTH, MAX_WIDTH),
            incoming=_validate_offset("incoming", self.incoming),
            outgoing=_validate_offset("outgoing", self.outgoing),
        )


def _validate_offset(field: str, offset: object) -> Offset | None:
    if offset is None:
        return None
    if not isinstance(offset, (tuple, list)) or len(offset) != 2:
        raise validation.make_validation_error(field, "a pair [x, y]", offset)
    return validation.validate_number(field, offset[0]), validation.validate_number(field, offset[1])


@dataclass(frozen=True)
class Key:
    """A spline or shape on one frame. Adjacent keys may have different point counts."""

    frame: int
    points: tuple[Point, ...]
    opacity: float = 1.0
    interpolation: str = "linear"
    """The interpolation to the next key: "linear" or "hold"."""
    edge: tuple[Point, ...] = ()
    """For a closed shape, the outline at which the falloff reaches 0: Nuke's feather curve."""

    def __post_init__(self) -> None:
        validation.validate_choice("interpolation", self.interpolation, ("linear", "hold"))
        validation.set_frozen_fields(
            self,
            frame=validation.validate_integer("frame", self.frame),
            points=_validate_length("points", self.points, 2),
            opacity=validation.validate_number("opacity", self.opacity, 0, 1),
            edge=_validate_edge(self.edge, self.points),
        )


def _validate_edge(edge: Sequence[Point], points: Sequence[Point]) -> tuple[Point, ...]:
    if edge and len(edge) != len(points):
        raise InputError(f'"edge" has {len(edge)} points, but the outline has {len(points)}')
    return tuple(edge)


@dataclass(frozen=True)
class TrackedKey:
    """The tracked position of a spline or shape on one frame, with a confidence from 0 to 1."""

    frame: int
    points: tuple[Point, ...]
    confidence: float
    opacity: float = 1.0
    edge: tuple[Point, ...] = ()
    """See `Key.edge`."""

    def __post_init__(self) -> None:
        validation.set_frozen_fields(
            self,
            frame=validation.validate_integer("frame", self.frame),
            points=_validate_length("points", self.points, 2),
            confidence=validation.validate_number("confidence", self.confidence, 0, 1),
            opacity=validation.validate_number("opacity", self.opacity, 0, 1),
            edge=_validate_edge(self.edge, self.points),
        )


_Item = TypeVar("_Item")
_Key = TypeVar("_Key", Key, TrackedKey)


def _validate_length(field: str, items: Sequence[_Item], min_count: int) -> tuple[_Item, ...]:
    if not min_count <= len(items) <= MAX_POINTS:
        raise InputError(f'"{field}" must hold {min_count} to {MAX_POINTS:,} entries, not {len(items):,}')
    return tuple(items)


def _sort_keys(field: str, keys: Iterable[_Key]) -> tuple[_Key, ...]:
    ordered = tuple(sorted(keys, key=lambda key: key.frame))
    for key, next_key in zip(ordered, ordered[1:]):
        if key.frame == next_key.frame:
            raise InputError(f'"{field}" has two keys on frame {key.frame}')
    return ordered


@dataclass(frozen=True)
class Spline:
    """An open curve with a width. `unwire.shot.animation` interpolates it."""

    keys: tuple[Key, ...]
    """Artist keys, which override tracked keys on the same frame."""
    tracked: tuple[TrackedKey, ...] = ()
    lost: tuple[FrameRange, ...] = ()
    """Frames on which tracking failed."""
    start_cap: str = "round"
    end_cap: str = "round"

    def __post_init__(self) -> None:
        validation.validate_choice("start_cap", self.start_cap, ("round", "square"))
        validation.validate_choice("end_cap", self.end_cap, ("round", "square"))
        _normalise_keys(self, "spline")
        for frame in [key.frame for keys in (self.keys, self.tracked) for key in keys if key.edge]:
            raise InputError(f'the key on frame {frame} has an "edge", which only closed shapes have')
        for key in self.keys:
            if not any(point.width or point.feather > 0 for point in key.points):
                raise InputError(f'the key on frame {key.frame} would draw nothing: give its points a "width"')

    def with_key(self, key: Key) -> Spline:
        """Return a copy in which `key` is added to the artist keys, replacing any on its frame.

        Frames between `key` and an adjacent artist key are removed from `lost`, unless they include a tracked key.
        """
        return _add_key(self, key)

    def with_track(self, first: int, last: int, tracked: Iterable[TrackedKey], lost: Iterable[FrameRange]) -> Spline:
        """Return a copy with the tracked keys and lost ranges of `first` to `last` replaced. Artist keys are kept."""
        return _replace_track(self, first, last, tracked, lost)


@dataclass(frozen=True)
class Shape:
    """A closed, filled curve. Every loop of a self-intersecting curve is filled."""

    keys: tuple[Key, ...]
    inverted: bool = False
    tracked: tuple[TrackedKey, ...] = ()
    lost: tuple[FrameRange, ...] = ()
    """`keys`, `tracked` and `lost` follow the rules of Spline."""

    def __post_init__(self) -> None:
        validation.validate_flag("inverted", self.inverted)
        _normalise_keys(self, "shape")

    def with_key(self, key: Key) -> Shape:
        """See `Spline.with_key`."""
        return _add_key(self, key)

    def with_track(self, first: int, last: int, tracked: Iterable[TrackedKey], lost: Iterable[FrameRange]) -> Shape:
        """See `Spline.with_track`."""
        return _replace_track(self, first, last, tracked, lost)


_Curve = TypeVar("_Curve", Spline, Shape)


def _normalise_keys(curve: Spline | Shape, kind: str) -> None:
    validation.set_frozen_fields(
        curve, keys=_sort_keys("keys", curve.keys), tracked=_sort_keys("tracked", curve.tracked), lost=tuple(curve.lost)
    )
    if not curve.keys and not curve.tracked:
        raise InputError(f"a {kind} needs at least one key")


def _add_key(curve: _Curve, key: Key) -> _Curve:
    other_keys: list[Key] = [other for other in curve.keys if other.frame != key.frame]
    before = max((other.frame for other in other_keys if other.frame < key.frame), default=key.frame)
    after = min((other.frame for other in other_keys if other.frame > key.frame), default=key.frame)
    lost = curve.lost
    for first, last in ((before, key.frame), (key.frame, after)):
        if not any(first < other.frame < last for other in curve.tracked):
            lost = tuple(remainder for span in lost for remainder in span.without(first, last))
    return replace(curve, keys=(*other_keys, key), lost=lost)


def _replace_track(
    curve: _Curve, first: int, last: int, tracked: Iterable[TrackedKey], lost: Iterable[FrameRange]
) -> _Curve:
    return replace(
        curve,
        tracked=(*(key for key in curve.tracked if not first <= key.frame <= last), *tracked),
        lost=(*(remainder for span in curve.lost for remainder in span.without(first, last)), *lost),
    )


@dataclass(frozen=True)
class Attachment:
    """A shape that moves with the nearest end of its wire's spline. On a key's frame it is where that key is drawn."""

    shape: Shape
    rotate: bool = True
    """Whether the shape also follows the direction of the end."""
    lifetime: Frames = ALWAYS

    def __post_init__(self) -> None:
        validation.validate_flag("rotate", self.rotate)
        validation.set_frozen_fields(self, lifetime=combine_ranges(self.lifetime.ranges))
        if self.shape.tracked or self.shape.lost:
            raise InputError('an attached shape follows its wire, so it cannot have "tracked" or "lost"')


@dataclass(frozen=True)
class Dab:
    """One pen sample. `pressure` scales the brush size."""

    x: float
    y: float
    pressure: float = 1.0

    def __post_init__(self) -> None:
        validation.set_frozen_fields(
            self,
            x=validation.validate_number("x", self.x),
            y=validation.validate_number("y", self.y),
            pressure=validation.validate_number("pressure", self.pressure, 0, 1),
        )


@dataclass(frozen=True)
class Stroke:
    """A static stroke of a round brush, interpolated smoothly through `dabs`."""

    dabs: tuple[Dab, ...]
    size: float
    """The brush's diameter at full pressure, soft rim included."""
    hardness: float = 1.0
    """The fraction of `size` that is fully opaque."""
    opacity: float = 1.0

    def __post_init__(self) -> None:
        validation.set_frozen_fields(
            self,
            dabs=_validate_length("dabs", self.dabs, 1),
            size=validation.validate_number("size", self.size, 0, MAX_WIDTH),
            hardness=validation.validate_number("hardness", self.hardness, 0, 1),
            opacity=validation.validate_number("opacity", self.opacity, 0, 1),
        )


Mark = Union[Spline, Shape, Stroke]


@dataclass(frozen=True)
class Element:
    """A mark in a stack. It is added to the preceding marks or, with `erase`, subtracted from them."""

    mark: Mark
    erase: bool = False
    lifetime: Frames = ALWAYS

    def __post_init__(self) -> None:
        validation.validate_flag("erase", self.erase)
        validation.set_frozen_fields(self, lifetime=combine_ranges(self.lifetime.ranges))


@dataclass(frozen=True)
class Paint:
    """A stack of strokes, splines and shapes, in drawing order."""

    elements: tuple[Element, ...] = ()

    def __post_init__(self) -> None:
        validation.set_frozen_fields(self, elements=tuple(self.elements))
