"""The exact checks: missing frames, headers, and pixels outside the matte."""

import shutil

import numpy as np
import OpenEXR
import pytest

from tests.qc.factories import HEIGHT, MIDDLE_FRAME, WIDTH, DeliveredShot
from tests.shots import FIRST_FRAME, assert_cli_succeeds, expect_cli_error, make_wire_mask, run_cli, write_image


@pytest.fixture
def shot(tmp_path):
    return DeliveredShot(tmp_path, reel="A001", DateTime="2020:01:01 00:00:00")


def test_storage_options_and_added_metadata_pass(shot):
    attributes = {"compression": "piz", "DateTime": "2026:05:05 10:00:00", "nuke/version": "16.0v4", "artist": "paint"}
    for frame, truth in shot.truth.items():
        shot.write_result(frame, truth, **attributes)
    assert shot.run_qc("--strict") == 0


def test_missing_damaged_and_repeated_frames_block(tmp_path):
    shot = DeliveredShot(tmp_path, 6)
    shot.get_path("clean", 1002).unlink()
    shot.get_path("clean", 1003).write_bytes(shot.get_path("clean", 1003).read_bytes()[:5000])
    shot.write_result(1005, shot.truth[1004], compression="rle")
    assert shot.run_qc() == 1
    assert shot.list_findings("block") == {(1002, "missing"), (1003, "damaged"), (1005, "repeated")}
    assert "frame 1004 again" in shot.get_finding("repeated")["reason"]


def test_single_bit_change_is_reported_in_plate_coordinates(tmp_path):
    shot = DeliveredShot(tmp_path, origin=(-8, -4), display=(0, 0, WIDTH - 16, HEIGHT - 8))
    for frame, hole in shot.holes.items():
        write_image(shot.get_path("matte", frame), hole, **shot.options)
    pixels = shot.truth[MIDDLE_FRAME].astype(np.float16)
    pixels.view(np.uint16)[30, 2, 1] ^= 1
    shot.write_result(MIDDLE_FRAME, pixels)
    assert shot.run_qc() == 1
    assert shot.list_findings() == {(MIDDLE_FRAME, "outside")} and shot.get_finding("outside")["box"] == [-6, 26, 1, 1]


@pytest.mark.parametrize(("margin", "grow", "exit_code"), [(7, "auto", 0), (10, "auto", 1), (10, 12, 0), (3, 0, 1)])
def test_changes_are_allowed_within_grow(shot, margin, grow, exit_code):
    painted = make_wire_mask(HEIGHT, WIDTH, 74, 8 + 2 * margin)
    shot.write_result(MIDDLE_FRAME, shot.truth[MIDDLE_FRAME] * np.where(painted[..., None], 1.002, 1))
    assert shot.run_qc("--grow", grow) == exit_code
    assert shot.list_findings() == ({(MIDDLE_FRAME, "outside")} if exit_code else set())


def test_unrepaired_frame_blocks(shot):
    shutil.copy(shot.get_path("plate", MIDDLE_FRAME), shot.get_path("clean", MIDDLE_FRAME))
    assert shot.run_qc() == 1
    assert shot.list_findings() == {(MIDDLE_FRAME, "wire")}


def test_new_nan_blocks_and_inherited_nan_warns(shot):
    plate, result = shot.frames[FIRST_FRAME].plate.copy(), shot.truth[FIRST_FRAME].copy()
    plate[100, 60] = result[100, 60] = np.nan
    write_image(shot.get_path("plate", FIRST_FRAME), plate, **shot.options)
    shot.write_result(FIRST_FRAME, result)
    assert shot.run_qc() == 0 and shot.list_findings("warn") == {(FIRST_FRAME, "nan")}
    result = shot.truth[MIDDLE_FRAME].copy()
    result[104, 74], result[20, 61] = np.inf, -0.5
    shot.write_result(MIDDLE_FRAME, result)
    assert shot.run_qc() == 1
    assert shot.list_findings("block") == {(MIDDLE_FRAME, "nan")} and (MIDDLE_FRAME, "negative") in shot.list_findings(
        "warn"
    )


@pytest.mark.parametrize(
    ("options", "check", "expected_text"),
    [
        ({"reel": "B002"}, "metadata", "reel is 'B002', but the plate's is 'A001'"),
        ({"PixelAspectRatio": 2.0}, "metadata", "PixelAspectRatio"),
        ({"kind": "float"}, "format", "of type float"),
        ({"compression": "dwaa"}, "format", "lossy"),
        ({"display": (0, 0, 100, 100)}, "windows", "100x100"),
    ],
)
def test_header_mismatch_blocks(shot, options, check, expected_text):
    shot.write_result(MIDDLE_FRAME, shot.truth[MIDDLE_FRAME].astype(np.float16), **options)
    assert shot.run_qc() == 1
    assert expected_text in shot.get_finding(check)["reason"] and shot.get_finding(check)["frame"] == MIDDLE_FRAME


