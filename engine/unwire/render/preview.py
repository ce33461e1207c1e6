"""Interactive repair of single frames, with results cached across edits."""

import functools
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass
from typing import Any

from unwire.concurrency import get_core_count, open_thread_pool
from unwire.events import TileAttention
from unwire.imaging.window import Patch
from unwire.inpainting.repair import Repair
from unwire.plates.plate import PlateImage
from unwire.render.attention import describe_tiles
from unwire.render.expected_error import NO_ERRORS, PixelErrors
from unwire.render.frame_repair import repair_frame
from unwire.render.frame_source import FrameSource, RenderCaches
from unwire.render.repair_inputs import RepairInputs, get_model_path
from unwire.render.result_cache import MAX_CACHED_FILLS, CachingRaformer, ResultCache
from unwire.render.shot_loader import open_plate
from unwire.render.views import select_view
from unwire.render.wire_masks import WireMasks
from unwire.runtime.raformer import Raformer
from unwire.shot import RAFORMER, Shot

_MAX_CACHED_REFINEMENTS = 3000  # tiles of 28 kB


@dataclass(frozen=True)
class Preview:
    """`colour` is the complete repaired image in the plate's type and encoding, identical to a render's."""

    plate_image: PlateImage
    colour: Patch
    repairs: list[Repair]
    tiles: tuple[TileAttention, ...]
    errors: PixelErrors = NO_ERRORS

    @functools.cached_property
    def expected_error(self) -> Patch | None:
        """In 8-bit sRGB code values, and 0 outside the repair."""
        return self.errors.to_patch()


class Previewer:
    """Caches decoded frames, and each tile's refinement, fill and grain, between calls.

    Entries are keyed by content, so edits need no invalidation. Thread-safe.
    """

    def __init__(self, device: str = "auto", threads: int | None = None, cache_mb: int = 2000) -> None:
        self._device = device
        self._thread_count = get_core_count(threads)
        self._caches = RenderCaches(cache_mb)
        self._grain_cache = ResultCache(2 * MAX_CACHED_FILLS)
        self._refinement_cache = ResultCache(_MAX_CACHED_REFINEMENTS)
        self._networks: dict[object, Raformer] = {}
        self._dependency_frames: dict[int, set[int]] = {}
        """The frames that the latest preview read, by its frame."""

    def get_network(self, shot: Shot) -> Raformer | None:
        """Return None if no wire uses the Raformer engine."""
        if RAFORMER not in shot.engines():
            return None
        path = get_model_path(shot.settings)
        key = (path, path.stat().st_mtime_ns) if path.exists() else path
        network = self._networks.get(key) or CachingRaformer(path, self._device)
        self._networks = {key: network}
        return network

    def map_refinement(self, function: Callable[[Any], Any], tiles: Iterable[Any]) -> list[Any]:
        """A TileMapper. It has threads of its own, because those of a repair all wait for the same reference frame."""
        with open_thread_pool(self._thread_count) as executor:
            return self._refinement_cache.map_cached(
                lambda uncached: list(executor.map(function, uncached)), list(tiles), None
            )

    def read_plate_image(self, shot: Shot, frame: int) -> PlateImage:
        plate = open_plate(shot)
        plate.require_frames([frame])
        return self._caches.get_image(plate, frame)

    def repair_frame(self, shot: Shot, frame: int, cancelled: Callable[[], bool] = lambda: False) -> Preview:
        """Repair `frame` in the main view. For another view, pass the result of `select_view`.

        Raises CancelledError soon after `cancelled` first returns true, and UnwireError as a render would.
        """
        has_wires = bool(shot.wires)
        shot = select_view(shot)
        if has_wires and not shot.wires:
            image = self.read_plate_image(shot, frame)
            return Preview(image, image.colour, [], ())
        plate = open_plate(shot)
        plate.require_frames([frame])
        source = FrameSource(shot, plate, WireMasks(shot, self.map_refinement), self._caches)
        geometry = plate.read_geometry(frame)
        source.wires.validate_frame(frame, geometry)
        network = self.get_network(shot)
        inputs = RepairInputs(source, geometry, lambda: network)
        self._caches.move_to(frame, keep_images=True)
        with open_thread_pool(self._thread_count) as executor:

            def map_tiles(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
                def run_tile(item: Any) -> Any:
                    if cancelled():
                        raise CancelledError
                    return function(item)

                return executor.map(run_tile, items)

            # After an edit, the same frames are needed. Read on demand, they would be masked one at a time.
            list(map_tiles(source.prefetch_frame, sorted(self._dependency_frames.get(frame, ()))))
            result = repair_frame(inputs, frame, map_tiles, self._grain_cache.call_cached)
        self._dependency_frames = {frame: result.dependency_frames}
        colour = result.image.colour
        if result.replacements:
            rows = result.replacements[0].rows
            colour = Patch(colour.pixels.copy(), colour.x, colour.y)
            colour.pixels[rows.window.get_slices_in(colour.window)] = rows.pixels
        return Preview(result.image, colour, result.repairs, describe_tiles(result.repairs, frame), result.errors)
