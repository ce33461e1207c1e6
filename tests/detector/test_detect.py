"""The bundled detector, through its Python API and `unwire detect`."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.detector.factories import make_repaired_frames, write_repaired_shot
from tests.shots import assert_cli_succeeds, expect_cli_error, make_wire_mask, read_parts, write_image
from unwire.metrics.overlap import measure_overlap
from unwire.plates.colour import find_encoding
from unwire.runtime import raformer
from unwire.runtime.detector import Detector

TRUTH, CLEAN, HOLES = (np.array(part) for part in zip(*make_repaired_frames(), strict=True))


@pytest.fixture(scope="module")
def detector():
    return Detector()


def make_command(shot, *options, output="heat"):
    return ["detect", shot.get_path("clean"), "-o", shot.get_path(output), *options]


def test_detection_is_invariant_to_exposure_and_thread_count(detector):
    probability = detector.detect(*CLEAN)
    assert measure_overlap(probability > 0.5, HOLES[1]).iou > 0.8
    np.testing.assert_allclose(detector.detect(*CLEAN * 1000), probability, atol=1e-3)
    with ThreadPoolExecutor(3) as pool:
        assert np.array_equal(detector.detect(*CLEAN, pool.map), probability)


def test_untouched_frames_and_real_lines_are_not_detected(detector):
    wired = TRUTH * np.where(make_wire_mask(120, 150, 60, 3), 0.3, 1).astype(np.float32)[..., None]
    for frames in (TRUTH, wired, 0 * TRUTH, 0 * TRUTH + 0.5):
        assert (detector.detect(*frames) > 0.5).mean() < 0.005


def test_nan_and_inf_do_not_spread(detector):
    frames = CLEAN.copy()
    frames[1, 10:14, 10:30], frames[0, 60, 70], frames[2, 100, 20, 1] = np.nan, np.inf, -1e38
    probability = detector.detect(*frames)
    assert np.isfinite(probability).all() and not probability[10:14, 10:30].any()
    assert measure_overlap(probability > 0.5, HOLES[1]).iou > 0.8
    assert not detector.detect(*frames * np.nan).any()


@pytest.mark.parametrize("size", [(1, 1), (5, 130), (97, 40)])
def test_detect_accepts_any_frame_size(detector, size):
    probability = detector.detect(*TRUTH[:, : size[0], : size[1]])
    assert probability.shape == size and ((probability >= 0) & (probability <= 1)).all()


def test_output_has_each_source_frames_windows(tmp_path):
    shot = write_repaired_shot(tmp_path, origin=(-7, 11), display=(0, 0, 200, 160))
    write_image(shot.get_path("clean", 1003), CLEAN[2, 20:, :100], origin=(-7, 31), display=(0, 0, 200, 160))
    assert_cli_succeeds(*make_command(shot, "--frames", "1002-1003"))
    assert sorted(shot.read_file_bytes("heat")) == [1002, 1003]
    for frame, hole in ((1002, HOLES[1]), (1003, HOLES[2, 20:, :100])):
        ((actual, channels),), ((expected, _),) = (read_parts(shot.get_path(name, frame)) for name in ("heat", "clean"))
        assert all(np.array_equal(actual[window], expected[window]) for window in ("dataWindow", "displayWindow"))
        assert list(channels) == ["A"] and measure_overlap(channels["A"] > 0.5, hole).iou > 0.7


@pytest.mark.parametrize(("name", "encoding", "kind"), [("still.dpx", "log", "uint16"), ("still.png", "sRGB", "uint8")])
def test_detect_reads_log_and_srgb_stills(tmp_path, name, encoding, kind):
    write_image(tmp_path / name, find_encoding(encoding).from_linear(CLEAN[1], 3), kind=kind)
    assert_cli_succeeds("detect", tmp_path / name, "-o", tmp_path / "heat.exr")
    assert measure_overlap(read_parts(tmp_path / "heat.exr")[0][1]["A"] > 0.5, HOLES[1]).iou > 0.7


def test_detect_overwrites_only_earlier_detect_outputs(tmp_path, capfd):
    shot = write_repaired_shot(tmp_path)
    mattes = shot.read_file_bytes("matte")
    assert "pass --overwrite" in expect_cli_error(capfd, *make_command(shot, output="matte"))
    assert "one of the inputs" in expect_cli_error(capfd, *make_command(shot, "--overwrite", output="clean"))
    assert shot.read_file_bytes("matte") == mattes
    assert_cli_succeeds(*make_command(shot, "--overwrite", "--frames", "1001", output="matte"))
    assert_cli_succeeds(*make_command(shot, "--frames", "1001", output="matte"))
    assert shot.read_file_bytes("matte")[1001] != mattes[1001]


def test_invalid_input_is_rejected_before_writing(tmp_path, capfd):
    shot = write_repaired_shot(tmp_path)
    assert "frame 1004: the file is missing" in expect_cli_error(capfd, *make_command(shot, "--frames", "1003-1004"))
    assert "not a MumPy model" in expect_cli_error(
        capfd, *make_command(shot, "--model", raformer.BUNDLED_MODEL_PATHS["final"])
    )
    assert "EXR sequence" in expect_cli_error(capfd, "detect", shot.get_path("clean"), "-o", tmp_path / "heat.####.png")
    shot.get_path("clean", 1003).write_bytes(b"not a picture")
    assert "clean.1003.exr: frame 1003" in expect_cli_error(capfd, *make_command(shot))
    assert not shot.read_file_bytes("heat")


def test_detect_runs_without_pytorch(tmp_path):
    shot = write_repaired_shot(tmp_path)
    script = "import sys; sys.modules['torch'] = sys.modules['onnx'] = None; from unwire.cli.main import main; main()"
    subprocess.run([sys.executable, "-c", script, *make_command(shot, "--frames", "1001")], check=True)
    assert list(shot.read_file_bytes("heat")) == [1001]
