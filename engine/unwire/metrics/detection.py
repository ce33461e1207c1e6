"""Evaluates the detector on a repaired sequence (positives, located by a matte) and its ground truth (negatives)."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from unwire.metrics.degradation import Degradation
from unwire.metrics.evaluation import SequenceName, open_pair
from unwire.metrics.overlap import compute_auc, measure_overlap
from unwire.plates.frame_triplets import iterate_frame_triplets
from unwire.plates.matte import MIN_MATTE_VALUE, Matte
from unwire.plates.samples import threshold_samples
from unwire.runtime.detector import Detector

THRESHOLD = 0.5


class DetectionScore(NamedTuple):
    """`iou` and `f1` are None for an empty matte. `result` and `truth` are mean probabilities over the frame."""

    frame: int
    iou: float | None
    f1: float | None
    result: float
    truth: float


class DetectorEvaluation:
    """Validates its inputs on construction. Exhaust `steps`, then call `summary`. The detector gets no matte."""

    def __init__(
        self,
        result: SequenceName,
        truth: SequenceName,
        matte: Matte,
        detector: Detector,
        *,
        frames: list[int] | None = None,
        colourspace: str | None = None,
        layer: str | None = None,
        degradation: Degradation | None = None,
    ) -> None:
        *self._plates, self.frames = open_pair(result, truth, matte, frames, colourspace, layer)
        self._matte = matte
        self._detector = detector
        self._degradation = degradation or Degradation()
        self.scores: list[DetectionScore] = []

    def steps(self, map_function: Callable[..., Iterable[Any]] = map) -> Iterator[DetectionScore]:
        """Yield each frame's score. `map_function` may be a thread pool's `map`."""
        frames = self.frames[len(self.scores) :]
        results, truths = (
            iterate_frame_triplets(plate, frames, self._degradation.degrade_frame) for plate in self._plates
        )
        for (frame, geometry, result), (*_, truth) in zip(results, truths, strict=True):
            result_map, truth_map = (self._detector.detect(*triplet, map_function) for triplet in (result, truth))
            matte = self._matte.read_frame(frame, geometry).extract_window(geometry.data)
            hole = threshold_samples(matte, MIN_MATTE_VALUE)
            iou, f1 = measure_overlap(result_map > THRESHOLD, hole) if hole.any() else (None, None)
            self.scores.append(DetectionScore(frame, iou, f1, float(result_map.mean()), float(truth_map.mean())))
            yield self.scores[-1]

    def summary(self) -> dict[str, float | None]:
        """Return means over the repaired frames, and the AUC of those frames against all ground truth frames."""
        repaired = [(score.iou, score.f1, score.result) for score in self.scores if score.iou is not None]
        if not repaired:
            return dict.fromkeys(("miou", "f1", "frame_auc"))
        ious, f1s, means = np.array(repaired).T
        truth_means = [score.truth for score in self.scores]
        return {"miou": float(ious.mean()), "f1": float(f1s.mean()), "frame_auc": compute_auc(means, truth_means)}
