import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unwire.imaging.window import Window
from unwire.segmentation.examples import ObjectSize
from unwire.segmentation.postprocessing import Morphology, refine_matte

pytest.importorskip("torch")

import torch

from unwire.networks.fgsegnet import FgSegNet, init_binomial_
from unwire.segmentation.scene import choose_downsample_factor

few_examples = settings(max_examples=30, deadline=None, derandomize=True, database=None)


def test_weights_start_as_centred_binomial_counts():
    torch.manual_seed(0)
    init_binomial_(weight := torch.empty(100_000), 50)
    counts = (weight * 10 + 8).numpy()
    assert np.allclose(counts, counts.round(), atol=1e-4)
    assert np.mean(counts.round() == 8) == pytest.approx(12870 / 2**16, abs=0.005)
    assert (weight.mean(), weight.var()) == pytest.approx((0, 2 / 50), abs=0.002)


def test_three_scales_share_ten_convolutions_and_every_weight_learns():
    network = FgSegNet(5)
    convolutions = [[m for m in encoder.modules() if isinstance(m, torch.nn.Conv2d)] for encoder in network.encoders]
    assert len(convolutions[0]) == 10 and convolutions[0] == convolutions[1] == convolutions[2]
    logits = network(torch.randn(1, 5, 48, 64))
    assert logits.shape == (1, 1, 48, 64)
    logits.square().mean().backward()
    assert all(weight.grad.any() for weight in network.parameters())


@few_examples
@given(st.floats(1, 1e7), st.floats(1, 2000), st.sampled_from([(64, 64), (2048, 1080), (4096, 2160), (8192, 4320)]))
def test_working_size_is_bounded_for_any_object(area, thickness, size):
    pixels = size[0] * size[1]
    assert (
        min(pixels, 13_000)
        <= pixels / choose_downsample_factor(ObjectSize(area, thickness), Window(0, 0, *size)) ** 2
        <= 2_300_000
    )


def test_morphology_removes_only_islands_and_holes_smaller_than_the_examples():
    example = np.zeros((80, 80), np.float32)
    example[10:50, 10:50], example[30, 50:75], example[20:26, 20:26], example[60:66, 20:26] = 1, 1, 0, 1
    probability = example.copy()
    probability[70:72, 70:72], probability[40:42, 40:42], probability[60:75, 40:55] = 1, 0, 0.6
    assert np.array_equal(Morphology.from_mattes([example]).clean_mask(probability), example > 0)


def test_refined_edge_follows_detail_below_the_working_resolution():
    y, x = np.ogrid[:96, :96]
    truth = x < 45 + 3 * (y // 3 % 2)
    codes = np.where(truth[..., None], np.float32([2, 1, 1]), np.float32([1, 1, 1.5]))
    small = cv2.resize(truth.astype(np.float32), (16, 16), interpolation=cv2.INTER_AREA)
    matte = refine_matte(small, small > 0.5, codes)
    assert np.array_equal(matte > 0.5, truth)
    assert (matte[:, :36] == 1).all() and not matte[:, 56:].any()
