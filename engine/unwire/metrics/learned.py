"""LPIPS and VFID with user-supplied weights. PyTorch is imported on first use."""

import importlib.util
from collections import deque
from pathlib import Path

import cv2
import numpy as np

from unwire.errors import InputError, MachineError
from unwire.imaging.window import Floats
from unwire.metrics.pixels import compute_frechet_distance

CLIP_LENGTH = 16
CLIP_STRIDE = 4
"""Frames between the starts of consecutive VFID clips."""
PAPER_SIZE = (432, 240)


def _require_torch(metric: str) -> None:
    if not importlib.util.find_spec("torch"):
        raise MachineError(f"{metric} needs PyTorch; run `python install.py --train`")


class Lpips:
    def __init__(self, paths: list[Path]) -> None:
        _require_torch("LPIPS")
        from unwire.networks.lpips import PerceptualDistance

        self._network = PerceptualDistance(paths)

    def compute_distance(self, result: Floats, truth: Floats) -> float:
        return self._network(result.clip(0, 1), truth.clip(0, 1))


class Vfid:
    """Accumulates I3D features of clips of consecutive `frames`."""

    def __init__(self, path: Path, frames: list[int]) -> None:
        frame_set = set(frames)
        clip_ends = [last for last in frames if frame_set.issuperset(range(last - CLIP_LENGTH + 1, last))]
        self._clip_ends = set(clip_ends[::CLIP_STRIDE])
        if len(self._clip_ends) < 2:
            raise InputError(f"VFID needs at least {CLIP_LENGTH + CLIP_STRIDE} frames in a row")
        _require_torch("VFID")
        from unwire.networks.i3d import VideoFeatures

        self._network = VideoFeatures(path)
        self._recent: deque[Floats] = deque(maxlen=CLIP_LENGTH)
        self._features: list[list[Floats]] = []

    def add_frame(self, frame: int, result: Floats, truth: Floats) -> None:
        pair = [cv2.resize(x.clip(0, 1), PAPER_SIZE, interpolation=cv2.INTER_AREA) for x in (result, truth)]
        self._recent.append(np.stack(pair))
        if frame in self._clip_ends:
            self._features.append([self._network(clip) for clip in np.stack(self._recent, 1)])

    def compute_distance(self) -> float | None:
        return compute_frechet_distance(*np.stack(self._features, 1)) if len(self._features) > 1 else None
