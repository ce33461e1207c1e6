"""Deciding which of the lines in the result are wires, by comparing them with the marked ones."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from unwire.imaging.window import Patch, Window
from unwire.qc.image_checks.frame_pair import FramePair
from unwire.qc.wires.joining import measure_gap
from unwire.qc.wires.marked_wire import MarkedWire
from unwire.qc.wires.plate_lines import MIN_LENGTH, VisibleLine
from unwire.qc.wires.polylines import Points, compute_tangents, is_inside, list_runs, measure_waviness, project_points
from unwire.qc.wires.relative_motion import SceneMotion

WEAK = 0.7
"""The strength of a line that is a wire only if other frames confirm it."""
_OTHER_LINE = 0.3
_MIN_PARALLEL_COSINE = 0.97
_SEARCH_FRACTION, _MIN_SEARCH_RADIUS = 0.04, 40
"""How far a wire may be from its matte, or move in a frame: of the image's longer side, and at least in pixels."""
_MAX_WAVINESS = 1.5  # pixels; a wire under tension is close to a parabola
_MIN_SPEED = 0.6  # pixels per frame
_MIN_LISTED_PROBABILITY, _MIN_LISTED_LENGTH_FRACTION = 0.8, 0.25


@dataclass(frozen=True)
class FrameWires:
    """The wires that are marked on one frame, and the lines that its result shows.

    `probability` is `PlateSegmentation.probability`.
    """

    pair: FramePair
    probability: Patch
    marked: list[MarkedWire]
    lines: list[VisibleLine]

    @property
    def removed(self) -> list[MarkedWire]:
        return [wire for wire in self.marked if wire.appearance]

    @property
    def removed_length(self) -> int:
        return sum(int(wire.is_removed.sum()) for wire in self.removed)


class Leftover(NamedTuple):
    """A wire that is still in the result. `cause` is a key of `causes.CAUSES`, and `anchor` is on the wire's matte."""

    cause: str
    strength: float
    points: Points
    width: float
    anchor: complex | None = None


