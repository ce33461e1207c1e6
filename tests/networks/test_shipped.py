"""The bundled models' contract, run in ONNX Runtime without PyTorch."""

import json
import re

import cv2
import numpy as np
import onnxruntime
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unwire.runtime.raformer import BUNDLED_MODEL_PATHS

few_examples = settings(max_examples=8, deadline=None, derandomize=True, database=None)
seeds = st.integers(0, 1000)


@pytest.fixture(scope="module", params=BUNDLED_MODEL_PATHS)
def quality(request):
    return request.param


@pytest.fixture(scope="module")
def session(quality):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(
        BUNDLED_MODEL_PATHS[quality].read_bytes(), options, providers=["CPUExecutionProvider"]
    )


def run_model(session, frames, holes, readable=None):
    names = [output.name for output in session.get_outputs()]
    inputs = {"frames": frames, "holes": holes, "readable": 0 * holes[:, 0] if readable is None else readable}
    inputs["slope"] = np.zeros(len(frames))
    inputs = {name: value.astype(np.float32) for name, value in inputs.items()}
    return dict(zip(names, session.run(None, inputs), strict=True))


def make_stack(seed=0, count=5, step=14):
    """A texture that slides left by one pixel a frame, behind a bar that moves `step` pixels a frame."""
    texture = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(96, 128, 3)), (0, 0), 2)
    texture = (0.18 * np.exp(4 * texture)).transpose(2, 0, 1)
    holes = np.zeros((1, count, 1, 96, 96))
    for t in range(count):
        left = 42 + step * ((t + 1) // 2) * (-1) ** t
        holes[0, t, ..., left : left + 10] = 1
    return np.stack([texture[..., t : t + 96] for t in range(count)])[None], holes


def compute_error(fill, truth, holes):
    """Return the RMS error in the target's hole, away from the tile's border, relative to the image's deviation."""
    return np.sqrt(np.mean((fill - truth)[..., 8:-8, :][..., holes[0, 0, 0, 8:-8] > 0] ** 2)) / truth.std()


@pytest.mark.parametrize("count", [2, 7])
def test_outputs_have_their_documented_shapes(session, quality, count):
    layers = {"final": 4, "draft": 1}[quality]
    out = run_model(session, *(np.repeat(x, 2, 0) for x in make_stack(count=count)))
    assert {name: value.shape for name, value in out.items()} == {
        "fill": (2, 3, 96, 96),
        "error": (2, 1, 96, 96),
        "scores": (2, layers, count, 16),
        "kept": (2, layers, count, 16),
        "flow": (2, count, 2, 96, 96),
        "weights": (2, count, 1, 96, 96),
    }
    np.testing.assert_allclose(out["weights"].sum(1), 1, atol=1e-5)
    assert set(np.unique(out["kept"])) == {0, 1}
    assert not out["flow"][:, 0].any()


def test_fill_copies_reference_pixels_along_the_correct_flow(session):
    frames, holes = make_stack()
    out = run_model(session, frames, holes)
    assert compute_error(out["fill"], frames[:, 0], holes) < 0.08
    for t in (1, 2):
        np.testing.assert_allclose(np.median(out["flow"][0, t, :, 16:-16, 42:52], (1, 2)), [-t, 0], atol=0.3)


@pytest.mark.parametrize("opacity", [0, 0.3, 0.6])
def test_reading_the_hole_recovers_detail_under_a_translucent_wire(session, opacity):
    frames, holes = make_stack(count=2, step=0)
    holes[:, 1] = 1
    truth = frames[:, 0].copy()
    frames[:, 0] += opacity * np.exp(-0.5 * ((np.arange(96) - 46.5) / 1.5) ** 2) * (0.6 - truth)
    blind, reading = (run_model(session, frames, holes, readable)["fill"] for readable in (None, holes[:, 0]))
    assert compute_error(reading, truth, holes) < 0.8 * compute_error(blind, truth, holes)


def test_expected_error_is_higher_without_references(session):
    frames, holes = make_stack()
    no_references = np.concatenate([holes[:, :1], np.ones_like(holes[:, 1:])], 1)
    with_references, without_references = (
        run_model(session, frames, masks)["error"][..., 44:50].mean() for masks in (holes, no_references)
    )
    assert without_references > 2 * with_references


@few_examples
@given(seeds, st.sampled_from([0, -5, 1e30, np.inf, np.nan]))
def test_unreadable_pixels_under_holes_have_no_influence(session, seed, wire):
    frames, holes = make_stack(seed)
    clean, wired = run_model(session, frames, holes), run_model(session, np.where(holes > 0, wire, frames), holes)
    for name in clean:
        np.testing.assert_array_equal(clean[name], wired[name])


@few_examples
@given(seeds, st.floats(-6, 4))
def test_exposure_does_not_change_the_fill(session, seed, power):
    frames, holes = make_stack(seed)
    scaled = run_model(session, frames * 10**power, holes)["fill"] / 10**power
    assert compute_error(scaled, run_model(session, frames, holes)["fill"], holes) < 1e-3


@few_examples
@given(seeds, st.permutations([1, 2, 3, 4]))
def test_fill_is_invariant_to_reference_order(session, seed, order):
    frames, holes = make_stack(seed)
    shuffled = run_model(session, frames[:, [0, *order]], holes[:, [0, *order]])["fill"]
    assert compute_error(shuffled, run_model(session, frames, holes)["fill"], holes) < 5e-3


@pytest.mark.parametrize("step", [0, 14])
@pytest.mark.parametrize("value", [-0.02, 0, 0.18, 8, 500])
def test_constant_image_is_filled_with_the_same_value(session, value, step):
    frames, holes = make_stack(step=step)
    fill = run_model(session, np.full_like(frames, value), holes)["fill"]
    np.testing.assert_allclose(fill, value, rtol=1e-3, atol=1e-12)


@pytest.mark.parametrize("case", ["all hole", "target all hole", "negative", "glint", "huge", "black target"])
def test_degenerate_stacks_give_finite_outputs(session, case):
    frames, holes = make_stack()
    if case == "all hole":
        holes[:] = 1
    elif case == "target all hole":
        holes[:, 0] = 1
    elif case == "negative":
        frames -= 0.3
    elif case == "glint":
        frames[..., 40, 38:56] = 6e4
    elif case == "huge":
        frames *= 1e30
    else:
        frames[:, 0] = 0
    for readable in (None, holes[:, 0]):
        assert all(np.isfinite(value).all() for value in run_model(session, frames, holes, readable).values())


def test_stacks_in_a_batch_are_independent(session):
    frames, holes = make_stack(1)
    fills = [
        run_model(session, np.concatenate([frames, gain * other]), np.concatenate([holes, other_holes]))["fill"][0]
        for gain, (other, other_holes) in ((1, make_stack(2)), (1e4, make_stack(3, step=0)))
    ]
    np.testing.assert_array_equal(*fills)


def test_raa_keeps_useful_reference_windows_and_the_blend_uses_only_those(session):
    frames, holes = make_stack(count=7)
    holes[:, 5:] = holes[:, :1]
    holes[:, 6] = 1
    out = run_model(session, frames, holes)
    kept = out["kept"][0, -1].reshape(7, 4, 4)
    assert kept[0].all()
    assert kept[1:].sum() == 48
    assert kept[1:5, :, 1:3].mean() > 0.9
    at_centres = out["weights"][0, :, 0, 12::24, 12::24]
    assert at_centres[(kept == 0) & kept[1:].any(0)].max() < 0.02


def test_model_has_training_metadata_and_no_local_paths(session, quality):
    metadata = session.get_modelmeta().custom_metadata_map
    assert json.loads(metadata["unwire/training"])["steps"] > 0
    assert not re.search(rb'File "|site-packages|/unwire/networks', BUNDLED_MODEL_PATHS[quality].read_bytes())
