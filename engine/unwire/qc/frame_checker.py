"""Run all checks on single frames of a delivery."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

import unwire
from unwire.errors import InputError, is_out_of_memory
from unwire.imaging.masks import close_mask, crop_mask, grow_mask, intersect_masks, merge_masks, subtract_mask
from unwire.imaging.window import Patch, Window
from unwire.networks.config import MAX_GROWTH
from unwire.plates.matte import MIN_MATTE_VALUE
from unwire.plates.plate import PlateImage
from unwire.qc.delivery import Delivery, compute_digest
from unwire.qc.differences import check_outside_matte, check_values, find_alpha_changes, find_changes
from unwire.qc.findings import Finding, FrameResult
from unwire.qc.headers import are_comparable, check_headers
from unwire.qc.image_checks.frame_pair import FramePair
from unwire.qc.image_checks.runner import run_image_checks
from unwire.qc.layers import check_alpha, check_other_layers
from unwire.qc.skipped import check_skipped_marks, select_certain_hole
from unwire.qc.wires.leftovers import FrameWires
from unwire.qc.wires.runner import ProtectedAreas, analyse_wires, draw_heat_map, run_wire_checks
from unwire.render.cache import FrameCache
from unwire.render.frame_masks import FrameMasks, select_opaque
from unwire.render.wire_masks import WireMasks
from unwire.runtime.detector import Detector
from unwire.runtime.segmenter import load_bundled_segmenter

AUTO_GROW_MARGIN = MAX_GROWTH
"""The distance in pixels by which changes may extend beyond a matte with grow "auto"."""

_HOLDOUT_RADIUS = 12
_MAX_CHANGED_FRACTION = 0.5


@dataclass(frozen=True)
class LoadedFrame:
    """A frame's plate and result, with their masks. `pair` is None if the images are not comparable."""

    plate: PlateImage
    result: PlateImage
    pair: FramePair | None = None
    changed: Patch | None = None
    marked: Patch | None = None
    allowed: Patch | None = None
    changed_rgba: Patch | None = None
    protected: ProtectedAreas = field(default_factory=ProtectedAreas)


