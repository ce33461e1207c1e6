"""Edit a shot's wires. Each function returns a copy."""

from collections.abc import Iterable
from dataclasses import replace

from unwire.errors import InputError
from unwire.shot import Element, Holdout, MatteSequence, Paint, Shape, Shot, Spline, Wire
from unwire_ui.models.curves import Curve, get_key_at


def get_wire_kind(wire: Wire) -> str:
    return {Spline: "spline", Shape: "shape", Paint: "paint", MatteSequence: "matte"}[type(wire.source)]


def with_holdout(wire: Wire, **parts: Paint | MatteSequence | None) -> Wire:
    holdout = replace(wire.holdout or Holdout(), **parts)  # type: ignore[arg-type]
    return replace(wire, holdout=None if holdout == Holdout() else holdout)


def with_holdout_elements(wire: Wire, added: Iterable[Element]) -> Wire:
    return with_holdout(wire, shapes=Paint((*(wire.holdout or Holdout()).shapes.elements, *added)))


def with_stroke(wire: Wire, stroke: Element) -> Wire:
    """Append `stroke` to a paint wire.

    On other wires an erase stroke becomes a holdout, so a spline stays trackable.
    """
    if isinstance(wire.source, Paint):
        return replace(wire, source=Paint((*wire.source.elements, stroke)))
    assert stroke.erase
    return with_holdout_elements(wire, [replace(stroke, erase=False)])


def with_track(curve: Curve, result: Curve, frame: int) -> Curve:
    """Give `curve` the track of `result`, and its starting key on `frame` unless the user has since set one."""
    keys = curve.keys if any(key.frame == frame for key in curve.keys) else (*curve.keys, get_key_at(result, frame))
    return replace(curve, keys=keys, tracked=result.tracked, lost=result.lost)


def without_wire(shot: Shot, name: str) -> Shot:
    return replace(shot, wires=tuple(wire for wire in shot.wires if wire.name != name))


def with_renamed_wire(shot: Shot, name: str, new_name: str) -> Shot:
    if new_name != name and any(wire.name == new_name for wire in shot.wires):
        raise InputError(f'another wire is already named "{new_name}"')
    return replace(
        shot, wires=tuple(replace(wire, name=new_name) if wire.name == name else wire for wire in shot.wires)
    )


def with_imported_wires(shot: Shot, wires: Iterable[Wire], update: bool) -> Shot:
    """Add `wires`.

    With `update`, an existing wire of the same name takes the new source and lifetime, and keeps its other fields.
    """
    for wire in wires:
        if existing := next((other for other in shot.wires if other.name == wire.name), None):
            if update:
                wire = replace(existing.with_source(wire.source), lifetime=wire.lifetime)
            else:
                wire = replace(wire, name=shot.free_name(f"{wire.name}_"))
        shot = shot.with_wire(wire)
    return shot
