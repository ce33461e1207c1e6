"""The help, doctor and demo commands, and progress output."""

import os
import subprocess
import sys

import cv2
import pytest

import unwire as package
from tests.shots import assert_cli_succeeds, expect_cli_error, make_shot, run_cli, write_image
from unwire.demo import shot as demo
from unwire.runtime import raformer


def list_loaded_modules(code):
    script = f"import sys\ntry:\n {code}\nexcept SystemExit as stop:\n assert not stop.code\nprint(*sys.modules)"
    return set(
        subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    )


def test_help_imports_no_native_libraries():
    assert not {"numpy", "cv2", "onnxruntime", "torch", "PySide6"} & list_loaded_modules(
        "from unwire.cli.main import app; app(['--help'])"
    )


def test_a_render_loads_neither_pytorch_nor_qt(tmp_path):
    arguments = [str(argument) for argument in make_shot(tmp_path, 1).get_render_arguments()]
    modules = list_loaded_modules(f"from unwire.cli.main import app; app({arguments!r})")
    assert "onnxruntime" in modules and not {"torch", "PySide6"} & modules


def test_version_option_prints_package_version(capfd):
    assert_cli_succeeds("--version")
    assert capfd.readouterr().out == f"unwire {package.__version__}\n"


def test_doctor_passes_valid_install_and_reports_fixes_for_broken_one(capfd, monkeypatch, tmp_path):
    assert_cli_succeeds("doctor")
    output = capfd.readouterr().out
    assert "a test tile is filled" in output and "a test frame is repaired by each engine" in output
    monkeypatch.setitem(raformer.BUNDLED_MODEL_PATHS, "final", tmp_path / "gone.onnx")
    monkeypatch.setenv("OCIO", str(tmp_path / "gone.ocio"))
    assert run_cli("doctor") == 1
    colour, weights = (line for line in capfd.readouterr().out.splitlines() if line.startswith("FAIL"))
    assert "unset OCIO" in colour and "gone.onnx" in weights and "install.py" in weights
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    assert run_cli("doctor") == 1
    assert "pip install onnxruntime" in capfd.readouterr().out


def test_demo_removes_wires_and_keeps_foreign_files(tmp_path, monkeypatch, capfd):
    monkeypatch.setattr(demo.make_shot, "__defaults__", (480, 270, 5))
    assert_cli_succeeds("demo", "-o", tmp_path)
    image = cv2.imread(str(tmp_path / "before_after.png"), cv2.IMREAD_GRAYSCALE)
    sky_before = image[5:40, 140:470]
    sky_after = image[5:40, 620:950]
    assert sky_before.min() < 130 < 150 < sky_after.min()
    write_image(tmp_path / "plate.1002.exr", image)
    assert "plate.1002.exr: the file exists and is not the demo's" in expect_cli_error(capfd, "demo", "-o", tmp_path)


def test_plain_progress_lines_show_device_and_remaining_time(tmp_path, capfd):
    assert_cli_succeeds(*make_shot(tmp_path, 2).get_render_arguments(), "--device", "cpu")
    lines = capfd.readouterr().out.splitlines()
    assert lines[0] == "Frames 1001-1002 on cpu; plate 128x64 half, linear"
    assert lines[2] == "frame 1002: 2/2 on cpu, 0:00:00 left" and lines[3].startswith("Rendered 2 frames")


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_terminal_shows_progress_bar(tmp_path):
    controller, terminal = os.openpty()
    command = [sys.executable, "-m", "unwire", *make_shot(tmp_path, 2).get_render_arguments(), "--device", "cpu"]
    subprocess.run(command, stdout=terminal, check=True, env=os.environ | {"TERM": "xterm", "PYTHONUTF8": "1"})
    output = os.read(controller, 1 << 16).decode(errors="replace")
    os.close(controller)
    os.close(terminal)
    assert "━" in output and "cpu, frame 1002" in output and "left" in output
