import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.shots import assert_cli_succeeds, expect_cli_error, write_image
from unwire.metrics.mattes import Confusion


@pytest.fixture
def mattes(tmp_path):
    """In 10x10, the truth has 20 pixels. Frame 1 finds 15 of them and 10 others. Frame 2 is rightly empty."""
    truth, predicted = np.zeros((2, 100), np.float32)
    truth[:20], predicted[5:30], predicted[90:] = 1, 0.6, 0.4
    for frame, gain in ((1, 1), (2, 0)):
        write_image(tmp_path / f"found.{frame}.exr", gain * predicted.reshape(10, 10))
        write_image(tmp_path / f"truth.{frame}.exr", gain * truth.reshape(10, 10)[:2], display=(0, 0, 10, 10))
    return "evaluate", tmp_path / "found.#.exr", tmp_path / "truth.#.exr", "--segmentation"


def test_metrics_match_a_worked_example(mattes, capfd):
    assert_cli_succeeds(*mattes, "--json")
    report = json.loads(capfd.readouterr().out)
    expected = {"sensitivity": 0.75, "specificity": 0.875, "precision": 0.6, "f_measure": 2 / 3, "fpr": 0.125}
    assert report["frames"][0] == pytest.approx({"frame": 1, **expected, "fnr": 0.25, "mcc": 3**-0.5, "accuracy": 0.85})
    undefined = [name for name, value in report["frames"][1].items() if value is None]
    assert undefined == ["sensitivity", "precision", "f_measure", "fnr", "mcc"]
    assert (report["f_measure"], report["fpr"]) == pytest.approx((2 / 3, 10 / 180))


def test_text_output_omits_undefined_metrics(mattes, capfd):
    assert_cli_succeeds(*mattes)
    assert "frames      2\nsensitivity 0.7500" in capfd.readouterr().out
    assert_cli_succeeds(*mattes, "--frames", 2)
    lines = capfd.readouterr().out
    assert "F-measure" not in lines and "specificity 1.0000" in lines and "a matte is all 0" in lines


def test_incompatible_inputs_are_rejected(mattes, capfd, tmp_path):
    assert "takes only" in expect_cli_error(capfd, *mattes, "--detector")
    write_image(tmp_path / "found.2.exr", np.ones((5, 5)))
    assert "found.2.exr: frame 2: the matte is 5x5" in expect_cli_error(capfd, *mattes)
    (tmp_path / "truth.1.exr").unlink()
    assert "truth.1.exr: frame 1: the file is missing" in expect_cli_error(capfd, *mattes)


def test_empty_prediction_scores_0_and_large_counts_do_not_overflow():
    assert Confusion(fn=5, tn=5).compute_metrics()["f_measure"] == 0
    assert Confusion(tp=10**12, tn=10**13).compute_metrics()["mcc"] == pytest.approx(1)
    assert Confusion(fp=3, fn=4).compute_metrics()["mcc"] == -1


@settings(max_examples=20, deadline=None, derandomize=True, database=None)
@given(st.integers(0, 1000))
def test_mcc_is_the_correlation_and_f_the_harmonic_mean(seed):
    predicted, truth = np.random.default_rng(seed).random((2, 300)) < [[0.3], [0.6]]
    metrics = Confusion.from_masks(predicted, truth).compute_metrics()
    assert metrics["mcc"] == pytest.approx(np.corrcoef(predicted, truth)[0, 1])
    assert metrics["f_measure"] == pytest.approx(2 / (1 / truth[predicted].mean() + 1 / predicted[truth].mean()))
