import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.roto.factories import (
    PLATE,
    draw_matte,
    import_wires,
    make_corner_points,
    make_geometry,
    make_points,
    make_rectangle,
    make_spline,
)
from unwire.errors import InputError
from unwire.roto.exporting import export_roto
from unwire.shot import (
    Attachment,
    Dab,
    Element,
    FrameRange,
    Holdout,
    Key,
    MatteSequence,
    Paint,
    Point,
    Shape,
    Spline,
    Stroke,
    TrackedKey,
    Wire,
    parse_ranges,
)

FRAMES = range(1, 8)
HORIZONTAL = make_spline((10, 50), (190, 50))


def make_sag(frame, count):
    return make_points(*((x, 20 + 4 * frame + 30 * np.sin(x / 70)) for x in np.linspace(10, 190, count)), feather=1)


def make_ring(feathers):
    angles = np.arange(len(feathers)) * 2 * np.pi / len(feathers)
    return [Point(100 + 30 * np.cos(t), 50 + 30 * np.sin(t), feather=f) for t, f in zip(angles, feathers, strict=True)]


STROKES = (
    Element(Stroke((Dab(20, 20, 0.3), Dab(90, 70), Dab(180, 30, 0.6)), 24, 0.3, 0.8)),
    Element(Stroke((Dab(100, 0), Dab(90, 99)), 16, 0.5), erase=True, lifetime=FrameRange(2, 3)),
    Element(Stroke((Dab(80, 60),), 30, 0.2), lifetime=FrameRange(3)),
)
# Each source with its per-pixel tolerance.
SOURCES = {
    "still": (make_spline((10, 20), (90, 70), (190, 30), feather=3, start_cap="square"), 0.001),
    "keyed": (Spline((Key(2, make_sag(0, 3), 0.5), Key(4, make_sag(9, 3), 1, "hold"), Key(6, make_sag(1, 3)))), 0.001),
    "reversed key": (Spline((Key(1, make_sag(0, 3)), Key(6, make_sag(9, 3)[::-1]))), 0.001),
    "tracked": (Spline((Key(3, make_sag(3, 5)),), [TrackedKey(f, make_sag(f, 9 + f), 1) for f in FRAMES]), 0.05),
    "shape": (
        Shape((Key(1, make_corner_points(9, 9, 50, 50, 3)), Key(7, make_corner_points(80, 20, 150, 90, 6)))),
        0.001,
    ),
    "tracked shape": (
        Shape((), tracked=[TrackedKey(f, make_corner_points(9 + 3 * f, 9, 50 + f * f, 50, 3), 1, 0.9) for f in FRAMES]),
        0.001,
    ),
    "inverted": (make_rectangle(50, 20, 150, 80, feather=-5, inverted=True), 0.001),
    "edge": (Shape((Key(1, make_corner_points(50, 20, 150, 80), edge=make_corner_points(30, 15, 150, 95)),)), 0.001),
    "uneven feather": (Shape((Key(1, make_ring([4, 5, 7, 9, 10, 9, 7, 5])),)), 0.1),
    "paint": (Paint(STROKES), 0.02),
}


def round_trip(wires, geometry=PLATE):
    return import_wires(export_roto(wires, geometry, FRAMES), geometry, FRAMES)


def measure_difference(before, after, geometry=PLATE):
    return max(
        np.abs(draw_matte(before, frame, geometry) - draw_matte(after, frame, geometry)).max() for frame in FRAMES
    )


@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize(
    "geometry", [PLATE, make_geometry(aspect=2, overscan=6, origin=(3, -9))], ids=["square", "anamorphic"]
)
def test_round_trip_preserves_the_matte(name, geometry):
    source, tolerance = SOURCES[name]
    wires = [Wire(name, source)]
    assert draw_matte(wires, 3, geometry).max() > 0.7
    assert measure_difference(wires, round_trip(wires, geometry), geometry) <= tolerance


@pytest.mark.parametrize("lifetime", [FrameRange(3), FrameRange(last=4), FrameRange(2, 5), FrameRange(4, 4)])
def test_round_trip_preserves_the_lifetime(lifetime):
    wire = Wire("a", SOURCES["keyed"][0], lifetime=lifetime)
    (reimported,) = round_trip([wire])
    assert reimported.lifetime == lifetime
    assert measure_difference(wire, reimported) < 0.001


def test_round_trip_preserves_attachments_and_the_gap_in_a_lifetime():
    spline = Spline((), [TrackedKey(frame, make_sag(frame, 5), 1) for frame in (1, 2, 5, 6, 7)])
    attachment = Attachment(make_rectangle(175, 25, 198, 50, feather=2), lifetime=FrameRange(2))
    wire = Wire("a", spline, lifetime=parse_ranges("1-2,5-end"), attachments=(attachment,))
    assert [draw_matte(wire, frame)[:, 195].sum() > 10 for frame in FRAMES] == [0, 1, 0, 0, 1, 1, 1]
    assert measure_difference(wire, round_trip([wire])) < 0.02


@pytest.mark.parametrize("frames", [(4,), (4, 5)])
def test_short_track_keeps_motion_blur(frames):
    wire = Wire("a", Spline((), [TrackedKey(f, make_sag(f, 5), 1) for f in frames]), lifetime=FrameRange(4, 4))
    assert measure_difference(wire, round_trip([wire])) < 0.001


def test_eraser_does_not_affect_other_wires():
    wires = [
        Wire("plain", HORIZONTAL),
        Wire("one", Paint(STROKES)),
        Wire("two", Paint((Element(HORIZONTAL), STROKES[1]))),
    ]
    reimported = {wire.name: wire for wire in round_trip(wires)}
    assert max(measure_difference(wire, reimported[wire.name]) for wire in wires) < 0.02


def test_holdout_is_subtracted_and_disabled_wire_is_hidden():
    masked = Wire("held", HORIZONTAL, holdout=Holdout(shapes=Paint((Element(make_rectangle(90, 0, 110, 99)),))))
    assert draw_matte(round_trip([masked, Wire("off", HORIZONTAL, enabled=False)]))[50, [50, 100]].tolist() == [1, 0]


def test_matte_sequences_and_lost_wires_are_reported_by_name():
    notes, sequence = [], MatteSequence(Path("m.#.exr"))
    export_roto([Wire("hair", HORIZONTAL, holdout=Holdout(sequence))], PLATE, FRAMES, notes.append)
    assert 'holdout of "hair"' in notes[0]
    with pytest.raises(InputError, match='"m" is a matte sequence'):
        export_roto([Wire("m", sequence)], PLATE, FRAMES)
    with pytest.raises(InputError, match='"t" is lost on frames 5-7'):
        export_roto([Wire("t", replace(HORIZONTAL, lost=(FrameRange(5),)))], PLATE, FRAMES)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.text('[]{}$"\\#;/= én微1a', min_size=1, max_size=8).filter(str.strip))
def test_names_are_escaped(name):
    text = export_roto([Wire(name, HORIZONTAL)], PLATE, FRAMES)
    assert not set("[]$") & set(re.sub(r"\\.", "", text))
    assert import_wires(text)[0].name == name
