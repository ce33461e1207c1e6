"""Evaluates a matte against ground truth, with the metrics of the ADSR-DOBI paper."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from unwire.imaging.window import Geometry, Mask
from unwire.metrics.evaluation import SequenceName
from unwire.plates.image import read_header
from unwire.plates.matte import Matte
from unwire.plates.samples import threshold_samples
from unwire.plates.sequence import Sequence

THRESHOLD = 0.5


class Confusion(NamedTuple):
    """Pixel counts of true positives, false positives, false negatives and true negatives."""

    tp: int = 0
    fp: int = 0
    fn: int = 0
    tn: int = 0

    @classmethod
    def from_masks(cls, predicted: Mask, truth: Mask) -> Confusion:
        tp = int(np.count_nonzero(predicted & truth))
        fp, fn = (int(np.count_nonzero(mask)) - tp for mask in (predicted, truth))
        return cls(tp, fp, fn, truth.size - tp - fp - fn)

    def compute_metrics(self) -> dict[str, float | None]:
        """Return the metrics by name. A metric is None if its denominator is 0."""
        tp, fp, fn, tn = self
        fractions = {
            "sensitivity": (tp, tp + fn),
            "specificity": (tn, tn + fp),
            "precision": (tp, tp + fp),
            "f_measure": (2 * tp, 2 * tp + fp + fn),
            "fpr": (fp, fp + tn),
            "fnr": (fn, fn + tp),
            "mcc": (tp * tn - fp * fn, math.sqrt((tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))),
            "accuracy": (tp + tn, sum(self)),
        }
        return {name: dividend / divisor if divisor else None for name, (dividend, divisor) in fractions.items()}


class MatteScore(NamedTuple):
    frame: int
    sensitivity: float | None
    specificity: float | None
    precision: float | None
    f_measure: float | None
    fpr: float | None
    fnr: float | None
    mcc: float | None
    accuracy: float | None


class MatteEvaluation:
    """Validates its inputs on construction. Exhaust `steps`, then call `summary`. `frames` defaults to `result`'s."""

    def __init__(self, result: SequenceName, truth: Matte, frames: list[int] | None = None) -> None:
        self._result = Matte(result)
        self._truth = truth
        self.frames = frames or Sequence.parse(result).list_frames()
        self.scores: list[MatteScore] = []
        self._total = Confusion()
        for frame in self.frames:
            geometry = self._read_geometry(frame)
            for matte in (self._result, truth):
                matte.validate_frame(frame, geometry)

    def steps(self) -> Iterator[MatteScore]:
        for frame in self.frames[len(self.scores) :]:
            geometry = self._read_geometry(frame)
            # Count over the display window, because a matte's data window is often only its bounding box.
            masks = (
                threshold_samples(matte.read_frame(frame, geometry).extract_window(geometry.display), THRESHOLD)
                for matte in (self._result, self._truth)
            )
            counts = Confusion.from_masks(*masks)
            self._total = Confusion(*(a + b for a, b in zip(self._total, counts, strict=True)))
            self.scores.append(MatteScore(frame, **counts.compute_metrics()))
            yield self.scores[-1]

    def summary(self) -> dict[str, float | None]:
        """Return the metrics of all pixels pooled, so that a frame without the object adds only its false positives."""
        return self._total.compute_metrics()

    def _read_geometry(self, frame: int) -> Geometry:
        display = read_header(self._truth.get_path(frame), frame).parts[0].geometry.display
        return Geometry(display, display)
