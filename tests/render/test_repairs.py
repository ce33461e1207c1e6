"""Repair quality, measured against the ground truth of synthetic shots."""

import json

import cv2
import numpy as np
import pytest

from tests.shots import (
    assert_cli_succeeds,
    compute_psnr,
    make_shot,
    make_texture,
    make_wire_mask,
    read_parts,
    write_image,
)
from unwire.imaging.filters import extract_fine_band
from unwire.render import FrameDone, open_shot, render_steps


def render_and_list_references(shot, frame, **options):
    loaded_shot = open_shot(
        shot.get_path("plate"), matte=shot.get_path("matte"), output=shot.get_path("clean"), **options
    )
    (frame_event,) = (event for event in render_steps(loaded_shot, frames=[frame]) if isinstance(event, FrameDone))
    return {source.frame for tile in frame_event.tiles for source in tile.stack[1:]}


def compute_spatial_inpainting_psnr(shot, frame):
    hole = shot.holes[frame]
    plate = shot.read("plate", frame)
    fill = np.dstack(
        [cv2.inpaint(plane * 255, hole.astype(np.uint8), 3, cv2.INPAINT_NS) / 255 for plane in cv2.split(plate)]
    )
    return compute_psnr(fill, shot.truth[frame], hole)


@pytest.mark.parametrize(("pan", "swing", "thickness"), [(2, 9, 6), (40, 0, 8), (7, 0, 30)])
def test_temporal_repair_exceeds_spatial_inpainting_psnr(tmp_path, pan, swing, thickness):
    shot = make_shot(tmp_path, 11, size=(96, 256), pan=pan, swing=swing, thickness=thickness)
    assert_cli_succeeds(*shot.get_render_arguments(), "--frames", "1001,1006")
    assert all(
        shot.compute_hole_psnr(frame) > compute_spatial_inpainting_psnr(shot, frame) + 8 for frame in (1001, 1006)
    )


@pytest.mark.parametrize(("thickness", "size"), [(110, (160, 512)), (300, (256, 1200))])
def test_wide_hole_detail_correlates_with_ground_truth(tmp_path, thickness, size):
    background = make_texture(*size) * make_texture(*size, seed=1, size=9) / 0.2
    shot = make_shot(
        tmp_path, 7, size=size, swing=thickness / 2.5, thickness=thickness, make_background=lambda _: background
    )
    assert_cli_succeeds(*shot.get_render_arguments(), "--frames", 1001)
    interior_mask = cv2.erode(shot.holes[1001].astype(np.uint8), np.ones((1, 60), np.uint8)) > 0
    actual, truth = (
        extract_fine_band(image)[interior_mask].ravel() for image in (shot.read("clean", 1001), background)
    )
    assert shot.compute_hole_psnr(1001) > 32 and np.corrcoef(actual, truth)[0, 1] > 0.7


@pytest.mark.parametrize("second_take", [make_texture(96, 192, seed=5), np.full((96, 192, 3), 0.2, np.float32)])
@pytest.mark.parametrize("bar_height", [0, 16])
def test_references_do_not_cross_cut(tmp_path, second_take, bar_height):
    letterbox = (np.abs(np.arange(96) - 47.5) < 48 - bar_height)[:, None, None]
    shot = make_shot(
        tmp_path,
        6,
        size=(96, 192),
        make_background=lambda index: letterbox * (make_texture(96, 192) if index < 3 else second_take),
    )
    assert (render_and_list_references(shot, 1003), render_and_list_references(shot, 1004)) == (
        {1001, 1002},
        {1005, 1006},
    )


def test_declared_cuts_limit_references(tmp_path):
    assert render_and_list_references(make_shot(tmp_path, 5), 1003, cuts=[1003, 1005]) == {1004}


