"""Scores a line, and a track, as a stunt wire. The terms are logits, which add."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unwire.roto.tracking.background_motion import RelativeMotion
from unwire.roto.tracking.observation import Observation

# Speeds above these, in pixels per frame at 1080p, are not errors of the optical flow.
_MIN_SLIP, _MIN_END_PULL = 0.8, 2.0


class LineFeatures(NamedTuple):
    """Lengths are fractions of the frame's diagonal."""

    length: float  # of the visible part
    width: float
    support: float
    asymmetry: float
    is_anchored: bool  # it leaves the frame, as a wire does on its way to the rig
    is_from_above: bool

    @classmethod
    def from_observation(cls, observation: Observation) -> LineFeatures:
        window = observation.bounds.window
        diagonal = float(np.hypot(window.width, window.height))
        top = observation.line.points[[0, -1], 1].min()
        return cls(
            length=observation.visible_length / diagonal,
            width=observation.measured_width / max(diagonal, 1000),
            support=float(
                np.average(observation.support, weights=observation.rows * (0.3 + observation.visibility) + 1e-9)
            ),
            asymmetry=observation.asymmetry,
            is_anchored=observation.border_end_count > 0,
            is_from_above=bool(top < window.y + 4 * observation.bounds.scale),
        )

    @property
    def logit(self) -> float:
        logit = min(2.4 * np.log(self.length / 0.25 + 1e-3), 2.2) + 3 * (min(self.support, 1.4) - 1)
        logit -= 2 * max(0, np.log(self.width / 0.009)) + 8 * max(0, self.asymmetry - 0.2)
        return float(logit + (0.5 if self.is_anchored else -1.5) + 1.0 * self.is_from_above)


class Rank(NamedTuple):
    score: float
    reason: str


def to_probability(logit: float) -> float:
    return float(1 / (1 + np.exp(-np.clip(logit, -30, 30))))


def score_line(observation: Observation) -> float:
    """Return a score from 0 to 1 by the appearance on one frame."""
    return to_probability(LineFeatures.from_observation(observation).logit)


def rank_track(
    features: Sequence[LineFeatures], motions: Sequence[RelativeMotion], persistence: float, is_still: bool
) -> Rank:
    """Rank a line that was observed with `features`, on the fraction `persistence` of its frames."""
    # A wire is judged by its clearer frames, because the actor hides it on others.
    logit = float(np.quantile([item.logit for item in features], 0.75))
    logit -= 5 * max(0.0, 0.8 - persistence)
    is_from_above = np.mean([item.is_from_above for item in features]) > 0.4
    reasons = ["comes from above the frame"] if is_from_above else []
    measured = np.array([motion for motion in motions if np.isfinite(motion.slip)]).reshape(-1, 2)
    # A fraction of the frames is used, because a wire is at rest at the ends of a swing.
    slipping, pulling = (measured > (_MIN_SLIP, _MIN_END_PULL)).sum(0) / (len(measured) + 0.5)
    movement = float(np.clip((slipping - 0.2) / 0.4, 0, 1))
    if not is_still:
        # A static rig hangs from above. Most other static lines are part of the set.
        logit += 2.0 * movement - (1 - movement) * (1.0 if is_from_above else 3.0)
        reasons.append("moves against the background" if movement > 0.5 else "does not move against the background")
    if pulling > 0.5 and is_from_above:
        logit += 0.7
        reasons.append("ends on something that moves")
    return Rank(to_probability(logit), "; ".join(reasons) or "is a long, thin line")
