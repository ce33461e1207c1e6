"""Files written by Nuke and Mocha. Expected values were computed independently of this code, but not by Nuke."""

import numpy as np
import pytest

from tests.roto.factories import draw_matte, get_vertex_position, import_wires, make_geometry
from tests.shared import get_shared_path
from unwire.errors import InputError
from unwire.roto.exporting import export_roto
from unwire.roto.importing import import_roto
from unwire.shot import pose

HEIGHT = 1152
PLATE = make_geometry(2048, HEIGHT)

# The wire count, and a frame on which some wires are visible.
IMPORTED = {
    "nuke/animated_bezier.nk": (2, 36),
    "nuke/animated_runlength.nk": (2, 3),
    "nuke/bspline.nk": (1, 1),
    "nuke/crlf_shapes_and_strokes.nk": (4, 1),
    "nuke/legacy_animtree_animated.nk": (1, 67),
    "nuke/legacy_animtree_bspline.nk": (2, 15),
    "nuke/open_spline_width20.nk": (1, 1),
    "nuke/open_splines.nk": (4, 12),
    "nuke/paint_strokes_lifetime.nk": (3, 8),
    "nuke/roto_in_node_graph.nk": (1, 1),
    "nuke/static_bezier.nk": (1, 1081),
    "nuke/tracked_layer.nk": (1, 1100),
    "nuke/tracked_layer_lifetime.nk": (2, 1154),
    "other/shake_shape.ssf": (1, 3),
}
REJECTED = {
    "nuke/animated_ellipse_views.nk": r'"RotoPaint2/Ellipse1" \(it subtracts',
    "nuke/open_spline_expressions.nk": r'"Roto_CheckDir/OpenSpline1" \(a point is an expression',
    "nuke/transform_expressions.nk": r'RectangleCusped1" \(.*expression.*BezierCusped1" \(.*expression',
}


def import_sample(name, frames, *names):
    return import_roto(get_shared_path(f"samples/{name}"), PLATE, frames, names)


def approx_y_up(x, y):
    return pytest.approx((x, HEIGHT - y), abs=0.01)


def test_every_sample_is_listed():
    result = {
        f"{directory}/{path.name}"
        for directory in ("nuke", "other")
        for path in get_shared_path(f"samples/{directory}").iterdir()
    }
    assert result == IMPORTED.keys() | REJECTED.keys()


@pytest.mark.parametrize("name", IMPORTED)
def test_sample_round_trip_preserves_the_matte(name):
    count, frame = IMPORTED[name]
    geometry = make_geometry(3200, 1600) if "animtree_animated" in name or "runlength" in name else PLATE
    frames = range(frame - 2, frame + 3)
    wires = import_roto(get_shared_path(f"samples/{name}"), geometry, frames)
    reimported = import_wires(export_roto(wires, geometry, frames), geometry, frames)
    assert len(wires) == count
    assert [wire.name for wire in reimported] == [wire.name for wire in wires]
    before, after = (draw_matte(sources, frame, geometry) for sources in (wires, reimported))
    # The one shape of static_bezier.nk has two points and no area.
    assert before.any() or "static" in name
    assert np.abs(before - after).max() <= 1 / 16


@pytest.mark.parametrize("name", REJECTED)
def test_unsupported_sample_is_rejected_with_shape_and_reason(name):
    with pytest.raises(InputError, match=REJECTED[name]):
        import_sample(name, range(1, 11))


def test_open_spline_reference_values():
    start, end = pose(import_sample("nuke/open_spline_width20.nk", [1])[0].source, 1).outline[:2]
    midpoint = np.add(start[:2], end[:2]) / 2 + np.add(start[6:], end[4:6]) * 3 / 8
    assert (start[:2], end[:2], tuple(midpoint)) == (
        approx_y_up(112.7, 210),
        approx_y_up(294, 871.5),
        approx_y_up(185.134, 594.473),
    )
    assert start.width == end.width == 20


def test_tracked_layer_reference_values():
    (wire,) = import_sample("nuke/tracked_layer.nk", range(1001, 1101), "t1/Ellipse1")
    assert [get_vertex_position(wire, f) for f in (1020, 1001, 1100)] == [
        approx_y_up(1332, 614.2),
        approx_y_up(1339.286, 633.235),
        approx_y_up(1470.168, 567.407),
    ]


def test_smooth_key_reference_values():
    (wire,) = import_sample("nuke/animated_bezier.nk", range(1, 37), "Roto11/Bezier1")
    assert [get_vertex_position(wire, f) for f in (23, 12, 30)] == [
        approx_y_up(1607.72, 531.557),
        approx_y_up(1532.532, 444.491),
        approx_y_up(1578.199, 418.721),
    ]


def test_bspline_reference_values():
    start, end = pose(import_sample("nuke/bspline.nk", [1])[0].source, 1).outline[5:7]
    control = 2 * np.add(start[:2], start[6:]) - np.add(end[:2], end[4:6])
    assert (start[:2], tuple(control)) == (approx_y_up(139.69, 74.351), approx_y_up(157.851, 62.182))
