"""Types that the inpainting engines, regraining and the renderer share."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from unwire.imaging.window import Floats, Mask, Pixels, Window
from unwire.inpainting.accumulator import FillAccumulator
from unwire.inpainting.references import MAX_FRAME_OFFSET, NEAR_FRAME_COUNT, Trajectory
from unwire.inpainting.tile_output import TileOutput
from unwire.inpainting.tiles import GRID_STEP

MapFunction = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
"""The built-in map, or that of a thread pool."""

CachedCall = Callable[..., Any]
"""Calls a pure function, and may cache the result by its arguments."""


class AlignedReference(NamedTuple):
    """A reference frame's pixels for one tile, and the `flow` [rows, columns, 2] that aligns them with the target."""

    linear_rgb: Floats
    invalid_mask: Mask
    flow: Floats


class TileSource(NamedTuple):
    """A tile's `window` in a reference frame. `frame_offset` is None for a clean plate."""

    frame_offset: int | None
    window: Window


class QualityPreset(NamedTuple):
    """Parameters of `select_references`, `layout_tiles`, `find_references` and the choice of a strip."""

    max_references: int
    cost_per_reference: float = 0
    grid_step: int = GRID_STEP
    max_merged_size: int = GRID_STEP
    near_frame_count: int = NEAR_FRAME_COUNT
    max_frame_offset: int = MAX_FRAME_OFFSET
    strip_margins: tuple[int, float] = (8, 0.5)
    """In pixels, and relative to the hole's width."""
    max_strip_loss: float = 0.015


QUALITY_PRESETS = {
    "final": QualityPreset(6, cost_per_reference=0.002, grid_step=76, max_merged_size=84),
    "draft": QualityPreset(
        2,
        grid_step=80,
        max_merged_size=88,
        near_frame_count=1,
        max_frame_offset=5,
        strip_margins=(5, 0),
        max_strip_loss=0.1,
    ),
}


class CopiedSamples(NamedTuple):
    """Where `exact_mask` is set, `samples` have the plate's type and encoding, and are written without conversion."""

    samples: Pixels
    exact_mask: Mask


@dataclass(frozen=True)
class FilledTile:
    """Arrays are at the plate's resolution and cover `window`. `linear_rgb` holds the fill where `target_mask` is set.

    `reference_fraction` is the part taken from reference frames, and `estimated_error` is relative.
    `load_aligned_references` returns those nearest in time, for a part of `window`. They separate grain from texture.

    An engine with no network has no `output`. It gives `source_fractions`: for this frame, then each of `sources`.
    """

    window: Window
    target_mask: Mask
    linear_rgb: Floats
    reference_fraction: Floats
    estimated_error: Floats
    sources: list[TileSource]
    load_aligned_references: Callable[[Window], list[AlignedReference]]
    trajectory: Trajectory
    output: TileOutput | None = None
    source_fractions: tuple[float, ...] = ()
    copied: CopiedSamples | None = None


class Inpainter(Protocol):
    def fill_hole(self, accumulator: FillAccumulator) -> list[FilledTile]:
        """Fill `accumulator.hole` into `accumulator`, and return the tiles."""
