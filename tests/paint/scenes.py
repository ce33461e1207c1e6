"""A textured actor that moves, turns and bends over a background that pans the other way."""

from dataclasses import replace

import cv2
import numpy as np

from tests.shots import FIRST_FRAME, SyntheticShot, make_texture, write_image
from unwire.render import open_shot

HEIGHT, WIDTH = 128, 192
ACTOR_RADIUS = 44
PATCH_COLOUR = np.float32([0.9, 0.8, 0.1])


def map_to_actor(time, x, y):
    """Return the actor's own coordinates, as x + yj from its centre, of the image position `x`, `y`."""
    local = (x - WIDTH / 2 - 5 * time + 1j * (y - HEIGHT / 2 - time)) * np.exp(-0.05j * time)
    return local + 0.6 * time * np.sin(local.imag / 30)


def draw_actor(time, seed=0):
    """Return the image at `time`, in frames from the middle of the shot, and the actor's coordinates of each pixel."""
    y, x = np.indices((HEIGHT, WIDTH)) + 0.5
    local = map_to_actor(time, x, y)
    texture = make_texture(128, 128, seed + 1, size=2) ** 2 * np.float32([7, 5, 4])
    actor = cv2.remap(texture, np.float32(local.real + 64), np.float32(local.imag + 64), cv2.INTER_CUBIC)
    background = np.roll(make_texture(HEIGHT, WIDTH, seed), round(-3 * time), axis=1)
    return np.where((np.abs(local) < ACTOR_RADIUS)[..., None], actor, background), local


def make_actor_shot(directory, count=5, *, speed=1, modify_image=lambda frame, image: image, **options):
    """Write a shot in which a patch is pinned to the actor, so that no frame shows what is under it."""
    shot = SyntheticShot(directory, {}, {})
    for index in range(count):
        frame = FIRST_FRAME + index
        image, local = draw_actor(speed * (index - count // 2))
        shot.truth[frame] = image = modify_image(frame, image)
        shot.holes[frame] = hole = (np.abs(local.real) < 18) & (np.abs(local.imag) < 8)
        write_image(shot.get_path("plate", frame), np.where(hole[..., None], PATCH_COLOUR, image), **options)
        write_image(shot.get_path("matte", frame), hole)
    return shot


def open_actor_shot(shot, *clean_plates, output="clean", **settings):
    opened = open_shot(shot.get_path("plate"), matte=shot.get_path("matte"), output=shot.get_path(output))
    settings = {"grow": 0, "grain": "off", "removal": "all", "quality": "draft"} | settings
    return replace(opened, clean_plates=clean_plates, settings=replace(opened.settings, **settings))
