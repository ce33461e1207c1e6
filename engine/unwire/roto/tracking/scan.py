"""The tracker's representation of a frame, and reading with prefetching."""

from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from unwire.concurrency import open_thread_pool
from unwire.imaging.window import Floats, Mask, Patch, Window
from unwire.inpainting.masked_frame import MaskedFrame
from unwire.plates.colour import Encoding
from unwire.plates.plate import Plate
from unwire.roto.tracking.centreline import Values

PREFETCH_COUNT = 2


@dataclass(frozen=True)
class Bounds:
    """A frame's data window, relative to the top left of its display window."""

    window: Window

    @property
    def size(self) -> int:
        return max(self.window.width, self.window.height)

    @property
    def scale(self) -> float:
        """The frame's size relative to 1080p, and at least 1."""
        return max(1.0, self.size / 1920)

    def contains_points(self, points: Values, margin: float = 0) -> Mask:
        """Return which of `points` [n, 2] are inside the frame expanded by `margin`."""
        window = self.window
        low, high = np.array([window.x, window.y]), np.array([window.right, window.bottom])
        return ((points > low - margin) & (points < high + margin)).all(1)


class Scan:
    """Scene-linear RGB, positioned relative to the top left of the display window."""

    def __init__(self, colour: Patch, encoding: Encoding) -> None:
        self._colour, self._encoding = colour, encoding
        self.pixels: Floats = np.ascontiguousarray(encoding.to_linear(colour.pixels), np.float32)
        self.exposure = _estimate_exposure(self.pixels)
        self.bounds = Bounds(colour.window)

    @cached_property
    def masked_frame(self) -> MaskedFrame:
        """The frame's pyramid, for cut detection and background motion."""
        colour = self._colour  # capturing `self` would make a reference cycle, which delays freeing the pixels
        return MaskedFrame(lambda: colour, self._encoding)


def read_scan(plate: Plate, frame: int) -> Scan:
    image = plate.read(frame)
    colour, display = image.colour, image.geometry.display
    return Scan(Patch(colour.pixels, colour.x - display.x, colour.y - display.y), plate.encoding)


def read_scans(plate: Plate, frames: Iterable[int]) -> Generator[tuple[int, Scan]]:
    """Yield `frames` in order. A read error is raised only when its frame is reached."""
    pending: deque[tuple[int, Future[Scan]]] = deque()
    with open_thread_pool(PREFETCH_COUNT) as pool:
        for frame in frames:
            pending.append((frame, pool.submit(read_scan, plate, frame)))
            if len(pending) > PREFETCH_COUNT:
                yield pending[0][0], pending.popleft()[1].result()
        while pending:
            yield pending[0][0], pending.popleft()[1].result()


def _estimate_exposure(pixels: Floats) -> float:
    """Return a robust mean level. Dividing by it normalises the grade, flashes and iris changes."""
    stride = max(1, max(pixels.shape) // 96)
    sparse = pixels[::stride, ::stride]
    sparse = sparse[np.isfinite(sparse) & (sparse > 0)]
    if not sparse.size:
        return 1.0
    return float(np.sqrt(np.minimum(sparse, np.quantile(sparse, 0.9))).mean() ** 2)
