"""The image checks report injected defects, and ignore real image features."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.qc.factories import HEIGHT, MIDDLE_FRAME, WIDTH, DeliveredShot
from tests.shots import FIRST_FRAME, assert_cli_succeeds, make_wire_mask, read_image, run_cli, write_image
from unwire.qc import run
from unwire.runtime.detector import Detector

CHECKS = {"blur": "blur", "no grain": "grain", "frozen": "frozen", "slip": "slip", "step": "colour", "sliver": "wire"}


@pytest.fixture
def shot(tmp_path):
    return DeliveredShot(tmp_path)


def test_ground_truth_has_no_findings(shot):
    assert shot.run_qc("--strict") == 0
    assert shot.report["passed"] and not shot.list_findings()


def test_a_render_passes(shot):
    assert_cli_succeeds(*shot.get_render_arguments(), "--overwrite")
    assert shot.run_qc() == 0


@pytest.mark.parametrize("defect", CHECKS)
def test_injected_defect_blocks_with_check_name_and_position(shot, defect):
    shot.inject_defect(defect)
    assert shot.run_qc("--frames", MIDDLE_FRAME) == 1
    assert (MIDDLE_FRAME, CHECKS[defect]) in shot.list_findings("block")
    finding = shot.get_finding(CHECKS[defect])
    (x, y), (left, top, width, height) = finding["focus"], finding["box"]
    assert shot.holes[MIDDLE_FRAME][y, x - 4 : x + 5].any() and left <= x < left + width and top <= y < top + height
    heat = read_image(shot.directory / f"qc/heat/heat.{MIDDLE_FRAME}.exr")
    assert heat.max() >= 0.5


@pytest.mark.parametrize(
    ("shift", "expected_text"), [((2, 0), "2 px right of"), ((-2, 0), "2 px left of"), ((0, 2), "2 px below")]
)
def test_slip_direction_is_reported_for_a_single_frame(tmp_path, shift, expected_text):
    shot = DeliveredShot(tmp_path, 1)
    shot.write_result(FIRST_FRAME, replace(shot.frames[FIRST_FRAME], shift_direction=shift).inject_defect("slip"))
    assert shot.run_qc() == 1
    assert expected_text in shot.get_finding("slip")["reason"]


def test_box_bounds_a_partial_defect(shot):
    shot.inject_defect("sliver", rows=slice(150, 200))
    assert shot.run_qc() == 1
    assert [(x["title"], x["frames"]) for x in shot.report["defects"]] == [("Wire left: streaks", str(MIDDLE_FRAME))]
    assert shot.get_finding("wire")["box"][1] > 100


def test_single_channel_colour_cast_blocks(shot):
    shot.write_result(
        MIDDLE_FRAME, np.where(shot.holes[MIDDLE_FRAME][..., None], [1, 1, 0.9], 1) * shot.truth[MIDDLE_FRAME]
    )
    assert shot.run_qc() == 1
    assert "darker in blue" in shot.get_finding("colour")["reason"]


def test_doubled_grain_blocks(shot):
    frame = shot.frames[MIDDLE_FRAME]
    shot.write_result(MIDDLE_FRAME, frame.truth + frame.hole[..., None] * (frame.truth - frame.grainless_truth))
    assert shot.run_qc() == 1
    assert "has more" in shot.get_finding("grain")["reason"]


def test_seamless_flicker_is_reported_only_on_the_defective_frame(tmp_path):
    shot = DeliveredShot(tmp_path, 5, thickness=14)
    depth = cv2.distanceTransform(shot.holes[1003].astype(np.uint8), cv2.DIST_L2, 5)
    modulation = np.sin(np.arange(HEIGHT) / 3)[:, None] * (depth - 1).clip(0, 4) / 12
    shot.write_result(1003, shot.truth[1003] * (1 + modulation[..., None]))
    assert shot.run_qc() == 1
    assert {frame for frame, check in shot.list_findings() if check == "flicker"} == {1003}


def test_attenuated_wire_blocks(shot):
    frame = shot.frames[MIDDLE_FRAME]
    shot.write_result(MIDDLE_FRAME, frame.truth + 0.3 * (frame.plate - frame.truth))
    assert shot.run_qc() == 1
    assert shot.get_finding("wire")["cause"] == "ghost"


def test_sliver_beside_a_narrow_matte_blocks(shot):
    frame = shot.frames[MIDDLE_FRAME]
    tight = frame.hole & np.roll(frame.hole, 4, axis=1)
    write_image(shot.get_path("matte", MIDDLE_FRAME), tight)
    shot.write_result(MIDDLE_FRAME, np.where(tight[..., None], frame.truth, frame.plate))
    assert shot.run_qc() == 1
    assert shot.get_finding("wire")["cause"] == "narrow"


def test_matte_offset_from_the_wire_blocks(shot):
    frame = shot.frames[MIDDLE_FRAME]
    offset_matte = np.roll(frame.hole, 14, axis=1)
    write_image(shot.get_path("matte", MIDDLE_FRAME), offset_matte)
    shot.write_result(MIDDLE_FRAME, np.where(offset_matte[..., None], frame.plate * 1.002, frame.plate))
    assert shot.run_qc() == 1
    assert "off the wire" in shot.get_finding("wire")["reason"]


def test_interior_of_a_wide_repair_is_compared_with_the_boundary(tmp_path):
    shot = DeliveredShot(tmp_path, thickness=90)
    assert shot.run_qc("--strict") == 0
    shot.inject_defect("no grain")
    assert shot.run_qc() == 1 and (MIDDLE_FRAME, "grain") in shot.list_findings()


def test_real_lines_and_edges_produce_no_findings(tmp_path):
    def add_features(image):
        width = image.shape[1]
        image[make_wire_mask(HEIGHT, width, 60, 2)] = 0.8
        image[make_wire_mask(HEIGHT, width, 112, 60)] *= 0.4
        image[make_wire_mask(HEIGHT, width, 80, 2, slope=1)] = 0.02
        return cv2.GaussianBlur(image, (0, 0), 0.7)

    shot = DeliveredShot(tmp_path, decorate=add_features)
    assert shot.run_qc("--strict") == 0


def test_only_the_later_of_two_identical_repairs_is_frozen(shot):
    shot.inject_defect("frozen")
    assert shot.run_qc() == 1
    assert {frame for frame, check in shot.list_findings() if check == "frozen"} == {MIDDLE_FRAME}


def test_static_plate_is_not_frozen(tmp_path):
    shot = DeliveredShot(tmp_path, 2)
    for name in ("plate", "matte", "clean"):
        shot.get_path(name, MIDDLE_FRAME).write_bytes(shot.get_path(name, FIRST_FRAME).read_bytes())
    assert shot.run_qc("--strict") == 0


def test_holdout_edge_passes_and_changes_under_the_holdout_block(shot):
    actor = make_wire_mask(HEIGHT, WIDTH, 105, 60)
    for number, frame in shot.frames.items():
        write_image(shot.get_path("plate", number), np.where(actor[..., None], 0.02, frame.plate))
        shot.write_result(number, np.where(actor[..., None], 0.02, frame.truth))
    write_image(shot.directory / "actor.exr", actor)
    assert shot.run_qc("--holdout", shot.directory / "actor.exr", "--strict") == 0
    shot.write_result(
        MIDDLE_FRAME, np.where((actor & ~shot.holes[MIDDLE_FRAME])[..., None], 0.02, shot.truth[MIDDLE_FRAME])
    )
    assert shot.run_qc("--holdout", shot.directory / "actor.exr") == 1
    assert (MIDDLE_FRAME, "outside") in shot.list_findings()


def test_changed_pixels_are_checked_without_a_matte(shot):
    arguments = ["qc", shot.get_path("plate"), shot.get_path("clean"), "-o", shot.directory / "qc", "--no-detector"]
    assert_cli_succeeds(*arguments)
    shot.inject_defect("blur")
    shot.write_result(FIRST_FRAME, shot.truth[FIRST_FRAME] * 1.1)
    assert run_cli(*arguments) == 1
    assert {(MIDDLE_FRAME, "blur"), (FIRST_FRAME, "outside")} <= shot.list_findings()


def test_a_worse_repair_scores_higher(shot):
    shot.run_qc()
    truth_score = shot.report["score"]
    shot.inject_defect("slip")
    shot.run_qc()
    assert shot.report["score"] > truth_score > 0


class FakeDetector:
    """A fake detector whose probability map is `compute_mask` of the current frame."""

    digest = "fake"
    device = "cpu"
    cuda_error = None

    def __init__(self, compute_mask):
        self.detect = lambda previous, current, following: compute_mask(current).astype(np.float32)


def test_the_detector_warns_and_never_blocks(shot, monkeypatch):
    for number, frame in shot.frames.items():
        # The lowest bit of the blue channel marks the repair for the fake detector.
        for name, pixels, bit in (("plate", frame.plate, 0), ("clean", frame.truth, frame.hole)):
            marked = pixels.astype(np.float16)
            marked.view(np.uint16)[..., 2] = marked.view(np.uint16)[..., 2] & 0xFFFE | bit
            write_image(shot.get_path(name, number), marked)
    detector = FakeDetector(lambda linear_rgb: linear_rgb[..., 2].astype(np.float16).view(np.uint16) & 1)
    monkeypatch.setattr(run, "Detector", lambda *_: detector)
    assert run_cli(*shot.get_qc_arguments()) == 0
    assert shot.list_findings() == shot.list_findings("warn") == {(frame, "detector") for frame in shot.frames}
    assert run_cli(*shot.get_qc_arguments(), "--strict") == 1


def test_uniform_detector_response_produces_no_findings(shot, monkeypatch):
    monkeypatch.setattr(run, "Detector", lambda *_: FakeDetector(lambda linear_rgb: np.ones(linear_rgb.shape[:2])))
    assert run_cli(*shot.get_qc_arguments(), "--strict") == 0


def test_bundled_detector_passes_ground_truth_and_detects_blur(shot):
    shot.inject_defect("blur", FIRST_FRAME + 2)
    run_cli(*shot.get_qc_arguments())
    first, _, last = (frame["detector"] for frame in shot.report["frames"])
    assert first < 0.2 < last and (FIRST_FRAME, "detector") not in shot.list_findings()
    assert shot.report["detector"] == Detector().digest
