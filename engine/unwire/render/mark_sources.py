"""One interface for drawn marks and matte sequences, and the reading of either as a mask or a soft matte."""

import functools
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unwire.imaging.masks import crop_mask
from unwire.imaging.window import Geometry, Patch
from unwire.plates.matte import MIN_MATTE_VALUE, Matte
from unwire.plates.samples import threshold_samples, to_float
from unwire.plates.sequence import Sequence
from unwire.roto import raster
from unwire.shot import Holdout, MatteSequence, Paint, Wire
from unwire.shot.attachments import list_attached_elements

EMPTY_DIGEST = raster.digest(Paint(), 0, 0)
_CACHED_FRAME_COUNT = 64


class DrawnMatte:
    """Adapts splines, shapes or paint to the interface of Matte. Errors name `owner`, such as 'wire "left"'."""

    def __init__(self, get_drawable: Callable[[int], raster.Drawable], shutter: float, owner: str) -> None:
        self._get_drawable = get_drawable = functools.lru_cache(_CACHED_FRAME_COUNT)(get_drawable)
        self._shutter = shutter
        self._owner = owner
        # Every group asks about every mark, on each frame that it reads.
        self.has_frame = functools.lru_cache(_CACHED_FRAME_COUNT)(
            lambda frame: not raster.list_lost_frames(get_drawable(frame), [frame])
        )
        self.compute_digest = functools.lru_cache(_CACHED_FRAME_COUNT)(
            lambda frame: raster.digest(get_drawable(frame), frame, shutter, owner)
        )

    def validate_frame(self, frame: int, geometry: Geometry) -> None:
        raster.require_elements(self._get_drawable(frame), frame, self._owner)

    def read_frame(self, frame: int, geometry: Geometry) -> Patch | None:
        return raster.draw(self._get_drawable(frame), frame, geometry, self._shutter, self._owner)


MarkSource = Matte | DrawnMatte


class SourceOpener:
    """Opens each matte sequence of a shot once."""

    def __init__(self, shutter: float) -> None:
        self._shutter = shutter
        self._mattes: dict[tuple[MatteSequence, bool], Matte] = {}

    @property
    def sequences(self) -> list[Sequence]:
        return [matte.sequence for matte in self._mattes.values()]

    def open_wire(self, wire: Wire) -> MarkSource:
        """Return the source of `wire` without its attachments."""
        if isinstance(wire.source, MatteSequence):
            return self._open_matte(wire.source, is_holdout=False)
        bare_wire = replace(wire, attachments=())
        return DrawnMatte(lambda _: bare_wire, self._shutter, f'wire "{wire.name}"')

    def open_attachments(self, wire: Wire) -> MarkSource:
        return DrawnMatte(
            lambda frame: Paint(tuple(list_attached_elements(wire, [frame]))), self._shutter, f'wire "{wire.name}"'
        )

    def open_holdout(self, holdout: Holdout | None, wire_name: str) -> list[MarkSource]:
        parts = [holdout.matte, holdout.shapes if holdout.shapes.elements else None] if holdout else []
        return [self.open_region(part, f'the holdout of wire "{wire_name}"') for part in parts if part]

    def open_region(self, region: Paint | MatteSequence, owner: str) -> MarkSource:
        """Return a source whose soft values are meaningful, unlike a wire's."""
        if isinstance(region, MatteSequence):
            return self._open_matte(region, is_holdout=True)
        return DrawnMatte(lambda _: region, self._shutter, owner)

    def _open_matte(self, matte: MatteSequence, is_holdout: bool) -> Matte:
        if (key := (matte, is_holdout)) not in self._mattes:
            self._mattes[key] = Matte(
                matte.pattern, channel=matte.channel, offset=matte.offset, view=matte.view, is_holdout=is_holdout
            )
        return self._mattes[key]


def threshold_matte(matte: Patch | None) -> Patch | None:
    return matte and crop_mask(replace(matte, pixels=threshold_samples(matte.pixels, MIN_MATTE_VALUE)))


def read_soft_matte(source: MarkSource, frame: int, geometry: Geometry) -> Patch | None:
    """Return float32 from 0 to 1, cropped to the pixels above MIN_MATTE_VALUE, or None if there are none."""
    matte = source.read_frame(frame, geometry)
    if not matte or not (mask := threshold_matte(matte)):
        return None
    return replace(mask, pixels=np.nan_to_num(to_float(matte.extract_window(mask.window)), nan=1).clip(0, 1))
