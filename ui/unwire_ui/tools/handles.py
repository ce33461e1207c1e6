"""The handles of a selected point, and the edit that dragging each one makes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

from unwire.shot import Point
from unwire.shot.bezier import Vertex
from unwire_ui.models.camera import Camera
from unwire_ui.models.curves import round_pixels, round_tangent
from unwire_ui.tools.drawing import get_normal

MIN_WIDTH = 0.5
_MIN_HANDLE_DISTANCE = 13  # screen pixels between a point and its width handles

DragFunction = Callable[[Point, complex, bool], Point]
"""Maps (point at drag start, drag delta in plate pixels, Ctrl pressed) to the edited point."""


class Handle(NamedTuple):
    """A width handle edits all selected points; a tangent handle edits only its own point."""

    position: complex
    apply_drag: DragFunction
    is_width: bool


def iter_handles(vertex: Vertex, closed: bool, camera: Camera) -> Iterator[Handle]:
    position = complex(vertex.x, vertex.y)
    incoming, outgoing = complex(vertex.in_x, vertex.in_y), complex(vertex.out_x, vertex.out_y)
    if not closed:
        normal = get_normal(outgoing - incoming, camera.aspect)
        for side in (normal, -normal):
            distance = max(vertex.width / 2, _MIN_HANDLE_DISTANCE / camera.scale)
            yield Handle(position + side * distance, _create_width_drag(side, camera.aspect), True)
    for name, original, opposite_name, opposite in (
        ("incoming", incoming, "outgoing", outgoing),
        ("outgoing", outgoing, "incoming", incoming),
    ):
        if original:
            yield Handle(position + original, _create_tangent_drag(name, original, opposite_name, opposite), False)


def _create_width_drag(side: complex, aspect: float) -> DragFunction:
    def apply_drag(point: Point, delta: complex, feather: bool) -> Point:
        outward_distance = delta.real * side.real * aspect**2 + delta.imag * side.imag
        if feather:
            return replace(point, feather=round_pixels(max(0, point.feather + outward_distance)))
        return replace(point, width=round_pixels(max(MIN_WIDTH, point.width + 2 * outward_distance)))

    return apply_drag


def _create_tangent_drag(name: str, original: complex, opposite_name: str, opposite: complex) -> DragFunction:
    def apply_drag(point: Point, delta: complex, independent: bool) -> Point:
        tangent = original + delta
        rotated_opposite = (
            opposite if independent or not tangent else opposite * (tangent / abs(tangent)) / (original / abs(original))
        )
        return replace(point, **{name: round_tangent(tangent), opposite_name: round_tangent(rotated_opposite)})  # type: ignore[arg-type]

    return apply_drag
