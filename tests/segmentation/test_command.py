import importlib.util

import numpy as np
import pytest

from tests.segmentation.factories import EXAMPLES, FRAMES, make_command, make_image, make_rig_mask, write_shot
from tests.shots import assert_cli_succeeds, expect_cli_error, read_image, write_image
from unwire.plates.plate import Plate

pytest.importorskip("torch")

from unwire.segmentation.examples import Examples


@pytest.fixture
def directory(tmp_path):
    return write_shot(tmp_path)


def load_examples(directory, name="example.####.exr", **options):
    return Examples(directory / name, Plate(directory / "plate.####.exr"), **options)


def test_matte_depends_on_the_seed_but_not_on_threads_or_frame_range(directory):
    runs = {"a": ("--threads", 1, "--frames", 1005), "b": ("--threads", 3), "c": ("--seed", 1, "--frames", 1005)}
    for name, options in runs.items():
        assert_cli_succeeds(*make_command(directory, *options, output=f"{name}.####.exr", steps=16))
    a, b, c = (read_image(directory / f"{name}.1005.exr") for name in runs)
    assert a.any() and np.array_equal(a, b) and not np.array_equal(a, c)


def test_poor_fit_to_the_examples_is_reported(directory, capfd):
    assert_cli_succeeds(*make_command(directory))
    assert "matches the examples on 1002,1004,1006,1008 poorly" in capfd.readouterr().err


def test_missing_pytorch_error_gives_the_install_command(directory, capfd, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    assert "install.py --train" in expect_cli_error(capfd, *make_command(directory), exit_code=3)


@pytest.mark.parametrize(
    ("frames", "matte", "message"),
    [
        (EXAMPLES, np.zeros((96, 160)), "every example is empty"),
        ([1004], ~make_rig_mask(1004), "frame 1004: the example covers 96% of the frame; is it inverted"),
        ([1004], np.pad(np.zeros((70, 90)), ((13, 13), (35, 35)), constant_values=1), "59% of the frame; is it inv"),
        ([1004], np.ones((48, 80)), "frame 1004: the matte is 80x48, but the plate is 160x96"),
        ([4], make_rig_mask(1004), "frame 4: the plate has no such frame; it has 1001-1010"),
    ],
)
def test_invalid_examples_are_rejected_before_writing(directory, capfd, frames, matte, message):
    for frame in frames:
        write_image(directory / f"example.{frame:04d}.exr", matte)
    assert message in expect_cli_error(capfd, *make_command(directory, output="out/a.####.exr"))
    assert not (directory / "out").exists()


def test_channel_error_names_the_examples_channel_option(directory, capfd):
    for frame in EXAMPLES:
        write_image(directory / f"example.{frame}.exr", np.dstack([make_rig_mask(frame)] * 3 + [make_rig_mask(1010)]))
    assert "choose with --examples-channel" in expect_cli_error(capfd, *make_command(directory))
    assert_cli_succeeds(*make_command(directory, "--examples-channel", "R", "--frames", 1002))
    assert np.array_equal(read_image(directory / "learned.1002.exr")[..., 0], make_rig_mask(1002))


def test_training_is_skipped_if_every_frame_has_an_example(directory, capfd):
    for frame in FRAMES:
        write_image(directory / f"example.{frame}.exr", make_rig_mask(min(frame, 1009)))
    assert_cli_succeeds(*make_command(directory))
    assert "nothing is learned" in capfd.readouterr().err


def test_format_change_is_rejected(directory, capfd):
    write_image(directory / "plate.1009.exr", make_image(1009)[:50])
    assert "frame 1009: the format is 160x50" in expect_cli_error(capfd, *make_command(directory))


def test_segment_overwrites_only_earlier_mattes(directory, capfd):
    before = {path: path.read_bytes() for path in directory.iterdir()}
    for name in ("example", "plate"):
        assert "one of the inputs" in expect_cli_error(
            capfd, *make_command(directory, "--overwrite", output=f"{name}.####.exr")
        )
    assert "was not written by this command" in expect_cli_error(
        capfd, *make_command(directory, output="truth.####.exr")
    )
    assert "EXR sequence" in expect_cli_error(capfd, *make_command(directory, output="a.####.png"))
    assert before == {path: path.read_bytes() for path in directory.iterdir()}
    for _ in range(2):
        assert_cli_succeeds(*make_command(directory, "--frames", 1002))


def test_empty_example_in_a_sparse_sequence_marks_the_object_absent(directory):
    write_image(directory / "example.1010.exr", make_rig_mask(1010))
    assert (load_examples(directory).frames, load_examples(directory).absent) == ([*EXAMPLES, 1010], [1010])


def test_empty_examples_in_a_complete_sequence_are_ignored(directory):
    for frame in set(FRAMES) - set(EXAMPLES):
        write_image(directory / f"example.{frame}.exr", make_rig_mask(1010))
    assert (load_examples(directory).frames, load_examples(directory).absent) == (list(EXAMPLES), [])


def test_label_image_with_a_frame_offset_is_normalised(directory):
    write_image(directory / "label_0004.png", make_rig_mask(1004).astype(np.uint8), kind="uint8")
    examples = load_examples(directory, "label_0004.png", offset=-1000)
    assert examples.frames == [1004]
    assert np.array_equal(examples.read_normalised_matte(1004).pixels, make_rig_mask(1004))


@pytest.mark.parametrize("value", [0.0, np.nan])
def test_black_or_nan_plate_gives_a_finite_matte(directory, value):
    for frame in FRAMES:
        write_image(directory / f"plate.{frame}.exr", np.full((96, 160, 3), value))
    assert_cli_succeeds(*make_command(directory, "--frames", 1005, steps=2))
    assert np.isfinite(read_image(directory / "learned.1005.exr")).all()
