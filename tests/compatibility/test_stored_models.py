"""Models and a checkpoint that release 0.1.0 wrote (see generate.py) still load, run and resume."""

import dataclasses
import importlib
import json
import lzma
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from tests.compatibility.helpers import (
    assert_contains_keys,
    assert_contains_values,
    flatten_document,
    read_pixels,
)
from unwire.render import open_shot, render
from unwire.runtime.detector import Detector

MODEL = Path("raformer/model.onnx")
CHECKPOINT = Path("raformer/checkpoint.pt")


@pytest.fixture(autouse=True)
def decompress_models(show):
    for path in list(show.rglob("*.onnx.xz")):
        path.with_suffix("").write_bytes(lzma.decompress(path.read_bytes()))


def read_metadata(model):
    return {entry.key: entry.value for entry in model.metadata_props}


def test_raformer_model_renders():
    shot = open_shot("sh010.unwire", model=MODEL, output="new/clean.####.exr")
    (path,) = render(shot, frames=[1002], device="cpu", threads=1)
    assert read_pixels("plate/plate.1002.exr").min() < 0.03
    assert 0.15 < read_pixels(path).min() < read_pixels(path).max() < 0.7


def test_mumpy_model_detects():
    frames = [read_pixels(f"plate/plate.{frame}.exr") for frame in (1001, 1002, 1003)]
    probability = Detector(Path("mumpy.onnx"), "cpu").detect(*frames)
    assert probability.shape == frames[0].shape[:2]
    assert 0 <= probability.min() < probability.max() <= 1


@pytest.mark.parametrize(("module", "path"), [("export", MODEL), ("detector.export", Path("mumpy.onnx"))])
def test_model_loads_every_weight_and_config_value(module, path):
    pytest.importorskip("torch")
    onnx = pytest.importorskip("onnx")
    network = importlib.import_module(f"unwire.training.{module}").load(path)
    model = onnx.load(path)
    assert_contains_values(dataclasses.asdict(network.config), json.loads(read_metadata(model)["unwire/config"]))
    weights = [tensor for tensor in model.graph.initializer if tensor.data_type == onnx.TensorProto.FLOAT16]
    state = network.state_dict()
    assert state.keys() == {tensor.name for tensor in weights}
    for tensor in weights:
        np.testing.assert_array_equal(state[tensor.name], onnx.numpy_helper.to_array(tensor))


def test_checkpoint_resumes_and_keeps_stored_keys():
    torch = pytest.importorskip("torch")
    expected = torch.load(CHECKPOINT)
    options = f"-o raformer --from {MODEL} --steps 100000 --batch 1 --donors 2 --rate 1e-3 --device cpu --threads 1"
    command = [sys.executable, "-m", "unwire", "train", "footage", *options.split()]
    # SIGTERM saves after the current step and skips the slow ONNX export.
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        first_line = process.stdout.readline()
        process.terminate()
        process.communicate()
    assert "from step 1:" in first_line
    assert process.returncode == 130
    actual = torch.load(CHECKPOINT)
    assert actual["format"] == 1
    assert_contains_keys(actual, expected)
    assert_contains_values(actual["recipe"], expected["recipe"])
    # A restored optimiser continues its step count; a new one would be one step behind.
    optimiser_steps = [value.item() for path, value in flatten_document(actual).items() if path[-1] == "step"]
    assert max(optimiser_steps) == actual["steps"] >= 1
