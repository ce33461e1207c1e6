"""View, attention and tool settings. None of them is stored in the shot."""

from dataclasses import dataclass
from typing import NamedTuple

from unwire.shot import ALWAYS, FrameRange

PLATE, RESULT, WIPE, DIFFERENCE, MATTE = "plate", "result", "wipe", "difference", "matte"
LIFETIMES = ("this frame", "all frames", "from here on", "up to here")


class DisplaySettings(NamedTuple):
    display: str
    view: str
    exposure: float = 0.0
    gamma: float = 1.0
    channel: str = "rgb"


@dataclass(frozen=True)
class ViewSettings:
    mode: str = RESULT
    grain: bool = False
    display: str = ""
    view: str = ""
    exposure: float = 0.0
    gamma: float = 1.0
    channel: str = "rgb"
    wipe: float = 0.5
    """Position of the boundary between plate and result, as a fraction of the viewer's width."""
    outlines: bool = True
    matte_overlay: bool = False
    refined_overlay: bool = False
    opacity_overlay: bool = False
    error_overlay: bool = False
    paint_overlay: bool = False
    heat: bool = False
    """Show the QC heat map and the findings' boxes."""
    overscan: bool = True
    paused: bool = False
    """If true, edits do not trigger a repair."""
    fps: float = 24.0

    @property
    def display_settings(self) -> DisplaySettings:
        return DisplaySettings(self.display, self.view, self.exposure, self.gamma, self.channel)


@dataclass(frozen=True)
class AttentionSettings:
    """Display settings of the attention overlay."""

    shown: bool = False
    """Outline the repair in the colour of its source, and label each tile's main donor."""
    windows: bool = False
    """Draw the windows of every tile, not only of the inspected one."""
    heat: bool = False
    kept: bool = True
    layer: int = -1
    alpha: float | None = None
    """Fraction of windows to keep, ranked by score. None shows the network's own selection."""
    position: complex | None = None
    """Plate position whose reference frames are shown."""

    @property
    def overlay_key(self) -> tuple[object, ...]:
        """The fields that affect how windows and outlines are drawn."""
        return self.shown, self.windows, self.heat, self.kept, self.layer, self.alpha


@dataclass(frozen=True)
class ToolSettings:
    tool: str = "select"
    width: float = 6.0
    """Width of a new spline, in pixels."""
    snap: bool = True
    size: float = 14.0
    hardness: float = 0.8
    pressure: bool = True
    lifetime: str = LIFETIMES[0]

    def get_stroke_lifetime(self, frame: int) -> FrameRange:
        """Return the frame range of a stroke painted on `frame`."""
        ranges = FrameRange(frame, frame), ALWAYS, FrameRange(frame, None), FrameRange(None, frame)
        return ranges[LIFETIMES.index(self.lifetime)]
