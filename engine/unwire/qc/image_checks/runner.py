"""Run every image check on one frame's repair."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from unwire.imaging.masks import get_mask_bounds
from unwire.imaging.window import Floats, Patch, Window
from unwire.inpainting.tiles import layout_tiles
from unwire.qc.findings import Finding, Severity, get_box_centre
from unwire.qc.image_checks.detection import DetectorResponse
from unwire.qc.image_checks.frame_pair import FramePair
from unwire.qc.image_checks.motion import (
    TemporalResidual,
    align_neighbour,
    measure_freeze,
    measure_temporal_residual,
    measure_unsteady_detail,
)
from unwire.qc.image_checks.pooling import Defect, find_worst_defect, group_connected_tiles
from unwire.qc.image_checks.rules import RULES
from unwire.qc.image_checks.score import estimate_error
from unwire.qc.image_checks.seams import measure_colour_step, measure_seam
from unwire.qc.image_checks.texture import compare_texture, measure_fine_detail
from unwire.qc.image_checks.tile_sample import TileSample
from unwire.runtime.detector import Detector


@dataclass(frozen=True)
class ImageCheckResult:
    """See FrameResult. `heat` ranges from 0 to 1, and is 0.5 where a check is at its threshold."""

    findings: list[Finding]
    heat: Patch
    score: float | None
    detector_score: float | None
    focus: tuple[int, int]


def run_image_checks(
    pair: FramePair, repair: Patch, before: FramePair | None, after: FramePair | None, detector: Detector | None
) -> ImageCheckResult:
    """Check `repair`. `before` and `after` are the adjacent frames, or None outside the take."""
    windows = layout_tiles(repair)
    centres = np.array([window.centre for window in windows])
    boxes = [get_mask_bounds(repair.extract_window(window)).translate_by(window.x, window.y) for window in windows]
    measurements = measure_tiles(pair, windows, before, after)
    errors, areas = measurements.pop("error").T
    heat = Patch(np.zeros(repair.pixels.shape, np.float16), repair.x, repair.y)
    detector_score = None
    if detector:
        response = DetectorResponse(detector, (before or pair, pair, after or pair), windows)
        measurements["detector"] = response.measurements[:, None]
        detector_score = response.median
        for window, excess in zip(windows, response.maps, strict=True):
            _update_heat_map(heat, repair, window, excess * (0.5 / RULES["detector"].warn_limit))
    findings = []
    for name, defect in _find_defects(measurements, centres):
        for index in defect.tiles.tolist() if name != "detector" else ():
            _update_heat_map(heat, repair, windows[index], min(1, defect.strength - 0.5))
        if defect.strength >= 1:
            rule = RULES[name]
            box = functools.reduce(Window.union_with, (boxes[index] for index in defect.tiles))
            severity: Severity = "block" if defect.is_blocking and rule.can_block else "warn"
            reason = rule.format_reason(defect.measurement, defect.column)
            focus = get_box_centre(boxes[defect.tiles[0]])
            findings.append(
                Finding(rule.check, severity, reason, box, round(defect.strength, 2), focus, cause=rule.cause)
            )
    score = round(float(np.sqrt(np.average(errors**2, weights=areas))), 2) if areas.any() else None
    return ImageCheckResult(findings, heat, score, detector_score, get_box_centre(boxes[int(errors.argmax())]))


def measure_tiles(
    pair: FramePair, windows: list[Window], before: FramePair | None, after: FramePair | None
) -> dict[str, Floats]:
    """Return [tiles, columns] for each rule name, and each tile's estimated error and area under "error"."""
    measurements = defaultdict(list)
    details = []
    neighbours = [other for other in (before, after) if other]
    for window in windows:
        tile = TileSample(pair, window)
        details.append(measure_fine_detail(tile))
        # A frame is frozen if it repeats either neighbour. It flickers only if it differs from both.
        frozen = np.fmax.reduce([np.nan, *(measure_freeze(tile, x, is_previous=x is before) for x in neighbours)])
        aligned = [align_neighbour(tile, other) for other in neighbours]
        residuals = [measure_temporal_residual(tile, neighbour) for neighbour in aligned]
        residual = TemporalResidual(*np.fmin.reduce([TemporalResidual(), *residuals]))
        error = estimate_error(tile, details[-1], residual), tile.inside.sum()
        temporal = {"frozen": [frozen], "flicker": [residual.flicker], "error": error}
        temporal["unsteady"] = [measure_unsteady_detail(tile, aligned)]
        values = temporal | measure_colour_step(tile) | measure_seam(tile)
        for name, measurement in values.items():
            measurements[name].append(measurement)
    centres = np.array([window.centre for window in windows])
    return {name: np.array(rows) for name, rows in measurements.items()} | compare_texture(details, centres)


def _find_defects(measurements: dict[str, Floats], centres: Floats) -> Iterator[tuple[str, Defect]]:
    """Yield (rule name, defect) for each defect above half its threshold."""
    for component in group_connected_tiles(centres):
        blocked = set[str]()
        for name, rule in RULES.items():
            if name in measurements and blocked.isdisjoint(rule.suppressed_by):
                defect = find_worst_defect(rule, measurements[name], centres, component)
                if defect and defect.strength > 0.5:
                    blocked |= {name} if defect.is_blocking else set()
                    yield name, defect


def _update_heat_map(heat: Patch, repair: Patch, window: Window, level: Floats | float) -> None:
    """Raise `heat` to at least `level` where `repair` overlaps `window`."""
    overlap = window.intersect_with(heat.window)
    levels = (repair.extract_window(window) * level)[overlap.get_slices_in(window)]
    part = heat.pixels[overlap.get_slices_in(heat.window)]
    np.maximum(part, levels, out=part, casting="unsafe")
