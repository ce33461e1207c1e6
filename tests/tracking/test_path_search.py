"""The parabola search of a wire that is mostly hidden."""

from types import SimpleNamespace

import numpy as np
import pytest

from unwire.roto.tracking.centreline import Centreline
from unwire.roto.tracking.path_search import find_taut_path

ARC = np.arange(150) + 0.5
OFFSETS = np.arange(-40.0, 41)
CURVATURE = 0.002


def find_path(seam_strength, curvature):
    """The first 40 rows show the wire. A seam curves away from its direction over the other rows."""
    corridor = SimpleNamespace(line=Centreline(np.array([[0.0, 0], [0, 150]])), arc=ARC, pitch=1.0, offsets=OFFSETS)
    seam = CURVATURE / 2 * (ARC - 20) ** 2
    gains = np.exp(-(((OFFSETS - seam[:, None]) / 1.5) ** 2)) * np.where(ARC < 40, 1, seam_strength)[:, None]
    return find_taut_path(corridor, gains, [(20, 0.0)], 0.3, curvature), seam


def test_straight_wire_does_not_bend_onto_a_faint_seam():
    path, _ = find_path(0.05, 0.0)
    assert np.abs(np.polyfit(ARC, path, 2)[0]) < 0.1 * CURVATURE


@pytest.mark.parametrize(("seam_strength", "curvature"), [(0.05, None), (0.05, CURVATURE), (1, 0.0)])
def test_curve_is_followed_if_it_matches_the_prior_or_has_strong_evidence(seam_strength, curvature):
    path, seam = find_path(seam_strength, curvature)
    assert np.abs(path - seam).max() < 1.5
