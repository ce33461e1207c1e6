"""A shot's status, and its JSON form (see docs/status.md)."""

import enum
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from unwire.plates.sequence import describe_frames

FORMAT_KEY, FORMAT_VERSION = "unwire_status", 1
FRAME_STATES = ("rendered", "stale", "failed", "missing", "external")


class ShotState(enum.StrEnum):
    """From worst to best."""

    ERROR = "error"
    FAILED = "failed"
    BLOCKED = "blocked"
    STALE = "stale"
    UNMARKED = "unmarked"
    UNRENDERED = "unrendered"
    UNCHECKED = "unchecked"
    UNPUBLISHED = "unpublished"
    PUBLISHED = "published"


@dataclass(frozen=True)
class QcStatus:
    """The counts are of groups of findings, as in the report. `descriptions` are of open ones, the worst first."""

    page: Path
    is_current: bool
    blocking_count: int
    warning_count: int
    accepted_count: int
    descriptions: list[str]
    worst_frame: int | None


@dataclass(frozen=True)
class PublishStatus:
    """`is_current` says that the version has the frames that are now delivered, and that none is stale."""

    path: Path
    created: str
    is_current: bool


@dataclass
class ShotStatus:
    """`frames_by_state` has the keys FRAME_STATES. `failures` are the distinct causes of failed frames.

    `error` is set if the shot, its inputs or its QC report cannot be opened. `thumbnail` is a JPEG in base64.
    """

    file: Path
    name: str
    wire_names: list[str] = field(default_factory=list)
    frames: list[int] = field(default_factory=list)
    marked_frames: list[int] = field(default_factory=list)
    frames_by_state: dict[str, list[int]] = field(default_factory=lambda: {state: [] for state in FRAME_STATES})
    failures: list[str] = field(default_factory=list)
    error: str | None = None
    qc: QcStatus | None = None
    published: PublishStatus | None = None
    review_movie: Path | None = None
    thumbnail: str | None = None

    @property
    def state(self) -> ShotState:
        conditions = {
            ShotState.ERROR: self.error,
            ShotState.FAILED: self.frames_by_state["failed"],
            ShotState.BLOCKED: self.qc and self.qc.is_current and self.qc.blocking_count,
            ShotState.STALE: self.frames_by_state["stale"],
            ShotState.UNMARKED: not self.marked_frames and not (self.qc and self.qc.is_current),
            ShotState.UNRENDERED: self.frames_by_state["missing"] and not (self.qc and self.qc.is_current),
            ShotState.UNCHECKED: not (self.qc and self.qc.is_current),
            ShotState.UNPUBLISHED: not (self.published and self.published.is_current),
        }
        return next((state for state, holds in conditions.items() if holds), ShotState.PUBLISHED)

    @property
    def sort_key(self) -> tuple[object, ...]:
        """Sorts the worst shot first."""
        findings = (self.qc.blocking_count, self.qc.warning_count) if self.qc else (0, 0)
        failed, stale, missing = (len(self.frames_by_state[state]) for state in ("failed", "stale", "missing"))
        counts = failed, findings[0], stale, missing, findings[1]
        return list(ShotState).index(self.state), [-count for count in counts], str(self.file)

    def list_details(self) -> list[str]:
        """Return lines that say what is wrong, the worst first."""
        lines = [self.error] if self.error else []
        lines += self.failures
        findings = self.qc.descriptions if self.qc else []
        is_blocked = self.state is ShotState.BLOCKED
        lines += findings * is_blocked
        for state in ("stale", "missing", "external"):
            if frames := self.frames_by_state[state]:
                lines.append(f"{state}: {describe_frames(frames)}")
        return lines + findings * (not is_blocked)

    def to_json(self) -> dict[str, Any]:
        frame_lists = {"all": self.frames, "marked": self.marked_frames, **self.frames_by_state}
        qc, published = self.qc, self.published
        return {
            "name": self.name,
            "file": str(self.file.absolute()),
            "state": self.state,
            "error": self.error,
            "wires": self.wire_names,
            "counts": {name: len(frames) for name, frames in frame_lists.items()},
            "frames": {name: describe_frames(frames, None) for name, frames in frame_lists.items()},
            "failures": self.failures,
            "qc": qc
            and {
                "page": str(qc.page.absolute()),
                "current": qc.is_current,
                "blocking": qc.blocking_count,
                "warnings": qc.warning_count,
                "accepted": qc.accepted_count,
                "open": qc.descriptions,
            },
            "published": published
            and {
                "version": published.path.name,
                "directory": str(published.path.absolute()),
                "created": published.created,
                "current": published.is_current,
            },
            "review": self.review_movie and str(self.review_movie),
        }
