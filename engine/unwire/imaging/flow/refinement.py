"""Variational refinement of a flow. Masked pixels have no data term, so the flow is interpolated across them."""

import cv2
import numpy as np

from unwire.imaging.flow.image import FlowImage
from unwire.imaging.interpolation import blur_weighted
from unwire.imaging.window import Floats
from unwire.kernels import compile_kernel

_MIN_LEVEL_SIZE = 16
_WARP_COUNT = 3
_SWEEP_COUNT = 8
_OVER_RELAXATION = 1.8
_LIGHT_SIGMA = 10  # differences smoother than this many pixels are a change of light
_GRADIENT_FLOOR = 0.03  # weaker gradients, in encoded values per pixel, count as noise
_OUTLIER_DISTANCE = 0.7  # the residual, as a displacement in pixels, at which a pixel's weight halves
_STRAIN_FLOOR = 0.1  # the smoothness term is quadratic below this gradient of the flow, and linear above it
_EDGE_CONTRAST = 0.15  # the gradient of the image at which the smoothness term halves


def refine_flow(first: FlowImage, second: FlowImage, flow: Floats, smoothness: float, level_count: int = 3) -> Floats:
    """Correct `flow` by up to about 2 ** `level_count` pixels. The two images may differ in size."""
    if level_count > 1 and min(*first.weights.shape, *second.weights.shape) >= 2 * _MIN_LEVEL_SIZE:
        # Even sizes keep the two levels' coordinates in proportion.
        coarse_first, coarse_second = (
            FlowImage(*map(_pad_to_even, image)).downsample_by_two() for image in (first, second)
        )
        height, width = coarse_first.weights.shape
        coarse = cv2.resize(_pad_to_even(flow), (width, height), interpolation=cv2.INTER_AREA) / 2
        correction = refine_flow(coarse_first, coarse_second, coarse, smoothness, level_count - 1) - coarse
        flow = flow + 2 * cv2.resize(correction, (2 * width, 2 * height))[: flow.shape[0], : flow.shape[1]]
    for _ in range(_WARP_COUNT):
        aligned = second.warp_by_flow(flow)
        weights = first.weights * aligned.weights
        difference = aligned.values - first.values
        difference -= blur_weighted(difference, weights, _LIGHT_SIGMA)
        system, stiffness = _linearise_energy(*first, *aligned, difference, flow, smoothness)
        flow = _solve_system(system, stiffness, flow)
    return flow


def _pad_to_even(pixels: Floats) -> Floats:
    return cv2.copyMakeBorder(pixels, 0, pixels.shape[0] % 2, 0, pixels.shape[1] % 2, cv2.BORDER_REPLICATE)


@compile_kernel
def _linearise_energy(
    first: Floats,
    first_weights: Floats,
    second: Floats,
    second_weights: Floats,
    difference: Floats,
    flow: Floats,
    smoothness: float,
) -> tuple[Floats, Floats]:
    """Return each pixel's normal equations (xx, xy, yy, x, y) for the total flow, and its smoothness weight."""
    height, width = first_weights.shape
    system, stiffness = np.empty((height, width, 5), np.float32), np.empty((height, width), np.float32)
    for y in range(height):
        up, down = max(y - 1, 0), min(y + 1, height - 1)
        for x in range(width):
            left, right = max(x - 1, 0), min(x + 1, width - 1)
            # Gradients come from whichever image is valid, so that its edges also guide the flow under a mask.
            share = (first_weights[y, x] + 1e-3) / (first_weights[y, x] + second_weights[y, x] + 2e-3)
            xx = xy = yy = xt = yt = tt = 0.0
            for c in range(3):
                dx = share * (first[y, right, c] - first[y, left, c])
                dx = (dx + (1 - share) * (second[y, right, c] - second[y, left, c])) / 2
                dy = share * (first[down, x, c] - first[up, x, c])
                dy = (dy + (1 - share) * (second[down, x, c] - second[up, x, c])) / 2
                dt = difference[y, x, c]
                xx, xy, yy = xx + dx * dx, xy + dx * dy, yy + dy * dy
                xt, yt, tt = xt + dx * dt, yt + dy * dt, tt + dt * dt
            norm = xx + yy + 3 * _GRADIENT_FLOOR**2
            weight = min(first_weights[up, x], first_weights[down, x], first_weights[y, left], first_weights[y, right])
            weight *= first_weights[y, x] * second_weights[y, x] / (norm + tt / _OUTLIER_DISTANCE**2)
            u, v = flow[y, x, 0], flow[y, x, 1]
            system[y, x, 0], system[y, x, 1], system[y, x, 2] = weight * xx, weight * xy, weight * yy
            system[y, x, 3], system[y, x, 4] = weight * (xx * u + xy * v - xt), weight * (xy * u + yy * v - yt)
            strain = 0.0
            for c in range(2):
                strain += (flow[y, right, c] - flow[y, left, c]) ** 2 + (flow[down, x, c] - flow[up, x, c]) ** 2
            edge_factor = 1 + np.sqrt((xx + yy) / 3) / _EDGE_CONTRAST
            stiffness[y, x] = smoothness / (edge_factor * np.sqrt(1 + strain / (4 * _STRAIN_FLOOR**2)))
    return system, stiffness


@compile_kernel
def _solve_system(system: Floats, stiffness: Floats, initial_flow: Floats) -> Floats:
    """Run red-black successive over-relaxation."""
    height, width = stiffness.shape
    flow = initial_flow.copy()
    for sweep in range(2 * _SWEEP_COUNT):
        for y in range(height):
            up, down = max(y - 1, 0), min(y + 1, height - 1)
            for x in range((y + sweep) % 2, width, 2):
                left, right = max(x - 1, 0), min(x + 1, width - 1)
                own = stiffness[y, x]
                a, b = min(own, stiffness[y, left]), min(own, stiffness[y, right])
                c, d = min(own, stiffness[up, x]), min(own, stiffness[down, x])
                u = a * flow[y, left, 0] + b * flow[y, right, 0] + c * flow[up, x, 0] + d * flow[down, x, 0]
                v = a * flow[y, left, 1] + b * flow[y, right, 1] + c * flow[up, x, 1] + d * flow[down, x, 1]
                u, v = u + system[y, x, 3], v + system[y, x, 4]
                xx, xy, yy = system[y, x, 0] + a + b + c + d, system[y, x, 1], system[y, x, 2] + a + b + c + d
                inverse = np.float32(1) / (xx * yy - xy * xy)
                flow[y, x, 0] += np.float32(_OVER_RELAXATION) * ((yy * u - xy * v) * inverse - flow[y, x, 0])
                flow[y, x, 1] += np.float32(_OVER_RELAXATION) * ((xx * v - xy * u) * inverse - flow[y, x, 1])
    return flow
