"""Splitting a multi-view shot into one single-view Shot for each view."""

import contextlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from unwire.errors import InputError
from unwire.plates.image import Header, read_header
from unwire.plates.layers import find_view_layers
from unwire.plates.sequence import Sequence
from unwire.plates.view_names import get_channel_view, list_header_views
from unwire.plates.view_patterns import has_view_token, list_views, substitute_view
from unwire.shot import ALWAYS, CleanPlate, FrameRange, MatteSequence, Override, Shot, Wire
from unwire.shot.paths import expand_user

_EXR_SUFFIXES = (".exr", ".sxr")


@dataclass(frozen=True)
class ShotView:
    """`shot` has the plate, layer, output, wires, clean plates and overrides of this view alone, and no view token.

    `name` is None unless the plate has several views. `token` replaces %V in other names, also for a single view.
    """

    name: str | None
    shot: Shot
    token: str | None


@dataclass(frozen=True)
class ViewSplit:
    """`views` are to be repaired, the main view first. `skipped` are the names of those that have no wire."""

    views: tuple[ShotView, ...]
    skipped: tuple[str, ...] = ()

    def group_by_file(self) -> list[list[ShotView]]:
        """Return `views`, grouped by the plate sequence that stores them."""
        groups: dict[Path, list[ShotView]] = {}
        for view in self.views:
            groups.setdefault(view.shot.plate, []).append(view)
        return list(groups.values())


def split_views(shot: Shot) -> ViewSplit:
    """Raises InputError if a wire, holdout, clean plate or override has no definite view, or a view has no wire.

    A `shot.layer` in a multi-view file selects the main view, and permits other views to have no wire.
    """
    splitter = _Splitter(shot, strict=True)
    if len(splitter.names) < 2:
        return ViewSplit((ShotView(None, splitter.derive_shot(splitter.main_view), splitter.main_view),))
    shots = {name: splitter.derive_shot(name) for name in splitter.names}
    unmarked = [name for name in shots if not _has_enabled_wire(shots[name])] if _has_enabled_wire(shot) else []
    if unmarked and (not splitter.is_main_view_explicit or unmarked[0] == splitter.main_view):
        cause = f'view "{unmarked[0]}" has no wire; give it a matte (%V in the name, or a multi-view EXR) or a wire'
        single_view_hint = "name its files in place of %V" if has_view_token(shot.plate) else "name it with --layer"
        raise InputError(f'{cause} with that "view". To repair one view alone, {single_view_hint}', shot.plate)
    views = tuple(ShotView(name, shots[name], name) for name in shots if name not in unmarked)
    return ViewSplit(views, tuple(unmarked))


def select_view(shot: Shot, view: str | None = None) -> Shot:
    """Return the single-view Shot of `view`, or of the main view, for display and tracking.

    Other views need no wires, and whatever names no view belongs to the main view.
    """
    splitter = _Splitter(shot, strict=False)
    return splitter.derive_shot(splitter.main_view if view is None else splitter.check_view(view, "the request"))


def list_plate_views(shot: Shot) -> list[str]:
    """Return the names of the plate's views, the main view first."""
    return _Splitter(shot, strict=False).names


def select_plate_view(shot: Shot, view: str | None = None) -> Shot:
    """As `select_view`, for the plate alone: no matte or clean plate is opened."""
    return select_view(replace(shot, wires=(), clean_plates=(), overrides=(), output=None), view)


def map_mattes(wire: Wire, transform: Callable[[MatteSequence], MatteSequence]) -> Wire:
    """Return `wire` with `transform` applied to its matte and its holdout's, if it has them."""
    if isinstance(wire.source, MatteSequence):
        wire = replace(wire, source=transform(wire.source))
    if wire.holdout and wire.holdout.matte:
        wire = replace(wire, holdout=replace(wire.holdout, matte=transform(wire.holdout.matte)))
    return wire


def map_region(override: Override, transform: Callable[[MatteSequence], MatteSequence]) -> Override:
    """Return `override` with `transform` applied to its region, if that is a matte."""
    region = override.region
    return replace(override, region=transform(region)) if isinstance(region, MatteSequence) else override


