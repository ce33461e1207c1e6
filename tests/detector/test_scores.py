"""`unwire evaluate --detector`."""

import json

import numpy as np
import pytest

from tests.detector.factories import write_repaired_shot
from tests.shots import assert_cli_succeeds, expect_cli_error, write_image
from unwire.metrics.degradation import add_gaussian_noise
from unwire.metrics.overlap import compute_auc, measure_overlap


@pytest.fixture
def shot(tmp_path):
    return write_repaired_shot(tmp_path)


def make_command(shot, *options):
    return ["evaluate", shot.get_path("clean"), shot.get_path("truth"), "--matte", shot.get_path("matte"), *options]


def run_evaluate(capfd, shot, *options):
    capfd.readouterr()
    assert_cli_succeeds(*make_command(shot, "--detector", "--json", *options))
    return json.loads(capfd.readouterr().out)


def test_metrics_match_known_values():
    assert measure_overlap(np.array([1, 1, 1, 0, 0], bool), np.array([0, 1, 1, 1, 0], bool)) == pytest.approx(
        (2 / 4, 4 / 6)
    )
    assert compute_auc([0.9, 0.5], [0.1, 0.5, 0.7]) == pytest.approx(4.5 / 6)
    noisy = add_gaussian_noise(np.full((200, 200, 3), 0.5, np.float32), 20, np.random.default_rng(0))
    assert noisy.std() == pytest.approx(0.05, rel=0.02)


def test_scores_match_detect_output_and_skip_empty_mattes(shot, capfd):
    write_image(shot.get_path("matte", 1003), np.zeros_like(shot.holes[1003]))
    assert_cli_succeeds("detect", shot.get_path("clean"), "-o", shot.get_path("heat"))
    ious = [measure_overlap(shot.read("heat", frame)[..., 0] > 0.5, shot.holes[frame]).iou for frame in (1001, 1002)]
    scores = run_evaluate(capfd, shot)
    assert scores["miou"] == pytest.approx(np.mean(ious), abs=0.002)
    assert scores["f1"] > scores["miou"] and scores["frame_auc"] == 1
    assert scores["frames"][2]["iou"] is None


def test_degradation_and_switches_change_the_scores(shot, capfd):
    changes = [[], ["--jpeg", 50], ["--noise", 15], ["--without", "dwti"], ["--without", "spatial"]]
    scores = [run_evaluate(capfd, shot, "--frames", 1002, *change) for change in changes]
    assert len({score["frames"][0]["result"] for score in scores}) == len(changes)
    assert scores[2]["miou"] < scores[0]["miou"]


def test_invalid_options_are_rejected(shot, capfd):
    assert "need --detector" in expect_cli_error(capfd, *make_command(shot, "--jpeg", 70))
    assert "needs --matte" in expect_cli_error(capfd, *make_command(shot)[:3], "--detector")
    assert "--jpeg must be from 1 to 100" in expect_cli_error(capfd, *make_command(shot, "--detector", "--jpeg", 0))
    assert "spatial, middle, temporal, dwti" in expect_cli_error(
        capfd, *make_command(shot, "--detector", "--without", "swin")
    )
