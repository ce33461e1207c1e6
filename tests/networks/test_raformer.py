import dataclasses

import pytest

from unwire.errors import InputError
from unwire.networks.config import PRESETS, RaformerConfig

torch = pytest.importorskip("torch")
pytest.importorskip("onnxscript")
F = torch.nn.functional

from unwire.networks import filters, resample, windows  # noqa: E402
from unwire.networks.alignment import estimate_flow  # noqa: E402
from unwire.networks.discriminator import TemporalPatchDiscriminator  # noqa: E402
from unwire.networks.layer import WindowAttention  # noqa: E402
from unwire.networks.raa import RedundancyAwareAttention, compute_blend_bias, select_top  # noqa: E402
from unwire.networks.raformer import Raformer  # noqa: E402
from unwire.networks.sfa import repack_windows  # noqa: E402
from unwire.training.export import make_test_batch  # noqa: E402


@pytest.fixture(autouse=True)
def deterministic_torch():
    torch.manual_seed(0)
    torch.set_num_threads(1)


def make_tiny_config(**changes):
    return dataclasses.replace(PRESETS["tiny"], **changes)


def test_matrix_filters_match_pytorch_kernels():
    x = torch.rand(2, 3, 24, 24)
    torch.testing.assert_close(filters.downsample_maps(x, 4), F.avg_pool2d(x, 4))
    torch.testing.assert_close(filters.upsample_maps(x), F.interpolate(x, scale_factor=2, mode="bilinear"))
    box = torch.nn.AvgPool2d(5, 1, 2, count_include_pad=False)
    torch.testing.assert_close(filters.smooth_maps(x, 2), box(box(x)))


@pytest.mark.parametrize("shift", [(0.0, 0.0), (0.4, -0.7), (-5.0, 3.5)])
def test_flow_spans_a_wide_hole(shift):
    image = 4 * F.interpolate(torch.rand(1, 1, 12, 12), 96, mode="bicubic")[None]
    truth = torch.tensor(shift).view(1, 1, 2, 1, 1).expand(-1, -1, -1, 96, 96)
    luma = torch.cat([resample.warp_maps(image, resample.flow_to_positions(truth)), image], 1)
    valid_mask = torch.ones_like(luma)
    valid_mask[:, 0, ..., 34:62] = 0
    flow = estimate_flow(resample.push_pull(luma, valid_mask), valid_mask)
    assert (flow - truth)[..., 16:-16, 34:62].abs().mean() < 0.2


@pytest.mark.parametrize("side", [3, 4])
def test_merge_windows_inverts_partition_windows(side):
    x = torch.rand(2, 3, 12, 12, 5)
    partitioned = windows.partition_windows(x, side, side)
    assert torch.equal(partitioned[1, 2, 1], x[1, 2, :side, side : 2 * side].flatten(0, 1))
    assert torch.equal(windows.merge_windows(partitioned, side, side, x.shape), x)


def test_select_top_keeps_the_exact_fraction_with_ties():
    assert select_top(torch.tensor([1.0, 5, 2, 4]), 0.5).tolist() == [0, 1, 0, 1]
    assert select_top(torch.ones(8), 0.25).tolist() == [1, 1, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(("alpha", "expected"), [(0.125, [3, 9, 3, 9]), (0.25, [0, 3, 9, 15])])
def test_repacking_keeps_raster_order_and_repeats_too_few_windows(alpha, expected):
    kept = torch.zeros(1, 1, 16)
    kept[..., expected] = 1
    maps = repack_windows(windows.expand_to_tokens(torch.arange(16.0)[None, None]), kept, alpha)
    assert maps[0, 0, ::3, ::3].flatten().tolist() == expected


@pytest.mark.parametrize(("raa", "is_temporal"), [("stack", True), ("frame", False)])
def test_only_stack_raa_depends_on_other_frames(raa, is_temporal):
    module = RedundancyAwareAttention(make_tiny_config(raa=raa, placement="repacked"))
    means = torch.randn(1, 3, 16, 32)
    changed = torch.cat([means[:, :2], torch.randn(1, 1, 16, 32)], 1)
    original, modified = (module(inputs, torch.ones(1, 3, 16))[0] for inputs in (means, changed))
    assert original.std() > 0.01, "a score summed over the softmax's own axis would be constant"
    assert torch.allclose(original[:, 0], modified[:, 0]) != is_temporal


def test_dropped_window_tokens_are_not_attention_keys():
    attention = WindowAttention(32, 3)
    x = torch.randn(1, 2, 12, 12, 32)
    kept = torch.ones(1, 2, 16)
    changed = x.clone()
    delta = torch.randn(32)
    changed[0, 1, 0, 0] += delta  # the window's mean, which is always a key, stays the same
    changed[0, 1, 0, 1] -= delta
    assert not torch.allclose(attention(x, kept)[:, 0], attention(changed, kept)[:, 0], atol=1e-5)
    kept[0, 1, 0] = 0
    torch.testing.assert_close(attention(x, kept)[:, 0], attention(changed, kept)[:, 0])


def test_dropped_window_is_excluded_from_the_blend_unless_all_are_dropped():
    kept = torch.zeros(1, 2, 16)
    kept[0, 0, 0] = 1
    logits = compute_blend_bias(kept)[0, :, 0]
    assert logits[:, 12, 12].tolist() == [0, -10]
    assert logits[:, 60, 60].tolist() == [0, 0]


@pytest.mark.parametrize("placement", ["in-place", "repacked"])
@pytest.mark.parametrize(
    "changes",
    [{}, {"alpha": 0.25}, {"alpha": 0.125}, {"sfa": False}, {"raa": "frame"}, {"raa": "random"}, {"raa": "off"}],
)
def test_each_ablation_keeps_alpha_windows_and_trains_all_weights(placement, changes):
    network = Raformer(config := make_tiny_config(placement=placement, **changes))
    repair = network(*make_test_batch(1, 3))
    assert repair.kept[:, :, 1:].mean() == (1 if config.raa == "off" else config.alpha)
    (repair.fill.mean() + repair.error.mean()).backward()
    assert [name for name, weight in network.named_parameters() if weight.grad is None] == []
    assert all(weight.grad.isfinite().all() for weight in network.parameters())


def test_paper_preset_has_eight_layers_of_width_512():
    with torch.no_grad():
        repair = (network := Raformer(PRESETS["paper"]))(*make_test_batch(1, 3))
    assert repair.scores.shape == (1, 8, 3, 16)
    assert network.layers[0].attention.q.in_features == 512
    assert sum(weight.numel() for weight in network.parameters()) > 50e6


def test_discriminator_outputs_spatio_temporal_patch_logits():
    assert TemporalPatchDiscriminator(4)(torch.rand(2, 3, 3, 96, 96)).shape == (2, 16, 3, 2, 2)


@pytest.mark.parametrize("invalid", [{"alpha": 0.3}, {"width": 100}, {"depth": 0}, {"raa": "on"}, {"placement": ""}])
def test_invalid_config_error_names_the_field(invalid):
    with pytest.raises(InputError, match=next(iter(invalid))):
        RaformerConfig(**invalid)
