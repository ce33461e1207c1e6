"""Synthetic moving mattes: Pseudo Wire-Shaped masks (the paper's Algorithm 1) and polygon masks.

Shapes are stored as outlines and rasterised on demand. The first shape crosses the origin at time 0. Time is in frames.
"""

import math
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np

from unwire.imaging.window import Floats, Mask, Window

MaskKind = Literal["wire", "polygon"]
SUBPIXEL_BITS = 4


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def make_rotation_matrix(angle: float) -> Floats:
    """Return a matrix that rotates row vectors by `angle` radians."""
    return np.array([[math.cos(angle), math.sin(angle)], [-math.sin(angle), math.cos(angle)]], np.float32)


@dataclass(frozen=True)
class Shape:
    """An outline [N, (x, y)] that drifts, and swings about `pivot`."""

    outline: Floats
    pivot: Floats
    velocity: Floats
    acceleration: Floats
    swing: float
    """The amplitude, in radians."""
    period: float
    phase: float
    shutter: float
    """The motion blur duration, in frames."""

    def get_outline(self, time: float) -> Floats:
        angle = self.swing * (math.sin(math.tau * time / self.period + self.phase) - math.sin(self.phase))
        travel = self.velocity * time + self.acceleration * time * time / 2
        return (self.outline - self.pivot) @ make_rotation_matrix(angle) + (self.pivot + travel)


@dataclass(frozen=True)
class MovingMask:
    shapes: tuple[Shape, ...]

    def rasterise_window(self, window: Window, time: float) -> Mask:
        """Every pixel of `window` that a shape touches while the shutter is open."""
        canvas = np.zeros((window.height, window.width), np.uint8)
        for shape in self.shapes:
            start, finish = (shape.get_outline(time + side * shape.shutter) - window[:2] for side in (-0.5, 0.5))
            swept = [start, finish]
            if shape.shutter:
                swept.extend(np.stack([start[:-1], start[1:], finish[1:], finish[:-1]], 1))
            for polygon in np.rint(np.array(swept[:2]) * 2**SUBPIXEL_BITS).astype(np.int32):
                cv2.fillPoly(canvas, [polygon], 1, cv2.LINE_8, SUBPIXEL_BITS)
            for quad in np.rint(np.array(swept[2:]) * 2**SUBPIXEL_BITS).astype(np.int32):
                cv2.fillConvexPoly(canvas, quad, 1, cv2.LINE_8, SUBPIXEL_BITS)
        return canvas.view(np.bool_)


def sample_mask(kind: MaskKind, rng: np.random.Generator, *, moving: bool, size: float = 96) -> MovingMask:
    """One to three shapes, the first near the origin and the others within about `size` of it."""
    sample_outline = _sample_wire if kind == "wire" else _sample_polygon
    shapes = []
    for index in range(1 + int(rng.random() < 0.25) + int(rng.random() < 0.06)):
        # The paper's random affine transform: rotation, shear and translation.
        warp = np.array([[1, rng.normal(0, 0.1)], [0, 1]]) @ make_rotation_matrix(rng.uniform(0, math.tau))
        outline = sample_outline(rng, size) @ warp + rng.normal(0, size * (0.3 if index else 0.07), 2)
        shapes.append(_sample_motion(outline.astype(np.float32), rng, log_uniform(rng, 0.2, 20) if moving else 0.0))
    return MovingMask(tuple(shapes))


def _sample_wire(rng: np.random.Generator, size: float) -> Floats:
    """Return a sagging, tapering bar along x. One in eight ends inside the tile, as at a pick point."""
    end = rng.uniform(0, 0.5) if rng.random() < 0.125 else 4
    x = size * np.array([-4, -2, -1, -0.5, *np.minimum([0, 0.5, 1, 2, 4], end)])
    centre = rng.normal(0, 0.06) * x**2 / (size + np.abs(x))
    half_width = log_uniform(rng, 2, 13) * (2 if rng.random() < 0.1 else 1)
    half_width = half_width * np.exp(rng.normal(0, 0.1) * x / size)
    return np.concatenate([np.column_stack([x, centre - half_width]), np.column_stack([x, centre + half_width])[::-1]])


def _sample_polygon(rng: np.random.Generator, size: float) -> Floats:
    """An irregular blob, as in object removal."""
    corners = int(rng.integers(5, 12))
    angles = (np.arange(corners) + rng.uniform(-0.4, 0.4, corners)) * math.tau / corners
    radii = size * rng.uniform(0.15, 0.35) * rng.uniform(0.5, 1.2, corners)
    return np.column_stack([radii * np.cos(angles), radii * np.sin(angles)])


def _sample_motion(outline: Floats, rng: np.random.Generator, speed: float) -> Shape:
    """`speed` is in pixels per frame, and scales both translation and swing."""
    period = rng.uniform(20, 90)
    arm = 600
    pivot = arm * outline[0] / (np.linalg.norm(outline[0]) + 1e-6)
    velocity, acceleration = (rng.normal(0, speed * fraction, 2).astype(np.float32) for fraction in (0.7, 0.03))
    swing = min(0.5, rng.uniform(0, speed) * period / (math.tau * arm))
    shutter = 0.5 if speed > 1 else 0.0
    return Shape(outline, pivot, velocity, acceleration, swing, period, rng.uniform(0, math.tau), shutter)
