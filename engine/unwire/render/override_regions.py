"""The overrides of a shot on each frame: which of them apply, their regions and their digests."""

import functools
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unwire.imaging.masks import grow_mask, merge_masks
from unwire.imaging.window import Floats, Geometry, Patch, Pixels
from unwire.inpainting.references import MAX_FRAME_OFFSET
from unwire.networks.config import MAX_GROWTH
from unwire.plates.matte import MIN_MATTE_VALUE
from unwire.plates.plate import Plate
from unwire.render.cache import FrameCache
from unwire.render.mark_sources import MarkSource, SourceOpener, read_soft_matte
from unwire.shot import Override, Shot

type Stage = tuple[str, ...]
"""The fields of Override that one stage of the repair reads."""

HOLE_STAGE: Stage = ("grow", "removal")
"""These change which pixels are replaced, and so also the frame's use as a reference."""
FILL_STAGE: Stage = ("engine", "excluded_references", "grain", "texture", "restore")
"""These change only the frame's own repair."""

_overlaps = FrameCache[bool](4096)
"""Keyed by content, and shared between shots, because the panel checks every frame after each edit."""


class MarkedArea(NamedTuple):
    """The digest and `grow` of each wire on a frame, and a function that draws the union of their ungrown masks."""

    digests: tuple[str, ...]
    grows: tuple[int | str, ...]
    draw_mask: Callable[[Geometry], Patch | None]


class DrawnOverride(NamedTuple):
    """`matte` is float32. Values within MIN_MATTE_VALUE of 0 or 1 are exactly 0 or 1."""

    override: Override
    matte: Patch


class _Entry(NamedTuple):
    """`source` is None for the whole image."""

    override: Override
    source: MarkSource | None

    def compute_region_digest(self, frame: int) -> str:
        return self.source.compute_digest(frame) if self.source else "whole image"

    def draw_region(self, frame: int, geometry: Geometry) -> Patch | None:
        if self.source is None:
            data = geometry.data
            return Patch(np.broadcast_to(np.float32(1), (data.height, data.width)), data.x, data.y)
        if matte := read_soft_matte(self.source, frame, geometry):
            matte.pixels[matte.pixels <= MIN_MATTE_VALUE] = 0
            matte.pixels[matte.pixels >= 1 - MIN_MATTE_VALUE] = 1
        return matte


class OverrideRegions:
    """An override applies to a frame only if a hole can reach its region there, so other frames do not become stale."""

    def __init__(self, shot: Shot, opener: SourceOpener, get_marked_area: Callable[[int], MarkedArea]) -> None:
        self._shot = shot
        self._get_marked_area = get_marked_area
        self._entries = [
            _Entry(
                override,
                opener.open_region(override.region, f'override "{override.name}"') if override.region else None,
            )
            for override in shot.overrides
            if override.enabled
        ]

    def list_sources(self, frame: int, stages: list[Stage]) -> list[MarkSource]:
        return [entry.source for stage in stages for entry in self._list_active(frame, stage) if entry.source]

    def list_overrides(self, frame: int, stage: Stage) -> list[Override]:
        return [entry.override for entry in self._list_applicable(frame, stage)]

    def draw_regions(self, frame: int, geometry: Geometry, stage: Stage) -> list[DrawnOverride]:
        return [
            DrawnOverride(entry.override, matte)
            for entry in self._list_applicable(frame, stage)
            if (matte := entry.draw_region(frame, geometry))
        ]

    def compute_digest(self, frame: int, stage: Stage) -> str:
        """Return a digest of what `stage` reads on `frame`, which is empty if no override applies."""
        return "".join(
            f" {entry.compute_region_digest(frame)} {_get_fields(entry.override, stage)}"
            for entry in self._list_applicable(frame, stage)
        )

    @functools.cached_property
    def _plate(self) -> Plate:
        return Plate(self._shot.plate, colourspace=self._shot.colourspace, layer=self._shot.layer)

    def _list_active(self, frame: int, stage: Stage) -> list[_Entry]:
        """Return the entries that set a field of `stage`, without the excluded frames that `frame` cannot read."""
        active = []
        for override, source in self._entries:
            if frame in override.frames:
                nearby = (other for other in override.excluded_references if 0 < abs(other - frame) <= MAX_FRAME_OFFSET)
                if _get_fields(reduced := replace(override, excluded_references=tuple(nearby)), stage):
                    active.append(_Entry(reduced, source))
        return active

    def _list_applicable(self, frame: int, stage: Stage) -> list[_Entry]:
        if not (entries := self._list_active(frame, stage)):
            return []
        geometry = self._plate.read_geometry(frame)
        area = self._get_marked_area(frame)
        grows = (*area.grows, *(entry.override.grow for entry in self._list_active(frame, HOLE_STAGE)))
        radius = MAX_GROWTH + max((grow for grow in grows if isinstance(grow, int)), default=0)
        draw_marks = functools.cache(lambda: area.draw_mask(geometry))

        def detect_overlap(entry: _Entry) -> bool:
            if not (region := entry.draw_region(frame, geometry)) or not (marks := draw_marks()):
                return False
            grown = grow_mask(marks, radius, region.window)
            return bool(grown and region.extract_window(grown.window)[grown.pixels].any())

        def is_applicable(entry: _Entry) -> bool:
            key: Hashable = entry.compute_region_digest(frame), area.digests, radius, geometry
            return _overlaps.get(0, lambda: detect_overlap(entry), key)

        return list(filter(is_applicable, entries))


def _get_fields(override: Override, stage: Stage) -> dict[str, object]:
    """Return the fields of `stage` that `override` sets."""
    values = {name: getattr(override, name) for name in stage}
    return {name: value for name, value in values.items() if not (value is None or value is False or value == ())}


def merge_restore_mattes(overrides: list[DrawnOverride]) -> Patch | None:
    return merge_masks(matte for override, matte in overrides if override.restore)


def sample_matte(matte: Patch, y: Pixels, x: Pixels) -> Floats:
    """Return the values of `matte` at the absolute positions `y`, `x`, which are 0 outside it."""
    window = matte.window
    is_inside = (y >= window.y) & (y < window.bottom) & (x >= window.x) & (x < window.right)
    values = np.zeros(len(y), matte.pixels.dtype)
    values[is_inside] = matte.pixels[y[is_inside] - window.y, x[is_inside] - window.x]
    return values
