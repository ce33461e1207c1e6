"""`unwire find`, and the detection of wires on one frame."""

from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.tracking.scenes import SyntheticShot, SyntheticWire, make_curve, make_swing, render_frame, write_frame
from unwire.cli import find as find_command
from unwire.cli.main import app
from unwire.errors import InputError
from unwire.roto.tracking.detection import detect_wires
from unwire.roto.tracking.find import WireFinder, add_proposals
from unwire.shot import FrameRange, MatteSequence, Settings, Wire, load, save

WIRES = SyntheticWire(make_swing), SyntheticWire(lambda time: make_curve((330, -40), (280 - 3 * time, 260)), level=0.9)


def find_proposals(scene, **options):
    finder = WireFinder(scene.shot, scene.plate, thread_count=1, **options)
    scene.events = list(finder)
    return finder.list_proposals()


def run_find(*arguments):
    return CliRunner().invoke(app, ["find", *map(str, arguments)], catch_exceptions=False).output


@pytest.fixture
def shot_file(tmp_path):
    save(SyntheticShot(tmp_path, *WIRES, frames=2).shot, tmp_path / "a.unwire")
    return tmp_path / "a.unwire"


def test_proposals_cover_the_wires_on_every_frame(tmp_path):
    scene = SyntheticShot(tmp_path, *WIRES, frames=4)
    proposals = find_proposals(scene)
    assert [proposal.is_confident for proposal in proposals] == [True, True]
    assert scene.events[-1].done == scene.events[-1].total
    scene.shot = add_proposals(scene.shot, proposals)
    covered, area = scene.measure_coverage()
    assert covered > 0.99
    assert area < 2


def test_late_wire_is_tracked_backward_to_its_first_frame(tmp_path):
    scene = SyntheticShot(tmp_path, WIRES[0], frames=7, paint_scene=lambda _, time: np.full((300, 400), time < 3))
    [proposal] = find_proposals(scene)
    assert proposal.wire.lifetime == FrameRange(3, None)


def test_moving_wire_ranks_above_an_equal_line_in_the_set(tmp_path):
    def paint_scene(background, time):
        line = SyntheticWire(lambda _: make_curve((320 - time, -40), (320 - time, 260)))
        background[:] = render_frame(background, [line], time, grain=0)[0]

    wire = SyntheticWire(lambda time: make_curve((100 + 4 * time, -40), (100 + 4 * time, 250)))
    first, second = find_proposals(SyntheticShot(tmp_path, wire, frames=4, paint_scene=paint_scene))
    assert first.wire.source.keys[0].points[0].x < 200
    assert "moves against the background" in first.reason
    assert "moves against the background" not in second.reason
    assert second.is_confident


def test_declared_cut_separates_proposals(tmp_path):
    scene = SyntheticShot(tmp_path, WIRES[0], frames=2)
    scene.shot = replace(scene.shot, settings=Settings(cuts=(1,)))
    assert {proposal.wire.lifetime for proposal in find_proposals(scene)} == {FrameRange(None, 0), FrameRange(1, None)}


def test_wire_under_a_matte_is_not_proposed(tmp_path):
    scene = SyntheticShot(tmp_path, *WIRES, frames=1)
    write_frame(tmp_path / "matte.0000.exr", (WIRES[0].render_layer(0, scene.size)[..., :1] > 0).astype(np.float32))
    scene.shot = scene.shot.with_wire(Wire("matte", MatteSequence(tmp_path / "matte.####.exr")))
    [proposal] = find_proposals(scene)
    assert proposal.wire.source.keys[0].points[3].x > 270


def test_plate_without_wires_has_no_proposals(tmp_path):
    assert not find_proposals(SyntheticShot(tmp_path, frames=2))


def test_detections_lie_on_the_wires(tmp_path):
    detections = detect_wires(SyntheticShot(tmp_path, *WIRES, frames=1).plate, 0)[:2]
    for wire in WIRES:
        midpoint = wire.path(0)[48]
        assert min(np.hypot(*(midpoint - (point.x, point.y))) for item in detections for point in item.points) < 5


def test_find_adds_wires_once_and_respects_disabled_ones(shot_file):
    assert 'added "wire1", "wire2"' in run_find(shot_file)
    shot = load(shot_file)
    save(shot.with_wire(replace(shot.wires[0], enabled=False)), shot_file)
    assert "no unmarked wires found" in run_find(shot_file)
    assert len(load(shot_file).wires) == 2


def test_listed_proposals_can_be_accepted_by_name(shot_file, monkeypatch):
    events = []
    monkeypatch.setattr(find_command, "emit_event", lambda event_type, **fields: events.append(fields))
    before, proposals_file = shot_file.read_bytes(), shot_file.with_name("proposals.unwire")
    assert "confident" in run_find(shot_file, "--list", "--proposals", proposals_file)
    assert shot_file.read_bytes() == before
    assert [(row["name"], row["added"], row["last"]) for row in events[0]["proposals"]] == [
        ("wire1", False, 1),
        ("wire2", False, 1),
    ]
    for _ in range(2):
        run_find(shot_file, "--proposals", proposals_file, "--accept", "wire2")
    assert load(shot_file).wires == (replace(load(proposals_file).wire("wire2"), enabled=True),)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--frames", "50-60"], "holds no frames"),
        (["--accept", "wire1"], "--accept needs --proposals"),
        (["--proposals", "a.unwire"], "would overwrite"),
        (["--proposals", "plate.0000.exr"], "would overwrite"),
        (["--proposals", "missing/b.unwire"], "does not exist"),
        (["--threads", 0], "--threads must be"),
    ],
)
def test_invalid_input_is_rejected(shot_file, monkeypatch, options, message):
    monkeypatch.chdir(shot_file.parent)
    with pytest.raises(InputError, match=message):
        run_find(shot_file, *options)
