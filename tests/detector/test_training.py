"""Detector training: example generation, exact resuming, and export."""

import dataclasses
import json

import numpy as np
import pytest

from tests.detector.factories import TINY, make_repaired_frames
from tests.shots import assert_cli_succeeds, expect_cli_error
from tests.training.factories import make_panning_frames, write_images
from unwire.metrics.degradation import apply_jpeg_compression
from unwire.networks.mumpy.config import PRESETS
from unwire.runtime import raformer
from unwire.runtime.detector import BUNDLED_MODEL_PATH, Detector
from unwire.training.settings import Budget

torch = pytest.importorskip("torch")
onnx = pytest.importorskip("onnx")

from unwire.training.detector import degradation, export, repairs  # noqa: E402
from unwire.training.detector.backgrounds import RandomGrain  # noqa: E402
from unwire.training.detector.bank import KINDS, Bank  # noqa: E402
from unwire.training.detector.fills import FILLS, FillInput  # noqa: E402
from unwire.training.detector.run import DetectorRun  # noqa: E402
from unwire.training.detector.settings import DetectorSettings  # noqa: E402
from unwire.training.detector.trainer import DetectorTrainer  # noqa: E402
from unwire.training.device_config import DeviceConfig  # noqa: E402
from unwire.training.footage import Clip  # noqa: E402
from unwire.training.scenes import Scene  # noqa: E402

CLIP = Clip("pan", make_panning_frames(3, size=320))


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    directory = tmp_path_factory.mktemp("footage")
    for seed in range(2):
        write_images(directory / f"take{seed}" / "%04d.png", make_panning_frames(3, seed))
    return directory


@pytest.mark.parametrize("kind", FILLS)
def test_each_fill_is_sampled_and_changes_the_hole(kind):
    clean, _, holes = (np.array(part) for part in zip(*make_repaired_frames(48, 48), strict=True))
    grain = RandomGrain(rng := np.random.default_rng(0))
    source = FillInput(clean, clean + grain.sample_noise(clean), holes, grain)
    fill = FILLS[kind](source, rng)
    assert kind in KINDS and fill.shape == clean.shape
    assert 0.002 < np.abs(fill - source.plate)[holes].mean() < 0.1


@pytest.mark.parametrize("kind", [repairs.RAFORMER, repairs.REFINED])
def test_raformer_examples_are_made_with_and_without_grain(kind):
    rng = np.random.default_rng(2)
    scene = Scene(CLIP, CLIP, "wire", rng, plain=True)
    grainless, regrained = repairs.make_engine_examples(scene, 64, kind, raformer.Raformer(), rng)
    assert (grainless.kind, regrained.kind) == (kind, repairs.RAFORMER_REGRAINED)
    assert grainless.repaired.any() and np.array_equal(grainless.repaired, regrained.repaired)
    assert not np.array_equal(grainless.codes[1][grainless.repaired], regrained.codes[1][grainless.repaired])


@pytest.mark.parametrize("quality", [70, 85, 95])
def test_training_jpeg_matches_the_codec(quality):
    codes = np.ascontiguousarray(CLIP.frames[0, :64, :64] / np.float32(255))
    codes += np.random.default_rng(0).normal(0, 0.03, codes.shape).astype(np.float32)
    expected = apply_jpeg_compression(codes, quality)
    frames = torch.from_numpy(codes).permute(2, 0, 1)[None, None]
    actual = degradation.compress_jpeg(frames, torch.full((1, 1, 1, 1, 1), float(quality)))[0, 0].permute(1, 2, 0)
    assert np.abs(actual.numpy() - expected).mean() < 0.3 * np.abs(codes - expected).mean()


def test_degradation_keeps_the_exposure_and_leaves_some_examples_lossless():
    original = torch.linspace(0.001, 0.9, 40).view(-1, 1, 1, 1, 1).expand(-1, 3, 3, 16, 16)
    degraded = degradation.degrade_frames(original.clone(), np.random.default_rng(0))
    torch.testing.assert_close(degraded.mean((1, 2, 3, 4)), original[:, 0, 0, 0, 0], rtol=0.03, atol=3e-4)
    assert 5 < (degraded == original).flatten(1).all(1).sum() < 25


