"""Reading and replacing the stack of marks that a ShapeRequest names."""

from dataclasses import replace

from unwire.errors import InputError
from unwire.shape_tracking.request import ShapeRequest
from unwire.shot import Element, Holdout, Override, Paint, Shape, Shot, Wire


def get_owner(shot: Shot, request: ShapeRequest) -> Wire | Override | None:
    """Return None for a wire that the request's points will add."""
    if request.override is not None:
        return shot.get_override(request.override)
    assert request.wire is not None
    is_new = request.points is not None and not request.holdout and all(w.name != request.wire for w in shot.wires)
    return None if is_new else shot.wire(request.wire)


def get_elements(shot: Shot, request: ShapeRequest) -> tuple[Element, ...]:
    owner = get_owner(shot, request)
    if owner is None:
        return ()
    if isinstance(owner, Wire) and request.holdout:
        return owner.holdout.shapes.elements if owner.holdout else ()
    marks = owner.source if isinstance(owner, Wire) else owner.region
    if isinstance(marks, Shape):
        return (Element(marks),)
    if not isinstance(marks, Paint):
        raise InputError(f"{request.describe_target()} is not drawn with closed shapes")
    return marks.elements


def replace_elements(shot: Shot, request: ShapeRequest, elements: tuple[Element, ...], view: str | None) -> Shot:
    """`view` is that of a new wire."""
    owner = get_owner(shot, request)
    if isinstance(owner, Override):
        return shot.with_override(replace(owner, region=Paint(elements)))
    if owner and request.holdout:
        holdout = replace(owner.holdout or Holdout(), shapes=Paint(elements))
        # Wires with equal holdouts are repaired together, so they must stay equal.
        for wire in shot.wires:
            if wire is owner or (owner.holdout and (wire.holdout, wire.view) == (owner.holdout, owner.view)):
                shot = shot.with_wire(replace(wire, holdout=holdout))
        return shot
    if owner and isinstance(owner.source, Paint):
        return shot.with_wire(replace(owner, source=Paint(elements)))
    shape = elements[0].mark
    assert isinstance(shape, Shape) and request.wire is not None
    return shot.with_wire(replace(owner, source=shape) if owner else Wire(request.wire, shape, view=view))


def select_shapes(elements: tuple[Element, ...], request: ShapeRequest) -> list[int]:
    """Return the indices of the elements to track. It is empty only if the request's points will add a shape."""
    indices = [index for index, element in enumerate(elements) if isinstance(element.mark, Shape)]
    label = request.describe_target()
    if request.element is not None:
        if request.element not in indices:
            choices = ", ".join(map(str, indices)) or "none"
            raise InputError(f"--element {request.element} is not a closed shape of {label}, which has {choices}")
        return [request.element]
    if request.points is None and not indices:
        raise InputError(f'{label} has no closed shape; add one with --frame N --points "x,y x,y x,y ..."')
    if request.points is not None and len(indices) > 1:
        raise InputError(f"{label} has {len(indices)} closed shapes; choose the one to key with --element")
    return indices
