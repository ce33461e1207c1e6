"""`unwire override` and `unwire restore`: local corrections, stored in the shot file."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from unwire.cli import options, regions
from unwire.cli.frame_ranges import parse_range_option
from unwire.cli.progress import print_note
from unwire.cli.roto import ShotFile
from unwire.errors import InputError
from unwire.shot import ALWAYS, Element, Frames, MatteSequence, Override, Paint, Shot, load
from unwire.shot.frames import intersect_ranges

_SETTINGS = "Settings"
_FIELDS = {name: name for name in ("grow", "removal", "engine", "grain", "texture")} | {
    "exclude": "excluded_references"
}
"""The field of Override that each option sets."""

_Name = Annotated[str | None, Option("--name", metavar="NAME", help="The override to change or create.")]
_Frames = Annotated[str | None, Option(metavar="RANGES", help="Such as 1001-1010,1020-end. Default: every frame.")]
_View = Annotated[str | None, Option(metavar="NAME", help="The view of a stereo plate. Default: the main view.")]
_Matte = Annotated[
    str | None, Option(metavar="SEQ", help="A matte sequence as the region.", rich_help_panel=regions.PANEL)
]
_Roto = Annotated[
    Path | None, Option(metavar="FILE", help="Shapes in a .nk, .fxs or .ssf file.", rich_help_panel=regions.PANEL)
]


def _declare_setting(metavar: str, help_text: str) -> Any:
    return Option(metavar=metavar, help=help_text, rich_help_panel=_SETTINGS)


def edit_override(
    shot_file: ShotFile,
    name: _Name = None,
    frames: _Frames = None,
    view: _View = None,
    enable: Annotated[bool | None, Option("--enable/--disable", help="Switch the override on or off.")] = None,
    delete: Annotated[bool, Option("--delete", help="Delete the override.")] = False,
    grow: Annotated[str | None, _declare_setting("PX", "A number of pixels, or auto.")] = None,
    removal: Annotated[str | None, _declare_setting("auto|wire|all", "What is replaced under the matte.")] = None,
    engine: Annotated[str | None, _declare_setting("raformer|dobi", "The inpainting engine.")] = None,
    grain: Annotated[float | None, _declare_setting("GAIN", "0 adds no grain, and 1 matches the plate.")] = None,
    texture: Annotated[float | None, _declare_setting("GAIN", "The same for fine texture.")] = None,
    exclude: Annotated[str | None, _declare_setting("FRAMES", "Frames that must not be donors for the region.")] = None,
    unset: Annotated[list[str] | None, _declare_setting("SETTING", "Stop overriding this, such as grow.")] = None,
    boxes: regions.Boxes = None,
    polygons: regions.Polygons = None,
    feather: regions.Feather = 0,
    strokes: regions.Strokes = None,
    size: regions.BrushSize = regions.DEFAULT_BRUSH_SIZE,
    hardness: regions.Hardness = regions.DEFAULT_HARDNESS,
    opacity: regions.Opacity = 1,
    erase: regions.Erase = False,
    matte: _Matte = None,
    roto: _Roto = None,
) -> None:
    """Change the repair's settings for a region and some frames.

    With no options, list the shot's overrides. A new override without a region covers the whole image.
    """
    shot = load(shot_file)
    lifetime = None if frames is None else _parse_frames(frames, shot)
    excluded = options.parse_frame_option(exclude)
    changes: dict[str, Any] = {
        "frames": lifetime,
        "view": view,
        "enabled": enable,
        "grow": grow and options.parse_grow(grow),
        "removal": removal,
        "engine": engine,
        "grain": grain,
        "texture": texture,
    }
    changes = {field: value for field, value in changes.items() if value is not None}
    for option in unset or ():
        if option not in _FIELDS:
            raise InputError(f"--unset must be one of {', '.join(_FIELDS)}, not {option!r}")
        changes.setdefault(_FIELDS[option], () if option == "exclude" else None)
    key_frame = _choose_key_frame(shot, lifetime)
    marks = regions.parse_marks(
        boxes, polygons, strokes, frame=key_frame, feather=feather, size=size, hardness=hardness, opacity=opacity
    )
    elements = [Element(mark, erase) for mark in marks] + _import_elements(roto, shot, view, erase)
    if delete:
        if name is None:
            raise InputError("--delete needs --name")
        _delete_override(shot_file, name)
    elif changes or excluded or elements or matte:

        def change_override(current: Shot) -> Override:
            existing = _find_override(current, name)
            override = replace(existing or Override(name or current.free_name("override")), **changes)
            override = replace(override, excluded_references=(*override.excluded_references, *(excluded or ())))
            if not (existing or _describe_settings(override)):
                raise InputError(f'override "{override.name}" would change nothing; give --{" or --".join(_FIELDS)}')
            return _extend_region(override, elements, matte, current)

        _save_override(shot_file, change_override)
    else:
        for override in [shot.get_override(name)] if name else shot.overrides:
            print(_describe_override(override))


def restore_plate(
    shot_file: ShotFile,
    frames: _Frames = None,
    name: _Name = None,
    view: _View = None,
    strokes: regions.Strokes = None,
    size: regions.BrushSize = regions.DEFAULT_BRUSH_SIZE,
    hardness: regions.Hardness = regions.DEFAULT_HARDNESS,
    opacity: regions.Opacity = 1,
    erase: regions.Erase = False,
    boxes: regions.Boxes = None,
    polygons: regions.Polygons = None,
    feather: regions.Feather = 0,
    matte: _Matte = None,
    roto: _Roto = None,
) -> None:
    """Bring the plate back inside the repair, under a brush stroke, a shape or a matte."""
    shot = load(shot_file)
    lifetime = ALWAYS if frames is None else _parse_frames(frames, shot)
    key_frame = _choose_key_frame(shot, lifetime)
    marks = regions.parse_marks(
        boxes, polygons, strokes, frame=key_frame, feather=feather, size=size, hardness=hardness, opacity=opacity
    )
    elements = [Element(mark, erase, lifetime) for mark in marks]
    for element in _import_elements(roto, shot, view, erase):
        elements += [replace(element, lifetime=span) for span in intersect_ranges(element.lifetime, lifetime)]
    if not elements and matte is None:
        raise InputError("give the region to restore: --stroke, --box, --polygon, --roto or --matte", shot_file)

    def change_override(current: Shot) -> Override:
        brush_view = view or _get_default_view(current)
        brushes = (
            item
            for item in reversed(current.overrides)
            if item == Override(item.name, item.region, view=brush_view, restore=True)
            and isinstance(item.region, Paint)
        )
        override = _find_override(current, name) if name or matte else next(brushes, None)
        override = override or Override(name or current.free_name("restore"), view=view, restore=True)
        if not override.restore:
            raise InputError(f'override "{name}" does not restore the plate; choose another --name')
        if view not in (None, override.view):
            raise InputError(f'override "{name}" belongs to view "{override.view}", not "{view}"')
        return _extend_region(replace(override, frames=lifetime) if matte else override, elements, matte, current)

    _save_override(shot_file, change_override)


def _parse_frames(text: str, shot: Shot) -> Frames:
    from unwire.plates.sequence import describe_frames
    from unwire.render.shot_loader import open_plate

    frames, plate = parse_range_option(text), open_plate(shot)
    if not any(frame in frames for frame in plate.frames):
        raise InputError(f"--frames {frames} includes none of the frames {describe_frames(plate.frames)}", shot.plate)
    return frames


def _choose_key_frame(shot: Shot, frames: Frames | None) -> int:
    from unwire.render.shot_loader import open_plate

    return next(frame for frame in open_plate(shot).frames if frame in (frames or ALWAYS))


def _import_elements(file: Path | None, shot: Shot, view: str | None, erase: bool) -> list[Element]:
    from unwire.render.shot_loader import open_wire_plate
    from unwire.roto.importing import Choice, Roto

    if file is None:
        return []
    if erase:
        raise InputError("--erase cannot be combined with --roto")
    plate = open_wire_plate(shot, None, view)
    paint = Roto.from_file(file).build_paint(plate.read_geometry(plate.frames[0]), plate.frames, Choice(), print_note)
    return list(paint.elements)


def _find_override(shot: Shot, name: str | None) -> Override | None:
    return next((override for override in shot.overrides if override.name == name), None)


def _get_default_view(shot: Shot) -> str | None:
    from unwire.render.views import list_plate_views

    return names[0] if len(names := list_plate_views(shot)) > 1 else None


def _extend_region(override: Override, elements: list[Element], matte: str | None, shot: Shot) -> Override:
    from unwire.plates.sequence import resolve_name

    region = override.region
    if (matte and (elements or isinstance(region, Paint))) or (elements and isinstance(region, MatteSequence)):
        raise InputError(f'override "{override.name}" cannot have both a matte and drawn marks; choose another --name')
    if matte:
        return replace(override, region=MatteSequence(resolve_name(matte)))
    if not elements:
        return override
    paint = Paint((*(region.elements if isinstance(region, Paint) else ()), *elements))
    if all(element.erase for element in paint.elements):
        raise InputError(f'override "{override.name}" has no marks to erase from')
    return replace(override, region=paint, view=override.view or _get_default_view(shot))


def _save_override(shot_file: Path, change_override: Callable[[Shot], Override]) -> None:
    from unwire.render.shot_loader import check_override
    from unwire.roto.tracking.merging import update_shot_file

    descriptions = []

    def change_shot(shot: Shot) -> Shot:
        override = change_override(shot)
        check_override(shot, override)
        descriptions.append(_describe_override(override))
        return shot.with_override(override)

    update_shot_file(shot_file, change_shot)
    print(f"{shot_file}: {descriptions[0]}")


def _delete_override(shot_file: Path, name: str) -> None:
    from unwire.roto.tracking.merging import update_shot_file

    def change_shot(shot: Shot) -> Shot:
        deleted = shot.get_override(name)
        return replace(shot, overrides=tuple(override for override in shot.overrides if override is not deleted))

    update_shot_file(shot_file, change_shot)
    print(f'{shot_file}: deleted override "{name}"')


def _describe_settings(override: Override) -> list[str]:
    values = {option: getattr(override, field) for option, field in _FIELDS.items()}
    values["exclude"] = ",".join(map(str, override.excluded_references)) or None
    return [f"{option} {value}" for option, value in values.items() if value is not None]


def _describe_override(override: Override) -> str:
    region = override.region
    if isinstance(region, Paint):
        area = f"{len(region.elements)} mark{'s' * (len(region.elements) != 1)}"
    else:
        area = region.pattern.name if region else "whole image"
    details = [
        *["restore"] * override.restore,
        *_describe_settings(override),
        area,
        "every frame" if override.frames == ALWAYS else f"frames {override.frames}",
        *[f"view {override.view}"] * bool(override.view),
        *["disabled"] * (not override.enabled),
    ]
    return f'"{override.name}": {"; ".join(details)}'
