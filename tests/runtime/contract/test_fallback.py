"""Contract tests, against fake CUDA runtimes: device selection, CPU fallback and GPU error messages."""

import ctypes
import os
from types import SimpleNamespace

import pytest

from tests.runtime import fakes
from tests.shots import assert_cli_succeeds, expect_cli_error, make_shot, run_cli
from unwire.cli import doctor
from unwire.errors import InputError
from unwire.runtime import driver, gpu, selftest
from unwire.runtime.detector import Detector
from unwire.runtime.devices import import_onnx_runtime
from unwire.runtime.driver import Driver
from unwire.runtime.raformer import Raformer

NO_DRIVER = Driver("there is no NVIDIA driver", expected=False)


def brighten_fill(outputs):
    outputs[0] *= 1.1


@pytest.fixture
def cuda(monkeypatch):
    fakes.install_fake_driver(monkeypatch)
    return fakes.install_onnx_cuda(monkeypatch)


@pytest.mark.parametrize(
    ("code", "message", "expected"), [(0, None, True), (100, "shows no GPU", False), (803, "error 803", True)]
)
def test_find_driver_interprets_cuinit_codes(monkeypatch, code, message, expected):
    def get_version(pointer):
        pointer.contents.value = 12080
        return 0

    monkeypatch.setattr(
        ctypes, "CDLL", lambda _: SimpleNamespace(cuInit=lambda _: code, cuDriverGetVersion=get_version)
    )
    nvidia = driver.find_driver()
    assert nvidia.expected == expected and (
        message in nvidia.error_message if message else nvidia == Driver(None, cuda=12)
    )


def test_no_driver_gives_no_warning_and_starts_no_runtime(monkeypatch):
    fakes.install_fake_driver(monkeypatch, NO_DRIVER, torch_version="2.13.0")
    monkeypatch.setattr(gpu, "Gpu", None)
    network = Raformer()
    assert (network.device, network.cuda_error) == ("cpu", None)


def test_commands_warn_when_a_cpu_build_runs_on_a_gpu_machine(monkeypatch, tmp_path, capfd):
    fakes.install_fake_driver(monkeypatch)
    shot, clean = make_shot(tmp_path, 1), tmp_path / "clean.####.exr"
    _, plate, *matte = shot.get_render_arguments()[:4]
    for command in (
        shot.get_render_arguments(),
        ["qc", plate, clean, *matte, "-o", tmp_path / "qc"],
        ["detect", clean, "-o", tmp_path / "heat.####.exr"],
    ):
        assert run_cli(*command) in (0, 1)
        assert "using the CPU: this ONNX Runtime has no CUDA; run `python install.py" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("nvidia", "controls", "cause"),
    [
        (NO_DRIVER, {}, "there is no NVIDIA driver"),
        (Driver(None, cuda=12), {}, "built for CUDA 13, and the NVIDIA driver goes up to 12"),
        (None, {"loads": False}, "Failed to load libcublasLt.so.13"),
        (None, {"modify_outputs": brighten_fill}, "from the CPU's"),
        (None, {"modify_outputs": lambda outputs: outputs[0].fill(float("nan"))}, "is nan from the CPU's"),
    ],
)
def test_gpu_startup_failure_fails_cuda_and_warns_on_auto(monkeypatch, tmp_path, capfd, nvidia, controls, cause):
    fakes.install_fake_driver(monkeypatch, nvidia)
    vars(fakes.install_onnx_cuda(monkeypatch)).update(controls)
    shot = make_shot(tmp_path, 1)
    line = expect_cli_error(capfd, *shot.get_render_arguments(), "--device", "cuda", exit_code=3)
    assert "--device cuda: CUDA did not start" in line and cause in line
    assert_cli_succeeds(*shot.get_render_arguments())
    printed = capfd.readouterr()
    assert "using the CPU: CUDA did not start" in printed.err and cause in printed.err
    assert printed.out.startswith("Frames 1001 on cpu")


def test_onnx_runtime_is_preferred_unless_torch_is_requested(monkeypatch):
    fakes.install_fake_driver(monkeypatch, torch_version="2.13.0")
    cuda = fakes.install_onnx_cuda(monkeypatch)
    fakes.install_torch_cuda(monkeypatch)
    assert Detector().gpu.runtime == "onnx"
    monkeypatch.setenv(gpu.RUNTIME_VARIABLE, "Torch")
    assert Detector().gpu.runtime == "torch"
    monkeypatch.setenv(gpu.RUNTIME_VARIABLE, "")
    cuda.modify_outputs = lambda outputs: outputs[0].fill(2)
    assert Detector().gpu.runtime == "torch"
    monkeypatch.setenv(gpu.RUNTIME_VARIABLE, "tensorrt")
    with pytest.raises(InputError, match="must be onnx or torch"):
        Detector()


@pytest.mark.parametrize(
    ("message", "cause"),
    [
        (fakes.OUT_OF_MEMORY, "it is out of memory"),
        (
            "cuda_call.cc:129 CudaCall() CUDA failure 719: launch failure ; GPU=0 ;\nat",
            "CUDA failure 719: launch failure;",
        ),
    ],
)
def test_gpu_error_during_render_is_one_line_and_a_rerun_completes(cuda, tmp_path, capfd, message, cause):
    def raise_error(outputs):
        if len(cuda.shapes) > 1:
            raise RuntimeError(message)

    shot = make_shot(tmp_path, 2)
    assert_cli_succeeds(*shot.get_render_arguments(), "--frames", 1001)
    assert "on cuda" in capfd.readouterr().out
    cuda.shapes = []
    cuda.modify_outputs = raise_error
    line = expect_cli_error(capfd, *shot.get_render_arguments(), exit_code=3)
    assert f"the GPU failed: {cause}" in line and "--device cpu" in line and len(shot.read_file_bytes("clean")) == 1
    assert_cli_succeeds(*shot.get_render_arguments(), "--device", "cpu")
    assert len(shot.read_file_bytes("clean")) == 2


def test_doctor_checks_the_gpu_against_the_cpu(cuda, monkeypatch):
    def offset_fill(outputs):
        outputs[0] += 0.001

    def run_doctor(modify_outputs):
        cuda.modify_outputs = modify_outputs
        return [" ".join(finding) for finding in doctor._check_cuda(cpu)]

    cpu = Raformer(device="cpu")
    monkeypatch.setattr(Raformer, "GPU_BATCH_SIZE", 1)
    monkeypatch.setattr(selftest, "MAX_DEPTH", 3)
    (good,), (inexact,), (incorrect, outcome) = (
        run_doctor(cuda.modify_outputs),
        run_doctor(offset_fill),
        run_doctor(brighten_fill),
    )
    assert good.startswith("ok cuda, ONNX Runtime 0.000 dB from the CPU")
    assert inexact.startswith("FAIL") and "dB from the CPU's, and 0.05 is allowed" in inexact
    assert incorrect.startswith("FAIL") and "renders use the CPU" in outcome


def test_onnx_runtime_telemetry_is_disabled(monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    import_onnx_runtime()
    assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
