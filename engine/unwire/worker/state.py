"""Caches that the worker keeps between requests."""

import contextlib
import functools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from unwire.client.untracked import isolate_untracked_wires
from unwire.concurrency import disable_opencv_threads
from unwire.errors import InputError
from unwire.imaging.window import Patch
from unwire.inpainting.references import MAX_FRAME_OFFSET
from unwire.plates.display import DisplayTransform
from unwire.plates.image import read_header
from unwire.plates.plate import Plate, PlateImage, read_plate_image
from unwire.render.frame_masks import FrameMasks
from unwire.render.override_regions import FILL_STAGE, DrawnOverride, merge_restore_mattes
from unwire.render.preview import Preview, Previewer
from unwire.render.shot_loader import open_plate
from unwire.render.views import select_view
from unwire.render.wire_masks import WireMasks
from unwire.shot import Shot
from unwire.worker.frame_status import RENDERED, FrameStatusReader


class _LastResult[Value]:
    """Caches the value for the most recent shot and frame. Shots are compared by identity."""

    def __init__(self) -> None:
        self._entry: tuple[Shot, int, Value] | None = None

    def get(self, shot: Shot, frame: int, compute: Callable[[], Value]) -> Value:
        entry = self._entry
        if entry is None or entry[0] is not shot or entry[1] != frame:
            self._entry = entry = shot, frame, compute()
        return entry[2]


class WorkerState:
    def __init__(self, device: str, cache_mb: int) -> None:
        self.device = device
        self.cache_mb = cache_mb
        self.previewer = Previewer(device, cache_mb=cache_mb)
        # Work is already parallelised across cores, as in a render.
        disable_opencv_threads()
        self.clear_caches()

    def clear_caches(self) -> None:
        """Discard cached plates, previews and the OCIO config, so that they are read from disk again."""
        self._plates = functools.lru_cache(1)(open_plate)
        self._preview = _LastResult[Preview]()
        self._result = _LastResult[Patch]()
        self._masks = _LastResult[FrameMasks]()
        self.__dict__.pop("display", None)

    @functools.cached_property
    def display(self) -> DisplayTransform:
        return DisplayTransform()

    def get_plate(self, shot: Shot) -> Plate:
        return self._plates(Shot(shot.plate, colourspace=shot.colourspace, layer=shot.layer, output=shot.output))

    def read_image(self, shot: Shot, frame: int) -> PlateImage:
        return self.previewer.read_plate_image(shot, frame)

    def build_masks(self, shot: Shot, frame: int) -> FrameMasks:
        """Return the masks of the main view's wires."""
        view_shot = select_view(shot)
        if not view_shot.wires:
            return FrameMasks({}, {})
        wires = WireMasks(view_shot, self.previewer.map_refinement)
        masks = wires.build_masks(frame, self.read_image(shot, frame), self.get_plate(shot).encoding)
        return replace(masks, restore=merge_restore_mattes(self.draw_overrides(shot, frame)))

    def draw_overrides(self, shot: Shot, frame: int) -> list[DrawnOverride]:
        """Return the main view's overrides that affect the fill of `frame`. That view must have a wire."""
        geometry = self.get_plate(shot).read_geometry(frame)
        return WireMasks(select_view(shot)).overrides.draw_regions(frame, geometry, FILL_STAGE)

    def get_masks(self, shot: Shot, frame: int) -> FrameMasks:
        """As `build_masks`. The last result is cached, so that the refiner runs once for all overlays and pans."""
        return self._masks.get(shot, frame, lambda: self.build_masks(shot, frame))

    def get_preview(self, shot: Shot, frame: int, cancelled: Callable[[], bool]) -> Preview:
        """Repair `frame`. The last preview is cached, because the image, overlays and pixel readout all use it."""

        def create_preview() -> Preview:
            if shot.wires:
                isolated = isolate_untracked_wires(shot, frame, MAX_FRAME_OFFSET)
                # The overlays of a rendered frame must describe its file.
                is_rendered = isolated is not shot and self._find_current_output(shot, frame)
                return self.previewer.repair_frame(shot if is_rendered else isolated, frame, cancelled)
            image = self.read_image(shot, frame)
            return Preview(image, image.colour, [], ())

        return self._preview.get(shot, frame, create_preview)

    def get_result(self, shot: Shot, frame: int, cancelled: Callable[[], bool]) -> Patch:
        """Return the repaired colour. An up-to-date rendered file is identical and faster, so it is preferred."""

        def load_colour() -> Patch:
            if path := self._find_current_output(shot, frame):
                return read_plate_image(read_header(path, frame), shot.layer).colour
            return self.get_preview(shot, frame, cancelled).colour

        return self._result.get(shot, frame, load_colour)

    def create_status_reader(self, shot: Shot) -> FrameStatusReader | None:
        if not (shot.output and shot.wires):
            return None
        return FrameStatusReader(shot, self.previewer.get_network(shot))

    def _find_current_output(self, shot: Shot, frame: int) -> Path | None:
        # An invalid output path must not block the preview.
        with contextlib.suppress(InputError):
            if (reader := self.create_status_reader(shot)) and reader.get_state(frame) == RENDERED:
                return reader.output.get_path(frame)
        return None
