"""A reference to a matte sequence on disk."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from unwire.shot import validation


@dataclass(frozen=True)
class MatteSequence:
    pattern: Path
    channel: str | None = None
    offset: int = 0
    """Added to the plate's frame number to give the matte's."""
    view: str | None = None
    """The view to read from a multi-view EXR. None is the view that is being repaired."""

    def __post_init__(self) -> None:
        validation.set_frozen_fields(self, offset=validation.validate_integer("offset", self.offset))
        for name in ("channel", "view"):
            if getattr(self, name) is not None:
                validation.validate_text(name, getattr(self, name))
