"""Invalid input is reported in one line with the file, frame and cause, before any output is written."""

import os
import shutil
import struct
import subprocess
import sys
from collections import namedtuple

import numpy as np
import onnxruntime
import pytest

from tests.shared import get_shared_path
from tests.shots import (
    assert_cli_succeeds,
    expect_cli_error,
    make_shot,
    make_wire_mask,
    read_parts,
    run_cli,
    write_image,
)
from unwire.plates.image import read_header
from unwire.plates.layers import find_layer


@pytest.fixture
def shot(tmp_path):
    shot = make_shot(tmp_path, 4, size=(32, 96))
    yield shot
    assert not shot.read_file_bytes()


def enlarge_data_window(path):
    data = bytearray(path.read_bytes())
    start = data.index(b"dataWindow\0box2i\0") + 21
    data[start : start + 16] = struct.pack("<4i", 0, 0, 999_999, 999_999)
    path.write_bytes(data)


@pytest.mark.parametrize("name", ["plate", "matte"])
@pytest.mark.parametrize(
    ("corrupt_file", "cause"),
    [
        (lambda path: path.unlink(), "is missing"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:-5]), "truncated"),
        (lambda path: path.write_bytes(path.read_bytes()[:60]), "truncated"),
        (lambda path: path.write_bytes(b"<html>Not found</html>"), "not an image"),
        (lambda path: write_image(path, np.zeros((16, 48, 3))), "48x16"),
        (enlarge_data_window, "1000000x1000000"),
    ],
)
def test_invalid_frame_is_rejected(shot, capfd, name, corrupt_file, cause):
    corrupt_file(shot.get_path(name, 1003))
    line = expect_cli_error(capfd, *shot.get_render_arguments())
    assert line.startswith(f"unwire: {shot.get_path(name, 1003)}: frame 1003: ") and cause in line


def test_corrupt_pixel_data_is_rejected_on_decode(shot, capfd):
    path = shot.get_path("plate", 1001)
    path.write_bytes(path.read_bytes()[:-400] + bytes(400))
    assert f"{path}: frame 1001: the pixels are truncated or damaged" in expect_cli_error(
        capfd, *shot.get_render_arguments()
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--frames", "1001-1009"], "plate.1005.exr: frame 1005: the file is missing; the plate has 1001-1004"),
        (["--frames", "1003-1001"], "runs backwards"),
        (["--frames", "all"], "cannot read the frame range"),
        (["--frames", "1-999999999"], "more than 1,000,000 frames"),
        (["--grow", "500"], "from 0 to 64"),
        (["--grow", "wide"], "auto"),
        (["--grain", "more"], "match"),
        (["--colourspace", "LogZ"], "no colour space 'LogZ'"),
        (["--layer", "left"], "no part or layer called 'left'"),
        (["--matte-channel", "Q"], "no channel 'Q'; the matte has A"),
        (["--matte-offset", "2"], "matte.1005.exr: frame 1003: the matte is missing"),
        (["--device", "tpu"], "auto, cpu or cuda"),
        (["--threads", "0"], "1 or more"),
        (["--compression", "dwaa"], "lossless"),
        (["--model", __file__], "not a usable ONNX model"),
        (["--clean-plate", "missing.exr"], "missing.exr: the file is missing"),
        (["--attention", "attention.####.png"], "EXR sequence"),
    ],
)
def test_invalid_option_is_rejected(shot, capfd, options, cause):
    assert cause in expect_cli_error(capfd, *shot.get_render_arguments(), *options)


@pytest.mark.parametrize(
    ("output", "cause", "exit_code"),
    [
        ("clean.exr", "such as clean.####.exr", 2),
        ("clean.####.png", "must end in .exr", 2),
        ("", "more than one sequence found", 2),
        ("plate.1001.exr/clean.####.exr", "frame 1001: cannot write to the directory", 3),
    ],
)
def test_invalid_output_is_rejected(shot, capfd, output, cause, exit_code):
    assert cause in expect_cli_error(
        capfd, *shot.get_render_arguments()[:-1], shot.directory / output, exit_code=exit_code
    )


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_read_only_output_directory_is_machine_error(shot):
    (shot.directory / "locked").mkdir(0o555)
    command = [sys.executable, "-m", "unwire", *shot.get_render_arguments("locked/clean")]
    if os.geteuid() == 0:
        # Without CAP_DAC_OVERRIDE, permission bits apply to root as to any other user.
        command = ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override", *command]
    process = subprocess.run(command, capture_output=True, text=True)
    (line,) = process.stderr.splitlines()
    assert process.returncode == 3 and "Permission denied" in line and str(shot.directory / "locked") in line


def test_full_disk_is_detected_before_rendering(shot, capfd, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("Usage", "total free")(10**9, 100))
    assert "not enough disk space" in expect_cli_error(capfd, *shot.get_render_arguments(), exit_code=3)


