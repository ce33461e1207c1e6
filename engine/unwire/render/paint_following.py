"""Choosing the paint for a frame, caching its motion, and reporting where it is faded out. See docs/paint.md."""

import functools
import threading
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from unwire.events import Notice
from unwire.inpainting.paint.alignment import PaintSource
from unwire.inpainting.paint.blending import blend_paint
from unwire.inpainting.paint.layer import PaintLayer, RegionReader
from unwire.inpainting.paint.motion import PaintMotion, advance_motion, create_initial_motion, estimate_direct_motion
from unwire.inpainting.references import MAX_FRAME_OFFSET
from unwire.inpainting.repair import Repair
from unwire.inpainting.types import MapFunction
from unwire.plates.sequence import describe_frames
from unwire.render.clean_plates import CleanPlateSource, select_nearest
from unwire.render.frame_source import FrameSource

_MAX_DISTANT_COUNT = 2  # paints beyond MAX_FRAME_OFFSET that a frame searches for
_MIN_USAGE = 0.5  # below which the paint is reported as faded out


@dataclass(frozen=True)
class FadedPaint(Notice):
    """The paint of the clean plate at `path` is mostly not applied on `frame`."""

    path: Path
    frame: int


def summarise_faded_paint(notices: Iterable[FadedPaint]) -> Iterator[Notice]:
    """Yield one Notice for each clean plate, which lists its frames."""
    frames_by_path: dict[Path, set[int]] = {}
    for notice in notices:
        frames_by_path.setdefault(notice.path, set()).add(notice.frame)
    return (Notice(_describe_fade(path, frames)) for path, frames in frames_by_path.items())


def _describe_fade(path: Path, frames: set[int]) -> str:
    return (
        f"{path}: the paint is faded out on frame{'s' * (len(frames) > 1)} {describe_frames(frames)}, where it fits "
        "no better than the automatic repair; to change the repair there, paint one of those frames"
    )


class PaintFollower:
    """Thread-safe. A frame's result depends on the frames between it and each source frame, and never on the cache."""

    def __init__(self, source: FrameSource) -> None:
        self._source = source
        self._lock = threading.Lock()
        self._usage: dict[int, dict[Path, float]] = {}

    def select_donors(
        self, clean_plates: Sequence[CleanPlateSource], frame: int, group: int, dependency_frames: set[int]
    ) -> list[CleanPlateSource]:
        """Return the clean plates that an engine may use as donors.

        An engine aligns a donor rigidly and has no fit test, so it would show faded paint as a ghost. Paint that is
        tracked to `frame` is therefore withheld. The rest of its image is available from its source frame.
        """

        def is_tracked(clean: CleanPlateSource) -> bool:
            origin = clean.source_frame
            if origin is None or abs(frame - origin) > MAX_FRAME_OFFSET or not clean.get_paint_layer(group):
                return False
            return bool(self._find_route(origin, frame, group, dependency_frames))

        return [clean for clean in clean_plates if not is_tracked(clean)]

    def apply_paint(
        self,
        repair: Repair,
        clean_plates: Sequence[CleanPlateSource],
        frame: int,
        group: int,
        dependency_frames: set[int],
        copy_only: bool = False,
        map_function: MapFunction = map,
    ) -> Repair:
        """Blend the paint of `clean_plates` into `repair`, and add the frames that it reads to `dependency_frames`."""
        painted = [clean for clean in clean_plates if clean.get_paint_layer(group)]
        painted = select_nearest(painted, lambda clean: clean.source_frame, frame, _MAX_DISTANT_COUNT)
        if not painted:
            return repair
        sources = [self._find_paint(clean, frame, group, dependency_frames) for clean in painted]
        masked_frame = self._source.get_masked_frame(frame, group)
        repair, usages = blend_paint(repair, masked_frame, sources, copy_only, map_function)
        with self._lock:
            recorded = self._usage.setdefault(frame, {})
            for clean, source, usage in zip(painted, sources, usages, strict=True):
                if usage is not None:
                    recorded[clean.path] = min(usage, recorded.get(clean.path, 1.0))
                # Paint that was found beside the hole is not needed. Paint that was not found is missing.
                elif not source.motion.is_matched and repair.paint_weight is None:
                    recorded[clean.path] = 0.0
        return repair

    def pop_usage(self, frame: int) -> dict[Path, float]:
        """Return, for each clean plate that `frame` needed, the fraction of its paint that was applied."""
        with self._lock:
            return self._usage.pop(frame, {})

    def pop_notices(self, frame: int) -> list[FadedPaint]:
        faded_paths = (path for path, usage in self.pop_usage(frame).items() if usage < _MIN_USAGE)
        return [FadedPaint(_describe_fade(path, {frame}), path, frame) for path in faded_paths]

    def _find_paint(self, clean: CleanPlateSource, frame: int, group: int, dependency_frames: set[int]) -> PaintSource:
        source = self._source
        layer, origin = clean.get_paint_layer(group), clean.source_frame
        assert layer and origin is not None
        route = self._find_route(origin, frame, group, dependency_frames)
        if not route:
            motion = estimate_direct_motion(layer, source.get_masked_frame(frame, group))
            return PaintSource(layer, motion, abs(frame - origin))
        plate = source.plate
        key: object = plate.layer_name, plate.encoding.identity, clean.digest, source.get_digest(origin, group)
        motion, previous = create_initial_motion(layer), None
        for other in route:
            key = key, source.get_digest(other, group)
            advance = functools.partial(self._advance_motion, layer, motion, previous, other, group)
            motion, previous = source.paint_motions.get(other, advance, key), other
        return PaintSource(layer, motion, abs(frame - origin))

    def _find_route(self, origin: int, frame: int, group: int, dependency_frames: set[int]) -> list[int]:
        """Return the frames after `origin`, up to `frame`. Return none if they are too many, or are not one take."""
        source = self._source
        if abs(frame - origin) > MAX_FRAME_OFFSET:
            return []
        frames = range(min(origin, frame), max(origin, frame) + 1)
        dependency_frames.update(frames)
        if not all(source.is_usable_reference(other, group) for other in frames):
            return []
        if any(source.starts_take(other, group) for other in frames[1:]):
            return []
        return list(frames[1:] if frame > origin else frames[-2::-1]) if frame != origin else [frame]

    def _advance_motion(
        self, layer: PaintLayer, motion: PaintMotion, previous: int | None, frame: int, group: int
    ) -> PaintMotion:
        # The first step starts from the paint, which has no hole.
        previous_frame: RegionReader = layer if previous is None else self._source.get_masked_frame(previous, group)
        return advance_motion(layer, motion, previous_frame, self._source.get_masked_frame(frame, group))