def test_stripped_metadata_and_cropped_window_block(shot):
    write_image(shot.get_path("clean", MIDDLE_FRAME), shot.truth[MIDDLE_FRAME][:-10], display=(0, 0, WIDTH, HEIGHT))
    assert shot.run_qc() == 1
    assert shot.list_findings() == {(MIDDLE_FRAME, "metadata"), (MIDDLE_FRAME, "windows")}


def test_an_added_channel_warns(shot):
    shot.write_result(MIDDLE_FRAME, np.dstack([shot.truth[MIDDLE_FRAME], shot.holes[MIDDLE_FRAME]]))
    assert shot.run_qc() == 0 and shot.list_findings() == {(MIDDLE_FRAME, "channels")}


def test_all_exr_parts_are_compared(tmp_path):
    shot = DeliveredShot(tmp_path, 1)

    def write(name, colour, **others):
        parts = [OpenEXR.Part({}, {"RGB": colour.astype(np.float16)}, "rgb")]
        parts += [OpenEXR.Part({}, {"id": pixels}, part) for part, pixels in others.items()]
        OpenEXR.File(parts).write(str(shot.get_path(name, FIRST_FRAME)))

    ids = np.full((HEIGHT, WIDTH), 2**31 + 1, np.uint32)
    write("plate", shot.frames[FIRST_FRAME].plate, crypto=ids)
    write("clean", shot.truth[FIRST_FRAME], crypto=ids)
    assert shot.run_qc("--strict") == 0
    ids[5, 5] += 1
    write("clean", shot.truth[FIRST_FRAME], crypto=ids)
    assert shot.run_qc() == 1 and "crypto.id" in shot.get_finding("outside")["reason"]
    write("clean", shot.truth[FIRST_FRAME])
    assert shot.run_qc() == 1 and shot.list_findings() == {(FIRST_FRAME, "channels")}


@pytest.mark.parametrize("suffix", ["dpx", "png", "tif"])
def test_a_render_in_an_integer_format_passes(shot, suffix):
    plate, clean = (shot.directory / f"{name}.####.{suffix}" for name in ("scan", "out"))
    for number, frame in shot.frames.items():
        write_image(str(plate).replace("####", str(number)), frame.plate.clip(0, 1) ** 0.45, kind="uint16")
    assert_cli_succeeds("render", plate, "--matte", shot.get_path("matte"), "-o", clean, "--colourspace", "sRGB")
    arguments = "--matte", shot.get_path("matte"), "-o", shot.directory / "qc", "--no-detector", "--colourspace", "sRGB"
    assert_cli_succeeds("qc", plate, clean, *arguments)
    assert run_cli("qc", plate, shot.get_path("clean"), *arguments) == 1
    assert {check for _, check in shot.list_findings()} == {"format"}


def test_frames_rendered_before_the_shot_changed_are_stale(shot):
    shot.save()
    assert_cli_succeeds("render", shot.file, "--overwrite", "--compression", "piz")
    assert shot.run_qc_on_shot_file() == 0 and not shot.list_findings()
    shot.file.write_text(shot.file.read_text().replace('"final"', '"draft"'))
    assert shot.run_qc_on_shot_file() == 1
    assert shot.list_findings() == {(frame, "stale") for frame in shot.frames}
    # Without a shot file, QC does not know the render settings.
    assert shot.run_qc() == 0


def test_draft_render_of_final_shot_is_stale(shot):
    shot.save()
    assert_cli_succeeds("render", shot.file, "--overwrite", "--quality", "draft")
    assert shot.run_qc_on_shot_file() == 1
    assert {(frame, "stale") for frame in shot.frames} <= shot.list_findings()


def test_bad_input_reports_one_error_line(shot, capfd):
    arguments = [*shot.get_qc_arguments(), "--no-detector"]
    assert "no frames found" in expect_cli_error(
        capfd, "qc", shot.get_path("plate"), shot.get_path("gone"), "-o", shot.directory / "qc"
    )
    assert "pass it with -o" in expect_cli_error(capfd, "qc", shot.get_path("plate"), shot.get_path("clean"))
    assert "frame 1009: the file is missing" in expect_cli_error(capfd, *arguments, "--frames", 1009)
    (shot.directory / "qc").write_text("a file")
    assert "cannot write" in expect_cli_error(capfd, *arguments, exit_code=3)
    shot.get_path("matte", MIDDLE_FRAME).unlink()
    assert "frame 1002: the matte is missing" in expect_cli_error(capfd, *arguments)


@pytest.mark.parametrize("name", ["index.html", "qc.json"])
def test_foreign_file_is_replaced_only_with_overwrite(shot, capfd, name):
    (shot.directory / "qc").mkdir()
    (shot.directory / "qc" / name).write_text("mine")
    assert "--overwrite" in expect_cli_error(capfd, *shot.get_qc_arguments(), "--no-detector")
    assert (shot.directory / "qc" / name).read_text() == "mine"
    assert shot.run_qc("--overwrite") == 0
