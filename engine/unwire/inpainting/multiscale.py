"""Limits and helpers that both engines use to fill a wide hole from coarse to fine."""

from unwire.errors import InputError
from unwire.imaging.window import Window
from unwire.inpainting.references import Trajectory
from unwire.inpainting.types import FilledTile

MAX_TILE_DEPTH = 24  # distance from a valid pixel, at a tile's scale, beyond which the network needs a coarser scale
MAX_SCALE = 16
MAX_HOLE_DEPTH = MAX_TILE_DEPTH * MAX_SCALE
NO_CONTEXT_MESSAGE = "the matte leaves too little picture around it to repair from"


def check_depth(depth: float) -> None:
    if depth > MAX_HOLE_DEPTH:
        raise InputError(f"part of the matte is over {MAX_HOLE_DEPTH} px from any usable picture")


def find_parent_trajectory(tile: Window, coarser_tiles: list[FilledTile]) -> Trajectory | None:
    """Return the trajectory of the nearest overlapping tile one scale up: a border tile has few pixels to track."""
    candidates = (parent for parent in coarser_tiles if parent.window.width == 2 * tile.width)
    parents = [parent for parent in candidates if not parent.window.intersect_with(tile).is_empty]
    return min(parents, key=lambda parent: abs(parent.window.centre - tile.centre)).trajectory if parents else None
