"""Telling harnesses, poles and other objects from wires, by the shape of their matte."""

import functools

import cv2
import numpy as np

from unwire.imaging.masks import crop_mask, dilate_mask
from unwire.imaging.window import Floats, Mask, Patch, Pixels

MAX_WIRE_RADIUS = 28
"""Half the width of the widest matte that the refiner is trained on, in pixels."""
_MIN_ELONGATION = 3
_MAX_BULGE = 2.5
"""A part of a matte that is this many times wider than its median width marks an object."""
_MIN_OBJECT_RADIUS = 8


def find_objects(matte: Patch) -> Patch | None:
    """Return the parts of `matte` that are not shaped like a wire: too wide, too short, or a bulge on a wire."""
    window = matte.window.add_margin(1)
    mask = matte.extract_window(window).view(np.uint8)
    labels = cv2.connectedComponents(mask)[1]
    depth = cv2.distanceTransform(mask, cv2.DIST_L2, cv2.DIST_MASK_5)
    # A wire covers little of its bounds, so the remaining work is on flat indices, sorted by component.
    pixels = np.flatnonzero(mask.view(bool))
    pixels = pixels[np.argsort(labels.take(pixels), kind="stable")]
    neighbours = [row * window.width + column for row in (-1, 0, 1) for column in (-1, 0, 1)]
    is_ridge = (
        depth.take(pixels) >= functools.reduce(np.maximum, (depth.take(pixels + step) for step in neighbours)) - 0.5
    )
    starts = np.flatnonzero(np.diff(labels.take(pixels))) + 1
    objects = np.zeros(mask.shape, bool)
    for component, is_component_ridge in zip(np.split(pixels, starts), np.split(is_ridge, starts), strict=True):
        if len(component):
            objects.put(_select_object_pixels(component, is_component_ridge, depth), True)
    return crop_mask(Patch(objects, window.x, window.y))


def _select_object_pixels(component: Pixels, is_ridge: Mask, depth: Floats) -> Pixels:
    """`component` holds flat indices into `depth`, and the result is a subset."""
    depths = depth.take(component)
    median_radius = float(np.median(depths[is_ridge]))
    if median_radius > MAX_WIRE_RADIUS or len(component) < _MIN_ELONGATION * (2 * median_radius) ** 2:
        return component
    max_radius = int(np.clip(_MAX_BULGE * median_radius, _MIN_OBJECT_RADIUS, MAX_WIRE_RADIUS))
    if not (is_deep := depths > max_radius).any():
        return component[is_deep]
    y, x = np.divmod(component, depth.shape[1])
    y, x = y - y.min(), x - x.min()
    deep_mask = np.zeros((y.max() + 1, x.max() + 1), bool)
    deep_mask[y, x] = is_deep
    # Twice the radius also takes in the object's corners, and its join with the wire.
    return component[dilate_mask(deep_mask, 2 * max_radius)[y, x]]
