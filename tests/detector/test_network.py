"""MumPy's modules match the paper."""

import dataclasses

import cv2
import numpy as np
import pytest

from tests.detector.factories import TINY
from unwire.errors import InputError
from unwire.networks.mumpy.config import PRESETS

torch = pytest.importorskip("torch")

from unwire.networks.mumpy.dwti import Dwti  # noqa: E402
from unwire.networks.mumpy.front import FrontEnd  # noqa: E402
from unwire.networks.mumpy.network import Mumpy  # noqa: E402
from unwire.networks.mumpy.swin import WindowAttention  # noqa: E402
from unwire.training.detector.trainer import compute_focal_loss, compute_iou_loss  # noqa: E402


def perturb_weights(module):
    """Add noise to the weights, because DWTI is a no-op at initialisation."""
    torch.manual_seed(0)
    for weight in module.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    return module.eval()


def find_dependencies(output, source):
    """Return the mask of the elements of `source` that `output` depends on."""
    (gradient,) = torch.autograd.grad(output.square().sum(), source, retain_graph=True)
    return gradient != 0


def test_paper_preset_has_swin_and_vit_parameter_counts():
    def count_million_parameters(*modules):
        named = (parameter for module in modules for parameter in module.named_parameters())
        return sum(weight.numel() for name, weight in named if "dwti" not in name) / 1e6

    with torch.device("meta"):
        network = Mumpy(PRESETS["paper"])
    sizes = [count_million_parameters(*network.encoder.stages[view::3]) for view in range(3)]
    assert [*sizes, count_million_parameters(network.global_encoder.blocks)] == pytest.approx(
        [86.7, 48.8, 27.5, 85.1], abs=0.1
    )


@pytest.mark.parametrize("residuals", [True, False])
def test_all_weights_get_gradients_and_output_is_exposure_invariant(residuals):
    network = perturb_weights(Mumpy(dataclasses.replace(TINY, residuals=residuals)))
    frames = torch.rand(2, 3, 3, 32, 32)
    logits = network(frames)
    logits.square().sum().backward()
    assert [name for name, weight in network.named_parameters() if not weight.grad.any()] == []
    torch.testing.assert_close(network(frames * 300), logits, atol=1e-3, rtol=0)


def test_bands_partition_the_dct_spectrum():
    front = FrontEnd(dataclasses.replace(TINY, bands=(0.25, 0.5)))
    image = torch.rand(1, 1, 32, 32)
    spectra = np.array([cv2.dct(band.numpy()) for band in front.split_bands(image)[0, :, 0]])
    index = np.add(*np.ogrid[:32, :32])
    spectrum = cv2.dct(image[0, 0].numpy())
    band_masks = np.array([index < 8, (index >= 8) & (index < 16), index >= 16])
    np.testing.assert_allclose(spectra, spectrum * band_masks, atol=1e-4)


@pytest.mark.parametrize(("shifted", "token", "seen"), [(False, 3, (0, 4)), (True, 3, (2, 6)), (True, 0, (0, 2))])
def test_attention_is_limited_to_the_unwrapped_window(shifted, token, seen):
    tokens = torch.rand(2, 8, 8, 16, requires_grad=True)
    output = WindowAttention(16, 2, 8, 4, shifted=shifted)(tokens)
    expected = torch.zeros(2, 8, 8, dtype=torch.bool)
    expected[1, slice(*seen), slice(*seen)] = True
    assert torch.equal(find_dependencies(output[1, token, token], tokens).any(-1), expected)


def test_dwti_starts_as_a_no_op_and_reads_the_matching_window():
    dwti = Dwti(32, 48, dataclasses.replace(TINY, offset_groups=2))
    tokens, source = torch.rand(1, 8, 8, 32), torch.rand(1, 8, 8, 48, requires_grad=True)
    assert not dwti(tokens, source).any()
    dependencies = find_dependencies(perturb_weights(dwti)(tokens, source)[0, 1, 6], source).any(-1)[0]
    assert dependencies[:4, 4:].sum() == dependencies.sum() > 8


@pytest.mark.parametrize(("dwti", "expected_frames"), [(0, [[0], [0, 1], [0, 1, 2]]), (1, [[0], [0, 1, 2], [0, 1, 2]])])
def test_views_depend_on_their_tubelet_and_dwti_adds_other_frames(dwti, expected_frames):
    images = torch.rand(1, 3, 8, 32, 32, requires_grad=True)
    views = perturb_weights(Mumpy(TINY)).encoder(images, torch.tensor([[1.0, 1, 1, dwti]]))[-1]
    seen = [find_dependencies(view[..., 0, :], images)[0].flatten(1).any(1).nonzero()[:, 0].tolist() for view in views]
    assert seen == expected_frames


def test_disabled_view_gets_no_gradient():
    network = perturb_weights(Mumpy(TINY))
    network(torch.rand(1, 3, 3, 32, 32), torch.tensor([[0.0, 1, 1, 1]])).sum().backward()
    assert [bool(view.embed.weight.grad.any()) for view in network.encoder.tubelets] == [False, True, True]


def test_losses_match_known_values():
    truth = torch.tensor([1.0, 0, 0, 0]).repeat(10_000)
    assert compute_iou_loss(0 * truth, truth).item() == pytest.approx(1 - 0.5 / 2.5, abs=1e-3)
    assert compute_focal_loss(0 * truth, truth).item() == pytest.approx(0.25 * np.log(2))
    assert compute_iou_loss(60 * truth - 30, truth).item() == pytest.approx(0, abs=1e-5)


def test_tile_size_must_be_a_multiple_of_the_window_size():
    with pytest.raises(InputError, match="multiple of the window size"):
        dataclasses.replace(TINY, tile=48)
