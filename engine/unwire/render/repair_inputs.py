"""The inputs that determine the repaired pixels of one view: its frames, masks, clean plates and network."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from unwire.imaging.window import Geometry
from unwire.render.clean_plates import CleanPlateSource, select_nearest
from unwire.render.frame_source import FrameSource
from unwire.render.override_regions import FILL_STAGE
from unwire.render.paint_following import PaintFollower
from unwire.runtime.devices import validate_device
from unwire.runtime.raformer import BUNDLED_MODEL_PATHS, Network, Raformer
from unwire.shot import RAFORMER, Settings, Shot

_MAX_DISTANT_CLEAN_PLATES = 8

NetworkGetter = Callable[[], Network | None]
"""Called only when a repair or a fingerprint needs the network, since opening a GPU takes seconds."""


class RepairInputs:
    """`geometry` is the plate's. Raises InputError if a clean plate is unreadable or has another size."""

    def __init__(self, source: FrameSource, geometry: Geometry, get_network: NetworkGetter) -> None:
        self.shot = source.shot
        self.source = source
        self.get_network = get_network
        self.paint = PaintFollower(source)
        self._clean_plates = [CleanPlateSource(clean, source, geometry) for clean in self.shot.clean_plates]

    def get_clean_plates(self, frame: int) -> list[CleanPlateSource]:
        allowed = [clean for clean in self._clean_plates if frame in clean.frames]
        return select_nearest(allowed, lambda clean: clean.frame, frame, _MAX_DISTANT_CLEAN_PLATES)

    def list_engines(self, frame: int) -> list[str]:
        """As `Shot.engines`, without the overrides that are far from every wire on `frame`."""
        overrides = self.source.wires.overrides.list_overrides(frame, FILL_STAGE)
        return replace(self.shot, overrides=tuple(overrides)).engines(frame)

    def move_to(self, frame: int) -> None:
        """Evict cached data that `frame` and later frames do not need."""
        self.source.move_to(frame)
        for clean in set(self._clean_plates).difference(self.get_clean_plates(frame)):
            if any(end is not None and end < frame for end in (clean.frames.last, clean.frame)):
                clean.clear_cache()


def get_model_path(settings: Settings) -> Path:
    return settings.model or BUNDLED_MODEL_PATHS[settings.quality]


def open_network(shot: Shot, device: str) -> Raformer | None:
    """Return None if no wire uses the Raformer engine."""
    validate_device(device)
    return Raformer(get_model_path(shot.settings), device) if RAFORMER in shot.engines() else None
