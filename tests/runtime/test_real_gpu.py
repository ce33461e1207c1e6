"""Both CUDA runtimes match the CPU on a real GPU. Skipped without one."""

import pytest

from unwire.runtime import driver, gpu
from unwire.runtime.detector import Detector
from unwire.runtime.model import WEIGHTS_DIRECTORY
from unwire.runtime.raformer import Raformer
from unwire.runtime.selftest import check_gpu_agreement

RAFORMERS = sorted(WEIGHTS_DIRECTORY.glob("raformer*.onnx"))


@pytest.mark.parametrize("name", gpu.RUNTIMES)
def test_real_gpu_matches_the_cpu(name):
    if driver.find_driver().error_message or name not in gpu.list_installed_runtimes():
        pytest.skip(f"needs an NVIDIA GPU, and {gpu.RUNTIMES[name]} with CUDA")
    for path in RAFORMERS:
        passed, text = check_gpu_agreement(Raformer(path, "cuda", name), Raformer(path, "cpu"))
        assert passed, text
    assert Detector(device="cuda", runtime=name).device == "cuda"
