"""Run the wire checks on one frame."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.masks import grow_mask, merge_masks
from unwire.imaging.window import Patch
from unwire.inpainting.refinement.objects import MAX_WIRE_RADIUS, find_objects
from unwire.networks.config import MAX_GROWTH
from unwire.qc.findings import Finding
from unwire.qc.image_checks.frame_pair import FramePair
from unwire.qc.wires.damage import find_damage
from unwire.qc.wires.ghosts import find_streaks, measure_ghost
from unwire.qc.wires.leftovers import WEAK, FrameWires, Leftover, LeftoverFinder
from unwire.qc.wires.marked_wire import MarkedWire
from unwire.qc.wires.matte_lines import trace_matte
from unwire.qc.wires.plate_lines import find_visible_lines, segment_plate
from unwire.qc.wires.polylines import Points, compute_tangents, get_bounds, project_points, simplify_points
from unwire.qc.wires.strips import Strip
from unwire.qc.wires.stubs import find_stubs
from unwire.runtime.segmenter import WireSegmenter

_MIN_STRENGTH = 0.45
"""Weaker evidence is not kept as a candidate."""
_MAX_OTHER_LINES = 6
_MIN_STUB_COSINE = 0.9
_FRINGE_WIDTH = 3
_FULL_CONTRAST_STRENGTH = 10
"""Added to the strength of a confirmed wire at full contrast, so that it ranks above every ghost."""

# The text is part of a finding's id.
_REASONS = {
    "ghost": "A ghost of the wire is left, at {fraction:.0%} of its strength along {length} px.",
    "streak": "Streaks of the wire are left, at up to {fraction:.0%} of its strength.",
    "narrow": "The matte is too narrow, and leaves the edge of the wire along {length} px.",
    "unrepaired": "{length} px of wire under the matte have not been repaired.",
    "restored": "An override restores {length} px of wire.",
    "holdout": "The holdout covers {length} px of wire that nothing hides.",
    "short": "The wire continues for {length} px or more outside its matte.",
    "offset": "The matte is off the wire, which is left for {length} px beside it.",
    "dropped": "{length} px of a wire that is removed on an adjacent frame have no matte here.",
    "unmarked": "A line of {length} px looks and moves like a marked wire, and has no matte.",
}


class ProtectedAreas(NamedTuple):
    """Masks of where the shot itself prevents a repair."""

    held_out: Patch | None = None
    restored: Patch | None = None


class WireCheckResult(NamedTuple):
    """`candidates` are for `tracks.resolve_candidates`. `anchors` are on the matte of each one's wire, or None."""

    candidates: list[Finding]
    anchors: list[tuple[int, int] | None]
    damage: list[Finding]


def analyse_wires(pair: FramePair, segmenter: WireSegmenter) -> FrameWires:
    """The network runs once, on the plate. The result differs from it only near a matte, where it is measured."""
    segmentation = segment_plate(segmenter, pair)
    lines = [line for line in trace_matte(pair.marks) if line.radius <= MAX_WIRE_RADIUS] if pair.marks else []
    marked = [MarkedWire(line, pair, segmentation.probability) for line in lines]
    return FrameWires(pair, segmentation.probability, marked, find_visible_lines(segmentation, pair))


def run_wire_checks(frame: FrameWires, neighbours: Sequence[FrameWires], protected: ProtectedAreas) -> WireCheckResult:
    leftovers = _add_stubs(frame, LeftoverFinder(frame, neighbours).find_leftovers())
    other_lines = sorted((x for x in leftovers if x.strength < WEAK), key=lambda x: -x.strength * len(x.points))
    located = [
        (_report_leftover(leftover, frame.pair, protected), leftover.anchor)
        for leftover in [x for x in leftovers if x.strength >= WEAK] + other_lines[:_MAX_OTHER_LINES]
    ]
    cut_lines = [leftover.points for leftover in leftovers if leftover.cause == "narrow"]
    uncut = (x for x in frame.removed if not any(_is_along(line, x.strip.points, x.reach) for line in cut_lines))
    located += [entry for wire in uncut if (entry := _report_remnants(wire, frame.pair))]
    objects = frame.pair.marks and find_objects(frame.pair.marks)
    objects = objects and grow_mask(objects, MAX_GROWTH, frame.pair.plate.window)
    damage = [
        finding
        for wire in frame.marked
        for finding in find_damage(wire, [other for other in frame.marked if other is not wire], objects)
    ]
    anchors = [None if anchor is None else (int(anchor.real), int(anchor.imag)) for _, anchor in located]
    candidates = [replace(x, box=x.box.intersect_with(frame.pair.plate.window)) for x, _ in located]
    return WireCheckResult(candidates, anchors, damage)


