"""The layout of tiles over a hole, and their blending weights."""

import cv2
import numpy as np

from unwire.imaging.masks import get_mask_bounds, max_pool_mask
from unwire.imaging.window import Floats, Patch, Window
from unwire.networks.config import TILE_SIZE as TILE_SIZE

GRID_STEP = 68  # default size of the part of the hole that one tile fills; the rest of the tile is context

# Blending weights for overlapping tiles: highest at the centre, where a tile has context on every side.
FEATHER_WEIGHTS = np.outer(*[np.hanning(TILE_SIZE + 2)[1:-1] ** 2] * 2).astype(np.float32)


def get_feather_weights(tile: Window) -> Floats:
    return FEATHER_WEIGHTS if tile.width == TILE_SIZE else cv2.resize(FEATHER_WEIGHTS, (tile.width, tile.height))


def layout_tiles(hole: Patch, scale: int = 1, step: int = GRID_STEP, max_merged_size: int = GRID_STEP) -> list[Window]:
    """Return squares of TILE_SIZE * `scale` pixels that cover `hole`, each centred on its part of it.

    The parts are cells of a grid anchored to the plate, so an edit moves only nearby tiles.
    Two adjacent parts are merged if their bounding box is at most `max_merged_size`.
    """
    window = hole.window.align_to_grid(step * scale)
    mask = max_pool_mask(hole.extract_window(window), scale)
    left, top = window.x // scale // step, window.y // scale // step
    rows = mask.reshape(-1, step, mask.shape[1]).max(axis=1)
    parts = {}
    for row, column in np.argwhere(rows.reshape(len(rows), -1, step).any(axis=2)).tolist():
        cell = mask[row * step : (row + 1) * step, column * step : (column + 1) * step]
        parts[left + column, top + row] = get_mask_bounds(cell).translate_by((left + column) * step, (top + row) * step)
    # A wire that runs along a grid line, or clips a corner, would otherwise be filled twice.
    for dx, dy, parity in ((1, 0, 0), (1, 0, 1), (0, 1, 0), (0, 1, 1)):
        for column, row in list(parts):
            neighbour = (column + dx, row + dy)
            if (column * dx + row * dy) % 2 == parity and neighbour in parts and (column, row) in parts:
                merged = parts[column, row].union_with(parts[neighbour])
                if max(merged.width, merged.height) <= max_merged_size:
                    parts[column, row] = merged
                    del parts[neighbour]
    corners = [
        (part.x + (part.width - TILE_SIZE) // 2, part.y + (part.height - TILE_SIZE) // 2) for part in parts.values()
    ]
    return [Window(x * scale, y * scale, TILE_SIZE * scale, TILE_SIZE * scale) for x, y in corners]
