"""Small synthetic shots with ground-truth wires, rendered independently of the rasteriser."""

from collections.abc import Callable
from dataclasses import dataclass

import cv2
import numpy as np
import OpenImageIO as oiio

from unwire.plates.plate import Plate
from unwire.roto.raster import draw
from unwire.roto.tracking.job import Tracking
from unwire.roto.tracking.request import Request
from unwire.shot import Shot

FRACTIONS = np.linspace(0, 1, 97)


def make_curve(top, pick, sag=0.0, waves=0.0):
    """Return points from `top` to `pick`, with a parabolic offset of `sag` pixels and a sinusoidal one of `waves`."""
    top, pick = np.array(top, float), np.array(pick, float)
    side = (pick - top)[::-1] * (1, -1) / np.hypot(*(pick - top))
    bow = 4 * sag * FRACTIONS * (1 - FRACTIONS) + waves * np.sin(3 * np.pi * FRACTIONS) * FRACTIONS
    return top + FRACTIONS[:, None] * (pick - top) + bow[:, None] * side


@dataclass(frozen=True)
class SyntheticWire:
    path: Callable  # time in frames -> points
    width: float = 3.0
    level: float = 0.02
    taper: float = 1.0  # the width at the last end, as a fraction of that at the first
    highlight: float = 0.0  # the level of a highlight along one side
    glint: float = 0.0  # the level of periodic glints

    def render_layer(self, time, size, shutter=0.5):
        """Return coverage and premultiplied level, [rows, columns, 2]."""
        instants = [self.path(time + shutter * fraction) for fraction in (-0.5, 0.5)]
        count = int(np.clip(np.abs(instants[1] - instants[0]).max(), 1, 24))
        layer = np.zeros((size[1], size[0], 2), np.float32)
        for fraction in (np.arange(count) + 0.5) / count - 0.5:
            self._add_sample(layer, self.path(time + shutter * fraction))
        layer = cv2.GaussianBlur(layer / count, (5, 5), 0.7)
        return layer * (layer[..., :1] > 0.004)

    def _add_sample(self, layer, points):
        widths = self.width * (1 + (self.taper - 1) * FRACTIONS)
        near = np.zeros(layer.shape[:2], np.uint8)
        cv2.polylines(near, [points.round().astype(np.int32)], False, 1, int(widths.max()) + 4)
        coordinates = cv2.findNonZero(near)
        if coordinates is None:
            return
        x, y = coordinates.reshape(-1, 2).T
        positions, chain = x + 0.5 + 1j * (y + 0.5), points @ (1, 1j)
        midpoints, chords = (chain[1:] + chain[:-1]) / 2, np.diff(chain)
        chord = np.abs(positions[:, None].astype(np.complex64) - midpoints.astype(np.complex64)).argmin(1)
        local = (positions - midpoints[chord]) / chords[chord] * np.abs(chords[chord])
        arc_lengths = (np.abs(chords).cumsum() - np.abs(chords) / 2)[chord] + local.real
        coverage = (widths[chord] / 2 + 0.5 - np.abs(local.imag)).clip(0, np.minimum(widths[chord], 1))
        coverage *= (np.minimum(arc_lengths, np.abs(chords).sum() - arc_lengths) + 0.5).clip(0, 1)
        level = self.level + self.highlight * np.exp(-(((local.imag / widths[chord] - 0.15) / 0.15) ** 2))
        level += self.glint * np.sin((arc_lengths + local.imag) * np.pi / (3 * self.width + 4)) ** 4
        layer[y, x] += np.column_stack([coverage, coverage * level])


