"""The wire renderer's ground truth, and short runs of the networks that train on it."""

import numpy as np
import pytest

from tests.training.factories import make_panning_frames, write_images
from tests.training.test_run import invoke_command
from unwire.errors import InputError
from unwire.networks.config import PRESETS, REFINER_PRESETS, SEGMENTER_PRESETS, RaformerConfig, UNetConfig

torch = pytest.importorskip("torch")

from unwire.networks.raformer import Raformer  # noqa: E402
from unwire.networks.segmenter import Segmenter  # noqa: E402
from unwire.runtime.pytorch.loading import load_refiner  # noqa: E402
from unwire.training.device_config import DeviceConfig  # noqa: E402
from unwire.training.footage import Clip  # noqa: E402
from unwire.training.settings import Budget  # noqa: E402
from unwire.training.wires import samples  # noqa: E402
from unwire.training.wires.backgrounds import sample_backgrounds  # noqa: E402
from unwire.training.wires.camera import record_frames  # noqa: E402
from unwire.training.wires.footage_bank import FootageBank  # noqa: E402
from unwire.training.wires.geometry import WireGeometry, compute_opacity  # noqa: E402
from unwire.training.wires.muon import BatchedMuon  # noqa: E402
from unwire.training.wires.random_table import RandomTable  # noqa: E402
from unwire.training.wires.run import WireRun, WireSettings  # noqa: E402

CPU = torch.device("cpu")
SEE_THROUGH = RaformerConfig(**vars(PRESETS["tiny"]) | {"see_through": True})


@pytest.fixture(autouse=True)
def seeded():
    torch.set_num_threads(1)
    torch.manual_seed(0)


@pytest.fixture(scope="module")
def bank():
    return FootageBank([Clip("pan", make_panning_frames(8, size=300))], CPU)


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    directory = tmp_path_factory.mktemp("footage")
    for seed, name in enumerate("ab"):
        write_images(directory / f"{name}.%04d.png", make_panning_frames(3, seed, 160))
    return directory


def create_run(footage, directory, kind, network):
    settings = WireSettings(kind=kind, network=network, batch=3, donors=2, rate=1e-2)
    return WireRun(footage, directory, settings, None, DeviceConfig(device="cpu", threads=1, bfloat16=False))


@pytest.mark.parametrize(("width", "motion_blur", "defocus"), [(1, 0.25, 0.6), (4, 9, 1), (20, 2, 3)])
def test_blur_preserves_total_opacity_within_the_radius(width, motion_blur, defocus):
    across = torch.arange(-40, 40, 0.1)
    zero = torch.zeros(())
    geometry = WireGeometry(zero, across, zero, *torch.tensor([width, motion_blur, defocus]), zero, zero)
    opacity = compute_opacity(geometry)
    assert opacity.sum() * 0.1 == pytest.approx(width, rel=0.01)
    assert opacity[across.abs() > geometry.radius].max() < 0.025


def test_crops_follow_the_motion_of_the_clip(bank):
    crops = bank.sample_crops(torch.tensor([[0, 3]]).expand(64, -1), 32)
    colour = crops.pixels[crops.pixels[:, :, 3].flatten(1).amin(1) == 1, :, :3]
    tracked_error = (colour[:, 0] - colour[:, 1]).abs().mean()
    assert tracked_error < 0.4 * (colour[:, 0] - colour[:, 0].roll(4, -1)).abs().mean()


def test_real_wires_in_footage_are_invalid():
    wires = np.zeros((1, 200, 200), bool)
    wires[:, :, ::32] = True
    frames = np.where(wires[..., None], 255, 0).repeat(3, 3).astype(np.uint8)
    backgrounds = sample_backgrounds(FootageBank([Clip("wires", frames, wires)], CPU), 16, 1, 32)
    is_visible = (backgrounds.valid[:, 0] > 0) & (backgrounds.foreground_alpha == 0)
    assert is_visible.any()
    assert (backgrounds.frames[:, 0] * is_visible).max() < 0.02


def test_plate_without_wires_equals_truth(bank):
    frames = sample_backgrounds(bank, 16, 3, 96).frames
    recording = record_frames(RandomTable(16, CPU), frames[:, 0], frames, codec_probability=0.5)
    assert torch.equal(recording.plate, recording.clean_frames[:, 0])
    assert not recording.wire_contrast.any()


def test_refiner_labels_cover_the_wire_and_include_every_matte_style(bank):
    batch = samples.synthesise_refiner_batch(sample_backgrounds(bank, 64, 1, 96))
    assert all(tensor.isfinite().all() for tensor in batch)
    assert batch.hole[batch.opacity > 0.05].all()
    matte_area, hole_area = (mask.sum((1, 2, 3)) for mask in (batch.matte, batch.hole * batch.target_mask))
    assert ((hole_area == 0) & (matte_area > 0)).any()
    assert ((matte_area > 2 * hole_area) & (hole_area > 0)).any()
    assert (hole_area > 1.5 * matte_area).any()