def test_masks_get_the_same_crop_and_orientation_as_frames(monkeypatch):
    monkeypatch.setattr("unwire.training.detector.bank.degrade_frames", lambda frames, _: frames)
    bank = Bank.create_empty(1, 32)
    bank.repaired[:], bank.kinds[:], bank.light[:] = torch.rand(48, 48) > 0.5, 1, 0
    bank.light[:, 1] = bank.repaired
    frames, masks = bank.sample_batch(20, np.random.default_rng(0))
    assert torch.equal(frames[:, 1, :1] > 0, masks > 0) and len(masks.unique(dim=0)) == 20


@pytest.mark.parametrize("paper", [False, True])
def test_training_reduces_the_loss(paper):
    _, clean, holes = (torch.tensor(np.array(part)) for part in zip(*make_repaired_frames(32, 32), strict=True))
    batch = clean.permute(0, 3, 1, 2)[None], holes[None, 1:2].float()
    trainer = DetectorTrainer(DetectorSettings(network=TINY, paper=paper, rate=0.01), None, torch.device("cpu"))
    losses = [trainer.step(batch, 0)["total"] for _ in range(20)]
    assert losses[-1] < 0.6 * losses[0]


def test_resume_is_exact_and_reuses_cached_examples(footage, tmp_path, monkeypatch):
    def open_run(name):
        settings = DetectorSettings(network=TINY, examples=4, batch=2)
        return DetectorRun(footage, tmp_path / name, settings, None, DeviceConfig(device="cpu"))

    uninterrupted = open_run("uninterrupted")
    budget = Budget(steps=4)
    list(uninterrupted.run_training(budget, validation_scene_count=0))
    events = open_run("resumed").run_training(budget, validation_scene_count=0)
    next(event for event in events if event.step == 2)
    events.close()
    monkeypatch.delattr(Bank, "generate_examples")
    resumed = open_run("resumed")
    assert resumed.trainer.steps == 2
    list(resumed.run_training(budget, validation_scene_count=0))
    torch.testing.assert_close(
        resumed.trainer.average.state_dict(), uninterrupted.trainer.average.state_dict(), atol=0, rtol=0
    )


def test_train_command_exports_a_usable_detector(footage, tmp_path, monkeypatch, capfd):
    monkeypatch.setitem(PRESETS, "compact", dataclasses.replace(TINY, depths=((1,),) * 3))
    recipe = ["--preset", "compact", "--examples", 4, "--batch", 2, "--steps", 2, "--judge-scenes", 1]
    assert_cli_succeeds("train", footage, "--network", "mumpy", "-o", tmp_path, *recipe)
    assert "Step 2: held-out IoU" in capfd.readouterr().out
    metadata = {entry.key: entry.value for entry in onnx.load(tmp_path / "model.onnx").metadata_props}
    assert json.loads(metadata["unwire/training"])["steps"] == 2
    assert Detector(tmp_path / "model.onnx").detect(*np.ones((3, 40, 50, 3), np.float32)).shape == (40, 50)


def test_bundled_model_matches_the_pytorch_network():
    frames = np.array([clean for _, clean, _ in make_repaired_frames(96, 96)])
    with torch.no_grad():
        logits = export.load(BUNDLED_MODEL_PATH).eval()(torch.tensor(frames).permute(0, 3, 1, 2)[None])
    np.testing.assert_allclose(Detector().detect(*frames), logits.sigmoid()[0, 0], atol=2e-3)


def test_options_for_another_network_are_rejected(footage, tmp_path, capfd):
    train = ["train", footage, "-o", tmp_path / "run", "--steps", 1]
    assert "--donors is for --network raformer" in expect_cli_error(capfd, *train, "--network", "mumpy", "--donors", 3)
    assert "--examples is for --network mumpy" in expect_cli_error(capfd, *train, "--examples", 9)
    assert "this is a raformer model" in expect_cli_error(
        capfd, *train, "--network", "mumpy", "--from", raformer.BUNDLED_MODEL_PATHS["final"]
    )
    assert "this is a mumpy model" in expect_cli_error(capfd, *train, "--from", BUNDLED_MODEL_PATH)
    assert not (tmp_path / "run").exists()
