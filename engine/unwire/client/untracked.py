"""Splines that are drawn but not yet tracked. The worker previews them differently, and the panel says so."""

from __future__ import annotations

from dataclasses import replace

from unwire.shot import Element, Override, Paint, Shot, Spline, Wire
from unwire.shot.marks import MAX_WIDTH

_REFINEMENT_MARGIN = 16  # pixels outside a spline that its refined hole may reach


def list_untracked_wires(shot: Shot, frame: int) -> list[Wire]:
    """Return the splines on `frame` that have one key, which they hold on other frames."""
    return [
        wire
        for wire in shot.wires
        if isinstance(wire.source, Spline) and len(wire.source.keys) == 1 and not wire.source.tracked
        if wire.active(frame) and (frame - 1 in wire.lifetime or frame + 1 in wire.lifetime)
    ]


def isolate_untracked_wires(shot: Shot, frame: int, max_offset: int) -> Shot:
    """Return `shot` with the frames within `max_offset` of `frame` excluded as donors of its untracked wires.

    A wire that moves is outside its held spline on those frames, and would be copied into its own repair.
    """
    for wire in list_untracked_wires(shot, frame):
        assert isinstance(wire.source, Spline)
        key = wire.source.keys[0]
        grow = shot.get_grow(wire)
        margin = 2 * (grow if isinstance(grow, int) else 0) + 2 * _REFINEMENT_MARGIN
        points = tuple(replace(point, width=min(point.width + margin, MAX_WIDTH)) for point in key.points)
        region = Paint((Element(Spline((replace(key, points=points),))),))
        excluded = tuple(range(frame - max_offset, frame + max_offset + 1))
        shot = shot.with_override(
            Override(shot.free_name("untracked"), region, view=wire.view, excluded_references=excluded)
        )
    return shot
