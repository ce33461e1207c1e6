"""Short seeded runs of the smallest network, from footage to a rendered frame."""

import dataclasses
import importlib.util
import pickle
import signal

import numpy as np
import pytest
from typer.testing import CliRunner

from tests.training.factories import make_panning_frames, write_images
from unwire.cli.main import app
from unwire.errors import InputError, MachineError
from unwire.metrics import evaluate
from unwire.networks.config import PRESETS
from unwire.runtime.raformer import BUNDLED_MODEL_PATHS
from unwire.training.settings import LOSSES, Budget, TrainingSettings

torch = pytest.importorskip("torch")
onnx = pytest.importorskip("onnx")

from tensorboard.backend.event_processing.event_accumulator import EventAccumulator  # noqa: E402

from unwire.networks.raformer import Raformer  # noqa: E402
from unwire.training import checkpoint, export  # noqa: E402
from unwire.training.device_config import DeviceConfig  # noqa: E402
from unwire.training.run import RaformerRun  # noqa: E402
from unwire.training.samples import Batch  # noqa: E402
from unwire.training.trainer import RaformerTrainer  # noqa: E402

SMALL = TrainingSettings(network=PRESETS["tiny"], batch=1, donors=2, rate=1e-3)
CPU = DeviceConfig(device="cpu", threads=1, bfloat16=False)
FAST_OPTIONS = ["--preset", "tiny", "--batch", "1", "--donors", "2", "--device", "cpu", "--threads", "1", "--float32"]


@pytest.fixture(scope="module")
def footage(tmp_path_factory):
    directory = tmp_path_factory.mktemp("footage")
    write_images(directory / "a.%04d.exr", (make_panning_frames(6, size=200) / 255) ** 2.2, 1001)
    return directory


def invoke_command(*arguments):
    return CliRunner().invoke(app, [str(value) for value in arguments], catch_exceptions=False)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """The run directory, and the command's output."""
    directory = tmp_path_factory.mktemp("trained")
    for seed, name in enumerate("ab"):
        write_images(directory / f"footage/{name}.%04d.png", make_panning_frames(6, seed, 200))
    options = ["--steps", 150, "--rate", 3e-3, "--judge-scenes", 4, *FAST_OPTIONS]
    return directory / "run", invoke_command("train", directory / "footage", "-o", directory / "run", *options).output


def test_training_reduces_the_loss_and_writes_curves(trained):
    curves = EventAccumulator(str(trained[0] / "curves")).Reload()
    before, after = (event.value for event in curves.Scalars("held_out/hole_psnr"))
    assert after > before + 0.3
    losses = [event.value for event in curves.Scalars("training/total")]
    assert len(losses) == 150
    assert np.mean(losses[-50:]) < np.mean(losses[:50])
    assert f"held-out hole PSNR {after:.2f} dB" in trained[1]


def test_render_repairs_a_wire_with_the_exported_model(trained, tmp_path):
    truth = (make_panning_frames(5, seed=7) / 255) ** 2.2
    matte = np.zeros((5, 160, 160))
    for frame in range(5):
        matte[frame, :, 40 + 12 * frame : 46 + 12 * frame] = 1
    names = {"truth": truth, "plate": truth * (1 - matte[..., None]), "matte": matte}
    truth, plate, matte = (write_images(tmp_path / f"{name}.%04d.exr", value, 1) for name, value in names.items())
    clean = tmp_path / "clean.####.exr"
    invoke_command(
        "render", plate, "--matte", matte, "-o", clean, "--model", trained[0] / "model.onnx", "--grain", "off"
    )
    assert evaluate(clean, truth, matte)["hole_psnr"] > 30


def test_the_exported_model_loads_back_as_the_averaged_weights(trained):
    saved = checkpoint.load(trained[0] / "checkpoint.pt")["average"]
    loaded = export.load(trained[0] / "model.onnx")
    assert loaded.config == PRESETS["tiny"]
    assert all(torch.equal(weight, saved[name].half().float()) for name, weight in loaded.state_dict().items())


@pytest.mark.parametrize("path", BUNDLED_MODEL_PATHS.values(), ids=BUNDLED_MODEL_PATHS)
def test_bundled_graph_matches_the_pytorch_network(path):
    assert export.measure_parity(export.load(path), path.read_bytes()) < 1e-5


