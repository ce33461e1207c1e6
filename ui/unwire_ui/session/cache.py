"""A size-limited cache of display-ready images."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from PySide6.QtCore import QRect
from PySide6.QtGui import QImage

from unwire.client import Message
from unwire_ui.models.view_settings import DisplaySettings


class ImageKey(NamedTuple):
    """Identifies an image's content. `revision` is the document's or the QC report's, or None for the plate."""

    kind: str
    frame: int
    revision: int | None
    display_settings: DisplaySettings


class ViewportRegion(NamedTuple):
    """A `window` of the plate, downsampled by `step` in each dimension."""

    window: QRect
    step: int

    def to_request_fields(self) -> Message:
        window = self.window
        return {"window": (window.x(), window.y(), window.width(), window.height()), "step": self.step}


@dataclass(frozen=True, eq=False)
class ViewerImage:
    """`qimage` covers `window` and shares its memory with `pixels`. `data` is the frame's data window."""

    image_key: ImageKey
    window: QRect
    step: int
    data: QRect
    qimage: QImage
    pixels: bytes

    @classmethod
    def from_reply(cls, image_key: ImageKey, step: int, reply: Message) -> "ViewerImage":
        window = QRect(*reply["window"])
        pixels = reply.get("pixels", b"")
        pixel_format = QImage.Format.Format_ARGB32 if image_key.kind.endswith("overlay") else QImage.Format.Format_RGB32
        qimage = QImage(pixels, window.width() // step, window.height() // step, pixel_format) if pixels else QImage()
        return cls(image_key, window, step, QRect(*reply["data"]), qimage, pixels)

    def covers_region(self, region: ViewportRegion) -> bool:
        required_window = region.window & self.data
        return required_window.isEmpty() or (self.step <= region.step and self.window.contains(required_window))


class ImageCache:
    def __init__(self, megabytes: int) -> None:
        self.max_bytes = megabytes * 10**6
        self.used_bytes = 0
        self._images: dict[ImageKey, list[ViewerImage]] = {}

    def get(self, image_key: ImageKey) -> list[ViewerImage]:
        """Return up to two images in drawing order: a coarse one that fills gaps while panning, and the latest."""
        return self._images.get(image_key, [])

    def covers_region(self, image_key: ImageKey, region: ViewportRegion) -> bool:
        return any(image.covers_region(region) for image in self.get(image_key))

    def add(self, image: ViewerImage, get_eviction_rank: Callable[[ImageKey], tuple[int, ...]]) -> None:
        """Add `image`, and evict by descending rank until within `max_bytes`.

        Neither `image` nor entries whose rank is all zeros are evicted.
        """
        coarser = [cached for cached in self._remove_images(image.image_key)[:1] if cached.step > image.step]
        images = [cached for cached in coarser if not image.window.contains(cached.window & cached.data)] + [image]
        self.used_bytes += sum(len(cached.pixels) for cached in images)
        if self.used_bytes > self.max_bytes:
            for image_key in sorted(self._images, key=get_eviction_rank, reverse=True):
                if self.used_bytes <= self.max_bytes or not any(get_eviction_rank(image_key)):
                    break
                self._remove_images(image_key)
        self._images[image.image_key] = images

    def get_frames(self) -> set[int]:
        return {image_key.frame for image_key in self._images}

    def clear(self) -> None:
        self._images = {}
        self.used_bytes = 0

    def _remove_images(self, image_key: ImageKey) -> list[ViewerImage]:
        images = self._images.pop(image_key, [])
        self.used_bytes -= sum(len(image.pixels) for image in images)
        return images
