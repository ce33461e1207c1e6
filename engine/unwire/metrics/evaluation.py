"""Evaluates a repaired sequence against ground truth, one frame at a time."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from unwire.errors import InputError
from unwire.imaging.window import Floats, Mask, Window
from unwire.metrics.learned import Lpips, Vfid
from unwire.metrics.pixels import compute_boxed_psnr, compute_mse, compute_psnr, compute_rmse, compute_ssim
from unwire.plates.colour import SRGB, find_encoding
from unwire.plates.matte import MIN_MATTE_VALUE, Matte
from unwire.plates.plate import Plate
from unwire.plates.samples import threshold_samples

SequenceName = str | os.PathLike[str]
_MAX_VALUE = 1e9
"""Keeps squared errors finite. It exceeds the sRGB encoding of any half float."""


class FrameScore(NamedTuple):
    """A metric is None if the frame has no hole or previous frame, or if its weights were not given."""

    frame: int
    psnr: float
    psnr_star: float | None
    hole_psnr: float | None
    ssim: float
    flicker: float | None
    lpips: float | None
    rmse: float
    hole_rmse: float | None


class _FrameError(NamedTuple):
    frame: int
    error: Floats
    hole: Mask


def open_pair(
    result: SequenceName,
    truth: SequenceName,
    matte: Matte | None,
    frames: list[int] | None,
    colourspace: str | None,
    layer: str | None,
) -> tuple[Plate, Plate, list[int]]:
    """Return both plates and the frames to score. Raises InputError unless their frames and sizes match `matte`."""
    result_plate, truth_plate = (Plate(name, colourspace=colourspace, layer=layer) for name in (result, truth))
    frames = truth_plate.require_frames(result_plate.require_frames(frames or list(result_plate.frames)))
    for frame in frames:
        actual, expected = result_plate.read_geometry(frame), truth_plate.read_geometry(frame)
        if actual.data != expected.data:
            cause = f"the result is {actual.data}, and the truth is {expected.data}"
            raise InputError(cause, result_plate.sequence.get_path(frame), frame)
        if matte:
            matte.validate_frame(frame, expected)
    return result_plate, truth_plate, frames


class Evaluation:
    """Validates its inputs on construction. Exhaust `steps`, then call `summary`."""

    def __init__(
        self,
        result: SequenceName,
        truth: SequenceName,
        matte: Matte | None = None,
        *,
        frames: list[int] | None = None,
        colourspace: str | None = None,
        layer: str | None = None,
        lpips_weights: list[Path] | None = None,
        vfid_weights: Path | None = None,
    ) -> None:
        self._result, self._truth, self.frames = open_pair(result, truth, matte, frames, colourspace, layer)
        self._matte = matte
        self._lpips = Lpips(lpips_weights) if lpips_weights else None
        self._vfid = Vfid(vfid_weights, self.frames) if vfid_weights else None
        self.scores: list[FrameScore] = []
        self._hole_errors: list[tuple[float, int]] = []
        self._flicker_errors: list[tuple[float, int]] = []

    def steps(self) -> Iterator[FrameScore]:
        previous: _FrameError | None = None
        for frame in self.frames[len(self.scores) :]:
            actual, expected, window = self._read_images(frame)
            error = actual - expected
            hole = self._read_hole(frame, window)
            frame_mse = compute_mse(error)
            hole_mse = _record_mse(self._hole_errors, error[hole])
            flicker_mse = None
            if previous and previous.frame == frame - 1 and previous.error.shape == error.shape:
                overlap = hole & previous.hole
                flicker_mse = _record_mse(self._flicker_errors, error[overlap] - previous.error[overlap])
            previous = _FrameError(frame, error, hole)
            if self._vfid:
                self._vfid.add_frame(frame, actual, expected)
            self.scores.append(
                FrameScore(
                    frame=frame,
                    psnr=compute_psnr(frame_mse),
                    psnr_star=compute_boxed_psnr(error, hole),
                    hole_psnr=None if hole_mse is None else compute_psnr(hole_mse),
                    ssim=compute_ssim(actual, expected),
                    flicker=None if flicker_mse is None else compute_rmse(flicker_mse),
                    lpips=self._lpips.compute_distance(actual, expected) if self._lpips else None,
                    rmse=compute_rmse(frame_mse),
                    hole_rmse=None if hole_mse is None else compute_rmse(hole_mse),
                )
            )
            yield self.scores[-1]

    def summary(self) -> dict[str, float | None]:
        """Return means over frames, as in the paper, except that hole metrics and `flicker` pool all pixels."""

        def compute_mean(name: str) -> float | None:
            values = [value for score in self.scores if (value := getattr(score, name)) is not None]
            return float(np.mean(values)) if values else None

        return {
            "psnr": compute_mean("psnr"),
            "psnr_star": compute_mean("psnr_star"),
            "hole_psnr": compute_psnr(_pool_mse(self._hole_errors)) if self._hole_errors else None,
            "ssim": compute_mean("ssim"),
            "rmse": compute_mean("rmse"),
            "hole_rmse": compute_rmse(_pool_mse(self._hole_errors)) if self._hole_errors else None,
            "flicker": compute_rmse(_pool_mse(self._flicker_errors)) if self._flicker_errors else None,
            "lpips": compute_mean("lpips"),
            "vfid": self._vfid.compute_distance() if self._vfid else None,
        }

    def _read_images(self, frame: int) -> tuple[Floats, Floats, Window]:
        """Return result and truth in unclamped sRGB, and their window. Both are 0 where the truth is not finite."""
        result, truth = self._result.read(frame).colour, self._truth.read(frame).colour
        actual = self._result.encoding.to_linear(result.pixels)
        expected = self._truth.encoding.to_linear(truth.pixels)
        invalid_mask = ~np.isfinite(expected)
        actual[invalid_mask] = expected[invalid_mask] = 0
        if not np.isfinite(actual).all():
            raise InputError("has NaN or Inf where the truth has none", self._result.sequence.get_path(frame), frame)
        srgb = find_encoding(SRGB)
        actual, expected = (np.clip(srgb.from_linear(x, 3), -_MAX_VALUE, _MAX_VALUE) for x in (actual, expected))
        return actual, expected, truth.window

    def _read_hole(self, frame: int, window: Window) -> Mask:
        if not self._matte:
            return np.zeros((window.height, window.width), bool)
        matte = self._matte.read_frame(frame, self._truth.read_geometry(frame))
        return threshold_samples(matte.extract_window(window), MIN_MATTE_VALUE)


def _record_mse(records: list[tuple[float, int]], errors: Floats) -> float | None:
    """Append the mean square and size of `errors` to `records`, and return the former. Return None if empty."""
    if not errors.size:
        return None
    records.append((compute_mse(errors), errors.size))
    return records[-1][0]


def _pool_mse(records: list[tuple[float, int]]) -> float:
    return sum(mean * count for mean, count in records) / sum(count for _, count in records)


def evaluate(result: SequenceName, truth: SequenceName, matte: SequenceName | None = None) -> dict[str, float | None]:
    """Return the summary metrics of all frames of `result`. `Evaluation` has more options and per-frame scores."""
    evaluation = Evaluation(result, truth, Matte(matte) if matte else None)
    for _ in evaluation.steps():
        pass
    return evaluation.summary()