def test_raformer_holes_cover_the_wire(bank):
    batch = samples.synthesise_raformer_batch(sample_backgrounds(bank, 32, 3, 96))
    assert (batch.readable <= batch.holes[:, 0]).all()
    squared_error = (batch.frames[:, 0].abs().sqrt() - batch.truth.abs().sqrt()) ** 2
    assert (squared_error * batch.holes[:, 0]).sum() > 0.99 * squared_error.sum()


def test_segmenter_direction_runs_along_the_centreline(bank):
    batch = samples.synthesise_segmenter_batch(sample_backgrounds(bank, 6, 1, 128))
    dy, dx = torch.gradient(batch.wire[:, 0], dim=(1, 2))
    agreement = batch.direction[:, 0] * (dx**2 - dy**2) + batch.direction[:, 1] * 2 * dx * dy
    assert agreement.sum() < -0.6 * (dx**2 + dy**2).sum()


def test_see_through_network_reads_only_readable_pixels(bank):
    network = Raformer(SEE_THROUGH).requires_grad_(False)
    frames, holes, readable, *_ = samples.synthesise_raformer_batch(sample_backgrounds(bank, 3, 3, 96))
    expected = network(frames, holes, readable).fill
    unreadable = torch.cat([holes[:, :1] - readable[:, None], holes[:, 1:]], 1) > 0
    assert torch.equal(network(torch.where(unreadable, torch.nan, frames), holes, readable).fill, expected)
    assert not torch.equal(network(frames + readable[:, None] * holes, holes, readable).fill, expected)


def test_segmenter_ignores_exposure():
    network = Segmenter(SEGMENTER_PRESETS["tiny"]).requires_grad_(False)
    image = torch.rand(1, 3, 64, 96)
    assert torch.allclose(network(image).wire_logit, network(image * 500).wire_logit, atol=1e-4)


def test_batched_muon_matches_pytorch():
    weights = [torch.nn.Parameter(torch.zeros(shape)) for shape in [(16, 40), (16, 40), (48, 16)] * 2]
    for actual, expected in zip(weights[:3], weights[3:], strict=True):
        actual.grad = torch.randn_like(actual)
        expected.grad = actual.grad.clone()
    BatchedMuon(weights[:3], torch.tensor(1.0)).step()
    torch.optim.Muon(weights[3:], 1.0, adjust_lr_fn="match_rms_adamw").step()
    for actual, expected in zip(weights[:3], weights[3:], strict=True):
        assert (actual - expected).norm() < 0.05 * expected.norm()  # PyTorch iterates in bfloat16.


@pytest.mark.parametrize(("kind", "network"), [("raformer", SEE_THROUGH), ("segmenter", SEGMENTER_PRESETS["tiny"])])
def test_resumed_run_matches_an_uninterrupted_one(footage, tmp_path, kind, network):
    budget = Budget(steps=3)
    uninterrupted = create_run(footage, tmp_path / "a", kind, network)
    initial = torch.nn.utils.parameters_to_vector(
        weight.contiguous() for weight in uninterrupted.trainer.network.parameters()
    )
    list(uninterrupted.run_training(budget, validation_scene_count=0))
    events = create_run(footage, tmp_path / "b", kind, network).run_training(budget, validation_scene_count=0)
    next(event for event in events if event.step == 1)
    events.close()
    resumed = create_run(footage, tmp_path / "b", kind, network)
    list(resumed.run_training(budget, validation_scene_count=0))
    actual, expected = (
        torch.cat([weight.flatten() for weight in run.trainer.network.parameters()]) for run in (resumed, uninterrupted)
    )
    assert torch.equal(actual, expected)
    assert not torch.equal(actual, initial)


def test_command_trains_and_exports_a_refiner(footage, tmp_path):
    options = ["--network", "refiner", "--preset", "tiny", "--steps", 60, "--batch", 4, "--rate", 0.03, "--float32"]
    output = invoke_command("train", footage, "-o", tmp_path, *options, "--judge-scenes", 2, "--device", "cpu").output
    before, after = (float(line.split()[-1]) for line in output.splitlines() if "held-out IoU" in line)
    assert after > before + 0.05
    assert load_refiner(tmp_path / "model.onnx").config == UNetConfig(
        widths=REFINER_PRESETS["tiny"].widths, strips=True
    )


def test_mask_only_option_is_rejected_for_rendered_wires(footage, tmp_path):
    with pytest.raises(InputError, match="--reuse is for --masks wire or polygon"):
        invoke_command("train", footage, "-o", tmp_path, "--steps", 1, "--masks", "rendered", "--reuse", 2)
