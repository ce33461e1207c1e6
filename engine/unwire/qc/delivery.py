"""A result sequence together with the shot that it repairs."""

import contextlib
import functools
import hashlib
from dataclasses import replace
from pathlib import Path
from typing import Literal

import unwire
from unwire.errors import InputError
from unwire.plates import output_files
from unwire.plates.image import compute_file_digest
from unwire.plates.plate import Plate
from unwire.plates.sequence import Sequence
from unwire.plates.write import ATTRIBUTE_PREFIX
from unwire.qc.differences import find_alpha_changes, find_changes
from unwire.qc.findings import Finding
from unwire.qc.marks import MarkChecker
from unwire.render.fingerprint import INPUTS_ATTRIBUTE, is_current
from unwire.render.frame_source import FrameSource, RenderCaches
from unwire.render.repair_area import explain_empty_shot
from unwire.render.repair_inputs import RepairInputs, open_network
from unwire.render.shot_loader import PathName, open_plate, select_frames
from unwire.render.views import ShotView
from unwire.render.wire_masks import WireMasks
from unwire.runtime.model import compute_model_digest
from unwire.runtime.raformer import BUNDLED_MODEL_PATHS, Raformer
from unwire.shot.settings import REMOVE_ALL

type Freshness = Literal["current", "stale", "unknown"]


def compute_digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode()).hexdigest()[:32]


