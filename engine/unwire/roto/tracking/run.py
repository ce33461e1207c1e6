"""One tracker run: from a key, in one direction, until the last frame, a cut or the loss of the wire."""

from collections.abc import Sequence
from dataclasses import dataclass

from unwire.inpainting.cuts import is_cut
from unwire.roto.tracking.centreline import Values
from unwire.roto.tracking.corridor import Band, FrameMaps
from unwire.roto.tracking.frame_tracker import FrameTracker, Hypothesis
from unwire.roto.tracking.neighbours import MAX_HIDDEN_FRAMES
from unwire.roto.tracking.observation import Observation
from unwire.roto.tracking.outline import Outline
from unwire.roto.tracking.scan import Scan
from unwire.roto.tracking.solution import Estimate, compute_confidence, solve_track


@dataclass(frozen=True)
class Anchor:
    """The wire as observed under a key."""

    observation: Observation
    margins: Values  # [2 sides, samples]: the key's width beyond the wire's, in pixels
    pinned: tuple[bool, bool] = (False, False)  # the ends that the artist placed before the wire's real ends

    @property
    def outline(self) -> Outline:
        return Outline.from_observation(self.observation, self.margins)


class Run:
    """Call `track_frame` with each consecutive frame after `frame`, in either direction, until `is_stopped`."""

    def __init__(self, frame: int, scan: Scan, anchor: Anchor, frame_maps: FrameMaps | None = None) -> None:
        self.frame, self.anchor = frame, anchor
        self.cut_frame: int | None = None
        """The first frame of another take."""
        self._frames = [frame]
        self._tracker = FrameTracker(scan, anchor.observation, frame_maps)
        self._estimates: dict[int, Estimate] | None = None

    @property
    def best(self) -> Hypothesis:
        return self._tracker.beam[0]

    @property
    def is_stopped(self) -> bool:
        return self.cut_frame is not None or (self.best.hidden_count > MAX_HIDDEN_FRAMES and not self.best.has_left)

    @property
    def confidence(self) -> float:
        """The provisional confidence on the latest frame."""
        is_seen = self.cut_frame is None and not self.best.hidden_count
        return compute_confidence(self.best.motion.last, identity=self.best.identity) if is_seen else 0.0

    @property
    def estimates(self) -> dict[int, Estimate]:
        """The solution over all frames so far, including the key's."""
        if self._estimates is None:
            chain = [self.best]
            while chain[-1].parent is not None:
                chain.append(chain[-1].parent)
            self._estimates = solve_track(self._frames, chain[::-1], self.anchor.margins, self.anchor.pinned)
        return self._estimates

    def predict_band(self) -> Band | None:
        """Return the wire's position on the next frame, or None if it is too uncertain to claim."""
        best = self.best
        if best.hidden_count or best.get_sigma() > 6 * best.motion.last.bounds.scale:
            return None
        return Band(best.predict_line().points[::4], best.motion.last.width + 4)

    def find_loss(self) -> tuple[int, str] | None:
        """Return the first frame without an estimate and the cause, or None if there is no such frame."""
        if (frame := next((frame for frame in self._frames if frame not in self.estimates), None)) is not None:
            return frame, "it is hidden, too faint, or far from where it was heading"
        return None if self.cut_frame is None else (self.cut_frame, "there is a cut")

    def track_frame(
        self, frame: int, scan: Scan, previous: Scan, claims: Sequence[Band], frame_maps: FrameMaps | None = None
    ) -> None:
        """Track from `previous` to `scan`, on which `claims` are the positions of other wires."""
        beam = self._tracker.beam
        self._tracker.track_frame(scan, claims, frame_maps)
        best = self.best
        # A wire that is exactly where it was predicted has passed through a flash or an explosion, and not a cut.
        is_continuous = (
            not best.hidden_count
            and best.residual < 2 * scan.bounds.scale
            and best.motion.last.visible_length > 0.6 * best.reference_length
        )
        if not is_continuous and is_cut(previous.masked_frame, scan.masked_frame):
            self._tracker.beam, self.cut_frame = beam, frame
        else:
            self._frames.append(frame)
            self._estimates = None
