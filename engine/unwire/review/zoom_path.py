"""Steady paths for the zoom window and the wipe, which follow the repair."""

import itertools
from collections.abc import Iterable, Sequence

import cv2
import numpy as np

from unwire.imaging.window import Floats, Window

GRID_SIZE = 64, 36
"""The columns and rows of the maps of change that `plan_zoom_path` takes."""

_FOCUS_SIGMA = 0.2  # of the window's size: a repair counts most at the window's centre
_MOVE_COST = 3.0  # for a move of one window size, where a frame's best position scores 1
# Keeping any repair in view is worth following a fast wire, but a larger one is seldom worth changing wires.
_VISIBILITY_REWARD, _VISIBLE_SCORE = 5.0, 0.6
_SMOOTHING_FRAMES = 6
_MAX_LAG = 0.2  # of the window's size
_SMOOTHING_PASSES = 12
_SWEEP_FRAMES = 48


def plan_zoom_path(
    changes: Sequence[Floats], display: Window, size: tuple[int, int], take_starts: Iterable[int] = ()
) -> list[Window]:
    """Return a window of `size` for each of `changes`, which map a frame's amount of change over `display`.

    The window can jump at `take_starts`, which are indices of `changes`.
    """
    cell_size = np.array([display.width, display.height]) / GRID_SIZE
    window_cells = np.array(size) / cell_size
    bounds = sorted({0, len(changes), *(index for index in take_starts if 0 < index < len(changes))})
    cells = [_plan_take(changes[first:end], window_cells) for first, end in itertools.pairwise(bounds)]
    origins = (np.concatenate(cells) + 0.5) * cell_size - np.array(size) / 2
    slack = np.array([display.width, display.height]) - size
    # A window that is larger than the frame is centred on it.
    origins = np.rint(np.where(slack < 0, slack / 2, origins.clip(0, slack.clip(0)))).astype(int)
    return [Window(display.x + x, display.y + y, *size) for x, y in origins.tolist()]


def plan_wipe_path(changes: Sequence[Floats]) -> list[float]:
    """Return the wipe's position on each frame, from 0 to 1. It sweeps back and forth over every changed column."""
    columns = np.flatnonzero(np.any([change.any(axis=0) for change in changes], axis=0))
    left, right = (max(0, columns[0] - 1), min(columns[-1] + 2, GRID_SIZE[0])) if len(columns) else (0, GRID_SIZE[0])
    sweep_count = max(1, round(len(changes) / _SWEEP_FRAMES))
    phases = np.pi * sweep_count * (np.arange(len(changes)) + 0.5) / len(changes)
    return (((left + right) + (right - left) * np.cos(phases)) / (2 * GRID_SIZE[0])).tolist()


def _plan_take(changes: Sequence[Floats], window_cells: Floats) -> Floats:
    """Return the window's centre [frames, 2], in cells."""
    if not any(change.any() for change in changes):
        return np.tile((np.array(GRID_SIZE) - 1) / 2, (len(changes), 1))
    targets = _find_best_cells(changes, window_cells).astype(float)
    path, max_lag = targets, _MAX_LAG * window_cells
    for _ in range(_SMOOTHING_PASSES):
        # Narrow passes add up to a wide one, and between them a fast wire pulls the window along.
        sigma = _SMOOTHING_FRAMES / _SMOOTHING_PASSES**0.5
        bounded = path.clip(targets - max_lag, targets + max_lag)
        path = cv2.GaussianBlur(bounded, (1, 0), 0, sigmaY=sigma, borderType=cv2.BORDER_REPLICATE)
    return path.clip(targets - 1.5 * max_lag, targets + 1.5 * max_lag)


def _find_best_cells(changes: Sequence[Floats], window_cells: Floats) -> Floats:
    """Return the (column, row) of each frame that maximises the change in view, less the cost of moving (Viterbi)."""
    costs = [
        _MOVE_COST * np.abs(np.subtract.outer(np.arange(count), np.arange(count))).astype(np.float32) / cells
        for count, cells in zip(GRID_SIZE, window_cells.tolist(), strict=True)
    ]
    sigma_x, sigma_y = (_FOCUS_SIGMA * window_cells).tolist()
    totals = np.zeros(GRID_SIZE[::-1], np.float32)
    predecessors = []
    for change in changes:
        by_column = totals[:, None, :] - costs[0]
        by_row = by_column.max(axis=2).T[:, None, :] - costs[1]
        predecessors.append((by_column.argmax(axis=2).astype(np.uint8), by_row.argmax(axis=2).T.astype(np.uint8)))
        blurred = cv2.GaussianBlur(change, (0, 0), sigma_x, sigmaY=sigma_y, borderType=cv2.BORDER_CONSTANT)
        score = blurred / max(float(blurred.max()), 1e-20)
        totals = by_row.max(axis=2).T + score + _VISIBILITY_REWARD * np.minimum(score / _VISIBLE_SCORE, 1)
        totals -= totals.max()
    row, column = np.unravel_index(totals.argmax(), totals.shape)
    cells = []
    for columns, rows in reversed(predecessors):
        cells.append((column, row))
        row = rows[row, column]
        column = columns[row, column]
    return np.array(cells[::-1], np.float32)
