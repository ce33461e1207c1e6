"""The summary and warnings of a finished shape tracking job."""

from collections.abc import Collection
from dataclasses import dataclass

from unwire.plates.sequence import describe_frames
from unwire.roto.tracking.report import LOW_CONFIDENCE_THRESHOLD, Stop


@dataclass(frozen=True)
class ShapeReport:
    target: str
    confidences: dict[int, float]  # by tracked frame: the lowest of the shapes
    stops: list[Stop]
    untracked: list[int]  # other frames of the shot that have no track

    def summary(self) -> str:
        if not self.confidences:
            return f"{self.target}: no frames tracked"
        worst = min(self.confidences, key=self.confidences.__getitem__)
        mean = sum(self.confidences.values()) / len(self.confidences)
        return (
            f"{self.target}: tracked {_format_frames(self.confidences)}; "
            f"confidence {mean:.2f}, lowest {self.confidences[worst]:.2f} on frame {worst}"
        )

    def list_notices(self) -> list[str]:
        uncertain = [frame for frame, confidence in self.confidences.items() if confidence < LOW_CONFIDENCE_THRESHOLD]
        notes = (
            (uncertain, "is uncertain on {}: check it there"),
            (self.untracked, "has no track on {}, which cannot render until you track it or end its lifetime"),
        )
        return [f"{self.target} {note.format(_format_frames(frames))}" for frames, note in notes if frames]

    def describe_failure(self, stop: Stop) -> str:
        """Return the cause of `stop` and the remedy, as a message that follows the frame number."""
        return (
            f"lost {self.target}: {stop.reason}. There is no track on {_format_frames(stop.lost)}. Key it on one of "
            'them (--frame N --points "x,y x,y x,y ..."), or end its lifetime'
        )


def _format_frames(frames: Collection[int]) -> str:
    return f"frame{'s' * (len(frames) > 1)} {describe_frames(frames)}"
