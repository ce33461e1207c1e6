"""The overlays of the artist's matte, the refined matte and the wire's opacity."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from tests.shots import make_texture
from tests.worker.test_images import render_rgba, write_shot
from unwire.render import holes
from unwire.shot import Key, Point, Settings, Spline, Wire
from unwire.worker.state import WorkerState

LOOSE_WIRE = Wire("loose", Spline((Key(1, (Point(60, -10, 16), Point(60, 100, 16))),)))
ROWS, WIRE_COLUMNS = slice(20, 70), slice(59, 62)


def write_wire_shot(directory, removal="wire"):
    """Write a bright 3-pixel wire on a texture, under a 16-pixel matte."""
    linear_rgb = make_texture(90, 120)
    linear_rgb[:, WIRE_COLUMNS] = 0.8
    return write_shot(directory, linear_rgb, wires=(LOOSE_WIRE,), settings=Settings(removal=removal))


def render_alpha(state, shot, kind):
    return render_rgba(state, shot, f"{kind} overlay")[ROWS, :, 3]


@pytest.fixture
def state():
    return WorkerState("cpu", 100)


@pytest.fixture
def refine_matte():
    with mock.patch.object(holes, "refine_matte", wraps=holes.refine_matte) as spy:
        yield spy


def test_refined_matte_and_opacity_follow_wire_and_share_one_refiner_run(state, tmp_path, refine_matte):
    shot = write_wire_shot(tmp_path)
    matte, refined, opacity = (render_alpha(state, shot, kind) for kind in ("matte", "refined", "opacity"))
    assert refined[:, WIRE_COLUMNS].all()
    assert np.count_nonzero(refined) < 0.8 * np.count_nonzero(matte)
    assert opacity[:, WIRE_COLUMNS].mean() > 3 * opacity[:, 52:55].mean()
    assert not opacity[:, :40].any()
    assert ((render_rgba(state, shot, "matte")[ROWS, :, 0] > 0) == (refined > 0)).all()
    assert refine_matte.call_count == 1


@pytest.mark.parametrize("removal", ["auto", "wire"])
def test_matte_overlay_shows_drawn_matte_without_running_refiner(state, tmp_path, refine_matte, removal):
    shot = write_wire_shot(tmp_path, "all").with_wire(replace(LOOSE_WIRE, removal=removal))
    matte = render_alpha(state, shot, "matte")
    assert matte[:, 52:68].all()
    assert not matte[:, :50].any()
    assert not refine_matte.called


def test_removal_all_has_no_opacity_and_refined_matte_equals_matte(state, tmp_path):
    shot = write_wire_shot(tmp_path, "all")
    assert ((render_alpha(state, shot, "refined") > 0) == (render_alpha(state, shot, "matte") > 0)).all()
    assert not render_alpha(state, shot, "opacity").any()
