"""The score: a no-reference estimate of the repair error."""

import cv2
import numpy as np

from unwire.qc.image_checks.motion import TemporalResidual
from unwire.qc.image_checks.texture import FineDetail
from unwire.qc.image_checks.tile_sample import TileSample

_OFFSET = 0.3  # tones


def estimate_error(tile: TileSample, detail: FineDetail, residual: TemporalResidual) -> float:
    """Return the estimated RMS error of `tile`, in tones.

    It increases with the motion residual, the fine detail, and the fraction that stays occluded. The exponents were
    fitted to the true error of renders of the training clips.
    """
    if not tile.inside.any():
        return 0.0
    rms, occluded = residual.rms, residual.occluded
    if np.isnan(rms):
        # Without an adjacent frame, assume 1 px of motion.
        gradients = cv2.magnitude(cv2.Sobel(tile.luma, -1, 1, 0), cv2.Sobel(tile.luma, -1, 0, 1))[tile.inside] / 8
        rms, occluded = np.sqrt(np.mean(gradients**2)), 0.5
    beside = (detail.side_min[:3] + detail.side_max[:3]) / 2
    detail_level = np.nan_to_num(beside if tile.sides else detail.inside[:3]).mean()
    return float(2.07 * (rms + _OFFSET) ** 0.48 * (detail_level + _OFFSET) ** 0.49 * (1.03 - occluded) ** -0.23)
