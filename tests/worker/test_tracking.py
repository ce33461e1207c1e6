import numpy as np

from unwire.demo.scene import Scene
from unwire.shot import Key, Point, Shot, Spline, Wire
from unwire.worker.handlers import tracking
from unwire.worker.request_context import RequestContext
from unwire.worker.state import WorkerState


def test_cancelled_track_keeps_completed_frames(tmp_path):
    scene = Scene(480, 270)
    for frame in range(1001, 1006):
        scene.write(frame, tmp_path / f"a.{frame}.exr", tmp_path / "matte.exr")
    coverage = scene.render_frame(1001)[1]
    points = tuple(Point(float(np.flatnonzero(coverage[y] > 0.2)[0]) + 1, y, 4) for y in (15, 90, 165))
    shot = Shot(tmp_path / "a.####.exr", wires=(Wire("a", Spline((Key(1001, points),))),))
    steps = []
    reply = tracking.track_wire(
        RequestContext(WorkerState("cpu", 100), shot, lambda: len(steps) == 2, steps.append), "a", 1001, "forward"
    )
    assert [step["frame"] for step in steps] == [key.frame for key in reply["wires"][0].source.tracked] == [1002, 1003]
    assert not reply["problems"]
