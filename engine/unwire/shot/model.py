"""The shot model. Loaded paths are absolute; paths set in code may be relative to the working directory."""

from __future__ import annotations

import difflib
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Iterable, TypeVar

from unwire.errors import InputError
from unwire.shot import validation
from unwire.shot.frames import ALWAYS, FrameRange, Frames, combine_ranges
from unwire.shot.marks import Attachment, Paint, Shape, Spline
from unwire.shot.matte_sequence import MatteSequence
from unwire.shot.overrides import Override
from unwire.shot.settings import ENGINES, REMOVALS, Settings, validate_grow


@dataclass(frozen=True)
class Holdout:
    """The foreground that occludes a wire: the maximum of a matte sequence and drawn shapes."""

    matte: MatteSequence | None = None
    shapes: Paint = field(default_factory=Paint)


@dataclass(frozen=True)
class Wire:
    name: str
    source: Spline | Shape | Paint | MatteSequence
    enabled: bool = True
    grow: int | str | None = None
    """None uses the value in the shot's settings."""
    lifetime: Frames = ALWAYS
    holdout: Holdout | None = None
    engine: str | None = None
    """None uses the value in the shot's settings."""
    view: str | None = None
    """The view of a multi-view plate that the wire belongs to. None suits a matte that has every view."""
    removal: str | None = None
    """None uses the value in the shot's settings."""
    attachments: tuple[Attachment, ...] = ()
    """Shapes at the ends of a spline, such as shackles. They are replaced whole, whatever `removal` is."""

    def __post_init__(self) -> None:
        validation.validate_text("name", self.name)
        if self.view is not None:
            validation.validate_text("view", self.view)
        validation.validate_flag("enabled", self.enabled)
        if self.grow is not None:
            validation.set_frozen_fields(self, grow=validate_grow(self.grow))
        if self.engine is not None:
            validation.validate_choice("engine", self.engine, ENGINES)
        if self.removal is not None:
            validation.validate_choice("removal", self.removal, REMOVALS)
        if self.attachments and not isinstance(self.source, Spline):
            raise InputError('only a "spline" wire can have "attachments"')
        validation.set_frozen_fields(
            self, lifetime=combine_ranges(self.lifetime.ranges), attachments=tuple(self.attachments)
        )

    def with_source(self, source: Spline | Shape | Paint | MatteSequence) -> Wire:
        """Return a copy with `source`. Attachments are kept only for a spline, since nothing else has ends."""
        return replace(self, source=source, attachments=self.attachments if isinstance(source, Spline) else ())

    def active(self, frame: int) -> bool:
        return self.enabled and frame in self.lifetime


@dataclass(frozen=True)
class CleanPlate:
    file: Path
    frame: int | None = None
    """The plate frame that it was painted on, if known."""
    frames: FrameRange = ALWAYS
    """The frames that may use it as a reference."""
    view: str | None = None
    """The view of a multi-view plate that it was painted on."""

    def __post_init__(self) -> None:
        if self.view is not None:
            validation.validate_text("view", self.view)
        if self.frame is not None:
            validation.set_frozen_fields(self, frame=validation.validate_integer("frame", self.frame))


@dataclass(frozen=True)
class Shot:
    plate: Path
    """A sequence pattern, as is `output`."""
    frames: FrameRange = ALWAYS
    """An unbounded end is the plate's first or last frame."""
    colourspace: str | None = None
    """None selects the default for the plate's file format."""
    layer: str | None = None
    """The name of the part or layer to repair. None selects the main layer."""
    output: Path | None = None
    settings: Settings = field(default_factory=Settings)
    wires: tuple[Wire, ...] = ()
    clean_plates: tuple[CleanPlate, ...] = ()
    overrides: tuple[Override, ...] = ()

    def __post_init__(self) -> None:
        validation.set_frozen_fields(
            self, wires=tuple(self.wires), clean_plates=tuple(self.clean_plates), overrides=tuple(self.overrides)
        )
        for name in ("colourspace", "layer"):
            if getattr(self, name) is not None:
                validation.validate_text(name, getattr(self, name))
        for kind, items in (("wires", self.wires), ("overrides", self.overrides)):
            for name, count in Counter(item.name for item in items).items():
                if count > 1:
                    raise InputError(f'{count} {kind} are named "{name}"')

    def wire(self, name: str) -> Wire:
        """Return the wire named `name`. Raises InputError, listing similar names, if there is none."""
        return _find_by_name(self.wires, name, "wire")

    def get_override(self, name: str) -> Override:
        """Return the override named `name`. Raises InputError, listing similar names, if there is none."""
        return _find_by_name(self.overrides, name, "override")

    def engine_of(self, wire: Wire) -> str:
        return wire.engine or self.settings.engine

    def get_grow(self, wire: Wire) -> int | str:
        return self.settings.grow if wire.grow is None else wire.grow

    def get_removal(self, wire: Wire) -> str:
        return wire.removal or self.settings.removal

    def engines(self, frame: int | None = None) -> list[str]:
        """Return the engines of the wires active on `frame`, else of all enabled wires, else the shot's default.

        The engines of the overrides that are active on `frame`, or on any frame if it is None, are included.
        """
        enabled = [wire for wire in self.wires if wire.enabled]
        wires = [wire for wire in enabled if frame is None or wire.active(frame)] or enabled
        overrides = [item for item in self.overrides if (item.enabled if frame is None else item.is_active(frame))]
        engines = {self.engine_of(wire) for wire in wires} or {self.settings.engine}
        return sorted(engines | {override.engine for override in overrides if override.engine})

    def with_wire(self, wire: Wire) -> Shot:
        """Return a copy in which `wire` replaces the wire of the same name, or is appended."""
        return replace(self, wires=tuple({item.name: item for item in (*self.wires, wire)}.values()))

    def with_override(self, override: Override) -> Shot:
        """Return a copy in which `override` replaces the override of the same name, or is appended."""
        return replace(self, overrides=tuple({item.name: item for item in (*self.overrides, override)}.values()))

    def free_name(self, stem: str = "wire") -> str:
        """Return the first of stem1, stem2, ... that names no wire and no override."""
        used_names = {item.name for items in (self.wires, self.overrides) for item in items}
        return next(
            f"{stem}{number}" for number in range(1, len(used_names) + 2) if f"{stem}{number}" not in used_names
        )


_Named = TypeVar("_Named", Wire, Override)


def _find_by_name(items: Iterable[_Named], name: str, kind: str) -> _Named:
    by_name = {item.name: item for item in items}
    if name not in by_name:
        nearest = ", ".join(f'"{match}"' for match in difflib.get_close_matches(name, by_name, n=8, cutoff=0))
        raise InputError(f'no {kind} is named "{name}"; the shot has {nearest or "none"}')
    return by_name[name]
