"""Tracking one shape over the frames between two of the artist's keys, or beyond the outermost key."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from unwire.imaging.window import Pixels
from unwire.inpainting.cuts import is_cut
from unwire.roto.tracking.report import Stop
from unwire.shape_tracking.frames import FrameReader
from unwire.shape_tracking.outline import create_tracked_key, get_controls
from unwire.shape_tracking.tracker import ShapeTracker, TrackLostError
from unwire.shot import Key, TrackedKey

_DISPUTED_CONFIDENCE = 0.25
_MAX_DISAGREEMENT = 0.5  # between the centres of two runs, as a fraction of the shape's radius


class _Estimate(NamedTuple):
    controls: Pixels
    confidence: float


@dataclass
class ShapeRun:
    """Tracks `key` along `route`, until a cut or a loss."""

    key: Key
    route: range
    estimates: dict[int, _Estimate] = field(default_factory=dict)
    stop: tuple[int, str] | None = None

    def track_frames(self, reader: FrameReader) -> Iterator[tuple[int, float]]:
        """Yield each tracked frame and its confidence."""
        frame, previous = self.key.frame, reader.read_frame(self.key.frame)
        try:
            tracker = ShapeTracker(self.key, previous)
            for frame in self.route:
                current = reader.read_frame(frame)
                if is_cut(previous.image, current.image):
                    raise TrackLostError("the plate has a cut")
                self.estimates[frame] = estimate = _Estimate(*tracker.advance_frame(current))
                previous = current
                yield frame, estimate.confidence
        except TrackLostError as error:
            self.stop = frame, str(error)


@dataclass
class ShapeSpan:
    """The `frames` to write for the shape at index `element`, and the one or two `runs` that cover them."""

    element: int
    frames: list[int]
    runs: list[ShapeRun]
    is_finished: bool = False

    def build_keys(self) -> dict[int, TrackedKey | None]:
        """None marks a lost frame. An unfinished span omits the frames that it has not reached."""
        keys = {frame: self._merge_runs(frame) for frame in self.frames}
        return {frame: key for frame, key in keys.items() if key or self.is_finished}

    def find_stop(self) -> Stop | None:
        lost = [frame for frame, key in self.build_keys().items() if key is None]
        return next((Stop(*run.stop, lost) for run in self.runs if run.stop and lost), None)

    def _merge_runs(self, frame: int) -> TrackedKey | None:
        runs = sorted((run for run in self.runs if frame in run.estimates), key=lambda run: abs(run.key.frame - frame))
        if not runs:
            return None
        near, far = runs[0], runs[-1]
        controls, confidence = near.estimates[frame]
        if far is not near:
            other = far.estimates[frame]
            fraction = (frame - near.key.frame) / (far.key.frame - near.key.frame)
            if not _agree_in_position(controls, other.controls):
                confidence = min(confidence, _DISPUTED_CONFIDENCE)
            elif _have_matching_points(near, far):
                # The cross-fade carries the artist's change of outline from one key to the other.
                controls = controls + fraction * (other.controls - controls)
                confidence += fraction * (other.confidence - confidence)
            else:
                controls = controls + fraction * (_get_centre(other.controls) - _get_centre(controls))
        return create_tracked_key(near.key, frame, controls, confidence)


def _get_centre(controls: Pixels) -> complex:
    return complex(controls.real.min() + controls.real.max(), controls.imag.min() + controls.imag.max()) / 2


def _agree_in_position(controls: Pixels, other: Pixels) -> bool:
    return bool(abs(_get_centre(controls) - _get_centre(other)) < _MAX_DISAGREEMENT * controls.std())


def _have_matching_points(run: ShapeRun, other: ShapeRun) -> bool:
    """Return whether the two keys have the same points in the same order, so that they can be interpolated."""
    if (len(run.key.points), len(run.key.edge)) != (len(other.key.points), len(other.key.edge)):
        return False
    frame = max(run.estimates.keys() & other.estimates.keys())
    difference = run.estimates[frame].controls - other.estimates[frame].controls
    return bool(np.abs(difference - difference.mean()).mean() < _MAX_DISAGREEMENT * get_controls(run.key).std())
