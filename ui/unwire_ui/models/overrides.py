"""Edit a shot's overrides. Each function returns a copy."""

from collections.abc import Collection
from dataclasses import replace

from unwire.errors import InputError
from unwire.shot import ALWAYS, Element, Frames, Key, Override, Paint, Point, Shape, Shot
from unwire_ui.models.attention import Rectangle
from unwire_ui.models.curves import cusp_point
from unwire_ui.models.lifetimes import format_frames


def with_element(override: Override, element: Element) -> Override:
    """Append `element` to the region. A whole-image override is limited to `element`."""
    elements = override.region.elements if isinstance(override.region, Paint) else ()
    return replace(override, region=Paint((*elements, element)))


def without_override(shot: Shot, name: str) -> Shot:
    return replace(shot, overrides=tuple(override for override in shot.overrides if override.name != name))


def with_renamed_override(shot: Shot, name: str, new_name: str) -> Shot:
    if new_name != name and any(override.name == new_name for override in shot.overrides):
        raise InputError(f'another override is already named "{new_name}"')
    overrides = (replace(override, name=new_name) if override.name == name else override for override in shot.overrides)
    return replace(shot, overrides=tuple(overrides))


def create_box_region(window: Rectangle, frame: int) -> Paint:
    """Return a rectangular region with a key on `frame`."""
    x, y, width, height = window
    corners = (x, y), (x + width, y), (x + width, y + height), (x, y + height)
    return Paint((Element(Shape((Key(frame, tuple(cusp_point(Point(*corner)) for corner in corners)),))),))


def create_exclusion(shot: Shot, window: Rectangle, frame: int, frames: Frames, view: str | None) -> Override:
    """Return an override of `window` that excludes nothing yet: the shot's own, if it has one, or a new one."""
    region = create_box_region(window, frame)
    for override in shot.overrides:
        if (override.region, override.frames, override.view, override.enabled) == (region, frames, view, True):
            return override
    return Override(shot.free_name("exclude"), region, frames, view=view)


def without_exclusion(shot: Shot, names: Collection[str], donor: int) -> Shot:
    """Remove `donor` from the overrides `names`, and remove those that then have no effect."""
    for override in [override for override in shot.overrides if override.name in names]:
        remaining = tuple(frame for frame in override.excluded_references if frame != donor)
        override = replace(override, excluded_references=remaining)
        shot = shot.with_override(override) if list_effects(override) else without_override(shot, override.name)
    return shot


def list_effects(override: Override) -> list[str]:
    gains = {field: gain for field in ("grain", "texture") if (gain := getattr(override, field)) is not None}
    effects = ["restore" * override.restore, override.engine, override.removal and f"removal {override.removal}"]
    effects += [
        f"grow {override.grow}" * (override.grow is not None),
        *(f"{field} {gains[field]:g}" for field in gains),
    ]
    effects += [f"without {' '.join(map(str, override.excluded_references))}" * bool(override.excluded_references)]
    return list(filter(None, effects))


def summarise_override(override: Override) -> str:
    effects = ", ".join(list_effects(override)) or "no effect"
    return effects if override.frames == ALWAYS else f"{effects} on {format_frames(override.frames)}"
