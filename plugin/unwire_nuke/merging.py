"""Three-way merge of a node's inputs into a shot file that the panel also edits, preserving both sets of edits."""

from __future__ import annotations

import dataclasses
import math
from dataclasses import replace
from typing import Any, Callable

from unwire.errors import InputError
from unwire.shot import (
    ALWAYS,
    Attachment,
    CleanPlate,
    FrameRange,
    Holdout,
    MatteSequence,
    Override,
    Settings,
    Shot,
    Spline,
    Wire,
)
from unwire.shot.animation import is_lost, pose
from unwire_nuke.input_snapshot import InputSnapshot

AddNote = Callable[[str], None]


def merge_inputs(shot: Shot, old: InputSnapshot, new: InputSnapshot, add_note: AddNote) -> tuple[Shot, InputSnapshot]:
    """Apply the changes from `old` to `new` to `shot`, which may have been edited since `old` was merged.

    Return the result, and the merge base for the next call.
    """
    shot = replace(shot, wires=tuple(detach_shapes(wire, old.attachments) for wire in shot.wires))
    shot, removed = _remove_wires(shot, old, new)
    for wire in new.wires:
        shot = _merge_wire(shot, wire, old, removed.pop(wire.name, None), add_note)
    for attachment in new.attachments:
        shot = _attach_to_nearest_wire(shot, attachment, add_note)
    wires = tuple(_merge_holdout(wire, old.holdout, new.holdout, add_note) for wire in shot.wires)
    shot = replace(shot, wires=wires, clean_plates=_merge_clean_plates(shot, old, new))
    base = replace(new, sent=old.sent, pasted=old.pasted, removed=tuple(removed.values()))
    return _merge_overrides(shot, old, new, add_note), base


def _find_named(items: tuple[Any, ...], name: str) -> Any:
    return next((item for item in items if item.name == name), None)


def _resolve_paths(value: Any) -> Any:
    """Return a part of a shot in a form that compares equal after it is saved and loaded."""
    if isinstance(value, CleanPlate):
        return replace(value, file=value.file.resolve())
    if isinstance(value, Override):
        return replace(value, region=_resolve_paths(value.region))
    return replace(value, pattern=value.pattern.resolve()) if isinstance(value, MatteSequence) else value


def _is_known(field: str, wire: Wire, *versions: Wire | None) -> bool:
    """Return whether one of `versions` has the value of `field` that `wire` has."""
    return _resolve_paths(getattr(wire, field)) in [
        _resolve_paths(getattr(other, field)) for other in versions if other
    ]


def _remove_wires(shot: Shot, old: InputSnapshot, new: InputSnapshot) -> tuple[Shot, dict[str, Wire]]:
    """Remove the wires that have left the input. Also return, by name, all removed wires that the panel had set up."""
    removed = {wire.name: wire for wire in old.removed}
    kept = []
    for wire in shot.wires:
        base = _find_named(old.wires, wire.name)
        sent = _find_named(old.sent, wire.name)
        if not base or _find_named(new.wires, wire.name) or not _is_known("source", wire, base, sent):
            kept.append(wire)
            continue
        settings = replace(wire, lifetime=ALWAYS) if wire.lifetime == base.lifetime else wire
        settings = _merge_holdout(settings, old.holdout, None, lambda _: None)
        if settings != Wire(wire.name, wire.source):
            removed[wire.name] = settings
    return replace(shot, wires=tuple(kept)), removed


def _merge_wire(shot: Shot, wire: Wire, old: InputSnapshot, removed: Wire | None, add_note: AddNote) -> Shot:
    """Merge the input's `wire`. Its source and its lifetime are merged separately, and the rest is the panel's."""
    current = _find_named(shot.wires, wire.name)
    base, sent, pasted = (_find_named(wires, wire.name) for wires in (old.wires, old.sent, old.pasted))
    # A pasted Roto stands for the wire that was sent, which has more: tracking, attachments and a lifetime with gaps.
    is_unedited = _is_known("source", wire, pasted) and _is_known("lifetime", wire, pasted)
    if current is None:
        if removed is None or (is_unedited and _is_known("source", removed, sent)):
            return shot.with_wire(removed or wire)
        lifetime = wire.lifetime if removed.lifetime == ALWAYS else removed.lifetime
        return shot.with_wire(replace(removed.with_source(wire.source), lifetime=lifetime))
    if is_unedited and _is_known("source", current, sent):
        return shot
    if base is None or (pasted and _is_known("source", current, sent)):
        base = pasted or base
    changed_fields = [field for field in ("source", "lifetime") if not _is_known(field, wire, base)]
    merged = current.with_source(wire.source) if "source" in changed_fields else current
    if "lifetime" in changed_fields or (changed_fields and base is pasted and _is_known("lifetime", current, sent)):
        merged = replace(merged, lifetime=wire.lifetime)
    shot = shot.with_wire(merged)
    # The Roto has the attachments that were sent, as ordinary shapes.
    drops_attachments = merged.attachments != current.attachments and not _is_known("attachments", current, sent)
    if drops_attachments or any(not _is_known(field, current, base, sent, wire) for field in changed_fields):
        name = shot.free_name(f"{current.name}_panel")
        shot = shot.with_wire(replace(current, name=name))
        add_note(_describe_conflict(current.name, name))
    return shot


