"""Attach a shape to the end of a spline, and detach it. Each function returns a copy."""

from collections.abc import Sequence
from dataclasses import replace

from unwire.errors import InputError
from unwire.shot import ALWAYS, Shape, Shot, Spline, TrackedKey, Wire, is_lost, pose, resolve_attachment
from unwire.shot.attachments import create_attachment
from unwire_ui.models import curves, marks, wires
from unwire_ui.models.marks import MarkLocation, Part


def attach_shape(shot: Shot, name: str, frame: int) -> tuple[Shot, MarkLocation]:
    """Move the shape wire `name` to the spline that has the nearest end on `frame`. Return its new location too."""
    shape_wire = shot.wire(name)
    shape = shape_wire.source
    assert isinstance(shape, Shape)
    key = curves.get_key_at(shape, frame)
    centre = sum(complex(point.x, point.y) for point in key.points) / len(key.points)
    distances = {
        wire.name: min(abs(complex(*pose(wire.source, frame).outline[end][:2]) - centre) for end in (0, -1))
        for wire in shot.wires
        if isinstance(wire.source, Spline) and wire.view == shape_wire.view
        if wire.active(frame) and not is_lost(wire.source, frame)
    }
    if not distances:
        raise InputError(f'there is no spline to attach "{name}" to', frame=frame)
    target = shot.wire(min(distances, key=distances.__getitem__))
    attachments = (*target.attachments, replace(create_attachment(shape, frame), lifetime=shape_wire.lifetime))
    shot = wires.without_wire(shot, name).with_wire(replace(target, attachments=attachments))
    return shot, MarkLocation(target.name, Part.ATTACHMENT, len(attachments) - 1)


def detach_shape(shot: Shot, location: MarkLocation, frames: Sequence[int]) -> tuple[Shot, MarkLocation]:
    """Make the attachment at `location` a wire, with its motion on `frames` as a track. Return its new location too."""
    wire = shot.wire(location.owner)
    assert isinstance(wire.source, Spline) and location.element_index is not None
    attachment = wire.attachments[location.element_index]
    moving = resolve_attachment(wire.source, attachment, frames)
    tracked = tuple(TrackedKey(key.frame, key.points, 1, key.opacity, key.edge) for key in moving.keys)
    shape = replace(attachment.shape, tracked=tracked, lost=moving.lost)
    lifetime = wire.lifetime if attachment.lifetime == ALWAYS else attachment.lifetime
    detached = Wire(shot.free_name("shape"), shape, lifetime=lifetime, holdout=wire.holdout, view=wire.view)
    return marks.with_mark(shot, location, None).with_wire(detached), MarkLocation(detached.name)
