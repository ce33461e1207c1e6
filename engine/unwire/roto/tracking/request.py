"""The parameters of a tracking job."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from unwire.errors import InputError
from unwire.shot import FrameRange, Frames, Shot, Spline, Wire

Direction = Literal["both", "forward", "backward", "none"]

MAX_WIDTH = 1000


@dataclass(frozen=True, kw_only=True)
class Request:
    """With one or more `points`, key `frame` and track from it, on the existing `wire` or a new one called `name`.

    Without `points`, retrack `wire`: between the keys around `frame` if it is given, otherwise on all frames.
    """

    wire: str | None = None
    name: str | None = None
    frame: int | None = None
    points: Sequence[tuple[float, float]] | None = None
    frames: FrameRange | None = None  # the frames to change; None is the shot's range
    direction: Direction = "both"
    lifetime: Frames | None = None
    width: float | None = None  # overrides the measured width of the matte
    width_hint: float | None = None  # the approximate width of the wire
    snap: bool = True
    extend: bool = True

    def __post_init__(self) -> None:
        if self.points is not None and self.frame is None:
            raise InputError("--points requires --frame")
        if self.points is None and self.wire is None:
            raise InputError('give --frame and --points "x,y x,y ..." to add a wire, or --wire NAME to retrack one')
        if self.wire is not None and self.name is not None:
            raise InputError("--name is for a new wire and --wire for an existing one; give only one")
        if self.name is not None and not self.name.strip():
            raise InputError("--name is empty")
        for option, width in (("--width", self.width), ("--width-hint", self.width_hint)):
            if width is not None and not 0.5 <= width <= MAX_WIDTH:
                raise InputError(f"{option} must be from 0.5 to {MAX_WIDTH} pixels, not {width:g}")

    def get_existing_wire(self, shot: Shot) -> Wire | None:
        """Return the wire to correct or retrack, or None for a new wire."""
        if any(wire.name == self.name for wire in shot.wires):
            raise InputError(f'a wire is already named "{self.name}"; to correct it, use --wire instead of --name')
        return None if self.wire is None else shot.wire(self.wire)


def require_spline(wire: Wire) -> Spline:
    if not isinstance(wire.source, Spline):
        raise InputError(f'wire "{wire.name}" is not an open spline, so it cannot be tracked')
    return wire.source