class LeftoverFinder:
    """`neighbours` are the adjacent frames of the take."""

    def __init__(self, frame: FrameWires, neighbours: Sequence[FrameWires]) -> None:
        self._frame = frame
        self._neighbours = neighbours
        self._image = frame.pair.plate.window
        self._search_radius = max(_MIN_SEARCH_RADIUS, _SEARCH_FRACTION * max(self._image[2:]))
        self._references = [wire for source in (frame, *neighbours) for wire in source.removed]

    def find_leftovers(self) -> list[Leftover]:
        """Return a leftover for each line that is related to a marked wire, or is long and like a wire."""
        beside_mattes = self._match_empty_mattes()
        matches = (
            beside_mattes.get(index)
            or self._match_removed_wire(line)
            or self._match_continuation(line)
            or self._match_neighbours(line)
            or self._compare_with_marked(line)
            for index, line in enumerate(self._frame.lines)
        )
        return list(filter(None, matches))

    def _match_empty_mattes(self) -> dict[int, Leftover]:
        """By line index, the lines that run along a part of a matte where no wire was removed."""
        leftovers = {}
        for wire in self._frame.marked:
            is_empty = wire.is_marked & (wire.is_absent | wire.is_unchanged | (wire.appearance is None))
            matches = []
            for index, line in enumerate(self._frame.lines if is_empty.sum() >= MIN_LENGTH else ()):
                offsets, rows, is_beside = self._find_parallel_rows(line, wire)
                for run in list_runs(is_beside & is_empty[rows], MIN_LENGTH, MIN_LENGTH):
                    section = line.select_rows(run)
                    # A matte that is drawn across an actor is empty too, and a fold may follow a short part of it.
                    is_long = len(section.points) >= 0.5 * wire.is_marked.sum()
                    references = [wire] if wire.appearance else self._references
                    is_alike = any(_has_appearance(section, reference) for reference in references)
                    probability = float(section.probability.mean())
                    distance = float(np.median(np.abs(offsets[run])))
                    is_wire = (is_long and probability > (0.5 if is_alike else 0.7)) or (
                        is_alike and probability > 0.75
                    )
                    # A line beside a matte that holds its own wire, however faint, is another object.
                    if is_wire and (distance <= wire.reach or wire.probability[rows[run]].mean() < 0.4):
                        matches.append((distance, index, rows[run], section, 1 + probability))
            for distance, index, rows, section, strength in sorted(matches, key=lambda match: match[:2]):
                if is_empty[rows].mean() > 0.5:
                    is_empty[rows.min() : rows.max() + 1] = False
                    cause = "unrepaired" if distance <= wire.matte_radius else "offset"
                    anchor = wire.strip.points[rows[len(rows) // 2]]
                    leftovers[index] = Leftover(cause, strength, section.points, section.width, anchor)
        return leftovers

    def _match_removed_wire(self, line: VisibleLine) -> Leftover | None:
        """Match a marked wire of which the repair has removed only part of the width."""
        for wire in self._frame.marked:
            offsets, rows, is_beside = self._find_parallel_rows(line, wire)
            is_cut = is_beside & (np.abs(offsets) <= line.width / 2 + 2) & ~wire.is_unchanged[rows] & line.is_kept
            for run in list_runs(is_cut, 3 * MIN_LENGTH, 4):
                probability = float(line.probability[run].mean())
                # Texture beside a wire can merge with it, but does not keep its distance.
                # The segmenter may also trace a removed wire off-centre, where the result has no ridge.
                if probability > 0.6 and offsets[run].imag.std() < 0.8 and line.is_ridge[run].mean() > 0.6:
                    anchor = wire.strip.points[rows[run.start]]
                    return Leftover("narrow", 1 + probability, line.points, line.width, anchor)
        return None

    def _match_continuation(self, line: VisibleLine) -> Leftover | None:
        """Match a line that continues a removed wire, directly or beyond something that hides it."""
        for wire in self._frame.removed:
            rows = np.flatnonzero(wire.is_marked)
            marked = wire.strip.points[rows[0] : rows[-1] + 1] if len(rows) >= MIN_LENGTH else None
            for points in () if marked is None else (marked, marked[::-1]):
                is_reversed = abs(line.points[-1] - points[-1]) < abs(line.points[0] - points[-1])
                gap = measure_gap(points, line.points[::-1] if is_reversed else line.points)
                max_gap = min(4 * len(points), 6 * len(line.points))
                if gap <= max_gap and line.probability.mean() > 0.75 and _has_appearance(line, wire):
                    return Leftover("short", 1 + float(line.probability.mean()), line.points, line.width, points[-1])
        return None

    def _match_neighbours(self, line: VisibleLine) -> Leftover | None:
        """Match a line like a wire that an adjacent frame removes near it, and that this frame does not."""
        for neighbour in self._neighbours:
            lost_length = neighbour.removed_length - self._frame.removed_length
            for wire in neighbour.removed if lost_length >= MIN_LENGTH else ():
                offsets, rows, is_beside = self._find_parallel_rows(line, wire)
                is_beside &= wire.is_removed[rows]
                length = int(is_beside.sum())
                if length < max(MIN_LENGTH, 0.5 * len(line.points)) or lost_length < 0.5 * length:
                    continue
                distance = np.median(np.abs(offsets[is_beside]))
                samples = wire.strip.points[rows[is_beside]][::8]
                is_accounted_for = any(
                    np.median(np.abs(project_points(samples, other.strip.points[other.is_marked])[0])) < distance + 8
                    for other in self._frame.removed
                    if other.is_marked.sum() > 1
                )
                if not is_accounted_for and line.probability.mean() > 0.6 and _has_appearance(line, wire):
                    return Leftover("dropped", 1 + float(line.probability.mean()), line.points, line.width)
        return None

    def _compare_with_marked(self, line: VisibleLine) -> Leftover | None:
        """Rate a line that no frame nearby marks. One that is unlike the marked wires is only listed."""
        probability = float(line.probability.mean())
        # A short piece of wire says little about how wires look and move.
        min_length = 0.5 * max((wire.is_removed.sum() for wire in self._frame.removed), default=0)
        references = (wire for wire in self._frame.removed if wire.is_removed.sum() >= min_length)
        strength = max((self._rate_similarity(line, wire) for wire in references), default=0)
        is_long = len(line.points) >= _MIN_LISTED_LENGTH_FRACTION * min(self._image[2:])
        if strength or (is_long and probability >= _MIN_LISTED_PROBABILITY):
            return Leftover("unmarked", strength or _OTHER_LINE * probability, line.points, line.width)
        return None

    def _rate_similarity(self, line: VisibleLine, wire: MarkedWire) -> float:
        assert wire.appearance
        points = wire.strip.points[wire.is_marked | wire.is_removed]
        reference_probability = min(0.9, float(wire.probability[wire.is_removed].mean()))
        certainty = float(line.probability.mean()) / max(reference_probability, 0.6)
        # Motion blur widens one wire more than another.
        width_ratio = (line.width + 1) / (wire.appearance.width + 1)
        length_ratio = len(line.points) / max(len(points), 0.4 * min(self._image[2:]))
        if certainty < 0.65 or not 0.55 < width_ratio < 1.8 or length_ratio < 0.35 or line.is_ridge.mean() < 0.5:
            return 0
        if measure_waviness(line.points) > max(_MAX_WAVINESS, 1.5 * measure_waviness(points)):
            return 0
        # A wire may fade into a background of its own colour before it reaches the edge.
        margin_fraction = 0.4 if certainty > 0.95 else 0.1
        shares_edge = bool(self._list_edges(line.points, margin_fraction) & self._list_edges(points, 0.1))
        speed = self._measure_speed(line.points, line.width)
        if speed > _MIN_SPEED:
            is_long = len(line.points) > 0.5 * min(self._image[2:])
            is_wire = certainty > 0.75 if shares_edge else certainty > 0.95 and is_long
        else:
            # A line that keeps its position in the scene moves like a marked wire only if that does too.
            is_static = np.isnan(speed) or not self._measure_speed(points, wire.appearance.width) > 2.5 * _MIN_SPEED
            contrast = np.median(np.linalg.norm(line.core - line.background, axis=1))
            is_distinct = contrast > 0.2 * np.median(wire.magnitude[wire.is_removed])
            is_wire = is_static and shares_edge and is_distinct and certainty > 0.88 and length_ratio > 0.55
        return 1 + certainty / 2 if is_wire else WEAK * shares_edge

    def _list_edges(self, points: Points, margin_fraction: float) -> set[str]:
        """Return the edges of the image that the line crosses, once extended by `margin_fraction` of its length."""
        tangents = compute_tangents(points)
        margin = max(16, margin_fraction * len(points))
        ends = np.array([points[0] - margin * tangents[0], points[-1] + margin * tangents[-1]])
        return {_get_edge(end, self._image) for end in ends[~is_inside(ends, self._image)]}

    def _measure_speed(self, points: Points, width: float) -> float:
        return self._scene_motion.measure_relative_speed(points, width) if self._scene_motion else np.nan

    @functools.cached_property
    def _scene_motion(self) -> SceneMotion | None:
        return SceneMotion(self._frame.pair, self._neighbours[0].pair) if self._neighbours else None

    def _find_parallel_rows(self, line: VisibleLine, wire: MarkedWire) -> tuple[Points, Points, Points]:
        """Return each point's offset from `wire`, the nearest row, and whether it is near and parallel."""
        offsets, rows = project_points(line.points, wire.strip.points)
        cosines = (compute_tangents(line.points) * wire.strip.tangents[rows].conj()).real
        is_near = (np.abs(offsets.real) < 2) & (np.abs(offsets.imag) <= self._search_radius)
        return offsets, rows, is_near & (np.abs(cosines) > _MIN_PARALLEL_COSINE)


def _has_appearance(line: VisibleLine, wire: MarkedWire) -> bool:
    """Return whether `line` has the width of `wire`, and the contrast that its colour would give there."""
    assert wire.appearance
    appearance = wire.appearance._replace(colour=np.median(wire.appearance.colour, axis=0))
    expected, actual = appearance.predict_contrast(line.background), line.core - line.background
    power = (expected**2).sum() + 1e-6
    fraction = (expected * actual).sum() / power
    error = np.sqrt(((actual - fraction * expected) ** 2).sum() / power)
    return bool(0.6 < fraction < 1.7 and error < 0.6 and 0.6 < (line.width + 1) / (appearance.width + 1) < 1.6)


def _get_edge(point: complex, image: Window) -> str:
    excesses = {"left": image.x - point.real, "right": point.real - image.right}
    excesses |= {"top": image.y - point.imag, "bottom": point.imag - image.bottom}
    return max(excesses, key=excesses.__getitem__)
