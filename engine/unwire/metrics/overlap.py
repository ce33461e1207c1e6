"""Detection metrics: per-pixel overlap and per-frame AUC."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from unwire.imaging.window import Floats, Mask


class Overlap(NamedTuple):
    iou: float
    f1: float


def measure_overlap(predicted: Mask, truth: Mask) -> Overlap:
    """Return the IoU and F1 of the positive class. Both are 1 if both masks are empty."""
    intersection = int(np.count_nonzero(predicted & truth))
    union = int(np.count_nonzero(predicted | truth))
    return Overlap(intersection / union, 2 * intersection / (intersection + union)) if union else Overlap(1.0, 1.0)


def compute_auc(positives: Sequence[float] | Floats, negatives: Sequence[float]) -> float:
    """Return the area under the ROC curve: the probability that a positive outscores a negative. Ties count half."""
    sorted_negatives = np.sort(negatives)
    doubled_ranks = np.searchsorted(sorted_negatives, positives, "left") + np.searchsorted(
        sorted_negatives, positives, "right"
    )
    return float(doubled_ranks.mean() / (2 * len(sorted_negatives)))
