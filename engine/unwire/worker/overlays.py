"""The viewer's overlays, as unpremultiplied BGRA pixels."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from unwire.imaging.masks import merge_masks
from unwire.imaging.window import Patch, Pixels
from unwire.plates.samples import to_float
from unwire.qc.crops import colourise_heat_map
from unwire.qc.report_directory import ReportDirectory
from unwire.shot import Shot
from unwire.shot.settings import AUTO, REMOVE_ALL
from unwire.worker.viewport import ViewportRegion

# BGRA
_REPAIR_TINT = np.array([40, 40, 255, 128])
_HOLDOUT_TINT = np.array([255, 150, 40, 90])
_REFINED_TINT = np.array([200, 230, 40, 170])
_OPACITY_TINT = np.array([60, 235, 255, 255])
_RESTORE_TINT = np.array([255, 130, 215, 110])
_PAINT_TINT = np.array([220, 120, 255, 170])
# BGRA at each of _ERROR_LEVELS, which are 8-bit sRGB code values.
_ERROR_LEVELS = 3, 4, 7, 9
_ERROR_TINTS = np.array([[40, 210, 255, 0], [40, 210, 255, 110], [40, 180, 255, 190], [40, 40, 255, 220]])


def _disable_refinement(shot: Shot) -> Shot:
    """Return `shot` with each wire's hole set to its matte, dilated only by a numeric `grow`."""

    def convert_grow(grow: int | str | None) -> int | str | None:
        return 0 if grow == AUTO else grow

    return replace(
        shot,
        wires=tuple(replace(wire, removal=REMOVE_ALL, grow=convert_grow(shot.get_grow(wire))) for wire in shot.wires),
        overrides=tuple(replace(item, removal=None, grow=convert_grow(item.grow)) for item in shot.overrides),
    )


def _render_matte_overlay(region: ViewportRegion) -> Pixels:
    """Show the artist's matte. This overlay updates on each stroke and while scrubbing, so it runs no network."""
    masks = region.context.state.build_masks(_disable_refinement(region.context.shot), region.frame)
    holdouts = [(holdout, _HOLDOUT_TINT) for holdout in masks.holdouts.values()]
    return _tint_mattes(region, *holdouts, (masks.restore, _RESTORE_TINT), (masks.compute_repair_matte(), _REPAIR_TINT))


def _render_refined_overlay(region: ViewportRegion) -> Pixels:
    return _tint_mattes(region, (region.get_masks().compute_repair_matte(), _REFINED_TINT))


def _render_opacity_overlay(region: ViewportRegion) -> Pixels:
    opacity = region.get_masks().opacity
    return _tint_mattes(region, (opacity and replace(opacity, pixels=to_float(opacity.pixels)), _OPACITY_TINT))


def _tint_mattes(region: ViewportRegion, *tints: tuple[Patch | None, Pixels]) -> Pixels:
    """Draw each matte in its BGRA tint. Later mattes replace earlier ones."""
    pixels = np.zeros((*region.sample_coverage(None).shape, 4), np.uint8)
    for matte, tint in tints:
        coverage = region.sample_coverage(matte)
        covered = coverage > 0
        pixels[covered] = tint
        pixels[covered, 3] = coverage[covered] * tint[3]
    return pixels


def _render_error_overlay(region: ViewportRegion) -> Pixels:
    """Colour the expected error. A repair whose error is invisible is left uncovered."""
    error_map = region.get_preview().expected_error or Patch(np.zeros((0, 0), np.float32))
    error = region.sample_maximum(error_map.extract_window(region.window))
    pixels = np.zeros((*error.shape, 4), np.uint8)
    is_visible = error > _ERROR_LEVELS[0]
    pixels[is_visible] = np.column_stack(
        [np.interp(error[is_visible], _ERROR_LEVELS, tints) for tints in _ERROR_TINTS.T]
    )
    return pixels


def _render_paint_overlay(region: ViewportRegion) -> Pixels:
    mattes = []
    for repair in region.get_preview().repairs:
        if repair.paint_weight is not None:
            weights = np.zeros(repair.hole.pixels.shape, np.float32)
            weights[repair.y - repair.hole.y, repair.x - repair.hole.x] = repair.paint_weight
            mattes.append(replace(repair.hole, pixels=weights))
    return _tint_mattes(region, (merge_masks(mattes), _PAINT_TINT))


def _render_heat_overlay(region: ViewportRegion) -> Pixels:
    heat = ReportDirectory(Path(region.report_directory)).read_heat_map(region.frame, region.window).pixels
    heat = region.sample_maximum(heat)
    pixels = np.zeros((*heat.shape, 4), np.uint8)
    nonzero = heat > 0
    colours, opacity = colourise_heat_map(heat[nonzero])
    pixels[nonzero] = np.column_stack([colours[:, ::-1], 255 * opacity])
    return pixels


OVERLAYS: dict[str, Callable[[ViewportRegion], Pixels]] = {
    "matte overlay": _render_matte_overlay,
    "refined overlay": _render_refined_overlay,
    "opacity overlay": _render_opacity_overlay,
    "error overlay": _render_error_overlay,
    "paint overlay": _render_paint_overlay,
    "heat overlay": _render_heat_overlay,
}
