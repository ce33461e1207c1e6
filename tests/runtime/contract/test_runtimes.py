"""Contract tests, against fake CUDA runtimes: both runtimes match the CPU."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.runtime import fakes
from tests.shots import make_texture
from unwire.runtime import gpu
from unwire.runtime.detector import Detector
from unwire.runtime.model import WEIGHTS_DIRECTORY
from unwire.runtime.raformer import Raformer
from unwire.runtime.test_pattern import make_test_stack

RAFORMERS = sorted(WEIGHTS_DIRECTORY.glob("raformer*.onnx"))


def make_stack(depth, gain=1):
    frames, holes, _ = make_test_stack(depth)
    return frames * np.float32(gain), holes


@pytest.fixture(params=list(gpu.RUNTIMES))
def runtime(request, monkeypatch):
    fakes.install_fake_driver(monkeypatch, torch_version="2.13.0")
    getattr(fakes, f"install_{request.param}_cuda")(monkeypatch)
    return request.param


@pytest.mark.parametrize("path", RAFORMERS, ids=lambda path: path.name)
def test_stacks_of_any_depth_match_the_cpu_in_order(runtime, path):
    stacks = [make_stack(2), make_stack(1), make_stack(2, 2), make_stack(7), make_stack(2, 3)]
    network = Raformer(path)
    assert (network.device, network.gpu.runtime, network.cuda_error) == ("cuda", runtime, None)
    for actual, expected in zip(network.fill_stacks(stacks), Raformer(path, "cpu").fill_stacks(stacks), strict=True):
        assert [item.shape for item in actual] == [item.shape for item in expected]
        assert np.abs(actual.fill - expected.fill).mean() < 1e-4 and np.abs(actual.flow - expected.flow).mean() < 1e-3
        assert actual.fill.base is None


def test_detector_matches_the_cpu(runtime):
    frames = [make_texture(96, 96, seed) for seed in range(3)]
    actual, expected = Detector(device="cuda", without=["dwti"]), Detector(device="cpu", without=["dwti"])
    assert actual.gpu.runtime == runtime
    assert np.abs(actual.detect(*frames) - expected.detect(*frames)).max() < 1e-3


def test_results_are_independent_of_threads_and_batching(monkeypatch):
    fakes.install_fake_driver(monkeypatch)
    state = fakes.install_onnx_cuda(monkeypatch)
    stacks = [make_stack(2, gain) for gain in range(1, 6)]
    network = Raformer(device="cuda")
    with ThreadPoolExecutor(5) as threads:
        unbatched = list(threads.map(lambda item: network.fill_stacks([item])[0], stacks))
    for single, batched in zip(unbatched, network.fill_stacks(stacks), strict=True):
        assert all(map(np.array_equal, single, batched, strict=True))
    assert {tuple(shape[:2]) for shape in state.shapes} == {(2, 7), (2, 2)} and len(state.threads) == 1


def test_pytorch_captures_one_graph_per_depth_and_bfloat16_is_within_tolerance(monkeypatch):
    fakes.install_fake_driver(monkeypatch, torch_version="2.13.0")
    graphs = fakes.install_torch_cuda(monkeypatch, bfloat16=True)
    stacks = [make_stack(7, gain) for gain in (1, 2, 3)]
    actual, expected = (Raformer(device=device).fill_stacks(stacks)[-1].fill / 3 for device in ("cuda", "cpu"))
    assert len(graphs) == 1 and "torch.bfloat16" in {str(getattr(x[-1], "dtype", "")) for x in graphs[0].kernels}
    assert np.sqrt(np.square(actual - expected).mean()) < gpu.TOLERANCE / 5


def test_fake_rejects_a_host_copy_during_capture(monkeypatch):
    fakes.install_fake_driver(monkeypatch, torch_version="2.13.0")
    fakes.install_torch_cuda(monkeypatch)
    from unwire.networks import filters

    monkeypatch.setattr(filters, "_make_constant", filters._make_constant.__wrapped__)
    assert "not permitted when stream is capturing" in Raformer().cuda_error
