"""A shot's wires, holdouts and overrides on each frame: their masks and their digests."""

import contextlib
import functools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from unwire.errors import InputError
from unwire.imaging.masks import crop_mask, merge_masks, subtract_mask
from unwire.imaging.window import Geometry, Patch
from unwire.inpainting.refinement.matte import TileMapper
from unwire.plates.colour import Encoding
from unwire.plates.matte import Matte
from unwire.plates.plate import PlateImage
from unwire.plates.sequence import Sequence
from unwire.render.alpha import detect_alpha_wire
from unwire.render.frame_masks import FrameMasks, select_opaque
from unwire.render.hole_overrides import compute_overridden_holes
from unwire.render.holes import MarkedWire
from unwire.render.mark_sources import EMPTY_DIGEST, MarkSource, SourceOpener, read_soft_matte, threshold_matte
from unwire.render.override_regions import (
    FILL_STAGE,
    HOLE_STAGE,
    MarkedArea,
    OverrideRegions,
    merge_restore_mattes,
)
from unwire.render.track_confidence import UncertainWire, find_low_confidences
from unwire.render.unmarked import FrameMarks
from unwire.render.wire_segments import trace_segments
from unwire.shot import RAFORMER, Shot, Wire
from unwire.shot.settings import REMOVE_ALL, REMOVE_AUTO

MAX_COVERAGE = 0.8


class _WireEntry(NamedTuple):
    """A wire, or with `is_attachment`, its attached shapes."""

    wire: Wire
    source: MarkSource
    group: int
    is_attachment: bool = False


