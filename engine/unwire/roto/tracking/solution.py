"""Turns the chosen hypothesis of a run into an outline and a confidence for each frame."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from unwire.roto.tracking.centreline import Centreline, Values
from unwire.roto.tracking.ends import solve_ends
from unwire.roto.tracking.frame_tracker import Hypothesis
from unwire.roto.tracking.neighbours import MAX_HIDDEN_FRAMES
from unwire.roto.tracking.observation import Extent, Observation
from unwire.roto.tracking.outline import SAMPLES, Outline
from unwire.roto.tracking.scan import Bounds
from unwire.shot import TrackedKey


@dataclass(frozen=True)
class Estimate:
    """A run's result for one frame."""

    outline: Outline
    confidence: float
    off_frame: bool = False
    observation: Observation | None = None  # None on an interpolated frame


def compute_confidence(observation: Observation, extent: Extent | None = None, identity: float = 1.0) -> float:
    """Return the probability that the matte over `extent` covers most of the wire."""
    extent = extent or observation.extent
    rows = observation.select_rows(extent)
    visible_count = observation.visibility[rows].sum()
    # Beyond an end, the wire may continue for as long as it would match the background.
    unknown_count = 0.0
    for beyond in (np.flatnonzero(observation.arc < extent[0])[::-1], np.flatnonzero(observation.arc > extent[1])):
        is_unknown = (observation.camouflage[beyond] - 0.45) * observation.inside[beyond]
        unknown_count += np.append(0, is_unknown.cumsum()).argmax()
    # Within the ends, other frames have confirmed the parts that would not show on this one.
    explained_count = np.maximum(observation.visibility, 0.5 * observation.camouflage)[rows].sum()
    fraction = explained_count / max(rows.sum() + 1.5 * unknown_count, 1)
    evidence = 1 - np.exp(-visible_count / 12)
    exclusivity = 1 - 0.6 * observation.claimed_fraction**4
    return float(identity * exclusivity * evidence / (1 + np.exp(-8 * (fraction - 0.4))))


def solve_track(
    frames: Sequence[int], chain: Sequence[Hypothesis], margins: Values, pinned: tuple[bool, bool]
) -> dict[int, Estimate]:
    """Return the estimates for `chain`, which has a hypothesis for each of `frames`, starting with the key.

    A `pinned` end stays where the key has it. Trailing frames on which the wire is hidden get no estimate.
    """
    indices = [index for index, hypothesis in enumerate(chain) if not hypothesis.hidden_count]
    observations = [chain[index].motion.last for index in indices]
    # Motion blur fades the ends of a wire, so that they are found short.
    blurs = [min(0.7 * chain[index].motion.speed, 14 * observations[0].bounds.scale) for index in indices]
    ends = zip(solve_ends(observations, indices), blurs, strict=True)
    extents = _pin_ends(observations, [(first - blur, last + blur) for (first, last), blur in ends], pinned)
    estimates = {}
    for index, observation, extent in zip(indices, observations, extents, strict=True):
        confidence = compute_confidence(observation, extent, chain[index].identity)
        # A fragment of the usual length may be all that shows, or all that was found.
        confidence *= min(1.0, observation.visible_length / (0.6 * chain[index].reference_length))
        # The fit is less exact where little of the wire shows.
        outline = Outline.from_observation(observation, margins + _measure_uncertainty(observation, extent), extent)
        estimates[index] = Estimate(outline, confidence, observation=observation)
    for before, after in pairwise([*indices, len(chain)]):
        if after == before + 1:
            continue
        is_return = after < len(chain)
        has_left = chain[before + 1].has_left
        is_entry = is_return and _is_entering(chain, after)
        if is_return and not (has_left and (is_entry or after - before > MAX_HIDDEN_FRAMES)):
            estimates |= _interpolate_gap(estimates[before], estimates[after], before, after)
        elif has_left:
            estimates |= _extrapolate_exit(chain, estimates, before, after)
    return {frames[index]: estimates[index] for index in sorted(estimates)}


def build_tracked_keys(
    estimates: dict[int, Estimate], pixel_aspect: float, shutter: float, width: float | None = None, feather: float = 0
) -> list[TrackedKey]:
    """Return a key for each estimate. `width` overrides the measured width."""
    keys = []
    for frame, estimate in estimates.items():
        outline = estimate.outline
        if (previous := estimates.get(frame - 1)) and (following := estimates.get(frame + 1)):
            outline = outline.subtract_sweep(previous.outline, following.outline, shutter)
        points = outline.to_key_points(pixel_aspect, width, feather)
        keys.append(TrackedKey(frame, points, round(estimate.confidence, 2)))
    return keys


