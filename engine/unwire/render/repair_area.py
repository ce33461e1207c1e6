"""Detecting a shot whose wires, lifetimes and holdouts leave nothing to repair on any frame."""

from collections.abc import Sequence

from unwire.errors import InputError
from unwire.plates.plate import Plate
from unwire.plates.sequence import describe_frames
from unwire.render.wire_masks import MAX_COVERAGE, WireMasks
from unwire.shot import MatteSequence, Shot

_MAX_HELD_FRACTION = 0.5


def explain_empty_shot(shot: Shot, plate: Plate, wires: WireMasks, requested_frames: Sequence[int]) -> str | None:
    """Return why no frame of the shot has anything to repair, or None if one has.

    The search starts at `requested_frames` and stops at the first repair, so an ordinary shot costs one matte read.
    """
    enabled_wires = [wire for wire in shot.wires if wire.enabled]
    if not enabled_wires:
        return "every wire is disabled"
    frames = [frame for frame in plate.frames if frame in shot.frames]
    active_frames = [frame for frame in frames if any(wire.active(frame) for wire in enabled_wires)]
    if not active_frames:
        lifetimes = ", ".join(f'"{wire.name}" has {wire.lifetime}' for wire in enabled_wires[:3])
        return f"no wire's lifetime includes any of frames {describe_frames(frames)} ({lifetimes})"
    first, last = requested_frames[0], requested_frames[-1]
    holdout_cause = None
    for frame in sorted(filter(wires.has_frame, active_frames), key=lambda frame: max(first - frame, frame - last, 0)):
        try:
            geometry = plate.read_geometry(frame)
            groups = wires.draw_groups(frame, geometry)
        except InputError:
            # The frame may contain a wire. Its error is reported by the render that needs it.
            return None
        for mask, holdout_mask in groups:
            if holdout_mask is None:
                return None
            held_fraction = holdout_mask.extract_window(mask.window)[mask.pixels].mean()
            coverage = holdout_mask.extract_window(geometry.display).mean()
            # An inverted holdout exposes only the section of the wire that is behind the actor.
            if held_fraction < 1 and not (coverage > MAX_COVERAGE and held_fraction > _MAX_HELD_FRACTION):
                return None
            holdout_cause = holdout_cause or (
                f"the holdout hides the wires on every frame (on frame {frame}, {held_fraction:.0%} of the wires and "
                f"{coverage:.0%} of the image); invert it, or limit it to what is in front of the wires"
            )
    if holdout_cause:
        return holdout_cause
    cause = f"the wires mark no pixel on frames {describe_frames(active_frames)}"
    if patterns := [wire.source.pattern for wire in enabled_wires if isinstance(wire.source, MatteSequence)]:
        return f"{cause}; check the matte {patterns[0].name} and its channel (--matte-channel)"
    return f"{cause}; check that they lie inside the image"
