"""Alpha is repaired where it carries the wire, and kept bit for bit where it does not."""

import json

import cv2
import numpy as np
import pytest

from tests.shots import FIRST_FRAME, assert_cli_succeeds, make_texture, make_wire_mask, read_image, run_cli, write_image
from unwire.inpainting.alpha import AlphaRegion, find_alpha_wire

HEIGHT, WIDTH = 96, 128
FRAMES = range(FIRST_FRAME, FIRST_FRAME + 3)


def create_disc(x, y, radius):
    rows, columns = np.ogrid[:HEIGHT, :WIDTH]
    return (radius - np.hypot(columns - x, rows - y)).clip(0, 1.5).astype(np.float32) / 1.5


class Element:
    """A textured disc over transparency, crossed by a soft wire."""

    def __init__(self, directory, suffix="exr", wire_colour=0.8, wire_opacity=1.0, get_alpha=None):
        self.directory, self.suffix = directory, suffix
        self.plates, self.truth, self.holes = {}, {}, {}
        for index, frame in enumerate(FRAMES):
            coverage = create_disc(60 + index, 60, 26)[..., None]
            truth = np.dstack([make_texture(HEIGHT, WIDTH) * coverage, coverage])
            wire = cv2.GaussianBlur(make_wire_mask(HEIGHT, WIDTH, 48 + 11 * index, 3).astype(np.float32), (3, 3), 0.7)
            plate = truth + wire_opacity * wire[..., None] * (np.float32([*[wire_colour] * 3, 1]) - truth)
            if get_alpha:
                plate[..., :3] = np.where(wire[..., None] > 0, wire_colour, make_texture(HEIGHT, WIDTH))
                plate[..., 3] = get_alpha(wire)
            self.truth[frame], self.holes[frame] = truth, wire > 0
            self.write("plate", frame, plate)
            write_image(directory / f"matte.{frame}.exr", wire > 0)
            self.plates[frame] = self.read("plate", frame)

    def get_path(self, name, frame="####"):
        return self.directory / f"{name}.{frame}.{self.suffix}"

    def write(self, name, frame, pixels):
        options = {} if self.suffix == "exr" else {"kind": "uint16", "oiio:UnassociatedAlpha": 1}
        write_image(self.get_path(name, frame), pixels, **options)

    def read(self, name, frame):
        return read_image(self.get_path(name, frame))

    def render(self, *options):
        assert_cli_succeeds(
            "render", self.get_path("plate"), *self.get_matte_option(), "-o", self.get_path("clean"), *options
        )

    def get_matte_option(self):
        return "--matte", self.directory / "matte.####.exr"

    def run_qc(self):
        """The check and reason of each finding."""
        paths = self.get_path("plate"), self.get_path("clean"), "-o", self.directory / "qc"
        assert run_cli("qc", *paths, *self.get_matte_option(), "--no-detector") in (0, 1)
        findings = json.loads((self.directory / "qc/qc.json").read_text())["findings"]
        return {(finding["check"], finding["reason"]) for finding in findings}


@pytest.mark.parametrize(
    ("suffix", "engine", "wire_colour", "wire_opacity"),
    [("exr", "raformer", 0.8, 1), ("exr", "raformer", 0, 1), ("exr", "dobi", 0.8, 0.1), ("png", "raformer", 0.8, 1)],
)
def test_a_wire_in_alpha_is_repaired(tmp_path, suffix, engine, wire_colour, wire_opacity):
    element = Element(tmp_path, suffix, wire_colour, wire_opacity)
    element.render("--engine", engine)
    for frame in FRAMES:
        result, truth = element.read("clean", frame), element.truth[frame]
        hole = element.holes[frame]
        transparent, opaque = (create_disc(60 + frame - FIRST_FRAME, 60, radius) > 0 for radius in (30, 22))
        assert not result[~transparent, 3].any() and (result[opaque, 3] == 1).all()
        composite, expected = (image[..., :3] + 0.5 * (1 - image[..., 3:]) for image in (result, truth))
        assert np.abs(composite - expected)[hole].mean() < 0.03 and np.abs(result - truth)[hole, 3].mean() < 0.02
        outside = ~cv2.dilate(hole.view(np.uint8), np.ones((17, 17), np.uint8)).view(bool)
        assert (result[outside] == element.plates[frame][outside]).all()
    assert not [reason for check, reason in element.run_qc() if check in ("wire", "outside")]


@pytest.mark.parametrize(
    "get_alpha",
    [
        lambda wire: create_disc(60, 60, 26),
        lambda wire: make_wire_mask(HEIGHT, WIDTH, 0, 120),
        lambda wire: wire,
        lambda wire: np.random.default_rng(0).uniform(size=wire.shape),
        lambda wire: 20 - 15 * wire,
    ],
    ids=["actor-matte", "edge-under-the-wire", "the-wires-own-matte", "noise", "depth"],
)
def test_alpha_that_is_not_the_wires_coverage_is_kept(tmp_path, get_alpha):
    element = Element(tmp_path, get_alpha=get_alpha)
    element.render("--quality", "draft")
    for frame in FRAMES:
        result, plate = element.read("clean", frame), element.plates[frame]
        assert (result[..., 3] == plate[..., 3]).all() and (result[..., :3] != plate[..., :3]).any()
    assert not [reason for _, reason in element.run_qc() if "alpha" in reason]


def test_qc_blocks_a_wire_that_remains_in_alpha(tmp_path):
    element = Element(tmp_path)
    for frame in FRAMES:
        element.write("clean", frame, np.dstack([element.truth[frame][..., :3], element.plates[frame][..., 3]]))
    assert ("wire", "The wire is still in the alpha channel.") in element.run_qc()


@pytest.mark.parametrize("seed", range(20))
def test_wire_detection_on_random_mattes(seed):
    rng = np.random.default_rng(seed)
    matte = np.max([create_disc(*rng.uniform((0, 0, 8), (WIDTH, HEIGHT, 24))) for _ in range(3)], axis=0)
    matte = cv2.GaussianBlur(matte, (0, 0), rng.uniform(0.3, 4))
    x = rng.uniform(30, 100)
    slope = rng.uniform(-0.5, 0.5)
    hole, wire = (make_wire_mask(HEIGHT, WIDTH, x, thickness, slope) for thickness in (rng.uniform(5, 12), 2))
    colour = make_texture(HEIGHT, WIDTH, seed) * matte[..., None] * np.float32(10 ** rng.uniform(-3, 3))
    assert not find_alpha_wire(AlphaRegion(matte, colour, hole, hole)).any()
    assert (find_alpha_wire(AlphaRegion(np.maximum(matte, wire), colour, hole, hole)) == hole).all()


def test_qc_warns_of_other_layers_that_show_the_wire(tmp_path):
    truth = make_texture(HEIGHT, WIDTH)
    hole = make_wire_mask(HEIGHT, WIDTH, 60)
    plate = np.where(hole[..., None], np.float32(0.5), truth)
    layers = {
        "diffuse": 0.4 * plate,
        "background": truth,
        "unrelated": make_texture(HEIGHT, WIDTH, 1),
        "empty": 0 * truth,
    }
    names = [*"RGB", *(f"{layer}.{channel}" for layer in layers for channel in "RGB")]
    element = Element(tmp_path)
    for frame in FRAMES:
        write_image(element.get_path("plate", frame), np.dstack([plate, *layers.values()]), names=names)
        write_image(tmp_path / f"matte.{frame}.exr", hole)
    element.render("--quality", "draft")
    reasons = [reason for check, reason in element.run_qc() if check == "layer"]
    assert reasons == ["The wire still shows in layers that were not repaired: diffuse."]