def draw_heat_map(findings: list[Finding]) -> Patch | None:
    """Return a heat map of `findings`, which is 0.5 at a check's threshold."""
    patches = []
    for finding in findings:
        box = finding.box
        mask = np.full((box.height, box.width), finding.line is None, np.uint8)
        if finding.line:
            corners = np.rint(np.array(finding.line) - (box.x + 0.5, box.y + 0.5)).astype(np.int32)
            cv2.polylines(mask, [corners], False, 1, max(1, round(finding.width or 1)))
        patches.append(Patch(mask * np.float16(np.clip((finding.strength or 2) - 0.5, 0, 1)), box.x, box.y))
    return merge_masks(patches)


def _add_stubs(frame: FrameWires, leftovers: list[Leftover]) -> list[Leftover]:
    """A stub is measured only near its matte, so one that a line of the segmenter covers takes that line's extent."""
    leftovers = list(leftovers)
    for wire in frame.removed:
        assert wire.appearance
        for stub in find_stubs(wire, WEAK):
            points = wire.strip.points[stub.rows]
            rows = np.flatnonzero(wire.is_marked | wire.is_removed)
            anchor = wire.strip.points[rows[np.abs(rows - stub.row).argmin()]]
            found = Leftover("unrepaired", stub.strength, points, wire.appearance.width, anchor)
            known = [leftover for leftover in leftovers if _is_along(points, leftover.points)]
            lines = [line.points for line in frame.lines if _is_along(points, line.points)]
            extents = [line for line in lines if _is_parallel(points, line)]
            if lines and not extents:
                # A scene line that crosses the wire's end explains the stub, unless other frames confirm it.
                found = found._replace(strength=WEAK)
            if found.strength >= 1 and not any(
                x.strength >= 1 and x.cause not in ("unmarked", "dropped") for x in known
            ):
                leftovers = [x for x in leftovers if not any(x is other for other in known)]
                leftovers.append(found._replace(points=max([points, *extents], key=len)))
            elif not known:
                leftovers.append(found)
    return leftovers


def _is_along(points: Points, line: Points, max_distance: float = 4) -> bool:
    return bool(np.median(np.abs(project_points(points, line)[0])) < max_distance)


def _is_parallel(points: Points, line: Points) -> bool:
    tangents = compute_tangents(line)[project_points(points, line)[1]]
    return bool(np.median(np.abs((tangents * compute_tangents(points).conj()).real)) > _MIN_STUB_COSINE)


def _report_leftover(leftover: Leftover, pair: FramePair, protected: ProtectedAreas) -> Finding:
    cause = leftover.cause
    if cause in ("unrepaired", "short"):
        strip = Strip(leftover.points, 0)
        masks = {"restored": protected.restored, "holdout": protected.held_out, "unrepaired": pair.marks}
        cause = next((name for name, mask in masks.items() if strip.sample_mask(mask).mean() > 0.5), "short")
    strength = leftover.strength + _FULL_CONTRAST_STRENGTH * (leftover.strength >= 1)
    focus = leftover.points[len(leftover.points) // 2]
    return _create_finding(cause, strength, leftover.points, leftover.width, focus)


def _report_remnants(wire: MarkedWire, pair: FramePair) -> tuple[Finding, complex] | None:
    """Return one finding for the ghost or the streaks of a removed wire."""
    assert wire.appearance
    ghost = measure_ghost(wire, wire.is_marked & ~wire.is_unchanged & ~wire.is_absent)
    # The end of a stub is no streak.
    is_interior = np.convolve(wire.is_unchanged & wire.is_visible, np.ones(13), "same") < 3
    streaks = find_streaks(wire, wire.is_removed & is_interior, _MIN_STRENGTH)
    if ghost and ghost.strength >= min(1, streaks[0].strength if streaks else _MIN_STRENGTH):
        cause, worst = "ghost", ghost
    elif streaks:
        worst = streaks[0]
        is_outside = wire.strip.sample_mask(pair.marks)[worst.rows, worst.column].mean() < 0.3
        cause = "narrow" if is_outside else "streak"
    else:
        return None
    rows = np.flatnonzero(wire.is_marked | wire.is_removed)
    focus = wire.strip.positions[worst.row, worst.column]
    width = float(np.median(wire.footprint.sum(axis=1)))
    points = wire.strip.points[rows[0] : rows[-1] + 1]
    finding = _create_finding(cause, worst.strength, points, width, focus)
    affected = (
        wire.strip.points[worst.rows] if cause == "ghost" else np.hstack([wire.strip.points[x.rows] for x in streaks])
    )
    reason = _REASONS[cause].format(fraction=min(worst.fraction, 1), length=len(affected))
    return replace(finding, reason=reason, box=get_bounds(affected, width / 2 + _FRINGE_WIDTH)), focus


def _create_finding(cause: str, strength: float, points: Points, width: float, focus: complex) -> Finding:
    return Finding(
        "wire",
        "block",
        _REASONS[cause].format(fraction=1, length=len(points)),
        get_bounds(points, width / 2 + _FRINGE_WIDTH),
        float(np.floor(100 * strength) / 100),
        (int(focus.real), int(focus.imag)),
        cause=cause,
        line=simplify_points(points),
        width=round(width, 1),
    )
