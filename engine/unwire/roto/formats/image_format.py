"""The image format that shapes were drawn on, and its mapping to the plate."""

import math
from dataclasses import dataclass

from unwire.imaging.window import Geometry
from unwire.roto.formats.curves import UnsupportedError

_RATIO_TOLERANCE = 0.005


@dataclass(frozen=True)
class ImageFormat:
    """`pixel_aspect` is None if the file omits it."""

    width: float
    height: float
    pixel_aspect: float | None = None

    def __str__(self) -> str:
        return f"{self.width:g}x{self.height:g}"

    def has_plate_size(self, geometry: Geometry) -> bool:
        return (self.width, self.height) == (geometry.display.width, geometry.display.height)

    def resolve_pixel_aspect(self, geometry: Geometry) -> float:
        """The stated pixel aspect, or else the one that gives this format the plate's display aspect ratio."""
        if self.pixel_aspect is not None:
            return self.pixel_aspect
        return geometry.pixel_aspect if self._has_storage_ratio(geometry) else 1.0

    def matches_proportions(self, geometry: Geometry) -> bool:
        """Whether it has the proportions of a resized or unsqueezed copy of the plate."""
        display_ratio = self.width * self.resolve_pixel_aspect(geometry) / self.height
        plate_ratio = geometry.display.width * geometry.pixel_aspect / geometry.display.height
        return self._has_storage_ratio(geometry) or math.isclose(display_ratio, plate_ratio, rel_tol=_RATIO_TOLERANCE)

    def compute_scale(self, geometry: Geometry) -> tuple[float, float]:
        """Return plate pixels per source pixel in x and y. Raises UnsupportedError if the proportions differ."""
        display = geometry.display
        if not self.matches_proportions(geometry):
            raise UnsupportedError(f"it was drawn on {self}, but the plate is {display.width}x{display.height}")
        return display.width / self.width, display.height / self.height

    def compute_width_scale(self, geometry: Geometry) -> float:
        """The factor for widths and feathers. Where x and y differ it is the larger, so the wire stays covered."""
        scale_x, scale_y = self.compute_scale(geometry)
        return max(scale_y, scale_x * geometry.pixel_aspect / self.resolve_pixel_aspect(geometry))

    def _has_storage_ratio(self, geometry: Geometry) -> bool:
        plate_ratio = geometry.display.width / geometry.display.height
        return math.isclose(self.width / self.height, plate_ratio, rel_tol=_RATIO_TOLERANCE)
