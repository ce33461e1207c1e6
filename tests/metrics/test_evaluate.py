import json
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from tests.training.factories import make_panning_frames, write_images
from unwire.cli.main import app
from unwire.errors import InputError
from unwire.metrics import Evaluation, evaluate
from unwire.metrics.pixels import compute_frechet_distance, compute_ssim
from unwire.plates.matte import Matte

seeded = settings(max_examples=20, deadline=None, derandomize=True, database=None)


@pytest.fixture
def shot(tmp_path):
    """A diagonal hole of 20 pixels in 40x40, which is 10 steps too bright, then 10 too dark, then 10 too bright."""
    truth, matte = np.full((3, 40, 40, 3), 100, np.uint8), np.zeros((3, 40, 40), np.uint8)
    matte[:, range(20), range(20)] = 255
    result = np.where(matte[..., None], np.uint8([110, 90, 110])[:, None, None, None], truth)
    images = {"result": result, "truth": truth, "matte": matte}
    return [write_images(tmp_path / f"{name}.%04d.png", frames, 1) for name, frames in images.items()]


def test_metrics_match_a_worked_example(shot):
    hole = 20 * np.log10(255 / 10)
    metrics = evaluate(*shot)
    assert metrics["hole_psnr"] == pytest.approx(hole, abs=0.01)
    assert metrics["psnr_star"] == pytest.approx(hole + 10 * np.log10(400 / 20), abs=0.01)
    assert metrics["psnr"] == pytest.approx(hole + 10 * np.log10(1600 / 20), abs=0.01)
    assert metrics["flicker"] == pytest.approx(20, abs=0.01)
    assert (metrics["hole_rmse"], metrics["rmse"]) == pytest.approx((10, 10 * (20 / 1600) ** 0.5), abs=0.01)
    assert 0.9 < metrics["ssim"] < 1


def test_frames_that_are_not_neighbours_have_no_flicker(shot):
    evaluation = Evaluation(*shot[:2], Matte(shot[2]), frames=[1, 3])
    assert [score.frame for score in evaluation.steps()] == [1, 3]
    assert evaluation.summary()["flicker"] is None


def test_the_command_prints_lines_or_json(shot):
    lines = CliRunner().invoke(app, ["evaluate", shot[1], shot[1]]).output
    assert "PSNR       100.00 dB" in lines
    assert "RMSE       0.00" in lines
    assert "they need --matte" in lines
    report = json.loads(CliRunner().invoke(app, ["evaluate", *shot[:2], "--matte", shot[2], "--json"]).output)
    assert [frame["flicker"] is None for frame in report["frames"]] == [True, False, False]


def test_scoring_needs_no_pytorch(shot):
    code = f"import sys, unwire.metrics as m; m.evaluate(*{shot!r}); sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_linear_result_is_compared_with_8_bit_truth_in_srgb(tmp_path):
    codes = make_panning_frames(1, size=32).clip(20)
    result = write_images(tmp_path / "result.%04d.exr", ((codes / 255 + 0.055) / 1.055) ** 2.4)
    assert evaluate(result, write_images(tmp_path / "truth.%04d.png", codes))["psnr"] > 80


def test_highlights_are_not_clamped_and_nan_counts_only_in_the_result(tmp_path):
    linear_rgb = np.full((1, 16, 16, 3), 8.0)
    bright, brighter = (write_images(tmp_path / f"{gain}x.%04d.exr", gain * linear_rgb) for gain in (1, 2))
    assert evaluate(bright, brighter)["psnr"] < 10
    linear_rgb[0, 3, 3] = np.nan
    with_nan = write_images(tmp_path / "nan.%04d.exr", linear_rgb, 0)
    assert evaluate(bright, with_nan)["psnr"] == 100
    with pytest.raises(InputError, match=r"nan\.0000\.exr: frame 0: has NaN"):
        evaluate(with_nan, bright)


def test_missing_frame_or_size_mismatch_is_rejected(shot, tmp_path):
    with pytest.raises(InputError, match="frame 1: the result is 40x40, and the truth is 32x32"):
        Evaluation(shot[0], write_images(tmp_path / "small.%04d.png", make_panning_frames(3, size=32), 1))
    (tmp_path / "truth.0002.png").unlink()
    with pytest.raises(InputError, match=r"truth\.0002\.png: frame 2: the file is missing"):
        Evaluation(*shot[:2])


@seeded
@given(st.integers(0, 1000))
def test_ssim_matches_reference_formula(seed):
    a, b = np.random.default_rng(seed).random((2, 11, 11, 1), np.float32)
    gaussian = np.exp(-(np.arange(-5, 6) ** 2) / 4.5)
    weights = np.outer(gaussian, gaussian).ravel()
    mean_a, mean_b = (np.average(x.ravel(), weights=weights) for x in (a, b))
    (aa, ab), (_, bb) = np.cov(a.ravel(), b.ravel(), aweights=weights, ddof=0)
    expected = (2 * mean_a * mean_b + 1e-4) * (2 * ab + 9e-4) / ((mean_a**2 + mean_b**2 + 1e-4) * (aa + bb + 9e-4))
    assert compute_ssim(a, b) == pytest.approx(expected, abs=1e-6)


@seeded
@given(st.integers(0, 1000), st.integers(2, 12))
def test_frechet_distance_matches_reference_formula(seed, samples):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(0, 1, (samples, 5)), rng.normal(1, 2, (samples + 3, 5))
    first, second = np.cov(a.T), np.cov(b.T)
    root = np.sqrt(np.linalg.eigvals(first @ second).real.clip(0)).sum()
    expected = np.square(a.mean(0) - b.mean(0)).sum() + np.trace(first + second) - 2 * root
    assert compute_frechet_distance(a, b) == pytest.approx(expected, abs=1e-4)
    assert compute_frechet_distance(a, a) == pytest.approx(0, abs=1e-9)
