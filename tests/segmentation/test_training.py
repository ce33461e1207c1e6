"""Trains one matte on a difficult plate, and uses it in renders."""

import numpy as np
import pytest

from tests.segmentation.factories import (
    ABSENT_FRAME,
    COLUMNS,
    EXAMPLES,
    FRAMES,
    ROWS,
    make_background,
    make_command,
    make_image,
    make_rig_mask,
    write_shot,
)
from tests.shots import assert_cli_succeeds, compute_psnr, make_wire_mask, read_image, write_image
from unwire.metrics.overlap import measure_overlap
from unwire.plates.image import read_header
from unwire.plates.matte import Matte
from unwire.plates.plate import Plate

pytest.importorskip("torch")

FORMAT = 0, 0, COLUMNS, ROWS


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    """The plate is 6 stops up. One frame has bad pixels, one a flash, and one a wider data window."""
    directory = write_shot(tmp_path_factory.mktemp("sh 010 [é]"))
    for frame in FRAMES:
        linear_rgb = 64 * make_image(frame)
        origin = (0, 0)
        if frame in (1003, 1004):
            linear_rgb[5, 5], linear_rgb[90, 120], linear_rgb[8, 150, 1], linear_rgb[48, 14 * (frame - 1000)] = (
                np.nan,
                np.inf,
                -3,
                np.nan,
            )
        elif frame == 1005:
            linear_rgb *= 1.8
        elif frame == 1007:
            linear_rgb = np.pad(linear_rgb, ((3, 0), (5, 0), (0, 0)), "edge")
            origin = (-5, -3)
        write_image(directory / f"plate.{frame}.exr", linear_rgb, origin=origin, display=FORMAT)
    write_image(directory / "example.1002.exr", 0.75 * make_rig_mask(1002))
    assert_cli_succeeds(*make_command(directory, steps=100))
    return directory


def read_matte(directory, frame):
    geometry = Plate(directory / "plate.####.exr").read_geometry(frame)
    return Matte(directory / "learned.####.exr").read_frame(frame, geometry).extract_window(geometry.display)


@pytest.mark.parametrize("frame", sorted(set(FRAMES) - {*EXAMPLES, ABSENT_FRAME}))
def test_predicted_matte_covers_the_rig(directory, frame):
    matte = read_matte(directory, frame)
    assert measure_overlap(matte > 0.5, make_rig_mask(frame)).f1 > 0.9
    assert (matte.min(), matte.max()) == (0, 1)


def test_a_frame_without_the_rig_is_empty(directory):
    assert not read_matte(directory, ABSENT_FRAME).any()


def test_example_frames_are_copied_unchanged(directory):
    assert np.array_equal(read_matte(directory, 1002), 0.75 * make_rig_mask(1002))
    assert np.array_equal(read_matte(directory, 1004), make_rig_mask(1004))


def test_the_files_have_the_plates_windows_and_one_channel(directory):
    (part,) = read_header(directory / "learned.1007.exr").parts
    assert (part.channels, part.geometry) == (("A",), Plate(directory / "plate.####.exr").read_geometry(1007))


def test_matte_works_as_a_removal_matte(directory):
    matte = "--matte", directory / "learned.####.exr"
    assert_cli_succeeds(
        "render", directory / "plate.####.exr", *matte, "-o", directory / "clean.####.exr", "--frames", 1009
    )
    before, after = (read_image(directory / f"{name}.1009.exr") / 64 for name in ("plate", "clean"))
    assert (
        compute_psnr(after, make_background(), make_rig_mask(1009))
        > compute_psnr(before, make_background(), make_rig_mask(1009)) + 12
    )


def test_matte_works_as_a_holdout(directory):
    wire = make_wire_mask(ROWS, COLUMNS, 134)
    write_image(directory / "wire.exr", wire)
    mattes = "--matte", directory / "wire.exr", "--holdout", directory / "learned.####.exr", "--removal", "all"
    assert_cli_succeeds(
        "render", directory / "plate.####.exr", *mattes, "-o", directory / "held.####.exr", "--frames", 1009
    )
    changed = (read_image(directory / "held.1009.exr") != read_image(directory / "plate.1009.exr")).any(axis=2)
    assert changed[wire & ~make_rig_mask(1009)].mean() > 0.9
    assert changed[wire & make_rig_mask(1009)].mean() < 0.2