def test_flash_is_not_a_cut_and_is_exposure_compensated(tmp_path):
    shot = make_shot(tmp_path, 3, make_background=lambda index: make_texture(64, 128) * (1 if index == 1 else 2))
    assert render_and_list_references(shot, 1002) == {1001, 1003}
    assert abs(np.mean(shot.read("clean", 1002)[shot.holes[1002]] / shot.truth[1002][shot.holes[1002]]) - 1) < 0.02


def test_exposure_ramp_leaves_no_offset_in_gradient(tmp_path):
    sky = np.linspace(0.3, 0.6, 128, dtype=np.float32)[None, :, None] * np.ones((96, 1, 1)) * [0.6, 0.8, 1]
    shot = make_shot(tmp_path, 7, size=(96, 128), make_background=lambda index: sky * 2 ** (index / 6), grain=0.004)
    assert_cli_succeeds(*shot.get_render_arguments(), "--frames", "1001,1004,1007")
    for frame in (1001, 1004, 1007):
        assert np.abs((shot.read("clean", frame) - shot.truth[frame])[shot.holes[frame]].mean(axis=0)).max() < 0.002


def test_always_occluded_line_is_continued_straight(tmp_path):
    rows, columns = np.ogrid[:96, :128]
    line = (0.1 + 0.5 * np.exp(-((rows - 48 - 0.4 * (columns - 64)) ** 2) / 6)).astype(np.float32)[..., None] * np.ones(
        3
    )
    shot = make_shot(tmp_path, 2, size=(96, 128), swing=0, thickness=10, make_background=lambda _: line)
    assert_cli_succeeds(*shot.get_render_arguments(), "--frames", 1001)
    ridge = shot.read("clean", 1001)[:, 55:74, 1]
    assert np.abs(ridge.argmax(axis=0) - line[:, 55:74, 1].argmax(axis=0)).max() <= 1 and ridge.max(axis=0).min() > 0.4


def test_always_occluded_texture_has_detail_and_is_temporally_stable(tmp_path):
    background = make_texture(136, 192, size=1.2)
    shot = make_shot(
        tmp_path, 3, size=(136, 192), swing=0, thickness=12, make_background=lambda _: background, grain=0.001
    )
    assert_cli_succeeds(*shot.get_render_arguments())
    hole = shot.holes[1001]
    first, second = shot.read("clean", 1001), shot.read("clean", 1002)
    detail = extract_fine_band(background)[hole].std()
    assert 0.7 < extract_fine_band(first)[hole].std() / detail < 1.25
    assert (second - first)[hole].std() < 0.3 * detail


def test_grain_matches_amplitude_size_and_colour_and_varies_per_frame(tmp_path):
    ramp = np.geomspace(0.02, 2, 272, dtype=np.float32)[:, None, None] * np.ones((1, 160, 3), np.float32)

    def create_grainy_frame(index):
        white_noise = np.random.default_rng(index).standard_normal((272, 160, 4), np.float32)
        noise = cv2.GaussianBlur(white_noise[..., :3] + white_noise[..., 3:], (0, 0), 0.9, sigmaY=0.4)
        return ramp + noise * ramp**0.7 * np.float32([0.03, 0.02, 0.05])

    shot = make_shot(tmp_path, 4, size=(272, 160), swing=0, thickness=20, make_background=create_grainy_frame)
    assert_cli_succeeds(*shot.get_render_arguments(), "--frames", "1002-1003", "--grow", 0)
    hole = shot.holes[1002]
    actual, next_frame, expected = (
        (image - ramp) / ramp**0.7 for image in (shot.read("clean", 1002), shot.read("clean", 1003), shot.truth[1002])
    )
    for rows in (slice(0, 136), slice(136, None)):
        for extract_band, tolerance in ((extract_fine_band, 0.1), (np.asarray, 0.2)):
            assert np.allclose(
                *(extract_band(grain)[rows][hole[rows]].std(axis=0) for grain in (actual, expected)), rtol=tolerance
            )

    def compute_correlations(grain):
        planes = np.roll(grain, 1, 1)[..., 0], np.roll(grain, 1, 0)[..., 0], grain[..., 2]
        return [np.corrcoef(grain[..., 0][hole], plane[hole])[0, 1] for plane in planes]

    assert np.allclose(compute_correlations(actual), compute_correlations(expected), atol=0.15)
    assert abs(np.corrcoef(actual[hole].ravel(), next_frame[hole].ravel())[0, 1]) < 0.2


