"""The progress events that long-running operations yield."""

from dataclasses import dataclass, field
from pathlib import Path

from unwire.imaging.window import Window


@dataclass(frozen=True)
class FrameAttention:
    """One frame of a tile's stack. `frame` is None for a clean plate, and `window` is where the tile lies in it.

    `scores` and `kept` are [layer][window], the windows being a 4x4 grid over the tile, in raster order.
    They are empty for a fill with no network. `weight` is this frame's fraction of the blend over the hole.
    """

    frame: int | None
    window: Window
    weight: float
    scores: list[list[float]]
    kept: list[list[bool]]


@dataclass(frozen=True)
class TileAttention:
    """`stack` starts with the frame being repaired. `confidence` and `borrowed` are means over the hole, 0 to 1."""

    window: Window
    confidence: float
    borrowed: float
    stack: tuple[FrameAttention, ...]


@dataclass(frozen=True)
class Started:
    """Validation has passed. `todo` are the frames to write, and `current` those already up to date."""

    todo: tuple[int, ...]
    current: tuple[int, ...] = ()
    device: str = "cpu"
    plate: str = ""
    """A description of the plate's size, layer and colour space."""


@dataclass(frozen=True)
class FrameDone:
    """The frame is on disk under its final name. `other_paths` are those of further views, if each has a file."""

    frame: int
    path: Path
    tiles: tuple[TileAttention, ...] = field(default=(), repr=False)
    other_paths: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Notice:
    """A non-fatal warning for the user."""

    text: str


Event = Started | FrameDone | Notice
