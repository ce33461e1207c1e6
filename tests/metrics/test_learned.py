"""LPIPS and VFID on narrow random weights that carry the published names. The real ones may not be redistributed."""

import numpy as np
import pytest

from tests.training.factories import make_panning_frames, write_images
from unwire.errors import InputError
from unwire.metrics import Evaluation, learned

torch = pytest.importorskip("torch")

ALEXNET = {0: 11, 3: 5, 6: 3, 8: 3, 10: 3}
VGG16 = dict.fromkeys((0, 2, 5, 7, 10, 12, 14, 17, 19, 21, 24, 26, 28), 3)


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def save_weights(path, weights):
    torch.save(weights, path)
    return path


def write_lpips_weights(directory, kernels):
    backbone = {}
    for index, size in kernels.items():
        backbone[f"features.{index}.weight"] = torch.randn(8, 8 if index else 3, size, size) / size
        backbone[f"features.{index}.bias"] = torch.zeros(8)
    linear = {f"lin{number}.model.1.weight": torch.rand(1, 8, 1, 1) for number in range(5)}
    return [save_weights(directory / "backbone.pth", backbone), save_weights(directory / "linear.pth", linear)]


def write_i3d_weights(directory):
    units = {"Conv3d_1a_7x7": (3, 2, 7), "Conv3d_2b_1x1": (2, 2, 1), "Conv3d_2c_3x3": (2, 8, 3)}
    for block in ("3b", "3c", "4b", "4c", "4d", "4e", "4f", "5b", "5c"):
        units |= {f"Mixed_{block}.{name}": (8, 2, 1) for name in ("b0", "b1a", "b2a", "b3b")}
        units |= {f"Mixed_{block}.{name}": (2, 2, 3) for name in ("b1b", "b2b")}
    weights = {}
    for name, (in_channels, out_channels, size) in units.items():
        weights[f"{name}.conv3d.weight"] = (
            torch.rand(out_channels, in_channels, size, size, size) * 2 / (in_channels * size**3)
        )
        weights |= {f"{name}.bn.{part}": torch.ones(out_channels) for part in ("weight", "running_var")}
        weights |= {f"{name}.bn.{part}": torch.zeros(out_channels) for part in ("bias", "running_mean")}
    return save_weights(directory / "i3d.pt", weights)


def compute_scores(directory, name, count, **weights):
    """Yield the metric `name` for results with no, weak and strong noise."""
    frames, noise = make_panning_frames(count, size=48), np.random.default_rng(0).normal(size=(count, 48, 48, 3))
    truth = write_images(directory / "truth.%04d.png", frames)
    for strength in (0, 5, 40):
        noisy = (frames + strength * np.abs(noise)).clip(0, 255).astype(np.uint8)
        evaluation = Evaluation(write_images(directory / "result.%04d.png", noisy), truth, **weights)
        list(evaluation.steps())
        yield evaluation.summary()[name]


@pytest.mark.parametrize("kernels", [ALEXNET, VGG16])
def test_lpips_increases_with_noise(tmp_path, kernels):
    exact, weak, strong = compute_scores(tmp_path, "lpips", 1, lpips_weights=write_lpips_weights(tmp_path, kernels))
    assert exact < 1e-9 < weak < strong


def test_vfid_increases_with_noise(tmp_path, monkeypatch):
    monkeypatch.setattr(learned, "PAPER_SIZE", (43, 24))
    exact, weak, strong = compute_scores(tmp_path, "vfid", 20, vfid_weights=write_i3d_weights(tmp_path))
    assert exact < 1e-9 < weak < strong


def test_invalid_weights_or_too_few_frames_are_rejected(tmp_path):
    backbone, _ = write_lpips_weights(tmp_path, ALEXNET)
    with pytest.raises(InputError, match=r"backbone\.pth: no tensor 'lin0"):
        learned.Lpips([backbone])
    with pytest.raises(InputError, match="VFID needs I3D"):
        learned.Vfid(backbone, list(range(20)))
    with pytest.raises(InputError, match="20 frames in a row"):
        learned.Vfid(backbone, list(range(0, 80, 2)))
    with pytest.raises(InputError, match="plain tensors"):
        learned.Lpips([save_weights(tmp_path / "module.pth", torch.nn.Linear(1, 1))])
