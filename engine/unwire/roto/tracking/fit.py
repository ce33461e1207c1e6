"""Refines a discrete path through a corridor into a smooth subpixel curve."""

import numpy as np

from unwire.imaging.window import Floats
from unwire.roto.tracking.centreline import Centreline, Values
from unwire.roto.tracking.corridor import Corridor
from unwire.roto.tracking.smoothing import STIFFNESSES, build_penalty, compute_basis, smooth_values

# The cost, in rows of full evidence, of each degree of freedom of the curve.
_COMPLEXITY_PENALTY = 2.0


class CurveFitter:
    """Fits splines of normal offset along a corridor's line.

    The offsets include the line's own integrated curvature, so the penalty smooths the wire and not the correction.
    Where there is no evidence, the curve keeps the line's shape in proportion to `shape_weight`.
    """

    def __init__(self, corridor: Corridor, shape_weight: float) -> None:
        self._corridor, line = corridor, corridor.line
        self._unrolled = line.unroll_curvature()
        self._row_splines, self._vertex_splines = (compute_basis(arc / line.length) for arc in (corridor.arc, line.arc))
        self._base = np.interp(corridor.arc, line.arc, self._unrolled)
        identity = np.eye(self._row_splines.shape[1])
        prior = (shape_weight + 1e-2) * (build_penalty(2) + 0.02 * build_penalty(1)) + 1e-4 * identity
        gram = self._vertex_splines.T @ self._vertex_splines
        self._prior_rhs = prior @ np.linalg.solve(gram, self._vertex_splines.T @ self._unrolled)
        # Without the last term, the curvature of a hidden part would drift from frame to frame.
        self._prior = prior + 0.3 * shape_weight * build_penalty(2)

    def fit_curve(self, scores: Floats, path: Values, row_weights: Values, is_taut: bool) -> tuple[Centreline, Values]:
        """Return the curve near `path` that maximises `scores` minus a complexity penalty, and its row offsets."""
        corridor, pitch = self._corridor, self._corridor.pitch
        candidates = path[:, None] + pitch * np.arange(-2.5, 2.51, 0.5)
        samples = corridor.sample_path(scores, candidates)
        peaks = samples.max(1)
        softmax = np.exp(6 * (samples - peaks[:, None]))
        targets = (softmax * candidates).sum(1) / softmax.sum(1)
        strength = np.minimum(peaks, smooth_values(samples[:, 4:7].max(1), 2) + 0.1).clip(0)
        strength = 2 * row_weights * (strength / pitch) ** 2
        if is_taut:
            # Where there is little evidence, the curve follows the parabola.
            targets = (strength * targets + 0.05 * path) / (strength + 0.05)
            strength = strength + 0.05
        best_score, best = -np.inf, np.zeros(0)
        for stiffness in STIFFNESSES[: 3 if is_taut else None]:
            weights = strength
            for tolerance in (4.0, 2.0, 1.2, 1.2):
                weighted = self._row_splines.T * weights
                data = weighted @ self._row_splines
                system = data + stiffness * build_penalty(3) + self._prior
                coefficients = np.linalg.solve(system, weighted @ (targets + self._base) + self._prior_rhs)
                offsets = self._row_splines @ coefficients - self._base
                weights = strength / (1 + ((targets - offsets) / (tolerance * pitch)) ** 2) ** 2
            evidence = corridor.sample_path(scores, offsets).clip(0) @ row_weights
            score = evidence - _COMPLEXITY_PENALTY * np.trace(np.linalg.solve(system, data))
            if score > best_score:
                best_score, best = score, coefficients
            # A slack wire that loses its last rows to a stiff curve loses more on each following frame.
            if evidence > (0.93 if is_taut else 0.99) * peaks.clip(0) @ row_weights:
                break
        points = corridor.line.sample_at(corridor.line.arc, self._vertex_splines @ best - self._unrolled)
        return Centreline(points), self._row_splines @ best - self._base
