"""The summary and warnings of a finished tracking job."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from unwire.plates.sequence import describe_frames

# Frames with a lower confidence are reported for review.
LOW_CONFIDENCE_THRESHOLD = 0.5


class Stop(NamedTuple):
    frame: int
    reason: str
    lost: list[int]  # the frames left without a track


@dataclass(frozen=True)
class Report:
    wire: str
    confidences: dict[int, float]  # for each tracked frame with the wire inside the image
    off_frame: list[int]  # frames with the wire outside the image
    stops: list[Stop]
    untracked: list[int]  # other frames of the shot that have no track
    cuts: Sequence[int] = ()  # the first frames of takes, at which the wire's lifetime was ended

    def summary(self) -> str:
        if not self.confidences:
            return f'wire "{self.wire}": no frames tracked'
        worst = min(self.confidences, key=self.confidences.__getitem__)
        mean = sum(self.confidences.values()) / len(self.confidences)
        return (
            f'wire "{self.wire}": tracked {_format_frames(list(self.confidences))}; '
            f"confidence {mean:.2f}, lowest {self.confidences[worst]:.2f} on frame {worst}"
        )

    def list_notices(self) -> list[str]:
        uncertain = [frame for frame, confidence in self.confidences.items() if confidence < LOW_CONFIDENCE_THRESHOLD]
        notes = (
            (uncertain, "is mostly hidden, faint or uncertain on {}: check the matte there"),
            (self.off_frame, "is outside the image on {}; if it re-enters elsewhere, key it there"),
            (
                self.cuts,
                "has its lifetime limited by a cut before {}; if that is no cut, set --lifetime and key it there",
            ),
            (self.untracked, "has no track on {}, which cannot render until you track it or set --lifetime"),
        )
        return [f'wire "{self.wire}" {note.format(_format_frames(frames))}' for frames, note in notes if frames]

    def describe_failure(self, stop: Stop) -> str:
        """Return the cause of `stop` and the remedy, as a message that follows the frame number."""
        return (
            f'lost wire "{self.wire}": {stop.reason}. There is no track on {_format_frames(stop.lost)}. Key it on '
            f'its next visible frame (--wire "{self.wire}" --frame N --points "x,y x,y ..."), or set its --lifetime'
        )


def _format_frames(frames: Sequence[int]) -> str:
    return f"frame{'s' * (len(frames) > 1)} {describe_frames(frames)}"
