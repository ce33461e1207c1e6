"""Finds the wire-like lines of one frame."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unwire.plates.plate import Plate
from unwire.roto.tracking.claims import find_covered_points, measure_overlap
from unwire.roto.tracking.corridor import Band, FrameMaps, segment_frame
from unwire.roto.tracking.observation import Observation
from unwire.roto.tracking.outline import Outline
from unwire.roto.tracking.ranking import score_line
from unwire.roto.tracking.scan import Scan, read_scan
from unwire.roto.tracking.snap import grow_ridge, is_plausible_wire, list_ridges
from unwire.shot import Point

# The number of ridges that are grown on a frame at 1080p, in descending order of evidence.
_MAX_SEED_COUNT = 20
# The minimum sum of a ridge's squared strengths at 1080p.
_MIN_SEED_EVIDENCE = 5.0


@dataclass(frozen=True)
class Detection:
    points: tuple[Point, ...]
    """A polyline in display pixels, with the width of the matte that would cover the wire."""
    score: float
    """From 0 to 1: how much the line resembles a stunt wire on this frame alone."""


def detect_wires(plate: Plate, frame: int) -> list[Detection]:
    """Return the lines on `frame` that one point can mark, in descending order of score."""
    plate.require_frames([frame])
    scan = read_scan(plate, frame)
    detections = []
    for observation in detect_lines(scan, segment_frame(scan)):
        outline = Outline.from_observation(observation)
        points = tuple(Point(*row) for row in np.column_stack([outline.points, outline.widths]).round(2).tolist())
        detections.append(Detection(points, round(score_line(observation), 3)))
    return detections


def detect_lines(scan: Scan, frame_maps: FrameMaps, known: Sequence[Band] = ()) -> list[Observation]:
    """Return whole lines other than the `known` ones, the most wire-like first."""
    bands, observations, seed_count = list(known), [], 0
    for ridge in list_ridges(scan, frame_maps, 0.25):
        evidence = np.square(ridge.strengths)
        if seed_count >= _MAX_SEED_COUNT * scan.bounds.scale or evidence.sum() < _MIN_SEED_EVIDENCE * scan.bounds.scale:
            break
        # A ridge may run along a known wire and then along a new one that crosses it.
        indices = np.arange(0, len(evidence), 1 + len(evidence) // 40)
        free = indices[~find_covered_points(ridge.points[indices], bands)]
        if len(free) < 0.35 * len(indices):
            continue
        seed_count += 1
        observation = grow_ridge(scan, frame_maps, ridge, int(free[len(free) // 2]), bands)
        if observation and is_plausible_wire(observation) and measure_overlap(observation.sample_points(), bands) < 0.5:
            observations.append(observation)
            bands.append(Band(observation.line.points[::4], observation.width + 2))
    return sorted(observations, key=score_line, reverse=True)
