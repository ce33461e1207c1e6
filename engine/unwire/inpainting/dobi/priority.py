"""The fill order of cells: by confidence, and by the strength of any edge that enters the cell."""

from typing import NamedTuple

import numpy as np

from unwire.imaging.window import Floats
from unwire.kernels import compile_kernel

CELL_SIZE = 6  # side of the square that one match fills
_HALF_EDGE_STRENGTH = 0.1  # edge strength at which the data term is 0.5


class CellPriority(NamedTuple):
    """`direction` and `coherence` are as in Block."""

    priority: float
    confidence: float
    direction: tuple[float, float]
    coherence: float


@compile_kernel
def update_moments(target: Floats, moments: Floats, row: int, column: int) -> None:
    """Set the cell's `moments`: its total weight, and its weighted structure tensor as xx, xy and yy."""
    green, weights = target[1], target[3]
    weight = xx = xy = yy = 0.0
    for y in range(max(1, row * CELL_SIZE), (row + 1) * CELL_SIZE):
        for x in range(max(1, column * CELL_SIZE), (column + 1) * CELL_SIZE):
            min_weight = min(min(weights[y, x], weights[y - 1, x]), min(weights[y, x - 1], weights[y - 1, x - 1]))
            falling, rising = green[y, x] - green[y - 1, x - 1], green[y - 1, x] - green[y, x - 1]
            dx, dy = falling + rising, falling - rising
            weight += weights[y, x]
            xx, xy, yy = xx + min_weight * dx * dx, xy + min_weight * dx * dy, yy + min_weight * dy * dy
    cell = moments[row, column]
    cell[0], cell[1], cell[2], cell[3] = weight, xx, xy, yy


@compile_kernel
def compute_priority(moments: Floats, row: int, column: int) -> CellPriority:
    """Evaluate a cell from its own moments and those of its eight neighbours."""
    weight = xx = xy = yy = normal_x = normal_y = 0.0
    for dy in range(-1, 2):
        for dx in range(-1, 2):
            cell = moments[row + dy, column + dx]
            weight, xx, xy, yy = weight + cell[0], xx + cell[1], xy + cell[2], yy + cell[3]
            normal_x, normal_y = normal_x + dx * cell[0], normal_y + dy * cell[0]
    contrast = np.hypot(xx - yy, 2 * xy)
    angle = np.arctan2(2 * xy, xx - yy) / 2
    direction_x, direction_y = -np.sin(angle), np.cos(angle)
    # The normal of the hole's border points to the side with the most weight.
    alignment = abs(direction_x * normal_x + direction_y * normal_y) / (np.hypot(normal_x, normal_y) + 1e-9)
    edge = np.sqrt(contrast / (weight + 1e-9)) * alignment
    confidence = weight / (3 * CELL_SIZE) ** 2
    # A plain product would give every cell of a flat area zero priority.
    priority = confidence * (1 + edge / (edge + _HALF_EDGE_STRENGTH))
    return CellPriority(priority, confidence, (direction_x, direction_y), contrast / (xx + yy + 1e-9))
