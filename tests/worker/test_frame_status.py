import shutil
from dataclasses import replace

from unwire.demo.scene import Scene
from unwire.render import render
from unwire.shot import Key, Point, Settings, Shot, Spline, Wire
from unwire.worker.frame_status import FOREIGN, RENDERED, STALE, FrameStatusReader

SPLINE = Spline((Key(1, (Point(30, 2, 2), Point(30, 34, 2))),))


def test_stereo_frame_is_rendered_only_if_every_view_is(tmp_path):
    Scene(64, 36).write(1, tmp_path / "left.0001.exr", tmp_path / "matte.exr")
    shutil.copy(tmp_path / "left.0001.exr", tmp_path / "right.0001.exr")
    wires = tuple(Wire(view, SPLINE, view=view) for view in ("left", "right"))
    shot = Shot(
        tmp_path / "%V.####.exr", output=tmp_path / "out/%V.####.exr", wires=wires, settings=Settings(engine="dobi")
    )

    def get_state(shot):
        return FrameStatusReader(shot, None).get_state(1)

    assert get_state(shot) is None
    render(shot, device="cpu")
    assert get_state(shot) == RENDERED
    assert get_state(shot.with_wire(replace(wires[1], grow=5))) == STALE
    (tmp_path / "out/right.0001.exr").unlink()
    assert get_state(shot) == STALE
    shutil.copy(tmp_path / "right.0001.exr", tmp_path / "out")
    assert get_state(shot) == FOREIGN


def test_output_of_another_plate_is_foreign(tmp_path):
    for frame, name in enumerate(("a", "b")):
        Scene(64, 36).write(frame, tmp_path / f"{name}.0001.exr", tmp_path / "matte.exr")
    wires = (Wire("wire", SPLINE),)
    shot = Shot(
        tmp_path / "a.####.exr", output=tmp_path / "out.####.exr", wires=wires, settings=Settings(engine="dobi")
    )
    render(shot, device="cpu")
    assert FrameStatusReader(replace(shot, plate=tmp_path / "b.####.exr"), None).get_state(1) == FOREIGN
