"""Overrides: local exceptions to the repair, each for a region and a set of frames."""

from __future__ import annotations

from dataclasses import dataclass

from unwire.shot import validation
from unwire.shot.frames import ALWAYS, Frames, combine_ranges
from unwire.shot.marks import Paint
from unwire.shot.matte_sequence import MatteSequence
from unwire.shot.settings import ENGINES, REMOVALS, validate_grow

MAX_GAIN = 4.0


@dataclass(frozen=True)
class Override:
    """A field that is None, empty or false changes nothing. Where overrides overlap, the later one takes precedence."""

    name: str
    region: Paint | MatteSequence | None = None
    """None is the whole image. An empty Paint selects nothing."""
    frames: Frames = ALWAYS
    enabled: bool = True
    view: str | None = None
    """The view of a multi-view plate that the region was drawn on."""
    restore: bool = False
    """Whether the plate replaces the repair, in proportion to the region's opacity."""
    grow: int | str | None = None
    removal: str | None = None
    engine: str | None = None
    grain: float | None = None
    """The gain of the added grain: 0 adds none, and 1 matches the plate."""
    texture: float | None = None
    """The gain of the added fine texture, on the scale of `grain`."""
    excluded_references: tuple[int, ...] = ()
    """Plate frames that supply no pixels to the region."""

    def __post_init__(self) -> None:
        validation.validate_text("name", self.name)
        validation.validate_flag("enabled", self.enabled)
        validation.validate_flag("restore", self.restore)
        if self.view is not None:
            validation.validate_text("view", self.view)
        if self.removal is not None:
            validation.validate_choice("removal", self.removal, REMOVALS)
        if self.engine is not None:
            validation.validate_choice("engine", self.engine, ENGINES)
        excluded = {validation.validate_integer("excluded_references", frame) for frame in self.excluded_references}
        validation.set_frozen_fields(
            self,
            frames=combine_ranges(self.frames.ranges),
            grow=None if self.grow is None else validate_grow(self.grow),
            grain=_validate_gain("grain", self.grain),
            texture=_validate_gain("texture", self.texture),
            excluded_references=tuple(sorted(excluded)),
        )

    def is_active(self, frame: int) -> bool:
        return self.enabled and frame in self.frames


def _validate_gain(field: str, gain: float | None) -> float | None:
    return None if gain is None else validation.validate_number(field, gain, 0, MAX_GAIN)
