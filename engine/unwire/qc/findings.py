"""The findings and measurements of one frame."""

from dataclasses import dataclass
from typing import Literal

from unwire.imaging.window import Window

Severity = Literal["block", "warn"]


@dataclass(frozen=True)
class Finding:
    """One defect on one frame.

    `box` bounds it and `focus` is its most visible point, both in plate coordinates. `strength` is the measurement
    divided by its threshold, or None for a pass/fail check.
    `id` is a digest of the frame's inputs, `check`, `severity`, `reason`, `box` and `view`. Acceptances are stored by
    `id`, so rewording a `reason` discards them.
    `cause` is a key of `causes.CAUSES`. A leftover wire has its centreline, `line`, and its `width` in pixels.
    """

    check: str
    severity: Severity
    reason: str
    box: Window
    strength: float | None = None
    focus: tuple[int, int] | None = None
    frame: int = 0
    wire: str | None = None
    id: str = ""
    view: str | None = None
    cause: str | None = None
    line: tuple[tuple[float, float], ...] | None = None
    width: float | None = None

    @property
    def is_confirmed(self) -> bool:
        """Whether the frame's own evidence reaches the threshold."""
        return self.strength is None or self.strength >= 1

    @property
    def is_blocking(self) -> bool:
        return self.severity == "block"

    @property
    def rank(self) -> tuple[bool, float]:
        """A sort key that increases with severity."""
        return self.is_blocking, float("inf") if self.strength is None else self.strength


@dataclass(frozen=True)
class FrameResult:
    """The result of checking one frame in one `view`, which is None unless the plate has several.

    `score` is the estimated repair error in 8-bit code values, and `focus` is the position of its maximum.
    `detector_score` is the detector's response above its response to unmodified pixels, from 0 to 1.
    `sha256` covers the result file, and `input_digest` all the frame's inputs. `context_digest` also covers the
    adjacent frames, the networks and the Unwire version.
    `candidates` are possible wires. `tracks.resolve_candidates` decides which of them are also among `findings`.
    """

    frame: int
    sha256: str | None
    input_digest: str
    context_digest: str
    findings: tuple[Finding, ...] = ()
    score: float | None = None
    detector_score: float | None = None
    focus: tuple[int, int] | None = None
    view: str | None = None
    candidates: tuple[Finding, ...] = ()


def get_box_centre(box: Window) -> tuple[int, int]:
    return box.x + box.width // 2, box.y + box.height // 2
