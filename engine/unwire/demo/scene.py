"""A procedural scene: a stunt performer on two wires in front of a brick building, with a panning camera."""

from pathlib import Path

import cv2
import numpy as np

from unwire.imaging.window import Floats, Geometry, Window
from unwire.plates.output_files import KIND_ATTRIBUTE
from unwire.plates.write import write_exr
from unwire.roto.raster import draw
from unwire.shot import Key, Point, Spline

FIRST_FRAME = 1001
_SHUTTER = 0.5


def _make_noise(rng: np.random.Generator, height: int, width: int, size: float) -> Floats:
    """Return smooth noise of about unit variance, with features about `size` pixels wide."""
    coarse = rng.standard_normal((int(height / size) + 2, int(width / size) + 2), np.float32)
    return cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)


def _make_background(height: int, width: int) -> Floats:
    rng = np.random.default_rng(1)
    scale = height / 540
    y, x = np.ogrid[:height, :width]
    brick_row = (y / (9 * scale)).astype(np.float32)
    brick = (x / (26 * scale) + np.floor(brick_row) / 2).astype(np.float32)
    shades = rng.uniform(0.6, 1.4, (64, 257, 1)).astype(np.float32)[brick_row.astype(int) % 64, brick.astype(int) % 257]
    image = shades * np.array([0.26, 0.095, 0.055], np.float32)
    image[(brick_row % 1 < 0.17) | (brick % 1 < 0.06)] = 0.3, 0.27, 0.23
    for top in range(205, 540, 150):
        for left in range(40, int(width / scale), 170):
            corners = [(left, top), (left + 78, top + 100)]
            glass = (2.2, 1.4, 0.6) if rng.random() < 0.25 else (0.02, 0.035, 0.06)
            a, b = np.multiply(corners, scale).astype(int)
            cv2.rectangle(image, a.tolist(), b.tolist(), glass, cv2.FILLED)
            for corner in (b, (a + b) // 2, ((a[0] + b[0]) // 2, b[1]), (b[0], (a[1] + b[1]) // 2)):
                cv2.rectangle(
                    image, a.tolist(), np.array(corner).tolist(), (0.55, 0.53, 0.48), max(1, round(3 * scale))
                )
    log_gain = 0.1 * _make_noise(rng, height, width, 2.5 * scale) + 0.15 * _make_noise(rng, height, width, 70 * scale)
    image *= np.exp(log_gain)[..., None]
    roof = scale * rng.uniform(110, 175, 64)[(x / (230 * scale)).astype(int) % 64]
    cloud = sum(_make_noise(rng, height, width, size * scale) * (size / 90) ** 0.8 for size in (90, 35, 12))
    cloud_opacity = (0.4 * (1 + np.tanh(cloud - 0.5)))[..., None]
    sky = np.array([0.2, 0.38, 0.8], np.float32) + cloud_opacity * np.array([1.1, 0.8, 0.35], np.float32)
    image = np.where((y < roof)[..., None], sky, image)
    return cv2.GaussianBlur(image, (0, 0), 0.75)


class Scene:
    def __init__(self, width: int, height: int) -> None:
        window = Window(0, 0, width, height)
        self.geometry = Geometry(window, window)
        self._scale = height / 540
        self._background = _make_background(height + int(24 * self._scale), width + int(130 * self._scale))

    def _get_hip_position(self, time: float) -> complex:
        size = self.geometry.data
        return size.width * (0.5 + 0.11 * np.sin(time / 12 - 0.6)) + 1j * size.height * (0.76 + 0.03 * np.cos(time / 9))

    def _draw_line(self, time: int, width: float, *path: tuple[float, complex]) -> Floats:
        """Return the motion-blurred coverage of a spline. Each point is (weight of the performer's motion, offset)."""
        keys = []
        for key in (time - 1, time, time + 1):
            positions = (weight * self._get_hip_position(key) + offset * self._scale for weight, offset in path)
            keys.append(Key(key, tuple(Point(float(p.real), float(p.imag), width * self._scale) for p in positions)))
        patch = draw(Spline(tuple(keys)), time, self.geometry, _SHUTTER / 4)
        data = self.geometry.data
        return patch.extract_window(data) if patch else np.zeros((data.height, data.width), np.float32)

    def render_frame(self, frame: int) -> tuple[Floats, Floats]:
        """Return the scene-linear plate, with wires and grain, and the wire coverage."""
        time = frame - FIRST_FRAME
        size = self.geometry.data
        pan = np.array([[1, 0, 64 + 60 * np.sin(time / 20)], [0, 1, 12 + 9 * np.sin(time / 7)]], np.float32)
        pan[:, 2] *= self._scale
        image: Floats = cv2.warpAffine(
            self._background, pan, (size.width, size.height), flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
        )

        def composite_colour(alpha: Floats, colour: tuple[float, float, float]) -> None:
            covered = alpha > 0
            image[covered] += alpha[covered, None] * (np.array(colour, np.float32) - image[covered])

        suit, trousers, skin = (0.02, 0.13, 0.2), (0.015, 0.02, 0.035), (0.5, 0.28, 0.19)
        for colour, width, limb in (
            (trousers, 19, (-5, -60 + 24j, -122 + 12j)),
            (suit, 13, (55 - 22j, 85 + 12j, 122 + 8j)),
            (trousers, 21, (0, -64 + 6j, -112 - 30j)),
            (suit, 36, (0, 30 - 8j, 58 - 22j)),
            (skin, 27, (88 - 42j, 90 - 46j)),
            (suit, 14, (58 - 22j, 106 - 18j, 150 - 36j)),
        ):
            composite_colour(self._draw_line(time, width, *((1, complex(joint)) for joint in limb)), colour)
        coverage = np.zeros(image.shape[:2], np.float32)
        for colour, top, attachment in (((0.012,) * 3, 40, -2 - 14j), ((0.55,) * 3, 420, 50 - 34j)):
            anchor = top - 270j
            alpha = self._draw_line(time, 2.2, (0.5, anchor), (0.75, (anchor + attachment) / 2 + 6), (1, attachment))
            alpha = cv2.GaussianBlur(alpha, (3, 3), 0.6)
            composite_colour(alpha, colour)
            coverage = np.maximum(coverage, alpha)
        noise = np.random.default_rng(frame).standard_normal((size.height, size.width, 3), np.float32)
        grain_amplitude = np.array([0.016, 0.014, 0.022], np.float32)
        image += cv2.GaussianBlur(noise, (3, 3), 0.55) * np.sqrt(np.abs(image)) * grain_amplitude
        return image, coverage

    def write(self, frame: int, plate: Path, matte: Path) -> None:
        image, coverage = self.render_frame(frame)
        channels = dict(zip("RGB", np.moveaxis(image.astype(np.float16), 2, 0), strict=True))
        write_exr(plate, channels, self.geometry, {KIND_ATTRIBUTE: "demo"})
        write_exr(matte, {"A": coverage.astype(np.float16)}, self.geometry, {KIND_ATTRIBUTE: "demo"})