class FrameChecker:
    """Checks frames of one view, and caches them with their adjacent frames. Thread-safe."""

    def __init__(self, delivery: Delivery, detector: Detector | None) -> None:
        self.delivery = delivery
        self.detector = detector
        self._exact_masks = delivery.build_grown_masks(0, 0)
        self._grown_masks = delivery.build_grown_masks(None, AUTO_GROW_MARGIN)
        self._segmenter = load_bundled_segmenter()
        self._wires = FrameCache[FrameWires]()
        self._frames = FrameCache[LoadedFrame | Finding]()
        self._initial_results = FrameCache[FrameResult]()

    def move_to(self, frame: int) -> None:
        self._frames.move_to(frame, 1)
        self._wires.move_to(frame, 1)
        self._initial_results.move_to(frame, 1)

    def create_initial_result(self, frame: int) -> FrameResult:
        """Return the frame's digests and pixel-independent findings.

        A stored result with the same `context_digest` is still valid.
        """
        initial = self._get_initial_result(frame)
        neighbours = [x is not None and self._get_initial_result(x).input_digest for x in self._list_neighbours(frame)]
        names = [wire.name for wire in self.delivery.shot.wires]
        networks = self.detector and self.detector.digest, self._segmenter.digest
        # Without a matte, a view's findings depend on whether the other views have changed.
        views = [] if self.delivery.wires else [view.compute_checksum(frame) for view in self.delivery.all_views]
        dependencies = unwire.__version__, networks, neighbours, names, views, self.delivery.skipped_views
        return replace(initial, context_digest=compute_digest(initial, *dependencies))

    def check_frame(self, initial: FrameResult) -> tuple[FrameResult, Patch | None]:
        """Complete `initial`, from `create_initial_result`, and return it with the frame's heat map."""
        frame = initial.frame
        findings = list(initial.findings)
        if isinstance(loaded := self._load_frame(frame), Finding):
            return self._attach_findings(initial, [loaded]), None
        if self.delivery.is_first_in_file:
            findings += check_headers(loaded.plate.header, loaded.result.header, loaded.plate.geometry.display)
        if (pair := loaded.pair) is None:
            return self._attach_findings(initial, findings), None
        before, after = (self._load_pair(other) for other in self._list_neighbours(frame))
        if repeat := self._check_repetition(loaded, pair, frame, before, after):
            return self._attach_findings(initial, [*findings, repeat]), None
        unrepaired_views = self._check_unmarked_views(loaded, frame)
        findings += self._check_pixels(loaded, pair) + unrepaired_views
        if unrepaired_views and not loaded.changed_rgba:
            # That finding already stands for every wire in this view.
            return self._attach_findings(initial, findings), None
        located, candidates = self._check_wires(loaded, frame)
        heat = draw_heat_map([finding for finding in (*located, *candidates) if (finding.strength or 1) > 0.5])
        if pair.repair and loaded.changed:
            # An unrepaired neighbour has its own finding, and its wire would count as flicker here.
            before, after = (None if other and other.marks and not other.repair else other for other in (before, after))
            checks = run_image_checks(pair, pair.repair, before, after, self.detector)
            located += checks.findings
            heat = merge_masks([heat, checks.heat])
            initial = replace(initial, score=checks.score, detector_score=checks.detector_score, focus=checks.focus)
        names = self._find_wire_names([finding.focus for finding in located], frame, loaded.plate)
        findings += [replace(finding, wire=name) for finding, name in zip(located, names, strict=True)]
        return self._attach_findings(initial, findings, candidates), heat

    def _load_frame(self, frame: int) -> LoadedFrame | Finding:
        """Return a finding if the result file is unreadable. Raise InputError if the plate or a matte is."""
        return self._frames.get(frame, functools.partial(self._read_frame, frame))

    def _get_initial_result(self, frame: int) -> FrameResult:
        def create_result() -> FrameResult:
            delivery = self.delivery
            checksum = delivery.compute_checksum(frame)
            freshness = delivery.get_freshness(frame)
            box = delivery.plate.read_geometry(frame).display
            findings = delivery.find_mark_findings(frame)
            if freshness == "stale":
                reason = "The shot or its plate has changed since this frame was rendered; render it again."
                findings.append(Finding("stale", "block", reason, box))
            elif freshness == "unknown":
                reason = "Another version of Unwire, or other weights, rendered this frame, so it may be out of date."
                findings.append(Finding("stale", "warn", reason, box))
            input_digest = delivery.compute_input_digest(frame, checksum, freshness)
            return FrameResult(frame, checksum, input_digest, "", tuple(findings), view=delivery.view)

        return self._initial_results.get(frame, create_result)

    def _list_neighbours(self, frame: int) -> list[int | None]:
        cuts = self.delivery.shot.settings.cuts
        return [x if self.delivery.has_frame(x) and max(frame, x) not in cuts else None for x in (frame - 1, frame + 1)]

    def _load_pair(self, frame: int | None) -> FramePair | None:
        return None if frame is None or isinstance(loaded := self._load_frame(frame), Finding) else loaded.pair

    def _read_frame(self, frame: int) -> LoadedFrame | Finding:
        plate = self.delivery.plate.read(frame)
        encoding = self.delivery.plate.encoding
        if not (path := self.delivery.sequence.get_path(frame)).is_file():
            return Finding("missing", "block", f"There is no {path.name}.", plate.geometry.display)
        try:
            result = self.delivery.result.read(frame)
        except InputError as error:
            if is_out_of_memory(error):
                raise
            return Finding("damaged", "block", f"{path.name} cannot be read: {error.cause}.", plate.geometry.display)
        if not are_comparable(plate, result):
            return LoadedFrame(plate, result)
        changed = find_changes(plate.colour, result.colour)
        # A black wire over transparency changes in alpha alone.
        changed_rgba = merge_masks([changed, find_alpha_changes(plate, result)])
        marked = marks = allowed = holdout = None
        protected = ProtectedAreas()
        if self._exact_masks and self._grown_masks:
            exact, grown = (x.build_masks(frame, plate, encoding) for x in (self._exact_masks, self._grown_masks))
            marked, allowed = (merge_masks(masks.holes.values()) for masks in (exact, grown))
            holdout = _find_adjacent_holdouts(exact)
            marks = marked
            if exact.holdouts:
                marks = merge_masks(mask for mask, _ in self._exact_masks.draw_groups(frame, plate.geometry))
            protected = ProtectedAreas(subtract_mask(marks, marked), select_opaque(exact.restore))
            modified = intersect_masks(allowed, changed_rgba)
        else:
            is_local = changed_rgba and _compute_coverage(changed_rgba, plate.geometry.data) <= _MAX_CHANGED_FRACTION
            modified = changed_rgba if is_local else None
        repair = modified and crop_mask(close_mask(modified))
        if not self._grown_masks:
            marks = allowed = repair
        pair = FramePair(plate.colour, result.colour, encoding, repair, holdout, marks)
        return LoadedFrame(plate, result, pair, changed, marked, allowed, changed_rgba, protected)

    def _check_pixels(self, loaded: LoadedFrame, pair: FramePair) -> list[Finding]:
        # What the repair left unchanged under the matte must have no wire in alpha, and no NaN, either.
        covered = replace(pair, repair=merge_masks([loaded.marked, pair.repair]))
        findings = check_outside_matte(loaded.plate, loaded.result, loaded.changed, loaded.allowed, self._includes_view)
        findings += check_values(pair.plate, pair.result, loaded.changed, covered.repair)
        return findings + check_alpha(loaded.result, covered) + check_other_layers(loaded.result, pair)

    def _check_wires(self, loaded: LoadedFrame, frame: int) -> tuple[list[Finding], list[Finding]]:
        """Return the findings, and the candidates that depend on other frames."""
        # The frame's own analysis comes first, while other threads make those of its neighbours.
        current, *neighbours = filter(None, map(self._analyse_wires, (frame, *self._list_neighbours(frame))))
        checks = run_wire_checks(current, neighbours, loaded.protected)
        names = self._find_wire_names(checks.anchors, frame, loaded.plate)
        candidates = [replace(x, wire=name) for x, name in zip(checks.candidates, names, strict=True)]
        findings = checks.damage
        if loaded.marked and (wires := self.delivery.wires):
            findings += check_skipped_marks(
                loaded.marked,
                loaded.changed_rgba,
                [candidate for candidate in candidates if candidate.is_confirmed and candidate.cause != "unmarked"],
                lambda: select_certain_hole(
                    wires.build_masks(frame, loaded.plate, current.pair.encoding), current.probability
                ),
            )
        return findings, candidates

    def _analyse_wires(self, frame: int | None) -> FrameWires | None:
        if frame is None or (pair := self._load_pair(frame)) is None:
            return None
        return self._wires.get(frame, lambda: analyse_wires(pair, self._segmenter))

    def _includes_view(self, view: str | None) -> bool:
        """Return whether this checker compares the channels of `view`. A file's first also takes unclaimed ones."""
        delivery = self.delivery
        if delivery.is_first_in_file:
            return all(view != other.view for other in delivery.file_views[1:])
        return view == delivery.view

    def _check_unmarked_views(self, loaded: LoadedFrame, frame: int) -> list[Finding]:
        """Report views that are unchanged although another view was repaired."""
        delivery = self.delivery
        box = loaded.plate.geometry.display
        names = list(delivery.skipped_views) if delivery.is_first_in_file and loaded.changed_rgba else []
        if delivery.view and not delivery.wires and not loaded.changed_rgba:
            others = (other for other in delivery.all_views if other is not delivery)
            names += [delivery.view] if any(_has_changes(other, frame) for other in others) else []
        return [Finding("wire", "block", f'View "{name}" has not been repaired.', box, cause="view") for name in names]

    def _check_repetition(
        self, loaded: LoadedFrame, pair: FramePair, frame: int, *neighbours: FramePair | None
    ) -> Finding | None:
        # Of two equal frames, the one that matches its own plate is the original.
        if not subtract_mask(loaded.changed, loaded.allowed):
            return None
        for offset, other in zip((-1, 1), neighbours, strict=True):
            if other and other.result.window == pair.result.window and not find_changes(other.result, pair.result):
                reason = f"This is frame {frame + offset} again, though the plate has moved on."
                return Finding("repeated", "block", reason, loaded.plate.geometry.display)
        return None

    def _find_wire_names(self, points: list[tuple[int, int] | None], frame: int, plate: PlateImage) -> list[str | None]:
        """Return, for each point that is not None, the wire whose matte covers the largest area around it."""
        shot = self.delivery.shot
        wires = [replace(wire, holdout=None) for wire in shot.wires if wire.active(frame)]
        if not any(points) or len(wires) < 2:
            return [wires[0].name if wires and point else None for point in points]
        boxes = [Window(*point, 1, 1).add_margin(24) if point else Window(0, 0, 0, 0) for point in points]
        shots = (replace(shot, wires=(wire,), overrides=()) for wire in wires)
        mattes = (WireMasks(single).draw_matte(frame, plate.geometry) for single in shots)
        coverage = np.array([[matte.extract_window(box).sum() if matte else 0 for box in boxes] for matte in mattes])
        return [wires[column.argmax()].name if column.any() else None for column in coverage.T]

    def _attach_findings(
        self, frame_result: FrameResult, findings: list[Finding], candidates: Sequence[Finding] = ()
    ) -> FrameResult:
        def assign_id(finding: Finding) -> Finding:
            fields = finding.check, finding.severity, finding.reason, *finding.box, *filter(None, [frame_result.view])
            finding_id = compute_digest(frame_result.input_digest, *fields)[:12]
            return replace(finding, frame=frame_result.frame, view=frame_result.view, id=finding_id)

        ranked = sorted(findings, key=lambda finding: finding.rank, reverse=True)
        return replace(
            frame_result, findings=tuple(map(assign_id, ranked)), candidates=tuple(map(assign_id, candidates))
        )


def _has_changes(delivery: Delivery, frame: int) -> bool:
    """Return False for an unreadable result, which that view's own checker reports."""
    try:
        return find_changes(delivery.plate.read(frame).colour, delivery.result.read(frame).colour) is not None
    except InputError:
        return False


def _find_adjacent_holdouts(frame_masks: FrameMasks) -> Patch | None:
    """Return the holdout pixels within _HOLDOUT_RADIUS of their own wires."""
    masks = []
    for group, holdout in frame_masks.holdouts.items():
        if (hole := frame_masks.holes.get(group)) and (near := grow_mask(hole, _HOLDOUT_RADIUS, holdout.window)):
            masks.append(replace(near, pixels=near.pixels & (holdout.extract_window(near.window) > MIN_MATTE_VALUE)))
    return merge_masks(masks)


def _compute_coverage(mask: Patch, window: Window) -> float:
    return np.count_nonzero(mask.pixels) / (window.width * window.height)
