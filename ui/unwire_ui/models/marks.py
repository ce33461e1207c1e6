"""Locate and replace the marks of wires and overrides. Each function returns a copy."""

import enum
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from unwire.shot import Element, Frames, Holdout, Mark, MatteSequence, Override, Paint, Shape, Shot, Stroke, Wire
from unwire_ui.models import wires
from unwire_ui.models.curves import Curve
from unwire_ui.models.overrides import without_override

Owner = Wire | Override


class Part(enum.Enum):
    """Where an owner stores a mark. Only an override has a REGION. The values are shown to the user."""

    SOURCE = "wire"
    HOLDOUT = "holdout"
    ATTACHMENT = "attached shape"
    REGION = "region"


class MarkLocation(NamedTuple):
    """`owner` names a wire or an override. `element_index` is None for a curve that is the wire's source."""

    owner: str
    part: Part = Part.SOURCE
    element_index: int | None = None


def get_owner(shot: Shot, location: MarkLocation) -> Owner:
    return shot.get_override(location.owner) if location.part is Part.REGION else shot.wire(location.owner)


def get_lifetime(owner: Owner) -> Frames:
    return owner.frames if isinstance(owner, Override) else owner.lifetime


def iter_elements(owner: Owner) -> Iterator[tuple[MarkLocation, Element]]:
    if isinstance(owner, Override):
        parts = {Part.REGION: _get_elements(owner.region)}
    else:
        if not isinstance(owner.source, Paint | MatteSequence):
            yield MarkLocation(owner.name), Element(owner.source)
        parts = {
            Part.SOURCE: _get_elements(owner.source),
            Part.ATTACHMENT: tuple(Element(item.shape, lifetime=item.lifetime) for item in owner.attachments),
            Part.HOLDOUT: (owner.holdout or Holdout()).shapes.elements,
        }
    for part, elements in parts.items():
        yield from ((MarkLocation(owner.name, part, index), element) for index, element in enumerate(elements))


def iter_curves(shot: Shot) -> Iterator[tuple[MarkLocation, Curve]]:
    for owners in (shot.wires, shot.overrides):
        for owner in owners:
            for location, element in iter_elements(owner):
                if not isinstance(element.mark, Stroke):
                    yield location, element.mark


def find_edited_curves(shot: Shot, original: Curve) -> dict[MarkLocation, Curve]:
    """Return the curves that share a key object with `original`. Edits and renames preserve unchanged keys."""
    key_ids = _get_key_ids(original)
    return {location: curve for location, curve in iter_curves(shot) if key_ids & _get_key_ids(curve)}


def get_key_frames(owner: Owner) -> set[int]:
    """Return the frames that have a user's key, or on which a stroke starts."""
    frames: set[int] = set()
    for _, element in iter_elements(owner):
        if not isinstance(element.mark, Stroke):
            frames.update(key.frame for key in element.mark.keys)
        elif element.lifetime.first is not None:
            frames.add(element.lifetime.first)
    return frames


def with_mark(shot: Shot, location: MarkLocation, mark: Mark | None) -> Shot:
    """Replace the mark at `location`. None removes it, with a wire that it defines or an override that it empties."""
    owner = get_owner(shot, location)
    index = location.element_index
    if isinstance(owner, Override):
        region = _replace_element(owner.region, index, mark)
        return (
            shot.with_override(replace(owner, region=region)) if region.elements else without_override(shot, owner.name)
        )
    if index is None:
        assert not isinstance(mark, Stroke)
        return shot.with_wire(replace(owner, source=mark)) if mark else wires.without_wire(shot, owner.name)
    if location.part is Part.ATTACHMENT:
        attachments = list(owner.attachments)
        attachments[index : index + 1] = [replace(attachments[index], shape=mark)] if isinstance(mark, Shape) else []
        return shot.with_wire(replace(owner, attachments=tuple(attachments)))
    if location.part is Part.HOLDOUT:
        shapes = _replace_element((owner.holdout or Holdout()).shapes, index, mark)
        return shot.with_wire(wires.with_holdout(owner, shapes=shapes))
    return shot.with_wire(replace(owner, source=_replace_element(owner.source, index, mark)))


def _get_elements(source: object) -> tuple[Element, ...]:
    return source.elements if isinstance(source, Paint) else ()


def _replace_element(paint: object, index: int | None, mark: Mark | None) -> Paint:
    assert index is not None
    elements = list(_get_elements(paint))
    elements[index : index + 1] = [replace(elements[index], mark=mark)] if mark else []
    return Paint(tuple(elements))


def _get_key_ids(curve: Curve) -> set[int]:
    return set(map(id, (*curve.keys, *curve.tracked)))
