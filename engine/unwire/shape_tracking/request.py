"""The parameters of a shape tracking job."""

from collections.abc import Sequence
from dataclasses import dataclass

from unwire.errors import InputError
from unwire.roto.tracking.request import Direction
from unwire.shot import FrameRange


@dataclass(frozen=True, kw_only=True)
class ShapeRequest:
    """Track the closed shapes of `wire`, of its `holdout`, or of the region of `override`.

    With `frame`, track only between the artist's keys around it. `points` first set a key there, or add the shape.
    """

    wire: str | None = None
    holdout: bool = False
    override: str | None = None
    element: int | None = None  # an index into the elements of a Paint; None is every closed shape
    frame: int | None = None
    points: Sequence[tuple[float, float]] | None = None
    frames: FrameRange | None = None  # the frames to change; None is the shot's range
    direction: Direction = "both"
    view: str | None = None  # the view of a new wire

    def __post_init__(self) -> None:
        if (self.wire is None) == (self.override is None) or (self.holdout and self.wire is None):
            raise InputError("give only one of --shape, --holdout and --override")
        if self.points is not None and self.frame is None:
            raise InputError("--points requires --frame")
        if self.points is not None and len(self.points) < 3:
            raise InputError(f"a closed shape needs at least 3 points, not {len(self.points)}")

    def describe_target(self) -> str:
        if self.override is not None:
            return f'override "{self.override}"'
        return f'the holdout of wire "{self.wire}"' if self.holdout else f'shape "{self.wire}"'
