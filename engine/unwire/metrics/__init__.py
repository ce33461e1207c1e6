"""Metrics of a repair or a matte against ground truth. See docs/evaluate.md."""

from unwire.metrics.evaluation import Evaluation, FrameScore, evaluate
from unwire.metrics.mattes import MatteEvaluation, MatteScore

__all__ = ["Evaluation", "FrameScore", "MatteEvaluation", "MatteScore", "evaluate"]