def test_a_model_that_fails_the_parity_check_is_not_written(trained, tmp_path, monkeypatch):
    monkeypatch.setattr(export.model_file, "serialise_model", lambda *_: (trained[0] / "model.onnx").read_bytes())
    network = Raformer(PRESETS["tiny"])
    torch.nn.init.constant_(network.decoder.out[1].bias, 0.1)
    with pytest.raises(MachineError, match="differs from PyTorch's"):
        export.export_raformer(network, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


def test_resuming_is_exact(footage, tmp_path):
    """Uses the discriminator and random windows, stops within a round, and continues into the next."""
    settings = dataclasses.replace(
        SMALL, losses=LOSSES["paper"], network=dataclasses.replace(SMALL.network, raa="random")
    )
    uninterrupted = [
        event.loss for event in RaformerRun(footage, tmp_path / "a", settings, None, CPU).run_training(Budget(steps=18))
    ]
    events = RaformerRun(footage, tmp_path / "b", settings, None, CPU).run_training(Budget(steps=18))
    next(event for event in events if event.step == 7)
    events.close()
    resumed = [
        event.loss for event in RaformerRun(footage, tmp_path / "b", settings, None, CPU).run_training(Budget(steps=18))
    ]
    assert resumed[1:] == uninterrupted[8:]
    expected, actual = (checkpoint.load(tmp_path / name / "checkpoint.pt") for name in "ab")
    for part in ("network", "average", "judge"):
        torch.testing.assert_close(expected[part], actual[part], rtol=0, atol=0)


def test_resuming_is_exact_with_muon_a_teacher_and_tiles_reused(footage, tmp_path):
    settings = dataclasses.replace(SMALL, batch=2, reuse=2, optimiser="muon", donors=4)

    def start_training(name, teacher=BUNDLED_MODEL_PATHS["draft"]):
        return RaformerRun(
            footage, tmp_path / name, settings, None, CPU, teacher and export.load(teacher)
        ).run_training(Budget(steps=4))

    uninterrupted = [event.loss for event in start_training("a")]
    events = start_training("b")
    next(event for event in events if event.step == 2)
    events.close()
    assert [event.loss for event in start_training("b")][1:] == uninterrupted[3:]
    assert next(event.loss for event in start_training("c", None) if event.loss) != uninterrupted[1]


def test_batch_has_eight_distinct_orientations():
    corner = torch.zeros(1, 2, 1, 4, 4)
    corner[..., 0, 1] = 1
    batches = [Batch(*[corner] * 4).apply_orientation(item) for item in range(8)]
    assert len({int(item.frames[0, 0].argmax()) for item in batches}) == 8
    assert all(torch.equal(item.frames, part) for item in batches for part in item)


def test_run_started_from_an_older_bundled_model_resumes(footage, tmp_path, monkeypatch):
    """Release 0.1.0 bundled a deeper model, and its checkpoints have fewer settings."""
    monkeypatch.setattr(RaformerRun, "export_model", lambda run: run.directory)
    command = "train", footage, "-o", tmp_path, *FAST_OPTIONS[2:]
    invoke_command(*command, "--steps", 1, "--depth", 4, "--masks", "wire")
    state = checkpoint.load(path := tmp_path / "checkpoint.pt")
    for name in ("teacher", "optimiser", "reuse"):
        del state["recipe"][name]
    torch.save(state, path)
    assert "from step 1" in invoke_command(*command, "--steps", 2).output
    assert checkpoint.load(path)["recipe"]["network"]["depth"] == 4


def test_training_on_masks_keeps_the_see_through_layers(footage, tmp_path, monkeypatch):
    monkeypatch.setattr(RaformerRun, "export_model", lambda run: run.directory)
    options = "--from", BUNDLED_MODEL_PATHS["draft"], "--masks", "wire", "--steps", 2, *FAST_OPTIONS[2:]
    invoke_command("train", footage, "-o", tmp_path, *options)
    actual = checkpoint.load(tmp_path / "checkpoint.pt")["network"]
    # The result takes no strips, so it has no weights for their slope.
    start = export.load(BUNDLED_MODEL_PATHS["draft"]).state_dict()
    start = {name: weight for name, weight in start.items() if ".shear" not in name}
    unchanged = {name for name, weight in start.items() if torch.equal(actual[name], weight)}
    assert unchanged >= {name for name in start if name.startswith("recovery.")} != set()
    assert "encoder.0.weight" not in unchanged


def test_a_time_budget_ends_the_run_and_with_steps_only_pauses_it(footage, tmp_path):
    def get_last_event(directory, **budget):
        return list(RaformerRun(footage, tmp_path / directory, SMALL, None, CPU).run_training(Budget(**budget)))[-1]

    assert get_last_event("timed", minutes=1e-9)[:2] == (1, 1)
    assert "budget was spent" in get_last_event("timed", minutes=1e-9).message
    assert [get_last_event("paused", steps=10, minutes=1e-9).step for _ in range(2)] == [1, 2]


def test_ctrl_c_saves_the_run_between_steps(footage, tmp_path, monkeypatch):
    step = RaformerTrainer.step
    handler = signal.getsignal(signal.SIGINT)

    def interrupt_step(self, *arguments):
        if self.steps == 2:
            signal.raise_signal(signal.SIGINT)
        return step(self, *arguments)

    monkeypatch.setattr(RaformerTrainer, "step", interrupt_step)
    result = invoke_command("train", footage, "-o", tmp_path, "--steps", 9, *FAST_OPTIONS)
    assert (result.exit_code, checkpoint.load(tmp_path / "checkpoint.pt")["steps"]) == (130, 3)
    assert signal.getsignal(signal.SIGINT) is handler


def test_fine_tuning_starts_from_the_given_weights_and_skips_a_nan_batch():
    start = export.load(BUNDLED_MODEL_PATHS["final"])
    trainer = RaformerTrainer(TrainingSettings(network=start.config), start, torch.device("cpu"))
    frames, holes = export.make_test_batch(1, 3)
    trainer.step(Batch(frames, holes, frames * torch.nan, holes[:, 0]), 0)
    torch.testing.assert_close(trainer.average.state_dict(), start.state_dict(), rtol=0, atol=0, check_stride=False)


def test_a_run_does_not_resume_under_other_settings_or_replace_a_model(footage, trained, tmp_path):
    with pytest.raises(InputError, match="different rate and footage"):
        RaformerRun(footage, trained[0], SMALL, None, CPU)
    (tmp_path / "model.onnx").write_text("someone's model")
    with pytest.raises(InputError, match="holds a model already"):
        RaformerRun(footage, tmp_path, SMALL, None, CPU)


class CodePayload:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_corrupt_newer_or_executable_checkpoint_is_rejected(trained, tmp_path):
    path = tmp_path / "checkpoint.pt"
    for content in (
        b"",
        (trained[0] / "checkpoint.pt").read_bytes()[:5000],
        pickle.dumps(CodePayload(tmp_path / "ran")),
    ):
        path.write_bytes(content)
        with pytest.raises(InputError, match="damaged"):
            checkpoint.load(path)
    assert not (tmp_path / "ran").exists()
    torch.save({"format": 2}, path)
    with pytest.raises(InputError, match="format 2"):
        checkpoint.load(path)


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [
        ({}, "not a model that"),
        ({"unwire/format": "99"}, "format 99"),
        ({"unwire/format": "1", "unwire/config": '{"depth": 3}'}, "do not match"),
    ],
)
def test_incompatible_model_is_rejected(trained, tmp_path, metadata, cause):
    model = onnx.load(trained[0] / "model.onnx")
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, tmp_path / "other.onnx")
    with pytest.raises(InputError, match=cause):
        export.load(tmp_path / "other.onnx")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("", "--steps or --minutes"),
        ("--minutes 0", "more than 0"),
        ("--steps 1 --preset huge", "tiny, lean, standard, paper"),
        ("--steps 1 --preset tiny --from x.onnx", "give one of them"),
        ("--steps 1 --from nowhere.onnx", "cannot read the model"),
        ("--steps 1 --width 64", "add --preset"),
        ("--steps 1 --preset tiny --alpha 0.3", "alpha must be"),
        ("--steps 1 --preset tiny --masks round", "wire or polygon"),
        ("--steps 1 --preset tiny --rate nan", "--rate must be"),
        ("--steps 1 --preset tiny --colourspace nonsense", "no colour space"),
    ],
)
def test_invalid_option_is_rejected_before_writing(footage, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        invoke_command("train", footage, "-o", tmp_path / "run", *options.split())
    assert not (tmp_path / "run").exists()


def test_missing_pytorch_error_gives_the_install_command(footage, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "torch")
    with pytest.raises(MachineError, match=r"needs torch; run `python install\.py --train`"):
        invoke_command("train", footage, "-o", tmp_path, "--steps", 1)
