"""Paint from one frame follows a moving, deforming actor."""

import cv2
import numpy as np
import pytest

from tests.paint.scenes import draw_actor, make_actor_shot, open_actor_shot
from tests.shots import make_shot, make_texture, write_image
from unwire.events import Notice
from unwire.render import render, render_steps
from unwire.render.paint_usage import estimate_paint_usage
from unwire.render.preview import Previewer
from unwire.shot import CleanPlate


def write_paint(shot, frame, pixels=None, **options):
    path = shot.get_path("paint", frame)
    write_image(path, shot.truth[frame] if pixels is None else pixels, **options)
    return CleanPlate(path, frame)


def measure_gains(shot, clean_plates, frames, **settings):
    render(open_actor_shot(shot, output="unpainted", **settings), frames=frames)
    render(open_actor_shot(shot, *clean_plates, **settings), frames=frames)
    return [shot.compute_hole_psnr(frame) - shot.compute_hole_psnr(frame, "unpainted") for frame in frames]


def list_notices(shot, **options):
    return [event.text for event in render_steps(shot, **options) if isinstance(event, Notice)]


@pytest.mark.parametrize("is_patch", [False, True])
def test_paint_follows_the_actor_in_both_directions(tmp_path, is_patch):
    shot = make_actor_shot(tmp_path, 7)
    alpha = shot.holes[1004][..., None].astype(np.float32)
    paint = write_paint(shot, 1004, np.dstack([shot.truth[1004] * alpha, alpha]) if is_patch else None)
    assert min(measure_gains(shot, [paint], [1001, 1003, 1007])) > 8


def test_paint_takes_the_light_of_each_frame(tmp_path):
    shadow = np.linspace(0.4, 0.8, 192, dtype=np.float32)[:, None] * np.float32([1, 0.9, 0.8])
    shot = make_actor_shot(tmp_path, 3, modify_image=lambda frame, image: image * shadow if frame == 1003 else image)
    assert measure_gains(shot, [write_paint(shot, 1002)], [1003])[0] > 8


def test_paint_takes_the_motion_blur_of_each_frame(tmp_path):
    shot = make_actor_shot(tmp_path, 3, modify_image=lambda f, image: cv2.blur(image, (9, 1)) if f == 1003 else image)
    assert measure_gains(shot, [write_paint(shot, 1002)], [1003])[0] > 6
    inner = shot.holes[1003][:, 1:] & shot.holes[1003][:, :-1]
    actual, expected = (np.diff(image, axis=1)[inner].std() for image in (shot.read("clean", 1003), shot.truth[1003]))
    assert actual == pytest.approx(expected, rel=0.25)


def test_two_paints_cross_fade(tmp_path):
    shot = make_actor_shot(tmp_path, 5)
    is_spot = {frame: np.abs(draw_actor(frame - 1003)[1]) < 5 for frame in shot.truth}
    paints = [
        write_paint(shot, frame, np.where(is_spot[frame][..., None], np.float32(level), shot.truth[frame]))
        for frame, level in ((1001, 0.3), (1005, 0.9))
    ]
    render(open_actor_shot(shot, *paints))
    levels = [float(np.median(shot.read("clean", frame)[is_spot[frame]])) for frame in shot.truth]
    assert levels == pytest.approx(np.geomspace(0.3, 0.9, 5).tolist(), rel=0.2)


def test_paint_fades_behind_an_occluder_and_returns_after_it(tmp_path):
    def cover_actor(frame, image):
        if frame in (1003, 1004):
            image[24:104, 56:146] = make_texture(80, 90, seed=frame, size=4)
        return image

    shot = make_actor_shot(tmp_path, 6, speed=0.5, modify_image=cover_actor)
    paint = write_paint(shot, 1001)
    (notice,) = list_notices(open_actor_shot(shot, paint))
    assert notice.startswith(f"{paint.file}: the paint is faded out on frames 1003-1004,")
    before, *covered, after = measure_gains(shot, [paint], [1002, 1003, 1004, 1006])
    assert min(covered) > -0.5 and min(before, after) > 8
    usage = [usage[paint.file] for _, usage in estimate_paint_usage(open_actor_shot(shot, paint), [1001, 1002, 1003])]
    assert usage == pytest.approx([1, 1, 0], abs=0.25)


def test_paint_reaches_a_frame_beyond_the_chain(tmp_path):
    shot = make_actor_shot(tmp_path, 19, speed=0.25)
    assert measure_gains(shot, [write_paint(shot, 1001)], [1019])[0] > 8


def test_paint_fills_a_hole_of_several_tiles(tmp_path):
    shot = make_shot(tmp_path, 2, size=(420, 200), pan=0, swing=0, thickness=80)
    render(open_actor_shot(shot, write_paint(shot, 1001)), frames=[1002])
    assert shot.compute_hole_psnr(1002) > 45


def test_dobi_copies_paint_exactly(tmp_path):
    shot = make_actor_shot(tmp_path, 3, kind="float")
    paint = write_paint(shot, 1002, kind="float")
    assert measure_gains(shot, [paint], [1003], engine="dobi")[0] > 5
    images = [shot.truth[1002].reshape(-1, 3), *(shot.truth[frame][~hole] for frame, hole in shot.holes.items())]
    recorded = {pixel.tobytes() for pixel in np.concatenate(images).astype(np.float32)}
    assert all(pixel.tobytes() in recorded for pixel in shot.read("clean", 1003)[shot.holes[1003]])


def test_frames_are_identical_in_any_order_and_in_a_preview(tmp_path):
    shot = make_actor_shot(tmp_path, 5)
    paint = write_paint(shot, 1004)
    render(open_actor_shot(shot, paint, grain="match"), threads=2)
    single = open_actor_shot(shot, paint, output="single", grain="match")
    for frame in (1005, 1001):
        render(single, frames=[frame], threads=1, cache_mb=1)
        assert np.array_equal(shot.read("single", frame), shot.read("clean", frame))
    preview = Previewer("cpu", 1).repair_frame(single, 1002)
    assert np.array_equal(preview.colour.pixels, shot.read("clean", 1002))
    assert preview.repairs[0].paint_weight.mean() > 0.8


def test_fingerprint_covers_the_frames_of_the_chain(tmp_path):
    shot = make_shot(tmp_path, 10)
    opened = open_actor_shot(shot, write_paint(shot, 1002))
    assert render(opened, frames=[1010])
    write_image(shot.get_path("plate", 1001), shot.read("plate", 1001) * 0.9)
    assert not render(opened, frames=[1010])
    write_image(shot.get_path("plate", 1003), shot.read("plate", 1003) * 0.9)
    assert render(opened, frames=[1010])


def test_result_ignores_the_exposure_and_the_hidden_pixels(tmp_path):
    shot = make_actor_shot(tmp_path / "normal", 3, kind="float")
    bright = make_actor_shot(tmp_path / "bright", 3, modify_image=lambda _, image: image * 64, kind="float")
    for frame, hole in bright.holes.items():
        write_image(
            bright.get_path("plate", frame), np.where(hole[..., None], np.nan, bright.truth[frame]), kind="float"
        )
    for item in (shot, bright):
        render(open_actor_shot(item, write_paint(item, 1002, kind="float")), frames=[1003])
    assert np.allclose(bright.read("clean", 1003) / 64, shot.read("clean", 1003), rtol=1e-3)
