"""The frames between two artist's keys, or beyond the outermost key. Runs from each key are reconciled."""

import math
from collections.abc import Container, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from unwire.roto.tracking.report import Stop
from unwire.roto.tracking.request import Direction
from unwire.roto.tracking.run import Run
from unwire.roto.tracking.solution import Estimate
from unwire.shot import FrameRange

# The maximum confidence where two runs over the same frames disagree, and neither is confirmed.
DISPUTED_CONFIDENCE = 0.25


@dataclass
class Span:
    frames: list[int]  # the frames to write, in order
    keys: list[int]  # the frames of the keys to track from
    runs: list[Run] = field(default_factory=list)
    finished: bool = False

    def get_route(self, key: int) -> range:
        """Return the frames of the run from `key`. They include the other key, against which the run is verified."""
        last_frame = max([*self.frames, *self.keys], key=lambda frame: abs(frame - key))
        step = 1 if last_frame > key else -1
        return range(key + step, last_frame + step, step)

    def merge_runs(self) -> dict[int, Estimate]:
        """Return the reconciled estimate for each frame that any run reached."""
        verified_runs = [run for run in self.runs if self._reaches_other_key(run)]
        estimates = {}
        for frame in self.frames:
            runs = sorted((run for run in self.runs if frame in run.estimates), key=lambda run: abs(run.frame - frame))
            if len(runs) == 1:
                estimates[frame] = runs[0].estimates[frame]
            elif runs:
                estimates[frame] = _reconcile_runs(frame, runs[0], runs[1], verified_runs)
        return estimates

    def find_stop(self, required: Container[int]) -> Stop | None:
        """Return the frame and cause of a loss, if it left any of the `required` frames without a track."""
        estimates = self.merge_runs()
        lost = [frame for frame in self.frames if frame in required and frame not in estimates]
        if not (lost and self.finished):
            return None
        stops = (Stop(*loss, lost) for run in self.runs if (loss := run.find_loss()))
        return next(stops, Stop(self.keys[0], "no wire found under its key", lost))

    def _reaches_other_key(self, run: Run) -> bool:
        return any(
            other is not run
            and other.frame in run.estimates
            and run.estimates[other.frame].outline.agrees_with(other.anchor.outline)
            for other in self.runs
        )


def plan_spans(
    frames: list[int], keys: list[int], key_frame: int | None, direction: Direction, cuts: Sequence[int]
) -> list[Span]:
    """Return the spans of `frames`, or only those adjacent to `key_frame` if it is given. No span crosses a cut."""
    forward, backward = (direction in ("both", name) for name in ("forward", "backward"))
    if key_frame is not None:
        frames = [frame for frame in frames if (forward and frame >= key_frame) or (backward and frame <= key_frame)]
    spans = []
    for start, end in pairwise([-math.inf, *sorted(keys), math.inf]):
        if key_frame is None or start <= key_frame <= end:
            bounds = (start, forward), (end, backward)
            origins = [int(key) for key, enabled in bounds if enabled and math.isfinite(key)]
            # Track from the new key first, so that an early stop keeps the requested part.
            origins.sort(key=lambda key: key != key_frame)
            for cut_range in dict.fromkeys(get_cut_range(key, cuts) for key in origins):
                if inside := [frame for frame in frames if start < frame < end and frame in cut_range]:
                    spans.append(Span(inside, [key for key in origins if key in cut_range]))
    return spans


def get_cut_range(frame: int, cuts: Sequence[int]) -> FrameRange:
    """Return the frames between the cuts on either side of `frame`."""
    return FrameRange(
        max((cut for cut in cuts if cut <= frame), default=None),
        min((cut - 1 for cut in cuts if cut > frame), default=None),
    )


def _reconcile_runs(frame: int, near: Run, far: Run, verified_runs: list[Run]) -> Estimate:
    primary, secondary = near.estimates[frame], far.estimates[frame]
    if primary.off_frame or not primary.confidence:
        return secondary if secondary.confidence else primary
    if primary.outline.agrees_with(secondary.outline):
        # Interpolate the widths, which come from each run's key, to avoid a step at the midpoint.
        fraction = (frame - near.frame) / (far.frame - near.frame)
        widths = primary.outline.widths
        widths = widths + fraction * (primary.outline.measure_offsets(secondary.outline)[1] - widths)
        confidence = max(primary.confidence, secondary.confidence)
        return replace(primary, outline=replace(primary.outline, widths=widths), confidence=confidence)
    if len(verified_runs) == 1:
        return verified_runs[0].estimates[frame]
    confidence = min(primary.confidence, DISPUTED_CONFIDENCE)
    return replace(primary, confidence=confidence) if secondary.confidence else primary
