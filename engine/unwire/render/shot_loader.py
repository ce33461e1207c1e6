"""Building a Shot from a plate or a shot file, and the options that extend or override it."""

import os
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from unwire.errors import InputError
from unwire.plates.image import read_header
from unwire.plates.plate import Plate
from unwire.plates.sequence import Sequence, describe_frames, resolve_name
from unwire.plates.view_patterns import has_view_token, list_views, substitute_view
from unwire.render.mark_sources import SourceOpener
from unwire.render.views import select_plate_view, split_views
from unwire.render.wire_masks import WireMasks
from unwire.shot import SUFFIX, CleanPlate, Holdout, MatteSequence, Override, Shot, Wire, load

PathName = str | os.PathLike[str]


def open_shot(
    source: PathName,
    *,
    matte: PathName | None = None,
    matte_channel: str | None = None,
    matte_offset: int = 0,
    roto: PathName | None = None,
    shapes: Iterable[str] = (),
    holdout: PathName | None = None,
    holdout_channel: str | None = None,
    clean_plates: Iterable[PathName] = (),
    output: PathName | None = None,
    colourspace: str | None = None,
    layer: str | None = None,
    grow: int | str | None = None,
    grain: str | None = None,
    quality: str | None = None,
    engine: str | None = None,
    model: PathName | None = None,
    cuts: Iterable[int] | None = None,
    removal: str | None = None,
    all_keys: bool = False,
    note: Callable[[str], None] = lambda _: None,
) -> Shot:
    """Return the Shot for `source`: a plate, or a shot file, which is not modified.

    `matte` and `roto` add wires, `holdout`, `engine` and `removal` apply to every wire, and `grain` to both engines.
    `engine` also replaces the engines of overrides. The rest override the shot file unless None.
    `note` receives warnings about the shapes in `roto`.
    `all_keys` also imports the keys of `roto` outside the plate's frames, for a shot that is to be saved.
    """
    shot = load(Path(source)) if Path(source).suffix.lower() == SUFFIX else Shot(plate=Path(source))
    settings = _omit_none(
        grow=grow,
        grain=grain,
        dobi_grain=grain,
        quality=quality,
        engine=engine,
        removal=removal,
        model=_to_optional_path(model),
        cuts=cuts,
    )
    changes = _omit_none(
        plate=resolve_name(shot.plate), output=_to_optional_path(output), colourspace=colourspace, layer=layer
    )
    shot = replace(shot, settings=replace(shot.settings, **settings), **changes)
    shapes = tuple(shapes)
    for option, required_option, message in (
        (matte_channel or matte_offset, matte, "--matte-channel and --matte-offset need --matte"),
        (shapes, roto, "--shape needs --roto"),
        (holdout_channel, holdout, "--holdout-channel needs --holdout"),
    ):
        if option and required_option is None:
            raise InputError(message)
    if matte is not None:
        shot = _add_wire(shot, Wire("matte", MatteSequence(resolve_name(matte), matte_channel, matte_offset)))
    if roto is not None:
        from unwire.roto.importing import Choice, Roto

        for view in list_views(roto) or (None,):
            plate = open_plate(select_plate_view(shot, view))
            shapes_file = Roto.from_file(substitute_view(roto, view))
            for wire in shapes_file.build_wires(
                plate.read_geometry(plate.frames[0]), plate.frames, Choice(shapes, all_keys=all_keys), note
            ):
                shot = _add_wire(shot, replace(wire, view=view))
    if holdout is not None:
        sequence = MatteSequence(resolve_name(holdout), holdout_channel)
        wires = (replace(wire, holdout=replace(wire.holdout or Holdout(), matte=sequence)) for wire in shot.wires)
        shot = replace(shot, wires=tuple(wires))
    inherited: dict[str, Any] = dict.fromkeys(_omit_none(engine=engine, removal=removal))
    shot = replace(shot, wires=tuple(replace(wire, **inherited) for wire in shot.wires))
    if engine is not None:
        shot = replace(shot, overrides=tuple(replace(override, engine=None) for override in shot.overrides))
    new_clean_plates = (
        CleanPlate(Path(file), Sequence.parse(_substitute_first_view(file)).typed_frame) for file in clean_plates
    )
    return replace(shot, clean_plates=(*shot.clean_plates, *new_clean_plates))


