"""Lazily read, cached access to the plate's images, masks and masked frames."""

import contextlib
import functools
import itertools
import threading
import weakref
from collections.abc import Callable, Container, Hashable
from math import inf

import numpy as np

from unwire.errors import InputError, UnwireError
from unwire.imaging.window import Patch
from unwire.inpainting.cuts import is_cut
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.inpainting.paint.motion import PaintMotion
from unwire.inpainting.references import MAX_FRAME_OFFSET, NeighbourLoader
from unwire.inpainting.types import QUALITY_PRESETS
from unwire.plates.image import compute_file_digest
from unwire.plates.plate import Plate, PlateImage
from unwire.render.cache import FrameCache, SharedCache, compute_locally
from unwire.render.frame_masks import FrameMasks, select_nonzero
from unwire.render.shared_frames import HoldoutDelta, SummarisedFrame
from unwire.render.unmarked import FrameMarks, Scanner, WireState, compare_frames, is_suspect
from unwire.render.wire_masks import WireMasks
from unwire.shot import Shot

_MAX_MASKED_FRAMES = 8 * MAX_FRAME_OFFSET
_MASK_CACHE_BYTES = 150e6
_PAINT_MOTION_BYTES = 150e6
_MIN_ENTRY_BYTES = 50_000
_DELTA_CACHE_BYTES = 200e6


