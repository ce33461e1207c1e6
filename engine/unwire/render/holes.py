"""From the wires' mattes to the pixels that a repair replaces, by each wire's `grow` and `removal`."""

from typing import NamedTuple

from unwire.imaging.masks import grow_mask, intersect_masks, merge_masks, subtract_mask
from unwire.imaging.window import Patch, Window
from unwire.inpainting.refinement.matte import TileMapper, refine_matte
from unwire.inpainting.refinement.objects import find_objects
from unwire.networks.config import MAX_GROWTH
from unwire.plates.colour import Encoding
from unwire.shot.settings import AUTO, REMOVE_ALL, REMOVE_WIRE


class MarkedWire(NamedTuple):
    """`mask` is the artist's matte."""

    mask: Patch
    grow: int | str
    removal: str


class WireHole(NamedTuple):
    """A see-through network may read the plate under `refined`, but nothing reads it under `opaque`."""

    refined: Patch | None
    opaque: Patch | None


def compute_holes(
    wires: list[MarkedWire], colour: Patch, encoding: Encoding, map_tiles: TileMapper
) -> tuple[list[WireHole], Patch | None]:
    """Return each wire's hole, and the wires' opacity. The refiner runs once, on all of their mattes."""
    objects = [_select_objects(wire) for wire in wires]
    lines = [subtract_mask(wire.mask, mask) for wire, mask in zip(wires, objects, strict=True)]
    # An object is replaced whole, so the refiner only looks for its fringe.
    fringed_objects = merge_masks(mask for wire, mask in zip(wires, objects, strict=True) if wire.grow == AUTO)
    matte = merge_masks([*lines, fringed_objects])
    refined = matte and refine_matte(matte, colour, encoding, fringed_objects, map_tiles)
    found, unreadable = (refined.hole, refined.unreadable) if refined else (None, None)
    holes = []
    for wire, line_mask, object_mask in zip(wires, lines, objects, strict=True):
        line_hole = line_mask and _select_wire(found, line_mask, wire.grow, colour.window)
        object_hole = object_mask and _grow_object(found, object_mask, wire.grow, colour.window)
        holes.append(WireHole(line_hole, merge_masks([object_hole, intersect_masks(line_hole, unreadable)])))
    return holes, refined.opacity if refined else None


def _select_objects(wire: MarkedWire) -> Patch | None:
    if wire.removal == REMOVE_ALL:
        return wire.mask
    return None if wire.removal == REMOVE_WIRE else find_objects(wire.mask)


def _grow_object(found: Patch | None, mask: Patch, grow: int | str, limit: Window) -> Patch | None:
    if isinstance(grow, int):
        return grow_mask(mask, grow, limit)
    return merge_masks([grow_mask(mask, 0, limit), _select_wire(found, mask, grow, limit)])


def _select_wire(found: Patch | None, mask: Patch, grow: int | str, limit: Window) -> Patch | None:
    """With "auto", the wire is followed beyond `mask`. A number instead dilates the part of it that is inside."""
    region = mask if isinstance(grow, int) else grow_mask(mask, MAX_GROWTH, limit)
    selected = intersect_masks(region, found)
    return grow_mask(selected, grow, limit) if selected and isinstance(grow, int) else selected