def _has_enabled_wire(shot: Shot) -> bool:
    return any(wire.enabled for wire in shot.wires)


def _read_exr_header(name: Path, frames: FrameRange = ALWAYS) -> Header | None:
    """Return the first readable EXR header within `frames`, or None. A later read reports any error."""
    with contextlib.suppress(InputError):
        sequence = Sequence.parse(name)
        for frame in sequence.list_frames() if sequence.suffix in _EXR_SUFFIXES else ():
            with contextlib.suppress(InputError):
                if sequence.is_still or frame in frames:
                    return read_header(sequence.get_path(frame), frame)
    return None


def _find_channel_view(header: Header, requested: str | None) -> str | None:
    """Return the view that the channel name `requested` specifies, by a component or by its part."""
    views = list_header_views(header)
    prefixes = (requested or "").split(".")[:-1]
    part_views = (
        get_channel_view(part, "", views)
        for part in header.parts
        if requested and len(header.parts) > 1 and requested.startswith(f"{part.name}.")
    )
    return next((prefix for prefix in prefixes if prefix in views), None) or next(part_views, None)


class _Splitter:
    """With `strict`, an input that specifies no view is an error unless `shot.layer` selects the main view."""

    def __init__(self, shot: Shot, *, strict: bool) -> None:
        self._shot = shot
        self._strict = strict
        self._headers: dict[Path, Header | None] = {}
        self._layers: dict[str, str] = {}
        self.names = list_views(shot.plate)
        header = _read_exr_header(substitute_view(shot.plate, next(iter(self.names), None)), shot.frames)
        if header and list_header_views(header):
            layers = find_view_layers(header, shot.layer)
            if self.names and len(layers) > 1:
                raise header.make_error("the file has several views, so the plate's name cannot have %V or %v")
            self.names = self.names or list(layers)
            self._layers = layers if len(layers) > 1 else {}
        self.main_view = next(iter(self.names), None)
        self.is_main_view_explicit = bool(self._layers) and shot.layer is not None

    def check_view(self, view: str, owner: str) -> str:
        if view not in self.names:
            cause = f'{owner} is for view "{view}", but the plate\'s views are: {", ".join(self.names) or "none"}'
            raise InputError(cause, self._shot.plate)
        return view

    def derive_shot(self, view: str | None) -> Shot:
        shot = self._shot
        wires = []
        for wire in shot.wires:
            try:
                wires += [self._derive_wire(wire, view)] if view in self._list_wire_views(wire) else []
            except InputError:
                if wire.enabled:
                    raise
                # A disabled wire never stops a render.
                wires += [wire] if view == self.main_view else []
        clean_plates = [
            replace(clean, file=expand_user(self._substitute_view(clean.file, view)), view=None)
            for clean in shot.clean_plates
            if view in self._list_clean_plate_views(clean)
        ]
        overrides = [
            replace(map_region(override, lambda matte: self._derive_matte(matte, view)), view=None)
            for override in shot.overrides
            if override.enabled and view in self._list_override_views(override)
        ]
        return replace(
            shot,
            plate=self._substitute_view(shot.plate, view),
            layer=self._layers.get(view or "", shot.layer),
            output=shot.output and self._derive_output(shot.output, view),
            wires=tuple(wires),
            clean_plates=tuple(clean_plates),
            overrides=tuple(overrides),
        )

    def _derive_output(self, output: Path, view: str | None) -> Path:
        if self._strict:
            check_view_output(output, self._shot.plate, self.names)
        return substitute_view(output, view)

    def _substitute_view(self, name: Path, view: str | None) -> Path:
        if view is None and has_view_token(name):
            raise InputError("the name has %V or %v, but the plate has no views; name one view's files", name)
        return substitute_view(name, view)

    def _read_multi_view_header(self, name: Path) -> Header | None:
        if name not in self._headers:
            header = _read_exr_header(name)
            self._headers[name] = header if header and list_header_views(header) else None
        return self._headers[name]

    def _list_source_views(self, source: object) -> list[str] | None:
        """Return the views that a wire's or holdout's `source` supplies, or None if it specifies none."""
        if not isinstance(source, MatteSequence):
            return None
        if has_view_token(source.pattern):
            return self.names
        if (header := self._read_multi_view_header(source.pattern)) is None:
            return None
        views = list_header_views(header)
        if view := source.view or _find_channel_view(header, source.channel) or (views[0] if len(views) == 1 else None):
            return [view] if view in self.names else None
        return self.names

    def _list_wire_views(self, wire: Wire) -> Iterable[str | None]:
        owner = f'wire "{wire.name}"'
        if wire.view is not None:
            return [self.check_view(wire.view, owner)]
        if len(self.names) < 2:
            return [self.main_view]
        views = self._list_source_views(wire.source) or self._use_main_view(owner)
        if wire.holdout and len(views) > 1:
            matte = wire.holdout.matte
            if wire.holdout.shapes.elements or (matte and self._list_source_views(matte) != views):
                cause = f"{owner} is in every view, but its holdout is of one view; use %V or a multi-view EXR"
                raise InputError(f'{cause} for the holdout, or one wire for each "view"', self._shot.plate)
        return views

    def _list_override_views(self, override: Override) -> Iterable[str | None]:
        owner = f'override "{override.name}"'
        if override.view is not None:
            return [self.check_view(override.view, owner)]
        if len(self.names) < 2:
            return [self.main_view]
        if override.region is None:
            return self.names
        return self._list_source_views(override.region) or self._use_main_view(owner)

    def _list_clean_plate_views(self, clean: CleanPlate) -> Iterable[str | None]:
        owner = f"clean plate {clean.file.name}"
        if clean.view is not None:
            return [self.check_view(clean.view, owner)]
        if len(self.names) < 2:
            return [self.main_view]
        if has_view_token(clean.file):
            return self.names
        header = self._read_multi_view_header(clean.file)
        views = [view for view in list_header_views(header) if view in self.names] if header else []
        # A clean plate's layer is selected by the plate's layer name, which a plate with one file per view lacks.
        return views if views and (self._layers or len(views) == 1) else self._use_main_view(owner)

    def _use_main_view(self, owner: str) -> list[str]:
        if self._strict and not self.is_main_view_explicit:
            cause = f"the plate has the views {', '.join(self.names)}, and {owner} names none of them"
            hint = 'use a file name with %V or a multi-view EXR, or set its "view" in the shot file'
            single_view_hint = "; to repair one view alone, name it with --layer" if self._layers else ""
            raise InputError(f"{cause}; {hint}{single_view_hint}", self._shot.plate)
        return self.names[:1]

    def _derive_wire(self, wire: Wire, view: str | None) -> Wire:
        return replace(map_mattes(wire, lambda matte: self._derive_matte(matte, view)), view=None)

    def _derive_matte(self, matte: MatteSequence, view: str | None) -> MatteSequence:
        matte = replace(matte, pattern=self._substitute_view(matte.pattern, view))
        header = self._read_multi_view_header(matte.pattern)
        if header is None or matte.view or _find_channel_view(header, matte.channel):
            return matte
        views = list_header_views(header)
        if len(views) == 1 and len(self.names) < 2:
            return matte
        if view is None and matte.channel is None:
            cause = f"the matte has the views {', '.join(views)}, and the plate does not name its view"
            raise header.make_error(
                f'{cause}; choose with --matte-channel, or with the matte\'s "view" in the shot file'
            )
        if view is not None and view not in views:
            raise header.make_error(f'the matte has no view "{view}"; it has {", ".join(views)}')
        return replace(matte, view=view)


def check_view_output(output: str | Path, plate: Path, views: list[str]) -> None:
    """Raises InputError unless the files of `output` divide `views` as those of `plate` do."""
    if len(views) < 2:
        return
    if not has_view_token(plate):
        if has_view_token(output):
            raise InputError("the result keeps the plate's views in one file, so its name cannot have %V or %v", output)
    elif len({substitute_view(output, view) for view in views}) < len(views):
        raise InputError(f"the views {', '.join(views)} need one sequence each; put %V in the name", output)