class RenderCaches:
    """Keyed by content digests, so entries stay valid across edits. `megabytes` affects speed only."""

    def __init__(self, megabytes: int, shared_cache: SharedCache = compute_locally) -> None:
        self.shared_cache = shared_cache
        self.images = FrameCache[PlateImage](megabytes * 10**6, lambda image: image.byte_count)
        self.masks = FrameCache[FrameMasks](_MASK_CACHE_BYTES, lambda masks: masks.byte_count)
        self.masked_frames = FrameCache[SummarisedFrame](_MAX_MASKED_FRAMES)
        self.group_frames = FrameCache[SummarisedFrame](_MAX_MASKED_FRAMES // 2)
        self.holdout_deltas = FrameCache[HoldoutDelta | None](
            _DELTA_CACHE_BYTES, lambda delta: delta.byte_count if delta else _MIN_ENTRY_BYTES
        )
        self.references = FrameCache[MaskedFrame](_MAX_MASKED_FRAMES)
        self.wire_states = FrameCache[WireState](_MAX_MASKED_FRAMES * MAX_FRAME_OFFSET)
        self.cuts = FrameCache[bool](_MAX_MASKED_FRAMES * MAX_FRAME_OFFSET)
        self.paint_motions = FrameCache[PaintMotion](_PAINT_MOTION_BYTES, lambda motion: motion.flow.nbytes)

    def get_image(self, plate: Plate, frame: int, digest: str | None = None) -> PlateImage:
        path = plate.sequence.get_path(frame)
        key = (path, digest or compute_file_digest(path, frame), plate.layer_name, plate.encoding.identity)
        return self.images.get(frame, lambda: self.shared_cache(frame, key, lambda: plate.read(frame)), key)

    def move_to(self, frame: int, *, keep_images: bool = False) -> None:
        self.images.move_to(frame, inf if keep_images else MAX_FRAME_OFFSET)
        self.masks.move_to(frame, inf if keep_images else 0)
        self.masked_frames.move_to(frame, MAX_FRAME_OFFSET)
        for cache in (
            self.group_frames,
            self.holdout_deltas,
            self.references,
            self.wire_states,
            self.cuts,
            self.paint_motions,
        ):
            cache.move_to(frame, MAX_FRAME_OFFSET)


class _ColourLoader:
    """Holds a weak reference to a frame's pixels, and loads them again after the cache evicts them."""

    def __init__(self, load_image: Callable[[], PlateImage]) -> None:
        self._load_image = load_image
        self._weak_colour: Callable[[], Patch | None] = lambda: None

    def __call__(self) -> Patch:
        if (colour := self._weak_colour()) is None:
            self._weak_colour = weakref.ref(colour := self._load_image().colour)
        return colour


class FrameSource:
    def __init__(self, shot: Shot, plate: Plate, wires: WireMasks, caches: RenderCaches) -> None:
        self.shot = shot
        self.plate = plate
        self.wires = wires
        self._caches = caches
        self.paint_motions = caches.paint_motions
        self._declared_cuts = frozenset(shot.settings.cuts)
        self.preset = QUALITY_PRESETS[shot.settings.quality]
        self._digests = FrameCache[str]()
        self._skipped_frames: dict[int, dict[int, WireState]] = {}

    def move_to(self, frame: int) -> None:
        self._caches.move_to(frame)
        self._digests.move_to(frame, MAX_FRAME_OFFSET)

    def prefetch_frame(self, frame: int) -> None:
        """Decode and mask `frame` and run cut detection, so that repairs find the results in the cache."""
        # A bad frame is reported by the repair that needs it, so that earlier frames are still written.
        with contextlib.suppress(UnwireError):
            for group in self.wires.list_groups(frame) if self.is_usable_reference(frame) else ():
                self.get_masked_frame(frame, group)
                if self.is_usable_reference(frame - 1, group):
                    self.starts_take(frame, group)

    def is_usable_reference(self, frame: int, group: int | None = None) -> bool:
        is_in_range = frame in self.plate and frame in self.shot.frames
        return is_in_range and self.wires.has_frame(frame, group, as_reference=True)

    def get_digest(self, frame: int, group: int | None) -> str:
        """Return a digest of everything that `frame` can contribute to a repair of `group`.

        It is computed before the files are decoded, so a file that changes in between makes the output stale.
        """

        def compute_value() -> str:
            if not self.is_usable_reference(frame, group):
                return "absent"
            digest = f"{self._get_file_digest(frame)} {self.wires.compute_digest(frame, group)}"
            return f"{digest} {frame in self._declared_cuts}" + self.wires.get_reference_digest(frame)

        return self._get_shared(self._digests, frame, compute_value, group)

    def get_image(self, frame: int) -> PlateImage:
        return self._caches.get_image(self.plate, frame, self._get_file_digest(frame))

    def get_masks(self, frame: int, group: int | None = None) -> FrameMasks:
        """Return the masks without `restore`."""
        extra_group = None if group in self.wires.list_groups(frame) else group
        draw = functools.partial(self.wires.build_holes, frame, encoding=self.plate.encoding, group=extra_group)
        # The masks are indexed by group, which the digests are independent of.
        holdouts = tuple((index, self.get_digest(frame, index)) for index in self.wires.list_groups(frame, group))
        key = self._get_cache_key(frame, None), self.wires.describe_groups(frame), holdouts
        return self._get_shared(self._caches.masks, frame, lambda: draw(self.get_image(frame)), key)

    def get_masked_frame(self, frame: int, group: int) -> SummarisedFrame:
        """With several groups, the frame is masked once, and each group's holdout changes a copy."""
        if len(self.wires.engines) == 1:
            return self._build_masked_frame(frame, group)

        def derive_frame() -> SummarisedFrame:
            shared = self._build_masked_frame(frame, None)

            def compute_delta() -> HoldoutDelta | None:
                holdout = self.wires.draw_holdout(frame, self.get_image(frame).geometry, group)
                return shared.compute_delta(select_nonzero(holdout))

            delta = self._caches.holdout_deltas.get(frame, compute_delta, key)
            return shared.apply_delta(delta) if delta else shared

        key = self._get_cache_key(frame, group)
        return self._caches.group_frames.get(frame, derive_frame, key)

    def create_neighbour_loader(
        self, frame: int, group: int, dependency_frames: set[int], excluded_frames: Container[int] = ()
    ) -> NeighbourLoader:
        """The loader adds each frame that it examines to `dependency_frames`, even one that is absent or across a cut.

        Callers request offsets in order of distance, and stop at the first None. A frame that may contain an unmarked
        wire, or is in `excluded_frames`, is returned for motion tracking only, with `is_reference` false.
        """
        scanner = self.create_scanner(group, lambda other: self.get_masked_frame(other, group).summary)
        lock = threading.Lock()

        @functools.cache
        def is_in_take(offset: int) -> bool:
            other = frame + offset
            dependency_frames.add(other)
            later_frame = other if offset > 0 else other + 1
            return self.is_usable_reference(other, group) and not self.starts_take(later_frame, group)

        @functools.cache
        def find_origin(step: int) -> int:
            # Every repair reads these frames, so scanning them adds no reads.
            offsets = range(step, step * (self.preset.near_frame_count + 1), step)
            return frame + step * len(list(itertools.takewhile(is_in_take, offsets)))

        @functools.cache
        def load_neighbour(offset: int) -> MaskedFrame | None:
            if not is_in_take(offset):
                return None
            # Scans from both sides find a wire that `frame` itself does not mark.
            other = frame + offset
            origins = frame, find_origin(-1), find_origin(1)
            state = max(scanner.get_state(origin, other) for origin in origins)
            if state is not WireState.TRUSTED:
                with lock:
                    skipped = self._skipped_frames.setdefault(frame, {})
                    skipped[other] = max(state, skipped.get(other, state))
            return self._get_reference(other, group, state is WireState.TRUSTED and other not in excluded_frames)

        return load_neighbour

    def create_scanner(self, group: int, get_marks: Callable[[int], FrameMarks]) -> Scanner:
        compare = functools.partial(self._compare_frames, group=group)
        return Scanner(get_marks, compare, functools.partial(self.starts_take, group=group))

    def pop_notices(self, frame: int) -> list[str]:
        """Return a line for each frame that the repair of `frame` did not trust, `frame` itself included."""
        skipped = self._skipped_frames.pop(frame, {})
        uncertain_wires = self.wires.find_uncertain_wires(frame, self.plate.read_geometry(frame))
        if any(wire.confidence == 0 for wire in uncertain_wires):
            skipped[frame] = WireState.UNTRACKED
        return [
            str(InputError(f"not used as a donor: {state.description}", self.plate.sequence.get_path(other), other))
            for other, state in sorted(skipped.items())
        ]

    def _build_masked_frame(self, frame: int, group: int | None) -> SummarisedFrame:
        """Return `frame` with every hole masked, and with the holdout of `group` unless that is None."""

        def compute_value() -> SummarisedFrame:
            load_image = functools.partial(self._caches.get_image, self.plate, frame, self._get_file_digest(frame))
            colour = _ColourLoader(load_image)

            def mask_frame() -> SummarisedFrame:
                masks = self.get_masks(frame, group)
                return SummarisedFrame(colour, encoding, masks.build_invalid_mask(group), masks.summary)

            masked_frame: SummarisedFrame = self._caches.shared_cache(frame, key, mask_frame)
            return masked_frame.bind_colour(colour, encoding)

        key = self._get_cache_key(frame, group)
        encoding = self.plate.encoding
        return self._caches.masked_frames.get(frame, compute_value, key)

    def _compare_frames(self, anchor: int, frame: int, group: int) -> WireState:
        def compute_value() -> WireState:
            first, second = self.get_masked_frame(anchor, group), self.get_masked_frame(frame, group)
            return compare_frames(first.summary, second.summary, first, second, abs(frame - anchor))

        key = anchor, self._get_cache_key(anchor, group), self._get_cache_key(frame, group)
        return self._caches.wire_states.get(frame, compute_value, key)

    def _get_reference(self, frame: int, group: int, is_trusted: bool) -> MaskedFrame:
        """Return `frame` with its disabled wires masked too, or with `is_reference` false if it is not trusted."""
        masked_frame = self.get_masked_frame(frame, group)
        if is_trusted and not self.wires.has_disabled_wires:
            return masked_frame

        def compute_value() -> MaskedFrame:
            reference = masked_frame.copy_frame()
            reference.is_reference = is_trusted
            if is_trusted and (mask := self.wires.draw_disabled(frame, self.get_image(frame), masked_frame.encoding)):
                disabled_bits = np.packbits(mask.extract_window(masked_frame.window), axis=1, bitorder="little")
                reference.invalid_bits = masked_frame.invalid_bits | disabled_bits
            return reference

        return self._caches.references.get(frame, compute_value, (self._get_cache_key(frame, group), is_trusted))

    def _get_shared[Value](
        self, cache: FrameCache[Value], frame: int, compute_value: Callable[[], Value], key: Hashable
    ) -> Value:
        return cache.get(frame, lambda: self._caches.shared_cache(frame, key, compute_value), key)

    def _get_file_digest(self, frame: int) -> str:
        path = self.plate.sequence.get_path(frame)
        return self._get_shared(self._digests, frame, lambda: compute_file_digest(path, frame), "file")

    def _get_cache_key(self, frame: int, group: int | None) -> tuple[object, ...]:
        plate = self.plate
        digest = self.get_digest(frame, group)
        # A frame outside the shot's range has no digest, yet may be previewed.
        return plate.sequence, plate.layer_name, plate.encoding.identity, self if digest == "absent" else digest

    def starts_take(self, frame: int, group: int) -> bool:
        if frame in self._declared_cuts:
            return True
        key = self._get_cache_key(frame - 1, group), self._get_cache_key(frame, group)
        return self._get_shared(self._caches.cuts, frame, lambda: self._detect_cut(frame, group), key)

    def _detect_cut(self, frame: int, group: int) -> bool:
        masked_frames = {number: self.get_masked_frame(number, group) for number in (frame - 1, frame)}
        if not is_cut(*masked_frames.values()):
            return False
        # A wire that is masked on only one of the frames can look like a cut, so compare them with no masks.
        for anchor, other in itertools.permutations(masked_frames):
            is_mismatched = is_suspect(masked_frames[anchor].summary, masked_frames[other].summary)
            if is_mismatched and self._compare_frames(anchor, other, group) is WireState.VISIBLE:
                return is_cut(*(MaskedFrame(masked.load_colour, masked.encoding) for masked in masked_frames.values()))
        return True
