"""Checks for a wire that remains in the result's alpha channel, or in a colour layer that was not repaired."""

from collections.abc import Iterator
from dataclasses import replace

import cv2
import numpy as np

from unwire.imaging.masks import crop_mask, merge_masks
from unwire.imaging.surroundings import sample_surroundings
from unwire.imaging.window import Floats, Patch, Pixels, Window
from unwire.plates.image import read_channels
from unwire.plates.layers import Layer, list_colour_layers
from unwire.plates.plate import PlateImage
from unwire.plates.samples import MAX_LINEAR_VALUE, to_float
from unwire.qc.findings import Finding
from unwire.qc.headers import format_names
from unwire.qc.image_checks.frame_pair import FramePair
from unwire.render.alpha import detect_alpha_wire

_MARGIN = 64
_MAX_SAMPLES, _MIN_SAMPLES = 20_000, 64
_MIN_CORRELATION = 0.6


def check_alpha(result: PlateImage, pair: FramePair) -> list[Finding]:
    if result.alpha is None or (repair := pair.repair) is None:
        return []
    hole = (
        replace(repair, pixels=repair.pixels & ~pair.holdout.extract_window(repair.window)) if pair.holdout else repair
    )
    detected = detect_alpha_wire(result, pair.encoding, hole, merge_masks([repair, pair.holdout]) or repair)
    if wire := detected and crop_mask(detected[0]):
        return [Finding("wire", "block", "The wire is still in the alpha channel.", wire.window, cause="alpha")]
    return []


def check_other_layers(result: PlateImage, pair: FramePair) -> list[Finding]:
    """Warn about the view's other RGB layers whose detail under the repair correlates with the removed signal."""
    layers = [
        layer
        for layer in list_colour_layers(result.header)
        if layer != result.layer and layer.view == result.layer.view and len(layer.channels) == 3
    ]
    if not layers or (repair := pair.repair) is None:
        return []
    window = repair.window.add_margin(_MARGIN).intersect_with(result.colour.window)
    hole = repair.extract_window(window)
    if not len(indices := np.flatnonzero(hole)):
        return []
    indices = np.random.default_rng(0).permutation(indices)[:_MAX_SAMPLES]
    labels = cv2.connectedComponents(hole.view(np.uint8))[1].ravel()[indices]
    rings = list(sample_surroundings(hole, indices))
    total_weights = np.maximum(np.sum([ring.weights for ring in rings], axis=0), 1e-9)

    def subtract_surroundings(brightness: Floats) -> Floats:
        differences = (ring.weights * (brightness[indices] - brightness[ring.indices]) for ring in rings)
        return sum(differences, np.zeros(len(indices))) / total_weights

    plate, repaired = (_compute_brightness(patch, window) for patch in (pair.plate, pair.result))
    removed = plate[indices] - repaired[indices]
    background = subtract_surroundings(repaired)
    components = [
        labels == label for label, count in enumerate(np.bincount(labels.astype(int))) if count >= _MIN_SAMPLES
    ]
    names = []
    for layer, colour in _read_layers(result, layers):
        detail = subtract_surroundings(_compute_brightness(colour, window))
        correlations = (_compute_partial_correlation(detail[x], removed[x], background[x]) for x in components)
        if any(abs(correlation) >= _MIN_CORRELATION for correlation in correlations):
            names.append(layer.name)
    reason = f"The wire still shows in layers that were not repaired: {format_names(names)}."
    return [Finding("layer", "warn", reason, repair.window)] if names else []


def _read_layers(result: PlateImage, layers: list[Layer]) -> Iterator[tuple[Layer, Patch]]:
    """Yield each of `layers` with its pixels, reading each part once."""
    for part in dict.fromkeys(layer.part for layer in layers):
        part_layers = [layer for layer in layers if layer.part == part]
        image = read_channels(result.header, part, tuple(index for layer in part_layers for index in layer.channels))
        for index, layer in enumerate(part_layers):
            yield layer, replace(image, pixels=image.pixels[..., 3 * index : 3 * index + 3])


def _compute_brightness(colour: Patch, window: Window) -> Floats:
    """Return the flattened channel mean, with 0 for non-finite values."""
    values = to_float(colour.extract_window(window))
    return np.where(np.abs(values) < MAX_LINEAR_VALUE, values, 0).mean(axis=2, dtype=np.float64).ravel()


def _compute_partial_correlation(first: Pixels, second: Pixels, control: Pixels) -> float:
    """Return the uncentred correlation after projecting out `control`, the background texture that both share."""
    energy = first @ first
    first, second = (x - control * (x @ control) / max(control @ control, 1e-300) for x in (first, second))
    if first @ first <= 1e-4 * energy or not second.any():
        return 0.0
    return float(first @ second / np.sqrt((first @ first) * (second @ second)))