class Delivery:
    """One view of a shot: its plate, its wires and the `result` sequence.

    Set `check_staleness` if the shot has the settings of the render. Raises InputError if a plate or matte frame is
    missing. A missing result frame is a finding instead.
    `all_views` are the shot's deliveries, and `file_views` those that share this result file. `skipped_views` names the
    file's views that have no wire.
    """

    def __init__(self, view: ShotView, result: PathName, frames: list[int] | None, check_staleness: bool) -> None:
        self.shot = shot = view.shot
        self.view = view.name
        self.file_views = self.all_views = [self]
        self.skipped_views: tuple[str, ...] = ()
        self.plate = open_plate(replace(shot, output=Path(result)))
        self.result = Plate(result, colourspace=shot.colourspace, layer=shot.layer)
        if self.result.sequence.is_movie:
            raise InputError("a result must be an image sequence, not a movie", result)
        self.frames = select_frames(shot, self.plate, frames, self.result.sequence)
        self.wires = WireMasks(shot) if shot.wires else None
        wires = self.wires if check_staleness else None
        self._source = FrameSource(shot, self.plate, wires, RenderCaches(0)) if wires else None
        for frame in self.frames:
            geometry = self.plate.read_geometry(frame)
            if self.wires:
                self.wires.validate_frame(frame, geometry)

    @property
    def sequence(self) -> Sequence:
        return self.result.sequence

    @property
    def is_first_in_file(self) -> bool:
        return self.file_views[0] is self

    def has_frame(self, frame: int) -> bool:
        """Return whether the plate, the result and every matte have `frame`."""
        known = frame in self.plate and frame in self.shot.frames and (not self.wires or self.wires.has_frame(frame))
        return known and self.sequence.get_path(frame).is_file()

    def find_mark_findings(self, frame: int) -> list[Finding]:
        """Return the findings that need other frames than `frame`, or none of the result's pixels."""
        if self._empty_reason:
            return [Finding("empty", "block", self._empty_reason, self.plate.read_geometry(frame).display)]
        return self._mark_checker.find_findings(frame) if self._mark_checker else []

    @functools.cached_property
    def is_unchanged(self) -> bool:
        """Whether the result equals the plate on every frame of the shot. Reading stops at the first difference."""
        has_readable_frame = False
        for frame in filter(self.has_frame, dict.fromkeys([*self.frames, *self.plate.frames])):
            with contextlib.suppress(InputError):
                plate, result = self.plate.read(frame), self.result.read(frame)
                if plate.colour.pixels.shape != result.colour.pixels.shape:
                    return False
                if find_changes(plate.colour, result.colour) or find_alpha_changes(plate, result):
                    return False
                has_readable_frame = True
        return has_readable_frame

    @functools.cached_property
    def _empty_reason(self) -> str | None:
        if not self.wires:
            reason = "Nothing has been repaired: the result equals the plate on every frame."
            return reason if self.is_unchanged else None
        cause = explain_empty_shot(self.shot, self.plate, self.wires, self.frames)
        return cause and f"The shot has nothing to repair: {cause}."

    @functools.cached_property
    def _mark_checker(self) -> MarkChecker | None:
        return MarkChecker(FrameSource(self.shot, self.plate, self.wires, RenderCaches(0))) if self.wires else None

    def build_grown_masks(self, fixed: int | None, automatic: int) -> WireMasks | None:
        """Return unrefined masks, with a `grow` of "auto" replaced by `automatic`, and a number by any `fixed`."""

        def override_grow(grow: int | str) -> int:
            return automatic if isinstance(grow, str) else grow if fixed is None else fixed

        shot = self.shot
        wires = tuple(replace(x, grow=override_grow(shot.get_grow(x)), removal=REMOVE_ALL) for x in shot.wires)
        overrides = tuple(
            replace(x, grow=None if x.grow is None else override_grow(x.grow), removal=None) for x in shot.overrides
        )
        return WireMasks(replace(shot, wires=wires, overrides=overrides)) if wires else None

    def compute_checksum(self, frame: int) -> str | None:
        path = self.sequence.get_path(frame)
        return compute_file_digest(path, frame) if path.is_file() else None

    def compute_input_digest(self, frame: int, checksum: str | None, freshness: Freshness) -> str:
        """Return a digest of the frame's input contents, not their paths or dates. Finding ids depend on it."""
        mask_digest = self.wires.compute_digest(frame) if self.wires else None
        plate_digest = compute_file_digest(self.plate.sequence.get_path(frame), frame)
        settings = self.plate.encoding.identity, self.plate.layer_name
        return compute_digest(frame, checksum, plate_digest, mask_digest, *settings, freshness == "stale")

    def get_freshness(self, frame: int) -> Freshness:
        """Return whether `frame` was rendered from the current shot. A frame from other software is "current"."""
        if not self.is_first_in_file:
            return self.file_views[0].get_freshness(frame)
        if not self._source or not self.has_frame(frame):
            return "current"
        if not (metadata := output_files.inspect_output(self.sequence.get_path(frame), frame, "repair")[1]):
            return "current"
        model = metadata.get(ATTRIBUTE_PREFIX + "model")
        has_other_weights = model and self._network and model != self._network.digest
        # Each quality has its own bundled model, so the frame has the wrong quality, whichever version rendered it.
        if has_other_weights and model in self._bundled_model_digests:
            return "stale"
        if has_other_weights or metadata.get(ATTRIBUTE_PREFIX + "version") != unwire.__version__:
            return "unknown"
        compression = str(metadata.get(INPUTS_ATTRIBUTE)).partition(" ")[2]
        # A multi-view file has one fingerprint, which covers all its views.
        views = self.file_views if all(view._source for view in self.file_views) else [self]
        inputs = [view._repair_inputs for view in views]
        for view_inputs in inputs:
            view_inputs.source.move_to(frame)
        return "current" if is_current(inputs, frame, metadata, compression) else "stale"

    @functools.cached_property
    def _bundled_model_digests(self) -> set[str]:
        return {compute_model_digest(path) for path in BUNDLED_MODEL_PATHS.values()}

    @functools.cached_property
    def _network(self) -> Raformer | None:
        return open_network(self.shot, "cpu")

    @functools.cached_property
    def _repair_inputs(self) -> RepairInputs:
        assert self._source
        return RepairInputs(self._source, self.plate.read_geometry(self.frames[0]), lambda: self._network)
