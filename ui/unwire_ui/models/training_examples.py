"""Select the training examples for a learned matte, and apply the result to the shot."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from unwire.errors import InputError
from unwire.shot import Element, FrameRange, MatteSequence, Paint, Shot, Stroke, Wire
from unwire_ui.models import marks, wires


@dataclass(frozen=True)
class TrainingExamples:
    """The `elements` of `wire`, or of its holdout, and the `frames` on which they were drawn."""

    wire: Wire
    holdout: bool
    elements: tuple[Element, ...]
    frames: tuple[int, ...]

    def to_wire(self) -> Wire:
        """Return the examples as a wire.

        A shape with one key is limited to that frame, the only one where it is valid.
        """

        def limit_to_key_frame(element: Element) -> Element:
            if isinstance(element.mark, Stroke) or len(frames := set(_iter_drawn_frames(element))) != 1:
                return element
            return replace(element, lifetime=FrameRange(min(frames), max(frames)))

        return Wire("examples", Paint(tuple(map(limit_to_key_frame, self.elements))))


def find_training_examples(wire: Wire, frames: Container[int]) -> list[TrainingExamples]:
    """Return the examples of `wire` and of its holdout, omitting those drawn on none of `frames`."""
    candidates = []
    for holdout, part in ((False, marks.Part.SOURCE), (True, marks.Part.HOLDOUT)):
        elements = tuple(element for location, element in marks.iter_elements(wire) if location.part is part)
        drawn_frames = {
            frame
            for element in elements
            if not element.erase
            for frame in _iter_drawn_frames(element)
            if frame in frames
        }
        if drawn_frames := {frame for frame in drawn_frames if frame in wire.lifetime}:
            candidates.append(TrainingExamples(wire, holdout, elements, tuple(sorted(drawn_frames))))
    return candidates


def _iter_drawn_frames(element: Element) -> Iterator[int]:
    if not isinstance(element.mark, Stroke):
        yield from (key.frame for key in element.mark.keys if key.frame in element.lifetime)
    elif element.lifetime.first is not None and element.lifetime.first == element.lifetime.last:
        yield element.lifetime.first


def get_rig_name(wire: Wire) -> str:
    return f"{wire.name} learned"


def with_learned_matte(
    shot: Shot, examples: TrainingExamples, pattern: Path, holdout_targets: tuple[Wire, ...]
) -> tuple[Shot, str]:
    """Use the matte as the holdout of `holdout_targets`, or as a rig if empty. Return the shot and the wire to select.

    The examples are kept in a disabled wire, because an interpolated shape does not match the object between keys.
    """
    matte = MatteSequence(pattern)
    source = _find_current_wire(shot, examples.wire)
    if source and examples.holdout:
        current_elements = source.holdout.shapes.elements if source.holdout else ()
        added_elements = tuple(element for element in current_elements if element not in examples.elements)
        disabled_wire = Wire(
            shot.free_name(f"{source.name} holdout"), Paint(examples.elements), enabled=False, view=source.view
        )
        shot = shot.with_wire(wires.with_holdout(source, shapes=Paint(added_elements))).with_wire(disabled_wire)
    elif source:
        shot = shot.with_wire(replace(source, enabled=False))
    if not holdout_targets:
        original = source or examples.wire
        rig = replace(original.with_source(matte), name=get_rig_name(original), enabled=True)
        if existing := next((wire for wire in shot.wires if wire.name == rig.name), None):
            is_relearned = isinstance(existing.source, MatteSequence)
            rig = (
                replace(existing, source=matte, enabled=True)
                if is_relearned
                else replace(rig, name=shot.free_name(rig.name))
            )
        return shot.with_wire(rig), rig.name
    if not (targets := [current for wire in holdout_targets if (current := _find_current_wire(shot, wire))]):
        raise InputError(f"the wire to hold out was deleted; the learned matte is {pattern}")
    for wire in targets:
        shot = shot.with_wire(wires.with_holdout(wire, matte=matte))
    return shot, targets[0].name


def _find_current_wire(shot: Shot, original: Wire) -> Wire | None:
    """Find `original` in `shot`. The user may have renamed or edited it during training."""
    renamed = (wire for wire in shot.wires if wire.source is original.source)
    return next(renamed, None) or next((wire for wire in shot.wires if wire.name == original.name), None)
