import numpy as np
import PyOpenColorIO as ocio
import pytest

from unwire.imaging.window import Geometry, Window
from unwire.plates.colour import BUILT_IN_CONFIG
from unwire.plates.write import write_exr
from unwire.shot import Key, Point, Shot, Spline, Wire
from unwire.worker.handlers import edit, image
from unwire.worker.request_context import RequestContext
from unwire.worker.state import WorkerState

FULL_WINDOW = Window(0, 0, 120, 90)
ACES = {"display": "sRGB - Display", "view": "ACES 1.0 - SDR Video"}
WIRE = Wire("a", Spline((Key(1, (Point(60, 10, 2), Point(60, 80, 2))),)), grow=0, removal="all")


@pytest.fixture(scope="module")
def state():
    return WorkerState("cpu", 100)


@pytest.fixture
def linear_rgb():
    return np.random.default_rng(0).uniform(0.1, 0.6, (90, 120, 3)).astype(np.float32)


def write_shot(directory, linear_rgb, **fields):
    for frame in (1, 2):
        write_exr(
            directory / f"a.000{frame}.exr",
            dict(zip("RGB", linear_rgb.transpose(2, 0, 1).copy(), strict=True)),
            Geometry(FULL_WINDOW, FULL_WINDOW),
            {},
        )
    return Shot(directory / "a.####.exr", **fields)


def create_context(state, shot):
    return RequestContext(state, shot, lambda: False, print)


def render_rgba(state, shot, kind, step=1, window=FULL_WINDOW, **display_settings):
    """Return the image as an array [rows, columns, RGBA]."""
    reply = image.render_image(create_context(state, shot), kind, 1, list(window), step, ACES | display_settings)
    return np.array(reply["pixels"]).reshape(reply["window"].height // step, -1, 4)[..., [2, 1, 0, 3]].astype(int)


@pytest.mark.parametrize("colourspace", [None, "ACEScct", "Linear Rec.709 (sRGB)"])
def test_image_matches_opencolorio_transform(state, tmp_path, linear_rgb, colourspace):
    config = ocio.Config.CreateFromFile(BUILT_IN_CONFIG)
    expected = linear_rgb.copy()
    transform = ocio.DisplayViewTransform(src=colourspace or "scene_linear", **ACES)
    config.getProcessor(transform).getDefaultCPUProcessor().applyRGB(expected)
    actual = render_rgba(state, write_shot(tmp_path, linear_rgb, colourspace=colourspace), "plate")
    assert np.abs(actual[..., :3] - 255 * expected.clip(0, 1)).max() < 0.6


def test_custom_ocio_config_is_used_and_missing_one_is_reported(tmp_path, linear_rgb, monkeypatch):
    (config := tmp_path / "studio.ocio").write_text(
        "ocio_profile_version: 2\nroles: {default: lin, scene_linear: lin}\n"
        "displays:\n  Theatre:\n    - !<View> {name: Half, colorspace: half}\n"
        "colorspaces:\n  - !<ColorSpace> {name: lin}\n  - !<ColorSpace>\n    name: half\n"
        "    from_scene_reference: !<MatrixTransform> {matrix: [.5,0,0,0, 0,.5,0,0, 0,0,.5,0, 0,0,0,1]}\n"
    )
    monkeypatch.setenv("OCIO", str(config))
    state = WorkerState("cpu", 100)
    shot = write_shot(tmp_path, linear_rgb)
    assert edit.describe_plate(create_context(state, shot))["views"] == {"Theatre": ["Half"]}
    assert (
        np.abs(render_rgba(state, shot, "plate", display="Theatre", view="Half")[..., :3] - 127.5 * linear_rgb).max()
        < 0.6
    )
    config.unlink()
    monkeypatch.setenv("OCIO", str(tmp_path / "gone.ocio"))
    description = edit.describe_plate(create_context(state, shot))
    assert "gone.ocio" in description["notes"][0]
    assert ACES["display"] in description["views"]


def test_incremental_display_transform_matches_full_transform(state, tmp_path, linear_rgb):
    shot = write_shot(tmp_path, linear_rgb, wires=(WIRE,))
    plate, patched = (render_rgba(state, shot, kind) for kind in ("plate", "result"))
    render_rgba(state, shot, "plate", exposure=1)
    assert (patched == render_rgba(state, shot, "result")).all()
    assert (patched != plate).any()


def test_difference_shows_thin_change_at_any_zoom_and_ignores_preserved_nan(state, tmp_path, linear_rgb):
    linear_rgb[5, 5] = np.nan
    linear_rgb[6, 6] = np.inf
    shot = write_shot(tmp_path, linear_rgb, wires=(WIRE,))
    full_size, downsampled = (render_rgba(state, shot, "difference", step)[..., :3] for step in (1, 6))
    assert (downsampled == full_size.reshape(15, 6, 20, 6, 3).max(axis=(1, 3))).all()
    assert full_size[10:80, 59:61].any(axis=2).all()
    assert not full_size[:, :56].any()


def test_grain_view_keeps_noise_and_removes_low_frequencies(state, tmp_path):
    linear_rgb = np.tile(np.linspace(0.1, 0.9, 120, dtype=np.float32)[None, :, None], (90, 1, 3))
    linear_rgb[45:] += np.random.default_rng(0).normal(0, 0.005, (45, 120, 3))
    for step in (1, 3):
        grain = render_rgba(state, write_shot(tmp_path, linear_rgb), "plate grain", step)[:, 4:-4, :3]
        assert np.abs(grain[: 36 // step] - 127.5).max() < 2
        assert grain[54 // step :].std() > 5


def test_window_is_clipped_to_data_window(state, tmp_path, linear_rgb):
    shot = write_shot(tmp_path, linear_rgb)
    assert (
        render_rgba(state, shot, "plate", window=(100, 80, 500, 500)) == render_rgba(state, shot, "plate")[80:, 100:]
    ).all()
    assert "pixels" not in image.render_image(create_context(state, shot), "plate", 1, [500, 0, 10, 10], 1, ACES)


@pytest.mark.parametrize(
    ("colourspace", "expected"),
    [("sRGB", "Un-tone-mapped"), ("Gamma 2.2 Encoded Rec.709", "Un-tone-mapped")]
    + [(name, ACES["view"]) for name in (None, "log", "ACEScct", "Linear Rec.709 (sRGB)")],
)
def test_default_view_tone_maps_only_scene_referred_plates(state, tmp_path, linear_rgb, colourspace, expected):
    shot = write_shot(tmp_path, linear_rgb, colourspace=colourspace)
    assert edit.describe_plate(create_context(state, shot))["default_view"] == (ACES["display"], expected)


def test_error_overlay_colours_only_the_pixels_with_a_visible_expected_error(state, tmp_path, linear_rgb):
    shot = write_shot(tmp_path, linear_rgb, wires=(WIRE,))
    error = state.get_preview(shot, 1, lambda: False).expected_error.extract_window(FULL_WINDOW)
    overlay = render_rgba(state, shot, "error overlay")
    assert (error > 9).any()
    assert (overlay[error > 9] == (255, 40, 40, 220)).all()
    assert not overlay[error < 3, 3].any()
    assert (render_rgba(state, shot, "error overlay", step=6)[2:13, 9:11, 3].max(axis=1) > 0).all()