def test_hard_edges_produce_no_negative_pixels(tmp_path):
    spots = (make_texture(64, 140) > 0.22) * np.float32(4)

    def create_shifted_frame(index):
        return cv2.warpAffine(spots, np.array([[1, 0, -0.5 * index], [0, 1, 0]]), (128, 64))

    shot = make_shot(tmp_path, 5, make_background=create_shifted_frame)
    assert_cli_succeeds(*shot.get_render_arguments(), "--frames", 1003)
    assert shot.read("clean", 1003).min() >= 0


def test_grainless_plate_is_not_regrained(tmp_path):
    shot = make_shot(tmp_path, 5)
    assert_cli_succeeds(*shot.get_render_arguments(), "--frames", 1003)
    assert_cli_succeeds(*shot.get_render_arguments("grain_off"), "--frames", 1003, "--grain", "off")
    assert shot.compute_hole_psnr(1003) > min(shot.compute_hole_psnr(1003, "grain_off") - 1.5, 48)


@pytest.mark.parametrize("deficit", [2, 4])
def test_undersized_jittering_matte_leaves_no_halo(tmp_path, deficit):
    background = make_texture(160, 160, size=6)
    shot = make_shot(tmp_path, 5, size=(160, 160), swing=0, make_background=lambda _: background, grain=0.003)
    for frame, truth in shot.truth.items():
        x = 80 + 22 * (frame - 1003)
        alpha = cv2.GaussianBlur(make_wire_mask(160, 160, x, 12).astype(np.float32), (5, 5), 1)[..., None]
        write_image(shot.get_path("plate", frame), truth + alpha * (0.01 - truth))
        write_image(shot.get_path("matte", frame), make_wire_mask(160, 160, x + frame % 2 - 0.5, 16 - 2 * deficit))
    assert_cli_succeeds(*shot.get_render_arguments())
    for frame, truth in shot.truth.items():
        assert np.abs(cv2.blur(shot.read("clean", frame) - truth, (1, 21))).max() < 0.012


def test_attention_output_records_reference_windows_and_weights(tmp_path):
    shot = make_shot(tmp_path, 5, origin=(-8, 20), display=(0, 0, 112, 96))
    for frame, hole in shot.holes.items():
        write_image(shot.get_path("matte", frame), hole, origin=(-8, 20), display=(0, 0, 112, 96))
    assert_cli_succeeds(*shot.get_render_arguments(), "--frames", 1003, "--grow", 0)
    expected_bytes = shot.read_file_bytes()
    assert_cli_succeeds(
        *shot.get_render_arguments(), "--frames", 1003, "--grow", 0, "--attention", shot.get_path("attention")
    )
    assert shot.read_file_bytes() == expected_bytes
    [(header, channels)] = read_parts(shot.get_path("attention", 1003))
    marked = np.argwhere(channels["A"]) + header["dataWindow"][0][::-1]
    assert np.array_equal(marked, np.argwhere(shot.holes[1003]) + np.array([20, -8]))
    assert channels["G"][channels["A"] > 0].mean() > 0.9 and 0 < channels["raa1.kept"].mean() < 1
    for tile in json.loads(header["unwire/attention"])["tiles"]:
        target, *references = tile["stack"]
        assert (target["frame"], target["window"]) == (1003, tile["window"]) and tile["confidence"] > 0.5
        assert abs(sum(entry["weight"] for entry in tile["stack"]) - 1) < 0.01
        for reference in references:
            assert abs(reference["window"][0] - target["window"][0] + 2 * (reference["frame"] - 1003)) <= 1
            assert np.shape(reference["scores"]) == np.shape(reference["kept"]) == (4, 16)
