"""Pan and zoom. Positions are complex numbers, in plate pixels or in the viewer's logical pixels."""

import math

from unwire_ui.models.events import Event

_MIN_ZOOM, _MAX_ZOOM = 1 / 64, 128
_MARGIN = 6


class Camera:
    """At `zoom` 1, a plate row maps to one physical monitor row, for any `pixel_ratio`."""

    def __init__(self) -> None:
        self.changed: Event[[]] = Event()
        self.zoom = self.aspect = self.pixel_ratio = 1.0
        self.centre = 0j
        self.screen_size = self.format_size = 1 + 1j
        self.fitted = True

    def set_format(self, width: int, height: int, aspect: float) -> None:
        self.format_size = complex(width, height)
        self.aspect = aspect
        self._update_view()

    def set_screen(self, width: int, height: int, pixel_ratio: float) -> None:
        self.screen_size = complex(width, height)
        self.pixel_ratio = pixel_ratio
        self._update_view()

    @property
    def scale(self) -> float:
        """Logical screen pixels per plate row."""
        return self.zoom / self.pixel_ratio

    @property
    def step(self) -> int:
        """Largest downsampling factor that loses no detail on screen."""
        return max(1, math.floor(1 / (self.zoom * max(1.0, self.aspect)) + 1e-6))

    def to_screen(self, position: complex) -> complex:
        offset = position - self.centre
        return self.screen_size / 2 + complex(offset.real * self.aspect, offset.imag) * self.scale

    def to_plate(self, position: complex) -> complex:
        offset = (position - self.screen_size / 2) / self.scale
        return self.centre + complex(offset.real / self.aspect, offset.imag)

    def fit_to_screen(self, fill: bool = False) -> None:
        available_size = self.screen_size - (0 if fill else 2 * _MARGIN * (1 + 1j))
        scales = (
            available_size.real / (self.format_size.real * self.aspect),
            available_size.imag / self.format_size.imag,
        )
        self._set_view((max if fill else min)(scales) * self.pixel_ratio, self.format_size / 2, fitted=not fill)

    def centre_on(self, position: complex, zoom: float) -> None:
        self._set_view(zoom, position)

    def pan_by(self, delta: complex) -> None:
        self._set_view(self.zoom, self.to_plate(self.screen_size / 2 - delta))

    def zoom_to(self, zoom: float, anchor: complex | None = None) -> None:
        """Set the zoom, keeping the screen position `anchor` fixed."""
        zoom = min(max(zoom, _MIN_ZOOM), _MAX_ZOOM)
        plate_anchor = self.centre if anchor is None else self.to_plate(anchor)
        self._set_view(zoom, plate_anchor + (self.centre - plate_anchor) * self.zoom / zoom)

    def zoom_step(self, direction: int, anchor: complex | None = None) -> None:
        """Zoom to the next power of two in `direction`."""
        power = math.log2(self.zoom)
        self.zoom_to(2.0 ** (math.floor(power + 1e-6) + 1 if direction > 0 else math.ceil(power - 1e-6) - 1), anchor)

    def _update_view(self) -> None:
        if self.fitted:
            self.fit_to_screen()
        else:
            self.changed.emit()

    def _set_view(self, zoom: float, centre: complex, fitted: bool = False) -> None:
        self.zoom = min(max(zoom, _MIN_ZOOM), _MAX_ZOOM)
        self.centre = centre
        self.fitted = fitted
        self.changed.emit()