def make_background(size, seed=0):
    """Return linear RGB colour patches, some with fine texture."""
    rng = np.random.default_rng(seed)

    def make_noise(cell_size, channels):
        cells = rng.standard_normal((size[1] // cell_size + 2, size[0] // cell_size + 2, channels), np.float32)
        return np.atleast_3d(cv2.resize(cells, size, interpolation=cv2.INTER_CUBIC))

    roughness = make_noise(90, 1).clip(0.1, 1)
    return 0.22 * np.exp(
        0.4 * make_noise(70, 1)
        + 0.15 * make_noise(50, 3)
        + roughness * (0.2 * make_noise(9, 1) + 0.2 * make_noise(3, 1))
    )


def render_frame(background, wires, time, *, occlusion=None, grain=0.006, shutter=0.5):
    """Return a frame and the mask of its wire pixels. `occlusion` is the mask of foreground objects."""
    frame, wire_mask = background.copy(), np.zeros(background.shape[:2], bool)
    for wire in wires:
        layer = wire.render_layer(time, frame.shape[1::-1], shutter)
        if occlusion is not None:
            layer[occlusion] = 0
        covered = layer[..., 0] > 0
        frame[covered] = frame[covered] * (1 - layer[covered, :1]) + layer[covered, 1:]
        wire_mask |= covered
    noise = np.random.default_rng(abs(round(time))).standard_normal(frame.shape, np.float32)
    return np.square(np.sqrt(frame) + np.float32(grain) * noise), wire_mask


def make_clicks(points, size, count=5, seed=0, error=4.0):
    """Return `count` points on the visible part of a wire, each displaced by up to `error` pixels."""
    rng = np.random.default_rng(seed)
    visible = points[((points > 0) & (points < size)).all(1)]
    errors = error * np.sqrt(rng.random(count)) * np.exp(2j * np.pi * rng.random(count))
    return visible[np.linspace(0, len(visible) - 1, count).round().astype(int)] + np.column_stack(
        [errors.real, errors.imag]
    )


def write_frame(path, pixels, *, origin=(0, 0), display=None, pixel_aspect=1.0):
    """An uncompressed half-float EXR, with its data window at `origin`."""
    spec = oiio.ImageSpec(pixels.shape[1], pixels.shape[0], pixels.shape[2], oiio.HALF)
    spec.x, spec.y = origin
    if display:
        spec.full_x, spec.full_y, spec.full_width, spec.full_height = display
    spec["compression"], spec["PixelAspectRatio"] = "none", float(pixel_aspect)
    output = oiio.ImageOutput.create(str(path))
    assert output.open(str(path), spec) and output.write_image(np.ascontiguousarray(pixels, np.float32))
    output.close()


class SyntheticShot:
    """A plate on disk, from frame 0, with ground-truth wire masks. The background pans one pixel per frame.

    `paint_scene(background, time)` may modify the background and return an occlusion mask. `postprocess(pixels, time)`
    returns the pixels to write.
    """

    def __init__(
        self, directory, *wires, frames=10, size=(400, 300), seed=0, paint_scene=None, postprocess=None, **file_options
    ):
        self.wires, self.size, self.truth = wires, size, []
        panorama = make_background((size[0] + frames, size[1]), seed)
        for time in range(frames):
            background = panorama[:, time : time + size[0]].copy()
            pixels, wire_mask = render_frame(
                background, wires, time, occlusion=paint_scene and paint_scene(background, time)
            )
            write_frame(
                directory / f"plate.{time:04}.exr", postprocess(pixels, time) if postprocess else pixels, **file_options
            )
            self.truth.append(np.flatnonzero(wire_mask))
        self.plate = Plate(directory / "plate.####.exr")
        self.shot = Shot(directory / "plate.####.exr")

    def get_clicks(self, frame, count=5, wire=0, **options):
        return [
            tuple(click) for click in make_clicks(self.wires[wire].path(frame), self.size, count, **options).tolist()
        ]

    def track_wire(self, **request):
        """Track into `self.shot`, and return the report."""
        tracking = Tracking(self.shot, self.plate, Request(**request))
        self.events = list(tracking)
        self.shot = tracking.applied(self.shot)
        return tracking.report()

    def draw_matte(self, frame):
        geometry = self.plate.read_geometry(frame)
        patches = (draw(wire, frame, geometry, self.shot.settings.shutter) for wire in self.shot.wires)
        return (
            sum(
                (patch.extract_window(geometry.data) for patch in patches if patch),
                np.zeros(self.size[::-1], np.float32),
            )
            > 0
        )

    def measure_coverage(self, frames=None):
        """Return the covered fraction of the true matte, and the ratio of the matte's area to the true area."""
        covered = area = true_area = 0
        for frame in range(len(self.truth)) if frames is None else frames:
            matte, truth = self.draw_matte(frame), self.truth[frame]
            covered, area, true_area = covered + matte.ravel()[truth].sum(), area + matte.sum(), true_area + len(truth)
        return covered / true_area, area / true_area


def make_swing(time, offset=0.0):
    swing = 30 * np.sin(time / 5)
    return make_curve((150 + offset + swing / 3, -40), (210 + offset + swing, 240 + swing / 2), sag=8)


def make_occluder(centre, radius):
    """Return a `paint_scene` callback for `SyntheticShot` that draws an occluding disc at `centre(time)`."""

    def paint_scene(background, time):
        y, x = np.ogrid[: background.shape[0], : background.shape[1]]
        occlusion = np.hypot(x - centre(time)[0], y - centre(time)[1]) < radius
        background[occlusion] *= np.float32([1.6, 1.0, 0.7])
        return occlusion

    return paint_scene
