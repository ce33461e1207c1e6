"""Overrides: the restore matte, local settings and excluded references, and the frames that each makes stale."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.roto.factories import make_rectangle
from tests.shots import make_shot, read_parts, write_image
from unwire.errors import InputError
from unwire.imaging.masks import dilate_mask
from unwire.imaging.window import Patch
from unwire.render import FrameDone, open_shot, render, render_steps, write_mattes
from unwire.render.fill_layers import plan_layers
from unwire.render.override_regions import DrawnOverride
from unwire.render.preview import Previewer
from unwire.shot import Dab, Element, FrameRange, MatteSequence, Override, Paint, Stroke, TrackedKey

FRAME = 1003
HEIGHT, WIDTH = 64, 128
TOP = np.s_[:24]
BOTTOM = np.s_[24:]


def make_region(left=-10, top=-10, right=WIDTH + 10, bottom=24):
    return Paint((Element(make_rectangle(left, top, right, bottom)),))


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return make_shot(tmp_path_factory.mktemp("overrides"), 5, grain=0.01)


@pytest.fixture(scope="module")
def shot(files):
    return open_shot(files.get_path("plate"), matte=files.get_path("matte"), removal="all", grow=0)


@pytest.fixture(scope="module")
def previewer():
    return Previewer("cpu", threads=1)


@pytest.fixture
def repair(shot, previewer):
    def repair_frame(*overrides, **changes):
        edited = replace(shot, overrides=overrides, settings=replace(shot.settings, **changes))
        return previewer.repair_frame(edited, FRAME).colour.pixels.astype(np.float32)

    return repair_frame


def render_frames(shot, **options):
    return [event.frame for event in render_steps(shot, threads=1, **options) if isinstance(event, FrameDone)]


def test_soft_restore_stroke_blends_the_plate_by_the_repair_matte(files, shot, repair):
    stroke = Stroke((Dab(0, 32), Dab(WIDTH, 32)), size=30, hardness=0.4)
    override = Override("restore", Paint((Element(stroke),)), restore=True)
    list(write_mattes(shot.with_override(override), files.get_path("soft"), frames=[FRAME], grown=True))
    matte, plate = files.read("soft", FRAME), files.read("plate", FRAME)
    original, restored = repair(), repair(override)
    assert np.array_equal(restored[27:37], plate[27:37]) and not matte[27:37].any()
    assert np.array_equal(restored[:16], original[:16])
    assert ((matte > 0.1) & (matte < 0.9)).sum() > 50
    assert restored == pytest.approx(plate + matte * (original - plate), abs=2e-3)


def test_erased_restore_stroke_leaves_the_repair(files, repair):
    paint = Paint((*make_region(bottom=HEIGHT + 10).elements, Element(make_region().elements[0].mark, erase=True)))
    restored = repair(Override("restore", paint, restore=True))
    assert np.array_equal(restored[TOP], repair()[TOP])
    assert np.array_equal(restored[BOTTOM], files.read("plate", FRAME)[BOTTOM])


def test_restore_keeps_the_bits_of_alpha_and_non_finite_values(tmp_path):
    files = make_shot(tmp_path, 1)
    hole = files.holes[1001]
    image = np.dstack([np.where(hole[..., None], 0.9, np.zeros(3)), hole]).astype(np.float32)
    image[5, np.flatnonzero(hole[5])[2], :3] = np.nan, np.inf, -0.0
    write_image(files.get_path("plate", 1001), image)
    shot = open_shot(
        files.get_path("plate"), matte=files.get_path("matte"), output=files.get_path("clean"), removal="all"
    )
    render(shot.with_override(Override("restore", make_region(), restore=True)))
    plate, result = (read_parts(files.get_path(name, 1001))[0][1] for name in ("plate", "clean"))
    for channel in "RGBA":
        assert result[channel][TOP].tobytes() == plate[channel][TOP].tobytes()
        assert result[channel][BOTTOM].max() < 0.1


@pytest.mark.parametrize(
    ("fields", "equivalent"), [({"engine": "dobi"}, {"engine": "dobi"}), ({"grain": 0, "texture": 0}, {"grain": "off"})]
)
def test_fill_override_equals_the_setting_inside_the_region_only(repair, fields, equivalent):
    original, expected = repair(), repair(**equivalent)
    actual = repair(Override("note", make_region(), **fields))
    assert not np.array_equal(original[TOP], expected[TOP])
    assert np.array_equal(actual[TOP], expected[TOP])
    assert np.array_equal(actual[BOTTOM], original[BOTTOM])
    assert np.array_equal(repair(Override("note", **fields)), expected)


def test_grain_and_texture_scale_separately(repair):
    fill = repair(grain="off")
    grain, doubled, texture = (
        repair(Override("note", grain=grain, texture=texture)) - fill for grain, texture in ((1, 0), (2, 0), (0, 1))
    )
    assert np.abs(grain).max() > 0.005
    assert doubled == pytest.approx(2 * grain, abs=1e-3)
    assert fill + grain + texture == pytest.approx(repair(), abs=1e-3)
    assert np.array_equal(repair(Override("note", grain=1, texture=1), grain="off"), repair())


def test_grow_and_removal_change_the_hole_only_in_their_region(files, shot, previewer):
    def get_hole(*overrides, **changes):
        edited = replace(shot, overrides=overrides, settings=replace(shot.settings, **changes))
        (result,) = previewer.repair_frame(edited, FRAME).repairs
        return result.hole.extract_window(Patch(files.holes[FRAME]).window)

    marked = files.holes[FRAME]
    hole = get_hole(Override("wide", make_region(), grow=12), Override("later", make_region(bottom=8), grow=2))
    assert np.array_equal(hole[:8], dilate_mask(marked, 2)[:8])
    assert np.array_equal(hole[8:24], dilate_mask(marked, 12)[8:24])
    assert np.array_equal(hole[BOTTOM], marked[BOTTOM])
    # The later override keeps the `grow` of the earlier one, and sets only `removal`.
    hole = get_hole(Override("grow", make_region(), grow="auto"), Override("removal", make_region(), removal="wire"))
    assert np.array_equal(hole[TOP], get_hole(grow="auto", removal="wire")[TOP])
    assert np.array_equal(hole[BOTTOM], marked[BOTTOM])


@pytest.mark.parametrize("engine", ["raformer", "dobi"])
def test_excluded_references_supply_no_pixel_to_the_region(shot, previewer, engine):
    shot = replace(shot, settings=replace(shot.settings, engine=engine))
    overrides = [Override(f"note{frame}", make_region(), excluded_references=(frame,)) for frame in (1001, 1005)]
    original, edited = (previewer.repair_frame(replace(shot, overrides=items), FRAME) for items in ((), overrides))

    def list_top_offsets(preview):
        tiles = [tile for tile in preview.repairs[0].tiles if tile.target_mask[: max(24 - tile.window.y, 0)].any()]
        return {source.frame_offset for tile in tiles for source in tile.sources}

    assert list_top_offsets(original) & {-2, 2}
    assert list_top_offsets(edited) - {0} and not list_top_offsets(edited) & {-2, 2}
    assert not np.array_equal(edited.colour.pixels[TOP], original.colour.pixels[TOP])
    assert np.array_equal(edited.colour.pixels[BOTTOM], original.colour.pixels[BOTTOM])


def test_each_edit_renders_only_the_frames_that_it_affects(files, shot, previewer, tmp_path):
    # A cut separates frames 1001-1003 from the rest, so that not every frame is a reference for every other.
    shot = replace(
        shot, output=tmp_path / "clean.####.exr", settings=replace(shot.settings, cuts=(1004,), engine="dobi")
    )
    assert len(render_frames(shot)) == 5
    one_frame = FrameRange(1002, 1002)
    for fields, expected in [
        ({"restore": True, "frames": one_frame}, [1002]),
        ({"grain": 0.5, "frames": FrameRange(1004)}, [1004, 1005]),
        ({"excluded_references": (1001,), "frames": one_frame}, [1002]),
        ({"excluded_references": (1020,)}, [1004, 1005]),
        ({"engine": "raformer", "frames": one_frame}, [1002]),
        # A larger hole also changes what other frames may copy from this one.
        ({"grow": 3, "frames": FrameRange(1001, 1001)}, [1001, 1002, 1003]),
        ({"restore": True, "enabled": False}, []),
        ({"restore": True, "grow": 3, "engine": "raformer", "region": make_region(right=10)}, []),
    ]:
        shot = shot.with_override(Override(**{"name": shot.free_name("note"), "region": make_region(), **fields}))
        assert render_frames(shot) == expected, fields
    renamed = replace(shot, overrides=[replace(item, name=f"{item.name}x") for item in shot.overrides])
    assert render_frames(renamed) == []
    for frame in files.truth:
        rendered = read_parts(tmp_path / f"clean.{frame}.exr")[0][1]
        assert np.array_equal(
            previewer.repair_frame(shot, frame).colour.pixels, np.dstack([rendered[c] for c in "RGB"])
        )


def test_preview_after_a_restore_stroke_runs_no_network(shot):
    shot = replace(shot, settings=replace(shot.settings, grow="auto"))
    previewer = Previewer("cpu", threads=1)
    original = previewer.repair_frame(shot, FRAME)
    with mock.patch("onnxruntime.InferenceSession.run", side_effect=AssertionError):
        restored = previewer.repair_frame(shot.with_override(Override("note", make_region(), restore=True)), FRAME)
    assert not np.array_equal(restored.colour.pixels, original.colour.pixels)


def test_static_region_affects_only_the_frames_on_which_a_wire_is_near(shot, tmp_path):
    shot = replace(shot, output=tmp_path / "clean.####.exr", settings=replace(shot.settings, engine="dobi"))
    render_frames(shot)
    # The wire's centre is at x = 64, 55, 46, 37 and 46.
    assert render_frames(shot.with_override(Override("note", make_region(right=26), restore=True))) == [1004]


def test_matte_region_is_an_input_of_the_render(files, shot, tmp_path):
    write_image(tmp_path / f"region.{FRAME}.exr", np.arange(HEIGHT)[:, None].repeat(WIDTH, 1) < 24)
    override = Override("note", MatteSequence(tmp_path / "region.####.exr"), FrameRange(FRAME, FRAME), restore=True)
    shot = replace(shot, output=tmp_path / "clean.####.exr", overrides=(override,))
    render_frames(shot, frames=[FRAME])
    assert np.array_equal(
        read_parts(tmp_path / f"clean.{FRAME}.exr")[0][1]["R"][TOP], files.read("plate", FRAME)[TOP][..., 0]
    )
    write_image(tmp_path / f"region.{FRAME}.exr", np.arange(HEIGHT)[:, None].repeat(WIDTH, 1) < 9)
    assert render_frames(shot, frames=[FRAME]) == [FRAME]
    with pytest.raises(InputError, match="input"):
        render(replace(shot, output=tmp_path / "region.####.exr"), frames=[FRAME], overwrite=True)


def test_lost_region_stops_only_one_frame(shot, repair, tmp_path):
    shape = make_region().elements[0].mark
    points = shape.keys[0].points
    tracked = replace(shape, keys=(), tracked=(TrackedKey(FRAME, points, 1),))
    override = Override("face", Paint((Element(tracked),)), restore=True)
    assert np.array_equal(repair(override)[BOTTOM], repair()[BOTTOM])
    shot = replace(shot, output=tmp_path / "clean.####.exr", overrides=(override,))
    assert render_frames(shot, frames=[FRAME]) == [FRAME]
    with pytest.raises(InputError, match=r'frame 1004.*tracked shape of override "face" is lost'):
        render(shot, frames=[1004])


@settings(derandomize=True, max_examples=40, deadline=None, database=None)
@given(
    st.lists(st.tuples(st.sampled_from([None, "dobi", "raformer"]), st.sets(st.integers(1, 3))), max_size=5),
    st.integers(0, 99),
)
def test_layers_sum_to_one_and_obey_every_opaque_exclusion(fields, seed):
    rng = np.random.default_rng(seed)
    hole = Patch(rng.random((6, 8)) < 0.7, -3, 5)
    overrides = [
        DrawnOverride(
            Override("note", engine=engine, excluded_references=tuple(excluded)),
            Patch(rng.choice(np.float32([0, 0.5, 1]), (6, 8)), -3, 5),
        )
        for engine, excluded in fields
    ]
    layers = plan_layers(hole, "raformer", overrides)
    weights = [np.ones(hole.pixels.sum()) if layer.weights is None else layer.weights for layer in layers]
    assert sum(weights) == pytest.approx(1)
    for layer, weight in zip(layers, weights, strict=True):
        assert layer.extent.extract_window(hole.window)[hole.pixels][weight > 0].all()
        for override, matte in overrides:
            if weight[matte.pixels[hole.pixels] == 1].any():
                assert layer.method.excluded_references >= set(override.excluded_references)
