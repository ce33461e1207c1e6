"""The positions of a shot's other wires, which a tracked wire may cross but should not follow."""

from collections.abc import Sequence

import numpy as np

from unwire.imaging.window import Mask
from unwire.roto.tracking.centreline import Values
from unwire.roto.tracking.corridor import Band
from unwire.roto.tracking.outline import sample_vertices
from unwire.roto.tracking.report import LOW_CONFIDENCE_THRESHOLD
from unwire.shot import Spline, Wire, is_lost
from unwire.shot.animation import pose


class Claims:
    """Only artists' keys and confident tracked keys claim a line."""

    def __init__(self, wires: Sequence[Wire]) -> None:
        self._splines = [
            (wire, spline, {key.frame for key in spline.tracked if key.confidence < LOW_CONFIDENCE_THRESHOLD})
            for wire in wires
            if isinstance(spline := wire.source, Spline)
        ]

    def list_bands(self, frame: int) -> list[Band]:
        return [band for _, band in self._list_entries(frame)]

    def exclude_line(self, frame: int, points: Values) -> Claims:
        """Return the claims without the wires that run along `points` on `frame`: the artist has keyed both there."""
        shared = {wire.name for wire, band in self._list_entries(frame) if measure_overlap(points, [band]) > 0.6}
        return Claims([wire for wire, _, _ in self._splines if wire.name not in shared])

    def _list_entries(self, frame: int) -> list[tuple[Wire, Band]]:
        entries = []
        for wire, spline, uncertain_frames in self._splines:
            if frame in wire.lifetime and frame not in uncertain_frames and not is_lost(spline, frame):
                samples = sample_vertices(pose(spline, frame).outline, 8)
                entries.append((wire, Band(samples[:: 1 + len(samples) // 200, :2], float(samples[:, 2].mean()))))
        return entries


def measure_overlap(points: Values, bands: Sequence[Band]) -> float:
    """Return the fraction of `points` [n, 2] that `bands` cover."""
    return float(find_covered_points(points, bands).sum() / max(len(points), 1))


def find_covered_points(points: Values, bands: Sequence[Band]) -> Mask:
    is_covered = np.zeros(len(points), bool)
    for band in bands:
        starts, steps = band.points[:-1], np.diff(band.points, axis=0)
        relative = points[:, None] - starts
        fractions = ((relative * steps).sum(2) / (np.square(steps).sum(1) + 1e-9)).clip(0, 1)
        distances = np.square(relative - fractions[..., None] * steps).sum(2).min(1, initial=np.inf)
        is_covered |= distances <= (band.width / 2 + 1) ** 2
    return is_covered