def test_missing_matte_or_output_option_is_rejected(shot, capfd):
    assert "--matte or --roto" in expect_cli_error(
        capfd, "render", shot.get_path("plate"), "-o", shot.get_path("clean")
    )
    assert "-o" in expect_cli_error(capfd, *shot.get_render_arguments()[:-2])


def test_inverted_matte_is_rejected(shot, capfd):
    write_image(shot.get_path("matte", 1001), ~shot.holes[1001])
    assert "matte.1001.exr: frame 1001: the matte covers 94% of the frame" in expect_cli_error(
        capfd, *shot.get_render_arguments()
    )


def test_matte_without_nearby_background_is_rejected(shot, capfd):
    assert "frame 1001: part of the matte is over 384 px from" in expect_cli_error(
        capfd, *shot.get_render_arguments(), "--grow", 64
    )


@pytest.mark.parametrize("suffix", ["dpx", "tif", "png"])
def test_truncated_dpx_tiff_or_png_is_rejected(shot, capfd, suffix):
    plate, clean = (shot.directory / f"{name}.1001.{suffix}" for name in ("plate", "out"))
    write_image(plate, shot.truth[1001], kind="uint16")
    plate.write_bytes(plate.read_bytes()[:-300])
    line = expect_cli_error(capfd, "render", plate, "--matte", shot.get_path("matte"), "-o", clean)
    assert f"{plate}: frame 1001: " in line and "truncated" in line and not clean.exists()


@pytest.mark.skipif("CUDAExecutionProvider" in onnxruntime.get_available_providers(), reason="CUDA may work here")
def test_cuda_without_cuda_runtime_is_machine_error(shot, capfd, monkeypatch):
    monkeypatch.setattr("unwire.runtime.gpu.list_installed_runtimes", list)
    assert "--device cuda: this ONNX Runtime has no CUDA" in expect_cli_error(
        capfd, *shot.get_render_arguments(), "--device", "cuda", exit_code=3
    )


def test_cuda_startup_failure_is_always_reported(shot, capfd, monkeypatch):
    session_class = onnxruntime.InferenceSession
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CUDAExecutionProvider"])
    monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: None)
    monkeypatch.setattr(
        onnxruntime,
        "InferenceSession",
        lambda *args, providers, **kwargs: session_class(*args, providers=providers[-1:], **kwargs),
    )
    assert "CUDA did not start" in expect_cli_error(
        capfd, *shot.get_render_arguments(), "--device", "cuda", exit_code=3
    )
    assert_cli_succeeds(*shot.get_render_arguments("other"), "--frames", 1001)
    captured = capfd.readouterr()
    assert "using the CPU: CUDA did not start" in captured.err and "on cpu" in captured.out


UNSUPPORTED_SAMPLES = {"ColorCodedLevels": "mip-mapped", "Flowers": "chroma-subsampled", "Trunks": "deep EXR"}
SUPPORTED_SAMPLES = [
    "BrightRingsNanInf",
    "Cannon",
    "Garden",
    "WideFloatRange",
    "XYZ",
    "multipart.0001",
    "singlepart.0001",
]


@pytest.mark.parametrize("name", UNSUPPORTED_SAMPLES)
def test_unsupported_openexr_sample_is_rejected(shot, capfd, name):
    line = expect_cli_error(
        capfd,
        "render",
        get_shared_path(f"samples/exr/{name}.exr"),
        "--matte",
        shot.get_path("matte"),
        "-o",
        shot.get_path("clean"),
    )
    assert name in line and UNSUPPORTED_SAMPLES[name] in line


@pytest.mark.parametrize("name", [*SUPPORTED_SAMPLES, "t02", "t07", "t08", "t15"])
def test_supported_openexr_sample_is_repaired(tmp_path, name):
    path = get_shared_path(f"samples/exr/{name}.exr")
    header = read_header(path)
    layer = find_layer(header)
    part = header.parts[layer.part]
    data = part.geometry.data
    hole = (
        make_wire_mask(data.height, data.width, data.width / 2)
        & (np.abs(np.arange(data.height) - data.height / 2) < 60)[:, None]
    )
    write_image(tmp_path / "matte.exr", hole, origin=data[:2], display=part.geometry.display)
    options = ["--grow", 0, *(["--layer", layer.view] if layer.view else [])]
    assert run_cli("render", path, "--matte", tmp_path / "matte.exr", "-o", tmp_path / "clean.exr", *options) == 0
    colour_channels = [(layer.part, part.channels[index]) for index in layer.channels]
    for part_index, ((_, source), (_, result)) in enumerate(
        zip(read_parts(path), read_parts(tmp_path / "clean.exr"), strict=True)
    ):
        assert source.keys() == result.keys()
        for channel in source:
            unchanged_mask = ~hole if (part_index, channel) in colour_channels else np.ones(source[channel].shape, bool)
            assert source[channel][unchanged_mask].tobytes() == result[channel][unchanged_mask].tobytes()
            assert np.isfinite(result[channel][~unchanged_mask]).all()
