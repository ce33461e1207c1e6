"""Detector examples that the renderer's own engines repair."""

import functools
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from unwire.imaging.masks import compute_distance_map, crop_mask
from unwire.imaging.window import Floats, Mask, Patch
from unwire.inpainting.dobi import DobiInpainter
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.raformer.inpainter import RaformerInpainter
from unwire.inpainting.refinement.matte import refine_matte
from unwire.inpainting.repair import inpaint_hole, regrain_repair
from unwire.inpainting.types import Inpainter, QualityPreset
from unwire.plates.colour import SRGB, find_encoding
from unwire.plates.samples import to_float
from unwire.runtime.raformer import Raformer
from unwire.training.detector.backgrounds import RandomGrain
from unwire.training.detector.examples import (
    MAX_HOLE_FRACTION,
    Example,
    compose_example,
    is_valid_window,
    list_frames,
    sample_hole,
)
from unwire.training.footage import make_masked_frame
from unwire.training.scenes import SCENE_WINDOW, SIZE, Scene

RAFORMER, RAFORMER_REGRAINED, REFINED, DOBI = "Raformer", "Raformer, regrained", "Raformer, refined", "DOBI"
_SEARCH_RADIUS = 3
"""The search radius for reference frames. Each frame costs a warp and grain synthesis."""


class _WireFrame(NamedTuple):
    """`truth` has the grain of `masked_frame`, and no wire."""

    truth: Floats
    masked_frame: MaskedFrame
    hole: Mask


def make_engine_examples(
    scene: Scene, side: int, kind: str, network: Raformer, rng: np.random.Generator
) -> Iterator[Example]:
    """Yield a repair of the scene's centre, and for the Raformer also the regrained one.

    For `kind` REFINED, a wire is drawn under the matte. Only its refined hole is filled, and the network may read it.
    """
    window = SCENE_WINDOW.add_margin((side - SIZE) // 2)
    centre = window.get_slices_in(SCENE_WINDOW)
    if not is_valid_window(scene, window):
        return
    grain = RandomGrain(rng)
    mask = sample_hole(rng, side)
    encoding = find_encoding(SRGB)
    reference_count = int(rng.choice([2, 3, 6]))
    wire_colour, wire_opacity, matte_margin = rng.random(), rng.uniform(0.4, 1), rng.uniform(0.3, 0.7)

    @functools.cache
    def get_frame(frame: int) -> _WireFrame:
        codes, invalid_mask = scene.get_image(frame)
        codes = to_float(codes)
        noise = grain.sample_noise(codes)
        truth = plate = codes + noise
        hole = mask.rasterise_window(SCENE_WINDOW.translate_by(-SIZE // 2, -SIZE // 2), frame - scene.centre_frame)
        if kind == REFINED and hole.any():
            depth = compute_distance_map(~hole)
            core = depth > matte_margin * np.median(cv2.dilate(depth, np.ones((9, 9), np.uint8))[hole])
            opacity = np.float32(wire_opacity) * cv2.GaussianBlur(core.astype(np.float32), (0, 0), 0.8)[..., None]
            plate = truth + opacity * (np.float32(wire_colour) - codes)
            # Outside the example the matte stays whole, which saves most of the refiner's tiles.
            matte = crop_mask(Patch(hole[centre], window.x, window.y))
            if refined := matte and refine_matte(matte, Patch(plate), encoding):
                hole[centre] = refined.hole.extract_window(window)
        return _WireFrame(truth, make_masked_frame(plate, invalid_mask | hole), hole)

    def load_neighbour(target: int, offset: int) -> MaskedFrame | None:
        is_near = 0 <= target + offset < scene.length and abs(target + offset - scene.centre_frame) <= _SEARCH_RADIUS
        return get_frame(target + offset).masked_frame if is_near else None

    frames = list_frames(scene)
    holes = np.stack([get_frame(frame).hole[centre] for frame in frames])
    if holes.mean(axis=(1, 2)).max() > MAX_HOLE_FRACTION:
        return
    truth = np.stack([get_frame(frame).truth[centre] for frame in frames])
    grainless, regrained = truth.copy(), truth.copy()
    for index, frame in enumerate(frames):
        if (hole := crop_mask(Patch(holes[index], window.x, window.y))) is None:
            continue
        masked_frame = get_frame(frame).masked_frame
        neighbours = functools.partial(load_neighbour, frame)
        inpainter: Inpainter = DobiInpainter(reference_count, masked_frame, neighbours, [])
        if kind != DOBI:
            readable = hole if kind == REFINED and network.is_see_through else None
            preset = QualityPreset(reference_count, grid_step=80, max_merged_size=88)
            inpainter = RaformerInpainter(network, preset, masked_frame, neighbours, [], readable=readable)
        repair = inpaint_hole(inpainter, hole)
        grainless[index][holes[index]] = encoding.from_linear(repair.linear_rgb, 3)
        if kind != DOBI:
            linear_rgb = regrain_repair(repair, masked_frame, frame).linear_rgb
            regrained[index][holes[index]] = encoding.from_linear(linear_rgb, 3)
    yield compose_example(kind, truth, grainless, holes, rng)
    if kind != DOBI:
        yield compose_example(RAFORMER_REGRAINED, truth, regrained, holes, rng)
