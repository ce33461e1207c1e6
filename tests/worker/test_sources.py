"""What supplied a previewed repair."""

from dataclasses import replace

import numpy as np
import pytest

from tests.shots import read_parts
from tests.worker.test_images import FULL_WINDOW, create_context
from unwire.imaging.window import Geometry, Window
from unwire.plates.write import write_exr
from unwire.render import render
from unwire.render.pixel_sources import SOURCE_KINDS
from unwire.shot import Key, Point, Settings, Shot, Spline, Wire
from unwire.worker.handlers import attention
from unwire.worker.state import WorkerState

WIRE_COLUMNS = {1: 40, 2: 60, 3: 80}
DISPLAY_WINDOW = FULL_WINDOW.translate_by(10, 20)


@pytest.fixture(scope="module")
def state():
    return WorkerState("cpu", 100)


@pytest.fixture(scope="module")
def plate(tmp_path_factory):
    """A white wire that moves over a static texture, in a format whose origin is not 0, 0."""
    directory = tmp_path_factory.mktemp("plate")
    background = np.random.default_rng(0).uniform(0.1, 0.3, (30, 40)).astype(np.float32).repeat(3, 0).repeat(3, 1)
    for frame, column in WIRE_COLUMNS.items():
        pixels = background.copy()
        pixels[:, column - 1 : column + 1] = 1
        geometry = Geometry(DISPLAY_WINDOW, DISPLAY_WINDOW)
        write_exr(directory / f"a.000{frame}.exr", dict.fromkeys("RGB", pixels), geometry, {})
    return directory / "a.####.exr"


def create_shot(plate, columns, **settings):
    keys = tuple(Key(frame, (Point(x, -5, 4), Point(x, 95, 4))) for frame, x in columns.items())
    return Shot(plate, wires=(Wire("a", Spline(keys)),), settings=Settings(0, shutter=0, removal="all", **settings))


def get_main_source_kind(state, shot, frame):
    (outline,) = attention.get_attention(create_context(state, shot), frame)["outlines"]
    x, _, kinds = np.array(outline).T
    assert np.abs(x + 0.5 - WIRE_COLUMNS[frame]).max() < 5
    return SOURCE_KINDS[np.bincount(kinds).argmax()]


@pytest.mark.parametrize("engine", ["raformer", "dobi"])
def test_outline_and_spot_name_the_frames_that_show_the_background(state, plate, engine):
    shot = create_shot(plate, WIRE_COLUMNS, engine=engine)
    assert [get_main_source_kind(state, shot, frame) for frame in (3, 1)] == ["earlier", "later"]
    context = create_context(state, shot)
    spot = attention.get_spot_sources(context, 1, 45, 50.5, radius=8)["spot"]
    assert spot["position"] == (41.5, 50.5)
    assert sum(spot["weights"]) > 0.7
    assert np.abs(np.subtract(spot["samples"], spot["position"])).max() < 1.5
    assert attention.get_spot_sources(context, 1, 100, 50, radius=8) == {}


def test_untracked_wire_is_previewed_without_donors_which_would_copy_it(state, plate):
    shot = create_shot(plate, {2: WIRE_COLUMNS[2]})
    assert get_main_source_kind(state, shot, 2) == "generated"
    assert all(len(tile.stack) == 1 for tile in state.get_preview(shot, 2, lambda: False).tiles)
    assert attention.get_spot_sources(create_context(state, shot), 2, 60, 50, radius=8)["excluded"] == []

    tracked = create_shot(plate, WIRE_COLUMNS)
    with_new_wire = tracked.with_wire(replace(create_shot(plate, {2: 10}).wires[0], name="new"))
    spots = (attention.get_spot_sources(create_context(state, with_new_wire), 2, x, 50, 8)["spot"] for x in (10, 60))
    assert [bool(spot["weights"]) for spot in spots] == [False, True], "other wires keep their donors"


def test_attention_record_holds_the_expected_error_of_the_preview(state, plate, tmp_path):
    shot = replace(create_shot(plate, WIRE_COLUMNS), output=tmp_path / "clean.####.exr")
    render(shot, frames=[2], attention=tmp_path / "attention.####.exr", device="cpu", threads=1)
    [(header, channels)] = read_parts(tmp_path / "attention.0002.exr")
    window = Window(*map(int, header["dataWindow"][0]), *channels["A"].shape[::-1])
    expected = state.get_preview(shot, 2, lambda: False).expected_error.extract_window(window)
    assert expected.any()
    assert channels["error.expected"] == pytest.approx(expected, rel=1e-2)
