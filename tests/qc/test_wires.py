"""Leftover wire and damage, with a segmenter that is a plain ridge filter, so that no test depends on weights."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest

from tests.shots import FIRST_FRAME, assert_cli_succeeds, make_texture, run_cli, write_image
from unwire.imaging.window import Patch
from unwire.imaging.wire_maps import WireMaps
from unwire.qc import frame_checker
from unwire.qc.fixes import apply_fix, describe_fix
from unwire.qc.report_directory import ReportDirectory
from unwire.qc.run import QcOptions, run_qc
from unwire.qc.summary import group_findings, list_other_lines
from unwire.qc.wires.matte_lines import trace_matte
from unwire.shot import Holdout, Key, MatteSequence, Point, Shot, Spline, Wire, animation, save
from unwire.shot.overrides import Override

HEIGHT, WIDTH = 224, 192
FRAMES = range(FIRST_FRAME, FIRST_FRAME + 3)
MIDDLE = FRAMES[1]
ROWS, COLUMNS = np.indices((HEIGHT, WIDTH)) + 0.5


class RidgeSegmenter:
    """Finds bright, nearly vertical lines."""

    digest = "ridges"

    def segment_window(self, image):
        luma = cv2.GaussianBlur(image.pixels.mean(axis=2), (0, 0), 1, sigmaY=2)
        centreline = (2 * cv2.morphologyEx(luma, cv2.MORPH_TOPHAT, np.ones((1, 9))) - 0.2).clip(0)
        direction = np.stack([-np.ones_like(luma), np.zeros_like(luma)])
        return WireMaps(image.window, (2 * centreline).clip(0, 1), centreline, direction, np.full_like(luma, 7))


@pytest.fixture(autouse=True)
def use_ridge_segmenter(monkeypatch):
    monkeypatch.setattr(frame_checker, "load_bundled_segmenter", RidgeSegmenter)


def compute_opacity(x, rows=(0, 200)):
    return ((2.6 - np.abs(COLUMNS - x - 0.05 * ROWS)) / 1.6).clip(0, 1) * (rows[0] < ROWS) * (rows[1] > ROWS)


def get_wire_x(frame):
    return 50 + 4 * (frame - FIRST_FRAME)


class WireShot:
    """A wire that swings over a static scene. Each frame starts with an exact matte and a perfect result."""

    def __init__(self, directory, add_to_scene=lambda frame: 0 * ROWS):
        self.directory = directory
        self.plate, self.truth, self.mattes = {}, {}, {}
        for frame in FRAMES:
            grain = 0.004 * np.random.default_rng(frame).standard_normal((HEIGHT, WIDTH, 3))
            scene = 0.4 * make_texture(HEIGHT, WIDTH, size=4)
            scene = scene + add_to_scene(frame)[..., None] * (0.8 - scene)
            opacity = compute_opacity(get_wire_x(frame))
            self.plate[frame], self.truth[frame] = scene + opacity[..., None] * (0.8 - scene) + grain, scene + grain
            self.mattes[frame] = opacity > 0
            self.write_frame("plate", frame, self.plate[frame])
            self.repair_frame(frame, self.mattes[frame])
        self.shot = Shot(directory / "plate.####.exr", wires=(Wire("left", self.get_matte("matte")),))

    def get_matte(self, name):
        return MatteSequence(self.directory / f"{name}.####.exr")

    def write_frame(self, name, frame, pixels):
        write_image(self.directory / f"{name}.{frame}.exr", pixels.astype(np.float32))

    def repair_frame(self, frame, matte, hole=None, fill=None):
        hole = matte if hole is None else hole
        self.write_frame("matte", frame, matte)
        fill = self.truth[frame] if fill is None else fill
        self.write_frame("clean", frame, np.where(hole[..., None], fill, self.plate[frame]))

    def list_defects(self):
        options = QcOptions(detector=False, threads=1)
        self.report = run_qc(self.shot, self.directory / "clean.####.exr", self.directory / "qc", options)
        self.groups = group_findings(self.report)
        return [(group.state, group.worst.cause or group.worst.check, group.frames) for group in self.groups]


@pytest.fixture
def shot(tmp_path):
    return WireShot(tmp_path)


def test_a_loose_matte_in_which_only_the_wire_changes_has_no_findings(shot):
    for frame in FRAMES:
        loose = np.abs(COLUMNS - get_wire_x(frame) - 2 - 0.05 * ROWS) < 10
        shot.repair_frame(frame, loose, shot.mattes[frame])
    assert shot.list_defects() == []


def test_a_faint_ghost_on_every_frame_is_one_defect(shot):
    for frame in FRAMES:
        shot.repair_frame(frame, shot.mattes[frame], fill=0.9 * shot.truth[frame] + 0.1 * shot.plate[frame])
    assert shot.list_defects() == [("block", "ghost", "1001-1003")]
    assert describe_fix(shot.shot, shot.groups[0]) == "Add wire"
    assert apply_fix(shot.shot, shot.report, shot.groups[0]).wires[1].removal == "all"


@pytest.mark.parametrize("rows", [(170, 200), (90, 120)])
@pytest.mark.parametrize("cause", ["short", "unrepaired", "holdout", "restored"])
def test_a_stub_is_named_for_what_left_it(shot, cause, rows):
    stub = (rows[0] < ROWS) & (rows[1] > ROWS)
    hole = shot.mattes[MIDDLE] & ~stub
    shot.repair_frame(MIDDLE, hole if cause == "short" else shot.mattes[MIDDLE], hole)
    for frame in FRAMES:
        shot.write_frame("region", frame, stub & (frame == MIDDLE))
    if cause == "holdout":
        shot.shot = shot.shot.with_wire(replace(shot.shot.wires[0], holdout=Holdout(shot.get_matte("region"))))
    if cause == "restored":
        shot.shot = shot.shot.with_override(Override("hand", shot.get_matte("region"), restore=True))
    assert shot.list_defects() == [("block", cause, "1002")]
    worst = shot.groups[0].worst
    assert worst.wire == "left" and stub[worst.focus[::-1]] and abs(worst.box.height - 35) < 15
    assert (describe_fix(shot.shot, shot.groups[0]) is None) == (cause == "restored")


def test_the_plate_as_the_result_is_unrepaired(shot):
    for frame in FRAMES:
        shot.repair_frame(frame, shot.mattes[frame], fill=shot.plate[frame])
    assert shot.list_defects() == [("block", "unrepaired", "1001-1003")]


@pytest.mark.parametrize(("shift", "cause"), [(14, "offset"), (None, "dropped")])
def test_a_matte_that_slips_or_drops_out_is_the_fault(shot, shift, cause):
    matte = np.roll(shot.mattes[MIDDLE], shift, axis=1) if shift else 0 * ROWS > 0
    shot.repair_frame(MIDDLE, matte, fill=shot.plate[MIDDLE])
    assert shot.list_defects() == [("block", cause, "1002")]


def test_a_matte_over_half_of_the_wire_is_too_narrow(shot):
    shot.repair_frame(MIDDLE, shot.mattes[MIDDLE] & (get_wire_x(MIDDLE) + 0.05 * ROWS > COLUMNS))
    assert shot.list_defects() == [("block", "narrow", "1002")]


def test_a_second_wire_blocks_and_the_render_of_its_fix_passes(tmp_path):
    shot = WireShot(tmp_path, lambda frame: compute_opacity(get_wire_x(frame) + 70))
    assert shot.list_defects() == [("block", "unmarked", "1001-1003")]
    fixed = apply_fix(shot.shot, shot.report, shot.groups[0])
    assert [fixed.wires[1].active(frame) for frame in (1000, *FRAMES, 1004)] == [False, True, True, True, False]
    shot.shot = replace(fixed, wires=tuple(replace(wire, removal="all", grow=1) for wire in fixed.wires))
    save(replace(shot.shot, output=tmp_path / "clean.####.exr"), tmp_path / "shot.unwire")
    assert_cli_succeeds("render", tmp_path / "shot.unwire", "--overwrite", "--engine", "dobi")
    shot.list_defects()
    assert not [finding for finding in shot.report.findings if finding.check == "wire"]


def test_a_line_of_the_scene_is_listed_once_and_is_no_finding(tmp_path):
    shot = WireShot(tmp_path, lambda frame: compute_opacity(130))
    assert shot.list_defects() == []
    assert [line.frames for line in list_other_lines(shot.report)] == ["1001-1003"]
    assert len(json.loads((tmp_path / "qc/qc.json").read_text())["other_lines"]) == 1
    assert "Other lines" in (tmp_path / "qc/index.html").read_text("utf-8")


def test_a_rerun_decides_stored_candidates_as_the_first_run_did(tmp_path):
    shot = WireShot(tmp_path, lambda frame: compute_opacity(get_wire_x(frame) + 70))
    shot.list_defects()
    first = shot.report.frame_results
    shot.list_defects()
    assert shot.report.frame_results == first == ReportDirectory(tmp_path / "qc").load().frame_results


def test_a_feature_that_is_repainted_beyond_the_wire_is_damage(tmp_path):
    mouth = (np.abs(ROWS - 212) < 7) & (np.abs(COLUMNS - 66) < 14)
    shot = WireShot(tmp_path)
    for frame in FRAMES:
        shot.plate[frame] = np.where(mouth[..., None], [0.3, 0.01, 0.01], shot.plate[frame])
        shot.write_frame("plate", frame, shot.plate[frame])
        matte = np.abs(COLUMNS - get_wire_x(frame) - 0.05 * ROWS) < 6
        shot.repair_frame(frame, matte, matte if frame == MIDDLE else shot.mattes[frame])
    assert shot.list_defects()[0] == ("block", "repainted", "1002")
    assert mouth[shot.groups[0].worst.focus[::-1]]


def test_detail_that_appears_on_one_frame_of_the_repair_is_unsteady(shot):
    matte = np.abs(COLUMNS - get_wire_x(MIDDLE) - 0.05 * ROWS) < 3
    spot = np.hypot(ROWS - 100, COLUMNS - get_wire_x(MIDDLE) - 5) < 4
    shot.repair_frame(MIDDLE, matte & (ROWS < 200), fill=shot.truth[MIDDLE] * ~spot[..., None])
    assert ("warn", "unsteady", "1002") in shot.list_defects()


def test_accepting_one_frame_with_defect_accepts_all_of_them(shot):
    for frame in FRAMES:
        shot.repair_frame(frame, shot.mattes[frame], fill=0.6 * shot.truth[frame] + 0.4 * shot.plate[frame])
    shot.list_defects()
    accept = ["accept", shot.directory / "qc", shot.groups[0].worst.id, "--reason", "Behind the title"]
    assert run_cli(*accept) == 0
    assert sorted(state for state, _, _ in shot.list_defects()) == ["accepted", "block"]
    assert run_cli(*accept[:2], shot.groups[0].worst.id, *accept[3:], "--defect") == 0
    assert shot.list_defects() == [("accepted", "ghost", "1001-1003")]


def test_extending_a_spline_changes_only_the_frames_of_the_finding(shot):
    def create_key(frame, end):
        return Key(frame, tuple(Point(get_wire_x(frame) + 0.05 * y, y, 6) for y in (-10, end)))

    spline = Spline((create_key(999, 165), create_key(1005, 165)))
    shot.shot = replace(shot.shot, wires=(Wire("left", spline),))
    shot.repair_frame(MIDDLE, shot.mattes[MIDDLE] & (ROWS < 168))
    shot.list_defects()
    (group,) = (group for group in shot.groups if group.worst.cause == "short")
    assert describe_fix(shot.shot, group) == "Extend left"
    (wire,) = apply_fix(shot.shot, shot.report, group).wires
    ends = [animation.pose(wire.source, frame).outline[-1].y for frame in range(1000, 1005)]
    assert ends == pytest.approx([165, 165, 203, 165, 165], abs=6)


@pytest.mark.parametrize("seed", range(6))
def test_crossing_mattes_give_one_centreline_each(seed):
    rng = np.random.default_rng(seed)
    canvas = np.zeros((300, 300), np.uint8)
    angles = rng.uniform(0, np.pi) + np.array([0, rng.uniform(0.6, 1.5)])
    for direction in np.exp(1j * angles):
        ends = [(round(end.real), round(end.imag)) for end in 150 + 150j + 140 * direction * np.array([-1, 1])]
        cv2.line(canvas, *ends, 1, int(rng.integers(4, 10)))
    lines = trace_matte(Patch(canvas.view(bool), -150, -150))
    assert len(lines) == 2 and all(len(line.points) > 255 for line in lines)
    for line in lines:
        assert min(np.abs((line.points * np.exp(-1j * angle)).imag).mean() for angle in angles) < 1.5