class WireMasks:
    """`map_tiles` runs the refiner's tiles."""

    def __init__(self, shot: Shot, map_tiles: TileMapper = map) -> None:
        if not shot.wires:
            raise InputError("no wire is marked; give --matte or --roto, or add one with `unwire track`", shot.plate)
        self._shot = shot
        self._map_tiles = map_tiles
        self._opener = opener = SourceOpener(shot.settings.shutter)
        groups: dict[object, int] = {}
        self._wires: list[_WireEntry] = []
        self._holdouts: list[list[MarkSource]] = []
        self.engines: list[str] = []
        """The engine of each group."""
        for wire in (wire for wire in shot.wires if wire.enabled):
            group = groups.setdefault((wire.holdout, shot.engine_of(wire)), len(groups))
            self._wires.append(_WireEntry(wire, opener.open_wire(wire), group))
            if wire.attachments:
                self._wires.append(
                    _WireEntry(replace(wire, removal=REMOVE_ALL), opener.open_attachments(wire), group, True)
                )
            if group == len(self.engines):
                self._holdouts.append(opener.open_holdout(wire.holdout, wire.name))
                self.engines.append(shot.engine_of(wire))
        self.overrides = OverrideRegions(shot, opener, self._get_marked_area)

    @property
    def sequences(self) -> list[Sequence]:
        return [sequence for wires in (self, *self._disabled_wires) for sequence in wires._opener.sequences]

    @property
    def has_disabled_wires(self) -> bool:
        return bool(self._disabled_wires)

    @functools.cached_property
    def _disabled_wires(self) -> list[WireMasks]:
        """Each disabled wire, enabled and alone. One whose matte is missing is omitted, and is no error."""
        disabled = []
        for wire in self._shot.wires:
            with contextlib.suppress(InputError):
                if not wire.enabled:
                    enabled_wire = replace(wire, enabled=True, holdout=None, removal=REMOVE_ALL)
                    disabled.append(
                        WireMasks(replace(self._shot, wires=(enabled_wire,), overrides=()), self._map_tiles)
                    )
        return disabled

    @functools.cached_property
    def _low_confidences(self) -> dict[str, dict[int, float]]:
        """By wire name and frame, where the tracker's confidence is below LOW_CONFIDENCE_THRESHOLD."""
        return {wire.name: find_low_confidences(wire) for wire in self._shot.wires}

    def list_groups(self, frame: int, extra_group: int | None = None) -> list[int]:
        groups = {entry.group for entry in self._list_active_wires(frame)}
        return sorted(groups if extra_group is None else groups | {extra_group})

    def has_frame(self, frame: int, group: int | None = None, *, as_reference: bool = False) -> bool:
        """Return whether every active wire, holdout and override is defined on `frame`.

        With `as_reference`, the overrides that only affect the frame's own repair are ignored.
        """
        return all(source.has_frame(frame) for source in self._list_sources(frame, group, as_reference))

    def validate_frame(self, frame: int, geometry: Geometry, *, as_reference: bool = False) -> None:
        for source in self._list_sources(frame, None, as_reference):
            source.validate_frame(frame, geometry)

    def compute_digest(self, frame: int, group: int | None = None) -> str:
        """Return a digest of the holes and holdouts on `frame` that is independent of the wires' names and order."""
        wires = sorted(description for _, description in self.describe_groups(frame))
        overrides = self.overrides.compute_digest(frame, HOLE_STAGE)
        return repr((wires, self._list_holdout_digests(frame, group))) + overrides

    def describe_groups(self, frame: int) -> tuple[tuple[int, str], ...]:
        """Return the group and the digest of each wire that has a mark on `frame`."""
        return tuple(
            (
                wire_group,
                f"{digest} {self._shot.get_grow(wire)} {self._list_holdout_digests(frame, wire_group)}"
                # The default engine and removal are omitted, so that the digests of accepted QC findings remain valid.
                + ("" if self.engines[wire_group] == RAFORMER else f" {self.engines[wire_group]}")
                + self._describe_removal(wire),
            )
            for wire, source, wire_group, _ in self._list_active_wires(frame)
            if (digest := source.compute_digest(frame)) != EMPTY_DIGEST
        )

    def get_reference_digest(self, frame: int) -> str:
        """Return what, besides `compute_digest`, decides the frame's use as a reference. Empty for most frames."""
        inputs = [str(confidence) for _, confidence in self._list_uncertain(frame)]
        for wires in self._disabled_wires:
            with contextlib.suppress(InputError):
                if (digest := wires.compute_digest(frame)) != repr(([], [])):
                    inputs.append(digest)
        return "".join(f" {entry}" for entry in sorted(inputs))

    def draw_disabled(self, frame: int, image: PlateImage, encoding: Encoding) -> Patch | None:
        """Return the mask of the disabled wires. They stay in the plate, and must not be copied into a repair."""
        masks: list[Patch] = []
        for wires in self._disabled_wires:
            with contextlib.suppress(InputError):
                masks += wires.build_holes(frame, image, encoding).holes.values()
        return merge_masks(masks)

    def draw_groups(self, frame: int, geometry: Geometry) -> list[tuple[Patch, Patch | None]]:
        """Return the ungrown mask of each wire that is in the image, with the mask of its opaque holdout."""
        return [
            (mask, self._draw_opaque_holdout(frame, geometry, group))
            for _, source, group, _ in self._list_active_wires(frame)
            if (mask := self._draw_in_image(source, frame, geometry))
        ]

    def find_uncertain_wires(self, frame: int, geometry: Geometry) -> list[UncertainWire]:
        """Return each wire that is tracked with low confidence, is in the image, and is not held out."""
        uncertain = []
        for (wire, source, group, _), confidence in self._list_uncertain(frame):
            mask = self._draw_in_image(source, frame, geometry)
            if mask and (exposed := subtract_mask(mask, self._draw_opaque_holdout(frame, geometry, group))):
                uncertain.append(UncertainWire(wire.name, confidence, exposed.window))
        return uncertain

    def summarise_marks(self, frame: int, geometry: Geometry) -> FrameMarks:
        """Return the `summary` of `build_masks`, without reading the plate's pixels."""
        masks = (self._draw_mask(entry.source, frame, geometry) for entry in self._list_active_wires(frame))
        return self._summarise_mask(merge_masks(masks), frame, geometry)

    def build_masks(self, frame: int, image: PlateImage, encoding: Encoding) -> FrameMasks:
        restore = merge_restore_mattes(self.overrides.draw_regions(frame, image.geometry, FILL_STAGE))
        return replace(self.build_holes(frame, image, encoding), restore=restore)

    def build_holes(self, frame: int, image: PlateImage, encoding: Encoding, group: int | None = None) -> FrameMasks:
        """Return the masks without `restore`. The holdout of `group` is drawn even if it has no wire on `frame`."""
        geometry = image.geometry
        holdouts = {
            index: matte
            for index in self.list_groups(frame, group)
            if (matte := self.draw_holdout(frame, geometry, index))
        }
        parts: dict[int, list[Patch | None]] = {}
        drawn = [
            (wire, wire_group, mask)
            for wire, source, wire_group, _ in self._list_active_wires(frame)
            if (mask := self._draw_mask(source, frame, geometry))
        ]
        all_wires_mask = merge_masks([mask for _, _, mask in drawn])
        groups = sorted({index for _, index, _ in drawn})
        marked_wires = []
        for wire, _, mask in drawn:
            # The refiner sees only colour, in which a wire over a transparent background may be invisible.
            is_in_alpha = detect_alpha_wire(image, encoding, mask, all_wires_mask or mask) is not None
            removal = REMOVE_ALL if is_in_alpha else self._shot.get_removal(wire)
            marked_wires.append(MarkedWire(mask, self._shot.get_grow(wire), removal))
        overrides = self.overrides.draw_regions(frame, geometry, HOLE_STAGE)
        wire_holes, opacity = compute_overridden_holes(marked_wires, overrides, image.colour, encoding, self._map_tiles)
        for (_, wire_group, _), wire_hole in zip(drawn, wire_holes, strict=True):
            parts.setdefault(wire_group, []).extend(wire_hole)
        holes = {
            index: hole
            for index in groups
            if (hole := subtract_mask(merge_masks(parts[index]), select_opaque(holdouts.get(index))))
        }
        if readable := merge_masks(wire_hole.refined for wire_hole in wire_holes):
            readable = subtract_mask(readable, merge_masks(wire_hole.opaque for wire_hole in wire_holes))
        return FrameMasks(holes, holdouts, self._summarise_mask(all_wires_mask, frame, geometry), readable, opacity)

    def draw_matte(self, frame: int, geometry: Geometry) -> Patch | None:
        """Return the soft, ungrown matte of all wires, attenuated by their holdouts."""
        mattes = []
        for _, source, group, _ in self._list_active_wires(frame):
            if matte := read_soft_matte(source, frame, geometry):
                if holdout := self.draw_holdout(frame, geometry, group):
                    matte = replace(matte, pixels=matte.pixels * (1 - holdout.extract_window(matte.window)))
                mattes.append(matte)
        return merge_masks(mattes)

    def _summarise_mask(self, mask: Patch | None, frame: int, geometry: Geometry) -> FrameMarks:
        confidences = (confidence for _, confidence, _ in self.find_uncertain_wires(frame, geometry))
        return FrameMarks(trace_segments(mask), min(confidences, default=1.0))

    def _list_uncertain(self, frame: int) -> list[tuple[_WireEntry, float]]:
        return [
            (entry, confidence)
            for entry in self._list_active_wires(frame)
            if not entry.is_attachment and (confidence := self._low_confidences[entry.wire.name].get(frame)) is not None
        ]

    def _draw_in_image(self, source: MarkSource, frame: int, geometry: Geometry) -> Patch | None:
        if (mask := self._draw_mask(source, frame, geometry)) is None:
            return None
        window = mask.window.intersect_with(geometry.data)
        return None if window.is_empty else crop_mask(Patch(mask.extract_window(window), window.x, window.y))

    def _draw_opaque_holdout(self, frame: int, geometry: Geometry, group: int) -> Patch | None:
        return select_opaque(self.draw_holdout(frame, geometry, group))

    def _list_active_wires(self, frame: int) -> list[_WireEntry]:
        return [entry for entry in self._wires if entry.wire.active(frame)]

    def _list_sources(self, frame: int, group: int | None, as_reference: bool) -> list[MarkSource]:
        holdouts = [source for index in self.list_groups(frame, group) for source in self._holdouts[index]]
        regions = self.overrides.list_sources(frame, [HOLE_STAGE] if as_reference else [HOLE_STAGE, FILL_STAGE])
        return [entry.source for entry in self._list_active_wires(frame)] + holdouts + regions

    def _get_marked_area(self, frame: int) -> MarkedArea:
        entries = self._list_active_wires(frame)
        return MarkedArea(
            tuple(entry.source.compute_digest(frame) for entry in entries),
            tuple(self._shot.get_grow(entry.wire) for entry in entries),
            lambda geometry: merge_masks(self._draw_mask(entry.source, frame, geometry) for entry in entries),
        )

    def _describe_removal(self, wire: Wire) -> str:
        removal = self._shot.get_removal(wire)
        return "" if removal == REMOVE_AUTO else f" {removal}"

    def _list_holdout_digests(self, frame: int, group: int | None) -> list[str]:
        digests = [] if group is None else [source.compute_digest(frame) for source in self._holdouts[group]]
        return [digest for digest in digests if digest != EMPTY_DIGEST]

    def draw_holdout(self, frame: int, geometry: Geometry, group: int) -> Patch | None:
        return merge_masks(read_soft_matte(source, frame, geometry) for source in self._holdouts[group])

    def _draw_mask(self, source: MarkSource, frame: int, geometry: Geometry) -> Patch | None:
        """Return the pixels above MIN_MATTE_VALUE. Blending by a soft matte would leave part of the wire visible."""
        mask = threshold_matte(source.read_frame(frame, geometry))
        area = max(window.width * window.height for window in (geometry.data, geometry.display))
        if mask and (coverage := np.count_nonzero(mask.pixels) / area) > MAX_COVERAGE:
            cause = f"the matte covers {coverage:.0%} of the frame; is it inverted, or the wrong channel or file?"
            raise InputError(cause, source.get_path(frame) if isinstance(source, Matte) else None, frame)
        return mask