def _measure_uncertainty(observation: Observation, extent: Extent) -> Values:
    """Return the pixels to add on each side of an outline's samples."""
    rows, (first, last) = observation.select_rows(extent), observation.extent
    visible_fraction = observation.visibility[rows].sum() / max(int(rows.sum()), 1)
    arc = extent[0] + SAMPLES * (extent[1] - extent[0])
    # The curve is extrapolated beyond the ends that show on this frame.
    extrapolation = 0.1 * (np.maximum(first - arc, arc - last) - 15).clip(0, 60)
    return 2.5 * observation.bounds.scale * np.clip((0.65 - visible_fraction) / 0.3, 0, 1) + extrapolation


def _pin_ends(observations: Sequence[Observation], extents: list[Extent], pinned: tuple[bool, bool]) -> list[Extent]:
    if not any(pinned):
        return extents
    ends = observations[0].line.points[[0, -1]]
    result = []
    for observation, extent in zip(observations, extents, strict=True):
        arc = observation.curve.project_points(ends)[0]
        ends = observation.curve.sample_at(arc)
        first, last = np.where(pinned, arc, extent).tolist()
        result.append((first, last) if last - first > 8 else extent)
    return result


def _is_entering(chain: Sequence[Hypothesis], index: int) -> bool:
    """Return whether the observation at `index` is a wire that has just crossed the edge of the frame."""
    return chain[index].motion.last.border_end_count > 0


def _interpolate_gap(start: Estimate, end: Estimate, before: int, after: int) -> dict[int, Estimate]:
    """Interpolate the outlines, each extended over the other's ends, because different parts may have shown."""
    first, second = start.outline.extend_over(end.outline), end.outline.extend_over(start.outline)
    # The motion in between is not exactly linear.
    uncertainty = np.minimum(0.3 * np.abs(first.measure_offsets(second)[0]), 2 * first.widths)
    estimates = {}
    for index in range(before + 1, after):
        fraction = (index - before) / (after - before)
        points = first.points + fraction * (second.points - first.points)
        widths = first.widths + fraction * (second.widths - first.widths)
        estimates[index] = Estimate(Outline(points, widths + uncertainty * np.sqrt(fraction * (1 - fraction))), 0.0)
    return estimates


def _extrapolate_exit(
    chain: Sequence[Hypothesis], estimates: dict[int, Estimate], before: int, after: int
) -> dict[int, Estimate]:
    """Move the wire out of the frame after the index `before`, and back into it before the index `after`."""
    motion, widths = chain[before].motion, estimates[before].outline.widths
    bounds = motion.last.bounds
    departure = [Outline(_sample_line(motion.predict_line(count, is_damped=False)), widths) for count in range(1, 5)]
    outside = _move_outside(departure[-1], _get_centre(departure[-1]) - _get_centre(estimates[before].outline), bounds)
    outlines = dict(zip(range(before + 1, after), departure, strict=False))
    if after + 1 in estimates:
        entry, following = estimates[after].outline, estimates[after + 1].outline
        for count in range(1, min(4, (after - before) // 2 + 1)):
            outlines[after - count] = Outline(entry.points + count * (entry.points - following.points), entry.widths)
    result = {}
    for index in range(before + 1, after):
        outline = outlines.get(index, outside)
        is_inside = bounds.contains_points(outline.points, float(outline.widths.max()) / 2).any()
        result[index] = Estimate(outline if is_inside else outside, 0.0, off_frame=not is_inside)
    return result


def _move_outside(outline: Outline, direction: Values, bounds: Bounds) -> Outline:
    """Move `outline` in `direction` until its width and its caps are outside the frame."""
    width = float(outline.widths.max())
    step = width * direction / (np.hypot(*direction) + 1e-9)
    for _ in range(64):
        if not bounds.contains_points(outline.points, 2 * width).any():
            break
        outline = replace(outline, points=outline.points + step)
    return outline


def _sample_line(line: Centreline) -> Values:
    return line.sample_at(SAMPLES * line.length)


def _get_centre(outline: Outline) -> Values:
    return outline.points.mean(0)