def _describe_conflict(name: str, copy_name: str) -> str:
    return f'Nuke and the panel both changed "{name}". The panel\'s version is kept as "{copy_name}".'


def detach_shapes(wire: Wire, attachments: tuple[Attachment, ...]) -> Wire:
    return replace(wire, attachments=tuple(item for item in wire.attachments if item not in attachments))


def _attach_to_nearest_wire(shot: Shot, attachment: Attachment, add_note: AddNote) -> Shot:
    key = attachment.shape.keys[0]
    x, y = (sum(getattr(point, axis) for point in key.points) / len(key.points) for axis in "xy")
    distances = {}
    for wire in shot.wires:
        if isinstance(wire.source, Spline) and wire.active(key.frame) and not is_lost(wire.source, key.frame):
            outline = pose(wire.source, key.frame).outline
            distances[wire.name] = min(math.hypot(end.x - x, end.y - y) for end in (outline[0], outline[-1]))
    if not distances:
        raise InputError("an UnwireAttach node needs an open spline on its reference frame, and there is none")
    wire = shot.wire(min(distances, key=distances.__getitem__))
    add_note(f'A shape is attached to "{wire.name}", {distances[wire.name]:.0f} pixels from its end.')
    return shot.with_wire(replace(wire, attachments=(*wire.attachments, attachment)))


def _merge_holdout(wire: Wire, old: MatteSequence | None, new: MatteSequence | None, add_note: AddNote) -> Wire:
    holdout = wire.holdout or Holdout()
    input_paths = {matte.pattern.resolve() for matte in (old, new) if matte}
    if holdout.matte and holdout.matte.pattern.resolve() not in input_paths:
        if new:
            add_note(f'"{wire.name}" keeps the holdout matte that was set in the panel.')
        return wire
    holdout = replace(holdout, matte=new)
    return replace(wire, holdout=None if holdout == Holdout() else holdout)


def _merge_clean_plates(shot: Shot, old: InputSnapshot, new: InputSnapshot) -> tuple[CleanPlate, ...]:
    base_plates = {plate.file.resolve(): _resolve_paths(plate) for plate in old.clean_plates}
    shot_plates = {plate.file.resolve(): plate for plate in shot.clean_plates}
    panel_plates = [plate for plate in shot.clean_plates if plate.file.resolve() not in base_plates]
    node_plates = [
        shot_plates.get(plate.file.resolve(), plate) if _resolve_paths(plate) in base_plates.values() else plate
        for plate in new.clean_plates
    ]
    return (*panel_plates, *node_plates)


def _merge_overrides(shot: Shot, old: InputSnapshot, new: InputSnapshot, add_note: AddNote) -> Shot:
    """The nodes' overrides come first, in the order of their chain, so the panel's take precedence."""
    base_overrides = [_resolve_paths(override) for override in old.overrides]
    edited = {item.name: item for item in shot.overrides if _resolve_paths(item) not in base_overrides}
    node_overrides = []
    for override in new.overrides:
        panel_version = edited.pop(override.name, override)
        if _resolve_paths(override) in (*base_overrides, _resolve_paths(panel_version)):
            node_overrides.append(panel_version)
            continue
        node_overrides.append(override)
        name = shot.free_name(f"{override.name}_panel")
        edited[name] = replace(panel_version, name=name)
        add_note(_describe_conflict(override.name, name))
    return replace(shot, overrides=(*node_overrides, *edited.values()))


def shift_frames(value: Any, delta: int) -> Any:
    """Return `value`, a shot or a part of one, for a plate whose frame numbers are higher by `delta`."""
    if isinstance(value, tuple):
        return tuple(shift_frames(item, delta) for item in value)
    if isinstance(value, FrameRange):
        return FrameRange(*(None if frame is None else frame + delta for frame in (value.first, value.last)))
    if isinstance(value, Settings):
        return replace(value, cuts=tuple(cut + delta for cut in value.cuts))
    if isinstance(value, MatteSequence):
        return replace(value, offset=value.offset - delta)
    if not dataclasses.is_dataclass(value) or isinstance(value, type):
        return value
    # `vars` would include the caches that the animation code stores on a spline.
    fields = {field.name: shift_frames(getattr(value, field.name), delta) for field in dataclasses.fields(value)}
    if fields.get("frame") is not None:
        fields["frame"] += delta
    if isinstance(value, Override):
        fields["excluded_references"] = tuple(frame + delta for frame in value.excluded_references)
    return replace(value, **fields)