def open_plate(shot: Shot) -> Plate:
    """Open the shot's plate, in the main view if it has several."""
    return Plate(_substitute_first_view(shot.plate), colourspace=shot.colourspace, layer=shot.layer, result=shot.output)


def open_wire_plate(shot: Shot, wire_name: str | None, view: str | None = None) -> Plate:
    """Open the plate in `view`, or else in the view of the wire `wire_name`, or else in the main view."""
    return open_plate(select_plate_view(shot, view or (shot.wire(wire_name).view if wire_name else None)))


def _substitute_first_view(name: PathName) -> PathName:
    return substitute_view(name, list_views(name)[0]) if has_view_token(name) else name


def select_frames(shot: Shot, plate: Plate, frames: Iterable[int] | None, output: Sequence) -> list[int]:
    """Return the frames to write, sorted. Raises InputError if any is missing, or `output` cannot name them all."""
    if frames is not None:
        selected = sorted(set(frames))
    elif output.is_still and plate.sequence.typed_frame is not None:
        selected = [plate.sequence.typed_frame]
    else:
        selected = plate.get_frame_span(shot.frames.first, shot.frames.last)
    selected = output.restrict_frames(plate.sequence.restrict_frames(selected, frames is not None), frames is not None)
    if out_of_range := [frame for frame in selected if frame not in shot.frames]:
        raise InputError(f"outside the shot's range, {shot.frames}", str(plate.sequence), out_of_range[0])
    if not selected:
        raise InputError("the range holds no frames", str(plate.sequence))
    plate.require_frames(selected)
    if output.is_still and len(selected) > 1:
        example = f"{Path(output.name_prefix).stem}.####{output.suffix}"
        raise InputError(
            f"one file cannot hold {len(selected)} frames; name a sequence, such as {example}", str(output)
        )
    return selected


def _add_wire(shot: Shot, wire: Wire) -> Shot:
    is_name_used = any(other.name == wire.name for other in shot.wires)
    return shot.with_wire(replace(wire, name=shot.free_name(wire.name)) if is_name_used else wire)


def _to_optional_path(name: PathName | None) -> Path | None:
    return None if name is None else Path(name)


def _omit_none(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def check_new_shot(shot: Shot) -> str:
    """Validate the paths and headers of `shot` before it is saved, and return a one-line summary."""
    views = split_views(shot).views
    summaries = [_check_single_view(view.shot) for view in views]
    view_names = f", views {', '.join(view.name or '' for view in views)}" if len(views) > 1 else ""
    return f"{summaries[0]}{view_names}, {len(shot.wires)} wire{'' if len(shot.wires) == 1 else 's'}"


def check_override(shot: Shot, override: Override) -> None:
    """Raise InputError unless the view, excluded frames and any matte of `override` suit the plate of `shot`."""
    isolated = replace(shot, wires=(), clean_plates=(), overrides=(override,), output=None)
    for view in split_views(isolated).views:
        plate = open_plate(view.shot)
        plate.require_frames(list(override.excluded_references))
        frames = [frame for frame in plate.frames if frame in shot.frames and frame in override.frames]
        for region in (item.region for item in view.shot.overrides if isinstance(item.region, MatteSequence)):
            source = SourceOpener(shot.settings.shutter).open_region(region, override.name)
            for frame in frames:
                source.validate_frame(frame, plate.read_geometry(frame))


def _check_single_view(shot: Shot) -> str:
    plate = open_plate(shot)
    frames = plate.require_frames(
        plate.sequence.restrict_frames(plate.get_frame_span(shot.frames.first, shot.frames.last))
    )
    geometry = plate.read_geometry(frames[0])
    if shot.wires:
        WireMasks(shot).validate_frame(frames[0], geometry)
    for clean in shot.clean_plates:
        read_header(clean.file)
    if shot.output:
        Sequence.parse(shot.output)
    return f"frames {describe_frames(frames)}, {geometry.display}, {plate.encoding.name}"
