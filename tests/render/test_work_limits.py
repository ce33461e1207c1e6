"""The frames and tiles that a render or preview reads and refines, which decide its latency and memory."""

import numpy as np
import pytest

from tests.shots import make_shot
from unwire.plates.plate import Plate
from unwire.render import open_shot, render
from unwire.render.job import _choose_cache_mb
from unwire.render.preview import Previewer
from unwire.runtime.refiner import MatteRefiner
from unwire.shot import Key, Point, Spline, Wire


def record_calls(monkeypatch, cls, name):
    calls, method = [], getattr(cls, name)
    monkeypatch.setattr(cls, name, lambda self, *arguments: calls.append(arguments) or method(self, *arguments))
    return calls


def open_test_shot(files, **settings):
    return open_shot(files.get_path("plate"), matte=files.get_path("matte"), output=files.get_path("clean"), **settings)


def test_draft_reads_five_frames_each_way_even_if_none_shows_the_background(tmp_path, monkeypatch):
    files = make_shot(tmp_path, 13, swing=0, pan=0)
    reads = record_calls(monkeypatch, Plate, "read")
    render(open_test_shot(files, quality="draft"), frames=[1007])
    assert sorted(frame for (frame,) in reads) == list(range(1002, 1013))


def test_preview_refines_only_the_tiles_that_an_edit_changed(tmp_path, monkeypatch):
    shot = open_test_shot(make_shot(tmp_path, 1, size=(320, 320)))
    edited = shot.with_wire(Wire("new", Spline((Key(1001, (Point(20, 10, 3), Point(20, 60, 3))),))))
    previewer = Previewer("cpu")
    previewer.repair_frame(shot, 1001)
    tiles = record_calls(monkeypatch, MatteRefiner, "refine_tile")
    actual = previewer.repair_frame(edited, 1001).colour.pixels
    assert len(tiles) == 1
    assert np.array_equal(actual, Previewer("cpu").repair_frame(edited, 1001).colour.pixels)


@pytest.mark.parametrize(("image_mb", "expected_mb"), [(12, 600), (53, 600), (120, 1081), (400, 2000)])
def test_default_cache_holds_nine_frames_within_size_limits(image_mb, expected_mb):
    assert _choose_cache_mb(image_mb * 10**6, "cpu") == expected_mb
